"""Python threads that a kernel can use for the duration of one call.

No pool outlives the call, and there is no OpenMP, because either would hang in a forked child.
"""

from cpython.exc cimport PyErr_CheckSignals

from contextvars import ContextVar
from threading import Lock, current_thread, main_thread
from time import monotonic

from fastrobust._kernels.runtime.threads import ThreadPool

PROGRESS_DELAY_SECONDS = 2
# True while a driver shows its own progress bar, or has been told to show none.
is_progress_managed = ContextVar("is_progress_managed", default=False)


cdef void dispatch_tasks(
    ParallelRuntime* runtime, TaskFunction task, void* argument, int n_workers
) noexcept nogil:
    with gil:
        (<ThreadContext>runtime.context)._dispatch(task, argument, n_workers)


cdef class WorkerTask:
    """One worker's call of a task function."""

    cdef TaskFunction task
    cdef void* argument
    cdef int worker

    def __call__(self):
        with nogil:
            self.task(self.argument, self.worker)


cdef WorkerTask create_worker_task(TaskFunction task, void* argument, int worker):
    cdef WorkerTask worker_task = WorkerTask.__new__(WorkerTask)
    worker_task.task, worker_task.argument, worker_task.worker = task, argument, worker
    return worker_task


cdef class MonitoredTask:
    """A task whose caller can wait for it while showing the elapsed time."""

    cdef WorkerTask worker_task
    cdef object running  # a lock, held until the task has returned

    def __cinit__(self, WorkerTask worker_task):
        self.worker_task, self.running = worker_task, Lock()
        self.running.acquire()

    def __call__(self):
        self.worker_task()
        self.running.release()

    cdef bint wait(self, double seconds) except -1:
        """Return whether the task finished within `seconds`."""
        cdef double deadline = monotonic() + seconds
        while not self.running.acquire(timeout=min(seconds, 0.1)):  # short, to see Ctrl-C
            PyErr_CheckSignals()
            if monotonic() >= deadline:
                return False
        return True

    cdef int show_elapsed_time(self) except -1:
        """Wait for the task. A search cannot predict its length, so there is no percentage."""
        start_time = monotonic()
        if self.wait(PROGRESS_DELAY_SECONDS):
            return 0
        from tqdm.auto import tqdm

        with tqdm(bar_format="{desc}", leave=False, disable=None) as bar:
            while True:
                elapsed = tqdm.format_interval(monotonic() - start_time)
                bar.set_description_str(f"computing: {elapsed} elapsed")
                if self.wait(0.5):
                    return 0


cdef class ThreadContext:
    def __cinit__(self, int workers):
        self.runtime = ParallelRuntime(workers, False, dispatch_tasks, <void*>self)

    def cancel(self):
        """Ask the kernels that hold this context to stop soon."""
        self.runtime.cancelled = True

    @property
    def cancelled(self):
        return self.runtime.cancelled

    cdef object _submit(self, TaskFunction task, void* argument, int worker):
        if self.pool is None:
            self.pool = ThreadPool(self.runtime.workers)
        return self.pool.submit(create_worker_task(task, argument, worker))

    cdef void _wait(self, list futures) noexcept:
        # The tasks borrow the caller's memory, so even a second Ctrl-C must wait for them.
        for future in futures:
            while True:
                try:
                    PyErr_CheckSignals()
                    future.wait()
                    break
                except BaseException as error:
                    self.runtime.cancelled, self.interrupt = True, error

    cdef void _dispatch(self, TaskFunction task, void* argument, int n_workers) noexcept:
        futures = []
        try:
            for worker in range(1, n_workers):
                futures.append(self._submit(task, argument, worker))
            create_worker_task(task, argument, 0)()
        except BaseException as error:
            self.runtime.cancelled, self.interrupt = True, error
        self._wait(futures)

    cdef int run(self, TaskFunction task, void* argument, bint interruptible) except -1:
        """Run task(argument, 0), which may call on self.runtime.

        An interruptible task gets a thread of its own, and leaves this one to handle Ctrl-C
        and, in a terminal or notebook, to show the elapsed time of a long task.
        """
        cdef MonitoredTask monitored
        try:
            if interruptible:
                is_shown = current_thread() is main_thread() and not is_progress_managed.get()
                monitored = MonitoredTask(create_worker_task(task, argument, 0))
                self.pool = ThreadPool(self.runtime.workers)
                future = self.pool.submit(monitored)
                try:
                    if is_shown:
                        monitored.show_elapsed_time()
                except BaseException as error:
                    self.runtime.cancelled, self.interrupt = True, error
                self._wait([future])
            else:
                with nogil:
                    task(argument, 0)
        finally:
            if self.pool is not None:
                self.pool.close()
        if self.interrupt is not None:
            raise self.interrupt
        return 0
