"""Contrasts, marginal means and inverse prediction."""

import itertools

import numpy as np
import pandas as pd
import pytest
from helpers import assert_close, make_contaminated_data, make_factorial_frame
from scipy import stats

import fastrobust as fr


def fit_groups_by_least_squares(sizes, **options):
    rng = np.random.default_rng(0)
    groups = [rng.normal(k / 2, 1, size) for k, size in enumerate(sizes)]
    data = {"y": np.concatenate(groups), "g": np.repeat(list("abcdefgh")[: len(sizes)], sizes)}
    return groups, fr.fit("y ~ g", data, method="ls", **options)


@pytest.mark.parametrize("count", [2, 3, 8])
def test_balanced_pairs_follow_tukey(count):
    groups, fit = fit_groups_by_least_squares([6] * count, cov="model")
    table, pairs = fr.estimate_means(fit, "g", pairwise=True), np.triu_indices(count, 1)
    differences = np.subtract.outer(*[np.mean(groups, axis=1)] * 2)[pairs]
    assert_close(table["estimate"], differences, 1e-12)
    ranges = np.abs(differences) / fit.scale * np.sqrt(6)
    distribution = stats.studentized_range(count, 5 * count)
    assert_close(table["pvalue"][:8], distribution.sf(ranges[:8]), rtol=0.01)
    margins = (table["upper"] - differences) / fit.scale * np.sqrt(6)
    assert_close(distribution.sf(margins[0]), 0.05, rtol=0.01)


def test_levels_against_a_control_follow_dunnett():
    (control, *others), fit = fit_groups_by_least_squares([15, 5, 8, 6], cov="model")
    table = fr.estimate_contrasts(fit, [f"g[{level}] - g[a]" for level in "bcd"])
    expected = stats.dunnett(*others, control=control, rng=0)
    assert_close(table["statistic"], expected.statistic, 1e-10)
    assert_close(table["pvalue"], expected.pvalue, 1e-3)


def test_stepwise_and_plain_adjustments():
    _, fit = fit_groups_by_least_squares([9, 5, 8])
    raw, holm, bonferroni = (
        fr.estimate_contrasts(fit, np.eye(3), adjust=name)
        for name in ("none", "holm", "bonferroni")
    )
    assert_close(raw["pvalue"], fit.pvalues, rtol=1e-10)
    assert_close(np.transpose([raw["lower"], raw["upper"]]), fit.conf_int(), 1e-10)
    assert_close(bonferroni["pvalue"], np.minimum(3 * fit.pvalues, 1), rtol=1e-10)
    assert_close(holm["lower"], fit.conf_int(1 - 0.05 / 3)[:, 0], 1e-10)
    expected = np.maximum.accumulate(np.sort(fit.pvalues) * [3, 2, 1]).clip(max=1)
    assert_close(np.sort(holm["pvalue"]), expected, rtol=1e-10)


def test_every_form_of_a_constraint_gives_the_same_test():
    fit = fr.fit("y ~ a * x + `x y`", make_factorial_frame(), method="huber")
    weights = {"a[T.u]:x": 1, "x y": -0.002, "x": 1}
    row = [weights.get(name, 0) for name in fit.names]
    expected = fr.wald_test(fit, constraints=row).pvalue
    text = "a[T.u]:x + x = 2e-3 * x y"
    for constraints in row, weights, text, "-`x y`/500 + (x+a[T.u]:x)", [weights], {"slope": text}:
        assert_close(fr.estimate_contrasts(fit, constraints)["pvalue"], [expected], rtol=1e-9)
        assert_close(fr.wald_test(fit, constraints=constraints).pvalue, expected, rtol=1e-9)
    shifted = fr.estimate_contrasts(fit, "x = -1")
    assert_close(shifted["statistic"], (shifted["estimate"] + 1) / shifted["stderr"], 1e-12)
    for invalid in "x * x", "x = 1 = 2", "z", "a[T.w]", "x - x", "x / 0", "abs(x)", {"z": 1}, []:
        with pytest.raises(ValueError, match="onstraint"):
            fr.estimate_contrasts(fit, invalid)


@pytest.mark.parametrize("factor", ["a", "C(a, Sum)", "0 + a"])
def test_means_average_the_predictions_on_a_grid(factor):
    data = make_factorial_frame()
    fit = fr.fit(f"y ~ {factor} * b + C(k) * log(x) + flag + `x y`", data, method="huber")
    levels = {"k": [9, 10, 100], "b": list("sqpr"), "a": list("tuv"), "flag": [False, True]}
    grid = pd.DataFrame(itertools.product(*levels.values()), columns=list(levels))
    grid = grid.assign(**data[["x", "x y"]].mean())
    for term in "a", "k", "flag", "b:a", "a:k":
        means = grid.assign(mean=fit.predict(grid)).groupby(term.split(":"))["mean"].mean()
        table = (
            fr.estimate_means(fit, term).to_pandas().rename(columns={"C(k)": "k", "C(a, Sum)": "a"})
        )
        table = table.join(means, on=term.split(":"))
        assert len(table) == len(means)
        assert_close(table["estimate"], table["mean"], 1e-12)
    cells = fr.estimate_means(fit, "b:a")["estimate"].reshape(4, 3)
    table = fr.estimate_means(fit, "a", by="b", pairwise=True)
    assert (table["b"][3], table["contrast"][3]) == ("q", "t - u")
    assert_close(table["estimate"], (cells[:, [0, 0, 1]] - cells[:, [1, 2, 2]]).ravel(), 1e-12)
    expected = [fit.predict(grid[grid.k == 9].assign(x=x)).mean() for x in (1, 3)]
    table = fr.estimate_means(fit, "x", at={"x": [1, 3], "k": 9})
    assert_close(table["estimate"], expected, 1e-12)


def test_the_covariate_mean_counts_frequencies_and_ignores_a_missing_value_code():
    data = make_factorial_frame().assign(count=np.arange(400) % 3)
    data.loc[1, "x"], data.loc[2, "y"] = 1e9, np.nan
    fit = fr.fit("y ~ a + x", data, freq_weights="count")
    valid = data.drop([1, 2])
    new = {"a": list("tuv"), "x": [np.average(valid["x"], weights=valid["count"])] * 3}
    assert_close(fr.estimate_means(fit, "a")["estimate"], fit.predict(new), 1e-12)


def test_absorbed_factors_give_the_tests_of_their_indicators():
    data = make_factorial_frame()
    absorbed = fr.fit("y ~ a * x", data, method="ls", absorb="b")
    plain = fr.fit("y ~ a * x + b", data, method="ls")
    assert_close(
        fr.anova(absorbed)["statistic"], fr.anova(plain)["statistic"][[0, 1, 3]], rtol=1e-7
    )
    first, second = (fr.estimate_means(fit, "a", pairwise=True) for fit in (absorbed, plain))
    assert_close(first["statistic"], second["statistic"], rtol=1e-7)
    with pytest.raises(ValueError, match="absorb"):
        fr.estimate_means(absorbed, "a")


def test_the_means_of_a_glm_are_on_the_scale_of_the_link():
    data = make_factorial_frame().assign(y=np.random.default_rng(0).poisson(5, 400))
    fit = fr.fit_glm("y ~ a * flag", data, family="poisson", method="mle")
    table = fr.estimate_means(fit, "a:flag")
    assert_close(np.exp(table["estimate"]), data.groupby(["a", "flag"])["y"].mean(), rtol=1e-7)
    assert "scale of the link" in table.title
    assert fr.anova(fit)["df"].tolist() == [2, 1, 2]
    with pytest.raises(ValueError, match="predict_inverse does not apply"):
        fr.predict_inverse(fr.fit_glm("y ~ x", data, family="poisson"), 5)


def test_invalid_terms_are_named():
    fit = fr.fit("y ~ a + x", make_factorial_frame(), method="ls")
    for term, options, message in [
        ("z", {}, "term names 'z'"),
        ("x", {}, "'x' is numeric"),
        ("a", {"by": "a"}, "distinct"),
        ("a", {"at": {"a": "w"}}, "level 'w'"),
        ("a", {"at": {"x": np.nan}}, "no finite value"),
        ("a", {"adjust": "tukey"}, "adjust must be"),
    ]:
        with pytest.raises(ValueError, match=message):
            fr.estimate_means(fit, term, **options)
    with pytest.raises(ValueError, match="formula"):
        fr.estimate_means(fr.fit(*make_contaminated_data()), "x1")


@pytest.mark.parametrize("interval", ["prediction", "confidence"])
@pytest.mark.parametrize(("slope", "origin"), [(1, 0), (-1e-9, 1.7e9)])
def test_inverse_limits_are_where_the_bands_reach_y(interval, slope, origin):
    X, y = make_contaminated_data(k=1)
    fit = fr.fit(X + origin, slope * y, cov="model")
    table = fr.predict_inverse(fit, slope * np.array([0, 4]), interval=interval)
    assert_close(fit.predict(table["estimate"]) / slope, [0, 4], 1e-5)
    for name, column in zip(["lower", "upper"], [2, 1] if slope > 0 else [1, 2], strict=True):
        assert_close(fit.predict(table[name], interval=interval)[:, column] / slope, [0, 4], 1e-5)


def test_a_flat_calibration_line_gives_an_unbounded_interval():
    X, y = make_contaminated_data(k=1)
    table = fr.predict_inverse(fr.fit(X, y - X[:, 0]), [1, np.nan])
    assert (table["lower"][0], table["upper"][0]) == (-np.inf, np.inf)
    assert np.isnan([table["lower"][1], table["estimate"][1]]).all()
