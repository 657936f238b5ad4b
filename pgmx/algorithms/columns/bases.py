"""A parent's transforms as tables over its knots or states, which a fitted model can keep."""

from collections.abc import Mapping, Sequence

import numpy as np

from pgmx.algorithms.columns.marginals import Marginal
from pgmx.algorithms.columns.transforms import CURVE_WAVES, Transforms
from pgmx.algorithms.local_models.predictors import Basis
from pgmx.algorithms.protocols import Floats

MOST_DENSE = 40
"""Up to this, states are one-hot columns, which can interact but cost their number squared."""
# The quickest cosine of a curve's detail, and along each side of a surface.
_DETAIL_WAVES, _SURFACE_WAVES = 18, 4

Bases = Mapping[str, Basis]


def state_bases(parent: int, weights: Floats, ordered: bool) -> Bases:
    """From the weight of each state. A constant has none, and very many states are pooled."""
    if len(seen := np.flatnonzero(weights)) < 2:
        return {}
    shares, bases = weights / weights.sum(), {}
    if len(weights) <= MOST_DENSE:
        indicators = (seen[:, None] == np.arange(len(weights))) - shares[seen, None]
        bases["states"] = indicators[1:] if len(seen) == 2 else indicators
    if ordered and len(seen) > 2:
        places = np.arange(len(weights), dtype=float)
        own = Transforms(Marginal(places, weights), places)
        bases["trend"], bases["curve"] = own.line, own.cosines(1, CURVE_WAVES)
        bases["surface"] = own.cosines(1, _SURFACE_WAVES)
    return {name: Basis(parent, values) for name, values in bases.items()}


def number_bases(parent: int, marginal: Marginal, knots: Floats, masses: Floats) -> Bases:
    """All but the line are level past the data. Only a skewed number has a "slope"."""
    if len(knots) < 2:
        return {}
    own = Transforms(marginal, knots.clip(*marginal.span))
    functions = {"trend": own.trend, "square": own.square(own.trend), "rank": own.rank}
    functions["jump"] = own.jumps(masses)
    functions["curve"] = own.cosines(1, CURVE_WAVES)
    functions["detail"] = own.cosines(CURVE_WAVES + 1, _DETAIL_WAVES)
    functions["surface"] = own.cosines(1, _SURFACE_WAVES) if len(functions["curve"]) else own.trend
    others = {"log": own.log, "scores": own.scores}
    if own.trend is not own.line:
        others |= {"slope": own.line, "root": own.root}
    functions |= {name: values for name, values in others.items() if values is not own.trend}
    bases = {name: Basis(parent, values) for name, values in functions.items() if len(values)}
    return {"line": Basis(parent, own.line, marginal.moments()), **bases}


def skewed(parents: Sequence[Bases]) -> list[Bases]:
    """Their main term is their trend, and their line is optional."""
    return [own for own in parents if "slope" in own]
