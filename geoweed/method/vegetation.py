"""From colours to regions: the gate, the vegetation SVM and the split."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from geoweed.classify.svm import Svm
from geoweed.features import pixels, regions
from geoweed.features.colour import BLOCK_PX, BRIGHT, GREEN, local_means
from geoweed.features.filters import grow, smooth
from geoweed.jit import Array, kernel
from geoweed.segment.runs import ROW, components, count_of, find_runs, sector_of, touching

SECTOR_PX = 8
_STRIP_PX = 256
_KEPT_FROM = 12
"""The least chance of being a plant, out of 255, that puts a pixel in a region. Low: a lost leaf never returns."""
_BLUR_PX, _SOIL_BLOCKS = 3, 2
REACH_PX = _BLUR_PX + (_SOIL_BLOCKS + 1) * BLOCK_PX + pixels.REACH_PX + SECTOR_PX


@dataclass(frozen=True)
class Gate:
    """Cheap tests that soil fails. Most of a field goes no further."""

    greenness: int
    others: Array
    """(n, colours + 1) float32 linear SVMs, for the classes that are not green."""

    def level(self, colours: Array, valid: Array, soil: Array) -> None:
        """Shift greenness and hues in place, so that the soil round every pixel has the colour of `soil`.

        Soil changes colour with moisture, tillage and the day's light, and a plant shows only against it.
        """
        planes = [index for index in range(len(colours)) if index != BRIGHT]
        bare = self._passed(colours) == 0
        bare &= valid
        ground = local_means([colours[index] for index in planes], bare, soil[planes], (_SOIL_BLOCKS,))
        for index, own in zip(planes, ground, strict=True):
            _shift(colours[index], valid, (soil[index].astype(np.int16) - own).repeat(BLOCK_PX, axis=1))

    def candidates(self, colours: Array, valid: Array) -> Array:
        """The pixels that pass, and those just beside them."""
        passed = grow(self._passed(colours), 1, 1).view(bool)
        passed &= valid
        return passed

    def _passed(self, colours: Array) -> Array:
        passed = (smooth(colours[GREEN], 1, 2) > self.greenness).view(np.uint8)
        if len(self.others):
            _pass_linear(np.stack([smooth(plane, 1, 2) for plane in colours]), self.others, passed)
        return passed


@kernel
def _shift(plane: Array, valid: Array, shifts: Array) -> None:
    for y in range(len(plane)):
        row, keep, shift = plane[y], valid[y], shifts[y // BLOCK_PX]
        for x in range(len(row)):
            row[x] = min(max(np.int16(row[x] + (shift[x] if keep[x] else np.int16(0))), np.int16(0)), np.int16(255))


@kernel
def _pass_linear(colours: Array, svms: Array, passed: Array) -> None:
    score = np.empty(passed.shape[1], np.float32)
    for y in range(len(passed)):
        for svm in svms:
            score[:] = svm[-1]
            for plane in range(len(colours)):
                for x in range(len(score)):
                    score[x] += svm[plane] * np.float32(colours[plane, y, x])
            for x in range(len(score)):
                passed[y, x] |= score[x] > 0


@dataclass(frozen=True)
class Strip:
    """The chosen pixels of a few rows. Working by strips keeps features in the cache, and memory bounded."""

    rows: slice
    """The rows that it reads, margins included."""
    at: Array
    """Flat positions within those rows."""

    def of(self, plane: Array) -> Array:
        """A writable flat view that `at` indexes."""
        return plane[self.rows].reshape(-1)

    def in_window(self, plane: Array) -> Array:
        """The same pixels as flat positions in a whole plane."""
        return np.asarray(self.at + self.rows.start * plane.shape[1])

    def blocks(self, grids: Array) -> Array:
        """Its rows of (n, y, x) grids of blocks."""
        return np.ascontiguousarray(grids[:, self.rows.start // BLOCK_PX : self.rows.stop // BLOCK_PX])


def strips(chosen: Array, margin_px: int) -> Iterator[Strip]:
    for top in range(0, len(chosen), _STRIP_PX):
        at = np.flatnonzero(chosen[top : top + _STRIP_PX])
        if len(at):
            start = max(top - margin_px, 0)
            yield Strip(slice(start, top + _STRIP_PX + margin_px), at + (top - start) * chosen.shape[1])


def candidate_features(colours: Array, valid: Array, gate: Gate) -> Iterator[tuple[Strip, Array]]:
    """The features of every pixel that passes the gate, with two spare rows."""
    for strip in strips(gate.candidates(colours, valid), pixels.REACH_PX):
        yield strip, pixels.pixel_features(colours[:, strip.rows], strip.at, spare_rows=2)


@dataclass(frozen=True)
class Vegetation:
    """The plants of a window, cut into regions."""

    plant: Array
    """(y, x) uint8: the chance, out of 255, that a pixel is not soil."""
    crop: Array
    """(y, x) uint8: the chance that it is crop, from its own look alone."""
    runs: Array
    region: Array
    """The region of each run."""
    appearance: Array
    """(regions, features) float32."""


def appearance_count(bands: int) -> int:
    return pixels.feature_count(bands) + 2 + regions.EXTRA_FEATURES


def find_vegetation(colours: Array, valid: Array, gate: Gate, svm: Svm) -> Vegetation:
    """`svm` tells soil, crop and other plants apart, in that order."""
    plant, crop = np.zeros((2, *valid.shape), np.uint8)
    width = appearance_count(len(colours))
    parts = [(np.empty((0, 3), np.int32), np.empty(0, np.int32), np.empty((0, width), np.float32))]
    count = 0
    for strip, table in candidate_features(colours, valid, gate):
        probability = svm.probabilities(table[:-2])
        table[-2], table[-1] = 255.5 - 255 * probability[0], 0.5 + 255 * probability[1]
        kept = np.flatnonzero(table[-2] >= _KEPT_FROM)
        at = strip.at[kept]
        strip.of(plant)[at], strip.of(crop)[at] = table[-2, kept], table[-1, kept]
        mask = np.zeros(plant[strip.rows].shape, bool)
        mask.reshape(-1)[at] = True
        runs = find_runs(mask, SECTOR_PX)
        region = components(len(runs), touching(runs), sector_of(runs, SECTOR_PX))
        appearance = regions.appearance(runs, region, colours[:, strip.rows], table, kept, table[-2])
        runs[:, ROW] += strip.rows.start
        parts.append((runs, region + count, appearance))
        count += count_of(region)
    return Vegetation(plant, crop, *(np.concatenate(column) for column in zip(*parts, strict=True)))
