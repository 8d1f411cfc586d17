"""Fit a mixture."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
lazy from matplotlib.axes import Axes

from fastrobust._utils.arrays import column_names, match_columns
from fastrobust._utils.frozen import Frozen
from fastrobust._utils.options import check_choice, check_count, draw_seed
from fastrobust._utils.parallel import SERIAL, Schedule
from fastrobust._utils.tables import Report, format_number
from fastrobust._utils.types import Floats, Seed
from fastrobust._utils.warnings import ConvergenceWarning, warn
from fastrobust.mixture.problem import Prior, Problem, create_flat_prior, read_data, read_problem
from fastrobust.mixture.search import find_maximum
lazy from fastrobust.plots.mixtures import draw_mixture


@dataclass(frozen=True, eq=False)
class Mixture(Frozen):
    """A fitted Gaussian mixture, with its components in order of the first mean.

    Attributes
    ----------
    weights, means, covariances
        Of shapes (K,), (K, d) and (K, d, d).
    log_likelihood
        Of the data, at these parameters.
    log_posterior
        Without the prior's normalising constants. It is None for a maximum-likelihood fit.
    converged, n_iter
        Of the last run of EM.
    data
        The rows that were fitted, of shape (n, d).

    Examples
    --------
    >>> x = np.random.default_rng(0).normal(np.repeat([0, 8], 100))
    >>> min(range(1, 4), key=lambda k: fr.mixture.fit(x, k).bic)
    2
    """

    weights: Floats
    means: Floats
    covariances: Floats
    log_likelihood: float
    log_posterior: float | None
    converged: bool
    n_iter: int
    data: Floats
    _columns: tuple[str, ...] | None = None

    def __repr__(self) -> str:
        return f"<Mixture of {len(self.weights)}, log likelihood {self.log_likelihood:.6g}>"

    @property
    def n_parameters(self) -> int:
        """The number of free parameters."""
        k, d = self.means.shape
        return int(k * (d + 1) * (d + 2) // 2 - 1)

    @property
    def bic(self) -> float:
        """Schwarz's criterion, `n_parameters` log n − 2 `log_likelihood`. Lower is better."""
        return self.n_parameters * math.log(len(self.data)) - 2 * self.log_likelihood

    @property
    def aic(self) -> float:
        """Akaike's criterion, 2 `n_parameters` − 2 `log_likelihood`. Lower is better."""
        return 2 * self.n_parameters - 2 * self.log_likelihood

    @property
    def _names(self) -> tuple[str, ...]:
        d = self.data.shape[1]
        return self._columns or (("x",) if d == 1 else tuple(f"x{j + 1}" for j in range(d)))

    def summary(self) -> Report:
        """Each component's weight, means and standard deviations, and the criteria of fit."""
        k = len(self.weights)
        counts = np.bincount(self.probabilities().argmax(axis=1), minlength=k)
        table = [
            ["component", *map(str, range(k))],
            ["weight", *map(format_number, self.weights)],
            ["rows assigned", *map(str, counts)],
        ]
        for j, name in enumerate(self._names):
            table.append([f"mean of {name}", *map(format_number, self.means[:, j])])
            table.append([f"sd of {name}", *map(format_number, np.sqrt(self.covariances[:, j, j]))])
        estimator = "maximum likelihood" if self.log_posterior is None else "posterior mode"
        status = "Converged" if self.converged else "Did NOT converge"
        return Report(
            f"Gaussian mixture by {estimator}: {len(self.data)} rows, {self.n_parameters} "
            f"parameters. {status}.",
            table,
            f"Log likelihood {self.log_likelihood:.2f}. BIC {self.bic:.2f}. AIC {self.aic:.2f}.",
        )

    def plot(self, columns: Any = None, *, ax: Axes | None = None) -> Axes:
        """Draw the components over the data. Needs matplotlib.

        One column gives a histogram with the marginal densities. Two give a scatter plot with each
        component's 95% ellipse.

        Parameters
        ----------
        columns : str, int or list, optional
            One or two names or indices; by default, the first two.
        ax : matplotlib.axes.Axes, optional
            The axes to draw on; by default, new ones.

        Returns
        -------
        matplotlib.axes.Axes
        """
        names = self._names
        if columns is None:
            columns = range(min(len(names), 2))
        selected = [columns] if np.ndim(columns) == 0 else list(columns)
        if len(selected) not in (1, 2):
            raise ValueError(f"columns must select 1 or 2 columns; got {columns!r}.")
        for column in selected:
            if isinstance(column, str):
                check_choice("columns", column, names)
            else:
                check_count("columns", column, 0, len(names) - 1)
        indices = [names.index(each) if isinstance(each, str) else int(each) for each in selected]
        if len(set(indices)) < len(indices):
            raise ValueError(f"columns must be distinct; got {columns!r}.")
        return draw_mixture(self, indices, ax)

    def probabilities(self, x: Any = None) -> Floats:
        """The probability that each row of x, or of the data, came from each component.

        Parameters
        ----------
        x : array_like or data frame, optional
            New rows.

        Returns
        -------
        ndarray of shape (n, K)
        """
        rows = self.data if x is None else read_data(match_columns(x, self._columns, "x"))
        if rows.shape[1] != self.data.shape[1]:
            raise ValueError(
                f"x has {rows.shape[1]} columns, but the data had {self.data.shape[1]}."
            )
        origin, unit = (
            self.means[self.weights.argmax()],
            np.sqrt(self.covariances.diagonal(0, 1, 2).min(axis=0)),
        )
        columns = ((rows - origin) / unit).T.copy()
        problem = Problem(columns, len(self.weights), create_flat_prior(len(unit)), origin, unit)
        packed = problem.standardise(self.weights, self.means, self.covariances)
        return problem.create_model().compute_responsibilities(packed).T


def _estimate_mixture(
    x: Any,
    n_components: int,
    prior: Prior | None,
    n_starts: int,
    max_iter: int,
    rng: Seed,
    workers: int | None,
) -> Mixture:
    check_count("n_starts", n_starts, 1, 10_000)
    check_count("max_iter", max_iter)
    schedule, seed = Schedule(workers).checked(), 0 if rng is None else draw_seed(rng)
    data, problem = read_problem(x, n_components, prior)
    best, log_posterior, n_iter, converged = find_maximum(
        problem, prior is None, n_starts, max_iter, seed, schedule
    )
    if not converged:
        warn(f"EM did not converge in {max_iter} iterations.", ConvergenceWarning)
    best = best[np.argsort(best[:, 1], kind="stable")]
    likelihood, posterior = log_posterior + problem.log_posterior_offset, None
    if prior is not None:
        flat, posterior = problem._replace(prior=create_flat_prior(data.shape[1])), likelihood
        likelihood = flat.run_em(best[None], 0, 0, SERIAL)[1][0] + flat.log_posterior_offset
    return Mixture(
        *problem.restore(best),
        float(likelihood),
        posterior,
        converged,
        n_iter,
        data,
        column_names(x),
    )


def fit(
    x: Any,
    n_components: int,
    *,
    n_starts: int = 12,
    max_iter: int = 10_000,
    rng: Seed = None,
    workers: int | None = None,
) -> Mixture:
    """Fit a Gaussian mixture by maximum likelihood.

    EM maximises Σᵢ log Σₖ wₖ N(xᵢ; μₖ, Σₖ) from several starts, until an iteration gains under
    1e-9 for each row. The likelihood is unbounded where a component collapses onto a few rows, so
    such runs are discarded.

    Parameters
    ----------
    x
        The data, of shape (n,) or (n, d).
    n_components
        The number of components K.
    n_starts
        More starts make a local maximum less likely. With several columns and `n_starts` > 2, two
        are added along the least normal projection.
    max_iter
        The limit on the iterations of the last run.
    rng
        What `numpy.random.default_rng` takes, for the starts. None is a fixed seed.
    workers
        Threads; by default, the cores available. The result is the same.

    Returns
    -------
    Mixture

    References
    ----------
    Dempster, A. P., Laird, N. M. and Rubin, D. B. (1977). Maximum likelihood from incomplete data
    via the EM algorithm. Journal of the Royal Statistical Society B 39, 1-38.

    Examples
    --------
    >>> x = np.random.default_rng(0).normal(np.repeat([0, 8], [300, 100]))
    >>> fr.mixture.fit(x, 2).weights.round(2)
    array([0.75, 0.25])
    """
    return _estimate_mixture(x, n_components, None, n_starts, max_iter, rng, workers)


def posterior_mode(
    x: Any,
    n_components: int,
    *,
    prior: Prior | None = None,
    n_starts: int = 60,
    max_iter: int = 10_000,
    rng: Seed = None,
    workers: int | None = None,
) -> Mixture:
    """Fit a Gaussian mixture by the highest mode of its posterior.

    ECM maximises the posterior density of the weights, the means and the precisions from several
    starts, until an iteration gains under 1e-10. The prior keeps a component from collapsing.

    Parameters
    ----------
    x
        The data, of shape (n,) or (n, d).
    n_components
        The number of components K.
    prior
        By default `Prior()`, which is scaled to the data.
    n_starts
        More starts make a local maximum less likely. With several columns and `n_starts` > 2, two
        are added along the least normal projection.
    max_iter
        The limit on the iterations of the last run.
    rng
        What `numpy.random.default_rng` takes, for the starts. None is a fixed seed.
    workers
        Threads; by default, the cores available. The result is the same.

    Returns
    -------
    Mixture

    References
    ----------
    Meng, X.-L. and Rubin, D. B. (1993). Maximum likelihood estimation via the ECM algorithm: a
    general framework. Biometrika 80, 267-278.

    Examples
    --------
    >>> x = np.random.default_rng(0).normal(np.repeat([3, 9, 9999], [100, 100, 1]))
    >>> fr.mixture.posterior_mode(x, 3).means.ravel().round()[:2]
    array([3., 9.])
    """
    return _estimate_mixture(x, n_components, prior or Prior(), n_starts, max_iter, rng, workers)
