import json
import math
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest

import bnsim
from bnsim.cli import output
from bnsim.dynamics.chain import Chain
from bnsim.rules.types import LogicRule
from bnsim.workflows.protocols import runner
from bnsim.workflows.protocols.checkpoint import lock_checkpoint

FIXTURES = Path(__file__).parents[2] / "fixtures" / "checkpoints"
RELEASED_SCREENS = [
    "pathways_grid",
    "weighted_restart",
    "rates_long_run",
    "rates_until",
    "unknown_samples",
    "inputs_sampled",
    "inputs_until",
]
P53 = bnsim.load("p53")
COMMAND = ["screen", "p53", "--readout", "p53", "--out", "s.csv", "--jobs", 1]


@pytest.fixture
def executed_tasks(monkeypatch):
    """The indices of the tasks that have run."""
    indices, run_task = [], runner._run_task

    def run_and_record(indexed_task, thread_count):
        indices.append(indexed_task[0])
        return run_task(indexed_task, thread_count)

    monkeypatch.setattr(runner, "_run_task", run_and_record)
    return indices


@pytest.fixture
def path(tmp_path):
    return tmp_path / "s.csv.partial"


def run_released_screen(name, path, **overrides):
    arguments = json.loads((FIXTURES / "screens.json").read_text())[name]
    model = arguments.pop("model")
    network = (bnsim.read(FIXTURES / model) if "." in model else bnsim.load(model)).fix(
        arguments.pop("fixed", {})
    )
    if "restart" in arguments:
        arguments["perturbation"] = bnsim.Restart(arguments.pop("restart"))
    return bnsim.screen(network, checkpoint=path, n_jobs=1, **({"until": math.inf} | arguments | overrides))


def assert_equals_released_table(table, name):
    expected = pd.read_csv(FIXTURES / f"{name}.csv")
    assert table.columns.tolist() == expected.columns.tolist()
    for column in expected.filter(like="standard error"):  # 0.1.0 lacks their floor of 1.5 / 625 draws.
        assert table[column].tolist() == pytest.approx(expected.pop(column).tolist(), abs=0.003)
    pd.testing.assert_frame_equal(table[expected.columns], expected, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("name", RELEASED_SCREENS)
def test_version_1_checkpoints_resume_to_the_released_table(name, path, executed_tasks):
    shutil.copy(FIXTURES / f"{name}.v1.partial", path)
    records = dict(map(json.loads, path.read_text().splitlines()[1:]))
    assert_equals_released_table(run_released_screen(name, path), name)
    is_sampled = name in ("rates_until", "inputs_sampled", "inputs_until")
    zero_error_tasks = {index for index, result in records.items() if is_sampled and 0 in result[0][1]}
    assert records.keys() & executed_tasks == zero_error_tasks

    header, *lines = path.read_text().splitlines(keepends=True)
    assert json.loads(header)["version"] == 2
    path.write_text(header + "".join(lines[:-1]))
    executed_tasks.clear()
    assert_equals_released_table(run_released_screen(name, path), name)
    assert len(executed_tasks) == 1


def test_hashes_do_not_depend_on_class_names_or_descriptions(path, monkeypatch):
    monkeypatch.setattr(LogicRule, "__repr__", lambda _: "Renamed()")
    monkeypatch.setattr(Chain, "describe", lambda *_, **__: "reworded")
    monkeypatch.setattr(Chain, "__str__", lambda _: "reworded")
    shutil.copy(FIXTURES / "weighted_restart.v1.partial", path)
    assert_equals_released_table(run_released_screen("weighted_restart", path), "weighted_restart")


@pytest.mark.parametrize(
    ("name", "expected_prefix"),
    [
        ("pathways_grid", "1fc7767adb85"),
        ("weighted_restart", "e1dfd08cbed7"),
        ("rates_long_run", "109a5e5af763"),
        ("unknown_samples", "f15f8f6fe266"),
    ],
)
def test_version_2_job_hashes_are_stable(name, expected_prefix, path):
    run_released_screen(name, path)
    assert json.loads(path.read_text().splitlines()[0])["job"][:12] == expected_prefix


def test_a_version_1_long_run_of_a_maboss_model_needs_until_inf(run_cli, path):
    shutil.copy(FIXTURES / "rates_long_run.v1.partial", path)
    command = ["screen", FIXTURES / "rates.bnd", "--readout", "B", "--out", "s.csv", "--jobs", 1]
    status, _, error = run_cli(*command)
    assert status == 1
    assert "resume it with --until inf" in error
    assert path.read_bytes() == (FIXTURES / "rates_long_run.v1.partial").read_bytes()
    assert run_cli(*command, "--until", "inf")[0] == 0
    assert_equals_released_table(pd.read_csv("s.csv"), "rates_long_run")


@pytest.mark.parametrize(
    "record",
    [
        "[1, [[[0.5], [0.0]]]]",
        "[1, [[[0.5, 1.5], [0.0, 0.0]]]]",
        "[1, [[[0.5, NaN], [0.0, 0.0]]]]",
        '[1, [[[0.5, "0.5"], [0.0, 0.0]]]]',
        "[true, [[[0.5, 0.5], [0.0, 0.0]]]]",
        "[-1, [[[0.5, 0.5], [0.0, 0.0]]]]",
        "[18, [[[0.5, 0.5], [0.0, 0.0]]]]",
        "[0, [[[0.5, 0.5], [0.0, 0.0]]]]\n[1, [[[0.5, 0.5], [0.0, 0.0]]]]",
        "\0\0\0",
    ],
)
def test_invalid_version_1_records_are_recomputed(record, path):
    path.write_text((FIXTURES / "weighted_restart.v1.partial").read_text() + record + "\n")
    with pytest.warns(UserWarning, match="recomputed"):
        table = run_released_screen("weighted_restart", path)
    assert_equals_released_table(table, "weighted_restart")


def test_damaged_and_foreign_records_are_recomputed(path, tmp_path, executed_tasks):
    bnsim.screen(P53, "p53", perturbation=0.1, checkpoint=tmp_path / "other", n_jobs=1)
    expected = bnsim.screen(P53, "p53", checkpoint=path, n_jobs=1)
    header, *lines = path.read_text().splitlines()
    lines[0] = (tmp_path / "other").read_text().splitlines()[1]
    lines[1] = json.dumps(json.loads(lines[1]) | {"result": [[[0.5], [0.0]]]})
    lines[2] = json.dumps(json.loads(lines[2]) | {"task": 3})
    lines[3] = lines[3][:30]
    path.write_text("\n".join([header, *lines, ""]))
    executed_tasks.clear()
    with pytest.warns(UserWarning, match="4 of 11 records"):
        assert bnsim.screen(P53, "p53", checkpoint=path, n_jobs=1).equals(expected)
    assert executed_tasks == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "no valid checkpoint header"),
        (b"gene,value\n", "no valid checkpoint header"),
        (b"\xff\xfe\0", "no valid checkpoint header"),
        (b'{"format": "bnsim checkpoint", "version": 3}\n', "needs a newer bnsim"),
    ],
)
def test_other_files_are_not_overwritten(content, message, run_cli, path, tmp_path):
    path.write_bytes(content)
    assert message in run_cli(*COMMAND)[2]
    assert path.read_bytes() == content
    assert list(tmp_path.iterdir()) == [path]


def test_a_screen_that_fails_immediately_leaves_no_file(run_cli, tmp_path):
    assert "until" in run_cli(*COMMAND, "--until", -1)[2]
    assert not list(tmp_path.iterdir())


def test_the_lock_of_another_process_persists_until_it_is_killed(run_cli, path, tmp_path):
    code = (
        "from bnsim.workflows.protocols.checkpoint import lock_checkpoint\n"
        "with lock_checkpoint('s.csv.partial'): input('locked\\n')"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as process:
        assert process.stdout.readline().strip() == b"locked"
        for _ in range(2):
            assert "s.csv.partial is locked by a running job" in run_cli(*COMMAND)[2]
        process.kill()
    assert run_cli(*COMMAND)[0] == 0
    assert list(tmp_path.iterdir()) == [tmp_path / "s.csv"]


def test_the_lock_covers_writing_the_output_after_the_checkpoint_is_deleted(run_cli, path, monkeypatch):
    save_table = output.save_table

    def acquire_lock():
        with lock_checkpoint(path):
            pass

    def delete_checkpoint_and_save(table, table_path):
        path.unlink()
        with ThreadPoolExecutor() as pool, pytest.raises(bnsim.BnsimError, match="is locked"):
            pool.submit(acquire_lock).result()
        save_table(table, table_path)

    monkeypatch.setattr(output, "save_table", delete_checkpoint_and_save)
    assert run_cli(*COMMAND)[0] == 0
