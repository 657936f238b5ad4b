"""Information about more variables than can be listed together."""

import numpy as np
import pytest
from scipy.stats import binom, entropy

from pgmx.exceptions import ApproximationWarning
from pgmx.inference import FLP, is_exact
from tests.inference.networks import bayesian_network, weights
from tests.support import example_network


def test_candidates_that_each_depend_on_few_faults_are_exact():
    rng, faults = np.random.default_rng(0), [f"f{i}" for i in range(40)]
    tables = {(name,): rng.dirichlet([5, 2]) for name in faults} | {("idle",): [0.5, 0.5]}
    for i in range(0, 40, 4):
        tables[f"h{i}", *faults[i : i + 2]] = rng.dirichlet([1, 1], (2, 2)).T
        tables[f"s{i}", f"h{i}", faults[i + 2]] = rng.dirichlet([1, 1, 1], (2, 2)).T
        tables[f"e{i}", f"h{i}", faults[i + 3]] = rng.dirichlet([1, 1], (2, 2)).T
    gains = FLP(bayesian_network(tables)).information_gain(faults, evidence={"e0": 1})
    assert is_exact(gains) and gains["idle"] == 0
    own = {*faults[:4], "h0", "s0", "e0"}
    part = bayesian_network({family: t for family, t in tables.items() if family[0] in own})
    for name in ("h0", "s0"):
        both = weights(part, [name, *faults[:4]], {"e0": 1}).reshape(-1, 16)
        expected = entropy(both.sum(0)) + entropy(both.sum(1)) - entropy(both.ravel())
        assert gains[name] == pytest.approx(expected)


def test_a_candidate_that_depends_on_all_faults_is_estimated_within_its_error():
    """The alarm is off with probability 0.6 to the power of the number of faults."""
    faults = [f"f{i}" for i in range(30)]
    tables = {(name,): [0.95, 0.05] for name in faults} | {("or0",): [1, 0]}
    for i, name in enumerate(faults):
        tables[f"or{i + 1}", f"or{i}", name] = [[[1, 0.6], [0, 0]], [[0, 0.4], [1, 1]]]
    with pytest.warns(ApproximationWarning, match="standard error of a gain"):
        gains = FLP(bayesian_network(tables)).information_gain(faults, ["or30"])
    shares, off = binom.pmf(range(31), 30, 0.05), 0.6 ** np.arange(31)
    expected = entropy([shares @ off, 1 - shares @ off]) - shares @ entropy([off, 1 - off])
    assert not is_exact(gains) and gains.attrs["standard_error"] < 0.004
    assert gains["or30"] == pytest.approx(expected, abs=3 * gains.attrs["standard_error"])


def test_sampled_gains_agree_with_exact_ones_on_a_real_network():
    network = example_network("win95pts")
    faults, signs = sorted(network.get_roots())[::3], {"Problem1": "No_Output"}
    exact = FLP(network).information_gain(faults, evidence=signs)
    with pytest.warns(ApproximationWarning):
        sampled = FLP(network, max_cells=50_000, n_samples=2_000).information_gain(
            faults, evidence=signs
        )
    assert is_exact(exact) and (sampled - exact).abs().max() < 4 * sampled.attrs["standard_error"]
