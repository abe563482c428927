"""Between an image's own pixels and the model's working pixels, on grids that share their origin."""

import math
from dataclasses import dataclass

import numpy as np

from geoweed.imagery.grid import Window
from geoweed.jit import Array, kernel


@dataclass(frozen=True)
class Scale:
    """How many of the image's pixels make one working pixel, down and across.

    Every weight follows from a pixel's position in the whole image, so no value depends on the window.
    """

    down: float
    across: float

    @property
    def is_one(self) -> bool:
        return self.down == self.across == 1

    def working(self, window: Window) -> Window:
        """The working pixels that cover a window of the image."""
        top, left = math.floor(window.top / self.down), math.floor(window.left / self.across)
        return Window(top, left, math.ceil(window.bottom / self.down), math.ceil(window.right / self.across))

    def needed(self, working: Window) -> Window:
        """The pixels of the image that a working window is made from."""
        if self.is_one:
            return working
        top, left = math.floor(working.top * self.down), math.floor(working.left * self.across)
        covered = Window(top, left, math.ceil(working.bottom * self.down), math.ceil(working.right * self.across))
        return covered.grown(2 * math.ceil(max(self.down, self.across)) + 1)

    def smoothly(self, planes: Array, held: Window, working: Window) -> Array:
        """Bicubic, widened where it shrinks: (n, y, x) uint8 planes of `held` to the working window."""
        if self.is_one:
            return planes
        rows = _taps(working.top, working.bottom, self.down, held.top, held.bottom)
        columns = _taps(working.left, working.right, self.across, held.left, held.right)
        out = np.empty((len(planes), *working.shape), np.uint8)
        for plane, resampled in zip(planes, out, strict=True):
            _resample(np.ascontiguousarray(plane), *rows, *columns, resampled)
        return out

    def to_working(self, plane: Array, held: Window, working: Window) -> Array:
        """The nearest pixel of the image, for masks and labels."""
        return _nearest(plane, held, working, self.down, self.across)

    def to_image(self, plane: Array, working: Window, wanted: Window) -> Array:
        """The nearest working pixel, for results."""
        return _nearest(plane, working, wanted, 1 / self.down, 1 / self.across)


def _nearest(plane: Array, held: Window, wanted: Window, down: float, across: float) -> Array:
    if down == across == 1:
        return np.ascontiguousarray(plane[wanted.within(held).slices])
    rows = ((np.arange(wanted.top, wanted.bottom) + 0.5) * down).astype(int) - held.top
    columns = ((np.arange(wanted.left, wanted.right) + 0.5) * across).astype(int) - held.left
    return plane.take(rows, axis=0, mode="clip").take(columns, axis=1, mode="clip")


def _taps(start: int, stop: int, step: float, held_start: int, held_stop: int) -> tuple[Array, Array]:
    centre = (np.arange(start, stop)[:, None] + 0.5) * step - 0.5
    width = max(step, 1)
    position = np.floor(centre - 2 * width) + 1 + np.arange(math.ceil(4 * width))
    gap = np.abs(position - centre) / width
    weight = np.where(gap < 1, (1.5 * gap - 2.5) * gap * gap + 1, ((2.5 - 0.5 * gap) * gap - 4) * gap + 2) * (gap < 2)
    index = position.clip(held_start, held_stop - 1) - held_start
    return index.astype(np.uint32), (weight / weight.sum(axis=1, keepdims=True)).astype(np.float32)


@kernel
def _resample(plane: Array, rows: Array, row_weights: Array, columns: Array, column_weights: Array, out: Array) -> None:
    line = np.empty(plane.shape[1], np.float32)
    for y in range(len(out)):
        line[:] = 0
        for tap in range(rows.shape[1]):
            source, weight = plane[rows[y, tap]], row_weights[y, tap]
            for x in range(len(line)):
                line[x] += weight * np.float32(source[x])
        for x in range(out.shape[1]):
            total = np.float32(0.5)
            for tap in range(columns.shape[1]):
                total += column_weights[x, tap] * line[columns[x, tap]]
            out[y, x] = np.int32(min(max(total, np.float32(0)), np.float32(255)))
