"""Sparse Bayesian linear models, fitted by expectation propagation (Hernández-Lobato 2010)."""

from bnsim.sparse.classifier import NetworkSparseClassifier
from bnsim.sparse.regression import SpikeSlabRegressor
from bnsim.sparse.regulators import RegulatorDiscovery

__all__ = ["NetworkSparseClassifier", "RegulatorDiscovery", "SpikeSlabRegressor"]
