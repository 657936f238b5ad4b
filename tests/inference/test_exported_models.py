import numpy as np
import pytest
from pgmpy.inference import BeliefPropagation, VariableElimination
from sklearn.linear_model import LogisticRegression

from pgmx.datasets import make_label_factors
from pgmx.inference import FGFM, FLP
from pgmx.models import FactorizedModel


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


def test_a_factorizations_network_is_conditional():
    X, Y, truth = make_label_factors(400, (2, 1), n_features=3, n_states=3)
    engine = FLP(truth.to_bayesian_network(X.join(Y)))
    (needed,) = truth.features[0]
    assert engine.predict(X, show_progress=False).columns.tolist() == list(Y)
    with pytest.raises(ValueError, match=f"must include '{needed}'"):
        engine.predict(X.drop(columns=needed), list(Y), show_progress=False)
