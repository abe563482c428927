"""Learning from few labels: they show a few plants, but not how common each class is, nor all its forms."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import ndimage

from geoweed.classes import ClassInfo
from geoweed.features.filters import smooth
from geoweed.jit import Array
from geoweed.method.pipeline import Pipeline
from geoweed.method.prediction import CERTAIN
from geoweed.method.vegetation import find_vegetation
from geoweed.segment.pixels import STRIP_PX
from geoweed.training.row_seeds import CROP, SOIL, WEED, row_seeds
from geoweed.training.scenes import Scene
from geoweed.training.stages import fit_pipeline

_SPARSE = 0.25
"""Labels are few under this share of the ground."""
_ROUNDS, _QUICK = 3, 0.3
_SURELY_NOT, _SURELY_WEED = 0.1, 0.85
"""Chances of weed. Weeds are seldom certain, and with even bars each round would teach fewer of them."""
_ON_TO_OFF = 3
"""The rows are trusted if this many times more of the labelled crop is on them than off them."""
_UNLIKE_CROP, _LIKE_CROP, _SOME, _MOST_UNLIKE_PERCENT = 0.5, 0.75, 0.1, 30


def fit_with_guesses(scenes: Sequence[Scene], classes: Sequence[ClassInfo], pixel_m: float) -> Pipeline:
    """Where most ground has no labels, quick fits take turns to label it, and the last fit learns from that too."""
    labelled, taught = sum(np.count_nonzero(scene.labels) for scene in scenes), scenes
    is_sparse = bool(labelled <= _SPARSE * sum(np.count_nonzero(scene.valid) for scene in scenes))
    for _ in range(_ROUNDS if is_sparse else 0):
        taught = _guessed(scenes, fit_pipeline(taught, classes, _QUICK, is_guessed=True), classes, pixel_m)
    return fit_pipeline(taught, classes, is_guessed=is_sparse)


def _guessed(scenes: Sequence[Scene], pipeline: Pipeline, classes: Sequence[ClassInfo], pixel_m: float) -> list[Scene]:
    """The model's sure guesses, put right by the crop rows if the user's own labels bear those out."""
    kind = np.array([0, *({"crop": CROP, "weed": WEED}.get(entry.role, SOIL) for entry in classes)], np.uint8)
    guesses, corrected, agreement = [], [], np.zeros((WEED + 1) ** 2, np.int64)
    for scene in scenes:
        found, own = scene.mapped(pipeline, classes), scene.labels > 0
        best = np.where(own, scene.labels, found.classes * scene.valid)
        chance = found.weed_probability
        guesses.append(best * (own | (chance <= _SURELY_NOT * CERTAIN) | (chance >= _SURELY_WEED * CERTAIN)))
        seeds = row_seeds(kind[best] > SOIL, pixel_m)[0]
        agreement += np.bincount(seeds[own] * (WEED + 1) + kind[best[own]], minlength=len(agreement))
        corrected.append(_corrected(guesses[-1], best, seeds * ~own, found.likeliest_weed, kind))
        unlike, beside_crop = _unlike_crop(scene, pipeline, kind[best] > SOIL, kind[corrected[-1]] == CROP)
        # Context and rows call these crop. Taught so, each round would hide more of the weeds among the crop.
        suspect = unlike & (beside_crop | (corrected[-1] != guesses[-1])) & (~own | scene.inferred)
        for labels in (guesses[-1], corrected[-1]):
            labels[suspect & (kind[labels] == CROP)] = 0
    (crop_on, weeds_on), (crop_off, _) = agreement.reshape(WEED + 1, -1)[CROP:, CROP:]
    trusted = crop_on > max(weeds_on, _ON_TO_OFF * crop_off)
    return [replace(scene, labels=own) for scene, own in zip(scenes, corrected if trusted else guesses, strict=True)]


def _unlike_crop(scene: Scene, pipeline: Pipeline, plants: Array, crop: Array) -> Array:
    """Two masks: the leaves that do not look like crop when seen alone, and those joined to some that do."""
    colours = pipeline.planes(scene.planes, scene.valid)
    pipeline.gate.level(colours, scene.valid, pipeline.palette.soil)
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
