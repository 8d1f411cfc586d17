"""Modal linear regression."""

import numpy as np
import pytest
from helpers import assert_close, make_contaminated_data

import fastrobust as fr
from fastrobust.simulation import Contaminated, LinearWorld


@pytest.mark.parametrize("seed", range(5))
def test_em_is_monotone_and_reaches_the_limit_of_plain_em(seed):
    X, y = make_contaminated_data(seed)
    A = np.column_stack([np.ones(100), X])
    coef = np.linalg.lstsq(A, y)[0]
    for _ in range(2000):
        weights = np.exp(-((y - A @ coef) ** 2) / 8)
        coef = np.linalg.solve((A.T * weights) @ A, (A.T * weights) @ y)
    with pytest.warns(fr.ConvergenceWarning):
        fits = [
            fr.fit(X, y, method=fr.Modal(bandwidth=2, start="ls", max_iter=k)) for k in range(1, 30)
        ]
    kernel_sums = [np.exp(-(fit.residuals**2) / 8).sum() for fit in fits]
    assert np.diff(kernel_sums).min() > -1e-12
    assert_close(fits[-1].coef, coef, 1e-6)
    assert_close(fits[-1].objective, 100 - kernel_sums[-1], 1e-10)


@pytest.mark.parametrize("bandwidth", [1e7, 1e200, np.inf])
def test_a_wide_bandwidth_gives_least_squares(bandwidth):
    fit, ls = (
        fr.fit(*make_contaminated_data(), method=m) for m in (fr.Modal(bandwidth=bandwidth), "ls")
    )
    assert_close(fit.coef, ls.coef, 1e-7)
    assert_close(fit.stderr, ls.stderr, 1e-7)


def test_the_bandwidth_follows_the_guarded_rule():
    X, y = make_contaminated_data(n=300, outlier_fraction=0)
    y += np.random.default_rng(1).standard_t(2, 300)
    r = fr.fit(X, y, method="huber").residuals
    s = 1.483 * np.median(abs(r))
    h = s * 1.05 ** np.arange(48)[:, None]
    w = np.exp(-(r**2) / (2 * h**2))
    risk = (
        (r * r * w * w).mean(1)
        / ((1 - r**2 / h**2) * w).mean(1) ** 2
        * (1 + 40 / 300 * s**2 / h[:, 0] ** 2)
    )
    assert_close(
        fr.fit(X, y, method=fr.Modal(start="huber")).bandwidth, h[risk.argmin(), 0], rtol=1e-9
    )


@pytest.mark.simulation
@pytest.mark.parametrize(
    ("errors", "min_efficiency"), [("normal", 0.98), ("t3", 1.85), (Contaminated(0.05, 5), 1.8)]
)
def test_efficiency_and_coverage(errors, min_efficiency):
    table = fr.simulate(
        LinearWorld(n=400, errors=errors), ["ls", "modal"], n_replicates=12_000, rng=0
    ).estimates
    assert table["efficiency"][3] >= min_efficiency
    assert 0.935 <= table["coverage"][3] <= 0.96


@pytest.mark.simulation
@pytest.mark.parametrize(
    "contamination",
    [{"errors": "cauchy"}, {"leverage": 0.2}, {"leverage": 0.2, "leverage_shift": 5}],
)
def test_resists_heavy_tails_and_leverage_points(contamination):
    table = fr.simulate(
        LinearWorld(n=400, coef=(0, 2), **contamination), "modal", n_replicates=500, rng=0
    ).estimates
    assert table["rmse"][1] < 0.09
    assert table["coverage"][1] > 0.9


def test_the_small_bandwidth_variant_finds_the_conditional_mode():
    rng = np.random.default_rng(0)
    x = rng.uniform(size=5000)
    errors = np.where(rng.random(5000) < 0.5, rng.normal(-1, 2.5, 5000), rng.normal(1, 0.5, 5000))
    y = 1 + 3 * x + (1 + 2 * x) * errors
    assert_close(
        fr.fit(x, y, method=fr.Modal(target="mode")).coef,
        np.array([1, 3]) + 0.9884 * np.array([1, 2]),
        0.25,
    )
    for bandwidth, target in (0.5, 0.9688), (2, 0.6138):
        fit = fr.fit(x, errors, method=fr.Modal(bandwidth=bandwidth, target="mode"))
        assert_close(fit.predict([0.5]), target, 0.05)
