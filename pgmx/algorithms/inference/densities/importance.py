"""Adaptive importance sampling of any problems.

Each round draws from the `proposals`. Those of the problems that are not yet precise enough are
refitted, and draw twice as many points. A problem whose first round shows a narrow peak for each
state or part of some variables is stratified by those: one proposal would miss the smaller peaks.
"""

from dataclasses import replace
from itertools import count

import numpy as np

from pgmx._memory import BLOCK_CELLS, blocks
from pgmx.algorithms.inference.deadlines import check_time
from pgmx.algorithms.inference.densities.points import Points, Solutions
from pgmx.algorithms.inference.densities.problems import Problems
from pgmx.algorithms.inference.densities.proposals import N_REPLICATES, Proposals, Sample
from pgmx.algorithms.inference.densities.strata import Strata
from pgmx.algorithms.inference.samples import EVEN_CHANCE, THIN_SIZE, size_of_means, size_of_total
from pgmx.algorithms.log_weights import normalised
from pgmx.algorithms.protocols import Floats

# Of the first round. Fewer are quicker, but fit the next proposal worse.
_FEWEST_POINTS = 64
# The most points for each effective one that is wanted. A sample that is then too thin to tell its
# own error gets as many times more again, within the memory budget.
_MOST_POINTS_A_SAMPLE = 16
_MOST_STRATA = 64  # each costs a whole sample. With more peaks, the answer's error is unknown


def sample(
    problems: Problems, is_asked: np.ndarray, wanted: np.ndarray, is_smooth: bool, seed: int
) -> Solutions:
    """To each one's `wanted` effective size. `is_smooth` says that only means or totals matter."""
    proposals = Proposals(_fold_in_children(problems), is_smooth, seed)
    most = _MOST_POINTS_A_SAMPLE * wanted.clip(min=_FEWEST_POINTS)
    room = BLOCK_CELLS / problems.hidden.sum(axis=1)
    # A sample without evidence needs no second round. Any other starts with a smaller pilot, which
    # has a point for each entry of the covariance that is fitted to it.
    pilot = np.maximum(wanted / 4, proposals.n_fitted**2).clip(max=most / 4)
    first = np.where(problems.informed.any(axis=1), pilot, wanted / 2)
    counts = 1 << np.ceil(np.log2(np.minimum(first, room).clip(min=_FEWEST_POINTS))).astype(int)
    # Like problems stand together, so that their batches waste few slots.
    left = np.lexsort((*problems.hidden.T, proposals.n_fitted))
    is_stratified = np.zeros(len(problems), bool)
    for n_rounds in count():
        for n_points in np.unique(counts[left]).tolist():
            for batch in problems.batches(n_points << n_rounds, left[counts[left] == n_points]):
                check_time()
                drawn = proposals.draw(batch, n_points << n_rounds, is_first=not n_rounds)
                size = _effective_size(drawn, is_asked) if is_smooth else drawn.plain_size
                is_thin = (size > 0) & (size < THIN_SIZE)
                limit = most[batch] * np.where(is_thin, _MOST_POINTS_A_SAMPLE, 1)
                goes_on = size < wanted[batch]
                goes_on &= n_points << n_rounds < np.minimum(limit, room[batch])
                # A sample that had no guides yet tells nothing of how they will do.
                is_guided = (proposals.guides.children[batch] >= 0).any(axis=1) & (not n_rounds)
                n_peaks = problems.count_combinations(proposals.guides.to_stratify[batch])
                is_stratified[batch] = (n_peaks > 1) & (n_peaks <= _MOST_STRATA)
                size = np.where(n_peaks > _MOST_STRATA, size.clip(max=1), size)
                goes_on &= ~is_stratified[batch]
                proposals.refit(batch, drawn, goes_on & ~is_guided)
                counts[batch[~goes_on]] = 0
                if (done := ~goes_on & ~is_stratified[batch]).any():
                    found = drawn.values[done], drawn.log_weights[done], size[done]
                    yield batch[done], Points(problems.take(batch[done]), *found)
        if not len(left := left[counts[left] > 0]):
            break
    stratified = np.flatnonzero(is_stratified)
    for block in blocks(len(stratified), wanted.max() * problems.hidden.sum(axis=1).max()):
        which = stratified[block]
        listed = proposals.guides.to_stratify[which]
        strata = Strata.of(proposals.problems.take(which), listed=listed)
        for owner, points in _sample_strata(strata, is_asked, wanted[which], seed):
            yield which[owner], points


def _sample_strata(
    strata: Strata, is_asked: np.ndarray, wanted: np.ndarray, seed: int
) -> Solutions:
    """Each problem's points, which are those of all its strata together."""
    values, log_weights, sizes = {}, {}, np.zeros(len(strata.owners))
    # The strata's totals matter as well as their means, and the plain effective size covers both.
    for which, points in sample(strata.problems, is_asked, wanted[strata.owners], False, seed):
        sizes[which] = points.size
        for stratum, drawn, logs in zip(which, points.values, points.log_weights, strict=True):
            variables = strata.whole.hidden[strata.owners[stratum]]
            is_drawn = strata.problems.hidden[stratum, variables]
            values[stratum] = strata.problems.values[stratum, variables, None].repeat(len(logs), 1)
            values[stratum][is_drawn] = drawn[: is_drawn.sum()]
            log_weights[stratum] = logs + strata.log_weights[stratum]
    for owner in np.arange(len(strata.whole))[:, None]:
        own = np.flatnonzero(strata.owners == owner)
        shares = normalised(np.array([np.logaddexp.reduce(log_weights[s]) for s in own]))
        size = shares.sum() / (shares**2 / sizes[own].clip(min=1)).sum().clip(min=1e-300)
        joined = (np.hstack([arrays[s] for s in own])[None] for arrays in (values, log_weights))
        yield owner, Points(strata.whole.take(owner), next(joined), next(joined), np.array([size]))


def _effective_size(drawn: Sample, is_asked: np.ndarray) -> Floats:
    """For the worst mean of a variable that is asked for or, if none is, for the total.

    What the replicates show beyond the plain size is capped, as they may agree by chance.
    """
    members, weights = drawn.problems.members, drawn.weights
    replicates = np.tile(np.eye(N_REPLICATES), (weights.shape[1] // N_REPLICATES, 1))
    if is_asked.any():
        values = np.nan_to_num(drawn.values) if np.isnan(drawn.values.sum()) else drawn.values
        rounding = (1e-9 * values[..., 0]) ** 2  # against which a constant is measured
        floors = np.where(drawn.problems.sizes[members] > 0, EVEN_CHANCE, rounding)
        sizes = size_of_means(values, weights, replicates, floors)
        size = sizes.min(axis=1, where=is_asked[members], initial=np.inf)
    else:
        size = size_of_total(weights, replicates)
    return size.clip(drawn.plain_size, N_REPLICATES * drawn.plain_size)


def _fold_in_children(problems: Problems) -> Problems:
    """An observed child whose only hidden parent has states becomes a likelihood of those.

    So a rare state is drawn at once where the child gives it away.
    """
    counted, limits = problems.counted.copy(), dict(problems.limits)
    for child, which in problems.each(problems.counted):
        parents = list(problems.models[child].parents)
        which = which[problems.hidden[which][:, parents].sum(axis=1) == 1]
        for v in parents:
            if not ((size := problems.sizes[v]) and len(own := which[problems.hidden[which, v]])):
                continue
            states = np.broadcast_to(np.arange(size), (*problems.members.shape, size))
            limits[v] = limits.get(v, 0) + np.zeros((len(problems), size))
            for batch in problems.batches(size, own):
                seen = problems.typed(child, problems.values[batch, child, None])
                limits[v][batch] += problems.given(child, batch, states).log_density(seen)
            counted[own, child] = False
    return replace(problems, counted=counted, limits=limits)
