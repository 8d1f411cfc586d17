"""Check a factor's levels: their number, and text that is probably not meant as levels."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fastrobust._utils.arrays import MAX_COLUMNS
from fastrobust._utils.warnings import RobustWarning, warn

_INVISIBLE = re.compile(r"[\xad\u200b\u200e\u200f\u2060\ufeff]")
_FINAL_PUNCTUATION = re.compile(r"[.,;](?<=\w.)(?=\0)")
_CURRENCY = r"(?:[A-Z]{0,2}[$¢-¥₠-⃀]|(?:CHF|EUR|GBP|USD|Rs|kr)\.?)"
_NUMBER = re.compile(
    rf"\s*[-+−(<>]?\s*{_CURRENCY}?\s*[-−]?(?:\d[\d.,'\u2019\s]*|[.,]\d+)(?:[eE][-+]?\d+)?[-)]?\s*"
    rf"(?P<unit>{_CURRENCY}|[%‰]|°?[^\W\d]\S*)?\s*"
)
_MONTH = r"(?:\d\d?|[^\W\d]{3,9}\.?)"
_DATE = re.compile(
    rf"\s*(?:\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/. ]+{_MONTH}[-/. ]+\d\d(?:\d\d)?"
    rf"|{_MONTH}[ /-]\d\d?,?[ /-]\d{{4}})(?:[T ,]+\d\d?:\d\d.*)?\s*"
)


def normalise_spellings(texts: Sequence[str]) -> list[str]:
    """Remove case, white space, Unicode form and final punctuation. Blank text becomes empty."""
    # One long string is much faster than many short ones.
    joined = "\0".join([*texts, ""])
    if joined.count("\0") > len(texts):
        return normalise_spellings([text.replace("\0", "") for text in texts])
    joined = "".join(unicodedata.normalize("NFKC", joined).casefold().split())
    return _FINAL_PUNCTUATION.sub("", _INVISIBLE.sub("", joined)).split("\0")[:-1]


def describe_spelling_variants(texts: Sequence[str], keys: Sequence[str]) -> str | None:
    """Name two texts that have the same normalised spelling in `keys`, if there are any."""
    spellings: dict[str, str] = {}
    for key, text in zip(keys, texts, strict=True) if len(set(keys)) < len(keys) else ():
        if key and (first := spellings.setdefault(key, text)) != text:
            is_same_glyph = unicodedata.normalize("NFC", first) == unicodedata.normalize(
                "NFC", text
            )
            quote = ascii if is_same_glyph else repr
            return (
                f"has the levels {quote(first)} and {quote(text)}, which differ only by case, "
                "spaces, final punctuation or Unicode form"
            )
    return None


def _find_date(levels: Sequence[str]) -> str | None:
    """An example, if most levels are dates."""
    dates = [level for level in levels if _DATE.fullmatch(level)]
    return dates[0] if len(dates) > len(levels) / 2 else None


def _find_number(levels: Sequence[str]) -> str | None:
    """The level that most likely kept a column of numbers from being parsed, if it is one."""
    if len(levels) <= 10 and all(map(str.isdigit, levels)):
        return None
    units = {level: match["unit"] for level in levels if (match := _NUMBER.fullmatch(level))}
    if not units:
        return None
    unit, count = Counter(units.values()).most_common(1)[0]
    # A suffix that varies and has no space before it, as in "1st" or "2b", is not a unit.
    plain_count = sum(suffix is None or f" {suffix}" in level for level, suffix in units.items())
    if max(count, plain_count) <= max(len(levels) / 2, 1):
        return None
    others = [level for level in levels if units.get(level, "") != unit]
    return (
        others or [level for level in levels if re.search(r"[^\d.-]", level, re.ASCII)] or levels
    )[0]


def check_levels(
    name: str, levels: Sequence[Any], labels: Any, row_count: int, is_declared: bool
) -> None:
    """Refuse too many levels, or ambiguous ones. Spellings in a declared factor only warn."""
    texts = [level for level in levels if isinstance(level, str)]
    if not is_declared:
        # The value that made it text may be in an incomplete row.
        _check_not_numbers_or_dates(name, list(map(str, labels.categories.tolist())), labels)
    if len(levels) > (limit := min(MAX_COLUMNS, max(row_count // 2, 10))):
        raise ValueError(
            f"Factor {name!r} has {len(levels)} levels; the maximum for {row_count} rows is "
            f"{limit}."
        )
    variants = describe_spelling_variants(texts, normalise_spellings(texts))
    if variants and is_declared:
        warn(f"{name} {variants}. They are treated as distinct.", RobustWarning)
    elif variants:
        raise ValueError(
            f"Column {name!r} {variants}. Make them the same, or write C({name}, levels=[...]) to "
            "keep them distinct."
        )


def check_text_columns(columns: Mapping[str, Any]) -> None:
    """Refuse any of these pandas Series that holds numbers or dates as text."""
    for name, column in columns.items():
        if column.dtype == "str":
            _check_not_numbers_or_dates(name, sorted(column.dropna().unique()), column)


def _check_not_numbers_or_dates(name: str, levels: Sequence[str], labels: Any) -> None:
    if (example := _find_date(levels)) is not None:
        content, remedy = "dates", "pandas.to_datetime, and then to numbers"
    elif (example := _find_number(levels)) is not None:
        content, remedy = "numbers", "pandas.read_csv's na_values, decimal and thousands"
    else:
        return
    raise ValueError(
        f"Column {name!r} holds {content} as text, such as {example!r} at row "
        f"{np.argmax(labels == example)}. Convert it (see {remedy}), or write C({name}) to make "
        "it a factor."
    )
