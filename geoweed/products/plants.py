"""From weed pixels to plants.

A plant is a connected patch of possible weed up to `PLANT_M` across. A larger patch is cut on a fixed grid of that
size, and flagged. Each tile finds *pieces*, with exact integer sums. Those that reach its edge are joined later,
so no halo is needed and the tiling leaves no trace.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from geoweed.classes import ClassInfo, role_table, with_role
from geoweed.imagery.grid import Grid, Window
from geoweed.jit import Array, kernel
from geoweed.method.prediction import CERTAIN, Prediction
from geoweed.segment.runs import ROW, START, STOP, components, count_of, find_runs, touching

PLANT_M = 0.5
_LEAST_PX = 4
_SURE_PX, _SURE_M2 = 16, (2e-5, 4e-4)
"""Less weed than this many pixels is a speck, within these bounds on the ground."""

ID, TOP, LEFT, BOTTOM, RIGHT, PEAK, PATCH, PIXELS, WEED_PIXELS, WEIGHT, SUM_Y, SUM_X, VOTES = range(13)
"""Columns of a table of pieces or plants. From `VOTES` on there is one for each weed class."""


@dataclass(frozen=True)
class TilePlants:
    whole: Array
    """The plants that lie wholly inside the tile."""
    pieces: Array
    """The pieces of patches that reach its edge."""
    patch: Array
    """Which of those pieces are joined inside the tile."""
    edge: Array
    """Runs on the edge, in the mosaic's pixels, with their piece as a fourth column."""


def cut_px(grid: Grid) -> int:
    return max(round(PLANT_M / grid.pixel_size_m), 1)


def find_plants(found: Prediction, core: Window, grid: Grid, classes: Sequence[ClassInfo]) -> TilePlants:
    cut, corner = cut_px(grid), np.array([core.top, core.left, core.left], np.int32)
    placed = find_runs(found.likeliest_weed, cut, core.top, core.left)
    runs, pairs = placed - corner, touching(placed)
    piece = components(len(runs), pairs, _square(placed[:, ROW], placed[:, START], cut))
    weeds = [entry.code for entry in with_role(classes, "weed")]
    column = np.zeros(256, np.int64)
    column[weeds] = VOTES + np.arange(len(weeds))
    pieces = np.zeros((count_of(piece), VOTES + len(weeds)), np.int64)
    planes = found.classes, found.weed_probability, found.likeliest_weed
    _measure(runs, piece, *planes, role_table(classes, "weed"), column, core.top, core.left, grid.width, pieces)

    patch = components(len(pieces), piece[pairs[:, :2]])
    height, width = core.shape
    on_edge = np.isin(runs[:, ROW], (0, height - 1)) | (runs[:, START] == 0) | (runs[:, STOP] == width)
    unfinished = np.isin(patch, patch[piece[on_edge]])
    edge = np.column_stack([placed[on_edge], (np.cumsum(unfinished) - 1)[piece[on_edge]]])
    return TilePlants(
        _plants(pieces[~unfinished], patch[~unfinished], cut), pieces[unfinished], patch[unfinished], edge
    )


@kernel
def _measure(
    runs: Array, piece: Array, classes: Array, probability: Array, likeliest: Array, is_weed: Array, column: Array,
    top: int, left: int, grid_width: int, out: Array,
) -> None:  # fmt: skip
    for run in range(len(runs)):
        y, start, stop, k = runs[run, ROW], runs[run, START], runs[run, STOP], piece[run]
        if out[k, PIXELS] == 0:
            out[k, ID], out[k, TOP], out[k, LEFT] = (y + top) * grid_width + start + left, y + top, start + left
        out[k, LEFT], out[k, RIGHT] = min(out[k, LEFT], start + left), max(out[k, RIGHT], stop + left)
        out[k, BOTTOM] = y + top + 1
        weight = sum_x = peak = weed = 0
        for x in range(start, stop):
            level = np.int64(probability[y, x])
            weight, sum_x, peak = weight + level, sum_x + level * (x + left), max(peak, level)
            weed += is_weed[classes[y, x]]
        out[k, PEAK] = max(out[k, PEAK], peak)
        out[k, PIXELS] += stop - start
        out[k, WEED_PIXELS] += weed
        out[k, WEIGHT] += weight
        out[k, SUM_Y] += weight * (y + top)
        out[k, SUM_X] += sum_x
        out[k, column[likeliest[y, start]]] += weight


def join_edges(tiles: Sequence[TilePlants], cut: int) -> Array:
    """The plants that reach a tile's edge."""
    starts = np.cumsum([0, *(len(tile.pieces) for tile in tiles)])
    edge = np.vstack([tile.edge + np.array([0, 0, 0, start]) for tile, start in zip(tiles, starts, strict=False)])
    edge = edge[np.lexsort((edge[:, START], edge[:, ROW]))]
    links = [edge[:, 3][touching(np.ascontiguousarray(edge[:, :3], np.int32))[:, :2]]]
    for tile, start in zip(tiles, starts, strict=False):
        _, first, patch = np.unique(tile.patch, return_index=True, return_inverse=True)
        links.append(start + np.column_stack([np.arange(len(patch)), first[patch]]))
    pieces = np.vstack([tile.pieces for tile in tiles])
    return _plants(pieces, components(len(pieces), np.vstack(links)), cut)


def _plants(pieces: Array, patch: Array, cut: int) -> Array:
    patch = np.unique(patch, return_inverse=True)[1]
    whole = _merged(pieces, patch)
    large = np.maximum(whole[:, BOTTOM] - whole[:, TOP], whole[:, RIGHT] - whole[:, LEFT]) > cut
    parts = pieces[large[patch]]
    parts[:, PATCH] = 1
    keys = np.column_stack([patch[large[patch]], _square(parts[:, TOP], parts[:, LEFT], cut)])
    plants = np.vstack([whole[~large], _merged(parts, np.unique(keys, axis=0, return_inverse=True)[1].ravel())])
    return np.asarray(plants[(plants[:, PIXELS] >= _LEAST_PX) | (plants[:, WEED_PIXELS] > 0)])


def _merged(pieces: Array, label: Array) -> Array:
    order = np.argsort(label, kind="stable")
    starts = np.flatnonzero(np.diff(label[order], prepend=-1))
    parts = np.split(pieces[order], [BOTTOM, PIXELS], axis=1)
    return np.hstack(
        [way.reduceat(part, starts) for way, part in zip((np.minimum, np.maximum, np.add), parts, strict=True)]
    )


def _square(rows: Array, columns: Array, cut: int) -> Array:
    return np.asarray((rows // cut).astype(np.int64) << 32 | columns // cut)


def centres(plants: Array) -> tuple[Array, Array]:
    """Rows and columns, weighted by probability, where (0, 0) is the mosaic's corner."""
    weight = plants[:, WEIGHT].clip(1)
    return plants[:, SUM_Y] / weight + 0.5, plants[:, SUM_X] / weight + 0.5


def shuffled(ids: Array) -> Array:
    """A key that sorts ids into an order which looks random, and is always the same."""
    mixed = ids.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    return np.asarray((mixed ^ (mixed >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9))


def speck_px(grid: Grid) -> float:
    """Fewer weed pixels than this are a speck."""
    return 0.99 * float(np.clip(_SURE_PX, *np.divide(_SURE_M2, grid.pixel_size_m**2)))


def is_sure(plants: Array, grid: Grid) -> Array:
    """Plants with more than a speck that is mapped as weed. The rest are doubtful, and are not counted."""
    return np.asarray(plants[:, WEED_PIXELS] >= speck_px(grid))


def describe(plants: Array, grid: Grid, classes: Sequence[ClassInfo]) -> dict[str, Array]:
    """The columns of `plants.gpkg`."""
    x, y = grid.xy(*centres(plants))
    box_x, box_y = grid.xy(plants[:, [TOP, TOP, BOTTOM, BOTTOM]], plants[:, [LEFT, RIGHT, LEFT, RIGHT]])
    names = np.array([entry.name for entry in with_role(classes, "weed")], object)
    sure = is_sure(plants, grid)
    return {
        "id": plants[:, ID],
        "species": names[plants[:, VOTES:].argmax(axis=1)],
        "probability": plants[:, PEAK] / CERTAIN,
        "doubtful": ~sure,
        "patch": plants[:, PATCH] > 0,
        "area_m2": np.where(sure, plants[:, WEED_PIXELS], plants[:, PIXELS]) * grid.pixel_size_m**2,
        "x": x,
        "y": y,
        "xmin": box_x.min(axis=1),
        "ymin": box_y.min(axis=1),
        "xmax": box_x.max(axis=1),
        "ymax": box_y.max(axis=1),
        **{name: plants[:, column].astype(np.int32) for name, column in BOX_COLUMNS.items()},
    }


BOX_COLUMNS = {"top_px": TOP, "left_px": LEFT, "bottom_px": BOTTOM, "right_px": RIGHT}
