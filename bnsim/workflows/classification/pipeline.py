"""Construction of the pipeline that `bnsim fit` trains, from a knowledge file and per-class mutations."""

import heapq
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline, make_pipeline

from bnsim.classify.dirichlet import DirichletOBC
from bnsim.classify.estimators import RMLClassifier
from bnsim.classify.gaussian import GaussianOBC
from bnsim.classify.mixture import MixtureClassifier
from bnsim.classify.regulon_knowledge import MAX_PATHWAY_NODES
from bnsim.classify.transformers import Binarizer, LogScale
from bnsim.network import loading
from bnsim.network.network import Network
from bnsim.sparse import NetworkSparseClassifier
from bnsim.uncertainty.finite import UncertaintyClass
from bnsim.utils.errors import ModelError, TooLargeError, require_valid_names
from bnsim.utils.names import resolve_names

CLASSIFIERS = ("auto", "regulon", "gaussian", "mixture", "rml", "dirichlet", "sparse")

NOISE_LEVELS = (0.02, 0.1, 0.2, 0.35)
"""The probabilities of binarizing a gene incorrectly that the uncertainty class ranges over."""

_MAX_SELECTED_TARGETS = 100
_MAX_BINARY_GENES = 16
_MAX_ENUMERATED_CELLS = 4
"""With more open cells, the uncertainty class has `_SAMPLED_MEMBERS` random members instead of a grid."""
_SAMPLED_MEMBERS = 100


@dataclass(frozen=True)
class PipelineBuilder:
    """Builds classifiers from a Boolean network or a signed graph, and each class's fixed node values."""

    knowledge: Network | nx.DiGraph
    fixed_values: Mapping[str, Mapping[str, int]]

    @classmethod
    def from_file(
        cls, path: str, fixed_values: Mapping[str, Mapping[str, int]], config: loading.ConfigPaths = None
    ) -> PipelineBuilder:
        is_graph = loading.is_edge_list(path) and not config
        knowledge = loading.read_graph(path) if is_graph else loading.open_model(path, config)
        nodes = list(knowledge.nodes)
        fixed_values = {label: _resolve_keys(values, nodes) for label, values in fixed_values.items()}
        require_valid_names((node for values in fixed_values.values() for node in values), nodes)
        return cls(knowledge, fixed_values)

    @property
    def _fixed_nodes(self) -> list[str]:
        return list(dict.fromkeys(node for values in self.fixed_values.values() for node in values))

    @property
    def is_database(self) -> bool:
        return not isinstance(self.knowledge, Network) and len(self.knowledge) > MAX_PATHWAY_NODES

    def get_default_genes(self) -> list[str]:
        """Return all nodes; or for an interaction database, the signed targets of the fixed nodes."""
        return list(self._count_target_references() or self.knowledge.nodes)

    def select_best_supported(self, genes: Sequence[str]) -> list[str]:
        """Of the measured default `genes`, return all; or for a database, those with the most references."""
        if not (reference_counts := self._count_target_references()):
            return list(genes)
        selected = set(heapq.nlargest(_MAX_SELECTED_TARGETS, genes, key=reference_counts.__getitem__))
        return [gene for gene in genes if gene in selected]

    def _count_target_references(self) -> Counter[str]:
        """Return the references of the fixed nodes' signed targets; none unless the graph is a database."""
        reference_counts: Counter[str] = Counter()
        if isinstance(self.knowledge, nx.DiGraph) and self.is_database:
            for source, target, edge in self.knowledge.out_edges(self._fixed_nodes, data=True):
                if edge.get("sign") and source != target:
                    reference_counts[target] += edge.get("references", 1)
        return reference_counts

    def build_pathways(self, labels: Sequence[str], genes: Sequence[str]) -> dict[str, Any]:
        """Return each class's network or graph, with its nodes fixed. A database is restricted to `genes`."""
        fixed_values = _resolve_keys(self.fixed_values, labels)
        require_valid_names(fixed_values, labels, "class")
        if isinstance(self.knowledge, Network):
            return {label: self.knowledge.fix(fixed_values.get(label, {})) for label in labels}
        retained_nodes = {*genes, *self._fixed_nodes} if self.is_database else set(self.knowledge)
        graphs = {label: nx.DiGraph() for label in labels}
        for label, graph in graphs.items():
            graph.add_nodes_from(node for node in self.knowledge if node in retained_nodes)
            graph.add_edges_from(
                edge for edge in self.knowledge.edges(data=True) if retained_nodes.issuperset(edge[:2])
            )
            nx.set_node_attributes(graph, dict(fixed_values.get(label, {})), "fixed")
        return graphs

    def select_classifier(self, X: pd.DataFrame, classifier: str) -> str:
        """Resolve "auto": for binary X, "mixture" with a network or "dirichlet"; otherwise "regulon"."""
        if classifier != "auto":
            return classifier
        if 0 < X.shape[1] <= _MAX_BINARY_GENES and np.isin(X, (0, 1)).all():
            return "mixture" if isinstance(self.knowledge, Network) else "dirichlet"
        return "regulon"

    def build_pipeline(
        self, X: pd.DataFrame, labels: Sequence[str], classifier: str, log: bool | None = None
    ) -> Pipeline:
        """Build the unfitted pipeline for `classifier`, one of `CLASSIFIERS`.

        `classifier` is not "auto" or "regulon". X has its genes; `log` is as for `LogScale`.
        """
        pathways = self.build_pathways(labels, list(X.columns))
        if classifier in ("gaussian", "sparse"):
            estimator = (
                GaussianOBC(pathways)
                if classifier == "gaussian"
                else self._build_sparse_classifier(X.columns)
            )
            return make_pipeline(LogScale(log), estimator)
        if X.shape[1] > _MAX_BINARY_GENES:
            raise TooLargeError(
                f"{classifier} takes at most {_MAX_BINARY_GENES} genes, not {X.shape[1]}; select a subset"
            )
        if classifier == "dirichlet":
            return make_pipeline(Binarizer(), DirichletOBC(pathways))
        if not self.fixed_values:
            raise ModelError(f"{classifier} needs the mutation or context of a class, such as MUT:p53=0")
        knowledge = {
            label: _build_uncertainty_class(pathway, list(X.columns)) for label, pathway in pathways.items()
        }
        estimator_type = MixtureClassifier if classifier == "mixture" else RMLClassifier
        return make_pipeline(Binarizer(), estimator_type(knowledge))

    def _build_sparse_classifier(self, genes: Collection[str]) -> NetworkSparseClassifier:
        """Raise the prior inclusion of the fixed nodes' targets, or of all nodes if none is fixed."""
        graph = self.knowledge.graph() if isinstance(self.knowledge, Network) else self.knowledge
        prior_genes = (
            {target for _, target in graph.out_edges(self._fixed_nodes)} if self.fixed_values else set(graph)
        )
        return NetworkSparseClassifier(
            nx.Graph(graph.subgraph(genes)), prior_genes & set(genes) or prior_genes
        )


def _resolve_keys[T](mapping: Mapping[str, T], names: Sequence[str]) -> dict[str, T]:
    """Replace each key by the entry of `names` that it matches."""
    return {resolve_names([key], names)[0]: value for key, value in mapping.items()}


def _build_uncertainty_class(pathway: Network | nx.DiGraph, genes: list[str]) -> UncertaintyClass:
    """Build the class of steady-state distributions of `genes`, over the open cells and `NOISE_LEVELS`."""
    network = pathway if isinstance(pathway, Network) else Network.from_graph(pathway)
    samples = None if len(network.open_cells) <= _MAX_ENUMERATED_CELLS else _SAMPLED_MEMBERS
    uncertainty_class = UncertaintyClass.from_network(
        network, nodes=genes, samples=samples, tolerance=0.005, random_state=0
    )
    return uncertainty_class.with_noise(NOISE_LEVELS)
