import numpy as np
import pytest

import bnsim
from bnsim import EpsilonContamination, ModelError, PPoint
from bnsim.reproductions.zipf import compute_zipf_distributions

CENTER = compute_zipf_distributions(8, 1)[0]


@pytest.mark.parametrize(
    "random_class",
    [EpsilonContamination(CENTER, 0.6, 100_000), PPoint(CENTER, [[7, 0], [2], [1, 3, 4, 5, 6]], 100_000)],
    ids=repr,
)
def test_members_have_the_analytic_moments(random_class):
    members = random_class.sample(0).members
    np.testing.assert_allclose(members.mean(axis=0), random_class.mean, atol=2e-3)
    np.testing.assert_allclose(np.cov(members.T), random_class.covariance, atol=2e-4)
    assert random_class.variance == pytest.approx(np.trace(random_class.covariance))


def test_conditions_partition_a_steady_state():
    center = bnsim.steady_state(bnsim.load("p53"), 0.05)
    random_class = PPoint(center, ["p53 & ATM", {"p53": 0}]).marginal(center.nodes[::-1])
    for member in random_class.sample(0).members:
        distribution = bnsim.Distribution(member, random_class.nodes)
        for condition in ("p53 & ATM", "!p53", "p53 & !ATM"):
            assert distribution.probability(condition) == pytest.approx(center.probability(condition))


@pytest.mark.parametrize(
    ("partition", "message"),
    [
        ([[0, 1], [1, 2]], "overlap"),
        ([[0, 1]], "omits the bins"),
        ([[0, 8]], "from 0 to 7"),
        (["A"], "node names"),
    ],
)
def test_invalid_partitions_raise(partition, message):
    with pytest.raises(ModelError, match=message):
        PPoint(CENTER, partition)
