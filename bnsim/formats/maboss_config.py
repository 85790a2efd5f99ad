"""The .cfg file of a MaBoSS model: parameters, the initial distribution, internal nodes and the time axis."""

import math
import re
from collections.abc import Collection, Iterable, Mapping

from bnsim.formats.maboss_syntax import EMPTY_STATEMENTS, NAME, SYNTAX, Scanner, resolve_boolean_literals
from bnsim.rules.expression import Op, evaluate, walk_expression
from bnsim.rules.model_defaults import JointDistribution, ModelDefaults
from bnsim.rules.syntax import format_expression, parse_expression
from bnsim.rules.types import Parameter
from bnsim.utils.errors import ModelError, SourceLocation, require_valid_names
from bnsim.utils.validation import validate_node_names, validate_positive

_ASSIGNMENT_TARGET = re.compile(rf"(?:\[([^\]]*+)\]\s*+\.|({NAME})\s*+\.)?\s*+(\$?{NAME})\s*+=")
_WEIGHTED_STATE = re.compile(r"([^\[\],]++)\[([^\[\]]*+)\]\s*+(?:,|\Z)")
_DEFAULT_OPTIONS = {"max_time": 1000.0, "time_tick": 0.5, "discrete_time": 0.0}
_UNUSED_OPTIONS = (
    "display_traj",
    "init_pop",
    "pop_base",
    "sample_count",
    "seed_pseudorandom",
    "statdist_cluster_threshold",
    "statdist_similarity_cache_max_size",
    "statdist_traj_count",
    "thread_count",
    "use_glibcrandgen",
    "use_mtrandgen",
    "use_physrandgen",
)


class _ConfigParser:
    """Accumulates the assignments of one or more .cfg files for a model with `nodes`."""

    def __init__(self, nodes: Collection[str]) -> None:
        self.nodes = nodes
        self.values: dict[str, float] = {}
        self.options = dict(_DEFAULT_OPTIONS)
        self.initial_distributions: dict[str, JointDistribution] = {}
        self.internal_flags: dict[str, bool] = {}
        self.unused_statements: list[str] = []

    def evaluate_constant(self, text: str, location: SourceLocation) -> float:
        """Evaluate a formula of numbers and previously assigned parameters."""
        formula = resolve_boolean_literals(parse_expression(text, location, SYNTAX))
        parameter_values = {}
        for part in walk_expression(formula):
            if isinstance(part, Op) and part.operator == "$" and part.label in self.values:
                parameter_values[part] = self.values[str(part.label)]
            elif isinstance(part, str) or (isinstance(part, Op) and not part.operands):
                raise location.build_error(
                    f"{format_expression(part)} is not a number, or a parameter that was set above"
                )
        if not math.isfinite(value := float(evaluate(formula, parameter_values))):
            raise location.build_error(f"{text.strip()} is not a finite number")
        return value

    def apply_assignment(self, node: str | None, key: str, value: float) -> None:
        if key.startswith("$") and not node:
            self.values[key[1:]] = value
            return
        key = key.lower()
        if node:
            require_valid_names([] if node in self.nodes else [node], self.nodes)
            require_valid_names([key], ("istate", "is_internal", "refstate", "in_graph"), "node setting")
        else:
            require_valid_names([key], (*_DEFAULT_OPTIONS, *_UNUSED_OPTIONS), "setting")
        if node and key == "istate":
            self.set_initial_distribution(
                JointDistribution.from_marginal(node, 0.5 if value < 0 else float(value != 0))
            )
        elif node and key == "is_internal":
            self.internal_flags[node] = bool(value)
        elif key in _DEFAULT_OPTIONS:
            self.options[key] = value if key == "discrete_time" else validate_positive(value, key)
        else:
            self.unused_statements.append(f"{f'{node}.' if node else ''}{key} = {format_expression(value)}")

    def parse_joint_distribution(
        self, nodes: tuple[str, ...], text: str, location: SourceLocation
    ) -> JointDistribution:
        """Parse weighted states, as in `weight [0, 1], weight [1, 1]`."""
        states: list[tuple[int, ...]] = []
        weights, position = [], 0
        while position < len(text) or not states:
            if not (entry := _WEIGHTED_STATE.match(text, position)):
                raise location.build_error(
                    "expected a list of weighted states, such as '0.3 [0, 1], 0.7 [1, 1]'"
                )
            weights.append(self.evaluate_constant(entry[1], location))
            states.append(
                tuple(int(self.evaluate_constant(level, location) != 0) for level in entry[2].split(","))
            )
            if len(states[-1]) != len(nodes):
                raise location.build_error(
                    f"the state [{entry[2]}] needs a value for each of {len(nodes)} nodes"
                )
            position, location = entry.end(), location.skip_text(entry[0])
        if min(weights) < 0 or not 0 < (total := sum(weights)) < math.inf:
            raise location.build_error("the weights of the states must not be negative, nor all 0")
        return JointDistribution(nodes, tuple(states), tuple(weight / total for weight in weights))

    def set_initial_distribution(self, distribution: JointDistribution) -> None:
        for node in distribution.nodes:
            if node in self.initial_distributions and not set(self.initial_distributions[node].nodes) <= set(
                distribution.nodes
            ):
                raise ModelError(f"{node} is already part of a joint initial distribution")
        self.initial_distributions |= dict.fromkeys(distribution.nodes, distribution)

    def parse_statement(self, scanner: Scanner) -> None:
        location = SourceLocation(scanner.location.source, scanner.location.line)
        group, node, key = scanner.expect_pattern(_ASSIGNMENT_TARGET, "'name = value;'").groups()
        if key.lower() == "schedule":
            raise location.build_error(
                "schedule is not supported: bnsim cannot set a node at specified times; "
                "remove the statement to run the model without it"
            )
        if group is None:
            value = self.evaluate_constant(*scanner.read_to_semicolon())
            with location.add_error_location():
                self.apply_assignment(node, key, value)
            return
        with location.add_error_location():
            require_valid_names([key.lower()], ["istate"], "setting of a group")
            members = validate_node_names((name.strip() for name in group.split(",")), self.nodes)
        distribution = self.parse_joint_distribution(members, *scanner.read_to_semicolon())
        with location.add_error_location():
            self.set_initial_distribution(distribution)


def parse_configs(
    configs: Iterable[tuple[str, str]], nodes: Collection[str]
) -> tuple[dict[str, float], ModelDefaults]:
    """Apply .cfg files, as (text, file name) pairs, in order; a later statement overrides an earlier one.

    Returns the value of each parameter, by its name without `$`, and all other settings. Raises `ModelError`
    if a statement is invalid or unsupported.
    """
    parser = _ConfigParser(nodes)
    for text, source in configs:
        scanner = Scanner(text, source)
        while not scanner.is_at_end():
            if not scanner.accept_pattern(EMPTY_STATEMENTS):
                parser.parse_statement(scanner)
    return parser.values, ModelDefaults(
        update="jump" if parser.options["discrete_time"] else "asynchronous",
        perturbation=0.0,
        initial=tuple(dict.fromkeys(parser.initial_distributions.values())),
        until=parser.options["max_time"],
        time_step=parser.options["time_tick"],
        internal=frozenset(node for node, is_internal in parser.internal_flags.items() if is_internal),
        unused=tuple(parser.unused_statements),
    )


def format_config(
    defaults: ModelDefaults, parameters: Iterable[Parameter], identifiers: Mapping[str, str]
) -> str:
    """Return the text of a .cfg file with the rate constants among `parameters`, and `defaults`.

    `identifiers` maps each node, in node order, to its name in the file.
    """
    constants = (
        parameter for parameter in parameters if not parameter.is_open_cell and parameter.value is not None
    )
    lines = [f"${parameter.name} = {parameter.value!r}" for parameter in constants]
    for nodes, states, probabilities in defaults.initial:
        entries = (f"{weight!r} {list(state)}" for state, weight in zip(states, probabilities, strict=True))
        lines.append(f"[{', '.join(identifiers[node] for node in nodes)}].istate = {', '.join(entries)}")
    lines += [f"{identifiers[node]}.is_internal = 1" for node in identifiers if node in defaults.internal]
    options = {"max_time": defaults.until, "time_tick": defaults.time_step}
    lines += [f"{key} = {value!r}" for key, value in options.items() if value]
    lines.append(f"discrete_time = {int(defaults.update == 'jump')}")
    lines += [re.sub(rf"^{NAME}(?=\.)", lambda node: identifiers[node[0]], line) for line in defaults.unused]
    return "".join(f"{line};\n" for line in lines)
