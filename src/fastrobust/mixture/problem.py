"""Data and a prior, in the standard units and packed form that the kernels take."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastrobust._kernels.bindings.mixture import MixtureModel
from fastrobust._utils.arrays import as_floats, as_matrix, check_finite, column_names
from fastrobust._utils.options import check_count, check_number
from fastrobust._utils.parallel import Schedule, current_thread_context
from fastrobust._utils.types import Floats

MAX_COMPONENTS = 200
MAX_DIMENSIONS = 200
# An outlier lies this many interdecile ranges beyond the first or the last decile.
FENCE_WIDTH = 3
MIN_GAP_COUNT = 10


@dataclass(frozen=True, kw_only=True, eq=False)
class Prior:
    """Independent priors on the weights, the means and the precisions of the components.

    weights ~ Dirichlet(`concentration`); mean ~ N(`mean`, 1 / `mean_precision`); precision ~
    Gamma(`shape`, `rate`), or in d dimensions Wishart(2 shape, (2 rate)⁻¹). What is left as None
    is scaled to the data.

    Parameters
    ----------
    concentration
        At least 1.
    mean
        By default, the sample mean.
    mean_precision
        A number, a diagonal or a matrix. By default 1 / R², where R is each column's range.
    shape
        Over (d + 1) / 2. By default, d + 1.
    rate
        A number, a diagonal or a matrix. By default W² / 200, where W is each column's range
        without its outliers, and without any gap that is wider than all narrower gaps together.

    References
    ----------
    Richardson, S. and Green, P. J. (1997). On Bayesian analysis of mixtures with an unknown number
    of components. Journal of the Royal Statistical Society B 59, 731-792.

    Examples
    --------
    >>> prior = fr.mixture.Prior(shape=2, rate=0.5)
    >>> fr.mixture.posterior_mode([0, 0, 0, 9, 9, 9], 2, prior=prior).covariances.ravel().round(2)
    array([0.2, 0.2])
    """

    concentration: float = 1.0
    mean: Any = None
    mean_precision: Any = None
    shape: float | None = None
    rate: Any = None

    def __post_init__(self) -> None:
        check_number("concentration", self.concentration, 1, ends="[)")


class PriorParameters(NamedTuple):
    """A `Prior` in standard units, with its defaults filled in."""

    concentration: float
    shape: float
    centre: Floats
    precision: Floats
    rate: Floats


def check_covariances(matrices: Floats, name: str) -> None:
    check_finite(matrices, name)
    variances = np.diagonal(matrices, axis1=-2, axis2=-1)
    if (variances > 0).all():
        sds = np.sqrt(variances)
        correlations = matrices / sds[..., None] / sds[..., None, :]
        if (
            np.allclose(correlations, correlations.mT)
            and np.linalg.eigvalsh(correlations).min() > 0
        ):
            return
    raise ValueError(f"{name} must be symmetric and positive definite.")


def _read_matrix(value: Any, name: str, d: int) -> Floats:
    matrix = as_floats(value, name)
    if matrix.shape not in ((), (d,), (d, d)):
        raise ValueError(
            f"The prior's {name} must be a number, {d} of them, or a {d} by {d} matrix; "
            f"got shape {matrix.shape}."
        )
    matrix = matrix if matrix.ndim == 2 else np.eye(d) * matrix
    check_covariances(matrix, f"The prior's {name}")
    return matrix


def read_data(x: Any) -> Floats:
    data = as_matrix(x, "x")
    check_finite(data, "x", column_names(x))
    if not (len(data) and 0 < data.shape[1] <= MAX_DIMENSIONS):
        raise ValueError(
            f"x must have rows, and 1 to {MAX_DIMENSIONS} columns, not shape {data.shape}."
        )
    return data.copy()


def compute_robust_range(column: Floats) -> float:
    """The range without outliers, and without gaps wider than the sum of all narrower gaps.

    It sets the prior variance of a component, on which neither has any bearing.
    """
    ordered = np.sort(column)
    low, high = ordered[[len(ordered) // 10, -1 - len(ordered) // 10]]
    if low < high:
        margin = FENCE_WIDTH * (high - low)
        ordered = ordered[(low - margin <= ordered) & (ordered <= high + margin)]
    gaps = np.diff(ordered)
    gaps = np.sort(gaps[gaps > 0])
    totals, first = gaps.cumsum(), max(len(gaps) // 2, MIN_GAP_COUNT)
    is_wide = gaps[first:] > totals[first - 1 : -1]
    return float(totals[first - 1 + is_wide.argmax()] if is_wide.any() else np.ptp(ordered))


def pack_mixtures(weights: Floats, means: Floats, covariances: Floats) -> Floats:
    flat = covariances.reshape(*weights.shape, -1)
    return np.ascontiguousarray(np.concatenate([weights[..., None], means, flat], axis=-1))


def unpack_mixtures(packed: Floats) -> tuple[Floats, Floats, Floats]:
    d = int(packed.shape[-1] ** 0.5)
    return (
        packed[..., 0],
        packed[..., 1 : 1 + d],
        packed[..., 1 + d :].reshape(*packed.shape[:-1], d, d),
    )


def create_flat_prior(d: int) -> PriorParameters:
    return PriorParameters(1.0, (d + 1) / 2, np.zeros(d), np.zeros((d, d)), np.zeros((d, d)))


class Problem(NamedTuple):
    """Columns are (x − origin) / unit."""

    columns: Floats
    n_components: int
    prior: PriorParameters
    origin: Floats
    unit: Floats

    @classmethod
    def from_data(cls, data: Floats, n_components: int, prior: Prior | None) -> Problem:
        """`prior=None` is a flat prior."""
        check_count("n_components", n_components, 1, MAX_COMPONENTS)
        columns, d = data.T.copy(), data.shape[1]
        unit = np.ptp(columns, axis=1)
        if not ((unit > 1e-150) & (unit < 1e150)).all():
            j = int(np.argmax(~((unit > 1e-150) & (unit < 1e150))))
            if unit[j] == 0:
                raise ValueError(f"Column {j} of x is constant.")
            raise ValueError(f"Column {j} of x has range {unit[j]:g}; it must be 1e-150 to 1e150.")
        ranges = unit
        if prior is not None:
            unit = np.array([compute_robust_range(column) for column in columns])
            unit = np.maximum(unit, np.maximum(1e-100 * ranges, 1e-150))
        origin = np.median(columns[:, :: max(len(data) // 100, 1)], axis=1)
        columns -= origin[:, None]
        columns /= unit[:, None]
        if prior is None:
            return cls(columns, n_components, create_flat_prior(d), origin, unit)
        if not isinstance(prior, Prior):
            raise TypeError(f"prior must be a fr.mixture.Prior, not {prior!r}.")
        shape, unit_products = d + 1 if prior.shape is None else prior.shape, np.outer(unit, unit)
        check_number("The prior's shape", shape, (d + 1) / 2)
        centre, precision, rate = columns.mean(axis=1), np.diag(unit / ranges) ** 2, np.eye(d) / 200
        if prior.mean is not None:
            centre = (np.broadcast_to(as_floats(prior.mean, "mean"), d) - origin) / unit
            check_finite(centre, "The prior's mean")
        if prior.mean_precision is not None:
            precision = _read_matrix(prior.mean_precision, "mean_precision", d) * unit_products
        if prior.rate is not None:
            rate = _read_matrix(prior.rate, "rate", d) / unit_products
        return cls(
            columns,
            n_components,
            PriorParameters(prior.concentration, shape, centre, precision, rate),
            origin,
            unit,
        )

    def create_model(self) -> MixtureModel:
        return MixtureModel(
            self.columns, self.n_components, *self.prior, current_thread_context.get()
        )

    def standardise(self, weights: Floats, means: Floats, covariances: Floats) -> Floats:
        return pack_mixtures(
            weights, (means - self.origin) / self.unit, covariances / np.outer(self.unit, self.unit)
        )

    def restore(self, packed: Floats) -> tuple[Floats, Floats, Floats]:
        weights, means, covariances = unpack_mixtures(packed)
        return (
            weights.copy(),
            self.origin + self.unit * means,
            covariances * np.outer(self.unit, self.unit),
        )

    @property
    def log_posterior_offset(self) -> float:
        """The term that converts a log posterior from standard units to the data's."""
        d, n = self.columns.shape
        return -(n + self.n_components * (2 * self.prior.shape - d - 1)) * float(
            np.log(self.unit).sum()
        )

    @property
    def seconds_per_pass(self) -> float:
        d, n = self.columns.shape
        return 2e-10 * (n + 100) * self.n_components * (d * d + 12)

    def _run_em_chunk(
        self, starts: Floats, max_iter: int, tolerance: float
    ) -> tuple[Floats, Floats]:
        solutions = starts.copy()
        return solutions, self.create_model().run_em(solutions, max_iter, tolerance)

    def run_em(
        self, starts: Floats, max_iter: int, tolerance: float, schedule: Schedule
    ) -> tuple[Floats, Floats, Floats, Floats]:
        """ECM from each start: the solutions, log posteriors, iterations and convergence."""
        seconds = (1 + min(max_iter, 50)) * self.seconds_per_pass
        chunks = schedule.chunks(len(starts), seconds)
        tasks = (partial(self._run_em_chunk, starts[part], max_iter, tolerance) for part in chunks)
        solutions, results = zip(
            *schedule.run(tasks, len(chunks), len(starts) * seconds), strict=True
        )
        log_posteriors, n_iter, converged = np.concatenate(results).T
        return (
            np.concatenate(solutions),
            np.where(np.isnan(log_posteriors), -np.inf, log_posteriors),
            n_iter,
            converged,
        )


def read_problem(x: Any, n_components: int, prior: Prior | None) -> tuple[Floats, Problem]:
    """The data as they were given, and as the kernels take them."""
    data = read_data(x)
    problem = Problem.from_data(data, n_components, prior)
    for rows in data[: 20 * n_components], data:
        distinct = len(np.unique(rows, axis=0))
        if distinct >= n_components:
            return data, problem
    raise ValueError(
        f"x has only {distinct} distinct points, too subsample for {n_components} components."
    )
