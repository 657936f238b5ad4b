"""The steps of a sampled EM. Its draws are too noisy to show convergence, so they are planned.

A step leaves about as large a share of a family's error as the share of its rows that have gaps.
"""

from typing import NamedTuple

import numpy as np

from pgmx.algorithms.gaps.rows import Gaps

# Forms are chosen on at most this many rows, and then fitted to all. More seldom change the choice.
MOST_SELECTION_ROWS = 20_000
# Choosing a form costs about so many fits of it.
_SELECTION_WORK = 5
# A family is fitted until about this share of its first error is left, within so many steps.
_ERROR_LEFT, _MOST_STEPS = 0.005, 15
# Hidden variables start near their answer, so they need no more steps than this.
_HIDDEN_STEPS = 7
# Forms are chosen again when so many steps are left: late enough for the draws to have settled.
_LAST_STEPS = 4
# Drafts are fitted to so many rows of a long table, and so are all but EM's last steps, or to more
# if a column would be left with under a tenth as many cells. More are slower, and no better.
SAMPLE_ROWS = 5_000


class Step(NamedTuple):
    children: list[int]
    n_rows: int
    chooses: bool

    @property
    def work(self) -> int:
        """For each child, in rows that are fitted."""
        return self.n_rows + self.chooses * _SELECTION_WORK * min(self.n_rows, MOST_SELECTION_ROWS)


def schedule(gaps: Gaps) -> list[Step]:
    """The first fit, and then EM's steps. A family that needs few joins in for the last."""
    n_rows, needs = gaps.table.n_rows, {v: _n_steps(gaps, v) for v in gaps.incomplete}
    sparsest = min((gaps.complete(v, ()).mean() for v in needs), default=1) or 1 / n_rows
    n_sampled = int(SAMPLE_ROWS / min(10 * sparsest, 1))
    steps = [Step(list(range(len(gaps.parents))), n_rows, True)]
    for left in range(max(needs.values(), default=0), 0, -1):
        is_sampled = left > _LAST_STEPS and n_rows > 2 * n_sampled
        children = [v for v, n_steps in needs.items() if n_steps >= left]
        steps.append(Step(children, n_sampled if is_sampled else n_rows, left == _LAST_STEPS))
    return steps


def _n_steps(gaps: Gaps, child: int) -> int:
    weights, is_complete = gaps.table.row_weights, gaps.complete(child, gaps.parents[child])
    share = weights @ is_complete / (weights @ gaps.counted(child) or 1)
    needed = np.ceil(np.log(_ERROR_LEFT) / np.log1p(-np.clip(share, 0.01, 0.99)))
    is_hidden = not set(gaps.hidden).isdisjoint(gaps.family(child))
    return int(np.clip(needed, _HIDDEN_STEPS * is_hidden, _MOST_STEPS))
