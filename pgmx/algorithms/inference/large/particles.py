"""Draw samples from a product of potentials that is too large to eliminate.

Rejection sampling never ends on unlikely evidence. Here the variables are first eliminated, in
mini-buckets wherever a table would grow too large (Dechter and Rish 2003), and then drawn
in the opposite order, so that each draw looks ahead to the evidence. A weight makes up for what the
mini-buckets got wrong. When the weights grow uneven the samples are resampled
(sequential Monte Carlo), and Gibbs sweeps at the end pull the copies apart again.

Drawing parents before children is exact without evidence, and good with a moderate amount. Where
much evidence meets many zeros, few such samples survive. Then an order that needs fewer splits is
tried as well.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import networkx as nx
import numpy as np

from pgmx.algorithms.decision import distributions
from pgmx.algorithms.inference.deadlines import check_time
from pgmx.algorithms.inference.elimination import Bucket, eliminate
from pgmx.algorithms.inference.elimination_order import elimination_order, min_fill_order
from pgmx.algorithms.inference.potentials import (
    Potential,
    choose,
    finite_or_zero,
    log_sum,
    weigh_states,
)
from pgmx.algorithms.inference.query_factors import Network
from pgmx.algorithms.inference.refusals import NoSample, TooLarge

GOOD_SURVIVAL = 0.02  # with a smaller effective share, another proposal is worth its time
_WHOLE_CELLS = 1 << 23  # within this, no bucket is split, and the samples are independent
_NARROW_CELLS = 1 << 40  # within this, few buckets are split, so their parts may be large
# Larger parts look further ahead to the evidence, and take longer to build.
_SMALL_MINI_BUCKET_CELLS, _LARGE_MINI_BUCKET_CELLS = 1 << 12, 1 << 16

States = dict[int, np.ndarray]  # variable -> [1, sample]


class Proposal(NamedTuple):
    order: tuple[int, ...]  # of elimination
    mini_bucket_cells: int


class Samples(NamedTuple):
    states: States  # all of equal weight
    log_total: float  # an estimate of the potentials' total
    effective_size: float  # the effective sample size, where it was least
    independent: bool
    ancestors: np.ndarray  # the first draw that each sample descends from


def propose(
    network: Network, variables: Sequence[int], scopes: Sequence[Sequence[int]], rough: bool
) -> list[Proposal]:
    """The ways to draw `variables`, in the order to try them."""
    plain = Proposal(_outside_in(network, variables, scopes), _SMALL_MINI_BUCKET_CELLS)
    try:
        if rough:
            order, cells = min_fill_order(scopes, network.sizes, _NARROW_CELLS)
        else:
            order, cells = elimination_order(scopes, network.sizes, [variables], _NARROW_CELLS)
    except TooLarge:
        return [plain]
    if cells <= _WHOLE_CELLS:
        return [Proposal(order, _WHOLE_CELLS)]
    return [plain, Proposal(order, _LARGE_MINI_BUCKET_CELLS)]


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


def draw_samples(
    potentials: Sequence[Potential],
    proposals: Sequence[Proposal],
    n_samples: int,
    rng: np.random.Generator,
) -> Samples:
    """From the first proposal whose samples survive well, or else from the best."""
    draws = []
    for order, mini_bucket_cells in proposals:
        buckets, _ = eliminate(potentials, order, log_sum, mini_bucket_cells)
        with suppress(NoSample):
            draws.append(_draw(buckets, n_samples, rng))
            if draws[-1].effective_size >= GOOD_SURVIVAL * n_samples:
                break
    if not draws:
        raise NoSample
    return max(draws, key=lambda samples: samples.effective_size)


def _draw(buckets: Sequence[Bucket], n_samples: int, rng: np.random.Generator) -> Samples:
    states: States = {}
    ancestors = np.arange(n_samples)
    log_weights, log_total, fewest = np.zeros(n_samples), 0.0, float(n_samples)
    for (variable, *_), potentials, messages in reversed(buckets):
        check_time()
        options = weigh_states(potentials, variable, states)
        options = np.broadcast_to(options, (len(options), 1, n_samples))
        states[variable] = choose(options, rng.random((1, n_samples)))
        # Earlier draws counted on these messages, so only the surprise adds to the weight.
        anticipated = weigh_states([m for m in messages if m.scope], variable, states)
        log_weights = log_weights + (log_sum(options) - finite_or_zero(anticipated)).ravel()
        peak = log_weights.max()
        if peak == -np.inf:
            raise NoSample
        weights = np.exp(log_weights - peak)
        effective = weights.sum() ** 2 / (weights @ weights)
        fewest = min(fewest, effective)
        if effective < n_samples / 2 or len(states) == len(buckets):
            log_total += peak + math.log(weights.mean())
            steps = (np.arange(n_samples) + rng.random()) / n_samples
            survivors = rng.permutation(distributions.choose(weights[None], steps[None])[0])
            states = {v: drawn.take(survivors, axis=1) for v, drawn in states.items()}
            ancestors, log_weights = ancestors[survivors], np.zeros(n_samples)
    independent = all(len(bucket.messages) == 1 for bucket in buckets)
    return Samples(states, log_total, fewest, independent, ancestors)


def sweep(
    states: States,
    holders: Mapping[int, Sequence[Potential]],
    pick: Callable[[np.ndarray], np.ndarray],
) -> None:
    """Choose each variable again, given all the others."""
    for variable, potentials in holders.items():
        check_time()
        options = weigh_states(potentials, variable, states)
        states[variable] = pick(np.broadcast_to(options, (len(options), *states[variable].shape)))
