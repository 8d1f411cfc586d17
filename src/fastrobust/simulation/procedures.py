"""The built-in procedures, which fit whole batches of replicates in compiled code."""

from dataclasses import KW_ONLY, dataclass
from typing import Literal

import numpy as np

from fastrobust.inference.drop import drop_test
from fastrobust.inference.hypothesis import Terms, TestResult, find_tested_coefficients
from fastrobust.inference.wald import wald_test
from fastrobust.regression.batch import Batch
from fastrobust.regression.methods.base import Method, NoFormulaError
from fastrobust.regression.methods.registry import MethodName, as_method
from fastrobust.regression.variance import CovarianceOption
from fastrobust.simulation.outputs import (
    Failures,
    OutputSchema,
    ProcedureOutput,
    assemble_outputs,
)
from fastrobust.simulation.replicates import Replicates


@dataclass(frozen=True)
class BatchProcedure:
    """A function of a batch of fits by `method`."""

    method: MethodName | Method

    @property
    def _needs_rows(self) -> bool:
        return True

    def _evaluate(self, batch: Batch, level: float) -> ProcedureOutput:
        raise NotImplementedError

    def _apply(
        self, replicates: Replicates, level: float, name: str
    ) -> tuple[ProcedureOutput | None, Failures]:
        batches = replicates.fit(as_method(self.method, allow_link=True), self._needs_rows)
        parts = [(rows, self._evaluate(batch, level)) for rows, batch in batches]
        return assemble_outputs(parts, len(replicates.indices), name), Failures()


@dataclass(frozen=True)
class Estimate(BatchProcedure):
    """A procedure that returns a method's coefficients and their confidence intervals.

    Parameters
    ----------
    method
        A method or its name, as for `fr.fit`.
    cov
        The kind of covariance for the intervals, as for `Fit.conf_int`.
    intervals
        Whether to compute intervals. A method without a covariance formula has none.

    Examples
    --------
    >>> from fastrobust.simulation import Estimate, LinearWorld
    >>> study = fr.simulate(LinearWorld(n=50), Estimate("ls", cov="model"), rng=0)
    >>> bool(abs(study.estimates["coverage"][1] - 0.95) < 0.02)
    True
    """

    _: KW_ONLY
    cov: CovarianceOption | None = None
    intervals: bool = True

    @property
    def _needs_rows(self) -> bool:
        return self.intervals

    def _evaluate(self, batch: Batch, level: float) -> ProcedureOutput:
        try:
            intervals = batch.conf_int(level, cov=self.cov) if self.intervals else None
        except NoFormulaError:
            intervals = None
        schema = OutputSchema(False, batch.coef.shape[1:], batch.names)
        coef = np.where(batch.converged[:, None], batch.coef, np.nan)
        return ProcedureOutput(schema, coef, intervals)


def _create_test_output(batch: Batch, drop: Terms, test: TestResult) -> ProcedureOutput:
    pvalues, statistics = (
        np.where(batch.converged, values, np.nan) for values in (test.pvalue, test.statistic)
    )
    schema = OutputSchema(
        True, (), tested_indices=tuple(find_tested_coefficients(batch, drop).tolist())
    )
    return ProcedureOutput(schema, pvalues, statistics=statistics)


@dataclass(frozen=True)
class WaldTest(BatchProcedure):
    """A procedure that applies `fr.wald_test` to a method's fit.

    Parameters
    ----------
    method
        A method or its name, as for `fr.fit`.
    drop, cov, reference
        As for `fr.wald_test`.

    Examples
    --------
    >>> from fastrobust.simulation import LinearWorld, WaldTest
    >>> study = fr.simulate(LinearWorld(n=50, coef=(0, 2)), WaldTest("huber", drop=1), rng=0)
    >>> study.tests["measure"].tolist(), study.tests["rate"].tolist()
    (['power'], [1.0])
    """

    _: KW_ONLY
    drop: Terms
    cov: CovarianceOption | None = None
    reference: Literal["t", "normal"] = "t"

    def _evaluate(self, batch: Batch, level: float) -> ProcedureOutput:
        test = wald_test(batch, drop=self.drop, cov=self.cov, reference=self.reference)
        return _create_test_output(batch, self.drop, test)


@dataclass(frozen=True)
class DropTest(BatchProcedure):
    """A procedure that applies `fr.drop_test` to a method's fit.

    Parameters
    ----------
    method
        A method or its name, as for `fr.fit`.
    drop
        The names of the tested terms, or their indices in `coef`.

    Examples
    --------
    >>> from fastrobust.simulation import DropTest, LinearWorld
    >>> study = fr.simulate(LinearWorld(n=50, coef=(0, 0)), DropTest("huber", drop=1), rng=0)
    >>> study.tests["measure"].tolist(), bool(abs(study.tests["rate"][0] - 0.05) < 0.02)
    (['size'], True)
    """

    _: KW_ONLY
    drop: Terms

    def _evaluate(self, batch: Batch, level: float) -> ProcedureOutput:
        return _create_test_output(batch, self.drop, drop_test(batch, drop=self.drop))
