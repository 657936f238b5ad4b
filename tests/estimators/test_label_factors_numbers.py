"""Label factors given continuous features: no false edge, and no true one lost."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit

from pgmx.datasets import make_label_factors
from pgmx.estimators import ILFDAG, ILFCompo, ILFGeneral, ILFInter

QUIET = {"n_jobs": 1, "show_progress": False}
# Each label's log odds, from five Gaussian features.
SHAPES = {
    "one threshold": lambda X: 4 * X[:, 0],
    "many weak features": lambda X: X.sum(axis=1),
    "a step": lambda X: 4 * (X[:, 0] > 0.7) - 2,
    "a valley": lambda X: 2 * X[:, 0] ** 2 - 2,
    "a product": lambda X: 3 * X[:, 0] * X[:, 1],
    "rare labels": lambda X: 2 * X[:, 0] - 5,
}


def problem(shape="one threshold", seed=0, n_rows=600):
    """Three labels with the same probabilities, which are independent given the features."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 5))
    Y = rng.random((n_rows, 3)) < expit(SHAPES[shape](X))[:, None]
    return X, pd.DataFrame(Y, columns=list("abc"))


def solve(X, Y, **options):
    return ILFCompo.from_xy(X, Y).estimate(**(QUIET | options))


def with_a_pair():
    X, Y = problem()
    return X, Y.assign(b=Y["b"].where(np.arange(len(Y)) % 2 == 0, Y["a"]))


@pytest.mark.parametrize("shape", SHAPES)
def test_features_explain_their_labels_whatever_the_shape(shape):
    assert sum(len(solve(*problem(shape, seed)).edges) > 0 for seed in range(8)) <= 1


@pytest.mark.filterwarnings("ignore:Rows repeat far more")
@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame])
def test_copies_of_rows_change_no_p_value(form):
    (X, Y), rows = with_a_pair(), np.tile(np.arange(600), 3)
    with pytest.warns(UserWarning, match="tested once, which leaves 600"):
        found = solve(form(X[rows]), Y.iloc[rows].reset_index(drop=True))
    assert list(found.graph.edges) == [("a", "b")]
    assert found.graph["a"]["b"] == pytest.approx(solve(X, Y).graph["a"]["b"], abs=0)


@pytest.mark.filterwarnings("error")
def test_replicates_that_happen_to_agree_are_no_copies():
    X = np.tile(problem(n_rows=200)[0], (8, 1))
    Y = np.random.default_rng(1).random((len(X), 3)) < expit(X[:, :1] - 1)
    assert solve(X, Y).edges.empty


def test_the_published_procedure_leaves_edges_behind_its_bins():
    assert len(solve(*problem(), conditioning="boundary")) == 1


@pytest.mark.parametrize("search", [ILFInter, ILFGeneral, ILFDAG])
def test_the_other_searches_read_numbers_in_full_too(search):
    estimator = search.from_xy(*with_a_pair())
    found = estimator.estimate(1e-3, **QUIET)
    assert (found.factors, found.features) == ((("a", "b"), ("c",)), ((0,), (0,)))
    assert len(estimator.estimate(1e-3, ci_test="permutation_g_sq", **QUIET)) == 1


@pytest.mark.parametrize("search", [ILFInter, ILFGeneral])
def test_an_exclusive_or_is_found_beside_numbers(search):
    X, Y = problem(n_rows=1000)
    b, c, noise = np.random.default_rng(1).random((3, 1000)) < [[0.5], [0.5], [0.1]]
    Y = pd.DataFrame({"a": b ^ c ^ noise, "b": b, "c": c, "d": Y["a"]})
    found = search.from_xy(X, Y).estimate(1e-3, **QUIET)
    assert found.factors == (("a", "b", "c"), ("d",))


@pytest.mark.parametrize(
    "write",
    [
        lambda X: np.exp(3 * X),
        lambda X: X * 1e-9 + 1,
        lambda X: np.round(40 + 12 * X).astype(int),
        lambda X: np.where(np.arange(len(X))[:, None] == 7, 1e9, X),
        lambda X: np.where(np.random.default_rng(1).random(X.shape) < 0.1, np.nan, X),
        lambda X: pd.DataFrame(X).assign(town=np.resize(["Lyon", "Nice", "Metz"], len(X))),
        lambda X: sparse.csr_array(X * (X > -0.5)),
    ],
    ids=["skewed", "tiny", "whole", "outlier", "gaps", "text", "sparse"],
)
@pytest.mark.filterwarnings("ignore:Whole numbers")
def test_the_true_pair_alone_is_found_however_numbers_are_written(write):
    X, Y = with_a_pair()
    found = solve(write(X), Y)
    assert found.factors == (("a", "b"), ("c",))
    assert all(0 in features for features in found.features)


def test_the_seed_the_threads_and_the_order_of_columns_change_nothing():
    X, Y = with_a_pair()
    X = pd.DataFrame(X).add_prefix("x")
    expected = solve(X, Y)
    assert solve(X, Y, random_state=5, n_jobs=2) == expected
    pd.testing.assert_frame_equal(solve(X.iloc[:, ::-1], Y).edges, expected.edges)


@pytest.mark.parametrize("switch", ["number", "state"])
def test_a_dependence_whose_sign_changes_with_x_is_found(switch):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"number": rng.normal(size=800), "state": rng.random(800) < 0.5})
    a, c, noise = rng.random((3, 800)) < [[0.5], [0.5], [0.25]]
    found = solve(X, pd.DataFrame({"a": a, "b": a ^ (X[switch] > 0) ^ noise, "c": c}))
    assert found.factors == (("a", "b"), ("c",))
    edge = found.graph.edges["a", "b"]
    assert edge["effect_measure"] == "Cramér's V"
    assert edge["effect_low"] < 0.5 < edge["effect_high"]


def test_labels_with_many_states():
    rng = np.random.default_rng(0)
    x, first, second = rng.normal(size=(3, 800))
    noises = {"a": first, "b": first + rng.normal(size=800), "c": second}
    Y = pd.DataFrame({name: np.digitize(2 * x + e, [-1, 1]) for name, e in noises.items()})
    assert solve(x[:, None], Y).factors == (("a", "b"), ("c",))


def test_discrete_features_keep_their_exact_tests():
    X, Y, _ = make_label_factors(2000, (3, 2), n_features=4, n_states=4, random_state=3)
    assert solve(X, Y) == solve(
        X, Y, conditioning="boundary", boundary_method="iamb", correction="holm"
    )
