import pickle

import numpy as np
import pytest
from helpers import (
    ALL,
    ROBUST,
    assert_close,
    ignore_exact_fits,
    load_dataset,
    make_contaminated_data,
    parametrize_methods,
)
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastrobust as fr
from fastrobust.sklearn import MCDOutlierDetector, RobustRegressor

pytestmark = pytest.mark.filterwarnings("ignore::fastrobust.WeakSupportWarning")
METHODS = ["mm", "huber", "ls", "lad", "modal", "gm", fr.LTS(reweight=True)]


@parametrize_with_checks(
    [*map(RobustRegressor, METHODS), MCDOutlierDetector(), MCDOutlierDetector(contamination=0.1)]
)
@ignore_exact_fits
def test_sklearn_checks(estimator, check):
    check(estimator)


def test_constant_and_aliased_columns_get_zero():
    X, y = make_contaminated_data()
    model = RobustRegressor().fit(np.column_stack([np.ones(100), X, X[:, 0] - X[:, 1]]), y)
    intercept, *slopes = fr.fit(X, y).coef
    assert_close([model.intercept_, *model.coef_], [intercept, 0, *slopes, 0], 1e-12)
    assert model.outlier_mask_[:10].all()


def fit_weighted(method, X, y, weights):
    model = RobustRegressor(method).fit(X, y, sample_weight=weights)
    return np.array([model.intercept_, *model.coef_, model.scale_])


def test_fractional_weights_give_weighted_least_squares():
    X, y = make_contaminated_data()
    weights = np.random.default_rng(0).exponential(size=100) * (np.arange(100) % 4 > 0)
    design = np.column_stack([np.ones(100), X])
    expected = np.linalg.solve(design.T * weights @ design, design.T * weights @ y)
    for factor in 1e-200, 1, 1e3, 1e12:
        assert_close(fit_weighted("ls", X, y, factor * weights)[:-1], expected, 1e-4)


@parametrize_methods(ALL | {"theil-sen": "theil-sen"})
def test_every_method_takes_fractional_weights(method):
    X, y = make_contaminated_data(n=101, k=1, outlier_fraction=0)
    unweighted = fit_weighted(method, X, y, None)
    assert_close(fit_weighted(method, X, y, np.full(101, 1 / 101)), unweighted, 1e-12)
    jitter = np.random.default_rng(0).uniform(-1e-5, 1e-5, 101)
    # LMS takes an order statistic, which any change of the weights can move by one row.
    tolerance = 0.1 if method in ("lms", fr.LMS()) else 1e-3
    assert_close(fit_weighted(method, X, y, 1 + jitter)[:2], unweighted[:2], tolerance)


@parametrize_methods(ROBUST | {"theil-sen": "theil-sen"})
def test_a_majority_of_outliers_with_little_weight_is_resisted(method):
    X, y = make_contaminated_data(n=101, k=1, outlier_fraction=0)
    unweighted = fit_weighted(method, X, y, None)
    X, y = np.vstack([X, X, X]), np.concatenate([y, y + 8, y + 9])
    weighted = fit_weighted(method, X, y, np.repeat([1, 0.03, 0.03], 101))
    assert_close(weighted[:2], unweighted[:2], 0.8)


@pytest.mark.parametrize("method", ["huber", "bisquare", "mm"])
def test_a_fit_is_continuous_between_whole_weights(method):
    X, y = make_contaminated_data(n=40, k=1)
    weights = [np.r_[np.full(6, weight), np.ones(34)] for weight in np.linspace(1, 2, 101)]
    path = np.array([fit_weighted(method, X, y, each) for each in weights])
    assert np.abs(np.diff(path, axis=0)).max() < 0.06 * np.abs(path[-1] - path[0]).max()


@pytest.mark.simulation
def test_probability_weights_give_calibrated_standard_errors():
    rng, statistics = np.random.default_rng(0), []
    for _ in range(400):
        x, y, weights = *rng.normal(size=(2, 200)), rng.dirichlet(np.ones(200))
        fit = RobustRegressor("huber").fit(x[:, None], y, sample_weight=weights).result_
        statistics.append(fit.coef[1] / fit.stderr[1])
    assert_close(np.std(statistics), 1, 0.1)


@pytest.mark.parametrize("method", ["mm", "lad", "gm", fr.Quantile(0.8)], ids=str)
def test_a_pickle_holds_no_rows_and_keeps_the_inference(method):
    X, y = make_contaminated_data(n=2000)
    X[:, 0] = 1.7e9 + 30 * X[:, 0]
    model = RobustRegressor(method).fit(X, y)
    payload = pickle.dumps(model)
    assert not any(value.tobytes() in payload for value in [*X.ravel(), *y])
    loaded, fit = pickle.loads(pickle.dumps(pickle.loads(payload))), model.result_
    assert np.array_equal(loaded.predict(X), model.predict(X))
    assert np.array_equal(loaded.result_.cov(), fit.cov())
    assert_close(loaded.result_.conf_int(0.5), fit.conf_int(0.5), rtol=1e-14)
    for interval in "confidence", "prediction":
        widths = (np.ptp(each.predict(X, interval=interval), 1) for each in (loaded.result_, fit))
        assert_close(*widths, rtol=1e-6)  # the means cancel, at these timestamps


@pytest.mark.parametrize("method", ["ls", "huber", "mm", "rank", fr.Quantile(0.8)], ids=str)
@pytest.mark.parametrize("interval", ["confidence", "prediction"])
def test_a_pickle_has_the_same_intervals_in_a_small_skewed_sample(method, interval):
    X, y = make_contaminated_data(n=25)
    model = RobustRegressor(method).fit(np.exp(X), y, sample_weight=1 + np.arange(25) % 2)
    results = pickle.loads(pickle.dumps(model)).result_, model.result_
    assert_close(*(each.predict(X, interval=interval, level=0.9) for each in results), 1e-12)


def test_a_pickle_refuses_the_prediction_interval_of_a_mode():
    X, y = make_contaminated_data()
    loaded = pickle.loads(pickle.dumps(RobustRegressor(fr.Modal(target="mode")).fit(X, y)))
    with pytest.raises(ValueError, match="training residuals"):
        loaded.result_.predict(X, interval="prediction")


def test_a_pickle_reports_why_it_has_no_covariance():
    loaded = pickle.loads(pickle.dumps(RobustRegressor("lms").fit(*make_contaminated_data())))
    with pytest.raises(ValueError, match="standard errors"):
        loaded.result_.cov()


def test_sparse_input_equals_dense():
    rng = np.random.default_rng(0)
    labels = rng.integers(4, size=(200, 2))
    y = labels.sum(axis=1) + rng.normal(size=200)
    sparse, dense = (
        make_pipeline(OneHotEncoder(sparse_output=flag), RobustRegressor()).fit(labels, y)
        for flag in (True, False)
    )
    assert_close(sparse.predict(labels), dense.predict(labels), 1e-12)


def test_method_fields_are_parameters():
    search = GridSearchCV(RobustRegressor(), {"method__efficiency": [0.9]}, cv=2)
    assert search.fit(*make_contaminated_data()).best_estimator_.method == fr.MM(efficiency=0.9)
    model = RobustRegressor().set_params(method=fr.M(), method__loss=fr.Huber(2))
    assert model.get_params()["method__loss"] == fr.Huber(2)
    [name] = [name for name in model.get_params() if name.startswith("method__loss__")]
    assert model.set_params(**{name: 1.5}).method == fr.M(loss=fr.Huber(1.5))
    with pytest.raises(ValueError, match="Invalid parameter 'method__tau'"):
        model.set_params(method__tau=0.5)
    with pytest.raises(ValueError, match="Invalid parameter 'method__loss__tuning'"):
        RobustRegressor().set_params(method__loss__tuning=3)


def test_a_grid_search_over_methods():
    X, y = make_contaminated_data(n=200)
    order = np.random.default_rng(0).permutation(200)
    pipeline = make_pipeline(PolynomialFeatures(1), RobustRegressor())
    search = GridSearchCV(
        pipeline, {"robustregressor__method": ["ls", fr.MM()]}, scoring="neg_median_absolute_error"
    )
    assert search.fit(X[order], y[order]).best_params_["robustregressor__method"] == fr.MM()


def test_the_detector_flags_hbk():
    X = load_dataset("hbk")[0]
    for table in X, np.column_stack([X, np.ones(75), X[:, 0]]):
        assert np.flatnonzero(MCDOutlierDetector().fit_predict(table) < 0).tolist() == list(
            range(14)
        )


@pytest.mark.parametrize("kind", ["binary", "balanced", "one-hot", "counts"])
def test_the_detector_takes_discrete_columns(kind):
    rng = np.random.default_rng(0)
    discrete = {
        "binary": rng.random((1000, 1)) < 0.3,
        "balanced": np.arange(1000)[:, None] % 2,
        "one-hot": np.eye(6)[rng.integers(6, size=1000)],
        "counts": rng.poisson(0.4, (1000, 1)),
    }[kind]
    X = np.column_stack([rng.normal(size=(1000, 2)) + 8 * discrete[:, :1], discrete])
    X[:20, 0] += 8
    X[20, 2] = 50
    is_flagged = MCDOutlierDetector().fit_predict(X) < 0
    assert is_flagged[:21].all()
    assert 0.01 < is_flagged[21:].mean() < 0.045


@parametrize_methods(ALL)
def test_skewed_weights_converge(method):
    for seed, n in enumerate([60, 60, 60, 3000]):
        X, y = make_contaminated_data(seed, n, k=2)
        weights = np.random.default_rng(seed).dirichlet(np.ones(n))
        assert RobustRegressor(method, workers=1).fit(X, y, weights).result_.converged


def test_the_detector_flags_a_frequent_missing_value_code():
    X = np.random.default_rng(0).normal(size=(500, 3))
    X[:175, 0] = 9999
    is_flagged = MCDOutlierDetector().fit_predict(X) < 0
    assert is_flagged[:175].all()
    assert is_flagged[175:].mean() < 0.05
