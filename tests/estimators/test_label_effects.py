"""Effect sizes and their intervals, against problems whose effect is known."""

import io

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats.contingency import association

from pgmx.algorithms.residuals.effects import count_table, effect_in_counts
from pgmx.estimators import ILFDAG, ILFCompo, ILFGeneral, ILFInter
from pgmx.models import LabelFactorization

QUIET = {"n_jobs": 1, "show_progress": False}


def copied(x, share, rng):
    """b copies a in a share of the rows, which is then their correlation given x."""
    a, b = rng.random((2, len(x))) < expit(1.5 * x)
    return pd.DataFrame({"x": x, "a": a, "b": np.where(rng.random(len(x)) < share, a, b)})


@pytest.mark.parametrize("search", [ILFCompo, ILFInter, ILFGeneral, ILFDAG])
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("kind", ["states", "number"])
def test_every_search_gives_the_partial_correlation(search, sign, kind):
    rng = np.random.default_rng(0)
    frame = copied(
        rng.integers(-1, 2, 3000) if kind == "states" else rng.normal(size=3000), 0.4, rng
    )
    frame["b"] ^= sign < 0
    found = search(frame, ["a", "b"]).estimate(**QUIET)
    edge = found.graph.edges["a", "b"]
    assert edge["effect_measure"] == "partial correlation"
    assert edge["effect_low"] < 0.4 * sign < edge["effect_high"] < edge["effect_low"] + 0.1
    found.to_json(file := io.StringIO())
    assert LabelFactorization.from_json(io.StringIO(file.getvalue())) == found


def test_the_interval_holds_the_truth_95_times_in_100():
    rng, n_held = np.random.default_rng(0), 0
    for _ in range(300):
        x, a, b = copied(rng.integers(0, 3, 400), 0.3, rng).to_numpy(int).T
        effect = effect_in_counts(count_table(x, a, b))
        n_held += effect.effect_low < 0.3 < effect.effect_high
    assert 0.92 < n_held / 300 < 0.98


def test_many_states_get_cramers_v_less_what_chance_adds():
    counts = np.array([[900, 300, 200], [300, 800, 400], [100, 500, 700]])
    effect = effect_in_counts(counts[None] * 1.0)
    assert effect.effect_measure == "Cramér's V"
    assert effect.effect_size == pytest.approx(association(counts), abs=0.002)
    chance = effect_in_counts(count_table(*np.random.default_rng(0).integers(0, 6, (3, 1500))))
    assert chance.effect_low == 0
    assert chance.effect_size < 0.06
