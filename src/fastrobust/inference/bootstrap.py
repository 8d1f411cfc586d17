"""The bootstrap of any fit."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Literal
lazy from concurrent.futures import Executor

import numpy as np
lazy from matplotlib.axes import Axes
lazy from scipy.special import ndtr, ndtri

from fastrobust._kernels.design.model import Status
from fastrobust._utils.frozen import Frozen, freeze
from fastrobust._utils.options import check_choice, check_count, check_number, draw_recorded_seed
from fastrobust._utils.parallel import Schedule, check_memory
from fastrobust._utils.tables import Report, format_number
from fastrobust._utils.types import Floats, Mask, Seed
from fastrobust._utils.warnings import RobustWarning, warn
from fastrobust.inference import calibration, schemes
from fastrobust.regression import variance
from fastrobust.regression.batch import join, seconds_per_fit
from fastrobust.regression.methods.base import Capability, NoFormulaError
from fastrobust.regression.methods.ls import LS
from fastrobust.regression.nonlinear.fitting import NonlinearFit
from fastrobust.regression.results.fit import Fit
lazy from fastrobust import plots

type IntervalMethod = Literal["percentile", "basic", "bca"]


@dataclass(frozen=True, eq=False, repr=False)
class Bootstrap(Frozen):
    """The bootstrap distribution of a fit's coefficients, or of a function of them.

    Attributes
    ----------
    estimate
        The value on the original data.
    names
        The name of each entry of `estimate`.
    kind
        The resampling scheme that was used.
    distribution
        A row for each resample that could be fitted.
    n_failed
        The resamples that could not, and were left out.
    n_singular
        The resamples that lacked a direction of the design, such as a rare factor level. Each was
        given a random row that has it, and then fitted.
    n_exact
        The resamples whose fit was exact. Many of them make the distribution doubtful.
    seed
        Pass it as `rng` to draw the same resamples again.

    Examples
    --------
    >>> fit = fr.fit("loss ~ air", fr.datasets.load("stackloss"))
    >>> result = fr.bootstrap(fit, n_resamples=500, rng=0)
    >>> result.kind, result.names, result.conf_int().shape
    ('fast', ('Intercept', 'air'), (2, 2))
    """

    estimate: Floats
    names: tuple[str, ...]
    distribution: Floats
    kind: str
    n_failed: int
    n_singular: int
    n_exact: int
    seed: Any
    _fit: Fit
    _gradient: Floats | None  # of the statistic, if there is one

    @cached_property
    def stderr(self) -> Floats:
        """The draws' standard deviation, or for LTS and LMS their interquartile range / 1.349."""
        if Capability.TRIMMED in self._fit.method._capabilities:
            return freeze(
                np.ptp(np.quantile(self.distribution, [0.25, 0.75], axis=0), axis=0) / 1.349
            )
        centred = self.distribution - self.distribution.mean(axis=0)
        spread = variance.compute_row_norms(centred.T) / np.sqrt(len(centred) - 1)
        if self._gradient is None and (is_tied := self._find_tied_values()).any():
            spread = np.where(
                is_tied, np.maximum(spread, np.ptp(self.conf_int(), 1) / 3.92), spread
            )
        return freeze(spread)

    def _find_tied_values(self) -> Mask:
        """Where ties in the data give most resamples the same value as the estimate."""
        tolerance = 1e-9 * np.maximum(np.abs(self.estimate), np.ptp(self.distribution, axis=0))
        return np.mean(np.abs(self.distribution - self.estimate) <= tolerance, axis=0) > 0.5

    def conf_int(self, level: float = 0.95, method: IntervalMethod = "percentile") -> Floats:
        """Confidence limits for each value.

        With clusters they are widened to those of a t distribution on the clusters' degrees of
        freedom. Where ties give most resamples the same value, they include the fit's own limits.

        Parameters
        ----------
        level : float
            The coverage, between 0 and 1.
        method : {"percentile", "basic", "bca"}
            The quantiles of the draws, their reflection about the estimate, or Efron's
            bias-corrected and accelerated quantiles.

        Returns
        -------
        ndarray of shape (k, 2)
            The lower and upper limits. They are NaN for a value that is nested in the clusters.

        Examples
        --------
        >>> fit = fr.fit("loss ~ air", fr.datasets.load("stackloss"), method="huber")
        >>> fr.bootstrap(fit, rng=0).conf_int()[1].round(1).tolist()
        [0.7, 1.2]
        """
        check_number("level", level, 0, 1)
        check_choice("method", method, ("percentile", "basic", "bca"))
        fit, draws, estimate = self._fit, self.distribution, self.estimate[:, None]
        gradient = np.eye(len(fit.coef)) if self._gradient is None else self._gradient
        z = ndtri((1 + level) / 2)
        scores = np.array([[-z], [z]]) * calibration.get_trimming_factor(fit) + 0 * self.estimate
        if method == "bca":
            is_equal = np.abs(draws - self.estimate) <= 1e-9 * draws.std(axis=0)
            below = np.where(is_equal, 0.5, draws < self.estimate).sum(axis=0)
            bias = ndtri((below + 0.5) / (len(draws) + 1))
            acceleration = calibration.estimate_acceleration(fit, gradient)
            scores = bias + (bias + scores) / np.maximum(1 - acceleration * (bias + scores), 1e-9)
        pairs = zip(draws.T, ndtr(scores).T, strict=True)
        limits = np.array([np.quantile(values, fractions) for values, fractions in pairs])
        if method == "basic":
            limits = 2 * estimate - limits[:, ::-1]
        if fit._sample.clusters is not None:
            factors = calibration.compute_cluster_factors(fit, gradient, level)
            limits = estimate + factors[:, None] * (limits - estimate)
        if self._gradient is None and (is_tied := self._find_tied_values()).any():
            with suppress(NoFormulaError):
                widest = np.sort(np.column_stack([limits, fit.conf_int(level)]))[:, [0, -1]]
                limits[is_tied] = widest[is_tied]
        return limits

    def summary(self, *, level: float = 0.95, method: IntervalMethod = "percentile") -> Report:
        """The estimates with their standard errors and intervals, and the counts of failures.

        Parameters
        ----------
        level : float
            The coverage of the intervals.
        method : {"percentile", "basic", "bca"}
            The kind of interval, as for `conf_int`.

        Returns
        -------
        Report
        """
        values = np.column_stack([self.estimate, self.stderr, self.conf_int(level, method)])
        header = [
            "",
            "estimate",
            "std. error",
            f"lower {100 * level:g}%",
            f"upper {100 * level:g}%",
        ]
        return Report(
            f"Bootstrap ({self.kind}), {method} intervals: {len(self.distribution)} resamples, "
            f"{self.n_failed} failed, {self.n_singular} singular and repaired, "
            f"{self.n_exact} exact.",
            [
                header,
                *(
                    [name, *map(format_number, row)]
                    for name, row in zip(self.names, values, strict=True)
                ),
            ],
        )

    def plot(self, term: str | int = -1, *, ax: Axes | None = None) -> Axes:
        """A histogram of one coefficient's draws. Needs matplotlib.

        Parameters
        ----------
        term : str or int
            The name or index of the coefficient.
        ax : matplotlib.axes.Axes, optional
            The axes to draw on; by default, new ones.

        Returns
        -------
        matplotlib.axes.Axes
        """
        return plots.bootstrap(self, term, ax=ax)

    def __repr__(self) -> str:
        return self.summary()


def _choose_scheme(fit: Fit, kind: str) -> tuple[str, schemes.Scheme]:
    check_choice("kind", kind, ("auto", "pairs", "residual", "wild", "fast"))
    has_fast = Capability.FAST_BOOTSTRAP in fit.method._capabilities
    if kind == "auto":
        kind = "fast" if has_fast and not fit.exact_fit else "pairs"
    if kind == "fast" and (not has_fast or fit.exact_fit):
        raise ValueError(
            "The fast bootstrap is for S and MM fits that have an S scale and are not exact; "
            f'got {fit.method!r}. Use kind="pairs".'
        )
    if kind == "residual" and fit._sample.clusters is not None:
        raise ValueError('Resampling residuals would ignore the clusters. Use "pairs" or "wild".')
    if Capability.LINK in fit.method._capabilities:
        check_choice("kind, for a GLM,", kind, ("auto", "pairs"))
        return kind, schemes.reweight_rows(fit)
    if isinstance(fit, NonlinearFit):
        return kind, schemes.curves(fit, kind)
    if kind in ("residual", "wild"):
        return kind, schemes.new_errors(fit, kind)
    return kind, schemes.fast(fit) if kind == "fast" else schemes.pairs(fit)


def _transform(
    statistic: Callable[[Floats], Any], coef: Floats, draws: Floats
) -> tuple[Floats, Floats, Floats]:
    """A function's value at the fit and at each draw, and its gradient."""

    def apply(rows: Floats) -> Floats:
        return np.array([np.ravel(statistic(row)) for row in rows.copy()], dtype=float)

    steps = np.diag(1e-4 * draws.std(axis=0) + 1e-300)
    gradient = (apply(coef + steps) - apply(coef - steps)).T / (2 * np.diagonal(steps))
    return apply(coef[None])[0], apply(draws), gradient


def bootstrap(
    fit: Fit,
    *,
    n_resamples: int = 2000,
    kind: Literal["auto", "pairs", "residual", "wild", "fast"] = "auto",
    statistic: Callable[[Floats], Any] | None = None,
    rng: Seed = None,
    workers: int | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> Bootstrap:
    """Refit resamples of a fit's data; by cluster, if it has clusters.

    Parameters
    ----------
    fit
        The fit whose data and method are used.
    n_resamples
        The number of resamples.
    kind
        "pairs" resamples rows, and "residual" their errors. "wild" keeps each row's own error and
        changes its sign. "fast" is the fast and robust bootstrap of S and MM fits. "auto" is
        "fast" for those, and otherwise "pairs".
    statistic
        A function of the coefficients, to bootstrap in their place.
    rng
        What `numpy.random.default_rng` takes. None draws fresh entropy, which is kept as `seed`.
    workers, executor, progress
        As for `fit_batch`.

    Returns
    -------
    Bootstrap

    References
    ----------
    Efron, B. and Tibshirani, R. J. (1993). An Introduction to the Bootstrap. Chapman & Hall.

    Salibián-Barrera, M. and Zamar, R. H. (2002). Bootstrapping robust estimates of regression.
    Annals of Statistics 30, 556-582.

    Examples
    --------
    >>> fit = fr.fit("loss ~ air", fr.datasets.load("stackloss"))
    >>> fr.bootstrap(fit, n_resamples=500, rng=0).distribution.shape
    (500, 2)
    """
    if not isinstance(fit, Fit):
        raise TypeError(f"Expected the result of fr.fit, not {type(fit).__name__}.")
    check_count("n_resamples", n_resamples, 2)
    check_memory(n_resamples * (2 * len(fit.coef) + 4), "The bootstrap distribution")
    schedule = Schedule(workers, executor, progress).checked()
    if fit._off_plane_fraction:
        raise ValueError(
            f"The fit is exact: {1 - fit._off_plane_fraction:.0%} of the rows are tied on one "
            "plane, so its resamples would claim false certainty."
        )
    chosen_kind, scheme = _choose_scheme(fit, kind)
    seed, rng = draw_recorded_seed(rng)

    seconds = seconds_per_fit(fit._sample, LS() if chosen_kind == "fast" else fit.method)
    if isinstance(fit, NonlinearFit):
        seconds, schedule = 3e-3 + 100 * seconds, schedule._replace(workers=workers or 1)
    chunks = schedule.chunks(n_resamples, seconds, fit.n if kind in ("residual", "wild") else 1)
    tasks = (partial(scheme, seed, part) for part in chunks)
    fields = join(schedule.run(tasks, len(chunks), n_resamples * seconds), n_resamples)

    estimate, names, gradient = fit.coef, fit.names, None
    draws = fields["coef"][fields["status"] == Status.OK.value]
    if statistic is not None and len(draws):
        estimate, draws, gradient = _transform(statistic, fit.coef, draws)
        names = tuple(f"statistic[{j}]" for j in range(len(estimate)))
        draws = draws[np.isfinite(draws).all(axis=1)]
    if len(draws) < 2:
        raise ValueError(f"Only {len(draws)} of {n_resamples} resamples gave a finite result.")
    n_failed, n_exact = n_resamples - len(draws), int(fields["exact_fit"].sum())
    if n_failed > 0.01 * n_resamples or (n_exact > 0.05 * n_resamples and not fit.exact_fit):
        warn(
            f"Of {n_resamples} resamples, {n_failed} failed and {n_exact} were fitted exactly, so "
            "the bootstrap distribution is doubtful.",
            RobustWarning,
        )
    n_singular = int(np.sum(fields.get("singular", 0)))
    return Bootstrap(
        estimate, names, draws, chosen_kind, n_failed, n_singular, n_exact, rng, fit, gradient
    )
