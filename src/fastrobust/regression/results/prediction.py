"""Intervals for predictions, from p × p summaries of a fit that hold no row of its data."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from fastrobust._utils.types import Floats
from fastrobust.regression.results.estimates import compute_t_quantile
from fastrobust.regression.variance import (
    UNSCALED,
    CovarianceOption,
    compute_row_norms,
    resolve_kind,
)

if TYPE_CHECKING:
    from fastrobust.regression.results.fit import Fit


@dataclass(frozen=True, eq=False)
class PredictionUncertainty:
    factor: Floats  # F, where F @ F.T is the covariance of the coefficients
    basis: Floats | None  # maps a row to p uncorrelated contrasts; None if all have the same df
    df: Floats  # of those contrasts
    scale: float
    scale_df: int | None  # None if a prediction interval has the df of the fitted value

    def compute_df(self, design: Floats) -> Floats:
        """Satterthwaite's rule, over p uncorrelated contrasts that have their exact df.

        The exact df of each prediction would take a pass over all the rows.
        """
        if self.basis is None:
            return self.df
        coordinates = design @ self.basis
        fractions = (coordinates / (compute_row_norms(coordinates)[:, None] + 1e-300)) ** 2
        inverse_df = np.nan_to_num(1 / self.df)
        typical = np.median(inverse_df[inverse_df > 0]) if inverse_df.any() else 1.0
        own = fractions**2 @ inverse_df + (1 - (fractions**2).sum(axis=1)) * typical
        return np.where(fractions @ np.isnan(self.df) > 0.1, np.nan, 1 / np.maximum(own, 1e-300))

    @np.errstate(divide="ignore", invalid="ignore")
    def pool_df(self, df: Floats, error: Floats, total_error: Floats) -> Floats:
        """The df of a new row's `total_error`, given the `df` of the fitted value's `error`."""
        if self.scale_df is None:
            return df
        fraction = np.nan_to_num((error / total_error) ** 2)
        return 1 / np.maximum(fraction**2 / df, 1 / self.scale_df)

    def compute_margins(
        self, design: Floats, level: float, row_scales: Floats | float | None
    ) -> Floats:
        """Half-widths for the fitted values, or for new responses with errors of `row_scales`."""
        error, df = compute_row_norms(design @ self.factor), self.compute_df(design)
        with np.errstate(invalid="ignore"):
            if row_scales is not None:
                total = np.hypot(error, self.scale * row_scales)
                df, error = self.pool_df(df, error, total), total
            return compute_t_quantile(df, level) * error


def estimate_uncertainty(fit: Fit, cov: CovarianceOption | None = None) -> PredictionUncertainty:
    kind = resolve_kind(cov, fit._sample)
    covariance = fit._get_covariance(kind)
    basis, df = None, covariance.df[:1]
    if not fit.exact_fit and (kind.has_varying_df or kind.is_clustered):
        basis = fit._get_covariance_factor(UNSCALED)
        norms = compute_row_norms(basis)
        df = fit._compute_contrast_df(np.linalg.inv(basis / norms[:, None]) / norms, cov)
    scale_df = fit.df_residual if kind.has_varying_df else None
    return PredictionUncertainty(fit._get_covariance_factor(kind), basis, df, fit.scale, scale_df)
