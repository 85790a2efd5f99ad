"""The options that several commands share, and their conversion to arguments of the Python API.

Every option states its own name, so that renaming a parameter does not change the command line. The aliases
are plain assignments, because Typer does not resolve `type` aliases.
"""

from pathlib import Path
from typing import Annotated, NamedTuple

from typer import Argument, Option

import bnsim
from bnsim.utils.errors import ModelError
lazy from bnsim.dynamics.options import Perturbation
lazy from bnsim.network import loading
lazy from bnsim.rules import model_defaults

Model = Annotated[
    str,
    Argument(metavar="MODEL", help="A model file, or a bundled model: nfkb, p53, p53_pathways, two_genes."),
]
ConfigPaths = Annotated[
    list[Path] | None,
    Option(
        "--config",
        "-c",
        metavar="FILE",
        help="A MaBoSS .cfg file, read instead of the one named after the .bnd file. May be repeated: a "
        "later file overrides an earlier one.",
    ),
]
FixedValues = Annotated[
    list[str] | None, Option("--fix", metavar="NODE=0|1", help="Fix node values, as in p53=0,RB=1.")
]
Parameters = Annotated[
    list[str] | None, Option("--set", metavar="NAME=VALUE", help="Set parameters, as in theta1=0.2.")
]
Update = Annotated[
    str | None,
    Option(
        "--update",
        metavar="NAME",
        help="synchronous, asynchronous or jump. Default: the model's setting, or synchronous.",
    ),
]
FlipRate = Annotated[
    float | None,
    Option(
        "--perturbation",
        "-p",
        metavar="P",
        help="The probability or rate at which each node flips. Default: the model's setting, or else 0.001 "
        "for a steady state and 0 otherwise.",
    ),
]
RestartRate = Annotated[
    float | None,
    Option(
        "--restart", metavar="R", help="Instead of flips, restart in a random state with this probability."
    ),
]
InitialValues = Annotated[
    list[str] | None,
    Option(
        "--initial",
        metavar="NODE=P",
        help="The initial probability that each node is 1, as in EGF=1,p53=0.2; or 'uniform'. It affects a "
        "steady state only with -p 0.",
    ),
]
Readouts = Annotated[
    list[str] | None, Option("--readout", metavar="EXPR", help="Also report an expression; may be repeated.")
]
TablePath = Annotated[
    Path | None,
    Option("--out", metavar="FILE", help="Also write the table, at full precision, to .csv, .tsv or .json."),
]
PlotPath = Annotated[
    Path | None, Option("--plot", metavar="FILE", help="Plot the result to .png, .pdf or .svg.")
]
Method = Annotated[
    str,
    Option("--method", metavar="NAME", help="exact, sampled, or auto: exact if its estimated cost is low."),
]
Tolerance = Annotated[
    float, Option("--tolerance", metavar="E", help="When sampling, the maximum standard error.")
]
Effort = Annotated[
    float, Option("--effort", metavar="X", help="When sampling, a multiplier of the work limit for mixing.")
]
JobCount = Annotated[int | None, Option("--jobs", metavar="N", help="The number of cores. Default: all.")]
Seed = Annotated[int, Option("--seed", min=0, metavar="N", help="The random seed.")]


class ModelArguments(NamedTuple):
    """The values of MODEL, --config, --fix and --set, which together specify a network."""

    model: str
    config_paths: list[Path] | None
    fixed_values: list[str] | None = None
    parameters: list[str] | None = None

    def list_paths(self) -> list[Path]:
        """List the input files, including the implied .bnd or .cfg file."""
        return loading.list_input_paths(self.model, self.config_paths or None)

    def load_network(self) -> bnsim.Network:
        network = loading.open_model(self.model, self.config_paths or None)
        network = network.fix(",".join(split_items(self.fixed_values)) or {})
        return network.with_parameters(parse_assignments(self.parameters, "--set"))

    def format_title(self) -> str:
        """Return the model's name and its modifications, as in "p53 with DSB=1"."""
        modifications = split_items(self.fixed_values) + split_items(self.parameters)
        return f"{self.model} with {', '.join(modifications)}" if modifications else self.model


def split_items(values: list[str] | None) -> list[str]:
    """Return the items of an option that may be repeated or comma-separated."""
    return [item.strip() for value in values or [] for item in value.split(",") if item.strip()]


def parse_numbers(text: str, option_name: str) -> list[float]:
    try:
        return list(map(float, split_items([text])))
    except ValueError:
        raise ModelError(f"{option_name} expects numbers separated by commas, not {text!r}") from None


def parse_assignments(values: list[str] | None, option_name: str) -> dict[str, float]:
    """Parse items of the form NAME=NUMBER."""
    assignments: dict[str, float] = {}
    for item in split_items(values):
        name, _, text = (part.strip() for part in item.rpartition("="))
        try:
            number = float(text if name else "")
        except ValueError:
            raise ModelError(f"{option_name} expects NAME=NUMBER, not {item!r}") from None
        if name in assignments and assignments[name] != number:
            raise ModelError(f"{option_name} gives {name} two different values")
        assignments[name] = int(number) if number.is_integer() else number
    return assignments


def build_perturbation(flip_rate: float | None, restart_rate: float | None) -> Perturbation:
    if flip_rate is not None and restart_rate is not None:
        raise ModelError("--perturbation and --restart are mutually exclusive")
    return flip_rate if restart_rate is None else bnsim.Restart(restart_rate)


def parse_initial_values(values: list[str] | None) -> model_defaults.Initial:
    return "uniform" if values == ["uniform"] else parse_assignments(values, "--initial") or None
