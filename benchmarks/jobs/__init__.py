"""Every benchmark job, with its peers. Both asv and the comparison script read them.

Any module here that defines `jobs()` is found without registration. A peer is imported inside its
own function, so that asv runs without it.
"""

import pkgutil
from collections.abc import Iterable
from importlib import import_module

from .job import Job


def list_job_modules() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(__path__)]


def load_jobs(module_names: Iterable[str] | None = None) -> dict[str, Job]:
    """Return the jobs of the given modules by name; by default, those of every module."""
    jobs: dict[str, Job] = {}
    for module_name in list_job_modules() if module_names is None else module_names:
        module = import_module(f"{__name__}.{module_name}")
        for job in getattr(module, "jobs", tuple)():
            if jobs.setdefault(job.name, job) is not job:
                raise ValueError(f"Two jobs are named {job.name!r}; one is in {module_name}.py.")
    return jobs
