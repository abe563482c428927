"""Fitting the pipeline's stages in turn, each on what the stages before it give."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from geoweed.classes import ClassInfo
from geoweed.classify.fit import Recipe, calibrated, calibration, fit_svm
from geoweed.classify.svm import Svm, softmax
from geoweed.errors import GeoweedError
from geoweed.features.pixels import feature_count
from geoweed.jit import Array
from geoweed.method.describe import Description
from geoweed.method.pipeline import Pipeline
from geoweed.method.refine import Refinement
from geoweed.method.vegetation import Vegetation, candidate_features, find_vegetation
from geoweed.segment.markov import merge
from geoweed.segment.pixels import STRIP_PX, Pixels
from geoweed.segment.runs import START, STOP
from geoweed.training.augment import altered_copies
from geoweed.training.colours import fit_gate, palette_of
from geoweed.training.familiar import fit_familiar
from geoweed.training.recipes import THOROUGH, Recipes
from geoweed.training.scenes import Folds, Scene

_MEMBERS = 3
_PIXELS_PER_CLASS = 100_000
_MOST_REGIONS = 250_000
_BALANCE = 0.5

type _Batch = tuple[Array, Array, bool]
"""Some pixels' (features, n) table, their labels, and whether they count in calibration."""


def fit_pipeline(
    scenes: Sequence[Scene], classes: Sequence[ClassInfo], recipes: Recipes = THOROUGH, is_guessed: bool = False
) -> Pipeline:
    """From labelled scenes of bands. Guessed labels come from a model or rows."""
    palette = palette_of(scenes, classes, recipes.plain_greenness)
    originals = [replace(scene, planes=palette.colours(scene.planes, scene.valid)) for scene in scenes]
    gate = fit_gate(originals, classes)
    scenes = [*originals, *altered_copies(originals, classes, is_guessed, recipes.copies_px)]
    for scene in scenes:
        gate.level(scene.planes, scene.valid, palette.soil)

    kind = np.array([0, 0, *(1 if entry.role == "crop" else 2 for entry in classes[1:])])
    labelled = (
        (table[: feature_count(len(scene.planes))], pixels.take(scene.labels), True)
        for scene in scenes
        for _, pixels, table in candidate_features(scene.planes, scene.valid, gate, scene.window.strips(STRIP_PX))
    )
    plants = _fit_pixels(labelled, kind, recipes.plants)

    found = [
        find_vegetation(scene.planes, scene.valid, gate, plants, scene.window.strips(STRIP_PX)) for scene in scenes
    ]
    regions = [Description(vegetation) for vegetation in found]
    first_pass, second_pass, probabilities = _fit_regions(scenes, found, regions, len(classes), recipes)

    labelled = (
        batch
        for scene, vegetation, own, probability in zip(scenes, found, regions, probabilities, strict=True)
        for batch in _refinement_samples(scene, vegetation, merge(own.graph, probability, own.area))
    )
    refinement = _fit_pixels(labelled, np.array([0, *range(len(classes))]), recipes.refinement)
    return Pipeline(palette, gate, plants, first_pass, second_pass, refinement, fit_familiar(scenes, regions))


def _refinement_samples(scene: Scene, vegetation: Vegetation, probability: Array) -> Iterator[_Batch]:
    refinement = Refinement(scene.planes, scene.valid, vegetation, probability)
    for strip in scene.window.strips(STRIP_PX):
        if pixels := Pixels.of((vegetation.plant[strip.slices] > 0) & (scene.labels[strip.slices] > 0), strip.top):
            # Its probabilities are the result's, so they must follow the field's own share of weeds.
            yield refinement.features(strip, pixels), pixels.take(scene.labels), not scene.is_weedier


def _balanced(targets: Array, weights: Array) -> Array:
    """Rare classes are drawn more often, so that they are learnt. Calibration then restores the true odds."""
    return np.asarray(weights * ((targets @ weights + 1) ** -_BALANCE @ targets))


def _fit_pixels(labelled: Iterable[_Batch], target_of_label: Array, recipe: Recipe) -> Svm:
    tables, labels, natural = [], [], []
    for table, label, calibrates in labelled:
        known = np.flatnonzero(label)
        # Neighbouring pixels say much the same.
        known = known[:: 3 if len(known) > 1000 else 1]
        tables.append(table[:, known])
        labels.append(label[known])
        natural.append(np.full(len(known), calibrates))
    if not sum(map(len, labels)):
        raise GeoweedError("no labelled pixel looks like a plant: check that the labels lie on this image")
    target = target_of_label[np.concatenate(labels)]
    thinning = np.maximum(np.bincount(target) / _PIXELS_PER_CLASS, 1)[target]
    kept = np.random.default_rng(0).random(len(target)) * thinning < 1
    samples, weights = np.hstack(tables)[:, kept], thinning[kept]
    targets = np.eye(target_of_label.max() + 1)[:, target[kept]]
    svm = fit_svm(samples, targets, _balanced(targets, weights), recipe)
    return calibrated(svm, calibration(svm.scores(samples), targets, weights * np.concatenate(natural)[kept]))


def _fit_regions(
    scenes: Sequence[Scene], found: Sequence[Vegetation], regions: Sequence[Description], classes: int, recipes: Recipes
) -> tuple[tuple[Svm, ...], tuple[Svm, ...], list[Array]]:
    """Both passes, and each scene's probabilities from members that never saw its ground."""
    folds = Folds.deal(scenes, _MEMBERS)
    fold = [folds.at(scene, *own.centre.T) for scene, own in zip(scenes, regions, strict=True)]
    labelled = [_labelled_area(*parts, classes) for parts in zip(scenes, found, strict=True)]
    step = sum(np.count_nonzero(area.any(axis=0)) for area in labelled) // _MOST_REGIONS + 1
    taught = [np.flatnonzero(area.any(axis=0))[::step] for area in labelled]
    area, taught_fold = (
        np.hstack([own[..., wanted] for own, wanted in zip(values, taught, strict=True)]) for values in (labelled, fold)
    )

    def fit_pass(features: list[Array], recipe: Recipe) -> tuple[tuple[Svm, ...], list[Array]]:
        samples = np.hstack([own[:, wanted] for own, wanted in zip(features, taught, strict=True)])
        members = _fit_members(samples, area, taught_fold, recipe)
        probabilities = [_unseen_scores(members, *parts) for parts in zip(features, fold, strict=True)]
        for scores in probabilities:
            softmax(scores)
        return members, probabilities

    first_pass, guesses = fit_pass([own.features(np.arange(len(own))) for own in regions], recipes.first_pass)
    second_pass, probabilities = fit_pass(
        [own.neighbours(guess, np.arange(len(own))) for own, guess in zip(regions, guesses, strict=True)],
        recipes.second_pass,
    )
    return first_pass, second_pass, probabilities


def _labelled_area(scene: Scene, vegetation: Vegetation, classes: int) -> Array:
    """(classes, regions): how much of each region has each label, counting the pixels most like a plant most."""
    inside, count = vegetation.plant > 0, len(vegetation.appearance)
    region = vegetation.region.repeat(vegetation.runs[:, STOP] - vegetation.runs[:, START])
    weight = vegetation.plant[inside] / (255 * scene.zoom**2)
    sums = np.bincount(scene.labels[inside].astype(int) * count + region, weight, (classes + 1) * count)
    return sums.reshape(classes + 1, count)[1:]


def _fit_members(samples: Array, area: Array, fold: Array, recipe: Recipe) -> tuple[Svm, ...]:
    weights = area.sum(axis=0)
    targets = area / weights
    drawn = _balanced(targets, weights)
    # The trace of weight keeps a member going when one fold holds all the labels.
    members = [fit_svm(samples, targets, drawn * ((fold != k) + 1e-9), recipe, seed=k) for k in range(_MEMBERS)]
    matrix = calibration(_unseen_scores(members, samples, fold), targets, weights)
    return tuple(calibrated(svm, matrix) for svm in members)


def _unseen_scores(members: Sequence[Svm], samples: Array, fold: Array) -> Array:
    scores = np.empty((len(members[0].weights), len(fold)), np.float32)
    for k, svm in enumerate(members):
        scores[:, fold == k] = svm.scores(samples[:, fold == k])
    return scores
