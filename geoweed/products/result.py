"""A finished result folder, opened for reading."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import shapely
lazy import pyogrio
lazy import xarray as xr

from geoweed import storage, vectors
from geoweed.classes import ClassInfo
from geoweed.errors import GeoweedError
from geoweed.fields import Outline
from geoweed.imagery.grid import Grid, Window
from geoweed.jit import Array
from geoweed.products import cells, publish, stores


@dataclass(frozen=True, repr=False)
class Result:
    """What `geoweed.open_result` returns. Nothing but the summary is read until it is asked for."""

    location: str
    summary: dict[str, Any]

    def __repr__(self) -> str:
        return f"Result({storage.redact(self.location)!r})"

    @property
    def pixels(self) -> xr.Dataset:
        """`classes` and `weed_probability` on the mosaic's grid, lazily."""
        return self._open("pixels.zarr")

    @property
    def cells(self) -> xr.Dataset:
        """Cover, density and the other layers of the cells, lazily."""
        return self._open("weeds.zarr")

    @property
    def plants(self) -> Any:
        """Every weed plant, as a `geopandas.GeoDataFrame`."""
        with storage.local_copy(self.file("plants.gpkg")) as path:
            return pyogrio.read_dataframe(path)

    def _open(self, store: str) -> xr.Dataset:
        import rioxarray  # noqa: F401  (gives the dataset its `.rio`)

        with storage.explained("read", self.file(store)):
            dataset: xr.Dataset = xr.open_zarr(self.file(store), decode_coords="all")
        # These belong to this store, and would stop `to_netcdf` and `to_zarr`.
        for variable in dataset.variables.values():
            variable.attrs.pop("_CRS", None)
            for key in ("compressors", "filters", "serializer"):
                variable.encoding.pop(key, None)
        return dataset

    def file(self, name: str) -> str:
        return f"{self.location}/{name}"

    @cached_property
    def classes(self) -> tuple[ClassInfo, ...]:
        return tuple(ClassInfo(**entry) for entry in self.summary["classes"])

    @cached_property
    def grid(self) -> Grid:
        return Grid.from_json(self.summary["grid"])

    @cached_property
    def cell_grid(self) -> Grid:
        return self.grid.coarsened(*self.summary["cell_px"])

    @property
    def boundary(self) -> Outline | None:
        stored = self.summary["boundary"]
        return stored and Outline(shapely.from_wkt(stored["shape"]), self.grid.crs, stored["name"])

    def read_cells(self, name: str, window: Window | None = None) -> Array:
        """One (y, x) layer of the cells, without xarray."""
        variable = stores.on_grid(name, self.cell_grid, cells.CHUNK, "float32", float("nan"), {})
        return variable.read(self.file("weeds.zarr"), window or self.cell_grid.window, every_chunk=True)

    def cells_with(self, species: Sequence[str], least_px: float) -> Array:
        """(y, x) bool: the cells that have at least so many pixels of some weed classes."""
        found, cell_px = np.empty(self.cell_grid.window.shape, bool), np.prod(self.summary["cell_px"])
        for window in self.cell_grid.window.tiles(cells.CHUNK):
            share = self.read_cover(species, window) * self.read_cells("imaged_fraction", window)
            found[window.slices] = np.rint(share * cell_px) >= least_px
        return found

    def read_cover(self, species: Sequence[str], window: Window) -> Array:
        """(y, x): that of some weed classes together."""
        variable = stores.on_grid("species_cover", self.cell_grid, cells.CHUNK, "float32", np.nan, {}, len(self.weeds))
        cover = variable.read(self.file("weeds.zarr"), window, every_chunk=True)
        return np.asarray(cover[np.isin(self.weeds, species)].sum(0))

    @property
    def weeds(self) -> list[str]:
        """The weed classes in the order of `species_cover`, which need not be that of their codes."""
        return list(self.summary["areas_m2"]["species"])

    def read_plants(self, columns: list[str]) -> dict[str, Array]:
        with storage.local_copy(self.file("plants.gpkg")) as path:
            return vectors.read_columns(path, columns)


def open_result(location: storage.Location | Result) -> Result:
    """Open a result folder at a path or URL."""
    if isinstance(location, Result):
        # Its grid would misplace the newer files.
        if open_result(location.location).summary["fingerprint"] != location.summary["fingerprint"]:
            raise GeoweedError(f"{location} has been replaced since it was opened: open it again with open_result")
        return location
    if hasattr(location, "data_vars"):
        raise GeoweedError("a Dataset is not a finished result: pass what write_result returns for it")
    address = storage.absolute(location)
    summary = publish.finished_summary(address)
    if summary is None:
        reason = (
            f"it has no {publish.SUMMARY} from geoweed. If mapping was cut off, run it again"
            if storage.exists(address)
            else "no such folder"
        )
        raise GeoweedError(f"{storage.redact(location)} is not a finished result: {reason}")
    if summary["version"] > publish.VERSION:
        raise GeoweedError(
            f"{storage.redact(location)} is in result format {summary['version']}: upgrade geoweed to read it"
        )
    return Result(address, summary)
