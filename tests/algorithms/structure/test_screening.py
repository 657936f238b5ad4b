"""Scores that spare a slow one some of its families."""

import numpy as np

from pgmx.algorithms.structure.screening import Budgeted


class CountParents:
    def families(self, children, bases, extras):
        return 1.0 * (bases >= 0).sum(axis=1) + (extras >= 0)


def granted(score, children, sizes):
    bases = np.where(np.arange(6) < np.array(sizes)[:, None], np.arange(2, 8), -1)
    return (score.families(np.array(children), bases, np.full(len(sizes), -1)) == sizes).tolist()


def test_each_child_spends_its_own_ration_on_its_smallest_families_first():
    score = Budgeted(
        n_variables=8, budget=9, score=CountParents()
    )  # three parents cost 1, and six 8
    assert granted(score, [0, 0, 0, 1], [6, 3, 3, 6]) == [False, True, True, True]
    assert granted(score, [0, 1, 1], [3, 3, 3]) == [True, True, False]


def test_small_families_are_never_refused():
    score = Budgeted(n_variables=8, budget=0, score=CountParents())
    assert granted(score, [0, 0, 0, 0], [0, 1, 2, 3]) == [True, True, True, False]
