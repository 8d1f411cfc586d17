"""The data of a fit with absorbed factors."""

from typing import Any, NamedTuple

from fastrobust._utils.arrays import column_names
from fastrobust._utils.row_options import Labels
from fastrobust._utils.types import Indices
from fastrobust.regression.data import RegressionData


class Factor(NamedTuple):
    name: str
    codes: Indices  # each row's index in `levels`; -1 only in rows dropped as missing
    levels: Any
    is_column: bool = False  # whether `name` is that of a column of the formula's data


def name_factors(absorb: Any, columns: list[Labels]) -> tuple[Factor, ...]:
    """`columns` were read from the argument `absorb`. Those without a name are numbered."""
    is_list = isinstance(absorb, list | tuple) and len(absorb) == len(columns)
    items = absorb if is_list else [absorb] * len(columns)
    names = [item if isinstance(item, str) else getattr(item, "name", None) for item in items]
    if len(getattr(absorb, "shape", ())) == 2:
        names = list(column_names(absorb) or [None] * len(columns))
    labels = [f"factor{j + 1}" if name is None else str(name) for j, name in enumerate(names)]
    if len(set(labels)) < len(labels):
        raise ValueError(f"The columns of absorb must have distinct names; got {labels}.")
    return tuple(
        Factor(label, *column, is_column=isinstance(item, str))
        for label, column, item in zip(labels, columns, items, strict=True)
    )


class AbsorbedData(RegressionData):
    """A view of `data` that refuses to give its predictors.

    They are not the whole design, so a driver that read them would ignore the factors. This one
    guard makes every such driver refuse.
    """

    def __init__(self, data: RegressionData, factors: tuple[Factor, ...], rank: int) -> None:
        self.data, self.factors, self.rank = data, factors, rank

    def __getattr__(self, name: str) -> Any:
        if name == "x":
            raise ValueError(
                "This call does not support a fit with absorb=. Its own summary, conf_int, "
                "predict, diagnostics and plot do, and so do fr.wald_test, fr.anova(fit) and "
                "fr.compare. For any other, put the factors in a formula instead."
            )
        return getattr(self.data, name)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.data, self.factors, self.rank)

    def __repr__(self) -> str:
        return f"AbsorbedData({self.data!r}, {self.factors!r}, {self.rank})"

    @property
    def p(self) -> int:
        return self.data.p

    @property
    def names(self) -> tuple[str, ...]:
        return self.data.names
