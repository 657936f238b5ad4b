import numpy as np
from scipy.special import expit

from pgmx.algorithms.multilabel.dependence import cut, merge_order, pair_log_p_values
from pgmx.algorithms.multilabel.indicators import Indicators


def log_p_values(Y, probabilities, X):
    return pair_log_p_values(Indicators(np.full(Y.shape[1], 2)), Y.astype(float), probabilities, X)


def test_independent_labels_are_seldom_called_dependent():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 5))
    probabilities = expit(X @ rng.normal(size=(5, 40)) + rng.uniform(-7, 0, 40))
    found = log_p_values(rng.random(probabilities.shape) < probabilities, probabilities, X)
    assert np.mean(found[np.triu_indices(40, 1)] < np.log(0.01)) < 0.02


def test_a_dependence_whose_sign_changes_is_found():
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(600, 10)), rng.random((600, 4)) < 0.5
    Y[:, 1] = Y[:, 0] ^ (X[:, 3] > 0)
    Y[:, 3] = Y[:, 2] ^ (np.abs(X[:, 5]) > 0.67)
    dependent = np.triu(log_p_values(Y, np.full(Y.shape, 0.5), X) < np.log(1e-4), 1)
    assert np.argwhere(dependent).tolist() == [[0, 1], [2, 3]]


def test_rare_exclusive_labels_join_their_group_where_no_pair_shows_it():
    rng = np.random.default_rng(0)
    shares = np.r_[np.full(6, 0.16), np.full(4, 0.01)]
    Y = np.hstack([rng.multinomial(1, shares, 1500) for _ in range(2)])
    probabilities = np.tile(shares, (1500, 2))
    pairs = log_p_values(Y, probabilities, np.zeros((1500, 1)))
    assert pairs[6:10, :6].min() > np.log(0.01)
    assert cut(merge_order(pairs, Y - probabilities), 18) == (
        tuple(range(10)),
        tuple(range(10, 20)),
    )
