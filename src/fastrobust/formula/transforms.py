"""The built-in functions of a formula."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from formulaic.transforms import TRANSFORMS, stateful_transform

from fastrobust._utils.arrays import MAX_COLUMNS
from fastrobust._utils.text_levels import check_levels
from fastrobust._utils.types import Mask

R_EQUIVALENTS = {
    "ns": 'cr(x, df=4, constraints="center")', "relevel": 'C(x, Treatment("level"))',
    "ifelse": "np.where(test, yes, no)", "cut": "pd.cut(x, breaks)", "c": "a list, [1, 2]",
    "TRUE": "True", "FALSE": "False", "offset": "the option offset=",
}  # fmt: skip


class Categorical(NamedTuple):
    """The labels of a factor, and the arguments of C(). They are None for undeclared text."""

    labels: Any
    options: dict[str, Any] | None = None

    def find_levels(self, name: str, is_missing: Mask) -> tuple[Any, ...]:
        """Those that C() lists, or else those of the complete rows."""
        if self.options and self.options.get("levels") is not None:
            return tuple(pd.Index(self.options["levels"]).tolist())
        codes, categories = self.labels.codes[~is_missing], self.labels.categories
        levels = categories[np.bincount(codes, minlength=len(categories)) > 0].tolist()
        check_levels(name, levels, self.labels, len(codes), self.options is not None)
        return tuple(levels)


def _declare_factor(data: Any, contrasts: Any = None, **options: Any) -> Categorical:
    """Defer formulaic's C() until the incomplete rows, and so the unused levels, are known."""
    return Categorical(data, {"contrasts": contrasts, **options})


def _skip_missing(transform: Callable[..., Any], has_basis: bool) -> Any:
    """Let a stateful transform learn from the rows that have a value."""

    def apply_transform(data: Any, *args: Any, _state: Any = None, **options: Any) -> Any:
        sizes = [*args[:1], options.get("df"), options.get("degree")] if has_basis else []
        if (size := max(filter(None, sizes), default=0)) > MAX_COLUMNS:
            raise ValueError(f"the basis has {size} columns; the maximum is {MAX_COLUMNS}")
        numbers = np.asarray(data, float)
        if np.isinf(numbers).any():
            raise ValueError("its argument has an infinite value")
        is_missing = np.isnan(numbers).reshape(len(numbers), -1).any(axis=1)
        if is_missing.any() and not _state:
            transform(numbers[~is_missing], *args, _state=_state, **options)
        result = transform(numbers, *args, _state=_state, **options)
        for column in result.values() if isinstance(result, dict) else ():
            column[is_missing] = np.nan
        return result

    return stateful_transform(apply_transform)


FUNCTIONS = TRANSFORMS | {
    "C": _declare_factor,
    "factor": _declare_factor,
    "sqrt": np.sqrt,
    "exp10": partial(np.power, 10.0),  # formulaic's is x**10
    **{name: _skip_missing(TRANSFORMS[name], False) for name in ("center", "scale", "standardize")},
    **{name: _skip_missing(TRANSFORMS[name], True) for name in ("bs", "cc", "cr", "cs", "poly")},
}
