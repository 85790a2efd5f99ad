"""Sampled time courses: the fraction of trajectories in which each node and readout is on."""

import math
from collections.abc import Sequence

import numpy as np

from bnsim.dynamics.chain import Chain
from bnsim.dynamics.circuit_kernels import LANES
from bnsim.dynamics.sampling.engine import EVENT_COST, EventLimitError, SimulationSegment, spawn_generators
from bnsim.dynamics.sampling.long_run import create_engine
from bnsim.dynamics.time_grid import TimeGrid
from bnsim.rules.expression import Expression
from bnsim.utils.parallel import Workers
from bnsim.utils.validation import RandomState

MAX_EVENTS_PER_TRAJECTORY = 2e8
_MIN_CHUNK_COST = 1e6
"""The estimated nanoseconds below which a chunk does not amortize the overhead of a task."""


def sample_time_course(
    chain: Chain,
    readouts: Sequence[Expression],
    grid: TimeGrid,
    trajectory_count: int,
    max_cost: float,
    random_state: RandomState,
    workers: Workers,
) -> np.ndarray:
    """Return the fractions, with a row for each time and a column for each of `chain.bits` and `readouts`.

    Raises EventLimitError as soon as the estimated cost exceeds `max_cost` nanoseconds.
    """
    engine = create_engine(chain, readouts)
    shape = grid.row_count, len(chain.bits) + len(readouts)
    duration, interval = float(grid.duration), float(min(grid.interval, grid.end or 1))
    batch_count = -(-trajectory_count // LANES)
    cost_per_batch = engine.batch_cost * (duration + 1)
    if batch_count * (cost_per_batch if chain.is_synchronous else engine.batch_cost) > max_cost:
        raise EventLimitError(duration if chain.is_synchronous else 1.0)
    max_events = min(max_cost / EVENT_COST / trajectory_count, MAX_EVENTS_PER_TRAJECTORY)
    chunk_size = min(math.ceil(max(batch_count / 16, _MIN_CHUNK_COST / cost_per_batch)), 64)

    def run_chunk(task: tuple[int, np.random.Generator]) -> np.ndarray:
        first_batch, generator = task
        lane_count = min(chunk_size * LANES, trajectory_count - first_batch * LANES)
        segment = SimulationSegment(
            np.full(lane_count, duration), np.inf, np.zeros(shape, np.int64), interval, max_events
        )
        batches = engine.sample_initial_states(-(-lane_count // LANES), generator)
        engine.advance_batches(batches, segment, generator, workers.signal)
        return segment.counts

    first_batches, counts = range(0, batch_count, chunk_size), np.zeros(shape, np.int64)
    tasks = zip(first_batches, spawn_generators(np.random.default_rng(random_state)), strict=False)
    for finished_count, chunk_counts in enumerate(workers.map(run_chunk, tasks), 1):
        counts += chunk_counts
        workers.report_progress("Simulating", finished_count / len(first_batches))
    return counts / trajectory_count
