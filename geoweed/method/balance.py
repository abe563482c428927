"""Another flight's light and colours, as its soil and leaves show them."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from typing import NamedTuple

import numpy as np

from geoweed.features.colour import BRIGHT, DARK_OFFSET, GREEN, PALE_GREEN, PLANT_GREEN, SOIL_GREEN, Palette
from geoweed.features.filters import grow, smooth
from geoweed.jit import Array

COARSEST_PIXEL_M = 0.02
"""In coarser pixels, small plants and the soil between them blend into one even colour."""
_LEVELLED = range(-40, 9)
"""How far the soil's greenness may be off for levelling to cope. It follows only soil that does not look green."""
_SPREAD, _MOST, _SOME_SOIL, _STRAYS = 12, 0.5, 0.1, 0.02
_LEAF_CONTRAST, _SOME_LEAVES = 36, 0.0005
_GRAIN_PX, _ON_SOIL = 8, 0.9
_LEAF_PERCENT, _ENOUGH_LEAF_PX = 75, 1000
_CLEAR_STEP, _FADED_SOIL, _WET = 1.15, 1.25, 1.3
_MOST_RESTORED, _MOST_SATURATION = 2.5, 3.0
_GREY = 0.01
"""A tint that says nothing."""
_GRAIN_POWER = 3
"""Part of the grain is noise, which does not fade."""


@dataclass(frozen=True)
class Contrast:
    """How the middles of wide leaves stand out from the soil. Blur does not reach there, so size matters little."""

    leaves: float
    """How much greener they are."""
    light: tuple[float, ...]
    """How many times as bright, in each band."""
    grain: float
    """How much the soil's own greenness changes from one spot to the next."""
    brightness: float
    """Of the soil."""
    tint: float
    """How far the soil is from grey."""

    @classmethod
    def widest(cls, parts: Sequence[Contrast]) -> Contrast | None:
        """One by which none of these needs any correction."""
        if not parts:
            return None
        leaves, light, grain, brightness, tint = zip(*map(astuple, parts), strict=True)
        return cls(min(leaves), tuple(np.max(light, axis=0).tolist()), min(grain), max(brightness), min(tint))

    def doubt(self, seen: Contrast) -> str:
        """Why a flight would lose its small weeds whatever is done to its colours, if it would."""
        if self.saturation(seen) > _MOST_RESTORED:
            return "Colours are far paler than in training, as in thick haze"
        # Vigour and haze brighten leaves in some bands only.
        if np.divide(seen.light, self.light).min() > _WET:
            return "The soil is far darker beside the leaves than in training, as after rain"
        return ""

    def saturation(self, seen: Contrast) -> float:
        """What brings colours back to this contrast.

        Haze and flat camera profiles fade the soil too, which tells them from plants that really are pale.
        Colours are never weakened, as that would lose weeds if it were wrong.
        """
        leaves, soil = self.leaves / seen.leaves, max((self.grain / seen.grain) ** _GRAIN_POWER, self.tint / seen.tint)
        return min(leaves, soil, _MOST_SATURATION) if leaves > _CLEAR_STEP and soil > _FADED_SOIL else 1.0


class Survey(NamedTuple):
    soil: Array
    """Its level in each band."""
    greenness: int
    contrast: Contrast | None


class Correction(NamedTuple):
    gains: Array
    saturation: float = 1.0
    soil: tuple[float, ...] = ()
    doubt: str = ""


type Windows = Sequence[tuple[Array, Array]]
"""Each has its uint8 bands at the standard exposure, and the mask of its imaged ground."""


def correction(palette: Palette, trained: Contrast | None, samples: Windows) -> Correction:
    if not (seen := survey(palette, samples)):
        excess = _overexposure(palette, trained, samples) if trained else 1
        return Correction(np.full(len(palette.soil), 1 / excess))
    gains = _soil_balance(palette, seen)
    if not (trained and seen.contrast):
        return Correction(gains)
    return Correction(
        gains, trained.saturation(seen.contrast), tuple((gains * seen.soil).tolist()), trained.doubt(seen.contrast)
    )


def survey(palette: Palette, samples: Windows) -> Survey | None:
    """None where no soil shows, as under a canopy or a carpet of weeds.

    Soil is taken to be one pale, even colour that covers most of the ground, with some clear leaves beside it and
    hardly anything less green.
    """
    parts = [(smooth(palette.colours(bands, valid)[GREEN], 1, 2), bands, valid) for bands, valid in samples]
    green = np.concatenate([plane[valid][::7] for plane, _, valid in parts]).astype(int)
    usual = int(np.convolve(np.bincount(green, minlength=256), np.bartlett(2 * _SPREAD + 1), "same").argmax())
    is_soil = abs(green - usual) <= _SPREAD
    shows_soil = (
        usual <= PALE_GREEN
        and is_soil.mean() >= _MOST
        and np.mean(green < usual - 2 * _SPREAD) < _STRAYS
        and np.mean(green > usual + _LEAF_CONTRAST) > _SOME_LEAVES
    )
    if not shows_soil:
        return None
    pixels = np.hstack([bands[:, valid][:, ::7] for _, bands, valid in parts])
    soil = np.median(pixels[:, is_soil], axis=1).clip(1)
    # Greenness stops at 0, which flattens the grain of soil that lies near it.
    return Survey(soil, usual, _contrast(parts, usual, soil) if usual > 2 * _SPREAD else None)


def _contrast(parts: Sequence[tuple[Array, Array, Array]], usual: int, soil: Array) -> Contrast | None:
    middles = np.hstack([_leaf_middles(green, bands, valid, usual) for green, bands, valid in parts])
    if middles.shape[1] < _ENOUGH_LEAF_PX:
        return None
    leaves = float(np.percentile(middles[0], _LEAF_PERCENT))
    steps = np.sort(np.concatenate([_soil_steps(green, valid, usual + leaves / 3) for green, _, valid in parts]))
    # The largest steps lead onto a faint plant.
    steps = steps[: round(_ON_SOIL * len(steps))]
    if not steps.any():
        return None
    light = tuple((np.median(middles[1:], axis=1).clip(1) / soil).tolist())
    return Contrast(leaves, light, float(steps.mean()), float(soil.mean()), float(soil.std() / soil.mean()) + _GREY)


def _leaf_middles(green: Array, bands: Array, valid: Array, soil: int) -> Array:
    """(1 + bands, n): their greenness over the soil, and their values."""
    greener = green.clip(soil) - np.uint8(soil)
    edge = (greener <= 2 * _SPREAD) | (greener <= grow(greener, 1, 2, 4) // 2) | ~valid
    middle = grow(edge.view(np.uint8), 1, 2) == 0
    return np.vstack([greener[middle], bands[:, middle]])


def _soil_steps(green: Array, valid: Array, plant: float) -> Array:
    """The differences in greenness between spots that are clear of plants."""
    is_clear = grow(((green > plant) | ~valid).view(np.uint8), 1, 2, 4) == 0
    spots = np.where(is_clear[::_GRAIN_PX, ::_GRAIN_PX], green[::_GRAIN_PX, ::_GRAIN_PX], np.nan)
    steps = abs(np.concatenate([np.diff(spots, axis=axis).ravel() for axis in (0, 1)]))
    return np.asarray(steps[np.isfinite(steps)])


def _overexposure(palette: Palette, trained: Contrast, samples: Windows) -> float:
    """How many times too bright the soil is, where a dark meadow or canopy has set the exposure."""
    bare, imaged = [], 0
    for bands, valid in samples:
        colours = palette.colours(bands, valid)
        bare.append(colours[BRIGHT][valid & (smooth(colours[GREEN], 1, 2) < (SOIL_GREEN + PLANT_GREEN) // 2)])
        imaged += valid.sum()
    brightness = np.concatenate(bare)
    ratio = float(np.median(brightness)) / trained.brightness if len(brightness) > _SOME_SOIL * imaged else 1
    return ratio if ratio > _CLEAR_STEP else 1


def _soil_balance(palette: Palette, seen: Survey) -> Array:
    """A gain for each band that gives the soil its colour in training, where levelling would not cope."""
    if seen.greenness - int(palette.soil[GREEN]) in _LEVELLED:
        return np.ones(len(seen.soil))
    # The bands that give the soil's greenness and hues, at the brightness that it has now.
    brightness = seen.soil.mean()
    weights, wanted = palette.weights[:, :-1] / (brightness + DARK_OFFSET), palette.soil - palette.weights[:, -1]
    weights[BRIGHT], wanted[BRIGHT] = 1 / len(seen.soil), brightness
    return np.asarray(np.linalg.lstsq(weights, wanted)[0] / seen.soil).clip(0.5, 2)
