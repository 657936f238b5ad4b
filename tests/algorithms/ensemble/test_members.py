"""The parts of the default learner, each against scikit-learn or a formula."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, sparse
from scipy.spatial.distance import cdist
from scipy.special import expit, logsumexp
from scipy.stats import norm
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.naive_bayes import MultinomialNB

from pgmx.algorithms.ensemble import kernel_ridge
from pgmx.algorithms.ensemble.forest import BinnedRows, Binning, ForestParams, GrownForest
from pgmx.algorithms.ensemble.lasso import Design, fit_lasso
from pgmx.algorithms.ensemble.naive_bayes import BayesFit
from pgmx.algorithms.ensemble.ridge_tuning import feature_weights, tune_ridge
from pgmx.algorithms.ensemble.stacking import Choices, Prior, fit_logistic, fit_softmax
from pgmx.algorithms.multilabel.protocols import Problem
from pgmx.algorithms.multilabel.scaling import Scaling, dense
from pgmx.kernels.lasso import descend


def problem_of(X, **rows):
    return Problem(X, np.zeros((len(X), 1), dtype=int), np.array([2]), None, "auto", 0, **rows)


def lasso(X, y):
    return fit_lasso(Design.of(X), y, np.ones(len(y)), problem_of(X))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_scaling_ignores_units_and_containers_and_keeps_zeros(rng):
    X = np.column_stack([rng.normal(size=50), rng.random((50, 30)) < 0.05, np.ones(50)])
    scaled = Scaling.learn(X).apply(X)
    assert sparse.issparse(scaled)
    for other in (X * rng.uniform(1e-6, 1e6, 32) + 0, X + 5, sparse.csr_matrix(X)):
        assert_allclose(dense(Scaling.learn(other).apply(other)), dense(scaled), atol=1e-9)


@pytest.mark.parametrize("group_size", [1, 3, 510])
def test_ridge_equals_scikit_learn_and_a_refit_without_each_group(rng, group_size):
    n = max(30, group_size + 30)
    X, targets = rng.normal(size=(n, 3)), rng.integers(2, size=(n, 2)).astype(float)
    weights, groups = rng.uniform(0.5, 2, n), rng.permutation(n) // group_size
    problem = problem_of(X, sample_weight=weights, groups=groups)
    ridge = kernel_ridge.Ridge(X, problem, kernel_ridge.RidgeParams(1, 0.2, n))
    squares = cdist(X, X, "sqeuclidean", w=(X.var(axis=0) + 1 / n) ** -0.5)
    gram = 1 + np.exp(-np.sqrt(squares / squares.mean() + 0.01))
    projection = ridge.project(sparse.csr_matrix(targets))
    reference = KernelRidge(alpha=0.2, kernel="precomputed")
    fitted = ridge.kernel.similarities(X) @ ridge.coefficients(projection)
    assert_allclose(fitted, reference.fit(gram, targets, weights).predict(gram), atol=5e-3)
    held_out = ridge.held_out(projection, sparse.csr_matrix(targets), slice(None))
    for row, found in enumerate(held_out[:40]):
        rest = groups != groups[row]
        reference.fit(gram[np.ix_(rest, rest)], targets[rest], weights[rest])
        assert_allclose(found, reference.predict(gram[[row]][:, rest])[0], atol=1e-2)


@pytest.mark.parametrize("group_size", [1, 4, 30])
def test_ridge_on_landmarks_equals_a_refit_in_which_a_group_has_no_weight(rng, group_size):
    X, targets = rng.normal(size=(90, 3)), sparse.csr_matrix(rng.random((90, 2)))
    weights, groups = rng.uniform(0.5, 2, 90), rng.permutation(90) // group_size
    whole, without = (
        kernel_ridge.Ridge(
            X, problem_of(X, sample_weight=own, groups=groups), kernel_ridge.RidgeParams(1, 0.2, 10)
        )
        for own in (weights, np.where(groups == 0, 1e-12, weights))
    )
    expected = without.kernel.similarities(X) @ without.coefficients(without.project(targets))
    found = whole.held_out(whole.project(targets), targets, slice(None))
    assert_allclose(found[groups == 0], expected[groups == 0], atol=1e-8)


@pytest.mark.parametrize("noise", [0.1, 3])
def test_tuning_picks_what_refitting_without_each_group_would(rng, noise):
    X, weights, groups = rng.normal(size=(40, 2)), rng.uniform(0.5, 2, 40), np.arange(40) // 2
    y = np.sin(2 * X[:, :1]) + noise * rng.normal(size=(40, 1))
    y -= np.average(y, axis=0, weights=weights)
    errors = {}
    for sharpness, penalty in product([1, 3, 0.1], [0.02, 0.06, 0.2, 0.6, 2, 6]):
        gram = kernel_ridge.Kernel.on(X, kernel_ridge.feature_scales(X), sharpness).similarities(X)
        model, folds = KernelRidge(alpha=penalty, kernel="precomputed"), PredefinedSplit(groups)
        found = cross_val_predict(model, gram, y, cv=folds, params={"sample_weight": weights})
        errors[sharpness, penalty] = weights @ (found - y)[:, 0] ** 2
    problem = problem_of(X, sample_weight=weights, groups=groups)
    assert tune_ridge(X, sparse.csr_matrix(y), problem)[:2] == min(errors, key=errors.get)


@pytest.mark.parametrize("form", [np.array, sparse.csr_matrix])
def test_a_weighted_kernel_is_the_plain_one_on_rescaled_features(rng, form):
    X, weights = rng.normal(size=(20, 3)), np.array([4, 0, 0.25])
    plain = kernel_ridge.Kernel.on(X * weights**0.5, np.ones(3)).similarities(X * weights**0.5)
    assert_allclose(kernel_ridge.Kernel.on(form(X), weights).similarities(form(X)), plain)


@pytest.mark.parametrize("form", [np.array, sparse.csr_matrix])
def test_features_are_weighed_by_their_correlation_unless_chance_explains_it(rng, form):
    Y = rng.integers(2, size=(300, 6))
    X = np.hstack([Y.repeat(3, axis=1) + rng.normal(size=(300, 18)), rng.random((300, 18)) * 4])
    scores = 300 * np.average(np.corrcoef(X.T, Y.T)[:36, 36:] ** 2, axis=1, weights=Y.var(axis=0))
    weights = feature_weights(form(X), sparse.csc_matrix(Y, dtype=float), seed=0)
    assert_allclose(weights, np.maximum(1 - 2 / scores, 0), atol=1e-9)
    noise = rng.normal(size=(300, 200))
    assert feature_weights(form(noise), sparse.csc_matrix(Y, dtype=float), seed=0) is None


def test_descent_reaches_the_conditions_of_an_optimum(rng):
    X = rng.normal(size=(200, 10))
    y = (rng.random(200) < expit(X[:, 0] - X[:, 1])).astype(float)
    used, weights, logits = (np.arange(200) < 150).astype(float), np.zeros(11), np.zeros(200)
    for _ in range(20):
        descend(*Design.of(X), y, used, 6.0, 1.0, weights, logits)
    assert_allclose(logits, weights[0] + X @ weights[1:], atol=1e-9)
    gradients, active = X.T @ (used * (y - expit(logits))) - weights[1:], weights[1:] != 0
    assert 2 <= active.sum() < 10
    assert_allclose(gradients[active], 6 * np.sign(weights[1:][active]), atol=1e-4)
    assert (np.abs(gradients[~active]) <= 6).all()


def test_lasso_finds_one_word_among_many_and_holds_rows_out(rng):
    X = (rng.random((300, 500)) < 0.1).astype(float)
    weights, held_out = lasso(X, X[:, 7].copy())
    assert weights[1:].argmax() == 7
    assert ((held_out > 0) == X[:, 7]).all()
    noise = rng.integers(2, size=300).astype(float)
    assert roc_auc_score(noise, lasso(X, noise)[1]) < 0.6


def test_lasso_holds_the_validation_rows_of_a_long_table_out(rng):
    X, y = sparse.identity(12_000, format="csr"), rng.integers(2, size=12_000).astype(float)
    X = sparse.hstack([X, (y + rng.normal(size=12_000))[:, None]], format="csr")
    problem = Problem(X, y[:, None], np.array([2]), None, "auto", 0)
    held_out = fit_lasso(Design.of(X), y, problem.weights, problem)[1]
    # Each row has a feature of its own, and the last one alone gives an area of Φ(1/√2).
    assert roc_auc_score(y[problem.validation_rows], held_out) == pytest.approx(0.76, abs=0.02)


def grown_on(X, y, listed=True, **rows):
    bins, one_hot = Binning.learn(X).apply(X), sparse.csr_matrix(y[:, None], dtype=float)
    binned = BinnedRows.of(bins, problem_of(X, **rows))
    if not listed:
        binned = binned._replace(starts=np.zeros_like(binned.starts))
    rounds = [binned.grow_round(y, one_hot, ForestParams(4, 1, 2, 2), [n]) for n in range(10)]
    grown = GrownForest(rounds, binned.sample_weight)
    return grown, grown.out_of_bag(grown.members @ one_hot)[:, 0]


def test_forest_learns_an_interaction_and_holds_rows_out(rng):
    X = rng.normal(size=(400, 3))
    y = (X[:, 0] * X[:, 1] > 0).astype(int)
    grown, held_out = grown_on(X, y)
    assert np.mean((held_out > 0.5) == y) > 0.9
    neighbours = grown.out_of_bag(grown.members)
    assert_allclose(neighbours.sum(axis=1), 1)
    assert not neighbours.diagonal().any()


def test_a_forest_holds_whole_groups_out(rng):
    X, groups = rng.normal(size=(60, 3)), rng.integers(9, size=60)
    grown = grown_on(X, rng.integers(2, size=60), groups=groups)[0]
    neighbours = grown.out_of_bag(grown.members)
    assert_allclose(neighbours.sum(axis=1), 1)
    assert not neighbours[groups[:, None] == groups].any()


def test_the_shortcut_for_sparse_features_changes_no_prediction(rng):
    X = (rng.random((200, 40)) < 0.1) * rng.integers(1, 4, (200, 40)).astype(float)
    y = (X[:, 0] + X[:, 1] > 0).astype(int)
    assert_allclose(grown_on(X, y)[1], grown_on(X, y, listed=False)[1], atol=0.11)


def test_stacking_maximises_the_posterior(rng):
    terms, default = rng.normal(size=(3, 500, 4)), np.array([0.5, 0.5, 0])
    y = (np.tensordot([2, 0, -1], terms, 1) + rng.gumbel(size=(500, 4))).argmax(axis=1)

    observed, row_weights = y[:, None] == np.arange(4), rng.uniform(0.5, 2, 500)
    observed[:100, 0] = True  # these rows may be of either of two classes

    def loss(weights, terms, observed):
        scores = np.tensordot(weights, terms, 1)
        fit = logsumexp(scores, axis=1) - logsumexp(scores, axis=1, b=observed)
        return row_weights @ fit + 2.5 * np.sum((weights - default) ** 2)

    choices = Choices(terms, np.ones((500, 4), dtype=bool), observed, row_weights)
    found = fit_softmax(choices, Prior(default, 5.0), start=np.zeros(3))
    assert_allclose(found, optimize.minimize(loss, default, (terms, observed)).x, atol=0.04)
    pairs, is_first = terms[:, :, :2] * [0, 1], y == 1
    found = fit_logistic(terms[:, :, 1], is_first, row_weights, Prior(default, np.full(3, 5.0)))
    expected = optimize.minimize(loss, default, (pairs, np.c_[~is_first, is_first])).x
    assert_allclose(found, expected, atol=0.03)


def test_naive_bayes_is_the_textbook_model_fitted_without_a_rows_group(rng):
    X, y = sparse.csr_matrix(rng.random((60, 9)) < 0.3, dtype=float), rng.integers(3, size=60)
    weights, groups = rng.uniform(0.5, 2, 60), np.arange(60) % 6
    problem = Problem(X, y[:, None], np.array([3]), None, "auto", 0, weights, groups)
    found = BayesFit(X, sparse.csr_matrix(np.eye(3)[y]), problem).held_out(np.arange(0, 60, 6))

    kept, held = groups != 0, X[groups == 0].toarray()
    frequencies = weights[kept] @ X[kept] + 1
    model = MultinomialNB(alpha=0.3 * 9 * frequencies / frequencies.sum())
    log_p = model.fit(X[kept], y[kept], weights[kept]).feature_log_prob_
    expected = held @ (log_p - np.log(frequencies / frequencies.sum())).T
    assert_allclose(found * np.sqrt(held.sum(axis=1, keepdims=True) + 1), expected, atol=1e-9)


def test_naive_bayes_on_numbers_compares_normal_densities(rng):
    y, groups = rng.integers(3, size=60), np.arange(60) % 6
    X = rng.normal(y[:, None], [1, 2, 3, 4])
    problem = Problem(X, y[:, None], np.array([3]), None, "auto", 0, None, groups)
    found = BayesFit(X, sparse.csr_matrix(np.eye(3)[y]), problem).held_out(np.arange(0, 60, 6))

    overall, held = norm(X.mean(axis=0), X.std(axis=0)), X[groups == 0]
    for state in range(3):
        rows = np.vstack([X[(groups != 0) & (y == state)], np.tile(X.mean(axis=0), (10, 1))])
        ratios = norm(rows.mean(axis=0), X.std(axis=0)).logpdf(held) - overall.logpdf(held)
        assert_allclose(found[:, state] * np.sqrt(5), ratios.sum(axis=1))
