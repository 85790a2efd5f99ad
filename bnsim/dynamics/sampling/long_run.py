"""Sampling the long-run distribution of a chain.

With a perturbation, independent trajectories start from overdispersed states, and the run length doubles
until they pass the mixing diagnostics. Without one, each trajectory contributes its final state, and the
run length doubles until no node's mean drifts.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bnsim.dynamics.chain import Chain
from bnsim.dynamics.circuit_kernels import LANES
from bnsim.dynamics.options import Flip
from bnsim.dynamics.rate_scaling import scale_rates
from bnsim.dynamics.sampling.asynchronous import AsynchronousEngine
from bnsim.dynamics.sampling.diagnostics import compute_drift_scores, compute_mixing_scores
from bnsim.dynamics.sampling.engine import (
    EVENT_COST,
    Engine,
    EventLimitError,
    SimulationSegment,
    pack_lanes,
    spawn_generators,
)
from bnsim.dynamics.sampling.observations import SampledDistribution, count_set_bits, estimate_ratios
from bnsim.dynamics.sampling.synchronous import SynchronousEngine
from bnsim.rules.expression import Expression
from bnsim.utils.errors import ConvergenceError, format_names
from bnsim.utils.parallel import Workers
from bnsim.utils.validation import require_memory

_DEFAULT_BUDGET = 1.2e11
"""The estimated CPU nanoseconds (two minutes) after which sampling fails to converge, at `effort=1`."""

_STATIONARY_BATCH_COUNT = 2
_PILOT_BATCH_COUNT = 8
_OBSERVATIONS_PER_ROUND = 48


def create_engine(chain: Chain, readouts: Sequence[Expression] = ()) -> Engine:
    return (SynchronousEngine if chain.is_synchronous else AsynchronousEngine)(chain, readouts)


def compute_sample_count(tolerance: float, margin: float = 1.0) -> int:
    """Return `margin` times the number of independent draws that bound a standard error by `tolerance`."""
    return math.ceil(0.25 / min(max(tolerance, 1e-100), 1.0) ** 2 * margin)


class LongRunSampler:
    """Samples until no marginal's standard error exceeds `tolerance`, on a budget that `effort` scales."""

    def __init__(
        self, chain: Chain, tolerance: float, effort: float, generator: np.random.Generator, workers: Workers
    ) -> None:
        self.chain = scale_rates(chain).chain
        self.tolerance, self.generator, self.workers = tolerance, generator, workers
        self.remaining_budget = self.initial_budget = effort * _DEFAULT_BUDGET
        self.sample_count = max(compute_sample_count(tolerance, margin=1.01), 2 * LANES)
        """The number of independent states that guarantees `tolerance`."""

    def sample(self) -> SampledDistribution:
        """Return the sampled distribution. Raises ConvergenceError if the budget is exhausted first."""
        chain = self.chain
        require_memory(
            self.sample_count * (len(chain.nodes) + 8) * 8,
            f"a standard error of {self.tolerance:g}",
            "raise the tolerance",
        )
        try:
            observations = self._sample_stationary() if chain.is_perturbed else self._sample_limit()
        except EventLimitError as error:
            raise ConvergenceError(
                f"the range of rates is too wide to sample: each trajectory needs over "
                f"{error.event_count:.0e} events before its slowest transitions occur; fix the fastest "
                "nodes, or select fewer nodes"
            ) from None
        return SampledDistribution(observations[:, :, ::-1], chain.nodes, chain.network.fixed, chain)

    def _sample_limit(self) -> np.ndarray:
        """Return one observation of each of `sample_count` unperturbed trajectories, after convergence."""
        engine = create_engine(self.chain)
        batches = engine.sample_initial_states(-(-self.sample_count // LANES), self.generator)
        time, drifting_nodes = self._run_until_converged(engine, batches, math.inf)
        if drifting_nodes:
            raise ConvergenceError(
                f"the trajectories did not converge by time {time:,.0f}: the marginals of "
                f"{format_names(drifting_nodes, 5)} may still be drifting; raise effort, select fewer nodes, "
                "or use simulate for a finite time"
            )
        return batches[None]

    def _run_until_converged(
        self, engine: Engine, batches: np.ndarray, max_time: float
    ) -> tuple[float, list[str]]:
        """Double the simulated time until no node drifts, or `max_time` or the budget is exceeded.

        Returns the time, and the nodes that may still be drifting: none on convergence.
        """
        rates = engine.circuit.rates[engine.circuit.rates > 0]
        min_rate, max_rate = (rates.min(), rates.max()) if rates.size else (1.0, 1.0)
        if engine.chain.update == "asynchronous":
            time, min_time = max(8 / max_rate, 1e-6 / min_rate), 16 / min_rate
        else:
            time = 64.0
            min_time = max(
                16 * max_rate / min_rate, 512 if engine.chain.is_synchronous else 8 * batches.shape[1]
            )
        self._advance_batches(engine, batches, time, jitter=True)
        while True:
            early_counts = count_set_bits(batches[None])
            cost = self._advance_batches(engine, batches, time, jitter=True)
            time *= 2
            scores = compute_drift_scores(early_counts, count_set_bits(batches[None]))
            self.workers.report_progress(
                "Converging", min(1 / max(scores.max(initial=0), min_time / time), 0.95)
            )
            if time >= min_time and not (scores > 1).any():
                return time, []
            if time > max_time or 2 * cost > self.remaining_budget:
                return time, self._list_failing_nodes(scores) or list(engine.chain.nodes)

    def _sample_stationary(self) -> np.ndarray:
        """Return observations of mixed trajectories, of shape (time_count, batch_count, bit_count, WORDS)."""
        chain, engine, batch_count = self.chain, create_engine(self.chain), _STATIONARY_BATCH_COUNT
        relaxation_time = self._estimate_relaxation_time(engine)
        # Initial densities from all off to all on reach extreme basins that uniform states would miss.
        densities = np.clip(self.generator.uniform(-0.05, 1.05, (batch_count, 1, LANES)), 0, 1)
        batches = engine.sample_initial_states(batch_count, self.generator)
        batches[...] = pack_lanes(self.generator.random((batch_count, len(chain.bits), LANES)) < densities)
        round_time = 4.0 * len(chain.bits) if chain.update == "jump" else 4 / (chain.flip or chain.restart)
        self._advance_batches(engine, batches, round_time, relaxation_time)
        rounds: list[np.ndarray] = []
        required_rounds = 1
        while True:
            round_observations, cost = self._record_round(engine, batches, round_time, relaxation_time)
            rounds.append(round_observations)
            if len(rounds) < required_rounds:
                self.workers.report_progress("Sampling", len(rounds) / required_rounds)
                continue
            observations = np.concatenate(rounds)
            scores = compute_mixing_scores(observations)
            if scores.max() > 1:
                round_time *= 2 * len(rounds)
                if 2 * len(rounds) * cost > self.remaining_budget:
                    raise ConvergenceError(self._describe_mixing_failure(scores, round_time / 2))
                rounds, required_rounds = [], 1
                self.workers.report_progress("Mixing", 1 - self.remaining_budget / _DEFAULT_BUDGET)
                continue
            _, errors = estimate_ratios(
                count_set_bits(observations), np.full(batch_count * LANES, len(observations))
            )
            if errors.max() <= self.tolerance:
                return observations
            required_rounds = max(
                len(rounds) + 1, math.ceil(len(rounds) * (errors.max() / self.tolerance) ** 2)
            )

    def _estimate_relaxation_time(self, engine: Engine) -> float:
        """Estimate `SimulationSegment.relaxation_time` from an unperturbed pilot run.

        It is infinite, so that no gap is truncated, if perturbations are frequent, the pilot run does not
        converge between two of them, time counts jumps, or the engine can skip cycles exactly.
        """
        chain, mean_gap = self.chain, 1 / self.chain.perturbation_rate
        if (
            chain.update == "jump"
            or (isinstance(engine, SynchronousEngine) and engine.is_boolean)
            or mean_gap < 30
        ):
            return math.inf
        pilot_engine = create_engine(replace(chain, perturbation=Flip(0), initial=()))
        batches = pilot_engine.sample_initial_states(_PILOT_BATCH_COUNT, self.generator)
        time, drifting_nodes = self._run_until_converged(pilot_engine, batches, mean_gap)
        return math.inf if drifting_nodes else time / 4 if chain.is_synchronous else 1.5 * time

    def _record_round(
        self, engine: Engine, batches: np.ndarray, round_time: float, relaxation_time: float
    ) -> tuple[np.ndarray, float]:
        """Advance `batches` by `round_time`. Return their states at evenly spaced times, and the cost."""
        observations = np.empty((_OBSERVATIONS_PER_ROUND, *batches.shape), np.uint64)
        interval = round_time / _OBSERVATIONS_PER_ROUND
        cost = self._advance_batches(engine, batches, interval, relaxation_time, observations=observations)
        return observations, cost

    def _advance_batches(
        self,
        engine: Engine,
        batches: np.ndarray,
        duration: float,
        relaxation_time: float = math.inf,
        jitter: bool = False,
        observations: np.ndarray | None = None,
    ) -> float:
        """Advance `batches` by `duration`, or by that much before filling each row of `observations`.

        With `jitter`, durations are gamma variates with that mean. Charges and returns the cost.
        """
        chunk_size = -(-len(batches) // 16)
        max_events = max(4 * self.initial_budget / EVENT_COST / (LANES * len(batches)), 1e6)

        def run_chunk(task: tuple[int, np.random.Generator]) -> float:
            first_batch, generator = task
            chunk = slice(first_batch, first_batch + chunk_size)
            cost, lane_count = 0.0, LANES * len(batches[chunk])
            for row in range(1 if observations is None else len(observations)):
                durations = (
                    generator.gamma(16, duration / 16, lane_count)
                    if jitter
                    else np.full(lane_count, duration)
                )
                if engine.chain.update != "asynchronous":
                    # Random rounding to integers varies the parity, which avoids aliasing with a cycle.
                    durations = np.floor(np.minimum(durations, 2.0**52) + 2 * generator.random(lane_count))
                segment = SimulationSegment(durations, relaxation_time, max_events=max_events)
                cost += engine.advance_batches(batches[chunk], segment, generator, self.workers.signal)
                if observations is not None:
                    observations[row, chunk] = batches[chunk]
            return cost

        tasks = zip(range(0, len(batches), chunk_size), spawn_generators(self.generator), strict=False)
        total_cost = sum(self.workers.map(run_chunk, tasks))
        self.remaining_budget -= total_cost
        return total_cost

    def _list_failing_nodes(self, scores: np.ndarray) -> list[str]:
        """Return the nodes whose score exceeds 1, in descending order of score."""
        return [self.chain.bits[bit] for bit in np.argsort(-scores, kind="stable") if scores[bit] > 1]

    def _describe_mixing_failure(self, scores: np.ndarray, time: float) -> str:
        return (
            f"the trajectories did not mix in a time of {time:.2g} with {self.chain.perturbation}: the "
            f"values of {format_names(self._list_failing_nodes(scores), 5)} still depend on the initial "
            "state, because transitions between basins are too rare; raise perturbation or effort, fix those "
            "nodes, select other nodes only, or use perturbation 0 for the limit from an initial distribution"
        )
