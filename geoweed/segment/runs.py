"""Connected components on runs: stretches of one value along a row. Bare soil has none, and so costs nothing."""

import numpy as np

from geoweed.jit import Array, kernel
from geoweed.simd import bits, load, lowest_bit, splat, store, where

ROW, START, STOP = range(3)
"""Columns of a run table, which is (n, 3) int32 in scan order."""
_WORD, _BRUSH = 64, 16
_INSIDE = np.repeat(np.array([1, 0], np.uint8), _BRUSH)


def find_runs(plane: Array, cut: int, top: int = 0, left: int = 0) -> Array:
    """The runs of equal non-zero values in a uint8 or bool plane, also cut at every multiple of `cut`.

    They are counted as if the plane's corner lay at (top, left).
    """
    plane = np.ascontiguousarray(plane).view(np.uint8)
    cuts = np.zeros((plane.shape[1] // _WORD + 1) * _WORD, np.uint8)
    cuts[-left % cut :: cut] = 1
    return _find_runs(plane, cuts, top, left)


@kernel
def _find_runs(plane: Array, cuts: Array, top: int, left: int) -> Array:
    """Looks at 64 pixels at once, and visits only those where a run starts or stops."""
    line, out, count = np.zeros(len(cuts) + 1, np.uint8), np.empty(16 * len(cuts), np.int32), 0
    for y in range(len(plane)):
        if count + 3 * len(line) > len(out):
            out = np.concatenate((out, np.empty(len(out), np.int32)))
        count = _runs_in_row(plane, y, cuts, top, left, line, out, count)
    return out[:count].reshape(-1, 3)


@kernel
def _runs_in_row(plane: Array, y: int, cuts: Array, top: int, left: int, line: Array, out: Array, count: int) -> int:
    width, started, stopped = plane.shape[1], count, count
    for x in range(0, width, _WORD):
        store(line, x + 1, load(plane, y * width + x, _WORD, width - x), _WORD)
    for x in range(0, len(cuts), _WORD):
        own, before = load(line, x + 1, _WORD, _WORD), load(line, x, _WORD, _WORD)
        edges = bits(own != before) | bits(load(cuts, x, _WORD, _WORD) != 0)
        starts, stops = edges & bits(own != 0), edges & bits(before != 0)
        while starts:
            out[np.uint64(started + ROW)], out[np.uint64(started + START)] = top + y, left + x + lowest_bit(starts)
            started, starts = started + 3, starts & (starts - 1)
        while stops:
            out[np.uint64(stopped + STOP)] = left + x + lowest_bit(stops)
            stopped, stops = stopped + 3, stops & (stops - 1)
    return started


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
    first, order = np.zeros(max(count, count_of(labels)) + 2, np.int64), np.empty(len(labels), np.int32)
    _place(labels.astype(np.int32, copy=False), first, order)
    return first[:-1], order


@kernel
def _place(labels: Array, first: Array, order: Array) -> None:
    for label in labels:
        first[np.uint64(label + 2)] += 1
    for label in range(2, len(first)):
        first[label] += first[label - 1]
    for item, label in enumerate(labels):
        order[np.uint64(first[np.uint64(label + 1)])] = item
        first[np.uint64(label + 1)] += 1


def sector_of(runs: Array, side: int) -> Array:
    """A key that runs share when they lie in the same square of the grid."""
    return (runs[:, ROW] // side).astype(np.int64) << 32 | runs[:, START] // side


def paint(runs: Array, values: Array, shape: tuple[int, ...]) -> Array:
    """A plane with each run's value, and 0 between the runs. They must be in scan order."""
    _paint(runs, values, out := np.zeros(shape, values.dtype))
    return out


@kernel
def _paint(runs: Array, values: Array, out: Array) -> None:
    for run in range(len(runs)):
        at, count = runs[run, ROW] * out.shape[1] + runs[run, START], runs[run, STOP] - runs[run, START]
        value = splat(values[run], _BRUSH)
        for i in range(0, count, _BRUSH):
            # Zeros spill over, onto pixels that are still to be painted.
            inside = load(_INSIDE, _BRUSH - min(count - i, _BRUSH), _BRUSH, _BRUSH) != 0
            store(out, at + i, where(inside, value, 0), out.size - at - i)
