"""Regression samples with sparse columns or rare levels, and outliers in y."""

import numpy as np

KINDS = ("numeric", "levels", "reference", "sum contrasts", "slopes", "overlapping", "correlated")
GROUP_COUNT = 10
SHIFT = 20.0


def make_sample(
    kind: str, row_count: int, nonzero_count: int, rng: np.random.Generator, fraction: float = 0.1
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return X, y, the true mean of y, and a boolean matrix of each rare group's clean rows."""
    group_count = min(GROUP_COUNT, row_count // (2 * nonzero_count))
    group = rng.permutation(row_count) // nonzero_count
    members = group[:, None] == np.arange(group_count)
    x = rng.normal(size=(row_count, 1))
    is_common = group >= group_count
    if kind == "overlapping":
        members = rng.permuted(members, axis=0)
    columns = members.astype(float)
    if kind in ("numeric", "overlapping"):
        columns *= rng.uniform(1, 2, members.shape)
    elif kind == "reference":
        columns[:, 0] = is_common
    elif kind == "sum contrasts":
        columns -= is_common[:, None]
    elif kind == "slopes":
        columns = np.column_stack([columns, columns * x])
    elif kind == "correlated":
        x = x + 1e-3 * rng.normal(size=(row_count, 2))
    X = np.column_stack([x, columns])
    mean = X @ rng.normal(0, 10, X.shape[1])
    is_outlier = rng.random(row_count) < fraction
    y = mean + rng.normal(size=row_count) + SHIFT * is_outlier
    return X, y, mean, members & ~is_outlier[:, None]


def is_wrong(fitted: np.ndarray, mean: np.ndarray, clean_members: np.ndarray) -> bool:
    """Whether the fit misses the mean of most clean rows of some rare group by SHIFT / 4."""
    errors = np.abs(fitted - mean)
    return any(np.median(errors[rows]) > SHIFT / 4 for rows in clean_members.T)
