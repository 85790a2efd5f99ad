"""The public names as a user's program sees them, at run time and in a type checker."""

import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

import bnsim

USER_PROGRAM = """\
import bnsim

network = bnsim.load("p53")
time_course: bnsim.TimeCourse = bnsim.simulate(network)
reveal_type(network)
reveal_type(bnsim.attractors(network)[0])
reveal_type(bnsim.steady_state(network).probability("p53"))
reveal_type(bnsim.sparse.SpikeSlabRegressor())
reveal_type(bnsim.semiparametric.ArchimedeanCopula())
bnsim.stedy_state(network)
"""


def test_import_loads_no_other_module():
    code = "import sys; initial = set(sys.modules); import bnsim; print(*set(sys.modules) - initial)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["bnsim"]


def test_every_public_name_resolves_to_its_function_or_class():
    for name in bnsim.__all__:
        value = getattr(bnsim, name)
        assert inspect.isfunction(value) or inspect.isclass(value), name
        assert value.__name__ == name
    with pytest.raises(AttributeError, match="stedy_state"):
        _ = bnsim.stedy_state


def test_mypy_infers_types_and_rejects_a_misspelled_name(tmp_path, monkeypatch):
    (tmp_path / "program.py").write_text(USER_PROGRAM)
    monkeypatch.setenv("MYPYPATH", str(Path(bnsim.__file__).parents[1]))
    # Without site-packages, mypy does not spend time on the dependencies.
    options = ["--strict", "--no-site-packages", "--follow-imports=silent", "--config-file="]
    output = subprocess.run(
        [sys.executable, "-m", "mypy", *options, "program.py"], cwd=tmp_path, capture_output=True, text=True
    ).stdout
    revealed_types = re.findall(r'Revealed type is "(?:[\w.]+\.)?(.+)"', output)
    assert revealed_types == ["Network", "Attractor", "float", "SpikeSlabRegressor", "ArchimedeanCopula"], (
        output
    )
    (error,) = re.findall(r"error: (.+)", output)
    assert error.startswith('Module has no attribute "stedy_state"')
