"""Colour planes that do not change with the light: greenness, brightness and the remaining hues."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from geoweed.jit import Array, kernel

GREEN, BRIGHT = 0, 1
SOIL_GREEN, PLANT_GREEN = 64, 160
"""Where typical soil and a typical leaf lie on the greenness plane."""

DARK_OFFSET = 12.0
"""Added to the brightness before dividing by it, so that noise in deep shadow does not look like colour."""

BLOCK_PX = 16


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
        _project(bands, valid, self.weights, self.soil, np.empty((3, bands.shape[2]), np.float32), out)
        return out

    def fits(self, bands: int) -> bool:
        return self.weights.shape == (bands, bands + 1) and self.soil.shape == (bands,)


def shares(pixels: Array) -> Array:
    """What `Palette.weights` applies to, for (pixels, bands) values."""
    return pixels / (pixels.mean(axis=1, keepdims=True) + DARK_OFFSET)


@kernel
def _project(bands: Array, valid: Array, weights: Array, soil: Array, work: Array, out: Array) -> None:
    count, height, width = bands.shape
    mean, inverse, total = work[0], work[1], work[2]
    for y in range(height):
        mean[:] = 0
        for band in range(count):
            row = bands[band, y]
            for x in range(width):
                mean[x] += np.float32(row[x]) * np.float32(1 / count)
        for x in range(width):
            inverse[x] = np.float32(1) / (mean[x] + np.float32(DARK_OFFSET))
        for plane in range(count):
            if plane == BRIGHT:
                _store(mean, valid[y], soil[plane], out[plane, y])
                continue
            total[:] = weights[plane, count]
            for band in range(count):
                row, weight = bands[band, y], weights[plane, band]
                for x in range(width):
                    total[x] += weight * np.float32(row[x]) * inverse[x]
            _store(total, valid[y], soil[plane], out[plane, y])


@kernel
def _store(values: Array, valid: Array, fill: int, out: Array) -> None:
    for x in range(len(out)):
        level = np.uint8(np.int32(min(max(values[x] + np.float32(0.5), np.float32(0)), np.float32(255))))
        out[x] = level if valid[x] else fill


def local_means(planes: Sequence[Array] | Array, mask: Array, typical: Array, radii: tuple[int, ...]) -> Array:
    """Each plane's mean where the mask holds, round each block: (n, block rows, block columns) uint8.

    `radii` are in blocks. Where the mask is scarce, as soil is under a closed canopy, a mean tends to `typical`.
    """
    sums = np.zeros((len(planes) + 1, *(-(-side // BLOCK_PX) for side in mask.shape)), np.int32)
    for plane, total in zip([*planes, mask.view(np.uint8)], sums, strict=True):
        block_sums(plane, mask.view(np.uint8), BLOCK_PX, total)
    grids, prior = [], BLOCK_PX**2 // 2
    for radius in radii:
        near = window_sums(sums, radius)
        grids += list((near[:-1] + prior * typical[:, None, None].astype(np.int32)) // (near[-1] + prior))
    return np.array(grids).astype(np.uint8)


@kernel
def take_blocks(grids: Array, at: Array, width: int, out: Array) -> None:
    """Look up ascending flat pixel positions in grids of blocks."""
    y = 0
    for i in range(len(at)):
        while at[i] >= (y + 1) * width:
            y += 1
        block_y, block_x = np.uint64(y // BLOCK_PX), np.uint64((at[i] - y * width) // BLOCK_PX)
        for grid in range(len(grids)):
            out[grid, i] = grids[grid, block_y, block_x]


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
                columns[x] += row[x] if keep[x] else np.uint8(0)
        for block_x in range(out.shape[1]):
            total = 0
            for value in columns[block_x * side : block_x * side + side]:
                total += value
            out[block_y, block_x] = total


def window_sums(grids: Array, radius: int) -> Array:
    """Sum integer (n, y, x) grids over a square window, with nothing beyond their edges."""
    for _ in range(2):
        running = np.pad(grids, [(0, 0), (0, 0), (radius + 1, radius)]).cumsum(axis=2, dtype=grids.dtype)
        grids = (running[..., 2 * radius + 1 :] - running[..., : -2 * radius - 1]).swapaxes(1, 2)
    return grids
