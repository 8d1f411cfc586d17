"""Ctrl-C. Each case has its own process, so that a hang fails, and no other test's garbage counts.

Python drops an interrupt that comes while a finalizer runs, as many do in a large collection.
"""

import pytest
from helpers import run_python

PRELUDE = """
import _thread, gc, itertools, signal, sys, threading, time
import numpy as np, fastrobust as fr
from fastrobust._utils.parallel import Schedule
from fastrobust.simulation import LinearWorld

signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background jobs ignore it
rng = np.random.default_rng(0)
X, y = rng.normal(size=(500, 10)), rng.normal(size=500)

def wait_for_threads():
    while _thread._count():  # one that was starting when Ctrl-C came has nothing to do
        time.sleep(0.001)
"""

LONG_JOBS = {
    "fit": "fr.fit(rng.normal(size=(12_000, 900)), rng.normal(size=12_000), workers=workers)",
    "batch": "fr.fit_batch(X, np.tile(y, (10_000, 1)), method='lms', **options)",
    "bootstrap": "fr.bootstrap(fr.fit(X, y, method='lts'), n_resamples=10**6, **options)",
    "test": "fr.resampling_test(fr.fit(X, y), drop=1, n_resamples=10**7, **options)",
    "study": "fr.simulate(LinearWorld(design=X[:, :1]), 'mm', n_replicates=10**9, **options)",
}


def run_and_read_output(code):
    finished = run_python(PRELUDE + code)
    assert (finished.returncode, finished.stderr) == (0, "")
    return finished.stdout.strip()


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize("job", LONG_JOBS)
def test_ctrl_c_stops_a_long_job_and_its_threads(job, workers):
    code = f"""
def interrupt_after_start():
    for _ in range(20):
        time.sleep(0.01)
        while threading.active_count() < 3:
            time.sleep(0.01)
    _thread.interrupt_main()

workers = {workers}
options = dict(workers=workers, progress=False)
threading.Thread(target=interrupt_after_start, daemon=True).start()
try:
    {LONG_JOBS[job]}
except KeyboardInterrupt:
    wait_for_threads()
    print("stopped")
"""
    assert run_and_read_output(code) == "stopped"


@pytest.mark.parametrize(
    "job",
    [
        "fr.fit(*wide, workers=2, missing='drop')",
        "fr.bootstrap(huber, n_resamples=2)",
        "list(Schedule(workers=1, progress=False).run([nap] * 6, 6, seconds=1.0))",
        "list(Schedule(workers=2, progress=False).run([nap] * 10, 10, seconds=1.0))",
    ],
)
def test_ctrl_c_is_safe_at_every_point_where_python_checks_signals(job):
    code = f"""
wide = rng.normal(size=(2000, 20)), rng.normal(size=2000)
huber = fr.fit(X, y, method="huber")
nap = lambda: time.sleep(1e-4)
gc.disable()  # or one round's garbage would be finalized during another
{job}

def interrupt(frame, event, argument):
    global countdown
    if event in ("call", "c_return"):
        countdown -= 1
        if countdown == 0:
            raise KeyboardInterrupt

for point in itertools.count(1):
    countdown = point
    try:
        sys.setprofile(interrupt)
        {job}
        sys.setprofile(None)
        break
    except KeyboardInterrupt:
        wait_for_threads()
assert countdown > 0, "an interrupt was lost"
print(point)
"""
    assert int(run_and_read_output(code)) > 5  # points that were tried


def test_a_job_that_ctrl_c_left_unclosed_does_not_block_the_exit():
    code = """
results = Schedule(workers=2, progress=False).run(itertools.repeat(int), 10**9, seconds=1.0)
print(next(results))
"""
    assert run_and_read_output(code) == "0"


def test_a_procedure_never_sees_a_batch_that_ctrl_c_interrupted():
    code = """
seen, first = [], threading.Lock()
def procedure(*data):
    if first.acquire(blocking=False):
        _thread.interrupt_main()
    seen.append(fr.fit_batch(X, np.tile(y, (10_000, 1)), method="lms"))
    return 0.0

try:
    fr.simulate(LinearWorld(n=10), [procedure], n_replicates=1000, workers=1, progress=False)
except KeyboardInterrupt:
    print(len(seen))
"""
    assert run_and_read_output(code) == "0"
