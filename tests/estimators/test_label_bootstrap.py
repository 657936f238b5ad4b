import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from pgmx.datasets import make_label_factors
from pgmx.estimators import ILFDAG, ILFCompo, ILFInter, bootstrap_factors

QUIET = {"n_jobs": 1, "show_progress": False}
X, Y, TRUTH = make_label_factors(5000, (3, 2, 1), n_features=4, n_states=4, random_state=3)
FRAME, NAMES = X.join(Y), list(Y)


def test_clear_factors_are_always_together():
    together, consensus = bootstrap_factors(FRAME, NAMES, 10, **QUIET)
    expected = [[any(u in f and v in f for f in TRUTH) for v in NAMES] for u in NAMES]
    pd.testing.assert_frame_equal(together, pd.DataFrame(expected, NAMES, NAMES) * 1.0)
    assert (consensus.factors, consensus.features) == (TRUTH.factors, TRUTH.features)
    assert consensus.why("y3", "y4")["strength"].tolist() == [1]
    strengths = consensus.tests.set_index(["source", "target"])["strength"]
    assert (len(strengths), strengths["y3", "y4"], strengths["y0", "y5"]) == (15, 1, 0)


@pytest.mark.parametrize("kind", ["states", "numbers"])
def test_repeated_rows_do_not_pass_for_evidence(kind):
    """With the copies, a test at 0.01 would reject about 7% of independent pairs."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, 1)) if kind == "numbers" else rng.integers(2, size=(300, 1))
    estimator = ILFCompo.from_xy(x, rng.random((300, 12)) < 0.5)
    found = bootstrap_factors(estimator, n_resamples=10, correction=None, **QUIET)
    assert found.together.to_numpy()[np.triu_indices(12, 1)].mean() < 0.03


def test_a_weak_edge_has_a_share_between_and_the_threshold_decides():
    a = np.arange(400) % 2
    frame = pd.DataFrame({"a": a, "b": a ^ (np.arange(400) < 168)})
    together, strict = bootstrap_factors(frame, ["a", "b"], 30, 0.9, **QUIET)
    assert 0.2 < together.loc["a", "b"] < 0.8
    loose = bootstrap_factors(frame, ["a", "b"], 30, 0.1, n_jobs=2, show_progress=False)
    pd.testing.assert_frame_equal(loose.together, together)
    assert (len(strict), len(loose.consensus)) == (2, 1)


@pytest.mark.parametrize(
    ("estimator", "options"),
    [
        (ILFInter(FRAME, NAMES), {}),
        (ILFDAG(FRAME, NAMES), {}),
        (ILFCompo.from_xy(sparse.coo_array(X.to_numpy(float)), Y), {}),
        (ILFCompo(FRAME, NAMES), {"conditioning": "propensity", "n_folds": 2}),
    ],
)
def test_any_estimator_can_be_resampled(estimator, options):
    found = bootstrap_factors(estimator, n_resamples=3, significance_level=1e-4, **options, **QUIET)
    assert found.consensus.factors == TRUTH.factors


def test_the_consensus_keeps_to_the_limit_on_size():
    found = bootstrap_factors(FRAME, NAMES, 5, max_factor_size=2, **QUIET)
    assert max(map(len, found.consensus)) == 2
    assert found.consensus.cut_edges


def test_a_table_is_read_as_declared():
    codes = FRAME.astype(int).assign(**{name: X[name].astype(int) / 7 for name in X})
    found = bootstrap_factors(codes, NAMES, 2, discrete=list(X), **QUIET)
    assert found.consensus == bootstrap_factors(FRAME, NAMES, 2, **QUIET).consensus


def test_a_notice_comes_once():
    with pytest.warns(UserWarning, match="constant") as notices:
        bootstrap_factors(FRAME.assign(same=1), NAMES, 3, **QUIET)
    assert len(notices) == 1


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((FRAME,), {}, "labels must list"),
        ((FRAME, NAMES, 0), {}, "n_resamples"),
        ((FRAME, NAMES, 5, 50), {}, "threshold must be"),
        ((ILFCompo(FRAME, NAMES), 5), {}, "Pass n_resamples by name"),
        ((FRAME, NAMES), {"ci_test": lambda *_: True}, "cannot be resampled"),
        ((FRAME, NAMES), {"correction": "hlom"}, "Unknown correction"),
        ((FRAME, NAMES), {"alpha": 0.1}, "bootstrap_factors.*'alpha'"),
    ],
)
def test_bad_arguments(arguments, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        bootstrap_factors(*arguments, **options, **QUIET)
