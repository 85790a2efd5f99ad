import csv
import io
import json
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bnsim
from bnsim.reproductions.result import StudyResult
from bnsim.utils import parallel
from bnsim.utils.escaping import EscapingStream, escape_controls
from bnsim.utils.tables import render_html_table, save_table
from tests.classify.test_serialization import FIXTURES, X, Y

CONTROLS = "\x1b[2J\x07\x9b\u202e"
ESCAPED_CONTROLS = r"\x1b[2J\x07\x9b\u202e"


def is_printable(text):
    return text.replace("\n", "").isprintable()


@pytest.mark.parametrize(
    ("command", "name", "expected_columns"),
    [
        ("simulate", "time", ["time", "A", "time.1", "A (standard error)", "time (standard error)"]),
        ("simulate", "A (standard error)", ["time", "A", "A (standard error)", "A (standard error).1"]),
        ("attractors", "kind", ["kind", "size", "probability", "basin", "A", "kind.1"]),
        ("attractors", "probability", ["kind", "size", "probability", "basin", "A", "probability.1"]),
    ],
)
def test_a_node_does_not_replace_a_column(command, name, expected_columns, run_cli):
    Path("m.bnet").write_text(f'A, !A\n"{name}", A\n')
    for out in ("t.json", "t.csv"):
        assert run_cli(command, "m.bnet", "--out", out, "--jobs", 1)[0] == 0
    header = next(csv.reader(Path("t.csv").read_text().splitlines()))
    assert list(json.loads(Path("t.json").read_text())[0]) == header
    assert header[: len(expected_columns)] == expected_columns


def test_renamed_columns_are_unique(tmp_path):
    save_table(pd.DataFrame([range(4)], columns=["a", "a", "a.1", "a"]), tmp_path / "t.json")
    assert json.loads((tmp_path / "t.json").read_text()) == [{"a": 0, "a.2": 1, "a.1": 2, "a.3": 3}]


def test_two_tables_of_a_study_cannot_be_one_file(tmp_path):
    (tmp_path / "b.csv").symlink_to("a.csv")
    with pytest.raises(bnsim.ModelError, match="also another output"):
        StudyResult("", {"a": X, "b": X}, {}).save(tmp_path)
    assert not (tmp_path / "a.csv").exists()


@given(st.text(st.characters(exclude_characters="<&]") | st.characters(categories=["Cc", "Cs"])))
def test_escaped_text_is_valid_xml(text):
    escaped = escape_controls(text)
    assert (ElementTree.fromstring(f"<a>{escaped}</a>").text or "") == escaped
    assert escaped == text or not text.isprintable()


def test_control_characters_in_results_are_escaped_and_saved_unchanged(run_cli):
    document = json.loads((FIXTURES / "v1_student.json").read_text())
    Path("c.json").write_text(json.dumps(document | {"classes": [f"a{CONTROLS}", "b\nc"]}))
    X.rename("s{}".format).to_csv("x.csv")
    status, out, _ = run_cli("predict", "c.json", "x.csv", "--out", "p.json")
    assert status == 0
    assert is_printable(out)
    assert f"P(a{ESCAPED_CONTROLS})" in out
    assert len(set(map(len, out.splitlines()))) == 1
    assert {row["label"] for row in json.loads(Path("p.json").read_text())} == {f"a{CONTROLS}", "b\nc"}


@pytest.mark.parametrize(
    "arguments",
    [["show", f"m{CONTROLS}.bnet"], ["show", f"absent{CONTROLS}.bnet"], ["show", "p53", CONTROLS]],
)
def test_control_characters_in_headings_and_errors_are_escaped(arguments, run_cli):
    Path(f"m{CONTROLS}.bnet").write_text("A, !A\n")
    _, out, error = run_cli(*arguments)
    assert is_printable(out + error)
    assert "[2J" in out + error


def test_control_characters_do_not_reach_plots_or_pages(tmp_path):
    ax = bnsim.plot_screen(pd.DataFrame({"mutant": ["wild type", f"{CONTROLS}=0"], CONTROLS: [0.5, 0.1]}))
    ax.figure.savefig(tmp_path / "p.svg")
    assert ElementTree.parse(tmp_path / "p.svg").getroot().tag.endswith("svg")
    assert ax.get_xticklabels()[0].get_text() == ESCAPED_CONTROLS
    assert is_printable(render_html_table(CONTROLS, pd.DataFrame({CONTROLS: [CONTROLS]})))
    model = bnsim.GaussianOBC(bnsim.load("p53"))
    page = bnsim.report(model, np.log(X), np.char.add(Y, CONTROLS), repeats=1, n_jobs=1)
    assert is_printable(page.html)


def test_the_progress_bar_bypasses_the_escaping_stream(monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("sys.stderr", EscapingStream(terminal := io.StringIO()))
    monkeypatch.setattr(parallel, "_PROGRESS_DELAY_SECONDS", 0)
    with parallel.Workers(progress=True) as workers:
        workers.report_progress("Working", 0.5)
    assert "\x1b[" in terminal.getvalue()
    assert r"\x1b" not in terminal.getvalue()


def test_html_representations_are_escaped():
    network = bnsim.Network.from_rules({"<i>": "A"})
    for result in (
        network,
        bnsim.steady_state(network),
        bnsim.attractors(network),
        bnsim.simulate(network, 2),
    ):
        assert "&lt;i&gt;" in result._repr_html_()
        assert "<i>" not in result._repr_html_()
