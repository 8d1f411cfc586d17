"""Run a Monte Carlo study."""

from collections.abc import Iterable, Mapping
from contextlib import closing
from dataclasses import replace
from typing import Any
lazy from concurrent.futures import Executor

from fastrobust._utils.options import (
    check_count,
    check_flag,
    check_number,
    draw_recorded_seed,
)
from fastrobust._utils.parallel import Schedule, show_progress
from fastrobust._utils.types import Seed
from fastrobust._utils.warnings import RobustWarning, warn
from fastrobust.regression.methods.base import Method
from fastrobust.regression.methods.registry import as_method
from fastrobust.simulation.functions import FunctionProcedure
from fastrobust.simulation.procedures import BatchProcedure, Estimate
from fastrobust.simulation.records import ScenarioRecord, merge_records
from fastrobust.simulation.replicates import BlockCache, get_block_size
from fastrobust.simulation.study import Records, Study, check_same_settings, create_study
from fastrobust.simulation.tasks import (
    Procedure,
    StudyTask,
    TaskSplitter,
    estimate_replicate_seconds,
)
from fastrobust.simulation.truth import read_truths
from fastrobust.simulation.worlds import World, describe_world, read_worlds

MAX_KEPT_BY_DEFAULT = 10**6
MAX_REPLICATES = 10**15


def _read_procedure(procedure: Any) -> Procedure:
    if isinstance(procedure, BatchProcedure):
        return replace(procedure, method=as_method(procedure.method, allow_link=True))
    if callable(procedure) and not isinstance(procedure, type):
        return FunctionProcedure(procedure)
    return Estimate(as_method(procedure, allow_link=True))


def _read_procedures(procedures: Any) -> dict[str, Procedure]:
    if not isinstance(procedures, Mapping):
        is_single = isinstance(procedures, str | Method) or not isinstance(procedures, Iterable)
        listed, procedures = [procedures] if is_single else procedures, {}
        for procedure in listed:
            name = getattr(procedure, "__name__", str(procedure))
            if name in procedures:
                raise ValueError(
                    f"Two procedures have the same name, {name!r}. Pass a mapping from names."
                )
            procedures[name] = procedure
    if not procedures:
        raise ValueError("procedures must not be empty.")
    return {name: _read_procedure(procedure) for name, procedure in procedures.items()}


def _get_replicate_range(n_replicates: int, first_replicate: int, resume: Study | None) -> range:
    """Return the indices of the replicates that remain to be run."""
    check_count("n_replicates", n_replicates, 2, MAX_REPLICATES)
    check_count("first_replicate", first_replicate, 0, MAX_REPLICATES)
    if resume is None:
        return range(first_replicate, first_replicate + n_replicates)
    if not isinstance(resume, Study):
        raise TypeError(f"resume must be a Study; got {type(resume).__name__}.")
    if first_replicate:
        raise ValueError(f"first_replicate={first_replicate} cannot be combined with resume.")
    check_count("With resume, n_replicates", n_replicates, resume.n_replicates, MAX_REPLICATES)
    start = resume.first_replicate
    return range(start + resume.n_replicates, start + n_replicates)


def _run_tasks(
    worlds: list[World],
    procedures: dict[str, Procedure],
    records: list[ScenarioRecord],
    seed: int,
    schedule: Schedule,
) -> None:
    """Fill each scenario's record. All scenarios share one queue, so no worker idles between."""
    indices, level = records[0].indices, records[0].level
    block_sizes = list(map(get_block_size, worlds))
    costs = [estimate_replicate_seconds(world, procedures) for world in worlds]
    seconds = len(indices) * sum(float("inf") if cost is None else cost for cost in costs)
    splitter = TaskSplitter(schedule, indices)
    tasks = (
        StudyTask(index, world, procedures, level, seed, task_indices, cache)
        for index, (world, cache) in enumerate((world, BlockCache()) for world in worlds)
        for task_indices in splitter.split(block_sizes[index], costs[index])
    )
    total = len(indices) * len(worlds)
    with (
        show_progress(schedule.progress, total, "replicate", seconds) as advance,
        closing(schedule._replace(progress=False).run(tasks, total, seconds)) as results,
    ):
        for result in results:
            splitter.record_duration(result)
            index = result.scenario_index
            for segment in result.segments:
                records[index].add_segment(segment, block_sizes[index])
                advance(len(segment.indices))


def _warn_of_exceptions(records: Records) -> None:
    """Warn once for each procedure that raised, with its first traceback."""
    for name in next(iter(records.values())).procedures:
        failures = {scenario: each.procedures[name].failures for scenario, each in records.items()}
        for scenario, first in failures.items():
            if first.count:
                count = sum(each.count for each in failures.values())
                where = "" if scenario is None else f" of scenario {scenario!r}"
                warn(
                    f"Procedure {name!r} raised in {count} replicates, which count as failures. "
                    f"The first was replicate {first.replicate}{where}:\n{first.description}",
                    RobustWarning,
                )
                break


def simulate(
    world: World | Mapping[Any, World],
    procedures: Any,
    *,
    n_replicates: int = 1000,
    truth: Any = None,
    level: float = 0.95,
    keep_values: bool | None = None,
    first_replicate: int = 0,
    resume: Study | None = None,
    rng: Seed = None,
    workers: int | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> Study:
    """Apply procedures to the same draws from a world, and tabulate their performance.

    Replicate i depends only on the world, the seed and i. So a study can be extended, or run in
    parts and merged, with the same result as one run.

    Parameters
    ----------
    world
        A `LinearWorld`; or a function from a generator to one replicate's data, such as a tuple
        (X, y), whose size may vary; or a mapping from scenario names to those, as from `grid`.
    procedures
        A list, or a mapping from names. Each is a method or its name, an `Estimate`, a `WaldTest`
        or a `DropTest`; or a function of one replicate's data that returns numbers, a mapping of
        named numbers, a fit, or an object with a `pvalue`. A function with an unbound parameter
        `rng` is passed the replicate's own generator. Its ValueError or ArithmeticError counts as
        a failure, and the first is reported in a warning.
    n_replicates
        The number of replicates of each scenario, including those of `resume`.
    truth
        The true values, in order or as a mapping from their names. To vary them, pass a mapping
        from scenario names, or a function of the dict of a scenario's `grid` factors. The default
        for a `LinearWorld` is its `coef`.
    level
        The confidence level of the intervals. Tests reject at 1 − level.
    keep_values
        Whether to keep each replicate's values. By default they are kept up to a million
        replicates; beyond that, memory does not grow.
    first_replicate
        The index of the first replicate, for a part that `Study.merge` will join to others.
    resume
        An earlier study of the same worlds and procedures, to be extended to `n_replicates`. Its
        seed is used, and its replicates are not run again.
    rng, workers, executor, progress
        As for `bootstrap`. `executor` may also be a Dask `Client`.

    Returns
    -------
    Study

    References
    ----------
    Morris, White and Crowther (2019). Using simulation studies to evaluate statistical methods.
    Statistics in Medicine 38, 2074-2102.

    Examples
    --------
    >>> world = fr.simulation.LinearWorld(n=100, errors="t3")
    >>> study = fr.simulate(world, ["ls", "huber"], n_replicates=400, rng=0)
    >>> study = fr.simulate(world, ["ls", "huber"], n_replicates=1000, resume=study)
    >>> study.values["huber"].shape, bool(study.estimates["efficiency"][3] > 1.5)
    ((1000, 2), True)
    """
    indices = _get_replicate_range(n_replicates, first_replicate, resume)
    check_number("level", level, 0, 1)
    if keep_values is not None:
        check_flag("keep_values", keep_values)
    schedule = Schedule(workers, executor, progress).checked()
    worlds, named = read_worlds(world), _read_procedures(procedures)
    truths = read_truths(truth, worlds)
    seed, rng = draw_recorded_seed(resume.seed if resume is not None and rng is None else rng)
    settings = {
        "seed": seed,
        "level": level,
        "worlds": {name: describe_world(each) for name, each in worlds.items()},
        "procedures": [
            (name, repr(each) if isinstance(each, BatchProcedure) else "function")
            for name, each in named.items()
        ],
        "truth": repr(truths),
    }
    keep = n_replicates <= MAX_KEPT_BY_DEFAULT if keep_values is None else keep_values
    if resume is not None:
        check_same_settings(resume._settings, settings)
        if keep_values and not resume.values:
            raise ValueError("keep_values=True requires that the study in resume kept its values.")
    records = {
        name: ScenarioRecord(named, each, level, indices, keep)
        for name, each in zip(worlds, truths, strict=True)
    }
    if indices:
        _run_tasks(list(worlds.values()), named, list(records.values()), seed, schedule)
    if resume is not None:
        records = {name: merge_records([resume._records[name], records[name]]) for name in records}
    study = create_study(records, rng, settings)
    _warn_of_exceptions(records)
    return study
