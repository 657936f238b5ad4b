"""Sample a factor that is too large to solve exactly.

Rejection sampling never ends on unlikely evidence. Here the variables are first eliminated, in
pieces wherever a table would grow too large (mini-buckets, Dechter and Rish 2003), and then drawn
in the opposite order, so that each draw looks ahead to the evidence. A weight makes up for what the
pieces got wrong. When the weights grow uneven the samples are redrawn from among themselves
(sequential Monte Carlo), and Gibbs sweeps at the end pull the copies apart again.

Drawing parents before children is exact without evidence, and good with a moderate amount. Where
much evidence meets many zeros, few such samples survive. Then an order that needs fewer cuts is
tried as well.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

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
from pgmx.algorithms.refusals import NoSample, TooLarge, TooManySamples

MAX_SAMPLED_CELLS = 200_000_000

_WHOLE_CELLS = 1 << 23  # within this, nothing is cut in pieces, and the samples are independent
_NARROW_CELLS = 1 << 40  # within this, few tables are cut, so their pieces may be large
_LARGE_PIECE_CELLS = 1 << 16
_SMALL_PIECE_CELLS = 1 << 12
_GOOD_SURVIVAL = 0.02
_GIBBS_SWEEPS = 2
_CLIMBS = 500  # samples that are improved one variable at a time, in search of the mode
_CLIMBING_SWEEPS = 10
_SCORING_CELLS = 1 << 25
_FEWEST_SCORED = 8
_RELIABLE_COUNT = 10

States = dict[int, np.ndarray]  # variable -> [1, sample]


class _Proposal(NamedTuple):
    order: tuple[int, ...]  # of elimination
    piece_cells: int


class _Samples(NamedTuple):
    states: States  # all of equal weight
    log_total: float  # an estimate of the potentials' total
    survivors: float  # the effective number of samples, where it was least
    independent: bool


def sampling_plan(network: Network, factor: Factor, n_samples: int, seed: int) -> Plan:
    """Every row uses the same random numbers, so its answer does not depend on the others."""
    scopes, variables = free_scopes(network, factor), factor.labels + factor.hidden
    cells_per_sample = len(variables) + 4 * max(network.sizes[v] for v in variables)
    if n_samples * cells_per_sample > MAX_SAMPLED_CELLS:
        raise TooManySamples(variables=variables, most=MAX_SAMPLED_CELLS // cells_per_sample)
    proposals = [_Proposal(_outside_in(network, variables, scopes), _SMALL_PIECE_CELLS)]
    with suppress(TooLarge):
        order, cells = elimination_order(scopes, network.sizes, [variables], _NARROW_CELLS)
        if cells <= _WHOLE_CELLS:
            proposals = [_Proposal(order, _WHOLE_CELLS)]
        else:
            proposals.append(_Proposal(order, _LARGE_PIECE_CELLS))
    solve = partial(
        Sampled,
        factor=factor,
        proposals=proposals,
        sizes=network.sizes,
        n_samples=n_samples,
        seed=seed,
    )
    work = n_samples * len(variables) * (1 + _GIBBS_SWEEPS)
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
        proposals: Sequence[_Proposal],
        sizes: Sequence[int],
        n_samples: int,
        seed: int,
    ):
        self.potentials, self.factor, self.all_sizes = potentials, factor, sizes
        self.n_samples = n_samples
        order = proposals[0].order
        self.holders = {variable: list[Potential]() for variable in order}
        for potential in potentials:
            for variable in potential.scope:
                self.holders[variable].append(potential)

        # A stream of its own for each factor keeps the factors' errors independent.
        rng = np.random.default_rng([seed, order[0]])
        samples = _best_draw(potentials, proposals, sizes, n_samples, rng)
        self.states, self.log_total, survivors, independent = samples
        if factor.labels:
            if survivors < min(_RELIABLE_COUNT, _GOOD_SURVIVAL * n_samples):
                notice(
                    f"Fewer than {_RELIABLE_COUNT} samples of a factor agree well with the "
                    "evidence, so the answer may be far off. Raise n_samples."
                )
            for _ in range(0 if independent else _GIBBS_SWEEPS):
                _sweep(self.states, self.holders, partial(_choose, rng=rng))
            equal_shares = np.full((1, n_samples), -math.log(n_samples))
            label_sizes = [sizes[label] for label in factor.labels]
            super().__init__(self._labels_of(self.states), equal_shares, label_sizes)

    def most_probable(self, k: int, normalised: bool) -> tuple[np.ndarray, np.ndarray]:
        """Among many labels no combination is drawn twice, so score the candidates exactly."""
        frequent, log_shares = super().most_probable(max(k, _CLIMBS), normalised)
        sources = frequent[0], self._local_modes()
        turns = np.concatenate([np.arange(len(source)) for source in sources])
        candidates = np.concatenate(sources)[turns.argsort(kind="stable")]
        candidates = candidates[distinct_rows(candidates)[0]]
        order, affordable = self._plan_scoring()
        top_count = np.exp(log_shares[0, 0]) * self.n_samples
        if affordable < len(candidates) and top_count < _RELIABLE_COUNT:
            notice(
                f"No combination of a factor's {len(self.sizes)} variables was drawn "
                f"{_RELIABLE_COUNT} times, so the answer may not be the most probable. Raise "
                "n_samples, or query fewer variables."
            )
        if affordable < min(k, len(candidates)):
            return frequent[:, :k], log_shares[:, :k]

        candidates = candidates[:affordable]
        fixed = dict(zip(self.factor.labels, candidates.T, strict=True))
        potentials = [observe(potential, fixed) for potential in self.potentials]
        scores = product(eliminate(potentials, order, log_sum)[1], ())
        # The candidates alone bound the total from below, and reach it in a small factor.
        scores = scores - max(self.log_total, float(log_sum(scores[:, None])[0]))
        return Listed(candidates, scores[None], self.sizes).most_probable(k, normalised)

    def _local_modes(self) -> np.ndarray:
        states = {variable: drawn[:, :_CLIMBS] for variable, drawn in self.states.items()}
        for _ in range(_CLIMBING_SWEEPS):
            before = dict(states)
            _sweep(states, self.holders, lambda options: options.argmax(axis=0))
            if all((states[variable] == before[variable]).all() for variable in states):
                break
        return self._labels_of(states)

    def _plan_scoring(self) -> tuple[Sequence[int], int]:
        """How to sum the hidden variables out once the labels are fixed, and for how many rows."""
        hidden = set(self.factor.hidden)
        scopes = [[v for v in potential.scope if v in hidden] for potential in self.potentials]
        try:
            order, cells = elimination_order(
                scopes, self.all_sizes, [hidden], _SCORING_CELLS // _FEWEST_SCORED
            )
        except TooLarge:
            return (), 0
        cells += sum(math.prod(self.all_sizes[v] for v in scope) for scope in scopes)
        return order, _SCORING_CELLS // cells

    def _labels_of(self, states: States) -> np.ndarray:
        return np.column_stack([states[label][0] for label in self.factor.labels])


def _best_draw(
    potentials: Sequence[Potential],
    proposals: Sequence[_Proposal],
    sizes: Sequence[int],
    n_samples: int,
    rng: np.random.Generator,
) -> _Samples:
    """From the first proposal whose samples survive well, or else from the best."""
    draws = []
    for order, piece_cells in proposals:
        buckets = eliminate_in_pieces(potentials, order, sizes, piece_cells)
        with suppress(NoSample):
            draws.append(_draw(buckets, n_samples, rng))
            if draws[-1].survivors >= _GOOD_SURVIVAL * n_samples:
                break
    if not draws:
        raise NoSample
    return max(draws, key=lambda samples: samples.survivors)


def _draw(buckets: Sequence[MiniBuckets], n_samples: int, rng: np.random.Generator) -> _Samples:
    states: States = {}
    log_weights, log_total, fewest = np.zeros(n_samples), 0.0, float(n_samples)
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
        effective = weights.sum() ** 2 / (weights @ weights)
        fewest = min(fewest, effective)
        if effective < n_samples / 2 or len(states) == len(buckets):
            log_total += peak + math.log(weights.mean())
            marks = (np.arange(n_samples) + rng.random()) * weights.mean()
            survivors = np.searchsorted(weights.cumsum(), marks, side="right")
            survivors = rng.permutation(np.minimum(survivors, weights.nonzero()[0][-1]))
            states = {v: drawn.take(survivors, axis=1) for v, drawn in states.items()}
            log_weights = np.zeros(n_samples)
    return _Samples(states, log_total, fewest, all(len(b.messages) == 1 for b in buckets))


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
