"""The sections of the HTML report."""

import base64
import io
from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

import networkx as nx
import pandas as pd
from matplotlib.figure import Figure

from bnsim.classify.knowledge import convert_to_label_dict
from bnsim.network.drawing import draw_graph
from bnsim.network.network import Network
from bnsim.priors.constraints import as_graph
from bnsim.utils.plotting import create_figure
from bnsim.workflows.classification.controls import DLDA_ROW

type Pathway = Network | nx.DiGraph
type Pathways = Pathway | Sequence[Pathway] | Mapping[Any, Pathway]

_MAX_DRAWN_NODES = 80
_METRIC_TITLES = frozendict(error="Error", auc="AUC")
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 52rem; margin: 2rem auto; padding: 0 1rem }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .3rem 1.2rem .3rem 0; border-bottom: 1px solid #ddd; text-align: left }
img { max-width: 100% }
figure { margin: 1rem 0 }
.verdict { background: #f1f4f8; border-left: 4px solid #4c72b0; padding: .7rem 1rem; font-weight: 600 }
"""


def render_document(body: str) -> str:
    return (
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8"><title>bnsim report</title>'
        f'<meta name="viewport" content="width=device-width"><style>{_STYLE}</style></head>'
        f"<body>{body}</body></html>\n"
    )


def format_metrics(results: pd.DataFrame) -> pd.DataFrame:
    """Format each error and AUC, with its interval, as text."""
    return pd.DataFrame(
        {
            f"{title} (95% interval)": results[[metric, f"{metric}_low", f"{metric}_high"]].apply(
                lambda row: "{:.2f} ({:.2f} to {:.2f})".format(*row), axis=1
            )
            for metric, title in _METRIC_TITLES.items()
        }
    )


def _plot_metrics(results: pd.DataFrame, majority_class_error: float) -> Figure:
    figure = create_figure(7.5, 0.9 + 0.33 * len(results))
    baselines = {"error": majority_class_error, "auc": 0.5}
    for ax, (metric, title) in zip(figure.subplots(1, 2, sharey=True), _METRIC_TITLES.items(), strict=True):
        ax.hlines(results.index, results[f"{metric}_low"], results[f"{metric}_high"])
        ax.plot(results[metric], results.index, "o")
        ax.axvline(baselines[metric], color="0.4", linestyle=":")
        ax.set(xlabel=title, ylim=(len(results) - 0.5, -0.5))
    return figure


def render_metrics(results: pd.DataFrame, repeats: int, majority_class_error: float) -> list[str]:
    figure = _plot_metrics(results, majority_class_error)
    return [
        "<h2>Cross-validation</h2>",
        format_metrics(results).rename_axis(None).to_html(border=0),
        _render_figure(figure, "The error and AUC of each classifier, with their intervals"),
        f"<p>Stratified cross-validation was repeated {repeats} times, with the same folds for every row. "
        "Logistic regression uses the same genes and no pathway. "
        + ("DLDA is a diagonal discriminant on the 50 best genes. " if DLDA_ROW in results.index else "")
        + "A shuffled control is the same classifier with the gene names of its knowledge permuted. "
        "Intervals are score intervals for this many samples, and exclude the variance between training "
        "sets. Dotted lines mark guessing.</p>",
    ]


def render_leading_genes(genes: pd.DataFrame | None) -> list[str]:
    if genes is None:
        return []
    table = genes.assign(expected_direction=genes.expected_direction.map({1: "up", -1: "down", 0: ""}))
    return [
        "<h2>Leading genes</h2>",
        "<p>From the fit on all samples. A gene's importance is its fraction of the score's difference "
        "between the classes. The expected direction comes from the knowledge.</p>",
        _render_table(table.reset_index()),
    ]


def render_calls(calls: pd.DataFrame, calibration: pd.DataFrame) -> list[str]:
    outcomes = (calls.label == calls.call).map({True: "", False: "misclassified"})
    return [
        "<h2>Calibration</h2>",
        "<p>The out-of-fold calls, grouped by their probability. In a calibrated classifier the fraction "
        "that is correct equals the mean probability.</p>",
        _render_table(calibration.reset_index()),
        "<h2>Out-of-fold calls</h2>",
        "<p>Each sample's probabilities from the fits that did not see it, averaged over the repeats.</p>",
        _render_table(calls.assign(outcome=outcomes).rename_axis("sample").reset_index()),
    ]


def _render_table(table: pd.DataFrame) -> str:
    table = table.rename(columns=lambda name: name if name.startswith("P(") else name.replace("_", " "))
    return table.to_html(border=0, index=False, float_format="{:.3f}".format)


def render_pathways(pathways: Pathways | None) -> list[str]:
    if pathways is None:
        return []
    legend = "Green arrows activate, red bars inhibit, grey arrows may do either, and shaded nodes are fixed."
    elements = [f"<h2>The pathway</h2><p>{legend}</p>"]
    for label, pathway in (convert_to_label_dict(pathways) or {"all": pathways}).items():
        graph = as_graph(pathway)
        elements.append(f"<h3>Class: {escape(str(label))}</h3>")
        if len(graph) > _MAX_DRAWN_NODES:
            elements.append(f"<p>{len(graph):,} nodes and {len(graph.edges):,} edges, too many to draw.</p>")
            continue
        figure = create_figure(7, min(2.2 + 0.55 * len(graph) ** 0.5, 7))
        draw_graph(graph, figure.subplots())
        elements.append(_render_figure(figure, f"The pathway of class {label}"))
    return elements


def render_notes(notes: Sequence[str]) -> list[str]:
    return ["<h2>Notes</h2><ul>", *(f"<li>{escape(note)}</li>" for note in notes), "</ul>"] if notes else []


def _render_figure(figure: Figure, alt_text: str) -> str:
    figure.savefig(buffer := io.BytesIO(), format="png", dpi=110)
    encoded_png = base64.b64encode(buffer.getvalue()).decode()
    return f'<figure><img alt="{escape(alt_text)}" src="data:image/png;base64,{encoded_png}"></figure>'
