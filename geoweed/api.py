"""Opening, mapping and writing. The command line is a thin layer on these."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

lazy import xarray as xr

from geoweed import storage
from geoweed.errors import GeoweedError, warn
from geoweed.fields import lone_field, read_boundary
from geoweed.imagery.mosaic import Image, Mosaic
from geoweed.imagery.origins import origin_of, remember
from geoweed.mapping.flow import FALLOW, ROWS, Request, map_flow
from geoweed.model import Model, load_model
from geoweed.products.result import Result
from geoweed.scheduling import Progress, run_flow
from geoweed.settings import MapSettings, one_or_more
from geoweed.vectors import Shapes
lazy from geoweed.fewshot.species_model import load_species_model
lazy from geoweed.mapping.lazy import map_dataset, mosaic_array


def open_mosaic(
    image: Image, *, bands: str | Sequence[str] | None = None, pixel_size_m: float | None = None, crs: str | None = None
) -> xr.DataArray:
    """A mosaic as a lazy (band, y, x) array. Only its header is read.

    Args:
        image: A path or URL, a list of files that are bands or tiles of one mosaic, or a folder of them.
        bands: A name for each band, such as `"blue,green,red,rededge,nir"`, where the file does not say.
        pixel_size_m: For a file with no georeference.
        crs: For a file with a world file but no coordinate system.
    """
    return mosaic_array(Mosaic.open(image, bands, pixel_size_m, crs))


def map_weeds(
    image: Image,
    model: Model | storage.Location | None = None,
    *,
    fallow: bool = False,
    rows: bool = False,
    boundary: Shapes | None = None,
    field: str | None = None,
    tile_px: int | None = None,
    **reading: Any,
) -> xr.Dataset:
    """Map lazily: `classes`, `weed_probability` and `doubtful` on the mosaic's grid. No pixel is read yet.

    Args:
        image: What `open_mosaic` takes or returns, or any georeferenced (band, y, x) `DataArray`.
        model: A model or its file. Or else `fallow`, where every plant is a weed, or `rows`, to learn from crop rows.
        boundary: A vector file or GeoDataFrame. All outside it is no data. `field` chooses among several in it.
        reading: `bands`, `pixel_size_m` and `crs`, as for `open_mosaic`.
    """
    request = _request(image, model, fallow, rows, boundary, field, MapSettings(tile_px=tile_px), reading)
    mosaic = Mosaic.open(request.image, **reading).bounded(request.boundary)
    return remember(map_dataset(mosaic, request.model, tile_px), request)


def write_result(
    mapped: xr.Dataset,
    out: storage.Location,
    *,
    cell_m: float = MapSettings.cell_m,
    species: Any = None,
    overwrite: bool = False,
    workers: int | None = None,
    scheduler: Any = None,
    progress: Progress | None = None,
) -> Result:
    """Compute what `map_weeds` returned, into a result folder. An unfinished run goes on from its tiles.

    Args:
        species: A few-shot model or its file, to name each weed plant with.
        workers: Local threads; one for each core by default.
        scheduler: The address of a Dask scheduler, a cluster or a `distributed.Client`, to run on instead.
        progress: Called with `(None, step, tasks done, tasks)`.
    """
    request = origin_of(mapped)
    if not isinstance(request, Request):
        raise GeoweedError(
            "write_result takes a Dataset just as map_weeds returned it, in this process: not computed, persisted or "
            "changed. For a part, cut the mosaic before mapping it"
        )
    request = replace(request, settings=replace(request.settings, cell_m=cell_m))
    return _run(request, out, species, overwrite, workers, scheduler, progress)


def map_to_folder(
    image: Image,
    model: Model | storage.Location | None,
    out: storage.Location,
    *,
    fallow: bool = False,
    rows: bool = False,
    boundary: Shapes | None = None,
    field: str | None = None,
    cell_m: float = MapSettings.cell_m,
    tile_px: int | None = None,
    species: Any = None,
    overwrite: bool = False,
    workers: int | None = None,
    scheduler: Any = None,
    progress: Progress | None = None,
    **reading: Any,
) -> Result:
    """`map_weeds` and `write_result` in one call, without loading xarray. This is `geoweed map`."""
    request = _request(image, model, fallow, rows, boundary, field, MapSettings(cell_m, tile_px), reading)
    return _run(request, out, species, overwrite, workers, scheduler, progress)


def _request(
    image: Image, model: Model | storage.Location | None, fallow: bool, rows: bool, boundary: Shapes | None,
    field: str | None, settings: MapSettings, reading: dict[str, Any],
) -> Request:  # fmt: skip
    if (model is not None) + fallow + rows != 1:
        raise GeoweedError("choose one way to tell weeds: --model FILE, --rows or --fallow")
    if field and boundary is None:
        raise lone_field(field)
    if isinstance(image, str | os.PathLike | list | tuple):
        image = [storage.absolute(part) for part in one_or_more(image)]
    method = load_model(model) if model is not None else FALLOW if fallow else ROWS
    return Request(image, method, "", settings, reading, None if boundary is None else read_boundary(boundary, field))


def _run(
    request: Request, out: storage.Location, species: Any, overwrite: bool, workers: int | None, scheduler: Any,
    progress: Progress | None,
) -> Result:  # fmt: skip
    if species is not None:
        species = load_species_model(species)
    request = replace(request, out=storage.absolute(out), species=species, overwrite=overwrite)
    summary = run_flow(map_flow(request), workers, scheduler, progress).summary
    for note in summary["notes"]:
        warn(note)
    return Result(request.out, summary)
