"""Many sets of mixture parameters, from a sampler or a bootstrap."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy from matplotlib.axes import Axes

from fastrobust._utils.arrays import as_floats, check_finite
from fastrobust._utils.frozen import Frozen
from fastrobust._utils.options import check_count, check_number
from fastrobust._utils.tables import Table
from fastrobust._utils.types import Floats, Indices
from fastrobust.mixture.problem import Prior, check_covariances, read_data
lazy from fastrobust.plots.mixtures import draw_trace


def permute(values: Any, permutations: Any, *, axis: int = 1) -> NDArray[Any]:
    """Relabel any array whose first axis is the draws, and whose `axis` is the components.

    Parameters
    ----------
    values
        An array with N draws on its first axis.
    permutations
        Of shape (N, K), such as `Relabelled.permutations`.
    axis
        The axis of `values` that has the K components.

    Returns
    -------
    numpy.ndarray
        Component j of draw t is component `permutations[t, j]` of `values`.

    Examples
    --------
    >>> fr.mixture.permute([[1, 2], [4, 3]], [[0, 1], [1, 0]])
    array([[1, 2],
           [3, 4]])
    """
    array, order = np.moveaxis(np.asarray(values), axis, 1), np.asarray(permutations)
    if array.shape[:2] != order.shape:
        raise ValueError(
            f"values has {array.shape[:2]} draws and components; expected {order.shape}."
        )
    return np.moveaxis(array[np.arange(len(order))[:, None], order], 1, axis)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Draws(Frozen):
    """N sets of mixture parameters, chain after chain.

    Attributes
    ----------
    weights, means, covariances
        Of shapes (N, K), (N, K, d) and (N, K, d, d).
    data, prior
        Those of the posterior. `data` is None if `from_arrays` was given none.
    n_chains
        The number of chains, which have equal lengths.
    seed
        Pass it as `rng` to repeat the draws.

    Examples
    --------
    >>> fr.mixture.Draws.from_arrays([[0.4, 0.6]], [[0, 5]], [[1, 2]]).covariances.shape
    (1, 2, 1, 1)
    """

    weights: Floats
    means: Floats
    covariances: Floats
    data: Floats | None = None
    prior: Prior = field(default_factory=Prior)
    n_chains: int = 1
    seed: Any = None

    @staticmethod
    def from_arrays(
        weights: Any,
        means: Any,
        covariances: Any,
        *,
        data: Any = None,
        prior: Prior | None = None,
        n_chains: int = 1,
    ) -> Draws:
        """Take another sampler's draws.

        In one dimension, means and variances (not standard deviations) may have the shape of the
        weights. All three may also lead with (chain, draw). Relabelling by posterior modes needs
        the `data`, and works best with the sampler's own `prior`.

        Parameters
        ----------
        weights, means, covariances : array_like
            Of shapes (N, K), (N, K, d) and (N, K, d, d), for N draws of K components.
        data : array_like, optional
            The sample that the draws are conditional on.
        prior : Prior, optional
            The prior of the sampler.
        n_chains : int
            The number of chains, whose draws are consecutive.

        Returns
        -------
        Draws
        """
        w, mu, cov = (
            as_floats(weights, "weights"),
            as_floats(means, "means"),
            as_floats(covariances, "covariances"),
        )
        mu = mu[..., None] if mu.shape == w.shape else mu
        d = mu.shape[-1] if mu.ndim else 0
        cov = cov.reshape(*w.shape, 1, 1) if d == 1 and cov.shape in (w.shape, mu.shape) else cov
        if (
            w.ndim not in (2, 3)
            or not w.size
            or (mu.shape, cov.shape) != ((*w.shape, d), (*w.shape, d, d))
        ):
            raise ValueError(
                "weights, means and covariances need shapes (N, K), (N, K, d) and (N, K, d, d), "
                f"not {w.shape}, {np.shape(means)} and {np.shape(covariances)}."
            )
        n_chains, k = len(w) if w.ndim == 3 else n_chains, w.shape[-1]
        w, mu, cov = w.reshape(-1, k), mu.reshape(-1, k, d), cov.reshape(-1, k, d, d)
        check_count("n_chains", n_chains)
        if len(w) % n_chains:
            raise ValueError(f"{len(w)} draws cannot form {n_chains} equal chains.")
        if not ((w >= 0).all() and np.allclose(w.sum(axis=1), 1, atol=1e-3)):
            raise ValueError("Each draw's weights must be non-negative, and sum to one.")
        check_finite(mu, "means")
        check_covariances(cov, "covariances")
        data = None if data is None else read_data(data)
        if data is not None and data.shape[1] != d:
            raise ValueError(f"The data have {data.shape[1]} columns, but the means have {d}.")
        return Draws(
            weights=w.copy(), means=mu.copy(), covariances=cov.copy(), data=data,
            prior=prior or Prior(), n_chains=n_chains,
        )  # fmt: skip

    def __len__(self) -> int:
        return len(self.weights)

    def __repr__(self) -> str:
        n, k, d = self.means.shape
        return f"<{type(self).__name__}: {n} draws of {k} components in {d} dimensions>"

    def to_dict(self) -> dict[str, Floats]:
        """Arrays of shape (chain, draw, ...), which ArviZ takes as a posterior."""
        arrays = {"weights": self.weights, "means": self.means, "covariances": self.covariances}
        return {k: v.reshape(self.n_chains, -1, *v.shape[1:]).copy() for k, v in arrays.items()}

    def _get_parameters(self) -> dict[str, Floats]:
        d = self.means.shape[2]
        suffixes = [""] if d == 1 else [f"[{j}]" for j in range(d)]
        means = {f"mean{s}": self.means[:, :, j] for j, s in enumerate(suffixes)}
        sds = {f"sd{s}": np.sqrt(self.covariances[:, :, j, j]) for j, s in enumerate(suffixes)}
        return {"weight": self.weights} | means | sds

    def summary(self, *, level: float = 0.95) -> Table:
        """Each component's parameters over the draws. Relabel the draws first.

        Parameters
        ----------
        level : float
            The coverage of the intervals.

        Returns
        -------
        Table
        """
        check_number("level", level, 0, 1)
        rows = []
        for k in range(self.weights.shape[1]):
            for name, values in self._get_parameters().items():
                lower, upper = np.quantile(values[:, k], [(1 - level) / 2, (1 + level) / 2])
                moments = {"mean": values[:, k].mean(), "sd": values[:, k].std()}
                rows.append(
                    {"component": k, "parameter": name, **moments, "lower": lower, "upper": upper}
                )
        return Table.from_rows(rows)

    def plot(self, parameter: str | None = None, *, ax: Axes | None = None) -> Axes:
        """The trace of a parameter, named as in `summary`; by default, the first mean.

        Parameters
        ----------
        parameter : str, optional
            The name of the parameter.
        ax : matplotlib.axes.Axes, optional
            The axes to draw on; by default, new ones.

        Returns
        -------
        matplotlib.axes.Axes
        """
        return draw_trace(self._get_parameters(), parameter, ax)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Relabelled(Draws):
    """Draws whose labels agree.

    Attributes
    ----------
    permutations
        Component j of draw t was component permutations[t, j]. `permute` applies them.
    modes
        For posterior modes: whether each draw reached the "maximal" mode, a "minor" one or a
        "degenerate" one, where the labels are not identified.
    credibility
        For posterior modes: the fraction of draws whose posterior density exceeds that of every
        degenerate point, so that their labels are unambiguous.
    criterion
        For normal likelihood: N log det C after each pass, which never increases.

    Examples
    --------
    >>> draws = fr.mixture.Draws.from_arrays([[0.4, 0.6]], [[5, 0]], [[1, 2]])
    >>> fr.mixture.relabel(draws, method="order").permutations
    array([[1, 0]])
    """

    permutations: Indices
    modes: Any = None
    credibility: float | None = None
    criterion: Floats | None = None


def apply_permutations(draws: Draws, permutations: Indices, **extras: Any) -> Relabelled:
    arrays: dict[str, Any] = {
        k: permute(getattr(draws, k), permutations) for k in ("weights", "means", "covariances")
    }
    metadata = {name: getattr(draws, name) for name in ("data", "prior", "n_chains", "seed")}
    return Relabelled(**arrays, **metadata, permutations=permutations, **extras)
