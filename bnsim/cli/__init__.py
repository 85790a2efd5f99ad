"""The `bnsim` command: a thin layer over the Python API, which is imported only when a command runs."""

import atexit
import contextlib
import gc
import io
import logging
import sys
import warnings
from collections.abc import Callable
from typing import Annotated, NoReturn

import typer

import bnsim
from bnsim.cli import classifiers, dynamics, models, regulators, reproduce, screens
from bnsim.utils.errors import BnsimError
from bnsim.utils.escaping import EscapingStream, escape_controls

_COMMANDS: frozendict[str, Callable[..., None]] = frozendict(
    {
        "steady-state": dynamics.compute_steady_state,
        "simulate": dynamics.simulate_time_course,
        "attractors": dynamics.find_attractors,
        "first-passage": dynamics.compute_first_passage,
        "screen": screens.screen_mutants,
        "fit": classifiers.fit_classifier,
        "predict": classifiers.predict_labels,
        "regulators": regulators.rank_regulators,
        "show": models.show_model,
        "convert": models.convert_model,
        "reproduce": reproduce.reproduce_study,
    }
)

app = typer.Typer(
    add_completion=False, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False
)
for command_name, function in _COMMANDS.items():
    app.command(command_name)(function)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"bnsim {bnsim.__version__}")
        raise typer.Exit


@app.callback()
def _declare_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """From pathways to Boolean networks, their steady states, and classifiers for small samples."""


def main(arguments: list[str] | None = None) -> None:
    """Run a command. Invalid input prints one line on standard error, and exits with status 1."""
    # Imports and tables allocate many objects and few cycles, so collection only delays startup and exit.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    with (
        contextlib.redirect_stdout(EscapingStream(sys.stdout)),
        contextlib.redirect_stderr(EscapingStream(sys.stderr)),
    ):
        _run_command(arguments)


def _run_command(arguments: list[str] | None) -> None:
    logger = logging.getLogger("bnsim")
    logger.setLevel(logging.INFO)
    logger.handlers = [logging.StreamHandler()]
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _print_diagnostic(f"Warning: {message}")
            app(arguments, prog_name="bnsim")
    except BnsimError as error:
        _exit_with_error(str(error))
    except OSError as error:
        _exit_with_error(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except MemoryError:
        _exit_with_error("out of memory")


def _print_diagnostic(message: str) -> None:
    """Print one escaped line on standard error, which a progress bar may have redirected."""
    print(escape_controls(message), file=sys.stderr)


def _exit_with_error(message: str) -> NoReturn:
    _print_diagnostic(f"Error: {message}")
    sys.exit(1)
