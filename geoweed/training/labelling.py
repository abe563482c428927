"""Layers to draw labels on: an empty one, and one that points at the plants most worth labelling."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from geoweed import storage, vectors
from geoweed.classes import ClassInfo, implied_role, new_class, split_names
from geoweed.errors import GeoweedError
from geoweed.imagery.mosaic import Image, open_source
from geoweed.jit import Array
from geoweed.products import styles
from geoweed.products.result import Result, open_result
from geoweed.settings import check_range
from geoweed.training.suggestions import suggestions


def new_labels(image: Image, out: storage.Location, classes: str | Sequence[str] = "soil,crop,weed") -> None:
    """Write a GeoPackage in the mosaic's CRS, with empty layers of polygons and points and their QGIS style."""
    entries: list[ClassInfo] = []
    for name in filter(None, dict.fromkeys(split_names(classes))):
        entries.append(new_class(len(entries) + 1, name, implied_role(name) or "weed", entries))
    if not entries:
        raise GeoweedError("name the classes, as in --classes soil,crop,weed")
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
    row, column = found.row + 0.5, found.column + 0.5
    # QGIS shows an image with no georeference at (column, -row).
    points = shapely.points(
        *result.grid.xy(row, column) if result.summary["image"].get("is_placed", True) else (column, -row)
    )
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
        colours = {entry.name: (*entry.rgb, 40) for entry in classes} | {"": (0, 255, 255, 40)}
        styles.add_to(
            path, {name: styles.by_value(kind, "class", colours, is_choice=True) for name, (kind, *_) in layers.items()}
        )
        storage.copy(path, out)
