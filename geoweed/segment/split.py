"""Rouquet & Bonton's (1997) split: sectors, classes from the co-occurrence diagonal, and no small regions."""

from dataclasses import dataclass

import numpy as np

from geoweed.jit import Array, kernel
from geoweed.segment.graph import Graph
from geoweed.segment.runs import ROW, START, STOP, components, count_of, paint, touching

LEVELS, SECTOR_PX, LEAST_PX = 64, 32, 25
_VALLEY = 0.7
"""Two peaks are two classes if the diagonal falls to this share of the lower one between them."""


@dataclass(frozen=True)
class Regions:
    """The 4-connected patches of equal, non-zero value in a plane."""

    shape: tuple[int, ...]
    runs: Array
    pairs: Array
    region: Array

    @classmethod
    def of(cls, values: Array) -> Regions:
        starts = np.ones(values.shape, bool)
        np.not_equal(values[:, 1:], values[:, :-1], out=starts[:, 1:])
        at = np.flatnonzero(starts)
        rows, columns = np.divmod(at, values.shape[1])
        value = values.reshape(-1)[at]
        runs = np.column_stack([rows, columns, columns + np.diff(at, append=values.size)]).astype(np.int32)[value != 0]
        pairs = touching(runs)
        pairs = pairs[pairs[:, 2] > 0]
        return cls(values.shape, runs, pairs, components(len(runs), pairs, value[value != 0]))

    def __len__(self) -> int:
        return count_of(self.region)

    @property
    def area(self) -> Array:
        return np.bincount(self.region, self.runs[:, STOP] - self.runs[:, START])

    @property
    def graph(self) -> Graph:
        return Graph.of(self.pairs, self.region, len(self))

    def sums(self, plane: Array) -> Array:
        running = np.concatenate([[0], plane.cumsum(dtype=np.float64)])
        first = self.runs[:, ROW].astype(np.int64) * self.shape[1]
        return np.bincount(self.region, running[first + self.runs[:, STOP]] - running[first + self.runs[:, START]])

    def merged(self, group: Array) -> Regions:
        """`group` numbers the regions anew, from 0."""
        return Regions(self.shape, self.runs, self.pairs, group[self.region].astype(np.int32))

    def plane(self) -> Array:
        """int32 numbers from 1, and 0 where there is none."""
        return paint(self.runs, self.region + np.int32(1), self.shape)


def diagonal_classes(grey: Array, valid: Array, sector_px: int) -> Array:
    """int32, non-zero where valid: a value for each class of each sector."""
    out = np.zeros(grey.shape, np.int32)
    _classes(grey // (256 // LEVELS), valid, sector_px, out)
    return out


@kernel
def _classes(levels: Array, valid: Array, side: int, out: Array) -> None:
    height, width = levels.shape
    diagonal, class_of, number = np.empty(LEVELS), np.empty(LEVELS, np.int32), 0
    for top in range(0, height, side):
        for left in range(0, width, side):
            bottom, right = min(top + side, height), min(left + side, width)
            diagonal[:] = 0
            for y in range(top, bottom):
                for x in range(left, right):
                    if valid[y, x]:
                        level = levels[y, x]
                        diagonal[level] += (x + 1 < right and levels[y, x + 1] == level) + (
                            y + 1 < bottom and levels[y + 1, x] == level
                        )
            number = _cut_at_valleys(diagonal, number + 1, class_of)
            for y in range(top, bottom):
                for x in range(left, right):
                    out[y, x] = class_of[levels[y, x]] * valid[y, x]


@kernel
def _cut_at_valleys(diagonal: Array, number: int, class_of: Array) -> int:
    """Number the levels by class, from `number`. Returns the last number used."""
    peak = lowest = 0.0
    valley_start = valley_end = 0
    for level in range(LEVELS):
        height = 0.0
        for near in range(max(level - 2, 0), min(level + 3, LEVELS)):
            height += diagonal[near] * (3 - abs(near - level))
        if lowest < _VALLEY * min(peak, height):
            number += 1
            class_of[(valley_start + valley_end) // 2 + 1 : level] = number
            peak = 0.0
        class_of[level] = number
        if height > peak or height < lowest:
            peak, lowest, valley_start = max(peak, height), height, level
        if height == lowest:
            valley_end = level
    return number


def best_neighbours(graph: Graph, cost: Array) -> Array:
    """For each region, the neighbour on its cheapest edge, or itself where it has none of finite cost."""
    best = np.arange(len(graph.first) - 1, dtype=np.int32)
    _cheapest(graph.first, graph.neighbour, cost.astype(np.float64).clip(max=1e30), best)
    return best


@kernel
def _cheapest(first: Array, neighbour: Array, cost: Array, best: Array) -> None:
    for region in range(len(best)):
        lowest = 1e29
        for edge in range(first[region], first[region + 1]):
            if cost[edge] < lowest:
                lowest, best[region] = cost[edge], neighbour[edge]


def split(grey: Array, valid: Array) -> Regions:
    """Regions under `LEAST_PX` join the neighbour that is closest in grey."""
    regions = Regions.of(diagonal_classes(grey, valid, SECTOR_PX))
    area, sums, graph = regions.area, regions.sums(grey), regions.graph
    while True:
        mean = sums / area
        cost = np.where(area[graph.owner] < LEAST_PX, np.abs(mean[graph.owner] - mean[graph.neighbour]), np.inf)
        group = components(len(area), np.column_stack([np.arange(len(area)), best_neighbours(graph, cost)]))
        if count_of(group) == len(area):
            return regions
        regions, graph = regions.merged(group), graph.merged(group)
        area, sums = np.bincount(group, area), np.bincount(group, sums)
