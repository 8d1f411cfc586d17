"""Inference that a single fit and a batch of fits share."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
lazy from scipy.special import stdtr, stdtrit

from fastrobust._utils.frozen import Frozen, freeze
from fastrobust._utils.options import check_number
from fastrobust._utils.types import Floats
from fastrobust.regression import variance
from fastrobust.regression.data import RegressionData
from fastrobust.regression.methods.base import Method
from fastrobust.regression.variance import CovarianceOption, Kind

if TYPE_CHECKING:
    from fastrobust._kernels.bindings.inference import Covariance

QUANTILE_DEGREE = 48  # gives 12 digits, for levels up to 1 - 1e-7


class Estimates(Frozen):
    """Coefficients on the last axis, with covariances computed when first asked for."""

    method: Method
    coef: Floats
    fitted: Floats
    residuals: Floats
    robust_weights: Floats
    scale: Any
    initial: Any
    _sample: RegressionData
    _seed: int

    @property
    def names(self) -> tuple[str, ...]:
        """The name of each coefficient."""
        return self._sample.names

    @property
    def _terms(self) -> dict[str, list[int]]:
        """The indices in `coef` of each term."""
        if (encoding := self._sample.encoding) is not None:
            return {name: list(term.indices) for name, term in encoding.terms.items()}
        terms: dict[str, list[int]] = {}
        for index, name in enumerate(self.names):
            terms.setdefault(name, []).append(index)
        return terms

    @property
    def n(self) -> int:
        """The rows that took part, each as often as its frequency weight."""
        return self._sample.n

    @property
    def df_residual(self) -> int:
        """n − p."""
        return self.n - self._sample.p

    def _estimate_covariance(self, kind: Kind, **options: Any) -> Covariance:
        return variance.estimate_covariance(self, self.method, kind, **options)

    def _get_covariance(self, cov: CovarianceOption | Kind | None = None) -> Covariance:
        kind = variance.resolve_kind(cov, self._sample)
        cache = vars(self).setdefault("_covariances", {})
        if kind not in cache:
            cache[kind] = self._estimate_covariance(kind)
        return cache[kind]

    def _get_covariance_factor(self, cov: CovarianceOption | Kind | None = None) -> Floats:
        return self._get_covariance(cov).factor

    def _compute_contrast_df(
        self, contrasts: Floats, cov: CovarianceOption | None = None, is_joint: bool = False
    ) -> Floats:
        """The degrees of freedom of each row of `contrasts`, or Hotelling's for all of them."""
        kind = variance.resolve_kind(cov, self._sample)
        contrasts = np.ascontiguousarray(contrasts, float)
        rows, columns = np.nonzero(contrasts)
        if len(rows) == len(contrasts) == len(set(rows)) and not is_joint:
            return self._get_covariance(kind).df[..., columns]
        if kind.has_varying_df or kind.is_clustered:
            return self._estimate_covariance(kind, contrasts=contrasts, is_joint=is_joint).df
        return self._get_covariance(kind).df[..., [0] * (1 if is_joint else len(contrasts))]

    def cov(self, kind: CovarianceOption | None = None) -> Floats:
        """The covariance of the coefficients.

        Parameters
        ----------
        kind : str or HAC, optional
            "hc2" and "hc3" are valid under unequal variances, "cr2" under correlation within
            clusters, and `fr.HAC()` under autocorrelation. "model", "huber" and "plain" assume
            equal variances. "sandwich" and "cluster" have no leverage correction. The default is
            the fit's `cov`, or else "hc2", or with clusters "cr2".

        Returns
        -------
        ndarray of shape (p, p)
            NaN where a variance cannot be estimated.

        Examples
        --------
        >>> fit = fr.fit("loss ~ air", fr.datasets.load("stackloss"), method="huber")
        >>> fit.cov("model").round(3).tolist()
        [[15.925, -0.258], [-0.258, 0.004]]
        """
        covariance = self._get_covariance(kind)
        factor = np.where(np.isnan(covariance.stderr[..., None]), np.nan, covariance.factor)
        return factor @ factor.mT

    @cached_property
    def stderr(self) -> Floats:
        """Standard errors, from the default covariance."""
        return self._get_covariance().stderr

    @cached_property
    def pvalues(self) -> Floats:
        """Two-sided p-values of the t tests that each coefficient is zero."""
        return freeze(self._compute_pvalues(None))

    def _compute_pvalues(self, cov: CovarianceOption | None) -> Floats:
        covariance = self._get_covariance(cov)
        with np.errstate(divide="ignore", invalid="ignore"):
            return 2 * stdtr(covariance.df, -np.abs(self.coef / covariance.stderr))

    def conf_int(self, level: float = 0.95, *, cov: CovarianceOption | None = None) -> Floats:
        """t intervals for the coefficients, each on its own degrees of freedom.

        Parameters
        ----------
        level : float
            The coverage, between 0 and 1.
        cov : str or HAC, optional
            The kind of covariance, as for `cov`.

        Returns
        -------
        ndarray of shape (p, 2)
            The lower and upper limits.

        Examples
        --------
        >>> fit = fr.fit("loss ~ air", fr.datasets.load("stackloss"), method="huber")
        >>> fit.conf_int(cov="model")[1].round(2).tolist()
        [0.9, 1.17]
        """
        check_number("level", level, 0, 1)
        covariance = self._get_covariance(cov)
        margin = compute_t_quantile(covariance.df, level) * covariance.stderr
        return np.stack([self.coef - margin, self.coef + margin], axis=-1)


def compute_t_quantile(df: Floats, level: float) -> Floats:
    """The half-width of a central t interval."""
    # Each quantile costs about as much as a small fit, so many are interpolated: the logarithm is
    # smooth in 1 / df.
    probability = (1 + level) / 2
    if df.size > 1 and df.min() == df.max():
        return np.full(df.shape, stdtrit(df.min(), probability))
    if df.size < 8 * QUANTILE_DEGREE or not (df.min() >= 1 and level >= 0.5):
        return np.asarray(stdtrit(df, probability), float)
    curve = np.polynomial.Chebyshev.interpolate(
        lambda u: np.log(stdtrit(1 / u, probability)), QUANTILE_DEGREE, [0, 1 / df.min()]
    )
    return np.exp(curve(1 / df))
