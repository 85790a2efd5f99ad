"""From pathways to Boolean networks, their steady states, and classifiers for small samples.

Every name is imported lazily, so `import bnsim` loads no other module.
"""

lazy from bnsim import semiparametric as semiparametric
lazy from bnsim import sparse as sparse
lazy from bnsim.classify.bayesian import ErrorEstimate
lazy from bnsim.classify.dirichlet import DirichletOBC
lazy from bnsim.classify.error import bayes_error, error_moments, true_error
lazy from bnsim.classify.error_analysis import ErrorMoments
lazy from bnsim.classify.estimators import HistogramClassifier, MAPClassifier, RMLClassifier
lazy from bnsim.classify.gaussian import GaussianOBC
lazy from bnsim.classify.mixture import MixtureClassifier
lazy from bnsim.classify.planning import SampleSize, optimal_regularization, sample_size
lazy from bnsim.classify.regulon import RegulonClassifier
lazy from bnsim.classify.saved_classifier import SavedClassifier
lazy from bnsim.classify.serialization import load_classifier, save_classifier
lazy from bnsim.classify.transformers import Binarizer, DepthNormalizer, LogScale
lazy from bnsim.dynamics.attractors import Attractor, Attractors, attractors
lazy from bnsim.dynamics.distribution import BaseDistribution, Distribution
lazy from bnsim.dynamics.first_passage import Passage, first_passage
lazy from bnsim.dynamics.options import Flip, Restart
lazy from bnsim.dynamics.sampling.observations import SampledDistribution
lazy from bnsim.dynamics.steady_state import steady_state
lazy from bnsim.dynamics.time_course import TimeCourse, simulate
lazy from bnsim.formats.expression_table import read_expression
lazy from bnsim.markov.matrices import stationary
lazy from bnsim.network.loading import load, read, read_graph
lazy from bnsim.network.network import Network
lazy from bnsim.priors.wishart import NormalWishart
lazy from bnsim.uncertainty.finite import UncertaintyClass
lazy from bnsim.uncertainty.random import EpsilonContamination, PPoint
lazy from bnsim.utils.errors import BnsimError, ConvergenceError, ModelError, TooLargeError
lazy from bnsim.workflows.classification.report import Report, report
lazy from bnsim.workflows.protocols.effects import plot_screen, rank_experiments
lazy from bnsim.workflows.protocols.screen import screen

__version__ = "0.1.0"

__all__ = [
    "Attractor",
    "Attractors",
    "BaseDistribution",
    "Binarizer",
    "BnsimError",
    "ConvergenceError",
    "DepthNormalizer",
    "DirichletOBC",
    "Distribution",
    "EpsilonContamination",
    "ErrorEstimate",
    "ErrorMoments",
    "Flip",
    "GaussianOBC",
    "HistogramClassifier",
    "LogScale",
    "MAPClassifier",
    "MixtureClassifier",
    "ModelError",
    "Network",
    "NormalWishart",
    "PPoint",
    "Passage",
    "RMLClassifier",
    "RegulonClassifier",
    "Report",
    "Restart",
    "SampleSize",
    "SampledDistribution",
    "SavedClassifier",
    "TimeCourse",
    "TooLargeError",
    "UncertaintyClass",
    "attractors",
    "bayes_error",
    "error_moments",
    "first_passage",
    "load",
    "load_classifier",
    "optimal_regularization",
    "plot_screen",
    "rank_experiments",
    "read",
    "read_expression",
    "read_graph",
    "report",
    "sample_size",
    "save_classifier",
    "screen",
    "simulate",
    "stationary",
    "steady_state",
    "true_error",
]
