"""Wilcox's resampling methods against WRS2's, and the Hampel filter."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import fastrobust as fr

from .job import Data, Job, R, regression_data

LONG_FORM = "d <- data.frame(value = c(x, y), group = factor(rep(1:2, each = length(x))))"
WINDOW = 101


def make_pairs(n: int) -> Data:
    data = regression_data(n, 2)
    return {"x": data["X"][:, 0], "y": data["y"]}


def prepare_window_mad(x: np.ndarray) -> Callable[[], np.ndarray]:
    windows = np.lib.stride_tricks.sliding_window_view(x, WINDOW)
    return lambda: fr.stats.mad(windows, axis=1)


def has_same_interval(data: Data, result: Any, interval: np.ndarray) -> bool:
    return np.allclose(result.interval, interval, rtol=0, atol=0.15 * np.ptp(interval))


def has_same_quantiles(data: Data, table: Any, quantiles: np.ndarray) -> bool:
    return np.allclose(table["x"], np.sort(quantiles))


def generate_resampling_jobs(n: int) -> Iterator[Job]:
    def create_job(name: str, run: Any, call: str, answer: str, agrees: Any, count: int) -> Job:
        peers = {call.partition("(")[0]: R("WRS2", call.format(count), answer, LONG_FORM)}
        run = partial(run, n_resamples=count, rng=1, workers=1)
        return Job(f"Wilcox: {name} {n}", 20, partial(make_pairs, n), run, peers, agrees)

    yield create_job(
        "quantiles",
        fr.stats.compare_quantiles,
        "qcomhd(value ~ group, d, q = 1:3 / 4, nboot = {}, ADJ.CI = FALSE)",
        "value$partable$est1",
        has_same_quantiles,
        200,
    )
    yield create_job(
        "paired shift function",
        partial(fr.stats.shift_function, paired=True),
        "Dqcomhd(x, y, nboot = {})",
        "value$partable$est1",
        has_same_quantiles,
        200,
    )
    yield create_job(
        "effect size",
        lambda x, y, **options: fr.stats.effect_size(x, y, **options),
        "akp.effect(value ~ group, d, nboot = {})",
        "value$AKPci",
        has_same_interval,
        1000,
    )
    for method, peer in ("percentage-bend", "pbcor"), ("winsorized", "wincor"):
        run, call = partial(fr.stats.correlation, method=method), "(x, y, ci = TRUE, nboot = {})"
        yield create_job(method, run, peer + call, "value$cor_ci", has_same_interval, 1000)


def jobs() -> Iterator[Job]:
    yield from generate_resampling_jobs(100)
    yield Job(
        "Hampel filter 1000000",
        3,
        lambda: {"x": np.random.default_rng(0).permutation(make_pairs(10**6)["y"])},
        partial(fr.stats.hampel_filter, window=WINDOW),
        {"mad of a window view": prepare_window_mad},
        lambda data, result, mads: np.allclose(result.mad[WINDOW // 2 : -(WINDOW // 2)], mads),
    )
