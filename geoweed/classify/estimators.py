"""Wang & Lü's (2014) feature selection and mixed kernel, as scikit-learn estimators."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.feature_selection import SelectorMixin
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.svm import SVC
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from geoweed.classify.kernels import mixed_kernel
from geoweed.jit import Array


class StepwiseDiscriminant(SelectorMixin, BaseEstimator):
    """Add the feature that lowers Wilks' lambda most, and drop any that no longer earns its place.

    A feature enters above, and leaves below, a partial F of `threshold`.
    """

    def __init__(self, threshold: float = 1.35) -> None:
        self.threshold = threshold

    def fit(self, X: Any, y: Any) -> Self:
        x, y = validate_data(self, X, y, dtype=np.float64)
        groups, member = np.unique(y, return_inverse=True)
        x = (x - x.mean(axis=0)) / (x.std(axis=0) + 1e-12)
        residual = x - np.array([x[member == group].mean(axis=0) for group in range(len(groups))])[member]
        within, total = residual.T @ residual + 1e-9 * np.eye(x.shape[1]), x.T @ x + 1e-9 * np.eye(x.shape[1])
        chosen = np.zeros(x.shape[1], bool)
        for _ in range(4 * x.shape[1]):
            freedom = (len(x) - len(groups) - chosen.sum()) / max(len(groups) - 1, 1)
            # After a sweep, a diagonal holds what is left of a feature, or the inverse for one that is in.
            ratio = total.diagonal() / within.diagonal()
            leaving = np.where(chosen, (1 / ratio - 1) * (freedom + 1 / max(len(groups) - 1, 1)), np.inf)
            entering = np.where(~chosen & (total.diagonal() > 1e-6 * len(x)), (ratio - 1) * freedom, -np.inf)
            if leaving.min() < self.threshold and chosen.sum() > 1:
                feature = np.argmin(leaving)
            elif entering.max() > self.threshold or not chosen.any():
                feature = np.argmax(entering)
            else:
                break
            chosen[feature] ^= True
            within, total = _swept(within, int(feature)), _swept(total, int(feature))
        self.support_ = chosen
        return self

    def _get_support_mask(self) -> Array:
        check_is_fitted(self)
        return self.support_


def _swept(matrix: Array, k: int) -> Array:
    out = matrix - np.outer(matrix[:, k], matrix[k]) / matrix[k, k]
    out[k], out[:, k] = matrix[k] / matrix[k, k], -matrix[:, k] / matrix[k, k]
    out[k, k] = 1 / matrix[k, k]
    return np.asarray(out)


class MixedKernelSVC(ClassifierMixin, BaseEstimator):
    """An SVM on `weight * RBF + (1 - weight) * polynomial`, for standardised features.

    The RBF's weight is chosen among `weights` by cross-validation, and kept in `weight_`. The paper's is 0.2.
    """

    def __init__(
        self,
        weights: float | Sequence[float] = (0.2, 0.0, 0.5, 0.8, 1.0),
        C: float = 10.0,
        degree: int = 2,
        folds: int = 5,
    ) -> None:
        self.weights, self.C, self.degree, self.folds = weights, C, degree, folds

    def fit(self, X: Any, y: Any) -> Self:
        x, y = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(y)
        self.classes_, sizes = np.unique(y, return_counts=True)
        svc, folds = SVC(kernel="precomputed", C=self.C), min(self.folds, int(sizes.min()))
        weights = np.ravel(self.weights).tolist()
        scores = [
            cross_val_score(svc, mixed_kernel(x, x, weight, self.degree), y, cv=StratifiedKFold(folds)).mean()
            for weight in (weights if folds > 1 and len(weights) > 1 and len(sizes) > 1 else ())
        ]
        self.weight_ = weights[int(np.argmax(scores or [0]))]
        self.examples_ = x
        self.svc_ = svc.fit(mixed_kernel(x, x, self.weight_, self.degree), y)
        return self

    def predict(self, X: Any) -> Array:
        kernel = self._kernel(X)
        return np.asarray(self.svc_.predict(kernel))

    def decision_function(self, X: Any) -> Array:
        kernel = self._kernel(X)
        return np.asarray(self.svc_.decision_function(kernel))

    def _kernel(self, X: Any) -> Array:
        check_is_fitted(self)
        x = validate_data(self, X, reset=False, dtype=np.float64)
        return mixed_kernel(x, self.examples_, self.weight_, self.degree)
