"""H2PC and MMHC find the true graph, and the same one every time."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from pgmpy.base import DAG, UndirectedGraph
from pgmpy.models import DiscreteBayesianNetwork, LinearGaussianBayesianNetwork
from pgmpy.parameter_estimator import DiscreteBayesianEstimator

from pgmx._compat import StructureEstimator
from pgmx.estimators import H2PC, MMHC
from pgmx.metrics import cpdag_distance, skeleton_precision_recall
from tests.support import example_network, oracle_test, random_dag, sample


def edges_of(frame, **options):
    return set(H2PC(frame).estimate(show_progress=False, **options).edges())


def with_gaps(frame, share=0.05):
    return frame.mask(np.random.default_rng(0).random(frame.shape) < share)


def linear_rows(dag, n_rows):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(n_rows, len(dag))))
    for child in nx.topological_sort(dag):
        for parent in dag.predecessors(child):
            frame[child] += rng.choice([-1, 1]) * rng.uniform(0.5, 1) * frame[parent]
    return frame


@pytest.mark.parametrize("learner", [H2PC, MMHC])
@pytest.mark.parametrize("seed", range(8))
def test_an_oracle_gives_the_exact_skeleton(learner, seed):
    dag = random_dag(9, 6 + seed, seed)
    estimator, oracle = learner(pd.DataFrame(np.eye(9, dtype=int))), oracle_test(dag)
    skeleton = estimator.skeleton(oracle, max_cond_vars=None)
    assert isinstance(skeleton, UndirectedGraph)
    assert skeleton_precision_recall(skeleton, dag) == (1, 1)
    assert estimator.parents_children(0, oracle) == set(nx.all_neighbors(dag, 0))
    assert estimator.markov_boundary(0, oracle) == set(nx.moral_graph(dag)[0])


def test_alarm_is_recovered_better_by_each_method(alarm, alarm_rows):
    estimator = H2PC(alarm_rows)
    published = estimator.estimate(refine=False, scoring_method="bdeu")
    assert isinstance(estimator, StructureEstimator)
    assert isinstance(published, DAG)
    assert skeleton_precision_recall(published, estimator.skeleton())[0] == 1
    graphs = estimator.estimate(), published, MMHC(alarm_rows).estimate()
    ours, h2pc, mmhc = (cpdag_distance(graph, alarm) for graph in graphs)
    assert ours <= 4 < h2pc <= 20
    assert h2pc < mmhc


def test_one_variables_neighbours_and_boundary(alarm, alarm_rows):
    estimator = H2PC(alarm_rows)
    assert estimator.parents_children("HR") == set(nx.all_neighbors(alarm, "HR"))
    for name in ("STROKEVOLUME", "ERRCAUTER"):
        assert estimator.markov_boundary(name) == set(alarm.get_markov_blanket(name))


@pytest.mark.parametrize("refine", [True, False])
@pytest.mark.parametrize("test", ["g_sq", "chi_square", "permutation_g_sq"])
@pytest.mark.parametrize("score", ["bdeu", "k2", "bic-d", "mdl"])
def test_every_test_and_score_finds_a_chain(refine, test, score):
    flips = np.random.default_rng(0).random((2000, 4)) < [0.5, 0.2, 0.2, 0.2]
    chain = pd.DataFrame(flips.cumsum(axis=1) % 2)
    found = edges_of(chain, ci_test=test, scoring_method=score, refine=refine)
    assert {tuple(sorted(edge)) for edge in found} == {(0, 1), (1, 2), (2, 3)}


def test_the_plain_likelihood_fills_max_indegree(asia_rows):
    dag = H2PC(asia_rows).estimate(scoring_method="ll-d", max_indegree=2)
    assert sorted(degree for _, degree in dag.in_degree()) == [0, 1, 2, 2, 2, 2, 2, 2]


@pytest.mark.parametrize("gaps", [0, 0.05])
def test_continuous_columns_give_a_gaussian_network(gaps):
    true = random_dag(12, 16, 0)
    estimator = H2PC(with_gaps(linear_rows(true, 3000), gaps))
    dag = estimator.estimate()
    assert cpdag_distance(dag, true) == 0
    assert min(skeleton_precision_recall(estimator.estimate(refine=False), true)) > 0.8
    assert isinstance(estimator.to_bayesian_network(dag), LinearGaussianBayesianNetwork)


def test_gaussian_parameters_are_least_squares():
    frame = linear_rows(nx.DiGraph([(0, 2), (1, 2)]), 200) * [1e5, 1e-4, 1] + 3
    cpd = H2PC(frame).to_bayesian_network(DAG([(0, 2), (1, 2)])).get_cpds(2)
    beta, [squares], *_ = np.linalg.lstsq(np.c_[np.ones(200), frame[[0, 1]]], frame[2], rcond=0)
    assert cpd.beta == pytest.approx(beta, rel=1e-5)
    assert cpd.std == pytest.approx((squares / 197) ** 0.5)


def test_tables_equal_pgmpys_bayesian_estimate(asia_rows):
    estimator = H2PC(asia_rows.assign(noise=np.arange(3000) % 3).astype("category"))
    ours = estimator.to_bayesian_network(dag := estimator.estimate(), equivalent_sample_size=7)
    theirs = DiscreteBayesianNetwork(dag).fit(
        estimator.data, DiscreteBayesianEstimator(prior_type="BDeu", equivalent_sample_size=7)
    )
    assert "noise" in set(nx.isolates(ours))
    for cpd in theirs.cpds:
        assert ours.get_cpds(cpd.variable).to_factor() == cpd.to_factor()


def test_missing_cells_cost_little(alarm, alarm_rows):
    assert cpdag_distance(H2PC(with_gaps(alarm_rows)).estimate(), alarm) <= 12


@pytest.mark.parametrize("refine", [True, False])
@pytest.mark.parametrize("kind", ["complete", "gaps", "continuous"])
def test_order_and_workers_change_nothing(refine, kind):
    if kind == "continuous":
        frame = with_gaps(linear_rows(random_dag(15, 30, 0), 150))
    else:
        frame = with_gaps(sample(example_network("alarm"), 600, 0), 0.05 * (kind == "gaps"))
    shuffled = frame.sample(frac=1, random_state=0).sample(frac=1, axis=1, random_state=0)
    assert edges_of(frame, refine=refine, n_jobs=1) == edges_of(shuffled, refine=refine, n_jobs=2)


def test_threads_agree_with_serial_calls(alarm):
    estimator = H2PC(sample(alarm, 25_000, 0))  # large enough for each call to start threads too

    def learn(n_jobs, refine):
        return list(estimator.estimate(refine=refine, n_jobs=n_jobs).edges())

    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(learn, [2] * 4, [True, False] * 2))
    assert together == [learn(1, True), learn(1, False)] * 2


def test_the_hash_seed_changes_nothing(alarm_rows, tmp_path):
    alarm_rows[:500].to_pickle(path := tmp_path / "rows.pickle")
    script = (
        "import sys, pandas; from pgmx.estimators import H2PC; "
        "print(list(H2PC(pandas.read_pickle(sys.argv[1])).estimate().edges()))"
    )
    environment = os.environ | {"PYTHONHASHSEED": "1"}
    printed = subprocess.check_output([sys.executable, "-c", script, path], env=environment)
    assert printed.decode().strip() == str(list(H2PC(alarm_rows[:500]).estimate().edges()))


@pytest.mark.parametrize("refine", [True, False])
def test_progress_ends_complete_and_can_be_silenced(asia_rows, instant_bars, capsys, refine):
    H2PC(asia_rows).estimate(refine=refine)
    printed = capsys.readouterr()
    bars = [line.split("\r")[-1] for line in printed.err.split("\n") if "\r" in line]
    assert [": 100%" in bar for bar in bars] == [True] * 3
    H2PC(asia_rows, show_progress=False).estimate(refine=refine, show_progress=False)
    assert printed.out == "".join(capsys.readouterr()) == ""


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"significance_level": 5}, "significance_level"),
        ({"max_cond_vars": -1}, "max_cond_vars"),
        ({"max_indegree": 1.5}, "max_indegree"),
        ({"ci_test": "gsq"}, "gsq"),
        ({"scoring_method": "bde"}, "bde"),
        ({"ci_test": "fisher_z"}, "these are discrete: 'asia'"),
        ({"pc_method": "pc"}, "Choose from"),
        ({"mb_method": "gs"}, "Choose from"),
        ({"return_type": "mag"}, "return_type"),
        ({"random_state": "seed"}, "random_state"),
    ],
)
def test_a_bad_argument_is_named(asia_rows, options, message):
    with pytest.raises(ValueError, match=message):
        H2PC(asia_rows).estimate(**options)


def test_a_bad_variable_or_graph_is_named(asia_rows):
    estimator = H2PC(asia_rows)
    with pytest.raises(ValueError, match="'Smoke'. Did you mean 'smoke'"):
        estimator.markov_boundary("Smoke")
    with pytest.raises(ValueError, match="Unknown variable in dag: 'cancer'"):
        estimator.to_bayesian_network(DAG([("smoke", "cancer")]))
    with pytest.raises(ValueError, match="directed and acyclic"):
        estimator.to_bayesian_network(estimator.estimate(return_type="pdag"))
