"""Cross-validation with losses that outliers cannot dominate."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from fastrobust._utils.arrays import compute_weighted_median
from fastrobust._utils.frozen import Frozen
from fastrobust._utils.options import check_choice, check_count
from fastrobust._utils.parallel import Schedule, check_memory, show_progress
from fastrobust._utils.tables import Report
from fastrobust._utils.types import Floats, Indices, Seed
from fastrobust.losses import compute_clipped_square_mean
from fastrobust.regression import variance
from fastrobust.regression.data import RegressionData
from fastrobust.regression.fitting import fit_without_aliases
from fastrobust.regression.methods.base import check_linear
from fastrobust.regression.nonlinear.fitting import NonlinearFit
from fastrobust.regression.results.fit import Fit

type PredictionLoss = Literal["tau", "median", "absolute", "squared"] | Callable[[Floats], float]

MAX_REPEATS = 10**6
TAU_CAP = 3  # in robust scales
MAD_CONSISTENCY_FACTOR = 1.4826
LOSS_DESCRIPTIONS = {
    "tau": f"root mean squared error, each error capped at {TAU_CAP} robust scales",
    "median": "median absolute error",
    "absolute": "mean absolute error",
    "squared": "root mean squared error",
}


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation(Frozen):
    """The result of `cross_validate`. It prints as a short report.

    Attributes
    ----------
    score
        The mean of `scores`; lower is better.
    scores
        The loss of the held-out errors, for each repeat.
    predictions
        A row for each repeat, with each data row's prediction when it was held out.

    Examples
    --------
    >>> result = fr.cross_validate(fr.fit([1, 2, 3, 4], [1, 3, 2, 4], method="ls"), n_folds=4)
    >>> result.summary().splitlines()[:2]
    ['4-fold cross-validation, 1 repeat', 'Method: LS()']
    """

    score: float
    scores: Floats
    predictions: Floats
    _description: str

    def summary(self) -> Report:
        """Return the folds, the method, the loss and the score, as a printable report."""
        score = f"Score: {self.score:.4g}"
        if len(self.scores) > 1:
            score += f" (standard deviation over repeats {self.scores.std(ddof=1):.2g})"
        return Report(f"{self._description}\n{score}")

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def check_linear_fit(fit: Any) -> None:
    if not isinstance(fit, Fit) or isinstance(fit, NonlinearFit):
        raise TypeError(f"fit must be the result of fr.fit; got {type(fit).__name__}.")
    check_linear(fit.method, "Model selection")


def check_loss(loss: PredictionLoss) -> None:
    if not callable(loss):
        check_choice("loss", loss, LOSS_DESCRIPTIONS)


def _evaluate_loss(errors: Floats, rows: RegressionData, loss: PredictionLoss) -> float:
    if callable(loss):
        return float(loss(errors[rows.get_expanded_row_indices()]))
    magnitudes, counts = np.minimum(np.abs(errors), 1e150), rows.active_counts
    n = counts.sum()
    if loss == "absolute":
        return float(magnitudes @ counts / n)
    if loss == "squared":
        return float(np.sqrt(magnitudes**2 @ counts / n))
    median = compute_weighted_median(magnitudes, counts)
    if loss == "median":
        return median
    capped = np.minimum(magnitudes, TAU_CAP * MAD_CONSISTENCY_FACTOR * median)
    return float(np.sqrt(capped**2 @ counts / n / compute_clipped_square_mean(TAU_CAP)))


def compute_scores(
    rows: RegressionData, predictions: Iterable[Floats], loss: PredictionLoss
) -> Floats:
    """Return the loss of each repeat's predictions. Every row of `rows` must have weight."""
    errors = ((rows.y - each) * rows.sqrt_weights for each in predictions)
    return np.array([_evaluate_loss(each, rows, loss) for each in errors])


def draw_folds(data: RegressionData, n_folds: int, n_repeats: int, rng: Seed) -> Iterator[Indices]:
    """For each repeat, yield the fold of each active row."""
    units = (
        np.arange(len(data.active_counts))
        if data.clusters is None
        else variance.cluster_codes(data)
    )
    unit_count = int(units.max()) + 1
    check_count("n_folds", n_folds, 2, unit_count)
    generator = np.random.default_rng(0 if rng is None else rng)
    return ((generator.permutation(unit_count) % n_folds)[units] for _ in range(n_repeats))


def predict_held_out(
    fit: Fit,
    rows: RegressionData,
    folds: Indices,
    workers: int | None,
    advance: Callable[[int], Any] | None = None,
) -> Floats:
    """Predict each fold from the others, by the method of `fit`."""
    predictions, counts = np.zeros(len(folds)), rows.active_counts
    for fold in range(folds.max() + 1):
        is_held_out = folds == fold
        training = replace(rows, counts=counts * ~is_held_out)
        refit = fit_without_aliases(training, fit.method, fit._seed, workers)[0]
        predictions[is_held_out] = refit.fitted[is_held_out]
        if advance is not None:
            advance(1)
    return predictions


def cross_validate(
    fit: Fit,
    *,
    n_folds: int = 5,
    n_repeats: int = 1,
    loss: PredictionLoss = "tau",
    rng: Seed = None,
    workers: int | None = None,
    progress: bool | None = None,
) -> CrossValidation:
    """Estimate how well a fit's method and model predict rows that they have not seen.

    The rows are split at random into folds, and each fold is predicted by a fit to the others.
    A cluster, or the copies of a row, stay in one fold.

    Parameters
    ----------
    fit
        The result of `fr.fit`.
    n_folds, n_repeats
        The number of folds, and of independent splits (at most a million).
    loss
        "tau" (the root mean square of the errors, each capped at three robust scales), the
        "median" or mean "absolute" error, the root mean "squared" error, or a function of the
        errors.
    rng
        Seeds the splits. None is a fixed seed, so that fits of the same data can be compared.
    workers
        Threads for each long search, as for `fr.fit`.
    progress
        Forces the progress bar on or off. By default long work shows one.

    Returns
    -------
    CrossValidation

    References
    ----------
    Ronchetti, E., Field, C. and Blanchard, W. (1997). Robust linear model selection by
    cross-validation. JASA 92, 1017-1023.

    Examples
    --------
    >>> x = np.arange(50.0)
    >>> y = x + np.random.default_rng(0).normal(size=50) + 100 * (x % 10 == 0)
    >>> mm, ls = (fr.cross_validate(fr.fit(x, y, method=m)).score for m in ("mm", "ls"))
    >>> mm < 2 < ls
    True
    """
    check_linear_fit(fit)
    check_loss(loss)
    check_count("n_repeats", n_repeats, 1, MAX_REPEATS)
    Schedule(workers, None, progress).checked()
    data, rows = fit._sample, fit._sample.compact()
    splits = draw_folds(data, n_folds, n_repeats, rng)
    check_memory(n_repeats * len(data.y), f"The predictions of n_repeats={n_repeats}")
    predictions, active = np.full((n_repeats, len(data.y)), np.nan), data.active
    fit_count = n_folds * n_repeats
    seconds = fit_count * (fit.method._config.estimate_seconds(len(rows.y), rows.p) + 1e-4)
    with show_progress(progress, fit_count, "fit", seconds) as advance:
        for repeat, folds in enumerate(splits):
            predictions[repeat, active] = predict_held_out(fit, rows, folds, workers, advance)
    scores = compute_scores(rows, (each[active] for each in predictions), loss)
    if data.offset is not None:
        predictions += data.offset
    loss_name = getattr(loss, "__name__", repr(loss)) if callable(loss) else LOSS_DESCRIPTIONS[loss]
    description = (
        f"{n_folds}-fold cross-validation{'' if data.clusters is None else ' by cluster'}, "
        f"{n_repeats} repeat{'s' * (n_repeats > 1)}\nMethod: {fit.method!r}\nLoss: {loss_name}"
    )
    return CrossValidation(float(scores.mean()), scores, predictions, description)
