"""What a procedure returns for a run of replicates."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fastrobust._utils.types import Floats, Indices

ARRAY_FIELDS = ("values", "intervals", "statistics")


class OutputSchema(NamedTuple):
    """The meaning of a procedure's values. It must be the same in every replicate."""

    is_test: bool
    shape: tuple[int, ...]  # of one replicate's values
    names: tuple[str, ...] | None = None
    tested_indices: tuple[int, ...] | None = None  # the coefficients tested, where known
    is_mapping: bool = False  # the values are identified by their names, and not by their order


@dataclass(frozen=True)
class ProcedureOutput:
    """Arrays with one row for each replicate. NaN marks a failure."""

    schema: OutputSchema
    values: Floats  # estimates, with a column for each; or p-values
    intervals: Floats | None = None
    statistics: Floats | None = None


@dataclass(frozen=True)
class Failures:
    """The number of replicates in which a procedure raised, and its first exception."""

    count: int = 0
    replicate: int = 0
    description: str = ""

    def __add__(self, later: Failures) -> Failures:
        return replace(self if self.count else later, count=self.count + later.count)


def align_output(output: ProcedureOutput, schema: OutputSchema, name: str) -> ProcedureOutput:
    """Return `output` with its columns in the order of `schema`, or raise if they differ."""
    actual = output.schema
    if actual == schema:
        return output
    if actual.is_mapping and schema.is_mapping:
        columns = {column: index for index, column in enumerate(actual.names or ())}
        if columns.keys() == set(schema.names or ()):
            order = [columns[column] for column in schema.names or ()]
            return ProcedureOutput(schema, output.values[:, order])
    first, second = (
        "a test" if each.is_test else f"the values {each.names}" if each.names
        else f"values of shape {each.shape}"
        for each in (schema, actual)
    )  # fmt: skip
    raise ValueError(
        f"Procedure {name!r} must return the same values in every replicate; got {first} in one "
        f"and {second} in another."
    )


def assemble_outputs(
    parts: Sequence[tuple[slice | Indices, ProcedureOutput]], count: int, name: str
) -> ProcedureOutput | None:
    """Scatter each part to its rows, out of `count`. Return None if there are no parts."""
    if not parts:
        return None
    first = parts[0][1]
    if len(first.values) == count:
        return first
    arrays: dict[str, Floats] = {}
    for rows, part in parts:
        output = align_output(part, first.schema, name)
        for field in ARRAY_FIELDS:
            if (values := getattr(output, field)) is not None:
                if field not in arrays:
                    arrays[field] = np.full((count, *values.shape[1:]), np.nan)
                arrays[field][rows] = values
    return ProcedureOutput(first.schema, **arrays)
