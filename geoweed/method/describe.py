"""Everything that the region SVMs see: a region, its plant, its surroundings and its row."""

from collections.abc import Iterator

import numpy as np

from geoweed.features import regions
from geoweed.features.context import ROW_FEATURES, ROW_REACH_PX, Places
from geoweed.features.regions import AREA, BOTTOM, LEFT, RIGHT, SUM_X, SUM_Y, TOP
from geoweed.imagery.grid import Window
from geoweed.jit import Array
from geoweed.method.vegetation import SECTOR_PX, Vegetation, appearance_count
from geoweed.segment.graph import Graph
from geoweed.segment.runs import components, touching

_PLANT_PX = 96
"""Patches longer than this all look alike, or their shape would depend on where the tile ends."""
_ENDLESS_SHAPE = (8.5, 7, 6, 2, 0)
_NEAR_PX, _FAR_PX, _SPREAD_STEPS = 24, 64, 3
_BATCH = 4096

REACH_PX = max(ROW_REACH_PX, _PLANT_PX, _FAR_PX) + SECTOR_PX
LOOK_REACH_PX = (_SPREAD_STEPS + 1) * SECTOR_PX
NEIGHBOUR_REACH_PX = _FAR_PX


def look_count(bands: int) -> int:
    return appearance_count(bands) + 4


def feature_count(bands: int) -> int:
    return 3 * look_count(bands) + len(_ENDLESS_SHAPE) + 2 + ROW_FEATURES


def neighbour_count(classes: int) -> int:
    return 4 * classes + 2


class Description:
    """The regions of a window, ready to be described in batches."""

    def __init__(self, vegetation: Vegetation) -> None:
        runs, region, appearance = vegetation.runs, vegetation.region, vegetation.appearance
        pairs = touching(runs)
        own = regions.moments(runs, pairs, region)
        self.area = own[:, AREA].copy()
        self.graph = Graph.of(pairs, region, len(own))
        self.centre = (own[:, [SUM_Y, SUM_X]] // self.area[:, None]).astype(np.int32)
        self.places = Places.of(self.centre, vegetation.plant.shape)
        self.mass, self.crop_mass = (
            (self.area * appearance[:, column - regions.EXTRA_FEATURES] / 255).astype(np.float32) for column in (-2, -1)
        )
        self._own_weight = np.sqrt(self.mass)
        self._own = np.hstack([appearance, regions.shape(own)])
        self.look = self.graph.spread(self._own, self._own_weight, _SPREAD_STEPS)
        """(regions, features): a region's appearance, blended with that of the regions that it is joined to."""

        self._patch = components(len(own), np.column_stack([self.graph.owner, self.graph.neighbour]))
        whole = regions.joined_moments(own, self._patch)
        small = np.maximum(whole[:, BOTTOM] - whole[:, TOP], whole[:, RIGHT] - whole[:, LEFT]) <= _PLANT_PX
        self._plant_shapes = np.tile(np.array(_ENDLESS_SHAPE, np.float32), (len(whole), 1))
        self._plant_shapes[small] = np.column_stack([regions.shape(whole[small]), np.ones(small.sum())])

    def __len__(self) -> int:
        return len(self.area)

    def inside(self, window: Window) -> Array:
        """The regions whose centres lie in a window."""
        return np.flatnonzero(((self.centre >= window[:2]) & (self.centre < window[2:])).all(axis=1))

    def batches(self, wanted: Array) -> Iterator[Array]:
        """A closed canopy has too many regions to hold all their features at once."""
        wanted = self.places.by_block(wanted)
        for start in range(0, len(wanted), _BATCH):
            yield wanted[start : start + _BATCH]

    def features(self, wanted: Array) -> Array:
        """(features, wanted) float32."""
        parts = [
            self._own[wanted],
            self.look[wanted],
            self._plant_shapes[self._patch[wanted]],
            self.places.means(np.empty((len(self), 0), np.float32), self.mass, _NEAR_PX, wanted),
            self.places.means(self._own, self.mass, _FAR_PX, wanted),
            self.places.rows(self.crop_mass, wanted),
        ]
        return _stacked(parts)

    def neighbours(self, probability: Array, wanted: Array) -> Array:
        """(features, wanted) float32: a first guess at (classes, regions), and how it goes on nearby."""
        values = np.ascontiguousarray(probability.T)
        parts = [
            values[wanted],
            self.graph.spread(values, self._own_weight, 2)[wanted],
            self.places.means(values, self.mass, _NEAR_PX, wanted),
            self.places.means(values, self.mass, _FAR_PX, wanted),
        ]
        return _stacked(parts)


def _stacked(parts: list[Array]) -> Array:
    """(regions, n) tables as one of (features, regions)."""
    out = np.empty((sum(part.shape[1] for part in parts), len(parts[0])), np.float32)
    return np.concatenate([part.T for part in parts], out=out)
