"""Mosaics and their maps as lazy xarray objects. Each chunk is one task that reads its own window."""

import uuid
from collections.abc import Callable
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
import rioxarray  # noqa: F401  (gives the objects their `.rio`)
import xarray as xr

from geoweed.classes import FALLOW_CLASSES, ROW_CLASSES
from geoweed.errors import warn
from geoweed.imagery.grid import Grid, Window
from geoweed.imagery.mosaic import Mosaic
from geoweed.imagery.origins import remember
from geoweed.imagery.view import View
from geoweed.jit import Array
from geoweed.mapping import notes
from geoweed.mapping.flow import FALLOW, model_for
from geoweed.mapping.tile import CHUNK_PX, map_tile, tile_side
from geoweed.method.prediction import CERTAIN, NO_PROBABILITY
from geoweed.model import Model
from geoweed.products import stores

_MOSAIC_CHUNK_PX, _UNSURVEYED_TILE_PX = 2 * CHUNK_PX, 4 * CHUNK_PX


def mosaic_array(mosaic: Mosaic) -> xr.DataArray:
    """(band, y, x) in the file's own type, with `nodata` outside the imaged ground."""
    dtype = np.dtype(mosaic.source.header.dtype)
    nodata = np.nan if dtype.kind == "f" else 0
    data = _by_tiles(partial(_read, mosaic, nodata), mosaic.grid, _MOSAIC_CHUNK_PX, len(mosaic.bands), dtype)
    coords = stores.coordinates(mosaic.grid) | {"band": list(mosaic.bands)}
    if mosaic.grid.is_rotated:
        # As in rioxarray. A cut keeps the whole mosaic's transform, so only these tell where it lies.
        rows, columns = (da.arange(side, chunks=_MOSAIC_CHUNK_PX) + 0.5 for side in mosaic.grid.window.shape)
        x, y = mosaic.grid.transform @ (columns[None], rows[:, None])
        coords |= {"xc": (("y", "x"), x, {}), "yc": (("y", "x"), y, {})}
    array = xr.DataArray(data, coords, ("band", "y", "x"), "mosaic", {"nodata": nodata})
    array.encoding["grid_mapping"] = stores.GRID_MAPPING
    return remember(array, mosaic)


def _read(mosaic: Mosaic, nodata: float, window: Window) -> Array:
    values, valid = mosaic.read(window, mosaic.bands)
    return np.where(valid, values, values.dtype.type(nodata))


def map_dataset(mosaic: Mosaic, model: Model | str, tile_px: int | None) -> xr.Dataset:
    if isinstance(model, Model):
        mosaic.require(model.bands)
    classes = model.classes if isinstance(model, Model) else FALLOW_CLASSES if model == FALLOW else ROW_CLASSES
    side = tile_side(mosaic.grid, mosaic.source.header.dtype, model, tile_px) if isinstance(model, Model) else tile_px
    surveyed = dask.delayed(partial(_survey, mosaic, model), name="survey")()
    planes = _by_tiles(_map, mosaic.grid, side or _UNSURVEYED_TILE_PX, 3, np.dtype(np.uint8), surveyed)
    stored = stores.pixel_variables(mosaic.grid, CHUNK_PX, classes)
    probability = da.where(planes[1] == NO_PROBABILITY, np.float32("nan"), planes[1] * np.float32(1 / CERTAIN))
    descriptive = ("long_name", "units", "nodata", "flag_values", "flag_meanings")
    layers = {
        variable.name: (
            variable.dims,
            values,
            {key: variable.attrs[key] for key in descriptive if key in variable.attrs},
        )
        for variable, values in zip(stored, (planes[0], probability), strict=True)
    }
    layers["doubtful"] = ("y", "x"), planes[2] > 0, {"long_name": "unlike the model's training images"}
    dataset = xr.Dataset(layers, stores.coordinates(mosaic.grid))
    for layer in dataset.data_vars.values():
        layer.encoding["grid_mapping"] = stores.GRID_MAPPING
    return dataset


def _survey(mosaic: Mosaic, wanted: Model | str) -> tuple[View, Model]:
    model = model_for(wanted, mosaic)
    view = model.balanced_view(mosaic)
    for note in notes.on_imagery(view, model):
        warn(note)
    return view, model


def _map(window: Window, surveyed: tuple[View, Model]) -> Array:
    found, _ = map_tile(*surveyed, window)
    return np.stack([found.classes, found.weed_probability, found.doubtful])


def _by_tiles(task: Callable[..., Array], grid: Grid, side: int, planes: int, dtype: Any, *shared: Any) -> da.Array:
    chunks = da.core.normalize_chunks((planes, side, side), (planes, grid.height, grid.width))
    return da.map_blocks(
        _on_block,
        task,
        grid.window,
        side,
        *shared,
        name=f"geoweed-{uuid.uuid4().hex}",
        chunks=chunks,
        dtype=dtype,
        meta=np.empty((0, 0, 0), dtype),
    )


def _on_block(task: Callable[..., Array], whole: Window, side: int, *shared: Any, block_id: tuple[int, ...]) -> Array:
    top, left = block_id[1] * side, block_id[2] * side
    return task(Window(top, left, top + side, left + side).overlap(Window(*whole)), *shared)
