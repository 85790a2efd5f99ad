"""The declarations of the commands, and the modules that they import."""

import inspect
import subprocess
import sys

import pytest

from bnsim.cli import app


@pytest.mark.parametrize("command", app.registered_commands, ids=lambda command: command.name)
def test_command_line_names_are_independent_of_python_names(command):
    assert command.name
    for parameter in inspect.signature(command.callback).parameters.values():
        (declaration,) = parameter.annotation.__metadata__
        # Inside Annotated, Typer stores an option's first name as `default`.
        is_option = type(declaration).__name__ == "OptionInfo"
        assert str(declaration.default).startswith("--") if is_option else declaration.metavar, parameter.name


@pytest.mark.parametrize(
    ("arguments", "excluded_modules"),
    [
        (["--help"], {"numpy", "pandas", "numba", "matplotlib"}),
        (["steady-state", "two_genes"], {"scipy.sparse", "networkx", "matplotlib", "sklearn"}),
    ],
)
def test_command_does_not_import_unused_libraries(arguments, excluded_modules):
    print_modules = "atexit.register(lambda: print(*sys.modules))"
    code = f"import atexit, sys, bnsim.cli; {print_modules}; bnsim.cli.main({arguments})"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()[-1].split()
    assert "bnsim.cli" in modules
    assert not excluded_modules & set(modules)
