"""prescribe, export and report."""

import argparse
from typing import Any

import geoweed
from geoweed.cli import options
from geoweed.errors import GeoweedError
from geoweed.settings import share
lazy from geoweed.storage import redact


def add_commands(commands: Any) -> None:
    parser = options.command(commands, "prescribe", _prescribe)
    parser.add_argument("result")
    options.add_output(parser, "the folder to write")
    what = parser.add_argument_group("what to spray")
    what.add_argument("--rate", type=float, help="of tank mix, wherever there are weeds")
    what.add_argument("--unit", help="L/ha (default), kg/ha or gal/ac (US)")
    what.add_argument("--dose", type=float, help="the product in that mix, in the same unit")
    what.add_argument("--name", help="of the product")
    what.add_argument("--price", type=float, help="the cost of a hectare at the full rate")
    what.add_argument("--low-volume", action="store_true", help="confirm a rate under 10 L/ha")
    what.add_argument(
        "--by", choices=("cover", "density"), help="what --threshold and --steps measure: a share, or plants/m²"
    )
    what.add_argument("--threshold", type=share, metavar="AMOUNT", help="leave weeds where there is less than this")
    what.add_argument("--steps", metavar="AMOUNT:RATE,...", help="variable rates, as in 1%%:100,5%%:200")
    what.add_argument(
        "--product", dest="products", nargs="+", action="append", metavar="KEY=VALUE",
        help="a product for some species, as in name=Graminicide rate=150 species=weed_grass. May be repeated",
    )  # fmt: skip
    where = parser.add_argument_group("where")
    where.add_argument("--sensitivity", type=share, metavar="SHARE", help="of the weeds to cover (default: 0.999)")
    options.add_boundary(where)
    where.add_argument("--exclude", nargs="+", action="extend", metavar="FILE", help="ground that is never sprayed")
    _metres(where, "setback", "kept clear round exclusions and holes")
    _metres(where, "boundary-setback", "kept clear inside the field's edge")
    where.add_argument(
        "--unknown", choices=("spray", "skip"), help="ground that was not imaged or judged (default: spray)"
    )
    where.add_argument("--non-selective", action="store_true", help="never spray the crop, or unknown ground")
    machine = parser.add_argument_group("the machine")
    machine.add_argument(
        "--position-error",
        dest="position_error_m",
        type=metres_or_rtk,
        metavar="METRES|rtk",
        help="how far off the mosaic may be (rtk is 0.2)",
    )
    _metres(machine, "buffer", "round each weed, on top of --position-error, or in its place if given alone")
    _metres(machine, "cell", "the width of a nozzle or section (default: 0.25)")
    _metres(machine, "min-length", "the shortest spot (default: 0.5)")
    machine.add_argument(
        "--heading", dest="heading_deg", type=float, metavar="DEGREES", help="of travel, clockwise from true north"
    )
    machine.add_argument("--ab-line", metavar="FILE", help="a line to align with: a vector file, or an ISOXML task set")
    machine.add_argument(
        "--shift", dest="shift_m", type=float, nargs=2, metavar=("EAST", "NORTH"), help="metres to move the image by"
    )
    _add_formats(parser, required=False)

    parser = options.command(commands, "export", _export)
    parser.add_argument("prescription", help="a prescription.gpkg, edited or not")
    options.add_output(parser, "the folder or stick to write to")
    _add_formats(parser, required=True)

    parser = options.command(commands, "report", _report)
    parser.add_argument("result")
    parser.add_argument("--prescription", metavar="FOLDER", help="show this prescription too")
    options.add_output(parser, "the HTML file to write")


def _metres(parser: Any, name: str, meaning: str) -> None:
    parser.add_argument(f"--{name}", dest=f"{name.replace('-', '_')}_m", type=float, metavar="METRES", help=meaning)


def metres_or_rtk(text: str) -> float | str:
    try:
        return "rtk" if text.lower() == "rtk" else float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"give metres, as in 0.5, or rtk, not {text!r}") from None


def _add_formats(parser: Any, required: bool) -> None:
    files = parser.add_argument_group("files")
    files.add_argument(
        "--format",
        required=required,
        action="extend",
        type=lambda text: text.split(","),
        help="isoxml, shapefile, dji, geotiff, geojson or kml; several with commas",
    )
    files.add_argument(
        "--display", action=options.Once, help="for shapefiles: deere, trimble-fmx, trimble-gfx, case, mueller or raven"
    )
    files.add_argument("--max-polygons", type=int, metavar="N", help="merge zones until there are no more than this")
    files.add_argument("--isoxml-version", type=int, choices=(3, 4), help="(default: 3)")
    files.add_argument("--isoxml-kind", choices=("grid2", "grid1", "polygons"), help="(default: grid2)")
    files.add_argument("--customer", help="its name in an ISOXML task")
    files.add_argument("--farm", help="its name in an ISOXML task")


def _product(words: list[str], outer: dict[str, Any]) -> Any:
    readers: dict[str, Any] = dict.fromkeys(("rate", "dose", "price"), float) | dict.fromkeys(
        ("name", "unit", "species", "by", "steps"), str
    )
    readers |= {"threshold": share, "low_volume": lambda text: text.lower() in ("yes", "true")}
    given: dict[str, Any] = {key: outer[key] for key in ("unit", "low_volume") if key in outer}
    for word in words:
        key, _, value = word.partition("=")
        try:
            given[key] = readers[key](value)
        except KeyError, ValueError:
            raise GeoweedError(
                f"--product: cannot read {word!r}. It takes KEY=VALUE, with the keys {', '.join(readers)}"
            ) from None
    return geoweed.Product(**{"name": given.get("species", "Herbicide")} | given)


def _prescribe(products: Any = (), **given: Any) -> None:
    """Turn a result into a spray prescription and its report."""
    listed = [_product(words, given) for words in products]
    written = geoweed.prescribe(products=listed, **given)
    outcome = written.outcome
    print(
        f"{written.totals}: {outcome.sprayed_share:.1%} of the field, covering about {outcome.weeds_covered:.1%} "
        "of the weeds found."
    )
    _print_exports(written.exports)
    print(f"Wrote {redact(written.location)} and {redact(written.report)}")


def _export(**given: Any) -> None:
    """Write a prescription in a machine's or a map's format."""
    _print_exports(geoweed.export(**given))


def _print_exports(exports: Any) -> None:
    for export in exports:
        print(f"{export.format}: {export.totals}, in {', '.join(export.files)}")


def _report(**given: Any) -> None:
    """Write a result's report as one HTML file."""
    geoweed.write_report(**given)
    print(f"Wrote {redact(given['out'])}")
