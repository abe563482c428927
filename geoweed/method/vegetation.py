"""From colours to regions: the gate, the vegetation SVM and the split."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from geoweed.classify.svm import Svm
from geoweed.features import pixels, regions
from geoweed.features.colour import BLOCK_PX, BRIGHT, GREEN, local_means
from geoweed.features.filters import Filter, filtered
from geoweed.imagery.grid import Window
from geoweed.jit import Array, kernel
from geoweed.segment.pixels import Pixels
from geoweed.segment.runs import ROW, components, count_of, find_runs, sector_of, touching

SECTOR_PX = 8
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

        def bare(strip: Window) -> Array:
            return np.greater(valid[strip.slices], self._passed(colours, strip))

        ground = local_means([colours[index] for index in planes], bare, soil[planes], (_SOIL_BLOCKS,))
        for index, own in zip(planes, ground, strict=True):
            _shift(colours[index], valid, (soil[index].astype(np.int16) - own).repeat(BLOCK_PX, axis=1))

    def candidates(self, colours: Array, valid: Array, strip: Window) -> Pixels:
        """The pixels that pass, and those just beside them."""
        passed = self._passed(colours, strip, 1, 1)
        passed &= valid[strip.slices]
        return Pixels.of(passed, strip.top, strip.left)

    def cover(self, colours: Array, valid: Array) -> float:
        """Roughly, the share of a window that passes."""
        thinned = np.ascontiguousarray(colours[:, ::32, ::32])
        passed = (thinned[GREEN] > self.greenness).view(np.uint8)
        if len(self.others):
            _pass_linear(thinned, self.others, passed)
        return float(np.mean(passed & valid[::32, ::32]))

    def _passed(self, colours: Array, strip: Window, *spread: int) -> Array:
        passed = filtered(colours, _blurred(GREEN).grow(*spread), strip) > self.greenness
        if len(self.others):
            near = strip.grown(sum(spread)).overlap(Window(0, 0, *colours.shape[1:]))
            other = np.zeros(near.shape, np.uint8)
            blurred = np.stack([filtered(colours, _blurred(plane), near) for plane in range(len(colours))])
            _pass_linear(blurred, self.others, other)
            passed |= filtered([other], Filter(0).grow(*spread), strip.within(near)).view(bool)
        return passed


def _blurred(plane: int) -> Filter:
    return Filter(plane).smooth(1, 2)


@kernel
def _shift(plane: Array, valid: Array, shifts: Array) -> None:
    for y in range(len(plane)):
        row, keep, shift = plane[y], valid[y], shifts[y // BLOCK_PX]
        for x in range(len(row)):
            row[x] = min(max(np.int16(row[x] + shift[x] * np.int16(keep[x])), np.int16(0)), np.int16(255))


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


def candidate_features(
    colours: Array, valid: Array, gate: Gate, strips: Iterable[Window]
) -> Iterator[tuple[Window, Pixels, Array]]:
    """Strip by strip: the pixels that pass the gate, and their table with two spare rows."""
    for strip in strips:
        if chosen := gate.candidates(colours, valid, strip):
            yield strip, chosen, pixels.pixel_bank(len(colours)).at(colours, chosen, spare_rows=2)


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

    def cut(self, top: int, bottom: int) -> Vegetation:
        """A copy of some rows of whole sectors."""
        part = slice(*np.searchsorted(self.runs[:, ROW], [top, bottom]))
        runs, first = self.runs[part] - np.array([top, 0, 0], np.int32), count_of(self.region[: part.start])
        region = self.region[part] - first
        plant, crop = self.plant[top:bottom].copy(), self.crop[top:bottom].copy()
        return Vegetation(plant, crop, runs, region, self.appearance[first : first + count_of(region)].copy())


def appearance_count(bands: int) -> int:
    return pixels.feature_count(bands) + 2 + regions.EXTRA_FEATURES


def find_vegetation(
    colours: Array, valid: Array, gate: Gate, svm: Svm, strips: Iterable[Window], known: Vegetation | None = None
) -> Vegetation:
    """In strips of whole sectors, from the top down. `svm` tells soil, crop and other plants apart, in that order.

    `known` is that of the rows above the strips.
    """
    plant, crop = np.zeros(valid.shape, np.uint8), np.zeros(valid.shape, np.uint8)
    width = appearance_count(len(colours))
    parts = [(np.empty((0, 3), np.int32), np.empty(0, np.int32), np.empty((0, width), np.float32))]
    if known:
        plant[: len(known.plant)], crop[: len(known.crop)] = known.plant, known.crop
        parts = [(known.runs, known.region, known.appearance)]
    count = count_of(parts[0][1])
    for strip, chosen, table in candidate_features(colours, valid, gate, strips):
        _store_chances(svm.probabilities(table), table[-2], table[-1])
        chosen.put(plant, table[-2])
        chosen.put(crop, table[-1])
        runs = find_runs(plant[strip.slices] > 0, SECTOR_PX, strip.top, strip.left)
        region = components(len(runs), touching(runs), sector_of(runs, SECTOR_PX))
        appearance = regions.appearance(runs, region, chosen.places_of(runs), table, colours[BRIGHT])
        parts.append((runs, region + count, appearance))
        count += count_of(region)
    return Vegetation(plant, crop, *(np.concatenate(column) for column in zip(*parts, strict=True)))


@kernel
def _store_chances(probability: Array, plant: Array, crop: Array) -> None:
    for i in range(len(plant)):
        level = np.int32(np.float32(255.5) - np.float32(255) * probability[0, i])
        plant[i] = level if level >= _KEPT_FROM else 0
        crop[i] = np.int32(np.float32(0.5) + np.float32(255) * probability[1, i]) if level >= _KEPT_FROM else 0
