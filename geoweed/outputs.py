"""Writing a set of files into a folder that may hold the user's own.

A hidden list keeps the checksum of each file that geoweed wrote. Only a file that still matches is ever replaced.
"""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import shapely

from geoweed import storage
from geoweed.classes import tidy
from geoweed.errors import GeoweedError, warn

_LIST = ".geoweed-files.json"
_SOLE_USE = ("taskdata/",)
"""Folders that a terminal reads as a whole, so that no two sets of files can share one."""


class Place(NamedTuple):
    """The field that files are for. A stick holds several, and their names may be alike or missing."""

    name: str
    outline: Any
    """In degrees."""
    is_drawn: bool
    """If not, the outline is only the mosaic's, and any field's files replace its own."""

    def to_json(self) -> dict[str, Any]:
        rough = shapely.simplify(self.outline, self.outline.length / 400)
        return {"name": self.name, "outline": shapely.to_wkt(rough, rounding_precision=7)}

    def is_other(self, entry: Mapping[str, Any]) -> bool:
        """Whether a listed file has another name, or other ground than a redrawn boundary would have."""
        if "field" not in entry:
            # In lists from before 0.10.0, an export's group is its format, display and field.
            kind, _, name = [*entry["group"].split(" ", 2), "", ""][:3]
            return kind != "prescription" and name != self.name
        if not (field := entry["field"]):
            return False
        own = shapely.make_valid(shapely.from_wkt(field["outline"]))
        shared = (own & shapely.make_valid(self.outline)).area
        return tidy(field["name"]) != tidy(self.name) or shared < min(own.area, self.outline.area) / 2


class Delivery:
    """Files are written under `folder`, in named groups, and go out together or not at all."""

    def __init__(self, out: storage.Location, folder: Path, overwrite: bool) -> None:
        self.out, self.folder, self._overwrite = storage.absolute(out), folder, overwrite
        if (storage.info(self.out) or {}).get("type") == "file":
            raise GeoweedError(f"{storage.redact(out)} is a file: name a folder")
        self._before = _listed(self.out)
        self._groups: dict[str, str] = {}
        self.source: str | None = None
        """What the files are made from."""
        self.place: Place | None = None

    def claim(self, group: str) -> list[str]:
        """Put the files written since the last claim into a group."""
        names = [name for name in storage.files_under(self.folder) if name not in self._groups]
        self._groups |= dict.fromkeys(names, group)
        return names

    def check(self, name: str) -> None:
        """Raise unless this file is absent, or is geoweed's own, unchanged, and may be replaced."""
        location = f"{self.out}/{name}"
        if not storage.exists(location):
            return
        if not self.is_untouched(name):
            raise GeoweedError(
                f"{storage.redact(location)} was edited, or is not geoweed's, so it is never replaced: move it, "
                "or name another folder"
            )
        if not self._overwrite:
            raise GeoweedError(
                f"{storage.redact(location)} is for {self._other_field([name])}: name another folder, or pass "
                "--overwrite to replace it"
                if self._is_other(name)
                else f"{storage.redact(location)} already exists: pass --overwrite to replace it"
            )

    def _is_other(self, name: str) -> bool:
        return self.place is not None and name in self._before and self.place.is_other(self._before[name])

    def _other_field(self, names: Sequence[str]) -> str:
        called = {(self._before[name].get("field") or {}).get("name", "") for name in names} - {""}
        return "another field" + f" ({', '.join(sorted(called))})" * bool(called)

    def is_untouched(self, name: str) -> bool:
        return _matches(f"{self.out}/{name}", self._before.get(name, {}).get("sha256", []))

    def send(self, replaces: Sequence[str]) -> None:
        """This field's old files of the same groups, or of the kinds in `replaces`, are removed: they would mislead.

        So is the rest of another field's group, once a file of it is replaced.
        """
        groups, others = set(self._groups.values()), set(filter(self._is_other, self._before))
        taken = [name for name in others if name in self._groups and storage.exists(f"{self.out}/{name}")]
        broken = [(self._before[name]["group"], self._before[name].get("field")) for name in taken]

        def is_stale(name: str, entry: Mapping[str, Any]) -> bool:
            if name in others:
                return (entry["group"], entry.get("field")) in broken
            return entry["group"] in groups or entry["group"].split()[0] in replaces

        stale = [name for name, entry in self._before.items() if name not in self._groups and is_stale(name, entry)]
        shared = [prefix for prefix in _SOLE_USE if any(name.lower().startswith(prefix) for name in self._groups)]
        neighbours = (
            [name for name in storage.files_under(self.out, depth=2) if name.lower().startswith(tuple(shared))]
            if shared
            else []
        )
        for name in (*neighbours, *self._groups, *stale):
            self.check(name)
        field = self.place.to_json() if self.place and self.place.is_drawn else None
        written: dict[str, Any] = {
            name: {"group": group, "source": self.source, "field": field, "sha256": [_sha256(self.folder / name)]}
            for name, group in self._groups.items()
        }
        # Both checksums are listed while the files change, so that a run that is cut off can be repeated.
        during = {
            name: entry | {"sha256": entry["sha256"] + self._before.get(name, {}).get("sha256", [])}
            for name, entry in written.items()
        }
        _list(self.out, self._before | during)
        for name in stale:
            storage.remove(f"{self.out}/{name}")
        for folder in {name.partition("/")[0] for name in stale if "/" in name}:
            if not storage.files_under(f"{self.out}/{folder}"):
                storage.remove(f"{self.out}/{folder}")
        storage.copy_all({f"{self.out}/{name}": self.folder / name for name in written})
        _list(self.out, {name: entry for name, entry in self._before.items() if name not in stale} | written)
        if taken:
            warn(f"{_folders(taken)} in {storage.redact(self.out)} had been for {self._other_field(taken)}.")
        kept = [name for name in others - {*stale, *written} if storage.exists(f"{self.out}/{name}")]
        if replaces and kept:
            warn(f"{storage.redact(self.out)} still has files for {self._other_field(kept)}, in {_folders(kept)}.")


def _folders(names: Sequence[str]) -> str:
    return ", ".join(sorted({name.partition("/")[0] for name in names}))


def _list(out: str, entries: Mapping[str, object]) -> None:
    storage.write(f"{out}/{_LIST}", json.dumps(entries, indent=1))


def _listed(out: str) -> dict[str, Any]:
    listed = f"{out}/{_LIST}"
    return dict(json.loads(storage.read(listed))) if storage.exists(listed) else {}


def _matches(location: str, checksums: Sequence[str]) -> bool:
    # An open QGIS keeps its edits in this file for a while.
    pending = (storage.info(f"{location}-wal") or {}).get("size", 0)
    return bool(checksums) and not pending and hashlib.sha256(storage.read(location)).hexdigest() in checksums


def relist(location: storage.Location, source: str) -> None:
    """Keep track of a listed file that geoweed has just written again on its own."""
    out, name = storage.split(location)
    if name in (entries := _listed(out)):
        entries[name] |= {"source": source, "sha256": [hashlib.sha256(storage.read(location)).hexdigest()]}
        _list(out, entries)


def made_from_other(out: str, source: str, place: Place) -> list[str]:
    """A field's files in a folder that are still as geoweed made them from another source."""
    return [
        name
        for name, entry in _listed(out).items()
        if entry.get("source") not in (None, source)
        and not place.is_other(entry)
        and storage.exists(f"{out}/{name}")
        and _matches(f"{out}/{name}", entry["sha256"])
    ]


def groups_in(out: str) -> dict[str, bool]:
    """The groups that geoweed has put in a folder, and whether each still has all its files."""
    present, whole = set(storage.files_under(out)), dict[str, bool]()
    for name, entry in _listed(out).items():
        whole[entry["group"]] = whole.get(entry["group"], True) and name in present
    return whole


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def delivery(out: storage.Location, overwrite: bool, replaces: Sequence[str] = ()) -> Iterator[Delivery]:
    with storage.scratch() as folder:
        files = Delivery(out, folder, overwrite)
        with storage.explained("write", folder):
            yield files
        files.send(replaces)
