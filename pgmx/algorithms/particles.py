"""Sample a factor that is too large to solve exactly.

Rejection sampling never ends on unlikely evidence. Here the variables are first eliminated, in
pieces wherever a table would grow too large (mini-buckets, Dechter and Rish 2003), and then drawn
in the opposite order, so that each draw looks ahead to the evidence. A weight makes up for what the
pieces got wrong. When the weights grow uneven the samples are redrawn from among themselves
(sequential Monte Carlo), and Gibbs sweeps at the end pull the copies apart again.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import networkx as nx
import numpy as np

from pgmx._running import notice
from pgmx.algorithms.elimination import MiniBuckets, eliminate, eliminate_in_pieces
from pgmx.algorithms.elimination_order import elimination_order
from pgmx.algorithms.factor_plans import Plan, free_scopes
from pgmx.algorithms.posteriors import Listed
from pgmx.algorithms.potentials import (
    Potential,
    distinct_rows,
    finite_or_zero,
    log_sum,
    observe,
    product,
    weigh_states,
)
from pgmx.algorithms.query_factors import Factor, Network
from pgmx.algorithms.refusals import NoSample, TooLarge

_WHOLE_CELLS = 1 << 23  # within this, nothing is cut in pieces, and the samples are independent
_PIECE_CELLS = 1 << 12
_GIBBS_SWEEPS = 2
_CLIMBS = 500  # samples that are improved one variable at a time, in search of the mode
_CLIMBING_SWEEPS = 10
_SCORING_CELLS = 1 << 25
_RELIABLE_COUNT = 10

States = dict[int, np.ndarray]  # variable -> [1, sample]


def sampling_plan(network: Network, factor: Factor, n_samples: int, seed: int) -> Plan:
    """Every row uses the same random numbers, so its answer does not depend on the others."""
    scopes, variables = free_scopes(network, factor), factor.labels + factor.hidden
    try:
        order, _ = elimination_order(scopes, network.sizes, [variables], _WHOLE_CELLS)
        piece_cells = _WHOLE_CELLS
    except TooLarge:
        order, piece_cells = _outside_in(network, variables, scopes), _PIECE_CELLS
    solve = partial(
        Sampled,
        factor=factor,
        order=order,
        piece_cells=piece_cells,
        sizes=network.sizes,
        n_samples=n_samples,
        seed=seed,
    )
    work = n_samples * len(order) * (1 + _GIBBS_SWEEPS)
    return Plan(factor.potentials, solve, rows_at_once=1, work=work)


def _outside_in(
    network: Network, variables: Sequence[int], scopes: Sequence[Sequence[int]]
) -> tuple[int, ...]:
    """An order whose reverse draws parents before children, or else spreads from one variable."""
    if network.ranks is not None:
        return tuple(sorted(variables, key=network.ranks.__getitem__, reverse=True))
    graph = nx.Graph()
    for scope in scopes:
        nx.add_star(graph, scope)
    return tuple(nx.bfs_tree(graph, min(graph)))[::-1]


class Sampled(Listed):
    """A `Posterior` estimated from samples."""

    def __init__(
        self,
        potentials: Sequence[Potential],
        *,
        factor: Factor,
        order: Sequence[int],
        piece_cells: int,
        sizes: Sequence[int],
        n_samples: int,
        seed: int,
    ):
        self.potentials, self.factor, self.all_sizes = potentials, factor, sizes
        self.n_samples = n_samples
        self.holders = {variable: list[Potential]() for variable in order}
        for potential in potentials:
            for variable in potential.scope:
                self.holders[variable].append(potential)

        # A stream of its own for each factor keeps the factors' errors independent.
        rng = np.random.default_rng([seed, order[0]])
        buckets = eliminate_in_pieces(potentials, order, sizes, piece_cells)
        self.states, self.log_total = _draw(buckets, n_samples, rng)
        if factor.labels:
            independent = all(len(bucket.messages) == 1 for bucket in buckets)
            for _ in range(0 if independent else _GIBBS_SWEEPS):
                _sweep(self.states, self.holders, partial(_choose, rng=rng))
            equal_shares = np.full((1, n_samples), -math.log(n_samples))
            label_sizes = [sizes[label] for label in factor.labels]
            super().__init__(self._labels_of(self.states), equal_shares, label_sizes)

    def most_probable(self, k: int, normalised: bool) -> tuple[np.ndarray, np.ndarray]:
        """Among many labels no combination is drawn twice, so score the candidates exactly."""
        frequent, log_shares = super().most_probable(max(k, _CLIMBS), normalised)
        candidates = np.concatenate([frequent[0], self._local_modes()])
        candidates = candidates[distinct_rows(candidates)[0]]
        try:
            scores = self._log_weights(candidates)
        except TooLarge:
            if np.exp(log_shares[0, 0]) * self.n_samples < _RELIABLE_COUNT:
                notice(
                    f"No combination of a factor's {len(self.sizes)} variables was drawn "
                    f"{_RELIABLE_COUNT} times, so the most frequent one may not be the most "
                    "probable. Raise n_samples, or query fewer variables."
                )
            return frequent[:, :k], log_shares[:, :k]
        # The candidates alone bound the total from below, and reach it in a small factor.
        scores -= max(self.log_total, float(log_sum(scores[:, None])[0]))
        return Listed(candidates, scores[None], self.sizes).most_probable(k, normalised)

    def _local_modes(self) -> np.ndarray:
        states = {variable: drawn[:, :_CLIMBS] for variable, drawn in self.states.items()}
        for _ in range(_CLIMBING_SWEEPS):
            before = dict(states)
            _sweep(states, self.holders, partial(np.argmax, axis=0))
            if all((states[variable] == before[variable]).all() for variable in states):
                break
        return self._labels_of(states)

    def _log_weights(self, candidates: np.ndarray) -> np.ndarray:
        """With the labels fixed, the hidden variables are often easy to sum out."""
        fixed = dict(zip(self.factor.labels, candidates.T, strict=True))
        scopes = [[v for v in p.scope if v not in fixed] for p in self.potentials]
        budget = _SCORING_CELLS // len(candidates)
        budget -= sum(math.prod(self.all_sizes[v] for v in scope) for scope in scopes)
        if budget < 0:
            raise TooLarge
        order, _ = elimination_order(scopes, self.all_sizes, [self.factor.hidden], budget)
        potentials = [observe(potential, fixed) for potential in self.potentials]
        return product(eliminate(potentials, order, log_sum)[1], ()).copy()

    def _labels_of(self, states: States) -> np.ndarray:
        return np.column_stack([states[label][0] for label in self.factor.labels])


def _draw(
    buckets: Sequence[MiniBuckets], n_samples: int, rng: np.random.Generator
) -> tuple[States, float]:
    """Samples of equal weight, and an estimate of the log of the potentials' total."""
    states: States = {}
    log_weights, log_total = np.zeros(n_samples), 0.0
    for variable, potentials, messages in reversed(buckets):
        options = weigh_states(potentials, variable, states)
        options = np.broadcast_to(options, (len(options), 1, n_samples))
        states[variable] = _choose(options, rng)
        # Earlier draws counted on these messages, so only the surprise adds to the weight.
        foreseen = weigh_states([m for m in messages if m.scope], variable, states)
        log_weights = log_weights + (log_sum(options) - finite_or_zero(foreseen)).ravel()
        peak = log_weights.max()
        if peak == -np.inf:
            raise NoSample
        weights = np.exp(log_weights - peak)
        if weights.sum() ** 2 < n_samples / 2 * (weights @ weights) or len(states) == len(buckets):
            log_total += peak + math.log(weights.mean())
            marks = (np.arange(n_samples) + rng.random()) * weights.mean()
            survivors = np.searchsorted(weights.cumsum(), marks, side="right")
            survivors = rng.permutation(np.minimum(survivors, weights.nonzero()[0][-1]))
            states = {v: drawn.take(survivors, axis=1) for v, drawn in states.items()}
            log_weights = np.zeros(n_samples)
    return states, log_total


def _sweep(
    states: States,
    holders: Mapping[int, Sequence[Potential]],
    choose: Callable[[np.ndarray], np.ndarray],
) -> None:
    """Choose each variable again, given all the others."""
    for variable, potentials in holders.items():
        options = weigh_states(potentials, variable, states)
        states[variable] = choose(np.broadcast_to(options, (len(options), *states[variable].shape)))


def _choose(log_weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw along the first axis."""
    cumulative = np.exp(log_weights - finite_or_zero(log_weights.max(axis=0))).cumsum(axis=0)
    marks = rng.random(cumulative.shape[1:]) * cumulative[-1]
    return (cumulative[:-1] <= marks).sum(axis=0, dtype=np.int32)
