"""The coverage tables of docs/accuracy.md. It takes about five minutes.

Usage: python -m benchmarks.coverage [rows | clusters | quantiles | bootstrap ...]
"""

import sys
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.stats import norm

import fastrobust as fr

from .accuracy import print_table

METHODS: dict[str, Any] = {
    name: name
    for name in ("ls", "huber", "bisquare", "mm", "modal", "adaptive", "gm", "rank", "lad", "s")
} | {"reweighted LTS": fr.LTS(reweight=True)}
REPLICATE_COUNTS = {30: 4000, 100: 3000, 500: 2000}
type Rows = Iterator[list[str]]


def draw_samples(n: int, count: int, errors: str, is_skewed: bool) -> tuple[np.ndarray, np.ndarray]:
    """Three predictors, none of which has an effect."""
    rng = np.random.default_rng([n, len(errors), is_skewed])
    X = rng.normal(size=(count, n, 3))
    X = np.exp(X) if is_skewed else X
    y = rng.standard_t(3, (count, n)) if errors == "t3" else rng.normal(size=(count, n))
    if errors == "unequal":
        y *= 0.5 + abs(X[..., 0])
    if errors == "bad leverage":
        X[:, : n // 10, 0] += 10
        y[:, : n // 10] -= 30
    return X, y


def measure_coverage(limits: np.ndarray, truth: float = 0) -> float:
    return 100 * np.mean((limits[:, 0] <= truth) & (truth <= limits[:, 1]))


def measure_slope(X: np.ndarray, y: np.ndarray, truth: float = 0, **options: Any) -> float:
    return measure_coverage(fr.fit_batch(X, y, **options).conf_int()[:, 1], truth)


def tabulate_rows() -> Rows:
    yield [
        "method",
        *(f"{case}, {n}" for case in ("equal", "unequal", "skewed") for n in REPLICATE_COUNTS),
        "width",
    ]
    for name, method in METHODS.items():
        equal, unequal, skewed = [], [], []
        for n, count in REPLICATE_COUNTS.items():
            values = [
                measure_slope(*draw_samples(n, count, errors, is_skewed), method=method)
                for errors in ("normal", "t3", "unequal")
                for is_skewed in (False, True)
            ]
            equal.append(f"{min(values[:4]):.1f}–{max(values[:4]):.1f}")
            unequal.append(f"{values[4]:.1f}")
            skewed.append(f"{values[5]:.1f}")
        batch = fr.fit_batch(*draw_samples(100, 1000, "normal", False), method=method)
        widths = [np.diff(batch.conf_int(cov=cov)[:, 1]).mean() for cov in ("hc2", "model")]
        yield [name, *equal, *unequal, *skewed, f"{widths[0] / widths[1]:.2f}"]
    leveraged = measure_slope(*draw_samples(100, 3000, "bad leverage", False))
    yield ["mm, 10% bad leverage", "", f"{leveraged:.1f}", *[""] * 8]


def tabulate_clusters() -> Rows:
    yield ["method", "6 clusters", "12", "30"]
    for name in "ls", "huber", "mm", "rank", "lad":
        cells = []
        for count in 6, 12, 30:
            rng = np.random.default_rng(count)
            clusters = np.arange(count).repeat(np.geomspace(4, 32, count).astype(int))
            shared = rng.normal(size=(2, 2000, count))[..., clusters]
            x, y = shared + rng.normal(size=shared.shape)
            cells.append(f"{measure_slope(x[..., None], y, method=name, clusters=clusters):.1f}")
        yield [name, *cells]


def tabulate_quantiles() -> Rows:
    taus = 0.05, 0.25, 0.5, 0.75, 0.95, 0.99
    yield ["n", *(f"τ = {tau}" for tau in taus)]
    for n in 100, 300, 1000:
        rng = np.random.default_rng(n)
        x = rng.uniform(1, 10, (2000, n))
        y = x * rng.normal(size=x.shape)
        values = (measure_slope(x[..., None], y, norm.ppf(t), method=fr.Quantile(t)) for t in taus)
        yield [str(n), *(f"{value:.1f}" for value in values)]


def tabulate_bootstrap() -> Rows:
    yield ["method", "normal", "t3", "unequal"]
    for method, kind, count in [
        ("mm", "fast", 1000), ("huber", "pairs", 600), ("huber", "wild", 600),
        ("lad", "pairs", 600), ("lad", "wild", 600), ("lts", "pairs", 150),
    ]:  # fmt: skip
        cells = []
        for errors in "normal", "t3", "unequal":
            samples = zip(*draw_samples(100, count, errors, False), strict=True)
            fits = (fr.fit(X, y, method=method) for X, y in samples)
            options = {"kind": kind, "n_resamples": 99 if method == "lts" else 399}
            limits = [
                fr.bootstrap(fit, rng=k, **options).conf_int()[1] for k, fit in enumerate(fits)
            ]
            cells.append(f"{measure_coverage(np.array(limits)):.1f}")
        yield [f"{method}, {kind}", *cells]


TABLES = {
    "rows": tabulate_rows,
    "clusters": tabulate_clusters,
    "quantiles": tabulate_quantiles,
    "bootstrap": tabulate_bootstrap,
}

if __name__ == "__main__":
    warnings.simplefilter("ignore", fr.RobustWarning)
    for table in sys.argv[1:] or TABLES:
        rows = TABLES[table]()
        print_table(next(rows), rows)
