"""Settings, defined and checked once for Python, the command line and workflow files."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from geoweed.errors import GeoweedError


def check_range(name: str, value: Any, low: float, high: float, unit: str = "") -> None:
    """`name` is the setting as users type it."""
    if (
        isinstance(value, bool)
        or not hasattr(value, "__float__")
        or not (math.isfinite(value) and low <= value <= high)
    ):
        raise GeoweedError(f"{name} must be a number from {low:g} to {high:,g}{unit and ' ' + unit}, not {value!r}")


def plain(value: Any) -> Any:
    """With Python's own numbers and lists for those of NumPy or xarray, which JSON cannot hold."""
    if hasattr(value, "__array__"):
        return value.__array__().tolist()
    return type(value)(map(plain, value)) if type(value) in (list, tuple) else value


def make_plain(settings: Any) -> None:
    """Every field of a frozen dataclass."""
    vars(settings).update({name: plain(value) for name, value in vars(settings).items()})


def one_or_more(given: Any) -> list[Any]:
    """For an argument that is one thing, or any collection of them. An xarray or a GeoDataFrame is one."""
    if given is None:
        return []
    is_one = isinstance(given, str) or any(hasattr(given, mark) for mark in ("dims", "to_crs"))
    return [given] if is_one or not isinstance(given, Iterable) else list(given)


class Percentage(float):
    """A share that was typed with `%`."""


def share(text: str) -> float:
    """A number, or a percentage such as `5%`."""
    number = float(text.strip().removesuffix("%"))
    return Percentage(number / 100) if "%" in text else number


def check_choice(name: str, value: Any, choices: Sequence[str]) -> None:
    if value not in choices:
        raise GeoweedError(f"{name} must be one of {', '.join(choices)}, not {value!r}")


@dataclass(frozen=True)
class MapSettings:
    cell_m: float = 0.25
    """The side of a result's cells. It is rounded to whole pixels."""
    tile_px: int | None = None
    """The side of a task's tile, rounded to whole storage chunks. It changes speed and memory, never the result."""

    def __post_init__(self) -> None:
        make_plain(self)
        check_range("cell", self.cell_m, 0.01, 100, "metres")
        if self.tile_px is not None:
            check_range("tile", self.tile_px, 1, 16384, "pixels")
