"""Time each job and its peers alternately, on one thread, and check that the answers agree.

Usage: python -m benchmarks.compare [part of a job's name ...]

The output for all jobs is the page docs/benchmarks.md.
"""

import os
import sys
import warnings
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from typing import Any

import numpy as np

from .jobs import load_jobs
from .jobs.job import Data, Job, R
from .timing import create_python_timer, start_r_timer, time_alternately

PAGE_HEADER = """# Benchmark results

`python -m benchmarks.compare > docs/benchmarks.md` generates this page.
[Performance](performance.md) gives the method and the hardware. A ratio is in bold where it is
below its goal.
"""


def time_call(call: Callable[[], Any]) -> tuple[float, Any]:
    """Return the median seconds per call, and the call's value."""
    return time_alternately([create_python_timer(call)])[0]


def time_in_r(peer: R, data: Data) -> tuple[float, np.ndarray]:
    with start_r_timer(peer, data) as timer:
        return time_alternately([timer])[0]


def format_milliseconds(seconds: float) -> str:
    return np.format_float_positional(1e3 * seconds, 3, fractional=False, trim="-")


def compare_job(job: Job) -> bool:
    """Print the job's row, and return whether all answers agree."""
    data = job.make_data()
    with ExitStack() as stack:
        timers = [
            stack.enter_context(start_r_timer(peer, data))
            if isinstance(peer, R)
            else create_python_timer(peer(**data))
            for peer in job.peers.values()
        ]
        (ours, result), *theirs = time_alternately([create_python_timer(job.call(data)), *timers])
    times, disagreeing = {}, []
    for name, (seconds, answer) in zip(job.peers, theirs, strict=True):
        times[name] = seconds
        if job.agrees is not None and not job.agrees(data, result, np.asarray(answer)):
            disagreeing.append(name)
    peers = ", ".join(
        f"{name} {format_milliseconds(times[name])}" for name in sorted(times, key=times.get)
    )
    ratio = goal = ""
    if times:
        gain = min(times.values()) / ours
        ratio, goal = f"{gain:.1f}×" if gain >= 1 else f"{gain:.2g}×", f"{job.goal:.2g}×"
        if gain < job.goal:
            ratio = f"**{ratio}**"
    verdict = (
        ""
        if job.agrees is None
        else f"DIFFER: {', '.join(disagreeing)}"
        if disagreeing
        else "agree"
    )
    print(
        f"| {job.name} | {format_milliseconds(ours)} | {peers} | {ratio} | {goal} | {verdict} |",
        flush=True,
    )
    return not disagreeing


def main(jobs: Iterable[Job]) -> int:
    from threadpoolctl import threadpool_limits

    # For R, and for the peers that are imported later.
    os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1", POLARS_MAX_THREADS="1")
    warnings.simplefilter("ignore")
    chosen = [job for job in jobs if any(part in job.name for part in sys.argv[1:] or [""])]
    print(PAGE_HEADER)
    print("| job | ms | peers, ms | ratio | goal | answers |\n|" + " --- |" * 6)
    with threadpool_limits(1):
        return 0 if all([compare_job(job) for job in chosen]) else 1


if __name__ == "__main__":
    sys.exit(main(load_jobs().values()))
