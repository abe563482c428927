"""A field's flights as one lazy (time, y, x) dataset."""

import datetime
from collections.abc import Sequence
from typing import Any

import dask.array as da
import numpy as np
import rioxarray  # noqa: F401  (gives the dataset its `.rio`)
import xarray as xr

from geoweed import storage
from geoweed.archive.catalog import read_items
from geoweed.archive.common_grid import common_grid, resampled
from geoweed.classes import tidy
from geoweed.errors import GeoweedError
from geoweed.imagery.grid import Grid, Window
from geoweed.jit import Array
from geoweed.products import cells, stores
from geoweed.products.result import Result

_LAYERS = ("weed_cover", "weed_density", "crop_cover", "protect_cover", "doubtful_fraction", "imaged_fraction")
_CHUNK = 1024


def open_season(location: storage.Location, field: str | None = None, cell_m: float | None = None) -> xr.Dataset:
    """The flights of one field from a season's `out`, by date, on a north-up metric grid. Unseen ground is NaN.

    Args:
        field: Needed where the season has several.
        cell_m: By default, the largest cell among the flights.
    """
    flights = read_items(location)
    fields = sorted({tidy(properties.get("geoweed:field", "")) for _, properties in flights})
    if field is None and len(fields) != 1 or field is not None and tidy(field) not in fields:
        raise GeoweedError(
            f"choose a field of {storage.redact(location)}: it has "
            f"{', '.join(map(repr, fields)) or 'no finished flight'}"
        )
    flights = [flight for flight in flights if field is None or tidy(flight[1].get("geoweed:field", "")) == tidy(field)]
    flights.sort(key=lambda flight: (_in_utc(flight[1]), flight[1]["id"]))
    results = [result for result, _ in flights]
    grid = common_grid(results, cell_m)
    chunks = da.core.normalize_chunks((1, _CHUNK, _CHUNK), (len(results), grid.height, grid.width))
    layers = {
        name: (
            ("time", "y", "x"),
            da.map_blocks(_block, _Sources(results, grid), name, chunks=chunks, meta=np.empty((0, 0, 0), np.float32)),
            dict(zip(("long_name", "units"), cells.LAYERS[name], strict=True)),
            {"grid_mapping": stores.GRID_MAPPING},
        )
        for name in _LAYERS
    }
    when: dict[str, Any] = {
        "time": np.array([_in_utc(properties) for _, properties in flights], "datetime64[ns]"),
        "flight": ("time", [properties["id"] for _, properties in flights]),
        "date_is_known": ("time", [properties.get("geoweed:date_is_known", True) for _, properties in flights]),
    }
    return xr.Dataset(layers, stores.coordinates(grid) | when)


def _in_utc(properties: dict[str, Any]) -> datetime.datetime:
    moment = datetime.datetime.fromisoformat(properties["datetime"])
    return moment.astimezone(datetime.UTC).replace(tzinfo=None, microsecond=0)


class _Sources:
    def __init__(self, results: Sequence[Result], grid: Grid) -> None:
        self.results, self.grid = results, grid


def _block(sources: _Sources, name: str, block_id: tuple[int, ...]) -> Array:
    top, left = block_id[1] * _CHUNK, block_id[2] * _CHUNK
    window = Window(top, left, top + _CHUNK, left + _CHUNK).overlap(sources.grid.window)
    return resampled(sources.results[block_id[0]], name, sources.grid.cut(window))[None]
