"""Every answer of a model, against the enumeration of its own log-likelihood."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pgmpy.inference import BeliefPropagation, VariableElimination
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC

from pgmx.inference import FGFM, FLP
from pgmx.models import FactorizedModel, LabelFactorization

QUIET = {"n_jobs": 1, "show_progress": False}
PARTITION = [["d", "a", "level"], ["root"], ["b", "c"]]
POSITIVE = {"level": "high", "c": "yes"}


def problem(n_rows=150):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(n_rows, 3)), columns=["u", "v", "w"])
    scores = X.to_numpy() @ rng.normal(size=(3, 6)) + rng.normal(size=(n_rows, 1))
    scores += rng.normal(size=scores.shape)
    Y = pd.DataFrame(scores > 0, columns=["a", "b", "c", "d", "root", "level"]).astype(int)
    level = np.array(["low", "mid", "high"])[np.digitize(scores[:, 5], [-1, 1])]
    return X, Y.assign(c=np.where(Y.c, "yes", "no"), level=level)


@pytest.fixture(
    scope="module",
    params=itertools.product([None, LogisticRegression()], ["powerset", "chain"]),
    ids=str,
)
def enumerated(request):
    """A model, some rows, every label set, and its probability (rows, sets)."""
    (estimator, distribution), (X, Y) = request.param, problem()
    model = FactorizedModel(PARTITION, estimator, distribution=distribution, **QUIET).fit(X, Y)
    sets = pd.DataFrame(itertools.product(*model.classes_), columns=Y.columns)
    rows = X.iloc[np.arange(8).repeat(len(sets))]
    p = np.exp(model.log_likelihood(rows, pd.concat([sets] * 8))).reshape(8, -1)
    return model, X[:8], sets, p


def positives(frame):
    return np.column_stack([frame[name] == POSITIVE.get(name, 1) for name in frame]).astype(int)


def loss_table(loss, true, predicted):
    """(predicted, true)."""
    differences = (predicted.to_numpy()[:, None] != true.to_numpy()).sum(axis=2)
    h, y = positives(predicted), positives(true)
    hits, n_chosen, n_true = h @ y.T, h.sum(axis=1)[:, None], y.sum(axis=1)
    empty = n_chosen + n_true == 0
    return {
        "subset": differences > 0,
        "hamming": differences,
        "f": 1 - (5 * hits + empty) / (4 * n_true + n_chosen + empty),
        "jaccard": 1 - (hits + empty) / (n_true + n_chosen - hits + empty),
    }[loss]


def regrets(loss, predicted, sets, p):
    risks = (loss_table(loss, sets, predicted) * p).sum(axis=1)
    return risks - (p @ loss_table(loss, sets, sets).T).min(axis=1)


def test_it_is_a_distribution_with_these_marginals(enumerated):
    model, X, sets, p = enumerated
    assert_allclose(p.sum(axis=1), 1)
    for name, states, found in zip(sets, model.classes_, model.predict_proba(X), strict=True):
        assert_allclose(found, p @ (sets[name].to_numpy()[:, None] == states))


@pytest.mark.parametrize("loss", ["subset", "hamming", "f", "jaccard"])
def test_predictions_have_the_least_expected_loss(enumerated, loss):
    model, X, sets, p = enumerated
    predicted = model.predict(X, loss, beta=2, positive_states=POSITIVE)
    assert regrets(loss, predicted, sets, p).max() < 1e-9


def test_a_callable_loss_gets_the_true_labels_first(enumerated):
    model, X, sets, p = enumerated
    predicted = model.predict(X[:2], lambda true, predicted: sum(true != predicted))
    assert regrets("hamming", predicted, sets, p[:2]).max() < 1e-9
    wary = model.predict(X[:2], lambda true, predicted: true[0] > predicted[0], n_samples=200)
    assert (wary["a"] == 1)[p[:2] @ sets["a"] > 0.05].all()


def test_top_k_lists_the_most_probable_sets_in_order(enumerated):
    model, X, sets, p = enumerated
    records = sets.to_dict("records")
    for row, found in zip(p, model.top_k(X, 200), strict=True):
        assert_allclose([chance for _, chance in found], np.sort(row[row > 0])[::-1])
        assert_allclose([row[records.index(s)] for s, _ in found], [chance for _, chance in found])


def test_samples_follow_the_distribution(enumerated):
    model, X, sets, p = enumerated
    samples = model.sample(X[:2], 3000)
    shares = (samples[:, :, None] == sets.to_numpy()).all(axis=3).mean(axis=1)
    assert_allclose(shares, p[:2], atol=0.03)
    assert (samples != model.sample(X[:2], 3000, random_state=1)).any()


def test_engines_agree_with_the_model_on_its_export(enumerated):
    model, X, sets, p = enumerated
    network, names = model.to_pgmpy(X.iloc[0]), list(sets)
    assert network.check_model()
    for engine in (VariableElimination, BeliefPropagation):
        found = engine(network).query(["level"], show_progress=False)
        assert found.get_value(level="mid") == pytest.approx(p[0] @ (sets["level"] == "mid"))
    assert FLP(network).map_query(names) == model.predict(X).iloc[0].to_dict()
    for_f = model.predict(X, "f", positive_states=POSITIVE).iloc[0].to_dict()
    assert FGFM(network).f_measure_query(names, positive_states=POSITIVE) == for_f


def test_batches_change_nothing(enumerated, small_blocks):
    model, X, _, _ = enumerated
    whole = model.sample(X, 3), model.predict(X, "jaccard", positive_states=POSITIVE)
    small_blocks()
    assert_array_equal(model.sample(X, 3), whole[0])
    assert_array_equal(model.predict(X, "jaccard", positive_states=POSITIVE), whole[1])


def test_factors_multiply_the_frequencies_of_their_combinations():
    X, Y = problem()
    model = FactorizedModel(PARTITION, DummyClassifier(), **QUIET).fit(X, Y)
    expected = sum(np.log(Y.groupby(f)[f[0]].transform("size") / len(Y)) for f in PARTITION)
    assert_allclose(model.log_likelihood(X, Y.iloc[:, ::-1]), expected)
    with pytest.warns(UserWarning, match="not seen in training: .'level', 'unheard of'"):
        assert model.log_likelihood(X[:1], Y[:1].assign(level="unheard of")) == -np.inf


@pytest.mark.parametrize("estimator", [None, LogisticRegression(C=100)])
def test_a_large_chain_predicts_unseen_combinations(estimator):
    Y = np.random.default_rng(0).integers(2, size=(150, 14))
    model = FactorizedModel([range(14)], estimator, **QUIET).fit(Y[:130] * 1.5, Y[:130])
    for loss in ("subset", "f"):
        assert_array_equal(model.predict(Y[130:] * 1.5, loss), Y[130:])
    network = model.to_pgmpy(Y[140] * 1.5, max_combinations=20)
    assert max(cpd.get_values().shape[1] for cpd in network.cpds) == 16
    assert FLP(network).map_query(["0", "13"]) == {"0": Y[140, 0], "13": Y[140, 13]}


@pytest.mark.parametrize("estimator", [None, LogisticRegression()])
def test_selected_features_are_the_only_ones_that_a_factor_reads(estimator):
    X, Y = problem()
    X["v"] = np.where(X["v"] > 0, "up", "down")
    factorization = LabelFactorization([["a"], ["b"], ["d"]], [["u"], ["v", "w"], []])
    model = FactorizedModel(factorization, estimator, select_features=True, **QUIET)
    before = model.fit(X, Y[["a", "b", "d"]]).predict_proba(X)
    for change, moved in (({"u": 0}, [True, False, False]), ({"v": "up"}, [False, True, False])):
        assert (model.predict_proba(X.assign(**change)) != before).any(axis=0).tolist() == moved
    assert_allclose(before[:, 2], Y["d"].mean(), atol=0.02)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"factorization": PARTITION[:2]}, ValueError, "omits the labels 'b', 'c'"),
        ({"factorization": [*PARTITION, ["a"]]}, ValueError, "repeats 'a'"),
        ({"factorization": [*PARTITION, ["levle"]]}, ValueError, "Did you mean 'level'"),
        ({"select_features": True}, ValueError, "lists its features"),
        ({"distribution": "tree"}, ValueError, "distribution must be one of"),
        ({"estimator": SVC()}, TypeError, "predict_proba"),
        ({"discrete": ["z"]}, ValueError, "Unknown column in discrete: 'z'"),
    ],
)
def test_bad_arguments_are_refused_with_the_cause(arguments, error, message):
    with pytest.raises(error, match=message):
        FactorizedModel(PARTITION, **QUIET).set_params(**arguments).fit(*problem())


def test_bad_questions_are_refused_with_the_cause():
    X, Y = problem()
    model = FactorizedModel(PARTITION, DummyClassifier(), **QUIET)
    with pytest.raises(NotFittedError):
        model.predict(X)
    model.fit(X, Y)
    for ask, message in (
        (lambda: model.predict(X, "f1"), "must be one of"),
        (lambda: model.predict(X, "f"), "which state of 'c' is positive"),
        (lambda: model.predict(X, lambda true, predicted: true != predicted), "one finite number"),
        (lambda: model.top_k(X, 10**9), "past the limit"),
        (lambda: model.sample(X, 10**9), "past the limit"),
        (lambda: model.predict(X, max, n_samples=10**9), "past the limit"),
        (lambda: model.to_pgmpy(X[:1], max_combinations=10**9), "past the limit"),
        (lambda: model.to_pgmpy(X), "one row, not 150"),
        (lambda: model.log_likelihood(X, Y[:3]), "150 rows but Y has 3"),
    ):
        with pytest.raises(ValueError, match=message):
            ask()
