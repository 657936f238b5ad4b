"""Hand a network's posterior to the deciders that classifiers use.

Under rules, a decider finds the mode among each factor's listed combinations. A network's factor
may be too large to list whole, so that mode is proven only if nothing unlisted could beat it.
Where something could, the rules become part of the network, whose plain mode is then the answer.
"""

from collections.abc import Callable, Sequence
from typing import Any

import networkx as nx
import numpy as np

from pgmx._memory import blocks
from pgmx._running import progress_bar
from pgmx.algorithms.decision.decider import Decided, Decider
from pgmx.algorithms.decision.distributions import Listing
from pgmx.algorithms.decision.f_measure import expected_gains
from pgmx.algorithms.decision.rules import Modes, Task
from pgmx.algorithms.decision.top_k import log
from pgmx.algorithms.inference.network import Network
from pgmx.algorithms.inference.planner import Planner
from pgmx.algorithms.inference.posterior import N_LISTED, Posterior
from pgmx.algorithms.inference.potentials import Potential
from pgmx.algorithms.inference.refusals import Impossible, TooLarge


def decide_in_blocks(
    posterior: Posterior, decide: Callable[[Any], Decided], cells_per_row: int
) -> Decided:
    """`is_exact` tells of the decision alone: the posterior keeps its own errors."""
    found = []
    parts = list(blocks(len(posterior.evidence), cells_per_row))
    with progress_bar(len(parts), "Deciding", posterior.show_progress and len(parts) > 1) as bar:
        for rows in parts:
            with posterior.rows(rows) as part:
                found.append(decide(part))
            bar.update()
    codes = np.vstack([np.zeros((0, len(posterior.query)), np.int16), *(f.codes for f in found)])
    return Decided(codes, all(f.is_exact for f in found))


def best_combination(posterior: Posterior, decider: Decider) -> Decided:
    """The most probable states among those that obey the decider's constraints, if any."""
    codes = posterior.mode()
    if decider.constraints is None:
        return Decided(codes, True)
    breaking = np.flatnonzero(~decider.constraints.admit(codes == decider.positive))
    unproven = []
    for block in blocks(len(breaking), N_LISTED * len(posterior.query)):
        with posterior.rows(rows := breaking[block]) as part:
            codes[rows] = decider.mode(part).codes
            unproven += rows[~_is_proven(part, codes[rows])].tolist()
    if not unproven or posterior.errors[unproven].any():
        return Decided(codes, not unproven)

    ruled, is_exact = _with_rules(posterior, decider), True
    for row in unproven:
        try:
            one = ruled.given(posterior.evidence.take(np.array([row])))
            codes[row] = one.decide(Modes(1, Task.MODES))[0][0, 0, : len(posterior.query)]
        except Impossible:  # no set that obeys is possible, so the decider's choice stands
            continue
        except TooLarge:
            is_exact = False
    return Decided(codes, is_exact)


def expected_f(
    posterior: Posterior, codes: np.ndarray, positive: np.ndarray, beta: float
) -> np.ndarray:
    """The expected F-measure of each row's states."""
    found, is_chosen = np.zeros(len(codes)), codes == positive
    for block in blocks(len(codes), len(positive) ** 2):
        with posterior.rows(block) as part:
            counts = part.counts(positive)
        sizes = is_chosen[block].sum(axis=1)
        rows = np.arange(len(sizes))
        gains, p_empty = expected_gains([counts], rows, beta, max(sizes.max(), 1))
        of_chosen = gains[rows, sizes - 1].sum(axis=1, where=is_chosen[block])
        found[block] = np.where(sizes > 0, of_chosen, p_empty)
    return found


def _is_proven(posterior: Posterior, codes: np.ndarray) -> np.ndarray:
    """Whether the choice loses less than any factor would by leaving its listing."""
    lost, least_unlisted = np.zeros(len(codes)), np.full(len(codes), np.inf)
    for labels, factor in zip(posterior.partition, posterior.factors, strict=True):
        listing: Listing | None = factor.listed
        if listing is None:  # the decider found every row's among the best of all
            return np.ones(len(codes), bool)
        losses = listing.scores[:, :1] - listing.scores
        is_chosen = (listing.combinations == codes[:, None, labels]).all(axis=2)
        lost += losses.min(axis=1, where=is_chosen, initial=np.inf)
        if losses.shape[1] < factor.n_outcomes:
            least_unlisted = np.minimum(least_unlisted, losses[:, -1])
    return lost <= least_unlisted


def _with_rules(posterior: Posterior, decider: Decider) -> Posterior:
    """Its query goes on with the running counts that the rules need."""
    assert decider.constraints is not None
    network, query = posterior.planner.network, posterior.query
    graph = nx.empty_graph(query)
    for potential in network.potentials:
        nx.add_star(graph, potential.scope)
    # Counting along the network keeps the tables small.
    turn = {variable: place for place, variable in enumerate(nx.dfs_preorder_nodes(graph))}
    for rule, bound in zip(decider.constraints.matrix, decider.constraints.bounds, strict=True):
        counted = {
            query[j]: (np.arange(decider.n_states[j]) == decider.positive[j]) == (sign > 0)
            for j, sign in zip(rule.indices, rule.data, strict=True)
        }
        ordered = sorted(counted.items(), key=lambda pair: turn[pair[0]])
        network = _with_at_most(network, ordered, int(bound + (rule.data < 0).sum()))
    counts = range(len(posterior.planner.network.sizes), len(network.sizes))
    return posterior.planned(network=network, stand_in=Planner.exact).of([*query, *counts])


def _with_at_most(
    network: Network, counted: Sequence[tuple[int, np.ndarray]], most: int
) -> Network:
    """Rule out more than `most` of the variables being in the states that are counted."""
    if most >= len(counted):
        return network
    previous, before = -1, np.zeros(1, int)  # a running count, and the values that it may have
    for step, (variable, is_counted) in enumerate(counted, start=1):
        # Counts so low that the rest cannot pass the limit are all alike.
        after = np.arange(max(0, most - (len(counted) - step)), min(step, most) + 1)
        allowed = after[:, None, None] == np.maximum(before[:, None] + is_counted, after[0])
        scope = len(network.sizes), previous, variable
        tied = tuple(v for v, size in zip(scope, allowed.shape, strict=True) if size > 1)
        if len(after) > 1:
            network = network.with_variable(len(after))
        network = network.with_likelihoods(
            [Potential(tied, log(1.0 * allowed.squeeze())[..., None])]
        )
        previous, before = scope[0], after
    return network
