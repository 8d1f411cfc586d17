"""Parse a formula into its response and terms, before any value is read."""

import re
from collections.abc import Collection
from functools import lru_cache
from typing import Any, NamedTuple

from formulaic import Formula, SimpleFormula
from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser
from formulaic.parser.types import ASTNode, Factor, Term, Token
from formulaic.utils.layered_mapping import LayeredMapping

_NAME = re.compile(
    r"""`(?P<quoted>[^`]*)`|Q\(['"](?P<in_q>.*?)['"]\)|'[^']*'|"[^"]*"|(?P<caret>\^)"""
    r"|(?<![\w.])(?P<word>[^\W\d][\w.]*)(?P<suffix>\(|\s*=(?!=))?"
)
# The tilde that divides the sides is the first that follows an operand.
_SIDES = re.compile(
    r"\s*(?:(?P<name>`[^`]*`|[\w.]+)|(?P<code>(?:`[^`]*`|[({&|*+,]\s*~|[^~`])++))\s*(?P<terms>~.*)",
    re.DOTALL,
)
# formulaic takes a column named 1 for the intercept, so it is given this name instead.
COLUMN_ONE = "\0" + "1"


class Expression(NamedTuple):
    """One factor of a term, or the response."""

    text: str
    is_column: bool  # and not Python code
    variables: frozenset[str]
    functions: frozenset[str]


class ParsedFormula(NamedTuple):
    response: Expression
    factors: dict[str, Expression]  # by their text in `terms`
    terms: dict[str, Term]  # each factor is a lookup, since it is evaluated beforehand


def _parse_expression(text: str, is_column: bool) -> Expression:
    text = text.replace(COLUMN_ONE, "1")
    if is_column:
        return Expression(text, True, frozenset([text]), frozenset())
    variables, functions = set(), set()
    for match in _NAME.finditer(text):
        name, dot, _ = (match["word"] or "").partition(".")
        if match["caret"]:
            raise ValueError(f"In {text}, ^ is Python's exclusive or. For a power, write **.")
        if match["suffix"] == "(" and not dot:
            functions.add(name)
        elif dot or not match["suffix"]:
            variables.add(match["quoted"] or match["in_q"] or name)
    return Expression(text, False, frozenset(variables - {""}), frozenset(functions))


def _check_powers(node: Any) -> set[str]:
    """Refuse x**2, which as an interaction of x with itself is x. Returns the operands."""
    if not isinstance(node, ASTNode):
        is_quoted = node.kind is Token.Kind.NAME and not node.token.replace(".", "_").isidentifier()
        return set() if node.kind is Token.Kind.VALUE else {f"`{node}`" if is_quoted else str(node)}
    operands = set().union(*map(_check_powers, node.args)) if node.args else {"."}
    if node.operator.symbol in ("**", "^") and len(operands) == 1 and "." not in operands:
        power = f"{operands.pop()}**{list(node.args)[1]}"
        raise ValueError(f"As a term, {power} is not a power. Write I({power}).")
    return operands


@lru_cache(maxsize=64)
def _parse(text: str, candidates: tuple[str, ...]) -> ParsedFormula:
    if not (sides := _SIDES.fullmatch(text)):
        raise SyntaxError('expected the form "response ~ terms"')
    name, code = sides["name"], sides["code"]
    response = _parse_expression(name.strip("`") if name else code.strip("{} \n"), bool(name))
    names = (COLUMN_ONE if n == "1" else n for n in candidates if n not in response.variables)
    context = LayeredMapping(LayeredMapping(dict.fromkeys(names), name="data"))
    _check_powers(DefaultFormulaParser().get_ast(sides["terms"]))
    right = Formula.from_spec(sides["terms"], context=context)
    if not isinstance(right, SimpleFormula):
        raise SyntaxError("the operator | is not supported between terms")
    parsed = ParsedFormula(response, {}, {})
    for term in right:
        factors = [f for f in term.factors if f.eval_method is not Factor.EvalMethod.LITERAL]
        for f in factors:
            parsed.factors[f.expr] = _parse_expression(f.expr, f.eval_method.value == "lookup")
        name = str(term).replace(COLUMN_ONE, "1") if factors else "Intercept"
        parsed.terms[name] = Term(Factor(f.expr) if f in factors else f for f in term.factors)
    return parsed


def parse_formula(
    formula: str, columns: Collection[str], reserved: Collection[str] = ()
) -> ParsedFormula:
    """Parse it for data with those `columns`. The term `.` leaves out the `reserved` ones."""

    def quote_name(match: re.Match[str]) -> str:
        word = match["word"] or ""
        if "." in word and word in columns:  # Python would read it as an attribute
            return f"`{word}`{match['suffix'] or ''}"
        return f"`{COLUMN_ONE}`" if match["quoted"] == "1" else match[0]

    try:
        candidates = tuple(name for name in columns if name not in reserved)
        return _parse(_NAME.sub(quote_name, formula), candidates)
    except (FormulaicError, SyntaxError) as error:
        cause = re.sub(r"\x1b\[[\d;]*m", "", str(error))  # terminal colour codes
        hint = " For R's as.factor(x), write C(x)." if "as.factor(" in formula else ""
        raise ValueError(f"Invalid formula {formula!r}: {cause.rstrip('.')}.{hint}") from None
