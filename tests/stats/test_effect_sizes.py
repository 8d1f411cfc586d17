import numpy as np
import pytest
from helpers import assert_close

from fastrobust.stats import effect_size

MEASURES = ["standardized", "explanatory"]


def test_equals_wrs2(wrs2_case):
    x, y, expected = wrs2_case
    effect = effect_size(x, y, n_resamples=10_000, rng=0)
    assert_close(effect.estimate, expected["standardized"][0], 1e-8)
    assert_close(effect.interval, expected["standardized"][1:], 0.06 * np.ptp(effect.interval))
    assert_close(effect_size(x, y, measure="explanatory").estimate, expected["explanatory"], 1e-8)


def test_no_trimming_gives_the_classical_measures():
    x, y, z = np.random.default_rng(0).normal([[0], [1], [3]], 1, (3, 20))
    pooled = np.sqrt((x.var(ddof=1) + y.var(ddof=1)) / 2)
    assert_close(effect_size(x, y, trim=0).estimate, (x.mean() - y.mean()) / pooled, 1e-12)
    assert_close(effect_size(y, trim=0).estimate, y.mean() / y.std(ddof=1), 1e-12)
    expected = np.std(np.mean([x, y, z], axis=1), ddof=1) / np.std([x, y, z], ddof=1)
    assert_close(effect_size(x, y, z, measure="explanatory", trim=0).estimate, expected, 1e-12)


def test_explanatory_measure_weights_samples_equally():
    x, y = np.random.default_rng(0).normal([[0], [1]], [[1], [3]], (2, 20))
    expected = effect_size(x, y, measure="explanatory").estimate
    assert_close(effect_size(x, np.tile(y, 3), measure="explanatory").estimate, expected, 1e-12)


@pytest.mark.parametrize("measure", MEASURES)
def test_invariance_and_invalid_input(measure):
    x, y = np.random.default_rng(0).normal([[1], [0]], 1, (2, 50))
    expected = effect_size(x, y, measure=measure, rng=0)
    extreme = np.where(x == x.max(), 1e300, x)
    for samples in (1e-12 * x, 1e-12 * y), (x + 1e9, y + 1e9), (extreme, y):
        actual = effect_size(*samples, measure=measure, rng=0)
        assert_close(
            [actual.estimate, *actual.interval], [expected.estimate, *expected.interval], 1e-5
        )
    for samples, message in (([0.3] * 9, [0.1 + 0.2] * 9), "ties"), ((), "samples; got 0"):
        with pytest.raises(ValueError, match=message):
            effect_size(*samples, measure=measure)


@pytest.mark.simulation
@pytest.mark.parametrize("measure", MEASURES)
def test_coverage(measure):
    rng = np.random.default_rng(0)

    def estimate(n, n_resamples):
        samples = 1 + rng.standard_t(3, 2 * n), 2 * rng.standard_t(3, n)
        return effect_size(*samples, measure=measure, n_resamples=n_resamples, rng=rng)

    truth = estimate(200_000, 2).estimate
    lower, upper = np.transpose([estimate(30, 399).interval for _ in range(800)])
    assert_close(np.mean((lower < truth) & (truth < upper)), 0.95, 0.02)
