"""Metric grids for machines and seasons, and moving a result's cells onto them."""

import math

import numpy as np
import pyproj
import rasterio.warp
from affine import Affine

from geoweed import vectors
from geoweed.errors import GeoweedError
from geoweed.imagery.grid import Grid
from geoweed.jit import Array

MAX_CELLS = 400_000_000
_MOST_CONVERGENCE_DEG = 12
_ANY_PLANE = "EPSG:3857"


def metric_crs(grid: Grid) -> str | None:
    """The grid's own CRS if it counts true metres to the east and north, and else the UTM zone there."""
    if grid.crs is None or (crs := pyproj.CRS(grid.crs)).geodetic_crs is None:
        return None
    own = math.hypot(grid.transform.b, grid.transform.e), math.hypot(grid.transform.a, grid.transform.d)
    middle = grid.corners().mean(axis=0)
    in_metres = crs.is_projected and np.allclose(own, grid.pixel_m, rtol=0.002, atol=0)
    # South Africa's and older Czech grids count to the west and south.
    if in_metres and np.allclose(_east_and_north(grid.crs, middle), (90, 0), atol=_MOST_CONVERGENCE_DEG):
        return grid.crs
    lon, lat = vectors.reproject_xy(middle, grid.crs, vectors.WGS84)
    return pyproj.CRS.from_epsg((32601 if lat >= 0 else 32701) + int((lon + 180) // 6) % 60).to_wkt()


def true_north(crs: str | None, point: Array) -> float:
    """Degrees clockwise from the CRS's own north."""
    return 0.0 if crs is None else round(float(_east_and_north(crs, point)[1]), 4)


def _east_and_north(crs: str, point: Array) -> Array:
    lon, lat = vectors.reproject_xy(point, crs, vectors.WGS84)
    x, y = vectors.reproject_xy((lon + np.array([0, 1e-4, 0]), lat + np.array([0, 0, 1e-4])), vectors.WGS84, crs)
    return np.asarray(np.degrees(np.arctan2(x[1:] - x[0], y[1:] - y[0])))


def covering(points: Array, transform: Affine, crs: str | None) -> Grid:
    """The cells of an endless grid that cover (n, 2) points."""
    rows, columns = np.round(Grid(0, 0, transform, crs).row_column(*points.T), 6)
    top, left = math.floor(rows.min()), math.floor(columns.min())
    height, width = max(math.ceil(rows.max()) - top, 1), max(math.ceil(columns.max()) - left, 1)
    if height * width > MAX_CELLS:
        raise GeoweedError(
            f"the field spans {height * width:,} cells, over the limit of {MAX_CELLS:,}: "
            "check the boundary, choose one field with --field, or use a larger --cell"
        )
    return Grid(height, width, transform @ Affine.translation(left, top), crs)


def machine_grid(points: Array, crs: str | None, cell_m: float, bearing_deg: float, anchor: Array) -> Grid:
    """Square cells with a corner on `anchor`, whose columns run along the bearing."""
    return covering(
        points, Affine.translation(*anchor) @ Affine.rotation(-bearing_deg) @ Affine.scale(cell_m, -cell_m), crs
    )


def regridded(
    values: Array, source: Grid, target: Grid, how: str, outside: float = 0, shift_m: tuple[float, ...] = (0, 0)
) -> Array:
    """`how` is `max`, `min`, `average` or `nearest`, over the source cells that each target cell overlaps."""
    # A margin of `outside` makes cells that hang over the edge count the ground beyond it.
    margin = math.ceil(target.pixel_size_m / source.pixel_size_m) + 1
    out = np.full(target.window.shape, outside, values.dtype)
    known = source.crs and target.crs
    rasterio.warp.reproject(
        np.pad(values, margin, constant_values=outside),
        out,
        src_transform=source.transform @ Affine.translation(-margin, -margin),
        src_crs=source.crs if known else _ANY_PLANE,
        dst_transform=Affine.translation(-shift_m[0], -shift_m[1]) @ target.transform,
        dst_crs=target.crs if known else _ANY_PLANE,
        resampling=rasterio.warp.Resampling[how],
        init_dest_nodata=False,
        tolerance=0.01,
    )
    return out
