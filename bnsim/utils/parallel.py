"""A thread pool for compiled kernels, with a progress bar."""

import contextlib
import itertools
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, Self

import numpy as np
lazy from rich.console import Console
lazy from rich.errors import LiveError
lazy from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn

from bnsim.utils.errors import ModelError
from bnsim.utils.escaping import EscapingStream
from bnsim.utils.resources import count_available_cores

DONE, CANCELLED = 0, 1
"""Indexes into `Workers.signal`: the count of completed items, and the cancellation flag."""

_PROGRESS_DELAY_SECONDS = 1.0
_MAX_BLOCKING_OPERATIONS = 1 << 22
"""A kernel call of at most this many operations runs on the calling thread."""


def resolve_thread_count(n_jobs: int | None) -> int:
    """Convert `n_jobs` to a thread count: all cores for None or -1, all but one for -2, and so on."""
    if n_jobs is None:
        return count_available_cores()
    if n_jobs == 0:
        raise ModelError("n_jobs must not be 0; use 1 for one thread or -1 for all cores")
    return n_jobs if n_jobs > 0 else max(1, count_available_cores() + 1 + n_jobs)


class Workers:
    """The thread pool and the progress bar of one computation.

    Callers divide work into chunks that are independent of the thread count, so results are too.
    The bar is displayed on a terminal or in a notebook, after a delay of one second.
    """

    def __init__(self, n_jobs: int | None = 1, progress: bool = False) -> None:
        self.thread_count = resolve_thread_count(n_jobs)
        self._pool = ThreadPoolExecutor(self.thread_count)  # Threads start on demand.
        self._display_time = time.monotonic() + _PROGRESS_DELAY_SECONDS if progress else float("inf")
        self._bar: Progress | None = None
        self.signal = np.zeros(2, np.int64)
        """Shared with long-running kernels. CANCELLED is set on exit, including by KeyboardInterrupt."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.signal[CANCELLED] = 1
        self._pool.shutdown(wait=False, cancel_futures=True)
        if self._bar:
            self._bar.stop()

    def map[Item, Result](
        self, function: Callable[[Item], Result], items: Iterable[Item]
    ) -> Iterator[Result]:
        """Yield results in order, with a bounded number of pending tasks. Ctrl-C remains effective."""
        futures = (self._pool.submit(function, item) for item in items)
        pending_futures = list(itertools.islice(futures, 4 * self.thread_count))
        while pending_futures:
            pending_futures.extend(itertools.islice(futures, 1))
            yield pending_futures.pop(0).result()

    def map_with_progress[Item, Result](
        self, stage: str, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> Iterator[Result]:
        """Like `map`, but report progress under the description `stage`."""
        results = self.map(function, items) if len(items) > 1 else map(function, items)
        for completed_count, result in enumerate(results, start=1):
            self.report_progress(stage, completed_count / len(items))
            yield result

    def run_chunks[Result](
        self, kernel: Callable[..., Result], size: int, chunk_size: int, *arguments: Any
    ) -> list[Result]:
        """Call `kernel(*arguments, start, stop)` on consecutive chunks of `range(size)`."""
        spans = [(start, min(start + chunk_size, size)) for start in range(0, size, chunk_size)]
        map_function = self.map if self.thread_count > 1 and len(spans) > 1 else map
        return list(map_function(lambda span: kernel(*arguments, *span), spans))

    def run_interruptibly[Result](
        self,
        stage: str | None,
        kernel: Callable[..., Result],
        item_count: int,
        item_cost: int,
        *arguments: Any,
    ) -> Result:
        """Call `kernel(*arguments, signal)` once, while handling Ctrl-C and updating the progress bar.

        The kernel processes `item_count` items of about `item_cost` operations each. It must write its
        progress to `signal[DONE]`, and return early if `signal[CANCELLED]` is set.
        """
        if item_count * item_cost <= _MAX_BLOCKING_OPERATIONS:
            return kernel(*arguments, self.signal)
        future = self._pool.submit(kernel, *arguments, self.signal)
        while not wait([future], timeout=0.1).done:
            if stage:
                self.report_progress(stage, self.signal[DONE] / item_count)
        return future.result()

    def report_progress(self, stage: str, fraction: float) -> None:
        """Display that `fraction` of `stage` is complete."""
        if time.monotonic() < self._display_time:
            return
        if self._bar is None:
            self._bar = _start_progress_bar()
        self._bar.update(self._bar.task_ids[0], description=stage, completed=min(max(fraction, 0.0), 1.0))


def _start_progress_bar() -> Progress:
    console = Console(
        stderr=True, file=sys.stderr.raw_stream if isinstance(sys.stderr, EscapingStream) else None
    )
    bar = Progress(
        "{task.description}",
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not (console.is_terminal or console.is_jupyter),
    )
    bar.add_task("", total=1.0)
    with contextlib.suppress(LiveError):  # The caller already has a live display.
        bar.start()
    return bar
