"""The time and peak memory of every job, with one benchmark class for each file of jobs."""

import traceback

from benchmarks.jobs import list_job_modules, load_jobs


def _create_benchmark_class(module_name: str) -> type | None:
    try:
        jobs = load_jobs([module_name])
    except Exception:
        # `asv continuous` runs today's jobs on an older commit, whose API may differ.
        traceback.print_exc()
        return None

    class Benchmarks:
        params = (list(jobs),)
        param_names = ("job",)
        timeout = 300

        def setup(self, name: str) -> None:
            self.call = jobs[name].call(jobs[name].make_data())

        def time_job(self, name: str) -> None:
            self.call()

        def peakmem_job(self, name: str) -> None:
            self.call()

    Benchmarks.__name__ = module_name
    return Benchmarks if jobs else None


globals().update({name: _create_benchmark_class(name) for name in list_job_modules()})
