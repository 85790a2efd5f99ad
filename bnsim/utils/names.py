"""Matching the names of samples, labels and genes, including forms rewritten by other programs."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from numbers import Real
from typing import NamedTuple

from bnsim.utils.errors import ModelError, format_names

type _KeyFunction = Callable[[str], Hashable | None]

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH_PATTERN = "|".join(_MONTHS)
_MONTH_BY_SYMBOL_PREFIX = frozendict(
    {month: number for number, month in enumerate(_MONTHS, 1)},
    **dict.fromkeys(("marc", "march", "marchf", "mtarc"), 3),
    **dict.fromkeys(("sept", "septin"), 9),
    delec=12,
)
"""Includes the prefixes that replaced the date-like ones, such as SEPTIN for SEPT."""
_DATES_OF_TWO_GENES = frozenset({(3, 1), (3, 2)})
"""MARC1 and MARCH1 become the same (month, day), as do MARC2 and MARCH2."""

_DATE_LIKE_SYMBOL = re.compile(rf"({'|'.join(_MONTH_BY_SYMBOL_PREFIX)})-?(\d\d?)")
_DATE = re.compile(
    rf"x?(\d\d?)[-./ ]+({_MONTH_PATTERN})t?(?:[-./ ]\d{{2,4}})?"
    rf"|({_MONTH_PATTERN})[-./ ](\d\d?)"
    r"|x?\d{4}[-./](\d\d?)[-./](\d\d?)(?:[ t.]00.00.00)?"
)
_ENSEMBL_ID = re.compile(r"(ens[a-z]+\d{11})(?:\.\d+(?:_\d+)?)?")
_INTEGER = re.compile(r"0*(\d+)(?:\.0+)?")
_NON_WORD_CHARACTER = re.compile(r"\W")
_VALID_R_PREFIX = re.compile(r"[^\W\d_]|\.(?!\d)")
_BARCODE = re.compile(r"TCGA-\w\w-\w{4}(-\d\d([A-Z](-\d\d([A-Z](-\w{4}(-\d\d)?)?)?)?)?)?")
_PATIENT_LENGTH, _SAMPLE_LENGTH = len("TCGA-ZZ-0000"), len("TCGA-ZZ-0000-01")


def match_names(names: Iterable[object], candidates: Iterable[object]) -> list[list[int]]:
    """Find each name among the candidates.

    Equal text matches first (1 equals "1"), then text in another letter case, then a rewriting on either
    side: by R's `make.names`, by a spreadsheet (a date, dropped leading zeros), or of an Ensembl version.
    A candidate that matched one name is unavailable to other names, so two names that are both present stay
    distinct. The exception is a TCGA barcode, which matches every more specific barcode that lacks a closer
    match; for labels, therefore, pass the samples as `names`. Time is linear in the number of names.

    Parameters
    ----------
    names
        The names to look up.
    candidates
        The names that are available, such as a table's header.

    Returns
    -------
    list of list of int
        For each name the ascending indexes of its candidates: none if it is absent, and several if the
        candidate is repeated or several barcodes belong to it.

    Raises
    ------
    ModelError
        If a name matches different candidates equally well, or a candidate different names.
    """
    name_texts, indexes = list(map(format_name, names)), _build_name_index(candidates)
    matches = {}
    for match in _generate_matches(name_texts, indexes):
        if match.ambiguity:
            raise ModelError(match.ambiguity)
        matches[match.name] = sorted(index for text in match.candidates for index in indexes[text])
    return [matches.get(name, []) for name in name_texts]


def resolve_names(names: Iterable[str], candidates: Iterable[str]) -> list[str]:
    """Replace each name by the candidate that `match_names` finds. An unmatched name is unchanged."""
    queries, spellings = list(names), list(candidates)
    matches = zip(queries, match_names(queries, spellings), strict=True)
    return [spellings[indexes[0]] if indexes else name for name, indexes in matches]


def count_matches(names: Iterable[object], candidates: Iterable[object]) -> tuple[int, int]:
    """Count the distinct names that match in any form, and those that differ at most in letter case.

    Unlike `match_names`, this counts an ambiguous match instead of raising an error.
    """
    matches = list(_generate_matches(map(format_name, names), _build_name_index(candidates)))
    return len(matches), sum(match.name.casefold() == match.candidates[0].casefold() for match in matches)


def format_name(name: object) -> str:
    """Return the text by which a name is matched: without surrounding whitespace, and "1" for 1 and 1.0."""
    if isinstance(name, str):
        return name.strip()
    return str(name).removesuffix(".0") if isinstance(name, Real) else str(name)


def get_patient_barcode(name: object) -> str | None:
    """Return the patient prefix of a TCGA barcode, such as "TCGA-ZZ-0000", or None for any other name.

    The barcode may be in any letter case, with "-", "." or "_" as the separator.
    """
    barcode = _parse_barcode(format_name(name))
    return barcode and barcode[:_PATIENT_LENGTH]


class _Match(NamedTuple):
    name: str
    candidates: list[str]
    ambiguity: str | None = None


def _build_name_index(names: Iterable[object]) -> dict[str, list[int]]:
    indexes = defaultdict(list)
    for index, name in enumerate(names):
        indexes[format_name(name)].append(index)
    return indexes


def _generate_matches(names: Iterable[str], indexes: dict[str, list[int]]) -> Iterator[_Match]:
    """Apply the rules in order of precedence, each to the names and candidates that are still unmatched."""
    unmatched = {name: name.casefold() for name in names if name}
    available = {text: text.casefold() for text in indexes if text and text not in unmatched}
    for name in [name for name in unmatched if name in indexes]:
        del unmatched[name]
        yield _Match(name, [name])
    for rule in _RULES:
        candidates_by_name: dict[str, dict[str, None]] = defaultdict(dict)
        names_by_candidate: dict[str, dict[str, None]] = defaultdict(dict)
        for name_key, candidate_key in {rule: None, rule[::-1]: None}:
            for name, candidate in _join_on_keys(unmatched, name_key, available, candidate_key):
                candidates_by_name[name][candidate] = names_by_candidate[candidate][name] = None
        for name, (candidate, *alternatives) in candidates_by_name.items():
            ambiguity = None
            if alternatives:
                ambiguity = (
                    f"{name!r} is ambiguous: it matches {format_names(map(repr, [candidate, *alternatives]))}"
                )
            elif len(matching_names := names_by_candidate[candidate]) > 1:
                ambiguity = (
                    f"{candidate!r} is ambiguous: it matches {format_names(map(repr, matching_names))}"
                )
            elif len(indexes[candidate]) > 1 and _parse_date(available[candidate]) in _DATES_OF_TWO_GENES:
                ambiguity = f"{candidate!r} is ambiguous: it is repeated, and only one may be {name!r}"
            del unmatched[name]
            yield _Match(name, [candidate, *alternatives], ambiguity)
        for candidate in names_by_candidate:
            del available[candidate]
    yield from _match_barcodes(unmatched, indexes, available)


def _join_on_keys(
    names: dict[str, str], name_key: _KeyFunction, candidates: dict[str, str], candidate_key: _KeyFunction
) -> Iterator[tuple[str, str]]:
    """Generate the pairs with equal keys. Both mappings give each text's case-folded form."""
    if len(candidates) < len(names):  # If the smaller side has no keys, the larger one is skipped.
        yield from (pair[::-1] for pair in _join_on_keys(candidates, candidate_key, names, name_key))
        return
    names_by_key = defaultdict(list)
    for name, folded in names.items():
        if (key := name_key(folded)) is not None:
            names_by_key[key].append(name)
    if names_by_key:
        for candidate, folded in candidates.items():
            for name in names_by_key.get(candidate_key(folded), ()):
                yield name, candidate


def _match_barcodes(
    names: Iterable[str], candidates: Iterable[str], available: dict[str, str]
) -> Iterator[_Match]:
    """Match by the longest common prefix, which must be one of the two barcodes or identify the sample."""
    barcodes = {name: barcode for name in names if (barcode := _parse_barcode(name))}
    if not barcodes:
        return
    by_barcode, by_prefix = defaultdict(list), defaultdict(list)
    for candidate in candidates:
        if barcode := _parse_barcode(candidate):
            by_barcode[barcode].append(candidate)
            if candidate in available:
                for length in range(_PATIENT_LENGTH, len(barcode)):
                    by_prefix[barcode[:length]].append(candidate)
    for name, barcode in barcodes.items():
        for length in range(len(barcode), _PATIENT_LENGTH - 1, -1):
            matching = by_barcode.get(barcode[:length])
            if not matching and length >= min(len(barcode), _SAMPLE_LENGTH):
                matching = by_prefix.get(barcode[:length])
            if matching:
                yield _Match(name, matching)
                break


def _parse_barcode(name: str) -> str | None:
    barcode = name.upper().replace(".", "-").replace("_", "-")
    return barcode if _BARCODE.fullmatch(barcode) else None


def _rewrite_as_r_name(name: str) -> str | None:
    """Apply R's `make.names`, which rewrites K-562 as K.562 and 786-0 as X786.0, unless `name` is valid."""
    if name.isalnum() and name[0].isalpha():
        return None
    return ("" if _VALID_R_PREFIX.match(name) else "x") + _NON_WORD_CHARACTER.sub(".", name)


def _select_r_name(name: str) -> str | None:
    """Return `name` if R may have rewritten it. Excluding the others spares a pass over the candidates."""
    return name if "." in name or name[0] == "x" else None


def _select_integer(name: str) -> str | None:
    return name if name.isdecimal() else None


def _normalize_integer(name: str) -> str | None:
    return match[1] if (match := _INTEGER.fullmatch(name)) else None


def _strip_ensembl_version(name: str) -> str | None:
    return match[1] if (match := _ENSEMBL_ID.fullmatch(name)) else None


def _convert_symbol_to_date(name: str) -> tuple[int, int] | None:
    """Return the (month, day) as which a spreadsheet reads a gene symbol."""
    match = _DATE_LIKE_SYMBOL.fullmatch(name)
    return (_MONTH_BY_SYMBOL_PREFIX[match[1]], int(match[2])) if match else None


def _parse_date(name: str) -> tuple[int, int] | None:
    """Return the (month, day) of 2-Sep, Sep-02 or 2024-09-02, also after R has rewritten it."""
    if not (match := _DATE.fullmatch(name)):
        return None
    day, month = (match[1], match[2]) if match[1] else (match[4], match[3])
    return (_MONTH_BY_SYMBOL_PREFIX[month], int(day)) if month else (int(match[5]), int(match[6]))


_RULES: tuple[tuple[_KeyFunction, _KeyFunction], ...] = (
    (str, str),
    (_strip_ensembl_version, _strip_ensembl_version),
    (_rewrite_as_r_name, _select_r_name),
    (_normalize_integer, _select_integer),
    (_convert_symbol_to_date, _parse_date),
)
"""Key functions of a case-folded original and of its rewriting. ER+ and ER- match ER., but not each other."""
