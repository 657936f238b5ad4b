"""FLP and FGFM against pgmpy and pyAgrum, on long chains and exported models.

python -m benchmarks.inference [chain] [export] [growth] [map] [predict]
"""

import sys
import time
import tracemalloc
from functools import partial
from itertools import pairwise

import numpy as np
import pandas as pd
from pgmpy import config
from pgmpy.factors.discrete import TabularCPD
from pgmpy.inference import VariableElimination
from pgmpy.models import DiscreteBayesianNetwork
from sklearn.naive_bayes import GaussianNB

from benchmarks.common import load_network, peak_megabytes, sample
from pgmx.inference import FGFM, FLP, maximize_f_measure
from pgmx.models import FactorizedModel

QUIET = {"show_progress": False}
FAULTS = [
    *("LVFAILURE", "HYPOVOLEMIA", "ANAPHYLAXIS", "INSUFFANESTH"),
    *("PULMEMBOLUS", "INTUBATION", "KINKEDTUBE", "DISCONNECT"),
]


def timed(function):
    start = time.perf_counter()
    result = function()
    return time.perf_counter() - start, result


def median_ms(function, repeats=5):
    return 1000 * np.median([timed(function)[0] for _ in range(repeats)])


def held_megabytes(function):
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 2**20


def random_tables(parents, rng):
    """A network of binary variables, from each one's parents."""
    network = DiscreteBayesianNetwork([(p, child) for child in parents for p in parents[child]])
    for child, its in parents.items():
        table = rng.dirichlet([1, 1], 2 ** len(its)).T
        network.add_cpds(TabularCPD(child, 2, table, its, [2] * len(its)))
    return network


def twenty_label_problems(rng):
    """(name, network, labels, observed variables)."""
    ys, xs = [f"y{i}" for i in range(20)], [f"x{i}" for i in range(6)]
    for name, size in [("five factors of 4", 4), ("one chain", 20)]:
        parents = {y: [xs[i % 6], ys[i - 1]][: 2 if i % size else 1] for i, y in enumerate(ys)}
        yield name, random_tables({x: [] for x in xs} | parents, rng), ys, xs
    for name in ("hepar2", "win95pts"):
        network = load_network(name)
        binary = sorted(v for v, states in network.states.items() if len(states) == 2)
        labels = rng.permutation(binary)[:20].tolist()
        others = sorted(set(network) - set(labels))
        yield f"{name}, the rest observed", network, labels, others
        yield f"{name}, half the rest observed", network, labels, others[::2]
    parents = {"x": [], "cause": ["x"]} | {y: ["cause"] for y in ys}
    yield "one hidden cause of all", random_tables(parents, rng), ys, ["x"]
    model, X = fitted_model(rng, n_factors=4, size=5, density=0.5)
    yield "an export of four factors", model.to_pgmpy(X[0]), list(map(str, range(20))), []


def check_equally_probable(network, labels, evidence, ours, theirs):
    if ours != theirs:
        joint = VariableElimination(network).query(labels, evidence, **QUIET)
        first, second = (joint.get_value(**answer) for answer in (ours, theirs))
        assert np.isclose(first, second, rtol=1e-9, atol=0), (ours, theirs)


def map_over_twenty_labels():
    """Each engine answers up to ten distinct rows of evidence, one call each."""
    for name, network, labels, observed in twenty_label_problems(np.random.default_rng(0)):
        rows = sample(network, 200, seed=0)[observed].drop_duplicates()[:10].to_dict("records")
        rows = rows or [{}] * 3
        seconds, answers = [], []
        for engine in (FLP(network), VariableElimination(network)):
            runs = [timed(partial(engine.map_query, labels, row, **QUIET)) for row in rows]
            seconds.append([run[0] for run in runs])
            answers.append([run[1] for run in runs])
        for case in zip(rows, *answers, strict=True):
            check_equally_probable(network, labels, *case)
        first, later, theirs = seconds[0][0], np.median(seconds[0][1:]), np.median(seconds[1])
        yield {
            "network": name,
            "pgmpy ms": 1000 * theirs,
            "first call ms": 1000 * first,
            "later calls ms": 1000 * later,
            "first speed-up": theirs / first,
            "later speed-up": theirs / later,
        }


def pyagrum_copy(network):
    import pyagrum as gum

    copy = gum.BayesNet()
    for name, states in network.states.items():
        copy.add(gum.LabelizedVariable(name, "", states))
    for cpd in network.cpds:
        for parent in cpd.variables[1:]:
            copy.addArc(parent, cpd.variable)
        copy.cpt(cpd.variable).fillWith(cpd.values.ravel(order="F").tolist())
    return copy


def pyagrum_predict(network, rows, labels):
    """The mode of each row's joint posterior, from pyAgrum's junction tree."""
    import pyagrum as gum

    copy = pyagrum_copy(network)
    engine, answers = gum.LazyPropagation(copy), []
    engine.setNumberOfThreads(1)
    engine.addJointTarget(set(labels))
    for row in rows.to_dict("records"):
        engine.setEvidence({name: state for name, state in row.items() if pd.notna(state)})
        best = engine.jointPosterior(set(labels)).argmax()[0][0]
        answers.append({name: copy.variable(name).label(best[name]) for name in labels})
    return pd.DataFrame(answers)


def predict_on_alarm():
    """All times include making the engine."""
    alarm = load_network("alarm")
    complete = sample(alarm, 5_000, seed=0).drop(columns=FAULTS).drop_duplicates()[:1000]
    complete = complete.reset_index(drop=True).astype(object)
    gappy = complete.mask(np.random.default_rng(0).random(complete.shape) < 0.05)

    def predict(rows):
        return FLP(alarm).predict(rows, FAULTS, n_jobs=1, **QUIET)

    def one_by_one(rows):
        """pgmpy's own predict would also maximise over the missing cells."""
        engine = VariableElimination(alarm)
        cases = [row.dropna().to_dict() for _, row in rows.iterrows()]
        return pd.DataFrame([engine.map_query(FAULTS, case, **QUIET) for case in cases])

    for name, rows, peer in [
        ("complete", complete, partial(alarm.predict, n_jobs=1)),
        ("5% missing", gappy, one_by_one),
    ]:
        ours, mine = median_ms(partial(predict, rows)) / 1000, predict(rows)
        for library, ask in [
            ("pgmpy", partial(peer, rows)),
            ("pyAgrum", partial(pyagrum_predict, alarm, rows, FAULTS)),
        ]:
            theirs, other = timed(ask)
            for i, row in rows.iterrows():
                answers = (frame.loc[i, FAULTS].to_dict() for frame in (mine, other))
                check_equally_probable(alarm, FAULTS, row.dropna().to_dict(), *answers)
            yield {
                "rows": name,
                "peer": library,
                "peer s": theirs,
                "pgmx s": ours,
                "speed-up": theirs / ours,
            }


def long_chain():
    for n_labels in (200, 2_000):
        names = [f"y{i}" for i in range(n_labels)]
        parents = {"y0": []} | {child: [parent] for parent, child in pairwise(names)}
        network = random_tables(parents, np.random.default_rng(0))
        for engine, method in [(FLP, FLP.map_query), (FGFM, FGFM.f_measure_query)]:
            making, made = timed(partial(engine, network))
            seconds, _ = timed(partial(method, made, **QUIET))
            yield {
                "labels": n_labels,
                "engine": engine.__name__,
                "making s": making,
                "query s": seconds,
                "query MB": held_megabytes(partial(method, made, **QUIET)),
                "process MB": peak_megabytes(),
            }


def random_label_sets(rng, n_factors, size, density):
    """Up to 30 for each factor."""
    return [np.unique(rng.random((30, size)) < density, axis=0) for _ in range(n_factors)]


def fitted_model(rng, n_factors, size, density):
    sets = random_label_sets(rng, n_factors, size, density)
    X, Y = rng.normal(size=(900, 4)), np.hstack([s[rng.integers(len(s), size=900)] for s in sets])
    factors = np.arange(n_factors * size).reshape(n_factors, size).tolist()
    return FactorizedModel(factors, GaussianNB(), n_jobs=1, **QUIET).fit(X, Y.astype(int)), X


def plain_gfm(joint, p_empty):
    """Dembczyński et al.'s maximiser on P[i, s - 1] = p(y_i = 1, s): its expected F-measure."""
    sizes = np.arange(1, len(joint) + 1)
    gains = np.sort(joint @ (2 / (sizes[:, None] + sizes)), axis=0)[::-1]
    return max(p_empty, gains.cumsum(axis=0).diagonal().max())


def whole_matrix(chances, sets):
    """P and p(no positive label) for all the labels, by convolution with the other factors."""
    by_size = [
        p[:, None] * np.eye(s.shape[1] + 1)[s.sum(1)] for p, s in zip(chances, sets, strict=True)
    ]
    counts, rows = [table.sum(axis=0) for table in by_size], []
    for factor, (table, its_sets) in enumerate(zip(by_size, sets, strict=True)):
        others = np.ones(1)
        for count in counts[:factor] + counts[factor + 1 :]:
            others = np.convolve(others, count)
        rows += [np.convolve(row, others)[1:] for row in its_sets.T @ table]
    return np.array(rows), np.prod([count[0] for count in counts])


def exported_model():
    """A fitted model of 1,000 labels: its export against its own predict, and against plain GFM."""
    model, X = fitted_model(np.random.default_rng(0), n_factors=20, size=50, density=0.1)
    network = model.to_pgmpy(X[0])
    labels = [str(label) for label in range(1_000)]
    for engine, method, loss in [(FLP, FLP.map_query, "subset"), (FGFM, FGFM.f_measure_query, "f")]:
        making, made = timed(partial(engine, network))
        seconds, answer = timed(partial(method, made, labels, **QUIET))
        assert list(answer.values()) == model.predict(X[:1], loss=loss)[0].tolist()
        yield {"engine": engine.__name__, "making s": making, "query s": seconds}

    hubs = [hub for hub in network if network.out_degree(hub) == 50]
    chances = [network.get_cpds(hub).values.ravel() for hub in hubs]
    sets = [np.array([network.get_cpds(y).values[1] for y in network[h]], int).T for h in hubs]
    _, expected = made.f_measure_query(labels, return_expected_f=True)
    assert abs(expected - plain_gfm(*whole_matrix(chances, sets))) < 1e-12


def growth_in_labels():
    for density in (0.02, 0.3):
        for n_labels in (100, 200, 500, 1_000):
            rng = np.random.default_rng(0)
            sets = random_label_sets(rng, 20, n_labels // 20, density)
            batch = [rng.dirichlet(np.ones(len(s)), size=20) for s in sets]
            chances = [rows[0] for rows in batch]
            ours = partial(maximize_f_measure, chances, sets, return_expected_f=True)
            matrix = whole_matrix(chances, sets)
            yield {
                "positive share": density,
                "labels": n_labels,
                "F-GFM ms": median_ms(ours),
                "a row of 20 ms": median_ms(partial(maximize_f_measure, batch, sets), 3) / 20,
                "GFM given P ms": median_ms(partial(plain_gfm, *matrix)),
                "building P ms": median_ms(partial(whole_matrix, chances, sets)),
                "difference in F": abs(ours()[1] - plain_gfm(*matrix)),
            }


PARTS = {
    "chain": long_chain,  # first, so that the process's peak memory is its own
    "export": exported_model,
    "growth": growth_in_labels,
    "map": map_over_twenty_labels,
    "predict": predict_on_alarm,
}

if __name__ == "__main__":
    config.set_show_progress(False)
    for part in sys.argv[1:] or PARTS:
        print(
            part,
            pd.DataFrame(PARTS[part]()).to_string(float_format="{:.3g}".format),
            sep="\n",
            flush=True,
        )
