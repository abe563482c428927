"""Undoing another flight's white balance. Levelling follows the soil only while it does not look green."""

from collections.abc import Iterable

import numpy as np

from geoweed.features.colour import BRIGHT, DARK_OFFSET, GREEN, PALE_GREEN, Palette
from geoweed.features.filters import smooth
from geoweed.jit import Array

COARSEST_PIXEL_M = 0.02
"""In coarser pixels, small plants and the soil between them blend into one even colour."""
_LEVELLED = range(-40, 9)
"""How far the soil's greenness may be off for levelling to cope."""
_SPREAD, _MOST, _STRAYS = 12, 0.5, 0.02
_LEAF_CONTRAST, _SOME_LEAVES = 48, 0.0005


def soil_balance(palette: Palette, samples: Iterable[tuple[Array, Array]]) -> Array:
    """A gain for each band that gives the soil its colour in training, from (bands, valid) windows.

    Soil is taken to be one pale, even colour that covers most of the ground, with some clear leaves beside it and
    hardly anything less green. Where there is no such colour, as under a canopy or a carpet of weeds, the gains are 1.
    """
    parts = [(smooth(palette.colours(bands, valid)[GREEN], 1, 2), bands, valid) for bands, valid in samples]
    green = np.concatenate([plane[valid][::7] for plane, _, valid in parts]).astype(int)
    pixels = np.hstack([bands[:, valid][:, ::7] for _, bands, valid in parts])
    usual = int(np.convolve(np.bincount(green, minlength=256), np.bartlett(2 * _SPREAD + 1), "same").argmax())
    is_soil = abs(green - usual) <= _SPREAD
    shows_soil = (
        usual <= PALE_GREEN
        and is_soil.mean() >= _MOST
        and np.mean(green < usual - 2 * _SPREAD) < _STRAYS
        and np.mean(green > usual + _LEAF_CONTRAST) > _SOME_LEAVES
    )
    if not shows_soil or usual - int(palette.soil[GREEN]) in _LEVELLED:
        return np.ones(len(pixels))
    found = np.median(pixels[:, is_soil], axis=1).clip(1)
    # The bands that give the soil's greenness and hues, at the brightness that it has now.
    weights, wanted = palette.weights[:, :-1] / (found.mean() + DARK_OFFSET), palette.soil - palette.weights[:, -1]
    weights[BRIGHT], wanted[BRIGHT] = 1 / len(found), found.mean()
    return np.asarray(np.linalg.lstsq(weights, wanted)[0] / found).clip(0.5, 2)
