"""A straight line with normal noise: the one family of a linear Gaussian network.

`structure_score.gaussian` scores it for all children at once, from their covariances.
"""

import math
from collections.abc import Mapping

import numpy as np

from pgmx.algorithms.columns.variables import Variable
from pgmx.algorithms.families.base import Family, Proposal, Rows
from pgmx.algorithms.local_models.distributions import LocalModel
from pgmx.algorithms.local_models.predictors import Predictor
from pgmx.algorithms.local_models.regressions import NORMAL_NOISE, Regression, Support, Warp
from pgmx.algorithms.protocols import Floats
from pgmx.algorithms.regression.fit.location_scale import LEAST_SPREAD

_IDENTITY = Warp("linear", NORMAL_NOISE.x, NORMAL_NOISE.y)


class Linear(Family):
    """For standardized columns: in very different units they would look collinear."""

    statistics = "moments"

    def suits(self, child: Variable) -> bool:
        return child.is_number

    def choose(self, rows: Rows) -> Proposal:
        return Proposal(None, math.inf)

    def fit(self, rows: Rows, form: None) -> LocalModel:
        family = np.array([rows.values, *rows.parent_values])
        shares = rows.weights / rows.weights.sum()
        means = family @ shares
        centred = (family.T - means) * np.sqrt(shares)[:, None]
        slopes = np.linalg.lstsq(centred[:, 1:], centred[:, 0])[0]
        spread = max(float(np.linalg.norm(centred[:, 0] - centred[:, 1:] @ slopes)), LEAST_SPREAD)
        by_parent = dict(zip(rows.indices, slopes, strict=True))
        regression = straight(means[0] - means[1:] @ slopes, by_parent, spread)
        return LocalModel(rows.indices, None, (regression,), _IDENTITY.x)


def straight(intercept: float, slopes: Mapping[int, float], spread: float) -> Regression:
    by_parent = {parent: np.array([slope], float) for parent, slope in slopes.items()}
    location = Predictor(np.array([intercept], float), by_parent, ())
    log_spread, support = Predictor(np.log([spread]), {}, ()), Support()
    return Regression(_IDENTITY, location, log_spread, NORMAL_NOISE, support)


def line_of(model: LocalModel) -> tuple[float, Floats, float]:
    """The intercept, each parent's slope and the spread."""
    [(_, location, log_spread, *_)] = model.regressions
    slopes = np.array([location.slopes[parent][0] for parent in model.parents])
    return location.intercept[0], slopes, np.exp(log_spread.intercept[0])
