"""Reports that print as text, and show as HTML in a notebook."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import Any, Self

import numpy as np
lazy import pandas as pd

type CellGrid = Sequence[Sequence[str]]

MAX_PRINTED_ROWS = 60
MIN_PVALUE = 1e-300  # a smaller one may have underflowed
_INTEGER_PART = re.compile(r"[-<]?(\d+|inf|nan)(?=$|[.e ])")


def format_number(value: float) -> str:
    return f"{value:.6g}"


def format_pvalue(pvalue: float, digits: int = 4) -> str:
    return f"<{MIN_PVALUE}" if pvalue < MIN_PVALUE else f"{pvalue:.{digits}g}"


def format_list(items: Sequence[Any], most: int = 20) -> str:
    shown = ", ".join(map(str, items[:most]))
    return shown if len(items) <= most else f"{shown}, and {len(items) - most} more"


def escape_controls(text: str) -> str:
    """Write line breaks, tabs and other control characters as Python's escapes."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]", lambda match: repr(match[0])[1:-1], text)


def _measure_width(text: str) -> int:
    """The number of terminal columns that `text` occupies."""
    if text.isascii():
        return len(text)
    visible = (c for c in text if unicodedata.category(c) not in ("Mn", "Me", "Cf"))
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in visible)


def _align_decimals(cells: Sequence[str]) -> Sequence[str]:
    """Pad numbers on the right, so that their decimal points line up when right-justified."""
    matches = {cell: _INTEGER_PART.match(cell) for cell in cells if cell}
    lengths = {cell: len(cell) - match.end() for cell, match in matches.items() if match}
    if len(lengths) < len(matches):
        return cells
    longest = max(lengths.values(), default=0)
    return [cell + " " * (longest - lengths.get(cell, 0)) for cell in cells]


def _format_text_table(rows: CellGrid) -> str:
    columns = []
    for index, (header, *body) in enumerate(zip(*rows, strict=True)):
        cells = list(map(escape_controls, [header, *(_align_decimals(body) if index else body)]))
        widths = list(map(_measure_width, cells))
        column_width = max(widths)
        pairs = zip(cells, (" " * (column_width - width) for width in widths), strict=True)
        columns.append([padding + cell if index else cell + padding for cell, padding in pairs])
    return "\n".join("  ".join(cells).rstrip() for cells in zip(*columns, strict=True))


def _format_html_table(rows: CellGrid) -> str:
    def format_row(tag: str, cells: Iterable[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    body = "".join(format_row("td", row) for row in rows[1:])
    return f"<table><thead>{format_row('th', rows[0])}</thead><tbody>{body}</tbody></table>"


def _format_html_paragraph(text: str) -> str:
    return "<p>" + escape(text).replace("\n", "<br>") + "</p>"


class Report(str):
    """Text made of paragraphs and tables. A table is a list of rows, the first its header."""

    _blocks: tuple[str | CellGrid, ...]

    def __new__(cls, *blocks: str | CellGrid) -> Self:
        parts = (b if isinstance(b, str) else _format_text_table(b) for b in blocks)
        report = super().__new__(cls, "\n\n".join(parts))
        report._blocks = blocks
        return report

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        parts = (
            _format_html_paragraph(block) if isinstance(block, str) else _format_html_table(block)
            for block in self._blocks
        )
        # The classes keep a notebook from reading dollar signs in names as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _format_cell(value: Any, column: str) -> str:
    if not isinstance(value, float):
        return str(value)
    return format_pvalue(value) if column == "pvalue" else f"{value:.4g}"


class Table(dict[str, Any]):
    """Named columns of equal length. `pandas.DataFrame(table)` and Polars take it as it is.

    Attributes
    ----------
    title : str
        A statement of the method, which is printed above the table. It may be empty.

    Examples
    --------
    >>> fr.Table(site=["a", "b"], rate=[0.25, 12.5])
    site   rate
    a      0.25
    b     12.5
    """

    title = ""
    _row_labels: Any = None

    @classmethod
    def from_rows(cls, rows: Sequence[Mapping[str, Any]]) -> Self:
        """Build a table from one mapping for each row.

        Parameters
        ----------
        rows : sequence of mapping
            All with the same keys, which become the column names.

        Returns
        -------
        Table
        """
        return cls(
            {name: np.array([row[name] for row in rows]) for name in (rows[0] if rows else ())}
        )

    def to_pandas(self) -> pd.DataFrame:
        """The table as a pandas DataFrame. A table of a fit's rows has the index of its data."""
        return pd.DataFrame(dict(self), index=self._row_labels)

    def cells(self, most: int | None = None) -> CellGrid:
        """The header and the first rows, as text.

        Parameters
        ----------
        most : int, optional
            The maximum number of rows; by default, all.

        Returns
        -------
        list of tuple of str
        """
        columns = (
            [name, *(_format_cell(value, name) for value in values[:most])]
            for name, values in self.items()
        )
        return list(zip(*columns, strict=True))

    def _create_report(self) -> Report:
        hidden_count = len(next(iter(self.values()), ())) - MAX_PRINTED_ROWS
        footer = f"... and {hidden_count} more rows" if hidden_count > 0 else ""
        return Report(*filter(None, [self.title, self.cells(MAX_PRINTED_ROWS), footer]))

    def __repr__(self) -> str:
        return self._create_report()

    def _repr_html_(self) -> str:
        return self._create_report()._repr_html_()
