"""Questions on whole tables beside pgmpy and pyAgrum, and hard queries beside toulbar2.

python -m benchmarks.questions [peers] [gaps] [memory] [hard] [toulbar2] [sampling] [faults]

Times are CPU seconds on one thread. Results are kept, so a stopped run goes on where it was.
"""

import sys
import time
import warnings
from functools import partial

import numpy as np
import pandas as pd
from pgmpy import config
from pgmpy.factors import factor_sum_product
from pgmpy.inference import VariableElimination

from benchmarks.common import Results, load_network, sample
from benchmarks.inference import held_megabytes, pyagrum_copy
from pgmx.inference import FGFM, FLP, is_exact
from pgmx.models import LabelConstraints

QUIET = {"show_progress": False}
ALONE = {"n_jobs": 1, **QUIET}
EASY = ("alarm", "hepar2", "andes")
HARD = ("andes", "water", "pigs", "mildew", "barley", "munin1", "link", "pathfinder", "diabetes")
N_DRAWS = 5
TOULBAR2_SECONDS = 20


def timed(function, repeats=1):
    """The median time, and the result."""
    seconds = []
    for _ in range(repeats):
        start = time.process_time()
        result = function()
        seconds.append(time.process_time() - start)
    return float(np.median(seconds)), result


def table(network, n_rows, missing):
    rows = sample(network, n_rows, seed=0)
    return rows.mask(np.random.default_rng(0).random(rows.shape) < missing)


def some(variables, n, seed=0):
    return np.random.default_rng(seed).permutation(sorted(variables))[:n].tolist()


def cases(rows):
    return [{v: s for v, s in row.items() if pd.notna(s)} for row in rows.to_dict("records")]


def questions(network, rows, query):
    """Each makes its engine, which is timed with it."""
    given = rows.drop(columns=query)
    positive = {name: network.get_cpds(name).state_names[name][0] for name in query}
    return {
        "predict": lambda: FLP(network).predict(given, query, **ALONE),
        "FGFM.predict": lambda: FGFM(network).predict(given, query, 1, positive, **ALONE),
        "predict_probability": lambda: FLP(network).predict_probability(given, query, **ALONE),
        "log_probability": lambda: FLP(network).log_probability(rows, **ALONE),
        "impute": lambda: FLP(network).impute(rows, **ALONE),
    }


def pgmpy_probabilities(network, rows, query):
    """The loop of its own predict_probability, which takes no gaps."""
    engine = VariableElimination(network)
    answers = [engine.query(query, case, joint=False, **QUIET) for case in cases(rows)]
    return [np.hstack([answer[name].values for name in query]) for answer in answers]


def pgmpy_logs(network, rows):
    """get_state_probability enumerates the gaps' states, so rows with gaps use its einsum."""
    if not rows.isna().any(axis=None):
        return np.log([network.get_state_probability(case) for case in cases(rows)])
    factors, logs = [cpd.to_factor() for cpd in network.cpds], []
    for case in cases(rows):
        fixed = [
            f.reduce([(v, case[v]) for v in f.variables if v in case], inplace=False)
            for f in factors
        ]
        free = [f for f in fixed if f.variables]
        total = factor_sum_product(free[0].variables[:1], free).values.sum() if free else 1.0
        logs.append(np.log([total, *(float(f.values) for f in fixed if not f.variables)]).sum())
    return logs


def pyagrum_engine(copy):
    import pyagrum as gum

    engine = gum.LazyPropagation(copy)
    engine.setNumberOfThreads(1)
    return engine


def pyagrum_probabilities(copy, rows, query):
    engine, answers = pyagrum_engine(copy), []
    engine.setTargets(set(query))
    for case in cases(rows):
        engine.setEvidence(case)
        answers.append(np.hstack([engine.posterior(name).toarray() for name in query]))
    return answers


def pyagrum_logs(copy, rows):
    """A complete row needs no engine."""
    if not rows.isna().any(axis=None):
        point, logs = copy.completeInstantiation(), []
        for case in cases(rows):
            point.fromdict(case)
            logs.append(copy.log2JointProbability(point) * np.log(2))
        return logs
    engine, logs = pyagrum_engine(copy), []
    for case in cases(rows):
        engine.setEvidence(case)
        logs.append(np.log(engine.evidenceProbability()))
    return logs


def against_peers(name, question, missing):
    """10,000 rows. The peers go row by row, so their time on the first rows is scaled up."""
    network = load_network(name)
    rows, query, copy = table(network, 10_000, missing), some(network, 5), pyagrum_copy(network)
    ask = questions(network, rows, query)[question]
    ask()  # loads the kernels
    seconds, ours = timed(ask, 5)
    peers = {"pgmpy": partial(pgmpy_logs, network), "pyAgrum": partial(pyagrum_logs, copy)}
    if question == "predict_probability":
        rows = rows.drop(columns=query)
        peers = {
            "pgmpy": partial(pgmpy_probabilities, network, query=query),
            "pyAgrum": partial(pyagrum_probabilities, copy, query=query),
        }
    line = {"pgmx s": seconds}
    for (peer, answer), n_rows in zip(peers.items(), (50, 500), strict=True):
        taken, theirs = timed(partial(answer, rows[:n_rows]))
        np.testing.assert_allclose(theirs, ours[:n_rows], atol=1e-5)
        line[f"{peer} s"] = taken * len(rows) / n_rows
        line[f"{peer} / pgmx"] = line[f"{peer} s"] / seconds
    return line


def cost_of_gaps(question, n_queried):
    network = load_network("hepar2")
    query = sorted(network.get_leaves()) if n_queried == "leaves" else some(network, n_queried)
    seconds = []
    for missing in (0, 0.1):
        ask = questions(network, table(network, 5_000, missing), query)[question]
        ask()
        seconds.append(timed(ask, 5)[0])
    return {"complete s": seconds[0], "gaps s": seconds[1], "ratio": seconds[1] / seconds[0]}


def memory(question, n_rows):
    network = load_network("hepar2")
    ask = questions(network, table(network, n_rows, 0.1), some(network, 5))[question]
    return {"s": timed(ask)[0], "MB": held_megabytes(ask)}


def diagnosis(name, draw):
    """The network, its other variables, and a sampled row of its leaves."""
    network = load_network(name)
    leaves = sorted(network.get_leaves())
    evidence = sample(network, 50, seed=draw)[leaves].iloc[0].to_dict()
    return network, sorted(set(network) - set(leaves)), evidence


def hard_query(name, query, draw):
    network, others, evidence = diagnosis(name, draw)
    engine = FLP(network)
    ask = {
        "MAP of all": partial(engine.map_query, others),
        "MAP of ten": partial(engine.map_query, some(others, 10, draw)),
        "marginals": partial(engine.query, others, joint=False),
    }[query]

    def attempt():
        try:
            return is_exact(ask(evidence=evidence, **QUIET))
        except ValueError as error:
            if "max_cells" not in str(error):
                raise
            return False

    seconds, answered = timed(attempt)
    line = {"s": seconds, "answered": answered}
    return line | ({"MB": held_megabytes(attempt)} if answered and draw == 0 else {})


def against_toulbar2(name):
    """Its time leaves out the building of its model. No answer of its own may be more probable."""
    from pytoulbar2 import CFN

    network, others, evidence = diagnosis(name, 0)
    engine, states, forbidden = FLP(network), network.states, 10_000
    seconds, ours = timed(partial(engine.map_query, others, evidence, **QUIET))
    problem = CFN(forbidden, resolution=7)
    for variable in others:
        problem.AddVariable(variable, range(len(states[variable])))
    for cpd in network.cpds:
        seen = [(v, evidence[v]) for v in cpd.variables if v in evidence]
        factor = cpd.to_factor().reduce(seen, inplace=False)
        if factor.variables:
            with np.errstate(divide="ignore"):
                costs = np.minimum(-np.log(factor.values), forbidden)
            problem.AddFunction(factor.variables, costs.ravel().tolist())
    taken, found = timed(partial(problem.Solve, timeLimit=TOULBAR2_SECONDS))
    line = {"pgmx s": seconds, "toulbar2 s": taken, "proven": taken < TOULBAR2_SECONDS}
    if found:
        theirs = {v: states[v][code] for v, code in zip(others, found[0], strict=True)}
        mine, other = (engine.log_probability(evidence | answer) for answer in (ours, theirs))
        assert mine >= other - 1e-9, (mine, other)
        line["pgmx's lead in nats"] = mine - other
    return line


def sampling_error(name):
    """`engine="auto"` under a limit too low for an exact answer, against the exact marginals."""
    network, others, evidence = diagnosis(name, 0)
    ask = partial(FLP.query, variables=some(others, 10), evidence=evidence, joint=False, **QUIET)
    with warnings.catch_warnings(action="ignore"):
        seconds, sampled = timed(partial(ask, FLP(network, "auto", max_cells=1_000)))
    error = max(abs(sampled[v].values - f.values).max() for v, f in ask(FLP(network)).items())
    stated = 0 if is_exact(sampled) else sampled.attrs["standard_error"]
    return {"s": seconds, "stated error": stated, "largest error": error}


PROBABILITIES = ("predict_probability", "log_probability")


def many_faults(question):
    """All 34 root causes of win95pts, given that nothing is printed."""
    network = load_network("win95pts")
    faults, signs = sorted(network.get_roots()), {"Problem1": "No_Output"}
    broken = {name: network.states[name][1] for name in faults}
    flp, rules = FLP(network), LabelConstraints(min_labels=3)
    ask = {
        "information_gain": partial(flp.information_gain, faults, None, signs),
        "MAP": partial(flp.map_query, faults, signs),
        "MAP of three faults or more": partial(
            flp.map_query, faults, signs, constraints=rules, positive_states=broken
        ),
    }[question]
    with warnings.catch_warnings(action="ignore"):
        seconds, answer = timed(partial(ask, **QUIET))
    error = getattr(answer, "attrs", {}).get("standard_error")
    return {"s": seconds, "exact": is_exact(answer), "standard error": error}


PARTS = {
    "faults": (many_faults, [("information_gain",), ("MAP",), ("MAP of three faults or more",)]),
    "peers": (against_peers, [(n, q, m) for q in PROBABILITIES for n in EASY for m in (0, 0.1)]),
    "gaps": (
        cost_of_gaps,
        [(q, n) for q in ("predict", "FGFM.predict", "predict_probability") for n in (5, 20)]
        + [("log_probability", 0), ("impute", 0), ("predict", "leaves")],
    ),
    "memory": (memory, [(q, n) for q in PROBABILITIES for n in (10_000, 100_000, 1_000_000)]),
    "toulbar2": (against_toulbar2, [(name,) for name in HARD]),
    "sampling": (sampling_error, [(name,) for name in HARD]),
    "hard": (
        hard_query,
        [
            (name, query, draw)
            for draw in range(N_DRAWS)
            for query in ("MAP of all", "MAP of ten", "marginals")
            for name in HARD
        ],
    ),
}

if __name__ == "__main__":
    config.set_show_progress(False)
    for part in sys.argv[1:] or PARTS:
        (measure, keys), results = PARTS[part], Results(f"questions-{part}")
        for key in keys:
            results.get(key, partial(measure, *key))
        lines = results.rows()
        if part == "hard":
            summary = {"answered": "sum", "s": ["median", "max"], "MB": "max"}
            lines = lines.groupby([1, 0], sort=False).agg(summary)
        print(part, lines.to_string(float_format="{:.3g}".format), sep="\n", flush=True)
