"""The result of a fit with absorbed factors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
lazy import pandas as pd

from fastrobust._utils.row_options import Labels, read_row_options
from fastrobust._utils.tables import Report, Table, format_list
from fastrobust._utils.types import Floats, Indices
from fastrobust.regression.absorbed.covariance import Inference
from fastrobust.regression.absorbed.data import AbsorbedData
from fastrobust.regression.absorbed.loading import load_problem
from fastrobust.regression.absorbed.m_estimator import fit_least_squares
from fastrobust.regression.offset import OffsetFit, read_new_column, read_new_offset
from fastrobust.regression.results.fit import Fit
from fastrobust.regression.variance import CovarianceOption, Kind
lazy from fastrobust.diagnostics.rows import tabulate_rows

if TYPE_CHECKING:
    from fastrobust._kernels.bindings.inference import Covariance


def sum_effects(effects: Sequence[Floats], codes: Sequence[Indices]) -> Floats:
    """Each row's total over the factors. A code of -1 gives NaN."""
    pairs = zip(effects, codes, strict=True)
    return np.asarray(np.sum([np.append(values, np.nan)[rows] for values, rows in pairs], axis=0))


@dataclass(frozen=True, eq=False, repr=False)
class AbsorbedFit(OffsetFit):
    """A `Fit` with absorbed factors. `coef` has neither their effects nor an intercept.

    Its scale, standard errors and degrees of freedom are those of the fit with indicator columns.
    The distances in its outlier map are among the continuous predictors.

    Examples
    --------
    >>> data = {"y": [1, 3, 5, 11, 13, 15.0], "x": [0, 1, 2] * 2, "site": list("aaabbb")}
    >>> fit = fr.fit("y ~ x", data, absorb="site", method="ls")
    >>> fit.coef.round(6), fit.effects["site"].round(6).to_dict()
    (array([2.]), {'a': 1.0, 'b': 11.0})
    >>> fit.predict({"x": [10], "site": ["b"]}).round(6)
    array([31.])
    """

    _sample: AbsorbedData
    _effects: tuple[Floats, ...]

    @property
    def effects(self) -> dict[str, pd.Series]:
        """For each absorbed factor, the effects indexed by level; NaN if a level has no weight.

        The first factor's effects include the intercept, and each other's first level has zero.
        """
        return {
            factor.name: pd.Series(values, pd.Index(factor.levels, name=factor.name), copy=True)
            for factor, values in zip(self._sample.factors, self._effects, strict=True)
        }

    @property
    def df_residual(self) -> int:
        """n, less the coefficients and the absorbed effects that are not redundant."""
        return self.n - self._sample.rank

    @cached_property
    def r_squared(self) -> float:
        """As `Fit.r_squared`. The absorbed effects count as explained."""
        sample = self._sample
        centred = AbsorbedData(replace(sample.data, intercept=True), sample.factors, sample.rank)
        fitted = sample.subtract_offset(self.fitted)
        return super(OffsetFit, replace(self, fitted=fitted, _sample=centred)).r_squared

    def _create_inference(self) -> Inference:
        return Inference(self, load_problem(self._sample.data, self._sample.factors, self.method))

    def _estimate_covariance(self, kind: Kind, **options: Any) -> Covariance:
        return self._create_inference().estimate_covariance(kind, **options)

    def _view_predictors(self) -> Fit:
        values = {name: getattr(self, name) for name in Fit.__dataclass_fields__}
        values["_sample"] = self._sample.data
        return Fit(**values)

    @cached_property
    def _null_effects(self) -> list[Floats] | None:
        """Effects that change no fitted value, if the factors' levels are not all connected."""
        sample = self._sample
        level_count = sum(np.count_nonzero(~np.isnan(values)) for values in self._effects)
        if sample.rank - sample.p == level_count - len(self._effects) + 1:
            return None
        rng = np.random.default_rng(0)
        effects = [rng.normal(size=len(values)) for values in self._effects]
        response = sum_effects(effects, [factor.codes for factor in sample.factors])
        problem = load_problem(replace(sample.data, y=response), sample.factors, self.method)
        fitted = problem.convert_effects(fit_least_squares(problem.design))
        return [given - found for given, found in zip(effects, fitted, strict=True)]

    def _read_labels(self, X: Any, absorb: Any, row_count: int) -> list[Labels]:
        factors = self._sample.factors
        if absorb is None:
            if not all(factor.is_column for factor in factors):
                raise ValueError("The fit has absorbed factors, so predict requires absorb=.")
            absorb = [factor.name for factor in factors]
        has_names = X is not None and self._sample.encoding is not None
        get_column = partial(read_new_column, self._sample, X) if has_names else None
        # A list of columns is read item by item, since it may be as long as the columns are.
        is_list = isinstance(absorb, list | tuple) and len(absorb) == len(factors)
        is_list = is_list and all(
            hasattr(item, "shape") or item == factor.name
            for item, factor in zip(absorb, factors, strict=True)
        )
        columns = []
        for item in absorb if is_list else [absorb]:
            options = read_row_options({}, {"absorb": item}, row_count, True, {"X": X}, get_column)
            columns += options.labels["absorb"]
        if len(columns) != len(factors):
            raise ValueError(f"absorb must have {len(factors)} columns; got {len(columns)}.")
        return columns

    def _convert_labels(self, columns: list[Labels]) -> list[Indices]:
        """The fit's own codes for the labels of new rows."""
        factors = self._sample.factors
        codes = []
        for factor, effects, column in zip(factors, self._effects, columns, strict=True):
            indices = pd.Index(factor.levels).get_indexer(pd.Index(column.levels))
            if len(unseen := column.levels[np.isnan(np.append(effects, np.nan)[indices])]):
                raise ValueError(
                    f"Factor {factor.name!r} has levels that the fit never saw: "
                    f"{format_list(list(map(repr, unseen.tolist())))}."
                )
            codes.append(np.append(indices, -1)[column.codes])
        null_effects = self._null_effects
        if null_effects and (is_unknown := np.abs(sum_effects(null_effects, codes)) > 1e-6).any():
            raise ValueError(
                f"Row {is_unknown.argmax()} combines absorbed levels that no rows of the fit "
                "connect, so the sum of their effects is not identified."
            )
        return codes

    def predict(
        self,
        X: Any = None,
        *,
        interval: Literal["confidence", "prediction"] | None = None,
        level: float = 0.95,
        weights: Any = None,
        cov: CovarianceOption | None = None,
        offset: Any = None,
        absorb: Any = None,
    ) -> Floats:
        """Predictions, with the absorbed effects and any offset. A missing value gives NaN.

        Parameters
        ----------
        X : array_like or data frame, optional
            The new rows; by default, the fit's own.
        interval, level, weights, cov
            An interval is refused, since the absorbed effects have no standard errors.
        offset : float or array_like, optional
            The offset of the new rows, if the fit had one that was not a named column.
        absorb : array_like, optional
            The labels of the new rows, as for `fr.fit`. It is required with `X`, unless the fit's
            `absorb` named columns, which are then read from `X`.

        Returns
        -------
        ndarray of shape (n,)
        """
        if interval is not None:
            raise ValueError(
                f"interval={interval!r} requires standard errors of the absorbed effects, which "
                "are not computed. Put the factors in a formula instead of absorb=."
            )
        mean = self._view_predictors().predict(X, level=level, weights=weights, cov=cov)
        if X is None and absorb is None:
            codes = [factor.codes for factor in self._sample.factors]
        else:
            codes = self._convert_labels(self._read_labels(X, absorb, len(mean)))
        return (
            mean
            + sum_effects(self._effects, codes)
            + read_new_offset(self._sample, X, offset, len(mean))
        )

    def summary(self, *, level: float = 0.95, cov: CovarianceOption | None = None) -> Report:
        """As `Fit.summary`, and the absorbed factors.

        Parameters
        ----------
        level, cov
            As for `Fit.summary`.

        Returns
        -------
        str
        """
        factors = ", ".join(
            f"{name} ({effects.count()} levels)" for name, effects in self.effects.items()
        )
        line = f"Absorbed: {factors}; {self.df_residual} residual degrees of freedom."
        return Report(*super().summary(level=level, cov=cov)._blocks, line)

    def diagnostics(self) -> Table:
        """As `Fit.diagnostics`. `leverage` and `influence` count the absorbed effects."""
        table, inference = tabulate_rows(self._view_predictors())[0], self._create_inference()
        rows, weights = inference.problem.rows, inference.robust_weights
        table["leverage"][rows] = inference.create_basis(None).distances
        distances = inference.create_basis(weights).distances
        with np.errstate(all="ignore"):
            u = table["standardised_residual"][rows]
            cook = (weights * u / np.maximum(1 - weights * distances, 1e-8)) ** 2 * distances
        table["influence"][rows] = np.where(weights > 0, cook / self._sample.rank, 0)
        return table
