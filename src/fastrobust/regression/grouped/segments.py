"""The driver that fits segments of the rows, in chunks, for groups and rolling windows."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastrobust._kernels.bindings.groups import SegmentFitter
from fastrobust._kernels.bindings.levels import find_weak_levels
from fastrobust._kernels.design.model import Status
from fastrobust._kernels.inference.request import CovarianceKind
from fastrobust._utils.parallel import (
    Schedule,
    check_memory,
    current_thread_context,
    stop_if_cancelled,
)
from fastrobust._utils.types import Floats, Indices, Mask
from fastrobust.regression.batch import FIT_FIELDS, Fields, join, reject_float32_collinearity
from fastrobust.regression.collinearity import CollinearityError, check_float32_rank
from fastrobust.regression.data import RegressionData, read_weights
from fastrobust.regression.methods.base import Capability, Method
from fastrobust.regression.methods.ls import LS
from fastrobust.regression.results.many import warn_of_statuses
from fastrobust.regression.results.summary import OUTLIER_CUTOFF
from fastrobust.regression.single import fit_sample
from fastrobust.regression.variance import HAC, CovarianceOption, resolve_kind

# Warm starts are interrupted at fixed indices, so that no result depends on the chunks.
RESTART_PERIOD = 64


class Segments(NamedTuple):
    """Segment b has the rows `order[starts[b]:stops[b]]`. Both bounds ascend."""

    starts: Indices
    stops: Indices
    order: Indices | None = None  # None is the identity

    def get_rows(self, first: int, stop: int) -> slice | Indices:
        """The rows that segments `first` to `stop - 1` span."""
        span = slice(self.starts[first], self.stops[stop - 1])
        return span if self.order is None else self.order[span]


class _Settings(NamedTuple):
    method: Method
    seed: int
    kind: CovarianceKind
    is_level: Mask | None
    restart_period: int
    with_rows: bool


def _take_rows(sample: RegressionData, rows: slice | Indices) -> RegressionData:
    if isinstance(rows, slice) or not sample.x.flags.c_contiguous:
        return sample._select_rows(rows)
    # `take` is several times faster than indexing, for short contiguous rows.
    return replace(
        replace(sample, x=sample.x[:, :0])._select_rows(rows), x=sample.x.take(rows, axis=0)
    )


def _check_sample(sample: RegressionData) -> None:
    """The checks that a single fit leaves to the kernels, where they would become a status."""
    if sample.dropped is None:
        sample.check_values()
    read_weights(sample.weights, "weights", len(sample.y), False)
    check_float32_rank(sample)


def _find_levels(sample: RegressionData) -> Mask | None:
    """The coefficients of categorical terms and of 0/1 columns, or None if there are none."""
    is_level = np.zeros(sample.p, bool)
    if sample.encoding is not None:
        is_level[list(sample.encoding.categorical_indices)] = True

    def is_indicator(x: Floats) -> Any:
        return ((x == 0) | (x == 1) | np.isnan(x)).all(axis=0)

    for j in np.flatnonzero(is_indicator(sample.x[:100]) & ~is_level[sample.intercept :]):
        is_level[j + sample.intercept] = is_indicator(sample.x[:, j])
    return is_level if is_level.any() else None


def _count_rows(sample: RegressionData, segments: Segments) -> NDArray[np.int64]:
    """Each segment's rows that have weight, repeats included."""
    if sample.weights is sample.counts is None:
        return (segments.stops - segments.starts).astype(np.int64)
    counts = np.zeros(len(sample.y), np.int64)
    counts[sample.active] = sample.active_counts
    totals = np.cumulative_sum(
        counts if segments.order is None else counts[segments.order], include_initial=True
    )
    return totals[segments.stops] - totals[segments.starts]


def _resolve_lags(cov: CovarianceOption | None, sample: RegressionData, n: Indices) -> Indices:
    """The HAC lags of each segment, or -1 where it has too few rows for those given."""
    if not isinstance(cov, HAC):
        return np.zeros(len(n), np.intp)

    def get_lags(row_count: int) -> int:
        y = np.broadcast_to(0.0, max(row_count, 1))
        return resolve_kind(cov, replace(sample, y=y, weights=None, counts=None)).lags

    if cov.lags is not None:
        return np.where(n > cov.lags, get_lags(int(n.max())), -1).astype(np.intp)
    distinct, indices = np.unique(n, return_inverse=True)
    return np.array([get_lags(row_count) for row_count in distinct.tolist()], np.intp)[indices]


def _split_by_cost(
    method: Method, p: int, segments: Segments, period: int, schedule: Schedule
) -> tuple[list[int], float]:
    """The bounds of chunks of similar cost, at multiples of `period`; and the total seconds."""
    sizes = segments.stops - segments.starts
    grid = np.geomspace(sizes.min(), sizes.max() + 1, 12)
    costs = [method._config.estimate_seconds(int(size), p) for size in grid]
    elapsed = 2 * np.cumsum(np.interp(sizes, grid, costs))  # a covariance costs about one fit
    count, seconds = len(sizes), float(elapsed[-1])
    chunk_count = len(schedule.chunks(count, seconds / count))
    bounds = np.searchsorted(elapsed, np.arange(chunk_count) * seconds / chunk_count)
    return [*np.unique(bounds // period * period).tolist(), count], seconds


def _mark_weak_levels(
    method: Method, sample: RegressionData, segments: Segments, fields: Fields, rows: Floats
) -> Mask:
    """For each segment and column, whether outliers dominate that level; last, the reference."""
    is_weak = np.zeros((len(segments.starts), sample.x.shape[1] + 1), bool)
    _, residuals, robust_weights = rows
    is_centred = method._tau in (None, 0.5)
    bounds = zip(segments.starts.tolist(), segments.stops.tolist(), strict=True)
    for b, ((start, stop), scale) in enumerate(zip(bounds, fields["scale"].tolist(), strict=True)):
        if math.isnan(scale):
            continue
        span = slice(start, stop)
        weights = None if sample.weights is None else sample.weights[span]
        counts = None if sample.counts is None else sample.counts[span]
        deviations = residuals[span]
        if scale and not is_centred:  # such a quantile's weights are min(1, scale / deviation)
            row_scales = 1.0 if weights is None else np.sqrt(weights)
            deviations = scale / np.maximum(robust_weights[span] * row_scales, 1e-150)
        for column, _, _ in find_weak_levels(
            sample.x[span], deviations, robust_weights[span], weights, counts,
            OUTLIER_CUTOFF * scale,
        ):  # fmt: skip
            is_weak[b, column] = column >= 0 or sample.intercept
    return is_weak


def _describe_weak_levels(sample: RegressionData, is_weak: Mask | None) -> list[str]:
    if is_weak is None:
        return []
    names = [*map(repr, sample.names[sample.intercept :]), "the reference level"]
    counts = is_weak.sum(axis=0).tolist()
    return [f"{name} in {k} of the fits" for name, k in zip(names, counts, strict=True) if k]


def _fit_chunk(
    settings: _Settings, sample: RegressionData, starts: Indices, stops: Indices, lags: Indices
) -> Fields:
    method = settings.method
    with_initial = method._needs_initial_fit
    fitter = SegmentFitter(
        method._config, sample, settings.seed, settings.kind, with_initial, settings.is_level,
        current_thread_context.get(),
    )  # fmt: skip
    fields = fitter.fit_segments(starts, stops, lags, settings.restart_period, settings.with_rows)
    stop_if_cancelled()
    rows, is_ill_conditioned = fields.pop("rows"), fields.pop("is_ill_conditioned")
    for b in np.flatnonzero(is_ill_conditioned).tolist() if sample.has_float32 else ():
        span = slice(starts[b], stops[b])
        if reject_float32_collinearity(_take_rows(sample, span), fields, b) and settings.with_rows:
            rows[:, span] = np.nan
    has_additive_errors = Capability.LINK not in method._capabilities
    if settings.with_rows and settings.is_level is not None and has_additive_errors:
        fields["is_weak"] = _mark_weak_levels(method, sample, Segments(starts, stops), fields, rows)
    return fields | {"rows": rows} if settings.with_rows else fields


def _raise_shared_error(
    sample: RegressionData, segments: Segments, settings: _Settings, fields: Fields
) -> None:
    """Raise if the cause of NaN lies in the model or the options, and not in some segments."""
    status = fields["status"]
    is_unsupported = fields["covariance_status"] == Status.BAD_ARGUMENT.value
    if is_unsupported.any():
        raise ValueError(
            f'cov="huber" and cov="plain" do not apply to {settings.method!r}; use "model".'
        )
    if not np.isnan(fields["coef"]).any(axis=1).all():
        return
    try:
        fit_sample(replace(sample, y=np.zeros(len(sample.y))), LS(), 0, 1)
    except CollinearityError:
        raise
    except ValueError:  # least squares has limits that the method may not have
        pass
    is_misapplied = np.isin(status, [Status.WRONG_MODEL, Status.BAD_COVERAGE, Status.BAD_RESPONSE])
    if is_misapplied.any() and status.min() > Status.NOT_CONVERGED.value:
        b = int(is_misapplied.argmax())
        fit_sample(_take_rows(sample, segments.get_rows(b, b + 1)), settings.method, 0, 1)


def fit_segments(
    sample: RegressionData,
    segments: Segments,
    method: Method,
    cov: CovarianceOption | None,
    seed: int,
    schedule: Schedule,
    *,
    warm_start: bool = False,
    with_rows: bool = False,
) -> Fields:
    """The fields of a `SegmentFits`. It warns once of all the fits that fail.

    `with_rows`, for disjoint segments, adds `_rows`. That has an array for each chunk, whose three
    rows are the fitted values, the residuals and the robust weights, in segment order.
    """
    if isinstance(cov, str) and cov in ("cr2", "cluster"):
        raise ValueError(f"cov={cov!r} requires clusters=, which fr.fit and fr.fit_batch take.")
    _check_sample(sample)
    count, kind = len(segments.starts), resolve_kind(cov, sample)
    check_memory(count * (3 * sample.p + 9), f"The results of {count} fits")
    n = _count_rows(sample, segments)
    lags, period = _resolve_lags(cov, sample, n), RESTART_PERIOD if warm_start else 1
    settings = _Settings(method, seed, kind.code, _find_levels(sample), period, with_rows)
    bounds, seconds = _split_by_cost(method, sample.p, segments, period, schedule)
    tasks = (
        partial(
            _fit_chunk, settings, _take_rows(sample, segments.get_rows(first, stop)),
            segments.starts[first:stop] - segments.starts[first],
            segments.stops[first:stop] - segments.starts[first], lags[first:stop],
        )
        for first, stop in pairwise(bounds)
    )  # fmt: skip
    rows: list[Floats] = []

    def collect_chunks() -> Iterator[Fields]:
        for chunk in schedule.run(tasks, len(bounds) - 1, seconds):
            if with_rows:
                rows.append(chunk.pop("rows"))
            yield chunk

    fields = join(collect_chunks(), count)
    _raise_shared_error(sample, segments, settings, fields)
    has_no_errors = np.isnan(fields["stderr"][fields["exact_fit"]]).all(axis=1)
    warn_of_statuses(
        fields["status"],
        len(has_no_errors) * bool(has_no_errors.any()),
        _describe_weak_levels(sample, fields.get("is_weak")),
    )
    has_formula = not (fields["covariance_status"] == Status.WRONG_MODEL.value).any()
    return (
        {name: fields[name] for name in FIT_FIELDS}
        | {"method": method, "names": sample.names, "n": n, "_df": fields["df"]}
        | {"_stderr": fields["stderr"] if has_formula else None}
        | ({"_rows": rows} if with_rows else {})
    )
