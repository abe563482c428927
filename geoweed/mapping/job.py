"""One mosaic on its way to one result folder: what its tasks share, and what a tile leaves behind."""

import hashlib
import io
import json
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from geoweed import storage
from geoweed.classes import ClassInfo
from geoweed.imagery.grid import Grid, Window
from geoweed.imagery.rasters import kept_open
from geoweed.imagery.view import View
from geoweed.jit import Array
from geoweed.mapping.tile import CHUNK_PX, descending, haloed, map_tile
from geoweed.method.prediction import Prediction
from geoweed.model import Model
from geoweed.products import cells, pictures, stores
from geoweed.products.plants import TilePlants, find_plants

ALGORITHM = 7
"""Raise this with any change to a result or a `Record`, so that a resume never mixes tiles from before and after it."""
OVERVIEW_STEP = 4
_LONGEST_COLUMN = 8


def fingerprints_of(parts: Any) -> list[str]:
    """What each version of the algorithm calls the same inputs. Today's is the last."""
    texts = (json.dumps([version, parts], sort_keys=True) for version in range(1, ALGORITHM + 1))
    return [hashlib.sha256(text.encode()).hexdigest()[:20] for text in texts]


@dataclass(frozen=True)
class Record:
    """What finishing needs of a tile. It is written after the tile's chunks, and so marks the tile as done."""

    counts: Array
    plants: TilePlants
    picture: Array
    overlay: Array
    overview: Array
    """The class of every `OVERVIEW_STEP`th pixel."""
    candidates: Array
    """Packed bits: the pixels that belong to its plants."""
    chunks: Array
    """The windows of the chunks that were written. The others have no imaged ground."""

    def to_bytes(self) -> bytes:
        arrays = {part.name: getattr(self, part.name) for part in fields(self) if part.name != "plants"}
        np.savez(buffer := io.BytesIO(), **arrays, **vars(self.plants))
        return stores.compress(buffer.getvalue())

    @classmethod
    def from_bytes(cls, data: bytes) -> Record:
        arrays = dict(np.load(io.BytesIO(stores.decompress(data)), allow_pickle=False))
        return cls(plants=TilePlants(*(arrays.pop(part.name) for part in fields(TilePlants))), **arrays)


@dataclass(frozen=True)
class Job:
    view: View
    model: Model
    classes: tuple[ClassInfo, ...]
    cell_m: float
    tile_px: int
    folder: str
    """Where its tiles are staged."""

    @property
    def grid(self) -> Grid:
        return self.view.mosaic.grid

    @cached_property
    def cell_px(self) -> tuple[int, int]:
        return cells.cell_pixels(self.grid, self.cell_m)

    @property
    def variables(self) -> tuple[stores.Variable, stores.Variable]:
        return stores.pixel_variables(self.grid, CHUNK_PX, self.classes)

    def tiles(self) -> list[Window]:
        return list(self.grid.window.tiles(self.tile_px))

    def unfinished_tiles(self) -> list[Window]:
        done = set(storage.files_under(f"{self.folder}/records"))
        return [tile for tile in self.tiles() if _record_name(tile) not in done]

    def chunk_location(self, variable: stores.Variable, chunk: Window) -> str:
        return f"{self.folder}/pixels.zarr/{variable.key(chunk)}"

    def read_record(self, tile: Window) -> Record:
        return Record.from_bytes(storage.read(self._record_location(tile)))

    def forget_broken_tiles(self) -> bool:
        """Mark as not done any tile that has lost a chunk. Returns whether there were any."""
        stored = {f"{self.folder}/pixels.zarr/{name}" for name in storage.files_under(f"{self.folder}/pixels.zarr")}
        broken = False
        for tile in set(self.tiles()) - set(self.unfinished_tiles()):
            chunks = map(Window._make, self.read_record(tile).chunks.tolist())
            if any(
                self.chunk_location(variable, chunk) not in stored for chunk in chunks for variable in self.variables
            ):
                storage.remove(self._record_location(tile))
                broken = True
        return broken

    def write_tile(self, tile: Window, found: Prediction, picture: Array, doubtful: Array | None = None) -> None:
        """`doubtful` gives the cells' counts of doubtful pixels, where the prediction no longer has them."""
        chunks = [chunk for chunk in tile.tiles(CHUNK_PX) if found.classes[chunk.within(tile).slices].max()]
        storage.write_all(
            {
                self.chunk_location(variable, chunk): variable.encode(plane[chunk.within(tile).slices])
                for chunk in chunks
                for variable, plane in zip(self.variables, found.planes, strict=False)
            }
        )
        step, codes = pictures.overview_step(self.grid), len(self.classes)
        counts = cells.count_cells(found.classes, tile, self.cell_px, codes)
        if doubtful is not None:
            counts[cells.DOUBTFUL] = doubtful
        elif found.doubtful.max():
            counts[cells.DOUBTFUL] = cells.count_cells(found.doubtful, tile, self.cell_px, 1)[1]
        overlay = pictures.weed_overlay(cells.count_cells(found.classes, tile, (step, step), codes), self.classes)
        plants = find_plants(found, tile, self.grid, self.classes)
        record = Record(
            counts,
            plants,
            picture,
            overlay,
            np.ascontiguousarray(found.classes[::OVERVIEW_STEP, ::OVERVIEW_STEP]),
            np.packbits(found.likeliest_weed),
            np.array(chunks, np.int64).reshape(-1, 4),
        )
        storage.write(self._record_location(tile), record.to_bytes())

    def is_done(self, tile: Window) -> bool:
        return storage.exists(self._record_location(tile))

    def _record_location(self, tile: Window) -> str:
        return f"{self.folder}/records/{_record_name(tile)}"

    def narrowed(self, window: Window) -> Job:
        mosaic = self.view.mosaic.narrowed(self.view.needed(haloed(self.view, self.model, window)))
        return replace(self, view=replace(self.view, mosaic=mosaic))


def _record_name(tile: Window) -> str:
    return "-".join(map(str, tile))


def in_columns(tiles: Sequence[Window], workers: int) -> list[list[Window]]:
    """Tiles that lie one below the other share a task and their halos. Tasks get shorter, so that all end together."""
    columns: list[list[Window]] = []
    longest = 0
    for placed, tile in enumerate(sorted(tiles, key=lambda tile: (tile.left, tile.top))):
        if not columns or len(columns[-1]) >= longest or columns[-1][-1][2:] != (tile.top, tile.right):
            columns.append([])
            longest = min((len(tiles) - placed) // (2 * workers), _LONGEST_COLUMN)
        columns[-1].append(tile)
    return columns


def run_column(job: Job, tiles: Sequence[Window]) -> None:
    """The task. It reads its own window and writes its own chunks, so no pixel passes through the client."""
    job = replace(job, view=descending(job.view, job.model, tiles))
    with kept_open():
        for tile in tiles:
            if not job.is_done(tile):
                run_tile(job, tile)


def run_tile(job: Job, tile: Window) -> None:
    step = pictures.overview_step(job.grid)
    found, bands = map_tile(job.view, job.model, tile, step)
    blank = np.zeros((*tile.coarsened(step, step).shape, 3), np.uint8)
    job.write_tile(tile, found, blank if bands is None else pictures.natural(bands, job.view.bands))
