"""Quantile regressions at several levels."""

import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import assert_close, load_dataset, make_contaminated_data
from oracles import answers

import fastrobust as fr


def test_levels_from_arange_are_found_by_their_decimals():
    taus = np.arange(0.05, 1, 0.05)
    assert 0.75 not in taus
    fits = pickle.loads(pickle.dumps(fr.fit_quantiles(*load_dataset("engel"), taus)))
    assert fits[0.75] is fits[taus[14]] is fits.get(0.75)
    assert (0.75 in fits, 0.751 in fits) == (True, False)
    assert_close(fits.to_frame().loc[0.75, "coef"], fits.coef[14])
    with pytest.raises(KeyError, match=r"tau=0\.751"):
        fits[0.751]


def test_predictions_do_not_cross():
    fits = fr.fit_quantiles("food ~ income", fr.datasets.load("engel"), [0.9, 0.1, 0.5])
    new = pd.DataFrame({"income": [0, 1000, np.nan]}, index=list("abc"))
    raw, frame = fits.predict(new, rearrange=False), fits.predict_frame(new)
    assert raw[0, 0] < raw[0, 1]
    assert_close(frame.loc["a", [0.1, 0.5, 0.9]], np.sort(raw[0]))
    assert_close(frame.loc["b"], raw[1])
    assert frame.loc["c"].isna().all()


def test_equal_slopes_on_engel_is_close_to_r():
    for expected in answers("quantiles")["engel"]:
        test = fr.fit_quantiles(*load_dataset("engel"), expected["taus"]).test_equal_slopes()
        assert test.df[0] == expected["df"]
        assert_close(test.statistic, expected["statistic"], rtol=0.1)


def test_equal_slopes_is_equivariant_and_finds_the_term():
    X, y = make_contaminated_data(n=600, k=2, outlier_fraction=0)
    y = (y - 1 - X.sum(axis=1)) * np.exp(X[:, 0] / 2)
    fits = fr.fit_quantiles(X, y, [0.2, 0.5, 0.8])
    assert fits.test_equal_slopes("x1").pvalue < 1e-6
    assert fits.test_equal_slopes("x2").pvalue > 0.05
    moved = fr.fit_quantiles(X @ [[1e6, 1], [0, 1e-2]] + 1e3, 1e-9 * (y + X[:, 0]), [0.8, 0.2, 0.5])
    assert_close(moved.test_equal_slopes().statistic, fits.test_equal_slopes().statistic, rtol=1e-4)
    with pytest.raises(TypeError, match="test_equal_slopes"):
        fr.anova(fits)
    with pytest.raises(ValueError, match="two or more levels"):
        fr.fit_quantiles(X, y, [0.5]).test_equal_slopes()
    with pytest.raises(ValueError, match="independent rows"):
        fr.fit_quantiles(X, y, [0.2, 0.5], clusters=np.arange(600) % 9).test_equal_slopes()
