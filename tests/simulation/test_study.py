"""Extending and merging studies, and splitting them into tasks."""

import pickle
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import fastrobust as fr
from fastrobust.simulation import DropTest, LinearWorld, WaldTest, grid

BUILT_IN = {
    "ls": "ls",
    "huber": "huber",
    "wald": WaldTest("huber", drop=1),
    "drop": DropTest("huber", drop=1),
}
CASES = {
    "built-in": (grid(LinearWorld(n=20, errors="contaminated"), n=[20, 200]), BUILT_IN),
    "functions": (
        lambda rng: tuple(rng.normal(size=(2, rng.integers(20, 22)))),
        {"ls": "ls", "random": lambda x, y, rng: {"x1": rng.choice(y)}},
    ),
}


def assert_same_study(actual, expected):
    assert (actual.n_replicates, actual.values.keys()) == (1000, expected.values.keys())
    for key, values in expected.values.items():
        # A p-value's sums over rows may round differently in a batch of another size.
        rtol = 1e-12 if key in expected.statistics else 0
        np.testing.assert_allclose(actual.values[key], values, rtol=rtol)
    for table in "estimates", "tests":
        pd.testing.assert_frame_equal(
            actual.to_frame(table), expected.to_frame(table), rtol=1e-10, atol=1e-13
        )


def check_extension(case, **schedule):
    options = {"truth": {"x1": 0}} if case == "functions" else {}
    expected = fr.simulate(*CASES[case], n_replicates=1000, rng=1, workers=1, **options)
    start = fr.simulate(*CASES[case], n_replicates=400, rng=1, **options, **schedule)
    stored = pickle.loads(pickle.dumps(start))
    assert_same_study(
        fr.simulate(*CASES[case], n_replicates=1000, resume=stored, **options, **schedule), expected
    )


@pytest.mark.parametrize("case", CASES)
def test_an_extended_study_equals_one_run_on_threads(case):
    check_extension(case, workers=2)


@pytest.mark.integration
@pytest.mark.filterwarnings("ignore")
def test_an_extended_study_equals_one_run_on_dask():
    from distributed import Client, LocalCluster

    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(host="127.0.0.1", **options) as cluster, Client(cluster) as client:
        for case in CASES:
            check_extension(case, executor=client)


def test_merged_parts_equal_one_run():
    def run(start, stop):
        return fr.simulate(
            *CASES["built-in"], n_replicates=stop - start, first_replicate=start, rng=1
        )

    last, first, middle = run(701, 1000), run(0, 3), run(3, 701)
    assert_same_study(last.merge(first, middle), run(0, 1000))
    assert last.to_frame("replicates")["replicate"].min() == 701
    for other in first, last:
        with pytest.raises(ValueError, match="consecutive replicates"):
            last.merge(other)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rng": 2}, "same seed"),
        ({"level": 0.9}, "same level"),
        ({"truth": (0, 2)}, "same truth"),
        ({"world": LinearWorld(n=11)}, "same worlds"),
        ({"procedures": {"fit": "huber"}}, "same procedures"),
        ({"n_replicates": 9}, "n_replicates must be from 10"),
        ({"first_replicate": 10}, "first_replicate=10"),
        ({"keep_values": True}, "kept its values"),
    ],
)
def test_resume_refuses_a_different_study(change, message):
    options = {"world": LinearWorld(n=10), "procedures": {"fit": "ls"}, "n_replicates": 10}
    study = fr.simulate(**options, keep_values=False)
    assert fr.simulate(**options, resume=study).to_frame().equals(study.to_frame())
    with pytest.raises(ValueError, match=message):
        fr.simulate(**options | change, resume=study)


def test_tasks_are_split_by_their_cost():
    def count_tasks(world, procedure, n_replicates):
        tasks = []

        class CountingExecutor(ThreadPoolExecutor):
            def submit(self, task):
                tasks.append(task)
                return super().submit(task)

        with CountingExecutor(8) as executor:
            fr.simulate(world, procedure, n_replicates=n_replicates, executor=executor, rng=0)
        return len(tasks)

    assert count_tasks(LinearWorld(n=10), lambda X, y: time.sleep(0.01) or 0, 16) == 16
    assert count_tasks(LinearWorld(n=10), "ls", 1000) == 1
    assert count_tasks(LinearWorld(n=100), "mm", 1000) > 1


def test_progress_counts_the_replicates_of_all_scenarios(capsys):
    fr.simulate(grid(LinearWorld(n=9), n=[9, 10]), "ls", n_replicates=50, progress=True)
    assert "/100 [" in capsys.readouterr().err
