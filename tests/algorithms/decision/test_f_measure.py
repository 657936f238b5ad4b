from functools import reduce
from itertools import product

import numpy as np
import pytest
from scipy.stats import binom

from pgmx.algorithms.decision.f_measure import best_f_decision, count_distribution


def combinations(n_labels):
    return np.array(list(product([False, True], repeat=n_labels)))


def f_measures(truths, predictions, beta):
    hits = truths.astype(float) @ predictions.T
    total = beta**2 * truths.sum(axis=1)[:, None] + predictions.sum(axis=1)
    return np.divide((1 + beta**2) * hits, total, out=np.ones_like(hits), where=total > 0)


def singletons(marginals):
    return [count_distribution(np.column_stack([1 - p, p]), combinations(1)) for p in marginals.T]


@pytest.mark.parametrize("beta", [1, 0.3, 2.0])
@pytest.mark.parametrize("sizes", [(1,), (5,), (1, 1, 1, 1, 1), (3, 1, 2, 2)])
def test_equals_enumeration(sizes, beta):
    rng = np.random.default_rng(0)
    tables = [rng.dirichlet(np.full(2**size, 0.2), 30) for size in sizes]
    factors = [count_distribution(t, combinations(s)) for t, s in zip(tables, sizes, strict=True)]
    chosen, expected = best_f_decision(factors, beta)

    everything = combinations(sum(sizes))
    joint = np.array([reduce(np.kron, row) for row in zip(*tables, strict=True)])
    np.testing.assert_allclose(expected, (joint @ f_measures(everything, everything, beta)).max(1))
    np.testing.assert_allclose(expected, np.diag(joint @ f_measures(everything, chosen, beta)))


@pytest.mark.parametrize("beta", [1, 0.5, 3])
def test_large_predictions_equal_plain_gfm(beta):
    rng = np.random.default_rng(1)
    n_labels = 40
    positives = rng.random((60, n_labels)) < np.linspace(0, 0.9, 60)[:, None]
    probabilities = rng.dirichlet(np.full(60, 0.03), 50)
    chosen, expected = best_f_decision([count_distribution(probabilities, positives)], beta)

    best = probabilities @ ~positives.any(axis=1)
    for k in range(1, n_labels + 1):
        gains = probabilities @ (
            positives * (1 + beta**2) / (beta**2 * positives.sum(1) + k)[:, None]
        )
        best = np.maximum(best, np.sort(gains)[:, -k:].sum(axis=1))
    np.testing.assert_allclose(expected, best)
    assert chosen.sum(axis=1).min() < 12 < chosen.sum(axis=1).max()


def test_hundreds_of_singletons_keep_full_precision():
    n_labels, p = 400, 0.01
    chosen, expected = best_f_decision(singletons(np.full((1, n_labels), p)))
    others = np.arange(n_labels)
    by_size = [
        k * p * binom.pmf(others, n_labels - 1, p) @ (2 / (others + 1 + k))
        for k in range(1, n_labels + 1)
    ]
    assert expected[0] == pytest.approx(max(by_size), rel=1e-12)
    assert chosen.sum() == np.argmax(by_size) + 1


def test_ties_go_to_the_smaller_set_then_the_earlier_label():
    assert not best_f_decision(singletons(np.array([[0.5]])))[0].any()
    either = count_distribution(np.array([[0.5, 0.5]]), np.eye(2, dtype=bool))
    assert best_f_decision([either], beta=1e-9)[0].tolist() == [[True, False]]


@pytest.mark.parametrize("beta", [0, -1, np.nan, np.inf, "1", None])
def test_bad_beta_is_refused(beta):
    with pytest.raises((TypeError, ValueError), match="beta"):
        best_f_decision(singletons(np.array([[0.5]])), beta)
