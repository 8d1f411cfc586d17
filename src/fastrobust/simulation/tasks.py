"""Splitting a study into tasks by their cost, and running one task."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from time import perf_counter
from typing import NamedTuple

from fastrobust._utils.parallel import Schedule
from fastrobust.regression.methods.registry import as_method
from fastrobust.simulation.functions import FunctionProcedure
from fastrobust.simulation.outputs import Failures, ProcedureOutput
from fastrobust.simulation.procedures import BatchProcedure
from fastrobust.simulation.replicates import BlockCache, Replicates, get_block_size
from fastrobust.simulation.worlds import LinearWorld, World

type Procedure = BatchProcedure | FunctionProcedure

# A task that covers part of a block may have to draw all of it, which takes a few milliseconds.
MIN_TASK_SECONDS = 0.08
MAX_BLOCKS_PER_TASK = 64
MAX_SIZE_GROWTH = 16  # from one measured task to the next


class Segment(NamedTuple):
    """Each procedure's results for consecutive replicates within one block."""

    indices: range
    results: dict[str, tuple[ProcedureOutput | None, Failures]]


class TaskResult(NamedTuple):
    scenario_index: int
    segments: list[Segment]
    seconds: float


@dataclass(frozen=True)
class StudyTask:
    """Apply every procedure to some replicates of one scenario."""

    scenario_index: int
    world: World
    procedures: dict[str, Procedure]
    level: float
    seed: int
    indices: range
    cache: BlockCache

    def __call__(self) -> TaskResult:
        start_time, segments = perf_counter(), []
        block_size, start = get_block_size(self.world), self.indices.start
        while start < self.indices.stop:
            stop = min(_round_up_past(start, block_size), self.indices.stop)
            replicates = Replicates(self.world, self.seed, range(start, stop), self.cache)
            results = {
                name: procedure._apply(replicates, self.level, name)
                for name, procedure in self.procedures.items()
            }
            segments.append(Segment(replicates.indices, results))
            start = stop
        return TaskResult(self.scenario_index, segments, perf_counter() - start_time)


def _round_up_past(index: int, step: int) -> int:
    """Return the smallest multiple of `step` that is greater than `index`."""
    return (index // step + 1) * step


def estimate_replicate_seconds(world: World, procedures: dict[str, Procedure]) -> float | None:
    """Return the cost of one replicate, or None if it calls a function of the caller's."""
    built_in = [each for each in procedures.values() if isinstance(each, BatchProcedure)]
    if not isinstance(world, LinearWorld) or len(built_in) < len(procedures):
        return None
    methods = {
        as_method(procedure.method, allow_link=True) for procedure in built_in
    }  # fits are shared
    n, p = world.n_rows, len(world.coef)
    return sum(2 * method._config.estimate_seconds(n, p) for method in methods)


class TaskSplitter:
    """Sizes tasks from the methods' cost models or, without one, from tasks already timed."""

    def __init__(self, schedule: Schedule, indices: range) -> None:
        self._schedule, self._indices = schedule, indices
        self._measured_size = 1

    def record_duration(self, result: TaskResult) -> None:
        count = sum(len(segment.indices) for segment in result.segments)
        seconds = max(self._schedule.task_seconds, MIN_TASK_SECONDS)
        growth = min(seconds / max(result.seconds, 1e-9), MAX_SIZE_GROWTH)
        self._measured_size = max(int(count * growth), 1)

    def _get_task_size(self, block_size: int, replicate_seconds: float | None) -> int:
        if replicate_seconds is None:
            size = self._measured_size
        else:
            # The split of a block does not depend on the schedule, so neither does any rounding.
            part_count = round(block_size * replicate_seconds / MIN_TASK_SECONDS)
            if part_count > 1 or self._schedule.executor is None:
                return math.ceil(block_size / max(part_count, 1))
            size = int(self._schedule.task_seconds / replicate_seconds)
        size = min(
            size,
            len(self._indices) // (4 * self._schedule.count_concurrent_tasks()),
            MAX_BLOCKS_PER_TASK * block_size,
        )
        return max(size, 1 if replicate_seconds is None else block_size)

    def split(self, block_size: int, replicate_seconds: float | None) -> Iterator[range]:
        """Yield each task's replicates: part of one block, or whole blocks."""
        start = self._indices.start
        while start < self._indices.stop:
            size = self._get_task_size(block_size, replicate_seconds)
            if size < block_size:
                stop = min(start + size, _round_up_past(start, block_size))
            else:
                stop = (start + size) // block_size * block_size
            yield range(start, min(stop, self._indices.stop))
            start = stop
