"""The robustly standardised design and response that the kernels solve on."""

from dataclasses import dataclass
from typing import Any

import numpy as np
lazy from scipy.sparse import csc_array

from fastrobust._kernels.bindings.penalty import create_dense_design, measure_columns
from fastrobust._utils.types import Floats
from fastrobust.regression.data import RegressionData

MAX_MAGNITUDE = 1e100  # in robust scales, so that sums of squares cannot overflow
FEATURE_BOUND = 10
PRINCIPAL_COMPONENT_COUNT = 3
MAX_RAW_FEATURES = 30


@dataclass(frozen=True, kw_only=True)
class StandardisedData:
    """Column j of `design` is (x_j − centres[j]) / units[j], times each row's relative √weight.

    The intercept, if any, is column 0. The penalty applies to `factors` times the coefficients.
    """

    design: Any
    y: Floats
    counts: Floats | None
    total: float
    intercept: bool
    factors: Floats
    centres: Floats
    units: Floats
    y_centre: float
    y_unit: float
    weight_unit: float  # √weight over relative √weight

    @property
    def residual_unit(self) -> float:
        return self.y_unit * self.weight_unit

    def restore_coef(self, coef: Floats) -> Floats:
        """Convert coefficients, on the last axis, to the caller's units."""
        restored = coef * self.y_unit / self.units + 0.0
        if self.intercept:
            restored[..., 0] += self.y_centre - restored @ self.centres
        return restored

    def compute_mean(self, values: Floats) -> float:
        return float((values.sum() if self.counts is None else values @ self.counts) / self.total)


def _copy_dense(x: Floats, intercept: bool) -> Floats:
    design = create_dense_design(len(x), x.shape[1] + intercept)
    design[:, :intercept] = 1
    row_step = max(64, 2**15 // x.shape[1]) if x.flags.c_contiguous else len(x)
    for first in range(0, len(x), row_step):  # a transposition in blocks stays in the cache
        design[first : first + row_step, intercept:] = x[first : first + row_step]
    return design


def _copy_sparse(x: Any, intercept: bool) -> Any:
    n, k = x.shape
    size = n * intercept
    design = csc_array((n, k + intercept))
    design.data = np.concatenate([np.ones(size), x.data])
    design.indices = np.concatenate([np.arange(size), x.indices], dtype=np.intp)
    design.indptr = np.concatenate([[0] * intercept, x.indptr + np.intp(size)]).astype(np.intp)
    return design


def _transform(values: Floats, centres: Any, units: Any, sqrt_weights: Floats | None) -> None:
    with np.errstate(over="ignore"):
        values -= centres
        values /= units
        if sqrt_weights is not None:
            values *= sqrt_weights
    np.clip(values, -MAX_MAGNITUDE, MAX_MAGNITUDE, out=values)


def standardise(
    rows: RegressionData, scales_penalty: bool, *, resists_x: bool, resists_y: bool
) -> StandardisedData:
    """Every row must have weight. Extreme values are clipped only if the method resists them."""
    intercept, is_dense = rows.intercept, isinstance(rows.x, np.ndarray)
    design: Any = (_copy_dense if is_dense else _copy_sparse)(rows.x, intercept)
    y = _copy_dense(rows.y[:, None], False)
    centres, units = measure_columns(design, rows.counts, intercept)
    y_centre, y_unit = map(float, measure_columns(y, rows.counts, intercept)[:, 0])
    centres[:intercept], units[units == 0], y_unit = 0, 1, y_unit or 1.0
    if not resists_y:
        y_unit = max(y_unit, 1e10 * (float(np.abs(rows.y).max()) / MAX_MAGNITUDE))
    if not np.isfinite(spreads := np.append(units, y_unit)).all():
        name = (*rows.names, "y")[np.argmin(np.isfinite(spreads))]
        raise ValueError(f"The range of column {name!r} overflows float64. Rescale it.")

    sqrt_weights, weight_unit = None, 1.0
    if rows.weights is not None:
        weight_unit = float(np.sqrt(np.median(rows.weights)))
        sqrt_weights = np.sqrt(rows.weights) / weight_unit
    _transform(y[:, 0], y_centre, y_unit, sqrt_weights)
    if is_dense:
        values = design
        _transform(values, centres, units, None if sqrt_weights is None else sqrt_weights[:, None])
    else:
        values, sizes = design.data, np.diff(design.indptr)
        centres[sizes < len(y)] = 0  # centring would fill the implicit zeros
        entry_weights = None if sqrt_weights is None else sqrt_weights[design.indices]
        _transform(values, centres.repeat(sizes), units.repeat(sizes), entry_weights)
    if not resists_x and values.size and max(values.max(), -values.min()) == MAX_MAGNITUDE:
        raise ValueError(
            f"X has a value over {MAX_MAGNITUDE:g} robust scales from its column's median. Correct "
            'it, or use method="mm" or "lts", which resist bad leverage points.'
        )
    factors = np.ones(len(units)) if scales_penalty else 1 / units
    factors[:intercept] = 0
    return StandardisedData(
        design=design, y=y[:, 0], counts=rows.counts, total=float(rows.active_counts.sum()),
        intercept=intercept, factors=factors, centres=centres, units=units, y_centre=y_centre,
        y_unit=y_unit, weight_unit=weight_unit,
    )  # fmt: skip


def compute_search_features(data: StandardisedData) -> Floats:
    """A few columns in which outlying rows stand out, from which the search derives its starts.

    They are the row's index over n, its largest and its root mean square entry, the columns or
    (if they are many) approximate leading principal components, and the response.
    """
    x = np.clip(data.design[:, data.intercept :], -FEATURE_BOUND, FEATURE_BOUND)
    n, k = x.shape
    components = x
    if k > max(PRINCIPAL_COMPONENT_COUNT, min(MAX_RAW_FEATURES, n // 5)):
        basis = np.random.default_rng(0).normal(size=(k, PRINCIPAL_COMPONENT_COUNT))
        for _ in range(4):
            basis = np.linalg.qr(x.T @ (x @ basis)).Q
        components = x @ basis
    row_maxima, row_norms = np.abs(x).max(axis=1), np.sqrt(np.einsum("ij,ij->i", x, x) / k)
    features = np.column_stack([np.arange(n) / n, row_maxima, row_norms, components, data.y])
    return _copy_dense(features, False)
