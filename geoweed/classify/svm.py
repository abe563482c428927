"""A support vector machine with a fixed cost per sample, whatever it was trained on."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from geoweed.jit import Array, kernel
from geoweed.simd import IS_WIDE, element, floats, load, maximum, prefetch, splat, store

_LANES, _WIDTH = 64, 32 if IS_WIDE else 16
"""Samples scored side by side. Every lane does the same operations, so batching never changes a score.

Four vectors of sums must fit in the registers.
"""


@dataclass(frozen=True)
class Svm:
    """scores = weights . [exp(-|z - landmark|^2) for each landmark, z, 1], where z = projection . [x, 1].

    Samples are columns: inputs are (features, n), uint8 or float32, and outputs are (classes, n) float32.
    Any further rows of the input are left alone.
    """

    projection: Array
    landmarks: Array
    weights: Array

    def scores(self, samples: Array) -> Array:
        """Decision values. After calibration they are log-odds."""
        return self._run(samples, False)

    def probabilities(self, samples: Array) -> Array:
        return self._run(samples, True)

    def fits(self, features: int, classes: int) -> bool:
        """Whether its arrays have the shapes for this many inputs and outputs."""
        count, size = self.landmarks.shape
        return self.projection.shape == (size, features + 1) and self.weights.shape == (classes, count + size + 1)

    def widened(self, features: int, own: Array) -> Svm:
        """With more inputs, which change no score. `own` says where its present ones lie among them."""
        projection = np.zeros((len(self.projection), features + 1), np.float32)
        projection[:, [*own, features]] = self.projection
        return replace(self, projection=projection)

    def _run(self, samples: Array, normalise: bool) -> Array:
        out = np.empty((len(self.weights), samples.shape[1]), np.float32)
        samples = np.ascontiguousarray(samples, np.uint8 if samples.dtype == np.uint8 else np.float32)
        _score(samples, *self._matrices, self.landmarks.shape[1], normalise, out)
        return out

    @cached_property
    def _matrices(self) -> tuple[Array, ...]:
        """The three products of `_score`, each as (blocks of 4 rows, columns, 4)."""
        count = len(self.landmarks)
        # -|z - l|^2 = 2 l.z - |l|^2 - |z|^2
        distance = np.column_stack([2 * self.landmarks, -(self.landmarks**2).sum(1), -np.ones(count)])
        weights = np.insert(self.weights, [count] * (-count % 4), 0, axis=1)
        padded = (np.pad(matrix, [(0, -len(matrix) % 4), (0, 0)]) for matrix in (self.projection, distance, weights))
        return tuple(np.ascontiguousarray(own.reshape(-1, 4, own.shape[1]).mT, np.float32) for own in padded)


@kernel
def _score(
    samples: Array, projection: Array, distance: Array, weights: Array, size: int, normalise: bool, out: Array
) -> None:
    features, count, landmarks = projection.shape[1] - 1, samples.shape[1], 4 * len(distance)
    inputs = np.ones((features + 1, _LANES), np.float32)
    hidden = np.zeros((landmarks + 4 * len(projection) + 2, _LANES), np.float32)
    scores = np.zeros((4 * len(weights), _LANES), np.float32)
    point, wanted = hidden[landmarks:], scores[: len(out)]
    for start in range(0, count, _LANES):
        for feature in range(features):
            at = feature * count + start
            prefetch(samples, at + 2 * _LANES)
            store(inputs, feature * _LANES, floats(load(samples, at, _LANES, count - start)), _LANES)
        _multiply(projection, inputs, point, False)
        for lane in range(0, _LANES, _WIDTH):
            norm = splat(np.float32(0), _WIDTH)
            for axis in range(size):
                along = load(point, axis * _LANES + lane, _WIDTH, _WIDTH)
                norm = norm + along * along
            store(point, size * _LANES + lane, splat(np.float32(1), _WIDTH), _WIDTH)
            store(point, (size + 1) * _LANES + lane, norm, _WIDTH)
        _multiply(distance, point, hidden, True)
        _multiply(weights, hidden, scores, False)
        if normalise:
            softmax(wanted)
        for row in range(len(out)):
            store(out, row * count + start, load(scores, row * _LANES, _LANES, _LANES), count - start)


@kernel
def _multiply(matrix: Array, lanes: Array, out: Array, exponential: bool) -> None:
    """out = matrix @ lanes, or the exponential of that."""
    for block in range(len(matrix)):
        for lane in range(0, _LANES, _WIDTH):
            a = b = c = d = splat(np.float32(0), _WIDTH)
            for j in range(matrix.shape[1]):
                x, at = load(lanes, j * _LANES + lane, _WIDTH, _WIDTH), 4 * (block * matrix.shape[1] + j)
                a, b = a + x * element(matrix, at), b + x * element(matrix, at + 1)
                c, d = c + x * element(matrix, at + 2), d + x * element(matrix, at + 3)
            if exponential:
                a, b, c, d = _exponential(a), _exponential(b), _exponential(c), _exponential(d)
            at = 4 * block * _LANES + lane
            store(out, at, a, _WIDTH)
            store(out, at + _LANES, b, _WIDTH)
            store(out, at + 2 * _LANES, c, _WIDTH)
            store(out, at + 3 * _LANES, d, _WIDTH)


@kernel
def _exponential(values: Array) -> Array:
    """exp(v) for v <= 0, to 4 digits, as exp(v / 32) to the 32nd power."""
    v = maximum(values, -24) * (1 / 32)
    e = (((v * (1 / 24) + 1 / 6) * v + 1 / 2) * v + 1) * v + 1
    for _ in range(5):
        e = e * e
    return e


@kernel
def softmax(scores: Array) -> None:
    """Turn contiguous (classes, n) float32 log-odds into probabilities, in place."""
    count = scores.shape[1]
    for lane in range(0, count, _WIDTH):
        highest, total = load(scores, lane, _WIDTH, count - lane), splat(np.float32(0), _WIDTH)
        for row in range(len(scores)):
            highest = maximum(highest, load(scores, row * count + lane, _WIDTH, count - lane))
        for row in range(len(scores)):
            odds = _exponential(load(scores, row * count + lane, _WIDTH, count - lane) - highest)
            store(scores, row * count + lane, odds, count - lane)
            total = total + odds
        for row in range(len(scores)):
            store(
                scores, row * count + lane, load(scores, row * count + lane, _WIDTH, count - lane) / total, count - lane
            )
