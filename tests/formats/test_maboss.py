import math

import numpy as np
import pytest

import bnsim
from bnsim import ModelError

MODEL = """
// A switch whose rates depend on its neighbours; caf\xe9
NODE Signal { description = "not; a } formula // at all"; }
node A {
  logic = Signal AND NOT B;  /* over
  lines */
  boost = 1 + 2 * C;
  rate_up = @logic ? $up * @boost : 0;
  rate_down = ($knock_out ? 1e3 : (@logic ? 0 : 1)) / 2;
}
# B follows A.
Node B { logic = A; }
node C { rate_up = (A + B >= 1) * 0.3 + 0.01; rate_down = A ^ B & Signal ? 0.2 : -(-0.7); }
"""
CONFIG = """
$half = 1 / 2; $up = 3 * $half; $knock_out = FALSE;
Signal.istate = 1; C.istate = -1;
[A, B].istate = 3 [0, 1], 2 * $half [1, 1];
B.is_internal = TRUE; A.refstate = 0;
max_time = 3; time_tick = .5; sample_count = 40000;
"""


@pytest.fixture
def network(read_model):
    return read_model(MODEL.encode("latin-1"), "m.bnd", cfg=CONFIG)


def test_the_config_is_the_default_dynamics(network):
    time_course = bnsim.simulate(network, trajectories=40_000, random_state=0)
    assert time_course.marginals().index.tolist() == [0, 0.5, 1, 1.5, 2, 2.5, 3]
    np.testing.assert_allclose(time_course.marginals().iloc[0], [1, 0.25, 1, 0.5], atol=0.01)
    assert time_course.displayed_columns == ("Signal", "A", "C")
    assert network.inputs == ("Signal",)
    assert "asynchronous update, no perturbation" in bnsim.steady_state(network).description


@pytest.mark.parametrize("discrete", [0, 1])
def test_written_model_has_the_time_course_of_cmaboss(read_model, tmp_path, discrete):
    cmaboss = pytest.importorskip("cmaboss")
    network = read_model(MODEL, "m.bnd", cfg=f"{CONFIG} discrete_time = {discrete}; B.is_internal = 0;")
    network.write(tmp_path / "written.bnd")
    assert bnsim.read(tmp_path / "written.bnd") == network
    result = cmaboss.MaBoSSSim(
        network=str(tmp_path / "written.bnd"), config=str(tmp_path / "written.cfg")
    ).run()
    values, times, nodes = result.get_nodes_probtraj()[:3]
    time_course = bnsim.simulate(
        network, trajectories=100_000, interval=0.5 if discrete else 0.05, random_state=0
    )
    window = time_course.marginals().loc[times[-1] : times[-1] + 0.5, nodes]
    expected = window.iloc[0] if discrete else np.trapezoid(window, window.index, axis=0) / 0.5
    np.testing.assert_allclose(values[-1], expected, atol=0.012)


def test_rates_are_exact(read_model):
    network = read_model("node A { rate_up = $u; rate_down = 3; }", "m.bnd", cfg="$u = 1;")
    assert bnsim.steady_state(network).probability("A") == pytest.approx(1 / 4)
    assert bnsim.steady_state(network.with_parameters({"u": 9})).probability("A") == pytest.approx(3 / 4)
    assert bnsim.steady_state(network, update="jump").probability("A") == pytest.approx(1 / 2)
    time_course = bnsim.simulate(network, 0.5, 100_000, initial={"A": 0}, random_state=0)
    assert time_course.marginals().A[0.5] == pytest.approx((1 - math.exp(-2)) / 4, abs=0.005)


def test_sampled_and_exact_distributions_agree(network):
    exact, sampled = (
        bnsim.steady_state(network, method=method, random_state=0) for method in ("exact", "sampled")
    )
    assert ((exact.marginals() - sampled.marginals()).abs() <= 4 * sampled.standard_errors()).all()


def test_config_is_selected_by_file_name(tmp_path):
    (tmp_path / "m.bnd").write_text("node A { rate_up = $u; }")
    with pytest.warns(UserWarning, match="defaults apply"):
        assert bnsim.read(tmp_path / "m.bnd").parameters["u"].value is None
    (tmp_path / "m_fast.cfg").write_text("$u = 5;")
    with pytest.raises(ModelError, match=r"m_fast\.cfg"):
        bnsim.read(tmp_path / "m.bnd")
    assert bnsim.read(tmp_path / "m_fast.cfg") == bnsim.read(tmp_path / "m.bnd", tmp_path / "m_fast.cfg")


@pytest.mark.parametrize(
    ("model", "config", "message"),
    [
        ("node A {\n logic = a; }", "", r"m.bnd, line 1.*did you mean 'A'"),
        ("node A {\n logic = A &; }", "", r"m.bnd, line 2, column 13"),
        ("node A {\n logic = A }", "", r"m.bnd, line 2.*ends in ';'"),
        ("node A { x = @y; y = @x; rate_up = @x; }", "", "refer to themselves"),
        ("node A { rate_up = $u; }", "", r"\$u is not set in .*m.cfg"),
        ("node A { rate_up = $u; }", "$u = -1;", "rate_up of A can be -1"),
        ("node A { rate_up = 1 / A; }", "", "rate_up of A can be inf"),
        ("node A { rate_down = 1 / !A; }", "", "rate_down of A can be inf"),
        ("node A { rate_up = log(B - 1); } B: B", "", "rate_up of A can be nan"),
        ("node A {\n logic = 1; Rate_up = 0; }", "", r"line 2, column 13: .*Rate_up of A is ambiguous"),
        ("node A { LOGIC = 1; }", "", "LOGIC of A is ambiguous"),
        ("node A { logic = 1; rate_up = @Logic; }", "", "no attribute 'Logic'.*case-sensitive"),
        ("node A { rate_up = LOG(2); }", "", "unknown function 'LOG'"),
        ("node A { rate_up = log(1, 2, 3); }", "", "not 3 arguments"),
        ("TRUE: 0; A: true;", "", "did you mean 'TRUE'"),
        ("A: A &\nB: B", "", "line 2, column 2: expected an operator"),
        ("A: A;\n/* B: B;", "", r"line 2.*'/\*' is never closed"),
        ("A: A;", "A.istate = 0;\nA.schedule = 5: 1;", "m.cfg, line 2: schedule is not supported"),
        ("A: A;", "$k = 0x1p9999;", "not a finite number"),
        ("node A {}", "\nB.istate = 1;", r"m.cfg, line 2: unknown node 'B'"),
        ("node A {}", "max_tim = 1;", "did you mean 'max_time'"),
        ("node A {}", "[A].istate = 1 [0, 1];", "needs a value for each"),
    ],
)
def test_invalid_files_report_the_location(read_model, model, config, message):
    with pytest.raises(ModelError, match=message):
        read_model(model, "m.bnd", cfg=config)
