"""The region adjacency graph."""

from dataclasses import dataclass

import numpy as np

from geoweed.jit import Array, kernel
from geoweed.segment.runs import count_of
from geoweed.simd import load, store

_WIDTH, _REMEMBERED = 64, 1 << 14


@dataclass(frozen=True)
class Graph:
    """Region r touches `neighbour[first[r] : first[r + 1]]`, along `border` pixels each."""

    first: Array
    neighbour: Array
    border: Array

    @classmethod
    def of(cls, pairs: Array, region: Array, count: int) -> Graph:
        """From the pairs of touching runs, and each run's region."""
        first = np.zeros(count + 1, np.int64)
        neighbour, border = _edges(np.ascontiguousarray(pairs, np.int32), region.astype(np.int32, copy=False), first)
        size = _merge_repeats(first, neighbour, border, np.full(count, -1))
        return cls(first, neighbour[:size].copy(), border[:size].copy())

    @property
    def owner(self) -> Array:
        """The region that each edge starts from."""
        return np.arange(len(self.first) - 1, dtype=np.int32).repeat(np.diff(self.first))

    def merged(self, group: Array) -> Graph:
        """The graph of groups of its regions, numbered from 0."""
        edges = np.column_stack([self.owner, self.neighbour, self.border.astype(np.int32)])
        return Graph.of(edges[edges[:, 0] < edges[:, 1]], group.astype(np.int32), count_of(group))

    def spread(self, values: Array, own_weight: Array, steps: int) -> Array:
        """Average (regions, n) values with those of touching regions, by shared border, `steps` times."""
        values = np.ascontiguousarray(values, np.float32)
        for _ in range(steps):
            out = np.empty_like(values)
            _spread(self.first, self.neighbour, self.border, own_weight, values, out)
            values = out
        return values


@kernel
def _edges(pairs: Array, region: Array, first: Array) -> tuple[Array, Array]:
    """Each pair that lies in two regions, from both of its ends. Fills `first`.

    A border repeats from row to row, so most repeats are added up here, by remembering recent ones.
    """
    edges, recent, count = np.empty((len(pairs) + 1, 3), np.int32), np.zeros(_REMEMBERED, np.uint32), 1
    edges[0, 0] = -1
    for pair in range(len(pairs)):
        a, b = region[np.uint64(pairs[pair, 0])], region[np.uint64(pairs[pair, 1])]
        if a != b:
            slot = np.uint64(a * 13 + b * 40503) % np.uint64(_REMEMBERED)
            if edges[recent[slot], 0] != a or edges[recent[slot], 1] != b:
                edges[count, 0], edges[count, 1], edges[count, 2], recent[slot] = a, b, 0, count
                first[a + 1], first[b + 1], count = first[a + 1] + 1, first[b + 1] + 1, count + 1
            edges[recent[slot], 2] += pairs[pair, 2]
    for k in range(len(first) - 1):
        first[k + 1] += first[k]
    cursor, neighbour, border = first.copy(), np.empty(2 * count, np.int32), np.empty(2 * count, np.float32)
    for edge in range(1, count):
        for end in range(2):
            own = edges[edge, end]
            neighbour[cursor[own]], border[cursor[own]] = edges[edge, 1 - end], edges[edge, 2]
            cursor[own] += 1
    return neighbour, border


@kernel
def _merge_repeats(first: Array, neighbour: Array, border: Array, slot: Array) -> int:
    size = start = 0
    for region in range(len(first) - 1):
        stop = first[region + 1]
        for edge in range(start, stop):
            other = neighbour[edge]
            if slot[other] >= first[region]:
                border[slot[other]] += border[edge]
            else:
                slot[other], neighbour[size], border[size] = size, other, border[edge]
                size += 1
        start, first[region + 1] = stop, size
    return size


@kernel
def _spread(first: Array, neighbour: Array, border: Array, own_weight: Array, values: Array, out: Array) -> None:
    columns = values.shape[1]
    for region in range(len(values)):
        for column in range(0, columns, _WIDTH):
            at, total = region * columns + column, own_weight[region]
            mean = load(values, at, _WIDTH, values.size - at) * total
            for edge in range(first[region], first[region + 1]):
                other, weight = neighbour[np.uint64(edge)] * columns + column, border[np.uint64(edge)]
                mean, total = mean + load(values, other, _WIDTH, values.size - other) * weight, total + weight
            store(out, at, mean * (np.float32(1) / total), columns - column)
