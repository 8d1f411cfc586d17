"""The result of a Monte Carlo study."""

import itertools
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
lazy import pandas as pd

from fastrobust._utils.frozen import freeze
from fastrobust._utils.options import check_choice
from fastrobust._utils.tables import Report, Table
from fastrobust._utils.types import Floats, Seed
from fastrobust.simulation import tallies
from fastrobust.simulation.records import ScenarioRecord, merge_records
from fastrobust.simulation.worlds import get_factors

_RESULT_COLUMNS = frozenset(
    ["scenario", "procedure", "replicate", "term", "value", "statistic", "measure", "n_failed"]
    + ["mean", "sd"]
    + [
        f"{name}{end}"
        for name in ("bias", "rmse", "efficiency", "coverage", "rate")
        for end in ("", "_se")
    ]
)
# By scenario name, which is None in a study of one world.
type Records = dict[Any, ScenarioRecord]


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """The long-run results of a simulation. Each `_se` column is a Monte Carlo standard error.

    Attributes
    ----------
    estimates
        Bias, RMSE, efficiency and coverage, with a row for each scenario, procedure and term, and
        a column for each factor of a `grid`. Efficiency is the mean squared error of the first
        estimating procedure over that of this one.
    tests
        How often each test rejected: its size or its power, where the truth says which.
    values, statistics
        Each replicate's estimates or p-values, and test statistics, by procedure; or, for several
        scenarios, by (scenario, procedure). NaN marks a failure. Empty if values were not kept.
    n_replicates, first_replicate
        The study holds the replicates from `first_replicate`, and there are `n_replicates`.
    seed
        Pass it as `rng` to draw the same data again.

    Examples
    --------
    >>> from fastrobust.simulation import LinearWorld, grid
    >>> study = fr.simulate(grid(LinearWorld(n=20), n=[20, 80]), "ls", rng=0)
    >>> study.to_frame().query("term == 'x1'")[["n", "rmse"]].round(1).to_numpy().tolist()
    [[20.0, 0.2], [80.0, 0.1]]
    """

    estimates: Table
    tests: Table
    values: dict[Any, Floats]
    statistics: dict[Any, Floats]
    n_replicates: int
    seed: Seed
    first_replicate: int
    _records: Records
    _settings: dict[str, Any]  # what two studies must share to be merged

    def summary(self) -> Report:
        """Return both tables as a printable report."""
        factors = _create_labels(self._records)[0].keys() - {"scenario"}
        tables = (
            Table({name: column for name, column in table.items() if name not in factors}).cells()
            for table in (self.estimates, self.tests)
            if table
        )
        return Report(f"{self.n_replicates} replicates", *tables)

    def __repr__(self) -> str:
        return self.summary()

    def to_frame(
        self, table: Literal["estimates", "tests", "replicates"] | None = None
    ) -> pd.DataFrame:
        """Return a tidy pandas DataFrame, with a column for each factor of a `grid`.

        Parameters
        ----------
        table
            "estimates" or "tests"; by default the estimates, if there are any. "replicates" has
            a row for each scenario, procedure, replicate and term, with its `value`, which for a
            test is the p-value, and its `statistic`.

        Returns
        -------
        pandas.DataFrame
        """
        table = ("estimates" if self.estimates else "tests") if table is None else table
        check_choice("table", table, ("estimates", "tests", "replicates"))
        if table != "replicates":
            return getattr(self, table).to_pandas()
        if not self.values:
            raise ValueError('table="replicates" requires a study run with keep_values=True.')
        frames = []
        for label, record in zip(
            _create_labels(self._records), self._records.values(), strict=True
        ):
            for name, result in record.procedures.items():
                assert result.schema is not None
                terms = (
                    ("pvalue",) if result.schema.is_test else tallies.get_term_names(result.schema)
                )
                columns = {
                    "procedure": name,
                    "replicate": np.repeat(record.indices, len(terms)),
                    "term": np.tile(terms, self.n_replicates),
                    "value": result.arrays["values"].ravel(),
                    "statistic": result.arrays.get("statistics", np.nan),
                }
                frames.append(pd.DataFrame(label | columns))
        return pd.concat(frames, ignore_index=True)

    def merge(self, *others: Study) -> Study:
        """Combine studies of consecutive ranges of replicates, given in any order.

        They must have the same seed, worlds, procedures, truth and level. The result equals one
        study of the whole range, to rounding.

        Parameters
        ----------
        *others : Study
            The studies to combine with this one.

        Returns
        -------
        Study

        Examples
        --------
        >>> world = fr.simulation.LinearWorld(n=20)
        >>> first, second = (
        ...     fr.simulate(world, "huber", n_replicates=50, first_replicate=start, rng=0)
        ...     for start in (0, 50)
        ... )
        >>> first.merge(second).n_replicates
        100
        """
        for other in others:
            if not isinstance(other, Study):
                raise TypeError(f"merge takes Study objects; got {type(other).__name__}.")
            check_same_settings(self._settings, other._settings)
        studies = sorted([self, *others], key=lambda study: study.first_replicate)
        for earlier, later in itertools.pairwise(studies):
            expected = earlier.first_replicate + earlier.n_replicates
            if later.first_replicate != expected:
                raise ValueError(
                    "Merged studies must hold consecutive replicates; expected "
                    f"first_replicate={expected}, got {later.first_replicate}."
                )
        records = {
            scenario: merge_records([study._records[scenario] for study in studies])
            for scenario in self._records
        }
        return create_study(records, self.seed, self._settings)


def check_same_settings(first: dict[str, Any], second: dict[str, Any]) -> None:
    for name, value in first.items():
        if value != second[name]:
            raise ValueError(
                f"The parts of a study must have the same {name}; got {value} and {second[name]}."
            )


def _create_labels(records: Records) -> list[tallies.TableRow]:
    """Return each scenario's name and factor levels, as columns."""
    if list(records) == [None]:
        return [{}]
    names = dict.fromkeys(name for scenario in records for name in get_factors(scenario))
    labels = []
    for scenario in records:
        levels = getattr(scenario, "labels", {})
        labels.append(
            {"scenario": str(scenario) if isinstance(scenario, str) else scenario}
            | {
                f"{name}_factor" if name in _RESULT_COLUMNS else name: levels.get(name)
                for name in names
            }
        )
    return labels


def _create_rows(
    record: ScenarioRecord, label: tallies.TableRow
) -> tuple[list[tallies.TableRow], list[tallies.TableRow]]:
    """Return one scenario's rows of `estimates` and of `tests`."""
    estimates, tests, reference = [], [], None
    for name, result in record.procedures.items():
        if result.schema is None:
            cause = result.failures.description or "No replicate has more rows than coefficients."
            where = f" of scenario {label['scenario']!r}" if label else ""
            raise ValueError(f"Procedure {name!r} failed in every replicate{where}.\n{cause}")
        truth = record.truth.get_values(result.schema)
        prefix = label | {"procedure": name}
        suffix = {"n_failed": len(record.indices) - int(result.sums["n"])}
        if result.schema.is_test:
            tests.append(prefix | tallies.create_test_row(result.sums, truth) | suffix)
        else:
            reference = name if reference is None else reference
            names = tallies.get_term_names(result.schema)
            rows = tallies.create_estimate_rows(result.sums, truth, names, reference)
            estimates += [prefix | row | suffix for row in rows]
    return estimates, tests


def create_study(records: Records, seed: Seed, settings: dict[str, Any]) -> Study:
    with np.errstate(all="ignore"):
        rows = list(map(_create_rows, records.values(), _create_labels(records), strict=True))
    estimates, tests = (
        Table.from_rows(list(itertools.chain(*parts))) for parts in zip(*rows, strict=True)
    )
    values, statistics = (
        {
            name if list(records) == [None] else (scenario, name): freeze(result.arrays[field])
            for scenario, record in records.items()
            for name, result in record.procedures.items()
            if field in result.arrays
        }
        for field in ("values", "statistics")
    )
    indices = next(iter(records.values())).indices
    return Study(
        estimates, tests, values, statistics, len(indices), seed, indices.start, records, settings
    )
