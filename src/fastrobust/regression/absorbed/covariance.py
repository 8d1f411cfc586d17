"""The covariance of the slopes of a fit with absorbed factors.

It is the slopes' block of what _kernels/regression/standard_errors.pyx gives for indicator
columns. The scores and the degrees of freedom come from the same kernels. The sandwich is formed
from the partialled-out predictors, since that of the whole design would be quadratic in the levels.
"""

import math
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np

from fastrobust._kernels.bindings import absorb as kernels
from fastrobust._kernels.design.model import EstimatorKind
from fastrobust._kernels.inference.request import CovarianceKind
from fastrobust._utils.frozen import freeze
from fastrobust._utils.types import Floats
from fastrobust.regression.absorbed.basis import PartialBasis
from fastrobust.regression.absorbed.clusters import ClusterHat
from fastrobust.regression.absorbed.design import NormalEquations
from fastrobust.regression.absorbed.loading import Problem
from fastrobust.regression.absorbed.small_levels import SmallLevels
from fastrobust.regression.results.fit import Fit
from fastrobust.regression.variance import Kind, compute_row_norms, list_clusterings

if TYPE_CHECKING:
    from fastrobust._kernels.bindings.absorb import Scores

_UNWEIGHTED_KINDS = CovarianceKind.HUBER_CORRECTED, CovarianceKind.PLAIN
MAX_NESTED_FRACTION = 0.1


class Inference:
    """Matrices of the meat are in the coordinates that whiten the bread."""

    def __init__(self, fit: Fit, problem: Problem) -> None:
        self.fit, self.problem, self.design = fit, problem, problem.design
        self.robust_weights = fit.robust_weights[problem.rows]
        self.df_residual = self.design.total - self.design.rank

    def create_basis(self, weights: Floats | None) -> PartialBasis:
        return PartialBasis(self.design, weights)

    def _create_bread(
        self, basis: PartialBasis, scores: Scores, levels: SmallLevels | None, is_regularised: bool
    ) -> PartialBasis:
        """The basis under the slopes of psi, regularised as in inference/sandwich.pyx."""
        counts, slopes = self.design.counts, scores.slopes
        if basis.weights is None and (slopes == 1).all():
            return basis
        mean_slope = float(counts @ slopes / basis.equations.weights.sum())
        pooled = mean_slope * (1 if basis.weights is None else basis.weights)
        if levels is not None:
            slopes = levels.pool_slopes(slopes * counts, mean_slope) / counts
        for _ in range(50 if is_regularised and mean_slope > 0 else 0):
            if NormalEquations(self.design, counts * (slopes - 0.05 * pooled)).nullity == 0:
                break
            slopes = 0.9 * slopes + 0.1 * pooled
        return self.create_basis(slopes)

    def _wrap_columns(self, basis: PartialBasis, count: int) -> kernels.WhitenedColumns:
        design = self.design
        return kernels.WhitenedColumns(
            basis.columns, design.row_count, basis.weights, design.levels.counts, count
        )

    def _compute_row_meat(
        self, basis: PartialBasis, bread: PartialBasis, scores: Scores, kind: Kind,
        levels: SmallLevels, directions: Floats, is_joint: bool,
    ) -> tuple[Floats, Floats]:  # fmt: skip
        """HC2 and HC3, and their df. A small level's variance is at least the pooled one."""
        counts, weights = self.design.counts, basis.equations.weights
        factors = kernels.compute_variance_factors(basis.distances, basis.weights)
        if pooled := scores.known_spread**2:
            variances = counts * pooled
        else:
            pooled = scores.psi_variance * self.design.total / weights.sum()
            variances = counts * factors * scores.psi**2
        if kind.code == CovarianceKind.HC3:
            variances = variances * factors
        meat = (bread.whitened * variances) @ bread.whitened.T
        meat += levels.compute_missing_meat(bread.whitened, variances, pooled)
        levels.project_out(basis.whitened)
        df = self._wrap_columns(basis, len(directions)).compute_row_df(
            directions, is_joint, factors
        )
        df = np.minimum(df, self.df_residual)
        return meat, 1 + 2.5 * (df - 1) if scores.known_spread else df

    def _compute_cluster_meat(
        self, basis: PartialBasis, bread: PartialBasis, scores: Scores, kind: Kind,
        directions: Floats, is_joint: bool,
    ) -> tuple[Floats, Floats]:  # fmt: skip
        """For two clusterings, B1 + B2 - B12; but B1 + B2 on its negative eigenvectors."""
        is_bias_reduced, meats = kind.code == CovarianceKind.CR2, []
        dfs: list[Floats] = []
        for codes, count in list_clusterings(self.fit._sample):
            codes, values = codes[self.problem.rows], self.design.counts * scores.psi
            hat = ClusterHat(basis, codes)
            if is_bias_reduced:
                values = hat.adjust_scores(values)
            else:
                values *= math.sqrt(
                    count / (count - 1) * (self.design.total - 1) / self.df_residual
                )
            sums = np.array([np.bincount(codes, column * values) for column in bread.whitened])
            meats.append(sums @ sums.T)
            if len(dfs) < 2:
                df = self._wrap_columns(basis, len(directions)).compute_cluster_df(
                    directions, is_joint, codes, count, is_bias_reduced
                )
                nested = np.array([hat.compute_nested_fraction(each) for each in directions])
                is_nested = (nested.sum() if is_joint else nested) > MAX_NESTED_FRACTION
                dfs.append(np.where(is_nested, np.nan, df))
        meat = np.sum(meats[:2], axis=0)
        if len(meats) == 3:  # as in inference/two_way.pxd
            eigenvalues, vectors = np.linalg.eigh(meat - meats[2])
            negative = (vectors * (eigenvalues <= 0)) @ vectors.T
            meat = (vectors * eigenvalues.clip(0)) @ vectors.T + negative @ meat @ negative
        return meat, np.min(dfs, axis=0)

    def _compute_hac_meat(self, bread: PartialBasis, scores: Scores, lags: int) -> Floats:
        order, columns = self.problem.rows.argsort(), np.zeros_like(bread.columns)
        columns[:-1, : len(order)] = bread.whitened[:, order]
        wrapped = kernels.WhitenedColumns(columns, len(order), None, self.design.counts[order], 0)
        return wrapped.compute_hac_meat(scores.psi[order], lags)

    def _compute_factor(
        self, kind: Kind, contrasts: Floats, is_joint: bool
    ) -> tuple[Floats, Floats | float]:
        """F, such that F @ F.T is the covariance, and the degrees of freedom."""
        fit, problem, design = self.fit, self.problem, self.design
        description = kernels.describe_method(fit.method._config)
        needs_sandwich = description.estimator == EstimatorKind.GM  # its psi depends on x
        if needs_sandwich and kind.code in _UNWEIGHTED_KINDS:
            raise ValueError(
                f'cov="huber" and cov="plain" do not apply to {fit.method!r}; use "model".'
            )
        is_weighted = description.rejects_rows and kind.code not in _UNWEIGHTED_KINDS
        basis = self.create_basis(self.robust_weights if is_weighted else None)
        transform = problem.transform * (fit.scale / problem.scale_unit)
        missing = np.full(transform.shape, np.nan), self.df_residual
        if basis.equations.nullity:
            return missing
        root = transform @ basis.inverse_factor
        if kind.code == CovarianceKind.UNSCALED:
            return root, self.df_residual

        with np.errstate(over="ignore"):
            u = (fit.residuals * fit._sample.sqrt_weights)[problem.rows] / fit.scale
        is_corrected = kind.has_varying_df or kind.code == CovarianceKind.HAC
        scores = kernels.compute_scores(
            design, fit.method._config, kind.code, np.clip(u, -1e305, 1e305), basis.weights,
            basis.distances if is_corrected else None,
        )  # fmt: skip
        if kind.code in (CovarianceKind.MODEL, *_UNWEIGHTED_KINDS) and not needs_sandwich:
            return root * scores.pooled_spread, self.df_residual

        levels = SmallLevels(basis) if kind.has_varying_df and not kind.is_clustered else None
        bread = self._create_bread(basis, scores, levels, is_corrected)
        if bread.equations.nullity:
            return missing
        directions = contrasts @ root
        directions /= compute_row_norms(directions)[:, None] + 1e-300
        if is_joint:
            directions = np.ascontiguousarray(np.linalg.qr(directions.T).Q.T)
        df: Floats | float = self.df_residual
        if kind.is_clustered:
            meat, df = self._compute_cluster_meat(basis, bread, scores, kind, directions, is_joint)
        elif levels is not None:
            meat, df = self._compute_row_meat(
                basis, bread, scores, kind, levels, directions, is_joint
            )
        elif kind.code == CovarianceKind.HAC:
            meat = self._compute_hac_meat(bread, scores, kind.lags)
            df = 1.5 * design.total / (kind.lags + 1)
        else:
            meat = (bread.whitened * (design.counts * scores.psi**2)) @ bread.whitened.T
        eigenvalues, eigenvectors = np.linalg.eigh(meat)
        factor = transform @ bread.inverse_factor @ eigenvectors * scores.inflation
        if kind.code == CovarianceKind.MODEL:
            factor *= (design.total + 1) / self.df_residual
        factor *= np.sqrt(np.maximum(eigenvalues, 0))
        return factor, df if kind.is_clustered else np.minimum(df, self.df_residual)

    def estimate_covariance(
        self, kind: Kind, contrasts: Floats | None = None, is_joint: bool = False
    ) -> Any:
        """The fields `factor`, `stderr` and `df` of the kernels' `Covariance`."""
        fit, p = self.fit, len(self.design.x)
        matrix = np.eye(p) if contrasts is None else contrasts
        df: Floats | float = self.df_residual
        if fit.exact_fit:
            factor = np.full((p, p), np.nan if fit._off_plane_fraction else 0.0)
        else:
            factor, df = self._compute_factor(kind, matrix, is_joint)
            if math.isnan(factor[0, 0]):
                raise ValueError(
                    "The covariance does not exist for this fit, because too few residuals of "
                    'some level are small. The kinds "hc2" and "cr2" allow for such levels.'
                )
        df, stderr = np.full(1 if is_joint else len(matrix), df), compute_row_norms(factor)
        if kind.code == CovarianceKind.CR2 and contrasts is None:
            stderr[np.isnan(df)] = np.nan
        return SimpleNamespace(factor=freeze(factor), stderr=freeze(stderr), df=freeze(df))
