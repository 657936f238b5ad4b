"""Hidden nodes that the user declares, against the parameters that drew the rows."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest
from pgmpy.base import DAG
from scipy.special import expit
from scipy.stats import multivariate_normal
from sklearn.mixture import GaussianMixture

from pgmx.estimators import H2PC
from pgmx.exceptions import DataWarning, ModelWarning
from pgmx.inference import FGFM, FLP, estimate_effect
from pgmx.models import LabelFactorization, MixedBayesianNetwork

LOADINGS = np.array([1.0, -2.0, 1.0, 0.5])
SHARES = np.array([0.5, 0.3, 0.2])
CHANCES = np.array([[9, 9, 9, 1, 1, 1], [1, 1, 9, 9, 9, 1], [9, 1, 1, 1, 9, 9]]) / 10


def star(frame, node="h"):
    return DAG([(node, name) for name in frame], latents={node})


@pytest.fixture(scope="module")
def sensors():
    rng = np.random.default_rng(0)
    values = np.outer(rng.normal(size=1500), LOADINGS) + rng.normal(size=(1500, 4))
    frame = pd.DataFrame(values, columns=[*"abcd"])
    with_gaps = frame.mask(rng.random(frame.shape) < 0.1).dropna(how="all")
    return frame, H2PC(with_gaps).to_mixed_network(star(frame))


@pytest.fixture(scope="module")
def symptoms():
    rng = np.random.default_rng(0)
    kinds = rng.choice(3, 2000, p=SHARES)
    frame = pd.DataFrame(rng.random((2000, 6)) < CHANCES[kinds], columns=[*"abcdef"])
    return frame, MixedBayesianNetwork(star(frame)).fit(frame, hidden_states={"h": 3})


def test_a_number_has_the_posterior_and_likelihood_of_its_factor_model(sensors):
    frame, network = sensors
    rows, variance = frame[:300], 1 / (1 + LOADINGS @ LOADINGS)
    # It rises with b, its closest child.
    means = -variance * rows @ LOADINGS
    assert np.abs(network.predict(rows, ["h"]).h - means).mean() < 0.06
    low, high = network.predict_quantiles(rows, ["h"], [0.16, 0.84]).to_numpy().T
    assert np.mean(high - low) == pytest.approx(2 * variance**0.5, rel=0.08)
    truth = multivariate_normal(cov=np.outer(LOADINGS, LOADINGS) + np.eye(4)).logpdf(rows)
    assert network.log_likelihood(rows).mean() == pytest.approx(truth.mean(), abs=0.03)


def test_a_number_is_standard_and_left_out_of_tables(sensors):
    frame, network = sensors
    drawn = network.simulate(20_000, seed=0, include_latents=True)
    assert (drawn.h.mean(), drawn.h.std()) == pytest.approx((0, 1), abs=0.03)
    assert list(network.simulate(3)) == list(frame)
    rows = frame[:50].assign(b=np.nan)
    others = LOADINGS[[0, 2, 3]]
    expected = -2 * rows[[*"acd"]] @ others / (1 + others @ others)
    assert list(filled := network.impute(rows)) == list(frame)
    assert np.abs(filled.b - expected).mean() < 0.12


def test_a_summary_gives_the_loadings(sensors):
    summary = sensors[1].summary().set_index("target").loc[[*"abcd"]]
    assert summary.effect.to_numpy() == pytest.approx(-LOADINGS, abs=0.12)


def test_the_intervals_of_loadings_are_those_of_factor_analysis(sensors):
    """Their errors follow from the Fisher information of the covariances."""
    frame, axes = sensors[0], np.eye(4)
    summary = MixedBayesianNetwork(star(frame)).fit(frame).summary()
    slopes = [np.outer(a, LOADINGS) + np.outer(LOADINGS, a) for a in axes] + [*map(np.diag, axes)]
    whitened = np.linalg.inv(np.outer(LOADINGS, LOADINGS) + axes) @ slopes
    information = len(frame) / 2 * np.einsum("aij,bji->ab", whitened, whitened)
    errors = np.sqrt(np.linalg.inv(information).diagonal()[:4])
    assert ((summary.high - summary.low) / 3.92).tolist() == pytest.approx(errors, rel=0.2)


def test_classes_are_numbered_from_the_largest(symptoms):
    network = symptoms[1]
    assert network.predict_probability({}, ["h"]).iloc[0].tolist() == pytest.approx(
        SHARES, abs=0.03
    )
    chances = network.predict_probability(pd.DataFrame({"h": range(3)})).filter(like="True")
    assert chances.to_numpy() == pytest.approx(CHANCES, abs=0.08)


def test_labels_share_their_hidden_cause(symptoms):
    frame, network = symptoms
    labels, evidence = [*"abc"], {"d": True, "e": True, "f": False}
    best = {"a": False, "b": False, "c": True}
    assert FLP(network).map_query(labels, evidence) == best
    assert FGFM(network).predict(pd.DataFrame([evidence]), labels).iloc[0].to_dict() == best
    assert LabelFactorization.from_model(network, labels, [*"def"]).factors == (tuple(labels),)
    with pytest.warns(ModelWarning, match="stay hidden"):
        assert len(LabelFactorization.from_model(network, labels, [*"defh"]).factors) == 1
    with pytest.raises(ValueError, match="'h'"):
        estimate_effect(frame, "a", "b", dag=DAG([*network.edges, ("a", "b")], latents={"h"}))


@pytest.mark.parametrize("case", ["sensors", "symptoms"])
def test_files_keep_hidden_nodes(request, case):
    frame, network = request.getfixturevalue(case)
    network.to_json(file := io.StringIO())
    loaded = MixedBayesianNetwork.from_json(io.StringIO(file.getvalue()))
    for other in loaded, pickle.loads(pickle.dumps(network)):
        assert other.latents == {"h"}
        assert other.log_likelihood(frame[:20]).tolist() == pytest.approx(
            network.log_likelihood(frame[:20]).tolist()
        )


def test_a_refit_keeps_the_kind_and_repeats(symptoms):
    frame, network = symptoms
    refitted = MixedBayesianNetwork(network).fit(frame[frame.columns[::-1]], n_jobs=1)
    assert refitted.predict_probability(frame, ["h"]).to_numpy() == pytest.approx(
        network.predict_probability(frame, ["h"]).to_numpy()
    )


def test_an_empty_column_with_children_is_hidden(symptoms):
    frame, declared = symptoms
    table = frame.assign(h=pd.Categorical([None] * len(frame), [*"xyz"]))
    with pytest.warns(DataWarning, match="empty"):
        network = MixedBayesianNetwork(list(declared.edges)).fit(table)
    assert network.latents == {"h"}
    assert network.predict_probability({}, ["h"]).h_x[0] == pytest.approx(0.5, abs=0.03)


def test_a_trait_with_a_parent_and_flags_for_children():
    rng = np.random.default_rng(0)
    group = rng.random(1500) < 0.5
    trait = 0.6 * (2 * group - 1) + 0.8 * rng.normal(size=1500)
    frame = pd.DataFrame(rng.random((1500, 5)) < expit(2 * trait[:, None] - np.linspace(-1, 1, 5)))
    edges = [("group", "trait"), *(("trait", item) for item in frame)]
    network = MixedBayesianNetwork(edges, latents={"trait"}).fit(frame.assign(group=group))
    means = network.predict(pd.DataFrame({"group": [False, True]}), ["trait"]).trait
    assert means.tolist() == pytest.approx(
        trait @ np.c_[~group, group] / np.bincount(group), abs=0.08
    )
    chance = network.predict_probability({"trait": 1.0}, [2])["2_True"][0]
    assert chance == pytest.approx(expit(2), abs=0.04)


def test_a_class_that_only_turns_a_slope():
    rng = np.random.default_rng(0)
    x, sign = rng.normal(size=1000), rng.choice([-1, 1], 1000)
    frame = pd.DataFrame({"x": x, "y": 2 * sign * x + rng.normal(0, 0.5, 1000)})
    network = MixedBayesianNetwork([("x", "y"), ("h", "y")], latents={"h"})
    network.fit(frame, hidden_states={"h": 2})
    agrees = network.predict(frame, ["h"]).h == (sign > 0)
    assert max(agrees.mean(), 1 - agrees.mean()) > 0.88
    peer = GaussianMixture(2, n_init=3, random_state=0).fit(frame)
    assert network.log_likelihood(frame).mean() > peer.score(frame) - 0.05


@pytest.mark.parametrize(
    ("hidden_states", "error", "words"),
    [
        ({"h": 1}, ValueError, "hidden_states"),
        ({"h": 5000}, ValueError, "limit of 100"),
        ({"a": 2}, ValueError, "does not have as hidden"),
        (3, TypeError, "must be a dict"),
    ],
)
def test_bad_states_are_refused(symptoms, hidden_states, error, words):
    frame = symptoms[0]
    with pytest.raises(error, match=words):
        H2PC(frame).to_mixed_network(star(frame), hidden_states=hidden_states)


def test_what_cannot_be_fitted_is_refused(symptoms):
    learner = H2PC(frame := symptoms[0])
    with pytest.raises(ValueError, match="without children: 'h'"):
        learner.to_mixed_network(DAG([("a", "h")], latents={"h"}))
    with pytest.raises(ValueError, match="to_mixed_network"):
        learner.to_bayesian_network(star(frame))
