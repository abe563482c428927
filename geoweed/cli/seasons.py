"""run and compare."""

import os
import sys
from typing import Any

import geoweed
from geoweed.cli import options
from geoweed.cli.display import progress_bars, table
lazy from geoweed.allocator import keep_freed_memory
lazy from geoweed.storage import redact


def add_commands(commands: Any) -> None:
    parser = options.command(commands, "run", _run)
    parser.add_argument("workflow", help="a YAML file, at a path or URL")
    parser.add_argument("--dry-run", action="store_true", help="show what would run, why, and its size")
    parser.add_argument(
        "--overwrite", action="store_true", help="map again the finished flights whose inputs have changed"
    )
    options.add_workers(parser)

    parser = options.command(commands, "compare", _compare)
    parser.add_argument("before", help="the earlier result")
    parser.add_argument("after", help="the later result")
    options.add_output(parser, "the folder to write")
    parser.add_argument("--prescription", metavar="FOLDER", help="what was sprayed in between")
    parser.add_argument(
        "--shift",
        dest="shift_m",
        type=float,
        nargs=2,
        metavar=("EAST", "NORTH"),
        help="metres to move the later one by (default: found from the plants)",
    )


def _run(dry_run: bool = False, **given: Any) -> int:
    """Process a season's flights from a workflow file. Finished work is not repeated."""
    keep_freed_memory()
    # The Dask operator gives its job this variable.
    if "workers" not in given and (address := os.environ.get("DASK_SCHEDULER_ADDRESS")):
        given.setdefault("scheduler", address)

    def tell(flight: Any) -> None:
        if flight.status == "failed":
            print(f"error: {flight.file}: {flight.detail}", file=sys.stderr, flush=True)
        elif not dry_run:
            print(f"{flight.folder}: {flight.status}. {flight.detail}".strip(), flush=True)

    with progress_bars() as progress:
        season = geoweed.run_workflow(dry_run=dry_run, progress=progress, on_flight=tell, **given)
    for name, reason in season.skipped:
        print(f"skipped {redact(name)}: {reason}")
    if dry_run:
        rows = [
            (one.folder, one.file, one.status, one.detail, one.megapixels and f"{one.megapixels:,.1f}")
            for one in season.flights
        ]
        print(table([("folder", "flight", "to do", "why", "Mpx"), *rows], 4))
        due = [one.megapixels for one in season.flights if one.status == "map"]
        print(
            f"{len(due)} of {len(season.flights)} flights to map, {sum(filter(None, due)):,.1f} Mpx in all. "
            "Nothing was written."
        )
    else:
        print(f"{len(season.failed)} of {len(season.flights)} flights failed. See {redact(season.out)}/index.html")
    return int(bool(season.failed))


def _compare(**given: Any) -> None:
    """Compare two dates: which weeds are gone, which are new, and which survived a spray."""
    change = geoweed.compare(**given)
    print("The later date was moved {} m east and {} m north.".format(*change["shift_m"]))
    print(
        table(
            [("cells", "m²"), *((name.replace("_", " "), f"{area:,.1f}") for name, area in change["areas_m2"].items())]
        )
    )
    if change["survival"] is not None:
        print(f"{change['survival']:.0%} of the sprayed weeds are still there. Scout survivors.gpkg for resistance.")
