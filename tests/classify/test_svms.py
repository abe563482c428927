import numpy as np
import pytest
from scipy.special import softmax
from sklearn.datasets import load_wine, make_circles
from sklearn.preprocessing import scale
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import check_estimator

import geoweed
from geoweed.classify.fit import Recipe, calibrated, calibration, fit_svm
from geoweed.classify.svm import Svm


@pytest.mark.parametrize("landmarks", [0, 5, 16])
def test_scores_follow_the_formula_wherever_a_sample_stands(landmarks):
    rng = np.random.default_rng(0)
    svm = Svm(rng.normal(0, 0.2, (5, 8)), rng.normal(0, 0.5, (landmarks, 5)), rng.normal(size=(3, landmarks + 6)))
    x = rng.standard_normal((7, 333), np.float32)
    z = svm.projection @ np.vstack([x, np.ones(333)])
    expected = svm.weights @ np.vstack([np.exp(-((z - svm.landmarks[..., None]) ** 2).sum(axis=1)), z, np.ones(333)])
    np.testing.assert_allclose(svm.scores(x), expected, atol=1e-3)
    np.testing.assert_allclose(svm.probabilities(x), softmax(expected, axis=0), atol=1e-3)
    assert (svm.probabilities(x[:, 101:]) == svm.probabilities(x)[:, 101:]).all()


def test_fitting_matches_an_exact_svm_and_is_calibrated():
    (x, y), (unseen, truth) = (make_circles(6000, noise=0.2, factor=0.5, random_state=seed) for seed in (0, 1))
    samples, targets, weights = x.T.astype(np.float32), np.eye(2)[:, y], np.ones(len(y))
    svm = fit_svm(samples, targets, weights, Recipe(2, 12, 600))
    chance = calibrated(svm, calibration(svm.scores(samples), targets, weights)).probabilities(
        unseen.T.astype(np.float32)
    )[1]
    assert np.mean((chance > 0.5) == truth) > SVC().fit(x, y).score(unseen, truth) - 0.01
    for low in (0, 0.25, 0.5, 0.75):
        among = (chance >= low) & (chance < low + 0.25)
        assert truth[among].mean() == pytest.approx(chance[among].mean(), abs=0.07)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("kind", ["MixedKernelSVC", "StepwiseDiscriminant"])
def test_estimators_keep_scikit_learns_rules(kind):
    assert all(check["status"] != "failed" for check in check_estimator(getattr(geoweed, kind)()))


def test_the_mixed_kernel_holds_both_plain_ones():
    x, y = load_wine(return_X_y=True)
    x = scale(x)
    for weight, plain in ((1, SVC(C=10, gamma="auto")), (0, SVC(C=10, kernel="poly", degree=2, gamma="auto", coef0=1))):
        assert (
            geoweed.MixedKernelSVC([weight]).fit(x[::3], y[::3]).predict(x) == plain.fit(x[::3], y[::3]).predict(x)
        ).all()


def test_stepwise_selection_stops_where_wilks_lambda_says():
    x, y = load_wine(return_X_y=True)

    def wilks(columns):
        part = x[:, sorted(columns)]
        within = np.vstack([part[y == k] - part[y == k].mean(axis=0) for k in range(3)])
        return np.linalg.det(within.T @ within) / np.linalg.det(np.cov(part.T) * (len(x) - 1))

    chosen = set(geoweed.StepwiseDiscriminant(4).fit(x, y).get_support(indices=True))
    for feature in range(x.shape[1]):
        others = chosen - {feature}
        partial_f = (wilks(others) / wilks(others | {feature}) - 1) * (len(x) - 3 - len(others)) / 2
        assert (partial_f > 4) == (feature in chosen)
