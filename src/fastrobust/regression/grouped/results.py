"""The fields and inference that fits to groups and to rolling windows share."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
lazy import pandas as pd
lazy from scipy.special import stdtr

from fastrobust._utils.frozen import Frozen, freeze
from fastrobust._utils.options import check_number
from fastrobust._utils.types import Floats, Mask
from fastrobust.regression.methods.base import Method, NoFormulaError
from fastrobust.regression.results.estimates import compute_t_quantile
from fastrobust.regression.results.many import StatusMixin, create_coefficient_frame


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SegmentFits(Frozen, StatusMixin):
    """Fits to segments of the rows. Each array has a leading axis, with one entry for each fit."""

    method: Method
    names: tuple[str, ...]
    coef: Floats
    scale: Floats
    objective: Floats
    bandwidth: Floats
    n: NDArray[np.int64]
    n_iter: NDArray[np.int32]
    status: NDArray[np.int8]
    exact_fit: Mask
    non_unique: Mask
    _stderr: Floats | None  # None if the method has no formula
    _df: Floats

    def __len__(self) -> int:
        return len(self.coef)

    def __repr__(self) -> str:
        name = type(self).__name__
        return f"<{name}: {len(self)} fits by {self.method!r}, {self.n_failed} failed>"

    @property
    def stderr(self) -> Floats:
        """Standard errors, of the kind given as `cov`. A method with no formula for them raises."""
        if self._stderr is None:
            raise NoFormulaError(self.method._no_formula_message)
        return self._stderr

    @cached_property
    def pvalues(self) -> Floats:
        """Two-sided p-values of the t tests that each coefficient is zero."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return freeze(2 * stdtr(self._df, -np.abs(self.coef / self.stderr)))

    def conf_int(self, level: float = 0.95) -> Floats:
        """t intervals for the coefficients, each on its own degrees of freedom.

        Parameters
        ----------
        level : float
            The coverage, between 0 and 1.

        Returns
        -------
        ndarray of shape (fits, p, 2)
            The lower and upper limits.
        """
        check_number("level", level, 0, 1)
        margin = compute_t_quantile(self._df, level) * self.stderr
        return np.stack([self.coef - margin, self.coef + margin], axis=-1)

    def _create_index(self) -> pd.Index:
        raise NotImplementedError

    def to_frame(self, *, level: float = 0.95) -> pd.DataFrame:
        """The coefficients and their inference, with a row for each fit and coefficient.

        Parameters
        ----------
        level : float
            The coverage of the intervals.

        Returns
        -------
        pandas.DataFrame
            The columns of `Fit.to_frame`, and `scale`, `n` and `status`. The index holds the key
            or the `end_index`, and then `term`.
        """
        inference = None if self._stderr is None else (self._stderr, self._df)
        return create_coefficient_frame(self, self._create_index(), level, inference)
