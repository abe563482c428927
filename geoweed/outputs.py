"""Writing a set of files into a folder that may hold the user's own.

A hidden list keeps the checksum of each file that geoweed wrote. Only a file that still matches is ever replaced.
"""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from geoweed import storage
from geoweed.errors import GeoweedError

_LIST = ".geoweed-files.json"
_SOLE_USE = ("taskdata/",)
"""Folders that a terminal reads as a whole, so that no two sets of files can share one."""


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
            raise GeoweedError(f"{storage.redact(location)} already exists: pass --overwrite to replace it")

    def is_untouched(self, name: str) -> bool:
        return _matches(f"{self.out}/{name}", self._before.get(name, {}).get("sha256", []))

    def send(self, replaces: Sequence[str]) -> None:
        """Old files of the same groups, or of the kinds in `replaces`, are removed: they would mislead."""
        groups = set(self._groups.values())
        stale = [
            name
            for name, entry in self._before.items()
            if name not in self._groups and (entry["group"] in groups or entry["group"].split()[0] in replaces)
        ]
        shared = [prefix for prefix in _SOLE_USE if any(name.lower().startswith(prefix) for name in self._groups)]
        neighbours = (
            [name for name in storage.files_under(self.out, depth=2) if name.lower().startswith(tuple(shared))]
            if shared
            else []
        )
        for name in (*neighbours, *self._groups, *stale):
            self.check(name)
        written: dict[str, Any] = {
            name: {"group": group, "source": self.source, "sha256": [_sha256(self.folder / name)]}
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


def made_from_other(out: str, source: str) -> list[str]:
    """The files in a folder that are still as geoweed made them from another source."""
    return [
        name
        for name, entry in _listed(out).items()
        if entry.get("source") not in (None, source)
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
