"""How a prescription fits the machine, and how it is exported."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from geoweed.errors import GeoweedError
from geoweed.settings import check_choice, check_range, make_plain

RTK_M = 0.2
MOST_UNKNOWN = 0.1


@dataclass(frozen=True)
class SpraySettings:
    sensitivity: float = 0.999
    """The share of the weeds to cover, taking the surest first."""
    cell_m: float = 0.25
    """The width of a nozzle or section."""
    position_error_m: float | None = None
    buffer_m: float | None = None
    """Added round each weed, on top of the position error."""
    min_length_m: float = 0.5
    """The shortest spot along the way of travel."""
    heading_deg: float | None = None
    """Of travel, clockwise from true north."""
    shift_m: Sequence[float] = (0.0, 0.0)
    """East and north: moves all that came from the image."""
    setback_m: float = 0.0
    """Kept unsprayed round exclusions and holes."""
    boundary_setback_m: float = 0.0
    """Kept unsprayed inside the field's edge."""
    unknown: str | None = None
    """`spray` or `skip` ground that was not imaged or could not be judged."""
    non_selective: bool = False

    def __post_init__(self) -> None:
        make_plain(self)
        if str(self.position_error_m).strip().lower() == "rtk":
            object.__setattr__(self, "position_error_m", RTK_M)
        check_range("sensitivity", self.sensitivity, 0.01, 1, "(95% is 0.95)")
        check_range("cell", self.cell_m, 0.02, 50, "metres")
        for name in ("position_error", "buffer", "min_length", "setback", "boundary_setback"):
            if (metres := getattr(self, f"{name}_m")) is not None:
                check_range(name.replace("_", " "), metres, 0, 200 if "setback" in name else 20, "metres")
        if self.heading_deg is not None:
            check_range("heading", self.heading_deg, -360, 360, "degrees")
        if len(self.shift_m) != 2:
            raise GeoweedError("shift takes two numbers: metres east and north")
        for metres in self.shift_m:
            check_range("shift", metres, -100, 100, "metres")
        if self.unknown is not None:
            check_choice("unknown", self.unknown, ("spray", "skip"))
        if self.non_selective and self.unknown == "spray":
            raise GeoweedError(
                "a non-selective product cannot go on unknown ground, where there may be crop: leave out "
                "--unknown spray"
            )

    @property
    def assumes_rtk(self) -> bool:
        return self.position_error_m is None and self.buffer_m is None

    @property
    def error_m(self) -> float:
        """How far off anything from the image may be. A buffer given alone stands in for it."""
        return (
            RTK_M
            if self.assumes_rtk
            else self.position_error_m
            if self.position_error_m is not None
            else self.buffer_m or 0.0
        )

    @property
    def margin_m(self) -> float:
        return RTK_M if self.assumes_rtk else (self.position_error_m or 0.0) + (self.buffer_m or 0.0)

    @property
    def sprays_unknown(self) -> bool:
        return self.unknown != "skip" and not self.non_selective


class Display(NamedTuple):
    folder: str
    max_polygons: int | None = None
    holes: bool = True
    advice: str = ""


DISPLAYS = {
    "deere": Display("Rx"),
    "trimble-fmx": Display("AgGPS/Prescriptions"),
    "trimble-gfx": Display(
        "AgData/Prescriptions", holes=False, advice="Set the display to close sections at a rate of zero."
    ),
    "case": Display(
        "Shapefile", 1000, advice="Set the display's minimum rate to zero, or it sprays the clean zones too."
    ),
    "mueller": Display("SHP"),
    "raven": Display(""),
}
FORMATS = ("isoxml", "shapefile", "dji", "geotiff", "geojson", "kml")
MACHINE_FORMATS = FORMATS[:3]
ISOXML_KINDS = ("grid2", "grid1", "polygons")


@dataclass(frozen=True)
class ExportSettings:
    format: str
    display: str | None = None
    max_polygons: int | None = None
    isoxml_version: int = 3
    isoxml_kind: str = "grid2"
    customer: str = "Customer"
    farm: str = "Farm"

    def __post_init__(self) -> None:
        make_plain(self)
        check_choice("format", self.format, FORMATS)
        check_choice("the ISOXML version", str(self.isoxml_version), ("3", "4"))
        check_choice("the ISOXML kind", self.isoxml_kind, ISOXML_KINDS)
        if self.display is not None:
            check_choice("display", self.display, list(DISPLAYS))
        if self.max_polygons is not None:
            check_range("max polygons", self.max_polygons, 1, 1e9)


def exports_of(formats: str | Sequence[str], **options: object) -> list[ExportSettings]:
    names = [name.strip().lower() for name in (formats.split(",") if isinstance(formats, str) else formats)]
    if options.get("display") and "shapefile" not in names:
        raise GeoweedError("--display is for --format shapefile")
    return [ExportSettings(name, **options) for name in dict.fromkeys(names)]  # type: ignore[arg-type]
