"""A grid of pixels on the ground, and windows of it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyproj
import shapely
from affine import Affine

from geoweed.jit import Array


class Window(NamedTuple):
    """Rows `top` to `bottom` and columns `left` to `right`, the ends excluded."""

    top: int
    left: int
    bottom: int
    right: int

    @property
    def shape(self) -> tuple[int, int]:
        return max(self.bottom - self.top, 0), max(self.right - self.left, 0)

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    @property
    def spans(self) -> tuple[tuple[int, int], tuple[int, int]]:
        """The form that rasterio takes."""
        return (self.top, self.bottom), (self.left, self.right)

    @property
    def box(self) -> Any:
        """A shapely polygon in (column, row)."""
        return shapely.box(self.left, self.top, self.right, self.bottom)

    @property
    def empty(self) -> bool:
        return 0 in self.shape

    def grown(self, margin: int) -> Window:
        return Window(self.top - margin, self.left - margin, self.bottom + margin, self.right + margin)

    def overlap(self, other: Window) -> Window:
        top, left = max(self.top, other.top), max(self.left, other.left)
        return Window(top, left, min(self.bottom, other.bottom), min(self.right, other.right))

    def within(self, outer: Window) -> Window:
        """The same pixels, counted from another window's corner."""
        return Window(self.top - outer.top, self.left - outer.left, self.bottom - outer.top, self.right - outer.left)

    def coarsened(self, rows: int, columns: int) -> Window:
        """The cells of a coarser grid that it touches."""
        return Window(self.top // rows, self.left // columns, -(-self.bottom // rows), -(-self.right // columns))

    def strips(self, rows: int) -> Iterator[Window]:
        """Its parts in each band of rows that hangs on the origin."""
        for top in range(self.top // rows * rows, self.bottom, rows):
            yield self._replace(top=max(top, self.top), bottom=min(top + rows, self.bottom))

    def divided(self, count: int) -> Iterator[Window]:
        """Bands of rows of much the same height."""
        edges = sorted({self.top + self.shape[0] * part // count for part in range(count + 1)})
        return (self._replace(top=top, bottom=bottom) for top, bottom in pairwise(edges))

    def aligned(self, side: int) -> Window:
        """Grown to whole squares."""
        return Window(*(edge * side for edge in self.coarsened(side, side)))

    def tiles(self, side: int) -> Iterator[Window]:
        """Its parts in each square of a grid that hangs on the origin, in scan order."""
        for top in range(self.top // side * side, self.bottom, side):
            for left in range(self.left // side * side, self.right, side):
                yield Window(top, left, top + side, left + side).overlap(self)


@dataclass(frozen=True)
class Grid:
    height: int
    width: int
    transform: Affine
    """From (column, row) to coordinates."""
    crs: str | None
    """WKT. With none, coordinates are metres on a local plane."""

    @property
    def window(self) -> Window:
        return Window(0, 0, self.height, self.width)

    @property
    def is_rotated(self) -> bool:
        return bool(self.transform.b or self.transform.d)

    @cached_property
    def pixel_m(self) -> tuple[float, float]:
        """The ground height and width of the middle pixel."""
        down, across = self._ground_steps(self.height / 2, self.width / 2)
        return float(f"{math.hypot(*down):.7g}"), float(f"{math.hypot(*across):.7g}")

    @property
    def pixel_size_m(self) -> float:
        return math.sqrt(self.pixel_m[0] * self.pixel_m[1])

    def pixel_areas_m2(self, window: Window) -> Array:
        """The true ground area of each pixel, which varies over a grid in degrees or Web Mercator."""
        down = (np.arange(window.top, window.bottom)[:, None] + 0.5) / self.height
        across = (np.arange(window.left, window.right) + 0.5) / self.width
        (a, b), (c, d) = self._corner_areas
        return np.asarray((1 - down) * (a + (b - a) * across) + down * (c + (d - c) * across))

    @cached_property
    def _corner_areas(self) -> list[list[float]]:
        return [
            [abs(float(np.linalg.det(self._ground_steps(row, column)))) for column in (0, self.width)]
            for row in (0, self.height)
        ]

    def _ground_steps(self, row: float, column: float) -> Array:
        """Metres east and north of one step down and of one step across."""
        reach = 100
        x, y = self.xy(row + np.array([0, reach, 0]), column + np.array([0, 0, reach]))
        crs = pyproj.CRS(self.crs) if self.crs else None
        if crs is None or not (crs.is_projected or crs.is_geographic):
            unit_m = crs.axis_info[0].unit_conversion_factor if crs and crs.axis_info else 1.0
            return np.column_stack([x[1:] - x[0], y[1:] - y[0]]) * unit_m / reach
        lon, lat = pyproj.Transformer.from_crs(crs, crs.geodetic_crs, always_xy=True).transform(x, y)
        bearing, _, metres = (crs.get_geod() or pyproj.Geod(ellps="WGS84")).inv(
            lon[[0, 0]], lat[[0, 0]], lon[1:], lat[1:]
        )
        return np.asarray(
            np.column_stack([np.sin(np.radians(bearing)), np.cos(np.radians(bearing))]) * metres[:, None] / reach
        )

    def xy(self, row: Any, column: Any) -> tuple[Array, Array]:
        """Coordinates of positions in pixels, where (0, 0) is the first pixel's outer corner."""
        t = self.transform
        return t.a * column + t.b * row + t.c, t.d * column + t.e * row + t.f

    def row_column(self, x: Any, y: Any) -> tuple[Array, Array]:
        t = self.transform
        dx, dy = x - t.c, y - t.f
        return (t.a * dy - t.d * dx) / t.determinant, (t.e * dx - t.b * dy) / t.determinant

    def in_pixels(self, shapes: Any) -> Any:
        """Shapes in its CRS as (column, row)."""
        with np.errstate(invalid="ignore"):
            return shapely.transform(shapes, lambda x, y: self.row_column(x, y)[::-1], interleaved=False)

    def on_ground(self, shapes: Any) -> Any:
        """The reverse of `in_pixels`."""
        return shapely.transform(shapes, lambda column, row: self.xy(row, column), interleaved=False)

    def corners(self) -> Array:
        """(4, 2) coordinates, in order round the edge."""
        rows, columns = np.array([0, 0, self.height, self.height]), np.array([0, self.width, self.width, 0])
        return np.column_stack(self.xy(rows, columns))

    def cut(self, window: Window) -> Grid:
        return Grid(*window.shape, self.transform @ Affine.translation(window.left, window.top), self.crs)

    def coarsened(self, rows: int, columns: int) -> Grid:
        """Cells of whole pixels from the same corner. The last ones may overhang."""
        height, width = self.window.coarsened(rows, columns).shape
        return replace(self, height=height, width=width, transform=self.transform @ Affine.scale(columns, rows))

    def profile(self) -> dict[str, Any]:
        """Keywords for `rasterio.open`."""
        return {"height": self.height, "width": self.width, "transform": self.transform, "crs": self.crs}

    def to_json(self) -> dict[str, Any]:
        return self.profile() | {"transform": list(self.transform)[:6]}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Grid:
        return cls(stored["height"], stored["width"], Affine(*stored["transform"]), stored["crs"])

    @classmethod
    def of(cls, dataset: Any) -> Grid:
        """The grid of an open rasterio dataset."""
        return cls(dataset.height, dataset.width, dataset.transform, dataset.crs.to_wkt() if dataset.crs else None)
