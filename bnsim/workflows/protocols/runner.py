"""Running the independent tasks of a protocol: distribution, progress, checkpoints and failure reports."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from bnsim.utils.cluster import distribute_tasks
from bnsim.utils.errors import ConvergenceError, ModelError, format_names
from bnsim.utils.files import PathLike
from bnsim.utils.parallel import Workers
from bnsim.workflows.protocols.checkpoint import (
    Header,
    lock_checkpoint,
    open_checkpoint,
    read_header,
    read_results,
)


class Task[Result](Protocol):
    """A picklable unit of work, whose result depends on neither the process nor the thread count."""

    @property
    def label(self) -> str:
        """The name of the task in a failure report."""

    def run(self, thread_count: int) -> Result:
        """Compute the result. A checkpoint stores it as JSON."""

    def is_valid_result(self, result: Any) -> bool:
        """Test whether a JSON value from a checkpoint has the shape and the range of a result."""


class Job[Result](Protocol):
    """The tasks of one call of a protocol."""

    @property
    def tasks(self) -> Sequence[Task[Result]]:
        """The tasks in a reproducible order, since checkpoint records are keyed by index."""

    def estimate_task_memory(self) -> int:
        """Estimate the peak bytes of one task, which limit the number of processes."""

    def compute_hash(self) -> str:
        """Hash everything that determines the results."""


@dataclass(frozen=True)
class RunOptions:
    """How to execute a job; see `screen`. `stage` is the text of the progress bar."""

    stage: str
    checkpoint: PathLike | None = None
    scheduler: str | None = None
    n_jobs: int | None = None
    progress: bool = True


def resume_job[J: Job[Any]](job: J, path: PathLike, header: Header) -> tuple[J, dict[int, Any]]:
    """Return `job` and its verified results, or raise ModelError if the checkpoint is of another job."""
    if header.job_hash != job.compute_hash():
        raise ModelError(
            f"{path} is the checkpoint of a job with another model or other settings; "
            "rerun that job, or delete the file"
        )
    return job, read_job_results(job, path, header)


def read_job_results(job: Job[Any], path: PathLike, header: Header) -> dict[int, Any]:
    """Read the records of a checkpoint that are valid results of the tasks of `job`."""
    tasks = job.tasks
    return read_results(
        path, header, lambda index, result: 0 <= index < len(tasks) and tasks[index].is_valid_result(result)
    )


def run_job[J: Job[Any]](
    job: J,
    options: RunOptions,
    resume: Callable[[J, PathLike, Header], tuple[J, dict[int, Any]]] = resume_job,
) -> list[Any]:
    """Return the results of the tasks of `job`, in task order.

    A protocol with older checkpoint formats passes its own `resume`, which may return a converted job.
    If tasks raise ConvergenceError, the others still run, and one ConvergenceError then names them all.
    """
    results: dict[int, Any] = {}
    if path := options.checkpoint:
        with lock_checkpoint(path):
            if header := read_header(path):
                job, results = resume(job, path, header)
            _run_with_checkpoint(job, results, path, options)
    else:
        results.update(_run_pending_tasks(job, results, options))
    return [results[index] for index in range(len(job.tasks))]


def _run_with_checkpoint[Result](
    job: Job[Result], results: dict[int, Result], path: PathLike, options: RunOptions
) -> None:
    """Add the missing results to `results`, and to the checkpoint at `path`."""
    try:
        with open_checkpoint(path, job.compute_hash(), results) as append_record:
            for index, result in _run_pending_tasks(job, results, options):
                append_record(index, result)
                results[index] = result
    except ConvergenceError as error:
        if results:
            raise ConvergenceError(f"{error}; the other results are saved in {path}") from None
        raise
    finally:
        if not results:  # A checkpoint without records would only block a corrected command.
            Path(path).unlink(missing_ok=True)


def _run_pending_tasks[Result](
    job: Job[Result], results: dict[int, Result], options: RunOptions
) -> Iterator[tuple[int, Result]]:
    """Yield the index and the result of each task that is not in `results`, in order of completion."""
    tasks = job.tasks
    pending_tasks = [(index, task) for index, task in enumerate(tasks) if index not in results]
    outcomes: Iterator[tuple[int, Result | ConvergenceError]] = distribute_tasks(
        _run_task, pending_tasks, job.estimate_task_memory(), options.n_jobs, options.scheduler
    )
    errors = {}
    with Workers(progress=options.progress) as workers:
        for completed_count, (index, outcome) in enumerate(outcomes, len(results) + 1):
            if isinstance(outcome, ConvergenceError):
                errors[tasks[index].label] = outcome
            else:
                yield index, outcome
            workers.report_progress(options.stage, completed_count / len(tasks))
    if errors:
        raise ConvergenceError(
            f"no convergence for {format_names(map(repr, sorted(errors)))}; {errors[min(errors)]}"
        )


def _run_task[Result](
    indexed_task: tuple[int, Task[Result]], thread_count: int
) -> tuple[int, Result | ConvergenceError]:
    """Return the task's index with its result or its ConvergenceError, so that the other tasks continue."""
    index, task = indexed_task
    try:
        return index, task.run(thread_count)
    except ConvergenceError as error:
        return index, error
