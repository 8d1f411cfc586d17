"""The size, in percent, of the 5% tests in `fr.stats`, with unequal variances and t(3) errors.

Usage: python -m benchmarks.group_test_sizes [part of a row's name ...]
"""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import fastrobust as fr
from fastrobust.stats.anova import analyse_cells
from fastrobust.stats.cells import read_observations, summarize_cells
from fastrobust.stats.contrasts import contrast_cells

type Experiment = Callable[[np.random.Generator], Any]  # it returns one or more p-values


def create_design_experiment(terms: str, sizes: list[int], analyse: Any) -> Experiment:
    """Groups of `sizes` subjects. The smallest groups and the last times vary the most."""
    n_times = 3 if "time" in terms else 1
    subject = np.arange(sum(sizes)).repeat(n_times)
    group, time = np.arange(len(sizes)).repeat(sizes)[subject], np.arange(len(subject)) % n_times
    data = {"y": 0.0 * group, "id": subject, "g": group, "a": group // 2, "b": group % 2}
    # The formula is read once, since that takes longer than the test.
    rows = read_observations(f"y ~ {terms}", data | {"time": time}, "id", True)
    scales = np.linspace(3, 1, len(sizes))[group] * (1 + time)

    def run(rng: np.random.Generator) -> Any:
        y = scales * rng.standard_t(3, len(subject))
        y += (n_times > 1) * 3 * rng.standard_t(3, sum(sizes))[subject]
        return analyse(summarize_cells(rows._replace(response=y), terms, 0.2, "raise"))

    return run


def compute_term_pvalues(cells: Any) -> Any:
    return analyse_cells(cells, 0.2)["pvalue"]


def compute_min_contrast_pvalue(cells: Any) -> Any:
    return contrast_cells(cells, None, None, 0.2, 0.95, "hochberg")["pvalue"].min()


def run_quantiles(compare: Any, n: int, rng: np.random.Generator, **options: Any) -> Any:
    """Each quantile is equal only if the distributions are, but the median allows any spread."""
    spread = 3 if options.get("quantiles") == 0.5 else 1
    x, y = spread * rng.standard_t(3, n), rng.standard_t(3, 3 * n // 2)
    return compare(x, y, n_resamples=999, rng=rng, workers=1, **options)["pvalue"].min()


def run_correlation(method: str, kind: str, power: int, rng: np.random.Generator) -> float:
    x, noise = rng.standard_t(3, (2, 40))
    y, count = noise * (1 + abs(x)) ** power, 79 if method == "mcd" else 399
    options: dict[str, Any] = {"method": method, "kind": kind, "n_resamples": count}
    return fr.stats.correlation(x, y, rng=rng, workers=1, **options).pvalue


def generate_experiments() -> Iterator[tuple[str, int, Experiment]]:
    for terms, sizes in (
        ("g", [8, 10, 12, 15]),
        ("g", [15, 20, 25, 30]),
        ("a * b", [15, 15, 20, 20, 25, 30]),
        ("time", [25]),
        ("g * time", [15, 25]),
    ):
        experiment = create_design_experiment(terms, sizes, compute_term_pvalues)
        yield f"anova: {terms}, {sizes}", 3000, experiment
    experiment = create_design_experiment("g", [15, 20, 25, 30], compute_min_contrast_pvalue)
    yield "contrasts: all pairs, [15, 20, 25, 30]", 2000, experiment
    compare = fr.stats.compare_quantiles
    yield "quantiles: median, 30", 2000, partial(run_quantiles, compare, 30, quantiles=0.5)
    for n in 20, 50:
        yield f"quantiles: 0.9, {n}", 2000, partial(run_quantiles, compare, n, quantiles=0.9)
    yield "quantiles: quartiles, 30", 2000, partial(run_quantiles, compare, 30)
    for n in 30, 80:
        yield f"quantiles: shift, {n}", 1000, partial(run_quantiles, fr.stats.shift_function, n)
    for method in "percentage-bend", "winsorized", "mcd":
        for kind in "percentile", "permutation" if method == "mcd" else "formula":
            for power, errors in enumerate(["independent", "heteroscedastic"]):
                experiment = partial(run_correlation, method, kind, power)
                yield f"{method}: {kind}, {errors}", 300 if method == "mcd" else 2000, experiment


if __name__ == "__main__":
    for name, count, experiment in generate_experiments():
        if any(part in name for part in sys.argv[1:] or [""]):
            rng = np.random.default_rng(0)
            sizes = 100 * np.mean([experiment(rng) <= 0.05 for _ in range(count)], axis=0)
            print(f"| {name} | {count} | {np.round(sizes, 1)} |", flush=True)
