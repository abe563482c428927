"""The range of the training images, outside which a map is doubtful."""

from collections.abc import Sequence

import numpy as np

from geoweed.classify.svm import Svm
from geoweed.features.colour import BRIGHT
from geoweed.jit import Array
from geoweed.method import doubt, focus
from geoweed.method.describe import Description
from geoweed.training.scenes import Scene

_DENSER_CROP = 0.2
_HAZY = np.array([0.8, 0.72])
"""Shares of the usual contrast of leaves, and of the ground."""


def fit_familiar(scenes: Sequence[Scene], regions: Sequence[Description]) -> doubt.Familiar:
    plants, measures, contrasts = _usual_plant(regions), [], []
    for scene, own in zip(scenes, regions, strict=True):
        if scene.zoom == 1:
            brightness = doubt.brightness(scene.planes, scene.valid)
            sharpness = focus.sharpness(scene.planes[BRIGHT], scene.valid)
            likeness, crop = doubt.likeness(plants, own, brightness.shape), doubt.crop_cover(own, brightness.shape)
            measures.append(np.reshape([brightness, sharpness, likeness, crop], (4, -1)))
            contrasts.append(doubt.contrasts(scene.planes, scene.valid, own).reshape(2, -1).T)
    brightness, sharpness, likeness, crop = (row[np.isfinite(row)] for row in np.hstack(measures))
    return doubt.Familiar(
        darkest=0.72 * _percentile(brightness, 1, 0),
        brightest=1.4 * _percentile(brightness, 99, 255),
        least_sharpness=min(0.82 * _percentile(sharpness, 1, 0), focus.SHARP_ENOUGH),
        plants=plants,
        least_likeness=min(_percentile(likeness, 1, 1), 0.85) ** 2.7,
        most_crop=_percentile(crop, 100, 1) + _DENSER_CROP,
        haziest=_haziest(np.vstack(contrasts)),
    )


def _percentile(values: Array, percent: float, otherwise: float) -> float:
    return float(np.percentile(values, percent)) if len(values) else otherwise


def _haziest(contrasts: Array) -> tuple[float, ...]:
    """From (blocks, 2). The bars are lowered where some of the training ground is itself near them."""
    contrasts = contrasts[(contrasts > 0).all(axis=1)]
    if not len(contrasts):
        return 0.0, 0.0
    bars = _HAZY * np.median(contrasts, axis=0)
    return tuple((bars * min(0.95 * np.percentile((contrasts / bars).max(axis=1), 0.3), 1)).tolist())


def _usual_plant(regions: Sequence[Description]) -> Svm:
    """One landmark at the regions' mean look, in a metric that evens out their spread."""
    looks, mass = np.vstack([own.look for own in regions]), np.concatenate([own.mass for own in regions])
    mean, spread = np.average(looks, 0, mass), np.sqrt(np.diag(np.cov(looks.T, aweights=mass, ddof=0))) + 1e-3
    variances, axes = np.linalg.eigh(np.cov(((looks - mean) / spread).T, aweights=mass, ddof=0))
    projection = (axes / np.sqrt((variances + 0.1) * 4 * len(mean))).T / spread
    return Svm(
        np.column_stack([projection, -projection @ mean]).astype(np.float32),
        np.zeros((1, len(mean)), np.float32),
        np.eye(1, len(mean) + 2, dtype=np.float32),
    )
