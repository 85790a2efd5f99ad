"""The mean of the "logic" Dirichlet prior: the steady state of Boolean networks with the pathway's edges.

A pathway does not specify how a gene combines its regulators, so four interpretations are averaged. These
and the constants were tuned on random networks with a knock-out.
"""

from collections.abc import Iterator

import numpy as np

from bnsim.dynamics.steady_state import steady_state
from bnsim.network.network import Network
from bnsim.priors.constraints import Constraints
from bnsim.rules.expression import Expression, Op, build_conjunction, build_disjunction, negate_expression
from bnsim.rules.types import LogicRule

DEFAULT_CONCENTRATION = 16.0
_FLIPS_PER_STEP = 0.5
"""The expected number of flips in a step, over the whole network."""
_UNIFORM_WEIGHT = 0.02
"""The weight of the uniform distribution in the prior mean."""


def compute_prior_mean(constraints: Constraints) -> np.ndarray:
    """Return the probability of each of the 2 ** gene_count states."""
    genes = [f"g{gene}" for gene in range(constraints.gene_count)]
    fixed_values = {genes[gene]: value for gene, value in constraints.fixed_values.items()}
    rules_by_gene = [_iterate_candidate_rules(constraints, gene) for gene in range(constraints.gene_count)]
    networks = (
        Network(dict(zip(genes, map(LogicRule, rules), strict=True)), fixed_values)
        for rules in zip(*rules_by_gene, strict=True)
    )
    flip_probability = _FLIPS_PER_STEP / max(len(genes), 2)
    distributions = [
        steady_state(network, flip_probability, method="exact", nodes=genes).probabilities
        for network in networks
    ]
    return (1 - _UNIFORM_WEIGHT) * np.mean(distributions, axis=0) + _UNIFORM_WEIGHT / len(distributions[0])


def _iterate_candidate_rules(constraints: Constraints, gene: int) -> Iterator[Expression]:
    """Yield the gene's rule under each interpretation: dominant repression, majority, AND and OR."""
    incoming = [segment for segment in constraints.segments if segment.target == gene and segment.sign]
    signed_conditions = [
        (build_conjunction([f"g{s.source}", *(negate_expression(f"g{k}") for k in s.unless)]), s.sign)
        for s in incoming
    ]
    if gene in constraints.intervention_effects and not any(
        segment.source in constraints.fixed_values for segment in incoming
    ):
        # An unmeasured fixed regulator is a constant input.
        signed_conditions.append((True, int(np.sign(constraints.intervention_effects[gene]))))
    activators = [condition for condition, sign in signed_conditions if sign > 0]
    negated_repressors = [negate_expression(condition) for condition, sign in signed_conditions if sign < 0]
    if not (operands := activators + negated_repressors):
        yield from [f"g{gene}"] * 4
        return
    yield build_conjunction([build_disjunction(activators or [True]), *negated_repressors])
    yield Op("maj", (*operands, *[f"g{gene}"] * (len(operands) % 2 == 0)))
    yield build_conjunction(operands)
    yield build_disjunction(operands)
