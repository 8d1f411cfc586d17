"""The cost of inputs that can defeat a fast path: heavy tails, ties, weights, text and factors.

A slowdown is relative to the same call on normal data of the same size, and should be at most 3.

Usage: python -m benchmarks.cliffs [part of a case's name ...]
"""

import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median
from timeit import timeit
from typing import Any

import numpy as np

import fastrobust as fr

from .accuracy import print_table
from .jobs.job import regression_data
from .scaling import measure_peak_memory

ROUND_COUNT = 5
ROUND_SECONDS = 0.02

type Call = Callable[[], Any]
type Case = tuple[str, Callable[[], str]]  # a name, and the function that measures it

fit = partial(fr.fit, rng=1, workers=1)


def measure_slowdown(normal: Call, slow: Call) -> str:
    """The two calls alternate, so that a drift in the machine's speed affects both alike."""
    normal(), slow()
    call_count = int(ROUND_SECONDS / timeit(slow, number=1)) + 1
    ratios = (
        timeit(slow, number=call_count) / timeit(normal, number=call_count)
        for _ in range(ROUND_COUNT)
    )
    return f"{median(ratios):.1f}×"


def compare_options(name: str, call: Callable[..., Any], **options: Any) -> Case:
    return name, partial(measure_slowdown, call, partial(call, **options))


def make_factor_data(row_count: int, level_count: int) -> dict[str, np.ndarray]:
    X, _, y = regression_data(row_count, 2).values()
    rng = np.random.default_rng(0)
    codes = rng.permutation(row_count) % level_count
    return {"x": X[:, 0], "g": codes, "y": y + rng.normal(size=level_count)[codes]}


def time_factor_fit(level_count: int) -> str:
    fit("y ~ x + C(g)", make_factor_data(100, 2))  # loads formulaic
    call = partial(fit, "y ~ x + C(g)", make_factor_data(20_000, level_count))
    return f"{timeit(call, number=1):.2f} s"


def time_selection(term_count: int) -> str:
    X, _, y = regression_data(1000, term_count + 1).values()
    full = fit(X, y - X[:, term_count // 2 :].sum(axis=1))  # half of the slopes are zero
    return f"{timeit(partial(fr.select, full), number=1):.2f} s"


def measure_spline_memory() -> str:
    X, _, y = regression_data(100_000, 2).values()
    call = partial(fr.smooth.spline, knots=300, workers=1)
    call(X[:5000, 0], y[:5000])  # loads SciPy
    return f"{1e-6 * measure_peak_memory(partial(call, X[:, 0], y)):.0f} MB"


def measure_gm_memory() -> str:
    x, codes, y = make_factor_data(10_000, 1000).values()
    X = np.column_stack([x, codes[:, None] == np.arange(1, 1000)])
    return f"{measure_peak_memory(partial(fit, X, y, method='gm')) / X.nbytes:.1f}× its size"


def measure_memory_map() -> str:
    X, _, y = regression_data(1_000_000, 21).values()
    with tempfile.TemporaryDirectory() as directory:
        np.save(path := Path(directory, "X.npy"), X.astype(np.float32))
        mapped = np.load(path, mmap_mode="r")
        mapped.sum()  # the file's own pages are then resident, and are not counted
        peak = measure_peak_memory(partial(fit, mapped, y, method="huber"))
    return f"{peak / mapped.nbytes:.1f}× its size"


def list_sample_cases() -> Iterator[Case]:
    rng, n = np.random.default_rng(0), 1_000_000
    x = rng.normal(size=n)
    variants = {
        "t3 data": {"x": rng.standard_t(3, n)},
        "Cauchy data": {"x": rng.standard_cauchy(n)},
        "lognormal data": {"x": np.exp(x)},
        "a 9999 code": {"x": np.where(rng.random(n) < 0.01, 9999, x)},
        "weights": {"weights": rng.exponential(size=n)},
    }
    for bandwidth in "nrd0", 0.1:
        call = partial(fr.smooth.kde, x=x, bandwidth=bandwidth)
        for name, options in variants.items():
            yield compare_options(f"kde {n}, bandwidth {bandwidth}: {name}", call, **options)
    n = 100_000
    call, groups = partial(fr.stats.m_location, x=x[:n]), x[:n] + np.arange(n) % 2 * 1000
    yield compare_options(f"m_location {n}: two equal groups far apart", call, x=groups)
    for n in 100, 100_000:
        call = partial(fr.stats.one_sample, x[:n], rng=1, workers=1)
        yield compare_options(f"one_sample {n}: the median", call, estimator="median")


def list_regression_cases() -> Iterator[Case]:
    rng, (X, _, y) = np.random.default_rng(0), regression_data(100, 2).values()
    call = partial(fr.fit, X, y, method="huber")
    for name, value in {"rng": 1, "workers": 1, "missing": "raise", "cov": "hc3"}.items():
        yield compare_options(f"huber 100x2: {name}={value!r}", call, **{name: value})
    n = 10_000
    X, _, y = regression_data(n, 10).values()
    call = partial(fit, X=X, y=y)
    sinusoidal = X.sum(axis=1) + np.sin(np.arange(n))
    yield compare_options(f"mm {n}x10: sinusoidal errors", call, y=sinusoidal)
    yield compare_options(f"mm {n}x10: widely spread weights", call, weights=rng.lognormal(0, 3, n))
    codes = rng.integers(n // 20, size=n)
    labels = np.array([f"site {code}" for code in codes])
    variants = {
        "extreme weights": {"weights": 10 ** rng.uniform(-6, 6, n)},
        "60% zeros": {"y": np.where(rng.random(n) < 0.6, 0, y)},
        "text clusters, against none": {"clusters": labels},
        "text clusters as objects, against none": {"clusters": labels.astype(object)},
    }
    for method in "huber", "bisquare":
        for name, options in variants.items():
            case_name = f"{method} {n}x10: {name}"
            yield compare_options(case_name, partial(call, method=method), **options)
        clustered = partial(call, method=method, clusters=codes)
        case_name = f"{method} {n}x10: text clusters, against integers"
        yield compare_options(case_name, clustered, clusters=labels)
    counts = rng.integers(1, 6, n)
    yield compare_options(
        f"ls {n}x10: freq_weights", partial(call, method="ls"), freq_weights=counts
    )


def list_cases() -> Iterator[Case]:
    yield from list_sample_cases()
    yield from list_regression_cases()
    for count in 100, 300, 1000:
        yield f"mm 20000 rows: a factor of {count} levels", partial(time_factor_fit, count)
    for count in 20, 50:
        yield f"select 1000 rows: {count} terms", partial(time_selection, count)
    yield "spline 100000 rows: peak memory for 300 knots", measure_spline_memory
    yield "gm 10000 rows: peak memory for a design of 1000 levels", measure_gm_memory
    yield "huber 1000000x21: peak memory for a float32 memory map", measure_memory_map


if __name__ == "__main__":
    from threadpoolctl import threadpool_limits

    warnings.simplefilter("ignore", fr.RobustWarning)
    parts = sys.argv[1:] or [""]
    chosen = (case for case in list_cases() if any(part in case[0] for part in parts))
    with threadpool_limits(1):
        print_table(["case", "slowdown, or cost"], ([name, measure()] for name, measure in chosen))
