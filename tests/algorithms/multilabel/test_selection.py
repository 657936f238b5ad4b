from types import SimpleNamespace

import numpy as np

from pgmx.algorithms.multilabel.selection import _best

SINGLES, PAIR, JOINT = ((0,), (1,), (2,)), ((0, 1), (2,)), ((0, 1, 2),)


def chosen(singles, pair, joint):
    """From the log-probability that each partition gives the rows."""
    logs = {(0,): singles, (1,): 0 * singles, (2,): 0 * singles, (0, 1): pair, (0, 1, 2): joint}
    results = {factor: SimpleNamespace(likelihood=own) for factor, own in logs.items()}
    return _best([SINGLES, PAIR, JOINT], results, np.ones(len(singles)))


def test_of_equally_likely_partitions_the_one_that_is_more_often_right_wins():
    even, sharp = np.full(400, -2.0), np.tile([-0.1, -3.92], 200)
    assert chosen(even - 0.5, even, sharp) == JOINT
    assert chosen(even - 0.5, even, sharp - 0.5) == PAIR
    assert chosen(even - 0.01, even - 0.5, sharp + 0.02) == SINGLES  # which the tests support
