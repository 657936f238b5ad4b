"""A chain's search and averages, against its full list of combinations."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

from pgmx.algorithms.multilabel.chain import Chain, chain_distribution, wants_chain


@pytest.fixture(params=range(3))
def chain_and_listing(request):
    rng = np.random.default_rng(request.param)
    n_states, order = np.array([2, 3, 2, 2, 4, 2]), rng.permutation(6)
    biases, weights = rng.normal(size=(6, 4, 5, 1)), rng.normal(size=(6, 4, 7))

    def link(step, paths, sizes):
        assert_array_equal(sizes, (paths > 0).sum(axis=0))
        scores = biases[step] + np.tensordot(weights[step, :, :step], paths, 1)
        return softmax(scores[: n_states[order[step]]], axis=0)

    return Chain(link, order, n_states, np.full((5, 6), -1)), chain_distribution(
        link, order, n_states, 5
    )


def test_a_wide_beam_is_exact_and_the_default_finds_the_mode(chain_and_listing):
    chain, listing = chain_and_listing
    assert_allclose(listing.probabilities.sum(axis=1), 1)
    assert_allclose(chain.best(192)[1], listing.best(192)[1])
    assert_array_equal(chain.best(1)[0], listing.best(1)[0])


def test_averages_over_samples_are_near_the_exact_ones(chain_and_listing):
    chain, listing = chain_and_listing
    assert_allclose(np.hstack(chain.marginals()), np.hstack(listing.marginals()), atol=0.04)
    positive = np.array([1, 2, 0, 1, 3, 1])
    for found, exact in zip(chain.counts(positive), listing.counts(positive), strict=True):
        assert_allclose(found, exact, atol=0.07)


def test_a_chain_is_for_labels_whose_rows_mostly_differ():
    codes = np.random.default_rng(0).integers(2, size=(100, 12))
    assert wants_chain("auto", codes)
    assert not wants_chain("auto", codes[:, :4])
    assert not wants_chain("powerset", codes)


def test_unknown_labels_are_summed_out(chain_and_listing):
    chain, listing = chain_and_listing
    codes = np.tile([1, -1, 0, -1, -1, -1], (5, 1))
    fits = (listing.combinations[:, [0, 2]] == [1, 0]).all(axis=1)
    exact = listing.probabilities[:, fits].sum(axis=1)
    assert_allclose(np.exp(listing.log_probability(codes)), exact)
    assert_allclose(np.exp(chain.log_probability(codes)), exact, atol=0.08)
