import numpy as np
import pandas as pd
import pytest
from helpers import assert_close
from scipy import integrate, stats

from fastrobust.stats import trimmed_anova, trimmed_contrasts, yuen
from fastrobust.stats.anova import analyse_cells
from fastrobust.stats.cells import read_observations, summarize_cells
from fastrobust.stats.multiplicity import solve_maximum_modulus

VIAGRA = {"y": [3, 2, 1, 1, 4, 5, 2, 4, 2, 3, 7, 4, 5, 3, 6], "dose": np.repeat([0, 1, 2], 5)}


def make_frame(x, y):
    i, n = np.arange(3 * len(x)), len(x)
    factors = {"a": i % 7 % 3, "b": i % 2, "c": i // 4 % 2, "time": i // n, "arm": i % n % 2}
    return pd.DataFrame({"value": np.r_[x, y, x * y], "id": i % n, **factors})


def get_rows(table, names=("df", "df_denominator", "statistic", "pvalue")):
    return np.column_stack([table[name] for name in names])


@pytest.fixture
def frame():
    return make_frame(*np.random.default_rng(0).standard_t(3, (2, 30)))


def test_published_examples(load_example):
    assert_close(get_rows(trimmed_anova("y ~ dose", VIAGRA)), [[2, 4, 3, 0.16]], 1e-12)
    pairs = trimmed_contrasts("y ~ dose", VIAGRA)
    assert pairs["contrast"].tolist() == ["0 - 1", "0 - 2", "1 - 2"]
    assert_close(pairs["estimate"], [-1, -3, -2], 1e-12)
    assert_close(pairs["pvalue"], [0.43533094, 0.18050954, 0.31660485], 1e-8)
    # WRS2's critical value comes from a table with two decimals.
    assert_close(pairs["upper"] - pairs["estimate"], 4.31858, 0.006)
    wine = trimmed_anova("Taste ~ Wine", load_example("wine"), subject="Taster")
    assert_close(get_rows(wine), [[1.6092308, 13 * 1.6092308, 3.2614035, 0.067608647]], rtol=5e-8)
    goggles = trimmed_anova("attractiveness ~ gender * alcohol", load_example("goggles"))
    assert goggles["term"].tolist() == ["gender", "alcohol", "gender:alcohol"]
    assert_close(goggles["statistic"], [1.6666667, 48.2845014, 26.2571845], 1e-7)
    assert_close(np.ceil(1000 * goggles["pvalue"]), [209, 1, 1])


def test_equals_wrs2(wrs2_case):
    x, y, expected = wrs2_case
    data = make_frame(x, y)
    assert_close(get_rows(trimmed_anova("value ~ a", data))[0], expected["one_way"], 1e-10)
    within = trimmed_anova("value ~ time", data, subject="id")
    assert_close(get_rows(within)[0], expected["within"], 1e-10)
    mixed = trimmed_anova("value ~ arm * time", data[data.id < len(x) // 2 * 2], subject="id")
    assert_close(get_rows(mixed), expected["mixed"], 1e-10)
    two_way = trimmed_anova("value ~ a * b", data)
    # t2way keeps only about seven digits of data that are not integers.
    assert_close(two_way["statistic"], expected["two_way"], 1e-6)
    # WRS2 rounds these p-values up to a grid.
    assert_close(two_way["pvalue"] + 0.0005, expected["two_way_pvalues"], 0.0005)
    if expected["three_way"]:
        three_way = trimmed_anova("value ~ a * b * c", data)
        assert_close(three_way["statistic"], expected["three_way"], 1e-6)
    pairs = get_rows(trimmed_contrasts("value ~ a", data), ["estimate", "lower", "upper", "pvalue"])
    contrasts = np.array(expected["contrasts"])
    assert_close(pairs[:, [0, 3]], contrasts[:, [0, 3]], 1e-10)
    assert_close(np.diff(pairs[:, 1:3]), np.diff(contrasts[:, 1:3]), rtol=0.01)


def test_two_levels_give_yuens_test(frame):
    data = frame[frame.time < 2]
    x, y = (data.value[data.time == time].to_numpy() for time in (0, 1))
    for subject in None, "id":
        expected = yuen(x, y, paired=subject is not None)
        table = trimmed_anova("value ~ time", data, subject=subject)
        assert_close(table["pvalue"], expected.pvalue, 1e-12)
        table = trimmed_contrasts("value ~ time", data, subject=subject)
        actual = get_rows(table, ["lower", "upper", "pvalue"])[0]
        assert_close(actual, [*expected.interval, expected.pvalue], 1e-9)


def test_mixed_design_with_unequal_groups_gives_welchs_tests(frame):
    data = frame[frame.time < 2].assign(arm=frame.id < 8)
    wide = data.pivot(index="id", columns="time", values="value")
    table = trimmed_anova("value ~ arm * time", data, subject="id", trim=0)
    for row, values in (0, wide[0] + wide[1]), (2, wide[0] - wide[1]):
        expected = stats.ttest_ind(values[:8], values[8:], equal_var=False)
        assert_close(
            get_rows(table)[row], [1, expected.df, expected.statistic**2, expected.pvalue], 1e-10
        )


def test_contrasts_of_margins_and_cells(frame):
    means = frame.groupby(["a", "b"]).value.agg(stats.trim_mean, 0.2).unstack()
    margins = trimmed_contrasts("value ~ a * b", frame, term="b")
    assert_close(margins["estimate"], means[0].mean() - means[1].mean(), 1e-12)
    cells = trimmed_contrasts(
        "value ~ a * b", frame, term="b:a", contrasts={"c": {(0, 2): 1, (1, 0): -1}}
    )
    assert_close(cells["estimate"], means[0][2] - means[1][0], 1e-12)
    trend = trimmed_contrasts("value ~ a * b", frame, term="a", contrasts={"trend": [-1, 0, 1]})
    assert_close(trend["estimate"], means.loc[2].mean() - means.loc[0].mean(), 1e-12)
    assert len(trimmed_contrasts("value ~ a * b", frame)["contrast"]) == 15


@pytest.mark.parametrize(("count", "df"), [(1, 1), (3, 2.5), (10, 30), (4950, 1), (300, 1e5)])
def test_maximum_modulus_equals_quadrature(count, df):
    (quantile,) = solve_maximum_modulus(0.95, count, np.array([df], float))

    def compute_conditional_cdf(u):
        return (2 * stats.norm.cdf(quantile * (stats.chi2.ppf(u, df) / df) ** 0.5) - 1) ** count

    assert_close(integrate.quad(compute_conditional_cdf, 0, 1)[0], 0.95, 1e-6)


@pytest.mark.parametrize(
    ("terms", "subject"), [("a", None), ("a * b", None), ("time", "id"), ("time * arm", "id")]
)
def test_invariance(frame, terms, subject):
    def get_pvalues(data):
        return trimmed_anova(f"value ~ {terms}", data, subject=subject)["pvalue"]

    expected = get_pvalues(frame)
    for changed in (
        frame.sample(frac=1, random_state=0),
        frame.assign(value=1e-12 * frame.value),
        frame.assign(value=1e9 + frame.value),
        frame.assign(value=frame.value.replace(frame.value.max(), 1e300)),
        frame.assign(a=frame.a.map({0: "z", 1: "y", 2: "x"}), id="s" + frame.id.astype(str)),
        frame.assign(a=pd.Categorical(frame.a, [2, 9, 0, 1])),
    ):
        assert_close(get_pvalues(changed), expected, 1e-5)


def test_formula_forms_and_missing_values(frame):
    expected = trimmed_anova("value ~ a * b", frame)["statistic"]
    renamed = frame.rename(columns={"a": "dose level", "b": "b.c"})
    assert_close(
        trimmed_anova("2 * value ~ `dose level` + b.c", renamed)["statistic"], expected[:2], 1e-12
    )
    assert_close(trimmed_anova("value ~ C(a) * I(b > 0)", frame)["statistic"], expected, 1e-12)
    incomplete = frame.assign(value=frame.value.mask(frame.index == 3))
    actual = trimmed_anova("value ~ time", incomplete, subject="id")
    expected = trimmed_anova("value ~ time", frame[frame.id != 3], subject="id")
    assert_close(get_rows(actual), get_rows(expected), 1e-12)
    assert "29 subjects, after dropping 1" in repr(actual)
    assert "Null hypothesis" in actual._repr_html_()


def test_levels_keep_their_declared_order(frame):
    dose = pd.Categorical.from_codes(frame.a, ["none", "low", "high"])
    table = trimmed_contrasts("value ~ dose", frame.assign(dose=dose))
    assert table["contrast"].tolist() == ["none - low", "none - high", "low - high"]


def test_invalid_designs(frame):
    tied = frame.assign(value=0.1 * frame.time + 0.1 * frame.id)
    for formula, data, options, message in [
        ("value ~ 1", frame, {}, "at least one factor"),
        ("value ~ a", frame[frame.a == 0], {}, "at least 2 levels"),
        ("value ~ a * b", frame[frame.a + frame.b < 3], {}, "a=2, b=1"),
        ("value ~ a", frame, {"subject": "id"}, "one row for each condition"),
        ("value ~ time", frame[1:], {"subject": "id", "missing": "raise"}, "1 of 30"),
        ("value ~ time", tied, {"subject": "id"}, "tied"),
        ("value ~ a", frame.assign(value=0.1 * frame.a + 0.2), {}, "tied"),
        ("value ~ a", frame, {"trim": 0.5}, "trim"),
    ]:
        for analyse in trimmed_anova, trimmed_contrasts:
            with pytest.raises(ValueError, match=message):
                analyse(formula, data, **options)
    for options, message in [
        ({"term": "b"}, "term must name"),
        ({"contrasts": {"c": {7: 1}}}, "the level 7"),
        ({"contrasts": {"c": [0, 0, 0]}}, "not zero"),
    ]:
        with pytest.raises(ValueError, match=message):
            trimmed_contrasts("value ~ a", frame, **options)


@pytest.mark.simulation
@pytest.mark.parametrize(("terms", "subject"), [("a * b", None), ("time", "id")])
def test_size_under_unequal_variances_and_heavy_tails(terms, subject):
    data, rng = make_frame(*np.zeros((2, 40))), np.random.default_rng(0)
    rows = read_observations(f"value ~ {terms}", data, subject, drop_missing=True)
    responses = (1 + rows.codes[0]) * rng.standard_t(3, (4000, len(data)))
    cells = (summarize_cells(rows._replace(response=y), terms, 0.2, "raise") for y in responses)
    sizes = np.mean([analyse_cells(each, 0.2)["pvalue"] <= 0.05 for each in cells], axis=0)
    assert_close(sizes, 0.05, 0.015)
