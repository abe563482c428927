"""Putting a result in its folder safely, with no lock and no rename.

Work is staged in a hidden folder named for the run's fingerprint, so old and new tiles never mix. Publishing
removes `summary.json`, copies, and writes it last. It can be cut off anywhere and repeated.
"""

import json
from collections.abc import Sequence
from typing import Any

from geoweed import model_file, storage
from geoweed.errors import GeoweedError
from geoweed.products import styles

FORMAT, VERSION = "geoweed-result", 1
SUMMARY = "summary.json"
STORES = ("pixels.zarr", "weeds.zarr")
FILES = (
    "classes.tif", "classes.tif.aux.xml", "density.tif", "species.tif", "species.tif.aux.xml", "plants.gpkg",
    "preview.png", "pictures/field.jpg", "pictures/weeds.png", "pictures/plants.jpg",
)  # fmt: skip
MODEL = "model.gwm"
OPTIONAL_FILES = (MODEL, "rows.gpkg")

_WORK = ".geoweed-work"
_CLAIM = ".geoweed"
"""Marks the folder as geoweed's, and holds the fingerprint of the run that last began to publish in it."""
_STATISTICS = "density.tif.aux.xml"
"""GDAL leaves this beside the layer, and QGIS would stretch a new map to the old one's range."""
_STYLE = "density.qml"
_BATCH = 256


def staging(out: str, fingerprint: str) -> str:
    return f"{out}/{_WORK}/{fingerprint}"


def finished_summary(out: str) -> dict[str, Any] | None:
    """The summary of the whole result in a folder, if there is one."""
    if not storage.exists(f"{out}/{SUMMARY}"):
        return None
    try:
        summary = json.loads(storage.read(f"{out}/{SUMMARY}"))
    except ValueError:
        return None
    return summary if isinstance(summary, dict) and summary.get("format") == FORMAT else None


def is_ours(out: str) -> bool:
    """Whether a run, finished or not, has used this folder."""
    return any(storage.exists(f"{out}/{name}") for name in (SUMMARY, _CLAIM, _WORK))


def check_folder(out: str, overwrite: bool) -> None:
    """Refuse to touch a whole result unasked, or files that geoweed did not write at all."""
    if (storage.info(out) or {}).get("type") == "file":
        raise GeoweedError(f"{storage.redact(out)} is a file: name a folder for the result")
    summary = finished_summary(out)
    if summary and not overwrite:
        raise GeoweedError(f"{storage.redact(out)} already holds a result: pass --overwrite to replace it")
    ours = {*FILES, *STORES, SUMMARY} if summary or storage.exists(f"{out}/{_CLAIM}") else set()
    for name in (SUMMARY, *FILES, *STORES):
        if name not in ours and storage.exists(f"{out}/{name}"):
            raise GeoweedError(
                f"{storage.redact(out)} has a {name} that geoweed did not write: move it, or name another folder"
            )


def check_optional(out: str, names: Sequence[str]) -> None:
    """A user's own `model.gwm` may well lie in the folder."""
    for name in set(names) - _optional_files(out):
        if storage.exists(f"{out}/{name}"):
            raise GeoweedError(
                f"{storage.redact(out)} has a {name} that is not part of a result: move it, or name another folder"
            )


def _claim(out: str) -> dict[str, Any]:
    return dict(json.loads(storage.read(f"{out}/{_CLAIM}"))) if storage.exists(f"{out}/{_CLAIM}") else {}


def _optional_files(out: str) -> set[str]:
    return {*_claim(out).get("files", []), *(finished_summary(out) or {}).get("files", [])} & {*OPTIONAL_FILES}


def _is_spent(model: str, old: dict[str, Any] | None, new: dict[str, Any]) -> bool:
    """Whether a file is still the model that the old result learnt, and the new result was not made with it."""
    found = storage.exists(model) and model_file.hash_of(model)
    return old is not None and found == old["model"]["hash"] != new["model"]["hash"]


def publish(out: str, work: str, sources: dict[str, str], summary: dict[str, Any], overwrite: bool) -> None:
    """Copy each staged file to its name in the result. `work` is removed afterwards."""
    fingerprint, old = summary["fingerprint"], finished_summary(out)
    text = json.dumps(summary, indent=1, ensure_ascii=False)
    if old and not overwrite:
        if old["fingerprint"] != fingerprint:
            check_folder(out, overwrite)
        return storage.remove(work)
    stale = _optional_files(out) - set(sources)
    if MODEL in stale and not _is_spent(f"{out}/{MODEL}", old, summary):
        stale.remove(MODEL)

    def claim(owner: str | None, files: set[str]) -> None:
        storage.write(f"{out}/{_CLAIM}", json.dumps({"run": owner, "files": sorted(files & {*OPTIONAL_FILES})}))

    def still_ours() -> None:
        # Some of this run's files may have landed on the other's, so neither may call the folder whole.
        if _claim(out).get("run") != fingerprint:
            claim(None, stale | set(sources))
            storage.remove(f"{out}/{SUMMARY}")
            raise GeoweedError(
                f"another run with other settings was writing {storage.redact(out)} at the same time: run again"
            )

    claim(fingerprint, stale | set(sources))
    storage.remove(f"{out}/{SUMMARY}")
    stored = {f"{store}/{name}" for store in STORES for name in storage.files_under(f"{out}/{store}")}
    for name in (stored | stale | {_STATISTICS}) - set(sources):
        if not name.endswith(storage.DRAFT_SUFFIX):
            storage.remove(f"{out}/{name}")
    names = list(sources)
    for start in range(0, len(names), _BATCH):
        try:
            storage.copy_all({f"{out}/{name}": sources[name] for name in names[start : start + _BATCH]})
        finally:
            still_ours()
    # One that is there may be the user's own.
    if not storage.exists(f"{out}/{_STYLE}"):
        storage.write(f"{out}/{_STYLE}", styles.weed_cover())
    storage.write(f"{out}/{SUMMARY}", text)
    still_ours()
    if stale:
        claim(fingerprint, set(sources))
    storage.remove(f"{out}/{_WORK}")
