"""Estimate from samples a factor that is too large to eliminate.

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
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import networkx as nx
import numpy as np
from scipy import sparse

from pgmx._running import notice
from pgmx.algorithms.decision import distributions
from pgmx.algorithms.decision.combinations import first_occurrences
from pgmx.algorithms.decision.distributions import Powerset
from pgmx.algorithms.decision.top_k import TIE_DECIMALS, largest_first
from pgmx.algorithms.inference.deadlines import CHUNK_WORK, check_time
from pgmx.algorithms.inference.factors import Factor
from pgmx.algorithms.inference.network import Network
from pgmx.algorithms.inference.potentials import Potential, product, sizes_in, weigh_states
from pgmx.algorithms.inference.refusals import NoSample, TooLarge, TooManySamples
from pgmx.algorithms.inference.samples import (
    EVEN_CHANCE,
    RELIABLE_COUNT,
    plain_size,
    size_of_means,
    size_of_total,
    standard_error,
)
from pgmx.algorithms.inference.tables.elimination import Bucket, eliminate
from pgmx.algorithms.inference.tables.elimination_order import ANY_WORK, elimination_order
from pgmx.algorithms.inference.tables.plans import Plan, free_scopes
from pgmx.algorithms.log_weights import choose, finite_or_zero, log_sum, normalised
from pgmx.exceptions import ApproximationWarning

_GOOD_SURVIVAL = 0.02  # with a smaller effective share, another proposal is worth its time
# Larger parts look further ahead to the evidence, and take longer to build.
_SMALL_MINI_BUCKET_CELLS, _LARGE_MINI_BUCKET_CELLS = 1 << 12, 1 << 16
_MAX_SAMPLED_CELLS = 200_000_000  # about 1 GB of states
_ROUGH_SAMPLES = 200  # quick, with a standard error of 0.035
_GIBBS_SWEEPS = 2  # each parts resampled copies further, and costs as much as drawing them
_CLIMBS = 500  # samples that are improved one variable at a time, in search of the mode

States = dict[int, np.ndarray]  # variable -> [1, sample]
Proposal = tuple[tuple[int, ...], int]  # an order of elimination, and the cells of a mini-bucket


class Samples(NamedTuple):
    states: States  # all of equal weight
    log_total: float  # an estimate of the potentials' total
    effective_size: float  # the effective sample size, where it was least
    independent: bool
    ancestors: np.ndarray  # the first draw that each sample descends from


def _proposals(network: Network, factor: Factor, rough: bool) -> list[Proposal]:
    """The ways to draw the factor, in the order to try them. Each draws in reverse."""
    scopes, variables = free_scopes(network, factor), factor.labels + factor.hidden
    if network.ranks is not None:
        outward = sorted(variables, key=network.ranks.__getitem__)
    else:
        graph = nx.Graph()
        for scope in scopes:
            nx.add_star(graph, scope)
        outward = list(nx.bfs_tree(graph, min(graph)))
    plain = tuple(outward[::-1]), _SMALL_MINI_BUCKET_CELLS
    try:
        order, cells = elimination_order(scopes, network.sizes, [variables], ANY_WORK, rough)
    except TooLarge:
        return [plain]
    if cells < CHUNK_WORK / 2:  # no bucket need be split, so the samples are independent
        return [(order, cells)]
    return [plain, (order, _LARGE_MINI_BUCKET_CELLS)]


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
        if (peak := log_weights.max()) == -np.inf:
            raise NoSample
        weights = normalised(log_weights[None])
        [effective] = plain_size(weights)
        fewest = min(fewest, effective)
        if effective < n_samples / 2 or len(states) == len(buckets):
            log_total += peak - math.log(n_samples * weights.max())
            steps = (np.arange(n_samples) + rng.random()) / n_samples
            survivors = rng.permutation(distributions.choose(weights, steps[None])[0])
            states = {v: drawn.take(survivors, axis=1) for v, drawn in states.items()}
            ancestors, log_weights = ancestors[survivors], np.zeros(n_samples)
    independent = all(len(bucket.messages) == 1 for bucket in buckets)
    return Samples(states, log_total, fewest, independent, ancestors)


def sampling_plan(
    network: Network, factor: Factor, n_samples: int, seed: int, rough: bool = False
) -> Plan:
    """Every row uses the same random numbers, so its answer does not depend on the others.

    A `rough` plan draws few samples, and spends little time on looking for an order of elimination.
    """
    variables = factor.labels + factor.hidden
    n_samples = min(n_samples, _ROUGH_SAMPLES) if rough else n_samples
    cells_per_sample = len(variables) + 4 * max(network.sizes[v] for v in variables)
    if n_samples * cells_per_sample > _MAX_SAMPLED_CELLS:
        raise TooManySamples(variables=variables, most=_MAX_SAMPLED_CELLS // cells_per_sample)
    solve = partial(Sampled, factor, _proposals(network, factor, rough), n_samples, seed, rough)
    work = n_samples * len(variables) * (1 + _GIBBS_SWEEPS)
    return Plan(factor.potentials, solve, rows_at_once=1, work=work)


class Sampled(Powerset):
    """A distribution estimated from samples."""

    def __init__(
        self,
        factor: Factor,
        proposals: Sequence[Proposal],
        n_samples: int,
        seed: int,
        rough: bool,
        potentials: Sequence[Potential],
    ):
        self.potentials, self.factor, self.sizes = potentials, factor, sizes_in(potentials)
        self.n_samples, self.rough = n_samples, rough
        order = proposals[0][0]
        self.holders = {variable: list[Potential]() for variable in order}
        for potential in potentials:
            for variable in potential.scope:
                self.holders[variable].append(potential)

        # A stream of its own for each factor keeps the factors' errors independent.
        rng = np.random.default_rng([seed, order[0]])
        draws = []
        for order, mini_bucket_cells in proposals:
            buckets, _ = eliminate(potentials, order, log_sum, mini_bucket_cells)
            with suppress(NoSample):
                draws.append(_draw(buckets, n_samples, rng))
                if draws[-1].effective_size >= _GOOD_SURVIVAL * n_samples:
                    break
        if not draws:
            raise NoSample
        best = max(draws, key=lambda samples: samples.effective_size)
        self.states, self.total, effective_size, independent, ancestors = best
        if factor.labels:
            if not rough and effective_size < min(RELIABLE_COUNT, _GOOD_SURVIVAL * n_samples):
                notice(
                    f"Fewer than {RELIABLE_COUNT} samples of a factor agree well with the "
                    "evidence, so the answer may be far off. Raise n_samples.",
                    ApproximationWarning,
                )
            for _ in range(0 if independent else _GIBBS_SWEEPS):
                self._sweep(self.states, lambda logs: choose(logs, rng.random(logs.shape[1:])))
            shares = np.full((1, n_samples), 1 / n_samples)
            sizes = np.array([self.sizes[label] for label in factor.labels])
            super().__init__(**vars(Powerset.merging(self._labels_of(self.states), shares, sizes)))
        self.error = standard_error(self._effective_size(ancestors), bool(factor.labels))

    def log_total(self) -> np.ndarray:
        return np.array([self.total])

    def _effective_size(self, ancestors: np.ndarray) -> float:
        """For the worst of the labels' marginals or, without labels, for the total."""
        n = self.n_samples
        weights = np.full((1, n), 1 / n)
        families = sparse.csr_array((np.ones(n), ancestors, np.arange(n + 1)), (n, n))
        if (n_families := plain_size(weights @ families).item()) < RELIABLE_COUNT:
            return float(n_families)  # too few to measure their spread
        if not self.factor.labels:
            return float(min(size_of_total(weights, families).item(), n))
        size = EVEN_CHANCE * n**2  # a state that is rarer than one in n goes unseen
        for label in self.factor.labels:
            is_in = np.unique(self.states[label])[:, None] == self.states[label]
            size = min(size, size_of_means(is_in[None], weights, families, EVEN_CHANCE).min())
        return size

    def best(self, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Among many labels no combination is drawn twice, so score the candidates exactly."""
        frequent, log_shares = super().best(max(k, _CLIMBS))
        sources = frequent[0], self._local_modes()
        turns = np.concatenate([np.arange(len(source)) for source in sources])
        candidates = np.concatenate(sources)[turns.argsort(kind="stable")]
        candidates = candidates[first_occurrences(candidates)[0]]
        order, affordable = self._plan_scoring()
        top_count = np.exp(log_shares[0, 0]) * self.n_samples
        if not self.rough and affordable < len(candidates) and top_count < RELIABLE_COUNT:
            notice(
                f"No combination of a factor's {len(self.n_states)} variables was drawn "
                f"{RELIABLE_COUNT} times, so the answer may not be the most probable. Raise "
                "n_samples, or query fewer variables.",
                ApproximationWarning,
            )
        if affordable < min(k, len(candidates)):
            return frequent[:, :k], log_shares[:, :k]

        candidates = candidates[:affordable]
        fixed = dict(zip(self.factor.labels, candidates.T, strict=True))
        potentials = [potential.observe(fixed) for potential in self.potentials]
        scores = product(eliminate(potentials, order, log_sum)[1], ())
        # The candidates alone bound the total from below, and reach it in a small factor.
        scores = scores - max(self.total, float(log_sum(scores[:, None])[0]))
        places, _ = largest_first(scores.round(TIE_DECIMALS)[None], k)
        return candidates[places], scores[places]

    def _local_modes(self) -> np.ndarray:
        states = {variable: drawn[:, :_CLIMBS] for variable, drawn in self.states.items()}
        for _ in self.holders:  # each sweep climbs, so it ends far sooner
            before = dict(states)
            self._sweep(states, lambda options: options.argmax(axis=0))
            if all((states[variable] == before[variable]).all() for variable in states):
                break
        return self._labels_of(states)

    def _plan_scoring(self) -> tuple[Sequence[int], int]:
        """How to sum the hidden variables out once the labels are fixed, and for how many rows."""
        hidden = set(self.factor.hidden)
        if hidden and self.rough:
            return (), 0
        scopes = [[v for v in potential.scope if v in hidden] for potential in self.potentials]
        try:
            most = 2 * CHUNK_WORK // RELIABLE_COUNT  # it pays only for several candidates
            order, cells = elimination_order(scopes, self.sizes, [hidden], most)
        except TooLarge:
            return (), 0
        cells += sum(math.prod(self.sizes[v] for v in scope) for scope in scopes)
        return order, 2 * CHUNK_WORK // cells

    def _sweep(self, states: States, pick: Callable[[np.ndarray], np.ndarray]) -> None:
        """Choose each variable again, given all the others."""
        for v, potentials in self.holders.items():
            check_time()
            options = weigh_states(potentials, v, states)
            states[v] = pick(np.broadcast_to(options, (len(options), *states[v].shape)))

    def _labels_of(self, states: States) -> np.ndarray:
        return np.column_stack([states[label][0] for label in self.factor.labels])
