from collections import namedtuple
from functools import partial

import numpy as np
import pandas as pd
import pytest
from helpers import assert_close
from scipy import stats

import fastrobust as fr
from fastrobust.simulation import Contaminated, Estimate, LinearWorld, WaldTest, grid


def test_least_squares_matches_its_theory():
    x = np.linspace(-1, 1, 20)
    worlds = grid(LinearWorld(design=x, scale=2), coef=[(3, 0), (3, 1.5)])
    study = fr.simulate(
        worlds,
        {"ls": Estimate("ls", cov="model"), "t": WaldTest("ls", drop=1, cov="model")},
        n_replicates=20_000,
        rng=0,
    )
    table, sd = pd.DataFrame(study.estimates).query("term == 'x1'"), 2 / np.sqrt(x @ x)
    for column, expected in ("bias", 0), ("rmse", sd), ("coverage", 0.95):
        assert (abs(table[column] - expected) < 3 * table[f"{column}_se"]).all()
    assert_close(table["rmse_se"], sd / np.sqrt(40_000), rtol=0.05)
    power = stats.ncf.sf(stats.f.ppf(0.95, 1, 18), 1, 18, (1.5 / sd) ** 2)
    assert study.tests["measure"].tolist() == ["size", "power"]
    assert (abs(study.tests["rate"] - [0.05, power]) < 3 * study.tests["rate_se"]).all()
    assert "coef=(3, 0)" in study.summary()


@pytest.mark.simulation
def test_efficiency_and_its_standard_error():
    runs = [
        fr.simulate(LinearWorld(n=200), ["ls", "huber"], n_replicates=300, rng=k) for k in range(40)
    ]
    values, errors = (
        np.array([run.estimates[c][3] for run in runs]) for c in ("efficiency", "efficiency_se")
    )
    assert_close(values.mean(), 0.95, 0.015)
    assert_close(values.std(), errors.mean(), rtol=0.3)


@pytest.mark.parametrize(
    ("errors", "cdf"),
    [
        ("normal", stats.norm.cdf),
        ("t3", stats.t(3).cdf),
        ("laplace", stats.laplace.cdf),
        ("cauchy", stats.cauchy.cdf),
        ("slash", lambda e: stats.norm.cdf(e) - (stats.norm.pdf(0) - stats.norm.pdf(e)) / e),
        (
            Contaminated(0.2, 5, 1),
            lambda e: 0.8 * stats.norm.cdf(e) + 0.2 * stats.norm.cdf(e, 1, 5),
        ),
    ],
)
def test_worlds_draw_the_stated_distributions(errors, cdf):
    world = LinearWorld(
        n=50, coef=(1, 2), errors=errors, scale=lambda X: np.exp(X[..., 0]), leverage=0.1
    )
    X, Y = world.draw(np.random.default_rng(0), 200)
    x = X[..., 0] - 10 * (np.arange(50) < 5)
    assert stats.kstest(((Y - 1 - 2 * x) / np.exp(x)).ravel(), cdf).pvalue > 0.01 / 6


def test_function_procedures_see_the_same_draws_and_may_fail():
    def fail_or_mutate(X, y):
        if y[0] > 1:
            raise ValueError("y[0] exceeds 1")
        y[:] = 0
        return [0, 1]

    procedures = {
        "mutating": fail_or_mutate,
        "own": lambda X, y: fr.fit(X, y, method="huber"),
        "built in": "huber",
    }
    with pytest.warns(fr.RobustWarning, match=r"(?s)'mutating' raised in \d+ .*y\[0\] exceeds 1"):
        study = fr.simulate(LinearWorld(n=20, coef=(0, 0)), procedures, n_replicates=1200, rng=0)
    assert np.array_equal(study.values["own"], study.values["built in"])
    assert_close(study.estimates["coverage"][2:4], study.estimates["coverage"][4:])
    assert study.estimates["n_failed"][0] == np.isnan(study.values["mutating"][:, 0]).sum() > 100
    with pytest.raises(ValueError, match=r"(?s)failed in every replicate.*ZeroDivisionError"):
        fr.simulate(LinearWorld(n=20), [lambda X, y: 1 / 0], n_replicates=5)


@pytest.mark.simulation
def test_function_worlds():
    procedures = {"mean": np.mean, "median": np.median, "t": lambda x: stats.ttest_1samp(x, 1e9)}
    study = fr.simulate(
        lambda rng: rng.normal(1e9, 1, 101), procedures, n_replicates=1500, truth=1e9, rng=0
    )
    assert_close(study.estimates["efficiency"][1], 2 / np.pi, 0.06)
    assert_close(study.estimates["sd"][0], study.values["mean"].std(ddof=1), rtol=1e-6)
    assert_close(study.tests["rate"], 0.05, 0.02)
    study = fr.simulate(lambda rng: (np.arange(9), rng.normal(size=9)), "lts", n_replicates=150)
    again = fr.simulate(
        lambda rng: (np.arange(9), rng.normal(size=9)), "lts", n_replicates=150, rng=study.seed
    )
    assert np.array_equal(study.values["lts"], again.values["lts"])


def draw_sample(rng, n, mean):
    return rng.normal(mean, 1, n)


def test_named_values_and_truth_by_scenario_give_tidy_frames():
    def describe(x):
        values = {"centre": x.mean(), "range": np.ptp(x)}
        return values if x[0] > x[1] else dict(reversed(values.items()))

    worlds = grid(draw_sample, n=[4, 25], mean=[0, 10])
    procedures = {"own": describe, "first": lambda x: {"centre": x[0]}}
    options = {"n_replicates": 800, "rng": 0}
    study = fr.simulate(worlds, procedures, truth=lambda f: {"centre": f["mean"]}, **options)
    frame = study.to_frame()
    centres = frame.query("term == 'centre' and procedure == 'own'")
    assert centres[["n", "mean_factor"]].to_numpy().tolist() == [[4, 0], [4, 10], [25, 0], [25, 10]]
    assert_close(centres["rmse"], centres["n"] ** -0.5, rtol=0.12)
    first = frame.query("procedure == 'first'")
    assert_close(first["efficiency"], 1 / first["n"], rtol=0.3)
    assert frame.query("term == 'range'")[["bias", "rmse", "efficiency"]].isna().all(axis=None)

    keys = ["n", "mean_factor", "procedure", "term"]
    means = study.to_frame("replicates").groupby(keys, sort=False)["value"].mean()
    assert_close(means, frame["mean"], 1e-12)
    truth = {name: {"centre": world.keywords["mean"]} for name, world in worlds.items()}
    assert fr.simulate(worlds, procedures, truth=truth, **options).to_frame().equals(frame)
    truth.popitem()
    with pytest.raises(ValueError, match="no entry for the scenarios n=25, mean=10"):
        fr.simulate(worlds, procedures, truth=truth)


def test_a_mapping_matches_the_coefficients_by_name():
    procedures = {
        "ls": "ls",
        "mapping": lambda X, y: {"x1": np.polyfit(X[:, 0], y, 1)[0], "sd": y.std()},
        "tuple": lambda X, y: namedtuple("Line", "a b")(0, 1),
    }
    table = fr.simulate(LinearWorld(n=20), procedures, n_replicates=20, rng=0).estimates
    assert table["term"].tolist() == ["Intercept", "x1", "x1", "sd", "a", "b"]
    assert_close(table["bias"][2], table["bias"][1], 1e-12)
    assert_close(table["efficiency"][2], 1, 1e-10)
    assert np.isnan(table["bias"][3])


def test_values_must_be_the_same_in_every_replicate():
    with pytest.raises(ValueError, match="same values in every replicate"):
        fr.simulate(LinearWorld(n=9), lambda X, y: {"a" if y[0] > 0 else "b": 1}, rng=0)


def test_levels_with_the_same_text_stay_distinct():
    worlds = grid(LinearWorld(n=9), scale=[lambda X: 1, lambda X: 2], coef={"null": (0, 0)})
    assert list(worlds) == ["scale=<lambda> #0, coef=null", "scale=<lambda> #1, coef=null"]


def test_a_replicate_has_independent_reproducible_child_generators():
    def draw_children(rng):
        return np.array([child.random() for _ in range(2) for child in rng.spawn(2)])

    first, second = (
        fr.simulate(draw_children, {"all": np.array}, n_replicates=20, rng=0).values["all"]
        for _ in range(2)
    )
    assert np.array_equal(first, second)
    assert len(np.unique(first)) == 80


def test_a_procedure_can_ask_for_a_generator():
    def draw(x, rng):
        return rng.random()

    def draw_by_keyword(x, *, rng=None):
        return np.random.default_rng(rng).random()

    procedures = {
        "data": np.sum,
        "positional": draw,
        "keyword": draw_by_keyword,
        "bound": partial(draw_by_keyword, rng=3),
    }
    values = fr.simulate(lambda rng: rng.random(), procedures, n_replicates=2500, rng=0).values
    assert np.array_equal(values["positional"], values["keyword"])
    assert stats.kstest(values["keyword"].ravel(), "uniform").pvalue > 0.01
    assert abs(np.corrcoef(values["data"].ravel(), values["keyword"].ravel())[0, 1]) < 3 / 50
    assert np.ptp(values["bound"]) == 0
    passed = fr.simulate(lambda rng: (0, np.random.default_rng(3)), draw, n_replicates=2).values
    assert passed["draw"][0] == values["bound"][0]


def test_the_row_count_may_vary_between_replicates():
    def draw(rng):
        return tuple(rng.normal(size=(2, rng.integers(1, 12))))

    def fit(x, y):
        return fr.fit(x, y, method="ls").coef if len(y) > 2 else [np.nan] * 2

    procedures = {"batch": "ls", "single": fit, "test": WaldTest("ls", drop=1, cov="model")}
    study = fr.simulate(draw, procedures, n_replicates=300, truth=(0, 0), rng=0)
    np.testing.assert_allclose(study.values["batch"], study.values["single"], atol=1e-10)
    assert 30 < study.tests["n_failed"][0] == study.estimates["n_failed"][0] < 80
    assert study.tests["measure"] == ["size"]
