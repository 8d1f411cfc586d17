"""The kinds of bootstrap. Each is a picklable function from a run of indices to their fits."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fastrobust._kernels.bindings.replicates import Replicates, draw_responses
from fastrobust._kernels.design.model import Status
from fastrobust._utils.parallel import current_thread_context, stop_if_cancelled
from fastrobust._utils.types import Floats, Indices
from fastrobust.regression import variance
from fastrobust.regression.batch import Fields, fit_chunk
from fastrobust.regression.data import RegressionData
from fastrobust.regression.methods.base import Capability, Method
from fastrobust.regression.methods.ls import LS
from fastrobust.regression.nonlinear.estimators import solve_curve
from fastrobust.regression.nonlinear.fitting import NonlinearFit
from fastrobust.regression.results.fit import Fit
from fastrobust.regression.single import fit_sample

type Scheme = Callable[[int, slice], Fields]
# A low value, a high one, and the chance of the low one.
type TwoPoints = tuple[float, float, float]
_SIGNS = -1.0, 1.0, 0.5


def _clusters(sample: RegressionData) -> tuple[Indices | None, int]:
    if sample.clusters is None:
        return None, len(sample.y)
    codes = variance.cluster_codes(sample)
    return codes, int(codes.max()) + 1


def _fit_pairs(
    sample: RegressionData,
    method: Method,
    search_seed: int,
    n_draws: int,
    start: Floats | None,
    tallied: Floats | None,
    seed: int,
    part: slice,
) -> Fields:
    thread_context = current_thread_context.get()
    replicates = Replicates(
        method._config,
        sample.x,
        sample.weights,
        sample.counts,
        sample.intercept,
        search_seed,
        thread_context,
        True,
    )
    return replicates.resample_pairs(
        sample.y,
        *_clusters(sample),
        n_draws,
        start,
        tallied,
        seed,
        part.start,
        part.stop - part.start,
    )


def _resample_size(sample: RegressionData, method: Method) -> int:
    """The rows, or clusters, that one resample draws.

    Repeats add to the roughness of a quantile fit, so that n draws overstate its variance by a
    share of about sqrt(slopes / n). The extra draws, whose form comes from simulation, undo that.
    """
    if sample.clusters is not None:
        return _clusters(sample)[1]
    n, tau = sample.n, method._tau
    return n if tau is None else n + round(2 * (tau * (1 - tau) * n * (sample.p - 1)) ** 0.5)


def pairs(fit: Fit) -> Scheme:
    sample, method = fit._sample.compact(), fit.method
    start = fit.coef if Capability.CONVEX in method._capabilities else None
    return partial(
        _fit_pairs, sample, method, fit._seed, _resample_size(sample, method), start, None
    )


def _correct(
    draw: Scheme, coef: Floats, matrix: Floats, drift: Floats, seed: int, part: slice
) -> Fields:
    fields = draw(seed, part)
    # Unlike a matrix product, einsum rounds the same way for chunks of any size.
    steps = np.einsum("bj,kj->bk", fields["coef"], matrix)
    fields["coef"] = coef + steps + fields["tally"][:, None] * drift
    return fields


def fast(fit: Fit) -> Scheme:
    """Salibián-Barrera and Zamar's: one weighted step with the fit's own weights, then corrected.

    Rejected rows keep their weight of zero, so no resample can hold too many outliers.
    """
    first = fit.initial or fit
    sample, loss, scale_loss = fit._sample.compact(), fit.method._loss, first.method._loss
    assert loss is not None and scale_loss is not None
    counts = sample.active_counts
    active, sqrt_weights = fit._sample.active, sample.sqrt_weights
    u, v = (
        np.clip(each.residuals[active] * sqrt_weights / fit.scale, -1e9, 1e9)
        for each in (fit, first)
    )
    root = np.sqrt(loss.weight(u))
    whitened = variance.whiten_design(sample, fit.method, root**2, with_rows=True)
    rows = np.where(root[:, None] > 0, whitened.rows, 0) * np.sqrt(sample.n)

    slopes = rows.T * (counts * loss.dpsi(u))
    to_coef = fit.scale * np.sqrt(sample.n) * whitened.transform @ np.linalg.inv(slopes @ rows)
    drift = -to_coef @ (slopes @ u) / (counts @ (scale_loss.psi(v) * v))
    tallied = scale_loss.rho(v) - counts @ scale_loss.rho(v) / sample.n
    weighted = RegressionData(
        x=rows * root[:, None],
        y=u * root,
        intercept=False,
        counts=sample.counts,
        clusters=sample.clusters,
    )
    draw = partial(_fit_pairs, weighted, LS(), 0, _resample_size(sample, LS()), None, tallied)
    return partial(_correct, draw, fit.coef, sample.n * to_coef, drift)


class _Noise(NamedTuple):
    base: Floats
    spread: Floats
    pool: Floats | None
    two_points: TwoPoints
    codes: Indices | None
    n_clusters: int

    def draw(self, seed: int, part: slice) -> Floats:
        return draw_responses(*self, seed, part.start, part.stop - part.start)


def _noise(fit: Fit, kind: str) -> tuple[RegressionData, _Noise]:
    sample, rows = fit._sample.expand_frequency_weights(), fit._sample.get_expanded_row_indices()
    root = np.broadcast_to(sample.sqrt_weights, len(rows))
    # A rejected row stays as it is. New errors would turn a bad leverage point into a good one.
    rejected = np.isin(rows, fit.outliers) & (fit.robust_weights[rows] == 0)
    base = np.where(rejected, sample.y, fit._sample.subtract_offset(fit.fitted)[rows])
    r = np.where(rejected, 0, fit.residuals[rows] * root)
    if kind == "wild":
        spread, two_points = _wild(fit, sample, r, fit.robust_weights[rows] * ~rejected)
        return sample, _Noise(base, spread * ~rejected / root, None, two_points, *_clusters(sample))
    if fit.method._tau is not None:
        pool = np.delete(r, np.argsort(np.abs(r))[: sample.p])  # the zeros of the basis
    else:
        pool = r[~rejected] * np.sqrt(len(r) / (len(r) - sample.p))
    if Capability.LINEAR_IN_RESPONSE in fit.method._capabilities:
        pool -= pool.mean()
    return sample, _Noise(base, ~rejected / root, pool, _SIGNS, None, len(r))


def _wild(fit: Fit, sample: RegressionData, r: Floats, weights: Floats) -> tuple[Floats, TwoPoints]:
    """Residuals with what their own rows absorbed put back, and what to multiply them by.

    The power 2 and the factor 3.9 / sqrt(p) come from simulation of the intervals' coverage.
    """
    is_kept = (weights > 0).astype(float)
    leverages = is_kept * variance.whiten_design(sample, fit.method, is_kept).distances
    tau = fit.method._tau
    if tau is None:
        power = 1 if Capability.LINEAR_IN_RESPONSE in fit.method._capabilities else 2
        return r / (1 - np.minimum(leverages, 0.5)) ** power, _SIGNS
    # After Feng, He and Hu (2011), whose factor is 1.
    model = variance.resolve_kind("model", sample)
    scores = variance.estimate_covariance(fit, fit.method, model, with_psi=True)
    if scores.mean_slope > 0:
        counts = fit._sample.active_counts.astype(np.intp)
        psi = scores.psi[: len(counts)].repeat(counts)
        r = r + 3.9 / np.sqrt(sample.p) * leverages * psi * fit.scale / scores.mean_slope
    return (r, _SIGNS) if tau == 0.5 else (np.abs(r), (-2 * tau, 2 * (1 - tau), tau))


def _fit_responses(
    sample: RegressionData, method: Method, search_seed: int, noise: _Noise, seed: int, part: slice
) -> Fields:
    return fit_chunk(replace(sample, y=noise.draw(seed, part)), method, search_seed)


def new_errors(fit: Fit, kind: str) -> Scheme:
    """The residual and the wild bootstrap, which keep the design."""
    sample, noise = _noise(fit, kind)
    return partial(_fit_responses, sample, fit.method, fit._seed, noise)


def _fit_curves(fit: NonlinearFit, noise: _Noise | None, seed: int, part: slice) -> Fields:
    sample, rows = fit._sample, fit._sample.get_expanded_row_indices()
    count = part.stop - part.start
    if noise is None:
        numbers = np.zeros(len(rows)), np.ones(len(rows)), rows.astype(float)
        draws = _Noise(*numbers, _SIGNS, None, len(rows)).draw(seed, part)
    else:
        draws = noise.draw(seed, part)
    coef, status = np.full((count, sample.p), np.nan), np.full(count, Status.NOT_FINITE.value)
    for b, draw in enumerate(draws):
        stop_if_cancelled()
        chosen = draw.astype(int) if noise is None else rows
        y = sample.y[chosen] if noise is None else draw
        weights = None if sample.weights is None else sample.weights[chosen]
        curve, start = fit._curve._replace(rows=chosen), (fit.initial or fit).coef
        solution = solve_curve(curve, y, weights, fit.method, start, None)
        if solution.converged:
            coef[b], status[b] = solution.point.coef, Status.OK
    return {"coef": coef, "status": status, "exact_fit": np.zeros(count, bool)}


def curves(fit: NonlinearFit, kind: str) -> Scheme:
    if kind == "fast":  # it needs only the tangent model
        return fast(fit)
    return partial(_fit_curves, fit, None if kind == "pairs" else _noise(fit, kind)[1])


def _fit_with_new_counts(sample: RegressionData, method: Method, seed: int, part: slice) -> Fields:
    codes, cluster_count = _clusters(sample)
    counts, count = sample.active_counts, part.stop - part.start
    coef, status = np.full((count, sample.p), np.nan), np.full(count, Status.NOT_FINITE.value)
    for b in range(count):
        stop_if_cancelled()
        rng = np.random.default_rng([seed, part.start + b])
        if codes is None:
            copies = rng.multinomial(sample.n, counts / counts.sum()).astype(float)
        else:
            draws = rng.integers(cluster_count, size=cluster_count)
            copies = counts * np.bincount(draws, minlength=cluster_count)[codes]
        with suppress(ValueError):  # a resample may be separated, collinear or too small
            fit = fit_sample(replace(sample, counts=copies), method, 0, 1)
            coef[b], status[b] = fit.coef, Status.OK if fit.converged else Status.NOT_CONVERGED
    return {"coef": coef, "status": status, "exact_fit": np.zeros(count, bool)}


def reweight_rows(fit: Fit) -> Scheme:
    """The pairs bootstrap of a GLM, whose kernel reads the caller's own rows."""
    return partial(_fit_with_new_counts, fit._sample.compact(), fit.method)
