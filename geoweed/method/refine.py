"""Back from regions to pixels: the last SVM sees a pixel's own look and the class scores round it."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from geoweed.classes import ClassInfo
from geoweed.features.colour import BLOCK_PX, BRIGHT, GREEN, PLANT_GREEN, SOIL_GREEN, local_means
from geoweed.features.filters import Bank, Filter
from geoweed.imagery.grid import Window
from geoweed.jit import Array, kernel
from geoweed.method.vegetation import Vegetation
from geoweed.segment.pixels import Pixels
from geoweed.segment.runs import ROW, paint

REACH_PX = 8
_SURE, _CLEAR_PLANT, _CLEAR_CROP = 0.97, 240, 200
_LEVEL_BLOCKS = (3, 10)
LEVEL_REACH_PX = (max(_LEVEL_BLOCKS) + 1) * BLOCK_PX
_GREEN, _BRIGHT, _HUE, _PLANT, _CROP, _KEPT, _SCORES = range(7)
"""The planes that the filters read. From `_SCORES` on there is one for each class but the ground."""


def feature_count(classes: int) -> int:
    return sum(map(len, _banks(classes))) + 2 * len(_LEVEL_BLOCKS)


@cache
def _banks(classes: int) -> tuple[Bank, Bank]:
    """What is averaged round a pixel, and the neighbours themselves, from which the SVM learns its own filters."""
    green, bright, hue, plant, crop, kept = map(Filter, range(_SCORES))
    averages = [plant, plant.smooth(1), plant.smooth(1, 2), plant.smooth(1, 2, 4), crop, crop.smooth(2)]
    averages += [green.smooth(1), bright, kept.smooth(2, 4)]
    for score in map(Filter, range(_SCORES, _SCORES + classes - 1)):
        averages += [score, score.smooth(2, 4)]
    neighbours = [green, *green.ring(1), *green.smooth(1).ring(3), bright.smooth(1), *bright.ring(1)]
    neighbours += [*bright.smooth(1).ring(3), hue.smooth(1), *hue.smooth(1).ring(2), *plant.smooth(1).ring(2)]
    return Bank(averages), Bank(neighbours)


class Refinement:
    """A window's vegetation and its regions' (classes, regions) probabilities, ready to describe strip by strip."""

    def __init__(self, colours: Array, valid: Array, vegetation: Vegetation, probability: Array) -> None:
        self._colours, self._vegetation, self._probability = colours, vegetation, probability
        self._levels = (probability[1:] * 255 + 0.5).astype(np.uint8)
        self._rows = np.searchsorted(vegetation.runs[:, ROW], np.arange(len(valid) + 1))
        # A leaf ends between the greenness of the leaves and that of the soil, and both drift over a field.
        masks = {
            PLANT_GREEN: lambda strip: vegetation.plant[strip.slices] > 128,
            SOIL_GREEN: lambda strip: valid[strip.slices].view(np.uint8) > vegetation.plant[strip.slices],
        }
        self._surroundings = np.concatenate(
            [local_means([colours[GREEN]], mask, np.array([usual]), _LEVEL_BLOCKS) for usual, mask in masks.items()]
        )

    def sure_crop(self, classes: Sequence[ClassInfo]) -> Array:
        """For each region: the code of the crop that it surely is, or 0."""
        sure = np.zeros(self._probability.shape[1], np.uint8)
        for entry, own in zip(classes, self._probability, strict=True):
            if entry.role == "crop":
                sure[own > _SURE] = entry.code
        return sure

    def unsettled(self, strip: Window, sure_crop: Array, codes: Array) -> Pixels:
        """Clear leaves in regions that are surely crop need no second look. Write those into the strip's `codes`."""
        rows, chosen = slice(strip.top, strip.bottom), np.empty(strip.shape, bool)
        (sure,) = self._painted(rows, [sure_crop])
        _settle(sure, self._vegetation.plant[rows], self._vegetation.crop[rows], strip.left, chosen, codes)
        return Pixels.of(chosen, strip.top, strip.left)

    def features(self, strip: Window, pixels: Pixels) -> Array:
        """(features, pixels) uint8, for some of a strip's."""
        rows = slice(max(strip.top - REACH_PX, 0), min(strip.bottom + REACH_PX, len(self._rows) - 1))
        planes = [self._colours[index, rows] for index in (GREEN, BRIGHT, -1)]
        planes += [self._vegetation.plant[rows], self._vegetation.crop[rows]]
        planes += self._painted(rows, [np.full(self._levels.shape[1], 255, np.uint8), *self._levels])
        averages, neighbours = _banks(len(self._probability))
        local = pixels.moved(-rows.start, 0)
        return np.vstack(
            [
                averages.at(planes, local),
                *(pixels.take_blocks(grid, BLOCK_PX) for grid in self._surroundings),
                neighbours.at(planes, local),
            ]
        )

    def _painted(self, rows: slice, by_region: Sequence[Array]) -> list[Array]:
        part = slice(self._rows[rows.start], self._rows[rows.stop])
        runs, region = (
            self._vegetation.runs[part] - np.array([rows.start, 0, 0], np.int32),
            self._vegetation.region[part],
        )
        return [paint(runs, values.take(region), np.zeros_like(self._vegetation.plant[rows])) for values in by_region]


@kernel
def _settle(sure: Array, plant: Array, crop: Array, left: int, chosen: Array, codes: Array) -> None:
    for y in range(len(chosen)):
        code, leaf, own, wanted, row = sure[y, left:], plant[y, left:], crop[y, left:], chosen[y], codes[y]
        for x in range(len(wanted)):
            settled = (code[x] > 0) & (leaf[x] > _CLEAR_PLANT) & (own[x] > _CLEAR_CROP)
            sure_code, before = code[x], row[x]
            wanted[x], row[x] = (leaf[x] > 0) & ~settled, sure_code if settled else before
