"""The immutable `Network`."""

import math
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Real
from typing import Any, Self

lazy import networkx as nx
lazy import pandas as pd
lazy from matplotlib.axes import Axes

from bnsim.network.arguments import convert_rules, parse_fixed_values, validate_new_node_name
from bnsim.rules import pathways
from bnsim.rules.model_defaults import ModelDefaults
from bnsim.rules.rates import replace_logic
from bnsim.rules.signs import compute_regulator_signs, list_signed_edges
from bnsim.rules.types import LogicRule, Parameter, PartialRule, Regulation, Rule, Term
from bnsim.utils.errors import ModelError, SourceLocation, format_names, require_valid_names
from bnsim.utils.files import PathLike
from bnsim.utils.tables import render_html_table
from bnsim.utils.validation import validate_node_names, validate_probability
lazy from bnsim.formats.writing import write_network
lazy from bnsim.network.drawing import draw_graph


@dataclass(frozen=True, repr=False)
class Network:
    """An immutable Boolean network: named binary nodes, and the rules that update them.

    Build one with `from_rules`, `from_pathways`, `from_graph`, `bnsim.read` or `bnsim.load`.

    Attributes
    ----------
    rules : mapping of str to Rule
        Each node's rule, in node order. A regulator without a rule is appended as an input, whose rule is
        its own name.
    fixed : mapping of str to int
        The fixed nodes and their values.
    parameters : mapping of str to Parameter
        The open cells and rate constants by name, each with its `node`, `cause` and `value`.
    defaults : ModelDefaults
        The simulation settings that the model's file specifies.
    regulations : mapping of (str, str) to Regulation
        The declared constraints on each (regulator, target) pair whose target has an unknown function.

    Examples
    --------
    >>> from bnsim import Network
    >>> Network.from_rules({"A": "!B", "B": "A & C"}).fix("A=1")
    <Network: 3 nodes; inputs: C; fixed: A=1>
    """

    rules: Mapping[str, Rule]
    fixed: Mapping[str, int] = field(default_factory=dict)
    parameters: Mapping[str, Parameter] = field(default_factory=dict)
    defaults: ModelDefaults = field(default_factory=ModelDefaults)
    regulations: Mapping[tuple[str, str], Regulation] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not self.rules:
            raise ModelError("the network has no nodes")
        regulators = (name for rule in self.rules.values() for name in rule.regulators)
        if inputs := {name: LogicRule(name) for name in regulators if name not in self.rules}:
            _warn_of_case_mismatches(inputs, self.rules)
        object.__setattr__(self, "rules", frozendict({**self.rules, **inputs}))
        for name in ("fixed", "parameters", "regulations"):
            object.__setattr__(self, name, frozendict(getattr(self, name)))

    @classmethod
    def from_rules(cls, rules: Mapping[str, object]) -> Self:
        """Build a network from each node's rule.

        Parameters
        ----------
        rules : mapping of str to rule
            A rule is text such as "A & !B", 0 or 1, any object whose `str` is such text, or a list of
            (rule, probability) pairs. A name without a rule is an input, and comes after the other nodes.

        Returns
        -------
        Network

        Raises
        ------
        ModelError
            If `rules` is empty, a name or rule is invalid, or a node's probabilities do not sum to 1.

        Examples
        --------
        >>> from bnsim import Network
        >>> network = Network.from_rules({"A": "!B", "B": [("A & C", 0.9), ("B", 0.1)]})
        >>> network.nodes, network.inputs
        (('A', 'B', 'C'), ('C',))
        """
        if not hasattr(rules, "items"):
            raise ModelError(f"rules must map node names to rules, not be a {type(rules).__name__}")
        return cls(convert_rules(rules))

    @classmethod
    def from_pathways(cls, text: str, source: str = "pathways") -> Self:
        """Build a network from pathway statements.

        In each cell of a target's truth table, the applicable statement with the most conditions determines
        the next value. A cell with conflicting statements, or with none, becomes one of `parameters`.

        Parameters
        ----------
        text : str
            Statements such as "RIP = 1, A20 = 1 => NEMO = 0", separated by newlines or semicolons. An
            optional "nodes:" line declares the nodes and their order.
        source : str, default="pathways"
            The name of the text in error messages.

        Returns
        -------
        Network

        Raises
        ------
        ModelError
            If the text is empty or malformed, or a target has too many regulators or open cells.

        Examples
        --------
        >>> from bnsim import Network
        >>> Network.from_pathways("A = 1 => B = 0").parameters["theta1"].cause
        'silence at A = 0: no statement applies'
        """
        nodes, statements = pathways.parse_statements(text, source)
        if not nodes and not statements:
            raise SourceLocation(source).build_error("there are no statements")
        return cls._from_statements(statements, nodes)

    @classmethod
    def from_graph(cls, graph: nx.DiGraph, source: str = "graph") -> Self:
        """Build a network from signed edges, each of which is a pathway statement.

        An edge states the target's next value when its source is 1. As in `from_pathways`, the cells in
        which the active regulators conflict, or in which none is active, are open.

        Parameters
        ----------
        graph : networkx.DiGraph
            Each edge has a `sign`: +1 sets the target to 1, -1 sets it to 0, and 0 states both. A node may
            have the attribute `fixed`, 0 or 1.
        source : str, default="graph"
            The name of the graph in error messages.

        Returns
        -------
        Network

        Raises
        ------
        ModelError
            If the graph is undirected or empty, a name or sign is invalid, or a target has too many
            regulators or open cells.
        """
        statements = [
            pathways.Statement(
                {regulator: 1}, target, value, SourceLocation(source, graph[regulator][target].get("line"))
            )
            for regulator, target, sign in list_signed_edges(graph)
            for value in {1: [1], -1: [0], 0: [0, 1]}[sign]
        ]
        fixed = {node: value for node, value in graph.nodes(data="fixed") if value is not None}
        return cls._from_statements(statements, map(validate_new_node_name, graph)).fix(fixed)

    @classmethod
    def _from_statements(cls, statements: Sequence[pathways.Statement], nodes: Iterable[str]) -> Self:
        rules, parameters = pathways.resolve_statements(statements)
        ordered_nodes = [*nodes, *rules, *(name for statement in statements for name in statement.condition)]
        return cls(
            {name: rules.get(name, LogicRule(name)) for name in ordered_nodes},
            {},
            {parameter.name: parameter for parameter in parameters},
        )

    @cached_property
    def nodes(self) -> tuple[str, ...]:
        """The names of all nodes, in order."""
        return tuple(self.rules)

    @cached_property
    def free(self) -> tuple[str, ...]:
        """The nodes that are not fixed."""
        return tuple(node for node in self.rules if node not in self.fixed)

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        """The free nodes whose rule only retains their value."""
        return tuple(node for node in self.free if self.rules[node].is_identity(node, self._parameter_values))

    @cached_property
    def _parameter_values(self) -> dict[str, float]:
        return {
            name: parameter.value
            for name, parameter in self.parameters.items()
            if parameter.value is not None
        }

    @property
    def open_cells(self) -> tuple[str, ...]:
        """The names of the parameters that are probabilities θ, as opposed to rate constants."""
        return tuple(name for name, parameter in self.parameters.items() if parameter.is_open_cell)

    def fix(self, values: Mapping[str, int] | str) -> Self:
        """Fix nodes at 0 or 1. A fixed node is never updated or perturbed.

        Parameters
        ----------
        values : mapping of str to int, or str
            The nodes and their values, as in {"p53": 0, "RB": 1} or "p53=0,RB=1".

        Returns
        -------
        Network
            A copy in which these nodes, and those already in `fixed`, are fixed.

        Raises
        ------
        ModelError
            If a node is unknown, or a value is not 0 or 1.

        Examples
        --------
        >>> from bnsim import Network
        >>> Network.from_rules({"A": "!B", "B": "A"}).fix({"A": 0}).free
        ('B',)
        """
        fixed_values = parse_fixed_values(values)
        require_valid_names(fixed_values, self.rules)
        return replace(self, fixed={**self.fixed, **fixed_values})

    def with_rules(self, rules: Mapping[str, object], *, keep_rates: bool = True) -> Self:
        """Replace the rules of some nodes. They become free, so even a constant rule is perturbed.

        Parameters
        ----------
        rules : mapping of str to rule
            The new rule of each node, in any form that `from_rules` accepts.
        keep_rates : bool, default=True
            If true, the new rule of a MaBoSS node replaces only its `logic`, and its rates still apply.
            If false, the node switches at rate 1.

        Returns
        -------
        Network
            A copy with the new rules, and without the parameters that no rule references any longer.

        Raises
        ------
        ModelError
            If a rule is invalid or names an unknown node, or if a node's rates cannot be retained.

        Examples
        --------
        >>> from bnsim import Network
        >>> Network.from_rules({"A": "!B", "B": "A"}).with_rules({"B": "A | B"}).to_rules()
        {'A': '!B', 'B': 'A | B'}
        """
        require_valid_names(rules, self.rules)
        new_rules = convert_rules(rules)
        require_valid_names((name for rule in new_rules.values() for name in rule.regulators), self.rules)
        if keep_rates:
            new_rules = {node: replace_logic(self.rules[node], rule) for node, rule in new_rules.items()}
        all_rules = {**self.rules, **new_rules}
        first_nodes = {name: node for node, rule in reversed(all_rules.items()) for name in rule.parameters}
        require_valid_names(first_nodes, self.parameters, "parameter")
        unused_values = {
            name: value
            for name, value in self._parameter_values.items()
            if name not in first_nodes and not self.parameters[name].is_open_cell
        }
        return replace(
            self,
            rules=all_rules,
            fixed={node: value for node, value in self.fixed.items() if node not in new_rules},
            parameters={
                name: replace(parameter, node=first_nodes[name])
                for name, parameter in self.parameters.items()
                if name in first_nodes
            },
            defaults=self.defaults.add_unused_parameters(unused_values),
            regulations={
                pair: regulation for pair, regulation in self.regulations.items() if pair[1] not in new_rules
            },
        )

    def with_parameters(self, values: Mapping[str, float] | Iterable[float]) -> Self:
        """Set the values of parameters.

        Parameters
        ----------
        values : mapping of str to float, or iterable of float
            The values of some parameters by name, or of all parameters in the order of `parameters`.

        Returns
        -------
        Network
            A copy with the new values.

        Raises
        ------
        ModelError
            If a name is unknown, the number of values is incorrect, an open cell's value is not in [0, 1],
            or a rate constant is not finite.

        Examples
        --------
        >>> from bnsim import Network
        >>> Network.from_pathways("A = 1 => B = 0").with_parameters([0.1]).parameters["theta1"].value
        0.1
        """
        if hasattr(values, "items"):
            values_by_name = dict(values.items())
        elif len(numbers := list(values)) == len(self.parameters):
            values_by_name = dict(zip(self.parameters, numbers, strict=True))
        else:
            names = format_names(self.parameters)
            raise ModelError(f"expected {len(self.parameters)} values ({names}), not {len(numbers)}")
        require_valid_names(values_by_name, self.parameters, "parameter")
        parameters = dict(self.parameters)
        for name, value in values_by_name.items():
            if parameters[name].is_open_cell:
                validate_probability(value, name)
            elif not isinstance(value, Real) or not math.isfinite(value):
                raise ModelError(f"{name} must be a finite number, not {value!r}")
            parameters[name] = replace(parameters[name], value=float(value))
        return replace(self, parameters=parameters)

    def build_terms(self, node: str, synchronous: bool = False) -> list[Term]:
        """Build a node's rule at the current parameter values, in the form that the solvers read.

        Parameters
        ----------
        node : str
            The name of the node.
        synchronous : bool, default=False
            If true, the terms are next-value probabilities instead of transition rates.

        Returns
        -------
        list of Term
            The summands of the node's up and down rates.

        Raises
        ------
        ModelError
            If a parameter of the rule has no value, or a rate is negative or not finite.
        """
        rule = self.rules[node]
        if unset_parameters := [name for name in rule.parameters if name not in self._parameter_values]:
            hint = ", or use UncertaintyClass.from_network" if isinstance(rule, PartialRule) else ""
            raise ModelError(
                f"the rule for {node} needs values for {format_names(unset_parameters, 4)}; "
                f"set them with with_parameters (--set in the shell){hint}"
            )
        return (
            rule.build_synchronous_terms(self._parameter_values)
            if synchronous
            else rule.build_terms(self._parameter_values)
        )

    def upstream(self, nodes: str | Iterable[str]) -> tuple[str, ...]:
        """Find the free nodes that can influence some nodes.

        Parameters
        ----------
        nodes : str or iterable of str
            The target nodes.

        Returns
        -------
        tuple of str
            The free targets and their ancestors along paths of free nodes, in node order.

        Raises
        ------
        ModelError
            If a node is unknown.

        Examples
        --------
        >>> from bnsim import Network
        >>> Network.from_rules({"A": "B", "B": "C", "D": "A"}).fix("C=1").upstream("A")
        ('A', 'B')
        """
        frontier = [node for node in validate_node_names(nodes, self.rules) if node not in self.fixed]
        ancestors = set(frontier)
        while frontier:
            new_ancestors = set(self.rules[frontier.pop()].regulators).difference(ancestors, self.fixed)
            ancestors |= new_ancestors
            frontier += new_ancestors
        return tuple(node for node in self.rules if node in ancestors)

    def graph(self) -> nx.DiGraph:
        """Build the signed regulatory graph.

        Returns
        -------
        networkx.DiGraph
            An edge's `sign` is +1, -1, or 0 if the effect depends on the other regulators. A regulator
            without effect has no edge, and no edge enters an input or a fixed node. A fixed node has its
            value as the attribute `fixed`.

        Raises
        ------
        TooLargeError
            If a rule's decision diagram exceeds the size limit.

        Examples
        --------
        >>> from bnsim import Network
        >>> list(Network.from_rules({"C": "A & !B"}).graph().edges(data="sign"))
        [('A', 'C', 1), ('B', 'C', -1)]
        """
        graph = nx.DiGraph()
        graph.add_nodes_from(self.rules)
        nx.set_node_attributes(graph, dict(self.fixed), "fixed")
        for node in self.free:
            rule = self.rules[node]
            if any(name not in self._parameter_values for name in rule.parameters):
                undeclared = Regulation(0, False)
                signs = {
                    name: self.regulations.get((name, node), undeclared).sign for name in rule.regulators
                }
            elif rule.is_identity(node, self._parameter_values):
                signs = {}
            else:
                signs = compute_regulator_signs(node, self.build_terms(node), rule.regulators)
            graph.add_edges_from((name, node, {"sign": sign}) for name, sign in signs.items())
        return graph

    def to_rules(self) -> dict[str, str]:
        """Format each node's Boolean rule as text, the exchange format of the CoLoMoTo tools.

        Returns
        -------
        dict of str to str
            Each node's rule, with only `!`, `&` and `|`. A fixed node's rule is its value.

        Raises
        ------
        ModelError
            If the rule of a free node has rates, parameters or random choices.
        """
        rules = {**self.rules, **{node: LogicRule(bool(value)) for node, value in self.fixed.items()}}
        if non_boolean_nodes := [node for node, rule in rules.items() if not isinstance(rule, LogicRule)]:
            raise ModelError(
                f"the rules for {format_names(non_boolean_nodes)} have rates, parameters or random choices"
            )
        return {node: rule.to_portable_text() for node, rule in rules.items() if isinstance(rule, LogicRule)}

    def write(self, path: PathLike, lossy: bool = False) -> None:
        """Write the network in the format that the file's extension selects.

        Parameters
        ----------
        path : str or path-like
            A .bnet, .bn, .txt, .sbml, .xml, .aeon or .bnd file, which is replaced atomically. A .bnd file is
            accompanied by a .cfg file.
        lossy : bool, default=False
            If true, features that the format cannot represent are omitted or approximated, with a warning.

        Raises
        ------
        ModelError
            If the extension is unknown, or if the format cannot represent the network and `lossy` is false.
        OSError
            If the file cannot be written.
        """
        write_network(self, path, lossy)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the regulatory graph that `graph` returns.

        Green arrows activate, red bars inhibit, and grey arrows may do either. Fixed nodes are shaded.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default a new figure is created.

        Returns
        -------
        matplotlib.axes.Axes
        """
        return draw_graph(self.graph(), ax)

    def _repr_html_(self) -> str:
        rules = {node: "input" if node in self.inputs else str(rule) for node, rule in self.rules.items()}
        rules |= {node: f"fixed at {value}" for node, value in self.fixed.items()}
        rules |= {
            name: f"{parameter.value}: {parameter.cause}" for name, parameter in self.parameters.items()
        }
        return render_html_table(repr(self)[1:-1], pd.DataFrame({"rule": rules}))

    def __repr__(self) -> str:
        summaries = [f"{len(self.nodes)} nodes"]
        fixed = [f"{node}={value}" for node, value in self.fixed.items()]
        for title, names in (("inputs", self.inputs), ("fixed", fixed), ("parameters", self.parameters)):
            if names:
                summaries.append(f"{title}: {format_names(names, 12)}")
        return f"<Network: {'; '.join(summaries)}>"

    def __hash__(self) -> int:
        return hash((frozenset(self.rules), frozenset(self.fixed.items())))

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the fields only, without the cached properties."""
        return type(self), (self.rules, self.fixed, self.parameters, self.defaults, self.regulations)

    def __deepcopy__(self, memo: object) -> Self:
        return self


def _warn_of_case_mismatches(inputs: Iterable[str], defined_nodes: Iterable[str]) -> None:
    """Warn of each implicit input whose name differs from a defined node's only in case."""
    nodes_by_folded_name = {node.casefold(): node for node in defined_nodes}
    for name in inputs:
        if suggestion := nodes_by_folded_name.get(name.casefold()):
            warnings.warn(f"{name} has no rule, and so is an input; did you mean {suggestion}?", stacklevel=5)
