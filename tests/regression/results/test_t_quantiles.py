import numpy as np
import pytest
from helpers import assert_close
from scipy import stats

from fastrobust.regression.results.estimates import compute_t_quantile


@pytest.mark.parametrize("level", [0.01, 0.5, 0.95, 0.999999])
@pytest.mark.parametrize("min_df", [0.3, 1, 40])
def test_many_quantiles_equal_the_exact_ones(level, min_df):
    df = min_df / np.linspace(1e-9, 1, 1000)
    assert_close(compute_t_quantile(df, level) / stats.t.ppf((1 + level) / 2, df), 1, rtol=1e-11)


def test_a_missing_df_leaves_the_other_quantiles():
    df = np.append(np.nan, np.arange(1.0, 1000))
    np.testing.assert_allclose(compute_t_quantile(df, 0.9), stats.t.ppf(0.95, df), rtol=1e-12)
