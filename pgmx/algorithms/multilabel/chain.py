"""A distribution given by the chain rule: each label given x and the labels before it (PCC).

The probability of a combination, and sampling, are exact. The best combinations come from a beam
search. Marginals and the inputs of the F-measure are averages over samples that use the same
random numbers for every row, so a row's answer does not depend on its batch.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import prod

import numpy as np
from scipy import sparse
from scipy.special import logsumexp

from pgmx.algorithms.decision.combinations import UNKNOWN, all_combinations, distinct_rows
from pgmx.algorithms.decision.distributions import Powerset, PredictiveDistribution, log
from pgmx.algorithms.decision.f_measure import CountDistribution
from pgmx.algorithms.decision.top_k import largest_first

BEAM_WIDTH = 16
N_SAMPLES = 512
_GAP_SAMPLES = 32  # for a likelihood, which validation asks of every row and candidate
# A chain with no more combinations than this is listed in full, and all its answers are exact.
MOST_LISTED = 1024
MOST_COMBINATIONS = 2_000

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
    return 2 * np.sum(counts == 1) > len(codes) or len(counts) > MOST_COMBINATIONS


def chain_order(codes: np.ndarray) -> np.ndarray:
    """Labels that vary most come first: they say most about the rest."""
    return np.argsort([np.bincount(column).max() for column in codes.T], kind="stable")


def chain_distribution(
    link: Link, order: np.ndarray, n_states: np.ndarray, n_rows: int
) -> PredictiveDistribution:
    chain = Chain(link, order, n_states, n_rows)
    if prod(n_states.tolist()) > MOST_LISTED:
        return chain
    combinations = all_combinations(n_states)
    every = np.broadcast_to(combinations, (n_rows, *combinations.shape))
    return Powerset(combinations, np.exp(chain.log_probabilities(every)), n_states)


def even_uniforms(n_samples: int, n_labels: int, rng: np.random.Generator) -> np.ndarray:
    """A Latin hypercube (1, samples, labels): averages over it vary less than over random ones."""
    grid = np.tile((np.arange(n_samples) + 0.5) / n_samples, (n_labels, 1))
    return rng.permuted(grid, axis=1).T[None]


@dataclass(frozen=True, eq=False)
class Chain:
    link: Link
    order: np.ndarray  # the label at each step
    n_states: np.ndarray  # by label
    n_rows: int

    def best(
        self, k: int, admits: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """`admits(labels, states)` says which beginnings (..., labels) the search may extend."""
        # Each path is contiguous here, because the search copies them at every step.
        paths = np.zeros((self.n_rows, 1, len(self.order)), dtype=np.int16)
        scores, sizes = np.zeros((self.n_rows, 1)), np.zeros((self.n_rows, 1))
        rows = np.arange(self.n_rows)[:, None]
        for step, label in enumerate(self.order):
            longer = scores + log(self.link(step, paths.transpose(2, 0, 1)[:step], sizes))
            if admits is not None:
                for state, of_state in enumerate(longer):
                    paths[:, :, step] = state
                    of_state[~admits(self.order[: step + 1], paths[:, :, : step + 1])] = -np.inf
            longer = longer.transpose(1, 2, 0).reshape(self.n_rows, -1)
            places, scores = largest_first(longer, max(k, BEAM_WIDTH))
            kept, states = np.divmod(places, self.n_states[label])
            paths, sizes = paths[rows, kept], sizes[rows, kept] + (states > 0)
            paths[:, :, step] = states
        return paths[:, :k, np.argsort(self.order)], scores[:, :k]

    def listing(self, most: int) -> tuple[np.ndarray, np.ndarray]:
        combinations, scores = self.best(most)
        return combinations, np.exp(scores - scores[:, :1])

    def marginals(self) -> list[np.ndarray]:
        means = self._walk(self._fixed_uniforms())[1]
        return [means[step] for step in np.argsort(self.order)]

    def log_probability(self, codes: np.ndarray) -> np.ndarray:
        paths, is_known = np.maximum(codes, 0)[:, None], codes != UNKNOWN
        if not is_known.all():
            paths = self._walk(self._fixed_uniforms(_GAP_SAMPLES), codes)[0]
            paths = paths[np.argsort(self.order)].transpose(1, 2, 0)
        # Likelihood weighting: unknown labels are drawn, and the known ones weigh each draw.
        found = logsumexp(self.log_probabilities(paths, is_known), axis=1, b=1 / paths.shape[1])
        return np.where((codes < UNKNOWN).any(axis=1), -np.inf, found)

    def log_probabilities(self, codes: np.ndarray, counted: np.ndarray | None = None) -> np.ndarray:
        """From (rows, paths, m) to (rows, paths), over the `counted` (rows, m) labels or all."""
        paths = codes.transpose(2, 0, 1)[self.order]
        total, sizes = np.zeros(paths.shape[1:]), np.zeros(paths.shape[1:])
        for step, states in enumerate(paths):
            probabilities = self.link(step, paths[:step], sizes)
            found = log(np.take_along_axis(probabilities, states[None], axis=0)[0])
            if counted is not None:
                found[~counted[:, self.order[step]]] = 0
            total += found
            sizes += states > 0
        return total

    def sample(self, uniforms: np.ndarray) -> np.ndarray:
        return self._walk(uniforms)[0][np.argsort(self.order)].transpose(1, 2, 0)

    def counts(self, positive: np.ndarray) -> CountDistribution:
        hits = self._walk(self._fixed_uniforms())[0] == positive[self.order, None, None]
        n_labels, sizes = len(hits), hits.sum(axis=0)
        steps, rows, samples = np.nonzero(hits)
        cells = (rows * n_labels + self.order[steps], sizes[rows, samples])
        joint = _tally(cells, (self.n_rows * n_labels, n_labels + 1))
        cells = (np.arange(self.n_rows).repeat(N_SAMPLES), sizes.ravel())
        counts = _tally(cells, (self.n_rows, n_labels + 1))
        return CountDistribution(joint.reshape(self.n_rows, n_labels, -1), counts)

    def _walk(
        self, uniforms: np.ndarray, known: np.ndarray | None = None
    ) -> tuple[np.ndarray, list[np.ndarray]]:
        """Sampled paths, through any `known` codes, and each step's mean probabilities."""
        paths = np.zeros((len(self.order), self.n_rows, uniforms.shape[1]), dtype=np.int16)
        means, sizes = [], np.zeros(paths.shape[1:])
        for step in range(len(paths)):
            probabilities = self.link(step, paths[:step], sizes)
            below = np.zeros(paths.shape[1:])
            for of_state in probabilities[:-1]:
                below += of_state
                paths[step] += uniforms[:, :, step] >= below
            if known is not None:
                states = known[:, [self.order[step]]]
                paths[step] = np.where(states < 0, paths[step], states)
            sizes += paths[step] > 0
            means.append(probabilities.mean(axis=2).T)
        return paths, means

    def _fixed_uniforms(self, n_samples: int = N_SAMPLES) -> np.ndarray:
        return even_uniforms(n_samples, len(self.order), np.random.default_rng(0))


def _tally(cells: tuple[np.ndarray, np.ndarray], shape: tuple[int, int]) -> np.ndarray:
    return sparse.coo_matrix((np.full(len(cells[0]), 1 / N_SAMPLES), cells), shape).toarray()
