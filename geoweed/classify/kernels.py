"""Kernels for exact SVMs on a few examples, and their coefficients as plain arrays."""

import numpy as np
lazy from sklearn.svm import SVC

from geoweed.jit import Array


def squared_distances(a: Array, b: Array) -> Array:
    return np.asarray(np.maximum((a * a).sum(axis=1)[:, None] + (b * b).sum(axis=1) - 2 * a @ b.T, 0))


def mixed_kernel(a: Array, b: Array, rbf_weight: float, degree: int) -> Array:
    """Both parts are scaled by the number of features, or the polynomial would drown the other at any weight."""
    gamma = 1 / a.shape[1]
    return np.asarray(
        rbf_weight * np.exp(-gamma * squared_distances(a, b)) + (1 - rbf_weight) * (gamma * a @ b.T + 1) ** degree
    )


def one_against_rest(gram: Array, labels: Array, classes: int, cost: float) -> Array:
    """(classes, examples + 1): each class's dual coefficients, then its offset."""
    out = np.zeros((classes, len(labels) + 1))
    for row, label in zip(out, range(classes), strict=True):
        if 0 < (labels == label).sum() < len(labels):
            svc = SVC(kernel="precomputed", C=cost, max_iter=2_000_000).fit(gram, labels == label)
            row[svc.support_], row[-1] = svc.dual_coef_[0], svc.intercept_[0]
        else:
            row[-1] = 1 if (labels == label).any() else -3
    return out
