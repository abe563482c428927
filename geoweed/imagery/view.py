"""A mosaic as a model sees it: its bands in the model's order, at a standard exposure and the model's pixel size."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from affine import Affine
from numpy.lib.stride_tricks import as_strided

from geoweed.features.colour import TYPICAL_LEVEL
from geoweed.imagery.grid import Grid, Window
from geoweed.imagery.mosaic import Mosaic
from geoweed.imagery.resample import Scale
from geoweed.jit import Array, kernel

MOST_ENLARGEMENT = 3
_SAME_SIZE = 0.1
"""Pixel sizes this close are not resampled. Training covers more than that."""


@dataclass(frozen=True)
class View:
    mosaic: Mosaic
    bands: tuple[str, ...]
    gains: tuple[float, ...]
    pixel_m: float
    saturation: float = 1.0
    soil: tuple[float, ...] = ()
    """The colour that `saturation` leaves as it is."""
    doubt: str = ""
    """Why the model cannot judge any of it, if so."""

    @cached_property
    def scale(self) -> Scale:
        return working_scale(self.mosaic.grid, self.pixel_m)

    @cached_property
    def grid(self) -> Grid:
        """The working pixels."""
        own = self.mosaic.grid
        return Grid(
            *self.scale.working(own.window).shape,
            own.transform @ Affine.scale(self.scale.across, self.scale.down),
            own.crs,
        )

    def needed(self, working: Window) -> Window:
        return self.scale.needed(working).overlap(self.mosaic.grid.window)

    def read_own(self, window: Window) -> tuple[Array, Array]:
        """(bands, y, x) uint8 and the valid mask, on the mosaic's own pixels."""
        values, valid = self.mosaic.read(window, self.bands)
        bands = normalise(values, self.gains)
        if self.saturation != 1:
            _saturate(bands, np.float32(self.saturation), np.array(self.soil, np.float32) / sum(self.soil))
        return bands, np.ascontiguousarray(valid)

    def read(self, working: Window) -> tuple[Array, Array]:
        """The same on working pixels."""
        held = self.needed(working)
        bands, valid = self.read_own(held)
        if not self.scale.is_one and valid.any():
            # Black from outside must not bleed into the edge.
            bands[:, ~valid] = bands[:, valid][:, ::17].mean(axis=1, keepdims=True)
        return self.scale.smoothly(bands, held, working), self.scale.to_working(valid, held, working)


def working_scale(grid: Grid, pixel_m: float) -> Scale:
    steps = [max(pixel_m / side, 1 / MOST_ENLARGEMENT) for side in grid.pixel_m]
    if all(abs(math.log(step)) < _SAME_SIZE for step in steps):
        return Scale(1, 1)
    return Scale(*(float(f"{step:.3g}") for step in steps))


def normalise(values: Array, gains: tuple[float, ...]) -> Array:
    """(bands, y, x) of any type to uint8."""
    out = np.empty(values.shape, np.uint8)
    for band, gain, scaled in zip(values, gains, out, strict=True):
        if band.dtype != np.uint8 or band.strides[1] != 1:
            band = np.fmax(band, 0, dtype=np.float32, order="C")
        # A cut of a larger array is read in place, as one flat stretch with gaps between its rows.
        step = band.strides[0] // band.itemsize
        flat = as_strided(band, (step * (len(band) - 1) + band.shape[1],), (band.itemsize,))
        _scale(flat, step, gain, scaled)
    return out


@kernel
def _scale(values: Array, step: int, gain: float, out: Array) -> None:
    for y in range(len(out)):
        row, scaled = values[y * step :], out[y]
        for x in range(len(scaled)):
            scaled[x] = np.int32(min(np.float32(row[x]) * np.float32(gain) + np.float32(0.5), np.float32(255)))


@kernel
def _saturate(bands: Array, factor: np.float32, shares: Array) -> None:
    """In place, move each pixel away from the colour with these shares of the same brightness."""
    total = np.empty(bands.shape[2], np.float32)
    for y in range(bands.shape[1]):
        total[:] = 0
        for band in range(len(bands)):
            row = bands[band, y]
            for x in range(len(row)):
                total[x] += np.float32(row[x])
        for band in range(len(bands)):
            row, pull = bands[band, y], (factor - np.float32(1)) * shares[band]
            for x in range(len(row)):
                level = factor * np.float32(row[x]) - pull * total[x] + np.float32(0.5)
                row[x] = np.int32(min(max(level, np.float32(0)), np.float32(255)))


def band_levels(mosaic: Mosaic, bands: tuple[str, ...], exposure: float) -> tuple[float, ...]:
    """The level that stands for the typical brightness in each band. Near infrared needs room for bright leaves."""
    values = np.hstack([values[:, valid][:, ::5] for values, valid in mosaic.samples(bands)])
    brightest = np.maximum(np.percentile(values, 99.5, axis=1) / exposure, 1)
    return tuple(float(level) for level in np.minimum(TYPICAL_LEVEL, 245 / brightest).round(1))
