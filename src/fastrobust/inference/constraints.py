"""Read linear combinations of coefficients: matrices, weights by name, and equations as text."""

import ast
import re
from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from fastrobust._utils.arrays import (
    as_floats,
    check_finite,
    column_names,
    match_columns,
    row_as_frame,
)
from fastrobust._utils.tables import format_list
from fastrobust._utils.types import Floats
from fastrobust.regression.results.estimates import Estimates
lazy from fastrobust.inference.grid import build_mean_rows


class Constraints(NamedTuple):
    """The equations matrix @ coef = values."""

    matrix: Floats
    values: Floats
    labels: list[str]


class _SymbolTable:
    """The names of the coefficients, and `factor[level]` for the marginal mean of a level."""

    def __init__(self, fit: Estimates) -> None:
        self.fit, encoding = fit, fit._sample.encoding
        self.levels = {
            f"{factor}[{level}]": (factor, index)
            for factor, levels in (encoding.levels if encoding else {}).items()
            for index, level in enumerate(levels)
        }
        self.names = list(dict.fromkeys([*fit.names, *self.levels]))
        self._mean_rows: dict[str, Floats] = {}

    def get_weights(self, name: Any) -> Floats:
        if name not in self.names:
            raise ValueError(f"constraints names {name!r}; the fit has {format_list(self.names)}.")
        if name in self.fit.names:
            if self.fit.names.count(name) > 1:
                raise ValueError(f"Two coefficients are named {name!r}. Give a matrix instead.")
            return np.array([name == other for other in self.fit.names], float)
        factor, index = self.levels[name]
        if factor not in self._mean_rows:
            _ = self.fit._sample.x  # raises for absorbed effects, which a mean would lack
            self._mean_rows[factor] = build_mean_rows(self.fit, [factor], {}).matrix
        return self._mean_rows[factor][index]


def _evaluate_affine(node: ast.expr, operands: dict[str, Floats], unit: Floats) -> Floats:
    """The weights of the coefficients, followed by the constant. `unit` stands for 1."""
    match node:
        case ast.Name(id=name) if name in operands:
            return operands[name]
        case ast.Name(id=name):
            raise ValueError(f"{name!r} is not a name in the fit")
        case ast.Constant(value=int() | float() as value):
            return value * unit
        case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign):
            operand = _evaluate_affine(node.operand, operands, unit)
            return -operand if isinstance(sign, ast.USub) else operand
        case ast.BinOp():
            left, right = (_evaluate_affine(n, operands, unit) for n in (node.left, node.right))
            match node.op, bool(left[:-1].any()), bool(right[:-1].any()):
                case ast.Add(), _, _:
                    return left + right
                case ast.Sub(), _, _:
                    return left - right
                case ast.Mult(), False, _:
                    return left[-1] * right
                case ast.Mult(), _, False:
                    return left * right[-1]
                case ast.Div(), _, False if right[-1]:
                    return left / right[-1]
    raise ValueError("it is not a linear combination of known names")


def _parse_equation(text: str, symbols: _SymbolTable) -> Constraints:
    unit, operands = np.append(np.zeros(len(symbols.fit.names)), 1), dict[str, Floats]()

    def substitute_name(match: re.Match[str]) -> str:
        identifier = f"_operand{len(operands)}"
        operands[identifier] = np.append(symbols.get_weights(match["quoted"] or match[0]), 0)
        return f" {identifier} "

    # A name that reads as a number must be quoted.
    names = (n for n in symbols.names if n in text and not re.fullmatch(r"[\d.]*", n))
    pattern = "|".join(map(re.escape, sorted(names, key=len, reverse=True))) or "(?!)"
    code = re.sub(rf"`(?P<quoted>[^`]+)`|(?<![\w.])(?:{pattern})(?![\w.\[])", substitute_name, text)
    try:
        left, *right = (
            _evaluate_affine(ast.parse(side.strip(), mode="eval").body, operands, unit)
            for side in re.split("==?", code, maxsplit=1)
        )
    except (SyntaxError, ValueError) as error:
        cause = "expected one linear equation" if isinstance(error, SyntaxError) else error
        raise ValueError(
            f"Invalid constraint {text!r}: {cause}. The names are {format_list(symbols.names)}."
        ) from None
    row = left - sum(right)
    return Constraints(row[None, :-1], 0 - row[-1:], [text])


def _format_combination(weights: Floats, names: tuple[str, ...]) -> str:
    terms = (
        f"{'-' if w < 0 else '+'} {'' if abs(w) == 1 else f'{abs(w):.4g}*'}{name}"
        for w, name in zip(weights.tolist(), names, strict=True)
        if w
    )
    return " ".join(terms).removeprefix("+ ")


def _read_matrix(constraints: Any, names: tuple[str, ...]) -> Constraints:
    is_pair = (
        isinstance(constraints, tuple) and len(constraints) == 2 and np.ndim(constraints[0]) > 0
    )
    is_pair = is_pair and np.shape(constraints[0]) != np.shape(constraints[1])
    matrix, values = constraints if is_pair else (constraints, 0.0)
    if any(label in names for label in column_names(row_as_frame(matrix, names)) or ()):
        matrix = match_columns(matrix, names, "constraints")
    p = len(names)
    matrix, values = np.atleast_2d(as_floats(matrix, "constraints")), as_floats(values, "values")
    if matrix.shape[1:] != (p,) or not len(matrix) or values.size not in (1, len(matrix)):
        raise ValueError(
            f"constraints must be a matrix L with {p} columns, or a pair (L, values) with a value "
            f"for each row of L; got shapes {matrix.shape} and {values.shape}."
        )
    labels = [_format_combination(row, names) for row in matrix]
    return Constraints(matrix, np.broadcast_to(values.ravel(), len(matrix)), labels)


def _read_any(constraints: Any, symbols: _SymbolTable) -> Constraints:
    if isinstance(constraints, str):
        return _parse_equation(constraints, symbols)
    if isinstance(constraints, Mapping) and constraints:
        if all(isinstance(weight, Real) for weight in constraints.values()):
            row = sum(weight * symbols.get_weights(name) for name, weight in constraints.items())
            label = _format_combination(np.array([*constraints.values()]), tuple(constraints))
            return Constraints(np.atleast_2d(row), np.zeros(1), [label])
        parts = [_read_any(item, symbols) for item in constraints.values()]
        labels = [str(k) for k, part in zip(constraints, parts, strict=True) for _ in part.labels]
    elif isinstance(constraints, list | tuple) and any(
        isinstance(item, str | Mapping) for item in constraints
    ):
        parts = [_read_any(item, symbols) for item in constraints]
        labels = [label for part in parts for label in part.labels]
    else:
        return _read_matrix(constraints, symbols.fit.names)
    matrices, values, _ = zip(*parts, strict=True)
    return Constraints(np.vstack(matrices), np.concatenate(values), labels)


def read_constraints(constraints: Any, fit: Estimates) -> Constraints:
    """Any of the forms that `estimate_contrasts` documents."""
    result = _read_any(constraints, _SymbolTable(fit))
    check_finite(result.matrix, "constraints")
    check_finite(result.values, "The constraints' values")
    if not (has_weight := result.matrix.any(axis=1)).all():
        raise ValueError(f"Constraint {has_weight.argmin()} gives every coefficient a weight of 0.")
    return result
