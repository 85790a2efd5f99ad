"""The commands that inspect and convert model files."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from bnsim.cli import options
from bnsim.utils.errors import format_names
from bnsim.utils.files import require_distinct
lazy from bnsim.formats.writing import list_output_paths


def show_model(model: options.Model, config_paths: options.ConfigPaths = None) -> None:
    """Print a model's inputs, rules, parameters and defaults."""
    network = options.ModelArguments(model, config_paths).load_network()
    print(f"{model}: {len(network.nodes)} nodes\nInputs: {', '.join(network.inputs) or 'none'}\n\nRules")
    for node, rule in network.rules.items():
        if node not in network.inputs:
            print(f"  {node}: {rule}")
    if network.parameters:
        print("\nParameters")
    for name, parameter in network.parameters.items():
        value = "unset" if parameter.value is None else f"{parameter.value:g}"
        print(f"  {name} = {value} ({parameter.node}): {parameter.cause}")
    defaults = network.defaults
    initial_values = [
        f"{node}={probability:.3g}"
        for distribution in defaults.initial
        for node, probability in distribution.marginals.items()
        if probability != 0.5
    ]
    settings = {
        "update": defaults.update,
        "perturbation": defaults.perturbation,
        "until": defaults.until,
        "initial": ", ".join(initial_values) or None,
        "hidden": format_names(node for node in network.nodes if node in defaults.internal) or None,
    }
    if lines := [f"  {name}: {value}" for name, value in settings.items() if value is not None]:
        print("\nModel defaults", *lines, sep="\n")


def convert_model(
    model: options.Model,
    output_path: Annotated[
        Path, Argument(metavar="OUT", help="A .bnet, .bn, .txt, .sbml, .xml, .aeon or .bnd file.")
    ],
    config_paths: options.ConfigPaths = None,
    fixed_values: options.FixedValues = None,
    parameters: options.Parameters = None,
    lossy: Annotated[
        bool, Option("--lossy", help="Write the file even if its format cannot represent the model exactly.")
    ] = False,
) -> None:
    """Write a model in another format."""
    source = options.ModelArguments(model, config_paths, fixed_values, parameters)
    output_paths = list_output_paths(output_path)
    require_distinct(output_paths, source.list_paths())
    network = source.load_network()
    network.write(output_path, lossy)
    print(f"Wrote {len(network.nodes)} nodes to {' and '.join(map(str, output_paths))}")
