"""A factor that is too large to solve exactly, estimated from samples."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from pgmx._running import notice
from pgmx.algorithms.decision.combinations import first_occurrences
from pgmx.algorithms.decision.top_k import TIE_DECIMALS, largest_first
from pgmx.algorithms.inference.eliminated import Listed
from pgmx.algorithms.inference.elimination import eliminate
from pgmx.algorithms.inference.elimination_order import elimination_order
from pgmx.algorithms.inference.factor_plans import Plan, free_scopes
from pgmx.algorithms.inference.large.particles import (
    GOOD_SURVIVAL,
    Proposal,
    States,
    draw_samples,
    propose,
    sweep,
)
from pgmx.algorithms.inference.potentials import Potential, choose, log_sum, product
from pgmx.algorithms.inference.query_factors import Factor, Network
from pgmx.algorithms.inference.refusals import TooLarge, TooManySamples
from pgmx.exceptions import ApproximationWarning

MAX_SAMPLED_CELLS = 200_000_000  # about 1 GB of states
_GIBBS_SWEEPS = 2  # each parts resampled copies further, and costs as much as drawing them
_CLIMBS = 500  # samples that are improved one variable at a time, in search of the mode
_CLIMBING_SWEEPS = 10  # a bound on the time; climbing stops sooner once nothing moves
# The work of scoring candidates for the mode exactly, which is worth it only for several of them.
_SCORING_CELLS, _FEWEST_SCORED = 1 << 25, 8
_RELIABLE_COUNT = 10  # a share that rests on so few samples is off by a third


def sampling_plan(network: Network, factor: Factor, n_samples: int, seed: int, rough: bool) -> Plan:
    """Every row uses the same random numbers, so its answer does not depend on the others.

    A `rough` plan spends little time on looking for an order of elimination.
    """
    scopes, variables = free_scopes(network, factor), factor.labels + factor.hidden
    cells_per_sample = len(variables) + 4 * max(network.sizes[v] for v in variables)
    if n_samples * cells_per_sample > MAX_SAMPLED_CELLS:
        raise TooManySamples(variables=variables, most=MAX_SAMPLED_CELLS // cells_per_sample)
    solve = partial(
        Sampled,
        factor=factor,
        proposals=propose(network, variables, scopes, rough),
        sizes=network.sizes,
        n_samples=n_samples,
        seed=seed,
        rough=rough,
    )
    work = n_samples * len(variables) * (1 + _GIBBS_SWEEPS)
    return Plan(factor.potentials, solve, rows_at_once=1, work=work)


class Sampled(Listed):
    """A distribution estimated from samples."""

    def __init__(
        self,
        potentials: Sequence[Potential],
        *,
        factor: Factor,
        proposals: Sequence[Proposal],
        sizes: Sequence[int],
        n_samples: int,
        seed: int,
        rough: bool,
    ):
        self.potentials, self.factor, self.all_sizes = potentials, factor, sizes
        self.n_samples, self.rough = n_samples, rough
        order = proposals[0].order
        self.holders = {variable: list[Potential]() for variable in order}
        for potential in potentials:
            for variable in potential.scope:
                self.holders[variable].append(potential)

        # A stream of its own for each factor keeps the factors' errors independent.
        rng = np.random.default_rng([seed, order[0]])
        samples = draw_samples(potentials, proposals, n_samples, rng)
        self.states, self.total, effective_size, independent, ancestors = samples
        if factor.labels:
            if not rough and effective_size < min(_RELIABLE_COUNT, GOOD_SURVIVAL * n_samples):
                notice(
                    f"Fewer than {_RELIABLE_COUNT} samples of a factor agree well with the "
                    "evidence, so the answer may be far off. Raise n_samples.",
                    ApproximationWarning,
                )
            for _ in range(0 if independent else _GIBBS_SWEEPS):
                sweep(
                    self.states, self.holders, lambda logs: choose(logs, rng.random(logs.shape[1:]))
                )
            equal_shares = np.full((1, n_samples), 1 / n_samples)
            label_sizes = np.take(sizes, factor.labels)
            super().__init__(
                **vars(Listed.merging(self._labels_of(self.states), equal_shares, label_sizes))
            )
        self.error = self._standard_error(ancestors)

    def log_total(self) -> np.ndarray:
        return np.array([self.total])

    def _standard_error(self, ancestors: np.ndarray) -> float:
        """The largest among the labels' marginals or, without labels, that of the log-total.

        Samples with one ancestor err together, so each family counts as a single observation
        (Chan and Lai 2013).
        """
        shares = np.bincount(ancestors) / self.n_samples
        concentration = float(shares @ shares)
        if concentration > 1 / _RELIABLE_COUNT:  # too few families to measure their spread
            return math.sqrt(concentration) / 2 if self.factor.labels else math.inf
        if not self.factor.labels:
            return math.sqrt(concentration)
        variance = 1 / self.n_samples**2
        for label in self.factor.labels:
            (drawn,) = self.states[label]
            for state in np.unique(drawn):
                residuals = (drawn == state) - np.mean(drawn == state)
                sums = np.bincount(ancestors, residuals) / self.n_samples
                variance = max(variance, float(sums @ sums) / (1 - concentration))
        return math.sqrt(variance)

    def best(self, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Among many labels no combination is drawn twice, so score the candidates exactly."""
        frequent, log_shares = super().best(max(k, _CLIMBS))
        sources = frequent[0], self._local_modes()
        turns = np.concatenate([np.arange(len(source)) for source in sources])
        candidates = np.concatenate(sources)[turns.argsort(kind="stable")]
        candidates = candidates[first_occurrences(candidates)[0]]
        order, affordable = self._plan_scoring()
        top_count = np.exp(log_shares[0, 0]) * self.n_samples
        if not self.rough and affordable < len(candidates) and top_count < _RELIABLE_COUNT:
            notice(
                f"No combination of a factor's {len(self.n_states)} variables was drawn "
                f"{_RELIABLE_COUNT} times, so the answer may not be the most probable. Raise "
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
        for _ in range(_CLIMBING_SWEEPS):
            before = dict(states)
            sweep(states, self.holders, lambda options: options.argmax(axis=0))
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
            order, cells = elimination_order(
                scopes, self.all_sizes, [hidden], _SCORING_CELLS // _FEWEST_SCORED
            )
        except TooLarge:
            return (), 0
        cells += sum(math.prod(self.all_sizes[v] for v in scope) for scope in scopes)
        return order, _SCORING_CELLS // cells

    def _labels_of(self, states: States) -> np.ndarray:
        return np.column_stack([states[label][0] for label in self.factor.labels])
