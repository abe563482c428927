"""Three-tap filters on uint8 planes. Chained with doubling steps, they cover any scale in a few passes.

A `Filter` only says how a plane is made. A `Bank` of them is worked out in patches that fit the processor's cache,
and only where there are pixels to describe. Beyond a plane's edge, that edge is repeated.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache

import numpy as np

from geoweed.imagery.grid import Window
from geoweed.jit import Array, kernel
from geoweed.segment.pixels import PATCH_COLUMNS, STRIP_PX, Pixels
from geoweed.segment.runs import ROW, START, STOP
from geoweed.simd import average, copy, load, maximum, minimum, prefetch, store

_PLANE, _MEAN, _MAX, _MIN, _DETAIL, _TAKE = range(6)
_WIDTH, _BLOCK_ROWS, _ROWS_AHEAD = 64, 8, 4


@dataclass(frozen=True)
class Filter:
    plane: int
    """Which of the input planes it starts from."""
    operation: int = _PLANE
    step: int = 0
    sources: tuple[Filter, ...] = ()
    shift: tuple[int, int] = (0, 0)

    def smooth(self, *steps: int) -> Filter:
        """Blur with weights 1, 2, 1 at each step in turn."""
        return self._chain(_MEAN, steps)

    def grow(self, *steps: int) -> Filter:
        """Take the largest of the taps: a dilation."""
        return self._chain(_MAX, steps)

    def shrink(self, *steps: int) -> Filter:
        """Take the smallest of the taps: an erosion."""
        return self._chain(_MIN, steps)

    def detail(self, step: int) -> Filter:
        """What a blur takes away, without its sign: times 8, and held at 255."""
        return Filter(self.plane, _DETAIL, 0, (self, self.smooth(step)))

    def beside(self, down: int, across: int) -> Filter:
        """Its value at a neighbour. This must come last in a chain."""
        return replace(self, shift=(down, across))

    def ring(self, step: int) -> list[Filter]:
        """Its values at the eight neighbours that are `step` away: first left, right, above and below."""
        ways = (0, -1), (0, 1), (-1, 0), (1, 0), (-1, -1), (-1, 1), (1, -1), (1, 1)
        return [self.beside(down * step, across * step) for down, across in ways]

    def _chain(self, operation: int, steps: tuple[int, ...]) -> Filter:
        return Filter(self.plane, operation, steps[0], (self,))._chain(operation, steps[1:]) if steps else self


class Bank:
    """Filters that are worked out together, so that they share their first passes."""

    def __init__(self, filters: Sequence[Filter]) -> None:
        self.filters = tuple(filters)
        self._programs = {plane: _program(self.filters, plane) for plane in {own.plane for own in filters}}
        self.reach_px = max(int(program[0, -1]) for program in self._programs.values())

    def __len__(self) -> int:
        return len(self.filters)

    def at(self, planes: Sequence[Array] | Array, pixels: Pixels, spare_rows: int = 0) -> Array:
        """(filters + spare_rows, pixels) uint8."""
        table = np.empty((len(self) + spare_rows, len(pixels)), np.uint8)
        for plane, program in self._programs.items():
            _run(program, np.ascontiguousarray(planes[plane]), pixels.runs, pixels.offset, *pixels.by_patch, table)
        return table


def filtered(planes: Sequence[Array] | Array, wanted: Filter, window: Window | None = None) -> Array:
    """One filter at every pixel of a window, or of the whole planes."""
    window = window or Window(0, 0, *planes[0].shape)
    # Cut to its rows, one strip is like the next, and they share a plan.
    bank = _alone(wanted)
    top = max(window.top - bank.reach_px, 0)
    pixels = _filling(window.top - top, window.left, window.bottom - top, window.right)
    return bank.at([plane[top:] for plane in planes], pixels).reshape(window.shape)


def smooth(plane: Array, *steps: int) -> Array:
    return filtered([plane], Filter(0).smooth(*steps))


def grow(plane: Array, *steps: int) -> Array:
    return filtered([plane], Filter(0).grow(*steps))


def shrink(plane: Array, *steps: int) -> Array:
    return filtered([plane], Filter(0).shrink(*steps))


_filling = lru_cache(16)(Pixels.filling)


@cache
def _alone(wanted: Filter) -> Bank:
    return Bank([wanted])


def _program(filters: Sequence[Filter], plane: int) -> Array:
    """Rows of (operation, target, two sources, step, margin), where planes are numbered by their buffers.

    A `_TAKE` is (operation, row of the table, source, down, across, 0).
    """
    margin: dict[Filter, int] = {}

    def need(part: Filter, px: int) -> None:
        for source in part.sources:
            need(source, px + part.step)
        margin[part] = max(margin.get(part, 0), px)

    taken = [(row, own.beside(0, 0), own.shift) for row, own in enumerate(filters) if own.plane == plane]
    for _, part, shift in taken:
        need(part, max(map(abs, shift)))
    passes, rows, buffer = list(margin), [], dict[Filter, int]()
    for number, part in enumerate(passes):
        busy = {buffer[source] for later in passes[number:] for source in later.sources if source in buffer}
        buffer[part] = min(set(range(len(busy) + 1)) - busy)
        first, second, *_ = *(buffer[source] for source in part.sources), 0, 0
        rows.append((part.operation, buffer[part], first, second, part.step, margin[part]))
        rows += [(_TAKE, row, buffer[part], *shift, 0) for row, source, shift in taken if source == part]
    return np.array(rows, np.int64)


@kernel
def _run(program: Array, plane: Array, runs: Array, offset: Array, first: Array, order: Array, table: Array) -> None:
    reach, buffers = program[0, 5], 0
    for line in range(len(program)):
        buffers = max(buffers, 0 if program[line, 0] == _TAKE else program[line, 1] + 1)
    # A patch is one flat stretch. What wraps from row to row, or is never worked out, reaches no chosen pixel.
    side = (reach + 31) // 32 * 32
    stride = PATCH_COLUMNS + 2 * side
    size = (STRIP_PX + 2 * reach + _BLOCK_ROWS) * stride
    work = np.empty(buffers * size + 3 * stride, np.uint8)
    origin = 2 * stride - np.int64(work.ctypes.data) % _WIDTH
    pieces, blocks = np.empty((len(order), 3), np.int64), np.empty(size // _WIDTH, np.int64)
    for patch in range(len(first) - 1):
        own = order[first[patch] : first[patch + 1]]
        if len(own) == 0:
            continue
        top, left = runs[own[0], ROW] - reach, runs[own[0], START] // PATCH_COLUMNS * PATCH_COLUMNS - side
        needed = _plan(runs, offset, own, top, left, reach, stride, pieces, blocks)
        for line in range(len(program)):
            operation, target, source = program[line, 0], program[line, 1], origin + program[line, 2] * size
            other, step = program[line, 3], program[line, 4]
            if operation == _TAKE:
                source, target = source + other * stride + step, target * table.shape[1]
                for k in range(len(own)):
                    copy(work, source + pieces[k, 0], table, target + pieces[k, 1], pieces[k, 2])
            elif operation == _PLANE:
                for y in range(runs[own[-1], ROW] + reach + 1 - top):
                    _fetch(plane, top + y, left, stride, work, origin + y * stride)
            else:
                margin = program[line, 5]
                start, stop = (reach - margin) * stride, (runs[own[-1], ROW] + margin + 1 - top) * stride
                other, target = origin + other * size, origin + target * size
                _sweep(operation, work, source, other, target, blocks[:needed], start, stop, step, stride)


@kernel
def _plan(
    runs: Array, offset: Array, own: Array, top: int, left: int, reach: int, stride: int, pieces: Array, blocks: Array
) -> int:
    """List a patch's runs as (place in the patch, column of the table, length), and the blocks within their reach.

    Returns the number of blocks.
    """
    marked, needed = np.zeros((STRIP_PX + 2 * reach) // _BLOCK_ROWS + 1, np.int64), 0
    for k, run in enumerate(own):
        y, start, stop = runs[run, ROW] - top, runs[run, START] - left, runs[run, STOP] - left
        pieces[k, 0], pieces[k, 1], pieces[k, 2] = y * stride + start, offset[run], stop - start
        columns = (2 << (stop + reach - 1) // _WIDTH) - (1 << (start - reach) // _WIDTH)
        for row in range((y - reach) // _BLOCK_ROWS, (y + reach) // _BLOCK_ROWS + 1):
            marked[row] |= columns
    for row in range(len(marked)):
        for column in range(stride // _WIDTH):
            blocks[needed] = row * _BLOCK_ROWS * stride + column * _WIDTH
            needed += marked[row] >> column & 1
    return needed


@kernel
def _fetch(plane: Array, y: int, left: int, count: int, work: Array, at: int) -> None:
    height, width = plane.shape
    y, start, stop = min(max(y, 0), height - 1), max(left, 0), min(left + count, width)
    for x in range(start, stop + _WIDTH, _WIDTH):
        prefetch(plane, (y + _ROWS_AHEAD) * width + x)
    copy(plane, y * width + start, work, at + start - left, stop - start)
    for x in range(left, start):
        work[np.uint64(at + x - left)] = plane[y, 0]
    for x in range(stop, left + count):
        work[np.uint64(at + x - left)] = plane[y, width - 1]


@kernel
def _sweep(
    operation: int, work: Array, source: int, other: int, target: int, blocks: Array, start: int, stop: int, step: int,
    stride: int,
) -> None:  # fmt: skip
    down = step * stride
    for block in blocks:
        at, end = block - stride, min(block + _BLOCK_ROWS * stride, stop)
        while (at := at + stride) < end:
            if at < start:
                continue
            if operation == _DETAIL:
                a, b = load(work, source + at, _WIDTH, _WIDTH), load(work, other + at, _WIDTH, _WIDTH)
                gap = minimum(maximum(a, b) - minimum(a, b), 32)
                result = gap * 8 - (gap >> 5)
            else:
                left = _column(operation, work, source + at - step, down)
                right = _column(operation, work, source + at + step, down)
                result = _combine(operation, left, _column(operation, work, source + at, down), right)
            store(work, target + at, result, _WIDTH)


@kernel
def _column(operation: int, work: Array, at: int, down: int) -> Array:
    above, below = load(work, at - down, _WIDTH, _WIDTH), load(work, at + down, _WIDTH, _WIDTH)
    return _combine(operation, above, load(work, at, _WIDTH, _WIDTH), below)


@kernel
def _combine(operation: int, before: Array, centre: Array, after: Array) -> Array:
    if operation == _MEAN:
        # Two halvings stay within 8 bits. One rounds down and the other up, so that a chain does not drift.
        return average(before + after - average(before, after), centre)
    if operation == _MAX:
        return maximum(maximum(before, centre), after)
    return minimum(minimum(before, centre), after)
