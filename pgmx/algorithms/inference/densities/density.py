"""A node's distribution given its parents, in the place that a table has in a discrete network."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from pgmx.algorithms.inference.potentials import Potential, aligned
from pgmx.algorithms.local_models.distributions import LocalModel
from pgmx.algorithms.protocols import Floats


class Density(NamedTuple):
    models: Sequence[LocalModel]  # of all variables
    scope: tuple[int, ...]  # the node, and then its parents

    def observe(self, evidence: Mapping[int, np.ndarray]) -> Potential:
        """Once its numbers are given, it is a table over the other variables, for each row."""
        child, free = self.scope[0], tuple(v for v in self.scope if v not in evidence)
        states = {v: self.models[v].constants for v in free}
        columns = {
            v: self.models[v].column(
                aligned(Potential((v,), states[v][:, None]), free)
                if v in free
                else evidence[v].reshape(*[1] * len(free), -1)
            )
            for v in self.scope
        }
        logs = self.models[child].log_density(columns[child].values, columns)
        # A logit may have left a parent out.
        return Potential(free, np.broadcast_to(logs, (*map(len, states.values()), logs.shape[-1])))


class Range(NamedTuple):
    """A sensor whose state j, once observed, puts a number above `ends[j, 0]`, up to `ends[j, 1]`.

    Ends that are NaN say nothing.
    """

    scope: tuple[int, ...]  # the sensor and the number; once it is observed, the number
    ends: Floats

    def observe(self, evidence: Mapping[int, np.ndarray]) -> "Range":
        return Range(self.scope[1:], self.ends[evidence[self.scope[0]]])
