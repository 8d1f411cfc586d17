"""The scikit-learn adapters for GLMs and principal components."""

import pickle

import numpy as np
import pytest
from helpers import assert_close
from scipy.special import expit
from sklearn.linear_model import LogisticRegression, PoissonRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastrobust as fr
from fastrobust.sklearn import RobustLogisticRegression, RobustPCA, RobustPoissonRegressor

ESTIMATORS = {"binomial": RobustLogisticRegression, "poisson": RobustPoissonRegressor}


def make_glm_data(family, n=1000):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 2))
    eta = 0.5 + X @ [1, -0.5]
    return X, rng.binomial(1, expit(eta)) if family == "binomial" else rng.poisson(np.exp(eta))


def get_coefficients(model):
    return np.r_[model.intercept_, model.coef_.ravel()]


@parametrize_with_checks([RobustLogisticRegression(), RobustPoissonRegressor(), RobustPCA()])
@pytest.mark.filterwarnings("ignore:The data show separation:fastrobust.RobustWarning")
def test_sklearn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("family", "peer"),
    [
        ("binomial", LogisticRegression(alpha=0, solver="newton-cholesky", tol=1e-12)),
        ("poisson", PoissonRegressor(alpha=0, solver="newton-cholesky", tol=1e-12)),
    ],
)
def test_maximum_likelihood_equals_sklearn(family, peer):
    X, y = make_glm_data(family)
    weights = np.arange(1000) % 3
    model = ESTIMATORS[family]("mle").fit(X, y, weights)
    assert_close(get_coefficients(model), get_coefficients(peer.fit(X, y, weights)), 1e-6)
    assert_close(model.predict(X), peer.predict(X), rtol=1e-5)
    assert not model.separated_


@pytest.mark.parametrize("family", ESTIMATORS)
def test_a_glm_pickle_holds_no_rows_and_keeps_the_inference(family):
    X, y = make_glm_data(family)
    model = ESTIMATORS[family]().fit(X, y)
    payload, fit = pickle.dumps(model), fr.fit_glm(X, y, family=family)
    assert not any(value.tobytes() in payload for value in X.ravel())
    assert len(payload) < 4000  # too short for y, beside the outlier mask
    detached = pickle.loads(payload).result_
    assert_close(detached.stderr, fit.stderr, rtol=1e-10)
    assert_close(*(each.predict(X, interval="confidence") for each in (detached, fit)), rtol=1e-9)
    with pytest.raises(ValueError, match="interval"):
        detached.predict(X, interval="prediction")


def test_separated_classes_get_finite_coefficients():
    X = make_glm_data("binomial", 200)[0]
    y = X[:, 0] > X[:, 1]
    with pytest.warns(fr.RobustWarning, match="separation"):
        model = RobustLogisticRegression().fit(X, y)
    assert model.separated_ and model.result_ is None
    assert model.score(X, y) > 0.97
    assert np.abs(model.coef_).max() < 100


def test_separated_groups_get_their_shrunken_means():
    x = np.repeat([[0], [1]], [30, 10], axis=0)
    with pytest.warns(fr.RobustWarning, match="separation"):
        model = RobustLogisticRegression("mle").fit(x, x[:, 0])
    expected = (np.array([0, 1]) + 0.01 * 0.25) / 1.01
    assert_close(model.predict_proba([[0], [1]])[:, 1], expected, rtol=1e-6)


@pytest.mark.parametrize("family", ESTIMATORS)
def test_a_separated_level_keeps_the_fit_robust(family):
    X, y = make_glm_data(family)
    X[:50, 0] += 12
    y[:50] = y[-20:] = 0
    X = np.column_stack([X, np.arange(1000) >= 980])
    with pytest.warns(fr.RobustWarning, match="method='robust'"):
        coef = get_coefficients(ESTIMATORS[family]().fit(X, y))
    assert_close(coef[:3], [0.5, 1, -0.5], 0.2)
    assert coef[3] < -3


def test_invalid_responses_are_refused():
    X = make_glm_data("binomial", 30)[0]
    for model, y, message in [
        (RobustLogisticRegression(), np.arange(30) % 3, "3 classes"),
        (RobustLogisticRegression(), np.zeros(30), "1 class"),
        (RobustPoissonRegressor(), np.arange(30) - 1, "min=-1"),
        (RobustPoissonRegressor(), np.zeros(30), "max=0"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(X, y)


def test_pca_ignores_outliers_and_pickles_no_rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 2)) @ rng.normal(size=(2, 6)) + rng.normal(5, 0.01, (500, 6))
    X[:100] += rng.normal(0, 20, (100, 6))
    model = RobustPCA(2, fraction=0.6).fit(X)
    payload = pickle.dumps(model)
    assert len(payload) < 2000
    assert_close(pickle.loads(payload).transform(X), fr.covariance.pca(X, 2, h=300).scores, 1e-10)
    assert_close(model.inverse_transform(model.transform(X[100:])), X[100:], 0.05)
    assert model.outlier_mask_[:100].all() and model.outlier_mask_[100:].mean() < 0.1
    assert model.get_feature_names_out().tolist() == ["robustpca0", "robustpca1"]
