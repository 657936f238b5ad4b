"""Answers given known labels, against the enumeration of the model's own log-likelihood.

There are too many labels to list a powerset or a chain in full, or to try every set under rules.
"""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier

from pgmx.classifiers import FGFMClassifier, FLPClassifier
from pgmx.inference import FGFM, FLP, is_exact
from pgmx.models import FactorizedModel, LabelConstraints

QUIET = {"n_jobs": 1, "show_progress": False}
M = 15
rng = np.random.default_rng(0)
X = rng.normal(size=(250, 3))
SCORES = X @ rng.normal(size=(3, M)) + rng.normal(size=(250, M)) + rng.normal(size=(250, 1))
Y = (SCORES > 1.5).astype(int)
SETS, ROWS = np.array(list(product([0, 1], repeat=M))), X[:3]
FACTORS = [[*range(6), *range(9, M)], [6, 8], [7]]
RULES = LabelConstraints(implies=[(0, 6), (3, 14)], exclusive=[[1, 7, 9]], min_labels=9)
OBEYS = (SETS[:, 0] <= SETS[:, 6]) & (SETS[:, 3] <= SETS[:, 14])
OBEYS &= (SETS[:, [1, 7, 9]].sum(axis=1) <= 1) & (SETS.sum(axis=1) >= 9)
# Other labels in each row, so that seven are left open.
KNOWN = np.full((3, M), np.nan)
KNOWN[0, 7:], KNOWN[1, :8] = [0, 1, 0, 1, 1, 0, 1, 1], [1, 0, 1, 1, 0, 0, 1, 0]
KNOWN[2, ::2] = [0, 1, 1, 0, 1, 1, 0, 1]
AGREES = ((KNOWN[:, None] == SETS) | np.isnan(KNOWN[:, None])).all(axis=2)


def missed(true, predicted):
    return 3 * (true > predicted).sum(axis=-1) + (true < predicted).sum(axis=-1)


def utilities(loss, true, predicted):
    common, sizes = true @ predicted.T, true.sum(axis=1)[:, None] + predicted.sum(axis=1)
    if loss in ("f", "jaccard"):
        return 2 * common / sizes if loss == "f" else common / (sizes - common)
    if callable(loss):
        return -loss(true[:, None], predicted)
    return (sizes == 2 * common) * 1.0 if loss == "subset" else 2.0 * common - sizes


def places(sets):
    return np.asarray(sets, dtype=int) @ 2 ** np.arange(M)[::-1]


def enumerate_model(estimator, distribution):
    model = FactorizedModel(FACTORS, estimator, distribution=distribution, **QUIET).fit(X, Y)
    product = [model._product.given(model._features.encode(row[None])) for row in ROWS]
    logs = np.zeros((3, len(SETS)))
    for row, found in zip(logs, product, strict=True):
        for labels, factor in zip(found.partition, found.factors, strict=True):
            states, scores = factor.best(2 ** len(labels))
            digits = 2 ** np.arange(len(labels))
            row += scores[0, np.argsort(states[0] @ digits)][SETS[:, labels] @ digits]
    return model, np.exp(logs)


@pytest.fixture(scope="module", params=[None, LogisticRegression()], ids=["default", "own"])
def powerset(request):
    return enumerate_model(request.param, "powerset")


@pytest.fixture(scope="module", params=[None, LogisticRegression()], ids=["default", "own"])
def chain(request):
    return enumerate_model(request.param, "chain")


@pytest.fixture(scope="module", params=[(None, "powerset"), (None, "chain")], ids=str)
def either(request):
    return enumerate_model(*request.param)


def given_known(p):
    return p * AGREES / (p * AGREES).sum(axis=1, keepdims=True)


def assert_is_the_likelihood(model, p):
    assert (p > 0).all()
    assert_allclose(p.sum(axis=1), 1)
    some = np.r_[places(Y[:40]), np.random.default_rng(0).integers(len(SETS), size=40)]
    found = model.log_likelihood(ROWS.repeat(len(some), axis=0), np.tile(SETS[some], (3, 1)))
    assert is_exact(found)
    assert_allclose(found, np.log(p[:, some]).ravel())


def test_a_powerset_is_exact_and_gives_every_set_a_probability(powerset):
    model, p = powerset
    assert_is_the_likelihood(model, p)
    assert_allclose(model.predict_proba(ROWS), p @ SETS)
    for row, found in zip(p, model.top_k(ROWS, 300), strict=True):
        assert_allclose([chance for _, chance in found], np.sort(row)[:-301:-1])
        assert_allclose(row[places([list(s.values()) for s, _ in found])], np.sort(row)[:-301:-1])
    assert_allclose(model.sample(ROWS, 4000).mean(axis=1), p @ SETS, atol=0.03)
    answers = [model.predict(ROWS, loss) for loss in ("subset", "hamming", "f")]
    assert all(map(is_exact, [*answers, model.predict_proba(ROWS), model.top_k(ROWS)]))
    assert not is_exact(model.predict(ROWS, "jaccard"))


@pytest.mark.parametrize("rules", [None, RULES])
def test_a_powersets_decisions_are_the_best_of_all_sets(powerset, rules):
    model, p = powerset
    allowed, sizes = OBEYS | (rules is None), SETS.sum(axis=1)
    # The expected F of every set, from each label's gain at each size of prediction.
    gains = np.array([(p * 2 / (sizes + max(k, 1))) @ SETS for k in range(M + 1)])
    f = np.einsum("srm,sm->rs", gains[sizes], SETS) + p[:, :1] * (sizes == 0)
    for loss, worth in {"subset": p, "f": f, "hamming": (2 * p @ SETS - 1) @ SETS.T}.items():
        found = places(model.predict(ROWS, loss, constraints=rules))
        assert allowed[found].all()
        assert_allclose(worth[np.arange(3), found], worth[:, allowed].max(axis=1))


def test_the_export_of_a_powerset_is_exact(powerset):
    model, p = powerset
    network, names = model.to_pgmpy(ROWS[0]), [str(label) for label in range(M)]
    found = FLP(network).query(names, joint=False)
    assert is_exact(found)
    assert_allclose([found[name].values[1] for name in names], p[0] @ SETS)
    assert places([FLP(network).map_query(names)[name] for name in names]) == p[0].argmax()
    best_f = FGFM(network).f_measure_query(names)
    assert [best_f[name] for name in names] == model.predict(ROWS, "f")[0].tolist()


def test_a_long_chain_says_that_it_is_approximate(chain):
    model, p = chain
    assert_is_the_likelihood(model, p)
    answers = [model.predict(ROWS, loss) for loss in ("subset", "hamming", "f")]
    answers += [model.predict_proba(ROWS), model.top_k(ROWS), model.top_k(ROWS)[0]]
    answers.append(model.log_likelihood(ROWS, np.where(np.arange(M) < 1, Y[:3], np.nan)))
    assert not any(map(is_exact, answers))
    assert_allclose(model.predict_proba(ROWS), p @ SETS, atol=0.03)
    assert isinstance(model.predict_proba(ROWS).sum(), float)


def test_the_export_of_a_long_chain_keeps_its_mass(chain):
    model, p = chain
    names = [str(label) for label in range(M)]
    for known, expected in ((None, p[0]), (KNOWN[:1], given_known(p)[0])):
        network = model.to_pgmpy(ROWS[0], known=known)
        found = FLP(network).query(names, joint=False)
        assert not is_exact(network) and not is_exact(found)
        assert_allclose([found[name].values[1] for name in names], expected @ SETS, atol=0.02)
    joint = FLP(model.to_pgmpy(ROWS[0])).query(names).values.ravel()
    assert np.abs(joint - p[0]).sum() / 2 < 0.05


def test_probabilities_are_conditioned_on_the_known_labels(either):
    model, p = either[0], given_known(either[1])
    found = model.predict_proba(ROWS, known=KNOWN)
    assert is_exact(found)
    assert_allclose(found, p @ SETS, atol=1e-12)
    for row, ranking in zip(p, model.top_k(ROWS, 200, known=KNOWN), strict=True):
        assert_allclose([chance for _, chance in ranking], np.sort(row)[:-129:-1])
    assert_allclose(model.sample(ROWS, 4000, known=KNOWN).mean(axis=1), p @ SETS, atol=0.03)
    best = SETS[p.argmax(axis=1)]
    assert_allclose(model.log_likelihood(ROWS, best, known=KNOWN), np.log(p.max(axis=1)))
    assert np.isneginf(model.log_likelihood(ROWS, 1 - best, known=KNOWN)).all()


@pytest.mark.parametrize("rules", [None, RULES])
@pytest.mark.parametrize("loss", ["subset", "hamming", "f", "jaccard", missed])
def test_the_rest_is_the_best_given_the_known_labels(either, loss, rules):
    model, p = either[0], given_known(either[1])
    found = model.predict(ROWS, loss, constraints=rules, known=KNOWN)
    assert is_exact(found)
    for row, agrees, own in zip(p, AGREES, found, strict=True):
        allowed = agrees & (OBEYS | (rules is None))
        assert allowed[places(own)]
        worth = row[agrees] @ utilities(loss, SETS[agrees], np.vstack([own, SETS[allowed]]))
        assert worth[0] == pytest.approx(worth.max())


def test_a_long_chain_with_few_known_labels_is_close_and_marked(chain):
    model, p = chain
    p = p * SETS[:, 14] / (p @ SETS[:, 14])[:, None]
    found = model.predict_proba(ROWS, known={14: 1})
    assert not is_exact(found)
    assert_allclose(found, p @ SETS, atol=0.1)
    assert_array_equal(places(model.predict(ROWS, known={14: 1})), p.argmax(axis=1))


def test_a_row_does_not_depend_on_what_the_others_know(either):
    model, known = either[0], np.where(np.arange(3)[:, None] == 1, np.nan, KNOWN)
    assert_allclose(model.predict_proba(ROWS, known=known)[1], model.predict_proba(ROWS)[1])
    for loss in ("subset", "f"):
        found = model.predict(ROWS, loss, constraints=RULES, known=known)
        assert_array_equal(found[1], model.predict(ROWS, loss, constraints=RULES)[1])


def test_known_labels_that_break_the_rules_are_refused(either):
    known = pd.DataFrame({0: [1, 1, 1], 6: [np.nan, 1, 0]})
    with pytest.raises(ValueError, match="known labels of row 2"):
        either[0].predict(ROWS, constraints=RULES, known=known)


@pytest.mark.parametrize(
    "classifier",
    [
        FLPClassifier(),
        FGFMClassifier(),
        FGFMClassifier(average="macro"),
        FGFMClassifier(LogisticRegression(), "joint", two_step=True),
        FLPClassifier(LogisticRegression(), "joint", distribution="chain"),
        FLPClassifier(FrozenEstimator(OneVsRestClassifier(LogisticRegression()).fit(X, Y[:, :3]))),
    ],
    ids=repr,
)
def test_a_known_label_tells_a_classifier_its_copy(classifier):
    coin = np.random.default_rng(1).integers(2, size=250)
    labels = pd.DataFrame({"a": coin, "b": coin, "c": Y[:, 2]})
    classifier.set_params(**QUIET).fit(X[:200], labels[:200])
    known = labels[200:][["b"]]
    found = classifier.predict(X[200:], known=known)
    assert_array_equal(found[["a", "b"]], labels[200:][["a", "b"]])
    chances = classifier.predict_proba(X[200:], known=known)
    assert_allclose(chances[:, :2], labels[200:][["a", "b"]], atol=0.2)
