import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from helpers import assert_close
from smooth.helpers import (
    evaluate_wave,
    make_wave,
    parametrize_smoothers,
)

from fastrobust.smooth import kde, local_modal, local_polynomial


@parametrize_smoothers
def test_units_order_and_times(smoother):
    x, y = make_wave()
    x, at = x.round(3), np.array([0.9, 0.1, 0.5])
    fit = pickle.loads(pickle.dumps(smoother(x, y, at=at)))
    assert_close(fit.predict(at), fit.fitted)
    transformed = smoother(1e-12 * x, 1e12 * y + 1e18, at=1e-12 * at)
    assert_close((transformed.fitted - 1e18) / 1e12, fit.fitted, 1e-6)
    assert_close(smoother(x * 1000 + 1.7e9, y, at=at * 1000 + 1.7e9).fitted, fit.fitted, 1e-6)
    times, points = (
        pd.Timestamp("2024", tz="CET") + pd.to_timedelta((1000 * v).round(), "h") for v in (x, at)
    )
    assert_close(smoother(pd.Series(times), y, at=points).fitted, fit.fitted, 1e-6)
    assert smoother(times.to_numpy("datetime64[s]"), y).at.dtype.kind == "M"
    assert_close(
        smoother(np.r_[x, np.nan], np.r_[y, 0], at=at, missing="drop").fitted, fit.fitted, 1e-12
    )
    assert_close(smoother(x, np.full(400, 3.0)).fitted, 3, 1e-9)
    assert_close(transformed.conf_int() / 1e12 - 1e6, fit.conf_int(), 1e-5)
    for arguments, message in (
        ((x, y * np.nan), "missing"),
        ((x[:1], y[:1]), "distinct"),
        ((x, y[1:]), "399 rows"),
    ):
        with pytest.raises(ValueError, match=message):
            smoother(*arguments)


@pytest.mark.simulation
@pytest.mark.parametrize("smoother", [local_polynomial, local_modal])
def test_bands_cover_where_there_is_no_bias(smoother):
    covered = []
    for seed in range(300):
        x, y = make_wave(400, seed, lambda rng, n: rng.standard_t(5, n))
        lower, upper = (
            smoother(x, (y - evaluate_wave(x)) * (1 + x), at=[0.1, 0.5, 0.9], bandwidth=0.08)
            .conf_int()
            .T
        )
        covered.append((lower < 0) & (upper > 0))
    assert_close(np.mean(covered), 0.95, 0.02)


@pytest.mark.simulation
@parametrize_smoothers
def test_bands_cover_at_a_peak(smoother):
    covered = []
    for seed in range(200):
        rng = np.random.default_rng(seed)
        x = rng.uniform(size=300)
        y = 3 * np.exp(-(((x - 0.5) / 0.1) ** 2) / 2) + 0.5 * rng.normal(size=300)
        ((lower, upper),) = smoother(x, y, at=0.5).conf_int()
        covered.append(lower < 3 < upper)
    assert 0.91 <= np.mean(covered) < 1


@parametrize_smoothers
def test_bands_contain_the_curve_and_are_nested(smoother):
    fit = smoother(*make_wave(), at=[0.25, np.nan, 0.6])
    narrow, wide = fit.conf_int(0.5), fit.conf_int(0.99)
    ordered = np.column_stack([wide[:, 0], narrow[:, 0], fit.fitted, narrow[:, 1], wide[:, 1]])
    assert (np.diff(ordered[::2]) >= 0).all()
    assert np.isnan(ordered[1]).all()


@parametrize_smoothers
def test_the_order_of_tied_rows_does_not_matter(smoother):
    x, y = make_wave()
    x, y = x.round(1), y.round(1)
    order = np.argsort(y)
    fit, expected = smoother(x[order], y[order]), smoother(x, y)
    assert_close(fit.fitted, expected.fitted, 1e-7)
    assert_close(fit.conf_int(), expected.conf_int(), 1e-6)


@parametrize_smoothers
def test_curves_take_style_options_and_can_be_overlaid(smoother):
    x, y = make_wave(100)
    ax = smoother(x, y).plot(label="first")
    smoother(x, -y).plot(ax, label="second", points=False, band=False, c="red", lw=5)
    kde(x).plot(ax, label="third", linestyle="--")
    assert [text.get_text() for text in ax.legend().get_texts()] == ["first", "second", "third"]
    _, _, second, third = ax.lines
    assert (second.get_color(), second.get_linewidth(), third.get_linestyle()) == ("red", 5, "--")
    assert len(ax.collections) == 1
    plt.close(ax.figure)
