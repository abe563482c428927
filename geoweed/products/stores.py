"""Zarr stores that open georeferenced in xarray and in GDAL: format 2, consolidated, with CF and GDAL attributes."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numcodecs
import numpy as np
import pyproj

from geoweed import storage
from geoweed.classes import ClassInfo
from geoweed.imagery.grid import Grid, Window
from geoweed.jit import Array
from geoweed.method.prediction import CERTAIN, NO_PROBABILITY

_CODEC = numcodecs.Zstd(level=1)
GRID_MAPPING = "spatial_ref"


def compress(data: Any) -> bytes:
    return bytes(_CODEC.encode(data))


def decompress(data: bytes) -> bytes:
    return bytes(_CODEC.decode(data))


@dataclass(frozen=True)
class Variable:
    """An array's description. Its chunks are written one by one, by whichever task has them."""

    name: str
    dims: tuple[str, ...]
    shape: tuple[int, ...]
    chunks: tuple[int, ...]
    dtype: str
    fill: float | None = None
    attrs: Mapping[str, Any] = field(default_factory=dict)

    def key(self, window: Window | None = None) -> str:
        index = [window.top // self.chunks[-2], window.left // self.chunks[-1]] if window else []
        return f"{self.name}/" + (".".join(map(str, [0] * (len(self.shape) - len(index)) + index)) or "0")

    def encode(self, values: Array) -> bytes:
        """One chunk. Those at the far edges are stored whole."""
        if values.shape != self.chunks:
            whole = np.full(self.chunks, self.fill or 0, self.dtype)
            whole[tuple(map(slice, values.shape))] = values
            values = whole
        return compress(np.ascontiguousarray(values, self.dtype).reshape(-1).view(np.uint8))

    def decode(self, data: bytes) -> Array:
        return np.frombuffer(decompress(data), self.dtype).reshape(self.chunks)

    def read(self, store: str, window: Window, every_chunk: bool = False) -> Array:
        """A window of the ground. Unless `every_chunk` is stored, those that are not have no imaged ground."""
        out, side = np.full((*self.shape[:-2], *window.shape), self.fill or 0, self.dtype), self.chunks[-1]
        for part in window.tiles(side):
            location = f"{store}/{self.key(part)}"
            if every_chunk or storage.exists(location):
                chunk = Window(part.top // side * side, part.left // side * side, 0, 0)
                values = self.decode(storage.read(location))
                out[(..., *part.within(window).slices)] = values[(..., *part.within(chunk).slices)]
        return out

    def metadata(self) -> dict[str, Any]:
        array = {
            "zarr_format": 2,
            "shape": self.shape,
            "chunks": self.chunks,
            "dtype": np.dtype(self.dtype).str,
            "compressor": {"id": "zstd", "level": _CODEC.level},
            "fill_value": self.fill if self.fill == self.fill else "NaN",
            "filters": None,
            "order": "C",
        }
        return {f"{self.name}/.zarray": array, f"{self.name}/.zattrs": {"_ARRAY_DIMENSIONS": self.dims, **self.attrs}}


def on_grid(
    name: str, grid: Grid, chunk: int, dtype: str, fill: float | None, attrs: Mapping[str, Any], species: int = 0
) -> Variable:
    placed = {"grid_mapping": GRID_MAPPING, "coordinates": GRID_MAPPING} | (
        {"_CRS": {"wkt": grid.crs}} if grid.crs else {}
    )
    lead = (species,) if species else ()
    dims = ("species",) * len(lead) + ("y", "x")
    return Variable(
        name, dims, (*lead, grid.height, grid.width), (*lead, chunk, chunk), dtype, fill, {**attrs, **placed}
    )


def pixel_variables(grid: Grid, chunk: int, classes: Sequence[ClassInfo]) -> tuple[Variable, Variable]:
    ordered = sorted(classes, key=lambda entry: entry.code)
    legend = {
        "long_name": "class",
        "nodata": 0,
        "flag_values": [entry.code for entry in ordered],
        "flag_meanings": " ".join(entry.name.replace(" ", "_") for entry in ordered),
    }
    probability = {"long_name": "probability that the pixel is weed", "units": "1", "scale_factor": 1 / CERTAIN}
    # With a fill value, xarray would turn the classes into floats.
    return (
        on_grid("classes", grid, chunk, "uint8", None, legend),
        on_grid("weed_probability", grid, chunk, "uint8", NO_PROBABILITY, probability),
    )


def coordinates(grid: Grid) -> dict[str, tuple[tuple[str, ...], Array, dict[str, Any]]]:
    """Dimensions, values and attributes. A rotated grid has only its transform."""
    crs = pyproj.CRS(grid.crs) if grid.crs else None
    mapping = crs.to_cf() | {"spatial_ref": grid.crs} if crs else {}
    mapping["GeoTransform"] = " ".join(map(repr, grid.transform.to_gdal()))
    found: dict[str, tuple[tuple[str, ...], Array, dict[str, Any]]] = {GRID_MAPPING: ((), np.array(0), mapping)}
    if not grid.is_rotated:
        described = {axis.get("axis"): axis for axis in crs.cs_to_cf()} if crs else {}
        centres = grid.xy(0, np.arange(grid.width) + 0.5)[0], grid.xy(np.arange(grid.height) + 0.5, 0)[1]
        for name, values in zip("xy", centres, strict=True):
            found[name] = (name,), values, described.get(name.upper(), {"axis": name.upper(), "units": "m"})
    return found


def write_metadata(
    store: storage.Location, grid: Grid, variables: Sequence[Variable], title: str, species: Sequence[str] = ()
) -> None:
    """Everything but the variables' own chunks."""
    documents: dict[str, Any] = {".zgroup": {"zarr_format": 2}, ".zattrs": {"Conventions": "CF-1.8", "title": title}}
    labels = {"species": (("species",), np.array(species), {"long_name": "weed species"})} if species else {}
    for name, (dims, values, attrs) in (coordinates(grid) | labels).items():
        variable = Variable(name, dims, values.shape, values.shape, values.dtype.str, attrs=attrs)
        storage.write(f"{store}/{variable.key()}", variable.encode(values))
        documents |= variable.metadata()
    for variable in variables:
        documents |= variable.metadata()
    write_documents(store, documents | {".zmetadata": {"zarr_consolidated_format": 1, "metadata": documents}})


def write_documents(store: storage.Location, documents: Mapping[str, Any]) -> None:
    for name, document in documents.items():
        storage.write(f"{store}/{name}", json.dumps(document, indent=1))
