"""The compiled tests against their definitions."""

import math
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats

from pgmx.algorithms.independence.base import BatchTest
from pgmx.algorithms.protocols import padded
from pgmx.ci_tests import ChiSquare, FisherZ, GSq, PermutationGSq
from pgmx.ci_tests.batch import batch_test
from pgmx.data.table import encode

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def random_table(seed):
    """Few or many states, gaps or none: between them the seeds reach every way of counting."""
    rng = np.random.default_rng(seed)
    n_rows = int(rng.choice([30, 513, 1500]))
    hidden = rng.integers(0, 3, n_rows)
    columns = {}
    for name in "abcdef":
        n_states = rng.choice([2, 3, 4, 9, 14] if n_rows == 30 else [2, 2, 3, 5, 30, 70])
        codes = (
            hidden * (rng.random(n_rows) < 0.4) + rng.integers(0, n_states - 1, n_rows)
        ) % n_states
        codes[rng.random(n_rows) < 0.1 * (seed % 2)] = -1
        columns[name] = pd.Categorical.from_codes(codes, range(n_states + 1))
    return pd.DataFrame(columns), list("cdef"[: seed % 5])


def strata(frame, given):
    codes = frame[["a", "b", *given]].dropna().astype(int).to_numpy()
    _, stratum = np.unique(codes[:, 2:], axis=0, return_inverse=True)
    for k in np.unique(stratum):
        yield stats.contingency.crosstab(*codes[stratum.ravel() == k, :2].T).count


def g_of(counts):
    expected = stats.contingency.expected_freq(counts)
    return 2 * (counts * np.log(np.where(counts, counts / expected, 1))).sum()


def chi_square_of(counts):
    expected = stats.contingency.expected_freq(counts)
    return ((counts - expected) ** 2 / expected).sum()


@pytest.mark.parametrize("seed", range(40))
def test_g_and_chi_square_match_their_formulas(seed):
    frame, given = random_table(seed)
    tables = list(strata(frame, given))
    freedom = sum((t.shape[0] - 1) * (t.shape[1] - 1) for t in tables)
    for test, formula in [(GSq(frame), g_of), (ChiSquare(frame), chi_square_of)]:
        expected = sum(map(formula, tables))
        statistic, p_value = test.run_test("a", "b", given)
        assert statistic == pytest.approx(expected, abs=1e-6)
        assert test.dof_ == freedom
        tail = stats.chi2.sf(expected, freedom) if freedom else 1
        assert p_value == pytest.approx(tail, rel=1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_semi_parametric_freedom_is_the_mean_g_over_all_permutations(seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.integers(0, 3, (12, 2)), columns=["a", "b"]).assign(c=[0, 1] * 6)
    mean = sum(
        np.mean(
            [g_of(stats.contingency.crosstab(part.a, b).count) for b in set(permutations(part.b))]
        )
        for _, part in frame.groupby("c")
    )
    test = PermutationGSq(frame)
    statistic, p_value = test.run_test("a", "b", ["c"])
    assert test.dof_ == pytest.approx(mean)
    assert p_value == pytest.approx(stats.chi2.sf(statistic, mean))


def test_semi_parametric_freedom_nears_the_usual_one_on_large_tables():
    frame = pd.DataFrame(np.random.default_rng(0).integers(0, 3, (50_000, 3)), columns=list("abc"))
    test = PermutationGSq(frame)
    test.run_test("a", "b", ["c"])
    assert test.dof_ == pytest.approx(12, abs=0.02)


def test_log_p_values_go_far_below_the_smallest_float():
    test = GSq(pd.DataFrame({"a": [0, 1] * 5000, "b": [0, 1] * 5000}))
    statistic, p_value = test.run_test("a", "b")
    assert p_value == 0
    assert test.log_p_value_ == pytest.approx(math.log(2) + stats.norm.logsf(statistic**0.5))


@pytest.mark.parametrize(("n_rows", "tested"), [(38, False), (40, True)])
def test_five_rows_rule_counts_observed_strata(n_rows, tested):
    a = np.arange(n_rows) % 2
    c = pd.Categorical(np.arange(n_rows) < 20, categories=[False, True, "never"])
    test = batch_test("g_sq", encode(pd.DataFrame({"a": a, "b": a, "c": c})), min_rows_per_cell=5)
    assert (test.log_p_values(0, [1], [2])[0] < 0) == tested


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("shrink", [False, True])
def test_batches_agree_with_single_tests(seed, shrink, small_blocks):
    small_blocks(1000)
    table = encode(random_table(seed)[0])
    test = batch_test("g_sq", table)

    class OneByOne(BatchTest):
        def log_p_values(self, x, ys, given):
            return np.array([test.outcome(x, y, given).log_p_value for y in ys])

    sets = padded([[], [1], [2], [3], [1, 4], [5, 2], [1, 2, 3]])
    for _ in ("computed", "cached"):
        question = 0, [1, 2, 3, 4, 5], sets, math.log(0.01), shrink
        np.testing.assert_array_equal(test.weakest(*question), OneByOne().weakest(*question))
        question = 0, [1, 2, 5, 3], [[3, 4], [4, 3], [], [2]]
        expected = OneByOne().log_p_values_each(*question)
        np.testing.assert_array_equal(test.log_p_values_each(*question), expected)


@pytest.mark.parametrize("kind", [GSq, ChiSquare, PermutationGSq])
@pytest.mark.parametrize("seed", range(5))
def test_no_order_changes_a_single_bit(kind, seed):
    frame, given = random_table(seed)
    mixed = frame.sample(frac=1, random_state=0).apply(
        lambda column: column.cat.reorder_categories(column.cat.categories[::-1])
    )
    assert kind(frame).run_test("a", "b", given) == kind(mixed).run_test("b", "a", given[::-1])


@pytest.mark.parametrize("gaps", [0, 0.1])
def test_fisher_z_matches_the_correlation_of_residuals(gaps):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(200, 4)) @ rng.normal(size=(4, 4)), columns=list("abcd"))
    frame = (frame * [1, 1e6, 1e-6, 1] + 100).mask(rng.random(frame.shape) < gaps)
    rows = frame.dropna()
    regressors = sm.add_constant(stats.zscore(rows[["c", "d"]]))
    r = np.corrcoef([sm.OLS(rows[name].to_numpy(), regressors).fit().resid for name in "ab"])[0, 1]
    z = math.sqrt(len(rows) - 5) * math.atanh(r)
    expected = pytest.approx((z, 2 * stats.norm.sf(abs(z))), rel=1e-5)
    assert FisherZ(frame).run_test("a", "b", ["c", "d"]) == expected


def test_fisher_z_finds_nothing_left_once_a_copy_is_given():
    a, noise = np.random.default_rng(0).normal(size=(2, 100))
    test = FisherZ(pd.DataFrame({"a": a, "copy": 2 * a, "b": a + noise}))
    assert not test.is_independent("a", "copy")
    assert test.run_test("a", "b", ["copy"]) == (0, 1)
