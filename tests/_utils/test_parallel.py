"""Scheduling, seeds and progress, as every driver uses them."""

import gc
import io
import multiprocessing
import pickle
import subprocess
import sys
import threading
import time
import tracemalloc
from concurrent.futures import CancelledError, Executor, Future, ProcessPoolExecutor

import numpy as np
import pytest
from helpers import make_contaminated_data

import fastrobust as fr
from fastrobust._kernels.runtime import thread_context
from fastrobust._utils.parallel import Schedule
from fastrobust.simulation import DropTest, Estimate, LinearWorld


def run_every_driver(**schedule):
    X, Y = map(np.array, zip(*(make_contaminated_data(k, 40, 2) for k in range(300)), strict=True))
    huber, mm = fr.fit(X[0], Y[0], method="huber"), fr.fit(X[0], Y[0])
    options = {"rng": 1, **schedule}
    procedures = {"mm": "mm", "test": DropTest("huber", drop=1)}
    study = fr.simulate(LinearWorld(n=300), procedures, n_replicates=900, **options)
    return [
        fr.fit_batch(X, Y, **options).coef,
        fr.bootstrap(mm, **options).distribution,
        *(
            fr.bootstrap(huber, kind=k, **options).distribution
            for k in ("pairs", "residual", "wild")
        ),
        fr.resampling_test(huber, drop=0, kind="permutation", **options).pvalue,
        study.values["mm"],
        study.statistics["test"],
        study.estimates["rmse"],
    ]


def assert_same_as_serial(**schedule):
    for ours, serial in zip(run_every_driver(**schedule), run_every_driver(workers=1), strict=True):
        assert np.array_equal(ours, serial)


def test_results_are_identical_on_threads():
    assert_same_as_serial(workers=3)


def test_threads_that_ended_while_the_caller_was_busy_are_replaced():
    results = Schedule(workers=2, progress=False).run((k.__neg__ for k in range(30)), 30, 1.0)
    assert next(results) == 0
    time.sleep(0.3)
    assert list(results) == [-k for k in range(1, 30)]


@pytest.mark.integration
def test_results_are_identical_on_a_process_pool():
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        assert_same_as_serial(executor=pool)


@pytest.mark.integration
@pytest.mark.filterwarnings("ignore")
def test_results_are_identical_on_dask():
    from distributed import Client, LocalCluster

    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(host="127.0.0.1", **options) as cluster, Client(cluster) as client:
        assert_same_as_serial(executor=client)


def test_progress_shows_only_when_asked_for_or_in_a_terminal(capsys):
    fit = fr.fit(*make_contaminated_data(), method="lts")
    fr.bootstrap(fit, n_resamples=20)
    assert capsys.readouterr() == ("", "")
    fr.bootstrap(fit, n_resamples=20, progress=True)
    assert "chunk" in capsys.readouterr().err


def measure_peak_bytes(job):
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def test_a_simulation_frees_its_blocks_without_the_garbage_collector():
    def count_batches():
        return sum(type(item) is fr.Batch for item in gc.get_objects())

    gc.disable()
    try:
        before = count_batches()
        fr.simulate(LinearWorld(n=20), "huber", n_replicates=100)
        assert count_batches() == before
    finally:
        gc.enable()


def test_memory_does_not_grow_with_the_replicates():
    fit = fr.fit(*make_contaminated_data(n=20_000), method="huber")
    for kind in "pairs", "wild":
        job = lambda: fr.bootstrap(fit, kind=kind, n_resamples=500, workers=1)  # noqa: B023, E731
        assert measure_peak_bytes(job) < 20e6
    procedure = [Estimate("huber", intervals=False)]
    options = {"n_replicates": 500_000, "keep_values": False, "workers": 1}
    assert measure_peak_bytes(lambda: fr.simulate(LinearWorld(n=10), procedure, **options)) < 4e6
    with pytest.raises(MemoryError, match="GB"):
        fr.bootstrap(
            fr.fit(*make_contaminated_data(n=1000, k=200), method="ls"), n_resamples=2 * 10**9
        )


def test_chunks_cover_the_items_without_being_listed():
    schedule = Schedule(workers=1)
    chunks = schedule.chunks(10, seconds_each=0.008)
    assert (len(chunks), list(chunks)) == (3, [slice(0, 4), slice(4, 8), slice(8, 10)])
    assert measure_peak_bytes(lambda: next(iter(schedule.chunks(10**6, seconds_each=1.0)))) < 10_000


@pytest.mark.parametrize(
    "create_rng", [np.random.default_rng, np.random.PCG64, np.random.RandomState]
)
def test_a_recorded_seed_is_reusable(create_rng):
    fit, rng = fr.fit(*make_contaminated_data(), method="huber"), create_rng(1)
    first, second = (fr.bootstrap(fit, rng=rng, n_resamples=20) for _ in range(2))
    assert not np.array_equal(first.distribution, second.distribution)
    for seed in [second.seed] * 2 + [pickle.loads(pickle.dumps(second.seed))] * 2:
        repeated = fr.bootstrap(fit, rng=seed, n_resamples=20)
        assert np.array_equal(repeated.distribution, second.distribution)


def test_a_future_cancelled_by_a_shutdown_raises():
    class CancellingExecutor(Executor):
        def submit(self, task):
            future = Future()
            threading.Timer(0.01, future.cancel).start()
            return future

    with pytest.raises(CancelledError):
        list(Schedule(executor=CancellingExecutor()).run([int], 1, 1.0))


@pytest.mark.integration
def test_the_cpu_limit_is_read_only_for_large_jobs():
    code = """
import os, sys, numpy as np, fastrobust as fr
from fastrobust._kernels.runtime import thread_context
from fastrobust._utils.parallel import count_workers
os.environ["LOKY_MAX_CPU_COUNT"] = "1"  # joblib applies it as it does a cgroup quota
x, y = np.random.default_rng(0).normal(size=(2, 30))
fr.fit(x, y), fr.fit_batch(x, [y, y], method="huber")
fr.smooth.lowess(x, y), fr.smooth.kde(x).predict(y), count_workers(None, seconds=0.05)
print("joblib" in sys.modules, count_workers(None), count_workers(3))
"""
    output = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert output.split() == ["False", "1", "3"]


@pytest.mark.simulation
def test_a_long_fit_shows_its_elapsed_time_only_in_a_terminal(monkeypatch):
    def read_output(is_terminal, call):
        stream = io.StringIO()
        stream.isatty = lambda: is_terminal
        monkeypatch.setattr(sys, "stderr", stream)
        call()
        return stream.getvalue()

    monkeypatch.setattr(thread_context, "PROGRESS_DELAY_SECONDS", 0)
    X, y = make_contaminated_data(n=2000, k=55)
    fits = []
    assert "00:00 elapsed" in read_output(True, lambda: fits.append(fr.fit(X, y, workers=1)))
    assert read_output(False, lambda: fr.fit(X, y, workers=1)) == ""
    assert read_output(True, lambda: fr.cross_validate(fits[0], n_folds=2, progress=False)) == ""
