"""Vectorized Gauss-Seidel sweeps of asynchronous transitions, in the order of the state indices.

That order is not topological, so it needs more sweeps than solving by component. But each sweep is about
thirty times faster, so it takes less time in a very large component and inside an outer iteration.

A block is `BLOCK_SIZE` consecutive states, one in each lane of a SIMD vector. The kernels' `occupancy`,
`inflow` and `holding_times` have shape (state_count,). Where a holding time is 0, so is the occupancy.
"""

from typing import Any, NamedTuple

import numpy as np

from bnsim.markov.components import Components
from bnsim.markov.occupancy import Smoother
from bnsim.utils.jit import allocate_aligned, compile_inline, compile_loop
from bnsim.utils.parallel import Workers
from bnsim.utils.simd import broadcast_scalar, exchange_lanes, load_vector, mask_lanes, store_vector

BLOCK_SIZE = 8
_SYMMETRIC_SWEEP_COUNT = 3
_CHUNK_SIZE = 1 << 18


class _IncomingEdges(NamedTuple):
    """The edges into each block of states."""

    masks: np.ndarray
    """Shape (block_count, node_count): the lanes in which a node is unstable. For the three lowest bits they
    are lanes of the block itself, and otherwise of the block that differs in that bit."""
    rates: np.ndarray
    """Shape (node_count, 2): the rates up and down."""
    lane_rates: np.ndarray
    """Shape (3, BLOCK_SIZE): for the three lowest bits, the rate out of each lane."""


class CubeSweeps:
    """Builds smoothers for a hypercube graph in which each node has constant `rates` up and down."""

    def __init__(
        self, unstable_masks: np.ndarray, rates: np.ndarray, exit_rates: np.ndarray, workers: Workers
    ) -> None:
        self.exit_rates = exit_rates
        masks = np.empty((len(unstable_masks) // BLOCK_SIZE, len(rates)), np.uint8)
        workers.run_chunks(_transpose_masks, len(masks), _CHUNK_SIZE, unstable_masks, masks)
        lane_values = np.arange(BLOCK_SIZE) >> np.arange(3)[:, None] & 1
        self.edges = _IncomingEdges(masks, rates, np.take_along_axis(rates[:3], lane_values, axis=1))

    def build_component_smoother(self, members: np.ndarray, killing_rate: float) -> Smoother:
        """Return a smoother whose arguments are indexed like `members`."""
        occupancy, inflow, holding_times = (allocate_aligned(len(self.exit_rates)) for _ in range(3))
        holding_times[members] = 1 / (self.exit_rates[members] + killing_rate)
        blocks = _list_blocks(members)

        def smooth_component(member_occupancy: np.ndarray, member_inflow: np.ndarray) -> None:
            _scatter_values(occupancy, members, member_occupancy)
            if member_inflow.any():
                _scatter_values(inflow, members, member_inflow)
            self._run_sweeps(blocks, blocks, occupancy, inflow, holding_times)
            occupancy.take(members, out=member_occupancy, mode="wrap")

        return smooth_component

    def build_global_smoother(self, components: Components, killing_rate: float) -> Smoother:
        """Return a smoother for all states, which writes its result over the inflow, not the estimate."""
        holding_times, occupancy = (allocate_aligned(len(self.exit_rates)) for _ in range(2))
        np.reciprocal(self.exit_rates + killing_rate, out=holding_times)
        all_blocks = np.arange(len(holding_times) // BLOCK_SIZE, dtype=np.uint32)
        states, attractors = components.list_closed()
        is_complex = self.exit_rates[states] > 0
        order = np.argsort(states[is_complex])
        states, attractors = states[is_complex][order], attractors[is_complex][order]
        recurrent_blocks = _list_blocks(states)

        def smooth_all_states(estimate: np.ndarray, inflow: np.ndarray) -> None:
            occupancy[:] = estimate
            self._run_sweeps(all_blocks, recurrent_blocks, occupancy, inflow, holding_times)
            if len(states):
                # The mass of a complex attractor would take about 1 / killing_rate sweeps to converge, so it
                # is set by balancing the attractor's inflow against killing.
                weights = occupancy[states]
                occupancy[states] = 0.0
                _add_inflow(self.edges, recurrent_blocks, occupancy, inflow)
                outflow = killing_rate * np.bincount(attractors, weights) + 1e-300
                factors = np.bincount(attractors, inflow[states]) / outflow
                occupancy[states] = weights * factors[attractors]
            inflow[:] = occupancy

        return smooth_all_states

    def _run_sweeps(
        self,
        blocks: np.ndarray,
        recurrent_blocks: np.ndarray,
        occupancy: np.ndarray,
        inflow: np.ndarray,
        holding_times: np.ndarray,
    ) -> None:
        """Sweep `blocks` forward and backward, and then `recurrent_blocks` with damping.

        Undamped sweeps can rotate an error around a cycle onto itself, which passes the convergence test.
        """
        sweeps = [(blocks, False), (blocks[::-1], False)] * _SYMMETRIC_SWEEP_COUNT
        for order, is_damped in [*sweeps, (recurrent_blocks, True)]:
            for start in range(0, len(order), 4 * _CHUNK_SIZE):
                chunk = np.ascontiguousarray(order[start : start + 4 * _CHUNK_SIZE])
                _sweep_blocks(self.edges, chunk, is_damped, occupancy, inflow, holding_times)


def _list_blocks(states: np.ndarray) -> np.ndarray:
    """Return the sorted indices of the blocks that contain `states`."""
    blocks = states // BLOCK_SIZE
    min_block = int(blocks.min()) if len(blocks) else 0
    return (np.flatnonzero(np.bincount(blocks - min_block)) + min_block).astype(np.uint32)


@compile_loop
def _scatter_values(vector: np.ndarray, indices: np.ndarray, values: np.ndarray) -> None:
    """Set `vector[indices] = values`, without NumPy's conversion of the uint32 `indices`."""
    for i, index in enumerate(indices):
        vector[index] = values[i]


@compile_loop
def _transpose_masks(unstable_masks: np.ndarray, masks: np.ndarray, start: int, stop: int) -> None:
    """Write to `_IncomingEdges.masks` the edges out of the blocks `start:stop`."""
    for block in range(start, stop):
        for bit in range(masks.shape[1]):
            lanes = 0
            for lane in range(BLOCK_SIZE):
                lanes |= (unstable_masks[np.uint64(BLOCK_SIZE * block + lane)] >> bit & 1) << lane
            masks[block ^ (1 << bit >> 3), bit] = lanes


@compile_inline
def _add_external_inflow(edges: _IncomingEdges, block: int, occupancy: np.ndarray, total: Any) -> Any:
    """Return the SIMD vector `total` plus the flux into `block` from other blocks."""
    offset = BLOCK_SIZE * block
    for bit in range(np.uint64(3), np.uint64(len(edges.rates))):
        neighbor = offset ^ 1 << np.int64(bit)
        rate = edges.rates[bit, np.uint64(neighbor > offset)]
        lanes = edges.masks[block, bit]
        sources = mask_lanes(load_vector(occupancy, neighbor if lanes else offset), lanes)
        total = total + sources * broadcast_scalar(rate)
    return total


@compile_inline
def _compute_internal_inflow(edges: _IncomingEdges, block: int, local_block: Any) -> Any:
    """Return the flux between the lanes of `block`, whose occupancy is the SIMD vector `local_block`."""
    masks, rates = edges.masks, edges.lane_rates
    return (
        exchange_lanes(mask_lanes(load_vector(rates, 0), masks[block, 0]) * local_block, 1)
        + exchange_lanes(mask_lanes(load_vector(rates, BLOCK_SIZE), masks[block, 1]) * local_block, 2)
        + exchange_lanes(mask_lanes(load_vector(rates, 2 * BLOCK_SIZE), masks[block, 2]) * local_block, 4)
    )


@compile_loop
def _sweep_blocks(
    edges: _IncomingEdges,
    blocks: np.ndarray,
    is_damped: bool,
    occupancy: np.ndarray,
    inflow: np.ndarray,
    holding_times: np.ndarray,
) -> None:
    """Update `occupancy` in each of `blocks`: by two Jacobi steps, or by half of one if `is_damped`."""
    for block in blocks:
        offset = BLOCK_SIZE * block
        external_inflow = _add_external_inflow(edges, block, occupancy, load_vector(inflow, offset))
        old = load_vector(occupancy, offset)
        total_inflow = external_inflow + _compute_internal_inflow(edges, block, old)
        new = total_inflow * load_vector(holding_times, offset)
        if is_damped:
            store_vector(occupancy, offset, (old + new) * broadcast_scalar(0.5))
        else:
            total_inflow = external_inflow + _compute_internal_inflow(edges, block, new)
            store_vector(occupancy, offset, total_inflow * load_vector(holding_times, offset))


@compile_loop
def _add_inflow(edges: _IncomingEdges, blocks: np.ndarray, occupancy: np.ndarray, inflow: np.ndarray) -> None:
    """Add to `inflow`, in each of `blocks`, the flux along `edges` from `occupancy`."""
    for block in blocks:
        offset = BLOCK_SIZE * block
        external_inflow = _add_external_inflow(edges, block, occupancy, load_vector(inflow, offset))
        internal_inflow = _compute_internal_inflow(edges, block, load_vector(occupancy, offset))
        store_vector(inflow, offset, external_inflow + internal_inflow)
