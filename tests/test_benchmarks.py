"""The benchmarks use some internal names, and no other test runs them."""

import importlib.util
import runpy
import sys
from pathlib import Path
from unittest.mock import MagicMock

import pytest

import benchmarks

PEER_MODULES = ("arch", "arch.data", "cvxpy", "pyvinecopulib", "quantecon")
MISSING_PEER_MODULES = [name for name in PEER_MODULES if not importlib.util.find_spec(name.partition(".")[0])]


@pytest.mark.parametrize("name", benchmarks.BENCHMARK_NAMES)
def test_benchmark_imports(name, monkeypatch):
    for peer_name in MISSING_PEER_MODULES:
        monkeypatch.setitem(sys.modules, peer_name, MagicMock())
    namespace = runpy.run_module(f"benchmarks.{name}")
    assert callable(namespace["run_benchmark"])


def test_the_command_lists_every_benchmark():
    module_names = {path.stem for path in Path(benchmarks.__file__).parent.glob("[!_]*.py")}
    assert set(benchmarks.BENCHMARK_NAMES) == module_names - {"harness"}
