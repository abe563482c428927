"""Label files: rasters on any grid, vector shapes, and tables of scouted points."""

import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyproj
import shapely
from rasterio.vrt import WarpedVRT

from geoweed import storage, vectors
from geoweed.classes import split_names, tidy
from geoweed.errors import GeoweedError, warn
from geoweed.imagery.grid import Grid, Window
from geoweed.imagery.rasters import CLASS_NAMES_TAG, grid_of, open_raster
from geoweed.imagery.view import View
from geoweed.jit import Array
from geoweed.tables import cell_text, column_key, parse_number, read_table

_RASTER_SUFFIXES = (".tif", ".tiff", ".png", ".vrt", ".img", ".jp2")
_GAP_SHARE = 0.3
_VOID = 255
"""What segmentation tools write for pixels with no label, where 0 is a class."""
_LONGITUDE, _LATITUDE = ("lon", "long", "lng", "longitude"), ("lat", "latitude")
_X, _Y = (*_LONGITUDE, "x", "east", "easting"), (*_LATITUDE, "y", "north", "northing")


@dataclass(frozen=True)
class RasterLabels:
    """Codes that count from `first` in the order of `names`, taken as exact. Lower ones and nodata are unlabelled."""

    location: str
    names: tuple[str, ...]
    first: int = 1

    @classmethod
    def named(cls, location: storage.Location, names: Sequence[str], first: int) -> RasterLabels:
        """The names that geoweed's own rasters carry serve where none are given, or where those are for other codes."""
        with open_raster(location) as dataset:
            own = tuple(json.loads(dataset.tags().get(CLASS_NAMES_TAG, "[]")))
        if any(
            name in own and own.index(name) + 1 != code
            for code, name in enumerate(names, first)
            if names.count(name) == 1
        ):
            warn(f"{storage.redact(location)} has its own class names, which were used: {', '.join(own)}")
            names = ()
        return cls(storage.absolute(location), tuple(names) or own, first if names else 1)

    @property
    def name(self) -> str:
        return storage.redact(self.location)

    @property
    def is_placed(self) -> bool:
        with open_raster(self.location) as dataset:
            return not grid_of(dataset, self.location).transform.is_identity

    def windows(self, image: Grid, grid: Grid, side: int) -> Iterator[tuple[Window, Array]]:
        """The labels in each square of a grid that has any."""
        with open_raster(self.location) as dataset:
            own = self._grid(dataset, image)
        x, y = own.corners().T
        rows, columns = grid.row_column(*vectors.reproject_xy((x, y), own.crs, grid.crs))
        if np.isfinite([rows, columns]).all():
            covered = Window(int(rows.min()), int(columns.min()), math.ceil(rows.max()), math.ceil(columns.max()))
            for window in covered.grown(2).overlap(grid.window).tiles(side):
                if not window.empty and (codes := self.read(image, grid, window)).any():
                    yield window, codes

    def _grid(self, dataset: object, image: Grid) -> Grid:
        own = grid_of(dataset, self.location)
        if not own.transform.is_identity:
            return own
        if own.window != image.window:
            raise GeoweedError(f"{self.name} has no georeference, and is not the size of its image")
        return image

    def read(self, image: Grid, grid: Grid, window: Window) -> Array:
        """A window of `grid`, with codes from 1. A raster with no georeference lies pixel for pixel on `image`."""
        with open_raster(self.location) as dataset:
            own = self._grid(dataset, image)
            if dataset.count > 2:
                raise GeoweedError(
                    f"{self.name} has {dataset.count} bands, but labels are one band of codes: export an indexed or "
                    "grey mask, not one in colours"
                )
            # Where 0 is a class, tools that draw it see-through also mark it as nodata.
            hides_class = self.first == 0 == dataset.nodata
            nodata = None if hides_class else dataset.nodata
            if own.window == grid.window and own.transform == grid.transform:
                masked = dataset.read(1, window=window.spans, masked=not hides_class)
            else:
                crs = own.crs or grid.crs or "EPSG:3857"
                source = {"src_crs": crs, "src_transform": own.transform, "src_nodata": nodata}
                target = grid.cut(window).profile() | {"crs": grid.crs or crs, "dtype": "float32", "nodata": np.nan}
                with WarpedVRT(dataset, **source, **target) as warped:
                    masked = warped.read(1)
        stored = np.ma.getdata(masked)
        unlabelled = np.ma.getmaskarray(masked) | np.isnan(stored)
        for code in {nodata, None if self.first else _VOID} - {None}:
            unlabelled |= stored == code
        codes = np.where(unlabelled, 0, stored + (1 - self.first))
        if (wrong := codes[(codes > len(self.names)) | (codes < 0) | (codes != codes // 1)]).size:
            raise GeoweedError(
                f"{self.name} has the value {wrong.max() + self.first - 1:g}, but the class names cover the codes "
                f"{self.first} to {len(self.names) + self.first - 1} ({', '.join(self.names)}): correct --class-names"
            )
        return np.asarray(codes, np.uint8)


@dataclass(frozen=True)
class DrawnLabels:
    """Polygons, lines and points, taken as loosely as people draw them."""

    location: str
    shapes: Array
    classes: Array
    features: Array
    """What to call each shape in a message."""
    crs: str | None
    is_crs_guessed: bool = False

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.classes))

    @property
    def name(self) -> str:
        return self.location

    def in_pixels(self, view: View) -> tuple[Array, Array]:
        """The shapes as (column, row) in working pixels, and which of them lie on the image."""
        grid = view.grid
        # In a local system, small numbers that were taken for degrees are metres.
        is_local = grid.crs and pyproj.CRS(grid.crs).is_engineering
        shapes = vectors.reproject(self.shapes, None if is_local and self.is_crs_guessed else self.crs, grid.crs)
        if (
            view.mosaic.source.header.grid.transform.is_identity
            and np.median(shapely.get_coordinates(shapes)[:, 1]) < 0
        ):
            # QGIS shows an image with no georeference at (column, -row), where local metres are never negative.
            shapes = view.mosaic.grid.on_ground(shapely.transform(shapes, lambda xy: xy * (1, -1)))
        shapes = grid.in_pixels(shapes)
        on = np.isfinite(shapely.bounds(shapes)).all(axis=1)
        on[on] = shapely.intersects(shapes[on], grid.window.box)
        return shapes, on


type Labels = RasterLabels | DrawnLabels


def coded_names(class_names: str | Sequence[str]) -> tuple[list[str], int]:
    """The names, and the code of the first: 0 for `0=soil,crop,weed`, and otherwise 1."""
    parts = [re.fullmatch(r"(?:(\d+) ?= ?)?(.*)", name) for name in split_names(class_names or ())]
    codes, names = ([part[group] for part in parts if part] for group in (1, 2))
    first = int(codes[:1] != ["0"])
    if any(given and int(given) != code for code, given in enumerate(codes, first)):
        raise GeoweedError("--class-names lists every code in turn, from 1 or as in 0=soil,crop,weed")
    return names, first


def read_labels(location: vectors.Shapes, class_names: Sequence[str], class_column: str, first: int = 1) -> Labels:
    by_code = {str(code): name for code, name in enumerate(class_names, first)}
    if vectors.is_frame(location):
        return _tidied(vectors.called(location), *_read_shapes(location, class_column), by_code)
    address, suffix = storage.absolute(location), "." + storage.name_of(location).lower().rpartition(".")[2]
    if suffix in _RASTER_SUFFIXES:
        if not (raster := RasterLabels.named(location, class_names, first)).names:
            raise GeoweedError(
                f"{storage.redact(location)} holds codes: name them with --class-names, as in soil,crop,weed"
            )
        return raster
    read = _read_points if suffix in (".csv", ".tsv", ".txt") else _read_shapes
    labels = _tidied(storage.redact(location), *read(address, class_column), by_code)
    if (
        labels.crs is None
        and read is _read_points
        and (np.abs(shapely.get_coordinates(labels.shapes)) <= (180, 90)).all()
    ):
        return replace(labels, crs=vectors.WGS84, is_crs_guessed=True)
    return labels


def _read_shapes(source: vectors.Shapes, class_column: str) -> tuple[list[tuple[str, Any, Any]], str | None]:
    file = vectors.called(source)
    layers = [layer for layer in vectors.read_layers(source) if any(shape is not None for shape in layer.shapes)]
    keys = [class_column.strip().lower(), *["name"] * file.lower().endswith((".kml", ".kmz"))]
    columns = {layer.name: [layer.columns[key] for key in keys if key in layer.columns] for layer in layers}
    labelled = [layer for layer in layers if columns[layer.name]]
    if layers and not labelled:
        raise GeoweedError(
            f"{file} has no column {class_column!r}, only "
            f"{', '.join(layers[0].columns) or 'shapes'}: "
            "name the one that holds the classes with --class-column"
        )
    if others := [f"layer {layer.name}" for layer in layers if not columns[layer.name]]:
        warn(f"{file}: left out {listed(others)}, with no column {class_column!r}")
    crs, features = labelled[0].crs if labelled else None, list[tuple[str, Any, Any]]()
    for layer in labelled:
        names = max(columns[layer.name], key=lambda column: any(map(cell_text, column)))
        called = [
            f"feature {number}" + (f" of layer {layer.name}" if len(labelled) > 1 else "") for number in layer.ids
        ]
        features += zip(called, vectors.reproject(layer.shapes, layer.crs, crs), names, strict=True)
    return features, crs


def _read_points(location: str, class_column: str) -> tuple[list[tuple[str, Any, Any]], str | None]:
    column = column_key(class_column)
    rows = read_table(
        location,
        lambda keys: column in keys and all(set(keys) & set(axis) for axis in (_X, _Y)),
        f"the columns lon and lat (or x and y), and {class_column!r} (or another, named by --class-column)",
    )
    if not rows:
        return [], None
    axes = [next(key for key in axis if key in rows[0].cells) for axis in (_X, _Y)]
    points = np.empty((len(rows), 2))
    for point, row in zip(points, rows, strict=True):
        for index, key in enumerate(axes):
            try:
                point[index] = parse_number(row.cells[key]) if row.cells[key] else np.nan
            except ValueError as error:
                raise GeoweedError(
                    f"{storage.redact(location)}, line {row.line}: {key} is {row.cells[key]!r}, and {error}"
                ) from None
    features = [
        (f"line {row.line}", shapely.Point(point), row.cells[column]) for row, point in zip(rows, points, strict=True)
    ]
    return features, vectors.WGS84 if axes[0] in _LONGITUDE else None


def _tidied(
    file: str, features: list[tuple[str, Any, Any]], crs: str | None, by_code: Mapping[str, str]
) -> DrawnLabels:
    kept, empty, unnamed = [], [], []
    for feature, shape, value in features:
        name = tidy(cell_text(value))
        name = by_code.get(str(int(name)), name) if name.isdecimal() else name
        if shape is None or shapely.is_empty(shape) or not np.isfinite(shapely.bounds(shape)).all():
            empty.append(feature)
        elif not name:
            unnamed.append(feature)
        else:
            parts = shapely.get_parts(shapely.get_parts(vectors.repaired(shape)))
            kept += [(piece, name, feature) for part in parts for piece in _filled(part)]
    if not kept:
        raise GeoweedError(f"{file} has no labels: " + ("no shape has a class" if unnamed else "it holds no shapes"))
    for skipped, lack in ((empty, "shape"), (unnamed, "class")):
        if skipped:
            warn(f"{file}: left out {listed(skipped)}, with no {lack}")
    shapes, classes, called = (np.array(column, object) for column in zip(*kept, strict=True))
    return DrawnLabels(file, shapes, classes, called, crs)


def _filled(shape: Any) -> Any:
    """A line that goes round and comes back to its start is an outline. One up a row and down the next is not."""
    if shapely.get_dimensions(shape) != 1 or len(points := shapely.get_coordinates(shape)) < 4:
        return [shape]
    inside = vectors.polygons_of(vectors.repaired(shapely.Polygon(points)))
    thickness = 4 * shapely.area(inside).sum() / shape.length
    return inside if math.dist(points[0], points[-1]) < _GAP_SHARE * thickness else [shape]


def listed(features: Sequence[str]) -> str:
    return ", ".join(features[:5]) + (f" and {len(features) - 5} more" if len(features) > 5 else "")
