"""Layers to draw labels on: an empty one, and one that points at the plants most worth labelling."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np
import shapely

from geoweed import storage, vectors
from geoweed.classes import ClassInfo, implied_role, new_class, split_names
from geoweed.errors import GeoweedError
from geoweed.imagery.mosaic import Image, open_source
from geoweed.jit import Array
from geoweed.products.result import Result, open_result
from geoweed.settings import check_range
from geoweed.training.suggestions import suggestions


def new_labels(image: Image, out: storage.Location, classes: str | Sequence[str] = "soil,crop,weed") -> None:
    """Write a GeoPackage in the mosaic's CRS, with empty layers of polygons and points and their QGIS style."""
    entries: list[ClassInfo] = []
    for name in filter(None, dict.fromkeys(split_names(classes))):
        entries.append(new_class(len(entries) + 1, name, implied_role(name) or "weed", entries))
    nothing = np.empty(0, object)
    _write(
        out,
        open_source(image).header.grid.crs,
        entries,
        {"labels": ("Polygon", nothing, {}), "clicks": ("Point", nothing, {})},
    )


def suggest_labels(result: storage.Location | Result, out: storage.Location, count: int = 30) -> int:
    """Write points on the plants whose labels would help most. Their `class` is empty, for a person to fill in."""
    check_range("count", count, 1, 2000)
    result = open_result(result)
    found, name_of = suggestions(result, count), {entry.code: entry.name for entry in result.classes}
    if not len(found.code):
        raise GeoweedError(f"{storage.redact(result.location)} has no plants to ask about")
    points = shapely.points(*result.grid.xy(found.row + 0.5, found.column + 0.5))
    columns = {"suggested": [name_of[code] for code in found.code], "probability": found.probability}
    _write(out, result.grid.crs, result.classes, {"labels": ("Point", points, columns)})
    return len(points)


def _write(
    out: storage.Location,
    crs: str | None,
    classes: Sequence[ClassInfo],
    layers: dict[str, tuple[str, Array, dict[str, Any]]],
) -> None:
    vectors.check_geopackage(out)
    if storage.exists(out):
        raise GeoweedError(
            f"{storage.redact(out)} already exists and may hold your labels, so it is never replaced: name another file"
        )
    with storage.scratch() as scratch:
        path = Path(scratch, "labels.gpkg")
        for name, (kind, shapes, columns) in layers.items():
            vectors.write_layer(path, name, shapes, {"class": np.full(len(shapes), None), **columns}, crs, kind)
        # QGIS applies a default style that it finds in this table.
        styles = {"f_table_name": list(layers), "styleQML": [_style(kind, classes) for kind, _, _ in layers.values()]}
        same = {
            "f_table_catalog": "",
            "f_table_schema": "",
            "f_geometry_column": "geom",
            "styleName": "geoweed",
            "styleSLD": "",
            "useAsDefault": True,
            "description": "",
            "owner": "",
            "ui": "",
            "update_time": "",
        }
        vectors.write_layer(
            path, "layer_styles", None, styles | {key: [value] * len(layers) for key, value in same.items()}, None, None
        )
        storage.copy(path, out)


def _style(kind: str, classes: Sequence[ClassInfo]) -> str:
    """Colours by class, and a drop-down list of the classes."""
    root = Element("qgis", version="3.22", styleCategories="Symbology|Fields|Forms")
    renderer = SubElement(root, "renderer-v2", type="categorizedSymbol", attr="class")
    categories, symbols = SubElement(renderer, "categories"), SubElement(renderer, "symbols")
    symbol_type, layer_class = ("fill", "SimpleFill") if kind == "Polygon" else ("marker", "SimpleMarker")
    for number, (name, colour) in enumerate([*((entry.name, entry.rgb) for entry in classes), ("", (0, 255, 255))]):
        SubElement(categories, "category", value=name, label=name or "to label", symbol=str(number), render="true")
        layer = SubElement(
            SubElement(symbols, "symbol", name=str(number), type=symbol_type, alpha="1"),
            "layer",
            {"class": layer_class},
        )
        options, rgb = SubElement(layer, "Option", type="Map"), ",".join(map(str, colour))
        for key, value in {
            "color": f"{rgb},40",
            "outline_color": f"{rgb},255",
            "outline_width": "0.5",
            "size": "6",
        }.items():
            SubElement(options, "Option", name=key, type="QString", value=value)
    widget = SubElement(
        SubElement(SubElement(root, "fieldConfiguration"), "field", name="class"), "editWidget", type="ValueMap"
    )
    choices = SubElement(
        SubElement(SubElement(widget, "config"), "Option", type="Map"), "Option", name="map", type="List"
    )
    for entry in classes:
        SubElement(
            SubElement(choices, "Option", type="Map"), "Option", name=entry.name, type="QString", value=entry.name
        )
    return tostring(root, "unicode")
