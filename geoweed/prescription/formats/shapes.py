"""Zones made fit for displays: in degrees, without holes, or fewer."""

from dataclasses import replace

import numpy as np
import shapely
from scipy import ndimage

from geoweed import vectors
from geoweed.errors import GeoweedError
from geoweed.imagery import burn
from geoweed.jit import Array
from geoweed.prescription.plan import Plan, Zones

DECIMALS = 9
"""Of a degree: a tenth of a millimetre, and all that ISOXML allows."""
_BATCH = 50_000


def in_degrees(shapes: Array, crs: str | None) -> tuple[Array, Array]:
    """Polygons that are still valid once rounded, and the shape that each came from."""
    if crs is None:
        raise GeoweedError("this format is in degrees, but the mosaic had no coordinate system: georeference it first")
    moved = np.empty(len(shapes), object)
    for start in range(0, len(shapes), _BATCH):
        moved[start : start + _BATCH] = shapely.transform(
            shapes[start : start + _BATCH],
            lambda xy: np.column_stack(vectors.reproject_xy(xy.T, crs, vectors.WGS84)).round(DECIMALS),
        )
    invalid = ~shapely.is_valid(moved)
    moved[invalid] = shapely.set_precision(
        shapely.make_valid(moved[invalid], method="structure", keep_collapsed=False), 10.0**-DECIMALS
    )
    single = (shapely.get_type_id(moved) == shapely.GeometryType.POLYGON) & ~shapely.is_empty(moved)
    parts, owner = shapely.get_parts(moved[~single], return_index=True)
    real = shapely.area(parts) > 0
    return np.append(moved[single], parts[real]), np.append(
        np.flatnonzero(single), np.flatnonzero(~single)[owner[real]]
    )


def zones_in_degrees(zones: Zones, crs: str | None) -> Zones:
    polygons, owner = in_degrees(zones.polygons, crs)
    return replace(zones.take(owner), polygons=polygons)


def ring_texts(polygon: shapely.Polygon, point: str, latitude_first: bool = False) -> list[str]:
    """Its rings, outer first, with each point put into a `%` template."""
    rings = (shapely.get_coordinates(ring)[:, :: -1 if latitude_first else 1] for ring in shapely.get_rings(polygon))
    return [point * len(ring) % tuple(ring.ravel().tolist()) for ring in rings]


def without_holes(zones: Zones) -> Zones:
    """Cut each polygon through its middle hole, until none is left."""
    done = []
    while True:
        holes = shapely.get_num_interior_rings(zones.polygons)
        done.append(zones.take(holes == 0))
        zones = zones.take(holes > 0)
        if not len(zones):
            return Zones.joined(done)
        cuts = np.array([_through_a_hole(polygon) for polygon in zones.polygons])
        left, bottom, right, top = shapely.bounds(zones.polygons).T
        halves = shapely.box(left - 1, bottom - 1, cuts, top + 1), shapely.box(cuts, bottom - 1, right + 1, top + 1)
        zones = Zones.joined([zones.reshaped(shapely.intersection(zones.polygons, half)) for half in halves])


def _through_a_hole(polygon: shapely.Polygon) -> float:
    bounds = shapely.bounds(shapely.get_rings(polygon)[1:])
    return float(np.sort((bounds[:, 0] + bounds[:, 2]) / 2)[len(bounds) // 2])


def within_limit(plan: Plan, limit: int | None, holes: bool = True) -> Zones:
    """At most `limit` polygons. Spots grow on ever coarser cells until they merge, so no weed is lost."""
    zones = plan.zones
    if limit is None or len(zones) <= limit:
        fitted = zones if holes else without_holes(zones)
        if limit is None or len(fitted) <= limit:
            return fitted
    grid, sprayed = plan.grid, zones.take(zones.rates.any(axis=1))
    tables = [np.unique(np.append(0, column)) for column in sprayed.rates.T]
    levels = [
        burn.touched(sprayed.polygons, np.searchsorted(table, column), grid, grid.crs, 1e-4)
        for table, column in zip(tables, sprayed.rates.T, strict=True)
    ]
    spared = plan.spared or zones.take([])
    field = replace(plan.field, exclusions=np.append(plan.field.exclusions, spared.polygons))
    others = spared.take(spared.rates.any(axis=1))
    factor, fewest = 1, len(zones)
    while True:
        coarse, last = grid.coarsened(factor, factor), factor >= max(grid.window.shape)
        starts = [np.arange(0, side, factor) for side in grid.window.shape]
        highest = [np.maximum.reduceat(np.maximum.reduceat(level, starts[0], 0), starts[1], 1) for level in levels]
        labels = np.ravel_multi_index(
            [level.clip(0, len(table) - 1) for level, table in zip(highest, tables, strict=True)],
            [len(table) for table in tables],
        )
        if last or _patch_count(labels) <= limit:
            used, labels = np.unique(labels, return_inverse=True)
            rates = np.column_stack(
                [
                    table[index]
                    for table, index in zip(
                        tables, np.unravel_index(used, [len(table) for table in tables]), strict=True
                    )
                ]
            )
            reasons = np.where(rates.any(axis=1), "weeds", "clean").astype(object)
            merged = field.zones_of(
                labels.reshape(coarse.window.shape), rates, reasons, coarse, max(coarse.window.shape)
            )
            if others:  # The products that were not taken away stay as they are.
                merged = Zones.joined([merged.clipped(field.boundary - shapely.union_all(others.polygons)), others])
            merged = merged if holes or len(merged) > limit else without_holes(merged)
            if len(merged) <= limit:
                return merged
            fewest = min(fewest, len(merged))
        if last:
            raise GeoweedError(
                f"the field's exclusions{' and deleted zones' * bool(plan.spared)} need {fewest:,} polygons even when "
                f"all spots are merged, and the limit is {limit:,}: simplify them, or export a grid such as "
                "--format isoxml"
            )
        factor = max(factor + 1, round(factor * 1.2))


def _patch_count(labels: Array) -> int:
    return sum(ndimage.label(labels == label)[1] for label in np.flatnonzero(np.bincount(labels.ravel())))
