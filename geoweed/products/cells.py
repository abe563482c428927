"""Cells of whole pixels: counting classes into them, and turning the counts into layers."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from geoweed.classes import ClassInfo, with_role
from geoweed.imagery.grid import Grid, Window
from geoweed.jit import Array, kernel

COUNTABLE_PIXEL_M = 0.03
"""In coarser pixels a seedling is a speck or nothing, so plants are not counted."""

WEEDY_M2 = 4e-4
"""A cell is weedy from 4 cm² of weed."""
JUDGED_FROM = 0.75
"""A cell is known ground if this much of it was imaged and is not doubtful."""

LAYERS = {
    "weed_cover": ("weed cover, as a share of the imaged area", "1"),
    "weed_density": ("weed plants per imaged square metre", "m-2"),
    "species_cover": ("cover of each weed species, as a share of the imaged area", "1"),
    "crop_cover": ("crop cover, as a share of the imaged area", "1"),
    "protect_cover": ("cover of classes that are never to be sprayed, as a share of the imaged area", "1"),
    "imaged_fraction": ("share of the cell that was imaged", "1"),
    "doubtful_fraction": ("share of the imaged area that is unlike the model's training images", "1"),
    "cell_area": ("ground area of the cell", "m2"),
}
"""Each layer's long name and units."""

CHUNK = 512
DOUBTFUL = 0
"""In counts, planes 1 and up are the class codes. This one holds the doubtful pixels."""


def cell_pixels(grid: Grid, cell_m: float) -> tuple[int, int]:
    rows, columns = (max(round(cell_m / side), 1) for side in grid.pixel_m)
    return rows, columns


def species_legend(classes: Sequence[ClassInfo]) -> list[ClassInfo]:
    """The codes of `species.tif`. Clean cells have their own, since zero is no data."""
    return [*with_role(classes, "weed"), ClassInfo(len(classes) + 1, "no weeds", "soil", "#f1ede4")]


def count_cells(classes: Array, core: Window, cell: tuple[int, int], codes: int) -> Array:
    """(codes + 1, y, x) uint32 for the cells that a tile touches. Tiles that share a cell each count their part."""
    out = np.zeros((codes + 1, *core.coarsened(*cell).shape), np.uint32)
    edges = np.array([0, *range(cell[1] - core.left % cell[1], core.shape[1], cell[1]), core.shape[1]])
    _count(classes, core.top % cell[0], cell[0], edges, out[1:])
    return out


@kernel
def _count(plane: Array, offset: int, cell_rows: int, edges: Array, out: Array) -> None:
    """Count down the columns first, which vectorises, and then across each cell."""
    columns = np.zeros((len(out), plane.shape[1]), np.uint8)
    pending = 0
    for y in range(len(plane)):
        row = plane[y]
        for index in range(len(columns)):
            counts, code = columns[index], np.uint8(index + 1)
            for x in range(len(row)):
                counts[x] += np.uint8(row[x] == code)
        pending += 1
        if pending == 255 or y + 1 == len(plane) or (y + offset + 1) % cell_rows == 0:
            for index in range(len(columns)):
                for cell in range(len(edges) - 1):
                    total = 0
                    for count in columns[index, edges[cell] : edges[cell + 1]]:
                        total += count
                    out[index, (y + offset) // cell_rows, cell] += total
            columns[:] = 0
            pending = 0


@dataclass(frozen=True)
class Counts:
    """The counts of a whole mosaic in a scratch file, with the plants as a last plane."""

    path: Path
    shape: tuple[int, int, int]

    @classmethod
    def create(cls, path: Path, cells: Grid, codes: int) -> Counts:
        counts = cls(path, (cells.height, cells.width, codes + 2))
        # Real zeros, since writing into a hole on a full disk would crash the process.
        with path.open("wb") as file:
            for _ in range(cells.height):
                file.write(bytes(4 * cells.width * (codes + 2)))
        return counts

    def _mapped(self) -> Array:
        """Mapped afresh for each use, so that its pages do not pile up in memory."""
        return np.memmap(self.path, np.uint32, "r+", shape=self.shape)

    def add(self, window: Window, counts: Array) -> None:
        self._mapped()[(*window.slices, slice(-1))] += counts.transpose(1, 2, 0)

    def add_plants(self, rows: Array, columns: Array) -> None:
        np.add.at(self._mapped()[..., -1], (rows, columns), 1)

    def read(self, window: Window) -> Array:
        return np.array(self._mapped()[window.slices].transpose(2, 0, 1), np.float64, order="C")


def layers(
    counts: Array, cell_area_m2: Array, pixels: int, classes: Sequence[ClassInfo], countable: bool
) -> dict[str, Array]:
    """`LAYERS` as float32, from `Counts`. Cells with no imaged ground are NaN, never zero."""
    imaged = counts[1:-1].sum(axis=0)
    known = np.where(imaged > 0, imaged, np.nan)

    def cover(role: str) -> Array:
        return np.asarray(counts[[entry.code for entry in with_role(classes, role)]])

    values = {
        "weed_cover": cover("weed").sum(axis=0) / known,
        "weed_density": counts[-1] / (known / pixels * cell_area_m2) * (1 if countable else np.nan),
        "species_cover": cover("weed") / known,
        "crop_cover": cover("crop").sum(axis=0) / known,
        "protect_cover": cover("protect").sum(axis=0) / known,
        "imaged_fraction": imaged / pixels,
        "doubtful_fraction": counts[DOUBTFUL] / known,
        "cell_area": cell_area_m2,
    }
    return {name: layer.astype(np.float32) for name, layer in values.items()}
