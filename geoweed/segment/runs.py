"""Connected components on runs: stretches of one value along a row. Bare soil has none, and so costs nothing."""

import numpy as np

from geoweed.jit import Array, kernel

ROW, START, STOP = range(3)
"""Columns of a run table, which is (n, 3) int32 in scan order."""


def find_runs(plane: Array, cut: int, offset: int = 0) -> Array:
    """The runs of equal non-zero values in a uint8 or bool plane, also cut where (x + offset) % cut is 0."""
    plane = np.ascontiguousarray(plane).view(np.uint8)
    runs = np.empty((np.count_nonzero(plane), 3), np.int32)
    return runs[: _find_runs(plane, cut, offset, runs)].copy()


@kernel
def _find_runs(plane: Array, cut: int, offset: int, out: Array) -> int:
    count, width = 0, plane.shape[1]
    for y in range(len(plane)):
        row = plane[y]
        words = row[: width // 8 * 8].view(np.uint64)
        x = 0
        while x < width:
            if x & 7 == 0 and x >> 3 < len(words) and words[x >> 3] == 0:
                x += 8
            elif row[x] == 0:
                x += 1
            else:
                start, end = x, min(width, x + cut - (x + offset) % cut)
                while x < end and row[x] == row[start]:
                    x += 1
                out[count, ROW], out[count, START], out[count, STOP] = y, start, x
                count += 1
    return count


def touching(runs: Array) -> Array:
    """Runs that touch, corners included: (n, 3) int32 of the earlier run, the later one and their shared length."""
    pairs = np.empty((4 * len(runs), 3), np.int32)
    return pairs[: _touching(runs, pairs)]


@kernel
def _touching(runs: Array, out: Array) -> int:
    count = above = 0
    for run in range(len(runs)):
        y, start, stop = runs[run, ROW], runs[run, START], runs[run, STOP]
        if run and runs[run - 1, ROW] == y and runs[run - 1, STOP] == start:
            out[count, 0], out[count, 1], out[count, 2] = run - 1, run, 1
            count += 1
        while runs[above, ROW] < y - 1 or (runs[above, ROW] == y - 1 and runs[above, STOP] < start):
            above += 1
        other = above
        while runs[other, ROW] == y - 1 and runs[other, START] <= stop:
            shared = min(stop, runs[other, STOP]) - max(start, runs[other, START])
            out[count, 0], out[count, 1], out[count, 2] = other, run, shared
            count += 1
            other += 1
    return count


def components(count: int, pairs: Array, group: Array | None = None) -> Array:
    """Number the sets of items that pairs join, in the order of their first items. Only one `group` joins."""
    labels = np.arange(count, dtype=np.int32)
    group = np.zeros(count, np.int64) if group is None else group.astype(np.int64)
    _join(np.ascontiguousarray(pairs, np.int32), group, labels)
    return labels


@kernel
def _join(pairs: Array, group: Array, parent: Array) -> None:
    for pair in range(len(pairs)):
        a, b = pairs[pair, 0], pairs[pair, 1]
        if group[a] == group[b]:
            while parent[a] != a:
                parent[a] = parent[parent[a]]
                a = parent[a]
            while parent[b] != b:
                parent[b] = parent[parent[b]]
                b = parent[b]
            parent[max(a, b)] = min(a, b)
    found = 0
    for item in range(len(parent)):
        if parent[item] == item:
            parent[item] = found
            found += 1
        else:
            parent[item] = parent[parent[item]]


def count_of(labels: Array) -> int:
    return int(labels.max(initial=-1)) + 1


def grouped(labels: Array, count: int) -> tuple[Array, Array]:
    """`order[first[k] : first[k + 1]]` lists the items with label k, in their own order. Returns both."""
    first = np.concatenate([[0], np.cumsum(np.bincount(labels, minlength=count))])
    order = np.empty(len(labels), np.int32)
    _place(labels.astype(np.int32, copy=False), first.copy(), order)
    return first, order


@kernel
def _place(labels: Array, cursor: Array, order: Array) -> None:
    for item in range(len(labels)):
        order[cursor[labels[item]]] = item
        cursor[labels[item]] += 1


def sector_of(runs: Array, side: int) -> Array:
    """A key that runs share when they lie in the same square of the grid."""
    return (runs[:, ROW] // side).astype(np.int64) << 32 | runs[:, START] // side


def paint(runs: Array, values: Array, out: Array) -> Array:
    """Write each run's value into a plane."""
    _paint(runs, values.astype(out.dtype, copy=False), out)
    return out


@kernel
def _paint(runs: Array, values: Array, out: Array) -> None:
    for run in range(len(runs)):
        out[runs[run, ROW], runs[run, START] : runs[run, STOP]] = values[run]
