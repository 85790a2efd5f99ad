"""The command that reproduces published experiments."""

import importlib
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from bnsim.cli import options
from bnsim.utils.errors import require_valid_names
from bnsim.utils.files import require_writable
lazy from bnsim.utils import blas
lazy from bnsim.utils.parallel import Workers

STUDIES = ("nfkb", "zipf", "gaussian", "colon", "p53", "prior-mismatch", "sparse-signal")
"""Each is a module of `bnsim.reproductions`, with an underscore for the hyphen."""


def reproduce_study(
    study: Annotated[str, Argument(metavar="STUDY", help=f"One of: {', '.join(STUDIES)}.")],
    output_directory: Annotated[
        Path, Option("--out", metavar="DIR", help="The directory for the tables and plots.")
    ] = Path("results"),
    repeat_count: Annotated[
        int | None,
        Option(
            "--repeats", min=2, metavar="N", help="Training sets per data point. Default: study-specific."
        ),
    ] = None,
    seed: options.Seed = 0,
    job_count: options.JobCount = None,
) -> None:
    """Rerun a published experiment, and write its results."""
    require_valid_names([study], STUDIES, "study")
    output_directory.mkdir(parents=True, exist_ok=True)
    require_writable(output_directory / "table.csv")
    module = importlib.import_module(f"bnsim.reproductions.{study.replace('-', '_')}")
    with Workers(job_count, progress=True) as workers, blas.limit_to_one_thread():
        result = module.run_study(repeat_count or module.REPEATS, seed, workers)
    result.save(output_directory)
    print(f"{result.summary}\n\nWrote the tables and figures to {output_directory}")
