"""Telling where an image is unlike what the model saw: too dark or bright, tinted, blurred, or other plants."""

from dataclasses import dataclass

import numpy as np

from geoweed.classify.svm import Svm
from geoweed.features.colour import BRIGHT, GREEN, PALE_GREEN, block_sums, window_sums
from geoweed.jit import Array, kernel
from geoweed.method.describe import Description
from geoweed.method.prediction import ALIGN_PX

BLOCK_PX = ALIGN_PX
_CANOPY_BLOCKS = 2
REACH_PX = (_CANOPY_BLOCKS + 1) * BLOCK_PX
_ROW_STEP, _COARSE_PX = 4, 4
_PALE_STEP, _MOSTLY_PALE = 8, 0.6
_ENOUGH_SAMPLES, _ENOUGH_PLANT_PX = 2000, 1500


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

    def doubtful_blocks(self, colours: Array, valid: Array, regions: Description, gate: int, blur: float) -> Array:
        """`gate` is the greenness that soil stays under."""
        brightness, sharpness = light_and_focus(colours, valid)
        # An enlarged image is as soft as its pixels make it, and the model was trained for that.
        odd = (brightness < self.darkest) | (brightness > self.brightest) | (sharpness * blur**2 < self.least_sharpness)
        odd |= _pale_share(colours[GREEN], valid, gate) > _MOSTLY_PALE
        odd |= crop_cover(regions, odd.shape) > self.most_crop
        return np.asarray(odd | (likeness(self.plants, regions, odd.shape) < self.least_likeness))


def _pale_share(green: Array, valid: Array, gate: int) -> Array:
    """Round each block: how much is neither soil nor leaf. It may be soil in blue shadow, or a carpet of weeds."""
    green, valid = (np.ascontiguousarray(plane[::_PALE_STEP, ::_PALE_STEP]).view(np.uint8) for plane in (green, valid))
    sums = np.empty((2, *(-(-side * _PALE_STEP // BLOCK_PX) for side in valid.shape)), np.int32)
    for plane, total in zip((((green > gate) & (green <= PALE_GREEN)).view(np.uint8), valid), sums, strict=True):
        block_sums(plane, valid, BLOCK_PX // _PALE_STEP, total)
    pale, imaged = window_sums(sums, 1)
    return np.asarray(pale / imaged.clip((BLOCK_PX // _PALE_STEP) ** 2))


def light_and_focus(colours: Array, valid: Array) -> tuple[Array, Array]:
    """Round each block: the mean brightness, and fine detail as a share of coarse. NaN where too little is imaged."""
    sums = np.zeros((4, *(-(-side // BLOCK_PX) for side in valid.shape)), np.int32)
    _sample_rows(colours[BRIGHT], valid, sums)
    count, total, fine, coarse = window_sums(sums, 1)
    count = np.where(count >= _ENOUGH_SAMPLES, count, np.nan)
    return total / count, fine / (coarse + count / 4)


@kernel
def _sample_rows(bright: Array, valid: Array, sums: Array) -> None:
    reach = _COARSE_PX
    for y in range(0, len(bright), _ROW_STEP):
        for block in range(sums.shape[2]):
            start, stop = max(block * BLOCK_PX, reach), min(block * BLOCK_PX + BLOCK_PX, bright.shape[1] - reach)
            row, keep = bright[y, start - reach :], valid[y, start:]
            count = total = fine = coarse = 0
            for x in range(stop - start):
                use, twice = np.int32(keep[x]), 2 * np.int32(row[x + reach])
                count += use
                total += use * row[x + reach]
                fine += use * abs(twice - row[x + reach - 1] - row[x + reach + 1])
                coarse += use * abs(twice - row[x] - row[x + 2 * reach])
            for index, value in enumerate((count, total, fine, coarse)):
                sums[index, y // BLOCK_PX, block] += value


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
