"""Adaptive importance sampling of any problems.

Each round draws from the `proposals`, and refits those of the problems that are not yet precise
enough. What stays too thin goes to `tempering`.
"""

from dataclasses import replace

import numpy as np

from pgmx.algorithms.inference.deadlines import check_time
from pgmx.algorithms.mixed_inference.paths import power_of_two, replicated_size
from pgmx.algorithms.mixed_inference.points import THIN_SIZE, Points, Solutions
from pgmx.algorithms.mixed_inference.problems import Problems
from pgmx.algorithms.mixed_inference.proposals import Proposals, Sample
from pgmx.algorithms.mixed_inference.tempering import temper
from pgmx.algorithms.protocols import Floats

# The first round: fewer points are quicker, but fit the next proposal worse.
_FEWEST_POINTS, _PILOT_POINTS, _POINTS_A_DRAW = 64, 256, 16
# The limits on one problem's work and memory. Its sample is then left smaller, and says so.
_MOST_POINTS_A_SAMPLE, _MOST_CELLS, _MOST_ROUNDS = 16, 1 << 23, 8
# Even points give a mean at most this many times the precision that their weights tell. With more,
# a few replicates that agree by chance would end the sampling.
_MOST_GAIN = 8
_POINTS_A_PEAK = 4  # for each of its widths in the prior, so that none is missed
# With a smaller effective share of its points, a proposal is refitted before many more are drawn.
_GOOD_SHARE = 0.2


def sample(
    problems: Problems, is_asked: np.ndarray, n_samples: int, is_smooth: bool, seed: int
) -> Solutions:
    """`is_smooth` says that only means, probabilities or totals are wanted of the samples."""
    proposals = Proposals(_with_lone_children(problems), is_smooth, seed)
    n_fitted, n_informed = proposals.draws.n_fitted, proposals.draws.n_informed
    pilot = min(n_samples / 4, _PILOT_POINTS)
    # Tempering takes many times as long, so it is left for samples well short of their size.
    enough = min(max(pilot / 2, THIN_SIZE), n_samples)
    most = _MOST_POINTS_A_SAMPLE * max(n_samples, _FEWEST_POINTS)
    limits = power_of_two(np.minimum(most, _MOST_CELLS / problems.hidden.sum(axis=1)))
    first = np.where(n_informed > 0, np.maximum(_POINTS_A_DRAW * n_fitted, pilot), n_samples / 2)
    counts = power_of_two(first).clip(_FEWEST_POINTS, limits)  # of each one's next round, or 0
    is_thin = np.zeros(len(problems), bool)
    # Like problems stand together, so that their batches waste few slots.
    order = np.lexsort((*problems.hidden.T, n_fitted))
    for n_rounds in range(1, _MOST_ROUNDS + 1):
        for n_points, batch in problems.by_count(counts, order):
            check_time()
            drawn = proposals.draw(batch, n_points, is_first=n_rounds == 1)
            size = _effective_size(drawn, is_asked, n_samples) if is_smooth else drawn.plain_size
            may_miss = n_points < _POINTS_A_PEAK * proposals.guides.unserved[batch]
            goes_on = ((size < n_samples) | may_miss) & (n_points < limits[batch])
            goes_on &= n_rounds < _MOST_ROUNDS
            # A sample that had no guides yet tells nothing of how they will do.
            is_led = (n_rounds == 1) & (proposals.guides.children[batch] >= 0).any(axis=1)
            proposals.refit(batch, drawn, goes_on & ~is_led)

            is_settled = drawn.plain_size > _GOOD_SHARE * n_points
            # The precision of a mean grows at best as the square of the number of even points.
            growth = ((n_samples / size.clip(min=1)) ** (is_settled / (1 + is_smooth))).clip(min=2)
            grown = np.minimum(power_of_two(growth * n_points), limits[batch])
            counts[batch] = np.where(is_led, n_points, grown * goes_on)
            is_over = counts[batch] == 0
            # No particle could start from a sample without any weight.
            is_thin[batch] = is_over & (size > 0) & (size < enough)
            if (done := is_over & ~is_thin[batch]).any():
                found = drawn.values[done], drawn.log_weights[done], size[done]
                yield batch[done], Points(problems.take(batch[done]), *found)
    yield from temper(proposals.problems, limits * is_thin, is_asked, enough, seed)


def _effective_size(drawn: Sample, is_asked: np.ndarray, n_samples: int) -> Floats:
    """Even points are worth more than their weights tell, as their replicates show."""
    plain = drawn.plain_size
    if not (is_near := plain * _MOST_GAIN >= n_samples).any():
        return plain
    measured = replicated_size(drawn.problems, is_asked, drawn.values, drawn.weights)
    return np.where(is_near, measured.clip(plain, _MOST_GAIN * plain), plain)


def _with_lone_children(problems: Problems) -> Problems:
    """A child whose only hidden parent has states becomes a limit on those.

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
