"""Resuming the version 1 checkpoints of bnsim 0.1.0.

Their job hash covers the `repr()` of that release's objects. The class names, field names and phrases in the
string literals below are therefore part of the format: never rename or reword them.
"""

import hashlib
from collections.abc import Mapping
from dataclasses import replace

from bnsim.dynamics.chain import Chain
from bnsim.dynamics.exact.limits import MAX_NODES
from bnsim.dynamics.options import Restart
from bnsim.rules.expression import Op
from bnsim.rules.model_defaults import JointDistribution
from bnsim.rules.rates import RateRule
from bnsim.rules.types import LogicRule, Parameter, PartialRule, TableRule, WeightedRule
from bnsim.workflows.protocols.screen_job import ScreenJob, TaskResult


def compute_v1_hash(job: ScreenJob) -> str:
    """Return the job hash that bnsim 0.1.0 wrote for `job`."""
    options, network, chain = job.options, job.options.network, job.options.build_full_chain()
    model = _format_value((network.rules, network.fixed, network.parameters, network.defaults.time_step))
    perturbation = (
        f"Restart(r={chain.restart!r})"
        if isinstance(chain.perturbation, Restart)
        else f"Flip(p={chain.flip!r})"
    )
    until = None if options.is_long_run else options.until
    solver = options.solver
    text = (
        f"[{model}, "
        f"({tuple(options.readouts)!r}, {_describe_chain(chain)!r}, {perturbation}, "
        f"{_format_value(chain.initial)}, {until!r}), "
        f"Method(name={solver.method!r}, tolerance={solver.tolerance!r}, effort=1, "
        f"random_state={solver.random_state!r}), "
        f"{[job.rows, job.members]!r}]"
    )
    return hashlib.sha256(text.encode()).hexdigest()


def convert_v1_job(job: ScreenJob) -> ScreenJob:
    """Return the job that continues a version 1 checkpoint of `job` with the method of its records."""
    if job.options.is_long_run:
        return job
    options = replace(job.options, solver=replace(job.options.solver, method="sampled"))
    return replace(job, options=options, started_in_version_1=True)


def drop_zero_standard_errors(job: ScreenJob, results: dict[int, TaskResult]) -> dict[int, TaskResult]:
    """Omit the results in which bnsim 0.1.0 may have given a sampled estimate a standard error of 0."""
    options = job.options
    is_sampled = (
        options.solver.method == "sampled"
        or len(options.build_observed_chain(options.network).nodes) > MAX_NODES
        or any(any(errors) for result in results.values() for _, errors in result)
    )
    if not is_sampled:
        return results
    return {index: result for index, result in results.items() if all(all(errors) for _, errors in result)}


def _describe_chain(chain: Chain) -> str:
    if chain.restart:
        perturbation = f"restarts with r = {chain.restart:g}"
    else:
        perturbation = f"flips with p = {chain.flip:g}" if chain.flip else "no perturbation"
    text = f"{chain.update} update, {perturbation}"
    if not chain.is_perturbed:
        return text + (", from the given initial law" if chain.initial else ", from a uniform start")
    if not (inputs := chain.network.inputs):
        return text
    remainder = f" and {len(inputs) - 4} more" if len(inputs) > 4 else ""
    return f"{text}, which also reach the inputs ({', '.join(inputs[:4])}{remainder})"


def _format_value(value: object) -> str:
    match value:
        case Op():
            template = "Op(operator={}, operands={}, label={})"
            return _fill_template(template, value.operator, value.operands, value.label)
        case LogicRule():
            return _fill_template("Logic(expression={}, text={})", value.expression, value.text)
        case WeightedRule():
            return _fill_template("Mixture(choices={})", value.choices)
        case TableRule():
            return _fill_template("Table(on={}, off={}, cells={})", value.on, value.off, value.cells)
        case PartialRule():
            return _fill_template("Unknown(expression={})", value.expression)
        case RateRule():
            return _fill_template("Rates(node={}, formulas={})", value.node, value.formulas)
        case Parameter():
            template = "Parameter(name={}, node={}, cause={}, value={}, is_open_cell={})"
            fields = value.name, value.node, value.cause, value.value, value.is_open_cell
            return _fill_template(template, *fields)
        case JointDistribution():
            template = "JointLaw(nodes={}, states={}, probabilities={})"
            return _fill_template(template, value.nodes, value.states, value.probabilities)
        case tuple():
            return f"({', '.join(map(_format_value, value))}{',' if len(value) == 1 else ''})"
        case Mapping():
            return "{" + ", ".join(f"{key!r}: {_format_value(item)}" for key, item in value.items()) + "}"
    return repr(value)


def _fill_template(template: str, *values: object) -> str:
    return template.format(*map(_format_value, values))
