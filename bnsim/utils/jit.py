"""The numba decorators for all kernels, and allocators for their arrays.

Kernels are serial and release the GIL, so that `parallel.Workers` can run them on threads; numba's own
thread pools are not both fork-safe and thread-safe. Python handles a signal only after a kernel returns, so
callers divide work into short chunks.
"""

import contextlib
import functools
import hashlib
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np
from numba.core import event

from bnsim.utils.errors import BnsimError

_PAGE_BYTES = 4096
_CACHE_LINE_BYTES = 64


class _CompilationLogger(event.Listener):
    """Logs the first compilation in a process, so that the command line can explain the delay."""

    has_logged = False

    def on_start(self, compile_event: event.Event) -> None:
        if not self.has_logged and str(compile_event.data["dispatcher"].py_func.__module__).startswith(
            "bnsim"
        ):
            self.has_logged = True
            logging.getLogger("bnsim").info("Compiling for this machine; later runs skip this step.")

    def on_end(self, compile_event: event.Event) -> None:
        pass


event.register("numba:compile", _CompilationLogger())


@functools.cache
def _hash_sources() -> str:
    """Return a digest of the package's source, since a kernel inlines functions and constants of any file."""
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()


def _compile[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    if numba.config.DISABLE_JIT:
        raise BnsimError("bnsim's vector instructions exist only in compiled code; unset NUMBA_DISABLE_JIT")
    compiled = numba.njit(function, nogil=True, error_model="numpy", **options)
    with contextlib.suppress(RuntimeError):  # No cache directory is writable.
        compiled.enable_caching()
        # numba checks only the kernel's own file, but discards a cache index whose version differs.
        compiled._cache._cache_file._version += _hash_sources()
    return cast(Function, compiled)


def compile_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` on its first call, and cache the machine code on disk."""
    return _compile(function)


def compile_loop[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a kernel that allocates no arrays, without reference counting."""
    return _compile(function, _nrt=False)


def compile_inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a non-allocating helper that is inlined into each caller."""
    return _compile(function, _nrt=False, forceinline=True)


def compile_reduction[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a non-allocating kernel whose floating-point sums may be reordered for vectorization."""
    return _compile(function, _nrt=False, fastmath={"reassoc", "contract", "nsz"})


def allocate_aligned(size: int, dtype: type = np.float64) -> np.ndarray:
    """Allocate zeros aligned to a cache line, so that no vector load crosses a line boundary."""
    item_bytes = np.dtype(dtype).itemsize
    padded: np.ndarray = np.zeros(size + _CACHE_LINE_BYTES // item_bytes, dtype)
    start = -padded.ctypes.data % _CACHE_LINE_BYTES // item_bytes
    return padded[start : start + size]


def allocate_staggered(vector: np.ndarray, page_thirds: int) -> np.ndarray:
    """Allocate zeros like `vector`, at a page offset that is `page_thirds` / 3 of a page greater.

    Vectors that are read together at power-of-two strides would otherwise map to the same cache sets.
    """
    padded = np.zeros(len(vector) + _PAGE_BYTES // vector.itemsize, vector.dtype)
    offset_bytes = page_thirds * (_PAGE_BYTES // 3 // _CACHE_LINE_BYTES * _CACHE_LINE_BYTES)
    start = (vector.ctypes.data + offset_bytes - padded.ctypes.data) % _PAGE_BYTES // vector.itemsize
    return padded[start : start + len(vector)]
