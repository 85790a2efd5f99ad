"""The definition of a screen: its options, its tasks, and the hash that identifies it in a checkpoint."""

import itertools
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from bnsim.dynamics.chain import Chain, build_chain
from bnsim.dynamics.exact.limits import MAX_NODES, estimate_memory
from bnsim.dynamics.options import (
    DynamicsOptions,
    SolverOptions,
)
from bnsim.dynamics.sampling.long_run import compute_sample_count
from bnsim.dynamics.solvers import (
    TIME_COURSE_SOLVERS,
    TimeCourseProblem,
    compute_steady_states,
    solve_problem,
)
from bnsim.dynamics.time_course import TimeCourse
from bnsim.dynamics.time_grid import build_time_grid
from bnsim.network.network import Network
from bnsim.rules.expression import Expression, Op, list_node_names
from bnsim.rules.rates import RateRule
from bnsim.rules.types import LogicRule, PartialRule, Rule, TableRule, WeightedRule
from bnsim.utils.errors import ModelError
from bnsim.utils.parallel import Workers
from bnsim.workflows.protocols.checkpoint import hash_json
from bnsim.workflows.protocols.mutants import FixedValues, format_label

_MEMBERS_PER_TASK = 32
"""Part of the checkpoint format, as is the order of the tasks: records are keyed by task index."""

_MAX_PROJECTED_NODES = 16
"""Readouts of more nodes are evaluated on the full distribution, not on a projection."""

type TaskResult = list[list[list[float]]]
"""For each member of the uncertainty class, the readouts' probabilities and then their standard errors."""


@dataclass(frozen=True)
class ScreenOptions:
    """The options of every mutant. `readouts` are keyed by text; `until` is infinite for the long run."""

    network: Network
    dynamics: DynamicsOptions
    readouts: dict[str, Expression]
    until: float
    solver: SolverOptions

    @property
    def is_long_run(self) -> bool:
        return self.until == math.inf

    @cached_property
    def end_time(self) -> float:
        """A finite `until`, rounded down to a step where `simulate` does so."""
        grid = build_time_grid(self.build_full_chain(), self.until, None)
        return float(grid.end) * grid.unit

    @cached_property
    def observed_nodes(self) -> tuple[str, ...]:
        return list_node_names(*self.readouts.values())

    def build_observed_chain(self, network: Network) -> Chain:
        """Build the chain of the nodes of `network` that are upstream of the readouts."""
        return build_chain(network, self.dynamics, self.observed_nodes)

    def build_full_chain(self) -> Chain:
        """Build the chain of all free nodes of the wild type."""
        return build_chain(self.network, self.dynamics)


@dataclass(frozen=True)
class ScreenTask:
    """One mutant in one condition, for some members of the uncertainty class. It is a `runner.Task`."""

    options: ScreenOptions
    fixed_values: FixedValues
    members: list[dict[str, float]]

    @property
    def label(self) -> str:
        return format_label(self.fixed_values)

    def run(self, thread_count: int) -> TaskResult:
        options = self.options
        mutant = options.network.fix(self.fixed_values)
        chains = [options.build_observed_chain(mutant.with_parameters(member)) for member in self.members]
        if options.is_long_run:
            return self._solve_long_run(chains, thread_count)
        return [self._solve_final_time(chain, thread_count) for chain in chains]

    def is_valid_result(self, result: Any) -> bool:
        return _has_probabilities(result, len(self.members), 2, len(self.options.readouts))

    def _solve_long_run(self, chains: list[Chain], thread_count: int) -> TaskResult:
        options, readouts = self.options, self.options.readouts
        nodes = options.observed_nodes if len(options.observed_nodes) <= _MAX_PROJECTED_NODES else None
        with Workers(thread_count) as workers:
            distributions = compute_steady_states(chains, nodes, options.solver, workers)
        return [
            [list(map(distribution.probability, readouts)), list(map(distribution.standard_error, readouts))]
            for distribution in distributions
        ]

    def _solve_final_time(self, chain: Chain, thread_count: int) -> list[list[float]]:
        options, solver = self.options, self.options.solver
        grid = build_time_grid(chain, options.until, options.end_time or None)
        trajectory_count = compute_sample_count(solver.tolerance)
        problem = TimeCourseProblem(chain, grid, (), options.readouts, trajectory_count, solver.random_state)
        with Workers(thread_count) as workers:
            solution = solve_problem(TIME_COURSE_SOLVERS, problem, solver.method, workers)
        course = TimeCourse(problem, solution, problem.columns)
        return [table.iloc[-1].tolist() for table in (course.marginals(), course.standard_errors())]


@dataclass(frozen=True)
class ScreenJob:
    """A screen, as a `runner.Job`.

    Attributes
    ----------
    rows
        The condition and the mutant of each row of the table.
    members
        The parameter values of each member of the uncertainty class; one empty mapping if there is no class.
    started_in_version_1
        Whether the screen continues a version 1 checkpoint, whose finite horizons were always sampled.
    """

    options: ScreenOptions
    rows: list[tuple[FixedValues, FixedValues]]
    members: list[dict[str, float]]
    started_in_version_1: bool = False

    @cached_property
    def tasks(self) -> list[ScreenTask]:
        chunks = list(map(list, itertools.batched(self.members, _MEMBERS_PER_TASK, strict=False)))
        return [
            ScreenTask(self.options, condition | mutant, chunk)
            for (condition, mutant), chunk in itertools.product(self.rows, chunks)
        ]

    def estimate_task_memory(self) -> int:
        """Return the bytes of the wild type's exact solution, or 0 if it is sampled or small."""
        options, method = self.options, self.options.solver.method
        chain = options.build_observed_chain(options.network)
        # At a finite horizon, "auto" samples every chain that is large enough for its memory to matter.
        may_be_exact = method == "exact" or (method == "auto" and options.is_long_run)
        return estimate_memory(chain) if may_be_exact and len(chain.nodes) <= MAX_NODES else 0

    def compute_hash(self) -> str:
        """Hash everything that determines the results. `effort` only limits the work, so it is omitted."""
        options, network, chain = self.options, self.options.network, self.options.build_full_chain()
        return hash_json(
            {
                "rules": [[node, _encode_rule(rule)] for node, rule in network.rules.items()],
                "fixed": dict(network.fixed),
                "parameters": {name: parameter.value for name, parameter in network.parameters.items()},
                "time_step": network.defaults.time_step,
                "readouts": list(options.readouts),
                "update": chain.update,
                "flip": chain.flip,
                "restart": chain.restart,
                "initial": [
                    {"nodes": joint.nodes, "states": joint.states, "probabilities": joint.probabilities}
                    for joint in chain.initial
                ],
                "until": None if options.is_long_run else float(options.until),
                "method": options.solver.method,
                "tolerance": float(options.solver.tolerance),
                "seed": options.solver.random_state,
                "rows": self.rows,
                "members": self.members,
                "started_in_version_1": self.started_in_version_1,
            }
        )


def _has_probabilities(value: Any, *shape: int) -> bool:
    """Test whether `value` is nested lists of this shape, of numbers in [0, 1] up to round-off."""
    if not shape:
        return type(value) in (int, float) and -1e-9 <= value <= 1 + 1e-9
    return (
        isinstance(value, list)
        and len(value) == shape[0]
        and all(_has_probabilities(item, *shape[1:]) for item in value)
    )


def _encode_rule(rule: Rule) -> dict[str, Any]:
    match rule:
        case LogicRule():
            return {"logic": _encode_expression(rule.expression)}
        case WeightedRule():
            return {"choices": [[_encode_rule(choice), weight] for choice, weight in rule.choices]}
        case TableRule():
            return {
                "on": _encode_expression(rule.on),
                "off": _encode_expression(rule.off),
                "cells": [[_encode_expression(condition), name] for condition, name in rule.cells],
            }
        case PartialRule():
            return {"unknown": _encode_expression(rule.expression)}
        case RateRule():
            return {"rates": {name: _encode_expression(formula) for name, formula in rule.formulas}}
    raise ModelError(f"a checkpoint cannot identify a rule of type {type(rule).__name__}")


def _encode_expression(expression: Expression) -> Any:
    if isinstance(expression, Op):
        return [expression.operator, expression.label, *map(_encode_expression, expression.operands)]
    return expression
