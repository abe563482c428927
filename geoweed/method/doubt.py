"""Telling where an image is unlike what the model saw: too dark or bright, tinted, blurred, hazy, or other plants."""

from dataclasses import dataclass

import numpy as np

from geoweed.classify.svm import Svm
from geoweed.features.colour import BRIGHT, GREEN, PALE_GREEN, SOIL_GREEN, block_sums, window_sums
from geoweed.jit import Array
from geoweed.method import focus
from geoweed.method.describe import Description
from geoweed.method.prediction import ALIGN_PX

BLOCK_PX = ALIGN_PX
_CANOPY_BLOCKS = 2
REACH_PX = (_CANOPY_BLOCKS + 1) * BLOCK_PX
_STEP_PX, _MOSTLY_PALE = 8, 0.6
_ENOUGH_SAMPLES, _ENOUGH_PLANT_PX, _ENOUGH_CROP_PX = 125, 1500, 300


@dataclass(frozen=True)
class Familiar:
    """The range of the training images, with a margin."""

    darkest: float
    brightest: float
    least_sharpness: float
    plants: Svm
    """Scores a region's look from 1, for the most usual, towards 0."""
    least_likeness: float
    most_crop: float = 1.0
    """A cover. Weeds among a much denser crop than in training pass for crop."""
    haziest: tuple[float, ...] = (0.0, 0.0)
    """The `contrasts` of leaves and of the ground. Haze lowers both, where a pale crop or smooth soil lowers one."""

    def doubtful_blocks(self, colours: Array, valid: Array, regions: Description, gate: int, blur: float) -> Array:
        """`gate` is the greenness that soil stays under."""
        light = brightness(colours, valid)
        odd = (light < self.darkest) | (light > self.brightest)
        # An enlarged image is as soft as its pixels make it, and the model was trained for that.
        odd |= focus.sharpness(colours[BRIGHT], valid) * blur**0.5 < self.least_sharpness
        odd |= _pale_share(colours[GREEN], valid, gate) > _MOSTLY_PALE
        odd |= crop_cover(regions, odd.shape) > self.most_crop
        odd |= (contrasts(colours, valid, regions) * blur**0.5 < np.reshape(self.haziest, (2, 1, 1))).all(axis=0)
        return np.asarray(odd | (likeness(self.plants, regions, odd.shape) < self.least_likeness))


def _pale_share(green: Array, valid: Array, gate: int) -> Array:
    """Round each block: how much is neither soil nor leaf. It may be soil in blue shadow, or a carpet of weeds."""
    green = green[::_STEP_PX, ::_STEP_PX]
    pale, imaged = _sampled_sums(((green > gate) & (green <= PALE_GREEN)).view(np.uint8), valid)
    return np.asarray(pale / imaged.clip((BLOCK_PX // _STEP_PX) ** 2))


def brightness(colours: Array, valid: Array) -> Array:
    """The mean round each block. NaN where too little is imaged."""
    total, imaged = _sampled_sums(colours[BRIGHT, ::_STEP_PX, ::_STEP_PX], valid)
    return np.asarray(total / np.where(imaged >= _ENOUGH_SAMPLES, imaged, np.nan))


def contrasts(colours: Array, valid: Array, regions: Description) -> Array:
    """Round each block: how much greener than soil the crop is, and the share by which the ground's brightness varies.

    The first is NaN where there is too little crop.
    """
    bright = colours[BRIGHT, ::_STEP_PX, ::_STEP_PX]
    steps = abs(np.diff(bright.astype(np.int16), prepend=bright[:, :1])).astype(np.uint8)
    varying, total = (_sampled_sums(samples, valid, _CANOPY_BLOCKS)[0] for samples in (steps, bright))
    weights = [regions.crop_mass, regions.crop_mass * (regions.look[:, GREEN] - SOIL_GREEN)]
    mass, greener = _sums_near(regions, weights, total.shape, _CANOPY_BLOCKS)
    return np.array([greener / np.where(mass >= _ENOUGH_CROP_PX, mass, np.nan), varying / total.clip(1)])


def _sampled_sums(samples: Array, valid: Array, radius: int = 1) -> Array:
    """Round each block: the sum of the samples that lie on imaged ground, and their number."""
    imaged = np.ascontiguousarray(valid[::_STEP_PX, ::_STEP_PX]).view(np.uint8)
    sums = np.empty((2, *(-(-side // BLOCK_PX) for side in valid.shape)), np.int32)
    for plane, total in zip((np.ascontiguousarray(samples), imaged), sums, strict=True):
        block_sums(plane, imaged, BLOCK_PX // _STEP_PX, total)
    return window_sums(sums, radius)


def likeness(plants: Svm, regions: Description, shape: tuple[int, ...]) -> Array:
    """The mean score of the vegetation round each block. NaN where there is too little to judge."""
    # Small parts are transposed within the cache.
    parts = np.array_split(regions.look, len(regions) // 4096 + 1)
    scores = np.concatenate([plants.scores(part.T)[0] for part in parts])
    mass, total = _sums_near(regions, [regions.mass, regions.mass * scores * 100], shape, 1)
    return np.asarray(total / np.where(mass >= _ENOUGH_PLANT_PX, mass, np.nan) / 100)


def crop_cover(regions: Description, shape: tuple[int, ...]) -> Array:
    """The share of the ground round each block whose leaves look like crop."""
    (mass,) = _sums_near(regions, [regions.crop_mass], shape, _CANOPY_BLOCKS)
    return np.asarray(mass / ((2 * _CANOPY_BLOCKS + 1) * BLOCK_PX) ** 2)


def _sums_near(regions: Description, weights: list[Array], shape: tuple[int, ...], radius: int) -> Array:
    block = regions.centre[:, 0] // BLOCK_PX * shape[1] + regions.centre[:, 1] // BLOCK_PX
    sums = [np.bincount(block, np.rint(weight), shape[0] * shape[1]).reshape(shape) for weight in weights]
    return window_sums(np.array(sums, np.int64), radius)
