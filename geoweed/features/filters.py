"""Three-tap filters on uint8 planes. Chained with doubling steps, they cover any scale in a few passes.

Each reaches `step` pixels, and repeats the plane's edge.
"""

import numpy as np

from geoweed.jit import Array, kernel

_MEAN, _MAX, _MIN = range(3)


def smooth(plane: Array, *steps: int) -> Array:
    """Blur with weights 1, 2, 1 at each step in turn."""
    return _chain(plane, steps, _MEAN)


def grow(plane: Array, *steps: int) -> Array:
    """Take the largest of the taps: a dilation."""
    return _chain(plane, steps, _MAX)


def shrink(plane: Array, *steps: int) -> Array:
    """Take the smallest of the taps: an erosion."""
    return _chain(plane, steps, _MIN)


def _chain(plane: Array, steps: tuple[int, ...], operation: int) -> Array:
    for step in steps:
        out = np.empty(plane.shape, np.uint8)
        _filter(plane, step, operation, np.empty(plane.shape[1] + 2 * step, np.uint8), out)
        plane = out
    return plane


@kernel
def _filter(plane: Array, step: int, operation: int, line: Array, out: Array) -> None:
    height, width = plane.shape
    for y in range(height):
        _combine(plane[max(y - step, 0)], plane[y], plane[min(y + step, height - 1)], operation, line[step:], width)
        for x in range(step):
            line[x] = line[step]
            line[step + width + x] = line[step + width - 1]
        _combine(line, line[step:], line[2 * step :], operation, out[y], width)


@kernel
def _combine(before: Array, centre: Array, after: Array, operation: int, out: Array, count: int) -> None:
    if operation == _MEAN:
        # Two halvings stay within 8 bits. One rounds down and the other up, so that a chain does not drift.
        for x in range(count):
            sides = np.uint8((before[x] & after[x]) + np.uint8((before[x] ^ after[x]) >> 1))
            out[x] = np.uint8(sides | centre[x]) - np.uint8((sides ^ centre[x]) >> 1)
    elif operation == _MAX:
        for x in range(count):
            out[x] = max(before[x], centre[x], after[x])
    else:
        for x in range(count):
            out[x] = min(before[x], centre[x], after[x])


def difference(first: Array, second: Array, gain: int) -> Array:
    """The absolute difference of two planes times `gain`, held at 255."""
    out = np.empty(first.shape, np.uint8)
    _difference(first.reshape(-1), second.reshape(-1), gain, out.reshape(-1))
    return out


@kernel
def _difference(first: Array, second: Array, gain: int, out: Array) -> None:
    for i in range(len(out)):
        gap = np.uint8(max(first[i], second[i]) - min(first[i], second[i]))
        out[i] = min(np.uint16(gap * np.uint16(gain)), np.uint16(255))


def gather(planes: list[Array], at: Array, spare_rows: int = 0) -> Array:
    """The planes' values at flat positions: (planes + spare_rows, positions) uint8."""
    table = np.empty((len(planes) + spare_rows, len(at)), np.uint8)
    for plane, row in zip(planes, table, strict=False):
        _take(plane.reshape(-1), at, row)
    return table


@kernel
def _take(values: Array, at: Array, out: Array) -> None:
    for i in range(len(at)):
        out[i] = values[np.uint64(at[i])]
