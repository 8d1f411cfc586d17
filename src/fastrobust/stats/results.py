"""Results of tests, which print as short reports."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fastrobust._utils.tables import MIN_PVALUE, Report, Table, format_pvalue
from fastrobust._utils.types import Seed


def format_estimate(estimate: float, interval: tuple[float, float], level: float) -> str:
    if np.isnan(interval[0]):
        return f"estimate = {estimate:.5g}"
    return (
        f"estimate = {estimate:.5g}, {100 * level:g}% interval "
        f"[{interval[0]:.5g}, {interval[1]:.5g}]"
    )


@dataclass(frozen=True, repr=False)
class SampleTest:
    """The fields and the report that tests of one parameter share."""

    estimate: float
    interval: tuple[float, float]
    pvalue: float
    statistic: float = np.nan
    df: float = np.nan
    stderr: float = np.nan
    seed: Seed = None
    level: float = field(default=0.95, kw_only=True)
    method: str = field(default="", kw_only=True)
    hypothesis: str = field(default="", kw_only=True)

    def _create_report(self) -> Report:
        values = {"statistic": self.statistic, "df": self.df}
        details = [f"{name} = {value:.5g}" for name, value in values.items() if not np.isnan(value)]
        pvalue = format_pvalue(self.pvalue)
        lines = [
            self.method,
            f"Null hypothesis: {self.hypothesis}",
            format_estimate(self.estimate, self.interval, self.level),
            ", ".join([*details, f"p {pvalue}" if self.pvalue < MIN_PVALUE else f"p = {pvalue}"]),
        ]
        return Report("\n".join(lines))

    def __repr__(self) -> str:
        return self._create_report()

    def _repr_html_(self) -> str:
        return self._create_report()._repr_html_()


def create_table[T: Table](table_class: type[T], title: str, columns: dict[str, Any]) -> T:
    table = table_class({name: np.asarray(values) for name, values in columns.items()})
    table.title = title
    return table
