"""Drawing of signed regulatory graphs."""

from typing import Any

import networkx as nx
lazy from matplotlib.axes import Axes

from bnsim.utils import blas, plotting

_EDGE_STYLES = {
    1: {"color": "#1b7837", "arrowstyle": "-|>"},
    -1: {"color": "#b2182b", "arrowstyle": "|-|,widthA=0,widthB=0.3"},
    0: {"color": "0.5", "arrowstyle": "-|>"},
}


def draw_graph(graph: nx.DiGraph, ax: Axes | None = None) -> Axes:
    """Draw activations as green arrows, inhibitions as red bars, and unsigned edges as grey arrows.

    Fixed nodes are shaded. Self-loops are omitted.
    """
    height = min(3.5 + 0.6 * len(graph) ** 0.5, 12)
    ax = plotting.get_axes(ax, 1.3 * height, height)
    positions = _compute_layout(graph)
    node_patches = {}
    for node, fixed_value in graph.nodes(data="fixed"):
        label = plotting.escape_label(node if fixed_value is None else f"{node} = {fixed_value}")
        box_style = {
            "boxstyle": "round",
            "facecolor": "white" if fixed_value is None else "#fee08b",
            "edgecolor": "0.6",
        }
        x, y = positions[node]
        text = ax.text(x, y, label, ha="center", va="center", fontsize="small", bbox=box_style, zorder=3)
        node_patches[node] = text.get_bbox_patch()
    for source, target, sign in graph.edges(data="sign"):
        if source != target:
            arrow_style = {
                **_EDGE_STYLES[sign],
                "connectionstyle": "arc3,rad=0.1",
                "shrinkB": 3,
                "patchA": node_patches[source],
                "patchB": node_patches[target],
            }
            ax.annotate("", positions[target], positions[source], arrowprops=arrow_style, zorder=4)
    ax.update_datalim(list(positions.values()))
    ax.margins(0.12)
    ax.autoscale_view()
    ax.set_axis_off()
    return ax


def _compute_layout(graph: nx.DiGraph) -> dict[Any, Any]:
    """Compute Kamada-Kawai positions. Disconnected nodes are one unit farther apart than any others."""
    undirected = nx.Graph(graph.edges)
    undirected.add_nodes_from(graph)
    path_lengths = dict(nx.shortest_path_length(undirected))
    disconnected_distance = 1 + max(max(row.values()) for row in path_lengths.values())
    distances = {
        source: {target: row.get(target, disconnected_distance) for target in undirected}
        for source, row in path_lengths.items()
    }
    with blas.limit_to_one_thread():
        return nx.kamada_kawai_layout(undirected, distances)
