"""A distribution given by the chain rule: each label given x and the labels before it (PCC).

The probability of a combination, and sampling, are exact. The best combinations come from a beam
search. Marginals and the inputs of the F-measure are averages over paths that use the same random
numbers for every row, so a row's answer does not depend on its batch. Known labels weigh the paths
by their likelihood, and a row with few unknown labels takes every path, which is exact.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import logsumexp

from pgmx.algorithms.decision.combinations import (
    UNKNOWN,
    all_combinations,
    are_few,
    distinct_rows,
    first_occurrences,
)
from pgmx.algorithms.decision.distributions import (
    Admits,
    Listing,
    Powerset,
    PredictiveDistribution,
    choose,
)
from pgmx.algorithms.decision.expected_loss import even_uniforms
from pgmx.algorithms.decision.f_measure import CountDistribution
from pgmx.algorithms.decision.top_k import largest_first, log

# Time grows in step with each of these, and the errors of an approximate answer fall.
N_PATHS = 512
_BEAM_WIDTH = 16
_RULED_BEAM_WIDTH = 64
MOST_LISTED = 1024  # combinations; such a chain is listed in full, and all its answers are exact
_MOST_CLASSES = 2_000  # combinations that occur, past which a powerset is slower than it is worth

Link = Callable[[int, np.ndarray, np.ndarray], np.ndarray]
"""The probabilities (states, rows, paths) at a step.

It is given the step, the earlier steps' states (step, rows, paths), and how many of those are not
state 0 (rows, paths).
"""


def wants_chain(distribution: str, codes: np.ndarray) -> bool:
    """Whether these labels are better served by a chain than by a list of their combinations."""
    if codes.shape[1] == 1 or distribution != "auto":
        return codes.shape[1] > 1 and distribution == "chain"
    counts = np.bincount(distinct_rows(codes)[1])
    return 2 * np.sum(counts == 1) > len(codes) or len(counts) > _MOST_CLASSES


def chain_order(codes: np.ndarray) -> np.ndarray:
    """Labels that vary most come first: they say most about the rest."""
    return np.argsort([np.bincount(column).max() for column in codes.T], kind="stable")


def chain_distribution(
    link: Link, order: np.ndarray, n_states: np.ndarray, n_rows: int
) -> PredictiveDistribution:
    chain = Chain(link, order, n_states, np.full((n_rows, len(order)), UNKNOWN, np.int16))
    if prod(n_states.tolist()) > MOST_LISTED:
        return chain
    combinations = all_combinations(n_states)
    every = np.broadcast_to(combinations, (n_rows, *combinations.shape))
    return Powerset(combinations, np.exp(chain.log_probabilities(every)), n_states)


class Walk(NamedTuple):
    """Paths through a chain, as (steps, rows, paths)."""

    paths: np.ndarray
    log_weights: np.ndarray  # (rows, paths): the likelihood of the states that were not drawn
    means: list[np.ndarray]  # at each step, the link's probabilities (rows, states) on average


@dataclass(frozen=True, eq=False)
class Chain:
    link: Link
    order: np.ndarray  # the label at each step
    n_states: np.ndarray  # by label
    known: np.ndarray  # (rows, m)
    n_paths: int = N_PATHS

    @property
    def is_exact(self) -> bool:
        return bool(self._is_enumerated.all())

    def given(self, known: np.ndarray) -> "Chain":
        return replace(self, known=known)

    def best(self, k: int) -> tuple[np.ndarray, np.ndarray]:
        return self._best(k, max(k, _BEAM_WIDTH), None)

    def listing(self, admits: Admits) -> Listing:
        return Listing(*self._best(self.n_paths, _RULED_BEAM_WIDTH, admits))

    def _best(self, k: int, width: int, admits: Admits | None) -> tuple[np.ndarray, np.ndarray]:
        found, scores = self._beam_search(width, admits)
        if self._is_conditioned.any():
            # The beam cannot see the known labels that lie ahead of it, but the weighted paths do.
            modes = np.column_stack([marginal.argmax(axis=1) for marginal in self.marginals()])
            others = np.concatenate([self._by_label(self._weighted.paths), modes[:, None]], axis=1)
            found = np.concatenate([found, others.astype(np.int16)], axis=1)
            other_scores = self.log_probabilities(others)
            other_scores[~self._is_conditioned] = -np.inf
            if admits is not None:
                other_scores[~admits(np.arange(len(self.order)), others)] = -np.inf
            scores = self._conditional_scores(found, np.hstack([scores, other_scores]))
        places, scores = largest_first(scores, k)
        return np.take_along_axis(found, places[:, :, None], axis=1), scores

    def marginals(self) -> list[np.ndarray]:
        paths, _, means = self._weighted
        found = [means[step] for step in np.argsort(self.order)]
        if (rows := self._is_conditioned).any():
            weights = self._weights[rows]
            for label, states in zip(self.order, paths[:, rows], strict=True):
                is_state = states == np.arange(self.n_states[label])[:, None, None]
                found[label][rows] = (is_state * weights).sum(axis=2).T
        return found

    def counts(self, positive: np.ndarray) -> CountDistribution:
        hits, weights = self._weighted.paths == positive[self.order, None, None], self._weights
        (n_labels, n_rows, n_paths), sizes = hits.shape, hits.sum(axis=0)
        steps, rows, paths = np.nonzero(hits)
        cells = (rows * n_labels + self.order[steps], sizes[rows, paths])
        joint = sparse.coo_matrix((weights[rows, paths], cells), (n_rows * n_labels, n_labels + 1))
        cells = (np.arange(n_rows).repeat(n_paths), sizes.ravel())
        counts = sparse.coo_matrix((weights.ravel(), cells), (n_rows, n_labels + 1))
        return CountDistribution(joint.toarray().reshape(n_rows, n_labels, -1), counts.toarray())

    def log_probability(self, codes: np.ndarray) -> np.ndarray:
        merged = np.where(codes < 0, self.known, codes)
        if (merged != UNKNOWN).all():
            found = self.log_probabilities(merged[:, None])[:, 0]
        else:
            found = self.given(merged)._log_evidence
        if self._is_conditioned.any():
            found = np.minimum(found - self._log_evidence, 0)
        is_impossible = (codes < UNKNOWN) | (merged != self.known) & (self.known != UNKNOWN)
        return np.where(is_impossible.any(axis=1), -np.inf, found)

    def log_probabilities(self, codes: np.ndarray) -> np.ndarray:
        """From (rows, paths, m) to (rows, paths), without regard to the known labels."""
        paths = codes.transpose(2, 0, 1)[self.order]
        total, sizes = np.zeros(paths.shape[1:]), np.zeros(paths.shape[1:])
        for step, states in enumerate(paths):
            probabilities = self.link(step, paths[:step], sizes)
            total += log(np.take_along_axis(probabilities, states[None], axis=0)[0])
            sizes += states > 0
        return total

    def sample(self, uniforms: np.ndarray) -> np.ndarray:
        paths = self._walk(uniforms).paths
        if (rows := self._is_conditioned).any():
            places = choose(self._weights, uniforms[:, :, 0])
            paths[:, rows] = np.take_along_axis(self._weighted.paths, places[None], axis=2)[:, rows]
        return self._by_label(paths)

    def _walk(self, uniforms: np.ndarray, forced: np.ndarray | None = None) -> Walk:
        """Draw each state, except where `forced` (steps, rows, paths) gives it."""
        paths = np.zeros((len(self.order), len(self.known), uniforms.shape[1]), dtype=np.int16)
        means, sizes, log_weights = [], np.zeros(paths.shape[1:]), np.zeros(paths.shape[1:])
        for step in range(len(paths)):
            probabilities = self.link(step, paths[:step], sizes)
            below = np.zeros(paths.shape[1:])
            for of_state in probabilities[:-1]:
                below += of_state
                paths[step] += uniforms[:, :, step] >= below
            if forced is not None and (is_forced := forced[step] != UNKNOWN).any():
                paths[step][is_forced] = forced[step][is_forced]
                chances = np.take_along_axis(probabilities, paths[step][None], axis=0)[0]
                log_weights += log(np.where(is_forced, chances, 1))
            sizes += paths[step] > 0
            means.append(probabilities.mean(axis=2).T)
        return Walk(paths, log_weights, means)

    def _by_label(self, paths: np.ndarray) -> np.ndarray:
        """From (steps, rows, paths) to (rows, paths, m)."""
        return paths[np.argsort(self.order)].transpose(1, 2, 0)

    @cached_property
    def _is_enumerated(self) -> np.ndarray:
        return are_few(self.known, self.n_states, self.n_paths)

    @cached_property
    def _is_conditioned(self) -> np.ndarray:
        return (self.known != UNKNOWN).any(axis=1)

    @cached_property
    def _weighted(self) -> Walk:
        """Paths through the known labels, whose weights add up to the probability of those."""
        uniforms = even_uniforms(self.n_paths, len(self.order), np.random.default_rng(0))
        forced, offsets = None, np.full((len(self.known), self.n_paths), -np.log(self.n_paths))
        if self._is_conditioned.any():
            forced = self.known.T[self.order, :, None].repeat(self.n_paths, axis=2)
            # The path's number, in digits, gives each unknown label's state.
            rows = self._is_enumerated
            numbers = np.tile(np.arange(self.n_paths), (rows.sum(), 1))
            for step, label in enumerate(self.order):
                known = self.known[rows, label, None]
                numbers, digits = np.divmod(numbers, np.where(known < 0, self.n_states[label], 1))
                forced[step, rows] = np.maximum(known, digits)
            offsets[rows] = np.where(numbers == 0, 0, -np.inf)
        walk = self._walk(uniforms, forced)
        return walk._replace(log_weights=walk.log_weights + offsets)

    @cached_property
    def _log_evidence(self) -> np.ndarray:
        return logsumexp(self._weighted.log_weights, axis=1)

    @cached_property
    def _weights(self) -> np.ndarray:
        return np.exp(self._weighted.log_weights - self._log_evidence[:, None])

    def _conditional_scores(self, found: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Given the known labels, and with minus infinity for a path that came before."""
        for paths, own in zip(found, scores, strict=True):
            places = np.flatnonzero(own > -np.inf)
            own[np.delete(places, first_occurrences(paths[places])[0])] = -np.inf
        # An estimate of the evidence may fall short of what these paths alone hold.
        totals = np.maximum(self._log_evidence, logsumexp(scores, axis=1))
        return scores - totals[:, None]

    def _beam_search(self, width: int, admits: Admits | None) -> tuple[np.ndarray, np.ndarray]:
        """Combinations (rows, width, m), best first, and their joint log-probabilities."""
        n_rows = len(self.known)
        # Each path is contiguous here, because the search copies them at every step.
        paths = np.zeros((n_rows, 1, len(self.order)), dtype=np.int16)
        scores, sizes = np.zeros((n_rows, 1)), np.zeros((n_rows, 1))
        rows = np.arange(n_rows)[:, None]
        for step, label in enumerate(self.order):
            longer = scores + log(self.link(step, paths.transpose(2, 0, 1)[:step], sizes))
            known = self.known[:, label]
            longer[(known != UNKNOWN) & (known != np.arange(len(longer))[:, None])] = -np.inf
            if admits is not None:
                for state, of_state in enumerate(longer):
                    paths[:, :, step] = state
                    of_state[~admits(self.order[: step + 1], paths[:, :, : step + 1])] = -np.inf
            places, scores = largest_first(longer.transpose(1, 2, 0).reshape(n_rows, -1), width)
            kept, states = np.divmod(places, self.n_states[label])
            paths, sizes = paths[rows, kept], sizes[rows, kept] + (states > 0)
            paths[:, :, step] = states
        return paths[:, :, np.argsort(self.order)], scores
