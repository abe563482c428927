"""Fitting an `Svm` in the primal: the squared hinge loss, one class against the rest.

The landmarks and the kernel's metric are optimised with the weights, so a few dozen of them do the work of
thousands of support vectors.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from geoweed.classify.svm import Svm
from geoweed.jit import Array


@dataclass(frozen=True)
class Recipe:
    """The size of an SVM, and how long and how cautiously it is fitted."""

    dimensions: int
    landmarks: int
    steps: int
    noise: float = 0.0
    """Added to the standardised features at each step, so that no single one is leaned on."""
    decay: float = 0.02
    whiten: bool = False
    """For features that are blurs of each other, whose small differences carry the signal."""
    batch: int = 256
    rate: float = 0.01


def fit_svm(samples: Array, targets: Array, weights: Array, recipe: Recipe, seed: int = 0) -> Svm:
    """Fit (features, n) samples to (classes, n) targets, which are shares that add up to 1."""
    rng = np.random.default_rng(seed)
    draws = rng.choice(len(weights), (recipe.steps, recipe.batch), p=weights / weights.sum(dtype=np.float64))
    mean, scaling = _standardise(samples[:, draws.ravel()[:20_000]].T, recipe.whiten)
    x = np.ascontiguousarray((samples.T - mean) @ scaling, np.float32)
    wanted = np.ascontiguousarray(targets.T, np.float32)
    size = recipe.dimensions
    projection = rng.normal(0, 0.7 / np.sqrt(x.shape[1] * size), (x.shape[1], size))
    landmarks = x[rng.choice(draws.ravel(), recipe.landmarks)] @ projection
    parameters = [
        start.astype(np.float32)
        for start in (projection, landmarks, np.zeros((recipe.landmarks + size + 1, len(targets))))
    ]
    optimiser = _Adam(parameters)
    noise = recipe.noise * rng.standard_normal((16 * recipe.batch, x.shape[1]), np.float32)
    for step, rows in enumerate(draws):
        offset = rng.integers(len(noise) - recipe.batch)
        batch = x[rows] + noise[offset : offset + recipe.batch]
        gradients = _gradients(batch, wanted[rows], *parameters)
        optimiser.step(gradients, recipe.rate * min(1, (step + 1) / 30, 1.5 * (1 - step / recipe.steps)), recipe.decay)
    projection = scaling @ parameters[0]
    arrays = np.vstack([projection, -mean @ projection]).T, parameters[1], parameters[2].T
    return Svm(*(np.ascontiguousarray(array, np.float32) for array in arrays))


def _standardise(x: Array, whiten: bool) -> tuple[Array, Array]:
    mean, spread = x.mean(0, dtype=np.float64), x.std(0, dtype=np.float64)
    # A feature that never varied in training must not count when it does vary.
    scaling = np.diag(np.where(spread > 1e-4, 1 / np.maximum(spread, 1e-4), 0))
    if whiten:
        variances, axes = np.linalg.eigh(np.cov((x - mean) @ scaling, rowvar=False))
        scaling = scaling @ axes / np.sqrt(variances + 0.03)
    return mean.astype(np.float32), scaling.astype(np.float32)


def _gradients(x: Array, wanted: Array, projection: Array, landmarks: Array, weights: Array) -> list[Array]:
    z = x @ projection
    exponent = z @ (2 * landmarks.T) - (z * z).sum(1, keepdims=True) - (landmarks * landmarks).sum(1)
    similarity = np.exp(np.maximum(exponent, -24))
    hidden = np.hstack([similarity, z, np.ones_like(z[:, :1])])
    score = hidden @ weights
    error = ((1 - wanted) * np.maximum(1 + score, 0) - wanted * np.maximum(1 - score, 0)) / len(x)
    back = error @ weights.T
    pull = 2 * back[:, : len(landmarks)] * similarity
    to_z = pull @ landmarks - pull.sum(1, keepdims=True) * z + back[:, len(landmarks) : -1]
    return [x.T @ to_z, pull.T @ z - pull.sum(0)[:, None] * landmarks, hidden.T @ error]


class _Adam:
    def __init__(self, parameters: list[Array]) -> None:
        self.state = [(value, np.zeros_like(value), np.zeros_like(value)) for value in parameters]
        self.count = 0
        # The projection has many inputs, and each of its steps moves a sample that much further.
        self.rates = [min(1.0, 2 / len(parameters[0]) ** 0.5), 1.0, 2.0]

    def step(self, gradients: list[Array], rate: float, decay: float) -> None:
        self.count += 1
        for (value, mean, square), gradient, share in zip(self.state, gradients, self.rates, strict=True):
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient * gradient - square)
            value -= rate * (share * mean / (np.sqrt(square / (1 - 0.99**self.count)) + 1e-8) + decay * value)


def fit_linear(negative: Array, positive: Array) -> Array:
    """A linear SVM between two equally weighted sets of (n, features) samples: its weights, then its offset."""
    x = np.vstack([negative, positive]).astype(np.float64)
    mean, spread = x.mean(0), x.std(0) + 1e-6
    sign = np.repeat([-1, 1], [len(negative), len(positive)])
    share = np.where(sign < 0, 1 / len(negative), 1 / len(positive))
    signed = np.column_stack([(x - mean) / spread, np.ones(len(x))]) * sign[:, None]

    def loss(weights: Array) -> tuple[float, Array]:
        shortfall = np.maximum(1 - signed @ weights, 0)
        return share @ shortfall**2 + 1e-3 * weights @ weights, -2 * (share * shortfall) @ signed + 2e-3 * weights

    weights = minimize(loss, np.zeros(signed.shape[1]), jac=True, method="L-BFGS-B").x
    return np.append(weights[:-1] / spread, weights[-1] - mean / spread @ weights[:-1])


def calibration(scores: Array, targets: Array, weights: Array) -> Array:
    """The (classes, classes + 1) map from decision values to log-odds: Platt's scaling for several classes."""
    every = slice(None, None, max(1, len(weights) // 40_000))
    inputs = np.vstack([scores[:, every], np.ones(len(weights[every]))])
    wanted, share = targets[:, every], weights[every] / weights[every].sum()
    start = 2 * np.eye(len(scores), len(scores) + 1)
    # Few labels are often separable. The pull towards the start keeps their odds finite.
    caution = 2 * (share**2).sum()

    def loss(flat: Array) -> tuple[float, Array]:
        matrix = flat.reshape(start.shape)
        log_p = log_softmax(matrix @ inputs, axis=0)
        value = -(wanted * log_p).sum(0) @ share + caution * ((matrix - start) ** 2).sum()
        return value, (((np.exp(log_p) - wanted) * share) @ inputs.T + 2 * caution * (matrix - start)).ravel()

    return minimize(loss, start.ravel(), jac=True, method="L-BFGS-B", options={"maxiter": 50}).x.reshape(start.shape)


def calibrated(svm: Svm, matrix: Array) -> Svm:
    weights = matrix[:, :-1] @ svm.weights
    weights[:, -1] += matrix[:, -1]
    return replace(svm, weights=weights.astype(np.float32))
