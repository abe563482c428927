"""Choosing the plants of a result whose labels would help most.

Some are doubtful: mapped as crop among weeds, or as a weed among crop. A few odd plants alone would teach a wrong
picture of each class, so the rest are spread over every class and size.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from geoweed.classes import role_table
from geoweed.imagery.grid import Window
from geoweed.jit import Array
from geoweed.method.prediction import CANDIDATE
from geoweed.products.plants import cut_px
from geoweed.products.result import Result

_DOUBTFUL_SHARE, _CROP_SHARE = 0.13, 0.3
_SQUARE_PX, _MOST_SQUARES = 1024, 48
_SPECK_M2, _SPECK_PX, _LEAF_PX = 6e-4, 4, 1.5
_NEIGHBOURS, _A_LITTLE = 12, 0.05


class Plants(NamedTuple):
    """Patches of crop or possible weed, each with a pixel to click on."""

    row: Array
    column: Array
    code: Array
    size_px: Array
    probability: Array
    """The mean weed probability of its pixels."""
    weed: Array
    """The chance that it is a weed and not crop."""
    is_alone: Array
    """False for a piece of plants that have grown together, where a click is ambiguous."""


def suggestions(result: Result, count: int) -> Plants:
    plants = Plants(
        *map(np.concatenate, zip(*(_plants_in(result, square) for square in _squares(result)), strict=True))
    )
    size = plants.size_px / max(_SPECK_M2 / result.grid.pixel_size_m**2, _SPECK_PX)
    clear = np.minimum(size, 1) ** 2 * np.where(plants.is_alone, 1, 0.1)
    plain, is_crop = clear * (1 - 3.6 * plants.weed * (1 - plants.weed)), plants.weed < 0.5
    rival, around = (np.where(is_crop, share, 1 - share) for share in (plants.weed, _weeds_around(plants, size >= 1)))
    doubt = np.minimum(rival / _A_LITTLE + _A_LITTLE, 1) * around**3
    order, chosen = np.lexsort((size, plants.code)), np.zeros(len(size), bool)
    for worth, share in (
        (doubt * clear * np.minimum(size / 3, 1) ** 2, _DOUBTFUL_SHARE),
        (is_crop * plain, _DOUBTFUL_SHARE + _CROP_SHARE),
        # The faintest labelled weeds sway how faint a weed the model finds, and the map shows too few of them.
        (~is_crop * plain / np.sqrt(size) / plants.probability.clip(CANDIDATE), 1),
        (plain, 1),
    ):
        chosen[order[_evenly((worth * ~chosen)[order], round(share * count) - chosen.sum())]] = True
    return Plants(*(column[chosen] for column in plants))


def _squares(result: Result) -> list[Window]:
    """A fair sample of the ground that has plants, so that a large field takes no longer than a small one."""
    cells = np.argwhere(result.read_cells("crop_cover") + result.read_cells("weed_cover") > 0)
    rng, whole = np.random.default_rng(0), result.grid.window
    drawn = cells[rng.integers(len(cells), size=100 * _MOST_SQUARES)] if len(cells) else np.zeros((1, 2), int)
    corners = dict.fromkeys(map(tuple, (drawn * result.summary["cell_px"] // _SQUARE_PX * _SQUARE_PX).tolist()))
    squares = [Window(top, left, top + _SQUARE_PX, left + _SQUARE_PX).overlap(whole) for top, left in corners]
    return squares[:_MOST_SQUARES]


def _plants_in(result: Result, square: Window) -> Plants:
    stored = result.pixels[["classes", "weed_probability"]].isel(y=square.slices[0], x=square.slices[1]).load()
    codes, chance = stored.classes.values, stored.weed_probability.values
    crop = role_table(result.classes, "crop")[codes]
    leaves = crop | (chance >= CANDIDATE)
    (rows, columns), patches = np.nonzero(leaves), ndimage.label(leaves, np.ones((3, 3)))[0]
    cut = cut_px(result.grid)
    lengths = [max(side.stop - side.start for side in box) for box in ndimage.find_objects(patches)]
    alone = np.array([0, *lengths])[patches[leaves]] <= cut
    piece = (rows // cut * _SQUARE_PX + columns // cut) * 2 + crop[leaves]
    plant = np.unique(np.where(alone, -patches[leaves], piece), return_inverse=True)[1]

    # A plant's centre may lie between its leaves, and a label there would be read as one of the soil.
    solid = ndimage.gaussian_filter(np.minimum(crop + np.nan_to_num(chance), 1), _LEAF_PX)[leaves].round(2)
    crop, chance, area = crop[leaves], chance[leaves], np.bincount(plant)
    off_centre = np.hypot(*(axis - (np.bincount(plant, axis) / area)[plant] for axis in (rows, columns)))
    at = np.lexsort((off_centre, -solid, plant))[np.cumsum(area) - area]

    size, weed = np.bincount(plant, crop + chance), np.bincount(plant, chance)
    place = rows[at] + square.top, columns[at] + square.left
    return Plants(*place, codes[leaves][at], size, weed / area, weed / size, alone[at])


def _weeds_around(plants: Plants, counted: Array) -> Array:
    """The share of weeds among each plant's nearest neighbours."""
    if counted.sum() <= _NEIGHBOURS:
        return np.ones(len(counted))
    places = np.column_stack([plants.row, plants.column])
    return np.asarray(plants.weed[counted][KDTree(places[counted]).query(places, _NEIGHBOURS + 1)[1][:, 1:]].mean(1))


def _evenly(worth: Array, count: int) -> Array:
    """The indices at `count` even steps through the total worth, taking none twice."""
    if count >= np.count_nonzero(worth):
        return np.flatnonzero(worth)
    total = np.cumsum(worth)
    found = np.unique(np.searchsorted(total, (np.arange(count) + 0.5) / max(count, 1) * total[-1]))
    if len(found) == count:
        return found
    return np.append(found, _evenly(worth * ~np.isin(np.arange(len(worth)), found), count - len(found)))
