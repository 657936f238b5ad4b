"""The compiled scores against their definitions."""

import math

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import gammaln, logsumexp, xlogy

from pgmx.data.table import encode
from pgmx.structure_score import AIC, BIC, K2, MDL, BDeu, BICGauss, LogLikelihood
from pgmx.structure_score.batch import batch_score

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def random_family(seed):
    """A table whose every column has an unused state, and the parents of its column a."""
    rng = np.random.default_rng(seed)
    n_rows = int(rng.choice([25, 700, 1500]))
    hidden, columns = rng.integers(0, 3, n_rows), {}
    for name in "abcd":
        n_states = rng.choice([2, 3, 4] if n_rows == 25 else [2, 3, 5, 40])
        codes = hidden * (rng.random(n_rows) < 0.5) + rng.integers(0, 2**n_states, n_rows) // 3
        columns[name] = pd.Categorical(codes % n_states, range(n_states + 1))
    return pd.DataFrame(columns), list("bcd"[: seed % 4])


def counts_of(frame, parents):
    """(parent configurations, states of a), unused ones included."""
    columns = [frame[name] for name in [*parents, "a"]]
    counts = np.zeros([len(column.cat.categories) for column in columns])
    np.add.at(counts, tuple(column.cat.codes for column in columns), 1)
    return counts.reshape(-1, counts.shape[-1])


def dirichlet(counts, cell):
    row = cell * counts.shape[1]
    margins = gammaln(row) - gammaln(row + counts.sum(axis=1))
    return margins.sum() + (gammaln(cell + counts) - gammaln(cell)).sum()


@pytest.mark.parametrize("seed", range(24))
def test_discrete_scores_match_their_formulas(seed):
    frame, parents = random_family(seed)
    counts = counts_of(frame, parents)
    fit = xlogy(counts, counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)).sum()
    n_parameters = counts.shape[0] * (counts.shape[1] - 1)
    bic = fit - n_parameters * math.log(len(frame)) / 2
    for score, expected in [
        (BDeu(frame), dirichlet(counts, 10 / counts.size)),
        (BDeu(frame, 0.5), dirichlet(counts, 0.5 / counts.size)),
        (K2(frame), dirichlet(counts, 1)),
        (LogLikelihood(frame), fit),
        (AIC(frame), fit - n_parameters),
        (BIC(frame), bic),
        (MDL(frame), bic - (len(parents) + 1) * math.log(4)),
    ]:
        assert score.local_score("a", parents) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("seed", range(12))
def test_default_score_averages_bdeu_over_its_prior(seed):
    frame, parents = random_family(seed)
    counts = counts_of(frame.apply(lambda column: column.cat.remove_unused_categories()), parents)
    sizes = [size for size in 4.0 ** np.arange(-1, 5) if size <= len(frame) / 5]
    mean = logsumexp([dirichlet(counts, size / counts.size) for size in sizes], b=1 / len(sizes))
    family = np.array([0]), np.arange(1, len(parents) + 1)[None], np.array([-1])
    [score] = batch_score(None, encode(frame)).families(*family)
    assert score == pytest.approx(mean - len(parents) * math.log(4), abs=1e-5)


@pytest.mark.parametrize("seed", range(8))
def test_an_extra_parent_scores_as_one_of_the_base(seed):
    frame, _ = random_family(seed)
    frame = frame.mask(np.random.default_rng(seed).random(frame.shape) < 0.1 * (seed % 2))
    bases, extras = np.array([[1, 2], [2, -1], [2, -1], [-1, 1]]), np.array([-1, 1, 3, 2])
    scores = batch_score("bdeu", encode(frame)).families(np.zeros(4, int), bases, extras)
    assert scores[0] == scores[1] == scores[3] == BDeu(frame).local_score("a", ["c", "b"])
    assert scores[2] == BDeu(frame).local_score("a", ["c", "d"])


def test_parent_sets_are_judged_on_the_same_rows():
    frame, _ = random_family(1)
    gappy = frame.mask(np.random.default_rng(0).random(frame.shape) < 0.2)
    filled = gappy.dropna(subset="a").assign(b=lambda t: t.b.cat.add_categories(-1).fillna(-1))
    expected = dirichlet(counts := counts_of(filled, ["b"]), 10 / counts.size)
    assert BDeu(gappy).local_score("a", ["b"]) == pytest.approx(expected, abs=1e-5)


def test_bic_does_not_overflow_with_seventy_parents():
    frame = pd.DataFrame(np.random.default_rng(0).integers(2, size=(100, 71)))
    assert BIC(frame).local_score(0, range(1, 71)) == pytest.approx(-(2**70) * math.log(100) / 2)


@pytest.mark.parametrize("parents", [[], ["b"], ["b", "c"]])
def test_gaussian_bic_matches_least_squares(parents):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(200, 3)) @ rng.normal(size=(3, 3)) * [1e4, 1, 1e-3] + 7
    frame = pd.DataFrame(values, columns=list("abc"))
    fit = sm.OLS(frame.a, frame[parents].assign(intercept=1.0)).fit()
    expected = fit.llf - (len(parents) + 2) * math.log(200) / 2
    assert BICGauss(frame).local_score("a", parents) == pytest.approx(expected)


def test_bad_arguments_are_named():
    frame, _ = random_family(0)
    with pytest.raises(ValueError, match="its own parent"):
        BIC(frame).local_score("a", ["a"])
    with pytest.raises(ValueError, match="Unknown variable: 'z'"):
        BIC(frame).local_score("a", ["z"])
    with pytest.raises(ValueError, match="equivalent_sample_size"):
        BDeu(frame, 0)
