"""Naive reference implementations on dense matrices. They share no code with the solvers."""

import functools
import itertools
from decimal import Decimal

import numpy as np
from scipy.sparse.csgraph import connected_components

import bnsim
from bnsim.rules.expression import Op


def evaluate_expression(expression, state):
    """Evaluate a Boolean expression. `state` maps each node to 0, 1 or an array of those."""
    if not isinstance(expression, Op):
        return state[expression] == 1 if isinstance(expression, str) else expression
    values = [1 * evaluate_expression(operand, state) for operand in expression.operands]
    return {
        "not": lambda: values[0] == 0,
        "and": lambda: sum(values) == len(values),
        "or": lambda: sum(values) > 0,
        "xor": lambda: sum(values) % 2 == 1,
        "implies": lambda: values[0] <= values[1],
        "iff": lambda: values[0] == values[1],
        "maj": lambda: sum(values) > len(values) / 2,
        "sumgt": lambda: sum(values) > expression.label,
        "sumlt": lambda: sum(values) < expression.label,
    }[expression.operator]()


def list_states(network):
    """List all states in index order, as dicts that include the fixed nodes."""
    levels = itertools.product((0, 1), repeat=len(network.free))
    return [dict(zip(network.free, values, strict=True), **network.fixed) for values in levels]


@functools.lru_cache(4)
def tabulate_node_rates(network, synchronous=False):
    """Return the up and down rates, with shape (states, free nodes, 2)."""
    terms = [network.build_terms(node, synchronous) for node in network.free]
    table = np.zeros((1 << len(terms), len(terms), 2))
    for row, state in zip(table, list_states(network), strict=True):
        for cell, node_terms in zip(row, terms, strict=True):
            for term in node_terms:
                cell += term.if_true if evaluate_expression(term.condition, state) else term.if_false
    return table


def build_transition_matrix(network, update, perturbation):
    """Build the matrix of transition probabilities or rates that docs/dynamics.md defines."""
    n = len(network.free)
    size = 1 << n
    p, r = (0, perturbation.r) if isinstance(perturbation, bnsim.Restart) else (perturbation, 0)
    table = tabulate_node_rates(network, update == "synchronous")
    if update == "synchronous":
        rules = np.array([functools.reduce(np.kron, row[:, ::-1], np.ones(1)) for row in table])
        flips = functools.reduce(np.kron, [[[1 - p, p], [p, 1 - p]]] * n, np.ones((1, 1)))
        np.fill_diagonal(flips, 0)
        return (1 - r) * (1 - p) ** n * rules + flips + r / size
    matrix = np.full((size, size), r / size)
    for state, node in itertools.product(range(size), range(n)):
        bit = n - 1 - node
        matrix[state, state ^ 1 << bit] += p + table[state, node, state >> bit & 1]
    if update == "jump":
        totals = matrix.sum(axis=1)
        return (matrix + np.diag(totals == 0)) / np.where(totals, totals, 1)[:, None]
    return matrix


def solve_gth(matrix):
    """Compute the stationary distribution of an irreducible chain by Grassmann-Taksar-Heyman elimination."""
    a = np.array(matrix, float)
    for k in range(len(a) - 1, 0, -1):
        a[:k, k] /= a[k, :k].sum()
        a[:k, :k] += np.outer(a[:k, k], a[k, :k])
    distribution = np.ones(len(a))
    for k in range(1, len(a)):
        distribution[k] = distribution[:k] @ a[:k, k]
    return distribution / distribution.sum()


def find_recurrent_classes(matrix):
    count, labels = connected_components(matrix > 0, connection="strong")
    classes = [labels == label for label in range(count)]
    return [np.flatnonzero(in_class) for in_class in classes if not matrix[in_class][:, ~in_class].any()]


def eliminate_transient_states(matrix, initial, transient):
    """Return the distribution at the first exit from the `transient` states, and the mean exit time."""
    a, distribution = np.array(matrix, float), np.array(initial, float)
    time_weights, mean_time = np.ones(len(matrix)), 0.0
    for k in transient:
        a[k, k] = 0
        exit_probabilities, holding_time = a[k] / a[k].sum(), time_weights[k] / a[k].sum()
        mean_time += distribution[k] * holding_time
        distribution += distribution[k] * exit_probabilities
        time_weights += a[:, k] * holding_time
        a += np.outer(a[:, k], exit_probabilities)
        distribution[k] = a[:, k] = a[k] = 0
    return distribution, mean_time


def compute_limit(matrix, initial=None):
    """Compute the time-averaged limiting distribution of any chain."""
    initial = np.full(len(matrix), 1 / len(matrix)) if initial is None else initial
    classes = find_recurrent_classes(matrix)
    distribution, _ = eliminate_transient_states(
        matrix, initial, np.setdiff1d(np.arange(len(matrix)), np.concatenate(classes))
    )
    for members in classes:
        distribution[members] = distribution[members].sum() * solve_gth(matrix[np.ix_(members, members)])
    return distribution


def compute_decimal_occupancy(matrix, initial, killing_rate):
    """Compute the time in each state until killing, in decimal arithmetic, which does not underflow."""
    size = len(matrix)
    a = np.full((size + 1, size + 1), Decimal(0))
    a[0, 1:], a[1:, 0] = list(map(Decimal, initial)), killing_rate
    a[1:, 1:] = [list(map(Decimal, row)) for row in matrix]
    for k in range(size, 0, -1):
        a[:k, k] /= a[k, :k].sum()
        a[:k, :k] += np.outer(a[:k, k], a[k, :k])
    times = np.full(size + 1, Decimal(1))
    for k in range(1, size + 1):
        times[k] = times[:k] @ a[:k, k]
    return times[1:]


def compute_decimal_limit(matrix, initial):
    killing_rate = Decimal("1e-20000")
    return (compute_decimal_occupancy(matrix, initial, killing_rate) * killing_rate).astype(float)


def build_initial_distribution(network, initial):
    marginals = [(initial or {}).get(node, 0.5) for node in network.free]
    return functools.reduce(np.kron, [[1 - p, p] for p in marginals], np.ones(1))


def compute_steady_state(network, perturbation, update="synchronous", initial=None):
    return compute_limit(
        build_transition_matrix(network, update, perturbation), build_initial_distribution(network, initial)
    )


def tabulate_transitions(network):
    """Map each (state, node) to the node's switching rate, independently of the node order."""
    return {
        (frozenset(state.items()), node): round(rates[state[node]], 12)
        for state, row in zip(list_states(network), tabulate_node_rates.__wrapped__(network), strict=True)
        for node, rates in zip(network.free, row, strict=True)
    }
