"""From a prescription to the files of any format."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from geoweed import storage
from geoweed.errors import warn
from geoweed.outputs import Delivery, delivery
from geoweed.prescription.formats import isoxml, raster, vector
from geoweed.prescription.package import note_outdated, read_package
from geoweed.prescription.plan import Plan, Totals, check_fit_for_machines
from geoweed.prescription.settings import MACHINE_FORMATS, ExportSettings, exports_of

_WRITERS: dict[str, Callable[[Plan, ExportSettings, Path], Totals]] = {
    "isoxml": isoxml.write,
    "shapefile": vector.write_shapefiles,
    "dji": raster.write_dji,
    "geotiff": raster.write_geotiff,
    "geojson": vector.write_geojson,
    "kml": vector.write_kml,
}
_ENOUGH = 0.98


@dataclass(frozen=True)
class Export:
    format: str
    files: tuple[str, ...]
    """Relative to the output folder."""
    totals: Totals
    """The integral of these very files, which merging or resampling may have changed."""


def write_exports(plan: Plan, wanted: Sequence[ExportSettings], files: Delivery) -> list[Export]:
    files.source, files.place = plan.source, plan.place
    if any(settings.format in MACHINE_FORMATS for settings in wanted):
        check_fit_for_machines(plan.field.is_drawn, plan.settings, plan.unknown_share)
    exports = []
    for settings in wanted:
        totals = _WRITERS[settings.format](plan, settings, files.folder)
        exports.append(
            Export(
                settings.format,
                tuple(files.claim(f"{settings.format} {settings.display or ''} {plan.field.name}")),
                totals,
            )
        )
    return exports


def shortfalls(plan: Plan, exports: Sequence[Export]) -> list[str]:
    """A note for each grid that sprays clearly less than the zones do."""
    planned = plan.totals().sprayed_ha if exports else 0
    return [
        f"The {own.format} grid sprays {1 - own.totals.sprayed_ha / planned:.0%} less ground than the zones, as cells "
        "on an exclusion or over the edge are zero. Their weeds are left: use a smaller --cell, or polygons."
        for own in exports
        if own.totals.sprayed_ha < _ENOUGH * planned
    ]


def export(
    prescription: storage.Location,
    out: storage.Location,
    format: str | Sequence[str],
    *,
    overwrite: bool = False,
    **options: Any,
) -> list[Export]:
    """Write a `prescription.gpkg`, edited or not, in one or several formats.

    Args:
        format: `isoxml`, `shapefile`, `dji`, `geotiff`, `geojson` or `kml`.
        options: `display`, `max_polygons`, `isoxml_version`, `isoxml_kind`, `customer` and `farm`.
    """
    wanted = exports_of(format, **options)
    plan = read_package(prescription)
    with delivery(out, overwrite) as files:
        exports = write_exports(plan, wanted, files)
    for note in (*plan.notes, *shortfalls(plan, exports)):
        warn(note)
    note_outdated(prescription, plan)
    return exports
