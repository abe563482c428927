"""Zones as a north-up grid of rates."""

import math
from dataclasses import dataclass

import numpy as np
import shapely
from affine import Affine

from geoweed import vectors
from geoweed.errors import GeoweedError
from geoweed.imagery import burn
from geoweed.imagery.grid import Grid
from geoweed.jit import Array
from geoweed.prescription import frame
from geoweed.prescription.formats.shapes import DECIMALS
from geoweed.prescription.plan import Plan, Totals

_SLACK = 0.3
"""A zone switches a cell on once it reaches this far into it."""
_FINE_CELLS = 16_000_000
_EDGE_M = 0.25
"""A cell on the field's edge is all on or all off, so wider ones are divided."""


@dataclass(frozen=True)
class RateGrid:
    grid: Grid
    mix: Array
    """(y, x) rows of `mixes`, from the north."""
    mixes: Array
    """(n, products) rates. The first is all zero."""

    def totals(self, plan: Plan) -> Totals:
        cells = sum(
            np.bincount(rows.ravel(), minlength=len(self.mixes))
            for rows in np.array_split(self.mix, len(self.mix) // 256 + 1)
        )
        return Totals.of(np.asarray(cells) * self.grid.pixel_size_m**2, self.mixes, plan.products)


def rate_grid(plan: Plan, in_degrees: bool, coarsening: int = 1) -> RateGrid:
    """The machine's own cells where they are narrow and face north, and otherwise finer ones."""
    if in_degrees and plan.grid.crs is None:
        raise GeoweedError("this format is in degrees, but the mosaic had no coordinate system: georeference it first")
    grid = _north_up(plan, vectors.WGS84 if in_degrees else plan.grid.crs, coarsening)
    sprayed = plan.zones.take(plan.zones.rates.any(axis=1))
    # Larger cells would lose more than a sliver at each edge, so they take in all that touches them.
    slack = _SLACK if coarsening == 1 else 1e-4
    mix, mixes = np.zeros(grid.window.shape, np.int32), np.zeros((1, 0))
    for column in sprayed.rates.T:
        rates = np.unique(np.append(0, column))
        mix *= len(rates)
        mix += burn.touched(sprayed.polygons, np.searchsorted(rates, column), grid, plan.grid.crs, slack).clip(
            0, len(rates) - 1
        )
        mixes = np.column_stack([mixes.repeat(len(rates), axis=0), np.tile(rates, len(mixes))])
        used = np.zeros(len(mixes), bool)
        used[0] = used[mix] = True
        mix, mixes = (np.cumsum(used, dtype=np.int32) - 1)[mix], mixes[used]
    mix[plan.field.barred_cells(grid, plan.grid.crs)] = 0
    return RateGrid(grid, mix, mixes)


def _north_up(plan: Plan, crs: str | None, coarsening: int) -> Grid:
    own, cell_m = plan.grid, plan.settings.cell_m
    x, y = own.xy(own.height // 2, own.width // 2)
    near = np.array(vectors.reproject_xy((x + np.array([0, cell_m, 0]), y + np.array([0, 0, cell_m])), own.crs, crs))
    width, height = np.hypot(*(near[:, 1:] - near[:, :1]).T)
    transform = Affine.translation(*near[:, 0]) @ Affine.scale(width, -height)
    corners = np.array(Grid(0, 0, transform, crs).row_column(*vectors.reproject_xy(own.corners().T, own.crs, crs)))
    straight = math.isclose(abs(np.ptp(corners[0]) - own.height) + abs(np.ptp(corners[1]) - own.width), 0, abs_tol=1)
    straight |= math.isclose(abs(np.ptp(corners[0]) - own.width) + abs(np.ptp(corners[1]) - own.height), 0, abs_tol=1)
    finest = np.clip(int(math.sqrt(_FINE_CELLS / np.prod(np.ptp(corners, axis=1)))), 1, 4)
    if straight and np.abs(corners - np.rint(corners)).max() < 1.5 * _SLACK:
        finest = min(finest, max(round(cell_m / _EDGE_M), 1))
    scale = float(coarsening) if coarsening > 1 else 1 / finest
    outline = vectors.reproject(shapely.segmentize(plan.field.boundary.convex_hull, 50), own.crs, crs)
    grid = frame.covering(shapely.get_coordinates(outline), transform @ Affine.scale(scale), crs)
    if crs != vectors.WGS84:
        return grid
    # ISOXML stores the south-west corner, rounded.
    t = grid.transform
    west, south = round(t.c, DECIMALS), round(t.f + t.e * grid.height, DECIMALS)
    return Grid(grid.height, grid.width, Affine(t.a, 0, west, 0, t.e, south - t.e * grid.height), crs)
