"""A formula gives the columns that formulaic would."""

import formulaic
import numpy as np
import pandas as pd
import pytest
from formulaic.transforms import stateful_transform
from helpers import assert_close, make_factorial_frame

import fastrobust as fr
from fastrobust.formula.design import build_design


def sine(x):
    return np.sin(x)


def pair(x):
    return np.column_stack([x, 1 / x])


class OwnContrasts(formulaic.transforms.contrasts.SumContrasts):
    pass


@stateful_transform
def shifted(x, _state=None, _context=None):
    return x - _state.setdefault("minimum", _context.data["x"].min())


def nested(x):
    return {"first": x, "others": {"square": x**2, "cube": x**3}}


def helmert(x):
    return formulaic.transforms.C(x, formulaic.transforms.contrasts.HelmertContrasts())


def labelled(x):
    return formulaic.FactorValues(pair(x), column_names=("up", "down"), format="{name}<{field}>")


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ 1",
        "y ~ 0 + a + b",
        "y ~ a * b * x",
        "y ~ b:a + x:b",
        "y ~ x / a",
        "y ~ 2:x + C(k) * C(flag)",
        "y ~ k + C(k):x",
        "log(y) ~ I(x**2) + {-x / k} + np.sqrt(x + 1):b",
        "y ~ log(exp) + x",
        "y ~ scale(x) * a",
        "y ~ sine(x):I(a == 't') + I(x > 1.5) + I(b.cat.codes) + I(scale(x) ** 3)",
        "y ~ sine(x):I(a == 't') + I(x > 1.5) + I(b.cat.codes)",
        "y ~ log(`x`) + I(`k` * `x`.abs())",
        "y ~ log(`x y`) + I(`x y` * `k`.abs())",
        "y ~ scale(`x y`)",
        "y ~ I(a + 'z') + pair(x)",
        "center(y) ~ a:bs(log(x), df=4) + poly(k, 2)",
        "y ~ poly(x, degree=2):bs(k, df=2, degree=1) + b",
        "y ~ 0 + cr(x, df=4)",
        "y ~ cr(x, df=4, constraints='center') + cr(np.round(9 * exp), df=2, constraints='center')",
        "y ~ bs(x, df=5, include_intercept=True)",
        "y ~ bs(x, knots=[1.3, 1.6], extrapolation='clip')",
        "y ~ C(a, contr.sum) + I(x - x.std())",
        "y ~ 0 + C(a, contr.sum) + C(b, contr.poly) + C(k, contr.helmert):x",
        "y ~ C(a, Treatment('v')) * C(b, contr.diff)",
        "y ~ C(a, levels=['v', 't', 'u']) + C(flag, contr.SAS)",
        "y ~ C(a, {'trend': [-1, 0, 2]}) + C(k, [[1, 0], [1, 1], [0, 3]])",
        "y ~ 0 + C(a, {'trend': [-1, 0, 2]})",
        "y ~ 0 + C(a, spans_intercept=False):x + C(b, OwnContrasts())",
        "y ~ C(x > 1.5) * C(k // 10) + C(np.floor(3 * exp), contr.sum)",
        "y ~ pd.cut(x, [1, 1.2, 1.7, 2]) + I(a.str.upper())",
        "y ~ bs(`x y`, df=6, degree=2) + bs(k, df=2, degree=1) + bs(x, 4)",
        "y ~ bs(np.round(4 * x), df=4) + bs(k, df=2, degree=1)",
        "y ~ bs(x, knots=[1.3, 1.6]) + cr(exp, knots=[1.4], constraints='center')",
        "y ~ 0 + a:bs(x, df=4, include_intercept=True) + cc(exp, df=3, constraints='center')",
        "Q('y') ~ Q('a') * log(Q('x y')) + x + `x`",
        "y ~ 0 + hashed(b, 2) + shifted(x) + nested(exp)",
        "y ~ helmert(a) * labelled(x) + I(k.astype('Int64'))",
        "y ~ np.where(a == 't', x, 0) + I(b == 'q') + I(x.map(lambda x: x**2))",
    ],
)
def test_the_design_is_that_of_formulaic(formula):
    data = make_factorial_frame()
    y, X = formulaic.model_matrix(formula, data)
    coef = np.linalg.lstsq(X, y)[0][:, 0]
    fit = fr.fit(formula, data, method="ls")
    assert fit.names == tuple(X.columns)
    assert_close(fit.coef, coef, 1e-9)
    if "std" not in formula:
        assert_close(fit.predict(data[5:7]), fit.fitted[5:7], 1e-11)


@pytest.mark.parametrize("seed", range(2))
def test_any_mix_of_terms_is_reduced_as_formulaic_reduces_it(seed):
    rng, data = np.random.default_rng(seed), make_factorial_frame()[:60]
    factors = [
        "a",
        "b",
        "C(flag, contr.sum)",
        "x",
        "`x y`",
        "bs(exp, df=4, include_intercept=True)",
    ]
    for _ in range(10):
        terms = [
            rng.choice([":", ":", "*", "/"]).join(rng.choice(factors, rng.integers(1, 5), False))
            for _ in range(rng.integers(1, 4))
        ]
        formula = f"y ~ {rng.integers(2)} + {' + '.join(terms)}"
        X, design = formulaic.model_matrix(formula, data).rhs, build_design(formula, data)
        assert design.names == tuple(X.columns)
        assert_close(design.matrix, X.to_numpy(float), 1e-12)


@pytest.mark.parametrize("unit", [1, 1e-12, 1e12])
def test_a_natural_spline_extrapolates_linearly_in_any_units(unit):
    data, formula = make_factorial_frame(), "y ~ cr(x, df=4, constraints='center')"
    y, X = formulaic.model_matrix(formula, data)
    new = pd.DataFrame({"x": np.linspace(-1, 4, 21)})
    expected = X.model_spec.get_model_matrix(new) @ np.linalg.lstsq(X, y)[0][:, 0]
    fit = fr.fit(formula, data.assign(x=unit * data.x), method="ls")
    assert_close(fit.predict(unit * new), expected, 1e-9)


@pytest.mark.parametrize("bounds", ["", ", lower_bound=0, upper_bound=3", ", upper_bound=1.8"])
@pytest.mark.parametrize("extrapolation", ["clip", "extend", "zero", "na"])
def test_b_splines_beyond_their_bounds(extrapolation, bounds):
    data, formula = make_factorial_frame(), f"y ~ bs(x, 5, extrapolation='{extrapolation}'{bounds})"
    y, X = formulaic.model_matrix(formula, data)
    fit = fr.fit(formula, data, method="ls")
    assert_close(fit.coef, np.linalg.lstsq(X, y)[0][:, 0], 1e-9)
    new = pd.DataFrame({"x": np.linspace(-1, 4, 21)})
    expected = (X.model_spec.get_model_matrix(new) @ fit.coef).reindex(new.index)
    np.testing.assert_allclose(fit.predict(new), expected, rtol=1e-9)


def test_formulas_of_the_same_structure_keep_their_own_columns():
    data = make_factorial_frame()
    for first, second in ("x", "a"), ("b", "exp"), ("`x y`", "k"), ("k", "`x y`"), ("x", "x"):
        formula = f"y ~ {first} * {second} + C(flag)"
        X = formulaic.model_matrix(formula, data).rhs
        assert_close(
            fr.fit(formula, data, method="ls").fitted, X @ np.linalg.lstsq(X, data.y)[0], 1e-10
        )
        assert fr.fit(formula, data, method="ls").names == tuple(X.columns)


def test_a_function_may_give_text_or_a_frame():
    data = make_factorial_frame()
    fit = fr.fit(
        "y ~ 0 + pd.get_dummies(a) + np.where(x > 1.5, 'high', 'low'):exp", data, method="ls"
    )
    assert_close(fit.coef, fr.fit("y ~ 0 + a + C(x <= 1.5):exp", data, method="ls").coef, 1e-12)
    with pytest.raises(ValueError, match=r"get_dummies.*depends on other rows"):
        fit.predict(data[data.a == "t"])


def test_exp10_is_a_power_of_ten():
    x = np.linspace(-1, 1, 30)
    assert_close(fr.fit("y ~ exp10(x)", {"x": x, "y": 1 + 2 * 10**x}).coef, [1, 2], 1e-12)
