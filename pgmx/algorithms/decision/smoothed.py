"""A list of combinations that keeps a share of its mass for all the others.

That share is spread as independent labels would spread it, over listed combinations too. Both parts
of the mixture have closed forms, so every answer is exact.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit

from pgmx.algorithms.decision.combinations import find_rows
from pgmx.algorithms.decision.distributions import Admits, Listing, Powerset, choose
from pgmx.algorithms.decision.f_measure import CountDistribution
from pgmx.algorithms.decision.independent import Independent
from pgmx.algorithms.decision.top_k import TIE_DECIMALS, largest_first, log

_IMPOSSIBLE = -1e30  # stands for a logarithm of zero, which a matrix product would turn to NaN


@dataclass(frozen=True, eq=False)
class SmoothedPowerset:
    listed: Powerset
    independent: Independent
    log_odds: np.ndarray  # (rows,): of the independent part against the list
    is_exact = True

    @cached_property
    def shares(self) -> np.ndarray:
        """(2, rows): of the list, and of the independent part."""
        return expit([-self.log_odds, self.log_odds])

    @cached_property
    def _log_shares(self) -> np.ndarray:
        return -np.logaddexp(0, [self.log_odds, -self.log_odds])

    @cached_property
    def _listed_scores(self) -> np.ndarray:
        """(rows, C): the log-probability that both parts give each listed combination."""
        spread = log_probabilities(self.independent, self.listed.combinations)
        of_list, of_spread = self._log_shares[:, :, None]
        return np.logaddexp(of_list + log(self.listed.probabilities), of_spread + spread)

    def given(self, known: np.ndarray) -> "SmoothedPowerset":
        evidence = self.independent.log_probability(known) - self.listed.log_probability(known)
        parts = self.listed.given(known), self.independent.given(known)
        return SmoothedPowerset(*parts, self.log_odds + evidence)

    def best(self, k: int) -> tuple[np.ndarray, np.ndarray]:
        """An unlisted combination among the k best is also among the independent part's."""
        places = largest_first(self._listed_scores.round(TIE_DECIMALS), k)[0]
        found = self.listed.combinations[places]
        scores = self._listed_scores[np.arange(len(places))[:, None], places]
        others, other_scores = self.independent.best(k)
        other_scores = other_scores + self._log_shares[1, :, None]
        competes = other_scores > (scores[:, -1:] if scores.shape[1] == k else -np.inf)
        if not competes.any():
            return found, scores
        competes[competes] = find_rows(others[competes], self.listed.combinations) < 0
        scores = np.hstack([scores, np.where(competes, other_scores, -np.inf)])
        places = largest_first(scores.round(TIE_DECIMALS), k)[0]
        rows = np.arange(len(places))[:, None]
        return np.concatenate([found, others], axis=1)[rows, places], scores[rows, places]

    def marginals(self) -> list[np.ndarray]:
        of_list, of_spread = self.shares[:, :, None]
        spread = self.independent.probabilities
        return [
            of_list * listed + of_spread * spread[:, label, : listed.shape[1]]
            for label, listed in enumerate(self.listed.marginals())
        ]

    def counts(self, positive: np.ndarray) -> CountDistribution:
        listed, spread = self.listed.counts(positive), self.independent.counts(positive)
        of_list, of_spread = self.shares[:, :, None]
        return CountDistribution(
            of_list[:, None] * listed.joint + of_spread[:, None] * spread.joint,
            of_list * listed.counts + of_spread * spread.counts,
        )

    def listing(self, admits: Admits) -> Listing:
        scores = self._listed_scores
        shape = (len(scores), *self.listed.combinations.shape)
        combinations = np.broadcast_to(self.listed.combinations, shape)
        return Listing(combinations, scores, self.independent.logs, self._log_shares[1])

    def log_probability(self, codes: np.ndarray) -> np.ndarray:
        parts = self.listed.log_probability(codes), self.independent.log_probability(codes)
        return np.logaddexp(*(self._log_shares + parts))

    def sample(self, uniforms: np.ndarray) -> np.ndarray:
        """The first number picks the part, and what is left of it is again uniform."""
        of_list, of_spread = self.shares[:, :, None]
        uniforms = np.broadcast_to(uniforms, (len(of_list), *uniforms.shape[1:])).copy()
        first = uniforms[:, :, 0]
        is_listed = first < of_list
        rescaled = (first - ~is_listed * of_list) / np.where(is_listed, of_list, of_spread)
        uniforms[:, :, 0] = np.minimum(rescaled, np.nextafter(1, 0))
        listed = self.listed.combinations[choose(self.listed.probabilities, uniforms[:, :, 0])]
        return np.where(is_listed[:, :, None], listed, self.independent.sample(uniforms))


def log_probabilities(independent: Independent, combinations: np.ndarray) -> np.ndarray:
    """(rows, C): what independent labels give each of the combinations (C, m)."""
    logs = np.maximum(independent.logs, _IMPOSSIBLE)
    found = sum(logs[:, :, state] @ (combinations == state).T for state in range(logs.shape[2]))
    return np.where(found > _IMPOSSIBLE / 2, found, -np.inf)
