"""Resampling of samples in the kernels, and inference from the percentiles of the draws."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from fastrobust._kernels.bindings.sample_resampling import resample_statistics
from fastrobust._kernels.bindings.statistics import CompiledStatistic
from fastrobust._utils.options import check_count, draw_recorded_seed
from fastrobust._utils.parallel import Schedule, check_memory
from fastrobust._utils.types import Floats, Indices, Seed


def rank_values(x: Floats) -> tuple[Floats, Indices]:
    """The sorted values, and the index among them of each value of x."""
    order = np.argsort(x)
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(x))
    return x[order], ranks


class Resampler(NamedTuple):
    n_resamples: int
    seed: int
    recorded_seed: Seed  # as `rng`, it gives `seed` again
    schedule: Schedule

    @classmethod
    def create(cls, n_resamples: int, rng: Seed, workers: int | None, n_outputs: int = 1) -> Self:
        check_count("n_resamples", n_resamples, 2)
        check_memory((4 + 4 * n_outputs) * n_resamples, f"n_resamples={n_resamples}")
        return cls(n_resamples, *draw_recorded_seed(rng), Schedule(workers).checked())

    def run(self, draw: Callable[[int, int], Floats], seconds_each: float) -> Floats:
        """Concatenate draw(first, count) over chunks of the resamples."""
        chunks = self.schedule.chunks(self.n_resamples, seconds_each)
        tasks = (partial(draw, chunk.start, chunk.stop - chunk.start) for chunk in chunks)
        results = self.schedule.run(tasks, len(chunks), self.n_resamples * seconds_each)
        return np.concatenate(list(results))

    def draw_statistics(
        self, statistics: list[CompiledStatistic], x: Floats, group: int = 0
    ) -> Floats:
        """A row of bootstrap draws for each statistic.

        Samples with the same `group` draw the same indices, which keeps pairs together.
        """
        draw = partial(resample_statistics, statistics, *rank_values(x), self.seed ^ group)
        return self.run(draw, 1e-9 * (7 + len(statistics)) * len(x)).T


def evaluate_statistics(statistics: list[CompiledStatistic], x: Floats) -> Floats:
    return np.concatenate([statistic.evaluate_rows(x)[0] for statistic in statistics])


def compute_percentile_interval(draws: Floats, level: float) -> tuple[float, float]:
    # Sorting and interpolating takes a tenth of the time of np.quantile.
    positions = np.array([1 - level, 1 + level]) / 2 * (len(draws) - 1)
    lower, upper = np.interp(positions, np.arange(len(draws)), np.sort(draws)).tolist()
    return lower, upper


def compute_percentile_pvalue(draws: Floats, null: float, resolution: float) -> float:
    """Twice the smaller tail at `null`. Draws within `resolution` of it count half in each."""
    n_below = np.count_nonzero(draws < null - resolution)
    n_above = np.count_nonzero(draws > null + resolution)
    return float((1 + len(draws) - abs(n_above - n_below)) / (1 + len(draws)))


def compute_upper_pvalue(draws: Floats, observed: float) -> float:
    """The Monte Carlo p-value of a non-negative statistic. Ties to rounding count as extreme."""
    return float((1 + np.count_nonzero(draws >= observed * (1 - 1e-9))) / (1 + len(draws)))
