"""Where a mosaic's raw values come from. A source pickles as an address, never as an open handle."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from affine import Affine
from rasterio.enums import MaskFlags
lazy from dask.base import tokenize

from geoweed import storage
from geoweed.errors import GeoweedError
from geoweed.imagery import unpacked
from geoweed.imagery.bands import SPECTRAL, known_name, name_in_file_name
from geoweed.imagery.border import is_fill
from geoweed.imagery.grid import Grid, Window
from geoweed.imagery.rasters import open_raster
from geoweed.jit import Array

IMAGE_SUFFIXES = (".tif", ".tiff", ".vrt", ".jp2", ".png", ".jpg", ".jpeg")


@dataclass(frozen=True)
class Header:
    name: str
    grid: Grid
    dtype: str
    descriptions: tuple[str | None, ...]
    tags: tuple[str, ...]
    nodata: float | None
    block: tuple[int, int]
    """The rows and columns that are decoded together."""
    driver: str = ""

    @property
    def band_names(self) -> list[str]:
        """What the file itself calls each band."""
        return [known_name(text) or tag for text, tag in zip(self.descriptions, self.tags, strict=True)]


@dataclass(frozen=True)
class Source(ABC):
    header: Header

    @abstractmethod
    def read(self, window: Window, bands: Sequence[int]) -> tuple[Array, Array | None]:
        """(bands, y, x) values as stored, and the file's own mask of valid pixels if it has one."""

    @abstractmethod
    def version(self) -> list[str]:
        """Changes whenever the pixels may have."""

    @property
    def locations(self) -> list[str]:
        """What to open to get the same source again."""
        return []

    @property
    def files(self) -> list[str]:
        """Every file that the pixels come from."""
        return []

    def narrowed(self, window: Window) -> Source:
        """What to send to a worker that reads only this window."""
        return self


@dataclass(frozen=True)
class _Part:
    location: str
    window: Window
    packed_version: str | None
    """Set for a file that is unpacked before it is read."""


@dataclass(frozen=True)
class Files(Source):
    """One file, files side by side, one file a band, or both."""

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
            storage.redact(location), Grid.of(dataset), dataset.dtypes[0], dataset.descriptions, tags,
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


@dataclass(frozen=True)
class InMemory(Source):
    """A (band, y, x) NumPy or Dask array, with any chunks."""

    values: Any
    held: Window

    @classmethod
    def of(cls, array: Any) -> InMemory:
        """From a georeferenced `xarray.DataArray`."""
        import rioxarray

        if hasattr(array, "data_vars"):
            raise GeoweedError("a mosaic is a DataArray, not a Dataset: stack its bands with `.to_dataarray('band')`")
        try:
            y, x = array.rio.y_dim, array.rio.x_dim
        except rioxarray.exceptions.RioXarrayError:
            raise GeoweedError(f"the array needs dimensions y and x, and has {array.dims}") from None
        if array.ndim != 3:
            raise GeoweedError(f"the array needs three dimensions (band, y, x), and has {array.dims}")
        if not array.size:
            raise GeoweedError("the array is empty. If its y descends, so must a slice of y")
        crs, nodata, transform = array.rio.crs, array.rio.nodata, _transform_of(array, y, x)
        array = array.transpose(..., y, x)
        labels, long_name = array[array.dims[0]].values, array.attrs.get("long_name")
        if (
            labels.dtype.kind in "iu"
            and isinstance(long_name, tuple | list)
            and 0 < labels.min() <= labels.max() <= len(long_name)
        ):
            labels = np.array(long_name, object)[labels - 1]
        grid = Grid(array.shape[1], array.shape[2], Affine(*transform[:6]), crs.to_wkt() if crs else None)
        tags, block = ("undefined",) * len(labels), (array.chunks[1][0] if array.chunks else 1, 1)
        header = Header("the array", grid, array.dtype.name, tuple(map(str, labels)), tags, nodata, block)
        return cls(header, array.variable, grid.window)

    def read(self, window: Window, bands: Sequence[int]) -> tuple[Array, None]:
        piece = self.values[(list(bands), *window.within(self.held).slices)]
        return np.ascontiguousarray(piece.compute(scheduler="synchronous").values), None

    def version(self) -> list[str]:
        return [tokenize(self.values)]

    def narrowed(self, window: Window) -> InMemory:
        return replace(self, values=self.values[(..., *window.within(self.held).slices)], held=window)


def _transform_of(array: Any, y: str, x: str) -> Affine:
    """By its coordinates, since cutting or thinning an array leaves the stored transform as it was."""
    stored, (height, width) = array.rio.transform(), array.rio.shape
    if min(height, width) < 2:
        return stored
    for name in {y, x, "xc", "yc"} & set(array.coords):
        _check_even(array[name])
    if stored.b == stored.d == 0 or not {"xc", "yc"} <= set(array.coords):
        found = array.rio.transform(recalc=x in array.coords)
    else:
        corners = [array[name].isel({y: [0, -1], x: [0, -1]}).transpose(y, x).values for name in ("xc", "yc")]
        steps = [
            ((at[0, 1] - at[0, 0]) / (width - 1), (at[1, 0] - at[0, 0]) / (height - 1), at[0, 0]) for at in corners
        ]
        found = Affine(*steps[0], *steps[1]) @ Affine.translation(-0.5, -0.5)
    # Coordinates give back an unchanged transform only to rounding.
    return stored if (~stored @ found).almost_equals(Affine.identity(), 1e-3) else found


def _check_even(coordinate: Any) -> None:
    for dimension in coordinate.dims:
        values = coordinate.isel({other: 0 for other in coordinate.dims if other != dimension}).values.astype(float)
        even, step = np.linspace(values[0], values[-1], len(values), retstep=True)
        if np.abs(values - even).max() > abs(step) / 4 + 1e-8:
            raise GeoweedError(
                f"the array's {coordinate.name} is not evenly spaced, so its pixels cannot be placed: mask rows and "
                "columns instead of dropping them, and keep coordinates as float64"
            )


def open_source(image: Any) -> Source:
    """From a `DataArray`, or one or several paths."""
    if hasattr(image, "dims"):
        return InMemory.of(image)
    given = image if isinstance(image, list | tuple) else [image]
    if not given or not all(isinstance(location, str | os.PathLike) for location in given):
        raise GeoweedError("a mosaic is a path or URL, a list of them, or a georeferenced xarray.DataArray")
    return Files.open(given)
