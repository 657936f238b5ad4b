"""By default a search holds its level over all pairs, and reports each pair's test."""

import io
import pickle
from itertools import combinations
from math import comb

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats.contingency import association

from pgmx.datasets import make_label_factors
from pgmx.estimators import ILFDAG, ILFCompo, ILFGeneral, ILFInter, bootstrap_factors
from pgmx.models import LabelFactorization

QUIET = {"n_jobs": 1, "show_progress": False}
SEARCHES = [ILFCompo, ILFInter, ILFGeneral, ILFDAG]


def twenty_labels():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 3))
    return X, rng.random((400, 20)) < expit(0.5 * X @ rng.normal(size=(3, 20)) - 1)


def weak_words(n_rows, n_words, spread=2.4, n_labels=4):
    """Labels with the same probabilities. The first two often share their random number."""
    rng = np.random.default_rng(0)
    X = (rng.random((n_rows, n_words)) < 0.05).astype(int)
    logits = X @ rng.normal(size=n_words)
    uniforms = rng.random((n_rows, n_labels))
    uniforms[::2, 1] = uniforms[::2, 0]
    return X, uniforms < expit(spread * (logits - np.median(logits)) / logits.std())[:, None]


@pytest.mark.parametrize("search", [ILFCompo, ILFInter, ILFDAG])
def test_twenty_independent_labels_stay_apart(search):
    estimator = search.from_xy(*twenty_labels())
    assert len(estimator.estimate(0.05, **QUIET)) == 20
    assert len(estimator.estimate(0.05, correction=None, **QUIET)) < 20


def test_twenty_independent_labels_stay_apart_in_resamples():
    found = bootstrap_factors(ILFCompo.from_xy(*twenty_labels()), n_resamples=3, **QUIET)
    assert (found.together.to_numpy() == np.eye(20)).all()


@pytest.mark.parametrize(
    ("search", "shape"),
    [
        (ILFCompo, (1000, 500)),
        (ILFCompo, (800, 200, 1.2)),
        (ILFInter, (800, 300)),
        (ILFDAG, (800, 300)),
    ],
)
def test_many_weak_words_make_no_edge_and_hide_none(search, shape):
    assert list(search.from_xy(*weak_words(*shape)).estimate(**QUIET).graph.edges) == [(0, 1)]


def test_words_that_nearly_fix_the_labels_make_no_edge():
    X, Y = weak_words(1000, 500, spread=5)
    assert ILFCompo.from_xy(X, Y[:, 1:]).estimate(**QUIET).edges.empty


def test_where_no_test_can_tell_the_search_says_so():
    X, Y = weak_words(300, 1200)
    with pytest.raises(ValueError, match="0 and 1.* 1,200 features and 300 rows"):
        ILFCompo.from_xy(X, Y).estimate(**QUIET)
    apart = np.c_[Y[:, 0], Y[::-1, 2], Y[:, 0]]
    assert ILFCompo.from_xy(X, apart).estimate(**QUIET).factors == ((0, 2), (1,))


@pytest.mark.parametrize(
    ("search", "options"),
    [*((search, {}) for search in SEARCHES), (ILFCompo, {"conditioning": "propensity"})],
)
def test_a_copy_shares_its_labels_factor_though_a_feature_fixes_both(search, options):
    x, other = np.random.default_rng(0).random((2, 200)) < 0.3
    frame = pd.DataFrame({"x": x, "a": x, "other": other, "b": np.where(x, "no", "yes")})
    found = search(frame, ["a", "other", "b"]).estimate(**options, **QUIET)
    assert found.factors == (("a", "b"), ("other",))
    assert found.graph["a"]["b"]["p_value"] <= 4.001 / comb(200, x.sum())


def test_labels_with_one_case_may_be_copies_by_chance():
    Y = np.eye(100, dtype=bool)[:, [0, *range(12)]]
    assert len(ILFCompo.from_xy(Y[:, :0], Y).estimate(**QUIET)) == 13


@pytest.mark.parametrize("search", SEARCHES)
def test_every_pair_has_a_test_that_is_stored(search):
    X, Y, _ = make_label_factors(2000, (3, 2, 1), n_features=4, n_states=4, random_state=3)
    found = search.from_xy(X, Y).estimate(**QUIET)
    tests = found.tests
    assert sorted(zip(tests["source"], tests["target"], strict=True)) == list(combinations(Y, 2))
    assert tests.notna().all(axis=None)
    assert tests["log_p_value"].is_monotonic_increasing
    shared = found.edges.columns.drop("cut")
    edges = tests.loc[tests["is_edge"], shared].reset_index(drop=True)
    pd.testing.assert_frame_equal(edges, found.edges[shared], check_dtype=False)
    apart = tests[tests["target"] == "y5"]
    assert (apart["p_value"] < 1).all()
    assert (apart["effect_size"].abs() < 0.08).all()

    found.to_json(file := io.StringIO())
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(found)).tests, tests)
    again = LabelFactorization.from_json(io.StringIO(file.getvalue()))
    pd.testing.assert_frame_equal(again.tests, tests)


def test_a_pair_has_the_same_effect_whether_or_not_it_is_an_edge():
    rng = np.random.default_rng(0)
    latent = rng.normal(size=(3, 1000)) + 0.5 * rng.normal(size=1000)
    Y = pd.DataFrame({"a": latent[0] > 0, "b": latent[1] > 1, "c": np.digitize(latent[2], [0, 1])})
    none, every = (
        ILFCompo(Y, list(Y)).estimate(level, **QUIET).tests.set_index(["source", "target"])
        for level in (1e-100, 0.5)
    )
    assert (none["is_edge"].sum(), every["is_edge"].sum()) == (0, 3)
    assert none["effect_size"]["a", "b"] == pytest.approx(Y["a"].corr(Y["b"]), abs=1e-6)
    cramers_v = association(pd.crosstab(Y["a"], Y["c"]))
    assert none["effect_size"]["a", "c"] == pytest.approx(cramers_v, abs=0.015)
    effects = (tests.filter(like="effect") for tests in (none, every))
    pd.testing.assert_frame_equal(*effects, atol=1e-3)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("conditioning", ["auto", "boundary"])
def test_a_constant_label_shows_no_effect(conditioning):
    X, Y = twenty_labels()
    estimator = ILFCompo.from_xy(X, np.c_[Y[:, 0], np.zeros(len(Y), bool)])
    pair = estimator.estimate(conditioning=conditioning, **QUIET).tests.iloc[0]
    assert pair[["p_value", "effect_size", "effect_low", "effect_high"]].tolist() == [1, 0, -1, 1]


def test_one_label_has_no_pairs():
    tests = ILFCompo.from_xy([[0], [1]] * 9, [0, 1] * 9).estimate(**QUIET).tests
    assert (len(tests), list(tests)[:3]) == (0, ["source", "target", "p_value"])
