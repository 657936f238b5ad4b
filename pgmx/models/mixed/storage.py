"""A mixed network as plain lists and dicts, for JSON and pickles. Old versions must stay readable.

A variable is the attributes of its `Field` and its `LocalModel`, and so on down, by their names: to
add or rename one is to change the format, and the test of the stored files then fails. Reading
checks every key, type, shape and range, so that a damaged file fails at once, not in a later query.
"""

from collections.abc import Sequence
from dataclasses import replace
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
from pgmx.algorithms.local_models.predictors import Predictor, Term
from pgmx.algorithms.local_models.regressions import Regression, Support, Warp
from pgmx.data.fields import RARE, Field
from pgmx.models._json import Convert, Format, as_list, from_plain, to_plain

FORMAT = Format("pgmx.MixedBayesianNetwork", 2, "a mixed network")

Document = dict[str, Any]


def to_document(
    fields: Sequence[Field], models: Sequence[LocalModel], columns: list[int], convert: Convert
) -> Document:
    """`convert` writes names and states. The NaN that stands for "not applicable" is left out."""
    variables = []
    for field, model in zip(fields, models, strict=True):
        names = {"name": convert(field.name), "states": field.states and convert([*field.states])}
        finite = replace(model, masses=model.masses[~np.isnan(model.masses)])
        variables.append(
            to_plain(field._replace(name=None, states=None)) | names | to_plain(finite)
        )
    return {"columns": list(columns), "variables": variables}


def from_document(
    document: Document, convert: Convert
) -> tuple[list[Field], list[LocalModel], list[int]]:
    fields, models, columns = [], [], as_list(document["columns"])
    for stored in as_list(document["variables"]):
        names = {key: convert(stored[key]) for key in ("name", "states")}
        if "regression" in stored:
            field = from_plain(Field, stored | names, is_partial=True)
            model = _model_of_format_1(stored)
            if model.knots is not None:  # format 1 had no span, but its knots ended with the data
                field = field._replace(span=(float(model.knots[0]), float(model.knots[-1])))
        else:
            field, model = from_plain(Field, stored | names), from_plain(LocalModel, stored)
        if model.stand_in is not None:
            model = replace(model, masses=np.append(np.nan, model.masses))
        fields.append(field)
        models.append(model)
    _require(0 < len(fields) == len({field.name for field in fields}), "the names")
    _require(sorted(from_plain(tuple[int, ...], columns)) == [*range(len(fields))], "the columns")
    for field, model in zip(fields, models, strict=True):
        try:
            _check_field(field)
            _Checks(fields, models, model.parents).model(model, field)
        except (ValueError, TypeError) as error:
            raise ValueError(f"in {field.name!r}, {error}") from None
    _require(nx.is_directed_acyclic_graph(as_graph([m.parents for m in models])), "the graph")
    return fields, models, columns


def _model_of_format_1(stored: Document) -> LocalModel:
    """It had one regression at most, of whole numbers renumbered without the point masses."""
    if choice := stored["choice"]:
        table = "table" in choice and {**choice, "probabilities": choice["table"]}
        choice = table or {"predictor": choice["logit"]}
    renamed = {**stored, "choice": choice, "masses": stored["point_masses"]}
    model = from_plain(LocalModel, renamed, is_partial=True)
    if (old := stored["regression"]) is None:
        return model
    ends = zip(("lowest", "highest"), old["bounds"], strict=True)
    support = {"is_discrete": old["whole"], **{end: at for end, at in ends if at is not None}}
    regression = from_plain(Regression, {**old, "support": support}, is_partial=True)
    if regression.support.is_discrete:
        bounds = np.array([regression.support.lowest, regression.support.highest])
        bounds += (model.masses - np.arange(len(model.masses))).searchsorted(bounds, "right")
        _check_warp(regression.scale, has_holes=True)
        scale = _with_holes(regression.scale, model.masses)
        whole = Support(is_discrete=True, lowest=bounds[0], highest=bounds[1], step=1.0)
        regression = regression._replace(scale=scale, support=whole)
    return replace(model, regressions=(regression,))


def _with_holes(scale: Warp, holes: np.ndarray) -> Warp:
    """Format 1 numbered whole values consecutively, skipping the `holes`. Undo that in a scale."""
    starts = holes - np.arange(len(holes)) - 0.5
    closed = np.union1d(scale.x, np.r_[starts - 1, starts, starts + 1])
    sides = [closed + starts.searchsorted(closed, side) for side in ("left", "right")]
    x, first = np.unique(np.concatenate(sides), return_index=True)
    return Warp(scale.name, x, np.tile(scale(closed), 2)[first])


def _check_field(field: Field) -> None:
    states = field.states or ()
    _require(field.states is None or 0 < len(states) == len(set(states)), "a list of states")
    _require(not any(v != v for v in (field.name, *states)), "a name or state, which is NaN")
    _require(0 <= (field.decimals or 0) < 20, "the decimals")
    _require(not field.is_quantity or all(isinstance(s, Real | None) for s in states), "a quantity")
    _require(not field.pools_rare or RARE in states, "the rare states")
    _require(not field.clock or field.clock.is_valid, "a clock")
    _check_increasing(np.array(field.bin_edges), 0)


class _Checks:
    """The checks of one variable's model, which may use only these parents."""

    def __init__(self, fields: Sequence[Field], models: Sequence[LocalModel], parents: Any):
        _check_variables(parents, range(len(fields)))
        self.states = {p: len(states) for p in parents if (states := fields[p].states)}
        self.numbers = {p: len(own) for p in parents if (own := models[p].knots) is not None}
        self.sizes = self.states | {p: size for p, size in self.numbers.items() if size > 1}

    def model(self, model: LocalModel, field: Field) -> None:
        choice, n_masses, n_regressions = model.choice, len(model.masses), len(model.regressions)
        n_parts = n_masses + n_regressions
        _require((n_parts == 0) == (model.knots is None) == bool(field.states), "the kind of model")
        _require((choice is None) == (n_parts == n_regressions == 1), "the choice")
        _check_increasing(model.masses[model.stand_in is not None :], 0)
        if model.knots is not None:
            _check_increasing(model.knots, 1)
        if isinstance(choice, Nested):
            self.choice(choice.outer, n_masses + 1)
            self.choice(choice.inner, n_regressions)
        elif choice is not None:
            self.choice(choice, len(field.states or ()) or n_parts)
        for regression in model.regressions:
            self.regression(regression)

    def choice(self, choice: ProbabilityTable | Logit, n_options: int) -> None:
        if isinstance(choice, Logit):
            _require(n_options > 1, "a logit")
            return self.predictor(choice.predictor, 1 if n_options == 2 else n_options)
        _check_variables(choice.parents, self.states)
        shape, table = [self.states[p] for p in choice.parents], choice.probabilities
        _check_shape(table, n_options, *shape)
        _check_shape(choice.totals, *shape, least=0)
        _require(table.min() > 0 and np.allclose(table.sum(axis=0), 1), "a table's probabilities")

    def regression(self, regression: Regression) -> None:
        support, anchor = regression.support, regression.anchor
        has_step = support.step > 0 if support.is_discrete else support.step >= 0
        _require(support.lowest <= support.highest and has_step, "the support")
        _check_variables([anchor.parent] if anchor else [], self.numbers)
        _check_warp(regression.scale, has_holes=support.is_discrete)
        _check_warp(regression.noise)
        for predictor in regression.location, regression.log_spread, regression.widening:
            if predictor is not None:
                self.predictor(predictor, 1)

    def predictor(self, predictor: Predictor, n_outputs: int) -> None:
        _check_variables(predictor.slopes, self.numbers)
        for values in predictor.intercept, *predictor.slopes.values():
            _check_shape(values, n_outputs)
        for parents, values, errors in predictor.lookups:
            _require(parents, "a lookup")
            _check_variables(parents, self.sizes)
            _check_shape(values, n_outputs, *(self.sizes[parent] for parent in parents))
            _check_shape(errors, *values.shape, least=0)
        for term, coefficients in predictor.expansions:
            _require(term.bases, "a term")
            _check_shape(coefficients, n_outputs, self.size(term))
        for terms, roots, loadings in predictor.uncertainties:
            size = sum(map(self.size, terms))
            _check_shape(roots, n_outputs if loadings is None else len(roots), size, size)
            _check_shape(loadings, n_outputs, len(roots))

    def size(self, term: Term) -> int:
        for parent, values, line, wave, floor in term.bases:
            _require((floor is None or floor > 0) and (not line or line[1] > 0), "a line or a log")
            _check_variables([parent], self.numbers if line or wave or floor else self.sizes)
            n_functions = 1 if line or floor else 2 if wave else len(values)
            _check_shape(values, n_functions, self.sizes[parent])
        _require(not term.is_matched or len({len(b.values) for b in term.bases}) == 1, "a term")
        return term.size


def _check_warp(warp: Warp, has_holes: bool = False) -> None:
    _check_increasing(warp.x, 2)
    _check_shape(warp.y, len(warp.x))
    rises = np.diff(warp.y)
    _require(rises.min() >= 0 and (rises[[0, -1]] if has_holes else rises).all(), "a scale")


def _check_variables(variables: Any, allowed: Any) -> None:
    are_known = all(variable in allowed for variable in variables)
    _require(are_known and len(set(variables)) == len(variables), "a list of variables")


def _check_shape(values: np.ndarray | None, *shape: int, least: float = -np.inf) -> None:
    _require(values is None or (values.shape == shape and (values >= least).all()), "an array")


def _check_increasing(values: np.ndarray, fewest: int) -> None:
    are_enough = values.ndim == 1 and len(values) >= fewest
    _require(are_enough and (np.diff(values) > 0).all(), "a list of increasing numbers")


def _require(holds: Any, what: str) -> None:
    if not holds:
        raise ValueError(f"something is wrong with {what}")
