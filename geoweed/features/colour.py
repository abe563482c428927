"""Colour planes that do not change with the light: greenness, brightness and the remaining hues."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from geoweed.imagery.grid import Window
from geoweed.jit import Array, kernel
from geoweed.segment.pixels import STRIP_PX
from geoweed.simd import floats, load, splat, store, truncated, where

GREEN, BRIGHT = 0, 1
SOIL_GREEN, PLANT_GREEN = 64, 160
"""Where typical soil and a typical leaf lie on the greenness plane."""

PALE_GREEN = 140
"""A wide, even stretch that is no greener than this may be soil in another light."""

TYPICAL_LEVEL = 110.0
"""Where a mosaic's typical brightness lies, out of 255."""

DARK_OFFSET = 12.0
"""Added to the brightness before dividing by it, so that noise in deep shadow does not look like colour."""

BLOCK_PX = 16
_WIDTH = 32


@dataclass(frozen=True)
class Palette:
    """A map from n bands to n colour planes. Greenness is the score of a linear SVM, soil against plants."""

    weights: Array
    """(n, n + 1) float32: each plane from the bands' shares of the brightness, and an offset."""
    soil: Array
    """(n,) uint8: typical soil, which also stands in for pixels with no data."""

    def colours(self, bands: Array, valid: Array) -> Array:
        """(n, y, x) uint8 planes from (n, y, x) uint8 bands."""
        out = np.empty(bands.shape, np.uint8)
        imaged = np.ascontiguousarray(valid).view(np.uint8)
        _project(np.ascontiguousarray(bands), imaged, self.weights, tuple(self.soil), out)
        return out

    def fits(self, bands: int) -> bool:
        return self.weights.shape == (bands, bands + 1) and self.soil.shape == (bands,)


def shares(pixels: Array) -> Array:
    """What `Palette.weights` applies to, for (pixels, bands) values."""
    return pixels / (pixels.mean(axis=1, keepdims=True) + DARK_OFFSET)


@kernel
def _project(bands: Array, valid: Array, weights: Array, soil: tuple[int, ...], out: Array) -> None:
    # A tuple's length is known when compiling, so the loops over bands unroll.
    count, size = len(soil), valid.size
    own = np.empty((count, _WIDTH), np.float32)
    for at in range(0, size, _WIDTH):
        mean, imaged = splat(np.float32(0), _WIDTH), load(valid, at, _WIDTH, size - at) != 0
        for band in range(count):
            values = floats(load(bands, band * size + at, _WIDTH, size - at))
            store(own, band * _WIDTH, values, _WIDTH)
            mean = mean + values * (1 / count)
        inverse = splat(np.float32(1), _WIDTH) / (mean + DARK_OFFSET)
        for plane in range(count):
            level = mean
            if plane != BRIGHT:
                level = splat(np.float32(0), _WIDTH)
                for band in range(count):
                    level = level + load(own, band * _WIDTH, _WIDTH, _WIDTH) * weights[plane, band]
                level = level * inverse + weights[plane, count]
            store(out, plane * size + at, where(imaged, truncated(level + 0.5), soil[plane]), size - at)


def local_means(
    planes: Sequence[Array] | Array, mask_of: Callable[[Window], Array], typical: Array, radii: tuple[int, ...]
) -> Array:
    """Each plane's mean under a mask, round each block: (n, block rows, block columns) uint8.

    The mask is made strip by strip. Where it is scarce, as soil is under a closed canopy, a mean tends to `typical`.
    `radii` are in blocks.
    """
    whole = Window(0, 0, *planes[0].shape)
    sums = np.zeros((len(planes) + 1, *whole.coarsened(BLOCK_PX, BLOCK_PX).shape), np.int32)
    for strip in whole.strips(STRIP_PX):
        mask, blocks = mask_of(strip).view(np.uint8), strip.coarsened(BLOCK_PX, BLOCK_PX)
        for plane, total in zip([*(plane[strip.slices] for plane in planes), mask], sums, strict=True):
            block_sums(plane, mask, BLOCK_PX, total[blocks.slices])
    grids, prior = [], BLOCK_PX**2 // 2
    for radius in radii:
        near = window_sums(sums, radius)
        grids += list(
            ((near[:-1] + prior * typical[:, None, None].astype(np.int32)) / (near[-1] + prior)).astype(np.uint8)
        )
    return np.array(grids)


@kernel
def block_sums(plane: Array, mask: Array, side: int, out: Array) -> None:
    """Add up a uint8 plane where a uint8 mask is 1, in blocks of up to 256 px a side."""
    height, width = plane.shape
    columns = np.zeros(out.shape[1] * side, np.uint16)
    for block_y in range(out.shape[0]):
        columns[:] = 0
        for y in range(block_y * side, min(block_y * side + side, height)):
            row, keep = plane[y], mask[y]
            for x in range(width):
                columns[x] += np.uint8(row[x] * keep[x])
        for block_x in range(out.shape[1]):
            total = 0
            for x in range(block_x * side, block_x * side + side):
                total += columns[np.uint64(x)]
            out[block_y, block_x] = total


def window_sums(grids: Array, radius: int) -> Array:
    """Sum integer (n, y, x) grids over a square window, with nothing beyond their edges."""
    out = np.empty(grids.shape, grids.dtype)
    for grid, sums in zip(np.ascontiguousarray(grids), out, strict=True):
        _slide(grid, radius, np.zeros(grid.shape[1] + 2 * radius + 1, grids.dtype), sums)
    return out


@kernel
def _slide(grid: Array, radius: int, padded: Array, out: Array) -> None:
    height, width = grid.shape
    columns = padded[radius + 1 :]
    for y in range(-radius, height):
        for row, sign in ((y + radius, 1), (y - radius - 1, -1)):
            for x in range(width if 0 <= row < height else 0):
                columns[x] += sign * grid[row, x]
        total = 0
        for x in range(-radius, width if y >= 0 else -radius):
            total += padded[x + 2 * radius + 1] - padded[max(x, 0)]
            out[y, max(x, 0)] = total
