"""The kinds of covariance, and the calls into the kernels that compute them."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from fastrobust._kernels.bindings import inference as kernels
from fastrobust._kernels.design.model import Status
from fastrobust._kernels.inference.request import CovarianceKind
from fastrobust._utils.options import check_count
from fastrobust._utils.parallel import current_thread_context, stop_if_cancelled
from fastrobust._utils.types import Floats, Indices
from fastrobust.regression.data import RegressionData
from fastrobust.regression.methods.base import Method, NoFormulaError

if TYPE_CHECKING:
    from fastrobust._kernels.bindings.inference import Covariance


@dataclass(frozen=True)
class HAC:
    """Newey and West's covariance, for rows in time order whose errors are autocorrelated.

    The autocovariances of the scores get Bartlett's weights 1 − lag / (lags + 1), with no
    prewhitening. Intervals use the t distribution with 1.5 n / (lags + 1) degrees of freedom,
    which allows for the variability of the estimate.

    Parameters
    ----------
    lags : int, optional
        The largest lag, less than n. The default is ⌊1.3 √n⌋. That is more than the usual rules
        give, since it aims at the level of a test and not at the error of the covariance.

    References
    ----------
    Newey, W. K. and West, K. D. (1987). A simple, positive semi-definite, heteroskedasticity and
    autocorrelation consistent covariance matrix. Econometrica 55, 703-708.

    Examples
    --------
    >>> phones = fr.datasets.load("phones")
    >>> fit = fr.fit("calls ~ year", phones, method="ls", cov=fr.HAC(lags=3))
    >>> fit.stderr.round(2).tolist()
    [13.64, 0.24]
    """

    lags: int | None = None

    def __post_init__(self) -> None:
        if self.lags is not None:
            check_count("lags", self.lags, 0)


type CovarianceOption = (
    Literal["hc2", "hc3", "cr2", "model", "huber", "plain", "sandwich", "cluster"] | HAC
)


class Kind(NamedTuple):
    """A kind of covariance, resolved for one sample."""

    code: CovarianceKind
    description: str
    lags: int = 0

    @property
    def is_clustered(self) -> bool:
        return self.code in (CovarianceKind.CR2, CovarianceKind.CLUSTER)

    @property
    def has_varying_df(self) -> bool:
        """Whether each contrast has its own degrees of freedom."""
        return self.code in (CovarianceKind.HC2, CovarianceKind.HC3, CovarianceKind.CR2)


_EQUAL = "which assumes equal variances"
_KINDS = {
    "hc2": Kind(CovarianceKind.HC2, "hc2 covariance, valid under unequal variances"),
    "hc3": Kind(CovarianceKind.HC3, "hc3 covariance, valid under unequal variances"),
    "cr2": Kind(CovarianceKind.CR2, "cr2 covariance, by cluster"),
    "model": Kind(CovarianceKind.MODEL, f"model covariance, {_EQUAL}"),
    "huber": Kind(CovarianceKind.HUBER_CORRECTED, f"huber covariance, {_EQUAL}"),
    "plain": Kind(CovarianceKind.PLAIN, f"plain covariance, {_EQUAL}"),
    "sandwich": Kind(CovarianceKind.SANDWICH, "sandwich covariance, with no leverage correction"),
    "cluster": Kind(CovarianceKind.CLUSTER, "cluster covariance, with no leverage correction"),
}
UNSCALED = Kind(CovarianceKind.UNSCALED, "scale² inv(X'WX)")


def resolve_kind(cov: CovarianceOption | Kind | None, sample: RegressionData) -> Kind:
    """Check `cov` against the sample. None stands for the sample's default."""
    cov = sample.cov if cov is None else cov
    if cov is None:
        return _KINDS["hc2" if sample.clusters is None else "cr2"]
    if isinstance(cov, Kind):
        return cov
    if isinstance(cov, HAC):
        n = sample.n
        lags = min(int(1.3 * math.sqrt(n)), n - 1) if cov.lags is None else cov.lags
        if lags >= n:
            raise ValueError(f"HAC lags must be less than the {n} rows; got {lags}.")
        sample.check_expansion_limit()
        return Kind(CovarianceKind.HAC, f"Newey-West covariance, {lags} lags", lags)
    if not isinstance(cov, str) or cov not in _KINDS:
        choices = ", ".join(map(repr, _KINDS))
        raise ValueError(f"cov must be one of {choices}, or fr.HAC(); got {cov!r}.")
    if _KINDS[cov].is_clustered and sample.clusters is None:
        raise ValueError(f"cov={cov!r} needs a fit that was given clusters=.")
    return _KINDS[cov]


def _renumber_clusters(labels: Indices, sample: RegressionData) -> tuple[Indices, int]:
    """Codes from 0 for the clusters that have weight, for each input row; and their count."""
    active, codes = sample.active, np.zeros(len(labels), np.intp)
    if labels.max() > 4 * len(labels):
        labels = np.unique(labels, return_inverse=True)[1]
    is_present = np.bincount(labels[active]) > 0
    codes[active] = (np.cumsum(is_present) - 1)[labels[active]]
    if (count := int(is_present.sum())) < 2:
        raise ValueError(f"Clustered inference needs at least two clusters; got {count}.")
    return codes, count


def list_clusterings(sample: RegressionData) -> tuple[tuple[Indices, int], ...]:
    """One clustering, or for two-way clusters both and their intersection."""
    assert sample.clusters is not None
    if sample.clusters.ndim == 1:
        return (_renumber_clusters(sample.clusters, sample),)
    first, second = (_renumber_clusters(labels, sample) for labels in sample.clusters.T)
    return first, second, _renumber_clusters(first[0] * second[1] + second[0], sample)


def cluster_codes(sample: RegressionData) -> Indices:
    """The cluster of each active row, numbered from 0, for a driver that resamples clusters."""
    clusterings = list_clusterings(sample)
    if len(clusterings) > 1:
        raise ValueError(
            "Resampling needs one column of clusters; got 2. Use the fit's own intervals and "
            "fr.wald_test, or refit with one column."
        )
    return clusterings[0][0][sample.active]


def estimate_covariance(
    fits: Any, method: Method, kind: Kind, with_rows: bool = True, **options: Any
) -> Covariance:
    """For a `Fit` or a `Batch`. The options are those of the kernel."""
    sample = fits._sample
    if kind.is_clustered:
        options["clusterings"] = list_clusterings(sample)
    initial = fits.initial if method._needs_initial_fit else None
    result = kernels.estimate_covariance(
        method._config, sample, fits, initial, kind.code, with_rows, current_thread_context.get(),
        lags=kind.lags, **options,
    )  # fmt: skip
    stop_if_cancelled()
    if result.status:
        if result.status == Status.WRONG_MODEL:
            raise NoFormulaError(method._no_formula_message)
        raise ValueError(f'cov="huber" and cov="plain" do not apply to {method!r}; use "model".')
    return result


class WhitenedDesign(NamedTuple):
    """X has the active rows times √w, and W the frequencies times the weights given."""

    transform: Floats  # T, with T @ T.T = inv(X'WX); NaN if that is singular
    distances: Floats  # each row's x' inv(X'WX) x
    rows: Floats  # X @ T, without the cancellation in that product; only if asked for


def whiten_design(
    sample: RegressionData, method: Method, weights: Floats | None = None, with_rows: bool = False
) -> WhitenedDesign:
    """`weights` has one value for each input row."""
    transform, distances, rows = kernels.whiten_design(method._config, sample, weights, with_rows)
    return WhitenedDesign(transform=transform, distances=distances, rows=rows)


def compute_row_norms(matrix: Floats) -> Floats:
    """The length of each row, without overflow or underflow."""
    size = np.minimum(np.abs(matrix).max(axis=-1, keepdims=True) + 1e-300, 1e308)
    return size[..., 0] * np.sqrt(np.square(matrix / size).sum(axis=-1))


def set_default_kind(sample: RegressionData, cov: CovarianceOption | None) -> RegressionData:
    """The sample, with `cov` checked and made the default of the fits to it."""
    if cov is None:
        return sample
    resolve_kind(cov, sample)
    return replace(sample, cov=cov)
