"""The steps from a mosaic to a result folder. Every step runs on a worker, and can be repeated."""

import uuid
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pyproj
import shapely

from geoweed import __version__, storage
from geoweed.errors import GeoweedError
from geoweed.fields import Outline
from geoweed.imagery.grid import Window
from geoweed.imagery.mosaic import Image, Mosaic
from geoweed.jit import Array
from geoweed.mapping import finish, notes, retile
from geoweed.mapping.job import Job, fingerprints_of, in_columns, run_column
from geoweed.mapping.tile import tile_side
from geoweed.model import Model, load_model
from geoweed.products import cells, publish
from geoweed.scheduling import Flow, Step, concurrency, single
from geoweed.settings import MapSettings
lazy from geoweed.mapping import row_lines
lazy from geoweed.mapping.naming import naming_flow
lazy from geoweed.training import unlabelled

FALLOW, ROWS = "fallow", "rows"
MAX_CELLS = 2_000_000_000
_ATTEMPTS = 3


@dataclass(frozen=True)
class Request:
    image: Image
    model: Model | str
    """A model, `FALLOW` or `ROWS`."""
    out: str
    settings: MapSettings = field(default_factory=MapSettings)
    reading: dict[str, Any] = field(default_factory=dict)
    """Keywords for `Mosaic.open`."""
    boundary: Outline | None = None
    species: Any = None
    overwrite: bool = False
    keep_finished: bool = False
    """Accept a whole result that this same request made, as a workflow does."""

    def open(self) -> tuple[Mosaic, list[str]]:
        """The mosaic, and the fingerprints of all that the result depends on."""
        mosaic = Mosaic.open(self.image, **self.reading).bounded(self.boundary)
        if isinstance(self.model, Model):
            mosaic.require(self.model.bands)
        parts = [
            mosaic.source.version(),
            mosaic.names,
            list(mosaic.grid.transform),
            mosaic.grid.crs and pyproj.CRS(mosaic.grid.crs).to_string(),
            mosaic.boundary and shapely.to_wkt(mosaic.boundary, rounding_precision=3),
            self.model if isinstance(self.model, str) else self.model.hash,
            self.species and self.species.hash,
            cells.cell_pixels(mosaic.grid, self.settings.cell_m),
        ]
        return mosaic, fingerprints_of(parts)

    def accepts(self, summary: dict[str, Any], fingerprints: list[str]) -> bool:
        """Whether a finished result will do. One from an earlier algorithm does, unless asked to overwrite it."""
        return summary["fingerprint"] in (fingerprints[-1:] if self.overwrite else fingerprints)


@dataclass(frozen=True)
class Mapped:
    summary: dict[str, Any]
    was_finished: bool = False
    is_outdated: bool = False


@dataclass(frozen=True)
class _Run:
    request: Request
    fingerprint: str
    work: str


def map_flow(request: Request) -> Flow:
    """Returns `Mapped`."""
    prepared = yield from single("opening", partial(_prepare, request))
    if isinstance(prepared, Mapped):
        return prepared
    run, job = prepared
    if isinstance(source := job.view.mosaic.source, retile.Retiled):
        bands = yield from single("opening", source.unfinished)
        yield Step("retiling", (partial(source.copy, band) for band in bands), len(bands))
    for attempt in range(1, _ATTEMPTS + 1):
        try:
            return (yield from _map_and_publish(run, job))
        except GeoweedError:
            # A twin of this run may have finished first, and cleared away the tiles that they shared.
            outcome = yield from single("checking", partial(_after_failure, run, job))
            if isinstance(outcome, Mapped):
                return outcome
            if not outcome or attempt == _ATTEMPTS:
                raise


def _map_and_publish(run: _Run, job: Job) -> Flow:
    columns = in_columns((yield from single("opening", job.unfinished_tiles)), (yield from concurrency()))
    tasks = (partial(run_column, job.narrowed(Window(*tiles[0][:2], *tiles[-1][2:])), tiles) for tiles in columns)
    yield Step("mapping", tasks, len(columns))
    segments = None
    if run.request.model == ROWS:
        parts = row_lines.parts(job)
        segments = np.vstack(
            (yield Step("tracing rows", (partial(row_lines.find_segments, job, part) for part in parts), len(parts)))
        )
    if run.request.species is not None:
        job = yield from naming_flow(job, run.request.species)
    sources, summary = yield from single("writing", partial(_build, run, job, segments))
    request = run.request
    yield from single(
        "publishing", partial(publish.publish, request.out, run.work, sources, summary, request.overwrite)
    )
    return Mapped(summary)


def _prepare(request: Request) -> Mapped | tuple[_Run, Job]:
    mosaic, fingerprints = request.open()
    fingerprint, finished = fingerprints[-1], publish.finished_summary(request.out)
    same = finished is not None and finished["fingerprint"] == fingerprint
    if finished and request.keep_finished:
        if request.accepts(finished, fingerprints):
            return Mapped(finished, was_finished=True, is_outdated=not same)
        if not request.overwrite:
            raise GeoweedError(
                f"{storage.redact(request.out)} was made from another image, model or setting: "
                "pass --overwrite to replace it"
            )
    if storage.resolved(request.out) in map(storage.resolved, mosaic.source.locations):
        raise GeoweedError(f"{mosaic.name} is the mosaic itself: name another folder for the result")
    publish.check_folder(request.out, request.overwrite)
    publish.check_optional(request.out, publish.OPTIONAL_FILES if request.model == ROWS else ())
    cell_count = np.prod(mosaic.grid.window.coarsened(*cells.cell_pixels(mosaic.grid, request.settings.cell_m)).shape)
    if cell_count > MAX_CELLS:
        raise GeoweedError(
            f"{mosaic.name} would have {cell_count:,} cells, over the limit of {MAX_CELLS:,}: use a larger --cell"
        )
    # Making the same result again must not lean on anything left from the first time.
    work = publish.staging(request.out, fingerprint + (f"-{uuid.uuid4().hex[:8]}" if same else ""))
    model = model_for(request.model, mosaic, f"{work}/model.gwm")
    tile_px = tile_side(mosaic.grid, mosaic.source.header.dtype, model, request.settings.tile_px)
    view = model.balanced_view(mosaic)
    if retile.is_worth_retiling(mosaic.source, tile_px):
        source = retile.Retiled(mosaic.source.header, mosaic.source, f"{work}/image")
        view = replace(view, mosaic=replace(mosaic, source=source))
    job = Job(view, model, model.classes, request.settings.cell_m, tile_px, f"{work}/tiles")
    return _Run(request, fingerprint, work), job


def model_for(model: Model | str, mosaic: Mosaic, kept_at: str | None = None) -> Model:
    """Learning from the rows takes a while, so a resume finds that model where it was kept."""
    if isinstance(model, Model):
        return model
    if model == FALLOW:
        return unlabelled.fallow_model(mosaic)
    if kept_at and storage.exists(kept_at):
        return load_model(kept_at)
    learnt = unlabelled.rows_model(mosaic)
    if kept_at:
        learnt.save(kept_at, overwrite=True)
    return learnt


def _build(run: _Run, job: Job, segments: Array | None) -> tuple[dict[str, str], dict[str, Any]]:
    """Stage the result's files. Returns where each one is, and the summary."""
    request = run.request
    mosaic, (*_, fingerprint) = request.open()
    if fingerprint != run.fingerprint:
        storage.remove(run.work)
        raise GeoweedError(f"{mosaic.name} changed while it was being mapped: run again")
    with storage.scratch() as scratch:
        (out := scratch / "result").mkdir()
        measured, chunks = finish.build(job, out, scratch)
        if segments is not None:
            row_lines.write_rows(job, segments, out / "rows.gpkg")
            job.model.save(out / publish.MODEL)
        sources = {name: f"{run.work}/result/{name}" for name in storage.files_under(out)}
        storage.copy_all({staged: out / name for name, staged in sources.items()})
    for variable in job.variables:
        sources |= {f"pixels.zarr/{variable.key(chunk)}": job.chunk_location(variable, chunk) for chunk in chunks}
    boundary = request.boundary
    summary = {
        "format": publish.FORMAT,
        "version": publish.VERSION,
        "geoweed": __version__,
        "fingerprint": fingerprint,
        "image": {
            "locations": [storage.redact(name) for name in mosaic.source.locations],
            "bands": mosaic.names,
            "gains": job.view.gains,
            "saturation": job.view.saturation,
            "soil": job.view.soil,
            "is_placed": not mosaic.source.header.grid.transform.is_identity,
        },
        "model": {"hash": job.model.hash, "bands": job.model.bands, "pixel_m": job.model.pixel_m},
        "settings": {
            "method": request.model if isinstance(request.model, str) else "model",
            "cell_m": job.cell_m,
            "species_model": request.species and request.species.hash,
        },
        "boundary": boundary
        and {"name": boundary.name, "shape": shapely.to_wkt(boundary.to(job.grid.crs), rounding_precision=-1)},
        "files": [
            name
            for name in (*publish.STORES, *publish.FILES, *publish.OPTIONAL_FILES)
            if name in (*sources, *publish.STORES)
        ],
        "notes": notes.on_imagery(job.view, job.model) + notes.on_map(job.view, job.model, measured["areas_m2"]),
    }
    return sources, summary | measured


def _after_failure(run: _Run, job: Job) -> Mapped | bool:
    """The twin's result, or whether tiles went missing so that trying again will help."""
    finished = publish.finished_summary(run.request.out)
    if finished and run.work == publish.staging(run.request.out, finished["fingerprint"]):
        storage.remove(run.work)
        return Mapped(finished)
    return job.forget_broken_tiles()
