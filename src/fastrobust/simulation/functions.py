"""The caller's own functions as procedures, called once for each replicate."""

import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any
lazy import inspect
lazy from annotationlib import Format

import numpy as np

from fastrobust._utils.parallel import stop_if_cancelled
from fastrobust.regression.methods.base import NoFormulaError
from fastrobust.regression.results.fit import Fit
from fastrobust.simulation.outputs import (
    Failures,
    OutputSchema,
    ProcedureOutput,
    assemble_outputs,
)
from fastrobust.simulation.replicates import Replicates


def _convert_result(result: Any, level: float) -> ProcedureOutput:
    """Return a function's result as the output of one replicate."""
    if hasattr(result, "pvalue"):
        pvalue = np.array([result.pvalue], float)
        statistic = np.array([getattr(result, "statistic", np.nan)], float)
        return ProcedureOutput(OutputSchema(True, pvalue.shape[1:]), pvalue, statistics=statistic)
    if isinstance(result, Fit):
        schema = OutputSchema(False, result.coef.shape, result.names)
        try:
            return ProcedureOutput(schema, result.coef[None], result.conf_int(level)[None])
        except NoFormulaError:
            return ProcedureOutput(schema, result.coef[None])
    is_mapping = isinstance(result, Mapping)
    keys = result.keys() if hasattr(result, "keys") else getattr(result, "_fields", None)
    values = np.array(list(result.values()) if is_mapping else result, float, ndmin=1)
    if values.ndim > 1:
        raise ValueError(f"A procedure must return scalars or a vector; got shape {values.shape}.")
    names = None if keys is None else tuple(map(str, keys))
    return ProcedureOutput(OutputSchema(False, values.shape, names, None, is_mapping), values[None])


@dataclass(frozen=True)
class FunctionProcedure:
    """A function of one replicate's data, and optionally of a generator named `rng`."""

    function: Callable[..., Any]

    @cached_property
    def _rng_index(self) -> float:
        """The position of an unbound `rng` parameter: infinite if keyword-only, −1 if absent."""
        try:
            parameters = inspect.signature(
                self.function, annotation_format=Format.STRING
            ).parameters
        except ValueError:  # some built-in functions have no signature
            return -1
        rng = parameters.get("rng")
        if rng is None or not (rng.default is None or rng.default is rng.empty):
            return -1
        return np.inf if rng.kind is rng.KEYWORD_ONLY else list(parameters).index("rng")

    def _apply(
        self, replicates: Replicates, level: float, name: str
    ) -> tuple[ProcedureOutput | None, Failures]:
        parts, failures = [], Failures()
        for row, (index, data) in enumerate(zip(replicates.indices, replicates, strict=True)):
            stop_if_cancelled()
            options = {}
            if self._rng_index >= len(data):
                options["rng"] = replicates.create_procedure_generator(index)
            try:
                output = _convert_result(self.function(*data, **options), level)
            except (ValueError, ArithmeticError) as error:
                trace = "" if failures.count else "".join(traceback.format_exception(error)).strip()
                failures += Failures(1, index, trace)
            else:
                parts.append((slice(row, row + 1), output))
        return assemble_outputs(parts, len(replicates.indices), name), failures
