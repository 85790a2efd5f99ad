"""The mapping between states and their indices in a probability vector, outside the kernels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from bnsim.utils.jit import compile_loop


@dataclass(frozen=True)
class StateIndex:
    """Numbers the states of `nodes`. The first node is the most significant bit of an index."""

    nodes: Sequence[str]

    @classmethod
    def from_node_count(cls, node_count: int) -> Self:
        """Build the index of unnamed nodes."""
        return cls(tuple(map(str, range(node_count))))

    @property
    def size(self) -> int:
        """The number of states."""
        return 1 << len(self.nodes)

    def encode(self, states: np.ndarray) -> np.ndarray:
        """Return the index of each row of `states`, which has shape (state_count, node_count)."""
        return states.astype(np.int64) @ (1 << self._list_shifts())

    def decode(self, indices: np.ndarray) -> np.ndarray:
        """Return the state of each index, with shape (len(indices), node_count)."""
        return (np.asarray(indices, np.int64)[:, None] >> self._list_shifts() & 1).astype(np.int8)

    def list_states(self) -> np.ndarray:
        """Return all states in the order of their indices, with shape (size, node_count)."""
        return self.decode(np.arange(self.size))

    def compute_marginals(self, probabilities: np.ndarray) -> np.ndarray:
        """Return the probability that each node is 1, from a vector of shape (size,)."""
        high, low = self._split_nodes()
        matrix = probabilities.reshape(high.size, low.size)
        return np.append(matrix.sum(axis=1) @ high.list_states(), matrix.sum(axis=0) @ low.list_states())

    def project(
        self, probabilities: np.ndarray, nodes: Sequence[str], fixed: Mapping[str, int] = frozendict()
    ) -> np.ndarray:
        """Return the joint distribution of `nodes`, which are nodes of this index or `fixed` nodes."""
        strides = {node: 1 << bit for bit, node in enumerate(reversed(nodes))}
        high_offsets, low_offsets = (
            half.list_states() @ np.array([strides.get(node, 0) for node in half.nodes], np.int64)
            for half in self._split_nodes()
        )
        fixed_offset = sum(strides.get(node, 0) * value for node, value in fixed.items())
        joint = np.zeros(StateIndex(nodes).size)
        _accumulate_projection(probabilities, high_offsets + fixed_offset, low_offsets, joint)
        return joint

    def _list_shifts(self) -> np.ndarray:
        return np.arange(len(self.nodes), dtype=np.int64)[::-1]

    def _split_nodes(self) -> tuple[StateIndex, StateIndex]:
        """Return the indices of the high and the low half of the nodes, each of about sqrt(size) states."""
        middle = len(self.nodes) // 2
        return StateIndex(self.nodes[:middle]), StateIndex(self.nodes[middle:])


def insert_fixed_nodes(
    values: np.ndarray, nodes: Sequence[str], fixed: Mapping[str, int], selected_nodes: Sequence[str]
) -> np.ndarray:
    """From `values` with a column for each of `nodes`, return the columns of free or `fixed` nodes."""
    constants = np.broadcast_to(np.array(list(fixed.values()), values.dtype), (len(values), len(fixed)))
    column_by_node = {node: column for column, node in enumerate((*nodes, *fixed))}
    return np.hstack([values, constants])[:, [column_by_node[node] for node in selected_nodes]]


@compile_loop
def _accumulate_projection(
    probabilities: np.ndarray, high_offsets: np.ndarray, low_offsets: np.ndarray, joint: np.ndarray
) -> None:
    """Add each probability to `joint`, at the sum of the offsets of the two halves of its index.

    `probabilities` has shape (len(high_offsets) * len(low_offsets),), and every sum is below len(joint).
    """
    for high in range(len(high_offsets)):
        for low in range(len(low_offsets)):
            joint[high_offsets[high] + low_offsets[low]] += probabilities[high * len(low_offsets) + low]
