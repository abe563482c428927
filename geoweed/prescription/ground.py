"""The field as a sprayer must see it: its edge, what is barred, what is unknown, and where its weeds are."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely
from scipy import ndimage

from geoweed import vectors
from geoweed.errors import GeoweedError, warn
from geoweed.fields import Outline
from geoweed.imagery import burn
from geoweed.imagery.grid import Grid
from geoweed.jit import Array
from geoweed.prescription import frame
from geoweed.prescription.plan import BLOCK_CELLS, Field, holes_of
from geoweed.prescription.settings import SpraySettings
from geoweed.prescription.weeds import Weeds
from geoweed.products.cells import JUDGED_FROM
from geoweed.products.result import Result

_SAME_FARM_M = 50_000
_FURTHEST_LINE_M = 10_000


@dataclass(frozen=True)
class Ground:
    """Masks are on the machine's grid."""

    field: Field
    grid: Grid
    inside: Array
    allowed: Array
    unknown: Array
    weeds: Weeds

    @property
    def unknown_share(self) -> float:
        return self.unknown_share_in(self.allowed)

    def unknown_share_in(self, cells: Array) -> float:
        """The share of the field that is unknown, may be sprayed, and lies in these cells."""
        return float((self.unknown & self.allowed & cells).sum() / max(self.inside.sum(), 1))

    @classmethod
    def of(cls, result: Result, field: Field, grid: Grid, settings: SpraySettings) -> Ground:
        polygons = vectors.polygons_of(field.boundary)
        inside = burn.touched(polygons, np.ones(len(polygons)), grid, grid.crs, 1e-4) > 0
        allowed = inside & (burn.at_centres(field.exclusions, np.ones(len(field.exclusions)), grid, grid.crs) == 0)
        imaged = result.read_cells("imaged_fraction")
        judged = np.rint(255 * imaged * (1 - np.nan_to_num(result.read_cells("doubtful_fraction")))).astype(np.uint8)
        seen = frame.regridded(judged, result.cell_grid, grid, "average", 0, tuple(settings.shift_m))
        # A cell on the field's edge hangs over ground that is rightly not imaged, so it follows its neighbours.
        side = 2 * math.ceil(result.cell_grid.pixel_size_m / settings.cell_m) + 3
        unseen = inside & (seen < 255 * JUDGED_FROM)
        unknown = unseen & (
            ndimage.minimum_filter(inside, side, mode="constant") | (ndimage.maximum_filter(seen, 3) == 0)
        )
        unknown = unseen & ndimage.maximum_filter(unknown, side)
        return cls(field, grid, inside, allowed, unknown, Weeds.of(result, grid, settings, inside, inside & ~unseen))


def lay_out(
    result: Result,
    settings: SpraySettings,
    boundary: Outline | None,
    exclusions: Sequence[Outline],
    line: Outline | None,
) -> tuple[Field, Grid]:
    crs = frame.metric_crs(result.grid)
    corners = np.column_stack(vectors.reproject_xy(result.grid.corners().T, result.grid.crs, crs)) + settings.shift_m
    boundary = boundary or result.boundary
    edge = boundary.to(crs) if boundary else shapely.Polygon(corners)
    if not (edge & shapely.Polygon(corners)).area:
        raise GeoweedError("the boundary misses the mapped field: check that it is the right field, and its CRS")
    points = shapely.get_coordinates(edge.convex_hull)
    # Facing true north, the cells are those of a grid in degrees, and terminals' grids need no resampling.
    bearing, anchor = frame.true_north(crs, points.mean(axis=0)) + (settings.heading_deg or 0), corners[0]
    if line is not None:
        ends = shapely.get_coordinates(line.to(crs))
        if len(ends) < 2:
            raise GeoweedError("the AB line has no length near this field")
        if not edge.distance(shapely.multipoints(ends)) < _FURTHEST_LINE_M:
            raise GeoweedError("the AB line lies over 10 km from the field: check that it is this field's, and its CRS")
        bearing, anchor = math.degrees(math.atan2(*(ends[-1] - ends[0]))), ends[0]
    grid = frame.machine_grid(points, crs, settings.cell_m, bearing, anchor)
    if boundary is None:
        edge = _footprint(result, grid, settings) & edge

    barred = [("excluded", _set_back(outline, crs, settings.setback_m, edge)) for outline in exclusions]
    if settings.setback_m:
        barred.append(("setback", holes_of(edge).buffer(settings.setback_m * 1.005)))
    if settings.boundary_setback_m:
        barred.append(("setback", edge - edge.buffer(-settings.boundary_setback_m * 1.005)))
    for role in ("protect", "crop") if settings.non_selective else ("protect",):
        if result.summary["areas_m2"][role] > 0:
            clear_m = settings.error_m + settings.setback_m * (role == "protect")
            barred.append((role, _cells_with(result, f"{role}_cover", grid, settings, clear_m)))
    polygons = [vectors.polygons_of(shapes) for _, shapes in barred]
    kinds = np.repeat(np.array([kind for kind, _ in barred], object), [len(own) for own in polygons])
    edge = shapely.multipolygons(vectors.polygons_of(edge))
    return Field(
        boundary.name if boundary else "",
        edge,
        boundary is not None,
        np.concatenate([np.empty(0, object), *polygons]),
        kinds,
    ), grid


def _set_back(outline: Outline, crs: str | None, setback_m: float, edge: Any) -> Any:
    shape = outline.to(crs)
    if not setback_m and (shapely.get_dimensions(shapely.get_parts(shape)) < 2).any():
        raise GeoweedError(
            "an exclusion has lines or points, which cover no ground: give them a width with --setback METRES"
        )
    near = shape & edge.envelope.buffer(setback_m + 100)
    if near.is_empty and not (outline.crs and shape.distance(edge) < _SAME_FARM_M):
        raise GeoweedError(
            "an exclusion lies nowhere near the field: check that it is the right file, and that it has the right CRS"
        )
    # The corners of a buffer are chords, which fall a little short of the distance.
    barred = near.buffer(setback_m * 1.005) if setback_m else near
    ringed = vectors.polygons_of((holes_of(barred) - holes_of(near)) & edge)
    if inside_m2 := sum(part.area for part in ringed if 1 < part.area < edge.area / 4):
        warn(
            f"an exclusion's shapes ring {inside_m2:,.0f} m² that may still be sprayed: to exclude that too, draw it "
            "as a polygon or as one closed line"
        )
    return barred


def _footprint(result: Result, grid: Grid, settings: SpraySettings) -> Any:
    """The imaged cells. Gaps among them are unknown ground, and so part of the field."""
    imaged = (result.read_cells("imaged_fraction") > 0).view(np.uint8)
    if imaged.all():
        return grid.on_ground(grid.window.box)
    cells = ndimage.binary_fill_holes(
        frame.regridded(imaged, result.cell_grid, grid, "max", 0, tuple(settings.shift_m))
    )
    return shapely.union_all(burn.outlines(cells, grid, grid.window, cells)[0])


def _cells_with(result: Result, layer: str, grid: Grid, settings: SpraySettings, clear_m: float) -> Array:
    """Polygons round every cell that is within a distance of any of a class."""
    present = (result.read_cells(layer) > 0).view(np.uint8)
    cells = frame.regridded(present, result.cell_grid, grid, "max", 0, tuple(settings.shift_m))
    return cell_polygons(grown(cells, clear_m, settings.cell_m), grid)


def cell_polygons(cells: Array, grid: Grid) -> Array:
    return np.concatenate([burn.outlines(cells, grid, block, cells)[0] for block in grid.window.tiles(BLOCK_CELLS)])


def grown(cells: Array, metres: float, cell_m: float) -> Array:
    return np.asarray(ndimage.maximum_filter(cells, 2 * math.ceil(metres / cell_m - 1e-9) + 1))
