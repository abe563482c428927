"""Texture layers and tables from a raster of any size."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from affine import Affine

from geoweed import storage
from geoweed.analysis.grey import TIFF, Grey, in_parallel
from geoweed.errors import GeoweedError
from geoweed.features import texture
from geoweed.features.cooccurrence import FEATURES
from geoweed.imagery.grid import Window
from geoweed.imagery.mosaic import Image
from geoweed.imagery.rasters import open_raster
from geoweed.jit import Array
from geoweed.products import geotiff
from geoweed.settings import check_choice, check_range

SUMMARIES = ("mean", "spread", "each")
_TILE_PX = 512


def write_texture(
    image: Image,
    out: storage.Location,
    *,
    band: int | str | None = None,
    window: int = 7,
    levels: int = 64,
    features: str | Sequence[str] = "all",
    distance: int = 1,
    directions: str = "mean",
    regions: storage.Location | None = None,
    bands: Any = None,
    value_range: tuple[float, float] | None = None,
    workers: int | None = None,
    overwrite: bool = False,
) -> None:
    """Co-occurrence features per window in a GeoTIFF or, where `out` is a CSV, per region or for the whole picture.

    Args:
        band: A number from 1, a band's name, or `h`, `s`, `v`, `grey` or `exg`.
        directions: Their `mean`, their mean and `spread`, or `each` of the four.
        regions: A raster of region numbers on the same grid, as `segment` writes.
        value_range: What the levels divide. By default 0 to 256 for 8 bits, and else the image's own range.
    """
    check_range("window", window, 3, 101, "pixels")
    check_range("levels", levels, 2, 256)
    check_choice("directions", directions, SUMMARIES)
    if window % 2 == 0:
        raise GeoweedError(f"the window needs a middle pixel, so its side must be odd, not {window}")
    as_table = storage.name_of(out).lower().endswith(".csv")
    check_range("distance", distance, 1, texture.MOST_DISTANCE_PX if as_table else window - 1, "pixels")
    if regions is not None and not as_table:
        raise GeoweedError("features per region are a table: name an output that ends in .csv")
    grey, wanted = Grey.open(image, band, bands, value_range), texture.feature_indexes(features)
    grey.check_output(out, overwrite, (*TIFF, ".csv"))
    steps = [(dy * distance, dx * distance) for dy, dx in texture.DIRECTIONS.values()]
    endings = {"mean": [""], "spread": ["", "_spread"], "each": [f"_{angle}" for angle in texture.DIRECTIONS]}[
        directions
    ]
    names = [FEATURES[index] + ending for ending in endings for index in wanted]

    def summarised(values: Array | list[Array]) -> Array:
        """(directions, features, ...) to one row for each name."""
        parts = list(values) if directions == "each" else [sum(values[1:], values[0]) / len(values)]
        return np.concatenate([*parts, np.std(values, axis=0)] if directions == "spread" else parts)

    if as_table:
        numbers, table = _per_region(grey, regions, levels, steps, workers)
        lines = [
            ",".join([str(number), *map("{:.7g}".format, row)])
            for number, row in zip(numbers, summarised(table[:, wanted]).T, strict=True)
        ]
        return storage.write(out, "\n".join([",".join(["region", *names]), *lines, ""]))

    def tile(core: Window) -> Array:
        outer = core.grown(window // 2).overlap(grey.grid.window)
        plane, valid = grey.read(outer, levels)
        inner = core.within(outer).slices
        at = np.arange(plane.size).reshape(plane.shape)[inner][valid[inner]]
        values = summarised([texture.in_windows(plane, valid, at, window, levels, step, wanted) for step in steps])
        if len(at) == valid[inner].size:
            return values.reshape(len(names), *core.shape)
        layers = np.full((len(names), *core.shape), np.nan, np.float32)
        layers[:, valid[inner]] = values
        return layers

    with storage.scratch() as scratch:
        with geotiff.draft(scratch / "texture.tif", grey.grid, names, "float32", np.nan, compress="none") as dataset:
            for core, layers in in_parallel(tile, grey.grid.window.tiles(_TILE_PX), workers):
                dataset.write(layers, window=core.spans)
        storage.copy(scratch / "texture.tif", out)


def _per_region(
    grey: Grey, regions: storage.Location | None, levels: int, steps: list[tuple[int, int]], workers: int | None
) -> tuple[Array, Array]:
    """Region numbers, and (directions, features, regions). Only pairs inside one region count."""
    if regions is not None:
        with open_raster(regions) as dataset:
            offset = ~grey.grid.transform @ dataset.transform
            is_elsewhere = dataset.crs and grey.grid.crs and not offset.almost_equals(Affine.identity(), 0.1)
            if dataset.shape != grey.grid.window.shape or is_elsewhere:
                raise GeoweedError(f"{storage.redact(regions)} is not on the image's grid")

    def tile(core: Window) -> tuple[Array, Array]:
        outer = core.grown(int(np.abs(steps).max())).overlap(grey.grid.window)
        plane, valid = grey.read(outer, levels)
        number, owned = valid.astype(np.int64), np.zeros_like(valid)
        if regions is not None:
            with open_raster(regions) as dataset:
                number *= dataset.read(1, window=outer.spans, masked=True).filled(0).astype(np.int64)
        owned[core.within(outer).slices] = True
        keys = []
        for direction, step in enumerate(steps):
            a, b = texture.pair_slices(plane.shape, step)
            keys.append(
                (number[a] << 18 | direction << 16 | plane[a].astype(int) << 8 | plane[b])[
                    owned[a] & (number[a] > 0) & (number[a] == number[b])
                ]
            )
        return np.unique(np.concatenate(keys), return_counts=True)

    parts = [part for _, part in in_parallel(tile, grey.grid.window.tiles(4 * _TILE_PX), workers)]
    keys, counts = (np.concatenate(column) for column in zip(*parts, strict=True))
    order = np.argsort(keys, kind="stable")
    keys, counts = keys[order], counts[order]
    numbers = np.unique(keys >> 18)
    table = np.full((len(steps), len(FEATURES), len(numbers)), np.nan)
    groups, starts = np.unique(keys >> 16, return_index=True)
    for group, own, times in zip(groups, np.split(keys, starts[1:]), np.split(counts, starts[1:]), strict=False):
        first, second = (np.repeat(level.astype(np.uint8), times) for level in (own >> 8 & 255, own & 255))
        table[group & 3, :, np.searchsorted(numbers, group >> 2)] = texture.of_pairs(first, second, levels)
    return numbers, table
