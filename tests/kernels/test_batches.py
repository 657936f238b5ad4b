"""Families that are scored together get what their definitions give each alone."""

import math

import numpy as np
import pandas as pd
import pytest
from scipy.special import gammaln, logsumexp

from pgmx.algorithms.families.table import CountedScore
from pgmx.algorithms.families.table import averaged_bdeu as default_formula
from pgmx.algorithms.structure.pieces import in_pieces
from pgmx.data.table import encode
from pgmx.kernels.tables import Formula
from pgmx.structure_score.gaussian import GaussianScore
from tests.data.from_codes import from_codes
from tests.support import example_network, sample

N_STATES = [3, 2, 7, 9, 31, 2, 3, 12, 40, 2, 32, 5, 4, 2]
BASES = [[-1, -1, -1], [1, -1, -1], [-1, 2, 3], [2, 3, 4]]
EXTRAS = [5, 6, 7, -1, 8, 9, 10, 11, 12, 13]
FAMILIES = (
    np.zeros(len(BASES) * len(EXTRAS), np.int64),
    np.repeat(BASES, len(EXTRAS), axis=0),
    np.tile(EXTRAS, len(BASES)),
)


def parent_lists():
    return [[p for p in (*base, extra) if p >= 0] for base in BASES for extra in EXTRAS]


def skewed_codes(n_rows, gaps):
    """The first nine rows in ten are alike, and a state of variable 2 never occurs."""
    rng = np.random.default_rng(n_rows)
    codes = rng.integers(-gaps, np.array(N_STATES)[:, None], (len(N_STATES), n_rows))
    codes[:, : n_rows * 9 // 10] = 1
    codes[2, codes[2] == 3] = 4
    return codes


def averaged_bdeu(codes, parents, sizes):
    """A missing parent is a state, and a row with a missing child is left out."""
    shape = [codes[v].max() + 1 + (codes[v] < 0).any() for v in parents]
    known, n_states = codes[:, codes[0] >= 0], codes[0].max() + 1
    strata = np.ravel_multi_index(known[parents], shape, mode="wrap") if parents else 0 * known[0]
    margins, cells = (pd.Series(k).value_counts() for k in (strata, strata * n_states + known[0]))

    def log_rising(prior, counts):
        return (gammaln(prior + counts.to_numpy()) - gammaln(prior)).sum()

    priors = np.array(sizes) / math.prod(shape)
    fits = [log_rising(prior / n_states, cells) - log_rising(prior, margins) for prior in priors]
    return logsumexp(fits) - math.log(len(sizes))


@pytest.mark.parametrize("n_rows", [333, 4_001, 80_000])  # the last overflows 16 bits in one cell
@pytest.mark.parametrize("gaps", [0, 1])
def test_a_batch_of_tables_matches_the_formula_in_any_order_of_rows(n_rows, gaps):
    codes, formula = skewed_codes(n_rows, gaps), Formula(table_prior=0.25, n_priors=6)
    sizes = 0.25 * 4.0 ** np.arange(6)
    many = tuple(array.repeat(3, axis=0) for array in FAMILIES)
    table = from_codes(codes)
    found = CountedScore(table, formula).families(*FAMILIES)
    expected = [averaged_bdeu(codes, parents, sizes) for parents in parent_lists()]
    assert found == pytest.approx(expected, abs=1e-4, rel=0)
    shuffled = from_codes(np.random.default_rng(0).permutation(codes, axis=1))
    again = CountedScore(shuffled, formula).families(*many)
    assert again.tolist() == found.repeat(3).tolist()


def test_screening_refuses_only_extra_parents_that_would_lose():
    table = encode(sample(example_network("alarm"), 2000, seed=0))
    formula, (children, extras) = default_formula(table), np.indices((37, 37)).reshape(2, -1)
    bases = (children[:, None] + 1) % 37
    is_new = (extras != children) & (extras != bases[:, 0])
    children, bases, extras = children[is_new], bases[is_new], extras[is_new]
    exact = CountedScore(table, formula).families(children, bases, extras)
    without = CountedScore(table, formula).families(children, bases, np.full_like(extras, -1))
    screened = CountedScore(table, formula._replace(screens=True)).families(children, bases, extras)
    is_refused = screened != exact
    assert is_refused.mean() > 0.5
    assert (screened[is_refused] < without[is_refused]).all()
    assert (exact[is_refused] < without[is_refused]).all()


def test_a_batch_of_regressions_matches_least_squares_with_copied_columns():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(200, 14)) @ rng.normal(size=(14, 14))
    values[:, 3], values[:, 7] = 2 * values[:, 2], values[:, 1] - values[:, 2]
    expected = []
    for parents in parent_lists():
        design = np.column_stack([np.ones(200), values[:, parents]])
        residuals = values[:, 0] - design @ np.linalg.lstsq(design, values[:, 0])[0]
        fit = -100 * (math.log(2 * math.pi * residuals.var()) + 1)
        expected.append(fit - (len(parents) + 2) * math.log(200) / 2)
    assert GaussianScore(encode(pd.DataFrame(values))).families(*FAMILIES) == pytest.approx(
        expected
    )


def test_pieces_on_threads_are_put_back_in_order_and_an_error_gets_out():
    class Echo:
        work, is_thread_safe = 10**6, True

        def families(self, children, bases, extras):
            if (extras == 13).any():
                raise ArithmeticError
            return children + bases[:, 0] / 2

    numbers = np.arange(1000)
    with in_pieces(Echo(), n_jobs=2) as score:
        assert (score.families(numbers, numbers[:, None], 0 * numbers) == 1.5 * numbers).all()
        with pytest.raises(ArithmeticError):
            score.families(numbers, numbers[:, None], numbers[::-1])
