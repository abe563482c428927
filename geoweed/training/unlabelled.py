"""Models with no labels: a vegetation index for fallow, and crop rows as the teacher for the usual classifier."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from geoweed.classes import FALLOW_CLASSES, ROW_CLASSES
from geoweed.errors import GeoweedError
from geoweed.features import rows
from geoweed.features.colour import BRIGHT, GREEN, SOIL_GREEN, Palette, shares
from geoweed.features.filters import grow, smooth
from geoweed.imagery.grid import Window
from geoweed.imagery.mosaic import Mosaic, spread_tiles
from geoweed.imagery.view import View, normalise
from geoweed.jit import Array
from geoweed.method.fallow import LEAF_CONTRAST, Fallow
from geoweed.model import Model
from geoweed.products.cells import count_cells
from geoweed.training.scenes import Scene
from geoweed.training.stages import fit_pipeline
from geoweed.training.train import fitted, untrained

_INDICES = (
    # The bands' weights; the contrast of a leaf's edge with soil; the most that bare soil ever has.
    ({"nir": 1.0, "red": -1.0}, 0.22, 0.55),
    ({"green": 1.0, "red": -0.7, "blue": -0.3}, 0.088, 0.04),
)
_SCENE_M, _SCENE_PX, _BUDGET_PX = 8, (1024, 3072), 24e6
_ON_ROW, _OFF_ROW, _BETWEEN_ROWS = 0.13, 0.22, 0.32
"""Distances from a row, in spacings."""
_PURE, _IMPURE, _PURITY_CELLS = 0.92, 0.5, 20
"""The crop's share of a row's plants, and how far round that is judged."""
_EDGE, _MOSTLY = 0.5, 0.7
_LEAST_IN_ROWS = 0.2
_SOIL, _CROP, _WEED = 1, 2, 3
_LARGE, _TINY = 0.15, 0.02
"""Shares of the usual size of a plant in the row."""


def fallow_model(mosaic: Mosaic) -> Model:
    return _fallow(mosaic)[0]


def _fallow(mosaic: Mosaic) -> tuple[Model, View]:
    model, (view,) = untrained([mosaic], FALLOW_CLASSES)
    index = next((index for index in _INDICES if set(index[0]) <= set(model.bands)), None)
    if index is None:
        raise GeoweedError(
            f"with no labels, {mosaic.name} needs red, green and blue, or red and nir. It has {', '.join(model.bands)}"
        )
    by_band, contrast, greenest_soil = index
    direction = np.array(
        [
            by_band.get(band, 0) * max(model.levels) / level
            for band, level in zip(model.bands, model.levels, strict=True)
        ]
    )
    samples = [normalise(values, view.gains)[:, valid][:, ::5] for values, valid in mosaic.samples(model.bands)]
    greenness = shares(np.hstack(samples).T.astype(np.float32)) @ direction
    bare = greenness[greenness < min(np.percentile(greenness, 20), greenest_soil) + contrast]
    soil = min(float(np.median(bare)), greenest_soil) if len(bare) else greenest_soil
    weights = np.zeros((len(direction), len(direction) + 1), np.float32)
    weights[GREEN] = np.append(direction, -soil) * LEAF_CONTRAST / contrast
    weights[GREEN, -1] += SOIL_GREEN
    usual = np.zeros(len(direction), np.uint8)
    usual[[GREEN, BRIGHT]] = SOIL_GREEN, min(model.levels)
    return replace(model, method=Fallow(Palette(weights, usual))), view


def rows_model(mosaic: Mosaic) -> Model:
    """Large plants on the rows teach the crop, and plants between them the weeds.

    Training then pastes weeds into the rows too, so the model learns their look and not only their place.
    """
    fallow, view = _fallow(mosaic)
    cell = max(round(rows.CELL_M / view.grid.pixel_size_m), 1)
    side = int(np.clip(_SCENE_M / view.grid.pixel_size_m, *_SCENE_PX))
    scenes, plant_px, judged_px, spent = [], 0, 0, 0
    for window in spread_tiles(view.grid.window, side):
        bands, valid = view.read(window)
        plants, fringe = _plants(fallow, bands, valid)
        distance, purity = _rows_at(plants, cell)
        plant_px, judged_px = plant_px + len(distance), judged_px + np.isfinite(distance).sum()
        if np.isfinite(distance).any():
            labels = _seeds(plants, distance, purity) * (valid & ~fringe)
            scenes.append(Scene(bands, valid, labels, (0, window.top, window.left)))
        spent += int(valid.sum())
        if spent > _BUDGET_PX:
            break
    if judged_px <= _LEAST_IN_ROWS * plant_px:
        raise GeoweedError(
            f"found no crop rows in {mosaic.name}: train a model on a few labels, or use --fallow if there is no crop"
        )
    if not any((scene.labels == _WEED).any() for scene in scenes):
        raise GeoweedError(
            f"found rows in {mosaic.name}, but no plant between them to learn weeds from: train on a few labels"
        )
    return fitted(replace(fallow, classes=ROW_CLASSES), scenes, fit_pipeline, check=False)


def _plants(fallow: Model, bands: Array, valid: Array) -> tuple[Array, Array]:
    """The plants, without the blur that joins one to the next, and the fringe that may be either plant or soil."""
    planes = fallow.method.planes(bands, valid)
    green = fallow.method.predict(planes, valid, Window(0, 0, *valid.shape), fallow.classes, 1).classes > _SOIL
    contrast = smooth(planes[GREEN], 1).clip(SOIL_GREEN) - np.uint8(SOIL_GREEN)
    plants = green & (contrast > _EDGE * grow(contrast, 1, 2))
    return plants, grow(plants.view(np.uint8), 1).view(bool) & ~plants


def _rows_at(plants: Array, cell: int) -> tuple[Array, Array]:
    """For each plant pixel in scan order: its distance from a row in spacings, and the crop's share of that row.

    Weeds are as dense in a row as beside it, so only the row's excess is crop. Both are NaN where no rows are clear.
    """
    cover = count_cells(plants.view(np.uint8), Window(0, 0, *plants.shape), (cell, cell), 1)[1]
    whole = Window(0, 0, *cover.shape)
    distance = np.full(cover.shape, np.nan, np.float32)
    for found in rows.find_rows(cover, whole, whole):
        part = distance[found.block.slices]
        cells = np.indices(part.shape).reshape(2, -1).T + found.block[:2] + 0.5
        part[:] = found.distance(cells).reshape(part.shape)

    def density(band: Array) -> Array:
        mass, ground = ndimage.gaussian_filter(np.float32([cover * band, band]), _PURITY_CELLS, axes=(1, 2))
        return np.asarray(mass / (ground + 1e-3) + 1e-3)

    purity = 1 - density(distance > _BETWEEN_ROWS) / density(distance < _ON_ROW)
    at = tuple(axis // cell for axis in np.nonzero(plants))
    return distance[at], np.where(np.isfinite(distance), purity, np.nan)[at]


def _seeds(plants: Array, distance: Array, purity: Array) -> Array:
    patches, count = ndimage.label(plants, np.ones((3, 3)))
    patch = patches[plants]
    area = np.bincount(patch, minlength=count + 1).clip(1)

    def share(chosen: Array) -> Array:
        return np.asarray((np.bincount(patch, chosen, count + 1) / area)[patch])

    on_row = distance < _ON_ROW
    typical, usual = (np.median(values[on_row]) if on_row.any() else np.inf for values in (area[patch], purity))
    # Where weeds have grown into the row, only the patch's spine is surely crop.
    spine = (share(on_row) > 0.5) & (distance < _BETWEEN_ROWS) & (purity >= min(_PURE, usual))
    tiny = np.isfinite(distance) & (area[patch] < _TINY * typical)
    labels = np.full(plants.shape, _SOIL, np.uint8)
    labels[plants] = np.select(
        [
            spine & (area[patch] > _LARGE * typical),
            (share(distance > _OFF_ROW) > _MOSTLY) | tiny | (purity < min(_IMPURE, usual / 2)),
        ],
        [_CROP, _WEED],
    )
    return labels
