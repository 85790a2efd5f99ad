import math
import subprocess
import sys
import threading
import time

import numpy as np
import pandas as pd
import pytest

import bnsim
from bnsim.utils import cluster
from bnsim.workflows.protocols.effects import compute_effects
from bnsim.workflows.protocols.screen_job import ScreenTask
from tests import networks

P53 = bnsim.load("p53")
LARGE = networks.build_boolean_network(40, 3)
SAMPLED = {"perturbation": 0.02, "method": "sampled", "tolerance": 0.004}


def test_every_row_is_the_steady_state_of_its_mutant():
    table = bnsim.screen(P53, ["p53", "ATM &  !Wip1"], "double", update="asynchronous").set_index("mutant")
    assert table.columns.tolist() == ["p53", "ATM &  !Wip1"]
    assert len(table) == 1 + 10 + 40
    for name, fixed_values in {
        "wild type": {},
        "DSB=1": {"DSB": 1},
        "p53=0,Mdm2=1": {"p53": 0, "Mdm2": 1},
    }.items():
        steady = bnsim.steady_state(P53.fix(fixed_values), update="asynchronous")
        assert table.loc[name].tolist() == pytest.approx(list(map(steady.probability, table.columns)))


def test_conditions_lists_and_finite_times():
    arguments = P53, "ATM", ["Wip1 = 0", {"DSB": 1, "Wip1": 0}], "all"
    exact = bnsim.screen(*arguments, until=2, initial={"ATM": 0})
    assert exact.columns.tolist() == ["mutant", "condition", "ATM"]
    assert exact.ATM.tolist() == pytest.approx([0, 0, 1, 0.5, 1, 1])
    table = bnsim.screen(*arguments, until=2, initial={"ATM": 0}, method="sampled")
    assert table.condition.tolist() == ["DSB=0"] * 3 + ["DSB=1"] * 3
    assert table.ATM.tolist() == pytest.approx([0, 0, 1, 0.5, 1, 1], abs=0.01)
    assert table["ATM (standard error)"].max() == pytest.approx(0.002, rel=0.01)


def test_a_class_gives_ranges_and_ranks_experiments():
    network = bnsim.Network.from_pathways(
        "=> A = 1, B = 1, C = 1\n=> A = 0, B = 0\nA = 1 => X = 1\nA = 0 => X = 0"
    )
    table = bnsim.screen(network, "X", ["A=0"], grid=np.linspace(0.2, 0.9, 8), perturbation=0)
    assert table.filter(["X", "X (min)", "X (max)"]).to_numpy() == pytest.approx(
        np.array([[0.55, 0.2, 0.9], [0, 0, 0]])
    )
    ranks = bnsim.rank_experiments(table)
    assert ranks.parameter.tolist() == ["theta1", "theta2"]
    assert ranks.narrowing.tolist() == pytest.approx([0.35, 0])


def test_an_interrupted_screen_resumes_and_repeats_nothing(run_cli, tmp_path, monkeypatch):
    command = ["screen", "p53", "--readout", "p53", "--out", "s.csv", "--jobs", 1]
    expected = bnsim.screen(P53, "p53")
    labels, run_task = [], ScreenTask.run

    def interrupt_fifth_task(task, thread_count):
        labels.append(task.label)
        if len(labels) == 5:
            raise KeyboardInterrupt
        return run_task(task, thread_count)

    monkeypatch.setattr(ScreenTask, "run", interrupt_fifth_task)
    assert run_cli(*command)[0] != 0
    with (tmp_path / "s.csv.partial").open("a") as file:
        file.write('{"task": 4, "result": [[[0.12')
    assert "another model or other settings" in run_cli(*command, "-p", 0.1)[2]
    assert "another model or other settings" in run_cli(*command, "--fix", "DSB=1")[2]
    assert run_cli(*command, "--plot", "s.png")[0] == 0
    assert labels == [*expected.mutant[:5], *expected.mutant[4:]]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["s.csv", "s.png"]
    pd.testing.assert_frame_equal(pd.read_csv("s.csv"), expected, rtol=1e-14)


def test_mutants_that_do_not_converge_are_named():
    options = {"perturbation": 1e-5, "method": "sampled", "effort": 0.001}
    with pytest.raises(bnsim.ConvergenceError, match="no convergence for 'wild type'; "):
        bnsim.screen(networks.HARD_NETWORKS["asymmetric switch"], "a0", ["a0=0"], **options)


@pytest.fixture(scope="module")
def serial_table():
    return bnsim.screen(LARGE, ["x1", "x2 | x3"], n_jobs=1, **SAMPLED)


def test_processes_give_the_same_table(serial_table, monkeypatch):
    monkeypatch.setattr(cluster, "_STARTUP_SECONDS", 0)
    assert bnsim.screen(LARGE, ["x1", "x2 | x3"], n_jobs=2, **SAMPLED).equals(serial_table)


def test_a_cluster_gives_the_same_table_when_a_worker_dies(serial_table, tmp_path):
    from distributed import Client, LocalCluster

    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as scheduler:
        command = [sys.executable, "-m", "dask", "worker", scheduler.scheduler_address, "--host", "127.0.0.1"]
        workers = [
            subprocess.Popen([*command, "--nthreads", "1", "--no-nanny", "--no-dashboard"]) for _ in range(2)
        ]
        checkpoint, line_counts_at_kill = tmp_path / "checkpoint", []

        def kill_first_worker():
            while not checkpoint.exists() or (line_count := checkpoint.read_text().count("\n")) < 6:
                time.sleep(0.005)
            workers[0].kill()
            line_counts_at_kill.append(line_count)

        try:
            with Client(scheduler) as client:
                client.wait_for_workers(2, timeout=120)
            threading.Thread(target=kill_first_worker, daemon=True).start()
            options = {"scheduler": scheduler.scheduler_address, "checkpoint": checkpoint}
            table = bnsim.screen(LARGE, ["x1", "x2 | x3"], **SAMPLED, **options)
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
    assert line_counts_at_kill[0] < len(table)
    assert table.equals(serial_table)


def test_fixing_the_readout_is_not_ranked_as_an_effect():
    table = bnsim.screen(bnsim.Network.from_rules({"A": '"x,y" & C'}), "A")
    assert table.mutant[compute_effects(table).index[-2:]].tolist() == ["A=0", "A=1"]


@pytest.mark.parametrize(("discrete_time", "horizon"), [(0, 1.2), (1, 1)])
def test_the_default_horizon_is_that_of_the_model(discrete_time, horizon, read_model):
    network = read_model(
        "Node A { rate_up = 1; rate_down = 0; } Node B { rate_up = A; rate_down = 0; }",
        "model.bnd",
        cfg=f"A.istate = 0; B.istate = 0; max_time = 1.2; time_tick = 1; discrete_time = {discrete_time};",
    )
    table = bnsim.screen(network, "B", [])
    assert table.attrs["description"].startswith(f"at time {horizon};")
    assert table.B[0] == pytest.approx(0 if discrete_time else 1 - 2.2 * math.exp(-1.2))
    assert bnsim.screen(network, "B", [], until=math.inf).B[0] == pytest.approx(1)


@pytest.mark.parametrize("name", ["mutant", "condition", "A (standard error)", "A (min)"])
def test_a_readout_cannot_replace_another_column(name):
    network = bnsim.Network.from_rules({"A": "A", name: "!A"})
    with pytest.raises(bnsim.ModelError, match="put it in parentheses"):
        bnsim.screen(network, ["A", name])
    assert bnsim.screen(network, f'("{name}")', []).iloc[0, 1] == pytest.approx(0.5)


@pytest.mark.parametrize("until", [3, math.inf])
def test_a_sampled_estimate_of_zero_has_a_standard_error(until):
    network = bnsim.Network.from_rules({"R": " & ".join(f"i{index}" for index in range(40))})
    table = bnsim.screen(network, "R", ["i0=1"], until=until, perturbation=0, tolerance=0.02)
    assert table.R.tolist() == [0, 0]
    assert (table["R (standard error)"] > 0).all()


def test_a_tiny_tolerance_is_rejected_only_when_sampling():
    options = {"until": 2, "tolerance": 1e-200}
    assert bnsim.screen(P53, "DSB", [], **options).DSB[0] == pytest.approx(0.5)
    with pytest.raises(bnsim.TooLargeError):
        bnsim.screen(P53, "DSB", [], method="sampled", **options)
