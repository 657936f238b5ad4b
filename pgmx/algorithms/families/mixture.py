"""A mixture of normal regressions, whose weights depend on the parents (Jacobs et al. 1991).

It holds what one regression cannot: several modes, or a rare large value that a parent makes more
likely. Each part has a multiple of the best single regression, and a few terms of its own. Parts
are split one at a time, and refitted by EM, for as long as the evidence grows.
"""

import math
from typing import NamedTuple

import numpy as np

from pgmx.algorithms.columns.scales import with_heavy_tails
from pgmx.algorithms.columns.variables import Variable
from pgmx.algorithms.families.base import Family, Proposal, Rows
from pgmx.algorithms.families.normal import best_regression, continued
from pgmx.algorithms.families.scaling import start
from pgmx.algorithms.local_models.distributions import LocalModel, Logit
from pgmx.algorithms.local_models.predictors import Predictor, Term, as_predictor
from pgmx.algorithms.local_models.regressions import NORMAL_NOISE, Conditional, Regression
from pgmx.algorithms.protocols import Floats
from pgmx.algorithms.regression.fit.experts import FEWEST_ROWS, Experts, Parts
from pgmx.algorithms.regression.fit.location_scale import LocationScale
from pgmx.algorithms.regression.fit.selection import INTERCEPT, Form
from pgmx.algorithms.regression.fit.terms import main_terms, single_terms

# Each part slows inference as much as a regression does.
_MOST_PARTS = 8
# Nats a row that the shape of the noise, and then each part, must gain for one more to be tried.
_WORTHWHILE = 0.02
# Of a part's own terms: with more columns, EM is too slow, and the curves are left out.
_MOST_COLUMNS = 20


class MixtureForm(NamedTuple):
    base: Regression
    terms: tuple[Term, ...]
    parts: Parts


class Mixture(Family):
    def suits(self, child: Variable) -> bool:
        return child.support is not None and not len(child.masses)

    def draft(self, rows: Rows) -> None:
        return None

    def choose(self, rows: Rows) -> Proposal | None:
        (form, rival), fit = rows.once(best_regression)
        likelihood, is_ranked = fit.noise()[1], form.scale.name == "normal scores"
        gain = likelihood - rows.weights @ fit.given(NORMAL_NOISE).log_density(rows.values)
        is_normal = gain < _WORTHWHILE * fit.n_rows and not is_ranked
        if is_normal or form.scale.anchor or fit.n_rows < 4 * FEWEST_ROWS:
            return None
        price = likelihood - rival  # of the scale and the terms, which the mixture pays too
        if is_ranked:  # that scale would close the gaps between the modes
            is_amount = rows.marginal.logs is not None and rows.marginal.is_skewed()
            fit = start(rows, form.scale._replace(name="log" if is_amount else "linear"))
            fit.run(form.location, form.spread, rows.design)
            price = 2 * fit.n_parameters
        base = fit.regression(form.location, form.spread, rows.doubt)
        terms = main_terms(rows.bases) + single_terms(rows.bases, ["jump"])
        curves = single_terms(rows.bases, ["square", "curve"])
        terms += curves if sum(term.size for term in terms + curves) <= _MOST_COLUMNS else []

        experts, goal = _experts(rows, base, terms), rival + price
        best = parts = experts.first()
        while len(parts.gates) < _MOST_PARTS:
            before, parts = parts, experts.split(parts)
            best = parts if parts.evidence > best.evidence else best
            # Far modes gain little until most are apart, so the parts left share the shortfall.
            needed = (goal - parts.evidence) / (_MOST_PARTS - len(before.gates))
            if not parts.evidence - before.evidence > max(needed, _WORTHWHILE * fit.n_rows):
                break
        if len(best.gates) < 2:
            return None
        # EM takes a rounded value for a point, and the rival is judged on its interval.
        pairs = zip(experts.locations(best), experts.log_spreads(best.spreads), strict=True)
        logs = [Conditional(base, *pair).log_density(rows.values) for pair in pairs]
        evidence = experts.likelihood(best, np.array(logs))[1] - best.price - price
        return Proposal(MixtureForm(base, tuple(terms), best), evidence)

    def fit(self, rows: Rows, form: MixtureForm) -> LocalModel:
        base, terms, parts = form
        experts = _experts(rows, base, list(terms))
        parts = experts.step(experts.step(experts.expected(parts)))
        of_locations, of_spreads, of_gates = (rows.doubt * own for own in parts.covariances)

        def predictor(coefficients: Floats, covariances: Floats) -> Predictor:
            """The base's multiple is taken as known: the other terms hold the uncertainty."""
            precisions = np.linalg.inv(covariances)[:, 1:, 1:]
            own = as_predictor([INTERCEPT, *terms], coefficients[:, 1:], np.linalg.inv(precisions))
            return base.location.times(coefficients[:, 0]).plus(own)

        noise, regressions = with_heavy_tails(NORMAL_NOISE, rows.weights.sum()), []
        multiples = parts.locations + np.eye(1, parts.locations.shape[1])
        for part, (slope, shift) in enumerate(parts.spreads):
            level = np.array([[shift - slope * experts.centre]])
            own = as_predictor([INTERCEPT], level, of_spreads[[part], 1:, 1:])
            regression = base._replace(
                location=predictor(multiples[[part]], of_locations[[part]]),
                log_spread=base.log_spread.times(np.array([1 + slope])).plus(own),
                noise=noise,
            )
            regressions.append(continued(regression, rows, math.exp(experts.centre + shift)))
        gates = parts.gates
        if len(gates) == 2:
            gates, of_gates = np.diff(gates, axis=0), 2 * of_gates.sum(axis=0, keepdims=True)
        choice, child = Logit(predictor(gates, of_gates)), rows.child
        return LocalModel(rows.indices, choice, tuple(regressions), child.knots, child.masses)


def _experts(rows: Rows, base: Regression, terms: list[Term]) -> Experts:
    shell = Conditional(base, np.zeros(1), np.zeros(1))
    fit = LocationScale(shell, rows.values, rows.weights, rows.marginal, {})
    fit.location += base.location(rows.columns, 1)[0]
    fit.log_spread += base.log_spread(rows.columns, 1)[0]
    own = Form((), ()).plus([INTERCEPT, *terms], 1)
    return Experts(fit, rows.design(own), [term.size for term in own.terms])
