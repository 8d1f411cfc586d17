import numpy as np
import pandas as pd
import pytest
from helpers import assert_close
from matplotlib.figure import Figure
from mixture.support import ACIDITY, GALAXY, compute_densities, make_clusters
from scipy import stats

import fastrobust as fr
from fastrobust import mixture
from fastrobust._utils.parallel import SERIAL
from fastrobust.mixture import Prior
from fastrobust.mixture.problem import Problem


@pytest.mark.parametrize(
    ("x", "log_posterior", "weights", "means", "sds"),
    [
        (
            ACIDITY,
            -175.5644,
            [0.3618, 0.2967, 0.3415],
            [4.212, 4.7176, 6.3878],
            [0.224, 0.588, 0.4137],
        ),
        (
            GALAXY,
            -214.8408,
            [0.0854, 0.878, 0.0366],
            [9.7123, 21.4038, 33.0327],
            [0.9161, 2.1933, 1.3309],
        ),
    ],
)
def test_posterior_modes(x, log_posterior, weights, means, sds):
    mode = mixture.posterior_mode(x, 3)
    found = [
        mode.log_posterior,
        *mode.weights,
        *mode.means.ravel(),
        *np.sqrt(mode.covariances.ravel()),
    ]
    assert_close(found, [log_posterior, *weights, *means, *sds], 1.5e-4)


def test_the_highest_mode_of_six_components():
    assert_close(mixture.posterior_mode(GALAXY, 6).log_posterior, -216.4374, 1e-4)


@pytest.mark.parametrize("d", [1, 3])
def test_maximum_likelihood_is_a_fixed_point_of_em(d):
    x = make_clusters(3, d, 700) + 2 * np.random.default_rng(1).normal(size=(2100, d))
    fit = mixture.fit(x, 3)
    joint = compute_densities(x, fit.weights, fit.means, fit.covariances)
    responsibilities = joint / joint.sum(axis=1, keepdims=True)
    assert_close(fit.log_likelihood, np.log(joint.sum(axis=1)).sum(), 1e-8)
    assert_close(fit.probabilities(), responsibilities, 1e-12)
    assert_close(fit.weights, 1 / 3, 0.03)
    for k in range(3):
        assert_close(fit.means[k], np.average(x, axis=0, weights=responsibilities[:, k]), 1e-3)
        assert_close(
            fit.covariances[k], np.cov(x.T, aweights=responsibilities[:, k], bias=True), 2e-3
        )


@pytest.mark.parametrize("prior", [None, Prior(), Prior(concentration=3)])
@pytest.mark.parametrize("d", [1, 3])
def test_em_and_ecm_are_monotone(prior, d):
    x = np.random.default_rng(0).exponential(size=(200, d))
    problem, draws = Problem.from_data(x, 3, prior), mixture.gibbs(x, 3, n_draws=5, rng=0)
    starts = problem.standardise(draws.weights, draws.means, draws.covariances)
    log_posteriors = [problem.run_em(starts, k, -1, SERIAL)[1] for k in range(25)]
    assert np.diff(log_posteriors, axis=0).min() > -1e-10


@pytest.mark.parametrize(
    "estimate",
    [mixture.fit, mixture.posterior_mode, lambda x, k: mixture.gibbs(x, k, n_draws=20, rng=0)],
)
def test_hard_inputs(estimate):
    expected = estimate(GALAXY, 3)
    for unit in 1e-12, 1e12:
        scaled = estimate(unit * (GALAXY + 1000), 3)
        assert_close(scaled.means / unit - 1000, expected.means, 1e-4)
        assert_close(scaled.covariances / unit**2, expected.covariances, rtol=1e-4)
    for x, message in (
        ([5] * 9, "constant"),
        ([0, 1] * 9, "2 distinct"),
        ([1, np.nan, 2], "missing"),
        ([], "rows"),
    ):
        with pytest.raises(ValueError, match=message):
            estimate(x, 3)


def test_ties_do_not_collapse_a_component():
    assert mixture.fit(make_clusters(2, 1).round(), 2).covariances.min() > 0.5
    with pytest.raises(ValueError, match="collapsed"):
        mixture.fit([0, 1, 2] * 30, 3)
    assert_close(mixture.posterior_mode([0, 1, 2] * 30, 3).means.ravel(), [0, 1, 2], 1e-3)


@pytest.mark.parametrize("seed", range(8))
def test_a_large_fit_is_a_fixed_point_of_em_near_the_truth(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(5000, 2)) + 2 * rng.choice(3, (5000, 1), p=[0.1, 0.3, 0.6])
    fit = fr.mixture.fit(x, 3)
    responsibilities = fit.probabilities()
    assert_close(fit.weights, responsibilities.mean(axis=0), 1e-4)
    assert_close(fit.means, responsibilities.T @ x / responsibilities.sum(axis=0)[:, None], 1e-3)
    assert_close(fit.means[:, 0], [0, 2, 4], 0.3)


def test_probabilities_match_columns_by_name():
    x = np.random.default_rng(0).normal(size=(200, 2))
    x[:80, 0] += 6
    frame = pd.DataFrame(x, columns=["a", "b"])
    mixture = fr.mixture.fit(frame, 2)
    assert_close(mixture.probabilities(frame[["b", "a"]]), mixture.probabilities())
    assert_close(
        mixture.probabilities(frame[["b", "a"]].iloc[3]), mixture.probabilities()[3:4], 1e-15
    )


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("d", "sizes"), [(5, [200] * 3), (10, [500, 100, 60]), (4, [150] * 5)])
def test_long_parallel_clusters_are_found(seed, d, sizes):
    rng, labels = np.random.default_rng(seed), np.arange(len(sizes)).repeat(sizes)
    x = 30 * rng.normal(size=(len(labels), d))
    x[:, 0] = x[:, 0] / 30 + 8 * labels
    x = x @ np.linalg.qr(rng.normal(size=(d, d)))[0]
    assigned = mixture.fit(x, len(sizes)).probabilities().argmax(axis=1)
    assert sorted(np.bincount(assigned)) == sorted(sizes)
    assert len(set(zip(labels, assigned, strict=True))) == len(sizes)


@pytest.mark.parametrize("outliers", [[50], [9999], [-1e9], [9.99e20], [9999] * 60, [500, 700]])
def test_default_prior_resists_outliers(outliers):
    clean = np.random.default_rng(0).normal(np.repeat([0, 6], 400))
    x, expected = np.r_[clean, outliers], mixture.posterior_mode(clean, 2)
    mode = mixture.posterior_mode(x, 3)
    regular = np.abs(mode.means.ravel()) < 10
    assert_close(mode.means[regular], expected.means, 0.01)
    assert_close(mode.covariances[regular], expected.covariances, 0.01)
    joint = compute_densities(x, mode.weights, mode.means, mode.covariances)
    assert_close(mode.log_likelihood, np.log(joint.sum(axis=1)).sum(), 1e-6)
    assert_close(
        mode.probabilities()[:800].sum(axis=0), 800 * expected.weights @ np.eye(3)[regular], 1
    )
    means = np.median(np.sort(mixture.gibbs(x, 3, n_draws=100, burn_in=50, rng=0).means[..., 0]), 0)
    assert_close(means[regular], expected.means.ravel(), 0.05)


def test_default_prior_does_not_inflate_distant_clusters():
    x = np.random.default_rng(0).normal(np.repeat([0, 1e4], 200))
    assert_close(mixture.posterior_mode(x, 2).covariances.ravel(), x.reshape(2, -1).var(1), 0.02)


def test_information_criteria():
    x = make_clusters(2, 3)
    fit, single = mixture.fit(x, 2), mixture.fit(x, 1)
    expected = stats.multivariate_normal(x.mean(axis=0), np.cov(x.T, bias=True)).logpdf(x).sum()
    assert_close([single.bic, single.aic], [9 * np.log(200), 18] - 2 * expected, 1e-8)
    assert fit.n_parameters == 19
    assert fit.bic < min(single.bic, mixture.fit(x, 3).bic)


def test_summary_and_plot():
    fit = mixture.fit(pd.DataFrame(make_clusters(2, 3), columns=["a", "<b>", "$c"]), 2)
    assert f"BIC {fit.bic:.2f}" in fit.summary()
    assert ["rows", "assigned", "100", "100"] in map(str.split, fit.summary().splitlines())
    assert "mean of &lt;b&gt;" in fit.summary()._repr_html_()

    ax = fit.plot("$c", ax=Figure().subplots())
    assert ax.get_xlabel() == r"\$c"
    assert_close(np.trapezoid(*ax.lines[-1].get_data()[::-1]), 1, 1e-3)
    offsets = fit.plot([2, 0], ax=Figure().subplots()).lines[1].get_xydata() - fit.means[0, [2, 0]]
    precision = np.linalg.inv(fit.covariances[0][np.ix_([2, 0], [2, 0])])
    assert_close(np.sum(offsets @ precision * offsets, axis=1), stats.chi2(2).ppf(0.95), 1e-9)
    for columns in "d", 3, [0, 1, 2], [0, "a"]:
        with pytest.raises(ValueError, match="columns"):
            fit.plot(columns)
