"""Unsupervised segmentation of a raster of any size.

Blocks on a fixed grid are relaxed with an overlap. Two regions that meet at a block's edge become one if both
blocks saw them as one, so no seam is left and only the edges are held in memory.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from geoweed import storage, vectors
from geoweed.analysis.grey import TIFF, Grey, in_parallel
from geoweed.features.regions import region_texture
from geoweed.features.texture import feature_indexes
from geoweed.imagery.burn import outlines
from geoweed.imagery.grid import Window
from geoweed.imagery.mosaic import Image, spread_tiles
from geoweed.jit import Array
from geoweed.products import geotiff, stores
from geoweed.segment.relax import METHODS, noise_of, segment_array
from geoweed.segment.runs import components
from geoweed.segment.split import SECTOR_PX, Regions
from geoweed.settings import check_choice, check_range

BLOCK_PX, _OVERLAP_PX = 1024, 2 * SECTOR_PX
_SIDES = (np.s_[0, :], np.s_[:, 0], np.s_[-1, :], np.s_[:, -1])


@dataclass(frozen=True)
class _Block:
    count: int
    edges: list[Array]
    """The region on each pixel of its top, left, bottom and right, or 0 where it ends there."""


def write_segments(
    image: Image,
    out: storage.Location,
    *,
    method: str = "graph",
    band: int | str | None = None,
    smoothness: float = 1.0,
    polygons: storage.Location | None = None,
    bands: Any = None,
    workers: int | None = None,
    overwrite: bool = False,
) -> int:
    """Write a GeoTIFF of region numbers from 1, with 0 for no data. Returns how many regions there are.

    Args:
        method: `graph`, `two-scale`, `pixel` or `multiscale`.
        band: As for `write_texture`. By default the mean of the bands.
        smoothness: Higher gives fewer, larger regions.
        polygons: Also write each region, with its mean, energy and homogeneity, to this GeoPackage.
    """
    check_choice("method", method, METHODS)
    check_range("smoothness", smoothness, 0.01, 100)
    grey = Grey.open(image, band, bands)
    grey.check_output(out, overwrite, TIFF)
    if polygons:
        grey.check_output(polygons, overwrite, (".gpkg",))
    whole = grey.grid.window
    samples = (grey.read(window) for window, _ in zip(spread_tiles(whole, 256), range(32), strict=False))
    noise = float(np.median([noise_of(*sample) for sample in samples if sample[1].any()] or [2]))
    with storage.scratch() as scratch:

        def relax(core: Window) -> _Block:
            outer = core.grown(_OVERLAP_PX).overlap(whole)
            plane, valid = grey.read(outer)
            labels = np.pad(segment_array(plane, method, valid, noise, smoothness), 1)
            ringed = labels[core.within(outer.grown(1)).grown(1).slices]
            own = Regions.of(np.ascontiguousarray(ringed[1:-1, 1:-1])).plane()
            storage.write(scratch / f"{core.top}-{core.left}", stores.compress(own))
            return _Block(
                int(own.max()), [own[side] * (ringed[1:-1, 1:-1][side] == ringed[side][1:-1]) for side in _SIDES]
            )

        blocks = dict(in_parallel(relax, whole.tiles(BLOCK_PX), workers))
        first, joined, root = _stitch(blocks)
        gone, drawn = joined[joined != root], _Polygons(scratch / "regions.gpkg", grey)
        with geotiff.draft(
            scratch / "regions.tif", grey.grid, ["region"], "uint32", 0, compress="deflate", zlevel=1
        ) as dataset:
            for core, block in blocks.items():
                own = np.frombuffer(
                    stores.decompress(storage.read(scratch / f"{core.top}-{core.left}")), np.int32
                ).reshape(core.shape)
                number = first[core] + np.arange(1, block.count + 1)
                shared = np.isin(number, joined)
                number[shared] = root[np.searchsorted(joined, number[shared])]
                number -= np.searchsorted(gone, number)
                dataset.write(np.append(0, number).astype(np.uint32)[own], 1, window=core.spans)
                if polygons:
                    drawn.add(core, own, number, shared)
        storage.copy(scratch / "regions.tif", out)
        if polygons:
            storage.copy(drawn.finish(), polygons)
    return sum(block.count for block in blocks.values()) - len(gone)


def _stitch(blocks: dict[Window, _Block]) -> tuple[dict[Window, int], Array, Array]:
    """Each block's offset; the sorted regions that cross an edge; and the lowest number that each is joined to."""
    first = dict(zip(blocks, np.cumsum([0, *(block.count for block in blocks.values())]).tolist(), strict=False))
    by_corner, links = {core[:2]: core for core in blocks}, [np.empty((0, 2), np.int64)]
    for core, block in blocks.items():
        for side, corner in enumerate([(core.top - BLOCK_PX, core.left), (core.top, core.left - BLOCK_PX)]):
            if other := by_corner.get(corner):
                pairs = np.column_stack([block.edges[side], blocks[other].edges[side + 2]]).astype(np.int64)
                links.append(np.unique(pairs[pairs.all(axis=1)], axis=0) + [first[core], first[other]])
    joined, ends = np.unique(np.vstack(links), return_inverse=True)
    group = components(len(joined), ends.reshape(-1, 2))
    return first, joined, joined[np.unique(group, return_index=True)[1]][group]


class _Polygons:
    """Regions inside one block are written at once. Those that cross an edge wait for their other parts."""

    def __init__(self, path: Path, grey: Grey) -> None:
        self._path, self._grey = path, grey
        self._waiting: list[tuple[Array, Array, Array]] = []
        self._write(np.empty(0, int), np.empty(0, object), np.empty((0, 4)))

    def add(self, core: Window, own: Array, number: Array, shared: Array) -> None:
        if not len(number):
            return
        plane, regions = self._grey.read(core)[0], Regions.of(own)
        texture = region_texture(regions.runs, regions.region, plane, feature_indexes("asm,homogeneity"))
        sums = np.column_stack([regions.area, regions.sums(plane), texture * regions.area[:, None]])
        shapes, label = outlines(own, self._grey.grid, core, own > 0, held=core)
        shapes = shapes[np.argsort(label)]
        self._write(number[~shared], shapes[~shared], sums[~shared])
        self._waiting.append((number[shared], shapes[shared], sums[shared]))

    def finish(self) -> Path:
        if self._waiting:
            number, shapes, sums = (np.concatenate(column) for column in zip(*self._waiting, strict=True))
            order = np.argsort(number, kind="stable")
            numbers, starts = np.unique(number[order], return_index=True)
            whole = [shapely.union_all(parts) for parts in np.split(shapes[order], starts[1:])][: len(numbers)]
            self._write(numbers, np.array(whole, object), np.add.reduceat(sums[order], starts))
        return self._path

    def _write(self, number: Array, shapes: Array, sums: Array) -> None:
        means = dict(zip(("mean", "energy", "homogeneity"), (sums[:, 1:] / sums[:, :1]).T, strict=True))
        columns = {"region": number, "pixels": sums[:, 0].astype(int), **means}
        vectors.write_layer(
            self._path,
            "regions",
            shapes,
            columns,
            self._grey.grid.crs,
            "MultiPolygon",
            self._path.exists(),
            promote_to_multi=True,
        )
