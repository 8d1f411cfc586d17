"""The accumulated results of one scenario."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from fastrobust._utils.parallel import check_memory
from fastrobust._utils.types import Floats
from fastrobust.simulation import tallies
from fastrobust.simulation.outputs import (
    Failures,
    OutputSchema,
    ProcedureOutput,
    align_output,
    assemble_outputs,
)
from fastrobust.simulation.tasks import Segment
from fastrobust.simulation.truth import Truth


@dataclass
class ProcedureRecord:
    """One procedure's sums, failures and, if they are kept, its values in each replicate."""

    schema: OutputSchema | None = None
    sums: tallies.Sums = field(default_factory=dict)
    failures: Failures = field(default_factory=Failures)
    arrays: dict[str, Floats] = field(default_factory=dict)

    def store_rows(self, arrays: dict[str, Floats | None], offset: int, total: int) -> None:
        for name, values in arrays.items():
            if values is not None:
                if name not in self.arrays:
                    check_memory(total * values[0].size, "keep_values=True")
                    self.arrays[name] = np.full((total, *values.shape[1:]), np.nan)
                self.arrays[name][offset : offset + len(values)] = values


class ScenarioRecord:
    """Tallies segments a whole block at a time, so that no sum depends on the split into tasks."""

    def __init__(
        self, names: Iterable[str], truth: Truth, level: float, indices: range, keep_values: bool
    ) -> None:
        self.procedures = {name: ProcedureRecord() for name in names}
        self.truth, self.level, self.indices, self.keep_values = truth, level, indices, keep_values
        self._pending: list[Segment] = []

    def add_segment(self, segment: Segment, block_size: int) -> None:
        self._pending.append(segment)
        stop = segment.indices.stop
        if stop % block_size == 0 or stop == self.indices.stop:
            segments, self._pending = self._pending, []
            with np.errstate(over="ignore", invalid="ignore"):
                self._tally_outputs(self._join_segments(segments), segments[0].indices.start)

    def _join_segments(self, segments: list[Segment]) -> dict[str, ProcedureOutput]:
        start, stop, outputs = segments[0].indices.start, segments[-1].indices.stop, {}
        for name, record in self.procedures.items():
            parts = []
            for indices, results in segments:
                output, failures = results[name]
                record.failures += failures
                if output is not None:
                    parts.append((slice(indices.start - start, indices.stop - start), output))
            if (joined := assemble_outputs(parts, stop - start, name)) is not None:
                record.schema = record.schema or joined.schema
                outputs[name] = align_output(joined, record.schema, name)
        return outputs

    def _tally_outputs(self, outputs: dict[str, ProcedureOutput], start: int) -> None:
        reference = next((name for name in outputs if not outputs[name].schema.is_test), "")
        for name, output in outputs.items():
            if output.schema.is_test:
                sums = tallies.compute_test_sums(output, self.level)
            else:
                sums = tallies.compute_estimate_sums(output, self.truth.get_values(output.schema))
                sums["paired", reference] = self._compute_paired_sums(outputs[reference], output)
            record = self.procedures[name]
            record.sums = tallies.merge_sums(record.sums, sums)
            if self.keep_values:
                arrays = {"values": output.values, "statistics": output.statistics}
                record.store_rows(arrays, start - self.indices.start, len(self.indices))

    def _compute_paired_sums(self, reference: ProcedureOutput, output: ProcedureOutput) -> Floats:
        """Pair the columns by name if either procedure returns a mapping, and else by index."""
        errors, reference_errors = (
            each.values - self.truth.get_values(each.schema) for each in (output, reference)
        )
        paired = np.full_like(errors, np.nan)
        if output.schema.is_mapping or reference.schema.is_mapping:
            reference_names = tallies.get_term_names(reference.schema)
            for column, name in enumerate(tallies.get_term_names(output.schema)):
                if name in reference_names:
                    paired[:, column] = reference_errors[:, reference_names.index(name)]
        elif errors.shape == reference_errors.shape:
            paired = reference_errors
        is_valid = np.isfinite(np.hstack([output.values, reference.values])).all(axis=1)
        return tallies.compute_paired_sums(paired, errors, is_valid)


def merge_records(records: list[ScenarioRecord]) -> ScenarioRecord:
    """Return the record of consecutive ranges of replicates, without changing those given."""
    first = records[0]
    indices = range(first.indices.start, records[-1].indices.stop)
    keep_values = all(record.keep_values for record in records)
    merged = ScenarioRecord(first.procedures, first.truth, first.level, indices, keep_values)
    for record in records:
        for name, total in merged.procedures.items():
            part = record.procedures[name]
            total.failures += part.failures
            if part.schema is None:
                continue
            total.schema = total.schema or part.schema
            if part.schema != total.schema:
                raise ValueError(f"Procedure {name!r} returned different values in the studies.")
            total.sums = tallies.merge_sums(total.sums, part.sums)
            if keep_values:
                offset = record.indices.start - indices.start
                total.store_rows(dict(part.arrays), offset, len(indices))
    return merged
