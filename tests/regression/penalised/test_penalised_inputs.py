"""Hard inputs, options and the results of penalised fits."""

import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import sparse
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastrobust as fr
from fastrobust.sklearn.elastic_net import RobustElasticNet

METHODS = ["ls", "huber", "bisquare", "lad", "lts", "mm"]


def make_data(n=61, k=6):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, k))
    y = 1 + X[:, :3] @ [2, -2, 1] + rng.normal(size=n)
    y[: n // 10] += 30
    return X, y


def fit(X, y, method, alpha=0.05, **options):
    return fr.fit_regularized(X, y, method=method, alpha=alpha, **options)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("factor", [1e-12, 1e12])
def test_path_is_equivariant(method, factor):
    X, y = make_data()
    units = np.geomspace(1e-12, 1e12, 6)
    expected, path = (
        fr.fit_path(X, y, method=method),
        fr.fit_path(X * units, y * factor, method=method),
    )
    np.testing.assert_allclose(path.coef * [1, *units] / factor, expected.coef, atol=1e-6)
    np.testing.assert_allclose(path.scale / factor, expected.scale, rtol=1e-6)


@pytest.mark.parametrize("method", METHODS)
def test_timestamps_and_offsets_leave_the_slopes(method):
    X, y = make_data()
    X[:, 5], y = np.arange(61), y.round(3)
    shifted = fit(X + 1.7e9 * np.eye(6)[5], y + 1e9, method)
    np.testing.assert_allclose(shifted.coef[1:], fit(X, y, method).coef[1:], atol=1e-5)


@pytest.mark.parametrize("method", METHODS[1:])
@pytest.mark.parametrize("code", [1e9, 9.99e20, 1e300])
def test_missing_value_code_in_y_acts_as_an_ordinary_outlier(method, code):
    X, y = make_data()
    expected = fit(X, np.where(np.arange(61) == 20, 1000, y), method)
    actual = fit(X, np.where(np.arange(61) == 20, code, y), method)
    np.testing.assert_allclose(actual.coef, expected.coef, atol=1e-6)


@pytest.mark.parametrize("method", ["lts", "mm"])
@pytest.mark.parametrize("code", [1e9, 1e300])
@pytest.mark.parametrize("alpha", [0.05, None])
def test_missing_value_code_in_x_is_rejected(method, code, alpha):
    X, y = make_data()
    X[20, 0] = code
    result = fit(X, y, method, alpha, workers=1)
    np.testing.assert_allclose(result.coef[1:4], [2, -2, 1], atol=0.6)
    assert 20 in result.outliers


@pytest.mark.parametrize("method", ["ls", "huber", "lad"])
def test_ill_conditioned_polynomial_without_a_penalty(method):
    x = np.linspace(-9, -3, 41)
    X, y = x[:, None] ** np.arange(1, 6), np.sin(x) + np.cos(37 * x) / 10
    np.testing.assert_allclose(
        fit(X, y, method, 0).fitted, fr.fit(X, y, method=method).fitted, atol=1e-5
    )


@pytest.mark.parametrize("method", ["lad", "lts", "mm"])
def test_exact_fit_has_scale_zero(method):
    X, _ = make_data()
    result = fit(X, 1 + 2 * X[:, 0] + 30 * (np.arange(61) < 10), method, 0)
    np.testing.assert_allclose(result.coef, [1, 2, 0, 0, 0, 0, 0], atol=1e-8)
    assert result.scale == 0 and result.outliers.tolist() == list(range(10))


@pytest.mark.parametrize("method", METHODS)
def test_constant_response(method):
    result = fit(make_data()[0], np.full(61, 7.0), method, None)
    np.testing.assert_allclose(result.coef, [7, 0, 0, 0, 0, 0, 0], atol=1e-12)
    assert result.scale == 0


@pytest.mark.parametrize("method", ["huber", "lts", "mm"])
def test_mostly_zero_response_warns(method):
    X, y = make_data()
    with pytest.warns(fr.RobustWarning, match="Most values of y are equal"):
        result = fit(X, y * (np.arange(61) < 18), method)
    np.testing.assert_allclose(result.coef, 0, atol=1e-10)


@pytest.mark.parametrize("method", ["ls", "huber", "lad"])
def test_copies_of_a_column_share_its_effect_and_a_constant_gets_zero(method):
    X, y = make_data()
    result = fit(np.column_stack([X, X[:, 0], np.full(61, 0.1)]), y, method)
    np.testing.assert_allclose(result.fitted, fit(X, y, method).fitted, atol=1e-7)
    assert result.coef[-1] == 0


@pytest.mark.parametrize("method", METHODS)
def test_frequencies_act_as_repeated_rows(method):
    X, y = make_data(31, 3)
    counts = np.arange(31) % 4
    expected = fit(X.repeat(counts, axis=0), y.repeat(counts), method)
    actual = fit(X, y, method, freq_weights=counts)
    np.testing.assert_allclose(actual.coef, expected.coef, atol=1e-6)
    np.testing.assert_allclose(
        [actual.scale, actual.objective], [expected.scale, expected.objective], rtol=1e-6
    )


@pytest.mark.parametrize("method", ["ls", "huber", "lad"])
def test_precisions_multiply_the_rows(method):
    X, y = make_data()
    weights = np.random.default_rng(1).exponential(50, 61)
    options = {
        "intercept": False,
        "standardize": False,
        "l1_ratio": 1 if method == "ls" else 0.5,
        "alpha": 0.5,
    }
    actual = fit(X, y, method, weights=weights, **options)
    expected = fit(X * np.sqrt(weights)[:, None], y * np.sqrt(weights), method, **options)
    np.testing.assert_allclose(actual.coef, expected.coef, atol=1e-7)
    np.testing.assert_allclose(
        [actual.scale, actual.objective], [expected.scale, expected.objective], rtol=1e-7
    )


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, pd.DataFrame])
def test_missing_rows_raise_or_are_dropped(container):
    X, y = make_data()
    expected = fit(X[2:], y[2:], "huber")
    X[0, 3] = y[1] = np.nan
    with pytest.raises(ValueError, match="row 0, column 3"):
        fit(container(X), y, "huber")
    result = fit(container(X), y, "huber", missing="drop")
    np.testing.assert_allclose(result.coef, expected.coef, atol=1e-8)
    assert np.isnan(result.residuals[:2]).all()
    np.testing.assert_array_equal(result.outliers, expected.outliers + 2)


def test_array_layouts_agree_and_are_not_modified():
    X, y = (values.round() for values in make_data())
    expected = fit(X, y, "huber").coef
    X.setflags(write=False)
    for variant in (
        X.astype(int),
        X.astype("f"),
        X.tolist(),
        np.asfortranarray(X),
        X.repeat(2, 1)[:, ::2],
    ):
        np.testing.assert_array_equal(fit(variant, y[:, None], "huber").coef, expected)


def test_width_is_not_limited():
    X, y = make_data(60, 6000)
    assert {"x1", "x2"} <= set(fit(X, y, "huber", 0.5).selected)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"alpha": -1}, ValueError, r"alpha must lie in \[0, inf\)"),
        ({"alpha": [1, 2]}, TypeError, "alpha must be a number"),
        ({"l1_ratio": 1.5}, ValueError, "l1_ratio must lie in"),
        ({"method": "lms"}, ValueError, "no penalised form"),
        ({"method": fr.LTS(h=5)}, ValueError, "h must be from 31 to n=61; got 5"),
        ({"n_folds": 1}, ValueError, "n_folds must be from 2 to 61"),
        ({"n_folds": 5, "alpha": 1}, ValueError, "n_folds applies only"),
        ({"standardize": "yes"}, TypeError, "standardize must be"),
        ({"weights": np.zeros(61)}, ValueError, "at least 2 rows"),
        ({"X": np.eye(61), "alpha": 0}, ValueError, "alpha must be positive"),
        ({"X": np.eye(60)}, ValueError, "X has 60 rows, but y has 61"),
        ({"X": np.empty((61, 0))}, ValueError, "at least 1 predictor"),
        ({"X": sparse.eye_array(61)}, TypeError, "requires a dense X"),
        ({"X": np.append(np.arange(60), 1e300), "method": "huber"}, ValueError, "robust scales"),
        ({"y": np.full(61, np.inf)}, ValueError, "y is infinite"),
    ],
)
def test_bad_arguments_are_named(options, error, message):
    with pytest.raises(error, match=message):
        fr.fit_regularized(**dict(zip("Xy", make_data(), strict=True)) | options)


def test_iteration_limit_warns():
    with pytest.warns(fr.ConvergenceWarning, match="did not converge"):
        assert not fit(*make_data(), fr.M(max_iter=1)).converged


def test_formula_fit_predicts_reports_and_pickles():
    X, y = make_data()
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "g": list("uvw" * 21)[:61], "y": y})
    result = pickle.loads(pickle.dumps(fit("y ~ a + b + g", frame, "mm", 0.4)))
    np.testing.assert_allclose(result.predict(frame.iloc[:4]), result.fitted[:4])
    assert result.selected == ("a", "b") and "2 other coefficients are zero" in result.summary()
    assert result.to_frame().index.tolist() == ["Intercept", "a", "b", "g[T.v]", "g[T.w]"]
    with pytest.raises(AttributeError, match="ignore the shrinkage"):
        _ = result.stderr


def test_path_matches_columns_by_name_and_plots_them():
    X, y = make_data(k=12)
    frame = pd.DataFrame(X, columns=["$a$", *"bcdefghijkl"])
    path = fr.fit_path(frame, y)
    np.testing.assert_allclose(path.predict(frame.iloc[:, ::-1]), path.predict(X))
    assert path.to_frame().shape == (50, 13)
    ax = path.plot(ax=Figure().subplots())
    assert len(ax.lines) == 12 and r"\$a\$" in ax.get_legend_handles_labels()[1]


@pytest.mark.filterwarnings("ignore:Most values of y are equal")
@parametrize_with_checks(
    [RobustElasticNet(workers=1), RobustElasticNet("huber", alpha=0.01, l1_ratio=0.5)]
)
def test_sklearn_checks(estimator, check):
    check(estimator)


def test_sklearn_adapter_gives_the_same_fit():
    X, y = make_data()
    model, expected = RobustElasticNet("huber", alpha=0.05).fit(X, y), fit(X, y, "huber")
    np.testing.assert_allclose([model.intercept_, *model.coef_], expected.coef, atol=1e-8)
    np.testing.assert_array_equal(np.flatnonzero(model.outlier_mask_), expected.outliers)
