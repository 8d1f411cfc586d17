import numpy as np
import pytest
from helpers import assert_close
from smooth.helpers import (
    evaluate_wave,
    make_wave,
)

import fastrobust as fr
from fastrobust.smooth import local_modal
from fastrobust.smooth.outlier_runs import find_outlier_runs


def test_local_modal_resists_the_phone_call_outliers():
    phones = fr.datasets.load("phones")
    fitted = local_modal(phones["year"], phones["calls"]).predict(phones["year"])
    assert (fitted[14:20] < 0.4 * phones["calls"][14:20]).all()
    assert_close(fitted[:12], phones["calls"][:12], 0.15)


@pytest.mark.parametrize(("n", "length"), [(60, 8), (400, 12), (400, 40), (3000, 200)])
@pytest.mark.parametrize("shift", [-12, 1e6])
def test_local_modal_resists_a_run_of_outliers(n, length, shift):
    for seed in range(5):
        x, y = make_wave(n, seed, lambda rng, n: 0.5 * rng.normal(size=n))
        rows = np.argsort(x)[n // 2 :][:length]
        y[rows] += shift
        assert_close(local_modal(x, y, at=x[rows]).fitted, evaluate_wave(x[rows]), 1)


@pytest.mark.parametrize(
    "curve",
    [
        lambda x: 10 * np.exp(-(((x - 0.5) / 0.02) ** 2) / 2),
        lambda x: 10.0 * (x > 0.4),
        lambda x: 10.0 * (np.sin(10 * np.pi * (x - 0.05)) > 0),
    ],
    ids=["peak", "step", "square wave"],
)
def test_local_modal_keeps_features_of_the_curve(curve):
    x, errors = np.linspace(0, 1, 600), np.random.default_rng(0).normal(size=600)
    fit = local_modal(x, curve(x) + 0.5 * errors, at=[0.3, 0.5, 0.6])
    assert_close(fit.fitted, curve(fit.at), 1.5)


def test_no_good_row_is_taken_for_part_of_a_run():
    rng = np.random.default_rng(0)
    errors, is_outlier = rng.normal(size=20_000), rng.random(20_000) < 0.2
    assert find_outlier_runs(errors * np.geomspace(1, 300, 20_000)).mean() < 0.001
    assert not find_outlier_runs(errors[:400] + 20 * is_outlier[:400])[~is_outlier[:400]].any()
