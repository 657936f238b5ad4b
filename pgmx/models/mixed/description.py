"""What was fitted at each node of a mixed network, in words."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pgmx.algorithms.local_models.distributions import LocalModel, Logit, ProbabilityTable
from pgmx.algorithms.local_models.predictors import Predictor
from pgmx.data.fields import Field


def describe(
    variable: int, models: Sequence[LocalModel], fields: Sequence[Field]
) -> dict[str, Any]:
    model = models[variable]
    regression, choice = model.regression, ""
    if isinstance(model.choice, Logit):
        choice = f"logit of {_formula(_with_lines(model.choice.predictor, models), fields)}"
    elif isinstance(model.choice, ProbabilityTable):
        given = ", ".join(str(fields[parent].name) for parent in model.choice.parents)
        choice = f"table given {given}" if given else "table"
    row: dict[str, Any] = {
        "parents": [fields[parent].name for parent in model.parents],
        "model": choice.split()[0] if regression is None else "regression",
        "point_masses": model.masses.tolist(),
        "probabilities": choice,
    }
    if regression is None:
        return row | dict.fromkeys(("scale", "location", "spread", "noise"), "")
    scale, location, log_spread, noise, support, *_ = regression
    location = _with_lines(location, models)
    if scale.is_straight:  # in the variable's own units
        unit = 1 / scale.slopes[0]
        slopes = {parent: slope * unit for parent, slope in location.slopes.items()}
        location = Predictor(scale.inverse(location.intercept), slopes, location.lookups)
    if support.whole:
        row["model"] = "whole-number regression"
    spread = _formula(log_spread, fields, with_intercept=False) or "constant"
    return row | {
        "scale": scale.name,
        "location": _formula(location, fields),
        "spread": spread,
        "noise": noise.name,
    }


def _with_lines(predictor: Predictor, models: Sequence[LocalModel]) -> Predictor:
    """A curve that is straight wherever there was data reads better as a slope."""
    intercept, slopes, lookups = predictor.intercept, dict(predictor.slopes), []
    for lookup in predictor.lookups:
        [parent, *others], values, _ = lookup
        if not others and (knots := models[parent].knots) is not None:
            steps = np.diff(values) / np.diff(knots)
            if np.allclose(steps, steps[:, :1], rtol=1e-4, atol=0):
                slopes[parent] = slopes.get(parent, 0) + steps[:, 0]
                intercept = intercept + values[:, 0] - steps[:, 0] * knots[0]
                continue
        lookups.append(lookup)
    return Predictor(intercept, slopes, tuple(lookups))


def _formula(predictor: Predictor, fields: Sequence[Field], with_intercept: bool = True) -> str:
    """With coefficients where there is one output. A lookup is shown as a function."""
    is_single = len(predictor.intercept) == 1
    parts = [f"{predictor.intercept[0]:.4g}" if is_single else "intercepts"][:with_intercept]
    for parent, slope in predictor.slopes.items():
        parts.append(f"{slope[0]:.4g} * " * is_single + str(fields[parent].name))
    for parents, *_ in predictor.lookups:
        kind = "effect" if fields[parents[0]].states else "curve"
        names = ", ".join(str(fields[parent].name) for parent in parents)
        parts.append(f"{'interaction' if len(parents) > 1 else kind}({names})")
    return " + ".join(parts).replace("+ -", "- ")
