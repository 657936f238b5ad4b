"""The one E-step, which searching and fitting both call."""

from collections.abc import Collection
from contextlib import suppress

import numpy as np

from pgmx.algorithms.families.base import Family
from pgmx.algorithms.gaps.chains import Chains
from pgmx.algorithms.gaps.counts import ExpectedCounts
from pgmx.algorithms.gaps.moments import ExpectedMoments
from pgmx.algorithms.gaps.rows import Filling, Gaps
from pgmx.algorithms.inference.refusals import TooLarge


def fill_gaps(
    gaps: Gaps, families: Collection[Family], rng: np.random.Generator, for_search: bool = False
) -> Filling:
    """Expectations if these families need no more and they are within reach, and else draws.

    A search scores other families than the graph's, so it needs whole rows: one draw of each.
    """
    if for_search:
        return Chains(gaps, np.ones(gaps.table.n_rows, int), rng)
    statistics = {family.statistics for family in families}
    if statistics == {"moments"}:
        return ExpectedMoments(gaps)
    if statistics == {"counts"} and not gaps.table.numbers:
        with suppress(TooLarge):
            return ExpectedCounts(gaps)
    return Chains.for_fitting(gaps, rng)
