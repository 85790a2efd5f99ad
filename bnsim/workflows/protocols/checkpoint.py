"""A file of task results, from which an interrupted job resumes. docs/screens.md describes the format."""

import contextlib
import hashlib
import json
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

lazy from filelock import FileLock, Timeout

from bnsim.utils.errors import BnsimError, ModelError
from bnsim.utils.files import PathLike, replace_atomically, require_writable

_FORMAT, _VERSION = "bnsim checkpoint", 2
_MAX_HEADER_BYTES = 1024


class Header(NamedTuple):
    """The first line of a checkpoint."""

    version: int
    job_hash: str


def hash_json(value: object) -> str:
    """Return the SHA-256 digest of `value` as JSON with sorted keys and no whitespace."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


@contextlib.contextmanager
def lock_checkpoint(path: PathLike) -> Iterator[None]:
    """Exclude other processes and threads from the checkpoint at `path`. The lock is reentrant.

    The lock is on a separate file, so it stays in force if the checkpoint is replaced or deleted.

    Raises
    ------
    BnsimError
        If another job holds the lock.
    """
    require_writable(path)
    target = Path(path).resolve()
    lock_path = target.with_name(f".{target.name}.lock")
    lock = FileLock(lock_path, blocking=False, is_singleton=True)
    try:
        lock.acquire()
    except Timeout:
        raise BnsimError(
            f"{path} is locked by a running job; wait for that job, stop it, or choose another file name"
        ) from None
    try:
        yield
    finally:
        if lock.lock_counter == 1:
            # Unlinking before the release is safe: filelock rejects a lock on an unlinked inode.
            with contextlib.suppress(OSError):
                lock_path.unlink()
        lock.release()


def read_header(path: PathLike) -> Header | None:
    """Return the header of the checkpoint at `path`, or None if there is no file.

    Raises
    ------
    ModelError
        If the file is not a checkpoint, or has a newer format version.
    """
    if not Path(path).exists():
        return None
    with Path(path).open("rb") as file:
        header = _parse_line(file.readline(_MAX_HEADER_BYTES))
    match header:
        case {"format": name, "version": int(version)} if name == _FORMAT and version > _VERSION:
            raise ModelError(f"{path} has checkpoint format version {version}, which needs a newer bnsim")
        case {"format": name, "version": 1 | 2 as version, "job": str(job_hash)} if name == _FORMAT:
            return Header(version, job_hash)
    raise ModelError(f"{path} exists and has no valid checkpoint header; move it, or choose another name")


def read_results(path: PathLike, header: Header, is_valid: Callable[[int, Any], bool]) -> dict[int, Any]:
    """Read the verified results of a checkpoint, and warn of the records that fail verification.

    Parameters
    ----------
    path, header
        The checkpoint, and what `read_header` returned for it.
    is_valid
        Tests whether a task index exists, and whether a result is possible for that task.

    Returns
    -------
    dict
        The results by task index.
    """
    # The text after the last newline is empty, or is a record that an interruption truncated.
    lines = Path(path).read_bytes().split(b"\n")[1:-1]
    results: dict[int, Any] = {}
    for line in lines:
        match header.version, _parse_line(line):
            case 1, [task_index, result]:
                pass
            case 2, {"task": task_index, "result": result, "checksum": checksum} if checksum == hash_json(
                [header.job_hash, task_index, result]
            ):
                pass
            case _:
                continue
        if type(task_index) is not int or not is_valid(task_index, result):
            continue
        if results.setdefault(task_index, result) != result:
            # Two jobs wrote to this file, and version 1 does not record which wrote each line.
            results.clear()
            break
    if len(results) < len(lines):
        warnings.warn(
            f"{path}: {len(lines) - len(results):,} of {len(lines):,} records are damaged or may be "
            "from another job; their tasks are recomputed",
            stacklevel=2,
        )
    return results


@contextlib.contextmanager
def open_checkpoint(
    path: PathLike, job_hash: str, results: dict[int, Any]
) -> Iterator[Callable[[int, Any], None]]:
    """Rewrite the checkpoint at `path` with `results`, and keep it open. The caller must hold its lock.

    Yields
    ------
    callable
        Appends the record of a task index and its result.
    """

    def encode_record(task_index: int, result: Any) -> str:
        checksum = hash_json([job_hash, task_index, result])
        return json.dumps({"task": task_index, "result": result, "checksum": checksum}) + "\n"

    def append_record(task_index: int, result: Any) -> None:
        file.write(encode_record(task_index, result))
        file.flush()

    header_line = json.dumps({"format": _FORMAT, "version": _VERSION, "job": job_hash}) + "\n"
    with replace_atomically(path) as temporary_path:
        record_lines = (encode_record(*record) for record in results.items())
        temporary_path.write_text("".join([header_line, *record_lines]), encoding="utf-8")
    with Path(path).open("a", encoding="utf-8") as file:
        yield append_record


def _parse_line(line: bytes) -> Any:
    """Return the JSON value of `line`, or None if it is malformed."""
    try:
        return json.loads(line)
    except ValueError, RecursionError:
        return None
