"""Strongly connected components in topological order, and the basins of the closed components."""

from typing import NamedTuple

import numpy as np

from bnsim.markov.graph import Graph, allocate_edge_buffers, list_edges
from bnsim.utils.jit import compile_inline, compile_loop
from bnsim.utils.parallel import CANCELLED, DONE, Workers

FIRST, LAST, CLOSED = 1, 2, 4
"""Bit flags: a position is the first of its component, the last, or in a component that no edge leaves."""


class Components(NamedTuple):
    """The strongly connected components of a graph. Each array has shape (graph.size,)."""

    order: np.ndarray
    """The vertices, grouped by component. No edge leads to an earlier component."""
    position: np.ndarray
    """The inverse permutation of `order`."""
    flags: np.ndarray
    """The flags FIRST, LAST and CLOSED, by position."""

    def list_closed(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the vertices of all closed components, and for each vertex the index of its component."""
        positions = np.flatnonzero(self.flags >= CLOSED)
        return self.order[positions], np.cumsum(self.flags[positions] & FIRST, dtype=np.int64) - 1


def find_components(graph: Graph, workers: Workers) -> Components:
    components = Components(
        np.empty(graph.size, np.uint32), np.zeros(graph.size, np.int32), np.empty(graph.size, np.uint8)
    )
    path, cursors = np.empty(graph.size, np.uint32), np.empty(graph.size, np.uint32)
    arguments = graph, components, path, cursors, *allocate_edge_buffers(graph)
    workers.run_interruptibly("Finding attractors", _run_tarjan, graph.size, graph.max_degree, *arguments)
    np.invert(components.position, out=components.position)
    return components


@compile_loop
def _run_tarjan(
    graph: Graph,
    components: Components,
    path: np.ndarray,
    cursors: np.ndarray,
    targets: np.ndarray,
    rates: np.ndarray,
    signal: np.ndarray,
) -> None:
    """Fill `components` by Tarjan's algorithm, with one integer per vertex and no recursion.

    That integer, in `components.position`, is 0 before the visit, then the vertex's low link (the minimum
    stack height that it reaches), and finally the bitwise complement of its position. The stack grows from
    the front of `order`, and finished components fill it from the back. `path` and `cursors` have shape
    (graph.size,), and store the vertex and its next edge at each depth of the search.
    """
    order, low_links, flags = components
    height, finished_start = 0, graph.size
    for root in range(graph.size):
        if low_links[root]:
            continue
        depth, path[0], cursors[0] = 0, root, 0
        while depth >= 0:
            vertex = path[depth]
            if low_links[vertex] == 0:
                order[height], flags[height] = vertex, CLOSED
                height += 1
                low_links[vertex] = height
            edge_count, _ = list_edges(graph, vertex, targets, rates)
            edge, low_link, has_exit = np.int64(cursors[depth]), low_links[vertex], False
            while edge < edge_count:
                target_link = low_links[targets[edge]]
                if target_link == 0:
                    break
                has_exit |= target_link < 0
                low_link = min(low_link, target_link) if target_link > 0 else low_link
                edge += 1
            low_links[vertex] = low_link
            if has_exit:
                flags[height - 1] = 0  # The top of the stack is in the same component as `vertex`.
            if edge < edge_count:
                cursors[depth] = edge
                depth += 1
                path[depth], cursors[depth] = targets[edge], 0
                continue
            depth -= 1
            if order[low_link - 1] == vertex:
                finished_start = _pop_component(components, low_link - 1, height, finished_start)
                height = low_link - 1
            signal[DONE] = graph.size - finished_start + height
            if signal[CANCELLED]:
                return


@compile_inline
def _pop_component(components: Components, bottom: int, height: int, finished_start: int) -> int:
    """Move the stack entries `bottom:height` to end at `finished_start`, and return their new start."""
    order, low_links, flags = components
    closed_flag = CLOSED
    for level in range(bottom, height):
        closed_flag &= flags[level]
    start = finished_start - (height - bottom)
    for offset in range(height - bottom - 1, -1, -1):
        vertex = order[bottom + offset]
        order[start + offset], low_links[vertex] = vertex, ~(start + offset)
        flags[start + offset] = closed_flag
    flags[start] |= FIRST
    flags[finished_start - 1] |= LAST
    return start


def find_basins(graph: Graph, components: Components, workers: Workers) -> tuple[np.ndarray, int]:
    """Return for each vertex the index of a closed component that it reaches, and the count of those."""
    labels = np.empty(graph.size, np.int32)
    closed_vertices, closed_labels = components.list_closed()
    labels[closed_vertices] = closed_labels
    arguments = graph, components, labels, *allocate_edge_buffers(graph)
    workers.run_interruptibly("Finding basins", _propagate_labels, graph.size, graph.max_degree, *arguments)
    return labels, int(closed_labels[-1]) + 1


@compile_loop
def _propagate_labels(
    graph: Graph,
    components: Components,
    labels: np.ndarray,
    targets: np.ndarray,
    rates: np.ndarray,
    signal: np.ndarray,
) -> None:
    """Label each transient component like the target of its most probable outgoing edge.

    `labels` has shape (graph.size,), and is already set on the closed components.
    """
    order, position, flags = components
    stop, max_probability, label = graph.size, 0.0, 0
    for index in range(graph.size - 1, -1, -1):
        if flags[index] & CLOSED:
            continue
        if flags[index] & LAST:
            stop, max_probability = index + 1, -1.0
        edge_count, exit_rate = list_edges(graph, order[index], targets, rates)
        for edge in range(edge_count):
            if rates[edge] > max_probability * exit_rate and position[targets[edge]] >= stop:
                max_probability, label = rates[edge] / exit_rate, labels[targets[edge]]
        if flags[index] & FIRST:
            for member in range(index, stop):
                labels[order[member]] = label
        signal[DONE] = graph.size - index
        if signal[CANCELLED]:
            return
