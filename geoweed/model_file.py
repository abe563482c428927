"""The `.gwm` file: a ZIP of `model.json` and NumPy arrays. Nothing in it is code."""

import hashlib
import io
import json
import zipfile
import zlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import fields, is_dataclass
from functools import cached_property
from typing import Any, cast

import numpy as np

from geoweed import storage
from geoweed.errors import GeoweedError

FORMAT, VERSION = "geoweed-model", 4
MAX_BYTES = 1 << 30
_MADE_BY = {"Model": "geoweed train", "SpeciesModel": "geoweed chips train", "Describer": "geoweed chips finetune"}


class WrongKindError(GeoweedError):
    """A whole model file, but for another job."""


class Stored:
    """A dataclass that has a file of its own."""

    @cached_property
    def hash(self) -> str:
        return _digest(_members(self).values())

    def save(self, location: storage.Location, overwrite: bool = False) -> None:
        check_replaceable(location, overwrite)
        with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
            for name, data in _members(self).items():
                archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
        storage.write(location, buffer.getvalue())


def hash_of(location: storage.Location) -> str | None:
    """That of the model in a file, if it holds one."""
    with suppress(zipfile.BadZipFile, zlib.error), zipfile.ZipFile(io.BytesIO(storage.read(location))) as archive:
        return _digest_of(archive)
    return None


def _digest_of(archive: zipfile.ZipFile) -> str:
    return _digest(map(archive.read, archive.namelist()))


def _digest(members: Iterable[bytes]) -> str:
    return hashlib.sha256(b"".join(members)).hexdigest()


def _members(model: Any) -> dict[str, bytes]:
    members: dict[str, bytes] = {}

    def encode(value: Any, path: str) -> Any:
        if isinstance(value, np.ndarray):
            np.save(buffer := io.BytesIO(), np.ascontiguousarray(value), allow_pickle=False)
            members[f"{path}.npy"] = buffer.getvalue()
            return {"array": f"{path}.npy"}
        if is_dataclass(value):
            parts = {part.name: encode(getattr(value, part.name), f"{path}/{part.name}") for part in fields(value)}
            return {"kind": type(value).__name__} | parts
        if isinstance(value, tuple):
            return [encode(item, f"{path}/{index}") for index, item in enumerate(value)]
        return {"plain": value} if isinstance(value, dict) else value

    description = {"format": FORMAT, "version": VERSION, "model": encode(model, "arrays")}
    return {"model.json": json.dumps(description, indent=1).encode()} | members


def check_replaceable(location: storage.Location, overwrite: bool) -> None:
    storage.refuse_existing(location, overwrite)
    if storage.exists(location) and not storage.name_of(location).lower().endswith(".gwm"):
        raise GeoweedError(f"{storage.redact(location)} is not a .gwm file, so a model never replaces it")


def load[T](
    location: storage.Location, kind: type[T], parts: Sequence[type], upgrade: Callable[[Any, int], Any] | None = None
) -> T:
    """Only `kind` and the dataclasses in `parts` are ever built. `upgrade` is given the model and its version."""
    name, kinds = storage.redact(location), {known.__name__: known for known in (kind, *parts)}
    if (storage.info(location) or {}).get("size", 0) > MAX_BYTES:
        raise GeoweedError(f"{name} is not a geoweed model: it is over the limit of 1 GiB")

    def decode(value: Any) -> Any:
        if isinstance(value, list):
            return tuple(map(decode, value))
        if not isinstance(value, dict):
            return value
        if "kind" in value:
            return kinds[value.pop("kind")](**{key: decode(part) for key, part in value.items()})
        if "plain" in value:
            return value["plain"]
        array = np.load(io.BytesIO(archive.read(value["array"])), allow_pickle=False)
        if not np.isfinite(array).all():
            raise ValueError("it holds values that are not numbers")
        return array

    try:
        with zipfile.ZipFile(io.BytesIO(storage.read(location))) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise ValueError("it unpacks to over 1 GiB")
            description = json.loads(archive.read("model.json"))
            if description["format"] == FORMAT and description["version"] > VERSION:
                raise GeoweedError(f"{name} is in model format {description['version']}: upgrade geoweed to read it")
            if (found := description["model"]["kind"]) != kind.__name__:
                raise WrongKindError(
                    f"{name} comes from `{_MADE_BY[found]}`, but a file from `{_MADE_BY[kind.__name__]}` is needed here"
                )
            model = decode(description["model"])
            digest = _digest_of(archive)
        if upgrade:
            model = upgrade(model, description["version"])
        # Results name their model by this, so an upgrade must not change it.
        vars(model)["hash"] = digest
        if not model.check():
            raise ValueError("its arrays do not fit each other")
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        LookupError,
        TypeError,
        ValueError,
        AttributeError,
        RuntimeError,
    ) as error:
        raise GeoweedError(f"{name} is damaged or is not a geoweed model ({error})") from None
    return cast(T, model)
