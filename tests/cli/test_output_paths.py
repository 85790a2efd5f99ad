"""No command replaces a file that it reads, or writes one file twice."""

from pathlib import Path

import pytest

INPUT_FILES = {
    "m.bnd": "// curated\nNode A { logic = !A; rate_up = @logic ? $k : 0; rate_down = 1; }",
    "m.cfg": "// calibrated\n$k = 2;\nmax_time = 5;",
    "m_drug.cfg": "$k = 0.01;",
    "m_drug.bnd": "B: B;",
    "m_slow.cfg": "$k = 0.1;",
    "x.csv": "sample,A\ns1,0\ns2,1",
}


@pytest.mark.parametrize("create_link", [Path.symlink_to, Path.hardlink_to])
@pytest.mark.parametrize(
    ("command", "link_name", "link_target"),
    [
        ("convert m_slow.cfg m.bnd", None, None),
        ("convert m.bnd m_drug.bnd --config m_drug.cfg", None, None),
        ("convert m.cfg link.bnet --lossy", "link.bnet", "m.bnd"),
        ("convert m.bnd link.sbml --lossy", "link.sbml", "m.cfg"),
        ("steady-state m.bnd --out link.csv", "link.csv", "m.cfg"),
        ("simulate m.bnd --plot link.svg", "link.svg", "m.bnd"),
        ("attractors m.bnd --config m_drug.cfg --out link.csv", "link.csv", "m_drug.cfg"),
        ("screen m.bnd --readout A --out link.csv", "link.csv.partial", "m.cfg"),
        ("fit x.csv x.csv --knowledge m.bnd --out link.json", "link.json", "m.cfg"),
        ("fit x.csv x.csv --knowledge m.bnd --out link.json", "link.html", "x.csv"),
    ],
)
def test_input_is_never_replaced(run_cli, create_link, command, link_name, link_target):
    for name, text in INPUT_FILES.items():
        Path(name).write_text(text)
    if link_name:
        create_link(Path(link_name), link_target)
    status, _, error_output = run_cli(*command.split())
    assert (status, "is also an input" in error_output) == (1, True)
    assert {name: Path(name).read_text() for name in INPUT_FILES} == INPUT_FILES


def test_outputs_must_differ(run_cli):
    Path("link.svg").symlink_to("table.csv")
    for command in (
        "regulators series.csv --out table.csv --edges ./table.csv",
        "simulate p53 --out table.csv --plot link.svg",
    ):
        status, _, error_output = run_cli(*command.split())
        assert (status, "is also another output" in error_output) == (1, True)
