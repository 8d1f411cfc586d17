"""Modal regression and the smoothers."""

import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import fastrobust as fr

from .classical import reweighted_least_squares
from .job import Data, Job, R
from .regression import Call, create_fit_job, is_same_fit


def wave(n: int, n_points: int) -> Data:
    rng = np.random.default_rng(n)
    x = rng.uniform(size=n)
    y = 2 * np.sin(2 * np.pi * x) + rng.normal(size=n)
    return {"x": x, "y": y, "at": np.linspace(0, 1, n_points)}


def numpy_modal(A: np.ndarray, y: np.ndarray, **_: Any) -> Call:
    def call() -> np.ndarray:
        start = np.linalg.solve(A.T @ A, A.T @ y)
        return reweighted_least_squares(A, y, lambda r: np.exp(-r * r / 8), start)

    return call


def numpy_local_modal(x: np.ndarray, y: np.ndarray, at: np.ndarray) -> Call:
    def call() -> list[float]:
        order, fitted, coef = np.argsort(x), [], np.zeros(2)
        xs, ys = x[order], y[order]
        for point, first, end in zip(at, *np.searchsorted(xs, [at - 0.1, at + 0.1]), strict=True):
            u = (xs[first:end] - point) / 0.1
            A, kernel = np.column_stack([np.ones_like(u), u]), 1 - u * u
            coef = reweighted_least_squares(
                A, ys[first:end], lambda r, k=kernel: k * np.exp(-r * r / 8), coef
            )
            fitted.append(coef[0])
        return fitted

    return call


def kdepy(bandwidth: Any, y: np.ndarray, **_: Any) -> Call:
    from KDEpy import FFTKDE

    return lambda: FFTKDE(bw=bandwidth).fit(y).evaluate(1024)[1].max()


def same_curve(tolerance: float) -> Any:
    return lambda data, fit, theirs: np.allclose(fit.fitted, theirs, atol=tolerance)


def same_peak(data: Data, fit: Any, peak: np.ndarray) -> bool:
    return bool(np.isclose(fit.density.max(), peak.item(), rtol=0.01))


def make_heavy_tailed_data(n: int) -> Data:
    return {"y": np.random.default_rng(n).standard_t(3, n)}


def estimate_heavy_tailed_density(y: np.ndarray) -> fr.smooth.Density:
    with warnings.catch_warnings(action="ignore", category=fr.RobustWarning):
        return fr.smooth.kde(y, bandwidth=0.1, n_grid=1024)


def make_lowess_jobs() -> Iterator[Job]:
    yield Job(
        "Lowess 20000, span 0.2, at every x",
        50,
        partial(wave, 20_000, 1),
        lambda x, y, **_: fr.smooth.lowess(x, y, span=0.2, at=x, workers=1),
        {"lowess": R("stats", "lowess(x, y, f = 0.2, delta = 0)", "value$y[rank(x)]")},
        same_curve(1e-9),
    )
    # R's default interpolates between fits 1% of the range apart, so it agrees only roughly.
    yield Job(
        "Lowess 200000, defaults",
        5,
        partial(wave, 200_000, 1),
        lambda x, y, **_: fr.smooth.lowess(x, y, workers=1),
        {"lowess": R("stats", "lowess(x, y)", "approx(value, n = 401)$y")},
        same_curve(0.01),
    )


def jobs() -> Iterator[Job]:
    yield from make_lowess_jobs()
    yield Job(
        "Density 1000000, t3 data",
        2,
        partial(make_heavy_tailed_data, 10**6),
        estimate_heavy_tailed_density,
        {"KDEpy": partial(kdepy, 0.1)},
    )

    method = fr.Modal(bandwidth=2, start="ls")
    yield create_fit_job(
        "Modal linear", method, 10**5, 5, 5, False, peers={"NumPy": numpy_modal}, agrees=is_same_fit
    )
    yield create_fit_job("Modal linear, default", "modal", 10**5, 5, 0, True)

    run = partial(
        fr.smooth.local_modal, bandwidth=0.1, error_bandwidth=2, kernel="epanechnikov", workers=1
    )
    yield Job(
        "Local modal 10000",
        8,
        partial(wave, 10**4, 200),
        run,
        {"NumPy": numpy_local_modal},
        same_curve(1e-6),
    )

    for title, ours, theirs, r_call in [
        ("given bandwidth", 0.1, 0.1, "bkde(y, bandwidth = 0.1, gridsize = 1024)"),
        ("rule", "nrd0", "silverman", "bkde(y, bandwidth = bw.nrd0(y), gridsize = 1024)"),
    ]:
        yield Job(
            f"Density 1000000, {title}",
            2,
            partial(wave, 10**6, 1),
            lambda y, rule=ours, **_: fr.smooth.kde(y, bandwidth=rule, n_grid=1024),
            {"KDEpy": partial(kdepy, theirs), "bkde": R("KernSmooth", r_call, "max(value$y)")},
            same_peak,
        )

    for h in 0.01, 0.05:
        peer = R("stats", f"ksmooth(x, y, 'normal', {h} / 0.3706506, x.points = at)", "value$y")
        run = partial(fr.smooth.kernel_regression, bandwidth=h, workers=1)
        yield Job(
            f"Kernel regression 100000, h={h}",
            5,
            partial(wave, 10**5, 1000),
            run,
            {"ksmooth": peer},
            same_curve(1e-3),
        )

    for n in 400, 10**5, 10**6:
        peers = {
            "dpill and locpoly": R(
                "KernSmooth", "locpoly(x, y, bandwidth = dpill(x, y))", "value$y"
            )
        }
        run = partial(fr.smooth.local_polynomial, workers=1)
        yield Job(
            f"Local linear {n}, default",
            2,
            partial(wave, n, 401),
            run,
            peers,
            same_curve(10 / n**0.5),
        )
        yield Job(
            f"Local modal {n}, default",
            0,
            partial(wave, n, 401),
            partial(fr.smooth.local_modal, workers=1),
        )
