"""Type II tables, and tests of nested fits."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import assert_close, make_contaminated_data
from oracles import answers
from oracles.cases import make_factorial_cases

import fastrobust as fr
from fastrobust.regression.single import fit_sample


def load_case(name="90 rows"):
    X, y = make_factorial_cases()[name]
    factors = {name: np.array(list("pqr"))[X[:, j].astype(int)] for j, name in enumerate("abc")}
    return pd.DataFrame({**factors, "code": X[:, 0], "x": X[:, 3], "y": y})


@pytest.mark.parametrize("case", answers("anova"))
def test_least_squares_tables_equal_those_of_r(case):
    data, expected = load_case(case), answers("anova")[case]
    for formula, columns in expected["tables"].items():
        table = fr.anova(fr.fit(formula, data, method="ls"), cov="model")
        assert sorted(table["term"]) == sorted(columns["term"])
        table = table.to_pandas().set_index("term").loc[columns["term"]]
        for name in "df", "statistic", "pvalue":
            assert_close(table[name], columns[name], rtol=1e-8)
    formulas = "y ~ x + code", "y ~ poly(x, 3) + a * b"
    table = fr.anova(*(fr.fit(formula, data, method="ls", cov="model") for formula in formulas))
    for name, value in expected["nested"].items():
        assert_close(table[name], [value], rtol=1e-8)


@pytest.mark.parametrize("method", ["ls", "huber", "mm"])
def test_tables_depend_on_neither_contrasts_nor_origin(method):
    data = load_case()
    expected = fr.anova(fr.fit("y ~ a * b + a * x", data, method=method))
    for formula in (
        'y ~ C(a, Sum) * C(b, Treatment("q")) + C(a, Sum) * x',
        "y ~ 0 + a * b + a * I(x * 1e-6 + 1)",
    ):
        table = fr.anova(fr.fit(formula, data, method=method))
        for name in "df", "df_denominator", "statistic", "pvalue":
            assert_close(table[name], expected[name], rtol=1e-4)


def test_nested_arrays_are_matched_by_their_values():
    X, y = make_contaminated_data()
    X[:, 0] += 1.7e9
    X[0, 2] = 1e9
    full = fr.fit(X, y)
    reduced = fr.fit(X[:, [2, 0]], y)
    expected = fr.wald_test(full, drop="x2").statistic
    assert_close(fr.anova(reduced, full)["statistic"], [expected], rtol=1e-5)
    assert_close(fr.anova(full, reduced)["statistic"], [expected], rtol=1e-5)
    assert_close(fr.anova(full)["statistic"][1], expected, rtol=1e-12)
    with pytest.raises(ValueError, match="not nested: 'x1'"):
        fr.anova(fr.fit(X[:, 1] ** 2, y), full)


def test_fits_that_are_not_comparable_are_refused():
    X, y = make_contaminated_data()
    full = fr.fit(X, y)
    for reduced, message in [
        (fr.fit(X[1:, :2], y[1:]), "same rows; got 99 and 100"),
        (fr.fit(X[:, :2], y + 1), "same y"),
        (fr.fit(X[:, :2], y, weights=np.arange(1, 101)), "same weights"),
        (fr.fit(X[:, :2], y, method="ls"), "one method"),
        (full, "4 and 4 coefficients"),
    ]:
        with pytest.raises(ValueError, match=message):
            fr.anova(reduced, full)
    with pytest.raises(TypeError, match="one fit"):
        fr.anova(fr.fit_batch(X, np.stack([y, y])))


def test_a_term_nested_in_the_clusters_has_no_test():
    table = fr.anova(fr.fit("y ~ a + x", load_case(), method="huber", clusters="a"))
    assert np.isnan(table["pvalue"]).tolist() == [True, False]
    assert "nested in the clusters" in repr(table)


def test_the_refusal_of_a_main_effect_points_to_anova():
    with pytest.raises(ValueError, match=r"fr\.anova"):
        fr.wald_test(fr.fit("y ~ a * b", load_case(), method="ls"), drop="a")


@pytest.mark.simulation
def test_size_under_unequal_variances_and_heavy_tails():
    rng, data = np.random.default_rng(0), load_case("300 rows")[:150]
    fit = fr.fit("y ~ a * b", data, method="huber")
    scales, pvalues = 1 + data["code"].to_numpy(), []
    for _ in range(1000):
        sample = replace(fit._sample, y=scales * rng.standard_t(3, len(data)))
        pvalues.append(fr.anova(fit_sample(sample, fit.method, 0, 1))["pvalue"])
    assert_close(np.mean(np.array(pvalues) < 0.05, axis=0), 0.05, 0.015)
