"""A choice of a plane's pixels, held as runs so that their values move in whole stretches."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from geoweed.jit import Array, kernel
from geoweed.segment.runs import ROW, START, STOP, find_runs, grouped
from geoweed.simd import copy, prefetch, splat, store

STRIP_PX, PATCH_COLUMNS = 128, 448
"""Work goes by strips of rows, so that tables stay small, and filters by patches of a strip."""
_WIDTH, _RUNS_AHEAD = 32, 16


@dataclass(frozen=True)
class Pixels:
    """In scan order. No run crosses from one patch into the next."""

    runs: Array
    offset: Array
    """How many pixels come before each run, and last how many there are."""

    @classmethod
    def of(cls, mask: Array, top: int = 0, left: int = 0) -> Pixels:
        """Those under a mask, whose corner lies at (top, left) of the plane."""
        return cls.of_runs(find_runs(mask, PATCH_COLUMNS, top, left))

    @classmethod
    def at(cls, places: Array, width: int) -> Pixels:
        """From ascending flat positions in a plane."""
        top, bottom = (places[0] // width, places[-1] // width + 1) if len(places) else (0, 0)
        mask = np.zeros((bottom - top, width), bool)
        mask.reshape(-1)[places - top * width] = True
        return cls.of(mask, int(top))

    @classmethod
    def of_runs(cls, runs: Array) -> Pixels:
        offset = np.zeros(len(runs) + 1, np.int64)
        np.cumsum(runs[:, STOP] - runs[:, START], out=offset[1:])
        return cls(runs, offset)

    @classmethod
    def filling(cls, top: int, left: int, bottom: int, right: int) -> Pixels:
        edges = np.arange(left // PATCH_COLUMNS * PATCH_COLUMNS, right + PATCH_COLUMNS, PATCH_COLUMNS).clip(left, right)
        runs = np.empty((bottom - top, len(edges) - 1, 3), np.int32)
        runs[..., ROW], runs[..., START], runs[..., STOP] = np.arange(top, bottom)[:, None], edges[:-1], edges[1:]
        return cls.of_runs(runs.reshape(-1, 3))

    def __len__(self) -> int:
        return int(self.offset[-1])

    @cached_property
    def by_patch(self) -> tuple[Array, Array]:
        """Its runs, grouped as `grouped` does."""
        row, column = (self.runs[:, ROW] - self.runs[:1, ROW]) // STRIP_PX, self.runs[:, START] // PATCH_COLUMNS
        return grouped(row * (column.max(initial=0) + 1) + column, 0)

    def moved(self, down: int, across: int) -> Pixels:
        """The same pixels in another window's plane, for `take` and `put`."""
        return Pixels(self.runs + np.array([down, across, across], np.int32), self.offset)

    def take(self, plane: Array) -> Array:
        """Their values in a uint8 plane."""
        values = np.empty(len(self), np.uint8)
        _move(self.runs, self.offset, np.ascontiguousarray(plane), values, False)
        return values

    def take_blocks(self, grids: Array, side: int, out: Array) -> None:
        """Their values in (n, y, x) uint8 grids of squares, into (n, pixels). A side is at most 32 px."""
        _take_blocks(self.runs, self.offset, np.ascontiguousarray(grids), side, out)

    def put(self, plane: Array, values: Array) -> None:
        """Into a contiguous uint8 plane."""
        _move(self.runs, self.offset, plane, values, True)

    def places_of(self, runs: Array) -> Array:
        """How many of its pixels come before each of other runs, which lie within its own."""
        places = np.empty(len(runs), np.int64)
        _locate(self.runs, self.offset, runs, places)
        return places


@kernel
def _move(runs: Array, offset: Array, plane: Array, values: Array, into_plane: bool) -> None:
    for run in range(len(runs)):
        ahead = min(run + _RUNS_AHEAD, len(runs) - 1)
        prefetch(plane, runs[ahead, ROW] * plane.shape[1] + runs[ahead, START])
        at, count = runs[run, ROW] * plane.shape[1] + runs[run, START], offset[run + 1] - offset[run]
        if into_plane:
            copy(values, offset[run], plane, at, count)
        else:
            copy(plane, at, values, offset[run], count)


@kernel
def _take_blocks(runs: Array, offset: Array, grids: Array, side: int, out: Array) -> None:
    for run in range(len(runs)):
        row, start, stop = np.uint64(runs[run, ROW] // side), runs[run, START], runs[run, STOP]
        for block in range(start // side, (stop - 1) // side + 1):
            # What spills over is written again by the next block.
            place = offset[run] + max(block * side - start, 0)
            for grid in range(len(grids)):
                at = grid * out.shape[1] + place
                store(out, at, splat(grids[grid, row, np.uint64(block)], _WIDTH), out.shape[1] - place)


@kernel
def _locate(own: Array, offset: Array, runs: Array, places: Array) -> None:
    holder = 0
    for run in range(len(runs)):
        while own[holder, ROW] < runs[run, ROW] or own[holder, STOP] <= runs[run, START]:
            holder += 1
        places[run] = offset[holder] + runs[run, START] - own[holder, START]
