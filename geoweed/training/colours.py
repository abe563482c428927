"""Fitting the palette and the gate: the linear SVMs that come before everything else."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import null_space

from geoweed.classes import ClassInfo
from geoweed.classify.fit import fit_linear
from geoweed.errors import GeoweedError
from geoweed.features.colour import BRIGHT, GREEN, PLANT_GREEN, SOIL_GREEN, Palette, shares
from geoweed.features.filters import grow, smooth
from geoweed.jit import Array
from geoweed.method.vegetation import Gate
from geoweed.training.scenes import Scene, sample_pixels

_HUE_SPREAD = 16
_LOST_PERCENT = 3
"""Of each class, the gate may lose this much. Outlines always take in a little soil."""
_MOST_SOIL_PERCENT = 15
_LEAST_CONTRAST, _HIGHEST_BAR, _SOIL_GRAINS = 4, 0.2, 1.5


def plant_labels(classes: Sequence[ClassInfo]) -> list[int]:
    return [label for label, entry in enumerate(classes, 1) if entry.role in ("crop", "weed")]


def fit_palette(soil: Array, plants: Array, typical: float = 50, by_hue: bool = False, plain: bool = False) -> Palette:
    """From (pixels, bands) samples of each. `typical` is the percentile of the plants that stands for a leaf.

    With `by_hue`, darkness alone never counts as green. Loose labels take in a plant's shadow, and would teach that.
    With `plain`, green is the way from the mean soil to the mean plant. An SVM's way swings with each of a few labels.
    """
    ground, leaves = shares(soil), shares(plants)
    centring = np.eye(soil.shape[1]) - by_hue / soil.shape[1]
    if plain:
        direction = centring @ (leaves.mean(axis=0) - ground.mean(axis=0))
        direction /= np.linalg.norm(direction) + 1e-9
    else:
        direction = centring @ fit_linear(ground @ centring, leaves @ centring)[:-1]
    low, high = np.median(ground @ direction), np.percentile(leaves @ direction, typical)
    if not high - low > 0.01:
        raise GeoweedError(
            "the plants that the labels mark have the colour of the soil: check that they lie on this image"
        )
    weights = np.zeros((soil.shape[1], soil.shape[1] + 1))
    gain = (PLANT_GREEN - SOIL_GREEN) / (high - low)
    weights[GREEN] = [*direction * gain, SOIL_GREEN - low * gain]
    hues = null_space(np.stack([direction, np.ones_like(direction)])).T
    for row, hue in zip(weights[BRIGHT + 1 :], hues, strict=False):
        values = np.vstack([ground, leaves]) @ hue
        gain = _HUE_SPREAD / max(values.std(), 0.02)
        row[:] = [*hue * gain, 128 - values.mean() * gain]
    usual = np.median(ground, axis=0) @ weights[:, :-1].T + weights[:, -1]
    usual[BRIGHT] = np.median(soil.mean(axis=1))
    return Palette(weights.astype(np.float32), np.rint(usual).clip(0, 255).astype(np.uint8))


def palette_of(scenes: Sequence[Scene], classes: Sequence[ClassInfo], plain: bool) -> Palette:
    """From scenes of bands."""
    bands = [np.stack([smooth(band, 1) for band in scene.planes]) for scene in scenes]
    return fit_palette(
        sample_pixels(scenes, bands, [1]), sample_pixels(scenes, bands, plant_labels(classes)), plain=plain
    )


def fit_gate(scenes: Sequence[Scene], classes: Sequence[ClassInfo]) -> Gate:
    """From scenes of colours."""
    blurred = [[smooth(plane, 1, 2) for plane in scene.planes] for scene in scenes]
    planes = [np.stack([*own, grow(own[GREEN], 1, 1)]) for own in blurred]
    soil, *others = (sample_pixels(scenes, planes, [label]) for label in range(1, len(classes) + 1))
    lowest = [
        np.percentile(others[label - 2][:, -1], _LOST_PERCENT)
        for label in plant_labels(classes)
        if len(others[label - 2])
    ]
    # Plants that stand well clear of the soil must not set a bar that a paler flight would miss.
    wanted = min(*lowest, SOIL_GREEN + _HIGHEST_BAR * (PLANT_GREEN - SOIL_GREEN))
    # The soil's own grain shows in its lower half. Its upper half is mostly the blur of leaves beside it.
    low, middle = np.percentile(soil[:, -1], [10, 50])
    greenness = max(wanted, middle + _SOIL_GRAINS * (middle - low))
    svms = []
    for samples in others:
        missed = samples[samples[:, -1] <= greenness, :-1]
        if len(missed) > 0.2 * len(samples):
            svm = fit_linear(soil[:, :-1], missed)
            bar = min(np.percentile(missed @ svm[:-1], _LOST_PERCENT), -svm[-1])
            svms.append([*svm[:-1], -max(bar, np.percentile(soil[:, :-1] @ svm[:-1], 100 - _MOST_SOIL_PERCENT))])
    return Gate(
        max(int(greenness), SOIL_GREEN + _LEAST_CONTRAST), np.array(svms, np.float32).reshape(-1, soil.shape[1])
    )
