"""The response, the caller's names, missing values in expressions, and prediction."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from helpers import assert_close, make_factorial_frame

import fastrobust as fr

fit_ls = partial(fr.fit, method="ls")


@pytest.mark.parametrize(
    ("response", "compute"),
    [
        ("y - x", lambda d: d.y - d.x),
        ("(y + x) / 2", lambda d: (d.y + d.x) / 2),
        ("y - 1", lambda d: d.y - 1),
        ("-y", lambda d: -d.y),
        ("y**2", lambda d: d.y**2),
        ("log(y) - log(`x y`)", lambda d: np.log(d.y / d["x y"])),
        ("{y * k}", lambda d: d.y * d.k),
        ("y > 1.5", lambda d: d.y > 1.5),
        ("k % 7", lambda d: d.k % 7),
        ("I(~flag)", lambda d: ~d.flag),
        ("center(y) - x", lambda d: d.y - d.y.mean() - d.x),
    ],
)
def test_response_is_arithmetic(response, compute):
    data = make_factorial_frame()
    assert_close(
        fit_ls(f"{response} ~ exp", data).coef, fit_ls(data.exp, compute(data)).coef, 1e-10
    )


def test_dot_leaves_out_every_column_of_the_response():
    data = make_factorial_frame()[["y", "x", "exp"]]
    assert fit_ls("y - x ~ .", data).names == ("Intercept", "exp")
    assert len(fit_ls("y ~ .**2", data).names) == 4


@pytest.mark.parametrize(
    ("formula", "hint"),
    [
        ("y ~ x + x**2", r"I\(x\*\*2\)"),
        ("y ~ x^3", r"I\(x\*\*3\)"),
        ("y ~ a:(log(x))**2", r"I\(log\(x\)\*\*2\)"),
        ("y ~ `x y`**2", r"I\(`x y`\*\*2\)"),
        ("y ~ I(x^2)", r"write \*\*"),
        ("y ~ I(x / (10^3))", r"write \*\*"),
        ("y^2 ~ x", r"write \*\*"),
        ("y ~ ns(x, 4)", r"use cr\("),
        ("y ~ as.factor(k)", r"C\(x\)"),
        ("y ~ relevel(a, 'u')", "Treatment"),
        ("y ~ poly(x, 2, raw=TRUE)", "use True"),
        ("y ~ x | a", r"operator \|"),
    ],
)
def test_r_syntax_gets_a_hint(formula, hint):
    with pytest.raises(ValueError, match=hint):
        fit_ls(formula, make_factorial_frame())


@pytest.mark.parametrize(
    ("terms", "equivalent"),
    [
        ("factor(k)", "C(k)"),
        ("(x + a)^2", "x * a"),
        ("sqrt(x)", "I(x**0.5)"),
        ("I(flag + (x > 1.5))", "I(1.0 * flag + 1.0 * (x > 1.5))"),
        ("I(flag - (x > 1.5))", "I(1.0 * flag - 1.0 * (x > 1.5))"),
        ("C(C)", "C(k)"),
        ("I(x.where(flag, 0))", "x:flag"),
        ("I(a.str.contains('^u'))", "I(a == 'u')"),
    ],
)
def test_equivalent_terms(terms, equivalent):
    data = make_factorial_frame().assign(C=lambda frame: frame.k)
    fit = fit_ls(f"y ~ {terms}", data)
    assert_close(fit.coef, fit_ls(f"y ~ {equivalent}", data).coef, 1e-10)
    assert_close(fit.predict(data[:4]), fit.fitted[:4], 1e-10)


def test_caller_function_hides_a_built_in_one_but_a_number_does_not():
    data, scale, log = make_factorial_frame(), 10.0, np.log2
    fit = fit_ls("y ~ log(x) + I(k / scale) + scale(exp)", data)
    X = np.column_stack(
        [log(data.x), data.k / scale, (data.exp - data.exp.mean()) / data.exp.std()]
    )
    assert_close(fit.coef, fit_ls(X, data.y).coef, 1e-10)


@pytest.mark.parametrize("term", ["I(x / whole.exp)", "I(x / divisor)", "center(x / divisor)"])
def test_caller_series_is_aligned_by_index(term):
    whole = make_factorial_frame()
    divisor, data = whole.exp, whole.sort_values("x")
    fit = fit_ls(f"y ~ {term}", data)
    assert_close(fit.coef[1], fit_ls(whole.x / divisor, whole.y).coef[1], 1e-10)
    with pytest.raises(ValueError, match="variable outside the data"):
        fit.predict(data)


def test_caller_series_is_aligned_with_a_subset_of_rows():
    whole = make_factorial_frame()
    divisor, data = whole.exp, whole[whole.flag].sort_values("x")
    for term, column in ("I(x / divisor)", data.x / data.exp), ("divisor", divisor[data.index]):
        assert_close(fit_ls(f"y ~ {term}", data).coef, fit_ls(column, data.y).coef, 1e-10)


def test_function_that_discards_the_index():
    def renumber(x):
        return pd.Series(x.to_numpy())

    data = make_factorial_frame()
    expected = fit_ls("y ~ x", data[data.flag]).coef
    assert_close(fit_ls("y ~ renumber(x)", data[data.flag]).coef, expected, 1e-12)
    with pytest.raises(ValueError, match=r"renumber.*index"):
        fit_ls("y ~ renumber(x)", data.sort_values("x"))


def test_function_cannot_alter_the_data():
    def zero_some(x, flag):
        x[flag] = 0
        return x

    data = make_factorial_frame()
    fit = fit_ls("y ~ zero_some(x, flag) + x", data)
    pd.testing.assert_frame_equal(data, make_factorial_frame())
    assert_close(fit.coef, fit_ls(np.c_[data.x * ~data.flag, data.x], data.y).coef, 1e-10)


def test_caller_array_is_a_column_that_new_rows_must_have():
    data, trend = make_factorial_frame(), np.arange(400.0)
    fit = fit_ls("y ~ x + trend", data)
    assert_close(fit.predict(data.assign(trend=trend)[7:9]), fit.fitted[7:9], 1e-12)
    with pytest.raises(ValueError, match="no column 'trend'"):
        fit.predict(data)


def make_frame_with_missing_values():
    data = make_factorial_frame()
    data.loc[::10, ["x", "a", "b"]] = np.nan
    return data


@pytest.mark.parametrize(
    "term",
    [
        "I(x > 1.5)", "C(x > 1.5)", "I(2 * (x > 1.5))", "np.where(x > 1.5, 1, 0)", "I(a == 't')",
        "I(b == 'q')", "I(b.cat.codes)", "bs(x, df=3, degree=0)", "poly(x, 2)", "C(a, contr.sum)",
        "C(a, levels=['v', 't', 'u'])",
    ],
)  # fmt: skip
def test_missing_input_is_not_fitted_as_a_value(term):
    data = make_frame_with_missing_values()
    fit = fit_ls(f"y ~ {term}", data)
    assert fit.n_dropped == 40
    assert_close(fit.coef, fit_ls(f"y ~ {term}", data.dropna()).coef, 1e-9)
    assert np.array_equal(np.isnan(fit.predict(data)), data.x.isna())


@pytest.mark.parametrize(
    "term",
    ["I(x.fillna(0))", "x.isna()", "a.fillna('none')", "np.nan_to_num(x)", "I(x.fillna(0) > 1.5)"],
)
def test_expression_may_fill_a_missing_value(term):
    data = make_frame_with_missing_values()
    fit = fit_ls(f"y ~ {term}", data)
    assert fit.n_dropped == 0
    assert_close(fit.predict(data[:1]), fit.fitted[:1], 1e-12)


def test_categories_keep_their_type_beside_a_missing_value():
    data, scores = make_factorial_frame().astype({"k": "category"}), {9: 1, 10: 2, 100: 4}
    data.loc[0, "k"] = np.nan
    expected = fit_ls(data.k.astype(float).map(scores), data.y, missing="drop")
    assert_close(fit_ls("y ~ I(k.map(scores).astype(float))", data).coef, expected.coef, 1e-10)


@pytest.mark.parametrize(
    "term", ["0 + cr(x, df=6)", "0 + cc(x, df=5)", "poly(k, 2)", "0 + hashed(k, 2)"]
)
def test_row_wise_term_predicts_at_its_knots_and_from_any_numeric_type(term):
    data = make_factorial_frame()
    fit = fit_ls(f"y ~ {term}", data)
    assert_close(fit.predict(data.astype({"k": float})), fit.fitted, 1e-10)


def test_comparison_with_a_lag_is_missing_in_the_first_row():
    assert fit_ls("y ~ I(lag(x) > 1.5)", make_factorial_frame()).n_dropped == 1


def winsorise(x):
    return x.clip(upper=x.quantile(0.995))


@pytest.mark.parametrize("order", ["y", "x"])
@pytest.mark.parametrize(
    "term",
    [
        "I(x - x.mean())", "I(x / x.std())", "I(x - x.min())", "I(x > x.median())", "x.rank()",
        "x.cumsum()", "winsorise(x)", "pd.qcut(x, 3)", "pd.cut(x, 3)", "x.fillna(x.mean())",
        "I(x.groupby(k).transform('mean'))", "I(np.arange(len(x)))", "I(pd.factorize(a)[0])",
        "scale(x / x.max())", "I(lag(x).fillna(0))",
    ],
)  # fmt: skip
def test_predict_refuses_a_term_that_is_not_row_wise(term, order):
    data = make_frame_with_missing_values().sort_values(order)
    fit = fit_ls(f"y ~ exp + {term}", data)
    with pytest.raises(ValueError, match="depends on other rows") as caught:
        fit.predict(data[:1])
    assert term in str(caught.value)
    np.testing.assert_allclose(fit.predict(), fit.fitted)


def test_predict_refuses_a_statistic_that_only_new_rows_need():
    fit = fit_ls("y ~ x.fillna(x.mean())", make_factorial_frame())
    with pytest.raises(ValueError, match=r"fillna.*depends on other rows"):
        fit.predict(make_frame_with_missing_values())


@pytest.mark.parametrize("term", ["lag(x)", "x.diff()", "I(x.rolling(3).mean())"])
def test_window_gives_the_fitted_value_or_none(term):
    data = make_factorial_frame()
    fit = fit_ls(f"y ~ {term}", data)
    predicted = fit.predict(data[100:110])
    assert np.isnan(predicted[0])
    assert_close(predicted[2:], fit.fitted[102:110], 1e-12)


def test_dates_and_durations_in_expressions():
    days = pd.to_timedelta(np.arange(400) % 3 * 5 + 2, "D")
    data = make_factorial_frame().assign(day=pd.date_range("2024-01-01", periods=400), delay=days)
    fit = fit_ls("y ~ C(day.dt.quarter) + I(day.dt.year) + C(delay)", data)
    expected = data.assign(q=data.day.dt.quarter, year=data.day.dt.year, d=days.days)
    assert_close(fit.coef, fit_ls("y ~ C(q) + year + C(d)", expected).coef, 1e-9)
    assert_close(fit.predict(data[:5].assign(day=data.day.dt.date)), fit.fitted[:5], 1e-9)
    with pytest.raises((TypeError, ValueError), match=r"day.*dates"):
        fit_ls("y ~ day", data)


def test_encoding_describes_the_terms():
    data, formula = make_factorial_frame(), "log(y) ~ a * log(`x y`) + C(k)"
    fit = fit_ls(formula, data)
    encoding = fit._sample.encoding
    assert (encoding.formula, encoding.response) == (formula, "log(y)")
    assert encoding.levels == {"a": ("t", "u", "v"), "C(k)": (9, 10, 100)}
    assert encoding.terms["a:log(`x y`)"] == ((6, 7), {"a", "log(`x y`)"}, {"a", "x y"})
    assert encoding.find_term("log( `x y` ) : a") == "a:log(`x y`)"
    assert encoding.find_term("a + log(`x y`)") is encoding.find_term("(") is None
    assert fr.wald_test(fit, drop="log(`x y`):a").df[0] == 2
    reduced = encoding.drop_coefficients(np.array([1, 2]))
    assert list(reduced.terms) == ["Intercept", "log(`x y`)", "C(k)", "a:log(`x y`)"]
    assert reduced.terms["C(k)"].indices == (2, 3)
    assert_close(reduced.encode(data), np.delete(encoding.encode(data), [1, 2], axis=1))


@pytest.mark.parametrize("terms", ["a * bs(x, df=4) + trend", "I(x / frame.exp)"])
def test_encoding_holds_no_rows(terms):
    frame = pd.concat([make_factorial_frame()] * 10, ignore_index=True)
    trend = np.arange(len(frame))
    encoding = fit_ls(f"y ~ {terms}", frame)._sample.encoding
    assert len(pickle.dumps(encoding)) < trend.nbytes / 4
