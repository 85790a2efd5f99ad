"""Escaping the control characters of users' text, which a terminal executes and XML does not allow."""

import re
from typing import Any, TextIO

_CONTROL_CHARACTERS = re.compile(
    r"[\x00-\x1f\x7f-\x9f"  # C0 and C1
    r"\u2028-\u202e\u2066-\u2069"  # Line separators and bidirectional overrides
    r"\ud800-\udfff\ufffe\uffff]"  # Surrogates and noncharacters
)


def escape_controls(text: str, exempt: str = "") -> str:
    """Replace each control character that is not in `exempt` by its escape sequence. Idempotent."""
    return _CONTROL_CHARACTERS.sub(
        lambda match: match[0] if match[0] in exempt else match[0].encode("unicode_escape").decode(), text
    )


class EscapingStream:
    """A text stream that escapes every control character but the newline, and writes to `raw_stream`."""

    def __init__(self, raw_stream: TextIO) -> None:
        self.raw_stream = raw_stream

    def write(self, text: str) -> int:
        self.raw_stream.write(escape_controls(text, exempt="\n"))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.raw_stream, name)
