"""Sums over replicates that can be merged, and the table rows that come from them."""

from typing import Any

import numpy as np

from fastrobust._utils.types import Floats
from fastrobust.simulation.outputs import OutputSchema, ProcedureOutput

type Sums = dict[Any, Any]
type TableRow = dict[str, Any]


def compute_test_sums(output: ProcedureOutput, level: float) -> Sums:
    pvalues = output.values
    return {"n": np.sum(~np.isnan(pvalues)), "rejected": np.sum(pvalues <= 1 - level + 1e-15)}


def compute_estimate_sums(output: ProcedureOutput, truth: Floats) -> Sums:
    """Sum over the replicates without a failure. NaN in `truth` marks an unknown value."""
    is_valid = np.isfinite(output.values).all(axis=1)
    errors = output.values[is_valid] - np.where(np.isnan(truth), 0, truth)
    mean = errors.mean(axis=0) if len(errors) else np.zeros(len(truth))
    squares = errors**2
    sums = {
        "n": len(errors),
        "mean": mean,
        "scatter": np.sum((errors - mean) ** 2, axis=0),
        "squares": squares.sum(axis=0),
        "fourth_powers": np.sum(squares**2, axis=0),
    }
    if output.intervals is not None:
        lower, upper = np.moveaxis(output.intervals[is_valid], -1, 0)
        sums["intervals"] = np.sum(lower <= upper, axis=0)
        sums["covered"] = np.sum((lower <= truth) & (truth <= upper), axis=0)
    return sums


def compute_paired_sums(reference_errors: Floats, errors: Floats, is_valid: Any) -> Floats:
    """Return the first and second moments of two procedures' squared errors."""
    a, b = reference_errors[is_valid] ** 2, errors[is_valid] ** 2
    return np.sum([a, b, a * a, a * b, b * b], axis=1)


def merge_sums(first: Sums, second: Sums) -> Sums:
    total = {key: first.get(key, 0) + second.get(key, 0) for key in first | second}
    if "mean" in first and "mean" in second:  # Chan's update, which avoids cancellation
        difference, fraction = second["mean"] - first["mean"], second["n"] / max(total["n"], 1)
        total["mean"] = first["mean"] + fraction * difference
        total["scatter"] = total["scatter"] + difference**2 * first["n"] * fraction
    return total


def _estimate_proportion(count: Any, n: Any) -> tuple[Any, Any]:
    proportion = count / n
    return proportion, np.sqrt(proportion * (1 - proportion) / n)


def get_term_names(schema: OutputSchema) -> tuple[str, ...]:
    return schema.names or tuple(map(str, range(schema.shape[0])))


def create_test_row(sums: Sums, tested_truth: Floats) -> TableRow:
    measure = "power" if np.nan_to_num(tested_truth).any() else "size"
    if measure == "size" and np.isnan(tested_truth).any():
        measure = "rejection"
    rate, error = _estimate_proportion(sums["rejected"], sums["n"])
    return {"measure": measure, "rate": rate, "rate_se": error}


def create_estimate_rows(
    sums: Sums, truth: Floats, names: tuple[str, ...], reference: str
) -> list[TableRow]:
    """Return a row for each term. Efficiency is relative to the procedure `reference`."""
    n, missing = np.float64(sums["n"]), np.full(len(truth), np.nan)
    nan_if_unknown = 0 * truth
    sd = np.sqrt(sums["scatter"] / (n - 1))
    mse = sums["squares"] / n + nan_if_unknown
    mse_error = np.sqrt(np.maximum(sums["fourth_powers"] / n - mse**2, 0) / n)
    a, b, aa, ab, bb = sums.get(("paired", reference), [missing] * 5)
    coverage, coverage_error = _estimate_proportion(
        sums.get("covered", missing) + nan_if_unknown, sums.get("intervals", missing)
    )
    columns = {
        "term": names,
        "mean": sums["mean"] + np.nan_to_num(truth),
        "sd": sd,
        "bias": sums["mean"] + nan_if_unknown,
        "bias_se": sd / np.sqrt(n),
        "rmse": np.sqrt(mse),
        "rmse_se": mse_error / (2 * np.sqrt(mse)),
        "efficiency": a / b,
        "efficiency_se": a / b * np.sqrt(np.maximum(aa / a**2 - 2 * ab / (a * b) + bb / b**2, 0)),
        "coverage": coverage,
        "coverage_se": coverage_error,
    }
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
