"""Selection and layering of .cfg files."""

import gzip
from pathlib import Path

import pytest

import bnsim
from bnsim import ModelError

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(autouse=True)
def layered_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("m.bnd").write_text("node A { rate_up = $k; rate_down = 1; }")
    Path("m_rates.cfg").write_text("$k = 3;")
    Path("m_threads.cfg").write_text("thread_count = 1;\nmax_time = 20;")


def test_later_config_overrides_earlier_config():
    Path("first.cfg").write_text("$k = 1; A.istate = 0; A.is_internal = 1; max_time = 5;")
    Path("second.cfg").write_text("$k = $k + 2; A.istate = 1; A.is_internal = 0;")
    network = bnsim.read("m.bnd", config=["first.cfg", Path("second.cfg"), "m_threads.cfg"])
    assert bnsim.steady_state(network).probability("A") == pytest.approx(0.75)
    assert network.defaults.initial[0].marginals == {"A": 1}
    assert (network.defaults.until, network.defaults.internal) == (20, frozenset())
    assert bnsim.read("first.cfg", config=("second.cfg", "m_threads.cfg")) == network
    with pytest.raises(ModelError, match=r"second\.cfg, line 1.*\$k is not a number"):
        bnsim.read("m.bnd", config=["second.cfg", "first.cfg"])


@pytest.mark.parametrize(
    "command",
    [
        ["show"],
        ["steady-state"],
        ["simulate", "--trajectories", 10],
        ["attractors"],
        ["first-passage", "A"],
        ["screen", "--readout", "A", "--jobs", 1],
        ["convert", "merged.bnd"],
    ],
    ids=lambda command: command[0],
)
def test_command_accepts_repeated_config(run_cli, command):
    name, *arguments = command
    status, _, error_output = run_cli(name, "m.bnd", *arguments)
    assert (status, "m_rates.cfg, m_threads.cfg" in error_output) == (1, True)
    assert run_cli(name, "m.bnd", *arguments, "--config", "m_rates.cfg", "-c", "m_threads.cfg")[0] == 0


def test_fit_reads_config(run_cli):
    error_output = run_cli("fit", "x.csv", "y.csv", "--knowledge", "m.bnd", "--config", "m_threads.cfg")[2]
    assert "$k is not set in m_threads.cfg" in error_output


def test_config_with_an_unrelated_name_is_not_ignored():
    Path("other.bnd").write_text("B: B;")
    with pytest.warns(UserWarning, match="defaults apply"):
        assert bnsim.read("other.bnd").nodes == ("B",)
    Path("run.cfg").write_text("B.istate = 1;")
    with pytest.raises(ModelError, match=r"which \.cfg files apply \(run\.cfg\)"):
        bnsim.read("other.bnd")
    assert bnsim.read("other.bnd", config=[]).defaults.initial == ()


def test_two_default_configs_are_ambiguous():
    Path("m.bnd.cfg").write_text("$k = 2;")
    assert bnsim.read("m.bnd").parameters["k"].value == 2
    Path("m.cfg").write_text("$k = 1;")
    with pytest.raises(ModelError, match=r"m\.bnd\.cfg, m\.cfg"):
        bnsim.read("m.bnd")


def test_compressed_files_are_paired():
    Path("z.BND.gz").write_bytes(gzip.compress(b"B: B;"))
    Path("z.cfg.gz").write_bytes(gzip.compress(b"max_time = 7;"))
    assert bnsim.read("z.BND.gz").defaults.until == bnsim.read("z.cfg.gz").defaults.until == 7


@pytest.mark.parametrize("base_name", ["m.cfg", "m_start.cfg"])
@pytest.mark.parametrize("setting", ["A.istate", "discrete_time"])
def test_partial_config_is_ambiguous(base_name, setting):
    Path(base_name).write_text(f"{setting} = 1;")
    with pytest.raises(ModelError, match=f"replaces or extends {base_name}, which also sets {setting}"):
        bnsim.read("m_rates.cfg")


def test_config_without_the_time_horizon_warns():
    with pytest.warns(UserWarning, match="without m_threads.cfg, so max_time is 1000"):
        assert bnsim.read("m_rates.cfg").parameters["k"].value == 3


def test_complete_alternative_config_opens_alone():
    Path("m.cfg").write_text("$k = 1; A.istate = 0; max_time = 5;")
    Path("m_drug.cfg").write_text("$k = 2; A.istate = 1; max_time = 9;")
    assert bnsim.read("m_drug.cfg") == bnsim.read("m.bnd", config="m_drug.cfg")
