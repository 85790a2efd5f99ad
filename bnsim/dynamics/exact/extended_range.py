"""Asynchronous transitions whose rates span more than the floating-point range."""

from typing import Self

import numpy as np
from scipy import sparse

from bnsim.dynamics.chain import Chain
from bnsim.dynamics.exact.asynchronous import AsynchronousTransitions
from bnsim.markov.graph import CsrGraph, build_rate_matrix
from bnsim.markov.occupancy import ExtendedRangeOccupancySolver, OccupancySolver
from bnsim.utils.errors import TooLargeError
from bnsim.utils.parallel import Workers

_MAX_PERTURBED_NODES = 12


class ExtendedRangeTransitions(AsynchronousTransitions):
    """The transitions of both the rules and the perturbation. Under jump update, time counts jumps.

    They therefore represent an unperturbed asynchronous chain, whatever the dynamics of `chain`.
    """

    def __init__(self, chain: Chain, workers: Workers) -> None:
        if chain.is_perturbed and len(chain.nodes) > _MAX_PERTURBED_NODES:
            raise TooLargeError(
                "rates on three or more scales that span over 1e100 can be solved with a perturbation for "
                f"at most {_MAX_PERTURBED_NODES} free nodes, and there are {len(chain.nodes)}"
            )
        super().__init__(chain, workers)
        self.chain, self.is_active = chain, np.ones(self.graph.size, bool)

    def build_occupancy_solver(self) -> OccupancySolver:
        chain, size = self.chain, self.graph.size
        rates = build_rate_matrix(self.graph)
        if chain.is_perturbed:
            hamming_distances = np.bitwise_count(np.arange(size)[:, None] ^ np.arange(size))
            rates += sparse.csr_array(
                (chain.flip * (hamming_distances == 1) + chain.restart / size) * self.is_active[:, None]
            )
        return ExtendedRangeOccupancySolver(CsrGraph.from_matrix(rates), chain.update == "jump", self.workers)

    def make_absorbing(self, is_target: np.ndarray) -> Self:
        absorbing = super().make_absorbing(is_target)
        absorbing.is_active = ~is_target
        return absorbing
