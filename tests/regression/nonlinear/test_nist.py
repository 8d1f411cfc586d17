"""NIST's Statistical Reference Datasets for nonlinear regression, from both of their starts."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastrobust as fr

DATASETS = json.loads(Path(__file__).with_name("nist.json").read_text())


def sum_decays(x, a, b, c, d, e, f):
    return a * np.exp(-b * x) + c * np.exp(-d * x) + e * np.exp(-f * x)


MODELS = {
    "Misra1a": lambda x, a, b: a * (1 - np.exp(-b * x)),
    "Lanczos1": sum_decays,
    "Lanczos2": sum_decays,
    "Lanczos3": sum_decays,
    "MGH09": lambda x, a, b, c, d: a * (x**2 + b * x) / (x**2 + c * x + d),
    "MGH10": lambda x, a, b, c: a * np.exp(b / (x + c)),
    "MGH17": lambda x, a, b, c, d, e: a + b * np.exp(-d * x) + c * np.exp(-e * x),
    "Rat43": lambda x, a, b, c, d: a / (1 + np.exp(b - c * x)) ** (1 / d),
    "Eckerle4": lambda x, a, b, c: a / b * np.exp(-0.5 * ((x - c) / b) ** 2),
    "Thurber": lambda x, *b: np.polyval(b[3::-1], x) / np.polyval([*b[:3:-1], 1], x),
}
pytestmark = [pytest.mark.parametrize("name", MODELS), pytest.mark.parametrize("start", [0, 1])]


def fit_dataset(name, start, **options):
    data = DATASETS[name]
    return fr.fit_nonlinear(MODELS[name], data["x"], data["y"], data["starts"][start], **options)


def test_least_squares_gives_the_certified_values(name, start):
    fit = fit_dataset(name, start, method="ls")
    assert_allclose(fit.coef, DATASETS[name]["coef"], rtol=1e-6)
    # The residuals of Lanczos1 are 1e-13, which leaves few digits in their variance.
    rtol = 1e-2 if name == "Lanczos1" else 1e-5
    assert_allclose(np.sqrt(fit.cov("model").diagonal()), DATASETS[name]["stderr"], rtol=rtol)


def test_default_method_is_near_the_certified_values(name, start):
    fit, data = fit_dataset(name, start), DATASETS[name]
    assert fit.converged
    assert np.all(
        np.abs(fit.coef - data["coef"]) < 4 * np.array(data["stderr"]) + 1e-8 * abs(fit.coef)
    )
