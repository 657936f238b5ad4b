"""Which rows count, and how they are drawn."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from pgmx.data.table import read_table
from pgmx.estimators import H2PC
from tests.data.from_codes import from_codes


def test_a_family_needs_known_cells_and_a_child_that_was_not_set():
    codes = np.array([[0, 1, -1, 0], [0, 1, 1, -1], [1, 0, 1, 0]])
    masks = {0: np.array([True, False, False, False]), 2: np.ones(4, bool)}
    table = replace(from_codes(codes), intervened=masks)
    assert table.counted(0, [1]).tolist() == [False, True, False, False]
    assert table.counted(1, [0]).tolist() == [True, True, False, False]
    assert not table.counted(2).any()
    assert table.testable([1, 2], [0]).tolist() == [True, True, False, False]
    assert table.testable([0, 2]).tolist() == [False, True, False, True]


def test_folds_hold_each_row_once_and_each_state_evenly():
    table = from_codes(np.array([[0] * 20 + [1] * 5]))
    folds = table.folds(5, np.random.default_rng(0), by=0)
    assert sorted(np.concatenate(folds)) == list(range(25))
    assert [np.bincount(table.codes[0, rows]).tolist() for rows in folds] == [[4, 1]] * 5


def test_draws_follow_the_counts_and_keep_the_sampling_weights():
    counts, rng = np.array([9000.0, 1000.0]), np.random.default_rng(0)
    table = replace(from_codes(np.array([[0, 1]])), counts=counts, weights=counts * [1, 3])
    for drawn, share in ((table.subsampled(rng, 0.9), 0.9), (table.subsampled(rng, 0.5), 0.5)):
        assert drawn.counts == pytest.approx(share * counts, rel=0.1)
        assert drawn.weights / drawn.counts == pytest.approx([1, 3])


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_mixed_test_finds_the_effect_of_a_treatment_that_was_always_set():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"treated": rng.random(300) < 0.5})
    frame["cost"] = np.exp(frame.treated + rng.normal(size=300))
    learner = H2PC(frame, interventions=pd.DataFrame({"treated": [True] * 300}))
    assert list(learner.estimate(refine=False).edges()) == [("treated", "cost")]


def test_folds_and_draws_keep_groups_and_blocks_of_time_whole():
    frame, rng = pd.DataFrame({"x": np.arange(400) % 2}), np.random.default_rng(0)
    for options, units in (
        ({"groups": np.r_[:400] % 50}, np.r_[:400] % 50),
        ({"time": range(400)}, np.r_[:400] // 20),
    ):
        table = read_table(frame, **options).table
        folds = [set(units[rows]) for rows in table.folds(5, rng, by=0)]
        assert sum(map(len, folds)) == len(set(units))
        drawn = pd.Series(table.draw(rng, 0.5)).groupby(units).mean()
        assert set(drawn) == {0, 1} and drawn.mean() == 0.5
