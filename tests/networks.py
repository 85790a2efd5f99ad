"""Test networks: random ones, and ones that are ill-conditioned or reducible."""

import itertools

import numpy as np

from bnsim import Network


def draw_rule(generator, names, max_regulators=3):
    """Draw a random Boolean function of up to `max_regulators` of `names`, in disjunctive normal form."""
    regulators = generator.choice(
        names, min(len(names), generator.integers(1, max_regulators + 1)), replace=False
    )
    cells = [
        cell for cell in itertools.product(("!", ""), repeat=len(regulators)) if generator.random() < 0.5
    ]
    return " | ".join(" & ".join(map(str.__add__, cell, regulators, strict=True)) for cell in cells) or "0"


def build_boolean_network(size, seed, inputs=0):
    generator, names = np.random.default_rng(seed), [f"x{i}" for i in range(size)]
    return Network.from_rules(
        {name: name if index < inputs else draw_rule(generator, names) for index, name in enumerate(names)}
    )


def build_probabilistic_network(size, seed, inputs=0):
    """Build a network in which about half of the nodes have several rules, some with tiny weights."""
    generator, network = np.random.default_rng([seed, 1]), build_boolean_network(size, seed, inputs)
    rules = {}
    for node in network.nodes[inputs:]:
        if generator.random() < 0.5:
            weights = generator.choice([1, 1, 0.3, 0.01, 1e-6], generator.integers(2, 4))
            rules[node] = [
                (draw_rule(generator, network.nodes), weight) for weight in weights / weights.sum()
            ]
    return network.with_rules(rules)


def build_pathway_network(size, seed, inputs=0):
    """Build a network from random statements, with typical and extreme values in the open cells."""
    generator, names = np.random.default_rng(seed), [f"x{i}" for i in range(size)]
    lines = [f"nodes: {', '.join(names)}"]
    for target in names[inputs:]:
        regulators = generator.choice(names, min(size, 2), replace=False)
        for _ in range(4):
            selected_regulators = regulators[generator.random(len(regulators)) < 0.7]
            condition = ", ".join(f"{name} = {generator.integers(2)}" for name in selected_regulators)
            lines.append(f"{condition} => {target} = {generator.integers(2)}")
    network = Network.from_pathways("\n".join(lines))
    values = [0, 0.5, 1] if seed % 2 else [0, 0.1, 0.5, 0.999, 1]
    return network.with_parameters(generator.choice(values, len(network.parameters)))


def build_switch_rules(prefix, size, threshold):
    """Build a bistable switch: each node becomes 1 if more than `threshold` of the `size` nodes are 1."""
    names = [f"{prefix}{i}" for i in range(size)]
    return dict.fromkeys(names, f"sumgt({', '.join(names)}, {threshold})")


HARD_NETWORKS = {
    "asymmetric switch": Network.from_rules(build_switch_rules("a", 8, 4)),
    "three switches": Network.from_rules(
        build_switch_rules("a", 3, 1) | build_switch_rules("b", 3, 1) | build_switch_rules("c", 4, 1)
    ),
    "switch under inputs": Network.from_rules(
        {"u": "u", "v": "v", "w": "w", "z": "z & u | v & a0"}
        | build_switch_rules("a", 6, 2)
        | {"a5": "a0 & a1 & a2 | u & a3 & a4"}
    ),
    "only inputs": Network.from_rules({f"x{i}": f"x{i}" for i in range(9)}),
    "hundreds of attractors": build_boolean_network(10, seed=5, inputs=8),
    "latches": Network.from_rules(
        {"x0": "x0"} | {f"x{i}": f"x{i} {'&|'[i % 2]} x{i - 1}" for i in range(1, 10)}
    ),
    "long cycles": Network.from_rules({"x0": "x4 ^ x8"} | {f"x{i}": f"x{i - 1}" for i in range(1, 9)}),
    "oscillator and switch": Network.from_rules(
        {"p": "!r", "q": "p", "r": "q & a0"} | build_switch_rules("a", 6, 2) | {"a5": "a1 & a2 & (a3 | p)"}
    ),
}
