import networkx as nx

import bnsim
from bnsim.priors.constraints import Constraints, Segment


def test_paths_through_unmeasured_genes_become_segments():
    network = bnsim.Network.from_rules({"hidden": "!A", "B": "!hidden & B", "C": "hidden", "A": "C"})
    constraints = Constraints.from_pathway(network, ["A", "B", "C", "unrelated"])
    assert constraints.segments == (Segment(0, 1, 1), Segment(0, 2, -1), Segment(2, 0, 1))
    assert constraints.regulatory_sets == {0: [1, 2], 2: [0]}
    mutant = Constraints.from_pathway(network.fix({"hidden": 0}), ["A", "B", "C"])
    assert (mutant.segments, mutant.intervention_effects) == ((Segment(2, 0, 1),), {1: 1, 2: -1})


def test_statements_follow_table_3_2():
    graph = nx.DiGraph([(0, 3, {"sign": 1}), (1, 3, {"sign": -1, "unless": [2]})])
    graph.add_node(2, fixed=0)
    assert list(Constraints.from_pathway(graph, range(4)).iterate_statements()) == [
        ({0: 1, 1: 0}, 3, 1),
        ({1: 1, 2: 0}, 3, 0),
        ({}, 2, 0),
    ]


def test_conditional_repression_is_derived_from_the_rule():
    network = bnsim.Network.from_rules({"X": "!R | Shield"})
    assert Segment(1, 0, -1, (2,)) in Constraints.from_pathway(network, ["X", "R", "Shield"]).segments
