"""The labels with the least expected loss, within any rules and given any known labels."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from pgmx.algorithms.decision.combinations import UNKNOWN, are_few, first_occurrences
from pgmx.algorithms.decision.constraints import Constraints, Options
from pgmx.algorithms.decision.distributions import Listing
from pgmx.algorithms.decision.expected_loss import (
    MOST_SUMMED,
    Losses,
    LossTable,
    jaccard_losses,
    least_mean_loss,
)
from pgmx.algorithms.decision.product import Factorized
from pgmx.algorithms.decision.rules import BestF, Modes, likeliest_negatives
from pgmx.algorithms.decision.thresholds import Thresholds

N_RANKED = 32  # one of so many modes usually obeys the rules, which spares an integer program


class Decided(NamedTuple):
    codes: np.ndarray  # (rows, labels)
    is_exact: bool


class Decider(NamedTuple):
    n_states: np.ndarray
    positive: np.ndarray  # each label's positive state; negative if it has none
    constraints: Constraints | None = None

    def mode(self, product: Factorized) -> Decided:
        if self.constraints is None:
            return Decided(product.decide(Modes(1))[0][:, 0], product.is_exact)
        ranked, scores = product.decide(Modes(N_RANKED))
        obeys = self._obey(ranked) & (scores > -np.inf)
        codes = ranked[np.arange(len(ranked)), obeys.argmax(axis=1)]
        if len(rows := np.flatnonzero(~obeys.any(axis=1))):
            self._solve_modes(self.constraints, product, rows, codes)
        return Decided(codes, product.is_exact)

    def marginal_modes(self, product: Factorized) -> Decided:
        marginals = product.marginals()
        if self.constraints is None:
            return Decided(np.column_stack([m.argmax(axis=1) for m in marginals]), product.is_exact)
        codes = self._best_sums(self._hamming_gains(marginals), marginals, product.known)
        return Decided(codes, product.is_exact)

    def best_f(self, product: Factorized, beta: float) -> Decided:
        codes = product.decide(BestF(self.positive, self.n_states, beta))[0]
        known = _known(product.known, codes.shape)
        codes = np.where(known == UNKNOWN, codes, known)
        if self.constraints is not None and len(rows := np.flatnonzero(~self._obey(codes))):
            pairs = zip(product.factors, product.partition, strict=True)
            counts = [factor.counts(self.positive[list(labels)]) for factor, labels in pairs]
            chosen, order = codes == self.positive, np.argsort(np.concatenate(product.partition))
            for row, fixed in zip(rows.tolist(), self.fixed(known[rows]), strict=True):
                chosen[row] = self.constraints.best_for_f(counts, order, row, beta, fixed)
            codes = self._states(chosen, product.marginals())
        return Decided(codes, product.is_exact)

    def above(self, product: Factorized, thresholds: Thresholds) -> Decided:
        marginals = product.marginals()
        gains = thresholds.gains(of_states(marginals, self.positive))
        return Decided(self._best_sums(gains, marginals, product.known), product.is_exact)

    def least_loss(self, product: Factorized, uniforms: np.ndarray, losses: Losses) -> Decided:
        """Summed over the label sets of a row that has few, and otherwise over samples."""
        codes = self.marginal_modes(product).codes
        known = _known(product.known, codes.shape)
        is_summed = are_few(known, self.n_states, MOST_SUMMED)
        if is_summed.any():
            sets, scores = product.decide(Modes(MOST_SUMMED))
            first, patterns = first_occurrences(known)
            for pattern in np.flatnonzero(is_summed[first]):
                table = LossTable(known[first[pattern]], self.n_states, losses, self._obey)
                for row in np.flatnonzero(patterns == pattern):
                    codes[row] = table.least_expected_loss(sets[row], np.exp(scores[row]))
        if not is_summed.all():
            samples = product.sample(uniforms)
            search = partial(least_mean_loss, n_states=self.n_states, losses=losses)
            for row in np.flatnonzero(~is_summed):
                codes[row] = search(samples[row], admit=self._obey, start=codes[row])
        return Decided(codes, product.is_exact and bool(is_summed.all()))

    def best_jaccard(self, product: Factorized, uniforms: np.ndarray) -> Decided:
        def losses(true: np.ndarray, predicted: np.ndarray) -> np.ndarray:
            return jaccard_losses(true == self.positive, predicted == self.positive)

        codes, is_exact = self.least_loss(product, uniforms, losses)
        return Decided(self._states(codes == self.positive, product.marginals()), is_exact)

    def fixed(self, known: np.ndarray) -> np.ndarray:
        """Known codes as the rules see them: 1 for a positive state, and 0 for any other."""
        return np.where(known == UNKNOWN, UNKNOWN, known == self.positive)

    def _solve_modes(
        self, constraints: Constraints, product: Factorized, rows: np.ndarray, codes: np.ndarray
    ) -> None:
        partition = [np.array(labels) for labels in product.partition]
        listings = [
            factor.listing(lambda own, states, labels=labels: self._obey(states, labels[own]))
            for factor, labels in zip(product.factors, partition, strict=True)
        ]
        fallback = None
        for row in rows:
            offers = list(map(partial(self._offer, row), partition, listings))
            if found := constraints.best_combinations([offer.options for offer in offers]):
                for labels, offer, (place, flips) in zip(partition, offers, found, strict=True):
                    codes[row, labels] = np.where(flips, offer.flipped, offer.combinations[place])
            else:  # Every set that obeys has probability 0, so take the one with the fewest errors.
                fallback = fallback or self.marginal_modes(product)
                codes[row] = fallback.codes[row]

    def _offer(self, row: int, labels: np.ndarray, listing: Listing) -> "_Offer":
        """One row of a listing. Independent labels offer their mode, whose labels may flip."""
        combinations, scores = listing.combinations[row], listing.scores[row]
        positive, flipped, flip_costs = self.positive[labels], combinations[0], None
        if listing.independent is not None and listing.log_share is not None:
            logs = listing.independent[row]
            mode, is_positive = logs.argmax(axis=1), np.arange(logs.shape[1]) == positive[:, None]
            across = np.where(is_positive != (mode == positive)[:, None], logs, -np.inf)
            flipped, flip_costs = across.argmax(axis=1), logs.max(axis=1) - across.max(axis=1)
            combinations = np.vstack([combinations, mode])
            scores = np.append(scores, listing.log_share[row] + logs.max(axis=1).sum())
        options = Options(labels, combinations == positive, scores, flip_costs)
        return _Offer(options, combinations, flipped)

    def _obey(self, codes: np.ndarray, labels: np.ndarray | None = None) -> np.ndarray:
        if self.constraints is None:
            return np.ones(codes.shape[:-1], dtype=bool)
        positive = self.positive if labels is None else self.positive[labels]
        return self.constraints.admit(codes == positive, labels)

    def _hamming_gains(self, marginals: list[np.ndarray]) -> np.ndarray:
        pairs = zip(marginals, self.positive, strict=True)
        others = [m.max(axis=1, where=np.arange(m.shape[1]) != s, initial=0) for m, s in pairs]
        return of_states(marginals, self.positive) - np.column_stack(others)

    def _best_sums(
        self, gains: np.ndarray, marginals: list[np.ndarray], known: np.ndarray | None
    ) -> np.ndarray:
        fixed = self.fixed(_known(known, gains.shape))
        if self.constraints is None:
            return self._states(np.where(fixed == UNKNOWN, gains > 0, fixed > 0), marginals)
        return self._states(self.constraints.best_sums(gains, fixed), marginals)

    def _states(self, chosen: np.ndarray, marginals: list[np.ndarray]) -> np.ndarray:
        """The positive state where a label is chosen, and elsewhere its likeliest other state."""
        negative = likeliest_negatives(marginals, self.positive)
        return np.where(chosen & (self.positive >= 0), self.positive, negative)


class _Offer(NamedTuple):
    """A factor's options for the integer program, and the states that they stand for."""

    options: Options
    combinations: np.ndarray
    flipped: np.ndarray  # the state that each label takes if it is flipped


def of_states(marginals: list[np.ndarray], states: np.ndarray) -> np.ndarray:
    """(rows, labels): the probability of one state of each label, or zero if it lacks that."""
    pairs = zip(marginals, states, strict=True)
    return np.column_stack([m @ (np.arange(m.shape[1]) == state) for m, state in pairs])


def _known(known: np.ndarray | None, shape: Sequence[int]) -> np.ndarray:
    return np.full(shape, UNKNOWN, dtype=np.int16) if known is None else known
