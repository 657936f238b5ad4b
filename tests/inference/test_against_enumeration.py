from itertools import product

import numpy as np
import pandas as pd
import pytest
from pgmpy.inference import ApproxInference, BeliefPropagation, VariableElimination

from pgmx.inference import FGFM, FLP
from tests.inference.networks import (
    bayesian_network,
    expected_f,
    posterior,
    random_network,
    random_question,
)


def cases(n_cases, first_seed=0):
    for seed in range(first_seed, first_seed + n_cases):
        rng = np.random.default_rng(seed)
        network = random_network(rng, markov=seed % 2)
        yield network, *random_question(rng, network), rng


def check_everything(network, variables, evidence, virtual, rng, engine, tolerance):
    def close(value):
        return pytest.approx(value, abs=tolerance)

    flp, fgfm = FLP(network, engine), FGFM(network, engine)
    asked = {"variables": variables, "evidence": evidence, "virtual_evidence": virtual}
    positives = {name: str(rng.choice(network.states[name])) for name in variables}
    beta = rng.choice([1, 1, 0.5, 2])
    truth = posterior(network, variables, evidence, virtual)
    if truth is None:
        for ask in (flp.query, flp.map_query, flp.top_k):
            with pytest.raises(ValueError, match="impossible"):
                ask(**asked)
        with pytest.raises(ValueError, match="impossible"):
            fgfm.f_measure_query(**asked, positive_states=positives)
        return False

    joint = flp.query(**asked)
    assert joint.variables == variables
    assert joint.state_names == {name: network.states[name] for name in variables}
    table = np.reshape(list(truth.values()), joint.values.shape)
    assert joint.values == close(table)
    marginals = {v: np.einsum(table, range(table.ndim), [a]) for a, v in enumerate(variables)}
    for name, marginal in fgfm.query(**asked, joint=False).items():
        assert marginal.values == close(marginals[name])

    answer, probability = flp.map_query(**asked, return_probability=True)
    assert list(answer) == variables
    assert flp.map_query(**asked) == answer
    assert probability == close(max(truth.values()))
    assert truth[tuple(answer.values())] == close(probability)

    best = flp.top_k(**asked, k=7)
    assert best[0][0] == answer
    assert len({tuple(states.values()) for states, _ in best}) == len(best)
    assert [truth[tuple(states.values())] for states, _ in best] == close([p for _, p in best])
    ranked = sorted((p for p in truth.values() if p > 0), reverse=True)[:7]
    if engine is ApproxInference:  # it may never meet a rare combination
        ranked = ranked[: len(best)]
    assert [p for _, p in best] == close(ranked)

    answer, score = fgfm.f_measure_query(
        **asked, beta=beta, positive_states=positives, return_expected_f=True
    )
    chosen = [answer[name] == positives[name] for name in variables]
    options = [chosen, *product([0, 1], repeat=len(variables))]
    scores = expected_f(truth, positives.values(), options, beta)
    assert score == close(scores.max())
    assert score == close(scores[0])
    for name, state in answer.items():
        chances = dict(zip(network.states[name], marginals[name], strict=True))
        if state != positives[name]:
            assert chances[state] == close(
                max(p for s, p in chances.items() if s != positives[name])
            )
    return True


@pytest.mark.parametrize(
    ("engine", "n_cases", "tolerance"),
    [
        (None, 400, 1e-10),
        (VariableElimination, 100, 1e-10),
        (BeliefPropagation, 60, 1e-8),
        (ApproxInference, 60, 0.03),
    ],
)
def test_every_query_equals_enumeration(engine, n_cases, tolerance):
    possible = [check_everything(*case, engine, tolerance) for case in cases(n_cases)]
    assert 0 < possible.count(False) < n_cases / 3


@pytest.mark.parametrize("seed", range(25))
def test_labels_that_spell_out_a_hidden_variable(seed):
    """The shape of an exported model, with some labels observed, hidden or explained further."""
    rng = np.random.default_rng(seed)
    tables = {("root",): [1.0]}
    for hub in "ab":
        n_combinations = rng.integers(1, 7)
        tables[hub, "root"] = rng.dirichlet(np.ones(n_combinations))[:, None]
        for label in range(3):
            tables[f"{hub}{label}", hub] = np.eye(2)[:, rng.integers(2, size=n_combinations)]
    tables["symptom", "a0"] = [[0.9, 0.3], [0.1, 0.7]]
    states = {family[0]: list("uvwxyz"[: len(values)]) for family, values in tables.items()}
    network = bayesian_network(tables, states)
    labels = [name for name in network if name[-1].isdigit()]
    assert check_everything(network, labels, {"symptom": "v"}, [], rng, None, 1e-10)
    for _ in range(4):
        check_everything(network, *random_question(rng, network), rng, None, 1e-10)


@pytest.mark.parametrize("tiny_chunks", [False, True])
def test_a_batch_equals_single_queries(tiny_chunks, small_blocks):
    if tiny_chunks:
        small_blocks(60)
    n_compared = 0
    for network, variables, _, virtual, rng in cases(30, first_seed=1000):
        others = [name for name in network if name not in variables]
        rows = [
            {v: str(rng.choice(network.states[v])) for v in others if rng.random() < 0.7}
            for _ in range(12)
        ]
        rows = [row for row in rows if posterior(network, variables, row, virtual)]
        if not others or not rows:
            continue
        frame = pd.DataFrame(rows, columns=others, index=rng.integers(5, size=len(rows)))
        asked = {"variables": variables, "virtual_evidence": virtual, "show_progress": False}
        positives = {"positive_states": dict.fromkeys(network, "s0"), "return_expected_f": True}
        flp, fgfm = FLP(network), FGFM(network)
        for predict, ask, options in [
            (flp.predict, flp.map_query, {"return_probability": True}),
            (fgfm.predict, fgfm.f_measure_query, positives),
        ]:
            answers, scores = predict(frame, **asked, **options, n_jobs=1)
            singles = [ask(evidence=row, **asked, **options) for row in rows]
            assert answers.to_dict("records") == [answer for answer, _ in singles]
            assert scores.tolist() == pytest.approx([score for _, score in singles])
            assert answers.index.equals(frame.index) and scores.index.equals(frame.index)
            n_compared += len(rows)
    assert n_compared > 300


def test_ties_break_alike_for_every_exact_engine_and_order_of_variables():
    n_tied = 0
    for network, variables, evidence, _, _ in cases(300, first_seed=2000):
        ranked = sorted((posterior(network, variables, evidence) or {}).values())
        if len(ranked) > 1 and ranked[-1] - ranked[-2] < 1e-12:
            n_tied += 1
            answer = FLP(network).map_query(variables, evidence)
            for engine in (None, VariableElimination, BeliefPropagation):
                assert FLP(network, engine).map_query(variables[::-1], evidence) == answer
    assert n_tied > 10
