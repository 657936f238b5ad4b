"""Decisions under rules and losses, against trying every combination on the full joint."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from pgmpy.inference import ApproxInference, VariableElimination

from pgmx.inference import FGFM, FLP, is_exact
from pgmx.models import LabelConstraints
from tests.inference.networks import (
    bayesian_network,
    chain,
    random_network,
    random_rows,
    weights,
)
from tests.inference.test_mixed_networks import NUMBERS, STATES, densities
from tests.models.mixed.networks import shop
from tests.support import example_network

pytestmark = pytest.mark.filterwarnings("error")
QUIET = {"show_progress": False}


def lopsided(true, predicted):
    return 3 * (true[0] != predicted[0]) + (true != predicted).sum() ** 2


def loss_table(loss, sets, is_positive):
    """[predicted, true], from each loss's definition. "f" has a beta of 2."""
    if callable(loss):
        return np.array([[loss(true, predicted) for true in sets] for predicted in sets])
    differ = sets[:, None] != sets
    hits, sizes = is_positive.astype(int) @ is_positive.T, is_positive.sum(axis=1)
    if loss in ("subset", "hamming"):
        return differ.any(axis=2) if loss == "subset" else differ.sum(axis=2)
    total = (sizes[:, None] + 4 * sizes) / 5 if loss == "f" else sizes[:, None] + sizes - hits
    return 1 - np.divide(hits, total, out=np.ones(hits.shape), where=total > 0)


def obey(rules, names, is_positive):
    of, sizes = dict(zip(names, is_positive.T, strict=True)), is_positive.sum(axis=1)
    checks = [sizes >= (rules.min_labels or 0)]
    checks += [] if rules.max_labels is None else [sizes <= rules.max_labels]
    checks += [of[a] <= of[b] for a, b in rules.implies]
    checks += [sum(of[name].astype(int) for name in group) <= 1 for group in rules.exclusive]
    return np.all(checks, axis=0)


def check_decisions(model, states, positive, rows, joints, rules, loss):
    """`joints` are the rows' weights for each combination of the variables of `states`."""
    names, sets = list(states), np.array(list(product(*states.values())), object)
    is_positive = sets == np.array([positive[name] for name in names], object)
    allowed = obey(rules or LabelConstraints(), names, is_positive)
    options = {"loss": loss, "constraints": rules, "beta": 2, "positive_states": positive, **QUIET}
    flp, fgfm = FLP(model), FGFM(model)
    found, chances = flp.predict(rows, names, return_probability=True, **options)
    same, scores = fgfm.predict(rows, names, return_expected_f=True, **options)
    assert is_exact((found, chances, same, scores)) and found.index.equals(rows.index)
    losses, f_losses = loss_table(loss, sets, is_positive), loss_table("f", sets, is_positive)
    first = rows.iloc[0].to_dict()
    singles = [
        flp.map_query(names, first, **options),
        fgfm.f_measure_query(names, first, **options),
    ]
    for row, joint in enumerate(joints):
        joint = joint.ravel() / joint.sum()
        answers = [table.iloc[row].to_dict() for table in (found, same)] + singles * (row == 0)
        places = [sets.tolist().index(list(answer.values())) for answer in answers]
        assert allowed[places].all()
        assert (losses @ joint)[places] == pytest.approx((losses @ joint)[allowed].min())
        assert chances.iloc[row] == pytest.approx(joint[places[0]])
        assert scores.iloc[row] == pytest.approx(1 - f_losses[places[1]] @ joint)


@pytest.mark.parametrize("loss", ["subset", "hamming", "f", "jaccard", lopsided])
def test_every_loss_is_least_among_the_combinations_that_obey(loss):
    n_checked = 0
    for seed in range(20):
        rng = np.random.default_rng(seed)
        network = random_network(rng, markov=seed % 3 == 2)
        names = [name for name, own in network.states.items() if len(own) > 1][:4]
        others = [name for name in network if name not in names]
        rows = [r for r in random_rows(rng, network, others, 5) if weights(network, [], r)]
        if len(names) < 3 or not rows:
            continue
        rules = [
            None,
            LabelConstraints(implies=[names[:2]], min_labels=2),
            LabelConstraints(exclusive=[names[1:]], min_labels=1),
            LabelConstraints(implies=[names[2:0:-1]], max_labels=1),
        ][seed % 4]
        states = {name: network.states[name] for name in names}
        joints = [weights(network, names, row) for row in rows]
        frame = pd.DataFrame(rows, range(len(rows), 0, -1), others)
        check_decisions(network, states, dict.fromkeys(network, "s0"), frame, joints, rules, loss)
        n_checked += 1
    assert n_checked >= 10


@pytest.mark.parametrize("loss", ["subset", "hamming", "f", "jaccard", lopsided])
def test_the_same_holds_given_raw_numbers(loss):
    states = {name: shop().states[name] for name in STATES}
    positive = {"returns": "yes", "region": "east", "member": True}
    rules = LabelConstraints(implies=[("member", "returns")], min_labels=2)
    joints = [densities(row) for row in NUMBERS.to_dict("records")]
    check_decisions(shop(), states, positive, NUMBERS, joints, rules, loss)


@pytest.mark.parametrize(
    "rules",
    [
        LabelConstraints(min_labels=3),
        LabelConstraints(min_labels=9, max_labels=11, exclusive=[["y0", "y5", "y13"]]),
        LabelConstraints(min_labels=12, implies=[("y2", "y9")], exclusive=[["y9", "y10"]]),
    ],
)
@pytest.mark.parametrize("engine", [None, VariableElimination])
def test_a_mode_far_down_the_ranking_of_one_large_factor_is_found(rules, engine):
    rng, names = np.random.default_rng(0), [f"y{i}" for i in range(14)]
    tables = {("cause",): [0.6, 0.4], ("y0", "cause"): [[0.9, 0.7], [0.1, 0.3]]}
    for i in range(1, 14):
        tables[names[i], names[rng.integers(i)]] = rng.dirichlet([9, 2], 2).T
    network = bayesian_network(tables | {("sign", "cause", "y7"): rng.dirichlet([2, 2], (2, 2)).T})
    allowed = obey(rules, names, np.array(list(product([False, True], repeat=14))))
    rows = [{"sign": 0}, {"sign": None}, {"sign": 1}]
    flp = FLP(network, engine)
    found = flp.predict(pd.DataFrame(rows), names, constraints=rules, **QUIET)
    assert is_exact(found) and flp.map_query(names, rows[0], constraints=rules) == dict(
        found.loc[0]
    )
    for row, codes in zip(rows, found.to_numpy(), strict=True):
        joint = weights(network, names, row).ravel() * allowed
        assert joint.argmax() == np.ravel_multi_index(codes, [2] * 14)


def test_a_rule_that_costs_more_than_countless_other_changes_is_still_met_at_least_cost():
    """Changing any of 58 weak labels costs less than giving up a sure one."""
    step = [[0.55, 0.52], [0.45, 0.48]]
    tables = {("y0",): [0.01, 0.99], ("y59", "y58"): [[0.02, 0.02], [0.98, 0.98]]}
    network = bayesian_network(tables | {(f"y{i}", f"y{i - 1}"): step for i in range(1, 59)})
    answer = FLP(network).map_query(constraints=LabelConstraints(exclusive=[["y0", "y59"]]))
    assert is_exact(answer) and [name for name, state in answer.items() if state] == ["y0"]


def test_a_mode_that_cannot_be_proven_obeys_and_is_marked():
    network = chain(60, [0.6, 0.4], [[0.6, 0.55], [0.4, 0.45]])
    rules = LabelConstraints(min_labels=25)
    assert is_exact(FLP(network).map_query(constraints=rules))
    answer = FLP(network, max_cells=1_000).map_query(constraints=rules)
    assert sum(answer.values()) >= 25 and not is_exact(answer)


@pytest.mark.parametrize("max_cells", [10**6, 600])
def test_a_loss_on_many_combinations_is_minimised_over_exact_draws(max_cells):
    network = example_network("alarm")
    names = [name for name, own in network.states.items() if own == ["TRUE", "FALSE"]]
    signs = {"BP": "LOW", "CVP": "HIGH", "HRBP": "HIGH", "SAO2": "LOW"}
    marginals = FLP(network).query(names, signs, joint=False)
    chances = np.array([marginals[name].values[0] for name in names])

    def costs(true, predicted):
        return 7 * (true > predicted).sum() + (true < predicted).sum()  # "TRUE" sorts last

    flp = FLP(network, max_cells=max_cells, time_limit=600)
    answer = flp.map_query(names, signs, loss=costs)
    is_clear = np.abs(chances - 1 / 8) > 0.03
    assert not is_exact(answer) and is_clear.sum() >= 8
    assert ((np.array(list(answer.values())) == "TRUE") == (chances > 1 / 8))[is_clear].all()


@pytest.mark.parametrize("loss", ["subset", "hamming", "f", "jaccard"])
def test_a_decision_that_rests_on_samples_obeys_and_is_marked(loss):
    rules, positive = LabelConstraints(min_labels=2), {"returns": "yes", "region": "east"}
    options = {"loss": loss, "constraints": rules, "positive_states": positive}
    answer = FLP(shop()).map_query(STATES, {"visits": 1}, **options)
    n_positive = sum(answer[name] == state for name, state in (positive | {"member": True}).items())
    assert n_positive >= 2 and not is_exact(answer)
    flp = FLP(chain(4, [0.9, 0.1], [[0.9, 0.6], [0.1, 0.4]]), ApproxInference)
    answer = flp.map_query(loss=loss, constraints=rules)
    assert sum(answer.values()) >= 2 and not is_exact(answer)


def test_an_impossible_row_is_named_in_whichever_block(small_blocks):
    small_blocks(8)
    flp = FLP(chain(4, [0.5, 0.5], [[1, 0.3], [0, 0.7]]))
    rows = pd.DataFrame({"y0": [1, 1, 1, 0], "y1": 1}, list("abcd"))
    with pytest.raises(ValueError, match="row 'd' .* impossible"):
        flp.predict(rows, loss="f", **QUIET)
    assert flp.predict(rows[:0], loss="jaccard", **QUIET).shape == (0, 2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": "squared"}, "must be one of"),
        ({"loss": lambda true, predicted: None}, "one finite number"),
        ({"constraints": {"min_labels": 1}}, "must be a LabelConstraints"),
        ({"constraints": LabelConstraints(implies=[("y0", "y2")])}, "'y2', which variables lacks"),
        ({"constraints": LabelConstraints(implies=[("y0", "z")])}, "Unknown label.*'z'"),
        ({"constraints": LabelConstraints(exclusive=[["y0", "y1"]], min_labels=2)}, "contradict"),
    ],
)
def test_bad_rules_and_losses_name_their_cause(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        FLP(chain(3, [0.5, 0.5], [[0.6, 0.3], [0.4, 0.7]])).map_query(["y0", "y1"], **options)
