"""Every public function and command, in seconds, on a tiny input, a typical one and one ten times larger"""

import io
import subprocess
import sys
import tempfile
import time
import warnings
from contextlib import chdir
from functools import partial
from typing import NamedTuple

import networkx as nx
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import sparse

import bnsim
from benchmarks.harness import measure_time, track_peak_memory


class InputSize(NamedTuple):
    nodes: int
    """The size of the networks that are read, written or sampled."""
    exact_nodes: int
    """The size of the networks that are solved exactly; three more nodes multiply the states by eight."""
    pathway_genes: int
    binary_genes: int
    measured_genes: int
    points: int


SIZES = {
    "tiny": InputSize(5, 4, 4, 3, 10, 200),
    "typical": InputSize(100, 17, 30, 8, 2_000, 2_000),
    "tenfold": InputSize(1_000, 20, 300, 11, 20_000, 20_000),
}
LABELS = np.repeat(["a", "b"], 10)


def draw_rules(node_count, seed=0):
    """Draw nested canalizing rules of one to four regulators, which give realistic, ordered dynamics."""
    generator, rules = np.random.default_rng(seed), {}
    for node in range(node_count):
        regulators = generator.choice(node_count, generator.integers(1, 5), replace=False)
        rule, *literals = (f"{'!' * (generator.random() < 0.3)}g{k}" for k in regulators)
        for literal in literals:
            rule = f"({rule}) {generator.choice(['&', '|'])} {literal}"
        rules[f"g{node}"] = rule
    return rules


def draw_network(node_count):
    return bnsim.Network.from_rules(draw_rules(node_count))


def draw_expression_table(sample_count, gene_count):
    levels = np.random.default_rng(0).normal(8, 1, (sample_count, gene_count))
    levels[: sample_count // 2, :3] += 1.5
    return pd.DataFrame(levels).add_prefix("g").add_prefix("s", axis=0)


def build_render_call(plot):
    """Return a function that calls `plot` on new axes and renders the figure."""
    return lambda: plot(Figure().subplots()).figure.savefig(io.BytesIO())


def generate_model_cases(size):
    """Yield (name, function) pairs, like every case generator. A case may rely on earlier ones having run."""
    rules = draw_rules(size.nodes)
    network = bnsim.Network.from_rules(rules)
    graph = network.graph()
    statements = "\n".join(f"{a} = 1 => {b} = {int(sign > 0)}" for a, b, sign in graph.edges(data="sign"))
    nx.to_pandas_edgelist(graph).to_csv("edges.csv", index=False)
    yield "Network.from_rules", partial(bnsim.Network.from_rules, rules)
    yield "Network.from_pathways", partial(bnsim.Network.from_pathways, statements)
    yield "Network.from_graph", partial(bnsim.Network.from_graph, graph)
    yield "Network.fix", partial(network.fix, {"g0": 1})
    yield "Network.with_rules", partial(network.with_rules, {"g0": "g1"})
    open_network = bnsim.Network.from_graph(graph)
    thetas = [0.3] * len(open_network.parameters)
    yield "Network.with_parameters", partial(open_network.with_parameters, thetas)
    yield "load", partial(bnsim.load, "nfkb")
    yield "Network.to_rules", network.to_rules
    yield "Network.upstream", partial(network.upstream, "g0")
    yield "Network.graph", network.graph
    yield "Network.plot", build_render_call(draw_network(size.pathway_genes).plot)
    yield "read_graph", partial(bnsim.read_graph, "edges.csv")
    for suffix in ("bnet", "aeon", "sbml", "bnd"):
        yield f"Network.write, .{suffix}", partial(network.write, f"large.{suffix}")
        yield f"read, .{suffix}", partial(bnsim.read, f"large.{suffix}")


def generate_exact_cases(size):
    network = draw_network(size.exact_nodes)
    network.write("small.bnet")
    for update in ("synchronous", "asynchronous"):
        for name, perturbation in {"flips": 1e-3, "restarts": bnsim.Restart(0.01), "limit": 0}.items():
            yield f"steady_state, {update} {name}", partial(bnsim.steady_state, network, perturbation, update)
        yield f"attractors, {update}", lambda update=update: bnsim.attractors(network, update).to_frame()
        yield f"first_passage, {update}", partial(bnsim.first_passage, network, "g0 & !g1 & g2", update)
    yield from generate_query_cases("exact", bnsim.steady_state(network))
    yield "screen, exact", partial(bnsim.screen, network, "g0")
    table = bnsim.screen(network, "g0")
    yield "plot_screen", build_render_call(partial(bnsim.plot_screen, table))
    yield (
        "Distribution",
        partial(bnsim.Distribution, bnsim.steady_state(network).probabilities, network.nodes),
    )
    successors = np.roll(np.arange(10 * size.points), 1)
    forward = sparse.eye_array(len(successors), format="csr")[successors]
    ring = 0.7 * forward + 0.3 * forward.T
    yield "stationary, sparse", partial(bnsim.stationary, ring)


def generate_sampler_cases(size):
    network = draw_network(size.nodes)
    for update in ("synchronous", "asynchronous"):
        solve = partial(bnsim.steady_state, network, 0.01, update, "sampled", random_state=0)
        yield f"steady_state, sampled {update}", solve
        yield (
            f"simulate, {update}",
            partial(bnsim.simulate, network, update=update, method="sampled", random_state=0),
        )
    yield "plot, time course", build_render_call(bnsim.simulate(network, method="sampled").plot)
    yield from generate_query_cases("sampled", solve())


def generate_query_cases(method, distribution):
    yield f"marginals, {method}", distribution.marginals
    yield f"marginal, {method}", lambda: distribution.marginal(["g2", "g0"]).probabilities
    yield f"probability, {method}", partial(distribution.probability, "g0 & !g1")
    yield f"given, {method}", lambda: distribution.given("g0 | g1").marginals()
    yield f"top, {method}", lambda: distribution.given("g0 | g1").top()
    yield f"sample, {method}", lambda: distribution.given("g0 | g1").sample(100, 0)
    yield f"plot, {method}", build_render_call(distribution.plot)


def generate_binary_cases(size):
    graph = draw_network(size.binary_genes + 1).graph()
    genes = list(graph)[1:]
    network = bnsim.Network.from_graph(graph)
    contexts = {"a": network.fix({"g0": 0}), "b": network.fix({"g0": 1})}
    build = partial(bnsim.UncertaintyClass.from_network, nodes=genes, samples=27, random_state=0)
    knowledge = {label: build(context) for label, context in contexts.items()}
    truth = {label: bnsim.steady_state(context, nodes=genes) for label, context in contexts.items()}
    X = pd.concat([distribution.sample(10, 0) for distribution in truth.values()])
    yield "UncertaintyClass.from_network", partial(build, contexts["a"])
    yield "rank_experiments", partial(bnsim.rank_experiments, bnsim.screen(network, "g1", "g0=0", samples=9))
    yield "UncertaintyClass.with_noise", partial(knowledge["a"].with_noise, [0.02, 0.1])
    yield "EpsilonContamination.sample", bnsim.EpsilonContamination(truth["a"], 0.5, 250).sample
    yield "PPoint.sample", bnsim.PPoint(truth["a"], ["g1"], 250).sample
    classifier_types = [bnsim.RMLClassifier, bnsim.MAPClassifier, bnsim.MixtureClassifier]
    for model in (
        bnsim.HistogramClassifier(),
        *(classifier_type(knowledge) for classifier_type in classifier_types),
        bnsim.DirichletOBC(contexts),
    ):
        yield from generate_estimator_cases(model, X, LABELS)
    fixed_classifier = bnsim.RMLClassifier(knowledge, 0.9)
    adaptive_classifier = bnsim.MixtureClassifier(knowledge)
    bayes_error = bnsim.bayes_error(*truth.values())
    yield "DirichletOBC.error_estimate", model.error_estimate
    yield "bayes_error", partial(bnsim.bayes_error, *truth.values())
    yield "true_error", partial(bnsim.true_error, model, truth)
    yield "error_moments, exact", partial(bnsim.error_moments, fixed_classifier, truth, (10, 10))
    yield "error_moments, random sampling", partial(bnsim.error_moments, fixed_classifier, truth, 20)
    yield "error_moments, Monte Carlo", partial(bnsim.error_moments, adaptive_classifier, truth, (10, 10))
    yield "optimal_regularization", partial(bnsim.optimal_regularization, fixed_classifier, truth, (10, 10))
    yield "sample_size", partial(bnsim.sample_size, adaptive_classifier, truth, bayes_error + 0.03)


def generate_estimator_cases(model, X, y):
    yield f"{type(model).__name__}.fit", partial(model.fit, X, y)
    yield f"{type(model).__name__}.predict", partial(model.predict, X)


def generate_continuous_cases(size):
    table = draw_expression_table(20, 10 * size.measured_genes)
    table.T.to_csv("table.csv", float_format="%.4f")
    pd.Series(LABELS, table.index).to_csv("labels.csv")
    network = draw_network(size.pathway_genes)
    network.write("pathway.bnet")
    X = table[list(network.nodes)]
    model = bnsim.GaussianOBC({"a": network, "b": network.fix({"g0": 0})})
    yield "read_expression, all genes", partial(bnsim.read_expression, "table.csv")
    yield "read_expression, a pathway's", partial(bnsim.read_expression, "table.csv", network.nodes)
    yield "LogScale", partial(bnsim.LogScale().fit_transform, table)
    yield "Binarizer", partial(bnsim.Binarizer().fit_transform, table)
    yield from generate_estimator_cases(model, X, LABELS)
    yield "GaussianOBC.error_estimate", model.error_estimate
    prior = bnsim.NormalWishart(np.zeros(X.shape[1]), 1, np.eye(X.shape[1]), X.shape[1] + 2)
    yield "NormalWishart", lambda: prior.compute_posterior(X.to_numpy()).compute_log_density(X.to_numpy())
    yield "save_classifier", partial(bnsim.save_classifier, model, "model.json")
    yield "load_classifier", partial(bnsim.load_classifier, "model.json")
    yield "report", partial(bnsim.report, model, X, LABELS)


def generate_sparse_cases(size):
    X = draw_expression_table(20, size.measured_genes)
    yield from generate_estimator_cases(bnsim.sparse.SpikeSlabRegressor(), X, X.g0 - X.g5 + X.g6 / 10)
    classifier = bnsim.sparse.NetworkSparseClassifier(nx.path_graph(X.columns))
    yield from generate_estimator_cases(classifier, X, LABELS)
    yield "NetworkSparseClassifier.relevance", partial(classifier.relevance, X, LABELS)
    time_series = draw_expression_table(50, size.pathway_genes).reset_index(drop=True)
    time_series.rename_axis("time").to_csv("course.csv")
    yield "RegulatorDiscovery.fit", partial(bnsim.sparse.RegulatorDiscovery().fit, time_series)


def generate_semiparametric_cases(size):
    generator = np.random.default_rng(0)
    returns = generator.standard_t(5, size.points) * np.exp(np.sin(np.arange(size.points) / 40) / 2)
    pairs = generator.gamma(1, size=(size.points, 1)) / generator.exponential(size=(size.points, 2))
    density = bnsim.semiparametric.BackTransformedKDE()
    copula = bnsim.semiparametric.ArchimedeanCopula()
    garch = bnsim.semiparametric.SemiparametricGARCH()
    yield "BackTransformedKDE.fit", partial(density.fit, returns)
    yield "BackTransformedKDE.pdf", partial(density.pdf, returns)
    yield "BackTransformedKDE.cdf", partial(density.cdf, returns)
    yield "BackTransformedKDE.ppf", partial(density.ppf, np.linspace(0.01, 0.99, size.points // 10))
    yield "BackTransformedKDE.sample", partial(density.sample, size.points)
    yield "ArchimedeanCopula.fit", partial(copula.fit, pairs)
    yield "ArchimedeanCopula.score_samples", partial(copula.score_samples, copula.transform(pairs))
    yield "ArchimedeanCopula.cdf", partial(copula.cdf, copula.transform(pairs))
    yield "ArchimedeanCopula.plot", build_render_call(copula.plot)
    yield "ArchimedeanCopula.sample", partial(copula.sample, size.points)
    yield "SemiparametricGARCH.fit", partial(garch.fit, returns)
    yield "SemiparametricGARCH.forecast", garch.forecast
    yield "SemiparametricGARCH.rolling", partial(garch.rolling, returns, min(size.points // 2, 1000))
    yield "backtest", partial(bnsim.semiparametric.backtest, generator.normal(size=size.points))


COMMANDS = [  # These read the files that the case generators above write.
    "--help",
    "show large.bnet",
    "convert large.bnet copy.sbml",
    "steady-state small.bnet",
    "steady-state large.bnet -p 0.01",
    "attractors small.bnet",
    "first-passage small.bnet g0&g1",
    "simulate large.bnet --out course.json",
    "screen small.bnet --readout g0",
    "fit table.csv labels.csv --knowledge pathway.bnet --class b:g0=0 --classifier gaussian",
    "predict classifier.json table.csv",
    "regulators course.csv",
]
CASE_GENERATORS = [
    generate_model_cases,
    generate_exact_cases,
    generate_sampler_cases,
    generate_binary_cases,
    generate_continuous_cases,
    generate_sparse_cases,
    generate_semiparametric_cases,
]


def measure_process_time(*arguments):
    """Return the minimum seconds of up to three Python processes, discarding runs that compile kernels."""
    times = []
    while len(times) < 3 and sum(times) < 3:
        start = time.perf_counter()
        process = subprocess.run([sys.executable, *arguments], capture_output=True, check=True)
        if b"Compiling" not in process.stderr:
            times.append(time.perf_counter() - start)
    return min(times)


def measure_cases(size):
    for generate_cases in CASE_GENERATORS:
        for name, function in generate_cases(size):
            function()  # Triggers the lazy imports.
            with track_peak_memory() as get_peak_bytes:
                seconds, _ = measure_time(function, budget=0.2, threads=None)
            yield name, seconds, get_peak_bytes()
    yield (
        "importing NumPy, pandas and numba",
        measure_process_time("-c", "import numpy, pandas, numba"),
        np.nan,
    )
    for command in COMMANDS:
        yield (
            f"bnsim {' '.join(command.split()[:2])}",
            measure_process_time("-m", "bnsim", *command.split()),
            np.nan,
        )


def run_benchmark(input_directory):
    rows = {}
    with (
        tempfile.TemporaryDirectory() as temporary_directory,
        chdir(temporary_directory),
        warnings.catch_warnings(action="ignore"),
    ):
        for label, size in SIZES.items():
            for name, seconds, peak_bytes in measure_cases(size):
                row = rows.setdefault(name, {"call": name})
                row[label], row["tenfold MB"] = seconds, np.round(peak_bytes / 1e6)
    return pd.DataFrame(rows.values())[["call", *SIZES, "tenfold MB"]]
