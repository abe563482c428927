"""A mosaic in files: one, tiles side by side, one a band, or both."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from rasterio.enums import MaskFlags

from geoweed import storage
from geoweed.errors import GeoweedError
from geoweed.imagery import unpacked
from geoweed.imagery.bands import SPECTRAL, known_name, name_in_file_name
from geoweed.imagery.border import is_fill
from geoweed.imagery.grid import Window
from geoweed.imagery.rasters import grid_of, open_raster
from geoweed.imagery.sources import Header, Source
from geoweed.jit import Array

IMAGE_SUFFIXES = (".tif", ".tiff", ".vrt", ".jp2", ".png", ".jpg", ".jpeg")


@dataclass(frozen=True)
class _Part:
    location: str
    window: Window
    packed_version: str | None
    """Set for a file that is unpacked before it is read."""


@dataclass(frozen=True)
class Files(Source):
    layers: tuple[tuple[_Part, ...], ...]
    given: tuple[str, ...]

    @classmethod
    def open(cls, given: Sequence[storage.Location]) -> Files:
        addresses = [storage.absolute(location) for location in given]
        locations = [location for address in addresses for location in _expand(address)]
        headers = [_header(location) for location in locations]
        first = headers[0]
        windows = [_place(header, first) for header in headers]
        whole = Window(*np.min(windows, 0)[:2].tolist(), *np.max(windows, 0)[2:].tolist())
        # A folder of many pictures has small ones, and they would push each other out.
        is_packed = (
            first.driver in unpacked.DRIVERS
            and len(locations) <= unpacked.MOST_FILES
            and first.grid.height * first.grid.width > unpacked.FROM_PX
        )
        parts = [
            _Part(location, window.within(whole), storage.version_of(location) if is_packed else None)
            for location, window in zip(locations, windows, strict=True)
        ]
        header = replace(first, name=storage.redact(addresses[0]), grid=first.grid.cut(whole))
        named = {*map(known_name, first.descriptions)} & {*SPECTRAL}
        if len(first.tags) > 2 or len(named) > 1 or len(parts) == 1:
            return cls(header, (_side_by_side(parts),), tuple(addresses))
        layers: dict[str, list[_Part]] = {}
        are_numbered = all(re.search(r"(?<![a-z])b\d\d?\.\w+$", own.name, re.I) for own in headers)
        for part, own in zip(parts, headers, strict=True):
            band = (
                (None if are_numbered else name_in_file_name(storage.name_of(own.name)))
                or own.descriptions[0]
                or own.name
            )
            layers.setdefault(band, []).append(part)
        if locations != addresses:
            layers = dict(sorted(layers.items(), key=lambda layer: _by_number(layer[1][0].location)))
        header = replace(header, descriptions=tuple(layers), tags=("undefined",) * len(layers))
        return cls(header, tuple(map(_side_by_side, layers.values())), tuple(addresses))

    def read(self, window: Window, bands: Sequence[int]) -> tuple[Array, Array | None]:
        if len(self.layers) == 1:
            return self._read_layer(self.layers[0], window, bands)
        planes, masks = zip(*(self._read_layer(self.layers[band], window, [0]) for band in bands), strict=True)
        declared = [mask for mask in masks if mask is not None]
        return np.concatenate(planes), np.logical_and.reduce(declared) if declared else None

    def _read_layer(self, parts: tuple[_Part, ...], window: Window, bands: Sequence[int]) -> tuple[Array, Array | None]:
        if len(parts) == 1 and parts[0].window.overlap(window) == window:
            return _read(parts[0], window, bands, alone=len(self.layers) == 1)
        values, valid = np.zeros((len(bands), *window.shape), self.header.dtype), np.zeros(window.shape, bool)
        for part in parts:
            shared = part.window.overlap(window)
            if not shared.empty:
                piece, mask = _read(part, shared, bands, alone=False)
                at, wanted = shared.within(window).slices, np.ones(shared.shape, bool) if mask is None else mask
                if valid[at].any():
                    # A tile's undeclared border must not cover the ground of another. Alpha may follow the colours.
                    wanted &= ~valid[at] | is_fill(values[(slice(3), *at)], slack=2) | ~is_fill(piece[:3])
                np.copyto(values[(..., *at)], piece, where=wanted)
                valid[at] |= wanted
        return values, valid

    def version(self) -> list[str]:
        return [storage.version_of(location) for location in self.files]

    @property
    def files(self) -> list[str]:
        files = [part.location for layer in self.layers for part in layer]
        for location in list(files):
            with open_raster(location) as dataset:
                # A VRT's own file stays the same when the files behind it change.
                if dataset.driver == "VRT" and not storage.is_url(location):
                    files += [name for name in dataset.files[1:] if storage.exists(name)]
        return files

    @property
    def locations(self) -> list[str]:
        return list(self.given)


def _by_number(name: str) -> str:
    """A key that puts band10 after band9."""
    return re.sub(r"\d+", lambda number: number[0].zfill(12), name)


def _side_by_side(parts: Sequence[_Part]) -> tuple[_Part, ...]:
    corners: dict[tuple[int, ...], _Part] = {}
    for part in parts:
        if (other := corners.setdefault(part.window[:2], part)) is not part:
            names = " and ".join(storage.redact(own.location) for own in (part, other))
            raise GeoweedError(f"{names} lie on the same ground: map each of them on its own")
    return tuple(parts)


def _expand(address: str) -> list[str]:
    if address.startswith("http") or not storage.is_folder(address):
        return [address]
    names = storage.files_under(address, depth=1)
    images = [name for name in names if name.lower().endswith(IMAGE_SUFFIXES) and not name.startswith(".")]
    rasters = [name for name in images if name.lower().endswith((".tif", ".tiff"))] or images
    if not rasters:
        raise GeoweedError(f"{storage.redact(address)} is a folder with no images in it")
    return [f"{address}/{name}" for name in rasters]


def _header(location: str) -> Header:
    with open_raster(location) as dataset:
        if not dataset.count or dataset.dtypes[0].startswith("complex"):
            raise GeoweedError(f"{storage.redact(location)} holds no image bands")
        tags = tuple(tag.name for tag in dataset.colorinterp)
        return Header(
            storage.redact(location), grid_of(dataset, location), dataset.dtypes[0], dataset.descriptions, tags,
            dataset.nodata, dataset.block_shapes[0], dataset.driver,
        )  # fmt: skip


def _place(header: Header, first: Header) -> Window:
    """Where a file lies on the first one's grid."""
    grid = header.grid
    if header is first:
        return grid.window
    names = zip(header.band_names, first.band_names, strict=False)
    is_reordered = len(first.tags) > 1 and any(len({*pair} & {*SPECTRAL}) > 1 for pair in names)
    if (len(header.tags), header.dtype) != (len(first.tags), first.dtype) or is_reordered:
        raise GeoweedError(f"{header.name} and {first.name} have different bands, so they are not parts of one mosaic")
    corners = np.column_stack(first.grid.row_column(*grid.corners().T))
    top, left = np.rint(corners[0]).astype(int).tolist()
    window = Window(top, left, top + grid.height, left + grid.width)
    expected = [(top, left), (top, window.right), (window.bottom, window.right), (window.bottom, left)]
    if grid.crs != first.grid.crs or np.abs(corners - expected).max() > 0.25:
        raise GeoweedError(f"{header.name} and {first.name} are on different pixel grids: merge them with gdalwarp")
    return window


def _read(part: _Part, window: Window, bands: Sequence[int], alone: bool) -> tuple[Array, Array | None]:
    spans = window.within(part.window).spans
    plain = unpacked.unpacked(part.location, part.packed_version) if part.packed_version else None
    with open_raster(plain.path if plain else part.location) as dataset:
        values = dataset.read([band + 1 for band in bands], window=spans)
        flags, mask = dataset.mask_flag_enums[0], None
        # `Mosaic` applies alpha and nodata to the values that are in hand. GDAL would decode them a second time.
        if flags == [MaskFlags.per_dataset] or (flags != [MaskFlags.all_valid] and (dataset.count == 2 or not alone)):
            mask = dataset.dataset_mask(window=spans) > 0
        if _stacks_files(dataset):
            nodata = np.array(dataset.nodatavals, np.result_type(values.dtype, np.float32))[list(bands), None, None]
            return values, (values != nodata).all(axis=0) & (True if mask is None else mask)
    return values, mask


def _stacks_files(dataset: Any) -> bool:
    """Whether it is a VRT of one file a band, with nodata. Each file has its own border."""
    if dataset.driver != "VRT" or dataset.count < 3 or all(value is None for value in dataset.nodatavals):
        return False
    return all("<SourceBand>1<" in dataset.tags(band, "vrt_sources").get("source_0", "") for band in dataset.indexes)
