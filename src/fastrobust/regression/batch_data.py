"""The data of a batch: replicates that may each have their own design, weights and missing rows."""

from dataclasses import fields, replace
from typing import Any, Literal

import numpy as np

from fastrobust._utils.arrays import as_floats, check_finite, is_float32
from fastrobust._utils.options import check_choice
from fastrobust._utils.types import Floats, Indices, Mask
from fastrobust.regression.data import RegressionData, read_sample, read_weights
from fastrobust.regression.errors import check_enough_rows

# The number of axes of each array of a sample, if the replicates share it.
_SHARED_NDIM = {"x": 2, "y": 1, "weights": 1, "counts": 1, "dropped": 1}


class UnbalancedData(RegressionData):
    """A batch in which `weights`, `counts` or `dropped` has shape (B, n)."""

    __slots__ = ()

    @property
    def frequencies(self) -> Floats:
        """How often each row counts in each replicate, or 0 if it has no weight."""
        counts = np.broadcast_to(1.0 if self.counts is None else self.counts, self.y.shape)
        return counts if self.weights is None else counts * (self.weights > 0)

    @property
    def active(self) -> slice | Indices:
        """The rows that have weight in any replicate."""
        return np.flatnonzero(self.frequencies.any(axis=0))

    @property
    def active_counts(self) -> Floats:
        return self.frequencies[:, self.active]

    @property
    def n(self) -> int:
        """The largest n among the replicates."""
        return int(self.frequencies.sum(axis=1).max())


def _convert[T: RegressionData](sample: RegressionData, cls: type[T], **changes: Any) -> T:
    return cls(**{field.name: getattr(sample, field.name) for field in fields(sample)} | changes)


def select_replicates(sample: RegressionData, index: int | slice) -> RegressionData:
    """The data of one replicate, or of a range of them."""
    arrays = {name: getattr(sample, name) for name in _SHARED_NDIM}
    changes = {k: v[index] for k, v in arrays.items() if np.ndim(v) > _SHARED_NDIM[k]}
    return _convert(sample, type(sample) if isinstance(index, slice) else RegressionData, **changes)


def _split_weights(
    values: Any, name: str, shape: tuple[int, ...], drop_missing: bool
) -> tuple[Any, Floats | None]:
    """The weights that the replicates share, or else those of each. The other is None."""
    if values is None or isinstance(values, str):
        return values, None
    array = as_floats(values, name)
    if array.ndim < 2 or array.shape == (shape[1], 1) != shape:
        return values, None
    if array.shape != shape:
        raise ValueError(f"{name} must have shape {shape[1:]} or {shape}; got {array.shape}.")
    is_suspect = (array < 0) | np.isinf(array) | (np.isnan(array) & (not drop_missing))
    if name == "freq_weights":
        is_suspect |= (array > np.floor(array)) | (array >= 1e15 / shape[1])
    for b in np.flatnonzero(is_suspect.any(axis=1)):
        try:
            read_weights(array[b], name, shape[1], drop_missing)
        except ValueError as error:
            raise ValueError(f"In replicate {b}: {error}") from None
    return None, np.ascontiguousarray(array)


def _drop_missing_rows(sample: RegressionData, is_missing: Mask) -> RegressionData:
    """Give a count of zero to the rows that are missing, in an array of shape (B, n)."""
    weights = sample.weights
    if weights is not None and np.isnan(weights).any():
        weights = np.where(is_missing, 1.0, weights)
    counts = np.where(is_missing, 0.0, 1.0 if sample.counts is None else sample.counts)
    dropped = is_missing if sample.dropped is None else is_missing | sample.dropped
    return replace(sample, weights=weights, counts=counts, dropped=dropped)


def read_batch(
    X: Any,
    Y: Any,
    intercept: bool,
    weights: Any = None,
    freq_weights: Any = None,
    clusters: Any = None,
    missing: Literal["raise", "drop"] | None = None,
) -> RegressionData:
    """With `missing=None`, the kernels give a status to a replicate that is not finite."""
    if missing is not None:
        check_choice("missing", missing, ("raise", "drop"))
    x, y = as_floats(X, "X"), np.ascontiguousarray(as_floats(Y, "Y"))
    if y.ndim != 2 or len(y) == 0:
        raise ValueError(f"Y must have a row for each fit, and shape (B, n), not {y.shape}.")
    if (x.ndim == 3 and len(x) != len(y)) or x.shape[x.ndim == 3 :][:1] != y.shape[1:]:
        raise ValueError(
            f"For Y of shape {y.shape}, X must have shape (n, k) or (B, n, k), not {x.shape}."
        )
    drop_missing = missing == "drop"
    for name, values in (("X", x), ("Y", y)) if missing else ():
        check_finite(values, name, allow_missing=drop_missing, remedy='Pass missing="drop".')
    weights, own_weights = _split_weights(weights, "weights", y.shape, drop_missing)
    freq_weights, own_counts = _split_weights(freq_weights, "freq_weights", y.shape, drop_missing)
    sample = read_sample(
        np.zeros(x.shape[1:]) if x.ndim == 3 else X, np.zeros(y.shape[1]), intercept, weights,
        freq_weights, clusters, drop_missing,
    )  # fmt: skip
    if own_counts is None:
        check_enough_rows(sample)
    elif sample.dropped is not None:
        own_counts = np.where(sample.dropped, 0.0, own_counts)
    own: dict[str, Any] = {"weights": own_weights, "counts": own_counts}
    own = {name: values for name, values in own.items() if values is not None}
    sample = replace(sample, **own, y=y)
    if x.ndim == 3:
        sample = replace(sample, x=x, has_float32=is_float32(X))
    if drop_missing:
        is_missing = np.isnan(y) | np.isnan(sample.x).any(axis=-1)
        for values in own.values():
            is_missing |= np.isnan(values)
        if is_missing.any():
            return _convert(_drop_missing_rows(sample, is_missing), UnbalancedData)
    return _convert(sample, UnbalancedData) if own else sample
