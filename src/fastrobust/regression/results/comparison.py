"""Several fits side by side."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
lazy import pandas as pd

from fastrobust._utils.markup import format_latex, format_markdown
from fastrobust._utils.tables import CellGrid, Report, format_number
from fastrobust.regression.results.fit import Fit

# For each coefficient's name and occurrence, its estimate, standard error and p-value.
type _Coefficients = dict[tuple[str, int], list[float]]


def read_named_fits(fits: Any) -> dict[str, Fit]:
    """A mapping as it is; or one fit or several, named after their methods."""
    if isinstance(fits, Mapping):
        named = {str(name): fit for name, fit in fits.items()}
    else:
        listed = list(fits) if isinstance(fits, Iterable) else [fits]
        names = [type(getattr(fit, "method", fit)).__name__ for fit in listed]
        named = {
            name if names.count(name) == 1 else f"{name} ({k + 1})": fit
            for k, (name, fit) in enumerate(zip(names, listed, strict=True))
        }
    if not named or not all(isinstance(fit, Fit) for fit in named.values()):
        raise TypeError("Expected results of fr.fit, in a list or in a mapping from names.")
    return named


def _collect_coefficients(fit: Fit) -> _Coefficients:
    values = np.full((3, len(fit.coef)), np.nan)
    values[0] = fit.coef
    if not fit.exact_fit:
        with suppress(ValueError):  # the fit has no covariance
            values[1:] = fit.stderr, fit.pvalues
    keys = [(name, fit.names[:index].count(name)) for index, name in enumerate(fit.names)]
    return dict(zip(keys, values.T.tolist(), strict=True))


def _format_estimate(values: list[float] | None) -> str:
    if values is None:
        return ""
    return format_number(values[0]) + ("" if np.isnan(values[1]) else f" ({values[1]:.3g})")


class Comparison(Report):
    r"""The result of `compare`: a string that also exports its table. It holds no rows of data.

    Examples
    --------
    >>> fit = fr.fit("calls ~ year", fr.datasets.load("phones"))
    >>> table = fr.compare({"MM & co": fit})
    >>> print(table.to_latex().splitlines()[2])
     & MM \& co \\
    >>> round(float(table.to_frame().loc["year", ("MM & co", "coef")]), 2)
    0.11
    """

    _coefficients: dict[str, _Coefficients]
    _sections: tuple[CellGrid, CellGrid, CellGrid]  # the header, coefficients and statistics

    def to_frame(self) -> pd.DataFrame:
        """The coefficients by name, with the columns `coef`, `stderr` and `pvalue` for each fit."""
        keys = dict.fromkeys(key for column in self._coefficients.values() for key in column)
        rows = [
            [v for column in self._coefficients.values() for v in column.get(key, [np.nan] * 3)]
            for key in keys
        ]
        columns = pd.MultiIndex.from_product(
            [list(self._coefficients), ["coef", "stderr", "pvalue"]]
        )
        return pd.DataFrame(rows, pd.Index([name for name, _ in keys], name="term"), columns)

    def to_latex(self) -> str:
        """The table as a `tabular` for the booktabs package, with names escaped."""
        return format_latex(*self._sections)

    def to_markdown(self) -> str:
        """The table as a Markdown pipe table, with names escaped."""
        return format_markdown([row for section in self._sections for row in section])


def compare(*fits: Fit | Iterable[Fit] | Mapping[Any, Fit]) -> Comparison:
    """Tabulate the coefficients of several fits, with standard errors in parentheses.

    Parameters
    ----------
    *fits : Fit
        Fits, or one list of them, or one mapping from column headings to fits. Without a mapping,
        each is headed by its method.

    Returns
    -------
    Comparison
        A string, with the methods `to_frame`, `to_latex` and `to_markdown`.

    Examples
    --------
    >>> stars = fr.datasets.load("stars")
    >>> X, y = stars.values()
    >>> table = fr.compare(fr.fit(X, y, method="ls"), fr.fit(X, y))
    >>> table.splitlines()[-1].split()
    ['outliers', '0', '4']
    """
    named = read_named_fits(fits[0] if len(fits) == 1 else fits)
    columns = {name: _collect_coefficients(fit) for name, fit in named.items()}
    keys = dict.fromkeys(key for column in columns.values() for key in column)
    header = [["", *named]]
    coefficients = [
        [key[0], *(_format_estimate(c.get(key)) for c in columns.values())] for key in keys
    ]
    statistics = [
        ["scale", *(format_number(fit.scale) for fit in named.values())],
        ["robust R-squared", *(f"{fit.r_squared:.4f}" for fit in named.values())],
        ["rows", *(str(fit.n) for fit in named.values())],
        ["outliers", *(str(len(fit.outliers)) for fit in named.values())],
    ]
    comparison = Comparison(header + coefficients + statistics)
    comparison._coefficients, comparison._sections = columns, (header, coefficients, statistics)
    return comparison
