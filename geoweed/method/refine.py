"""Back from regions to pixels: the last SVM sees a pixel's own look and the class scores round it."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from geoweed.classes import ClassInfo
from geoweed.features.colour import BLOCK_PX, BRIGHT, GREEN, PLANT_GREEN, SOIL_GREEN, TYPICAL_LEVEL, local_means
from geoweed.features.filters import Bank, Filter
from geoweed.imagery.grid import Window
from geoweed.jit import Array, kernel
from geoweed.method.vegetation import Vegetation
from geoweed.segment.pixels import Pixels
from geoweed.segment.runs import ROW, paint

REACH_PX = 8
_SURE, _CLEAR_PLANT, _CLEAR_CROP = 0.97, 240, 200
_LEVEL_BLOCKS, _SURROUNDINGS = (3, 10), 15
LEVEL_REACH_PX = (max(_LEVEL_BLOCKS) + 1) * BLOCK_PX
_SCORES = 6
"""The filters read three colours, plant, crop and kept, and from here on a plane for each class but the ground."""


def feature_count(classes: int) -> int:
    return len(_bank(classes)) + _SURROUNDINGS


def format_1_features(classes: int) -> Array:
    """Which of the features a model of format 1 knows."""
    return np.r_[: len(_averages(classes)), len(_bank(classes)) : len(_bank(classes)) + 2 * len(_LEVEL_BLOCKS)]


def _averages(classes: int) -> list[Filter]:
    green, bright, _, plant, crop, kept = map(Filter, range(_SCORES))
    filters = [plant, plant.smooth(1), plant.smooth(1, 2), plant.smooth(1, 2, 4), crop, crop.smooth(2)]
    filters += [green.smooth(1), bright, kept.smooth(2, 4)]
    for score in map(Filter, range(_SCORES, _SCORES + classes - 1)):
        filters += [score, score.smooth(2, 4)]
    return filters


@cache
def _bank(classes: int) -> Bank:
    """The averages round a pixel, and then its neighbours themselves, over which the SVM learns its own filters."""
    green, bright, hue, plant, *_ = map(Filter, range(_SCORES))
    neighbours = [green, *green.ring(1), *green.smooth(1).ring(3), bright.smooth(1), *bright.ring(1)]
    neighbours += [*bright.smooth(1).ring(3), hue.smooth(1), *hue.smooth(1).ring(2), *plant.smooth(1).ring(2)]
    return Bank(_averages(classes) + neighbours)


def _surroundings(colours: Array, valid: Array, vegetation: Vegetation) -> Array:
    """Grids of blocks. Where a leaf ends depends on the leaves, the soil and the cover, which drift over a field."""
    green, bright, hue, plant = colours[GREEN], colours[BRIGHT], colours[-1], vegetation.plant
    radii, usual = (*_LEVEL_BLOCKS, 1), np.array([PLANT_GREEN, TYPICAL_LEVEL, 128])
    leaves = local_means([green, bright, hue], lambda strip: plant[strip.slices] > 128, usual, _LEVEL_BLOCKS)
    soil = local_means(
        [green],
        lambda strip: valid[strip.slices].view(np.uint8) > plant[strip.slices],
        np.array([SOIL_GREEN]),
        _LEVEL_BLOCKS,
    )
    usual = np.array([0, 0, TYPICAL_LEVEL])
    ground = local_means([plant, vegetation.crop, bright], lambda strip: valid[strip.slices], usual, radii)
    # Greenness comes first, at both radii, as in format 1.
    return np.concatenate([leaves[::3], soil, leaves[1:3], ground])


class Refinement:
    """A window's vegetation and its regions' (classes, regions) probabilities, ready to describe strip by strip."""

    def __init__(self, colours: Array, valid: Array, vegetation: Vegetation, probability: Array) -> None:
        self._colours, self._vegetation, self._probability = colours, vegetation, probability
        self._levels = (probability[1:] * 255 + 0.5).astype(np.uint8)
        self._rows = np.searchsorted(vegetation.runs[:, ROW], np.arange(len(valid) + 1))
        self._surroundings = _surroundings(colours, valid, vegetation)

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
        table = _bank(len(self._probability)).at(planes, pixels.moved(-rows.start, 0), _SURROUNDINGS)
        pixels.take_blocks(self._surroundings, BLOCK_PX, table[-_SURROUNDINGS:])
        return table

    def _painted(self, rows: slice, by_region: Sequence[Array]) -> list[Array]:
        part = slice(self._rows[rows.start], self._rows[rows.stop])
        runs, region = (
            self._vegetation.runs[part] - np.array([rows.start, 0, 0], np.int32),
            self._vegetation.region[part],
        )
        return [paint(runs, values.take(region), self._vegetation.plant[rows].shape) for values in by_region]


@kernel
def _settle(sure: Array, plant: Array, crop: Array, left: int, chosen: Array, codes: Array) -> None:
    for y in range(len(chosen)):
        code, leaf, own, wanted, row = sure[y, left:], plant[y, left:], crop[y, left:], chosen[y], codes[y]
        for x in range(len(wanted)):
            settled = (code[x] > 0) & (leaf[x] > _CLEAR_PLANT) & (own[x] > _CLEAR_CROP)
            sure_code, before = code[x], row[x]
            wanted[x], row[x] = (leaf[x] > 0) & ~settled, sure_code if settled else before
