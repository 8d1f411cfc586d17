"""Timers for Python and R calls, and a comparison that alternates between them."""

import math
import statistics
import subprocess
import tempfile
import timeit
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from .jobs.job import Data, R

ROUND_COUNT = 5
ROUND_SECONDS = 0.1
SLOW_CALL_SECONDS = 2  # a slower call is timed once

# Takes a number of calls. Returns the seconds per call and, the first time, the call's value.
type Timer = Callable[[int], tuple[float, Any]]


def create_python_timer(call: Callable[[], Any]) -> Timer:
    def measure(call_count: int) -> tuple[float, Any]:
        if call_count > 1:
            return timeit.timeit(call, number=call_count) / call_count, None
        start = timeit.default_timer()
        value = call()
        return timeit.default_timer() - start, value

    return measure


@contextmanager
def start_r_timer(peer: R, data: Data) -> Iterator[Timer]:
    """Keep an R process open, which times the peer on request and is otherwise idle."""

    def measure(call_count: int) -> tuple[float, np.ndarray]:
        print(call_count, file=process.stdin, flush=True)
        for line in process.stdout:
            if line.startswith("TIMING"):
                seconds, *answer = map(float, line.split()[1:])
                return seconds, np.array(answer)
        raise RuntimeError(f"Rscript exited with status {process.wait()} in {peer.call}.")

    with tempfile.TemporaryDirectory() as data_directory:
        for name, values in data.items():
            path = Path(data_directory, "-".join([name, *map(str, values.shape)]))
            values.astype(float).ravel(order="F").tofile(path)
        script = Path(__file__).with_name("peer.R")
        arguments = [data_directory, peer.package, peer.call, peer.answer, peer.setup]
        with subprocess.Popen(
            ["Rscript", script, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as process:
            yield measure


def time_alternately(timers: Sequence[Timer]) -> list[tuple[float, Any]]:
    """Return each timer's median seconds per call, and its call's value.

    Every round runs each timer in turn, so that a drift in the machine's speed affects all alike.
    """
    first_calls = [timer(1) for timer in timers]
    call_counts = {
        index: math.ceil(ROUND_SECONDS / timers[index](1)[0])
        for index, (seconds, _) in enumerate(first_calls)
        if seconds <= SLOW_CALL_SECONDS
    }
    timings: list[list[float]] = [[] for _ in timers]
    for _ in range(ROUND_COUNT):
        for index, call_count in call_counts.items():
            timings[index].append(timers[index](call_count)[0])
    return [
        (statistics.median(rounds or [seconds]), value)
        for rounds, (seconds, value) in zip(timings, first_calls, strict=True)
    ]
