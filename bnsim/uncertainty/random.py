"""Random uncertainty classes: ε-contamination (2.10) and p-point (2.11) of Esfahani (2014)."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Self, TypeIs

import numpy as np
from numpy.typing import ArrayLike

from bnsim.dynamics.conditions import Condition, build_state_mask, parse_condition
from bnsim.dynamics.distribution import BaseDistribution
from bnsim.dynamics.states import StateIndex
from bnsim.uncertainty.finite import UncertaintyClass
from bnsim.utils.errors import ModelError, format_names
from bnsim.utils.validation import (
    RandomState,
    require_memory,
    validate_distribution,
    validate_integer,
    validate_node_names,
    validate_probability,
)

type Block = Condition | Iterable[int]
"""A set of bins: the states that satisfy a condition, or a list of bin indices."""


class RandomClass:
    """A class of `size` independent random members, the base of `EpsilonContamination` and `PPoint`.

    A member is `base` plus, in each block of bins, the block's mass times a uniform Dirichlet vector.

    Parameters
    ----------
    base, blocks, masses, size, nodes
        See the attributes.

    Attributes
    ----------
    base : ndarray of shape (bins,)
        The constant part of every member.
    blocks : ndarray of int, shape (bins,)
        The block index of each bin. No block is empty.
    masses : ndarray of shape (block_count,)
        The probability mass that is distributed at random within each block.
    size : int
        The number of members.
    bins : int
        The number of bins.
    nodes : tuple of str or None
        The nodes whose states are the bins, the most significant bit first.
    """

    def __init__(
        self,
        base: np.ndarray,
        blocks: np.ndarray,
        masses: np.ndarray,
        size: int,
        nodes: tuple[str, ...] | None,
    ) -> None:
        self.base, self.blocks, self.masses, self.nodes = base, blocks, masses, nodes
        self.size, self.bins = validate_integer(size, "size"), len(base)
        self._block_sizes = np.bincount(blocks)

    @cached_property
    def mean(self) -> np.ndarray:
        """The expected member, of shape (bins,)."""
        return self.base + (self.masses / self._block_sizes)[self.blocks]

    @cached_property
    def coupling(self) -> np.ndarray:
        """For each block, the negated covariance of two of its bins in one member."""
        return (self.masses / self._block_sizes) ** 2 / (self._block_sizes + 1)

    @property
    def bin_variances(self) -> np.ndarray:
        """The variance of each bin in one member, which is the diagonal of `covariance`."""
        return (self.coupling * (self._block_sizes - 1))[self.blocks]

    @property
    def covariance(self) -> np.ndarray:
        """The covariance matrix of one member, of shape (bins, bins). Divide by `size` for the average."""
        require_memory(16 * self.bins**2, f"the covariance of {self.bins:,} bins")
        matrix = -self.coupling[self.blocks] * (self.blocks[:, None] == self.blocks)
        np.fill_diagonal(matrix, self.bin_variances)
        return matrix

    @cached_property
    def variance(self) -> float:
        """The trace of `covariance`: (2.32), or (2.33) with the masses squared."""
        return float(self.bin_variances.sum())

    @cached_property
    def squared_norm(self) -> float:
        """The squared Euclidean norm of `mean`."""
        return float(np.square(self.mean).sum())

    @property
    def members(self) -> np.ndarray:
        """Always raises ModelError, because the members are random; use `sample().members`."""
        raise ModelError("a random class has no members until it is drawn; use its .sample()")

    def sample(self, random_state: RandomState = None) -> UncertaintyClass:
        """Draw the members.

        Parameters
        ----------
        random_state : int, numpy.random.Generator or None, default None
            The seed or generator.

        Returns
        -------
        UncertaintyClass
            A finite class of `size` members.

        Raises
        ------
        TooLargeError
            If the members do not fit in memory.
        """
        require_memory(
            24 * self.size * self.bins, f"a class of {self.size:,} members over {self.bins:,} bins"
        )
        weights = np.random.default_rng(random_state).standard_exponential((self.size, self.bins))
        sorted_weights = weights[:, np.argsort(self.blocks, kind="stable")]
        block_sums = np.add.reduceat(sorted_weights, np.cumsum(self._block_sizes) - self._block_sizes, axis=1)
        return UncertaintyClass(self.base + weights * (self.masses / block_sums)[:, self.blocks], self.nodes)

    def marginal(self, nodes: Sequence[str]) -> RandomClass:
        """Return the same class with its nodes in another order.

        Parameters
        ----------
        nodes : sequence of str
            A permutation of the class's nodes.

        Returns
        -------
        RandomClass
            The class with its bins reordered.

        Raises
        ------
        ModelError
            If the bins are unnamed, or `nodes` is not a permutation of the class's nodes.
        """
        if self.nodes is None or sorted(nodes) != sorted(self.nodes):
            raise ModelError("a random class can only be reordered; take the marginal of its centre instead")
        if tuple(nodes) == self.nodes:
            return self
        order = (
            np.arange(self.bins).reshape((2,) * len(nodes)).transpose([*map(self.nodes.index, nodes)]).ravel()
        )
        return RandomClass(self.base[order], self.blocks[order], self.masses, self.size, tuple(nodes))

    def __repr__(self) -> str:
        domain = format_names(self.nodes or [f"{self.bins} bins"])
        return f"<{type(self).__name__}: {self.size} members over {domain}>"

    def __deepcopy__(self, memo: object) -> Self:
        """Return the immutable class itself, so that `sklearn.clone` copies no arrays."""
        return self


class EpsilonContamination(RandomClass):
    """The ε-contamination class (2.10).

    Each member is (1 - ε) `centre` plus ε times a distribution drawn uniformly from the simplex.

    Parameters
    ----------
    centre : BaseDistribution or array-like of shape (bins,)
        A steady state or a probability vector.
    epsilon : float
        The weight ε of the contamination, in [0, 1].
    size : int, default 10
        The number of members.
    nodes : iterable of str, optional
        The nodes of a steady state to keep, or the nodes whose states are the bins of a vector.

    Attributes
    ----------
    epsilon : float
        The weight of the contamination. See `RandomClass` for the other attributes.

    Raises
    ------
    ModelError
        If `centre` is not a distribution over the bins, or `epsilon` or `size` is out of range.

    Examples
    --------
    >>> import bnsim
    >>> random_class = bnsim.EpsilonContamination([1.0, 0.0], epsilon=0.5, size=3)
    >>> random_class.mean.tolist()
    [0.75, 0.25]
    >>> random_class.sample(random_state=0).members.shape
    (3, 2)
    """

    def __init__(
        self,
        centre: BaseDistribution | ArrayLike,
        epsilon: float,
        size: int = 10,
        nodes: Iterable[str] | None = None,
    ) -> None:
        probabilities, node_names = _resolve_center(centre, nodes)
        self.epsilon = validate_probability(epsilon, "epsilon")
        blocks, masses = np.zeros(len(probabilities), int), np.array([self.epsilon])
        super().__init__((1 - epsilon) * probabilities, blocks, masses, size, node_names)


class PPoint(RandomClass):
    """The p-point class (2.11).

    Each member has the same mass as `centre` in every block of `partition`, distributed uniformly at random
    within the block.

    Parameters
    ----------
    centre : BaseDistribution or array-like of shape (bins,)
        A steady state or a probability vector.
    partition : iterable of blocks
        Disjoint blocks, each a list of bin indices or a condition such as "p65 & !IkB". If any block is a
        condition, the remaining bins form one more block.
    size : int, default 10
        The number of members.
    nodes : iterable of str, optional
        The nodes of a steady state to keep, or the nodes whose states are the bins of a vector.

    Attributes
    ----------
    masses : ndarray of shape (block_count,)
        The mass of each non-empty block. See `RandomClass` for the other attributes.

    Raises
    ------
    ModelError
        If `centre` is not a distribution over the bins, blocks overlap, lists of indices omit a bin, or a
        condition is used with unnamed bins.

    Examples
    --------
    >>> import bnsim
    >>> random_class = bnsim.PPoint([0.0, 0.25, 0.25, 0.5], partition=["A"], nodes=["A", "B"])
    >>> random_class.mean.tolist()
    [0.125, 0.125, 0.375, 0.375]
    """

    def __init__(
        self,
        centre: BaseDistribution | ArrayLike,
        partition: Iterable[Block],
        size: int = 10,
        nodes: Iterable[str] | None = None,
    ) -> None:
        probabilities, node_names = _resolve_center(centre, nodes)
        blocks = _assign_blocks(partition, len(probabilities), node_names)
        masses = np.bincount(blocks, probabilities)
        super().__init__(np.zeros(len(probabilities)), blocks, masses, size, node_names)


def _resolve_center(
    center: BaseDistribution | ArrayLike, nodes: Iterable[str] | None
) -> tuple[np.ndarray, tuple[str, ...] | None]:
    """Return the probability vector of `center`, and its nodes if the bins are named."""
    node_names = None if nodes is None else validate_node_names(nodes)
    if isinstance(center, BaseDistribution):
        node_names = node_names or center.nodes
        return center.marginal(node_names).probabilities, node_names
    bin_count = None if node_names is None else StateIndex(node_names).size
    return validate_distribution(center, "the centre", bin_count), node_names


def _assign_blocks(partition: Iterable[Block], bin_count: int, nodes: tuple[str, ...] | None) -> np.ndarray:
    """Return the block index of each bin, with the non-empty blocks numbered consecutively."""
    blocks: list[Block] = [partition] if isinstance(partition, str) else list(partition)
    unassigned = len(blocks)
    block_indices = np.full(bin_count, unassigned)
    for index, block in enumerate(blocks):
        bins = _list_block_bins(block, bin_count, nodes)
        if len(overlap := bins[block_indices[bins] < index]):
            raise ModelError(f"the blocks {blocks[block_indices[overlap[0]]]!r} and {block!r} overlap")
        block_indices[bins] = index
    omitted_bins = np.flatnonzero(block_indices == unassigned)
    if len(omitted_bins) and not any(map(_is_condition, blocks)):
        raise ModelError(f"the partition omits the bins {format_names(omitted_bins)}")
    return np.unique(block_indices, return_inverse=True)[1]


def _is_condition(block: Block) -> TypeIs[Condition]:
    return isinstance(block, str) or hasattr(block, "items")


def _list_block_bins(block: Block, bin_count: int, nodes: tuple[str, ...] | None) -> np.ndarray:
    if _is_condition(block):
        if nodes is None:
            raise ModelError(f"the block {block!r} needs node names; pass a steady state, or nodes=")
        return np.flatnonzero(build_state_mask(parse_condition(block, nodes), nodes, {}))
    bins = np.array(list(block) if isinstance(block, Iterable) else None)
    if bins.dtype.kind not in "iu" or bins.ndim != 1 or not 0 <= bins.min() <= bins.max() < bin_count:
        raise ModelError(f"a block must list bins from 0 to {bin_count - 1}, got {block!r}")
    return bins
