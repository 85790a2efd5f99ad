"""bnsim's exceptions, and helpers that format their messages."""

import contextlib
import difflib
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple


class BnsimError(Exception):
    """The base class of bnsim's exceptions. The message is one line, intended for the user."""


class ModelError(BnsimError, ValueError):
    """A file, model or argument is invalid."""


class TooLargeError(BnsimError):
    """A computation would exceed the available memory or a documented size limit."""


class ConvergenceError(BnsimError, RuntimeError):
    """A solver or sampler did not converge to its tolerance."""


class SourceLocation(NamedTuple):
    """A position in source text. `source` is a file name or a description such as "rule for A"."""

    source: str
    line: int | None = None
    column: int | None = None

    def skip_text(self, text: str) -> SourceLocation:
        """Return the location after `text`, which starts at this location."""
        if self.line is not None and "\n" in text:
            return SourceLocation(self.source, self.line + text.count("\n"), len(text) - text.rfind("\n"))
        return SourceLocation(self.source, self.line, (self.column or 1) + len(text))

    def build_error(self, cause: str) -> ModelError:
        """Return a ModelError whose message is this location followed by `cause`."""
        line = f", line {self.line}" if self.line else ""
        column = f", column {self.column}" if self.column else ""
        return ModelError(f"{self.source}{line}{column}: {cause}")

    @contextlib.contextmanager
    def add_error_location(self) -> Iterator[None]:
        """Prefix this location to the message of any ModelError that the block raises."""
        try:
            yield
        except ModelError as error:
            raise self.build_error(str(error)) from None


def format_names(names: Iterable[object], max_count: int = 8) -> str:
    """Join the first `max_count` names with commas, followed by the number of omitted names."""
    texts = [str(name) for name in names]
    suffix = f" and {len(texts) - max_count} more" if len(texts) > max_count else ""
    return ", ".join(texts[:max_count]) + suffix


def find_closest_name(name: object, valid_names: Iterable[str]) -> str | None:
    """Return the valid name most similar to `name`, ignoring case, or None if none is similar."""
    name_by_key = {candidate.casefold(): candidate for candidate in valid_names}
    matches = difflib.get_close_matches(str(name).casefold(), name_by_key, n=1, cutoff=0.5)
    return name_by_key[matches[0]] if matches else None


def require_valid_names(names: Iterable[object], valid_names: Collection[str], kind: str = "node") -> None:
    """Raise ModelError for the first name that is not in `valid_names`, and suggest the closest one."""
    valid_set = set(valid_names)
    for name in names:
        if name not in valid_set:
            if suggestion := find_closest_name(name, valid_names):
                raise ModelError(f"unknown {kind} {name!r}; did you mean {suggestion!r}?")
            raise ModelError(f"unknown {kind} {name!r}; choose from: {format_names(valid_names) or 'none'}")
