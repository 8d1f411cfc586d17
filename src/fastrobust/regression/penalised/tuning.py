"""The default alphas of a path, and the choice among them by robust cross-validation."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fastrobust._utils.parallel import Schedule, show_progress
from fastrobust._utils.types import Floats, Indices
from fastrobust.regression.data import RegressionData
from fastrobust.regression.methods.base import Capability
from fastrobust.regression.penalised.registry import create_tracer
from fastrobust.regression.penalised.tracers import MIN_L1_RATIO, ZERO_SCALE, Tracer
lazy from fastrobust.selection.validation import compute_scores, draw_folds

PATH_LENGTH = 50
FOLD_TOLERANCE = 1e-6
BLOCK_LENGTH = 8  # alphas between two tests of whether to stop
BLOCK_RATIO = 2.5  # of the alphas at the ends of a block; squared for a ridge
MAX_BLOCKS = 25
OVERFIT_RATIO = 1.1  # of a score to the best one
MIN_IMPROVEMENT = 1e-3  # relative, over one block
MAX_CHECK_ERROR = 1e6  # in robust scales of y


class ValidationCurve(NamedTuple):
    alphas: Floats
    scores: Floats


def get_alpha_range(tracer: Tracer) -> float:
    """The ratio of the largest default alpha to the smallest."""
    is_wide = tracer.data.total <= len(tracer.data.factors)
    return (1e2 if is_wide else 1e3) * (1e3 if tracer.options.l1_ratio < MIN_L1_RATIO else 1)


def compute_default_alphas(tracer: Tracer) -> Floats:
    return tracer.compute_max_alpha() * np.geomspace(1, 1 / get_alpha_range(tracer), PATH_LENGTH)


def predict_rows(x: Floats, coef: Floats, intercept: bool) -> Floats:
    """The prediction for each row of x, on the last axis. x may be sparse."""
    with np.errstate(over="ignore", invalid="ignore"):
        return (x @ coef[..., intercept:].T).T + (coef[..., :1] if intercept else 0)


class Fold:
    """A path on the rows outside one fold, which is extended block by block."""

    def __init__(self, rows: RegressionData, held_out: Indices, full: Tracer) -> None:
        counts = rows.active_counts.copy()
        counts[held_out] = 0
        training = replace(rows, counts=counts).compact()
        training = training if rows.counts is not None else replace(training, counts=None)
        self.tracer = create_tracer(training, full.options._replace(tolerance=FOLD_TOLERANCE))
        self.held_out, self.x = held_out, rows.x[held_out]
        self.has_passed_signal = False

    def predict_block(self, alphas: Floats) -> Floats:
        data, points = self.tracer.data, self.tracer.trace(alphas, lambda count: None)
        self.has_passed_signal |= self.tracer.has_passed_signal(alphas[-1], points[-1])
        coef = data.restore_coef(np.array([point.coef for point in points]))
        return predict_rows(self.x, coef, data.intercept)


def score_predictions(rows: RegressionData, predictions: Floats, full: Tracer) -> Floats:
    """The τ-scale of each row of errors, or for a quantile the mean check loss."""
    data = full.data
    bound = 1e100 if full.method._tau is None else MAX_CHECK_ERROR
    with np.errstate(over="ignore", invalid="ignore"):
        errors = np.clip(
            np.nan_to_num((rows.y - predictions) / data.y_unit, nan=bound), -bound, bound
        )
    if full.method._tau is None:
        return data.y_unit * compute_scores(replace(rows, y=np.zeros(len(rows.y))), errors, "tau")
    losses = full.method._compute_rho(errors * rows.sqrt_weights, rows.active_counts)
    return data.y_unit * (losses @ rows.active_counts) / data.total


def cross_validate_path(
    rows: RegressionData, full: Tracer, n_folds: int, workers: int | None
) -> ValidationCurve:
    """Score decreasing alphas until the fits overfit, or no longer improve.

    No fixed range suits both weak and strong signals, and the smallest alphas cost the most.
    """
    labels = next(draw_folds(rows, n_folds, 1, full.options.seed))
    folds = [Fold(rows, np.flatnonzero(labels == label), full) for label in range(n_folds)]
    ratio = BLOCK_RATIO ** (2 if full.options.l1_ratio < MIN_L1_RATIO else 1)
    grid = full.compute_max_alpha() / ratio ** (np.arange(MAX_BLOCKS * BLOCK_LENGTH) / BLOCK_LENGTH)
    searches = Capability.HIGH_BREAKDOWN in full.method._capabilities
    block_seconds = n_folds * (full.data.design.size * 2e-8 + (5e-3 if searches else 0))
    schedule, scores = Schedule(workers, progress=False), np.empty(0)
    with show_progress(None, None, "alpha", 10 * block_seconds) as advance:
        for alphas in grid.reshape(MAX_BLOCKS, BLOCK_LENGTH):
            predictions = np.empty((BLOCK_LENGTH, len(rows.y)))
            tasks = (partial(fold.predict_block, alphas) for fold in folds)
            for fold, values in zip(
                folds, schedule.run(tasks, n_folds, block_seconds), strict=True
            ):
                predictions[:, fold.held_out] = values
            previous_best = scores.min(initial=np.inf)
            scores = np.append(scores, score_predictions(rows, predictions, full))
            advance(BLOCK_LENGTH)
            has_stalled = scores.min() > (1 - MIN_IMPROVEMENT) * previous_best and (
                scores[-1] > OVERFIT_RATIO * scores.min()
                or grid[0] / alphas[-1] >= get_alpha_range(full)
            )
            if scores.min() <= ZERO_SCALE * full.data.residual_unit or (
                has_stalled and all(fold.has_passed_signal for fold in folds)
            ):
                break
    return ValidationCurve(grid[: len(scores)], scores)
