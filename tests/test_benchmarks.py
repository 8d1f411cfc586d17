"""The benchmark jobs must load without any peer, because asv installs none."""

import subprocess
import sys
from pathlib import Path

import pytest

PEERS = "statsmodels robustat_py pylmrob KDEpy pyqreg polars_statistics fastlowess skglm numba"


@pytest.mark.integration
def test_every_job_is_in_the_asv_suite_without_peers():
    code = f"""
import sys
sys.modules.update(dict.fromkeys({PEERS!r}.split()))
from benchmarks.asv_suite import jobs as suite
from benchmarks.jobs import load_jobs
classes = [value for value in vars(suite).values() if hasattr(value, "time_job")]
assert [name for each in classes for name in each.params[0]] == list(load_jobs()) != []
"""
    subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parents[1], check=True)
