"""A mixed network as plain lists and dicts, for JSON and pickles. Old versions must stay readable.

Reading checks every shape and range, so that a damaged file fails at once, not in a later query.
"""

from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any

import networkx as nx
import numpy as np

from pgmx.algorithms.local_models.distributions import (
    LocalModel,
    Logit,
    ProbabilityTable,
    Regression,
    Support,
    Warp,
    as_graph,
)
from pgmx.algorithms.local_models.predictors import Lookup, Predictor
from pgmx.data.fields import Field
from pgmx.data.schema import from_plain, to_plain
from pgmx.models._json import Format, as_list

FORMAT = Format("pgmx.MixedBayesianNetwork", 2, "a mixed network")

Document = dict[str, Any]
Convert = Callable[[Any], Any]  # of names and states


def to_document(
    fields: Sequence[Field], models: Sequence[LocalModel], columns: list[int], convert: Convert
) -> Document:
    variables = [
        {
            "name": convert(field.name),
            "dtype": field.dtype,
            "states": None if field.states is None else convert(list(field.states)),
            "decimals": field.decimals,
            "bin_edges": list(field.bin_edges),
            "is_quantity": field.is_quantity,
            **to_plain(field),
            "parents": list(model.parents),
            "knots": None if model.knots is None else model.knots.tolist(),
            "point_masses": model.masses.tolist(),
            "choice": _write_choice(model.choice),
            "regression": model.regression and _write_regression(model.regression),
        }
        for field, model in zip(fields, models, strict=True)
    ]
    return {"columns": list(columns), "variables": variables}


def _write_choice(choice: ProbabilityTable | Logit | None) -> Document | None:
    if isinstance(choice, ProbabilityTable):
        return {"parents": list(choice.parents), "table": choice.probabilities.tolist()}
    return choice and {"logit": _write_predictor(choice.predictor)}


def _write_regression(regression: Regression) -> Document:
    scale, location, log_spread, noise, (whole, *bounds) = regression
    return {
        "scale": {"name": scale.name, "x": scale.x.tolist(), "y": scale.y.tolist()},
        "location": _write_predictor(location),
        "log_spread": _write_predictor(log_spread),
        "noise": {"name": noise.name, "x": noise.x.tolist(), "y": noise.y.tolist()},
        "whole": whole,
        "bounds": [float(bound) if np.isfinite(bound) else None for bound in bounds],
    }


def _write_predictor(predictor: Predictor) -> Document:
    return {
        "intercept": predictor.intercept.tolist(),
        "slopes": [[parent, slope.tolist()] for parent, slope in predictor.slopes.items()],
        "lookups": [[list(parents), values.tolist()] for parents, values in predictor.lookups],
    }


def from_document(
    document: Document, convert: Convert
) -> tuple[list[Field], list[LocalModel], list[int]]:
    variables, columns = as_list(document["variables"]), as_list(document["columns"])
    fields = [_read_field(stored, convert) for stored in variables]
    _require(0 < len(fields) == len({field.name for field in fields}), "the names")
    _require(len(_numbers(columns, range(len(fields)))) == len(fields), "the order of columns")
    knots = [
        None if field.states else _increasing(stored["knots"], 1)
        for field, stored in zip(fields, variables, strict=True)
    ]
    models = []
    for field, own, stored in zip(fields, knots, variables, strict=True):
        try:
            models.append(_Reader(fields, knots, stored).model(field, own))
        except (ValueError, TypeError) as error:
            raise ValueError(f"in {field.name!r}, {error}") from None
    _require(nx.is_directed_acyclic_graph(as_graph([m.parents for m in models])), "the graph")
    return fields, models, columns


def _read_field(stored: Document, convert: Convert) -> Field:
    states, decimals = stored["states"], stored["decimals"]
    if states is not None:
        states = tuple(convert(as_list(states)))
        _require(0 < len(states) == len(set(states)), "a list of states")
    name = convert(stored["name"])
    _require(not any(v != v for v in (name, *(states or ()))), "a name or state, which is NaN")
    _require(isinstance(stored["dtype"], str), "a dtype")
    _require(decimals is None or (type(decimals) is int and 0 <= decimals < 20), "the decimals")
    edges = tuple(_increasing(stored["bin_edges"], 0).tolist())
    is_quantity = stored.get("is_quantity", False)
    are_numbers = all(isinstance(state, Real) for state in states or ())
    _require(is_quantity is False or (is_quantity is True and are_numbers), "a quantity")
    field = Field(name, stored["dtype"], states, decimals, edges, is_quantity, **from_plain(stored))
    _require(all(isinstance(part, str) for part in field.notation or ()), "a notation")
    _require(not field.clock or field.clock.is_valid, "a clock")
    return field


class _Reader:
    """Of one variable's model."""

    def __init__(self, fields: Sequence[Field], knots: Sequence[Any], stored: Document):
        self.stored, self.parents = stored, _numbers(stored["parents"], range(len(fields)))
        self.numbers = {p: len(knots[p]) for p in self.parents if knots[p] is not None}
        self.states = {p: len(states) for p in self.parents if (states := fields[p].states)}

    def model(self, field: Field, knots: np.ndarray | None) -> LocalModel:
        masses, choice = _increasing(self.stored["point_masses"], 0), self.stored["choice"]
        regression = self.stored["regression"]
        regression = None if regression is None else self.regression(regression)
        n_options = len(masses) + (regression is not None)
        _require((n_options == 0) == bool(field.states), "the kind of model")
        if choice is not None:
            choice = self.choice(choice, len(field.states or ()) or n_options)
        _require((choice is None) == (n_options == 1 and regression is not None), "the choice")
        return LocalModel(self.parents, choice, regression, knots, masses)

    def choice(self, stored: Document, n_options: int) -> ProbabilityTable | Logit:
        if "logit" in stored:
            _require(n_options > 1, "a logit")
            return Logit(self.predictor(stored["logit"], 1 if n_options == 2 else n_options))
        parents = _numbers(stored["parents"], self.states)
        table = _array(stored["table"], (n_options, *(self.states[p] for p in parents)))
        _require(table.min() > 0 and np.allclose(table.sum(axis=0), 1), "a table's probabilities")
        return ProbabilityTable(parents, table)

    def regression(self, stored: Document) -> Regression:
        low, high = as_list(stored["bounds"])
        low = -np.inf if low is None else float(_array(low, ()))
        high = np.inf if high is None else float(_array(high, ()))
        _require(low <= high and isinstance(stored["whole"], bool), "the support")
        return Regression(
            _read_warp(stored["scale"]),
            self.predictor(stored["location"], 1),
            self.predictor(stored["log_spread"], 1),
            _read_warp(stored["noise"]),
            Support(stored["whole"], low, high),
        )

    def predictor(self, stored: Document, n_outputs: int) -> Predictor:
        slopes = {p: _array(slope, (n_outputs,)) for p, slope in as_list(stored["slopes"])}
        _numbers(list(slopes), self.numbers)
        sizes = self.states | {p: size for p, size in self.numbers.items() if size > 1}
        lookups = []
        for parents, values in as_list(stored["lookups"]):
            _require(bool(parents := _numbers(parents, sizes)), "a lookup")
            shape = (n_outputs, *(sizes[parent] for parent in parents))
            lookups.append(Lookup(parents, _array(values, shape)))
        return Predictor(_array(stored["intercept"], (n_outputs,)), slopes, tuple(lookups))


def _read_warp(stored: Document) -> Warp:
    x, y = _increasing(stored["x"], 2), _increasing(stored["y"], 2)
    _require(len(x) == len(y) and isinstance(stored["name"], str), "a scale")
    return Warp(stored["name"], x, y)


def _numbers(stored: Any, allowed: Any) -> tuple[int, ...]:
    numbers = tuple(as_list(stored))
    are_known = all(type(number) is int and number in allowed for number in numbers)
    _require(are_known and len(set(numbers)) == len(numbers), "a list of variables")
    return numbers


def _array(stored: Any, shape: tuple[int, ...]) -> np.ndarray:
    values = np.array(stored)
    _require(values.dtype.kind in "if" and np.isfinite(values).all(), "an array's numbers")
    _require(values.shape == shape, "an array's shape")
    return values.astype(float)


def _increasing(stored: Any, least: int) -> np.ndarray:
    values = _array(stored, (len(as_list(stored)),))
    _require(len(values) >= least and (np.diff(values) > 0).all(), "a list of increasing numbers")
    return values


def _require(holds: Any, what: str) -> None:
    if not holds:
        raise ValueError(f"something is wrong with {what}")
