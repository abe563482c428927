"""A mosaic in a user's own xarray."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from affine import Affine
lazy import distributed
lazy from dask.base import tokenize

from geoweed.errors import GeoweedError
from geoweed.imagery.bands import known_name
from geoweed.imagery.grid import Grid, Window
from geoweed.imagery.sources import Header, Source
from geoweed.jit import Array

_SMALL_BYTES = 256 << 20


@dataclass(frozen=True)
class InMemory(Source):
    """A (band, y, x) NumPy or Dask array, with any chunks."""

    values: Any
    held: Window
    was_masked: bool

    @classmethod
    def of(cls, array: Any) -> InMemory:
        """From a georeferenced `xarray.DataArray`, or a Dataset of bands."""
        import rioxarray

        if hasattr(array, "data_vars"):
            array = _stacked(array)
        if "distributed" in sys.modules and distributed.futures_of(array):
            raise GeoweedError("the array is persisted on a cluster: pass it as it was before `.persist()`")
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
        if was_masked := _was_masked(array):
            nodata = array.rio.encoded_nodata
        if crs is None and transform.e > 0 and transform.a % 1 == 0:
            transform = Affine.identity()  # A cut of an image with no georeference.
        grid = Grid(array.shape[1], array.shape[2], Affine(*transform[:6]), crs.to_wkt() if crs else None)
        tags, block = ("undefined",) * len(array), (array.chunks[1][0] if array.chunks else 1, 1)
        header = Header("the array", grid, array.dtype.name, _descriptions(array), tags, nodata, block)
        return cls(header, array.variable, grid.window, was_masked)

    def read(self, window: Window, bands: Sequence[int]) -> tuple[Array, None]:
        piece = self._at_hand[(list(bands), *window.within(self.held).slices)]
        values = np.ascontiguousarray(piece.compute(scheduler="synchronous").values)
        if self.was_masked:
            # rioxarray masks band by band, and a bright leaf reaches the file's nodata in one.
            values = np.where(np.isnan(values), values.dtype.type(self.header.nodata), values)
        return values, None

    @cached_property
    def _at_hand(self) -> Any:
        """Each small window would compute its whole chunk again."""
        return self.values.compute(scheduler="synchronous") if self.values.nbytes <= _SMALL_BYTES else self.values

    def __reduce__(self) -> tuple[Any, ...]:
        return InMemory, (self.header, self.values, self.held, self.was_masked)

    def version(self) -> list[str]:
        return [tokenize(self.values)]

    def narrowed(self, window: Window) -> InMemory:
        return replace(self, values=self.values[(..., *window.within(self.held).slices)], held=window)


def _stacked(dataset: Any) -> Any:
    """From one variable a band. `to_dataarray` alone drops their names and nodata."""
    layers = {name: layer for name, layer in dataset.data_vars.items() if layer.ndim > 1}
    if not layers or any(layer.ndim > 2 for layer in layers.values()):
        raise GeoweedError("the Dataset needs one (y, x) variable for each band: else pass the one that is the mosaic")
    names = [name if known_name(str(name)) else layer.attrs.get("long_name", name) for name, layer in layers.items()]
    array, (first, *_) = dataset[list(layers)].to_dataarray("band").assign_coords(band=names), layers.values()
    array.attrs, array.encoding = (
        {key: value for key, value in first.attrs.items() if key != "long_name"},
        first.encoding,
    )
    return array


def _descriptions(array: Any) -> tuple[str | None, ...]:
    labels, long_name = array[array.dims[0]].values, array.attrs.get("long_name")
    if labels.dtype.kind in "iu" and len(set(labels)) < len(labels) and isinstance(long_name, str):
        # Band files were joined, and only the first one's name is left.
        return (None if known_name(long_name) == "red" else long_name, *[None] * (len(labels) - 1))
    if (
        labels.dtype.kind in "iu"
        and isinstance(long_name, tuple | list)
        and 0 < labels.min() <= labels.max() <= len(long_name)
    ):
        labels = np.array(long_name, object)[labels - 1]
    return tuple(map(str, labels))


def _was_masked(array: Any) -> bool:
    """Whether it holds a file's own integers, with NaN for its nodata."""
    stored = array.encoding
    return (
        array.dtype.kind == "f"
        and array.rio.encoded_nodata is not None
        and np.dtype(stored.get("dtype", float)).kind == "u"
        and (stored.get("scale_factor", 1), stored.get("add_offset", 0)) == (1, 0)
    )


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
