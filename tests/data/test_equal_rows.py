"""How much evidence a table with equal rows is."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

from pgmx.ci_tests import GSq
from pgmx.estimators import H2PC
from pgmx.exceptions import DataWarning


def test_states_given_thrice_keep_the_repeats_that_chance_gave(alarm_rows):
    assert alarm_rows[:1000].duplicated().mean() > 0.1
    with pytest.warns(DataWarning, match="counts as 1,000 rows"):
        H2PC(pd.concat([alarm_rows[:1000]] * 3))


def test_a_standalone_test_takes_copies_for_no_evidence(alarm_rows):
    once, pair = alarm_rows[:1000], alarm_rows.columns[:2]
    with pytest.warns(DataWarning, match="counts as 1,000 rows"):
        thrice = GSq(pd.concat([once] * 3))
    assert thrice.run_test(*pair, []) == pytest.approx(GSq(once).run_test(*pair, []), rel=1e-3)


def test_people_who_share_their_towns_numbers_are_groups_and_no_copies():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(60, 6))[rng.integers(60, size=1500)]).add_prefix("town")
    frame["votes"], frame["works"] = rng.random((2, 1500)) < 0.5
    with pytest.warns(DataWarning, match="those with the same 'town.' are alike") as caught:
        H2PC(frame)
    assert "Copies" not in str(caught[0].message)


def test_copies_are_found_beside_a_heap_of_zeros():
    rng = np.random.default_rng(0)
    amounts = pd.DataFrame(rng.lognormal(size=(600, 4)) * (np.arange(600) % 4 > 0)[:, None])
    rows = rng.integers(600, size=600)
    n_zeros, sizes = (rows % 4 == 0).sum(), np.bincount(rows[rows % 4 > 0])
    by_kish = 600**2 / (n_zeros + sizes @ sizes)
    with pytest.warns(DataWarning, match=f"counts as {by_kish:.0f} rows"):
        H2PC(amounts.iloc[rows])


@pytest.mark.parametrize("seed", range(5))
def test_slow_states_are_a_series_though_most_rows_equal_the_last(seed):
    walks = pd.DataFrame(np.random.default_rng(seed).normal(size=(1000, 4)).cumsum(axis=0))
    with pytest.warns(DataWarning, match="follows on from the last"):
        H2PC(walks > walks.median())


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dropped", range(5))
def test_a_tally_written_out_is_no_series_whichever_column_is_dropped(dropped):
    cells = pd.DataFrame(product(*map(range, [3, 2, 4, 3, 2])))
    counts = np.random.default_rng(0).lognormal(2.5, 1, len(cells)).astype(int)
    H2PC(cells.loc[cells.index.repeat(counts)].drop(columns=dropped))


@pytest.mark.filterwarnings("error")
def test_labels_sorted_by_the_main_one_are_no_series():
    main = np.eye(6, dtype=bool).repeat(200, axis=0)
    H2PC(pd.DataFrame(main | (np.random.default_rng(0).random(main.shape) < 0.05)))
