import numpy as np
import pytest
from pgmpy.inference import BeliefPropagation, VariableElimination
from sklearn.linear_model import LogisticRegression

from pgmx.datasets import make_label_factors
from pgmx.inference import FGFM, FLP, is_exact
from pgmx.models import FactorizedModel
from tests.inference.networks import bayesian_network, expected_f, weights


@pytest.fixture(scope="module", params=["powerset", "chain"])
def fitted(request):
    X, Y, truth = make_label_factors(400, (3, 2, 1), n_states=6)
    Y = Y.assign(grade=np.array(["low", "mid", "top"])[Y["y0"] + Y["y1"]], never=0)
    factors = [(*truth.factors[0], "grade"), *truth.factors[1:], ("never",)]
    model = FactorizedModel(
        factors, LogisticRegression(), distribution=request.param, n_jobs=1, show_progress=False
    )
    return model.fit(X, Y), X.drop_duplicates(), list(Y)


@pytest.mark.parametrize("engine", [None, VariableElimination, BeliefPropagation])
def test_the_engines_agree_with_the_models_own_decisions(fitted, engine):
    model, X, labels = fitted
    options = {"beta": 1.5, "positive_states": {"grade": "top"}}
    modes, best_f = model.predict(X), model.predict(X, loss="f", **options)
    assert not modes.equals(best_f)
    for (index, x), ranking in zip(X.iterrows(), model.top_k(X, 4), strict=True):
        network = model.to_pgmpy(x)
        flp, fgfm = FLP(network, engine), FGFM(network, engine)
        assert flp.map_query(labels) == modes.loc[index].to_dict()
        assert fgfm.f_measure_query(labels, **options) == best_f.loc[index].to_dict()
        assert flp.top_k(labels, k=4) == [(states, pytest.approx(p)) for states, p in ranking]


@pytest.mark.parametrize("known", [{"y0": 1}, {"y1": 0, "grade": "top", "y3": 1}])
def test_evidence_on_an_export_is_the_models_known_labels(fitted, known):
    model, X, labels = fitted
    rest, x = [label for label in labels if label not in known], X[:1]
    (own,) = model.top_k(x, 4, known=known)
    ranking = FLP(model.to_pgmpy(x)).top_k(rest, known, k=4)
    assert [(states | known, pytest.approx(p)) for states, p in ranking] == own


def test_a_factorizations_network_is_conditional():
    X, Y, truth = make_label_factors(400, (2, 1), n_features=3, n_states=3)
    engine = FLP(truth.to_bayesian_network(X.join(Y)))
    (needed,) = truth.features[0]
    assert engine.predict(X, show_progress=False).columns.tolist() == list(Y)
    with pytest.raises(ValueError, match=f"must include '{needed}'"):
        engine.predict(X.drop(columns=needed), list(Y), show_progress=False)


def mixtures(n_factors, n_labels, n_listed):
    """Each hub fixes its labels, but in its last state leaves them to chance."""
    rng, tables = np.random.default_rng(0), {}
    for factor in range(n_factors):
        tables[f"hub{factor}",] = np.append(0.6 * rng.dirichlet([1] * n_listed), 0.4)
        for label in range(n_labels):
            ones = np.append(rng.random(n_listed) < 0.3, rng.beta(0.3, 1))
            tables[f"y{factor}_{label}", f"hub{factor}"] = [1 - ones, ones]
    return bayesian_network(tables), [family[0] for family in tables if len(family) > 1]


@pytest.mark.parametrize("row", [{}, {"y0_0": 1}, {"y0_0": 0, "y0_1": {1}}, {"hub0": {2, 6}}])
def test_a_hub_that_may_leave_its_labels_to_chance_equals_the_full_joint(row):
    network, labels = mixtures(1, 8, 6)
    joint = weights(network, labels[1:], row)
    ranking = FLP(network).top_k(labels[1:], row, k=12)
    assert [p for _, p in ranking] == pytest.approx(np.sort(joint, None)[:-13:-1] / joint.sum())
    for states, p in ranking:
        assert joint[tuple(states.values())] / joint.sum() == pytest.approx(p)
    sets = list(np.ndindex(joint.shape))
    scores = expected_f(dict(zip(sets, joint.ravel() / joint.sum(), strict=True)), [1] * 7, sets)
    _, found = FGFM(network).f_measure_query(labels[1:], row, return_expected_f=True)
    assert found == pytest.approx(scores.max())


def test_such_hubs_are_exact_with_any_number_of_labels():
    network, labels = mixtures(3, 53, 100)
    flp, evidence = FLP(network), {labels[0]: 1}
    ranking = flp.top_k(labels[1:], evidence, k=3)
    assert is_exact(ranking) and ranking[0][0] == flp.map_query(labels[1:], evidence)
    for states, p in ranking:
        assert np.log(p) == pytest.approx(
            flp.log_probability(states | evidence) - flp.log_probability(evidence)
        )
    assert is_exact(FGFM(network).f_measure_query(labels[1:], evidence))


def test_an_approximate_export_gives_no_exact_answer():
    network, labels = mixtures(1, 3, 2)
    assert is_exact(network)
    network.graph["is_exact"] = False
    flp = FLP(network)
    answers = flp.map_query(labels), flp.query(labels), flp.log_probability({}), flp.impute({})
    assert not any(map(is_exact, (network, *answers)))
