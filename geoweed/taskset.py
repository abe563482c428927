"""Reading fields from an ISO 11783-10 task set. Real sets seldom pass the schema, so this is lenient."""

from collections.abc import Iterator
from typing import Any
from xml.etree import ElementTree

import shapely

from geoweed import storage
from geoweed.errors import GeoweedError

_BOUNDARY, _OUTER_RING, _INNER_RING, _GUIDANCE = "1", "1", "2", "5"
_NOT_TO_SPRAY = ("3", "4", "5", "6", "11", "12")
"""Polygon types: water, building, road, obstacle, buffer zone and windbreak."""


def find(location: storage.Location) -> str | None:
    """The task file at or under a location, in any letter case."""
    address = storage.absolute(location)
    if address.lower().endswith(".zip") and b"TASKDATA.XML" in storage.read(address).upper():
        raise GeoweedError(f"{storage.redact(location)} holds a task set: unzip it, and name its folder")
    if not storage.is_folder(address):
        return address if address.lower().endswith(".xml") else None
    found = [name for name in storage.files_under(address, depth=2) if storage.name_of(name).lower() == "taskdata.xml"]
    if len(found) > 1:
        raise GeoweedError(f"{storage.redact(location)} has several task sets: name one, such as {found[0]}")
    return f"{address}/{found[0]}" if found else None


def boundaries(task_file: str) -> list[tuple[Any, str]]:
    """Each field's shape in degrees, and its name."""
    found = []
    for field, name in _fields(task_file):
        rings: dict[str, list[Any]] = {_OUTER_RING: [], _INNER_RING: []}
        for polygon in field.findall("PLN"):
            for line in polygon.findall("LSG"):
                if len(points := _points(line, task_file)) >= 3 and polygon.get("A") in (_BOUNDARY, *_NOT_TO_SPRAY):
                    outer = polygon.get("A") == _BOUNDARY and line.get("A") != _INNER_RING
                    rings[_OUTER_RING if outer else _INNER_RING].append(shapely.make_valid(shapely.Polygon(points)))
        if rings[_OUTER_RING]:
            found.append(
                (
                    shapely.union_all(rings[_OUTER_RING])
                    - shapely.union_all(rings[_INNER_RING] or [shapely.Polygon()]),
                    name,
                )
            )
    return found


def guidance_lines(task_file: str) -> list[tuple[Any, str]]:
    """Straight AB lines, with the names of their fields."""
    return [
        (shapely.LineString(points), name)
        for field, name in _fields(task_file)
        for line in field.iter("LSG")
        if line.get("A") == _GUIDANCE and len(points := _points(line, task_file)) == 2
    ]


def _fields(task_file: str) -> Iterator[tuple[ElementTree.Element, str]]:
    roots = [_parse(task_file)]
    if wanted := {f"{reference.get('A')}.xml".lower() for reference in roots[0].findall("XFR")}:
        folder = task_file.rpartition("/")[0]
        roots += [_parse(f"{folder}/{name}") for name in storage.files_under(folder, depth=1) if name.lower() in wanted]
    for root in roots:
        for field in root.findall("PFD"):
            yield field, field.get("C") or field.get("A", "")


def _parse(location: str) -> ElementTree.Element:
    try:
        return ElementTree.fromstring(storage.read(location))
    except ElementTree.ParseError as error:
        raise GeoweedError(f"cannot read {storage.redact(location)}: {error}") from None


def _points(line: ElementTree.Element, task_file: str) -> list[tuple[float, float]]:
    try:
        return [(float(point.get("D", "")), float(point.get("C", ""))) for point in line.findall("PNT")]
    except ValueError:
        raise GeoweedError(
            f"{storage.redact(task_file)} has a point with no position: export its fields as a shapefile"
        ) from None
