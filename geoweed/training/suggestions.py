"""Choosing the plants of a result whose labels would help most.

The oddest plants teach little, so each one chosen is typical of a group, and the groups differ.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.cluster.vq import kmeans2, vq

from geoweed.classes import role_table
from geoweed.imagery.grid import Window
from geoweed.jit import Array
from geoweed.products import plants
from geoweed.products.result import Result

_CROP_SHARE = 0.4
"""A weed that is mapped as crop shows nowhere else, and labels of weeds alone would make everything look like one."""
_POOL, _SPECK_PX, _LEAF_PX = 5000, 36, 2


class Suggestion(NamedTuple):
    place: tuple[Array, Array]
    suggested: str
    probability: float
    """That it is a weed."""


def suggestions(result: Result, count: int) -> list[Suggestion]:
    crop = list(_in_the_crop(result, int(_CROP_SHARE * count)))
    return [*_possible_weeds(result, count - len(crop)), *crop]


def _possible_weeds(result: Result, count: int) -> Iterator[Suggestion]:
    table, stored = result.read_plants(["species", "probability", *plants.BOX_COLUMNS]), result.pixels.weed_probability
    top, left, bottom, right = (table[name] for name in plants.BOX_COLUMNS)
    size, chance = (bottom - top) * (right - left), table["probability"]
    worth = (chance * (1 - chance) + 0.05) * size**0.25 * np.minimum(size / _SPECK_PX, 1) ** 2
    pool = _drawn(worth)
    for index in pool[_typical([np.log(size[pool]), chance[pool], top[pool], left[pool]], count)]:
        box = Window(*(int(edge[index]) for edge in (top, left, bottom, right)))
        own = np.nan_to_num(stored[box.slices].values)
        # What is surer than the plant's own peak belongs to a neighbour.
        at = _innermost(own * (own <= chance[index] + 1e-3), box)
        yield Suggestion(result.grid.xy(*np.add(at, 0.5)), table["species"][index], chance[index])


def _in_the_crop(result: Result, count: int) -> Iterator[Suggestion]:
    crop, weeds = (np.sqrt(np.nan_to_num(result.read_cells(name))) for name in ("crop_cover", "weed_cover"))
    cells, stored = np.unravel_index(_drawn(crop.ravel()), crop.shape), result.pixels
    name_of = {entry.code: entry.name for entry in result.classes}
    for index in _typical([crop[cells], weeds[cells], *cells], count):
        corner = np.multiply([axis[index] for axis in cells], result.summary["cell_px"])
        box = Window(*corner.tolist(), *(corner + result.summary["cell_px"]).tolist())
        at = _innermost(role_table(result.classes, "crop")[stored.classes[box.slices].values], box)
        name, chance = name_of[int(stored.classes[at])], float(stored.weed_probability[at])
        yield Suggestion(result.grid.xy(*np.add(at, 0.5)), name, chance)


def _drawn(worth: Array) -> Array:
    if not worth.any():
        return np.empty(0, int)
    return np.random.default_rng(0).choice(len(worth), _POOL, p=worth / worth.sum(dtype=np.float64))


def _typical(traits: list[Array], count: int) -> Array:
    """Those nearest to the centres of up to `count` clusters."""
    table = np.column_stack(traits).astype(float)
    if not (count := min(count, len(np.unique(table, axis=0)))):
        return np.empty(0, int)
    table = (table - table.mean(axis=0)) / (table.std(axis=0) + 1e-9)
    return np.asarray(np.unique(vq(kmeans2(table, count, minit="++", seed=0)[0], table)[0]))


def _innermost(plant: Array, box: Window) -> tuple[int, int]:
    """A plant's centre may lie between its leaves, and a label there would be read as one of the soil."""
    inner = ndimage.gaussian_filter(plant.astype(np.float32), _LEAF_PX, mode="constant") * plant
    row, column = np.unravel_index(np.argmax(inner), inner.shape)
    return box.top + int(row), box.left + int(column)
