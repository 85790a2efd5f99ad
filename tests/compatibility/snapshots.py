"""What a program written for 0.1.0 can observe: signatures, commands, columns, file texts and seeded numbers.

Only public names are used, so this also runs under that release, which wrote `fixtures/snapshots/`:

    python -m tests.compatibility.snapshots tests/fixtures/snapshots
"""

import contextlib
import dataclasses
import inspect
import io
import json
import sys
import tempfile
import warnings
from annotationlib import Format
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import typer

import bnsim
from bnsim import semiparametric, sparse
from bnsim.cli import app, main

UPDATES = ("synchronous", "asynchronous", "jump")
GENES = ["BAX", "CDKN1A", "BCL2"]
DOCUMENTED_METHODS = """
    from_rules from_pathways from_graph fix with_rules with_parameters upstream graph to_rules write plot
    marginal marginals probability standard_error standard_errors given top sample from_network with_noise
    fit predict predict_proba transform score score_samples posterior error_estimate relevance
    pdf cdf sf ppf forecast rolling
"""


def describe_parameters(function):
    return [
        [
            parameter.name,
            parameter.kind.name,
            None if parameter.default is parameter.empty else repr(parameter.default),
        ]
        for parameter in inspect.signature(function, annotation_format=Format.STRING).parameters.values()
    ]


def collect_signatures():
    signatures = {}
    for module in (bnsim, sparse, semiparametric):
        for name in module.__all__:
            value = getattr(module, name)
            if inspect.isclass(value) and issubclass(value, Exception):
                signatures[f"{module.__name__}.{name}"] = [[base.__name__] for base in value.__bases__]
                continue
            if name not in ("Network", "Forecast"):  # The manual never calls these constructors.
                signatures[f"{module.__name__}.{name}"] = describe_parameters(value)
            for method in DOCUMENTED_METHODS.split() if inspect.isclass(value) else ():
                if callable(getattr(value, method, None)):
                    signatures[f"{module.__name__}.{name}.{method}"] = describe_parameters(
                        getattr(value, method)
                    )
    return signatures


def collect_commands():
    return {
        name: [
            [
                parameter.metavar if parameter.param_type_name == "argument" else sorted(parameter.opts),
                parameter.secondary_opts,
                parameter.multiple,
                str(parameter.default),
            ]
            for parameter in command.params
        ]
        for name, command in typer.main.get_command(app).commands.items()
    }


def build_expression_data():
    normal = nx.DiGraph(
        [("TP53", gene, {"sign": sign}) for gene, sign in zip(GENES, [1, 1, -1], strict=True)]
    )
    mutant = normal.copy()
    mutant.nodes["TP53"]["fixed"] = 0
    y = pd.Series(np.repeat(["WT", "MUT"], 6), [f"s{index}" for index in range(12)], name="status")
    values = 8 + np.random.default_rng(0).normal(size=(12, 3)) + np.outer(y == "WT", [1, 1, -1])
    return {"WT": normal, "MUT": mutant}, pd.DataFrame(values, y.index, GENES), y


def run_command(line):
    with contextlib.suppress(SystemExit), contextlib.redirect_stdout(io.StringIO()):
        main(line.split())


def collect_outputs():
    """Run the commands in the working directory, and return each table's columns and each model's text."""
    _, X, y = build_expression_data()
    X.T.to_csv("x.csv")
    y.to_csv("y.csv")
    X.reset_index(drop=True).rename_axis("time").to_csv("series.csv")
    Path("edges.sif").write_text("TP53 activates BAX CDKN1A\nTP53 inhibits BCL2\n")
    run_command("fit x.csv y.csv --knowledge edges.sif --class MUT:TP53=0 --classifier gaussian --repeats 1")
    outputs = {}
    for line in (
        "steady-state p53 --readout p53&ATM",
        "steady-state p53 --method sampled --tolerance 0.02",
        "simulate p53 --until 2 --nodes p53",
        "attractors p53",
        "screen p53 --readout p53 --condition DSB=1 --mutant ATM=0 --method sampled --tolerance 0.02",
        "screen two_genes --readout " + bnsim.load("two_genes").nodes[0] + " --grid 0,1",
        "predict classifier.json x.csv",
        "regulators series.csv",
    ):
        run_command(f"{line} --out table.csv")
        outputs[line] = pd.read_csv("table.csv").columns.tolist()
        Path("table.csv").unlink()
    for suffix in ("bnet", "bn", "aeon", "bnd", "sbml"):
        run_command(f"convert p53 model.{suffix}")
    outputs |= {path.name: path.read_text().splitlines() for path in sorted(Path().glob("model.*"))}
    run_command("reproduce nfkb --repeats 2 --out results")
    return outputs | {"reproduce nfkb": sorted(path.name for path in Path("results").iterdir())}


def compute_dynamics_numbers():
    network, numbers = bnsim.load("p53"), {}
    sampled = (
        {"method": "sampled"}
        if "method" in inspect.signature(bnsim.simulate, annotation_format=Format.STRING).parameters
        else {}
    )
    for update in UPDATES:
        for perturbation in (0, 0.01, bnsim.Restart(0.1)):
            for method in ("exact", "sampled"):
                steady = bnsim.steady_state(
                    network, perturbation, update, method, tolerance=0.01, random_state=0
                )
                numbers[f"steady_state {update} {perturbation} {method}"] = steady.marginals()
        course = bnsim.simulate(network, 4, 2000, update, 0.01, random_state=0, **sampled)
        numbers[f"simulate {update}"] = course.marginals().iloc[-1]
        numbers[f"attractors {update}"] = bnsim.attractors(network, update).to_frame().probability
        numbers[f"first_passage {update}"] = bnsim.first_passage(
            network, "Wip1 & Mdm2", update, 0.01
        ).mean_time
    return numbers


def fit_estimators():
    """Return each estimator, fitted, with some of its numbers."""
    pathways, X, y = build_expression_data()
    binary = (X - X.median() > 0).astype(int)
    generator = np.random.default_rng(0)
    contexts = {"WT": {"TNFa": 1}, "MUT": {"TNFa": 0}}
    nodes = ["A20", "IkB", "p65"]
    knowledge = {
        label: bnsim.UncertaintyClass.from_network(bnsim.load("nfkb").fix(values), grid=[0, 1], nodes=nodes)
        for label, values in contexts.items()
    }
    profiles, returns = binary.set_axis(nodes, axis=1), generator.standard_t(5, 400)
    pairs = generator.gamma(0.5, size=(200, 1)) / generator.exponential(size=(200, 2))
    classifiers = [
        (bnsim.HistogramClassifier(), profiles),
        (bnsim.RMLClassifier(knowledge), profiles),
        (bnsim.MAPClassifier(knowledge), profiles),
        (bnsim.MixtureClassifier(knowledge), profiles),
        (bnsim.DirichletOBC(pathways), binary),
        (bnsim.GaussianOBC(pathways), X),
        (sparse.NetworkSparseClassifier(), X),
    ]
    return [
        *((model.fit(data, y), model.predict_proba(data)[:4, 0]) for model, data in classifiers),
        (model := bnsim.Binarizer().fit(X), model.thresholds_),
        (model := bnsim.LogScale().fit(2**X), model.transform(2**X).iloc[0]),
        (model := sparse.SpikeSlabRegressor().fit(X, X.BAX + returns[:12] / 10), []),
        (model := sparse.RegulatorDiscovery().fit(X.reset_index(drop=True)), model.regulators_.log_odds),
        (model := semiparametric.BackTransformedKDE().fit(returns), model.pdf([0, 3])),
        (model := semiparametric.ArchimedeanCopula().fit(pairs), model.tail_dependence_),
        (model := semiparametric.SemiparametricGARCH().fit(returns), model.forecast()),
    ]


def list_fields(result):
    return (
        [field.name for field in dataclasses.fields(result)]
        if dataclasses.is_dataclass(result)
        else result._fields
    )


def collect_attributes():
    """Return the fitted attributes of each estimator, and the fields of each result."""
    estimators = {type(model).__name__: model for model, _ in fit_estimators()}
    attributes = {
        name: sorted(key for key in vars(model) if key.endswith("_") and not key.startswith("_"))
        for name, model in estimators.items()
    }
    network, rule = bnsim.load("p53"), bnsim.HistogramClassifier()
    truth = [[0.7, 0.3], [0.2, 0.8]]
    results = {
        "attractors": bnsim.attractors(network)[0],
        "first_passage": bnsim.first_passage(network, "p53"),
        "error_moments": bnsim.error_moments(rule, truth, 10),
        "sample_size": bnsim.sample_size(rule, truth, 0.4),
        "error_estimate": estimators["DirichletOBC"].error_estimate(),
        "forecast": estimators["SemiparametricGARCH"].forecast(),
    }
    return attributes | {
        name: [field for field in list_fields(result) if not field.startswith("_")]
        for name, result in results.items()
    }


def compute_numbers():
    numbers = compute_dynamics_numbers() | {
        type(model).__name__: values for model, values in fit_estimators()
    }
    return {name: np.asarray(values, float).ravel().tolist() for name, values in numbers.items()}


COLLECTORS = {
    "signatures": collect_signatures,
    "commands": collect_commands,
    "outputs": collect_outputs,
    "attributes": collect_attributes,
    "numbers": compute_numbers,
}

if __name__ == "__main__":
    output_directory = Path(sys.argv[1]).resolve()
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        for snapshot_name, collect in COLLECTORS.items():
            entries = (f" {json.dumps(key)}: {json.dumps(value)}" for key, value in collect().items())
            (output_directory / f"{snapshot_name}.json").write_text("{\n" + ",\n".join(entries) + "\n}\n")
