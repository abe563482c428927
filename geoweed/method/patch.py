"""Chapron & Assemat's method: SVMs on the raw values of each pixel's 7 x 7 patch."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from geoweed.classes import ClassInfo
from geoweed.classify.svm import Svm
from geoweed.features import texture
from geoweed.features.filters import Bank, Filter
from geoweed.imagery.grid import Window
from geoweed.jit import Array
from geoweed.method.prediction import CANDIDATE, Prediction
from geoweed.segment.pixels import Pixels
from geoweed.segment.runs import ROW, START, paint
from geoweed.segment.split import LEAST_PX, Regions, best_neighbours

SIDE = 7
_RADIUS, _BATCH, _LEVELS = SIDE // 2, 32768, 32
_TEXTURE = texture.feature_indexes("asm,entropy,max_probability,contrast")
VEGETATION_VALUES, PLANT_VALUES, TEXTURE_VALUES = 5 * SIDE**2, 3 * SIDE**2, 3 * 2 * len(_TEXTURE)
_STEPS = range(-_RADIUS, _RADIUS + 1)
_PATCH = Bank([Filter(plane).beside(down, across) for plane in range(5) for down in _STEPS for across in _STEPS])


def patch_planes(bands: Array, valid: Array) -> Array:
    """The first three bands, then the shares of the first two in their sum."""
    total = bands[:3].sum(axis=0, dtype=np.uint16).clip(1)
    return np.concatenate([bands[:3], (bands[:2] * np.uint16(255) // total).astype(np.uint8)]) * valid


class Patches:
    """Reads the patches round ascending flat positions in a window's planes."""

    def __init__(self, planes: Array) -> None:
        self._planes = planes
        self._levels, self._everywhere = planes[:3] // (256 // _LEVELS), np.ones(planes.shape[1:], bool)

    def values(self, at: Array) -> Array:
        """(245, n) uint8. The first 147 rows are the bands."""
        return _PATCH.at(self._planes, Pixels.at(at, self._planes.shape[2]))

    def texture(self, at: Array) -> Array:
        """(24, n): four features on three bands, across and down."""
        steps = texture.DIRECTIONS[0], texture.DIRECTIONS[90]
        rows = [
            texture.in_windows(plane, self._everywhere, at, SIDE, _LEVELS, step, _TEXTURE)
            for plane in self._levels
            for step in steps
        ]
        return np.nan_to_num(np.vstack(rows))


def weed_rows(classes: Sequence[ClassInfo]) -> list[int]:
    return [index for index, entry in enumerate(classes) if entry.role == "weed"]


@dataclass(frozen=True)
class PatchMethod:
    vegetation: Svm
    """Bare ground against all else."""
    plants: Svm
    """Among the other classes."""
    species: Svm | None
    """Shares the weeds' probability anew among several species, with texture."""

    halo_px: ClassVar[int] = _RADIUS + 2 * LEAST_PX + 2

    def planes(self, bands: Array, valid: Array) -> Array:
        return patch_planes(bands, valid)

    def predict(
        self, planes: Array, valid: Array, core: Window, classes: Sequence[ClassInfo], blur: float
    ) -> Prediction:
        out, patches, weeds = Prediction.bare(valid.shape, classes), Patches(planes), weed_rows(classes)
        for start in range(0, valid.size, _BATCH):
            at = start + np.flatnonzero(valid.reshape(-1)[start : start + _BATCH])
            values = patches.values(at)
            bare, plant = self.vegetation.probabilities(values)
            kept = plant >= CANDIDATE
            at, values = at[kept], values[:PLANT_VALUES, kept]
            probability = np.vstack([bare[kept], plant[kept] * self.plants.probabilities(values)])
            if self.species is not None:
                shares = self.species.probabilities(np.vstack([values, patches.texture(at)]))
                probability[weeds] = probability[weeds].sum(axis=0) * shares
            out.put(Pixels.at(at, valid.shape[1]), probability, classes)
        _merge_small_regions(out, valid, classes[0].code)
        return out.cut(core)

    def check(self, bands: int, classes: int) -> bool:
        species = self.species is None or self.species.fits(PLANT_VALUES + TEXTURE_VALUES, len(self.species.weights))
        return (
            bands >= 3
            and species
            and self.vegetation.fits(VEGETATION_VALUES, 2)
            and self.plants.fits(PLANT_VALUES, classes - 1)
        )


def _merge_small_regions(out: Prediction, valid: Array, ground: int) -> None:
    """A speck on a plant takes the class of the large region that it borders most. A speck on soil is a seedling."""
    regions = Regions.of(out.classes * ((out.classes != ground) & valid))
    graph, small = regions.graph, regions.area < LEAST_PX
    best = best_neighbours(graph, np.where(small[graph.owner] & ~small[graph.neighbour], -graph.border, np.inf))
    code = np.empty(len(regions), np.uint8)
    code[regions.region] = out.classes[regions.runs[:, ROW], regions.runs[:, START]]
    merged = paint(regions.runs, code[best][regions.region], valid.shape)
    np.copyto(out.classes, merged, where=merged > 0)
