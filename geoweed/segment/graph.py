"""The region adjacency graph."""

from dataclasses import dataclass

import numpy as np

from geoweed.jit import Array, kernel
from geoweed.segment.runs import count_of, grouped


@dataclass(frozen=True)
class Graph:
    """Region r touches `neighbour[first[r] : first[r + 1]]`, along `border` pixels each."""

    first: Array
    neighbour: Array
    border: Array

    @classmethod
    def of(cls, pairs: Array, region: Array, count: int) -> "Graph":
        """From the pairs of touching runs, and each run's region."""
        a, b = region[pairs[:, 0]], region[pairs[:, 1]]
        apart = np.flatnonzero(a != b)
        ends = np.column_stack([a[apart], b[apart]])
        first, order = grouped(ends.ravel(), count)
        neighbour, border = ends[:, ::-1].ravel()[order], pairs[apart, 2].repeat(2)[order]
        size = _merge_repeats(first, neighbour, border, np.full(count, -1))
        return cls(first, neighbour[:size].copy(), border[:size].astype(np.float32))

    @property
    def owner(self) -> Array:
        """The region that each edge starts from."""
        return np.arange(len(self.first) - 1, dtype=np.int32).repeat(np.diff(self.first))

    def merged(self, group: Array) -> "Graph":
        """The graph of groups of its regions, numbered from 0."""
        edges = np.column_stack([self.owner, self.neighbour, self.border.astype(np.int32)])
        return Graph.of(edges[edges[:, 0] < edges[:, 1]], group.astype(np.int32), count_of(group))

    def spread(self, values: Array, own_weight: Array, steps: int) -> Array:
        """Average (regions, n) values with those of touching regions, by shared border, `steps` times."""
        for _ in range(steps):
            out = np.empty_like(values)
            _spread(self.first, self.neighbour, self.border, own_weight, values, out)
            values = out
        return values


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
    for region in range(len(values)):
        total, mean, own = own_weight[region], out[region], values[region]
        for column in range(len(mean)):
            mean[column] = total * own[column]
        for edge in range(first[region], first[region + 1]):
            weight, other = border[edge], values[neighbour[edge]]
            total += weight
            for column in range(len(mean)):
                mean[column] += weight * other[column]
        for column in range(len(mean)):
            mean[column] /= total
