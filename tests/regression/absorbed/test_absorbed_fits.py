"""Fits with absorbed factors, against the same fits with indicator columns."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from helpers import parametrize_methods
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

import fastrobust as fr

pytestmark = pytest.mark.filterwarnings("ignore::fastrobust.WeakSupportWarning")

SMOOTH = {
    "ls": fr.LS(),
    "huber": fr.M(),
    "proposal2": fr.M(scale="proposal2"),
    "fixed": fr.M(scale=1.3),
    "bisquare": fr.M(loss=fr.Bisquare()),
    "s": fr.S(),
    "mm": fr.MM(),
}
METHODS = {
    **SMOOTH,
    "lad": fr.Quantile(),
    "q0.3": fr.Quantile(0.3),
    "gm": fr.GM(),
    "schweppe": fr.GM(kind="schweppe"),
}
MAIN = {name: METHODS[name] for name in ("ls", "huber", "mm", "lad", "gm")}
ROBUST = {name: METHODS[name] for name in ("huber", "bisquare", "mm", "lad", "schweppe")}
KINDS = ["hc2", "hc3", "cr2", "model", "huber", "plain", "sandwich", "cluster", fr.HAC(3)]


def make_panel(n=300, level_counts=(12,), seed=0):
    """Three predictors that are correlated with the first factor, and 10% outliers."""
    rng = np.random.default_rng(seed)
    codes = [rng.permutation(np.arange(n) % count) for count in level_counts]
    X = rng.normal(size=(n, 3)) + rng.normal(size=(level_counts[0], 3))[codes[0]]
    y = X.sum(axis=1) + rng.normal(size=n) + sum(3 * rng.normal(size=n)[c] for c in codes)
    y[: n // 10] += rng.normal(10, 3, n // 10)
    return X, y, codes


def fit_indicators(X, y, codes, **options):
    indicators = [c[:, None] == np.unique(c)[1:] for c in codes]
    return fr.fit(np.column_stack([X, *indicators]), y, workers=1, **options)


def assert_same_inference(fit, expected, kinds):
    slopes = slice(1, 1 + len(fit.coef))
    assert fit.df_residual == expected.df_residual
    assert_allclose(fit.coef, expected.coef[slopes], rtol=1e-6)
    assert_allclose(fit.scale, expected.scale, rtol=1e-6)
    for kind in kinds:
        assert_allclose(fit.cov(kind), expected.cov(kind)[slopes, slopes], rtol=1e-5, atol=1e-9)
        assert_allclose(fit.conf_int(cov=kind), expected.conf_int(cov=kind)[slopes], rtol=1e-5)


@parametrize_methods(METHODS)
@pytest.mark.parametrize("level_counts", [(12,), (4, 12), (10, 5, 3)])
def test_fit_equals_the_fit_with_indicators(method, level_counts):
    X, y, codes = make_panel(level_counts=level_counts)
    rng = np.random.default_rng(1)
    options = dict(
        method=method, weights=rng.uniform(0.3, 3, 300), clusters=rng.integers(15, size=300)
    )
    if len(codes) == 3:
        options["freq_weights"] = rng.integers(4, size=300)
    fit = fr.fit(X, y, absorb=codes, workers=1, **options)
    expected = fit_indicators(X, y, codes, **options)
    assert fit.converged and not fit.non_unique
    kinds = [
        kind for kind in KINDS if not (isinstance(method, fr.GM) and kind in ("huber", "plain"))
    ]
    assert_same_inference(fit, expected, kinds)
    for name in "fitted", "residuals", "robust_weights", "objective", "r_squared":
        assert_allclose(getattr(fit, name), getattr(expected, name), rtol=1e-6, atol=1e-5)
    for kind in "hc2", "cr2":
        test, expected_test = (
            fr.wald_test(f, drop=["x1", "x3"], cov=kind) for f in (fit, expected)
        )
        assert_allclose(np.log(test.pvalue), np.log(expected_test.pvalue), rtol=1e-5)


@parametrize_methods({name: METHODS[name] for name in ("ls", "huber", "mm")})
def test_clusters_may_nest_a_factor(method):
    X, y, codes = make_panel(480, (24, 8))
    for clusters in codes[0], codes[0] // 2, codes[1]:
        options = dict(method=method, clusters=clusters)
        fit = fr.fit(X, y, absorb=codes, **options)
        assert_same_inference(fit, fit_indicators(X, y, codes, **options), ["cr2", "cluster"])


def test_two_way_clusters_combine_three_covariances():
    X, y, (unit, period) = make_panel(960, (48, 20))
    first, second, both, combined = (
        fr.fit(X, y, absorb=unit, clusters=clusters, method="huber").cov()
        for clusters in (unit, period, 20 * unit + period, [unit, period])
    )
    assert_allclose(combined, first + second - both)


def test_a_treatment_of_one_cluster_has_no_clustered_standard_error():
    X, y, (unit, period) = make_panel(480, (24, 8))
    X[:, 0] = (unit == 3) & (period > 3)
    fit = fr.fit(X, y, absorb=[unit, period], clusters=unit, method="ls")
    expected = fit_indicators(X, y, [unit, period], clusters=unit, method="ls")
    assert_allclose(fit.stderr, expected.stderr[1:4])
    X[:, 0] = (unit == 3) * X[:, 1] ** 2
    assert np.isnan(fr.fit(X, y, absorb=unit, clusters=unit, method="ls").stderr[0])


@parametrize_methods({name: METHODS[name] for name in ("ls", "huber", "mm")})
def test_levels_of_one_or_two_rows_are_fitted(method):
    X, y, (codes,) = make_panel()
    codes[100:105], codes[110:130] = np.arange(20, 25), np.arange(30, 40).repeat(2)
    y[100:130] = X[100:130].sum(axis=1) + np.sin(np.arange(30))
    X = np.column_stack([X, np.arange(300) == 200])  # a predictor that isolates a row
    fit = fr.fit(X, y, absorb=codes, method=method)
    assert_allclose(fit.residuals[100:105], 0, atol=1e-9)
    assert_same_inference(
        fit, fit_indicators(X, y, [codes], method=method), ["hc2", "hc3", "model"]
    )


def test_a_panel_of_two_periods_has_the_same_standard_errors():
    X, y, _ = make_panel(80)
    codes = [np.arange(80) // 2, np.arange(80) % 2]
    fit = fr.fit(X, y, absorb=codes, method="huber")
    assert_same_inference(fit, fit_indicators(X, y, codes, method="huber"), ["hc2", "hc3"])


def test_a_quantile_fit_is_exact_beside_huge_effects():
    X, y, codes = make_panel(level_counts=(15, 4))
    expected = fr.fit(X, y, absorb=codes, method="lad")
    fit = fr.fit(X, y + 1e7 * codes[1], absorb=codes, method="lad")
    assert_allclose(fit.objective, expected.objective, rtol=1e-8)


@parametrize_methods({name: METHODS[name] for name in ("huber", "lad")})
def test_two_factors_of_many_levels_equal_their_indicators(method):
    X, y, codes = make_panel(n=900, level_counts=(110, 105))
    options = dict(method=method, weights=np.random.default_rng(1).uniform(0.3, 3, 900))
    fit = fr.fit(X, y, absorb=codes, workers=1, **options)
    expected = fit_indicators(X, y, codes, **options)
    assert_same_inference(fit, expected, ["hc2"])


def test_redundant_levels_cost_no_degrees_of_freedom():
    X, y, (firm,) = make_panel()
    period = np.arange(300) % 7 + 7 * (firm >= 6)  # two sets of firms share no period
    fit = fr.fit(X, y, absorb=[firm, period, firm // 3], method="ls")
    design = np.column_stack([X, np.eye(12)[firm], np.eye(14)[period]])
    assert fit.df_residual == 300 - np.linalg.matrix_rank(design)
    assert_allclose(fit.fitted, design @ np.linalg.lstsq(design, y)[0])
    assert_allclose(fit.predict(X, absorb=[firm, period, firm // 3]), fit.fitted)
    with pytest.raises(ValueError, match="not identified"):
        fit.predict(X[:1], absorb=np.array([[0, 13, 0]]))


@pytest.mark.parametrize("level_counts", [(70,), (50, 6)])
def test_s_scale_is_no_worse_than_with_indicators(level_counts):
    X, y, codes = make_panel(500, level_counts)
    X[:100, 0] -= 10
    fit = fr.fit(X, y, absorb=codes)
    assert fit.scale <= fit_indicators(X, y, codes).scale * (1 + 1e-7)
    assert_allclose(fit.coef, 1, atol=0.25)


@pytest.mark.parametrize("tau", [0.02, 0.5])
@pytest.mark.parametrize("level_counts", [(20,), (20, 5)])
def test_tied_quantile_fits_reach_the_optimum(tau, level_counts):
    X, y, codes = make_panel(400, level_counts)
    X, y, method = X.round(), y.round(), fr.Quantile(tau)
    fit, expected = (
        fr.fit(X, y, absorb=codes, method=method),
        fit_indicators(X, y, codes, method=method),
    )
    assert fit.converged and fit.non_unique == expected.non_unique
    assert_allclose(fit.objective, expected.objective, rtol=1e-10)


@pytest.mark.parametrize(("tau", "level_counts"), [(0.5, (40,)), (0.9, (40, 5))])
def test_banded_quantile_fits_reach_the_optimum(tau, level_counts):
    X, y, codes = make_panel(24_000, level_counts)
    fit = fr.fit(X, y, absorb=codes, method=fr.Quantile(tau))
    expected = fit_indicators(X, y, codes, method=fr.Quantile(tau))
    assert fit.converged
    assert_allclose(fit.objective, expected.objective, rtol=1e-11)


@parametrize_methods(ROBUST)
@pytest.mark.parametrize("level_counts", [(12,), (12, 4)])
@pytest.mark.parametrize("code", [1e9, -9.99e20, 1e300])
def test_a_missing_value_code_acts_as_any_outlier(method, level_counts, code):
    X, y, codes = make_panel(level_counts=level_counts)
    options = dict(absorb=codes, method=method)
    expected = fr.fit(X, np.append(np.sign(code) * 1000, y[1:]), **options)
    fit = fr.fit(X, np.append(code, y[1:]), **options)
    assert_allclose(fit.coef, expected.coef, rtol=1e-6)
    assert fit.converged


@pytest.mark.parametrize("level_counts", [(12,), (12, 4)])
@pytest.mark.parametrize("code", [1e9, 9.99e20, 1e300])
def test_mm_rejects_an_extreme_predictor(level_counts, code):
    X, y, codes = make_panel(level_counts=level_counts)
    X[0, :2] = 1000
    expected = fr.fit(X, y, absorb=codes)
    X[0, :2] = code
    fit = fr.fit(X, y, absorb=codes)
    assert_allclose(fit.coef, expected.coef, rtol=1e-6)
    assert_allclose(fit.stderr, expected.stderr, rtol=1e-3)


@parametrize_methods(MAIN)
def test_fit_is_equivariant(method):
    X, y, codes = make_panel(level_counts=(12, 4))
    units, options = np.array([1e-12, 1, 1e12]), dict(absorb=codes, method=method)
    expected = fr.fit(X, y, weights=1 + np.sin(y) ** 2, **options)
    shifted = 1e-9 * (y + 1e6 * codes[0] + 1e3 * codes[1])
    fit = fr.fit(
        (X + np.array([0, 1.7e9, 0])) * units, shifted, weights=1 + np.sin(y) ** 2, **options
    )
    assert_allclose(fit.coef * units * 1e9, expected.coef, rtol=1e-5)
    assert_allclose(fit.stderr * units * 1e9, expected.stderr, rtol=1e-4)


@parametrize_methods(MAIN)
@pytest.mark.parametrize("level_counts", [(12,), (12, 4)])
def test_an_exact_fit_is_detected(method, level_counts):
    X, _, codes = make_panel(level_counts=level_counts)
    y = X @ [1, 2, 3] + sum(np.sqrt(c) for c in codes)
    fit = fr.fit(X, y, absorb=codes, method=method)
    assert fit.exact_fit and fit.scale == 0
    assert_array_equal(fit.stderr, 0)
    if method != fr.LS():
        y[:30] += 20
        with pytest.warns(fr.RobustWarning, match="exact: 90%"):
            fit = fr.fit(X, y, absorb=codes, method=method)
        assert_array_equal(fit.outliers, np.arange(30))
    assert_allclose(fit.coef, [1, 2, 3])


@parametrize_methods(ROBUST)
@pytest.mark.parametrize("position", [0, 1])
def test_a_level_of_outliers_is_named_and_moves_no_slope(method, position):
    X, y, codes = make_panel(600, (20, 8))
    expected = fr.fit(X, y, absorb=codes, method=method)
    codes[position][:6], y[:6] = 99, [-900, -500, -100, 300, 700, 1100]
    with pytest.warns(fr.WeakSupportWarning, match=f"factor{position + 1}=99"):
        fit = fr.fit(X, y, absorb=codes, method=method)
    assert_allclose(fit.coef, expected.coef, atol=0.05)
    assert_allclose(fit.stderr, expected.stderr, rtol=0.4)


@parametrize_methods(MAIN)
def test_collinear_predictors_are_named(method):
    X, y, codes = make_panel(level_counts=(12, 4))
    for column, message in [
        (np.sqrt(codes[0]), "Column 'x4' of X is collinear with the absorbed"),
        (np.sqrt(codes[0]) + X[:, 0] - X[:, 0], "Column 'x4' of X is collinear with the absorbed"),
        (np.sqrt(codes[1]), "Column 'x4' of X is collinear with the absorbed"),
        (X[:, 0] + X[:, 2] + codes[0], "Columns 'x1', 'x3', 'x4' are collinear"),
        (X[:, 1] + codes[0] + codes[1], "Columns 'x2', 'x4' are collinear"),
    ]:
        with pytest.raises(ValueError, match=message):
            fr.fit(np.column_stack([X, column]), y, absorb=codes, method=method)


@pytest.mark.parametrize("column", [1, 3])
def test_gm_standard_errors_allow_for_a_clipped_value(column):
    X, y, codes = make_panel()
    data = np.column_stack([X, y])
    data[50, column] = 1e300
    X, y = data[:, :3], data[:, 3]
    fit = fr.fit(X, y, absorb=codes, method="gm")
    assert_same_inference(fit, fit_indicators(X, y, codes, method="gm"), ["hc2"])


def make_frame():
    X, y, (firm, year) = make_panel(level_counts=(12, 5))
    labels = np.array(list("abcdefghijkl"))[firm]
    return pd.DataFrame({"y": y, "x": X[:, 0], "z": X[:, 1], "firm": labels, "year": 2000 + year})


def test_effects_and_predictions_match_the_formula_with_factors():
    frame = make_frame()
    frame.loc[3, "firm"], frame.loc[7, "x"] = None, np.nan
    fit = fr.fit("y ~ x", frame, absorb=["year", "firm"], offset="z", method="huber")
    expected = fr.fit("y - z ~ x + C(year) + firm", frame, method="huber")
    assert fit.names == ("x",) and fit.n_dropped == 2
    assert_allclose(fit.effects["year"], expected.coef[0] + np.append(0, expected.coef[2:6]), 1e-6)
    assert_allclose(fit.effects["firm"], np.append(0, expected.coef[6:]), 1e-6)
    assert fit.effects["firm"].index.tolist() == list("abcdefghijkl")
    for predictions in fit.fitted, fit.predict(), pickle.loads(pickle.dumps(fit)).predict(frame):
        assert_allclose(predictions, expected.fitted + frame["z"], atol=1e-6)
    assert_allclose(fit.predict(frame.iloc[0]), fit.fitted[:1])
    assert "Absorbed: year (5 levels), firm (12 levels)" in fit.summary()
    for name in "leverage", "influence":
        assert_allclose(fit.diagnostics()[name], expected.diagnostics()[name], rtol=1e-5, atol=1e-9)
    with pytest.raises(ValueError, match="never saw: 'new'"):
        fit.predict(frame.assign(firm="new"))


def test_anova_and_the_outlier_map_match_the_formula_with_factors():
    frame = make_frame()
    fit = fr.fit("y ~ x + C(year)", frame, absorb="firm", method="huber")
    expected = fr.fit("y ~ x + C(year) + firm", frame, method="huber")
    assert_allclose(fr.anova(fit)["pvalue"], fr.anova(expected)["pvalue"][:2], rtol=1e-4)
    with pytest.raises(ValueError, match="not nested"):
        fr.anova(fr.fit("y ~ 0 + x", frame, method="huber"), fit)
    points, expected_points = (
        np.vstack([line.get_xydata() for line in f.plot(ax=Figure().subplots()).lines])
        for f in (fit, expected)
    )
    assert_allclose(points, expected_points, atol=1e-5)


def test_arrays_need_labels_for_new_rows_and_are_copied():
    X, y, (codes,) = make_panel()
    fit = fr.fit(X, y, absorb=codes, method="huber")
    expected = fr.fit(X, y, absorb=codes, method="huber").stderr
    assert_allclose(fit.predict(X[:4], absorb=codes[:4]), fit.fitted[:4])
    with pytest.raises(ValueError, match="requires absorb="):
        fit.predict(X)
    X[:], y[:], codes[:] = 0, 0, 0
    assert_array_equal(fit.stderr, expected)


def test_fit_quantiles_absorbs_at_every_level():
    X, y, codes = make_panel()
    fit = fr.fit_quantiles(X, y, [0.3, 0.7], absorb=codes)[0.7]
    assert_allclose(fit.objective, fit_indicators(X, y, codes, method=fr.Quantile(0.7)).objective)


def test_invalid_arguments_are_refused():
    X, y, (codes,) = make_panel()
    for options, message in [
        (dict(absorb=codes, method="lts"), "absorb applies to"),
        (dict(absorb=codes[1:]), "one label for each of 300 rows"),
        (dict(absorb=np.append(np.nan, codes[1:])), "absorb has a missing value at row 0"),
        (dict(absorb=np.arange(300)), "300 rows for 303 coefficients"),
        (dict(absorb=codes, method="lad", start=np.ones(3)), "start does not apply"),
    ]:
        with pytest.raises(ValueError, match=message):
            fr.fit(X, y, **options)
    with pytest.raises(ValueError, match="at least 1 predictor"):
        fr.fit("y ~ 1", make_frame(), absorb="firm")
    with pytest.raises(ValueError, match="do not apply to GM"):
        fr.fit(X, y, absorb=codes, method="gm").cov("huber")


@pytest.mark.parametrize(
    "driver",
    [
        *(
            lambda fit, kind=kind: fr.bootstrap(fit, kind=kind)
            for kind in ("auto", "pairs", "wild")
        ),
        lambda fit: fr.drop_test(fit, drop="x"),
        lambda fit: fr.resampling_test(fit, drop="x"),
        lambda fit: fit.predict(interval="confidence"),
        lambda fit: fr.diagnostics.sensitivity_curve(fit, {"x": [0]}, 1),
        lambda fit: fr.predict_inverse(fit, 1.0),
        fr.cross_validate,
        fr.select,
        fr.diagnostics.box_cox,
        fr.diagnostics.empirical_breakdown,
        fr.plots.lines,
    ],
)
def test_drivers_that_would_ignore_the_factors_refuse(driver):
    with pytest.raises(ValueError, match="absorb="):
        driver(fr.fit("y ~ x", make_frame(), absorb="firm"))


def test_memory_does_not_grow_with_the_levels():
    X, y, codes = make_panel(20_000, (4000, 10))
    fr.fit(X[:500], y[:500], absorb=codes[1][:500], method="ls").stderr  # noqa: B018
    tracemalloc.start()
    fit = fr.fit(X, y, absorb=codes, method="huber")
    assert np.isfinite(fit.stderr).all()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30 * X.nbytes


@parametrize_methods(MAIN)
@pytest.mark.parametrize("formula", ["y ~ C(g) + x + h", "y ~ 0 + C(g) + x"])
def test_a_formula_absorbs_a_large_factor(method, formula, monkeypatch):
    X, y, (g, h) = make_panel(1200, (60, 3))
    frame = pd.DataFrame({"y": y, "x": X[:, 0], "g": g, "h": h.astype(str), "o": X[:, 1]})
    frame.loc[5, "x"] = np.nan
    options = dict(method=method, weights=1 + np.sin(y) ** 2, offset="o", workers=1)
    expected = fr.fit(formula, frame, **options)
    monkeypatch.setattr("fastrobust.regression.fitting.MIN_ABSORBED_COST", 0)
    monkeypatch.delattr("fastrobust.regression.fitting.fit_sample")
    fit = fr.fit(formula, frame, **options)
    assert fit.names == expected.names
    for name in "coef", "stderr", "fitted":
        assert_allclose(getattr(fit, name), getattr(expected, name), rtol=1e-5, atol=1e-6)
    assert_allclose(fit.predict(frame), expected.fitted, atol=1e-5)
