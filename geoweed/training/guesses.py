"""Learning from few labels: they show a few plants, but not how common each class is, nor all its forms."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from geoweed.classes import ClassInfo
from geoweed.features.filters import smooth
from geoweed.jit import Array
from geoweed.method.pipeline import Pipeline
from geoweed.method.prediction import CERTAIN
from geoweed.method.vegetation import find_vegetation
from geoweed.segment.pixels import STRIP_PX
from geoweed.training.outlines import leaf_like
from geoweed.training.recipes import wary
from geoweed.training.row_seeds import CROP, SOIL, WEED, row_seeds
from geoweed.training.scenes import Scene
from geoweed.training.stages import fit_pipeline

_SPARSE = 0.25
"""Labels are few under this share of the ground."""
_ROUNDS = (wary(1, effort=0.12), wary(0.4, effort=0.4), wary(0.15, effort=0.4))
_SURELY_NOT, _SURELY_WEED = 0.1, 0.85
"""Chances of weed. Weeds are seldom certain, and with even bars each round would teach fewer of them."""
_WEEDS_IN_ROW = 3
"""The rows are trusted if more of the labelled crop is on them than off them, and at most this many times as much weed.

The bars are low because people correct the weeds in the row and the crop beside it first.
"""
_HALF_PEAK = 0.5
_CONFIRMED = 0.4
"""Where the rows hold this share of the guessed crop, they show enough of it, and the rest may be a stand of weeds."""
_UNLIKE_CROP, _LIKE_CROP, _SOME, _MOST_UNLIKE_PERCENT = 0.5, 0.75, 0.1, 30


def fit_with_guesses(scenes: Sequence[Scene], classes: Sequence[ClassInfo], pixel_m: float) -> Pipeline:
    """Where most ground has no labels, each fit labels some for the next, which can then be less wary."""
    labelled = sum(np.count_nonzero(scene.labels) for scene in scenes)
    if labelled > _SPARSE * sum(np.count_nonzero(scene.valid) for scene in scenes):
        return fit_pipeline(scenes, classes)
    pipeline = fit_pipeline(scenes, classes, _ROUNDS[0], is_guessed=True)
    for recipes in _ROUNDS[1:]:
        pipeline = fit_pipeline(_guessed(scenes, pipeline, classes, pixel_m), classes, recipes, is_guessed=True)
    return pipeline


class _Guess(NamedTuple):
    """Labels for one scene."""

    by_model: Array
    with_rows: Array
    unconfirmed: Array
    """Where `with_rows` has crop that neither the rows nor the user vouch for."""
    agreement: Array
    """The user's own pixels, counted by what the rows make of them and by their kind."""


def _guessed(scenes: Sequence[Scene], pipeline: Pipeline, classes: Sequence[ClassInfo], pixel_m: float) -> list[Scene]:
    """The model's sure guesses, put right by the crop rows if the user's own labels bear those out."""
    kind = np.array([0, *({"crop": CROP, "weed": WEED}.get(entry.role, SOIL) for entry in classes)], np.uint8)
    guesses = [_guess(scene, pipeline, classes, kind, pixel_m) for scene in scenes]
    (crop_on, weeds_on), (crop_off, _) = np.sum([guess.agreement for guess in guesses], axis=0)[CROP:, CROP:]
    crop = sum(np.count_nonzero(kind[guess.with_rows] == CROP) for guess in guesses)
    if crop_on <= max(weeds_on / _WEEDS_IN_ROW, crop_off):
        labels = [guess.by_model for guess in guesses]
    elif sum(np.count_nonzero(guess.unconfirmed) for guess in guesses) < (1 - _CONFIRMED) * crop:
        labels = [guess.with_rows * ~guess.unconfirmed for guess in guesses]
    else:
        labels = [guess.with_rows for guess in guesses]
    return [replace(scene, labels=own) for scene, own in zip(scenes, labels, strict=True)]


def _guess(scene: Scene, pipeline: Pipeline, classes: Sequence[ClassInfo], kind: Array, pixel_m: float) -> _Guess:
    found, own = scene.mapped(pipeline, classes), scene.labels > 0
    best, chance = np.where(own, scene.labels, found.classes * scene.valid), found.weed_probability
    by_model = best * (own | (chance <= _SURELY_NOT * CERTAIN) | (chance >= _SURELY_WEED * CERTAIN))
    colours = pipeline.planes(scene.planes, scene.valid)
    pipeline.gate.level(colours, scene.valid, pipeline.palette.soil)
    # A model of large weeds takes faint ones for soil. Taught so, no later round would find them.
    by_model[(by_model == 1) & ~own & leaf_like(colours, _HALF_PEAK, 1, 2, 4)] = 0
    plants = kind[best] > SOIL
    seeds, in_row, *_ = row_seeds(plants, pixel_m)
    with_rows = _corrected(by_model, best, seeds * ~own, found.likeliest_weed, kind)
    unlike, beside_crop = _unlike_crop(scene, colours, pipeline, plants, kind[with_rows] == CROP)
    # Context and rows call these crop. Taught so, each round would hide more of the weeds among the crop.
    suspect = unlike & (beside_crop | (with_rows != by_model)) & (~own | scene.inferred)
    for labels in (by_model, with_rows):
        labels[suspect & (kind[labels] == CROP)] = 0
    # These are often weak crop plants. The pasted weeds teach what a weed in the row looks like.
    with_rows[in_row & ~own & (kind[with_rows] == WEED)] = 0
    agreement = np.zeros((WEED + 1, WEED + 1), np.int64)
    np.add.at(agreement, (seeds[own], kind[best[own]]), 1)
    return _Guess(by_model, with_rows, (kind[with_rows] == CROP) & (seeds != CROP) & ~own, agreement)


def _unlike_crop(scene: Scene, colours: Array, pipeline: Pipeline, plants: Array, crop: Array) -> Array:
    """Two masks: the leaves that do not look like crop when seen alone, and those joined to some that do."""
    found = find_vegetation(colours, scene.valid, pipeline.gate, pipeline.plants, scene.window.strips(STRIP_PX))
    likeness = smooth(found.crop, 1, 2)[plants] / (smooth(found.plant, 1, 2)[plants] + 1.0)
    patch = ndimage.label(plants, np.ones((3, 3)))[0][plants]
    has_crop = np.bincount(patch, likeness > _LIKE_CROP) > _SOME * np.bincount(patch)
    # Where few crop plants were labelled, little looks like them, and the crop must not be lost for that.
    bar = min(_UNLIKE_CROP, np.percentile(likeness[crop[plants]], _MOST_UNLIKE_PERCENT)) if crop[plants].any() else 0
    masks = np.zeros((2, *plants.shape), bool)
    masks[:, plants] = likeness < bar, has_crop[patch]
    return masks


def _corrected(guesses: Array, best: Array, seeds: Array, likeliest_weed: Array, kind: Array) -> Array:
    """Where the rows overrule a guess and its species is open, it is left unlabelled."""
    crops, weeds = (np.flatnonzero(kind == role) for role in (CROP, WEED))
    only_crop, only_weed = (np.uint8(labels[0] if len(labels) == 1 else 0) for labels in (crops, weeds))
    labels, on_row, off_row = guesses.copy(), seeds == CROP, (seeds == WEED) & (kind[best] == CROP)
    labels[on_row] = np.where(kind[best[on_row]] == CROP, best[on_row], only_crop)
    labels[off_row] = np.maximum(likeliest_weed[off_row], only_weed)
    return labels
