"""`estimate_effect` against effects that were simulated."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from pgmpy.base import ADMG, DAG
from pgmpy.causal_discovery import ExpertKnowledge
from scipy.special import expit

from pgmx.estimators import H2PC
from pgmx.exceptions import DataWarning, ModelWarning
from pgmx.inference import estimate_effect
from pgmx.inference._adjustment import adjustment_set


def confounded(n=800, pull=1.0, seed=0):
    """The effect is 2 + z: on average 2, and more among the treated."""
    rng = np.random.default_rng(seed)
    z = rng.normal(size=n)
    t = rng.random(n) < expit(pull * z)
    return pd.DataFrame({"z": z, "t": t, "y": (2 + z) * t + z**2 + 2 * z + rng.normal(0, 0.5, n)})


def effect(df, **options):
    options = options if "dag" in options else {"adjust_for": ["z"], **options}
    return estimate_effect(df, "t", "y", n_jobs=1, **options)


def holds(found, *truths, width):
    truths = np.array(truths)
    return ((found.low < truths) & (truths < found.high) & (found.high - found.low < width)).all()


def test_everyone_the_treated_and_a_weighted_population():
    df = confounded()
    found = effect(df)
    assert holds(found, 2 + df.z.mean(), width=0.35)
    assert found[["contrast", "measure"]].values.tolist() == [["True vs False", "mean"]]
    assert holds(effect(df, population="treated"), 2 + df.z[df.t].mean(), width=0.5)
    weights = np.where(df.z > 0, 4, 1)
    assert holds(effect(df, weights=weights), 2 + np.average(df.z, weights=weights), width=0.4)
    shuffled = estimate_effect(df.iloc[::-1, ::-1], "t", "y", adjust_for=["z"], n_jobs=2)
    pd.testing.assert_frame_equal(found, shuffled)


@pytest.mark.slow
def test_many_states_a_number_and_a_binary_outcome():
    rng = np.random.default_rng(0)
    z, noise, push = rng.normal(size=(3, 900))
    arm = np.digitize(z / 2 + push, [-0.5, 0.5])
    df = pd.DataFrame({"z": z, "t": np.array([*"abc"])[arm], "y": arm**2 + np.abs(z) + z + noise})
    found = effect(df, reference="b")
    assert found.contrast.tolist() == ["a vs b", "c vs b"] and holds(found, -1, 3, width=0.5)
    df = df.assign(t=z**2 + push, y=lambda df: 0.5 * df.t + 2 * z**2 + noise)
    assert holds(effect(df), 0.5, width=0.2)
    df = df.assign(t=arm > 0, y=lambda df: rng.random(900) < 0.2 + 0.3 * df.t + 0.3 * (z > 0))
    assert holds(found := effect(df), 0.3, width=0.2) and found.measure[0] == "P(True)"


@pytest.mark.slow
def test_gaps_in_a_confounder_and_in_the_outcome():
    df, (lost, also_lost) = confounded(1500), np.random.default_rng(1).random((2, 1500))
    for gappy in (
        df.assign(z=df.z.mask(lost < 0.3)),
        df.assign(y=df.y.mask(also_lost < expit(df.z))),
    ):
        with pytest.warns(DataWarning, match="have gaps"):
            assert holds(effect(gappy), 2 + df.z.mean(), width=0.5)


@pytest.mark.slow
def test_errors_are_those_of_the_groups():
    rng = np.random.default_rng(0)
    t, level = np.arange(40) % 2, rng.normal(size=40)
    df = pd.DataFrame({"t": t, "y": t + level, "school": np.arange(40)}).loc[np.arange(800) // 20]
    df = df.reset_index(drop=True).assign(y=lambda df: df.y + rng.normal(0, 0.1, 800))
    expected = np.sqrt(sum(level[t == arm].var(ddof=1) / 20 for arm in (0, 1)))
    found = effect(df, adjust_for=[], groups="school")
    assert found.std_error[0] == pytest.approx(expected, rel=0.15)
    # Within schools, whose level confounds.
    df["t"] = level[df.school] + rng.normal(size=800)
    df["y"] = df.t + 3 * level[df.school] + rng.normal(size=800)
    assert holds(effect(df, adjust_for=["school"], groups="school"), 1, width=0.25)


@pytest.mark.slow
def test_rows_in_which_a_column_does_not_apply_stay_in_the_population():
    df = confounded(600)
    df = df.assign(works=df.z > 0, pay=np.exp(df.z.sample(frac=1, random_state=0).values))
    found = effect(df.assign(pay=df.pay.where(df.works)), adjust_for=["z", "works", "pay"])
    assert holds(found, 2 + df.z.mean(), width=0.45)


def test_poor_overlap_is_reported():
    with pytest.warns(ModelWarning, match="Overlap is poor"):
        assert effect(confounded(400, pull=5)).overlap[0] < 0.7


def test_a_learned_graph_says_what_to_adjust_for_even_without_the_edge():
    rng = np.random.default_rng(0)
    df = pd.DataFrame(rng.normal(size=(400, 5)), columns=["z", "weak", "t", "y", "after"])
    df["t"] += df.z
    df["y"] += df.z + 0.05 * df.t
    df["after"] += df.y
    with pytest.raises(ValueError, match="'t'.*'z'.*temporal_order"):
        effect(df, dag=H2PC(df).estimate())
    with pytest.raises(ValueError, match="which way"):
        effect(df, dag=H2PC(df).estimate(return_type="pdag"))
    order = ExpertKnowledge(temporal_order=[["z", "weak"], ["t"], ["y"], ["after"]])
    found = effect(df, dag=(dag := H2PC(df).estimate(expert_knowledge=order)))
    assert not dag.has_edge("t", "y") and found.adjusted_for[0] == ["weak", "z"]
    assert holds(found, 0.05, width=0.25)


def test_an_adjustment_is_found_whenever_some_set_blocks_the_back_doors():
    verdicts = set()
    for seed in range(150):
        rng = np.random.default_rng(seed)
        edges = [(u, v) for u in range(7) for v in range(u + 1, 7) if rng.random() < 0.4]
        dag = DAG([*edges, (4, 5)])
        dag.add_nodes_from(range(7))
        dag.latents = set(rng.choice(4, 2, replace=False).tolist())
        cut, before = nx.DiGraph([e for e in dag.edges if e[0] != 4]), {0, 1, 2, 3} - dag.latents
        cut.add_nodes_from(range(7))
        sets = [set(), before, *({v} for v in before)]
        valid = [own for own in sets if nx.is_d_separator(cut, 4, 5, own)]
        verdicts.add(bool(valid))
        if valid:
            assert nx.is_d_separator(cut, 4, 5, set(adjustment_set(dag, 4, 5, range(7), None)))
        else:
            with pytest.raises(ValueError, match=r"confounded by the hidden \d"):
                adjustment_set(dag, 4, 5, range(7), None)
    assert verdicts == {True, False}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"adjust_for": None}, "adjust_for=\\[\\]"),
        ({"adjust_for": ["zz"]}, "Did you mean 'z'"),
        ({"adjust_for": ["t"]}, "different columns"),
        ({"population": "some"}, "population"),
        ({"reference": "maybe"}, "reference must be"),
        ({"groups": np.arange(800) % 3}, "10 independent groups"),
        ({"dag": DAG(["yt"])}, "'y' is a cause of 't'"),
        ({"dag": DAG(["ut", "uy", "ty"], latents={"u"})}, "hidden 'u'"),
        ({"dag": ADMG([("t", "y")], [("t", "y")])}, "hidden 't <-> y'"),
        ({"dag": DAG(["zt", "zy", "ty"]), "adjust_for": []}, "back-door"),
        ({"dag": DAG(["tz", "zy"]), "adjust_for": ["z"]}, "'z' may be changed"),
    ],
)
def test_refusals(options, words):
    with pytest.raises(ValueError, match=words):
        effect(confounded(), **options)
