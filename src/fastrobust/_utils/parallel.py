"""Scheduling tasks on threads or on an executor, with a progress bar."""

import math
import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple
lazy from concurrent.futures import Future, wait

lazy from joblib import cpu_count
lazy from tqdm.auto import tqdm

from fastrobust._kernels.runtime.thread_context import (
    PROGRESS_DELAY_SECONDS,
    ThreadContext,
    is_progress_managed,
)
from fastrobust._kernels.runtime.threads import TaskFuture, ThreadPool
from fastrobust._utils.options import check_flag, check_workers

if TYPE_CHECKING:  # a NamedTuple reads its annotations, which would set off a lazy import
    from concurrent.futures import Executor

MAX_WORKERS = 256
MIN_PARALLEL_SECONDS = 0.004  # shorter work runs in the calling thread
QUOTA_PERIOD_SECONDS = 0.1  # Linux enforces a CPU quota over periods of this length
MIN_PROGRESS_SECONDS = 0.5  # shorter work does not import tqdm

# Set in each thread of a local pool, so that Ctrl-C reaches the kernels that it runs.
current_thread_context: ContextVar[ThreadContext | None] = ContextVar(
    "current_thread_context", default=None
)


def stop_if_cancelled() -> None:
    """Abort a cancelled task, before it reads a kernel's incomplete output."""
    thread_context = current_thread_context.get()
    if thread_context is not None and thread_context.cancelled:
        raise KeyboardInterrupt


def count_workers(workers: int | None, seconds: float = math.inf) -> int:
    """Return `workers`, or for None the CPUs that a job of that estimated duration can use.

    The affinity mask limits them, and so does the CPU quota if the job outlasts its period.
    """
    if workers is not None:
        return min(workers, MAX_WORKERS)
    affinity_count = os.process_cpu_count() or 1
    if seconds < QUOTA_PERIOD_SECONDS:
        return min(affinity_count, 1 + int(seconds / MIN_PARALLEL_SECONDS))
    return _apply_cpu_quota(affinity_count)


@cache  # importing joblib takes 0.1 s, and it reads the cgroup files at each call
def _apply_cpu_quota(affinity_count: int) -> int:
    return min(affinity_count, int(cpu_count()))


@contextmanager
def show_progress(
    progress: bool | None, total: int | None, unit: str, seconds: float
) -> Iterator[Callable[[int], Any]]:
    """Yield a function that advances a progress bar by a number of units.

    With `progress=None` the bar appears after a delay, in a terminal or notebook, if the estimate
    `seconds` is long enough and the caller is not itself a task of another driver.
    """
    is_long = seconds > MIN_PROGRESS_SECONDS and current_thread_context.get() is None
    is_shown = is_long if progress is None else progress
    options = {"disable": False} if progress else {"disable": None, "delay": PROGRESS_DELAY_SECONDS}
    with ExitStack() as stack:
        if is_shown or progress is not None:  # a single long fit must not add its own display
            stack.callback(is_progress_managed.set, is_progress_managed.get())
            is_progress_managed.set(True)
        if is_shown:
            yield stack.enter_context(tqdm(total=total, unit=unit, leave=False, **options)).update
        else:
            yield lambda count: None


def check_memory(n_values: float, what: str) -> None:
    """Raise MemoryError if `n_values` float64 values exceed the physical memory."""
    if hasattr(os, "sysconf"):
        available = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        if 8 * n_values > available:
            raise MemoryError(
                f"{what} would need {8e-9 * n_values:.3g} GB, and this machine has "
                f"{1e-9 * available:.3g} GB."
            )


@dataclass(frozen=True)
class Chunks:
    """Slices of range(count), made one at a time, since there may be millions."""

    count: int
    size: int

    def __len__(self) -> int:
        return len(range(0, self.count, self.size))

    def __iter__(self) -> Iterator[slice]:
        for first in range(0, self.count, self.size):
            yield slice(first, min(first + self.size, self.count))


class Schedule(NamedTuple):
    """Where the chunks of a job run. No result depends on it."""

    workers: int | None = None
    executor: Executor | None = None
    progress: bool | None = None

    def checked(self) -> Schedule:
        check_workers(self.workers)
        if self.progress is not None:
            check_flag("progress", self.progress)
        if self.executor is not None:
            if self.workers is not None:
                raise ValueError("Give workers or an executor, not both.")
            if hasattr(self.executor, "get_executor"):  # a Dask Client has its own kind of future
                return self._replace(executor=self.executor.get_executor(pure=False))
            if not hasattr(self.executor, "submit"):
                raise TypeError(
                    "executor must be a concurrent.futures.Executor or a Dask Client, not "
                    f"{self.executor!r}."
                )
        return self

    def count_concurrent_tasks(self, seconds: float = math.inf) -> int:
        """The number of tasks that run at once. An executor does not report it, so 8 is assumed."""
        return 8 if self.executor is not None else count_workers(self.workers, seconds)

    @property
    def task_seconds(self) -> float:
        """The task duration at which the cost of dispatch is negligible."""
        return 0.03 if self.executor is None else 0.3

    def chunks(self, count: int, seconds_each: float, values_each: int = 1) -> Chunks:
        """Split `count` items into tasks that amortise their dispatch and bound their memory."""
        seconds, total_seconds = self.task_seconds, count * seconds_each
        concurrency = self.count_concurrent_tasks(total_seconds)
        if total_seconds >= MIN_PARALLEL_SECONDS and concurrency > 1:
            seconds = min(seconds, total_seconds / (4 * concurrency))
        size = max(min(math.ceil(max(seconds, 0.002) / seconds_each), 2**20 // values_each), 1)
        return Chunks(count, size)

    def run[T](self, tasks: Iterable[Callable[[], T]], count: int, seconds: float) -> Generator[T]:
        """Yield the results of `count` tasks in order, with a bounded number in flight."""
        is_inline = seconds < MIN_PARALLEL_SECONDS or current_thread_context.get() is not None
        if self.executor is None and not self.progress and is_inline:
            for task in tasks:
                result = task()
                stop_if_cancelled()
                yield result
            return
        pending: deque[Future[T] | TaskFuture[T]] = deque()
        with ExitStack() as stack:
            concurrency = self.count_concurrent_tasks(seconds)
            executor = _create_pool(concurrency, stack) if self.executor is None else self.executor
            max_pending = 4 * concurrency if self.executor is None else MAX_WORKERS
            stack.callback(lambda: [future.cancel() for future in pending])
            advance = stack.enter_context(show_progress(self.progress, count, "chunk", seconds))
            for task in tasks:
                pending.append(executor.submit(task))
                if len(pending) >= max_pending:
                    yield _wait_for_result(pending.popleft())
                    advance(1)
            while pending:
                yield _wait_for_result(pending.popleft())
                advance(1)


def _create_pool(thread_count: int, stack: ExitStack) -> ThreadPool:
    thread_context = ThreadContext(1)
    pool = ThreadPool(thread_count, partial(current_thread_context.set, thread_context))
    stack.callback(pool.close)
    stack.callback(thread_context.cancel)
    return pool


def _wait_for_result[T](future: Future[T] | TaskFuture[T]) -> T:
    if not isinstance(future, TaskFuture):
        # `wait` misses a future that a shutdown has cancelled, and without a timeout, Ctrl-C.
        while not future.done():
            wait([future], timeout=0.1)
    return future.result()


SERIAL = Schedule(workers=1, progress=False)
