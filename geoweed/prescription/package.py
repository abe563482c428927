"""`prescription.gpkg`: writing it, and reading it back after an analyst may have edited it."""

import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyproj
import shapely

from geoweed import storage, vectors
from geoweed.errors import GeoweedError, warn
from geoweed.imagery.grid import Grid
from geoweed.jit import Array
from geoweed.outputs import made_from_other
from geoweed.prescription import frame
from geoweed.prescription.plan import BLOCK_CELLS, ZONE_COLOURS, Field, Plan, Zones, figure
from geoweed.prescription.products import MOST_PER_HECTARE, Product
from geoweed.prescription.settings import SpraySettings
from geoweed.products import styles

FILE_NAME = "prescription.gpkg"
FORMAT, VERSION = "geoweed-prescription", 1
_OVERLAP_M2 = 1e-3
"""Less than this is rounding in the editor."""
_NOTED_M2 = 0.1
_EDITABLE = ("name", "unit", "dose", "price")


def rate_columns(products: int) -> list[str]:
    return ["rate"] if products == 1 else [f"rate_{number}" for number in range(1, products + 1)]


def _bits(products: int) -> Array:
    """The column `planned` has one for each product that a zone first had, which tells what an analyst took away."""
    return 1 << np.arange(products)


def write_package(plan: Plan, path: Path) -> None:
    zones, field, crs, columns = plan.zones, plan.field, plan.grid.crs, rate_columns(len(plan.products))
    values = {
        "rate": zones.rates.max(axis=1),
        **dict(zip(columns, zones.rates.T, strict=True)),
        "reason": zones.reasons,
    }
    if len(columns) > 1:
        values["planned"] = (zones.rates > 0) @ _bits(len(columns))
    vectors.write_layer(path, "zones", zones.polygons, values, crs, "Polygon")
    vectors.write_layer(path, "boundary", np.array([field.boundary]), {"name": [field.name]}, crs, "MultiPolygon")
    vectors.write_layer(path, "exclusions", field.exclusions, {"kind": field.exclusion_kinds}, crs, "Polygon")
    products = {
        "column": columns,
        **{
            key: np.array(
                [getattr(product, key) for product in plan.products], float if key in ("dose", "price") else object
            )
            for key in _EDITABLE
        },
        "definition": [
            json.dumps({key: value for key, value in asdict(product).items() if key not in _EDITABLE})
            for product in plan.products
        ],
    }
    vectors.write_layer(path, "products", None, products, None, None)
    settings = {
        "format": FORMAT,
        "version": VERSION,
        **asdict(plan.settings),
        "boundary_is_drawn": field.is_drawn,
        "grid": plan.grid.to_json(),
        "unknown_share": plan.unknown_share,
        "result": plan.fingerprint,
        "checksum": plan.checksum,
    }
    vectors.write_layer(
        path,
        "settings",
        None,
        {"key": list(settings), "value": [json.dumps(value) for value in settings.values()]},
        None,
        None,
    )
    styles.add_to(path, _styles())


def _styles() -> dict[str, str]:
    """See-through, so that the mosaic shows."""
    kind = "if(reason IN ('unknown', 'excluded'), reason, if(rate > 0, 'sprayed', 'not sprayed'))"
    return {
        "zones": styles.by_value("Polygon", kind, {**ZONE_COLOURS, "not sprayed": (255, 255, 255, 0)}),
        "boundary": styles.by_value("Polygon", "'boundary'", {"boundary": (0, 0, 0, 0)}),
        "exclusions": styles.by_value("Polygon", "'excluded'", {"excluded": ZONE_COLOURS["excluded"]}),
    }


def _file_at(location: storage.Location) -> str:
    return storage.absolute(location) + f"/{FILE_NAME}" * storage.is_folder(location)


def note_outdated(location: storage.Location, plan: Plan) -> None:
    """Name the files beside a prescription that were made before its last edit."""
    folder, own = storage.split(_file_at(location))
    if own == FILE_NAME and (
        names := {name.partition("/")[0] for name in made_from_other(folder, plan.source, plan.place)} - {own}
    ):
        warn(
            f"{', '.join(sorted(names))} in {storage.redact(folder)} came before the last edit, with other zones and "
            "litres: export or report there again, with --overwrite."
        )


def read_package(location: storage.Location) -> Plan:
    """From the file, or from the folder that holds it."""
    location = _file_at(location)
    name, layers = storage.redact(location), {layer.name: layer for layer in vectors.read_layers(location)}
    try:
        table = layers["settings"].columns
        stored = dict(zip(table["key"], map(json.loads, table["value"]), strict=True))
        if stored["version"] > VERSION:
            raise GeoweedError(f"{name} is in prescription format {stored['version']}: upgrade geoweed to read it")
        settings = SpraySettings(**{key: stored[key] for key in SpraySettings.__dataclass_fields__})
        grid, products = Grid.from_json(stored["grid"]), _products(layers["products"].columns)
        field = _field(layers["boundary"], layers["exclusions"], stored["boundary_is_drawn"], grid, name)
        zones = _zones(layers["zones"], products, grid, name)
        plan = Plan(zones, field, products, settings, grid, stored["unknown_share"], stored["result"])
        edited = stored["checksum"] != plan.checksum
    except (KeyError, TypeError, ValueError) as error:
        raise GeoweedError(f"{name} is not a whole geoweed prescription: {error} is missing or damaged") from None
    return _mended(plan, layers["zones"], name) if edited else plan


def _products(table: dict[str, Array]) -> tuple[Product, ...]:
    rows = [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)]
    return tuple(
        Product(
            **json.loads(row["definition"]),
            **{key: row[key] for key in _EDITABLE if row[key] is not None and row[key] == row[key]},
        )
        for row in rows
    )


def _shapes(layer: vectors.Layer, grid: Grid) -> Array:
    same = not layer.crs or not grid.crs or pyproj.CRS(layer.crs) == pyproj.CRS(grid.crs)
    shapes = layer.shapes if same else vectors.reproject(layer.shapes, layer.crs, grid.crs)
    return np.where(shapely.is_missing(shapes), shapely.Polygon(), shapes)


def _field(boundary: vectors.Layer, exclusions: vectors.Layer, is_drawn: bool, grid: Grid, name: str) -> Field:
    edges = _shapes(boundary, grid)
    edge = edges[0] if len(edges) == 1 and edges[0].is_valid else shapely.union_all(vectors.repaired(edges))
    if not edge.area:
        raise GeoweedError(f"{name} has an empty boundary layer")
    barred = _shapes(exclusions, grid)
    barred = np.where(shapely.is_valid(barred), barred, vectors.repaired(barred))
    polygons, owner = shapely.get_parts(barred, return_index=True)
    kinds = exclusions.columns.get("kind", np.full(len(barred), "excluded"))[owner]
    return Field(str(boundary.columns.get("name", [""])[0] or ""), edge, is_drawn, polygons, kinds)


def _zones(layer: vectors.Layer, products: Sequence[Product], grid: Grid, name: str) -> Zones:
    def refuse(wrong: Array, problem: str) -> None:
        if wrong.any():
            raise GeoweedError(
                f"{name}: zone {layer.ids[wrong][0]} {problem}"
                + f" (so do {wrong.sum() - 1} more)" * (int(wrong.sum()) > 1)
            )

    columns = rate_columns(len(products))
    rates = np.column_stack([layer.columns[column].astype(float) for column in columns])
    for column, product, own in zip(columns, products, rates.T, strict=True):
        most = MOST_PER_HECTARE / product.units.per_hectare
        refuse(np.isnan(own), f"has no {column}: fill it in, with 0 for no spray")
        refuse((own < 0) | (own > most), f"has a {column} outside 0 to {most:.0f} {product.unit}")
    refuse(
        layer.columns["rate"].astype(float) != rates.max(axis=1),
        f"has a rate that is not the highest of {' and '.join(columns)}: set each product's column, and rate to match",
    )
    return Zones(_shapes(layer, grid), rates, layer.columns.get("reason", np.full(len(rates), None)))


def _mended(plan: Plan, layer: vectors.Layer, name: str) -> Plan:
    """Refuse overlaps, apply the boundary and exclusions again, and fill what was deleted with zero."""
    zones, count = plan.zones, len(plan.products)
    shapes = zones.polygons.copy()
    invalid = ~shapely.is_valid(shapes)
    shapes[invalid] = vectors.repaired(shapes[invalid])
    was_sprayed = (zones.reasons == "weeds") | ((zones.reasons == "unknown") & plan.settings.sprays_unknown)
    planned = np.nan_to_num(layer.columns.get("planned", np.zeros(len(zones))).astype(float)).astype(int)
    lacking = (zones.rates == 0) @ _bits(count)
    is_spared = (was_sprayed & ~zones.rates.any(axis=1)) | ((planned & lacking) > 0)
    reasons = np.where(
        zones.reasons == "unknown", "unknown", np.where(zones.rates.any(axis=1), "weeds", "clean")
    ).astype(object)
    zones, tree = Zones(shapes, zones.rates, reasons), shapely.STRtree(shapes)
    grid = frame.covering(shapely.get_coordinates(plan.field.boundary.convex_hull), plan.grid.transform, plan.grid.crs)
    parts, spared, open_m2 = [], [], 0.0
    for block in grid.window.tiles(BLOCK_CELLS):
        area = grid.on_ground(block.box)
        near = np.sort(tree.query(area))
        allowed, barred = plan.field.split(area)
        within = zones.take(near).reshaped(shapes[near]).clipped(area)
        covered = shapely.union_all(within.polygons)
        if shapely.area(within.polygons).sum() - covered.area > _OVERLAP_M2:
            _refuse_overlap(shapes[near], layer.ids[near], name)
        deleted = Zones.unsprayed(allowed - covered, count, "clean")
        open_m2 += shapely.area(deleted.polygons).sum()
        own = near[is_spared[near]]
        spared += [
            zones.take(own).reshaped(shapes[own]).clipped(allowed),
            deleted.take(shapely.area(deleted.polygons) > _OVERLAP_M2),
        ]
        parts += [within.clipped(allowed), deleted, Zones.unsprayed(barred, count, "excluded")]
    mended = Zones.joined(parts)
    cut_m2 = np.subtract(*(shapely.area(own.polygons[own.rates.any(axis=1)]).sum() for own in (zones, mended)))
    notes = (
        (open_m2, "of the field has no zone, and is not sprayed. For a larger boundary, prescribe again with it."),
        (cut_m2, "of the sprayed zones lies outside the boundary or on an exclusion, and is not sprayed."),
    )
    said = tuple(f"{figure(area_m2 * plan.ground_scale)} m² {text}" for area_m2, text in notes if area_m2 > _NOTED_M2)
    return replace(plan, zones=mended, grid=grid, spared=Zones.joined(spared), mended=said)


def _refuse_overlap(shapes: Any, ids: Array, name: str) -> None:
    first, second = shapely.STRtree(shapes).query(shapes, "intersects")
    first, second = first[first < second], second[first < second]
    shared = shapely.area(shapely.intersection(shapes[first], shapes[second]))
    if shared.max(initial=0) > _OVERLAP_M2 / 10:
        worst = np.argmax(shared)
        raise GeoweedError(
            f"{name}: zones {ids[first[worst]]} and {ids[second[worst]]} overlap by {shared[worst]:.3g} m², so "
            "the rate "
            "there is unclear. Cut one out of the other, or draw with QGIS's Avoid Overlap"
        )
