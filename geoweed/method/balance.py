"""Undoing another flight's white balance and pale colours, as the soil and the leaves show them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from geoweed.features.colour import BRIGHT, DARK_OFFSET, GREEN, PALE_GREEN, Palette
from geoweed.features.filters import grow, smooth
from geoweed.jit import Array

COARSEST_PIXEL_M = 0.02
"""In coarser pixels, small plants and the soil between them blend into one even colour."""
MOST_RESTORED = 2.5
"""Colours that need more saturation than this have lost their faint plants."""
_LEVELLED = range(-40, 9)
"""How far the soil's greenness may be off for levelling to cope. It follows only soil that does not look green."""
_SPREAD, _MOST, _STRAYS = 12, 0.5, 0.02
_LEAF_CONTRAST, _SOME_LEAVES = 36, 0.0005
_GRAIN_PX, _ON_SOIL = 8, 0.9
_LEAF_PERCENT, _ENOUGH_LEAF_PX = 75, 300
_FADED, _NOISIER, _MOST_SATURATION = 1.1, 1.5, 3.0


@dataclass(frozen=True)
class Contrast:
    """In steps of greenness."""

    leaves: float
    """Of the middles of wide leaves, over the soil. Blur does not reach there, so a plant's size matters little."""
    grain: float
    """Of the soil, from one spot to the next."""

    def saturation(self, seen: Contrast) -> float:
        """What brings colours back to this contrast.

        Haze and flat camera profiles fade the soil's grain too, which tells them from plants that really are pale.
        Colours are never weakened, as that would lose weeds if it were wrong.
        """
        leaves, grain = self.leaves / seen.leaves, self.grain / seen.grain
        return min(leaves, _NOISIER * grain, _MOST_SATURATION) if min(leaves, grain) > _FADED else 1.0


class Survey(NamedTuple):
    soil: Array
    """Its level in each band."""
    greenness: int
    contrast: Contrast | None


def survey(palette: Palette, samples: Iterable[tuple[Array, Array]]) -> Survey | None:
    """From (bands, valid) windows. None where no soil shows, as under a canopy or a carpet of weeds.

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
    # Greenness stops at 0, which flattens the grain of soil that lies near it.
    contrast = _contrast([(plane, valid) for plane, _, valid in parts], usual) if usual > 2 * _SPREAD else None
    return Survey(np.median(pixels[:, is_soil], axis=1).clip(1), usual, contrast)


def _contrast(windows: Sequence[tuple[Array, Array]], soil: int) -> Contrast | None:
    middles = np.concatenate([_leaf_middles(green.clip(soil) - np.uint8(soil), valid) for green, valid in windows])
    if len(middles) < _ENOUGH_LEAF_PX:
        return None
    leaves = float(np.percentile(middles, _LEAF_PERCENT))
    steps = np.sort(np.concatenate([_soil_steps(green, valid, soil + leaves / 3) for green, valid in windows]))
    # The largest steps lead onto a faint plant.
    steps = steps[: round(_ON_SOIL * len(steps))]
    return Contrast(leaves, float(steps.mean())) if steps.any() else None


def _leaf_middles(greener: Array, valid: Array) -> Array:
    edge = (greener <= 2 * _SPREAD) | (greener <= grow(greener, 1, 2, 4) // 2) | ~valid
    return np.asarray(greener[grow(edge.view(np.uint8), 1, 2) == 0])


def _soil_steps(green: Array, valid: Array, plant: float) -> Array:
    """The differences in greenness between spots that are clear of plants."""
    is_clear = grow(((green > plant) | ~valid).view(np.uint8), 1, 2, 4) == 0
    spots = np.where(is_clear, green, np.nan)[::_GRAIN_PX, ::_GRAIN_PX]
    steps = abs(np.concatenate([np.diff(spots, axis=axis).ravel() for axis in (0, 1)]))
    return np.asarray(steps[np.isfinite(steps)])


def soil_balance(palette: Palette, seen: Survey) -> Array:
    """A gain for each band that gives the soil its colour in training, where levelling would not cope."""
    if seen.greenness - int(palette.soil[GREEN]) in _LEVELLED:
        return np.ones(len(seen.soil))
    # The bands that give the soil's greenness and hues, at the brightness that it has now.
    brightness = seen.soil.mean()
    weights, wanted = palette.weights[:, :-1] / (brightness + DARK_OFFSET), palette.soil - palette.weights[:, -1]
    weights[BRIGHT], wanted[BRIGHT] = 1 / len(seen.soil), brightness
    return np.asarray(np.linalg.lstsq(weights, wanted)[0] / seen.soil).clip(0.5, 2)
