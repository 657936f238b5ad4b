"""Tests and scores of tables with counts, weights or interventions, against plain tables."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import gammaln

from pgmx.algorithms.families.table import CountedScore
from pgmx.algorithms.independence.correlation import CorrelationTest
from pgmx.algorithms.independence.counted import CountedTest
from pgmx.data.table import encode
from pgmx.kernels.independence import CHI_SQUARE, G_TEST, SEMI_PARAMETRIC
from pgmx.kernels.tables import Formula
from pgmx.structure_score.gaussian import GaussianScore
from tests.data.from_codes import from_codes

N_ROWS = 300
BASES = np.array([[-1, -1], [-1, 2], [2, 3], [2, 3], [3, 4]])
FAMILIES = np.zeros(5, np.int64), BASES, np.array([-1, 1, -1, 1, 1])
KINDS = G_TEST, CHI_SQUARE, SEMI_PARAMETRIC
FORMULAS = Formula(), Formula(table_prior=0.25, n_priors=4)


def random_table(seed):
    """Numbers, few states or many; with gaps if the seed is odd."""
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(5, N_ROWS)) + 0.5 * rng.normal(size=N_ROWS)
    gaps = rng.random(values.shape) < 0.1 * (seed % 2)
    if seed % 6 < 2:
        return encode(pd.DataFrame(np.where(gaps, np.nan, values).T)), rng
    codes = np.digitize(values, np.linspace(-1, 1, 2 if seed % 6 < 4 else 11))
    return from_codes(np.where(gaps, -1, codes)), rng


def scores(table):
    if table.values is not None:
        return GaussianScore(table).families(*FAMILIES)
    return np.array([CountedScore(table, formula).families(*FAMILIES) for formula in FORMULAS])


def log_p_values(table, x=0, y=1):
    tests = [CountedTest(table, kind) for kind in KINDS] if table.values is None else None
    return np.array(
        [test.log_p_values_each(x, [y] * 5, BASES) for test in tests or [CorrelationTest(table)]]
    )


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("most", [4, 900])
def test_counts_are_repeated_rows(seed, most):
    table, rng = random_table(seed)
    counts = rng.integers(1, most, N_ROWS)
    counted = replace(table, counts=counts * 1.0, weights=counts * 1.0)
    expanded = table.take(np.repeat(np.arange(N_ROWS), counts))
    assert scores(counted) == pytest.approx(scores(expanded), rel=1e-9)
    assert log_p_values(counted) == pytest.approx(log_p_values(expanded), rel=1e-7)


@pytest.mark.parametrize("seed", [2, 4])
def test_fractional_weights_follow_the_formulas(seed):
    table, rng = random_table(seed)
    table = replace(table, weights=rng.exponential(size=N_ROWS))
    joint = np.zeros(table.n_states[:4])
    np.add.at(joint, tuple(table.codes[:4]), table.weights)
    margin, prior = joint.sum(axis=0), 10 / joint.size
    bdeu = (gammaln(joint + prior) - gammaln(prior)).sum()
    bdeu -= (gammaln(margin + prior * len(joint)) - gammaln(prior * len(joint))).sum()
    assert CountedScore(table, Formula(10)).families(*FAMILIES)[3] == pytest.approx(bdeu)

    expected = margin * joint.sum(axis=1, keepdims=True) / np.maximum(joint.sum(axis=(0, 1)), 1e-99)
    g = 2 * joint[joint > 0] @ np.log(joint[joint > 0] / expected[joint > 0])
    chi_square = ((joint - expected)[expected > 0] ** 2 / expected[expected > 0]).sum()
    found = [CountedTest(table, kind).outcome(0, 1, [2, 3]).statistic for kind in KINDS]
    assert found == pytest.approx([g, chi_square, g])


@pytest.mark.parametrize("seed", range(6))
def test_weights_near_one_change_little(seed):
    table, rng = random_table(seed)
    weighted = replace(table, weights=1 + 1e-8 * rng.normal(size=N_ROWS))
    assert scores(weighted) == pytest.approx(scores(table), rel=1e-6)
    assert log_p_values(weighted) == pytest.approx(log_p_values(table), rel=1e-4, abs=1e-6)


@pytest.mark.parametrize("seed", range(6))
def test_rows_in_which_a_variable_was_set_count_only_where_it_is_given(seed):
    table, rng = random_table(seed)
    masks = {variable: rng.random(N_ROWS) < 0.3 for variable in range(3)}
    experiment = replace(table, intervened=masks)
    assert scores(experiment) == pytest.approx(scores(table.take(np.flatnonzero(~masks[0]))))
    neither = table.take(np.flatnonzero(~masks[0] & ~masks[1]))
    assert log_p_values(experiment) == pytest.approx(log_p_values(neither))
    assert log_p_values(experiment, 1, 0) == pytest.approx(log_p_values(neither))


@pytest.mark.parametrize("seed", range(6))
def test_a_variable_that_was_always_set_has_children_but_no_parents(seed):
    table, always = random_table(seed)[0], np.ones(N_ROWS, dtype=bool)
    trial = replace(table, intervened={0: always})
    assert log_p_values(trial) == pytest.approx(log_p_values(table))
    assert (scores(trial) <= scores(trial)[..., :1]).all()
    assert not log_p_values(replace(table, intervened={0: always, 1: always})).any()
