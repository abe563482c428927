"""An orthomosaic: named bands and a mask of the imaged ground, for any window."""

import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyproj
import rasterio.features
from affine import Affine

from geoweed.errors import GeoweedError
from geoweed.fields import Outline
from geoweed.imagery import border
from geoweed.imagery.arrays import InMemory
from geoweed.imagery.bands import ALPHA, SPECTRAL, ambiguous, check_order, choose_names, parse_names
from geoweed.imagery.files import Files
from geoweed.imagery.grid import Grid, Window
from geoweed.imagery.origins import origin_of
from geoweed.imagery.rasters import kept_open
from geoweed.imagery.sources import Source
from geoweed.jit import Array
from geoweed.settings import plain

type Image = Any
"""A path or URL, several of them, a folder, a georeferenced `xarray.DataArray` or a `Mosaic`."""

PIXEL_LIMITS_M = (2e-5, 10.0)
MAX_SIDE_PX = 2_000_000
_SAMPLE_PX, _SAMPLES = 256, 32


@dataclass(frozen=True)
class Mosaic:
    source: Source
    grid: Grid
    names: tuple[str, ...]
    """A name for every band of the source."""
    alpha_guessed: bool
    boundary: Any = None
    """A polygon in (column, row). What lies outside it counts as not imaged."""

    @classmethod
    def open(
        cls,
        image: Image,
        bands: str | Sequence[str] | None = None,
        pixel_size_m: float | None = None,
        crs: str | None = None,
    ) -> Mosaic:
        """Read the header. `pixel_size_m` and `crs` are for files that lack them."""
        if isinstance(image, Mosaic):
            return image
        bands, pixel_size_m = plain((bands, pixel_size_m))
        if isinstance(opened := origin_of(image), Mosaic) and not (bands or pixel_size_m or crs):
            return opened
        source = open_source(image)
        header = source.header
        names = choose_names(header.descriptions, header.tags, parse_names(bands) if bands else None, header.name)
        if isinstance(source, Files) and len(source.layers) > 1:
            check_order(names, header.band_names)
        return cls(source, _georeference(header.grid, header.name, pixel_size_m, crs), names, not bands)

    @property
    def name(self) -> str:
        return self.source.header.name

    @property
    def bands(self) -> tuple[str, ...]:
        return tuple(name for name in self.names if name in SPECTRAL)

    def require(self, bands: Sequence[str]) -> None:
        if missing := [band for band in bands if band not in self.bands]:
            raise GeoweedError(
                f"the model needs the bands {', '.join(bands)}, but {self.name} has {', '.join(self.bands)}, with no "
                f"{' or '.join(missing)}. Train on imagery like this, or correct the names with --bands"
            )

    def bounded(self, boundary: Outline | None) -> Mosaic:
        if boundary is None:
            return self
        shape = self.grid.in_pixels(boundary.to(self.grid.crs))
        if not shape.intersects(self.grid.window.box):
            raise GeoweedError(
                f"the boundary does not touch {self.name}: check that it is the right field, and its CRS"
            )
        return replace(self, boundary=shape)

    def may_cover(self, window: Window) -> bool:
        return self.boundary is None or bool(self.boundary.intersects(window.box))

    def read(self, window: Window, bands: Sequence[str]) -> tuple[Array, Array]:
        """(bands, y, x) values as stored, and (y, x) bool for the imaged ground. Overviews are never used."""
        if not self.may_cover(window):
            return np.zeros((len(bands), *window.shape), np.uint8), np.zeros(window.shape, bool)
        outer = window.grown(border.REACH_PX).overlap(self.grid.window)
        wanted = [self.names.index(name) for name in (*bands, ALPHA) if name in self.names]
        stored, mask = self.source.read(outer, wanted)
        values, valid = stored[: len(bands)], np.ones(outer.shape, bool) if mask is None else mask
        if len(stored) > len(bands):
            valid &= stored[-1] > 0
        if (declared := border.declared_valid(values, self.source.header.nodata)) is not None:
            valid &= declared
        if len(bands) > 1 and valid.any() and (fill := border.undeclared_border(values)) is not None:
            valid &= ~fill
        if self.boundary is not None and not self.boundary.contains(outer.box):
            corner = Affine.translation(outer.left, outer.top)
            valid &= rasterio.features.geometry_mask([self.boundary], outer.shape, corner, invert=True)
        rows, columns = window.within(outer).slices
        return values[:, rows, columns], valid[rows, columns]

    def narrowed(self, window: Window) -> Mosaic:
        """All that a worker needs to read this window."""
        return replace(self, source=self.source.narrowed(window.grown(border.REACH_PX).overlap(self.grid.window)))

    def samples(self, bands: Sequence[str]) -> list[tuple[Array, Array]]:
        """Small windows of imaged ground, spread evenly. They depend on the mosaic alone, never on a tiling."""
        found: list[tuple[Array, Array]] = []
        with kept_open():
            for window in filter(self.may_cover, _sample_windows(self._extent)):
                values, valid = self.read(window, bands)
                if valid.any():
                    if len(found) < 2:
                        self._check_alpha(window)
                    found.append((values, valid))
                    if len(found) == _SAMPLES:
                        break
        return found

    @property
    def _extent(self) -> Window:
        left, top, right, bottom = map(int, (self.boundary or self.grid.window.box).bounds)
        return Window(top, left, bottom + 1, right + 1).overlap(self.grid.window)

    def _check_alpha(self, window: Window) -> None:
        if self.alpha_guessed and ALPHA in self.names:
            alpha = self.source.read(window, [self.names.index(ALPHA)])[0]
            seen = alpha[alpha > 0]
            if seen.size > 1000 and np.mean(seen == seen.max()) < 0.25 and seen.min() < seen.max():
                raise ambiguous(self.name, f"has a band {self.names.index(ALPHA) + 1} that is not a mask")

    def exposure(self, samples: Sequence[tuple[Array, Array]]) -> float:
        """The typical brightness, in the file's own units. Dividing by it undoes bit depth and exposure."""
        brightness = [values[:, valid][:, ::5].mean(axis=0) for values, valid in samples]
        if not brightness:
            raise GeoweedError(f"{self.name} has no imaged ground: every pixel is no data")
        if (typical := float(np.median(np.concatenate(brightness)))) <= 0:
            raise GeoweedError(f"{self.name} is mostly zero or negative: it is not an image of a field")
        return typical


def open_source(image: Any) -> Source:
    """From a `DataArray`, or one or several paths."""
    if hasattr(image, "dims"):
        return InMemory.of(image)
    given = image if isinstance(image, list | tuple) else [image]
    if not given or not all(isinstance(location, str | os.PathLike) for location in given):
        raise GeoweedError("a mosaic is a path or URL, a list of them, or a georeferenced xarray.DataArray")
    return Files.open(given)


def _georeference(grid: Grid, name: str, pixel_size_m: float | None, crs: str | None) -> Grid:
    if crs and not grid.crs:
        if grid.transform.is_identity:
            raise GeoweedError(f"{name} has no world file to place it in {crs}: give --pixel-size instead of --crs")
        try:
            grid = replace(grid, crs=pyproj.CRS(crs).to_wkt())
        except pyproj.exceptions.CRSError:
            raise GeoweedError(f"--crs: {crs!r} is not a known CRS. Give one such as EPSG:32632") from None
    if grid.crs is None or grid.transform.is_identity:
        if pixel_size_m is None:
            how = (
                "--pixel-size METRES"
                if grid.transform.is_identity
                else "--crs, as in --crs EPSG:32632, or --pixel-size"
            )
            raise GeoweedError(f"{name} has no coordinate system, so its areas are unknown: give {how}")
        local = Affine(pixel_size_m, 0, 0, 0, -pixel_size_m, grid.height * pixel_size_m)
        in_metres = math.isclose(abs(grid.transform.a), pixel_size_m, rel_tol=0.02) and not grid.transform.is_identity
        grid = replace(grid, crs=None, transform=grid.transform if in_metres else local)
    elif pixel_size_m and not math.isclose(pixel_size_m, grid.pixel_size_m, rel_tol=0.05):
        raise GeoweedError(f"{name} is georeferenced, with pixels of {grid.pixel_size_m:.3g} m: leave out --pixel-size")
    if grid.transform.is_degenerate or not all(PIXEL_LIMITS_M[0] <= side <= PIXEL_LIMITS_M[1] for side in grid.pixel_m):
        raise GeoweedError(
            f"{name} has pixels of {grid.pixel_m[1]:.3g} m, which cannot be right: check its georeference"
        )
    if max(grid.height, grid.width) > MAX_SIDE_PX:
        raise GeoweedError(f"{name} is over the limit of {MAX_SIDE_PX:,} px a side: map it in parts")
    return grid


def spread_tiles(extent: Window, side: int) -> Iterator[Window]:
    """Every tile of a window, in an order whose every beginning is evenly spread."""
    lattice = extent.coarsened(side, side)
    rows, columns = lattice.shape
    stride = round(rows * columns * 0.618034) or 1
    while math.gcd(stride, rows * columns) > 1:
        stride += 1
    for step in range(rows * columns):
        row, column = divmod(step * stride % (rows * columns), columns)
        top, left = side * (lattice.top + row), side * (lattice.left + column)
        yield Window(top, left, top + side, left + side).overlap(extent)


def _sample_windows(extent: Window) -> Iterator[Window]:
    # In a large mosaic each stays inside one block of the file, the border's margin included.
    side = _SAMPLE_PX if math.prod(extent.shape) <= 4 * _SAMPLES * _SAMPLE_PX**2 else 2 * _SAMPLE_PX
    for block in spread_tiles(extent, side):
        yield block.grown(-min((side - _SAMPLE_PX) // 2, min(block.shape) // 4))
