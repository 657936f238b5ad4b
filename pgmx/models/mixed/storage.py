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
    Nested,
    ProbabilityTable,
    as_graph,
)
from pgmx.algorithms.local_models.predictors import (
    Basis,
    Expansion,
    Lookup,
    Predictor,
    Term,
    Uncertainty,
)
from pgmx.algorithms.local_models.regressions import Anchor, Regression, Support, Warp
from pgmx.data.fields import RARE, Field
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
            "span": None if field.states else list(map(float, field.span)),
            "pools_rare": field.pools_rare,
            **to_plain(field),
            "parents": list(model.parents),
            "knots": None if model.knots is None else model.knots.tolist(),
            "point_masses": model.masses[~np.isnan(model.masses)].tolist(),
            "stand_in": model.stand_in,
            "choice": _write_choice(model.choice),
            "regressions": list(map(_write_regression, model.regressions)),
        }
        for field, model in zip(fields, models, strict=True)
    ]
    return {"columns": list(columns), "variables": variables}


def _write_choice(choice: ProbabilityTable | Logit | Nested | None) -> Document | None:
    if isinstance(choice, Nested):
        return {"outer": _write_choice(choice.outer), "inner": _write_choice(choice.inner)}
    if isinstance(choice, ProbabilityTable):
        table, totals = choice.probabilities.tolist(), _listed(choice.totals)
        return {"parents": list(choice.parents), "table": table, "totals": totals}
    return choice and {"logit": _write_predictor(choice.predictor)}


def _write_regression(regression: Regression) -> Document:
    scale, location, log_spread, noise, support, anchor, widening, is_exact = regression
    bounds = support.lowest, support.highest
    return {
        "scale": {"name": scale.name, "x": scale.x.tolist(), "y": scale.y.tolist()},
        "location": _write_predictor(location),
        "log_spread": _write_predictor(log_spread),
        "noise": {"name": noise.name, "x": noise.x.tolist(), "y": noise.y.tolist()},
        "discrete": support.is_discrete,
        "bounds": [float(bound) if np.isfinite(bound) else None for bound in bounds],
        "grid": [float(support.step), float(support.origin)],
        "anchor": anchor and list(anchor),
        "widening": widening and _write_predictor(widening),
        "exact": is_exact,
    }


def _write_predictor(predictor: Predictor) -> Document:
    return {
        "intercept": predictor.intercept.tolist(),
        "slopes": [[parent, slope.tolist()] for parent, slope in predictor.slopes.items()],
        "lookups": [
            [list(parents), values.tolist(), _listed(errors)]
            for parents, values, errors in predictor.lookups
        ],
        "expansions": [[_write_term(term), own.tolist()] for term, own in predictor.expansions],
        "uncertainties": [
            [list(map(_write_term, terms)), roots.tolist(), _listed(loadings)]
            for terms, roots, loadings in predictor.uncertainties
        ],
    }


def _write_term(term: Term) -> Document:
    bases = [
        [parent, values.tolist(), _listed(line), _listed(wave), _listed(log_floor)]
        for parent, values, line, wave, log_floor in term.bases
    ]
    return {"bases": bases, "matched": term.is_matched}


def _listed(values: Any) -> Any:
    return None if values is None else np.asarray(values).tolist()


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
    are_numbers = all(isinstance(state, Real | None) for state in states or ())
    _require(is_quantity is False or (is_quantity is True and are_numbers), "a quantity")
    field = Field(name, stored["dtype"], states, decimals, edges, is_quantity, **from_plain(stored))
    if states is None:  # the first format's knots ended where the data did
        ends = _array(stored["span"], (2,)) if "span" in stored else _increasing(stored["knots"], 1)
        field = field._replace(span=(float(ends[0]), float(ends[-1])))
    [pools_rare] = _flags(stored.get("pools_rare", False))
    _require(not pools_rare or RARE in (states or ()), "the rare states")
    field = field._replace(pools_rare=pools_rare)
    _require(all(isinstance(part, str) for part in field.notation or ()), "a notation")
    _require(not field.clock or field.clock.is_valid, "a clock")
    return field


class _Reader:
    """Of one variable's model."""

    def __init__(self, fields: Sequence[Field], knots: Sequence[Any], stored: Document):
        self.stored, self.parents = stored, _numbers(stored["parents"], range(len(fields)))
        self.numbers = {p: len(knots[p]) for p in self.parents if knots[p] is not None}
        self.states = {p: len(states) for p in self.parents if (states := fields[p].states)}
        self.sizes = self.states | {p: size for p, size in self.numbers.items() if size > 1}

    def model(self, field: Field, knots: np.ndarray | None) -> LocalModel:
        masses, choice = _increasing(self.stored["point_masses"], 0), self.stored["choice"]
        if "regressions" in self.stored:
            regressions = tuple(map(self.regression, as_list(self.stored["regressions"])))
        else:
            regressions = self.first_format(masses)
        if (stand_in := self.stored.get("stand_in")) is not None:
            stand_in, masses = float(_array(stand_in, ())), np.append(np.nan, masses)
        n_parts = len(masses) + len(regressions)
        _require((n_parts == 0) == bool(field.states), "the kind of model")
        if choice is not None and "outer" in choice:
            inner = self.choice(choice["inner"], len(regressions))
            if not isinstance(inner, Logit):
                raise ValueError("something is wrong with the weights of the parts")
            choice = Nested(self.choice(choice["outer"], len(masses) + 1), inner)
        elif choice is not None:
            choice = self.choice(choice, len(field.states or ()) or n_parts)
        _require((choice is None) == (n_parts == len(regressions) == 1), "the choice")
        return LocalModel(self.parents, choice, regressions, knots, masses, stand_in)

    def first_format(self, masses: np.ndarray) -> tuple[Regression, ...]:
        """It had one regression at most, of whole numbers renumbered without the point masses."""
        if (old := self.stored["regression"]) is None:
            return ()
        regression = self.regression(
            {**old, "discrete": old["whole"], "grid": [1 * old["whole"], 0]}
        )
        if not (support := regression.support).is_discrete:
            return (regression,)
        bounds = np.array([support.lowest, support.highest])
        bounds += (masses - np.arange(len(masses))).searchsorted(bounds, "right")
        scale, support = (
            _with_holes(regression.scale, masses),
            Support(True, bounds[0], bounds[1], 1.0),
        )
        return (regression._replace(scale=scale, support=support),)

    def choice(self, stored: Document, n_options: int) -> ProbabilityTable | Logit:
        if "logit" in stored:
            _require(n_options > 1, "a logit")
            return Logit(self.predictor(stored["logit"], 1 if n_options == 2 else n_options))
        parents = _numbers(stored["parents"], self.states)
        table = _array(stored["table"], (n_options, *(self.states[p] for p in parents)))
        _require(table.min() > 0 and np.allclose(table.sum(axis=0), 1), "a table's probabilities")
        return ProbabilityTable(parents, table, _sizes(stored.get("totals"), table.shape[1:]))

    def regression(self, stored: Document) -> Regression:
        low, high = as_list(stored["bounds"])
        low = -np.inf if low is None else float(_array(low, ()))
        high = np.inf if high is None else float(_array(high, ()))
        is_discrete, is_exact = _flags(stored["discrete"], stored.get("exact", False))
        step, origin = _array(stored["grid"], (2,)).tolist()
        _require(low <= high and (step > 0 if is_discrete else step >= 0), "the support")
        if anchor := stored.get("anchor"):
            parent, is_upper, is_ratio = as_list(anchor)
            anchor = Anchor(_numbers([parent], self.numbers)[0], *_flags(is_upper, is_ratio))
        widening = stored.get("widening")
        return Regression(
            _read_warp(stored["scale"], has_holes=is_discrete),
            self.predictor(stored["location"], 1),
            self.predictor(stored["log_spread"], 1),
            _read_warp(stored["noise"]),
            Support(is_discrete, low, high, step, origin),
            anchor or None,
            None if widening is None else self.predictor(widening, 1),
            is_exact,
        )

    def predictor(self, stored: Document, n_outputs: int) -> Predictor:
        slopes = {p: _array(slope, (n_outputs,)) for p, slope in as_list(stored["slopes"])}
        _numbers(list(slopes), self.numbers)
        lookups, expansions, uncertainties = [], [], []
        for parents, values, *errors in as_list(stored["lookups"]):
            _require(bool(parents := _numbers(parents, self.sizes)), "a lookup")
            shape = (n_outputs, *(self.sizes[parent] for parent in parents))
            lookups.append(
                Lookup(parents, _array(values, shape), *(_sizes(e, shape) for e in errors))
            )
        for term, coefficients in as_list(stored.get("expansions", [])):
            _require((term := self.term(term)).bases, "a term")
            expansions.append(Expansion(term, _array(coefficients, (n_outputs, term.size))))
        for terms, roots, loadings in as_list(stored.get("uncertainties", [])):
            terms, n_indices = tuple(map(self.term, as_list(terms))), n_outputs
            if loadings is not None:
                loadings = _array(loadings, (n_outputs, n_indices := len(as_list(roots))))
            size = sum(term.size for term in terms)
            uncertainties.append(
                Uncertainty(terms, _array(roots, (n_indices, size, size)), loadings)
            )
        intercept = _array(stored["intercept"], (n_outputs,))
        return Predictor(intercept, slopes, tuple(lookups), tuple(expansions), tuple(uncertainties))

    def term(self, stored: Document) -> Term:
        bases = []
        for parent, values, *exact in as_list(stored["bases"]):
            line, wave = (None if own is None else tuple(_array(own, (2,))) for own in exact[:2])
            floor = float(_array(exact[2], ())) if exact[2:] and exact[2] is not None else None
            _require(floor is None or floor > 0, "a log")
            _numbers([parent], self.numbers if line or wave or floor else self.sizes)
            _require(not line or line[1] > 0, "a line")
            n_functions = 1 if line or floor else 2 if wave else len(as_list(values))
            values = _array(values, (n_functions, self.sizes[parent]))
            bases.append(Basis(parent, values, line, wave, floor))
        [is_matched] = _flags(stored["matched"])
        _require(not is_matched or len({len(basis.values) for basis in bases}) == 1, "a term")
        return Term(tuple(bases), is_matched=is_matched)


def _read_warp(stored: Document, has_holes: bool = False) -> Warp:
    x = _increasing(stored["x"], 2)
    y = _array(stored["y"], x.shape)
    rises = np.diff(y)
    are_rising = rises.min() >= 0 and (rises[[0, -1]] if has_holes else rises).all()
    _require(are_rising and isinstance(stored["name"], str), "a scale")
    return Warp(stored["name"], x, y)


def _with_holes(scale: Warp, holes: np.ndarray) -> Warp:
    """From a map of whole numbers renumbered without the `holes`, one of the numbers themselves."""
    starts = holes - np.arange(len(holes)) - 0.5
    closed = np.union1d(scale.x, np.r_[starts - 1, starts, starts + 1])
    sides = [closed + starts.searchsorted(closed, side) for side in ("left", "right")]
    x, first = np.unique(np.concatenate(sides), return_index=True)
    return Warp(scale.name, x, np.tile(scale(closed), 2)[first])


def _flags(*stored: Any) -> tuple[bool, ...]:
    _require(all(isinstance(flag, bool) for flag in stored), "a true or false")
    return stored


def _sizes(stored: Any, shape: tuple[int, ...]) -> np.ndarray | None:
    if stored is None:
        return None
    _require(((values := _array(stored, shape)) >= 0).all(), "an array's signs")
    return values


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
