"""The result of a reproduced experiment."""

from pathlib import Path
from typing import NamedTuple

import pandas as pd
from matplotlib.figure import Figure

from bnsim.utils.files import require_distinct
from bnsim.utils.plotting import save_figure
from bnsim.utils.tables import save_table


class StudyResult(NamedTuple):
    """A printable summary, with tables and figures keyed by file name without its suffix."""

    summary: str
    tables: dict[str, pd.DataFrame]
    figures: dict[str, Figure]

    def save(self, output_directory: Path) -> None:
        tables = {output_directory / f"{name}.csv": table for name, table in self.tables.items()}
        figures = {output_directory / f"{name}.png": figure for name, figure in self.figures.items()}
        require_distinct([*tables, *figures], [])
        for path, table in tables.items():
            save_table(table, path)
        for path, figure in figures.items():
            save_figure(figure, path)


def format_claim_result(claim: str, is_confirmed: object) -> str:
    """Format a published claim with whether this run confirms it."""
    return f"{'Confirmed    ' if is_confirmed else 'NOT confirmed'}  {claim}"
