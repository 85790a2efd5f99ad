"""The engine for synchronous update, which selects between the lockstep and event-driven kernels."""

from collections.abc import Sequence

import numpy as np

from bnsim.dynamics.chain import Chain
from bnsim.dynamics.circuit_kernels import LANES, allocate_slices
from bnsim.dynamics.sampling.engine import Engine, SimulationSegment, pack_lanes
from bnsim.dynamics.sampling.event_kernels import allocate_workspace, simulate_event_driven
from bnsim.dynamics.sampling.step_kernels import StepModel, simulate_in_lockstep
from bnsim.rules.expression import Expression

_MAX_RATE_FOR_CYCLE_DETECTION = 0.03
"""Perturbations per step above which a trajectory stays on a cycle too briefly to gain from skipping it."""


class SynchronousEngine(Engine):
    """Simulates LANES trajectories at a time with bitwise vector instructions."""

    def __init__(self, chain: Chain, readouts: Sequence[Expression] = ()) -> None:
        super().__init__(chain, readouts)
        is_boolean = np.array(
            [len(terms) == 1 and terms[0][1:] == ((1, 0), (0, 1)) for terms in chain.terms], bool
        )
        probability = chain.flip or chain.restart
        gap_scale = 0.0 if probability == 1 else -1 / np.log1p(-probability) if probability else np.inf
        site_count = max(len(chain.network.free), 1) if chain.flip else 1
        self.is_boolean = bool(is_boolean.all())
        self.detect_cycles = self.is_boolean and probability * site_count < _MAX_RATE_FOR_CYCLE_DETECTION
        self.batch_cost = 40.0 + len(self.circuit.tests) + 2 * len(chain.bits)
        self.model = StepModel(
            self.circuit, len(chain.bits), is_boolean, site_count, gap_scale, bool(chain.restart)
        )

    def advance_batches(
        self,
        batches: np.ndarray,
        segment: SimulationSegment,
        generator: np.random.Generator,
        signal: np.ndarray,
    ) -> float:
        model = self.model
        if len(segment.counts):
            results, active_lanes = allocate_slices(len(self.circuit.tests)), allocate_slices(1)
            used_lanes = pack_lanes(np.arange(len(batches) * LANES) < len(segment.durations))
            step_count, event_count = simulate_in_lockstep(
                model, results, active_lanes, batches, used_lanes, segment, generator, signal
            )
        else:
            step_count, event_count = simulate_event_driven(
                model, allocate_workspace(model), batches, segment, self.detect_cycles, generator, signal
            )
        return step_count * self.batch_cost + 8.0 * event_count
