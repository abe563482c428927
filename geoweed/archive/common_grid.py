"""Putting the cells of several results on one north-up metric grid."""

import math
from collections.abc import Sequence

import numpy as np
from affine import Affine

from geoweed import vectors
from geoweed.errors import GeoweedError
from geoweed.imagery.grid import Grid, Window
from geoweed.jit import Array
from geoweed.prescription import frame
from geoweed.products.result import Result
from geoweed.settings import check_range

_FURTHEST_M = 20_000


def common_grid(results: Sequence[Result], cell_m: float | None = None) -> Grid:
    crs = frame.metric_crs(results[0].grid)
    cell_m = max(result.summary["settings"]["cell_m"] for result in results) if cell_m is None else cell_m
    check_range("cell", cell_m, 0.01, 100, "metres")
    corners = np.vstack(
        [
            np.column_stack(vectors.reproject_xy(result.cell_grid.corners().T, result.grid.crs, crs))
            for result in results
        ]
    )
    if not np.ptp(corners, axis=0).max() < _FURTHEST_M:
        raise GeoweedError("these flights lie too far apart to be of one field")
    return frame.covering(corners, Affine.scale(cell_m, -cell_m), crs)


def resampled(result: Result, name: str | list[str], target: Grid, shift_m: tuple[float, float] = (0, 0)) -> Array:
    """A layer's mean over the imaged part of each cell, and NaN where none was imaged. A list is of weed classes."""
    own = result.cell_grid
    rows, columns = own.row_column(*vectors.reproject_xy((target.corners() - shift_m).T, target.crs, own.crs))
    window = Window(math.floor(rows.min()), math.floor(columns.min()), math.ceil(rows.max()), math.ceil(columns.max()))
    window = window.grown(1).overlap(own.window)
    if window.empty:
        return np.full(target.window.shape, 0 if name == "imaged_fraction" else np.nan, np.float32)
    imaged = result.read_cells("imaged_fraction", window)
    seen = frame.regridded(imaged, own.cut(window), target, "average", 0, shift_m)
    if name == "imaged_fraction":
        return seen
    layer = result.read_cells(name, window) if isinstance(name, str) else result.read_cover(name, window)
    amount = np.where(imaged > 0, layer * imaged, np.float32(0))
    return np.asarray(
        frame.regridded(amount, own.cut(window), target, "average", 0, shift_m)
        / np.where(seen > 1e-6, seen, np.float32("nan"))
    )
