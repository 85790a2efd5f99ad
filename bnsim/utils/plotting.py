"""Creating and saving Matplotlib figures."""

from pathlib import Path

lazy from matplotlib import pyplot
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure

from bnsim.utils.errors import ModelError
from bnsim.utils.escaping import escape_controls
from bnsim.utils.files import PathLike, replace_atomically, require_writable

_SUFFIXES = (".png", ".pdf", ".svg")


def escape_label(text: object) -> str:
    """Escape `text` so that Matplotlib neither parses it as mathtext nor omits it from a legend."""
    label = escape_controls(str(text), exempt="\n").replace("$", r"\$")
    return f" {label}" if label.startswith("_") else label


def get_axes(ax: Axes | None, width: float, height: float) -> Axes:
    """Return `ax`, or if it is None, new axes of this size in inches."""
    if ax is None:
        _, ax = pyplot.subplots(figsize=(width, height), layout="constrained")
        ax.spines[["top", "right"]].set_visible(False)
    return ax


def create_figure(width: float, height: float) -> Figure:
    """Create a figure without pyplot, so that no display is required."""
    return Figure(figsize=(width, height), layout="constrained")


def require_plot_path(path: PathLike) -> None:
    if Path(path).suffix.lower() not in _SUFFIXES:
        raise ModelError(f"{path}: a plot's name must end in {', '.join(_SUFFIXES)}")
    require_writable(path)


def save_figure(figure: Figure, path: PathLike) -> None:
    with replace_atomically(path) as temporary_path:
        figure.savefig(temporary_path, dpi=130)
