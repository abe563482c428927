"""A support vector machine with a fixed cost per sample, whatever it was trained on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from geoweed.jit import Array, kernel

_LANES = 128
"""Samples scored side by side. Every lane does the same operations, so batching never changes a score."""


@dataclass(frozen=True)
class Svm:
    """scores = weights . [exp(-|z - landmark|^2) for each landmark, z, 1], where z = projection . [x, 1].

    Samples are columns: inputs are (features, n), uint8 or float32, and outputs are (classes, n) float32.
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

    def _run(self, samples: Array, normalise: bool) -> Array:
        out = np.empty((len(self.weights), samples.shape[1]), np.float32)
        _score(np.ascontiguousarray(samples), *self._matrices, self.landmarks.shape[1], normalise, out)
        return out

    @cached_property
    def _matrices(self) -> tuple[Array, Array, Array]:
        """The three products of `_score`, padded to its block size."""
        count = len(self.landmarks)
        # -|z - l|^2 = 2 l.z - |l|^2 - |z|^2
        distance = np.column_stack([2 * self.landmarks, -(self.landmarks**2).sum(1), -np.ones(count)])
        weights = np.insert(self.weights, [count] * (-count % 4), 0, axis=1)
        projection, distance, weights = (
            np.pad(matrix, [(0, -side % 4) for side in matrix.shape]).astype(np.float32)
            for matrix in (self.projection, distance, weights)
        )
        return projection, distance, weights


@kernel
def _score(
    samples: Array, projection: Array, distance: Array, weights: Array, size: int, normalise: bool, out: Array
) -> None:
    features, count = samples.shape
    landmarks = len(distance)
    inputs = np.zeros((projection.shape[1], _LANES), np.float32)
    hidden = np.zeros((landmarks + distance.shape[1], _LANES), np.float32)
    scores = np.zeros((len(weights), _LANES), np.float32)
    point = hidden[landmarks:]
    inputs[features] = 1
    for start in range(0, count, _LANES):
        used = min(_LANES, count - start)
        for feature in range(features):
            source, target = samples[feature, start:], inputs[feature]
            for lane in range(used):
                target[lane] = source[lane]
        _multiply(projection, inputs, point)
        point[size] = 1
        norm = point[size + 1]
        norm[:] = 0
        for axis in range(size):
            for lane in range(_LANES):
                norm[lane] += point[axis, lane] * point[axis, lane]
        _multiply(distance, point, hidden)
        _exponentiate(hidden[:landmarks].reshape(-1))
        _multiply(weights, hidden, scores)
        if normalise:
            softmax(scores[: len(out)])
        for row in range(len(out)):
            scored, result = scores[row], out[row, start:]
            for lane in range(used):
                result[lane] = scored[lane]


@kernel
def _multiply(matrix: Array, lanes: Array, out: Array) -> None:
    """out = matrix @ lanes, two rows by four columns at a time so that each load is used again."""
    for i in range(0, len(matrix), 2):
        first, second = out[i], out[i + 1]
        for lane in range(len(first)):
            first[lane] = 0
            second[lane] = 0
        for j in range(0, matrix.shape[1], 4):
            a0, a1, a2, a3 = matrix[i, j], matrix[i, j + 1], matrix[i, j + 2], matrix[i, j + 3]
            b0, b1, b2, b3 = matrix[i + 1, j], matrix[i + 1, j + 1], matrix[i + 1, j + 2], matrix[i + 1, j + 3]
            x0, x1, x2, x3 = lanes[j], lanes[j + 1], lanes[j + 2], lanes[j + 3]
            for lane in range(len(first)):
                v0, v1, v2, v3 = x0[lane], x1[lane], x2[lane], x3[lane]
                first[lane] = first[lane] + a0 * v0 + a1 * v1 + a2 * v2 + a3 * v3
                second[lane] = second[lane] + b0 * v0 + b1 * v1 + b2 * v2 + b3 * v3


@kernel
def _exponentiate(values: Array) -> None:
    """exp(v) for v <= 0, to 4 digits, as exp(v / 32) to the 32nd power. Unlike the C library's, it vectorises."""
    for i in range(len(values)):
        v = max(values[i], np.float32(-24)) * np.float32(1 / 32)
        e = np.float32(1) + v * (
            np.float32(1) + v * (np.float32(1 / 2) + v * (np.float32(1 / 6) + v * np.float32(1 / 24)))
        )
        for _ in range(5):
            e *= e
        values[i] = e


@kernel
def softmax(scores: Array) -> None:
    """Turn (classes, n) float32 log-odds into probabilities, in place."""
    count = scores.shape[1]
    work = scores[0].copy()
    for row in scores:
        for i in range(count):
            work[i] = max(work[i], row[i])
    for row in scores:
        for i in range(count):
            row[i] -= work[i]
    _exponentiate(scores.reshape(-1))
    work[:] = 0
    for row in scores:
        for i in range(count):
            work[i] += row[i]
    for row in scores:
        for i in range(count):
            row[i] /= work[i]
