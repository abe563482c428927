"""The entry point. Commands import lazily, so that `--help` is instant."""

import argparse
import os
import signal
import sys
import warnings
from collections.abc import Sequence

from geoweed import __version__
from geoweed.cli import mapping, research, seasons, spraying
from geoweed.cli.options import Parser
from geoweed.cli.startup import start_quickly
from geoweed.errors import GeoweedError, GeoweedWarning
lazy from geoweed.storage import redact

_INTERRUPTED = 130


def build_parser() -> argparse.ArgumentParser:
    parser = Parser(
        prog="geoweed",
        description="Weed maps and spray prescriptions from drone orthomosaics of any size.",
        epilog="Start with `geoweed demo`. Each command has its own --help.",
    )
    parser.add_argument("--version", action="version", version=f"geoweed {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in (mapping, spraying, seasons, research):
        module.add_commands(commands)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Returns the exit status. With GEOWEED_DEBUG set, errors keep their tracebacks."""
    options = vars(build_parser().parse_args(arguments))
    run = options.pop("run")
    # Job schedulers stop a run with this. It must clear its temporary files away, as after Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with warnings.catch_warnings():
        warnings.simplefilter("always", GeoweedWarning)
        warnings.showwarning = lambda message, *_, **__: print(f"note: {message}", file=sys.stderr)
        try:
            if arguments is None:
                start_quickly()
            return int(run(**options) or 0)
        except KeyboardInterrupt:
            print(
                "\nerror: interrupted, and nothing was left looking finished. Run the same command to go on.",
                file=sys.stderr,
            )
            return _INTERRUPTED
        except BrokenPipeError:
            return 1
        except Exception as error:
            if os.environ.get("GEOWEED_DEBUG"):
                raise
            print(f"error: {_explained(error)}", file=sys.stderr)
            return 1


def _explained(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "out of memory: use fewer --workers, or a smaller --tile"
    if isinstance(error, GeoweedError | OSError):
        return redact(str(error))
    return redact(f"{error!r}. This is a fault in geoweed: set GEOWEED_DEBUG=1 to see where")
