"""Expert knowledge holds in every phase, and is never changed."""

import copy
from itertools import permutations

import networkx as nx
import numpy as np
import pytest
from pgmpy.causal_discovery import ExpertKnowledge

from pgmx.estimators import H2PC
from tests.support import example_network, sample


@pytest.mark.parametrize("refine", [True, False])
@pytest.mark.parametrize("seed", range(8))
def test_random_knowledge_holds(refine, seed):
    rng, true = np.random.default_rng(seed), example_network("child")
    frame = sample(true, 1000, seed)
    frame = frame.mask(rng.random(frame.shape) < 0.03 * (seed % 2))
    order = list(frame)  # shuffled, so the knowledge contradicts the data
    required = {(order[0], order[9]), (order[9], order[17]), (order[3], order[4])}
    forbidden = set(sorted(true.edges())[seed::4]) - required
    space = {pair for pair in permutations(order, 2) if rng.random() < 0.7} | required
    tiers = [order[:6], order[10:18]]
    knowledge = ExpertKnowledge(list(forbidden), list(required), tiers, list(space))
    before = copy.deepcopy(vars(knowledge))

    for return_type in ("dag", "pdag"):
        graph = H2PC(frame).estimate(
            refine=refine, expert_knowledge=knowledge, max_indegree=2, return_type=return_type
        )
        arcs = set(graph.edges())  # an undirected edge is here both ways
        directed = nx.DiGraph([(u, v) for u, v in arcs if (v, u) not in arcs])
        assert len(arcs) > 10
        assert required <= set(directed.edges)
        assert arcs <= space - forbidden
        assert not [(u, v) for u, v in arcs if u in tiers[1] and v in tiers[0]]
        assert max(degree for _, degree in directed.in_degree) <= 2
        assert nx.is_directed_acyclic_graph(directed)
    assert vars(knowledge) == before


def test_a_known_direction_orients_the_edges_after_it(asia_rows):
    frame = asia_rows[["smoke", "bronc", "dysp"]].assign(constant=1)
    with pytest.warns(UserWarning, match="constant"):
        estimator = H2PC(frame)
    assert not estimator.estimate(return_type="pdag").directed_edges
    knowledge = ExpertKnowledge(required_edges=[("smoke", "bronc")])
    pdag = estimator.estimate(expert_knowledge=knowledge, return_type="pdag")
    assert pdag.directed_edges == {("smoke", "bronc"), ("bronc", "dysp")}
    assert "constant" in pdag


def test_the_skeleton_keeps_required_edges_and_drops_impossible_ones(asia_rows):
    both_ways = [("smoke", "bronc"), ("bronc", "smoke")]
    knowledge = ExpertKnowledge([*both_ways, ("bronc", "dysp")], [("asia", "smoke")])
    skeleton = H2PC(asia_rows).skeleton(expert_knowledge=knowledge)
    assert skeleton.has_edge("asia", "smoke")
    assert skeleton.has_edge("bronc", "dysp")
    assert not skeleton.has_edge("smoke", "bronc")


EDGE = [("tub", "lung")]


@pytest.mark.parametrize(
    ("knowledge", "message"),
    [
        ({"forbidden_edges": [("smok", "tub")]}, "forbidden_edges: 'smok'. Did you mean 'smoke'"),
        ({"temporal_order": [["asia"], ["Tub"]]}, "temporal_order: 'Tub'"),
        ({"search_space": [("x", "tub")]}, "search_space: 'x'"),
        ({"required_edges": EDGE, "forbidden_edges": EDGE}, "both required and forbidden"),
        ({"required_edges": [*EDGE, ("lung", "tub")]}, "cycle: 'lung' -> 'tub' -> 'lung'"),
        ({"required_edges": EDGE, "search_space": [("asia", "tub")]}, "outside search_space"),
        ({"required_edges": [*EDGE, ("asia", "lung")]}, "give 'lung' 2 parents"),
        (
            {"required_edges": [*EDGE, ("lung", "xray")], "temporal_order": [["xray"], ["tub"]]},
            "from 'tub' to 'xray', against temporal_order",
        ),
    ],
)
def test_faulty_knowledge_is_named(asia_rows, knowledge, message):
    with pytest.raises(ValueError, match=message):
        H2PC(asia_rows).estimate(expert_knowledge=ExpertKnowledge(**knowledge), max_indegree=1)
