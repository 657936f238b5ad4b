"""The regressions behind the mixed score, against statsmodels and least squares."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from pgmpy.causal_discovery import HillClimbSearch
from scipy.optimize import minimize
from scipy.special import log_softmax, ndtr
from scipy.stats import entropy, zscore
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from pgmx.algorithms.columns.marginals import Marginal
from pgmx.algorithms.regression.likelihoods import ProbitLikelihood
from pgmx.algorithms.regression.logit import MultinomialLikelihood, OrdinalLikelihood
from pgmx.algorithms.regression.newton import loss_without, maximize_each
from pgmx.algorithms.regression.search.gram import GramColumns, covariances
from pgmx.algorithms.regression.search.stepwise import Stepwise, Terms
from pgmx.data.table import encode_mixed
from pgmx.structure_score import MixedScore

N_ROWS = 400


def design_and_latent(seed):
    rng = np.random.default_rng(seed)
    design = np.vstack([np.ones(N_ROWS), rng.normal(size=(2, N_ROWS))]).astype(np.float32)
    return design, design[1] - 0.5 * design[2] + rng.normal(size=N_ROWS)


def maximum_gains(likelihood, designs, n_targets=1):
    """From no effects at all, in single precision as in a search."""
    n_fits, width, _ = designs.shape
    nothing = np.zeros((n_fits, n_targets, width)), np.zeros((n_fits, n_targets, n_targets))
    best = maximize_each(likelihood.derivatives, designs, likelihood.start(*nothing), 0.01, 1)
    return best.value - likelihood.alone


@pytest.mark.parametrize("cuts", [[1], [-1, 0, 1]])
def test_the_logit_reaches_the_maximum_and_takes_weights_for_repeats(cuts):
    design, latent = design_and_latent(0)
    outcomes, counts = np.digitize(latent, cuts), 1 + np.arange(N_ROWS) % 3
    fit = sm.MNLogit(outcomes.repeat(counts), design.T.repeat(counts, axis=0)).fit(disp=False)
    logit = MultinomialLikelihood(outcomes, len(cuts) + 1, counts.astype(np.float32))
    assert maximum_gains(logit, design[None], len(cuts)) == pytest.approx(fit.llr / 2, abs=0.2)


def test_the_loss_without_a_regressor_is_half_of_walds_statistic():
    design, latent = design_and_latent(0)
    design[2] += design[1]  # so that the other must make up for it
    fit = sm.Logit(latent > 0, design.T.astype(float)).fit(disp=False)
    logit = MultinomialLikelihood(latent > 0, 2, np.ones(N_ROWS))
    best = maximize_each(logit.derivatives, design[None].astype(float), np.zeros((1, 3)), 0, 1e-9)
    losses = loss_without(best, np.eye(3, dtype=bool)[:, None], 0)
    assert losses[:, 0] == pytest.approx(fit.tvalues**2 / 2, rel=1e-3)


@pytest.mark.parametrize("n_rows", [1000, 30_000])
def test_the_logit_reaches_the_maximum_where_a_parent_nearly_decides_rare_outcomes(n_rows):
    rng = np.random.default_rng(0)
    parent, number = (
        rng.choice(5, n_rows, p=[0.45, 0.35, 0.15, 0.04, 0.01]),
        rng.normal(size=n_rows),
    )
    outcomes = np.where(
        rng.random(n_rows) < 0.01, rng.integers(0, 3, n_rows) + (number > 0), parent
    )
    X = zscore(np.c_[parent[:, None] == np.arange(1, 5), number])
    fit = LogisticRegression(C=1000, solver="newton-cholesky").fit(X, outcomes)
    gain = n_rows * (entropy(np.bincount(outcomes)) - log_loss(outcomes, fit.predict_proba(X)))
    design = np.vstack([np.ones(n_rows), X.T]).astype(np.float32)
    logit = MultinomialLikelihood(outcomes, 5, np.ones(n_rows, np.float32))
    assert maximum_gains(logit, design[None], 4) == pytest.approx(gain, abs=3)


@pytest.mark.parametrize("seed", range(8))
def test_a_parent_far_from_zero_gains_no_more_than_its_information(seed):
    """As with latitudes or timestamps, whose logarithm is a line to within rounding."""
    child, noise = np.random.default_rng(seed).normal(size=(2, 2000))
    parent = np.append([-9999] * 3, (child + noise / 2)[3:])
    for origin in (1000, 2000, 3000, 5000):
        score = MixedScore(pd.DataFrame({"child": child, "parent": parent + origin}))
        gain = score.local_score("child", ("parent",)) - score.local_score("child", ())
        assert 0.85 < gain / (2000 * np.log(5) / 2) < 1.05


def test_the_ordered_probit_reaches_the_maximum():
    design, latent = design_and_latent(1)
    outcomes, weights = np.digitize(latent, [0, 1, 2]), np.ones(N_ROWS)
    marginal = Marginal(1.0 * outcomes, weights)

    def loss(point):  # three free thresholds, which a cubic can always meet
        ends = np.concatenate([[-np.inf], point[:3], [np.inf]])
        means = point[3:] @ design[1:]
        return -np.log(ndtr(ends[outcomes + 1] - means) - ndtr(ends[outcomes] - means)).sum()

    alone = np.append(marginal.thresholds[1:-1], [0, 0])
    expected = loss(alone) - minimize(loss, [0, 1, 2, 1, -0.5], method="Nelder-Mead").fun
    probit = ProbitLikelihood(outcomes, weights.astype(np.float32))
    assert maximum_gains(probit, design[None]) == pytest.approx(expected, abs=0.2)


def test_the_ordinal_logit_reaches_the_maximum_beside_a_wider_design():
    design, latent = design_and_latent(1)
    outcomes, weights = np.digitize(latent, [-1, 0, 1]), np.ones(N_ROWS)
    scores = Marginal(1.0 * outcomes, weights).normal_scores

    def loss(point):
        logits = point[:4] + np.outer(point[4] * design[1].astype(float), scores)
        return -log_softmax(logits, axis=1)[np.arange(N_ROWS), outcomes].sum()

    expected = N_ROWS * entropy(np.bincount(outcomes)) - minimize(loss, np.zeros(5)).fun
    designs = np.array([design * [[1], [1], [0]], design], np.float32)
    ordinal = OrdinalLikelihood(outcomes, 4, weights.astype(np.float32))
    narrow, wide = maximum_gains(ordinal, designs)
    assert narrow == pytest.approx(expected, abs=0.2)
    assert wide > narrow + 10


def gain(frame, child, *parents):
    score = MixedScore(frame)
    return score.local_score(child, parents) - score.local_score(child)


def test_a_linear_relation_gains_its_gaussian_likelihood_less_a_few_nats():
    design, latent = design_and_latent(2)
    frame = pd.DataFrame({"x": design[1], "y": latent})
    expected = -N_ROWS / 2 * np.log(1 - frame.x.corr(frame.y) ** 2)
    assert expected - 8 < gain(frame, "y", "x") < expected
    assert gain(frame, "x", "y") == pytest.approx(gain(frame, "y", "x"))
    assert gain(np.exp(frame), "y", "x") == pytest.approx(gain(frame, "y", "x"), abs=0.01)


def test_a_parent_with_many_states_explains_its_child_and_blocks_another_of_its_effects():
    rng = np.random.default_rng(0)
    zone, noise = rng.integers(25, size=3000), rng.normal(size=(3, 3000))
    level = rng.normal(size=25)[zone]
    frame = pd.DataFrame({"zone": pd.Categorical(zone), "x": level + noise[0], "u": noise[1]})
    latent = level + noise[1] + noise[2]
    for child in (latent > 0, np.maximum(latent, 0)):
        table = frame.assign(y=child)
        true = gain(table, "y", "zone", "u")
        assert true > gain(table, "y", "zone") + 200
        assert true > gain(table, "y", "zone", "u", "x")


def test_pgmpy_searches_with_the_mixed_score():
    design, latent = design_and_latent(3)
    frame = pd.DataFrame({"x": np.exp(design[1]), "y": latent > 0, "z": design[0].cumsum() % 2})
    search = HillClimbSearch(MixedScore(frame), return_type="dag", show_progress=False)
    assert [set(edge) for edge in search.fit(frame).causal_graph_.edges()] == [{"x", "y"}]


def test_rows_that_were_set_leave_a_shared_matrix_as_if_it_never_had_them():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(300, 3)).cumsum(axis=1), columns=list("abc"))
    is_set = np.arange(300) < 40
    frame.loc[is_set, "c"] = rng.normal(3, 1, 40)
    terms = Terms(GramColumns(replace(encode_mixed(frame), intervened={2: is_set}), n_waves=0))
    search = Stepwise(terms, 2, covariances(terms.moments), np.ones(300, bool))
    [gain], _, [slopes] = search.select([2], np.array([[0, 1]]))
    b, c = terms.columns.values([1, 2], np.flatnonzero(~is_set))
    fit = sm.OLS(c, sm.add_constant(b)).fit()
    assert gain == pytest.approx(-(260 - 2) / 2 * np.log(1 - fit.rsquared) - np.log(260) / 2)
    assert slopes[:3] == pytest.approx([0, 0, fit.params[1]])
