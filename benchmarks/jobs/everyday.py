"""The other public functions, each on a small and a large input.

What follows a fit is timed together with the fit, on both sides.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import stats

import fastrobust as fr

from .frames import formula_jobs, frame_jobs
from .job import Data, Job, R, regression_data
from .regression import Call, create_fit_job, is_same_fit
from .smoothing import same_curve, same_peak, wave

GROUPS = "long <- data.frame(value = c(x, y), group = gl(2, length(y)))"


def numpy_least_squares(A: np.ndarray, y: np.ndarray, **_: Any) -> Call:
    return lambda: np.linalg.lstsq(A, y)[0]


def fit_jobs(n: int, p: int) -> Iterator[Job]:
    rq = "rq.fit.br" if n < 1000 else "rq.fit.pfn"
    job = partial(create_fit_job, n=n, p=p, goal=2, leverage=False, agrees=is_same_fit)
    peers = {"lstsq": numpy_least_squares, "lm.fit": R("stats", ".lm.fit(A, y)")}
    yield job("Least squares", "ls", peers=peers)
    yield job("Bisquare", "bisquare", peers={"rlm": R("MASS", "rlm(A, y, psi = psi.bisquare)")})
    peers = {"rlm": R("MASS", "rlm(A, y, scale.est = 'Huber')")}
    yield job("Proposal 2", fr.M(scale="proposal2"), peers=peers)
    yield job("Quantile 0.95", fr.Quantile(0.95), peers={rq: R("quantreg", f"{rq}(A, y, 0.95)")})
    yield Job(
        f"Nine quantiles {n}x{p}",
        2,
        partial(regression_data, n, p),
        lambda X, y, **_: fr.fit_quantiles(X, y, np.arange(1, 10) / 10),
        {rq: R("quantreg", f"lapply(1:9 / 10, function(tau) {rq}(A, y, tau))", "0")},
    )


def fit_then(method: str, then: Callable[..., Any], X: np.ndarray, y: np.ndarray, **_: Any) -> Any:
    return then(fr.fit(X, y, method=method, workers=1))


def inference_jobs(n: int, p: int) -> Iterator[Job]:
    def job(title: str, then: Callable[..., Any], peer: R) -> Job:
        run = partial(fit_then, title.split()[0].lower(), then)
        return Job(f"{title} {n}x{p}", 2, partial(regression_data, n, p), run, {"R": peer})

    summary = R("MASS", "summary(rlm(A, y))", "0")
    yield job("Huber and summary", fr.Fit.summary, summary)
    yield job("Huber and Wald test", partial(fr.wald_test, drop=1), summary)
    bands = R("MASS", "predict(rlm(y ~ X), interval = 'confidence')", "0")
    yield job("Huber and bands", partial(fr.Fit.predict, interval="confidence"), bands)
    both = R("MASS", "c(summary(rlm(A, y)), rlm(A[, -2], y))", "0")
    yield job("Huber and drop test", partial(fr.drop_test, drop=1), both)
    call = f"summary(rq(y ~ X, method = '{'br' if n < 1000 else 'pfn'}'), se = 'ker')"
    yield job("LAD and summary", fr.Fit.summary, R("quantreg", call, "0"))
    reduced = " + ".join(f"X{j}" for j in range(2, p))
    call = f"anova(lmrob(y ~ ., data.frame(X, y)), y ~ {reduced}, test = 'Deviance')"
    yield job("MM and drop test", partial(fr.drop_test, drop=1), R("robustbase", call, "0"))


def jobs_without_peers() -> Iterator[Job]:
    def positive(n: int) -> Data:
        data = regression_data(n, 4)
        return data | {"y": np.exp(data["y"] / 10)}

    resampling = {"n_resamples": 100, "rng": 0, "workers": 1}
    for title, then in [
        ("permutation test", partial(fr.resampling_test, drop=1, kind="permutation", **resampling)),
        ("wild bootstrap", partial(fr.bootstrap, kind="wild", **resampling)),
        ("residual checks", fr.diagnostics.check_residuals),
        ("variance weights", fr.diagnostics.variance_weights),
        ("Box-Cox", fr.diagnostics.box_cox),
        ("breakdown", fr.diagnostics.empirical_breakdown),
    ]:
        yield Job(
            f"MM and {title} 1000x4", 0, partial(positive, 1000), partial(fit_then, "mm", then)
        )
    data = partial(regression_data, 1000, 4)
    yield Job("Outlyingness 1000x3", 0, data, lambda X, **_: fr.diagnostics.outlyingness(X))

    def two_groups(then: Callable[..., Any], x: np.ndarray, y: np.ndarray, **_: Any) -> Any:
        return then(y + 6 * (x > 0.5))

    for title, then in [
        ("Posterior mode", partial(fr.mixture.posterior_mode, n_components=2, workers=1)),
        ("Modes of a density", lambda y: fr.mixture.find_modes(fr.smooth.kde(y))),
        ("Mixture bootstrap", lambda y: fr.mixture.bootstrap(fr.mixture.fit(y, 2), workers=1)),
        ("Hodges-Lehmann", fr.stats.hodges_lehmann),
        ("M-scale", fr.stats.m_scale),
    ]:
        yield Job(f"{title} 1000", 0, partial(wave, 1000, 1), partial(two_groups, then))


def scipy_yuen(x: np.ndarray, y: np.ndarray, **_: Any) -> Call:
    return lambda: stats.ttest_ind(x, y, equal_var=False, trim=0.2).pvalue


def scipy_harrell_davis(y: np.ndarray, **_: Any) -> Call:
    return lambda: stats.mstats.hdquantiles(y, [0.5])


def sample_jobs(n: int) -> Iterator[Job]:
    def job(title: str, run: Callable[..., float], **peers: Any) -> Job:
        def agrees(data: Data, ours: float, theirs: np.ndarray) -> bool:
            return np.allclose(ours, theirs, rtol=0.01)

        return Job(f"{title} {n}", 2, partial(wave, n, 1), run, peers, agrees)

    huber = R("robustbase", "huberM(y, 1.345)", "value$mu")
    yield job("Huber location", lambda y, **_: fr.stats.m_location(y), huberM=huber)
    yield job("Harrell-Davis", lambda y, **_: fr.stats.harrell_davis(y), scipy=scipy_harrell_davis)
    trimmed = R("WRS2", "c(trimse(y), mean(y, 0.2))", "value[1]")
    yield job("Trimmed mean test", lambda y, **_: fr.stats.one_sample(y).stderr, trimse=trimmed)
    peers = {
        "scipy": scipy_yuen,
        "yuen": R("WRS2", "yuen(value ~ group, long)", "value$p.value", GROUPS),
    }
    yield job("Yuen's test", lambda x, y, **_: fr.stats.yuen(x, y).pvalue, **peers)


def estimate_density(rule: str, y: np.ndarray, **_: Any) -> fr.smooth.Density:
    return fr.smooth.kde(y, bandwidth=rule)


def smoothing_jobs(n: int) -> Iterator[Job]:
    data = partial(wave, n, 401)
    for rule, theirs in ("nrd0", "bw.nrd0"), ("sheather-jones", "bw.SJ"):
        call = f"bkde(y, bandwidth = {theirs}(y), gridsize = 512)"
        peers = {"bkde": R("KernSmooth", call, "max(value$y)")}
        yield Job(
            f"Density {n}, {rule}", 2, data, partial(estimate_density, rule), peers, same_peak
        )

    for title, degree in ("Kernel regression", 0), ("Local linear", 1):
        call = f"locpoly(x, y, degree = {degree}, bandwidth = 0.05, range.x = 0:1)"
        peers = {"locpoly": R("KernSmooth", call, "value$y")}
        if degree == 0:
            call = "ksmooth(x, y, 'normal', 0.05 / 0.3706506, x.points = at)"
            peers["ksmooth"] = R("stats", call, "value$y")
        run = partial(fr.smooth.local_polynomial, degree=degree, bandwidth=0.05, workers=1)
        yield Job(f"{title} {n}, given bandwidth", 2, data, run, peers, same_curve(0.05))

    call = "predict(rlm(y ~ bs(x, df = 13)), list(x = seq(min(x), max(x), length = 401)))"
    yield Job(
        f"Spline {n}",
        2,
        data,
        lambda x, y, **_: fr.smooth.spline(x, y, knots=10, workers=1),
        {"bs and rlm": R("MASS,splines", call, "value")},
        same_curve(0.01),
    )


def jobs() -> Iterator[Job]:
    for family in fit_jobs, frame_jobs, formula_jobs, inference_jobs:
        yield from family(100, 3)
        yield from family(200_000, 10)
    for n in 100, 10_000, 200_000:
        yield from sample_jobs(n)
        yield from smoothing_jobs(n)
    yield from jobs_without_peers()
