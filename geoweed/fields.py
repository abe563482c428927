"""Field boundaries, exclusions and guidance lines, from any vector file or an ISOXML task set."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyproj
import shapely

from geoweed import taskset, vectors
from geoweed.classes import tidy
from geoweed.errors import GeoweedError
from geoweed.jit import Array
from geoweed.tables import cell_text

_NAME_COLUMNS = ("field", "field_name", "fieldname", "name", "label", "id")
_FIELD_WORDS = ("field", "fld", "plot", "parcel", "paddock")
_GAP_M, _GAP_SHARE, _DEGREE_M = 2, 0.05, 111_000


@dataclass(frozen=True)
class Outline:
    shape: Any
    crs: str | None
    name: str = ""

    def to(self, crs: str | None) -> Any:
        """Its shape in another CRS. Empty if it has no place there."""
        # Long edges are curves in another projection.
        dense = (
            shapely.segmentize(self.shape, self.shape.length / 200)
            if self.crs != crs and self.shape.length
            else self.shape
        )
        moved = vectors.reproject(dense, self.crs, crs)
        return vectors.repaired(moved) if np.isfinite(shapely.get_coordinates(moved)).all() else shapely.Polygon()


def read_boundary(source: vectors.Shapes, field: str | None = None) -> Outline:
    """One field, or `all` together. Shapes with the same name, or with none, are its parts."""
    shapes, names, crs = _areas(source, field)
    file, fields = vectors.called(source), list(dict.fromkeys(names))
    if field is not None:
        chosen = np.array([tidy(name) == tidy(field) for name in names])
        if not chosen.any() and tidy(field) != "all" and (fields != [""] or len(shapes) > 1):
            raise GeoweedError(f"{file} has no field named {field!r}. It has {_listed(fields)}")
        shapes, fields = shapes[chosen] if chosen.any() else shapes, [field]
    if len(fields) > 1:
        raise GeoweedError(
            f"{file} has several fields ({_listed(fields)}): choose one with --field NAME, or join them with "
            "--field all"
        )
    return Outline(shapely.union_all(shapes), crs, fields[0])


def lone_field(field: str) -> GeoweedError:
    return GeoweedError(f"--field {field} chooses among the fields of a file: name that too, with --boundary")


def read_exclusion(source: vectors.Shapes) -> Outline:
    """Every shape in the file. Open lines and points, such as a ditch or a well, count once they have a setback."""
    shapes, _, crs = _features(source, lines=False)
    return Outline(shapely.union_all([*shapes, *_enclosed(shapes[shapely.get_dimensions(shapes) == 1], crs)]), crs)


def _enclosed(lines: Array, crs: str | None) -> Array:
    """An edge that was driven or drawn as a closed line means the ground inside it. A walk seldom closes exactly."""
    own = pyproj.CRS(crs) if crs else None
    unit_m = 1 if own is None else _DEGREE_M if own.is_geographic else own.axis_info[0].unit_conversion_factor

    def closed(line: Any) -> Any:
        gap = shapely.LineString(shapely.get_coordinates(line)[[-1, 0]])
        return line | gap if 0 < gap.length < min(_GAP_M / unit_m, _GAP_SHARE * line.length) else line

    return np.array([shapely.build_area(shapely.node(closed(line))) for line in lines], object)


def read_line(source: vectors.Shapes, field: str | None = None) -> Outline:
    """The first straight guidance line in a file, or the first of the named field."""
    shapes, names, crs = _features(source, lines=True, field=field)
    lines = [
        (shape, tidy(name)) for shape, name in zip(shapes, names, strict=True) if shapely.get_dimensions(shape) == 1
    ]
    # In a task set each line belongs to a field. Elsewhere its name may be its own.
    others = [] if field and _task_file(source) else lines
    lines = [line for line in lines if field and line[1] == tidy(field)] or others
    if not lines:
        raise GeoweedError(f"{vectors.called(source)} has no AB line" + (f" for {field!r}" if field else ""))
    if len({name for _, name in lines}) > 1:
        raise GeoweedError(
            f"{vectors.called(source)} has lines for {_listed([name for _, name in lines])}: choose with --field NAME"
        )
    return Outline(shapely.LineString(shapely.get_coordinates(lines[0][0])[[0, -1]]), crs)


def _areas(source: vectors.Shapes, field: str | None) -> tuple[Array, Array, str | None]:
    shapes, names, crs = _features(source, lines=False, field=field)
    is_line = shapely.get_dimensions(shapes) == 1
    edges = shapely.get_exterior_ring(vectors.polygons_of(shapely.union_all(shapes[~is_line])))
    drawn, shapes[is_line] = shapely.union_all(_enclosed(edges, crs)), _enclosed(shapes[is_line], crs)
    is_area = shapely.area(shapes) > 0
    # A closed line on a polygon, or in its hole, is a headland or an obstacle, not another field.
    is_area[is_line] &= shapely.area(shapely.intersection(shapes[is_line], drawn)) < shapely.area(shapes[is_line]) / 2
    if not is_area.any():
        raise GeoweedError(f"{vectors.called(source)} has no polygon to use as a boundary")
    return (
        np.array([shapely.multipolygons(vectors.polygons_of(shape)) for shape in shapes[is_area]]),
        names[is_area],
        crs,
    )


def _task_file(source: vectors.Shapes) -> str | None:
    return None if vectors.is_frame(source) else taskset.find(source)


def _features(source: vectors.Shapes, lines: bool, field: str | None = None) -> tuple[Array, Array, str | None]:
    crs: str | None = vectors.WGS84
    if task_file := _task_file(source):
        features = taskset.guidance_lines(task_file) if lines else taskset.boundaries(task_file)
    else:
        layers = [layer for layer in vectors.read_layers(source) if any(shape is not None for shape in layer.shapes)]
        crs = layers[0].crs if layers else None
        features = [
            feature
            for layer in layers
            for feature in zip(
                vectors.reproject(layer.shapes, layer.crs, crs), _names(layer, len(layers) > 1, field), strict=True
            )
            if feature[0] is not None and not feature[0].is_empty
        ]
    if not features:
        raise GeoweedError(f"{vectors.called(source)} has no {'AB line' if lines else 'shapes'}")
    shapes, names = (np.array(column, object) for column in zip(*features, strict=True))
    return vectors.repaired(shapes), names, crs


def _names(layer: vectors.Layer, among_others: bool, wanted: str | None) -> list[str]:
    """From a column that names fields. Another is used only if it alone has the wanted name."""
    columns = {key: list(map(cell_text, column)) for key, column in layer.columns.items()}
    texts = [key for key, column in layer.columns.items() if column.dtype == object]
    texts = [key for key in texts if "name" in key or key in _FIELD_WORDS]
    # The farm's name is the same for all of its fields.
    texts.sort(
        key=lambda key: (not any(word in key for word in _FIELD_WORDS), "name" not in key, -len(set(columns[key])))
    )
    naming = [key for key in (*_NAME_COLUMNS[:-1], *texts, _NAME_COLUMNS[-1]) if any(columns.get(key, []))]
    picks = {key: tuple(tidy(name) == tidy(wanted or "") for name in columns[key]) for key in (*naming, *columns)}
    holding = [key for key, picked in picks.items() if wanted and any(picked)]
    if len({picks[key] for key in holding}) > 1 and holding[0] not in naming:
        raise GeoweedError(
            f"--field {wanted} means different shapes in the columns {_listed(holding)} of {layer.name}: "
            "rename the right one to `field`"
        )
    if keys := holding or naming:
        return columns[keys[0]]
    return [layer.name if among_others else ""] * len(layer.shapes)


def _listed(names: list[str]) -> str:
    return ", ".join(map(repr, list(dict.fromkeys(names))[:20]))
