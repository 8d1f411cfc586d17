"""Standard errors, intervals, predictions and summaries."""

import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import ALL, assert_close, load_dataset, make_contaminated_data, parametrize_methods
from scipy import stats

import fastrobust as fr


@pytest.mark.parametrize("name", ["huber", "bisquare"])
def test_covariances_follow_their_formulas(name):
    X, y = make_contaminated_data()
    groups = np.arange(100) % 12
    fit = fr.fit(X, y, method=name, clusters=[f"g{k}" for k in groups])
    A, loss, s = np.column_stack([np.ones(100), X]), fit.method.loss, fit.scale
    psi, dpsi, w = (f(fit.residuals / s) for f in (loss.psi, loss.dpsi, loss.weight))
    size = s**2 * (psi @ psi / 96) / dpsi.mean() ** 2
    kappa = 1 + 4 * dpsi.var(ddof=1) / (100 * dpsi.mean() ** 2)
    information = (A.T * w) @ A / w.mean() if name == "bisquare" else A.T @ A
    bread = np.linalg.inv((A.T * dpsi) @ A)
    terms = s * A * psi[:, None] @ bread
    sums = np.array([terms[groups == k].sum(axis=0) for k in range(12)])
    expected = {
        "plain": size * np.linalg.inv(A.T @ A),
        "huber": size * kappa**2 * np.linalg.inv(A.T @ A),
        "model": size * kappa**2 * np.linalg.inv(information),
        "sandwich": terms.T @ terms,
        "cluster": sums.T @ sums * 12 / 11 * 99 / 96,
    }
    for kind, covariance in expected.items():
        assert_close(fit.cov(kind), covariance, 1e-12)
    half = stats.t.ppf(0.95, 11) * np.sqrt(np.diag(expected["cluster"]))
    assert_close(
        fit.conf_int(0.9, cov="cluster"), np.column_stack([fit.coef - half, fit.coef + half]), 1e-10
    )


@pytest.mark.parametrize("kind", ["model", "huber", "plain", "sandwich", "cluster"])
def test_covariances_count_repeated_rows(kind):
    X, y = make_contaminated_data()
    counts, groups = np.arange(100) % 3, np.arange(100) % 7
    fit = fr.fit(X, y, method="bisquare", freq_weights=counts, clusters=groups)
    X, y, groups = (np.repeat(values, counts, axis=0) for values in (X, y, groups))
    assert_close(fit.cov(kind), fr.fit(X, y, method="bisquare", clusters=groups).cov(kind), 1e-8)


def test_covariances_that_do_not_apply():
    X, y = make_contaminated_data()
    with pytest.raises(ValueError, match="clusters="):
        fr.fit(X, y).cov("cluster")
    with pytest.raises(ValueError, match="two clusters"):
        fr.fit(X, y, clusters=np.ones(100)).cov()
    with pytest.raises(ValueError, match=r"fr\.bootstrap"):
        fr.fit(X, y, method="lts").conf_int()


@pytest.mark.simulation
@pytest.mark.parametrize(
    ("name", "n", "errors"),
    [
        (name, n, e)
        for name in ("huber", "bisquare", "mm")
        for n in (50, 100)
        for e in ("normal", "t3")
    ]
    + [
        ("rlts", 100, "normal"),
        ("rlts", 100, "t3"),
        ("mm", 100, "leverage"),
        ("rlts", 100, "leverage"),
    ],
)
@pytest.mark.parametrize("k", [1, 3])
def test_intervals_cover_under_equal_variances(name, n, errors, k):
    # The default for reweighted LTS is conservative: tests/inference/test_covariances.py has it.
    cov = "model" if name == "rlts" else None
    rng = np.random.default_rng(0)
    covered = []
    for _ in range(2000):
        X = rng.normal(size=(n, k))
        y = X.sum(axis=1) + (rng.standard_t(3, n) if errors == "t3" else rng.normal(size=n))
        if errors == "leverage":
            X[: n // 10, 0] += 10
            y[: n // 10] -= 10
        lower, upper = fr.fit(X, y, method=ALL[name], cov=cov).conf_int()[1]
        covered.append(lower < 1 < upper)
    assert 0.93 <= np.mean(covered) <= 0.97


def test_least_squares_predictions_follow_the_textbook():
    X, y = make_contaminated_data(k=1)
    x, new = X[:, 0], np.array([-3.0, 0.5])
    line = stats.linregress(x, y)
    fit = fr.fit(x + 1.7e9, y, method="ls", cov="model")
    leverage = 1 / 100 + (new - x.mean()) ** 2 / (100 * x.var())
    mean = line.intercept + line.slope * new
    for interval, extra in ("confidence", 0), ("prediction", 1):
        half = stats.t.ppf(0.9, 98) * fit.scale * np.sqrt(leverage + extra)
        expected = np.column_stack([mean, mean - half, mean + half])
        assert_close(fit.predict(new + 1.7e9, interval=interval, level=0.8), expected, 1e-5)
    assert_close(fit.r_squared, line.rvalue**2, 1e-7)


def test_prediction_intervals_use_the_weights_of_new_rows():
    X, y = make_contaminated_data()
    fit = fr.fit(X, y, weights=np.full(100, 4.0))
    with pytest.raises(ValueError, match="those of the new rows"):
        fit.predict(X, interval="prediction")
    expected = fr.fit(X, y).predict(interval="prediction")
    assert_close(fit.predict(X, interval="prediction", weights=np.full(100, 4)), expected, 1e-7)


def test_predict_matches_columns_by_name():
    X, y = make_contaminated_data()
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    fit = fr.fit(frame, y)
    assert fit.names == ("Intercept", "a", "b", "c")
    assert_close(fit.predict(frame.assign(note="text")[["c", "note", "a", "b"]]), fit.fitted, 1e-12)
    assert_close(fit.predict(frame[["c", "a", "b"]].iloc[4]), fit.fitted[4:5], 1e-12)
    line = fr.fit(frame.b, y)
    assert line.predict(frame.assign(note="text").iloc[4]).shape == (1,)
    assert_close(line.predict(frame.b), line.fitted, 1e-12)
    with pytest.raises(ValueError, match="lacks the column 'b'"):
        fit.predict(frame[["a", "c"]])
    with pytest.raises(ValueError, match="2 columns, but the fit had 3"):
        fit.predict(X[:, :2])


@parametrize_methods(ALL)
def test_result_is_immutable_and_picklable(method):
    X, y = make_contaminated_data()
    fit = fr.fit(X, y, method=method)
    expected = fr.fit(X, y, method=method).summary()
    X[:], y[:] = 0, 0
    for result in fit, pickle.loads(pickle.dumps(fit)):
        assert result.summary() == expected
        assert result.method == method
        with pytest.raises(AttributeError):
            result.scale = 1
        for array in result.coef, result.residuals, result.fitted, result.robust_weights:
            with pytest.raises(ValueError, match="read-only"):
                array[0] = 1


def test_summary_states_method_convergence_and_outliers():
    summary = fr.fit(*load_dataset("stars")).summary()
    for part in "MM-estimator", "4.685065", "1.547645", "Converged", "10, 19, 29, 33", "2.25316":
        assert part in summary


def test_names_stay_text_in_html():
    X, y = make_contaminated_data(k=1)
    html = fr.fit(pd.DataFrame({"<b>&": X[:, 0]}), y).summary()._repr_html_()
    assert "&lt;b&gt;&amp;" in html
    assert "<b>" not in html


@pytest.mark.parametrize("name", fr.datasets.names())
def test_datasets(name):
    data = fr.datasets.load(name)
    assert len({len(column) for column in data.values()}) == 1
    assert "(19" in data.source
    next(iter(data.values()))[:] = np.nan
    assert np.isfinite(list(fr.datasets.load(name).values())).all()


def test_labelled_constraints_and_weights_are_not_taken_by_position():
    X, y = make_contaminated_data()
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    fit = fr.fit(frame, y)
    row = pd.Series({"b": -2, "c": 0, "a": 1, "Intercept": 0})
    expected = fr.wald_test(fit, constraints=[0, 1, -2, 0]).statistic
    for constraints in row, row.to_frame().T, pd.DataFrame([[0, 1, -2, 0]]):
        assert fr.wald_test(fit, constraints=constraints).statistic == expected
    with pytest.raises(ValueError, match="different pandas indexes"):
        fit.predict(frame, interval="prediction", weights=pd.Series(np.arange(1, 101))[::-1])
