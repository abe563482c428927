"""What crop rows say of the plants: large ones on a row are crop, and those between rows are weeds."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from geoweed.features import rows
from geoweed.imagery.grid import Window
from geoweed.jit import Array
from geoweed.products.cells import count_cells

SOIL, CROP, WEED = 1, 2, 3
_ON_ROW, _OFF_ROW, _BETWEEN_ROWS = 0.13, 0.22, 0.32
"""Distances from a row, in spacings."""
_PURE, _IMPURE, _PURITY_CELLS = 0.92, 0.5, 20
"""The crop's share of a row's plants, and how far round that is judged."""
_LARGE, _TINY = 0.15, 0.02
"""Shares of the usual size of a plant in the row."""
_MOSTLY = 0.7
_GIANT, _MEADOW_CELLS, _SOLID = 20, 45, 0.85


class Seeds(NamedTuple):
    labels: Array
    """0 where the rows do not tell."""
    in_row: Array
    """The plants, of any size, that stand in a row that is mostly crop."""
    judged_px: int
    """How many of the plants' pixels are among rows."""
    plant_px: int
    """How many there are, without meadows and verges."""


def row_seeds(plants: Array, pixel_m: float, evened: bool = False) -> Seeds:
    """From a mask of plants."""
    cell = max(round(rows.CELL_M / pixel_m), 1)
    own = plants & ~_meadows(plants, cell)
    distance, purity = _rows_at(own, cell, evened)
    if (verges := _verges(own, distance < _ON_ROW, cell * rows.BLOCK // 2)).any():
        own &= ~verges
        distance, purity = _rows_at(own, cell, evened)
    in_row = np.zeros_like(own)
    in_row[own] = (distance < _ON_ROW) & (purity > _IMPURE)
    labels = _seeds(own, distance, purity) * (own == plants)
    return Seeds(labels, in_row, int(np.isfinite(distance).sum()), len(distance))


def _cover(plants: Array, cell: int) -> Array:
    return np.asarray(count_cells(plants.view(np.uint8), Window(0, 0, *plants.shape), (cell, cell), 1)[1])


def _meadows(plants: Array, cell: int) -> Array:
    """Patches that are solid over more than the width of any row."""
    solid = ndimage.uniform_filter(_cover(plants, cell) / cell**2, _MEADOW_CELLS, mode="constant") > _SOLID
    if not solid.any():
        return np.zeros_like(plants)
    patches = ndimage.label(plants, np.ones((3, 3)))[0]
    return np.asarray(plants & np.isin(patches, np.unique(patches[::cell, ::cell][solid])))


def _verges(plants: Array, on_row: Array, block_px: int) -> Array:
    """Grass or a hedge along the rows passes for one. It would be the usual plant, and the crop tiny beside it."""
    if not on_row.any():
        return np.zeros_like(plants)
    patches = ndimage.label(plants, np.ones((3, 3)))[0]
    area = np.bincount(patches[plants])
    own, (row, column) = area[patches[plants]][on_row], (axis[on_row] // block_px for axis in np.nonzero(plants))
    block = row * plants.shape[1] + column
    giant = _GIANT * np.median(ndimage.median(own, block, np.unique(block)))
    return np.asarray((area > giant)[patches] & (np.median(own) > giant))


def _rows_at(plants: Array, cell: int, evened: bool) -> tuple[Array, Array]:
    """For each plant pixel in scan order: its distance from a row in spacings, and the crop's share of that row.

    Weeds are as dense in a row as beside it, so only the row's excess is crop. Both are NaN where no rows are clear.
    """
    cover = _cover(plants, cell)
    whole = Window(0, 0, *cover.shape)
    distance = np.full(cover.shape, np.nan, np.float32)
    for found in rows.find_rows(rows.evened(cover) if evened else cover, whole, whole):
        part = distance[found.block.slices]
        cells = np.indices(part.shape).reshape(2, -1).T + found.block[:2] + 0.5
        part[:] = found.distance(cells).reshape(part.shape)

    def density(band: Array) -> Array:
        mass, ground = ndimage.gaussian_filter(np.array([cover * band, band], np.float32), _PURITY_CELLS, axes=(1, 2))
        return np.asarray(mass / (ground + 1e-3) + 1e-3)

    purity = 1 - density(distance > _BETWEEN_ROWS) / density(distance < _ON_ROW)
    at = tuple(axis // cell for axis in np.nonzero(plants))
    return distance[at], np.where(np.isfinite(distance), purity, np.nan)[at]


def _seeds(plants: Array, distance: Array, purity: Array) -> Array:
    patches, count = ndimage.label(plants, np.ones((3, 3)))
    patch = patches[plants]
    area = np.bincount(patch, minlength=count + 1).clip(1)

    def share(chosen: Array) -> Array:
        return np.asarray((np.bincount(patch, chosen, count + 1) / area)[patch])

    on_row = distance < _ON_ROW
    typical, usual = (np.median(values[on_row]) if on_row.any() else np.inf for values in (area[patch], purity))
    # Where weeds have grown into the row, only the patch's spine is surely crop.
    spine = (share(on_row) > 0.5) & (distance < _BETWEEN_ROWS) & (purity >= min(_PURE, usual))
    tiny = np.isfinite(distance) & (area[patch] < _TINY * typical)
    labels = np.full(plants.shape, SOIL, np.uint8)
    labels[plants] = np.select(
        [
            spine & (area[patch] > _LARGE * typical),
            (share(distance > _OFF_ROW) > _MOSTLY) | tiny | (purity < min(_IMPURE, usual / 2)),
        ],
        [CROP, WEED],
    )
    return labels
