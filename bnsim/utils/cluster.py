"""Running independent tasks through joblib, in local processes or on a Dask cluster."""

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence

from joblib import Parallel, delayed, parallel_config
lazy from distributed import Client

from bnsim.utils.errors import BnsimError
from bnsim.utils.parallel import resolve_thread_count
from bnsim.utils.resources import measure_available_memory

_STARTUP_SECONDS = 3.0
"""The approximate time to start a pool of worker processes."""

_PROCESS_BYTES = 400 << 20
"""The approximate memory of an idle worker process."""


def distribute_tasks[Task, Result](
    function: Callable[[Task, int], Result],
    tasks: Sequence[Task],
    task_bytes: int,
    n_jobs: int | None,
    scheduler: str | None = None,
) -> Iterator[Result]:
    """Yield `function(task, thread_count)` for each task, in order of completion.

    Without a `scheduler`, tasks first run in this process, which compiles the kernels once. The remainder
    moves to a process pool only if its estimated duration exceeds twice the pool's startup time.
    """
    if scheduler:
        with _connect_client(scheduler), parallel_config(backend="dask"):
            calls = (delayed(function)(task, 1) for task in tasks)
            yield from Parallel(-1, return_as="generator_unordered", batch_size=1, pre_dispatch=1000)(calls)
        return
    core_count = resolve_thread_count(n_jobs)
    process_count = min(core_count, int(0.8 * measure_available_memory()) // (task_bytes + _PROCESS_BYTES))
    for completed_count, task in enumerate(tasks, start=1):
        start_time = time.monotonic()
        yield function(task, core_count)
        remaining_seconds = (time.monotonic() - start_time) * (len(tasks) - completed_count - 1)
        if completed_count > 1 and process_count > 1 and remaining_seconds > 2 * _STARTUP_SECONDS:
            calls = (delayed(function)(task, core_count // process_count) for task in tasks[completed_count:])
            yield from Parallel(process_count, return_as="generator_unordered")(calls)
            return


def _connect_client(scheduler: str) -> contextlib.AbstractContextManager[object]:
    try:
        return Client(scheduler, timeout=10)
    except ImportError:
        raise BnsimError("a scheduler requires Dask: install bnsim with its 'cluster' extra") from None
    except (OSError, ValueError) as error:
        raise BnsimError(f"cannot connect to a Dask scheduler at {scheduler}: {error}") from None
