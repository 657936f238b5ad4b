"""What was fitted at each node of a mixed network, in words."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pgmx.algorithms.local_models.distributions import LocalModel, Logit, Nested, ProbabilityTable
from pgmx.algorithms.local_models.predictors import Predictor
from pgmx.algorithms.local_models.regressions import Regression
from pgmx.data.fields import Field


def describe(
    variable: int, models: Sequence[LocalModel], fields: Sequence[Field]
) -> dict[str, Any]:
    model = models[variable]
    choice = _choice(model.choice, models, fields)
    row: dict[str, Any] = {
        "parents": [fields[parent].name for parent in model.parents],
        "model": _kind(model) or choice.split()[0],
        "point_masses": model.masses.tolist(),
        "probabilities": choice,
    }
    parts = [_regression(own, models, fields) for own in model.regressions]
    for place, heading in enumerate(("scale", "location", "spread", "noise")):
        row[heading] = "; ".join(dict.fromkeys(part[place] for part in parts))
    return row


def _kind(model: LocalModel) -> str:
    if model.is_exact:
        return "exact sum"
    if len(model.regressions) != 1:
        return f"mixture of {len(model.regressions)} regressions" if model.regressions else ""
    return "whole-number regression" if model.step and model.step % 1 == 0 else "regression"


def _choice(choice: Any, models: Sequence[LocalModel], fields: Sequence[Field]) -> str:
    if isinstance(choice, Nested):
        return ", then ".join(_choice(own, models, fields) for own in choice)
    if isinstance(choice, Logit):
        return f"logit of {_formula(_with_lines(choice.predictor, models, fields), fields)}"
    if isinstance(choice, ProbabilityTable):
        given = ", ".join(str(fields[parent].name) for parent in choice.parents)
        return f"table given {given}" if given else "table"
    return ""


def _regression(
    regression: Regression, models: Sequence[LocalModel], fields: Sequence[Field]
) -> tuple[str, str, str, str]:
    scale, location, log_spread, noise, _, anchor, *_ = regression
    location, name = _with_lines(location, models, fields), scale.name
    if name == "linear":  # in the variable's own units
        unit = np.ptp(scale.x) / np.ptp(scale.y)
        origin = Predictor(scale.x[:1] - unit * scale.y[:1], {}, ())
        location = location.times(np.array([unit])).plus(origin)
    if anchor:
        kind = "ratio to" if anchor.is_ratio else "difference from"
        name += f", of the {kind} {fields[anchor.parent].name}"
    if regression.is_exact:
        return name, _formula(location, fields), "none", "none"
    spread = _formula(log_spread, fields, with_intercept=False) or "constant"
    return name, _formula(location, fields), spread, noise.name


def _with_lines(
    predictor: Predictor, models: Sequence[LocalModel], fields: Sequence[Field]
) -> Predictor:
    """A curve that is straight wherever there was data reads better as a slope."""
    intercept, slopes, lookups = predictor.intercept, dict(predictor.slopes), []
    for lookup in predictor.lookups:
        [parent, *others], values, _ = lookup
        if not others and (knots := models[parent].knots) is not None:
            inside = knots == knots.clip(*fields[parent].span)
            knots, values = knots[inside], values[:, inside]
            steps = np.diff(values) / np.diff(knots)
            if np.allclose(steps, steps[:, :1], rtol=1e-4, atol=0):
                slopes[parent] = slopes.get(parent, 0) + steps[:, 0]
                intercept = intercept + values[:, 0] - steps[:, 0] * knots[0]
                continue
        lookups.append(lookup)
    return Predictor(intercept, slopes, tuple(lookups), predictor.expansions)


def _formula(predictor: Predictor, fields: Sequence[Field], with_intercept: bool = True) -> str:
    """With coefficients where there is one output. A lookup is shown as a function."""
    is_single = len(predictor.intercept) == 1
    intercept = f"{predictor.intercept[0]:.4g}" if is_single else "intercepts"
    parts = [intercept] if with_intercept else []
    for parent, slope in predictor.slopes.items():
        name = fields[parent].name
        parts.append(f"{slope[0]:.4g} * {name}" if is_single else str(name))
    for parents, *_ in predictor.lookups:
        kind = "effect" if fields[parents[0]].states else "curve"
        names = ", ".join(str(fields[parent].name) for parent in parents)
        parts.append(f"{'interaction' if len(parents) > 1 else kind}({names})")
    for term, coefficients in predictor.expansions:
        names = ", ".join(str(fields[parent].name) for parent in sorted(term.parents))
        if term.bases[0].log_floor:
            parts.append(f"{coefficients[0, 0]:.4g} * log({names})")
            continue
        parts.append(f"{'wave' if term.bases[0].wave else 'interaction'}({names})")
    return " + ".join(dict.fromkeys(parts)).replace("+ -", "- ")
