"""Finding flights: in a folder or under a URL prefix, by a glob, in a CSV table or in a STAC catalog."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from fsspec.utils import glob_translate

from geoweed import storage
from geoweed.archive.values import Value
from geoweed.errors import GeoweedError, warn
from geoweed.imagery.bands import SPECTRAL, name_in_file_name, split_file_name
from geoweed.products.publish import SUMMARY
from geoweed.tables import read_table

_MOSAICS = (".tif", ".tiff", ".vrt", ".jp2")
_ELEVATION = re.compile(r"(^|[^a-z])(dsm|dtm|dem|chm|elevation)[^a-z]*\.\w+$")
_SIDECARS = (".tfw", ".prj", ".ovr", ".xml", ".msk", ".wld")
_IMAGE_COLUMNS = ("image", "path", "file", "flight", "url", "mosaic", "orthomosaic", "filename", "file_name")


@dataclass(frozen=True)
class Found:
    images: tuple[str, ...]
    relative: str
    """Its path from where the search began, which names it where the file's name is not enough."""
    own: dict[str, Value] = field(default_factory=dict)
    """The settings that it has for itself."""
    was_searched: bool = False


@dataclass
class Discovery:
    out: str
    keys: dict[str, Any]
    """Those that a flight may set."""
    table_keys: Sequence[str]
    flights: list[Found] = field(default_factory=list)
    skipped: list[tuple[str, str]] = field(default_factory=list)

    def add(self, value: Value) -> None:
        if isinstance(value.content, dict):
            own = value.mapping(dict.fromkeys(_IMAGE_COLUMNS[:2]) | self.keys)
            image = (
                own.pop("image", None)
                or own.pop("path", None)
                or value.fail("a flight needs `image`, the path of its mosaic")
            )
            return self._listed([item.path() for item in image.items()], value.folder, own)
        location = value.path()
        name = storage.name_of(location).lower()
        if name.endswith((".csv", ".tsv", ".txt")):
            self._table(location)
        elif name.endswith(".json"):
            for item, href in _stac_items(location, set()):
                self._stac_item(item, href)
        elif re.search(r"[*?\[]", storage.redact(location)) and not storage.exists(location):
            root = re.split(r"[*?\[]", location)[0].rpartition("/")[0]
            pattern = re.compile(glob_translate(location[len(root) + 1 :]))
            self._search(root, [name for name in _files_under(root) if pattern.match(name) or name.endswith(SUMMARY)])
        elif not name.endswith(_MOSAICS) and storage.is_folder(location):
            self._search(location, _files_under(location))
        elif "." in name or storage.exists(location):
            self._listed([location], value.folder, {})
        else:
            value.fail(f"{location} does not exist")

    def _listed(self, images: list[str], folder: str, own: dict[str, Value]) -> None:
        path = storage.redact(images[0])
        relative = path.removeprefix(f"{folder}/") if path.startswith(f"{folder}/") else "/".join(path.split("/")[-3:])
        self.flights.append(Found(tuple(images), relative, own))

    def _search(self, root: str, names: list[str]) -> None:
        if f"{root}/".startswith(f"{self.out}/"):
            return self.skipped.append((root, "it lies inside `out`"))
        present = set(names)
        results = tuple(
            name.removesuffix(SUMMARY)
            for name in names
            if name.endswith(f"/{SUMMARY}") and name.replace(SUMMARY, "classes.tif") in present
        )
        # Beside plot_c, plot_b is a plot and not a blue band.
        lettered = {match[1] for name in names if (match := re.fullmatch(r"(.*?)[\W_]+[c-f]\.\w+", name, re.I))}
        band_files: dict[str, list[str]] = {}
        for name in names:
            location, lower = f"{root}/{name}", name.lower()
            if location.startswith(f"{self.out}/") or name.startswith(results):
                if name.endswith("/classes.tif"):
                    self.skipped.append((location.rpartition("/")[0], "a result"))
            elif re.search(r"(^|/)(\.|__macosx)", lower) or lower.endswith((*_SIDECARS, SUMMARY)):
                continue
            elif not lower.endswith(_MOSAICS):
                self.skipped.append((location, "not a mosaic"))
            elif _ELEVATION.search(storage.name_of(lower)) and "ortho" not in storage.name_of(lower):
                self.skipped.append((location, "an elevation raster"))
            elif (stem := _band_stem(name)) is not None and stem not in lettered:
                band_files.setdefault(stem, []).append(name)
            else:
                self.flights.append(Found((location,), name, was_searched=True))
        for stem, group in band_files.items():
            if len(group) < 3:
                self.flights += [Found((f"{root}/{name}",), name) for name in group]
            else:
                self.flights.append(
                    Found(tuple(f"{root}/{name}" for name in group), f"{stem or storage.name_of(root)}.tif")
                )

    def _table(self, location: str) -> None:
        rows = read_table(
            location, lambda keys: bool(set(keys) & set(_IMAGE_COLUMNS)), "a column `image` for the mosaics' paths"
        )
        name, folder = storage.redact(location), location.rpartition("/")[0]
        columns = list(rows[0].cells) if rows else []
        image = next((key for key in _IMAGE_COLUMNS if key in columns), "")
        if unused := [key for key in columns if key not in (*self.keys, *self.table_keys, image)]:
            if "rate" not in columns and any(re.match("rate_(l|kg|gal)_", key) for key in unused):
                raise GeoweedError(f"{name}: put the rate's unit in brackets, as in Rate (L/ha)")
            warn(f"{name}: the column {', '.join(map(repr, unused))} is no setting, and is not used")
        for line, cells, units in rows:
            place = f"{name}, line {line}"
            own = {
                key: Value(text, place, folder, key, units[key])
                for key, text in cells.items()
                if text and key not in unused
            }
            if image not in own:
                raise GeoweedError(f"{place}: there is no {image}")
            spray = {key: own.pop(key) for key in list(own) if key in self.table_keys and key not in self.keys}
            switch = own.get("prescription")
            if (spray or switch) and not (switch and switch.is_off):
                own["prescription"] = Value(spray, place, folder, "prescription")
            self._listed([own.pop(image).path()], folder, own)

    def _stac_item(self, item: dict[str, Any], href: str) -> None:
        assets = [
            asset
            for asset in item.get("assets", {}).values()
            if storage.name_of(asset["href"]).lower().endswith(_MOSAICS)
            and not _ELEVATION.search(storage.name_of(asset["href"]).lower())
            and not {"thumbnail", "overview", "elevation"} & set(asset.get("roles", []))
        ]
        if not assets:
            return self.skipped.append((href, "a STAC item with no mosaic"))
        best = [asset for asset in assets if "visual" in asset.get("roles", [])][:1] or assets
        best = best if all(name_in_file_name(storage.name_of(asset["href"])) for asset in best) else best[:1]
        properties = item.get("properties", {})
        own = {
            "id": item["id"],
            "date": properties.get("datetime") or properties.get("start_datetime"),
            "field": properties.get("geoweed:field"),
        }
        values = {key: Value(text, storage.redact(href), "", key) for key, text in own.items() if text}
        self.flights.append(Found(tuple(_resolved(asset["href"], href) for asset in best), item["id"], values))


def _files_under(folder: str, entered: set[Path] | None = None) -> list[str]:
    """Also behind links to folders, unless those lead into or above one that is searched anyway."""
    names, entered = [], entered or set()
    entered.add(Path(folder).resolve())
    for name in storage.files_under(folder):
        if not (location := Path(folder, name)).is_dir():
            names.append(name)
            continue
        target = location.resolve()
        if not any(target.is_relative_to(own) or own.is_relative_to(target) for own in entered):
            names += [f"{name}/{inner}" for inner in _files_under(str(location), entered)]
    return names


def _band_stem(path: str) -> str | None:
    """What the band files of one flight have in common."""
    start, band = split_file_name(storage.name_of(path))
    return (path.removesuffix(storage.name_of(path)) + start).rstrip("/") if band in SPECTRAL else None


def _stac_items(location: str, seen: set[str]) -> Iterator[tuple[dict[str, Any], str]]:
    seen.add(location)
    try:
        document = json.loads(storage.read_text(location))
        kind = document["type"]
        links = [
            _resolved(link["href"], location) for link in document.get("links", []) if link["rel"] in ("child", "item")
        ]
    except ValueError, LookupError, TypeError:
        raise GeoweedError(f"{storage.redact(location)} is not a STAC catalog, collection or item") from None
    for item in [document] if kind == "Feature" else document.get("features", []):
        yield item, location
    for link in links:
        if link not in seen:
            yield from _stac_items(link, seen)


def _resolved(href: str, document: str) -> str:
    if storage.is_url(href):
        return href
    path = href if href.startswith("/") else storage.joined(storage.redact(document).rpartition("/")[0], href)
    # STAC asks for encoded links, but pystac writes them as they are.
    return unquote(path) if "%" in href and not storage.exists(path) else path
