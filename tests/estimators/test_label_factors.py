"""The searches for label factors on sampled and real data."""

import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from pgmpy.causal_discovery import ExpertKnowledge
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import LinearSVC
from statsmodels.stats.multitest import multipletests

from benchmarks.label_factors_toy import LABELS, toy_problem
from benchmarks.multilabel_data import load
from pgmx.ci_tests import PermutationGSq
from pgmx.classifiers import FLPClassifier
from pgmx.datasets import make_label_factors
from pgmx.estimators import ILFDAG, ILFCompo, ILFGeneral, ILFInter

QUIET = {"n_jobs": 1, "show_progress": False}
PUBLISHED = QUIET | {"conditioning": "boundary"}
SEARCHES = [ILFCompo, ILFInter, ILFGeneral, ILFDAG]
X, Y, TRUTH = make_label_factors(3000, (3, 2, 1), n_features=4, n_states=4, random_state=3)
FRAME, NAMES = pd.concat([X, Y], axis=1), list(Y)


def solve(search, frame=FRAME, labels=NAMES, **options):
    return search(frame, labels).estimate(1e-4, **(QUIET | options))


def as_sets(found):
    return dict(zip(map(frozenset, found.factors), map(set, found.features), strict=True))


@pytest.mark.parametrize("search", SEARCHES)
def test_factors_and_features_are_recovered(search, capsys):
    before = FRAME.copy()
    found = solve(search)
    assert (found.factors, found.features) == (TRUTH.factors, TRUTH.features)
    assert set(map(frozenset, nx.connected_components(found.graph))) == as_sets(TRUTH).keys()
    pd.testing.assert_frame_equal(FRAME, before)
    assert "%" not in capsys.readouterr().err


@pytest.mark.parametrize("search", SEARCHES)
def test_types_order_and_threads_change_nothing(search):
    expected = solve(search)
    shuffled = FRAME.sample(frac=1, random_state=0).iloc[:, ::-1]
    assert as_sets(solve(search, shuffled)) == as_sets(expected)
    codes = FRAME.astype(int)
    texts = codes.map("state {}".format)
    for frame in (codes, codes.astype("Int64"), codes.astype(float), texts):
        assert solve(search, frame) == expected
    assert solve(search, codes.astype(pd.SparseDtype(int, 0))) == expected
    assert solve(search, codes.convert_dtypes(dtype_backend="pyarrow")) == expected
    estimator = pickle.loads(pickle.dumps(search(FRAME, NAMES)))
    with ThreadPoolExecutor(3) as pool:
        runs = [pool.submit(estimator.estimate, 1e-4, n_jobs=2, show_progress=False) for _ in "abc"]
    assert [run.result() for run in runs] == [expected] * 3


@pytest.mark.parametrize("search", SEARCHES)
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix, sparse.coo_array])
def test_arrays_are_named_by_column_number(search, container):
    found = search.from_xy(container(X.to_numpy(float)), container(Y.to_numpy())).estimate(
        1e-4, **QUIET
    )
    assert found.factors == ((0, 1, 2), (3, 4), (5,))
    assert found.features == tuple((int(name[1]),) for (name,) in TRUTH.features)


@pytest.mark.filterwarnings("error")
def test_a_pickle_holds_only_the_arguments():
    for estimator in (
        ILFCompo(FRAME[::-1], NAMES, state_names={"y0": [1, 0]}),
        ILFCompo.from_xy(sparse.csr_array(X.to_numpy(float)), Y.to_numpy(), discrete=[1]),
    ):
        expected, stored = estimator.estimate(**QUIET), pickle.dumps(estimator)
        assert stored.count(b"pgmx.") == 1
        assert pickle.loads(stored).estimate(**QUIET) == expected


def test_a_matrix_is_encoded_as_a_frame_is():
    rng = np.random.default_rng(0)
    numbers = np.c_[
        X.to_numpy(float), rng.normal(size=len(X)) + Y["y5"], Y["y0"] * rng.random(len(X))
    ]
    numbers[rng.random(numbers.shape) < 0.03] = np.nan
    with pytest.warns(UserWarning, match="Continuous columns.*2 bins: 4, 5"):
        expected = ILFCompo.from_xy(pd.DataFrame(numbers), Y).estimate(**PUBLISHED)
    by_default = ILFCompo.from_xy(pd.DataFrame(numbers), Y).estimate(**QUIET)
    for matrix in (numbers, sparse.csc_array(numbers)):
        assert ILFCompo.from_xy(matrix, Y).estimate(**PUBLISHED) == expected
        assert ILFCompo.from_xy(matrix, Y).estimate(**QUIET) == by_default


@pytest.mark.parametrize("search", SEARCHES)
def test_awkward_tables(search):
    rng = np.random.default_rng(0)
    frame = FRAME.assign(row=[f"r{i}" for i in range(len(FRAME))], same=1, empty=np.nan, never=0)
    frame[list(X)] = X.mask(rng.random(X.shape) < 0.01)
    with pytest.warns(UserWarning, match="constant|empty|identifier") as notices:
        found = solve(search, frame, [*NAMES, "never"])
    assert found.factors == (*TRUTH.factors, ("never",))
    assert found.features == (*TRUTH.features, ())
    assert len(notices) == 1
    assert {notice.filename for notice in notices} == {__file__}


@pytest.mark.parametrize("search", SEARCHES)
def test_any_names_one_label_and_no_features(search):
    names = [("a", 1), 7, "<b>", 2.5, ("a", 2), "y y"]
    frame = FRAME.set_axis(pd.Index([*X, *names], tupleize_cols=False), axis=1)
    assert solve(search, frame, names).factors == (tuple(names[:3]), tuple(names[3:5]), ("y y",))
    alone = search(FRAME, ["y5"], list(X)).estimate(1e-4, **QUIET)
    assert (alone.factors, alone.features) == ((("y5",),), TRUTH.features[2:])
    copies = pd.DataFrame({"a": Y["y0"], "b": Y["y0"]})
    assert as_sets(solve(search, copies, ["a", "b"])) == {frozenset("ab"): set()}


@pytest.mark.parametrize("search", [ILFCompo, ILFInter, ILFGeneral])
def test_a_needed_feature_that_is_mostly_missing_is_pointed_out(search):
    frame = FRAME.assign(x1=X["x1"].head(1000))
    with pytest.warns(UserWarning, match="'y3'.* lost most rows to missing cells in 'x1', so"):
        solve(search, frame)


def test_knowledge_reaches_h2pc_and_may_name_any_column():
    knowledge = ExpertKnowledge(required_edges=[("y4", "y5")], forbidden_edges=[("same", "y0")])
    with pytest.warns(UserWarning, match="constant"):
        found = solve(ILFDAG, FRAME.assign(same=1), expert_knowledge=knowledge)
    assert found.factors == (("y0", "y1", "y2"), ("y3", "y4", "y5"))


def test_an_exclusive_or_is_found_among_noise():
    frame, truth = toy_problem("Worst case", 5000, seed=0)
    assert list(map(list, solve(ILFInter, frame, LABELS))) == truth
    assert ("Y5",) in solve(ILFCompo, frame, LABELS).factors


def test_the_general_search_says_when_it_lacks_rows():
    X, Y, _ = make_label_factors(100, [3] * 6)
    with pytest.warns(UserWarning, match="will miss dependencies"):
        ILFGeneral.from_xy(X, Y).estimate(**QUIET)


def test_an_edge_has_the_smaller_p_value_of_its_two_tests():
    found, test = solve(ILFCompo), PermutationGSq(FRAME)
    features = {
        label: f for factor, f in zip(TRUTH, TRUTH.features, strict=True) for label in factor
    }
    assert found.graph.edges
    for u, v, edge in found.graph.edges(data=True):
        expected = min(test.run_test(u, v, features[label])[1] for label in (u, v))
        assert edge["p_value"] == pytest.approx(expected, rel=1e-9, abs=0)
        assert edge["cut"] is False


@pytest.mark.parametrize("correction", ["holm", "fdr_bh"])
def test_a_correction_is_that_of_statsmodels(correction):
    rng = np.random.default_rng(0)
    Y = rng.random((300, 8)) + 0.5 * rng.random((300, 1)) < 0.7
    found = ILFCompo.from_xy(Y[:, :0], Y).estimate(0.5, correction=correction, **QUIET).tests
    rejected, adjusted = multipletests(found["p_value"], 0.5, correction)[:2]
    assert 0 < rejected.sum() < 28
    assert found["is_edge"].tolist() == rejected.tolist()
    assert found["adjusted_p_value"].to_numpy() == pytest.approx(adjusted)


def test_a_correction_removes_false_edges():
    X, Y, truth = make_label_factors(2000, [2] * 30, n_states=8)
    estimator = ILFCompo.from_xy(X, Y)
    assert len(estimator.estimate(correction=None, **QUIET)) < 25
    assert len(estimator.estimate(**PUBLISHED)) < 25
    for correction in ("auto", "fdr_by", "bonferroni"):
        found = estimator.estimate(correction=correction, **QUIET)
        assert found.factors == truth.factors
    for _, _, edge in found.graph.edges(data=True):
        n_tests = edge["adjusted_p_value"] / edge["p_value"]
        assert round(n_tests) in (60 * 59 / 2, 60 * 59), "labels with unlike boundaries test twice"


@pytest.mark.parametrize("search", SEARCHES)
def test_the_weakest_link_is_cut(search):
    rng = np.random.default_rng(0)
    columns = [rng.random(4000) < 0.5]
    for noise in (0.1, 0.1, 0.4, 0.1):
        columns.append(columns[-1] ^ (rng.random(4000) < noise))
    frame = pd.DataFrame(dict(zip("xabcd", columns, strict=True)))
    whole = solve(search, frame, list("abcd"))
    assert (whole.factors, whole.cut_edges) == ((tuple("abcd"),), [])
    found = solve(search, frame, list("abcd"), max_factor_size=2)
    assert found.factors == (("a", "b"), ("c", "d"))
    assert ("b", "c") in found.cut_edges
    assert set(found.cut_edges) == {(u, v) for u, v, cut in found.graph.edges(data="cut") if cut}
    assert found.features == (("x",), ("x",)), "c depends on x once b is cut off"


@pytest.mark.parametrize("options", [{}, {"conditioning": "propensity"}])
def test_progress_ends_at_100_percent(options, instant_bars, capsys):
    solve(ILFCompo, show_progress=True, **options)
    shown = capsys.readouterr()
    assert not shown.out
    assert "ILF-Compo: 100%" in shown.err.split("\r")[-1]


def linear_problem(n_rows=2000):
    """a and b share only the features; b and c also share their noise."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 10))
    signal, noise = X.sum(axis=1) / 2, rng.logistic(size=(3, n_rows))
    labels = {"a": signal + noise[0], "b": signal + noise[1], "c": noise[1] + noise[2] - signal}
    return X * 10.0 ** np.arange(10) + 1e3, pd.DataFrame(labels) > 0


def by_scores(X, Y, **options):
    return ILFCompo.from_xy(X, Y).estimate(1e-4, conditioning="propensity", **(QUIET | options))


def test_scores_explain_away_what_binned_features_cannot():
    X, Y = linear_problem()
    found = by_scores(X, Y)
    assert (found.factors, found.features) == ((("a",), ("b", "c")), None)
    assert by_scores(sparse.csr_array(X), Y, n_jobs=2) == found
    assert ILFCompo.from_xy(X, Y).estimate(1e-4, **PUBLISHED).graph.has_edge("a", "b")


def test_scores_read_codes_text_and_gaps():
    codes = X.astype(int)
    for features in (X, codes, codes.to_numpy(), codes.map("s{}".format)):
        assert by_scores(features, Y).factors == TRUTH.factors
    gapped = codes.mask(np.random.default_rng(0).random(X.shape) < 0.005)
    assert by_scores(gapped, Y).factors == TRUTH.factors


def test_scores_say_once_how_the_features_were_read():
    X, Y = linear_problem(200)
    estimator = ILFCompo.from_xy(pd.DataFrame(X[:, :1]).map("${:.2f}".format), Y)
    with pytest.warns(UserWarning) as notices:
        for _ in range(2):
            estimator.estimate(conditioning="propensity", **QUIET)
    assert len(notices) == 1


def test_scores_come_from_rows_that_the_classifier_has_not_seen():
    X, Y = linear_problem(500)
    found = by_scores(X, Y.assign(c=Y["b"]), estimator=KNeighborsClassifier(1))
    assert found.graph.has_edge("b", "c")


def test_a_random_classifier_is_seeded_and_left_alone():
    X, Y = linear_problem(300)
    forest = ExtraTreesClassifier(3)
    first, second = (by_scores(X, Y, estimator=forest, n_folds=2) for _ in range(2))
    assert first == second
    assert first.graph.edges
    assert forest.random_state is None


def test_sparse_features_stay_sparse():
    class SparseOnly(ClassifierMixin, BaseEstimator):
        def fit(self, X, y):
            assert sparse.issparse(X)
            return self

        def predict_proba(self, X):
            return np.full((X.shape[0], 2), 0.5)

    wide, copies = sparse.eye(3000, 1_000_000, format="csr"), Y[["y0", "y0"]].to_numpy()
    assert by_scores(wide, copies, estimator=SparseOnly()).factors == ((0, 1),)
    with pytest.raises(ValueError, match="past the limit.*propensity"):
        ILFCompo.from_xy(wide, copies).estimate(**QUIET)


def test_scores_of_rare_constant_and_many_state_labels():
    X, Y = linear_problem(600)
    Y = Y.assign(once=np.arange(600) == 5, never=False, both=Y["b"] * 2 + Y["c"])
    with pytest.warns(UserWarning, match="constant"):
        assert by_scores(X, Y).factors == (("a",), ("b", "c", "both"), ("once",), ("never",))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((FRAME, ["y0", "Y1"]), "Unknown label: 'Y1'. Did you mean 'y1'"),
        ((FRAME, []), "labels is empty"),
        ((FRAME, "y0"), "list of names"),
        ((FRAME, ["y0", "y0"]), "more than once: 'y0'"),
        ((FRAME, ["y0"], ["y0"]), "also be a feature: 'y0'"),
        ((FRAME, ["y0"], ["z"]), "Unknown feature"),
        ((FRAME.iloc[:0], NAMES), "empty"),
        ((FRAME.to_numpy(), [0]), "must be a pandas DataFrame"),
        ((FRAME[["y0", "x0", "x0"]], ["y0"]), "Duplicate column names: 'x0'"),
        ((FRAME.assign(y1=Y["y1"].shift()), NAMES), "Label 'y1' is missing in 1 of"),
        ((FRAME.assign(y1=Y["y1"] + np.linspace(0, 1, 3000)), NAMES), "'y1' looks continuous"),
    ],
)
def test_bad_data(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ILFCompo(*arguments)


def test_bad_matrices():
    with pytest.raises(ValueError, match="5,001 labels are past the limit"):
        ILFCompo.from_xy(np.zeros((2, 1)), np.zeros((2, 5001), dtype=bool))
    with pytest.raises(ValueError, match="1,000,000 labels are past the limit"):
        ILFCompo.from_xy(np.zeros((10**6, 1)), sparse.eye(10**6))
    with pytest.raises(ValueError, match="n_bins must be at most 10,000"):
        ILFCompo.from_xy(X, Y, n_bins=40_000)
    with pytest.raises(ValueError, match="Label 'y0' has 1,200 states, past the limit"):
        by_scores(X, Y.assign(y0=pd.Categorical(np.arange(3000) % 1200)))
    with pytest.raises(ValueError, match="Column 0 has 40,000 states"):
        many = np.arange(40_000)
        ILFCompo.from_xy(many[:, None], many % 2, discrete=[0]).estimate(**QUIET)
    with pytest.raises(ValueError, match="X has 3000 rows but Y has 10"):
        ILFCompo.from_xy(X, Y[:10])
    with pytest.raises(ValueError, match="also be a feature: 'y0'"):
        ILFCompo.from_xy(FRAME, Y)
    with pytest.raises(ValueError, match="Column 1 .*infinite"):
        ILFCompo.from_xy(np.array([[0, 1], [1, np.inf]]), [0, 1]).estimate(**QUIET)


@pytest.mark.parametrize(
    ("search", "options", "message"),
    [
        (ILFCompo, {"significance_level": 5}, "between 0 and 1"),
        (ILFCompo, {"correction": "hlom"}, "Unknown correction 'hlom'"),
        (ILFCompo, {"max_factor_size": 0}, "max_factor_size"),
        (ILFCompo, {"conditioning": "score"}, "'boundary', 'propensity'"),
        (ILFCompo, {"estimator": KNeighborsClassifier()}, "conditioning='propensity'"),
        (ILFCompo, {"conditioning": "propensity", "estimator": LinearSVC()}, "predict_proba"),
        (ILFCompo, {"conditioning": "propensity", "n_folds": 1}, "n_folds"),
        (ILFCompo, {"conditioning": "propensity", "ci_test": lambda *_: True}, "its own table"),
        (ILFInter, {"boundary_method": "gs"}, "'gs'"),
        (ILFDAG, {"dag": nx.DiGraph([("x0", "y0")])}, "no node for 'y1'"),
        (ILFDAG, {"dag": nx.Graph(combinations(FRAME, 2))}, "directed graph"),
        (ILFDAG, {"dag": nx.cycle_graph(list(FRAME), nx.DiGraph)}, "cycle"),
    ],
)
def test_bad_options(search, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        search(FRAME, NAMES).estimate(**options)


@pytest.mark.parametrize(
    ("name", "conditioning"),
    [
        pytest.param("scene2", "auto", marks=pytest.mark.slow),
        ("scene2", "boundary"),
        ("emotions2", "propensity"),
    ],
)
def test_a_twin_splits_into_its_halves(data_folder, name, conditioning):
    X, Y = load(name)
    with warnings.catch_warnings(action="ignore"):
        found = ILFCompo.from_xy(X, Y).estimate(
            1e-4, conditioning=conditioning, correction=None, **QUIET
        )
    assert found.factors == (tuple(Y.columns[:6]), tuple(Y.columns[6:]))


def test_a_classifier_finds_the_same_factors_and_may_have_unknown_labels():
    matrix, codes = X.to_numpy(float), np.array(Y, float)
    classifier = FLPClassifier(DummyClassifier(), "ilf-compo", significance_level=1e-4, **QUIET)
    found = classifier.fit(matrix, codes).factorization_
    assert found == ILFCompo.from_xy(matrix, codes).estimate(1e-4, **PUBLISHED)
    codes[np.random.default_rng(0).random(codes.shape) < 0.3] = np.nan
    gapped = classifier.fit(sparse.csr_array(matrix), codes).factorization_
    assert (gapped.factors, gapped.features) == (found.factors, found.features)
    for u, v, size in gapped.graph.edges(data="effect_size"):
        assert size == pytest.approx(found.graph[u][v]["effect_size"], abs=0.1)
