"""Undoing another flight's white balance. Levelling follows the soil only while it does not look green."""

from collections.abc import Iterable

import numpy as np

from geoweed.features.colour import BRIGHT, DARK_OFFSET, GREEN, PALE_GREEN, Palette
from geoweed.features.filters import smooth
from geoweed.jit import Array

_LEVELLED = range(-40, 9)
"""How far the soil's greenness may be off for levelling to cope."""
_SPREAD, _MOST, _STRAYS = 12, 0.5, 0.02


def soil_balance(palette: Palette, samples: Iterable[tuple[Array, Array]]) -> Array:
    """A gain for each band that gives the soil its colour in training, from (bands, valid) windows.

    Soil is taken to be one pale, even colour that covers most of the ground and has hardly anything less green beside
    it. Where there is no such colour, as under a closed canopy, the gains are 1.
    """
    parts = [(smooth(palette.colours(bands, valid)[GREEN], 1, 2), bands, valid) for bands, valid in samples]
    green = np.concatenate([plane[valid][::7] for plane, _, valid in parts]).astype(int)
    pixels = np.hstack([bands[:, valid][:, ::7] for _, bands, valid in parts])
    usual = int(np.convolve(np.bincount(green, minlength=256), np.bartlett(2 * _SPREAD + 1), "same").argmax())
    is_soil = abs(green - usual) <= _SPREAD
    is_plain = usual <= PALE_GREEN and is_soil.mean() >= _MOST and np.mean(green < usual - 2 * _SPREAD) < _STRAYS
    if not is_plain or usual - int(palette.soil[GREEN]) in _LEVELLED:
        return np.ones(len(pixels))
    found = np.median(pixels[:, is_soil], axis=1).clip(1)
    # The bands that give the soil's greenness and hues, at the brightness that it has now.
    weights, wanted = palette.weights[:, :-1] / (found.mean() + DARK_OFFSET), palette.soil - palette.weights[:, -1]
    weights[BRIGHT], wanted[BRIGHT] = 1 / len(found), found.mean()
    return np.asarray(np.linalg.lstsq(weights, wanted)[0] / found).clip(0.5, 2)
