"""Models with no labels: a vegetation index for fallow, and crop rows as the teacher for the usual classifier."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.signal import find_peaks

from geoweed.classes import FALLOW_CLASSES, ROW_CLASSES
from geoweed.errors import GeoweedError
from geoweed.features.colour import BRIGHT, GREEN, SOIL_GREEN, Palette, shares
from geoweed.features.filters import grow, smooth
from geoweed.imagery.grid import Window
from geoweed.imagery.mosaic import Mosaic, spread_tiles
from geoweed.imagery.view import View, normalise
from geoweed.jit import Array
from geoweed.method.fallow import LEAF_CONTRAST, Fallow
from geoweed.model import Model
from geoweed.training.indices import index_for
from geoweed.training.row_seeds import CROP, SOIL, WEED, row_seeds
from geoweed.training.scenes import Scene
from geoweed.training.stages import fit_pipeline
from geoweed.training.train import fitted, untrained

_SCENE_M, _SCENE_PX, _BUDGET_PX = 8, (1024, 3072), 24e6
_EDGE = 0.5
"""A plant ends at this share of its greenness."""
_LEAST_IN_ROWS, _ANOTHER_SOIL = 0.2, 0.04
_GREENEST_LEVEL = 255 - 2 * LEAF_CONTRAST


def fallow_model(mosaic: Mosaic) -> Model:
    return _fallow(mosaic)[0]


def _fallow(mosaic: Mosaic) -> tuple[Model, View]:
    model, (view,) = untrained([mosaic], FALLOW_CLASSES)
    if (index := index_for(model.bands)) is None:
        raise GeoweedError(
            f"with no labels, {mosaic.name} needs red, green and blue, or red and nir. It has {', '.join(model.bands)}"
        )
    _, contrast, greenest_soil, plain_soil = index
    direction = index.direction(model.bands, model.levels)
    samples = [normalise(values, view.gains)[:, valid][:, ::5] for values, valid in mosaic.samples(model.bands)]
    greenness = shares(np.hstack(samples).T.astype(np.float32)) @ direction
    bare = greenness[greenness < min(np.percentile(greenness, 20), greenest_soil) + contrast]
    soil = min(float(np.median(bare)), greenest_soil) if len(bare) else greenest_soil
    weights = np.zeros((len(direction), len(direction) + 1), np.float32)
    weights[GREEN] = np.append(direction, -soil) * LEAF_CONTRAST / contrast
    weights[GREEN, -1] += SOIL_GREEN
    usual = np.zeros(len(direction), np.uint8)
    usual[[GREEN, BRIGHT]] = SOIL_GREEN, min(model.levels)
    other = _other_soil((greenness - soil) / contrast, (plain_soil - soil) / contrast)
    greenest = min(SOIL_GREEN + round(LEAF_CONTRAST * other), _GREENEST_LEVEL)
    return replace(model, method=Fallow(Palette(weights, usual), greenest)), view


def _other_soil(greener: Array, most: float) -> float:
    """How much greener a second wide, even ground is, or 0. The unit is a leaf's edge, and `most` is still soil."""
    counts, edges = np.histogram(greener, np.arange(0, max(most, 0) + 1, 1 / 8))
    peaks = edges[find_peaks(np.convolve(counts, np.ones(4), "same"), prominence=_ANOTHER_SOIL * len(greener))[0]]
    return float(max(peaks[(peaks > 0.5) & (peaks <= most)], default=0))


def rows_model(mosaic: Mosaic) -> Model:
    """Large plants on the rows teach the crop, and plants between them the weeds.

    Training then pastes weeds into the rows too, so the model learns their look and not only their place.
    """
    fallow, view = _fallow(mosaic)
    # Evening finds more of a sparse crop's rows, but teaches no better where the plain cover shows enough.
    scenes = _seeded(fallow, view, evened=False) or _seeded(fallow, view, evened=True)
    if not any((scene.labels == CROP).any() for scene in scenes):
        raise GeoweedError(
            f"found no crop rows in {mosaic.name}: give --boundary if much of it is not the field, train a model on a "
            "few labels, or use --fallow if there is no crop"
        )
    if not any((scene.labels == WEED).any() for scene in scenes):
        raise GeoweedError(
            f"found rows in {mosaic.name}, but no plant between them to learn weeds from: train on a few labels"
        )
    model = fitted(replace(fallow, classes=ROW_CLASSES), scenes, partial(fit_pipeline, is_guessed=True), check=False)
    return model.with_contrast_of([view], [(scene.planes, scene.valid) for scene in scenes])


def _seeded(fallow: Model, view: View, evened: bool) -> list[Scene]:
    """Scenes with the rows' labels, or none if too few plants are among rows."""
    side = int(np.clip(_SCENE_M / view.grid.pixel_size_m, *_SCENE_PX))
    scenes, plant_px, judged_px, spent = [], 0, 0, 0
    for window in spread_tiles(view.grid.window, side):
        bands, valid = view.read(window)
        plants, fringe = _plants(fallow, bands, valid)
        labels, _, judged, found = row_seeds(plants, view.grid.pixel_size_m, evened)
        plant_px, judged_px = plant_px + found, judged_px + judged
        if judged:
            scenes.append(Scene(bands, valid, labels * (valid & ~fringe), (0, window.top, window.left)))
        spent += int(valid.sum())
        if spent > _BUDGET_PX:
            break
    return scenes if judged_px > _LEAST_IN_ROWS * plant_px else []


def _plants(fallow: Model, bands: Array, valid: Array) -> tuple[Array, Array]:
    """The plants, without the blur that joins one to the next, and the fringe that may be either plant or soil."""
    planes = fallow.method.planes(bands, valid)
    green = fallow.method.predict(planes, valid, Window(0, 0, *valid.shape), fallow.classes, 1).classes > SOIL
    contrast = smooth(planes[GREEN], 1).clip(SOIL_GREEN) - np.uint8(SOIL_GREEN)
    plants = green & (contrast > _EDGE * grow(contrast, 1, 2))
    return plants, grow(plants.view(np.uint8), 1).view(bool) & ~plants
