"""Reading text files, checking output paths, and replacing files atomically."""

import contextlib
import errno
import gzip
import os
import secrets
import shutil
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from bnsim.utils.errors import ModelError

type PathLike = str | os.PathLike[str]


def get_suffix(path: PathLike) -> str:
    """Return the lower-case extension that identifies a file's format, ignoring a final .gz."""
    return Path(str(path).lower().removesuffix(".gz")).suffix


def read_text(path: PathLike, limit: int) -> str:
    """Read a UTF-8 file of at most `limit` characters, decompressing it if its name ends in .gz."""
    opener = gzip.open if str(path).lower().endswith(".gz") else open
    with opener(path, "rt", encoding="utf-8-sig", errors="replace") as file:
        try:
            text = "" if (size := Path(path).stat().st_size) > limit else file.read(limit + 1)
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise ModelError(f"{path}: the gzip data are damaged ({error})") from None
    if max(size, len(text)) > limit:
        raise ModelError(f"{path}: the file is larger than the limit of {limit >> 20:,} MiB")
    if "\0" in text:
        raise ModelError(f"{path}: the file is not UTF-8 text; save it with that encoding")
    return text


def require_writable(path: PathLike) -> None:
    """Raise the OSError that writing `path` would raise, so that it precedes a long computation."""
    target = Path(path)
    if target.is_dir():
        raise IsADirectoryError(errno.EISDIR, "is a directory, not a file", str(target))
    if not target.parent.is_dir():
        raise FileNotFoundError(errno.ENOENT, f"no such directory: '{target.parent}'", str(target))
    if not os.access(target if target.exists() else target.parent, os.W_OK):
        raise PermissionError(errno.EACCES, "no permission to write", str(target))


def require_companion(companion_path: Path, output_path: Path) -> None:
    """Raise ModelError if writing `companion_path` alongside `output_path` would replace an unrelated file.

    An existing companion counts as unrelated unless `output_path` also exists.
    """
    if companion_path.exists() and not output_path.exists():
        raise ModelError(
            f"writing {output_path} would also replace {companion_path}; move it, or choose another name"
        )


def require_distinct(output_paths: Iterable[PathLike | None], input_paths: Iterable[PathLike | None]) -> None:
    """Raise ModelError if an output is the same file as an input or another output, by any name or link.

    Entries that are None are ignored.
    """
    roles = {_identify_file(path): "an input" for path in input_paths if path}
    for path in filter(None, output_paths):
        if (file_id := _identify_file(path)) in roles:
            raise ModelError(f"{path} is also {roles[file_id]}; choose another name for the output")
        roles[file_id] = "another output"


def _identify_file(path: PathLike) -> tuple[int, int] | str:
    """Return the device and inode of an existing file, or else its resolved path."""
    try:
        status = Path(path).stat()
    except OSError:
        return os.path.realpath(path)
    return status.st_dev, status.st_ino


@contextlib.contextmanager
def replace_atomically(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, and rename it to `path` if the block succeeds."""
    require_writable(path)
    target = Path(path).resolve()
    temporary_path = target.with_name(f".{secrets.token_hex(4)}{Path(path).suffix}")
    try:
        yield temporary_path
        if target.exists():
            shutil.copymode(target, temporary_path)
        temporary_path.replace(target)
    finally:
        temporary_path.unlink(missing_ok=True)
