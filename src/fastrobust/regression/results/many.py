"""What every driver of many fits gives: status counts, one warning and a data frame."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy import pandas as pd
lazy from scipy.special import stdtr

from fastrobust._kernels.design.model import Status
from fastrobust._utils.options import check_number
from fastrobust._utils.tables import format_list
from fastrobust._utils.types import Floats, Mask
from fastrobust._utils.warnings import RobustWarning, WeakSupportWarning, warn
from fastrobust.regression.results.estimates import compute_t_quantile


class StatusMixin:
    status: NDArray[np.int8]

    @property
    def converged(self) -> Mask:
        """Whether each fit succeeded and met its stopping rule."""
        return self.status == Status.OK.value

    @property
    def n_failed(self) -> int:
        """The number of fits that failed, and so are NaN."""
        return int(np.count_nonzero(self.status > Status.NOT_CONVERGED.value))


def warn_of_statuses(
    status: NDArray[np.int8], exact_count: int, weak_levels: Sequence[str] = ()
) -> None:
    """One warning for all the fits. `exact_count` is 0 unless some exact fit rejects rows."""
    causes = []
    if status.any():
        counts = enumerate(np.bincount(status).tolist())
        failures = ", ".join(f"{k} {Status(code).name}" for code, k in counts if code and k)
        causes.append(f"some did not succeed: {failures}. See `status`.")
    if exact_count:
        causes.append(
            f"{exact_count} are exact. Those with rows off their plane have no standard "
            "errors. See `exact_fit`."
        )
    if weak_levels:
        causes.append(
            "outliers make up too much of a factor level for its coefficient to be trusted: "
            f"{format_list(weak_levels)}."
        )
    if causes:
        warn(
            f"Of {len(status)} fits, {' Also, '.join(causes)}",
            WeakSupportWarning if weak_levels else RobustWarning,
        )


def create_coefficient_frame(
    fits: Any, index: pd.Index, level: float, inference: Sequence[Floats] | None
) -> pd.DataFrame:
    """A row for each fit and coefficient. `inference` holds the standard errors and their df."""
    check_number("level", level, 0, 1)
    count, p = fits.coef.shape
    columns = {"coef": fits.coef}
    if inference is not None:
        stderr, df = inference
        with np.errstate(divide="ignore", invalid="ignore"):
            t, margin = fits.coef / stderr, compute_t_quantile(df, level) * stderr
        columns |= {
            "stderr": stderr, "t": t, "pvalue": 2 * stdtr(df, -np.abs(t)),
            "lower": fits.coef - margin, "upper": fits.coef + margin,
        }  # fmt: skip
    columns = {name: values.ravel() for name, values in columns.items()}
    for name in "scale", "n", "status":
        columns[name] = np.broadcast_to(getattr(fits, name), count).repeat(p)
    keys = index if isinstance(index, pd.MultiIndex) else pd.MultiIndex.from_arrays([index])
    term_codes, terms = pd.factorize(pd.Index(fits.names))
    rows = pd.MultiIndex(
        levels=[*keys.levels, terms],
        codes=[*(codes.repeat(p) for codes in keys.codes), np.tile(term_codes, count)],
        names=[*keys.names, "term"],
    )
    return pd.DataFrame(columns, rows)
