"""A mosaic in a user's own xarray."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from affine import Affine
lazy from dask.base import tokenize

from geoweed.errors import GeoweedError
from geoweed.imagery.grid import Grid, Window
from geoweed.imagery.sources import Header, Source
from geoweed.jit import Array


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
