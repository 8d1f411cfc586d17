"""Growth with n, the gain from a second worker, each vector build, and import time.

Usage: python -m benchmarks.scaling
"""

import os
import re
import subprocess
import sys
from functools import partial
from pathlib import Path
from statistics import quantiles
from timeit import timeit
from typing import Any

import fastrobust as fr
from fastrobust._kernels.simd import AVAILABLE_BUILDS
from fastrobust.simulation import LinearWorld

from .accuracy import print_table
from .compare import format_milliseconds, time_call
from .jobs import load_jobs
from .jobs.regression import regression_data
from .jobs.replicates import make_batch_data

BY_BUILD = ["Huber 100x2", "Huber 10000x10", "MM 1000x5", "LTS 10000x10", "LAD 10000x10"]
GROWING: dict[str, Any] = {
    name: partial(fr.fit, method=name, workers=1) for name in ("ls", "huber", "lad", "mm", "lts")
}
GROWING["X.copy(), for comparison"] = lambda X, _: X.copy()


def measure_peak_memory(call: Any) -> int:
    """The bytes that a call adds, on Linux. tracemalloc counts an array twice as it shrinks."""

    def high_water_mark() -> int:
        return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])

    Path("/proc/self/clear_refs").write_text("5")  # resets the mark
    before = high_water_mark()
    call()
    return high_water_mark() - before


def measure_growth(name: str, run: Any) -> list[str]:
    cells, times = [name], []
    for n in 10**4, 10**5, 10**6, 10**7:
        X, _, y = regression_data(n, 10).values()
        call = partial(run, X, y)
        call()  # a virtual machine can take seconds to find pages that it has never used
        times.append(time_call(call)[0])
        step = f" ({times[-1] / times[-2]:.0f}×)" if len(times) > 1 else ""
        cells.append(format_milliseconds(times[-1]) + step)
    return [*cells, f"{(measure_peak_memory(call) - X.nbytes) / y.nbytes:z.0f}"]


def measure_parallel_speedups() -> dict[str, Any]:
    batch, (X, _, y), wide = (
        make_batch_data(20_000),
        regression_data(200, 4).values(),
        regression_data(4000, 60),
    )
    return {
        "20,000 Huber fits": partial(fr.fit_batch, batch["X"], batch["Y"], method="huber"),
        "10,000 resamples": partial(fr.bootstrap, fr.fit(X, y, method="huber"), n_resamples=10_000),
        "4,000 simulated MM fits": partial(
            fr.simulate, LinearWorld(n=100), "mm", n_replicates=4000
        ),
        "one MM search, 4000x60": partial(fr.fit, wide["X"], wide["y"]),
        "one LTS search, 4000x60": partial(fr.fit, wide["X"], wide["y"], method="lts"),
    }


def measure_speedup(job: Any) -> tuple[str, str]:
    """One worker and two take turns, since a shared machine's speed drifts."""
    times = [[timeit(partial(job, workers=w), number=1) for w in (1, 2)] for _ in range(101)]
    lower, median, upper = quantiles(one / two for one, two in times)
    return f"{median:.2f}×", f"{lower:.2f}, {upper:.2f}"


def run_python(*arguments: str, **environment: str) -> str:
    command = [sys.executable, *arguments]
    return subprocess.check_output(command, env=os.environ | environment, text=True)


def measure_import_time(module: str) -> str:
    code = f"import time; t = time.perf_counter(); import {module}; print(time.perf_counter() - t)"
    return format_milliseconds(min(float(run_python("-c", code)) for _ in range(9)))


if __name__ == "__main__" and sys.argv[1:] == ["jobs"]:
    jobs = map(load_jobs().get, BY_BUILD)
    print(*(format_milliseconds(time_call(job.call(job.make_data()))[0]) for job in jobs))
elif __name__ == "__main__":
    header = ["ms at p = 10", "n = 10⁴", "10⁵", "10⁶", "10⁷", "peak beyond one X, in vectors of n"]
    print_table(header, map(measure_growth, GROWING, GROWING.values(), strict=True))
    gains = ([name, *measure_speedup(job)] for name, job in measure_parallel_speedups().items())
    print_table(["job", "gain from a second worker", "quartiles"], gains)
    runs = (
        [b, *run_python("-m", "benchmarks.scaling", "jobs", FASTROBUST_SIMD=b).split()]
        for b in AVAILABLE_BUILDS
    )
    print_table(["ms by build", *BY_BUILD], runs)
    print_table(
        ["import", "ms"],
        ([module, measure_import_time(module)] for module in ("numpy", "fastrobust")),
    )
