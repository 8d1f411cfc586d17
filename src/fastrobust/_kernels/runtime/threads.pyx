"""A pool of threads that Ctrl-C cannot deadlock.

ThreadPoolExecutor and its futures take their locks in Python code. An interrupt there leaves a lock
held, and the shutdown then waits for ever. Compiled code is interrupted only where it waits.
"""

from cpython.exc cimport PyErr_CheckSignals

from _thread import start_new_thread
from queue import Empty, SimpleQueue
from threading import Lock, Thread

# An interrupt can keep a pool from being closed, and its threads must not then block the exit.
cdef double MAX_IDLE_SECONDS = 0.1


cdef class TaskFuture:
    """A pending call and its result."""

    cdef object function, value, error
    cdef object completion_lock  # a lock, held until the call has returned

    def __cinit__(self, function):
        self.function, self.completion_lock = function, Lock()
        self.completion_lock.acquire()

    def run(self):
        try:
            if self.function is not None:
                self.value = self.function()
        except BaseException as error:
            self.error = error
        self.function = None
        self.completion_lock.release()

    def cancel(self):
        """Skip the call, unless it has begun."""
        self.function = None

    def wait(self):
        while not self.completion_lock.acquire(timeout=0.1):  # with no limit it could miss Ctrl-C
            PyErr_CheckSignals()
        self.completion_lock.release()

    def result(self):
        self.wait()
        if self.error is not None:
            raise self.error
        return self.value


def launch_worker(TaskFuture worker_future):
    """Called on a bare thread, as starting a Thread and freeing it both run Python code."""
    try:
        Thread(target=worker_future.run, daemon=False).start()
    except RuntimeError:  # the system's thread limit is reached, and futures are queued
        worker_future.run()


cdef class ThreadPool:
    """Up to `size` threads, each started when needed, and each calling `prepare` first."""

    cdef int size, n_threads, n_unfinished
    cdef object prepare, queue
    cdef list worker_futures  # for each thread, the future of its `_serve` call

    def __cinit__(self, int size, prepare=None):
        self.size, self.prepare, self.queue, self.worker_futures = size, prepare, SimpleQueue(), []

    def submit(self, function):
        future = TaskFuture(function)
        if self.n_threads < min(self.size, self.n_unfinished + 1):
            worker_future = TaskFuture(self._serve)
            start_new_thread(launch_worker, (worker_future,))
            self.n_threads += 1
            self.worker_futures = [f for f in self.worker_futures if (<TaskFuture>f).function]
            self.worker_futures.append(worker_future)
        self.n_unfinished += 1
        self.queue.put(future)
        return future

    def close(self):
        """Wait for what was submitted, and end the threads."""
        self.queue.put(None)
        for worker_future in self.worker_futures:
            worker_future.wait()

    cdef _get_next_future(self):
        while True:
            try:
                future = self.queue.get(timeout=MAX_IDLE_SECONDS)
            except Empty:
                if self.queue.empty():  # one may have come while this thread waited for the GIL
                    return None
            else:
                if future is None:
                    self.queue.put(None)  # for the other threads
                return future

    def _serve(self):
        if self.prepare is not None:
            self.prepare()
        while (future := self._get_next_future()) is not None:
            future.run()
            self.n_unfinished -= 1
        self.n_threads -= 1
