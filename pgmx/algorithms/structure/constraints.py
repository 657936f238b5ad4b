"""What is known about a graph before it is learned."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pgmx.algorithms.protocols import Edge, Integers

__all__ = ["Constraints", "Edge"]


@dataclass(frozen=True)
class Constraints:
    """An edge (u, v) is held as the number `u * n_variables + v` wherever there may be many."""

    n_variables: int
    max_indegree: int
    required: tuple[Edge, ...] = ()
    forbidden: Integers | None = None
    search_space: Integers | None = None
    tiers: NDArray[np.float64] | None = None
    """No edge points to an earlier tier. A variable outside the tiers has NaN."""
    regimes: Integers | None = None
    """Variables share a number if they were set in the same rows, or in none."""

    def allows(self, parents: Integers, children: Integers) -> NDArray[np.bool_]:
        allowed = parents != children
        if self.forbidden is not None:
            allowed &= ~np.isin(parents * self.n_variables + children, self.forbidden)
        if self.search_space is not None:
            allowed &= np.isin(parents * self.n_variables + children, self.search_space)
        if self.tiers is not None:
            allowed &= ~(self.tiers[parents] > self.tiers[children])
        return allowed

    def among(self, variables: Integers) -> "Constraints":
        """Of these variables, numbered anew. They include the ends of the required edges."""
        places = np.full(self.n_variables, -1)
        places[variables] = np.arange(len(variables))

        def renumbered(edges: Integers | None) -> Integers | None:
            if edges is None:
                return None
            ends = places[np.array(np.divmod(edges, self.n_variables))]
            return (ends[0] * len(variables) + ends[1])[(ends >= 0).all(axis=0)]

        return Constraints(
            len(variables),
            self.max_indegree,
            tuple((int(places[u]), int(places[v])) for u, v in self.required),
            renumbered(self.forbidden),
            renumbered(self.search_space),
            None if self.tiers is None else self.tiers[variables],
            None if self.regimes is None else self.regimes[variables],
        )

    def fixed_directions(self, edges: Collection[Edge]) -> list[Edge]:
        """Those of `edges` that knowledge or an experiment directs.

        An experiment does if it sets one end and not the other (Hauser and Bühlmann 2012).
        """
        parents, children = np.array(list(edges), dtype=np.int64).reshape(-1, 2).T
        reversible = self.allows(children, parents)
        if self.regimes is not None:
            reversible &= self.regimes[parents] == self.regimes[children]
        return [*self.required, *(e for e, free in zip(edges, reversible, strict=True) if not free)]
