"""A classifier's decisions for a batch of rows, within the user's rules if there are any."""

from typing import NamedTuple

import numpy as np

from pgmx.algorithms.decision.constraints import Constraints
from pgmx.algorithms.decision.distributions import PredictiveDistribution, log
from pgmx.algorithms.decision.rules import BestF, Modes, likeliest_negatives
from pgmx.algorithms.decision.sampled_loss import Losses, jaccard_losses, least_mean_loss
from pgmx.algorithms.decision.thresholds import Thresholds
from pgmx.algorithms.multilabel.chain import Chain
from pgmx.algorithms.multilabel.product import Product

N_RANKED = 32  # one of so many modes usually obeys the rules, which spares an integer program
_RULED_BEAM = 64


class Decider(NamedTuple):
    """Each method gives codes (rows, labels)."""

    n_states: np.ndarray
    positive: np.ndarray  # each label's positive state; negative if it has none
    constraints: Constraints | None = None

    def mode(self, product: Product) -> np.ndarray:
        if self.constraints is None:
            return product.decide(Modes(1))[0][:, 0]
        ranked, scores = product.decide(Modes(N_RANKED))
        obeys = self._obey(ranked) & (scores > -np.inf)
        codes = ranked[np.arange(len(ranked)), obeys.argmax(axis=1)]
        if len(rows := np.flatnonzero(~obeys.any(axis=1))):
            self._solve_modes(self.constraints, product, rows, codes)
        return codes

    def marginal_modes(self, product: Product) -> np.ndarray:
        marginals = product.marginals()
        if self.constraints is None:
            return np.column_stack([marginal.argmax(axis=1) for marginal in marginals])
        return self._best_sums(self._hamming_gains(marginals), marginals)

    def best_f(self, product: Product, beta: float) -> np.ndarray:
        codes = product.decide(BestF(self.positive, self.n_states, beta))[0]
        if self.constraints is None or not len(rows := np.flatnonzero(~self._obey(codes))):
            return codes
        pairs = zip(product.factors, product.partition, strict=True)
        counts = [factor.counts(self.positive[list(labels)]) for factor, labels in pairs]
        chosen, order = codes == self.positive, np.argsort(np.concatenate(product.partition))
        chosen[rows] = [self.constraints.best_for_f(counts, order, int(row), beta) for row in rows]
        return self._states(chosen, product.marginals())

    def above(self, product: Product, thresholds: Thresholds) -> np.ndarray:
        marginals = product.marginals()
        return self._best_sums(thresholds.gains(of_states(marginals, self.positive)), marginals)

    def least_loss(self, product: Product, uniforms: np.ndarray, losses: Losses) -> np.ndarray:
        samples = product.sample(uniforms)
        if self.constraints is None:
            return np.array([least_mean_loss(row, self.n_states, losses) for row in samples])
        rows = zip(samples, self.marginal_modes(product), strict=True)
        return np.array([least_mean_loss(s, self.n_states, losses, self._obey, h) for s, h in rows])

    def best_jaccard(self, product: Product, uniforms: np.ndarray) -> np.ndarray:
        samples, two = product.sample(uniforms) == self.positive, np.full(len(self.n_states), 2)
        admit, starts = None, [None] * len(samples)
        if self.constraints is not None:
            admit, starts = self.constraints.admit, self.marginal_modes(product) == self.positive
        rows = zip(samples, starts, strict=True)
        chosen = [least_mean_loss(row, two, jaccard_losses, admit, start) for row, start in rows]
        return self._states(np.array(chosen, dtype=bool), product.marginals())

    def _solve_modes(
        self, constraints: Constraints, product: Product, rows: np.ndarray, codes: np.ndarray
    ) -> None:
        partition = [list(labels) for labels in product.partition]
        listings = list(map(self._listing, product.factors, partition))
        marginals = None
        for row in rows:
            listed, scores = (
                [part[row] for part in parts] for parts in zip(*listings, strict=True)
            )
            sets = [c == self.positive[labels] for c, labels in zip(listed, partition, strict=True)]
            if places := constraints.best_combinations(partition, sets, scores):
                for labels, combinations, place in zip(partition, listed, places, strict=True):
                    codes[row, labels] = combinations[place]
            else:  # Every set that obeys has probability 0, so take the one with the fewest errors.
                marginals = marginals or product.marginals()
                own = [marginal[[row]] for marginal in marginals]
                codes[row] = self._best_sums(self._hamming_gains(own), own)[0]

    def _listing(
        self, factor: PredictiveDistribution, labels: list[int]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Combinations (rows, C, m) and their log-probabilities. A chain's beam heeds the rules."""
        if isinstance(factor, Chain):
            places = np.array(labels)
            return factor.best(_RULED_BEAM, lambda own, states: self._obey(states, places[own]))
        combinations, probabilities = factor.listing(_RULED_BEAM)
        return combinations, log(probabilities)

    def _obey(self, codes: np.ndarray, labels: np.ndarray | None = None) -> np.ndarray:
        assert self.constraints is not None
        positive = self.positive if labels is None else self.positive[labels]
        return self.constraints.admit(codes == positive, labels)

    def _hamming_gains(self, marginals: list[np.ndarray]) -> np.ndarray:
        pairs = zip(marginals, self.positive, strict=True)
        others = [m.max(axis=1, where=np.arange(m.shape[1]) != s, initial=0) for m, s in pairs]
        return of_states(marginals, self.positive) - np.column_stack(others)

    def _best_sums(self, gains: np.ndarray, marginals: list[np.ndarray]) -> np.ndarray:
        chosen = gains > 0 if self.constraints is None else self.constraints.best_sums(gains)
        return self._states(chosen, marginals)

    def _states(self, chosen: np.ndarray, marginals: list[np.ndarray]) -> np.ndarray:
        """The positive state where a label is chosen, and elsewhere its likeliest other state."""
        negative = likeliest_negatives(marginals, self.positive)
        return np.where(chosen & (self.positive >= 0), self.positive, negative)


def of_states(marginals: list[np.ndarray], states: np.ndarray) -> np.ndarray:
    """(rows, labels): the probability of one state of each label, or zero if it lacks that."""
    pairs = zip(marginals, states, strict=True)
    return np.column_stack([m @ (np.arange(m.shape[1]) == state) for m, state in pairs])
