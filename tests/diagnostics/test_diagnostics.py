"""Diagnostics and plots."""

import matplotlib
import numpy as np
import pytest
from helpers import (
    ALL,
    assert_close,
    ignore_exact_fits,
    load_dataset,
    make_contaminated_data,
    parametrize_methods,
)
from matplotlib.figure import Figure

import fastrobust as fr
from fastrobust import diagnostics
from fastrobust.simulation import Estimate, LinearWorld, WaldTest, grid

matplotlib.use("agg")
pytestmark = pytest.mark.filterwarnings("ignore::fastrobust.WeakSupportWarning")


@pytest.mark.parametrize("method", ["mm", fr.LTS(reweight=True)])
def test_hbk_classes(method):
    classes = fr.fit(*load_dataset("hbk"), method=method).diagnostics()["class"]
    assert classes[:14].tolist() == ["bad leverage"] * 10 + ["good leverage"] * 4
    assert set(classes[14:]) <= {"regular", "vertical outlier"}


@pytest.mark.parametrize("term", ["group", "group * x1", "C(group, contr.poly)"])
def test_leverage_comes_from_the_continuous_columns(term):
    data = fr.datasets.load("hbk") | {"group": list("abcde") * 15}
    table = fr.fit(f"y ~ x1 + x2 + x3 + {term}", data, method="huber").diagnostics()
    assert_close(
        table["robust_distance"], fr.covariance.mcd(load_dataset("hbk")[0]).distances, 1e-9
    )


def test_leverage_and_influence_of_least_squares():
    X, y = make_contaminated_data(n=30)
    fit, A = fr.fit(X, y, method="ls"), np.column_stack([np.ones(30), X])
    moves = [
        fr.fit(np.delete(X, i, 0), np.delete(y, i), method="ls").predict(X) - fit.fitted
        for i in range(30)
    ]
    table = fit.diagnostics()
    assert_close(table["leverage"], np.diag(A @ np.linalg.pinv(A)), 1e-12)
    assert_close(table["influence"], np.sum(np.square(moves), axis=1) / (4 * fit.scale**2), 1e-12)


@parametrize_methods(ALL)
def test_rows_line_up(method):
    X, y = make_contaminated_data()
    X[20, 0] = np.nan
    table = fr.fit(
        X, y, method=method, missing="drop", freq_weights=np.arange(100) % 3
    ).diagnostics()
    left_out = (np.arange(100) % 3 == 0) | (np.arange(100) == 20)
    assert np.array_equal(table["class"] == "left out", left_out)
    assert np.array_equal(table.to_pandas().isna().any(axis=1), left_out)


def test_each_residual_check_finds_its_own_fault():
    def rejections(errors):
        rng = np.random.default_rng(0)
        xs = rng.uniform(1, 5, (150, 300))
        return np.mean(
            [
                diagnostics.check_residuals(fr.fit(x, 3 * x + errors(rng, x)))["pvalue"] < 0.05
                for x in xs
            ],
            axis=0,
        )

    assert rejections(lambda rng, x: rng.normal(size=300)).max() < 0.1
    assert (rejections(lambda rng, x: rng.standard_t(2, 300))[:2] > 0.8).all()
    assert rejections(lambda rng, x: rng.exponential(size=300))[2] > 0.9
    assert rejections(lambda rng, x: x * rng.normal(size=300))[3] > 0.9


@pytest.mark.parametrize("method", ["ls", "lad", "mm"])
def test_variance_weights(method):
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 10, 4000)
    weights = diagnostics.variance_weights(
        fr.fit(x, x + x * rng.normal(size=4000), method=method), np.log(x)
    )
    assert_close(np.polyfit(np.log(x), np.log(weights), 1)[0], -2, 0.15)


@pytest.mark.parametrize("power", [-1, 0, 0.5, 1])
def test_box_cox_ignores_outliers(power):
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 6, 300)
    z = 1 + x + 0.2 * rng.normal(size=300)
    y = z ** (1 / power) if power else np.exp(z)
    y[:30] *= 20
    assert_close(diagnostics.box_cox(fr.fit(x, y)), power, 0.1)


@pytest.mark.simulation
def test_stated_efficiencies():
    methods = [
        "huber",
        "mm",
        "s",
        "lad",
        fr.Lp(1.5),
        fr.Lp(4),
        "theil-sen",
        "adaptive",
        fr.LTS(fraction=0.9),
        fr.LTS(fraction=0.8, reweight=True),
    ]
    procedures = [Estimate(method, intervals=False) for method in ["ls", *methods]]
    table = fr.simulate(LinearWorld(n=600), procedures, n_replicates=1500, rng=0).estimates
    stated = [diagnostics.properties(method).efficiency for method in methods]
    assert (abs(table["efficiency"][3::2] - stated) < 3 * table["efficiency_se"][3::2] + 0.02).all()


@pytest.mark.parametrize(
    "method",
    ["ls", "huber", "lad", "mm", fr.S(breakdown=0.25), fr.LTS(fraction=0.8), "lms", "modal"],
)
def test_empirical_breakdown_matches_the_stated_one(method):
    fit = fr.fit(*make_contaminated_data(k=1, outlier_fraction=0), method=method)
    assert_close(
        diagnostics.empirical_breakdown(fit), diagnostics.properties(method).breakdown, 0.03
    )


def test_sensitivity_curves():
    X, y = make_contaminated_data(k=1, outlier_fraction=0)
    ls, huber, mm = (
        diagnostics.sensitivity_curve(fr.fit(X, y, method=m), 0, [1e3, 2e3])[:, 0]
        for m in ("ls", "huber", "mm")
    )
    assert_close(ls / [1e3, 2e3], 1, 0.02)
    assert_close(huber, 1.6, 0.6)
    assert_close(np.diff([huber, mm]), 0, 1e-5)
    assert abs(mm[0]) < 0.2 * huber[0]  # a rejected row still raises the scale a little


def test_outlyingness():
    scores = diagnostics.outlyingness(load_dataset("hbk")[0])
    assert scores[:14].min() > 5 * scores[14:].max()
    X = make_contaminated_data(k=2)[0]
    angles = np.linspace(0, np.pi, 20_000)
    projected = X @ [np.cos(angles), np.sin(angles)]
    exact = (abs(projected - np.median(projected, axis=0)) / fr.stats.mad(projected)).max(axis=1)
    assert_close(diagnostics.outlyingness(X @ [[1e6, 1], [0, 1e-3]] + 5), exact, 0.05, rtol=0.03)


def test_the_adaptive_method_follows_the_tails():
    rng = np.random.default_rng(0)
    x = rng.normal(size=2000)
    for df, efficiency in (1000, 0.99), (3, 0.95), (1, 0.85):
        fit = fr.fit(x, rng.standard_t(df, 2000), method="adaptive")
        assert_close(fr.Bisquare(fit.bandwidth / fit.scale).efficiency, efficiency, 1e-6)


@ignore_exact_fits
def test_plots_draw_the_data_and_keep_names_as_text():
    X, y = make_contaminated_data(k=1)
    name = r"cost in $ or \bad{$"
    fit = fr.fit(f"y ~ `{name}`", {name: X[:, 0], "y": y})
    study = fr.simulate(
        grid(LinearWorld(n=20), n=[10, 20]), {name: WaldTest("ls", drop=1)}, n_replicates=20
    )
    panels = Figure().subplots(3, 4).ravel()
    for kind, ax in zip(["outlier_map", "residuals", "weights", "qq"], panels, strict=False):
        assert fit.plot(kind, ax=ax) is ax
    assert_close(panels[1].lines[1].get_ydata(), fit.residuals[fit.outliers] / fit.scale)
    fr.plots.lines({name: fit, "_ls": fr.fit(X, y, method="ls")}, ax=panels[4])
    assert len(panels[4].get_legend().texts) == 2
    fr.plots.losses(ax=panels[5])
    fr.bootstrap(fit, n_resamples=50).plot(name, ax=panels[6])
    fr.plots.power(study, ax=panels[7])
    fr.smooth.local_modal(X, y).plot(panels[8])
    fr.smooth.spline(X, y, knots=2, method="lts").plot(panels[9])
    fr.smooth.kde(y).plot(panels[10])
    fr.fit(X, np.where(np.arange(100) < 10, y, X[:, 0])).plot(ax=panels[11])
    panels[0].figure.draw_without_rendering()  # a name read as mathematics would raise here
