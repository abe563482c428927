"""A workflow file, checked and turned into a list of flights."""

import datetime
import hashlib
import json
import operator
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, fields
from functools import cache
from itertools import takewhile
from typing import Any

from geoweed import storage
from geoweed.archive.discover import Discovery, Found
from geoweed.archive.values import Reader, Value, read_yaml
from geoweed.errors import GeoweedError
from geoweed.fewshot.species_model import load_species_model
from geoweed.fields import read_boundary
from geoweed.imagery.bands import parse_names
from geoweed.mapping.flow import FALLOW, ROWS, Request
from geoweed.model import load_model
from geoweed.prescription.prescribe import Order
from geoweed.prescription.products import Product, find_unit, parse_steps, species_of_products
from geoweed.prescription.settings import SpraySettings
from geoweed.settings import MapSettings

VERSION = 1
REGISTER = "flights.json"
"""In `out`: which image each folder belongs to, so that no folder is ever renamed or reused."""
_RESERVED = (REGISTER, "catalog.json", "index.html")
_STOCK_NAMES = re.compile(r"(odm_)?ortho(photo|mosaic)?(\.original)?|result|mosaic", re.I)

_FLIGHT: dict[str, Reader] = {
    "id": Value.text,
    "field": Value.text,
    "date": Value.date,
    "boundary": Value.path,
    "model": Value.path,
    "species": Value.path,
    "rows": Value.flag,
    "fallow": Value.flag,
    "cell": Value.number,
    "tile": Value.whole_number,
    "bands": Value.words,
    "pixel_size": Value.number,
    "crs": Value.text,
    "prescription": lambda value: value,
}
_PRODUCT: dict[str, Reader] = {
    **dict.fromkeys(("rate", "dose", "price"), Value.number),
    "threshold": Value.share,
    **dict.fromkeys(("name", "unit", "by"), Value.text),
    "species": Value.words,
    "steps": lambda value: _steps(value),
    "low_volume": Value.flag,
}
_PRESCRIPTION: dict[str, Reader] = {
    **_PRODUCT,
    "sensitivity": Value.share,
    **dict.fromkeys(("cell", "buffer", "min_length", "heading", "setback", "boundary_setback"), Value.number),
    **dict.fromkeys(("unknown", "display", "isoxml_kind", "customer", "farm"), Value.text),
    **dict.fromkeys(("max_polygons", "isoxml_version"), Value.whole_number),
    **dict.fromkeys(("boundary", "ab_line"), Value.path),
    "position_error": lambda value: "rtk" if value.text().lower() == "rtk" else value.number(),
    "shift": lambda value: tuple(item.number() for item in value.items()),
    "exclude": lambda value: [item.path() for item in value.items()],
    "format": Value.words,
    "non_selective": Value.flag,
    "products": Value.items,
}
_AMOUNTS = {
    r"\b(gal|gallons?|gpa)\b": "gal/ac",
    r"\b(ml|cc|g|oz|pt|qt|lbs?|ac|acre)\b": "another",
    r"\bkg\b": "kg/ha",
    r"\b(l|lit(re|er)s?)\b": "L/ha",
}
"""The unit that a heading's brackets stand for. The first that fits counts."""
_KEYWORD = {re.sub("_(m|deg)$", "", part.name): part.name for part in fields(SpraySettings)}


@dataclass(frozen=True)
class Flight:
    folder: str
    """Its name in `out`."""
    file: str
    field: str | None
    date: str | None
    request: Request
    order: Order | None
    was_searched: bool
    """False if the user named this very file."""


@dataclass(frozen=True)
class Workflow:
    title: str
    out: str
    flights: tuple[Flight, ...]
    skipped: tuple[tuple[str, str], ...]
    register: dict[str, str]


def read_workflow(location: storage.Location, overwrite: bool = False) -> Workflow:
    """Every key and value is checked, and every model and vector file is read. No mosaic is opened."""
    root = read_yaml(storage.absolute(location))
    shared = root.mapping(dict.fromkeys(("flights", "out", "version")) | {key: None for key in _FLIGHT if key != "id"})
    for key in ("flights", "out"):
        if key not in shared:
            root.fail(f"the key `{key}` is missing")
    if "version" in shared and (version := shared.pop("version")).whole_number() > VERSION:
        version.fail("this workflow is for a newer geoweed")
    out, listed = shared.pop("out").path(), shared.pop("flights")
    discovery = Discovery(out, _FLIGHT, list(_PRESCRIPTION))
    for item in listed.items():
        discovery.add(item)
    if not discovery.flights:
        listed.fail(
            "found no mosaics there" + "".join(f"; skipped {name} ({why})" for name, why in discovery.skipped[:5])
        )
    register = json.loads(storage.read(f"{out}/{REGISTER}"))["folders"] if storage.exists(f"{out}/{REGISTER}") else {}
    keys = [_key(found, root.folder) for found in discovery.flights]
    if repeated := [key for key, count in Counter(keys).items() if count > 1]:
        listed.fail(f"two flights are both {repeated[0].removeprefix('id:')}: list it once, or give each its own id")
    _assign_folders(dict(zip(keys, discovery.flights, strict=True)), register)
    builder = _Builder(shared, root, out, overwrite)
    flights = tuple(builder.flight(found, register[key]) for key, found in zip(keys, discovery.flights, strict=True))
    return Workflow(storage.name_of(location).rpartition(".")[0], out, flights, tuple(discovery.skipped), register)


def _key(found: Found, folder: str) -> str:
    if "id" in found.own:
        return f"id:{found.own['id'].text()}"
    return storage.redact(found.images[0]).removeprefix(f"{folder}/")


def _assign_folders(flights: dict[str, Found], register: dict[str, str]) -> None:
    def stem(path: str) -> str:
        return re.sub(r"\.[^./]*$", "", path)

    stems = Counter(
        stem(storage.name_of(found.relative)).lower() for found in flights.values() if "id" not in found.own
    )
    taken = {name.lower() for name in (*register.values(), *_RESERVED)}
    for key, found in sorted(flights.items(), key=lambda entry: "id" not in entry[1].own):
        if key in register:
            continue
        short, long = stem(storage.name_of(found.relative)), stem(found.relative)
        if "id" in found.own:
            choices = [found.own["id"].text()]
            if _safe(choices[0]).lower() in taken:
                found.own["id"].fail(f"the folder {_safe(choices[0])} belongs to another flight: choose another id")
        else:
            choices = [short] if stems[short.lower()] == 1 and not _STOCK_NAMES.fullmatch(short) else []
            choices += [long, f"{long}_{hashlib.sha256(key.encode()).hexdigest()[:8]}"]
        register[key] = next(name for name in map(_safe, choices) if name.lower() not in taken)
        taken.add(register[key].lower())


def _safe(name: str) -> str:
    """One folder's name, whatever was typed, that also stays whole in a URL."""
    return re.sub(r'[\x00-\x1f/\\:*?"<>|#%\[\]]+', "_", name)[-80:].strip(". ") or "flight"


@contextmanager
def _blamed(value: Value, among: dict[str, Value] | None = None) -> Iterator[None]:
    """Give an error the line of the key that it names, or else of `value`."""
    try:
        yield
    except GeoweedError as error:
        if re.search(r", line \d+: ", str(error)):
            raise
        words = str(error).lower().replace("-", " ")
        named = [key for key in among or {} if key.replace("_", " ") in words]
        first = min(named, key=lambda key: (words.index(key.replace("_", " ")), -len(key)), default=None)
        (among[first] if among and first else value).fail(str(error))


def _steps(value: Value) -> Any:
    with _blamed(value):
        text = ",".join(value.words())
        return parse_steps(re.sub("%?:", "%:", text) if value.unit == "%" else text)


def _check_units(given: dict[str, Value]) -> None:
    """A heading such as `Rate (gal/ac)` must agree with `unit`."""
    unit = given["unit"].text() if "unit" in given else Product.unit
    for value in (given[key] for key in ("rate", "dose") if key in given):
        meant = next((name for pattern, name in _AMOUNTS.items() if re.search(pattern, value.unit)), None)
        with _blamed(given.get("unit", value)):
            own = find_unit(unit).name
        if meant not in (None, own):
            value.fail(f"it is in {value.unit}, but the unit is {own}: convert it, or set `unit`")


def _product(value: Value, outer: dict[str, Value]) -> Product:
    given = {key: outer[key] for key in ("unit", "low_volume") if key in outer} | value.mapping(_PRODUCT)
    _check_units(given)
    with _blamed(value, given):
        return Product(**{key: _PRODUCT[key](part) for key, part in given.items()})


class _Builder:
    """Files that many flights share are read once."""

    def __init__(self, shared: dict[str, Value], root: Value, out: str, overwrite: bool) -> None:
        self._shared, self._root, self._out, self._overwrite = shared, root, out, overwrite
        self._read: Callable[..., Any] = cache(lambda reader, *arguments: reader(*arguments))
        self._orders: dict[str, Order] = {}

    def flight(self, found: Found, folder: str) -> Flight:
        ways = {"model", "rows", "fallow"}
        has_own_way = any(_FLIGHT[way](found.own[way]) for way in ways & set(found.own))
        given = {name: value for name, value in self._shared.items() if name not in ways or not has_own_way} | found.own
        values = {name: _FLIGHT[name](value) for name, value in given.items()}

        def read(name: str, reader: Callable[..., Any], *arguments: Any) -> Any:
            if name not in given:
                return None
            with _blamed(given[name]):
                return self._read(reader, tuple(values[name]) if name == "bands" else values[name], *arguments)

        if sum(bool(values.get(way)) for way in ways) != 1:
            self._root.fail(f"{found.relative} needs just one of the keys `model`, `rows: true` and `fallow: true`")
        with _blamed(self._root, given):
            settings = MapSettings(values.get("cell", MapSettings.cell_m), values.get("tile"))
        request = Request(
            list(found.images),
            read("model", load_model) or (ROWS if values.get("rows") else FALLOW),
            f"{self._out}/{folder}",
            settings,
            {"bands": read("bands", parse_names), "pixel_size_m": values.get("pixel_size"), "crs": values.get("crs")},
            read("boundary", read_boundary, values.get("field")),
            read("species", load_species_model),
            self._overwrite,
            keep_finished=True,
        )
        field = values.get("field") or (request.boundary and request.boundary.name) or None
        order = self._order(found, request, values.get("field"))
        return Flight(
            folder,
            storage.redact(found.images[0]),
            field,
            values.get("date") or _date_in(found.relative) or _date_in(_folders_above(found, self._root.folder)),
            request,
            order,
            found.was_searched,
        )

    def _order(self, found: Found, request: Request, field: str | None) -> Order | None:
        sections = [own["prescription"] for own in (self._shared, found.own) if "prescription" in own]
        if not sections or sections[-1].is_off:
            return None
        parts = [section.mapping(_PRESCRIPTION) for section in sections]
        given = {key: value for part in parts for key, value in part.items()}
        options = {_KEYWORD.get(key, key): _PRESCRIPTION[key](value) for key, value in given.items()}
        options["exclude"] = list(
            dict.fromkeys(item.path() for part in parts if "exclude" in part for item in part["exclude"].items())
        )
        _check_units(given)
        options["products"] = [_product(item, given) for item in options.get("products", [])]
        with _blamed(sections[-1], given):
            if (same := repr((options, field))) not in self._orders:
                self._orders[same] = Order.of(field=field, **options)
            order = self._orders[same]
            order.check(has_boundary=request.boundary is not None)
            if not isinstance(request.model, str) and request.species is None:
                species_of_products(
                    order.products, [entry.name for entry in request.model.classes if entry.role == "weed"]
                )
        return order


def _folders_above(found: Found, folder: str) -> str:
    """The nearest first, and not those that the workflow itself lies in."""
    parts, own = storage.redact(found.images[0]).split("/"), storage.redact(folder).split("/")
    shared = len(list(takewhile(bool, map(operator.eq, parts, own, strict=False))))
    return "/".join(reversed(parts[shared:]))


def _date_in(path: str) -> str | None:
    for match in re.finditer(r"(?<!\d)(20\d\d)[-_.]?(\d\d)[-_.]?(\d\d)(?!\d)", path):
        with suppress(ValueError):
            return datetime.date(*map(int, match.groups())).isoformat()
    return None
