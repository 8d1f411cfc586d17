import io
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import (
    ALL,
    assert_close,
    make_contaminated_data,
    make_factorial_frame,
    parametrize_methods,
)
from oracles import answers
from oracles.cases import surveys

import fastrobust as fr

pytestmark = pytest.mark.filterwarnings("ignore::fastrobust.WeakSupportWarning")


def make_survey_frame():
    x, group, y = surveys()["survey"]
    return pd.DataFrame(
        {"x": x, "group": np.array(list("abcd"))[group], "y": y}, index=range(900, 750, -1)
    )


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: frame,
        lambda frame: frame.convert_dtypes(),
        lambda frame: frame.astype(object),
        lambda frame: frame.assign(group=pd.Categorical(frame.group, list("abcdz")), unused=None),
        lambda frame: frame.to_dict("list"),
        lambda frame: dict(frame.items()),
        lambda frame: pl.DataFrame(frame.to_dict("list")).fill_nan(None),
        lambda frame: pl.DataFrame(frame.to_dict("list")).cast({"group": pl.Enum(list("abcd"))}),
        lambda frame: pl.DataFrame(frame.to_dict("list")).cast({"group": pl.Categorical}),
    ],
)
def test_equals_lmrob_in_any_kind_of_frame(convert):
    data, r = convert(make_survey_frame()), answers("formulas")["survey"]
    fit = pickle.loads(pickle.dumps(fr.fit("y ~ x * group", data)))
    assert_close([*fit.coef, fit.scale], [*r["coef"], r["scale"]], 1e-5)
    assert (fit.n, fit.n_dropped, len(fit.residuals)) == (140, 10, 150)
    complete = ~np.isnan(fit.fitted)
    assert_close(fit.predict(data)[complete], fit.fitted[complete], 1e-12)
    assert np.isnan(fit.predict(data)[::17]).all()
    assert fr.drop_test(fit, drop="x:group").df == (3, 132)


@parametrize_methods(ALL)
def test_factors_work_in_every_method(method):
    data = make_survey_frame().dropna()
    X = np.column_stack([data.x, pd.get_dummies(data.group, drop_first=True)])
    fit = fr.fit("y ~ x + group", data, method=method)
    assert_close(fit.coef, fr.fit(X, data.y.to_numpy(), method=method).coef)
    assert fr.resampling_test(fit, drop="group", n_resamples=9, rng=0).df[0] == 3


def test_predict_reapplies_the_encoding():
    def local_function(x):
        return np.sin(x)

    data = make_survey_frame().dropna()
    fit = fr.fit("y ~ center(x) + local_function(x) + C(group)", data)
    assert_close(fit.predict(data.iloc[[7]][["group", "x"]]), fit.fitted[7], 1e-12)
    assert_close(
        fit.predict({"x": data.x.iloc[7], "group": data.group.iloc[7]}), fit.fitted[7], 1e-12
    )
    curved = fr.fit("y ~ bs(x, df=5)", data)
    assert_close(curved.predict(data[:3]), curved.fitted[:3], 1e-12)
    with pytest.raises(ValueError, match=r"never saw.*'z'"):
        fit.predict({"x": [0], "group": ["z"]})
    with pytest.raises(ValueError, match="no column 'x'"):
        fit.predict({"group": ["a"]})


def test_cached_formula_follows_the_levels_and_types_of_new_data():
    data = make_factorial_frame()
    for column, names in [
        (data.a, ("z[T.u]", "z[T.v]")),
        (data.b, ("z[T.q]", "z[T.p]", "z[T.r]")),
        (data.x, ("z",)),
        (data.a.to_numpy("S"), ("z[T.u]", "z[T.v]")),
        (pd.Categorical(data.flag), ("z[T.True]",)),
        (pd.Categorical(data.flag * 1), ("z[T.1]",)),
    ]:
        assert fr.fit("y ~ z", {"y": data.y, "z": column}, method="ls").names[1:] == names


@pytest.mark.parametrize(
    "term", ["scale(x)", "bs(x, df=5)", "poly(x, 3)", "cr(x, df=3, constraints='center')"]
)
def test_each_fit_keeps_what_its_transforms_learnt(term):
    sets = make_factorial_frame(), make_factorial_frame().assign(x=lambda data: 5 + data.x**3)
    fits = [fr.fit(f"y ~ {term} + a", data, method="ls") for data in sets]
    for fit, data in zip(fits, sets, strict=True):
        assert_close(fit.predict(data[:2]), fit.fitted[:2], 1e-11)
    if "bs" in term:
        with pytest.raises(ValueError, match="bounds"):
            fits[1].predict(sets[0])


def test_cached_formula_follows_the_callers_contrasts():
    data = make_factorial_frame()
    means = data.groupby("a").y.mean()
    for reference in "tuv":
        fit = fr.fit("y ~ C(a, Treatment(reference))", data, method="ls")
        assert_close(fit.coef[0], means[reference], 1e-12)
        assert not any(name.endswith(f"[T.{reference}]") for name in fit.names)
    for scores in np.array([[[1], [2], [3]], [[1], [2], [3 + 1e-9]]]):
        fit = fr.fit("y ~ C(a, scores)", data, method="ls")
        reference_columns = scores[np.searchsorted(["t", "u", "v"], data.a)]
        assert_close(
            fit.coef, fr.fit(reference_columns, data.y, method="ls").coef, rtol=1e-11, atol=0
        )


def test_columns_with_similar_names_have_separate_state():
    data = make_factorial_frame().assign(**{"x.y": lambda data: 7 * data.x})
    fit = fr.fit("y ~ scale(`x y`) + scale(x.y)", data, method="ls")
    X = data[["x y", "x.y"]]
    assert_close(fit.coef, fr.fit((X - X.mean()) / X.std(), data.y, method="ls").coef, 1e-12)


def test_a_factor_stays_one_when_new_rows_give_its_levels_as_numbers():
    data = make_factorial_frame().astype({"k": "category", "flag": "category"})
    fit = fr.fit("y ~ k + flag + exp", data, method="ls")
    new = data[:9].to_dict("list")
    assert_close(fit.predict(new), fit.fitted[:9], 1e-12)
    assert_close(fit.predict(new | {"k": np.array(new["k"], float)}), fit.fitted[:9], 1e-12)
    with pytest.raises(ValueError, match=r"never saw.*11"):
        fit.predict(new | {"k": [11] * 9})
    with pytest.raises(ValueError, match="'exp' has dtype str, but had float64"):
        fit.predict(new | {"exp": ["high"] * 9})


def test_a_factor_keeps_its_order_however_new_rows_hold_it():
    data = make_factorial_frame().assign(b=lambda data: data.b.cat.as_ordered())
    fit = fr.fit("y ~ I(b > 'q') + I(b.cat.codes) + exp", data, method="ls")
    for dtype in object, "str", pd.CategoricalDtype(list("zpqrs")):
        assert_close(fit.predict(data[:20].astype({"b": dtype})), fit.fitted[:20], 1e-12)
    assert_close(fit.predict(data.iloc[3]), fit.fitted[3], 1e-12)


def test_a_row_to_which_an_expression_gives_no_level_is_missing():
    data, formula = make_factorial_frame(), "y ~ pd.cut(x, [1, 1.3, 1.6]) + exp"
    data.loc[0, "y"] = np.nan
    fit = fr.fit(formula, data, method="ls")
    inside = (data.x <= 1.6) & data.y.notna()
    assert fit.n == inside.sum()
    subset = fr.fit(formula, data[inside], method="ls")
    assert_close(fit.coef, subset.coef, 1e-10)
    assert np.array_equal(np.isnan(pickle.loads(pickle.dumps(fit)).predict(data)), data.x > 1.6)
    with pytest.raises(ValueError, match="missing"):
        fr.fit(formula, data[1:], missing="raise")


def test_level_is_dropped_with_rows_missing_in_an_expression():
    data = make_factorial_frame().assign(x=lambda data: data.x.where(data.a != "t", -1))
    fit = fr.fit("y ~ log(x) + a + pd.cut(exp, [0, 0.5, 1.5, 2])", data, method="ls")
    assert fit.names[2:] == ("a[T.v]", "pd.cut(exp, [0, 0.5, 1.5, 2])[T.(1.5, 2.0]]")
    assert np.array_equal(np.isnan(fit.predict(data)), data.a == "t")


@pytest.mark.parametrize(
    ("dtype", "names"),
    [(pl.Categorical, ("a[T.u]", "a[T.v]")), (pl.Enum(list("zvut")), ("a[T.u]", "a[T.t]"))],
)
def test_polars_categories_with_a_missing_label(dtype, names):
    data = pl.DataFrame({"y": np.arange(20.0), "a": ["u", "v", None, "t"] * 5}).cast({"a": dtype})
    fit = fr.fit("y ~ a", data, method="ls")
    assert (fit.names[1:], fit.n_dropped) == (names, 5)
    assert_close(fit.predict({"a": list("uvt")}), [8, 9, 11], 1e-12)


@pytest.mark.parametrize(
    "term", ["lag(x)", "lag(y) + x", "x.diff()", "lag(a) + lag(k, 2)", "I(x.rolling(3).mean())"]
)
def test_a_lag_does_not_skip_a_dropped_row(term):
    data = make_factorial_frame()
    data.loc[[5, 40], "y"], data.loc[[9, 70], "x"], data.loc[20, "a"] = np.nan, np.nan, None
    reference_columns = {
        "lag(x)": {"u": data.x.shift()},
        "lag(y) + x": {"u": data.y.shift(), "v": data.x},
        "x.diff()": {"u": data.x - data.x.shift()},
        "lag(a) + lag(k, 2)": {"u": data.a.shift(), "v": data.k.shift(2)},
        "I(x.rolling(3).mean())": {"u": (data.x + data.x.shift() + data.x.shift(2)) / 3},
    }[term]
    fit = fr.fit(f"y ~ {term}", data, method="ls")
    expected = fr.fit("y ~ .", {"y": data.y, **reference_columns}, method="ls")
    assert fit.n == expected.n
    assert_close(fit.coef, expected.coef, 1e-10)
    np.testing.assert_allclose(fit.predict(data), expected.predict(reference_columns), rtol=1e-10)


@pytest.mark.parametrize(
    "spline", ["bs({}, df=4)", "cr({}, df=4, constraints='center')", "scale(bs({}, df=4))"]
)
def test_a_spline_of_an_expression_with_missing_values(spline):
    data, formula = make_factorial_frame(), "y ~ " + spline.format("log(x - 1.2)")
    subset = fr.fit(formula, data[data.x > 1.2], method="ls")
    assert_close(fr.fit(formula, data, method="ls").coef, subset.coef, 1e-9)


@pytest.mark.parametrize("transform", ["center", "scale", "standardize"])
@pytest.mark.parametrize("inner", ["log(x - 1.2)", "lag(x)"])
def test_centring_an_expression_with_missing_values(transform, inner):
    data = make_factorial_frame()
    u = data.x.shift() if inner == "lag(x)" else np.log((data.x - 1.2).where(data.x > 1.2))
    u = (u - u.mean()) / {"center": 1, "scale": u.std(), "standardize": u.std(ddof=0)}[transform]
    fit = fr.fit(f"y ~ {transform}({inner})", data, method="ls")
    expected = fr.fit(u, data.y, method="ls", missing="drop")
    assert fit.n == u.count() < len(data)
    assert_close(fit.coef, expected.coef, 1e-10)
    np.testing.assert_allclose(fit.predict(data[:30]), fit.coef[0] + fit.coef[1] * u[:30])
    with pytest.raises(ValueError, match="infinite"):
        fr.fit(f"y ~ {transform}(log(k - 9))", data)


@pytest.mark.parametrize("dtype", [bool, "boolean", object])
@pytest.mark.parametrize(
    "logic", ["~flag", "flag & other", "~flag | (x > 1.5)", "1 * ~flag + flag * x"]
)
def test_logic_on_columns_of_true_and_false(logic, dtype):
    data = make_factorial_frame().assign(other=lambda frame: frame.k > 9)
    reference_columns = eval(logic, dict(data.items())).to_numpy(float)
    fit = fr.fit(f"y ~ I({logic})", data.astype({"flag": dtype}), method="ls")
    assert_close(fit.coef, fr.fit(reference_columns, data.y, method="ls").coef, 1e-10)
    with pytest.raises(ValueError, match="'flag' has dtype int64"):
        fit.predict(data.assign(flag=2))


def test_columns_that_cannot_be_used():
    rows = np.arange(1000)
    with pytest.raises(ValueError, match="'y' has 1000, 'x' has 999"):
        fr.fit("y ~ x", {"y": rows, "x": rows[1:]})
    with pytest.raises(ValueError, match=r"'id'.* has 1000 levels"):
        fr.fit("y ~ Q('id')", {"y": rows, "id": [f"case {k}" for k in rows]})
    with pytest.raises(ValueError, match="159601 or more columns; the maximum is 5000"):
        fr.fit("y ~ C(a):C(b)", {"y": rows, "a": rows % 400, "b": rows % 401})
    with pytest.raises(ValueError, match=r"never saw.*'z'"):
        fr.fit("y ~ a", make_factorial_frame()).predict({"a": ["u", "z"]})


def test_column_names_that_are_not_identifiers():
    X, y = make_contaminated_data(k=4)
    data = {
        "log.Te": np.exp(X[:, 0]),
        "air flow": X[:, 1],
        "größe": X[:, 2],
        "a.b": X[:, 3],
        "y $": y,
    }
    data["log.Te"][3] = np.nan
    fit = fr.fit("`y $` ~ log(log.Te) + `air flow` + größe + a.b", data)
    assert_close(fit.coef, fr.fit(np.delete(X, 3, 0), np.delete(y, 3)).coef, 1e-7)
    assert fr.wald_test(fit, drop=["air flow", "a.b"]).df[0] == 2
    assert fr.fit("`y $` ~ .", data).names == ("Intercept", "log.Te", "air flow", "größe", "a.b")


@pytest.mark.parametrize("terms", [".", "`0` + `1` + `2`"])
@pytest.mark.parametrize("intercept", [0, 1])
def test_a_column_named_1_is_not_the_intercept(intercept, terms):
    X, y = make_contaminated_data(k=3)
    data = pd.DataFrame(X).assign(y=y)
    fit = fr.fit(f"y ~ {intercept} + {terms}", data, method="huber")
    assert fit.names[intercept:] == ("0", "1", "2")
    assert_close(fit.coef, fr.fit(X, y, method="huber", intercept=bool(intercept)).coef, 1e-9)
    assert_close(fit.predict(data), fit.fitted, 1e-9)


@pytest.mark.parametrize(
    ("name", "response"),
    [
        ("1st", "1st"),
        ("1", "`1`"),
        ("y", "`y`"),
        ("y", "log(y)"),
        ("y z", "Q('y z')"),
        ("y.z", "y.z"),
    ],
)
def test_a_dot_leaves_out_the_response(name, response):
    X, y = make_contaminated_data(k=1)
    fit = fr.fit(f"{response} ~ .", {name: np.abs(y), "x": X[:, 0]}, method="ls")
    assert fit.names == ("Intercept", "x")


def test_columns_named_like_terms_and_functions():
    X, y = make_contaminated_data(k=3)
    data = {"y": y, "df": X[:, 0], "I": X[:, 1], "df:I": X[:, 2], "µ": np.exp(X[:, 0] ** 2)}
    fit = fr.fit("y ~ `df:I` + df:I + I(I) + bs(df, df = 3) + log(µ + 1)", data, method="ls")
    assert len(fit.coef) == 8
    assert_close(fit.predict(data), fit.fitted, 1e-9)


def test_weights_and_clusters_by_name():
    X, y = make_contaminated_data(k=1)
    data = pd.DataFrame(
        {"x": X[:, 0], "y": y, "w": 1.0 + np.arange(100) % 3, "school": list("abcdefghij") * 10}
    )
    data.loc[0, "w"], data.loc[1, "school"] = np.nan, None
    fit = fr.fit("y ~ .", data, weights="w", clusters="school")
    assert_close(
        fit.stderr, fr.fit(X[2:], y[2:], weights=data.w[2:], clusters=data.school[2:]).stderr, 1e-12
    )


def test_level_seen_only_in_dropped_rows_is_dropped():
    data = make_survey_frame()
    data.loc[data.group == "a", "y"] = np.nan
    assert fr.fit("y ~ group", data).names == ("Intercept", "group[T.c]", "group[T.d]")


def test_large_integers_do_not_overflow():
    x = np.arange(100) * 10**8
    fit = fr.fit("y ~ I(x**2)", {"x": x, "y": (x / 1e9) ** 2})
    assert_close(fit.coef[1], 1e-18, rtol=1e-10)


@pytest.mark.parametrize(
    ("corrupt", "example"),
    [
        (lambda t: t.replace("0.25", "n.a."), "'n.a.' at row 1"),
        (lambda t: t.replace(".", ","), "'0,0'"),
    ],
)
def test_numbers_held_as_text_do_not_become_a_factor(corrupt, example):
    text = "x;y\n" + "\n".join(f"{k / 4};{k % 7}" for k in range(40))
    with pytest.raises(ValueError, match=f"'x' holds numbers as text, such as {example}"):
        fr.fit("y ~ x", pd.read_csv(io.StringIO(corrupt(text)), sep=";"))


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ xx", {}, "no column 'xx'"),
        ("y ~ log(xx)", {}, "xx"),
        ("x + group", {}, "response ~ terms"),
        ("y ~ x +* (", {}, "Invalid formula"),
        ("group ~ x", {}, "one column of numbers"),
        ("y ~ C(x)", {}, "levels; the maximum for 140 rows is 70"),
        ("y ~ C(2 * x, contr.poly)", {}, "levels; the maximum for 140 rows is 70"),
        ("y ~ x", {"missing": "raise"}, "'y' has a missing value at row 5"),
        ("y ~ x", {"weights": "w"}, "'w'"),
        ("y ~ x", {"intercept": False}, "0 \\+ x"),
        ("y ~ I(x / 0)", {}, "infinite"),
        ("y ~ bs(x, df=1)", {}, "Cannot evaluate bs"),
        ("y ~ bs(x, df=4.5)", {}, "integer"),
        ("y ~ cr(x, df=20000)", {}, "20000 columns; the maximum is 5000"),
        ("y ~ bs(x, df=90):cr(x, df=90)", {}, "8101 or more columns; the maximum is 5000"),
        ("y ~ group + x x", {}, "group \\+ .?x x"),
        ("y ~ C(group, Treatment('z'))", {}, "'z'"),
        ("y ~ C(group, levels=['a', 'b'])", {}, "'d'"),
        ("y ~ I(x[:5])", {}, "for each of 150 rows"),
        ("y ~ log(-1 - x**2)", {}, "No row"),
        ("y ~ 0", {}, "nothing to fit"),
    ],
)
def test_clear_errors(formula, options, message):
    with pytest.raises(ValueError, match=message) as caught:
        fr.fit(formula, make_survey_frame(), **options)
    assert "\x1b" not in str(caught.value)


def test_tables_escape_column_names():
    data = make_survey_frame().rename(columns={"x": "<i>"})
    fits = {
        "<b>": fr.fit("y ~ `<i>`", data),
        "raw": fr.fit("y ~ `<i>` + group", data, method="lts"),
    }
    report = fr.compare(fits)
    assert f"{fits['<b>'].coef[1]:.6g} ({fits['<b>'].stderr[1]:.3g})" in report
    assert "group[T.d]" in report
    assert "<i>" not in report._repr_html_()
    assert "<b>" not in report._repr_html_()
    assert "MM" in fr.compare(*fits.values())
    assert_close(fits["<b>"].to_frame().loc["<i>", ["lower", "upper"]], fits["<b>"].conf_int()[1])


def test_a_fit_keeps_neither_the_callers_variables_nor_their_arrays():
    df = lambda: "cannot be pickled"  # noqa: E731, F841
    x = np.linspace(1, 2, 50)
    data = {"x": x.copy(), "y": np.sin(9 * x)}
    fit = fr.fit("y ~ bs(x, df=4) + scale(1 / x)", data, method="ls")
    assert np.array_equal(data["x"], x)
    data["x"][:] = data["y"][:] = 0
    assert_close(pickle.loads(pickle.dumps(fit)).predict(), fit.fitted, 1e-9)


def test_a_formula_that_names_lazy_imports_can_be_pickled():
    script = """
lazy import numpy as xp
lazy from scipy.special import expit
fit = fr.fit("y ~ xp.cos(x) + expit(x)", data, method="ls")
"""
    data = make_survey_frame().dropna()
    scope = {"fr": fr, "data": data}
    exec(script, scope)
    fit = pickle.loads(pickle.dumps(scope["fit"]))
    plain = fr.fit("y ~ np.cos(x) + I(1 / (1 + np.exp(-x)))", data, method="ls")
    assert_close(fit.predict(data), plain.fitted, 1e-9)
