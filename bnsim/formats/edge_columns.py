"""Locating the source, target, sign and reference columns of an edge list."""

import functools
import math
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from bnsim.formats.delimited import Row, detect_separator, split_rows
from bnsim.utils.files import get_suffix

_MAX_PREAMBLE_LINES = 200

_SIGN_WORDS = {
    1: "+ -> → activate activates activation activating activator induces stimulate stimulates stimulation "
    "positive promotes up upregulates up-regulates",
    -1: "- − -| ⊣ inhibit inhibits inhibition inhibiting inhibitor repress represses repression repressor "
    "negative suppresses down downregulates down-regulates",
    0: "? -? +- -+ +/- unknown undefined dual both bimodal regulates form_complex form-complex na nan",
}
_SIGNS = {word: float(sign) for sign, words in _SIGN_WORDS.items() for word in words.split()}
_SIGNOR_QUALIFIER = re.compile(r"(?<=regulates)[ _](activity|quantity).*")
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d+)?|\.\d+)(e[-+]?\d+)?")

# Headings in order of precedence, in lower case and without punctuation.
_SYMBOL_HEADINGS = ("sourcegenesymbol", "entitya", "regulatorname", "tfsymbol", "nametf")
_SOURCE_HEADINGS = (*_SYMBOL_HEADINGS, "tf", "transcriptionfactor", "regulator", "from", "parent", "source")
_TARGET_HEADINGS = (
    *("targetgenesymbol", "entityb", "regulatedname", "targetsymbol", "nametarget", "targetgene"),
    *("target", "to", "child", "gene"),
)
FLAG_HEADINGS = ("isstimulation", "consensusstimulation")
_SIGN_HEADINGS = (
    *("sign", "mor", "effect", "mode", "modeofregulation", "regulation", "interaction", "relation"),
    *("type", "function", "direction", "weight"),
)
_REFERENCE_HEADINGS = (
    *("pmid", "pmids", "pubmed", "pubmedid", "pubmedids", "referencespmid", "references"),
    "nreferences",
)


class Layout(NamedTuple):
    """The separator of an edge list, and its columns by zero-based index."""

    separator: str
    header: Row | None = None
    """The header line, with normalized headings."""
    source: int = 0
    target: int | None = None
    """None for SIF, where a source and a sign are followed by any number of targets."""
    signs: tuple[int, ...] = (1,)
    """The columns that may hold the sign, in order of precedence."""
    references: int | None = None

    def find_column(self, heading: str) -> int | None:
        """Find the index of a normalized heading, or return None."""
        return self.header.cells.index(heading) if self.header and heading in self.header.cells else None


@functools.lru_cache(1024)
def parse_effect(text: str) -> float | None:
    """Parse a signed weight, or a symbol or phrase such as "activates" as 1, -1 or 0; else return None."""
    word = _SIGNOR_QUALIFIER.sub("", text.lower().replace("−", "-"))
    if _NUMBER.fullmatch(word):
        return value if math.isfinite(value := float(word.replace(",", "."))) else None
    return _SIGNS.get(word.replace(" ", "_"))


def is_sign(text: str) -> bool:
    """Whether `text` is a sign or a negative weight. Other numbers may be identifiers or scores."""
    return (value := parse_effect(text)) is not None and (value <= 0 or value == 1)


def detect_layout(text: str, source: str) -> Layout:
    """Detect the layout from the header, or else from the first row that has a sign; the default is SIF.

    If the file name `source` ends in .sif, tabs and spaces take precedence as separators.
    """
    preamble = "\n".join(text.split("\n", _MAX_PREAMBLE_LINES)[:_MAX_PREAMBLE_LINES])
    is_sif = get_suffix(source) == ".sif"
    preferred = detect_separator(preamble)
    for separator in dict.fromkeys("\t ,;" if is_sif else f"{preferred}\t,;"):
        rows = split_rows(preamble, source, separator=separator, keep_hash_rows=True)
        if layout := _match_rows(rows, separator):
            return layout
    return Layout(("\t" if "\t" in preamble else " ") if is_sif else preferred)


def has_signed_header(text: str) -> bool:
    """Whether the first line of `text` that is not a comment has headings of source, target and sign."""
    first_line = re.search(r"^[^#\n].*", text, re.MULTILINE)
    layout = first_line and _match_header(Row(1, re.split("[\t,;]", first_line[0])), "")
    return bool(layout and layout.signs)


def _match_rows(rows: Iterable[Row], separator: str) -> Layout | None:
    commented_header = None
    for row in rows:
        if row.has_hash_prefix:
            layout = _match_header(Row(row.line, row.cells[row.cells[0] == "#" :]), separator)
            commented_header = layout if layout and layout.signs else commented_header
        elif len(row.cells) >= 3 and any(map(is_sign, row.cells[1:3])):
            table_layout = Layout(separator, target=1, signs=(2,))
            return commented_header or (table_layout if is_sign(row.cells[2]) else Layout(separator))
        elif (layout := _match_header(row, separator)) and (
            separator != " " or layout.signs or len(row.cells) == 2
        ):
            return layout
    return commented_header


def _match_header(row: Row, separator: str) -> Layout | None:
    headings = [re.sub(r"^#?\s*\d+\)|[\W_]", "", cell.lower()) for cell in row.cells]
    sources, targets = _find_columns(headings, _SOURCE_HEADINGS), _find_columns(headings, _TARGET_HEADINGS)
    if not sources or not targets:
        return None
    # "source" can name a database, and a "tf" column after the target can be an annotation.
    source = min(sources, key=lambda i: headings[i] not in _SYMBOL_HEADINGS and 1 + (i > targets[0]))
    signs = _find_columns(headings, (*FLAG_HEADINGS, *_SIGN_HEADINGS))
    references = next(iter(_find_columns(headings, _REFERENCE_HEADINGS)), None)
    return Layout(separator, Row(row.line, headings), source, targets[0], tuple(signs), references)


def _find_columns(headings: list[str], candidates: Sequence[str]) -> list[int]:
    return [headings.index(candidate) for candidate in candidates if candidate in headings]
