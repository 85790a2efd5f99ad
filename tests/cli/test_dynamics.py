import json
import signal
import subprocess
import sys
import time

import pandas as pd
import pytest

import bnsim


def test_steady_state_prints_saves_and_plots(run_cli, tmp_path):
    status, out, _ = run_cli(
        "steady-state", "p53", "--fix", "DSB=1", "-p", 0.05, "--out", "a.csv", "--plot", "a.png"
    )
    expected = bnsim.steady_state(bnsim.load("p53").fix({"DSB": 1}), 0.05).marginals()
    assert status == 0
    assert f"{expected['ATM']:.6f}" in out
    assert pd.read_csv("a.csv", index_col=0).probability.tolist() == pytest.approx(
        expected.tolist(), rel=1e-14
    )
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


def test_steady_state_applies_update_initial_and_nodes(run_cli, tmp_path):
    options = "--update asynchronous -p 0 --initial DSB=0 --nodes p53,DSB --out a.json"
    assert run_cli("steady-state", "p53", *options.split())[0] == 0
    assert json.loads((tmp_path / "a.json").read_text()) == [
        {"node": "p53", "probability": 0},
        {"node": "DSB", "probability": 0},
    ]


def test_simulate_writes_table_and_plot(run_cli, tmp_path):
    options = ["--until", 5, "--readout", "p53 & ATM", "--out", "a.tsv", "--plot", "a.svg"]
    assert run_cli("simulate", "p53", *options)[0] == 0
    table = pd.read_csv("a.tsv", sep="\t")
    assert table.time.tolist() == [0, 1, 2, 3, 4, 5]
    assert table["p53 & ATM"][0] == pytest.approx(0.25, abs=4 * table["p53 & ATM (standard error)"][0])
    assert "<svg" in (tmp_path / "a.svg").read_text()


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["attractors", "p53"], "fixed point"),
        (["first-passage", "p53", "p53", "--fix", "DSB=1"], "probability           1\n"),
        (["show", "nfkb"], "theta3 = 0.5 (p65): conflict at IkB = 0, IKKa = 1"),
    ],
)
def test_command_prints_expected_text(run_cli, arguments, expected):
    status, out, _ = run_cli(*arguments)
    assert status == 0
    assert expected in out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["bad.bnet"], "bad.bnet, line 2, column 4: this '(' is never closed"),
        (["missing.bnet"], "missing.bnet: No such file"),
        (["nfbk"], "did you mean 'nfkb'"),
        (["nfkb", "--fix", "P65=0"], "did you mean 'p65'"),
        (["nfkb", "--fix", "p65"], "as in p53=0"),
        (["nfkb", "-p", 2], "from 0 to 1"),
        (["nfkb", "--out", "nowhere/a.csv"], "no such directory"),
    ],
)
def test_invalid_input_prints_one_error_line(run_cli, tmp_path, arguments, message):
    (tmp_path / "bad.bnet").write_text("A, B\nB, (A & B\n")
    status, out, err = run_cli("steady-state", *arguments)
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert message in err


def test_spreadsheet_formulas_are_escaped(run_cli, tmp_path):
    (tmp_path / "odd.bnet").write_text('"=1+1", 1\n')
    run_cli("steady-state", "odd.bnet", "--out", "a.csv")
    assert pd.read_csv("a.csv").node.tolist() == ["'=1+1"]


@pytest.mark.parametrize("update", ["synchronous", "asynchronous"])
def test_sigint_interrupts_a_long_simulation(update):
    code = f"""
import bnsim, signal
signal.signal(signal.SIGINT, signal.default_int_handler)
oscillator = bnsim.Network.from_rules({{"A": "!A"}})
bnsim.simulate(oscillator, 1, update="{update}", method="sampled")
print(flush=True)
bnsim.simulate(oscillator, 10**7, update="{update}", interval=10**6, method="sampled", n_jobs=1)
"""
    with subprocess.Popen(
        [sys.executable, "-c", code], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        process.stdout.readline()
        time.sleep(0.3)
        process.send_signal(signal.SIGINT)
        try:
            assert b"KeyboardInterrupt" in process.communicate(timeout=60)[1]
        finally:
            process.kill()


@pytest.mark.parametrize(
    "command",
    [
        "steady-state e.csv --out e.csv",
        "screen e.csv --readout A --out ./e.csv",
        "convert e.csv e.bnd --lossy",
        "convert m.bnet m.bnet --fix A=1 --lossy",
    ],
)
def test_output_does_not_replace_an_input_or_unrelated_file(run_cli, tmp_path, command):
    files = {"e.csv": "A,+,B\nB,-,A\n", "e.cfg": "max_time = 3;", "m.bnet": "A, B  # Mine."}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    status, _, err = run_cli(*command.split())
    assert (status, "another name" in err) == (1, True)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == files


def test_steady_state_prints_readouts_and_modifications(run_cli):
    _, out, _ = run_cli("steady-state", "p53", "--fix", "DSB=1", "--nodes", "ATM", "--readout", "p53 & !Mdm2")
    expected = bnsim.steady_state(bnsim.load("p53").fix("DSB=1")).probability("p53 & !Mdm2")
    assert out.startswith("Steady state of p53 with DSB=1:")
    assert out.split()[-1] == f"{expected:.6f}"
    assert [line.split("  ")[0] for line in out.splitlines()[3:]] == ["ATM", "p53 & !Mdm2"]


@pytest.mark.filterwarnings("default")
def test_probable_input_errors_cause_warnings(run_cli, tmp_path):
    (tmp_path / "m.bnet").write_text("node, rule\nRas, EGF\nERK, RAS")
    _, out, err = run_cli("steady-state", "m.bnet", "--initial", "EGF=1")
    assert "RAS has no rule, and so is an input; did you mean Ras?" in err
    assert "does not depend on the initial values" in err
    assert "rule" not in out


def test_show_prints_model_defaults(run_cli, tmp_path):
    (tmp_path / "m.bnd").write_text("node A { logic = !A; }")
    (tmp_path / "m.cfg").write_text("[A].istate = 0.75 [0], 0.25 [1]; max_time = 7;")
    assert all(
        line in run_cli("show", "m.bnd")[1] for line in ("asynchronous", "until: 7", "initial: A=0.25")
    )
