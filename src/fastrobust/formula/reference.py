"""The data values at which marginal means are evaluated."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fastrobust._utils.types import Floats
from fastrobust.formula.factors import Columns, Factor
from fastrobust.formula.transforms import Categorical

# In 10%-90% ranges from the median. A covariate beyond it, such as a missing-value code, is left
# out of the mean.
GROSS_OUTLIER_CUTOFF = 20


class ReferenceValues(NamedTuple):
    centres: dict[str, Any]  # of each data column: the mean of numbers, or else one of its values
    level_values: dict[str, dict[str, Any]]  # for each factor and column, a value giving each level


def _compute_centre(column: pd.Series, fractions: Floats) -> Any:
    """`fractions` is each row's fraction of the total frequency."""
    if column.dtype.kind not in "fiubmM":
        return column.iloc[fractions.argmax()]
    if column.dtype.kind in "mM":
        return column[fractions > 0].mean()
    values = column.to_numpy(float, na_value=np.nan)
    is_used = (fractions > 0) & np.isfinite(values)
    if not is_used.any():
        return np.nan
    if not is_used.all():
        values, fractions = values[is_used], fractions[is_used]
    ordered = np.sort(values[:: 1 + len(values) // 5000])
    low, median, high = (ordered[int(q * (len(ordered) - 1) + 0.5)] for q in (0.1, 0.5, 0.9))
    with np.errstate(all="ignore"):
        radius = GROSS_OUTLIER_CUTOFF * (high - low)
        if 0 < radius < max(values.max() - median, median - values.min()):
            fractions = fractions * (np.abs(values - median) <= radius)
        return float(fractions @ values / fractions.sum())


def find_reference_values(
    columns: Columns, factors: Mapping[str, Factor], values: Mapping[str, Any], counts: Floats
) -> ReferenceValues:
    """`values` holds the value of each factor, and `counts` the frequency of each row."""
    names = dict.fromkeys(name for factor in factors.values() for name in factor.columns)
    level_values = {}
    for key, value in values.items():
        if isinstance(value, Categorical):
            rows = np.flatnonzero(counts > 0)
            codes = pd.Series(value.labels.codes[rows], rows, copy=False).drop_duplicates()
            levels = value.labels.categories[codes].tolist()
            level_values[key] = {
                name: dict(zip(levels, columns[name].iloc[codes.index].tolist(), strict=True))
                for name in factors[key].columns
            }
    with np.errstate(all="ignore"):  # invalid frequencies are reported later
        fractions = counts / counts.sum()
    centres = {name: _compute_centre(columns[name], fractions) for name in names}
    return ReferenceValues(centres, level_values)
