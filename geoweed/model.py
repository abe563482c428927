"""A trained model, and its file: a ZIP of `model.json` and NumPy arrays. Nothing in it is code."""

import hashlib
import io
import json
import zipfile
import zlib
from dataclasses import dataclass, field, fields, is_dataclass
from functools import cached_property
from typing import Any

import numpy as np

from geoweed import storage
from geoweed.classes import ROLES, ClassInfo
from geoweed.classify.svm import Svm
from geoweed.errors import GeoweedError
from geoweed.features.colour import Palette
from geoweed.imagery.mosaic import Mosaic
from geoweed.imagery.view import View
from geoweed.method.doubt import Familiar
from geoweed.method.fallow import Fallow
from geoweed.method.pipeline import Pipeline
from geoweed.method.prediction import Method
from geoweed.method.vegetation import Gate

FORMAT, VERSION = "geoweed-model", 1
MAX_BYTES = 1 << 30


@dataclass(frozen=True, eq=False)
class Model:
    """What `geoweed.train` returns, and `geoweed.map` takes."""

    classes: tuple[ClassInfo, ...]
    """In the order of their roles. The first is the bare ground."""
    bands: tuple[str, ...]
    levels: tuple[float, ...] = field(repr=False)
    """Where a mosaic's typical brightness is put in each band, out of 255."""
    pixel_m: float
    method: Method = field(repr=False)
    accuracy: dict[str, Any] | None = field(default=None, repr=False)
    """Scores on labels that a second fit did not see."""

    def view(self, mosaic: Mosaic, exposure: float) -> View:
        return View(mosaic, self.bands, tuple(level / exposure for level in self.levels), self.pixel_m)

    @cached_property
    def hash(self) -> str:
        return digest(self)

    def save(self, location: storage.Location, overwrite: bool = False) -> None:
        save(self, location, overwrite)

    def check(self) -> bool:
        roles = [ROLES.index(entry.role) for entry in self.classes]
        return (
            roles == sorted(roles)
            and len(self.levels) == len(self.bands)
            and self.pixel_m > 0
            and self.method.check(len(self.bands), len(self.classes))
        )


_KINDS = {kind.__name__: kind for kind in (Model, ClassInfo, Pipeline, Palette, Gate, Svm, Familiar, Fallow)}


def load_model(location: storage.Location | Model) -> Model:
    """Read a model file from a path or URL."""
    model = location if isinstance(location, Model) else load(location)
    if not isinstance(model, Model):
        raise GeoweedError(f"{storage.redact(str(location))} is a species model: pass it with --species")
    return model


def load_species_model(location: Any) -> Any:
    """Read a few-shot model file, as `geoweed chips train` writes."""
    model = location if is_dataclass(location) else load(location)
    if isinstance(model, Model):
        raise GeoweedError(f"{storage.redact(str(location))} is a mapping model: a species model comes from `geoweed chips train`")
    return model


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


def digest(model: Any) -> str:
    return hashlib.sha256(b"".join(_members(model).values())).hexdigest()


def save(model: Any, location: storage.Location, overwrite: bool) -> None:
    storage.refuse_existing(location, overwrite)
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, data in _members(model).items():
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    storage.write(location, buffer.getvalue())


def load(location: storage.Location) -> Any:
    name = storage.redact(location)
    if (storage.info(location) or {}).get("size", 0) > MAX_BYTES:
        raise GeoweedError(f"{name} is not a geoweed model: it is over the limit of 1 GiB")

    def decode(value: Any) -> Any:
        if isinstance(value, list):
            return tuple(map(decode, value))
        if not isinstance(value, dict):
            return value
        if "kind" in value:
            return _KINDS[value.pop("kind")](**{key: decode(part) for key, part in value.items()})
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
            model = decode(description["model"])
        if not model.check():
            raise ValueError("its arrays do not fit each other")
    except (zipfile.BadZipFile, zlib.error, EOFError, LookupError, TypeError, ValueError, AttributeError, RuntimeError) as error:
        raise GeoweedError(f"{name} is damaged or is not a geoweed model ({error})") from None
    return model
