"""Fits to a batch of responses of one length."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Literal
lazy from concurrent.futures import Executor

import numpy as np
from numpy.typing import NDArray
lazy import pandas as pd

from fastrobust._kernels.bindings import methods as kernels
from fastrobust._kernels.bindings.replicates import Replicates
from fastrobust._kernels.design.model import Status
from fastrobust._utils.arrays import as_floats, as_matrix, check_finite, match_columns
from fastrobust._utils.frozen import freeze
from fastrobust._utils.options import check_flag, draw_seed
from fastrobust._utils.parallel import SERIAL, Schedule, check_memory, current_thread_context
from fastrobust._utils.types import Floats, Indices, Mask, Seed
from fastrobust.regression.batch_data import UnbalancedData, select_replicates
from fastrobust.regression.batch_data import read_batch as read_batch
from fastrobust.regression.collinearity import CollinearityError, check_float32_rank
from fastrobust.regression.data import RegressionData, with_intercept
from fastrobust.regression.methods.base import Method, NoFormulaError
from fastrobust.regression.methods.registry import MethodName, as_method
from fastrobust.regression.results.estimates import Estimates
from fastrobust.regression.results.fit import Fit
from fastrobust.regression.results.many import (
    StatusMixin,
    create_coefficient_frame,
    warn_of_statuses,
)
from fastrobust.regression.single import fit_sample
from fastrobust.regression.variance import (
    HAC,
    CovarianceOption,
    Kind,
    estimate_covariance,
    resolve_kind,
    set_default_kind,
)

if TYPE_CHECKING:
    from fastrobust._kernels.bindings.inference import Covariance

type Fields = dict[str, Any]
_ROW_FIELDS = ("fitted", "residuals", "robust_weights")


def _create_row_property(name: str) -> Any:
    def get_rows(batch: Batch) -> Floats:
        return batch._with_rows._rows[name]  # type: ignore[index]

    return property(get_rows, doc=f"`{name}` of each fit, computed when first asked for.")


@dataclass(frozen=True, eq=False, repr=False)
class Batch(Estimates, StatusMixin):
    """The result of `fit_batch`: the fields of a `Fit`, each with a leading axis of B replicates.

    `batch[b]` is fit b as a `Fit`. `wald_test`, `drop_test` and `resampling_test` take a batch.

    Attributes
    ----------
    status : ndarray of shape (B,)
        The `Status` of each fit. One that failed has NaN in every field.
    n, df_residual : int or ndarray of shape (B,)
        Arrays if the replicates have their own weights or missing rows.

    Examples
    --------
    >>> x = np.arange(20.0)
    >>> batch = fr.fit_batch(x, np.outer([1, 2, 3], x) + np.sin(7 * x) / 10, method="huber")
    >>> len(batch), batch.stderr.shape, batch[2].coef[1].round(1).item()
    (3, (3, 2), 3.0)
    """

    method: Method
    coef: Floats
    scale: Floats
    objective: Floats
    bandwidth: Floats
    n_iter: NDArray[np.int32]
    status: NDArray[np.int8]
    exact_fit: Mask
    non_unique: Mask
    initial: Batch | None
    _sample: RegressionData
    _seed: int
    _rows: dict[str, Floats] | None

    fitted = _create_row_property("fitted")
    residuals = _create_row_property("residuals")
    robust_weights = _create_row_property("robust_weights")

    def __len__(self) -> int:
        return len(self.coef)

    def __repr__(self) -> str:
        return f"<Batch of {len(self)} fits by {self.method!r}, {self.n_failed} failed>"

    def __getitem__(self, index: int) -> Fit:
        sample = select_replicates(self._sample, range(len(self))[index])
        check_float32_rank(sample)
        return fit_sample(sample, self.method, self._seed, 1)

    @cached_property
    def n(self) -> int | Indices:  # type: ignore[override]  # it can differ among the fits
        """The rows that took part, each as often as its frequency weight."""
        if isinstance(self._sample, UnbalancedData):
            return freeze(self._sample.frequencies.sum(axis=1).astype(np.int64))
        return self._sample.n

    @property
    def _with_rows(self) -> Batch:
        # Caching self would make a cycle, and keep the rows until the next garbage collection.
        return self._refitted if self._rows is None else self

    @cached_property
    def _refitted(self) -> Batch:
        return fit_many(self._sample, self.method, self._seed, Schedule(), with_rows=True)

    def _iterate_parts(self) -> Iterator[Batch]:
        """A few fits at a time, with their rows, so that memory stays bounded."""
        size = max(2**21 // (self._sample.y.shape[-1] * self._sample.p), 1)
        if len(self) <= size:
            yield self._with_rows
            return
        for first in range(0, len(self), size):
            yield self._select_fits(slice(first, first + size))._with_rows

    def _split(self) -> Iterator[Batch]:
        """`_iterate_parts`, with zeros at dropped rows, so that weighted sums are finite."""
        for part in self._iterate_parts():
            sample, dropped = part._sample, part._sample.dropped
            if dropped is None or part._rows is None:
                yield part
                continue
            rows = {name: np.where(dropped, 0.0, values) for name, values in part._rows.items()}
            sample = replace(
                sample, x=np.nan_to_num(sample.x), y=np.nan_to_num(sample.y), dropped=None
            )
            yield replace(part, _sample=sample, _rows=rows)

    def _select_fits(self, part: slice) -> Batch:
        fields = {k: v[part] for k, v in vars(self).items() if k in FIT_FIELDS}
        rows = self._rows and {name: values[part] for name, values in self._rows.items()}
        initial = None if self.initial is None else self.initial._select_fits(part)
        sample = select_replicates(self._sample, part)
        return Batch(
            self.method, **fields, initial=initial, _sample=sample, _seed=self._seed, _rows=rows
        )

    def _estimate_covariance(self, kind: Kind, **options: Any) -> Covariance:
        if kind.is_clustered and isinstance(self._sample, UnbalancedData):
            return self._estimate_each_covariance(kind, **options)
        with_rows = self._rows is not None
        if with_rows or (self.method._has_residual_scores and not self.exact_fit.any()):
            return estimate_covariance(self, self.method, kind, with_rows, **options)
        parts = [part._estimate_covariance(kind, **options) for part in self._iterate_parts()]
        return _combine_covariances(parts, np.concatenate)

    def _estimate_each_covariance(self, cov: HAC | Kind, **options: Any) -> Covariance:
        """For clusters and lags, which depend on the rows that each replicate has."""
        results, errors = {}, []
        for b in np.flatnonzero(self.status <= Status.NOT_CONVERGED.value).tolist():
            fit = self[b]
            try:
                kind = resolve_kind(cov, fit._sample)
                results[b] = estimate_covariance(fit, self.method, kind, **options)
            except NoFormulaError:
                raise
            except ValueError as error:  # too few clusters or rows in this replicate
                errors.append(error)
        if not results:
            raise errors[0] if errors else ValueError("No replicate of the batch has a fit.")

        def scatter(arrays: list[Floats]) -> Floats:
            stacked = np.full((len(self), *arrays[0].shape), np.nan)
            stacked[list(results)] = arrays
            return stacked

        return _combine_covariances(list(results.values()), scatter)

    def _get_unbalanced_hac(self, cov: CovarianceOption | Kind | None) -> HAC | None:
        cov = self._sample.cov if cov is None else cov
        return cov if isinstance(cov, HAC) and isinstance(self._sample, UnbalancedData) else None

    def _get_covariance(self, cov: CovarianceOption | Kind | None = None) -> Covariance:
        if (hac := self._get_unbalanced_hac(cov)) is None:
            return super()._get_covariance(cov)
        cache = vars(self).setdefault("_covariances", {})
        if hac not in cache:
            cache[hac] = self._estimate_each_covariance(hac)
        return cache[hac]

    def _compute_contrast_df(
        self, contrasts: Floats, cov: CovarianceOption | None = None, is_joint: bool = False
    ) -> Floats:
        if self._get_unbalanced_hac(cov) is None:
            return super()._compute_contrast_df(contrasts, cov, is_joint)
        return self._get_covariance(cov).df[..., [0] * (1 if is_joint else len(contrasts))]

    def predict(self, X: Any = None) -> Floats:
        """Each fit's predictions, on the scale of the response. For intervals, use `batch[b]`.

        Parameters
        ----------
        X : array of shape (m, k) or (B, m, k), optional
            New rows, for all the fits or for each. The default is the batch's own design.

        Returns
        -------
        ndarray of shape (B, m)
            NaN at a row with a missing predictor, and for a fit that failed.

        Examples
        --------
        >>> x = np.arange(20.0)
        >>> batch = fr.fit_batch(x, np.outer([1, 2], x) + np.sin(7 * x) / 10, method="huber")
        >>> batch.predict([10, 30]).round().tolist()
        [[10.0, 30.0], [20.0, 60.0]]
        """
        intercept = int(self._sample.intercept)
        x = self._sample.x if X is None else self._read_new_rows(X)
        slopes = self.coef[:, intercept:]
        eta = slopes @ x.T if x.ndim == 2 else np.matvec(x, slopes)
        eta = eta + self.coef[:, :1] if intercept else eta
        return self.method._invert_link(eta.ravel()).reshape(eta.shape)

    def _read_new_rows(self, X: Any) -> Floats:
        k = self._sample.x.shape[-1]
        x = as_floats(match_columns(X, self._sample.columns, "X"), "X")
        if x.ndim != 3:
            x = x[None] if x.ndim == 1 and k > 1 else as_matrix(x, "X")
        if x.shape[-1] != k or x.shape[:-2] not in ((), (len(self),)):
            raise ValueError(f"X must have shape (m, {k}) or ({len(self)}, m, {k}); got {x.shape}.")
        check_finite(x, "X", allow_missing=True)
        return x

    def to_frame(self, *, level: float = 0.95, cov: CovarianceOption | None = None) -> pd.DataFrame:
        """The coefficients and their inference, with a row for each replicate and coefficient.

        Parameters
        ----------
        level : float
            The coverage of the intervals.
        cov : str or HAC, optional
            The kind of covariance, as for `cov`.

        Returns
        -------
        pandas.DataFrame
            The columns of `Fit.to_frame`, and `scale`, `n` and `status`. The index holds
            `replicate` and `term`.

        Examples
        --------
        >>> x = np.arange(20.0)
        >>> batch = fr.fit_batch(x, np.outer([1, 2], x) + np.sin(7 * x) / 10, method="huber")
        >>> batch.to_frame()["coef"].unstack()["x1"].round().tolist()
        [1.0, 2.0]
        """
        try:
            covariance = self._get_covariance(cov)
            inference = covariance.stderr, covariance.df
        except NoFormulaError:
            inference = None
        index = pd.RangeIndex(len(self), name="replicate")
        return create_coefficient_frame(self, index, level, inference)


def _combine_covariances(
    parts: list[Covariance], combine: Callable[[list[Floats]], Floats]
) -> Covariance:
    for name, values in vars(parts[0]).items():
        if isinstance(values, np.ndarray):
            setattr(parts[0], name, freeze(combine([vars(part)[name] for part in parts])))
    return parts[0]


FIT_FIELDS = (
    "coef",
    "scale",
    "objective",
    "bandwidth",
    "n_iter",
    "status",
    "exact_fit",
    "non_unique",
)


def seconds_per_fit(sample: RegressionData, method: Method) -> float:
    return method._config.estimate_seconds(sample.y.shape[-1], sample.p)


def join(parts: Iterator[Fields], count: int) -> Fields:
    """Concatenate the fields of consecutive chunks as they arrive."""
    joined: Fields = {}
    first = 0
    for part in parts:
        size = len(next(iter(part.values())))
        if size == count:
            joined = part
        for name, values in part.items() if size < count else ():
            if name not in joined:
                joined[name] = np.empty((count, *values.shape[1:]), values.dtype)
            joined[name][first : first + size] = values
        first += size
    return joined


def reject_float32_collinearity(sample: RegressionData, fields: Fields, index: int) -> bool:
    """Mark fit `index` as failed if its `sample` is collinear to the precision of float32."""
    try:
        check_float32_rank(sample)
    except CollinearityError:
        for name, values in fields.items():
            failure = Status.COLLINEAR.value if name in ("status", "initial status") else 0
            values[index] = np.nan if values.dtype.kind == "f" else failure
        return True
    return False


def _screen_float32_rank(sample: RegressionData) -> list[int]:
    """The replicates whose columns are close enough to collinear to need `check_float32_rank`."""
    x = with_intercept(sample.x, sample.intercept)
    if isinstance(sample, UnbalancedData):
        x = np.where(sample.frequencies[..., None] > 0, x, 0.0)
    else:
        x = x[..., sample.active, :]
    with np.errstate(all="ignore"):
        x = x / np.linalg.norm(x, axis=-2, keepdims=True)
        return np.flatnonzero(np.linalg.eigvalsh(np.nan_to_num(x.mT @ x))[:, 0] <= 1e-9).tolist()


def _fit_checked_chunk(sample: RegressionData, *arguments: Any) -> Fields:
    """`fit_chunk`, with each replicate's float32 rank checked and its dropped rows set to NaN."""
    fields = fit_chunk(sample, *arguments)
    if sample.has_float32 and (sample.x.ndim == 3 or isinstance(sample, UnbalancedData)):
        for b in _screen_float32_rank(sample):
            reject_float32_collinearity(select_replicates(sample, b), fields, b)
    for name, values in fields.items():
        if sample.dropped is not None and name.endswith(_ROW_FIELDS):
            values[np.broadcast_to(sample.dropped, values.shape)] = np.nan
    return fields


def fit_chunk(
    sample: RegressionData,
    method: Method,
    seed: int,
    scales: Floats | None = None,
    starts: Floats | None = None,
    with_rows: bool = False,
    with_initial: bool = False,
) -> Fields:
    """The fields of each fit, and with the prefix "initial ", those of its first stage."""
    replicates = Replicates(
        method._config,
        sample.x,
        sample.weights,
        sample.counts,
        sample.intercept,
        seed,
        current_thread_context.get(),
    )
    fields, first = replicates.fit_each(sample.y, scales, starts, with_rows, with_initial)
    return fields | {f"initial {name}": values for name, values in (first or {}).items()}


def fit_many(
    sample: RegressionData,
    method: Method,
    seed: int,
    schedule: Schedule = SERIAL,
    *,
    with_rows: bool = False,
    scales: Floats | None = None,
    starts: Floats | None = None,
) -> Batch:
    """Fit each row of sample.y, and warn of nothing."""
    count, n = sample.y.shape
    first_stage, seconds = method._first_stage, seconds_per_fit(sample, method)
    check_memory(count * (sample.p + 3 + 3 * n * with_rows), "The results of this batch")
    chunks = schedule.chunks(count, seconds, n if with_rows else 1)
    tasks = (
        partial(
            _fit_checked_chunk, select_replicates(sample, part), method, seed,
            None if scales is None else scales[part], None if starts is None else starts[part],
            with_rows, first_stage is not None,
        )
        for part in chunks
    )  # fmt: skip
    fields = join(schedule.run(tasks, len(chunks), count * seconds), count)

    def create_stage(prefix: str, method: Method, initial: Batch | None) -> Batch:
        rows = {name: freeze(fields[prefix + name]) for name in _ROW_FIELDS} if with_rows else None
        own = {name: fields[prefix + name] for name in FIT_FIELDS}
        return Batch(method, **own, initial=initial, _sample=sample, _seed=seed, _rows=rows)

    return create_stage(
        "", method, None if first_stage is None else create_stage("initial ", first_stage, None)
    )


def fit_batch(
    X: Any,
    Y: Any,
    *,
    method: MethodName | Method = "mm",
    intercept: bool = True,
    weights: Any = None,
    freq_weights: Any = None,
    clusters: Any = None,
    cov: CovarianceOption | None = None,
    missing: Literal["raise", "drop"] | None = None,
    rng: Seed = None,
    workers: int | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> Batch:
    """Fit each row of `Y`, with the same result as `fit` gives for it.

    A replicate that cannot be fitted gets a `status` and NaN, and the call warns once. An error
    that all the replicates share is raised.

    Parameters
    ----------
    X : array of shape (n, k) or (B, n, k)
        A shared design, or one for each replicate.
    Y : array of shape (B, n)
        The responses.
    method, intercept, cov, rng
        As in `fit`. Every replicate's search uses the same seed.
    weights, freq_weights : array of shape (n,) or (B, n), optional
        As in `fit`; shared, or for each replicate.
    clusters
        As in `fit`. The replicates share them.
    missing : {"raise", "drop"}, optional
        "drop" leaves a row out of only those replicates in which it has a missing value. By
        default, such a replicate gets the status NOT_FINITE.
    workers
        The number of threads; by default, the cores available. The result is the same.
    executor
        A `concurrent.futures.Executor` or a Dask `Client`, instead of `workers`.
    progress
        Whether to show a progress bar. By default, long work shows one in a terminal or notebook.

    Returns
    -------
    Batch
        The fits. Inference is computed on request.

    Examples
    --------
    >>> x = np.arange(20.0)
    >>> Y = np.outer([1, 2, 3], x) + np.sin(7 * x) / 10
    >>> Y[0, 3], Y[1, :5] = 100, np.nan
    >>> batch = fr.fit_batch(x, Y, missing="drop")
    >>> batch.coef[:, 1].round(1).tolist(), batch.n.tolist()
    ([1.0, 2.0, 3.0], [20, 15, 20])
    """
    method, schedule = (
        as_method(method, allow_link=True),
        Schedule(workers, executor, progress).checked(),
    )
    check_flag("intercept", intercept)
    sample = read_batch(X, Y, bool(intercept), weights, freq_weights, clusters, missing)
    if sample.x.ndim == 2 and not isinstance(sample, UnbalancedData):
        check_float32_rank(sample)
    sample = set_default_kind(sample, cov)
    arrays = {
        name: kernels.snapshot(getattr(sample, name)) for name in ("x", "y", "weights", "counts")
    }
    sample = replace(sample, **arrays)
    # Expensive fits keep their rows, to avoid a refit when those are requested.
    n = sample.y.shape[1]
    with_rows = seconds_per_fit(sample, method) > 3e-7 * n and sample.y.size <= 2**22
    batch = fit_many(
        sample, method, 0 if rng is None else draw_seed(rng), schedule, with_rows=with_rows
    )
    if batch.status.any():
        if batch.n_failed == len(batch) and (batch.status != Status.NOT_FINITE.value).any():
            batch[int(np.argmax(batch.status))]  # raises, with the cause
        if sample.x.ndim == 2 and sample.dropped is None:
            replace(sample, y=np.zeros(n)).check_values()
    exact_indices = np.flatnonzero(batch.exact_fit)
    has_rejections = any(batch[b]._off_plane_fraction for b in exact_indices[:100].tolist())
    warn_of_statuses(batch.status, len(exact_indices) * has_rejections)
    return batch
