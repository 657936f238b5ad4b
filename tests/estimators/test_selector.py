import pickle
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

from pgmx.datasets import make_label_factors
from pgmx.estimators import MarkovBoundarySelector

X, Y, TRUTH = make_label_factors(3000, (2, 1), n_features=8, n_states=4, random_state=2)
NEEDED = sorted(set().union(*TRUTH.features))


def selector(**options):
    return MarkovBoundarySelector(1e-4, n_jobs=1, show_progress=False, **options)


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks([MarkovBoundarySelector(0.05, n_jobs=1, show_progress=False)])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("assumption", ["composition", "intersection"])
def test_one_target_or_many(assumption):
    assert list(selector(assumption=assumption).fit(X, Y).get_feature_names_out()) == NEEDED
    one = selector(assumption=assumption).fit(X, Y["y2"])
    assert one.boundaries_ == {"y2": list(TRUTH.features[1])}


def test_frames_keep_their_types_and_are_matched_by_name():
    frame = X.astype(int).map("s{}".format).mask(np.eye(*X.shape, dtype=bool))
    fitted = selector().fit(frame, Y)
    pd.testing.assert_frame_equal(fitted.transform(frame.iloc[:, ::-1]), frame[NEEDED])
    with pytest.raises(ValueError, match=f"lacks the features '{NEEDED[0]}'"):
        fitted.transform(frame.drop(columns=NEEDED[0]))


def test_sparse_stays_sparse_in_a_pipeline():
    matrix = sparse.csr_array(X.to_numpy(float))
    pipeline = make_pipeline(selector(), DecisionTreeClassifier()).fit(matrix, Y.to_numpy())
    selected = pipeline[0].transform(matrix)
    assert sparse.issparse(selected)
    np.testing.assert_array_equal(selected.toarray(), X[NEEDED].to_numpy(float))


@pytest.mark.parametrize("target", ["line", "valley", "class"])
@pytest.mark.filterwarnings("error")
def test_numbers_are_read_in_full_so_a_proxy_is_left_out(target):
    rng = np.random.default_rng(0)
    x, noise, other, error = rng.normal(size=(4, 1500))
    frame = pd.DataFrame({"x": np.exp(x), "proxy": x + noise / 2, "other": other, "town": "Lyon"})
    frame.loc[::2, "town"] = "Nice"
    y = {"line": x + error, "valley": x**2 + error, "class": 2 * x + error > 1}[target]
    assert selector().fit(frame, y).boundaries_ == {0: ["x"]}
    assert selector().fit(frame.iloc[:, :3].to_numpy(), y).boundaries_ == {0: [0]}


def test_a_test_on_counts_gets_numbers_in_bins():
    numbers = np.random.default_rng(0).normal(size=(1000, 6))
    with pytest.warns(UserWarning, match="Continuous"):
        fitted = selector(ci_test="permutation_g_sq").fit(numbers, numbers[:, 1] - numbers[:, 4])
    assert fitted.get_support(indices=True).tolist() == [1, 4]


def test_what_the_first_version_stored_still_opens():
    stored = pickle.loads((Path(__file__).parent / "stored" / "selector-1.pickle").read_bytes())
    assert stored.get_params() == selector().get_params()
    assert list(stored.transform(X)) == list(stored.get_feature_names_out()) == NEEDED


def test_bad_input():
    with pytest.raises(ValueError, match="Label 'y0' is missing"):
        selector().fit(X, Y.shift())
    with pytest.raises(ValueError, match="assumption"):
        selector(assumption="faithfulness").fit(X, Y)


def test_an_arrow_table_of_dates_and_numbers():
    day, noise = np.random.default_rng(0).integers(1000, size=(2, 300))
    frame = pd.DataFrame({"day": pd.to_datetime(day, unit="D"), "noise": noise / 7})
    table = pytest.importorskip("pyarrow").table(frame)
    with warnings.catch_warnings(action="ignore"):
        found = selector().fit_transform(table, day > 500)
    pd.testing.assert_frame_equal(found, frame[["day"]])
