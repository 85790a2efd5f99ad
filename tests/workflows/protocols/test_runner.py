from dataclasses import dataclass

import pytest

import bnsim
from bnsim.workflows.protocols import runner
from bnsim.workflows.protocols.runner import RunOptions, run_job


@dataclass
class SquareTask:
    value: int
    converges: bool = True
    run_count: int = 0

    @property
    def label(self):
        return f"square of {self.value}"

    def run(self, thread_count):
        self.run_count += 1
        if not self.converges:
            raise bnsim.ConvergenceError("diverged")
        return self.value**2

    def is_valid_result(self, result):
        return isinstance(result, int)


class SquareJob:
    def __init__(self, count):
        self.tasks = [SquareTask(value) for value in range(count)]

    def estimate_task_memory(self):
        return 0

    def compute_hash(self):
        return str(len(self.tasks))


def test_results_are_in_task_order_whatever_the_order_of_completion(monkeypatch):
    monkeypatch.setattr(
        runner, "distribute_tasks", lambda run, tasks, *_: [run(task, 1) for task in tasks[::-1]]
    )
    assert run_job(SquareJob(4), RunOptions("Squaring")) == [0, 1, 4, 9]


def test_only_failed_tasks_rerun_from_a_checkpoint(tmp_path):
    job, options = SquareJob(4), RunOptions("Squaring", tmp_path / "checkpoint", n_jobs=1)
    job.tasks[1].converges = False
    with pytest.raises(bnsim.ConvergenceError, match="'square of 1'; diverged; the other results are saved"):
        run_job(job, options)
    with pytest.raises(bnsim.ModelError, match="another model or other settings"):
        run_job(SquareJob(3), options)
    job.tasks[1].converges = True
    assert run_job(job, options) == [0, 1, 4, 9]
    assert [task.run_count for task in job.tasks] == [1, 2, 1, 1]
