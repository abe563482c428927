"""Between polygons and cells, fast enough for a million spots."""

from collections.abc import Iterator
from itertools import chain

import numpy as np
import rasterio.features
import shapely
from affine import Affine

from geoweed.imagery.grid import Grid, Window
from geoweed.jit import Array, kernel
from geoweed.vectors import reproject_xy

_BATCH = 50_000


def _edges(polygons: Array, grid: Grid, crs: str | None) -> Iterator[tuple[Array, Array, Array]]:
    """In batches: (n, 2) cell coordinates, the polygon of each, and whether it joins the next."""
    for start in range(0, len(polygons), _BATCH):
        rings, owner = shapely.get_rings(shapely.orient_polygons(polygons[start : start + _BATCH]), return_index=True)
        points, ring = shapely.get_coordinates(rings, return_index=True)
        rows, columns = grid.row_column(*reproject_xy(points.T, crs, grid.crs))
        yield np.column_stack([columns, rows]), start + owner[ring], np.diff(ring, append=-1) == 0


def at_centres(polygons: Array, values: Array, grid: Grid, crs: str | None) -> Array:
    """Each cell gets the sum of the values of the polygons over its centre, as int32."""
    out = np.zeros((grid.height, grid.width + 1), np.int32)
    sign = 1 if grid.transform.determinant < 0 else -1
    for points, owner, joined in _edges(polygons, grid, crs):
        _crossings(points, joined, sign * values[owner].astype(np.int32), out)
    return np.cumsum(out, axis=1, out=out)[:, :-1]


@kernel
def _crossings(points: Array, joined: Array, values: Array, out: Array) -> None:
    for i in range(len(points) - 1):
        if joined[i] and points[i, 1] != points[i + 1, 1]:
            # Both polygons on an edge must cross it at the very same place.
            down = points[i, 1] < points[i + 1, 1]
            a, b = (i, i + 1) if down else (i + 1, i)
            slope = (points[b, 0] - points[a, 0]) / (points[b, 1] - points[a, 1])
            for row in range(max(int(np.ceil(points[a, 1] - 0.5)), 0), min(int(np.ceil(points[b, 1] - 0.5)), len(out))):
                column = int(np.ceil(points[a, 0] + (row + 0.5 - points[a, 1]) * slope - 0.5))
                out[row, min(max(column, 0), out.shape[1] - 1)] += values[i] if down else -values[i]


def touched(polygons: Array, values: Array, grid: Grid, crs: str | None, slack: float) -> Array:
    """Each cell gets the highest value among the polygons that reach more than `slack` of a cell into it.

    Polygons that overlap give their sum inside the overlap.
    """
    out = at_centres(polygons, values, grid, crs)
    for points, owner, joined in _edges(polygons, grid, crs):
        _trace(points, joined, values[owner].astype(np.int32), slack, out)
    return out


@kernel
def _trace(points: Array, joined: Array, values: Array, slack: float, out: Array) -> None:
    for i in range(len(points) - 1):
        if not joined[i]:
            continue
        a, b = (i, i + 1) if points[i, 1] < points[i + 1, 1] else (i + 1, i)
        top, bottom = points[a, 1], points[b, 1]
        slope = (points[b, 0] - points[a, 0]) / max(bottom - top, 1e-12)
        for row in range(max(int(np.floor(top + slack)), 0), min(int(np.ceil(bottom - slack)), len(out))):
            enter = points[a, 0] + max(row + slack - top, 0.0) * slope
            leave = points[b, 0] - max(bottom - (row + 1 - slack), 0.0) * slope
            first, last = int(np.floor(min(enter, leave) + slack)), int(np.ceil(max(enter, leave) - slack))
            for column in range(max(first, 0), min(last, out.shape[1])):
                out[row, column] = max(out[row, column], values[i])


def paint_boxes(boxes: Array, values: Array, shape: tuple[int, int]) -> Array:
    """uint8 cells with the highest value of the (top, left, bottom, right) boxes that reach into them."""
    out = np.zeros(shape, np.uint8)
    whole = np.hstack([np.floor(boxes[:, :2] + 1e-6), np.ceil(boxes[:, 2:] - 1e-6)]).clip(0, shape * 2).astype(np.int64)
    _paint_boxes(whole, values.astype(np.uint8), out)
    return out


@kernel
def _paint_boxes(boxes: Array, values: Array, out: Array) -> None:
    for i in range(len(boxes)):
        for y in range(boxes[i, 0], boxes[i, 2]):
            row = out[y, boxes[i, 1] : boxes[i, 3]]
            for x in range(len(row)):
                row[x] = max(row[x], values[i])


def outlines(
    labels: Array, grid: Grid, window: Window, mask: Array | None = None, held: Window | None = None
) -> tuple[Array, Array]:
    """Valid polygons on the ground round the cells of equal value in a window, and their values.

    `held` is the part of the grid that the arrays cover, if not all.
    """
    cut = window.within(held or grid.window).slices
    part = np.ascontiguousarray(labels[cut], np.int32)
    corner = Affine.translation(window.left, window.top)
    found = list(
        rasterio.features.shapes(part, None if mask is None else np.ascontiguousarray(mask[cut]), transform=corner)
    )
    if not found:
        return np.empty(0, object), np.empty(0, int)
    rings = [ring for shape, _ in found for ring in shape["coordinates"]]
    points = np.fromiter(chain.from_iterable(chain.from_iterable(rings)), np.float64).reshape(-1, 2)
    offsets = np.cumsum([0, *map(len, rings)]), np.cumsum([0, *(len(shape["coordinates"]) for shape, _ in found)])
    polygons = shapely.from_ragged_array(
        shapely.GeometryType.POLYGON, np.column_stack(grid.xy(points[:, 1], points[:, 0])), offsets
    )
    return polygons, np.array([value for _, value in found], int)
