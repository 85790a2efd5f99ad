"""Limiting BLAS to one thread.

NumPy and SciPy each load a BLAS with its own busy-waiting thread pool. When small products alternate between
the two, or run concurrently with bnsim's threads, the pools contend for cores and are several times slower.
"""

import contextlib
import functools
import threading
from collections.abc import Iterator

import scipy.linalg  # noqa: F401 - The controller detects only loaded libraries.
from threadpoolctl import ThreadpoolController

_get_controller = functools.cache(ThreadpoolController)
_lock = threading.Lock()
_reference_count = 0
_limits = contextlib.ExitStack()


@contextlib.contextmanager
def limit_to_one_thread() -> Iterator[None]:
    """Apply the limit. It is process-wide, so it is reference-counted and removed by the last exit."""
    global _reference_count
    with _lock:
        if not _reference_count:
            _limits.enter_context(_get_controller().limit(limits=1, user_api="blas"))
        _reference_count += 1
    try:
        yield
    finally:
        with _lock:
            _reference_count -= 1
            if not _reference_count:
                _limits.close()
