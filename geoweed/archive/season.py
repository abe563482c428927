"""Running a workflow: every flight's flow on one pool, then the catalog and the season page."""

import dataclasses
import json
import logging
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

from geoweed import storage
from geoweed.archive import catalog
from geoweed.archive.workflow import REGISTER, VERSION, Flight, Workflow, read_workflow
from geoweed.errors import GeoweedError
from geoweed.imagery.mosaic import open_source
from geoweed.mapping.flow import Mapped, map_flow
from geoweed.mapping.job import fingerprints_of
from geoweed.outputs import groups_in
from geoweed.prescription.prescribe import BY_HAND, BY_WORKFLOW, REPORT_NAME, fulfil, withdraw
from geoweed.products import publish
from geoweed.products.result import Result
from geoweed.report.html import fill
from geoweed.report.page import write_report
from geoweed.scheduling import Flow, Progress, open_pool, run_flows, single, with_retries

PRESCRIPTION_FOLDER = "prescription"
_ORDER_FILE = ".geoweed-order.json"
_OUTDATED = "An earlier algorithm mapped it: --overwrite maps it again."
_MADE_BY_HAND = "its prescription is from `geoweed prescribe`, not from this workflow: pass --overwrite to replace it"


@dataclass(frozen=True)
class FlightStatus:
    folder: str
    file: str
    status: str
    """`mapped`, `prescribed`, `finished`, `skipped` or `failed`. A dry run gives `map` and `prescribe`."""
    detail: str = ""
    field: str | None = None
    date: str | None = None
    megapixels: float | None = None
    report: str | None = None
    summary: dict[str, Any] | None = dataclasses.field(default=None, repr=False)


@dataclass(frozen=True)
class Season:
    """What `geoweed.run_workflow` did."""

    out: str
    flights: tuple[FlightStatus, ...]
    skipped: tuple[tuple[str, str], ...]
    """Files that the search passed over, and why."""

    def __fspath__(self) -> str:
        return self.out

    @property
    def failed(self) -> list[FlightStatus]:
        return [flight for flight in self.flights if flight.status == "failed"]


def run_workflow(
    workflow: storage.Location,
    *,
    dry_run: bool = False,
    overwrite: bool = False,
    workers: int | None = None,
    scheduler: Any = None,
    progress: Progress | None = None,
    on_flight: Callable[[FlightStatus], None] | None = None,
) -> Season:
    """Map and prescribe every flight of a workflow file that is not done yet.

    A flight that fails does not stop the others, and does not raise: see `Season.failed`. Each flight's notes are
    in its `detail`.
    """
    plan = with_retries(partial(read_workflow, workflow, overwrite))
    if not dry_run:
        catalog.check_ours(plan.out)
        with_retries(
            partial(
                storage.write,
                f"{plan.out}/{REGISTER}",
                json.dumps({"version": VERSION, "folders": plan.register}, indent=1),
            )
        )
    by_folder, ended = {flight.folder: flight for flight in plan.flights}, {}
    with open_pool(workers, scheduler) as pool:
        flows = (
            (flight.folder, single("looking", partial(_foresee, flight)) if dry_run else _flow(flight))
            for flight in plan.flights
        )
        for folder, outcome in run_flows(flows, pool, progress):
            ended[folder] = _failure(by_folder[folder], outcome) if isinstance(outcome, Exception) else outcome
            if on_flight:
                on_flight(ended[folder])
    season = Season(plan.out, tuple(ended[flight.folder] for flight in plan.flights), plan.skipped)
    if not dry_run:
        with_retries(partial(_write_index, plan, season))
    return season


def _status(flight: Flight, status: str, detail: str = "", **more: Any) -> FlightStatus:
    return FlightStatus(flight.folder, flight.file, status, detail, flight.field, flight.date, **more)


def _failure(flight: Flight, error: Exception) -> FlightStatus:
    logging.getLogger(__name__).debug("%s failed", flight.file, exc_info=error)
    return _status(flight, "failed", storage.redact(str(error) if isinstance(error, GeoweedError) else repr(error)))


def _flow(flight: Flight) -> Flow:
    try:
        mapped = yield from map_flow(flight.request)
    except GeoweedError:
        if skipped := (yield from single("checking", partial(_as_elevation, flight))):
            return skipped
        raise
    return (yield from single("prescribing", partial(_complete, flight, mapped)))


def _as_elevation(flight: Flight) -> FlightStatus | None:
    """Elevation rasters with no such word in their names show only once they are opened."""
    header = open_source(flight.request.image).header
    single_band = len(header.tags) == 1 and header.dtype != "uint8"
    return (
        _status(flight, "skipped", "one band: an elevation or index raster")
        if single_band and flight.was_searched
        else None
    )


def _complete(flight: Flight, mapped: Mapped) -> FlightStatus:
    """All that follows the map: the STAC item, and the prescription or else a plain report."""
    summary, was_finished = mapped.summary, mapped.was_finished
    result, notes = Result(flight.request.out, summary), [*summary["notes"], *[_OUTDATED] * mapped.is_outdated]
    report = f"{PRESCRIPTION_FOLDER}/{REPORT_NAME}" if flight.order else REPORT_NAME
    catalog.write_item(result, flight, None)
    folder = result.file(PRESCRIPTION_FOLDER)
    if not was_finished and storage.exists(folder):
        withdraw(folder)
    is_due = _is_due(flight, summary["fingerprint"])
    if is_due and flight.order:
        if _is_barred(flight):
            raise GeoweedError(_MADE_BY_HAND)
        # If the new order fails, nothing from the old one may pass for it.
        if withdraw(folder):
            storage.remove(result.file(_ORDER_FILE))
        notes += fulfil(flight.order, result, folder, True, BY_WORKFLOW).notes
    elif is_due:
        write_report(result, result.file(report), overwrite=True)
    if not flight.order and groups_in(folder):
        notes.append("The workflow asks for no prescription. An earlier one is still in its folder.")
    storage.write(result.file(_ORDER_FILE), _order_text(flight, summary["fingerprint"]))
    catalog.write_item(result, flight, report)
    status = "mapped" if not was_finished else "prescribed" if is_due and flight.order else "finished"
    megapixels = result.grid.height * result.grid.width / 1e6
    return _status(
        flight, status, " ".join(notes), megapixels=megapixels, report=f"{flight.folder}/{report}", summary=summary
    )


def _order_text(flight: Flight, fingerprint: str) -> str:
    # A prescription follows from its map, whatever algorithm made that.
    return json.dumps({"fingerprint": fingerprints_of([fingerprint, flight.order and flight.order.describe()])[0]})


def _is_due(flight: Flight, fingerprint: str) -> bool:
    out = flight.request.out
    if not storage.exists(f"{out}/{_ORDER_FILE}") or storage.read_text(f"{out}/{_ORDER_FILE}") != _order_text(
        flight, fingerprint
    ):
        return True
    if not flight.order:
        return not storage.exists(f"{out}/{REPORT_NAME}")
    whole = groups_in(f"{out}/{PRESCRIPTION_FOLDER}")
    return BY_WORKFLOW not in whole or not all(whole.values())


def _is_barred(flight: Flight) -> bool:
    """Unasked, a workflow replaces only what it made itself."""
    request = flight.request
    if not flight.order or request.overwrite:
        return False
    return groups_in(f"{request.out}/{PRESCRIPTION_FOLDER}").get(BY_HAND, False)


def _foresee(flight: Flight) -> FlightStatus:
    request = flight.request
    if skipped := _as_elevation(flight):
        return skipped
    mosaic, fingerprints = request.open()
    fingerprint, finished = fingerprints[-1], publish.finished_summary(request.out)
    if finished and request.accepts(finished, fingerprints):
        if _is_barred(flight):
            status = "failed", _MADE_BY_HAND
        elif _is_due(flight, finished["fingerprint"]):
            status = "prescribe", "mapped, but its prescription or report is due"
        else:
            status = "finished", "nothing has changed" if finished["fingerprint"] == fingerprint else _OUTDATED
    elif finished:
        status = (
            "map" if request.overwrite else "failed",
            f"its inputs or the algorithm have changed{'' if request.overwrite else ': it needs --overwrite'}",
        )
    else:
        done = len(storage.files_under(f"{publish.staging(request.out, fingerprint)}/tiles/records"))
        status = "map", f"unfinished, with {done} tiles done" if done else "new"
    return _status(flight, *status, megapixels=mosaic.grid.height * mosaic.grid.width / 1e6)


def _write_index(plan: Workflow, season: Season) -> None:
    """Flights that have left the workflow keep their place, since their results do."""
    items = catalog.write_catalog(plan.out, plan.title, list(plan.register.values()))
    rows = {flight.folder: flight for flight in season.flights}
    for item in items:
        if item.id not in rows:
            report = f"{item.id}/{item.assets['report'].href[2:]}" if "report" in item.assets else None
            field = item.properties.get("geoweed:field")
            rows[item.id] = FlightStatus(item.id, "", "finished", "no longer in the workflow", field, report=report)
    ordered = sorted(rows.values(), key=lambda row: (row.field or "", row.date or "", row.folder))
    storage.write(
        f"{plan.out}/index.html",
        fill("season.html", title=plan.title, flights=list(map(asdict, ordered)), skipped=season.skipped),
    )
