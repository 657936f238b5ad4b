from itertools import product

import numpy as np
import pytest

from pgmx.algorithms.label_factors.bounded_partition import bounded_partition


def random_weights(n_nodes, density, seed):
    rng = np.random.default_rng(seed)
    shape = n_nodes, n_nodes
    weights = np.triu(rng.exponential(size=shape) * (rng.random(shape) < density), 1)
    return weights + weights.T


def cut_weight(weights, parts):
    return (weights.sum() - sum(weights[np.ix_(part, part)].sum() for part in parts)) / 2


@pytest.mark.parametrize("max_size", [1, 2, 7, 40])
def test_parts_are_bounded_and_no_two_that_are_linked_would_fit_together(max_size):
    weights = random_weights(40, 0.1, max_size)
    parts = bounded_partition(weights, max_size)
    assert sorted(node for part in parts for node in part) == list(range(40))
    assert max(map(len, parts)) <= max_size
    for a, b in product(parts, parts):
        assert a is b or len(a + b) > max_size or not weights[np.ix_(a, b)].any()


def test_the_cut_of_a_small_graph_is_the_best():
    homes = np.array(list(product(*(range(node + 1) for node in range(7)))))
    together = homes[:, :, None] == homes[:, None, :]
    apart = ~together[together.sum(axis=2).max(axis=1) <= 3]
    ratios = []
    for seed in range(40):
        weights = random_weights(7, 0.7, seed)
        best = (apart * weights).sum(axis=(1, 2)).min() / 2
        ratios.append(cut_weight(weights, bounded_partition(weights, 3)) / best)
    assert ratios == pytest.approx([1] * 40)


def test_the_strongest_edge_is_cut_where_that_saves_two():
    weights = np.diag([3.0, 4.0, 3.0], 1)
    assert bounded_partition(weights + weights.T, 2) == [[0, 1], [2, 3]]
