"""The coverage of the smoothers' 95% bands at the peak of a curve.

Usage: python -m benchmarks.smoother_coverage [replicates]
"""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fastrobust import smooth

SMOOTHERS: dict[str, Callable[..., Any]] = {
    "kernel_regression": smooth.kernel_regression,
    "local_polynomial": smooth.local_polynomial,
    "local_modal": smooth.local_modal,
    "lowess": smooth.lowess,
    "lowess, span 0.2": partial(smooth.lowess, span=0.2),
    "spline, 3 knots": partial(smooth.spline, knots=3),
}
# The curve, which peaks at 0.25; the number of rows; and the errors' degrees of freedom.
SCENARIOS: dict[str, tuple[Callable[..., Any], int, float]] = {
    "sine, n = 400": (lambda x: 2 * np.sin(2 * np.pi * x), 400, 1e6),
    "sine, n = 100, t3": (lambda x: 2 * np.sin(2 * np.pi * x), 100, 3),
    "narrow peak, n = 400": (lambda x: 6 * np.exp(-(((x - 0.25) / 0.05) ** 2) / 2), 400, 1e6),
}


def measure_coverage(smoother: Callable[..., Any], scenario: str, replicate_count: int) -> float:
    (curve, n, df), rng, covered_count = SCENARIOS[scenario], np.random.default_rng(0), 0
    for _ in range(replicate_count):
        x = rng.uniform(size=n)
        ((lower, upper),) = smoother(x, curve(x) + rng.standard_t(df, n), at=0.25).conf_int()
        covered_count += lower <= curve(0.25) <= upper
    return 100 * covered_count / replicate_count


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 1000
    print("| coverage, % |", " | ".join(SCENARIOS), "|\n|" + " --- |" * (len(SCENARIOS) + 1))
    for name, smoother in SMOOTHERS.items():
        cells = (f"{measure_coverage(smoother, scenario, count):.1f}" for scenario in SCENARIOS)
        print("|", name, "|", " | ".join(cells), "|", flush=True)
