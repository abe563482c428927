"""Fitting the patch method: exact SVMs on a few hundred patches."""

from collections.abc import Sequence

import numpy as np

from geoweed.classes import ClassInfo
from geoweed.classify.fit import calibrated, calibration
from geoweed.classify.kernels import one_against_rest, squared_distances
from geoweed.classify.svm import Svm
from geoweed.errors import GeoweedError
from geoweed.jit import Array
from geoweed.method.patch import PLANT_VALUES, Patches, PatchMethod, patch_planes, weed_rows
from geoweed.training.scenes import Scene

FORMS = {"linear": (False, 1.0), "rbf": (True, 1e4), "soft": (True, 3.0)}
"""The paper's three SVMs: whether the kernel is radial, and the cost of a sample inside the margin."""
_PER_CLASS, _COMPONENTS = 300, 30


def fit_patch(scenes: Sequence[Scene], classes: Sequence[ClassInfo], form: str) -> PatchMethod:
    if len(scenes[0].planes) < 3:
        raise GeoweedError("the patch method needs three bands")
    rng, parts = np.random.default_rng(0), []
    sizes = sum(np.bincount(scene.labels.ravel(), minlength=len(classes) + 1) for scene in scenes)
    # The ground has as many samples as all that stands on it.
    share = _PER_CLASS * np.array([0, len(classes) - 1, *[1] * (len(classes) - 1)]) / np.maximum(sizes, 1)
    for scene in scenes:
        at = np.flatnonzero(scene.labels)
        at = at[rng.random(len(at)) < share[scene.labels.reshape(-1)[at]]]
        patches = Patches(patch_planes(scene.planes, scene.valid))
        parts.append((patches.values(at), patches.texture(at), scene.labels.reshape(-1)[at] - 1))
    values, texture, label = (np.hstack(column) for column in zip(*parts, strict=True))
    weight, plant, weeds = 1 / np.minimum(share[label + 1], 1), label > 0, weed_rows(classes)
    weed, species = np.isin(label, weeds), None
    if len(weeds) > 1:
        both = np.vstack([values[:PLANT_VALUES], texture])[:, weed]
        scale = np.append(np.ones(PLANT_VALUES), 2 * values.std() / (texture.std(axis=1) + 1e-6))
        species = _fit(both, label[weed] - weeds[0], weight[weed], len(weeds), form, scale)
    vegetation = _fit(values, plant.astype(int), weight, 2, form, np.where(np.arange(len(values)) < PLANT_VALUES, 1, 5))
    plants = _fit(
        values[:PLANT_VALUES, plant], label[plant] - 1, weight[plant], len(classes) - 1, form, np.ones(PLANT_VALUES)
    )
    return PatchMethod(vegetation, plants, species)


def _fit(samples: Array, label: Array, weight: Array, classes: int, form: str, scale: Array) -> Svm:
    """The kernel works on the patches' main components, which keeps mapping several times faster."""
    radial, cost = FORMS[form]
    mean = samples.mean(axis=1)
    centred = (samples.T - mean) * scale
    axes = np.linalg.svd(centred, full_matrices=False)[2][:_COMPONENTS]
    axes /= np.sqrt(((centred @ axes.T) ** 2).sum(axis=1).mean() + 1e-9)
    points, projection = centred @ axes.T, axes * scale
    dual = one_against_rest(
        np.exp(-squared_distances(points, points)) if radial else points @ points.T, label, classes, cost
    )
    support = dual[:, :-1].any(axis=0) & radial
    linear = np.zeros((classes, len(axes))) if radial else dual[:, :-1] @ points
    arrays = (
        np.column_stack([projection, -projection @ mean]),
        points[support],
        np.hstack([dual[:, :-1][:, support], linear, dual[:, -1:]]),
    )
    svm = Svm(*(array.astype(np.float32) for array in arrays))
    return calibrated(svm, calibration(svm.scores(samples), np.eye(classes)[:, label], weight))
