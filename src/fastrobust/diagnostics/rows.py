"""The table of `Fit.diagnostics`."""

import numpy as np

from fastrobust import covariance
from fastrobust._utils.tables import Table
from fastrobust._utils.types import Floats
from fastrobust.regression import variance
from fastrobust.regression.data import RegressionData
from fastrobust.regression.methods.ls import LS
from fastrobust.regression.results.fit import Fit

CLASSES = np.array(["regular", "vertical outlier", "good leverage", "bad leverage", "left out"])


def _find_continuous_columns(sample: RegressionData, x: Floats) -> list[int]:
    discrete = set() if sample.encoding is None else sample.encoding.categorical_indices
    columns = []
    for j in range(x.shape[1]):
        ties = np.unique(x[:: 1 + len(x) // 5000, j], return_counts=True)[1]
        is_discrete = j + sample.intercept in discrete
        if not is_discrete and ties.max() <= 0.4 * ties.sum() + 1 and len(ties) > 3:
            columns.append(j)
    return columns


def compute_robust_distances(fit: Fit) -> tuple[Floats, float]:
    """Each active row's MCD distance among the continuous predictors, and the cutoff."""
    sample, rows = fit._sample, fit._sample.get_expanded_row_indices()
    x, distances = sample.x[rows], np.zeros(len(sample.y))
    x = x[:, _find_continuous_columns(sample, x)]
    if x.shape[1] == 0 or len(x) < x.shape[1] + 2:
        return distances[sample.active], np.inf
    for h in None, max(3 * len(x) // 4, x.shape[1] + 1), len(x):  # more rows, if half are coplanar
        scatter = covariance.mcd(x, h=h)
        if not scatter.exact_fit:
            break
    distances[rows] = scatter.distances
    return distances[sample.active], scatter.cutoff


def tabulate_rows(fit: Fit) -> tuple[Table, float]:
    """The table, and the cutoff for its robust distances."""
    sample, active = fit._sample, fit._sample.active
    u, weights = fit._standardised_residuals[active], fit.robust_weights[active]
    distances, cutoff = compute_robust_distances(fit)
    working = fit._working_weights
    with np.errstate(all="ignore"):
        leverage = variance.whiten_design(sample, LS(), working).distances
        robust_hat = variance.whiten_design(
            sample, fit.method, fit.robust_weights * working
        ).distances
        leverage, robust_hat = leverage * working[active], robust_hat * working[active]
        cook = (
            (weights * u / np.maximum(1 - weights * robust_hat, 1e-8)) ** 2 * robust_hat / sample.p
        )
    columns = {
        "standardised_residual": u,
        "robust_weight": weights,
        "leverage": leverage,
        "robust_distance": distances,
        "influence": np.where(weights > 0, cook, 0),
    }
    table = Table(row=np.arange(len(sample.y)), fitted=fit.fitted, residual=fit.residuals)
    table._row_labels = sample.row_labels
    for name, values in columns.items():
        table[name] = np.full(len(sample.y), np.nan)
        table[name][active] = values
    class_codes = np.full(len(sample.y), 4)
    class_codes[active] = 2 * (distances > cutoff)
    class_codes[fit.outliers] += 1
    table["class"] = CLASSES[class_codes]
    return table, cutoff
