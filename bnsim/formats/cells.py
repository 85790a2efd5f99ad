"""The content of table cells: numbers, missing-value markers and text."""

import contextlib
import functools
import math
import re
from collections.abc import Iterable, Sequence

import numpy as np

_SPREADSHEET_ERROR = re.compile(r"#[¡¿]?[\w/.]+[!?]|#n[/.]?[abdv]|#getting_data|##+|err:\d{3}", re.IGNORECASE)
_UNAVAILABLE = r"not[ _](?:available|applicable|evaluated|reported|requested)|unknown|missing"
_MISSING = re.compile(
    rf"|n[/.]?a\.?|<na>|nan|null|none|'?-+|[–—?.]|{_UNAVAILABLE}|{_SPREADSHEET_ERROR.pattern}"
    rf"|\[(?:{_UNAVAILABLE}|discrepancy|pending|completed)\]",  # TCGA's clinical tables.
    re.IGNORECASE,
)
_NUMBER = re.compile(r"[-+−]?[.,]?\d[\d.,'\s]*+([eE][-+]?\d+)?")
_GROUPED_NUMBER_PATTERNS = frozendict(
    {
        separator: re.compile(rf"[-+−]?[1-9]\d{{0,2}}(?:\{separator}\d{{3}})+(?:\{other_separator}\d*)?")
        for separator, other_separator in (",.", ".,")
    }
)
"""For each thousands separator, the numbers that may contain it."""
_UNGROUPED_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


def is_number(cell: str) -> bool:
    """Return whether `cell` has the form of a number, with any decimal and thousands separators."""
    return bool(_NUMBER.fullmatch(cell))


@functools.lru_cache(maxsize=256)
def is_missing(cell: str) -> bool:
    """Return whether `cell` is empty, a missing-value marker or a spreadsheet error."""
    return bool(_MISSING.fullmatch(cell))


def is_text(cell: str) -> bool:
    """Return whether `cell` is neither a number nor missing."""
    return not is_number(cell) and not is_missing(cell)


def is_numeric(cells: Iterable[str]) -> bool:
    """Return whether `cells` have numbers or spreadsheet errors, and no more words than numbers.

    Stops reading `cells` once either count leads clearly.
    """
    number_count = word_count = error_count = 0
    for cell in cells:
        if is_number(cell):
            number_count += 1
        elif is_missing(cell):
            error_count += bool(_SPREADSHEET_ERROR.fullmatch(cell))
        else:
            word_count += cell[0].isalpha()
        if number_count >= word_count + 3 or word_count >= number_count + 20:
            break
    return number_count >= word_count and number_count + error_count > 0


def find_decimal_separator(cells: Iterable[str]) -> str | None:
    """Return "." or "," from the first unambiguous number, or None if all are like 150, 1.301 or 1,301."""
    for cell in cells:
        if ("." in cell or "," in cell) and is_number(cell):
            for separator, other_separator in (",.", ".,"):
                if (
                    separator in cell
                    and not _GROUPED_NUMBER_PATTERNS[separator].fullmatch(cell)
                    and cell.count(separator) == 1
                ):
                    return separator
                if cell.count(separator) > 1 and _GROUPED_NUMBER_PATTERNS[separator].fullmatch(cell):
                    return other_separator
    return None


def convert_numbers(cells: Sequence[str], decimal_separator: str) -> np.ndarray:
    """Convert `cells` to floats: NaN if missing, and infinity if not a finite number.

    `decimal_separator` is "." or ","; the other one may separate thousands.
    """
    if decimal_separator == "." and "_" not in "".join(cells):  # `float` accepts 1_000.
        with_nan = ("nan" if not cell[-1:].isdigit() and is_missing(cell) else cell for cell in cells)
        for texts in (cells, with_nan):
            with contextlib.suppress(ValueError):
                return np.fromiter(map(float, texts), float, len(cells))
    return np.fromiter((_convert_number(cell, decimal_separator) for cell in cells), float, len(cells))


def _convert_number(cell: str, decimal_separator: str) -> float:
    text = "".join(cell.split()).replace("'", "").replace("−", "-")
    thousands_separator = "," if decimal_separator == "." else "."
    if thousands_separator in text and not _GROUPED_NUMBER_PATTERNS[thousands_separator].fullmatch(text):
        return math.nan if is_missing(cell) else math.inf
    if _UNGROUPED_NUMBER.fullmatch(text := text.replace(thousands_separator, "").replace(",", ".")):
        return float(text)
    return math.nan if is_missing(cell) else math.inf
