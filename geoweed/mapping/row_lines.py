"""The crop rows of a mapped field, as lines."""

from pathlib import Path

import numpy as np
import shapely
from scipy.spatial import KDTree

from geoweed import vectors
from geoweed.classes import role_table
from geoweed.features import rows
from geoweed.imagery.grid import Grid, Window
from geoweed.jit import Array
from geoweed.mapping.job import Job
from geoweed.products.cells import cell_pixels, count_cells

_PART_PX = 6000


def _cover_grid(job: Job) -> tuple[Grid, tuple[int, int]]:
    cell = cell_pixels(job.grid, rows.CELL_M)
    return job.grid.coarsened(*cell), cell


def parts(job: Job) -> list[Window]:
    grid, cell = _cover_grid(job)
    return list(grid.window.tiles(max(_PART_PX // max(cell) // rows.BLOCK, 1) * rows.BLOCK))


def find_segments(job: Job, part: Window) -> Array:
    """(n, 5): both ends and the spacing of each short, straight piece of row, in cells of the cover map."""
    grid, cell = _cover_grid(job)
    held = part.grown(rows.REACH).overlap(grid.window)
    pixels = Window(*np.multiply(held, cell * 2).tolist()).overlap(job.grid.window)
    crop = role_table(job.classes, "crop").view(np.uint8)[job.variables[0].read(f"{job.folder}/pixels.zarr", pixels)]
    cover = count_cells(crop, pixels, cell, 1)[1]
    found = [np.empty((0, 5))]
    for block in rows.find_rows(rows.evened(cover), held, part):
        ends = block.segments().reshape(-1, 4)
        found.append(np.column_stack([ends, np.full(len(ends), block.spacing)]))
    return np.vstack(found)


def write_rows(job: Job, segments: Array, path: Path) -> None:
    """Join pieces whose ends meet."""
    grid, _ = _cover_grid(job)
    segments = segments[np.lexsort(segments.T)]
    ends, spacing = segments[:, :4].reshape(-1, 2), segments[:, 4].repeat(2)
    lines, spacing_m = np.empty(0, object), np.empty(0)
    if len(segments) > 1:
        tree = KDTree(ends)
        gaps, near = tree.query(ends, 3)
        own = near // 2 == np.arange(len(ends))[:, None] // 2
        gap, partner = (values[np.arange(len(ends)), own.argmin(axis=1)] for values in (gaps, near))
        meet = (partner[partner] == np.arange(len(ends))) & (gap < spacing / 3)
        joined = np.where(meet[:, None], (ends + ends[partner]) / 2, ends)
        lines = shapely.get_parts(shapely.line_merge(shapely.multilinestrings(joined.reshape(-1, 2, 2)[..., ::-1])))
        lines = lines[shapely.length(lines) > rows.BLOCK / 2]
        middles = shapely.get_coordinates(shapely.line_interpolate_point(lines, 0.5, normalized=True))
        spacing_m = spacing[tree.query(middles[:, ::-1])[1]] * grid.pixel_size_m
    columns = {"length_m": shapely.length(lines) * grid.pixel_size_m, "spacing_m": spacing_m.round(2)}
    vectors.write_layer(path, "rows", grid.on_ground(lines), columns, grid.crs, "LineString")
