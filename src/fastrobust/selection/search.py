"""Choose among the terms of a model."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from fastrobust._utils.options import check_choice, check_number
from fastrobust._utils.parallel import Schedule, show_progress
from fastrobust._utils.tables import Table
from fastrobust._utils.types import Indices, Seed
from fastrobust.inference.drop import drop_test
from fastrobust.inference.hypothesis import Terms
from fastrobust.regression.results.fit import Fit
from fastrobust.regression.single import fit_sample
from fastrobust.selection.stepwise import eliminate_by_wald, search_stepwise
from fastrobust.selection.terms import Model, ModelSpace
from fastrobust.selection.validation import (
    PredictionLoss,
    check_linear_fit,
    check_loss,
    compute_scores,
    draw_folds,
    predict_held_out,
)

CV_FOLD_COUNT = 5
CV_REPEAT_COUNT = 3
CV_EQUIVALENT_PENALTY = 2  # cross-validation estimates the prediction error, as AIC does
# With more terms, refitting every neighbour on the path from the full model dominates the time.
MAX_TERMS_FROM_FULL_MODEL = 10


@dataclass(frozen=True, eq=False)
class Selection:
    """The result of `select`.

    Attributes
    ----------
    terms
        The names of the chosen terms, without the intercept.
    fit
        The fit of the chosen model, by the same method.
    table
        The `terms` and the `score` of every model that was scored, best first.

    Examples
    --------
    >>> fit = fr.fit("loss ~ air + temp + acid", fr.datasets.load("stackloss"))
    >>> len(fr.select(fit, search="all").table["score"])
    8
    """

    terms: tuple[str, ...]
    fit: Fit
    table: Table


def _compute_rfpe(fit: Fit, penalty: float, dropped: Indices) -> float:
    chi_square = len(dropped) * drop_test(fit, drop=dropped).statistic if len(dropped) else 0
    return float(chi_square + penalty * (len(fit.coef) - len(dropped)))


def _compute_cv_score(
    fit: Fit, folds: list[Indices], loss: PredictionLoss, dropped: Indices
) -> float:
    rows = fit._sample.without(dropped).compact()
    predictions = (predict_held_out(fit, rows, labels, None) for labels in folds)
    return float(compute_scores(rows, predictions, loss).mean())


def _score_models(
    fit: Fit,
    space: ModelSpace,
    criterion: Callable[[Indices], float],
    search: str,
    penalty: float,
    progress: bool | None,
) -> dict[Model, float]:
    """Return the score of each model that the search visits."""
    subsets = space.list_subsets() if search == "all" else []
    count = len(subsets) or len(space.optional_terms) ** 2
    seconds = 10 * count * fit.method._config.estimate_seconds(len(fit.fitted), len(fit.coef))
    scores: dict[Model, float] = {}
    with show_progress(progress, len(subsets) or None, "model", seconds + 1e-3 * count) as advance:

        def get_score(model: Model) -> float:
            if model not in scores:
                scores[model] = criterion(space.get_dropped_indices(model))
                advance(1)
            return scores[model]

        for model in subsets:
            get_score(model)
        if search == "stepwise":
            start, decisive_terms = space.full_model, frozenset[str]()
            if len(space.optional_terms) > MAX_TERMS_FROM_FULL_MODEL:
                proposal = eliminate_by_wald(fit, space, penalty)
                if get_score(proposal[0]) <= get_score(start):
                    start, decisive_terms = proposal
            search_stepwise(space, start, decisive_terms, get_score)
    return scores


def select(
    fit: Fit,
    *,
    criterion: Literal["rfpe", "cv"] = "rfpe",
    search: Literal["stepwise", "all"] = "stepwise",
    keep: Terms = (),
    penalty: float | None = None,
    loss: PredictionLoss | None = None,
    rng: Seed = None,
    progress: bool | None = None,
) -> Selection:
    """Choose among the terms of a fit. The intercept stays, as do the parts of an interaction kept.

    Parameters
    ----------
    fit
        The fit of the full model.
    criterion
        "rfpe" is the robust final prediction error, for LS, M, MM and quantile fits: the drop
        test's chi-square against the full model, plus `penalty` for each coefficient. "cv" is
        `cross_validate` with its `loss` and `rng`, repeated three times, for any method.
    search
        "all" scores every subset of up to 15 terms. "stepwise" drops or adds one term at a time,
        until no such change lowers the score. It starts from the full model or, with more than 10
        terms, from the result of backward elimination by Wald statistics, and then keeps
        without a refit any term whose Wald chi-square is over 20 times its penalty.
    keep
        Terms that must stay.
    penalty
        By default log n, which finds the true terms in large samples. 2 gives the classical
        criterion, which like AIC predicts well but keeps one useless term in six.
    loss, rng
        As for `cross_validate`, with `criterion="cv"`.
    progress
        Forces the progress bar on or off. By default a long search shows one.

    Returns
    -------
    Selection

    References
    ----------
    Maronna, Martin and Yohai (2006). Robust Statistics: Theory and Methods. Wiley.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(200, 4))
    >>> fr.select(fr.fit(X, X[:, 0] - X[:, 2] + rng.standard_t(3, 200))).terms
    ('x1', 'x3')
    """
    check_linear_fit(fit)
    check_choice("criterion", criterion, ("rfpe", "cv"))
    check_choice("search", search, ("stepwise", "all"))
    Schedule(progress=progress).checked()
    if (penalty is not None) if criterion == "cv" else (loss is not None or rng is not None):
        raise ValueError('penalty applies only to "rfpe", and loss and rng only to "cv".')
    if criterion == "cv":
        loss, penalty = "tau" if loss is None else loss, CV_EQUIVALENT_PENALTY
        check_loss(loss)
        folds = list(draw_folds(fit._sample, CV_FOLD_COUNT, CV_REPEAT_COUNT, rng))
        compute_score = partial(_compute_cv_score, fit, folds, loss)
    else:
        penalty = math.log(fit.n) if penalty is None else penalty
        check_number("penalty", penalty, 0, ends="[)")
        compute_score = partial(_compute_rfpe, fit, penalty)
    space = ModelSpace(fit, keep)
    scores = _score_models(fit, space, compute_score, search, penalty, progress)
    models = sorted(scores, key=scores.__getitem__)
    table = Table(
        terms=np.array([", ".join(space.get_terms(model)) for model in models]),
        score=np.array([scores[model] for model in models]),
    )
    data = fit._sample.without(space.get_dropped_indices(models[0]))
    return Selection(
        space.get_terms(models[0]), fit_sample(data, fit.method, fit._seed, None), table
    )
