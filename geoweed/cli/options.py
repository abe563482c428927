"""What the commands' parsers share. An option that is not given is not passed on, so defaults live in the API."""

import argparse
from collections.abc import Callable
from typing import Any, NoReturn


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options, argument_default=argparse.SUPPRESS, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message}. See {self.prog} --help\n")


class Once(argparse.Action):
    """For an option that could be taken for a list. By default a second value silently replaces the first."""

    def __call__(self, parser: Any, namespace: argparse.Namespace, values: Any, option_string: Any = None) -> None:
        if hasattr(namespace, self.dest):
            parser.error(f"{option_string} takes one value: run the command once for each")
        setattr(namespace, self.dest, values)


def command(commands: Any, name: str, run: Callable[..., Any]) -> Any:
    """The function's docstring is the command's help."""
    summary = (run.__doc__ or "").strip()
    parser = commands.add_parser(name, help=summary.splitlines()[0], description=summary)
    parser.set_defaults(run=run)
    return parser


def group(commands: Any, name: str, summary: str) -> Any:
    return commands.add_parser(name, help=summary, description=summary).add_subparsers(metavar="COMMAND", required=True)


def add_output(parser: Any, what: str, overwrite: bool = True) -> None:
    parser.add_argument("-o", "--out", "--output", required=True, metavar="OUT", help=what)
    if overwrite:
        add_overwrite(parser)


def add_overwrite(parser: Any) -> None:
    parser.add_argument("--overwrite", action="store_true", help="replace what geoweed wrote there before")


def add_json(parser: Any) -> None:
    parser.add_argument("--json", dest="as_json", action="store_true", help="print JSON")


def add_bands(parser: Any) -> None:
    parser.add_argument("--bands", metavar="NAMES", help="a name for each band, as in blue,green,red,rededge,nir")


def add_reading(parser: Any) -> None:
    options = parser.add_argument_group("where the file does not say")
    add_bands(options)
    options.add_argument(
        "--pixel-size", dest="pixel_size_m", type=float, metavar="METRES", help="for an image with no georeference"
    )
    options.add_argument("--crs", help="for an image with only a world file, as in EPSG:32632")


def add_boundary(parser: Any) -> None:
    parser.add_argument("--boundary", metavar="FILE", help="the field's edge: any vector file, or an ISOXML task set")
    parser.add_argument("--field", metavar="NAME", help="which field, where the file has several")


def add_workers(parser: Any, cluster: bool = True) -> None:
    parser.add_argument("--workers", type=int, metavar="N", help="local threads (default: one for each core)")
    if cluster:
        parser.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster instead")
