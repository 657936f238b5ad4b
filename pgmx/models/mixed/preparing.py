"""The table that a mixed network is fitted to: private, and with the cells that do not apply."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pgmx.algorithms.columns.marginals import CROWD, round_unit
from pgmx.algorithms.columns.relations import absent_cells
from pgmx.algorithms.columns.support import FEW_VALUES
from pgmx.algorithms.columns.variables import Variable
from pgmx.algorithms.local_models.distributions import LocalModel, Logit, Nested
from pgmx.algorithms.local_models.predictors import Lookup, Predictor
from pgmx.algorithms.local_models.regressions import UNSEEN
from pgmx.data.cells import columns
from pgmx.data.dataset import Dataset
from pgmx.data.fields import ORDERED, RARE, Field

# Text names people, and not kinds, if there are many rare states and they are this share of all.
_RARE_SHARE = 0.75


def prepared(
    table: Dataset, parents: Mapping[Hashable, Sequence[Hashable]], fields: Sequence[Field]
) -> tuple[Dataset, list[Field]]:
    """The table to fit, and the fields to keep. Those are in the order of `parents`."""
    seen, kept = table, []
    for field, (name, own) in zip(fields, parents.items(), strict=True):
        v = table.index[name]
        if table.known[v].any():
            table, field = (_blurred if v in table.numbers else _pooled)(table, v, field)
        if not table.known[v].all():
            children = [child for child, others in parents.items() if name in others]
            if found := absent_cells(seen, v, table.variables([*own, *children])):
                table, field = _with_absent(table, v, field, found[1])
        kept.append(field)
    return table, kept


def finished(model: LocalModel, variable: Variable) -> LocalModel:
    """With NaN for a number's stand-in, and sure of where a parent says that it does not apply."""
    table, v = variable.table, variable.index
    if not table.states[v] or table.states[v][-1] is not None or model.choice is None:
        return model
    part = 0 if variable.is_number else variable.n_options - 1
    for parent in set(model.parents) - table.numbers.keys():
        rows, is_absent = table.counted(v, [parent]), table.codes[v] == table.n_states[v] - 1
        with_it, without = (
            np.bincount(table.codes[parent, rows & own], minlength=table.n_states[parent]) > 0
            for own in (is_absent, ~is_absent)
        )
        if not (with_it & without).any():
            is_part = np.arange(variable.n_options)[:, None] == part
            logs = UNSEEN * np.where(is_part, without, with_it)
            model = replace(model, choice=_tilted(model.choice, parent, logs))
    if not variable.is_number:
        return model
    return replace(model, masses=np.append(np.nan, model.masses[1:]), stand_in=variable.stand_in)


def _tilted(choice: Any, parent: int, logs: np.ndarray) -> Any:
    """The choice, with `logs` [option, state of the parent] added to its log-odds."""
    if isinstance(choice, Nested):
        return choice._replace(outer=_tilted(choice.outer, parent, logs))
    if isinstance(choice, Logit):
        logs = np.diff(logs, axis=0) if len(logs) == 2 else logs
        return Logit(choice.predictor.plus(Predictor(np.zeros(1), {}, (Lookup((parent,), logs),))))
    if parent not in choice.parents:
        return choice
    shape = [-1 if own == parent else 1 for own in choice.parents]
    chances = choice.probabilities * np.exp(logs).reshape(len(logs), *shape)
    return replace(choice, probabilities=chances / chances.sum(axis=0))


def _blurred(table: Dataset, v: int, field: Field) -> tuple[Dataset, Field]:
    """Where each value is a point mass, a rare one is rounded to a tenth of a deviation or so."""
    marginal = Variable(table, v).marginal
    rare = marginal.values[marginal.sizes < CROWD]
    if len(marginal.values) <= FEW_VALUES and rare.any():
        unit, values = round_unit((marginal.moments()[1] or abs(rare[0])) / 5), table.numbers[v]
        rounded = (np.rint(values / unit) * unit).round(max(-math.floor(math.log10(unit)), 0))
        values = np.where(np.isin(values, rare), rounded, values)
        table = replace(table, numbers={**table.numbers, v: values})
        marginal = Variable(table, v).marginal
    return table, field._replace(span=marginal.span)


def _pooled(table: Dataset, v: int, field: Field) -> tuple[Dataset, Field]:
    """Text that is mostly names or addresses keeps only the states that a crowd shares."""
    states = table.states[v]
    is_rare = np.bincount(table.codes[v], table.row_counts, len(states) + 1)[:-1] < CROWD
    is_free_text = not field.is_declared and field.dtype not in ("category", ORDERED)
    if not is_free_text or is_rare.sum() < max(columns.FEW_VALUES, _RARE_SHARE * len(states)):
        return table, field
    is_rare |= np.array([state == RARE for state in states])
    common = [state for state, rare in zip(states, is_rare, strict=True) if not rare]
    codes = np.append(np.where(is_rare, len(common), (~is_rare).cumsum() - 1), len(common) + 1)
    field = field._replace(states=(*common, RARE), pools_rare=True)
    return _with_states(table, v, (*common, RARE), codes[table.codes[v]]), field


def _with_absent(table: Dataset, v: int, field: Field, rows: np.ndarray) -> tuple[Dataset, Field]:
    """A last state, or bin, named None. A number's stand-in is an odd value amid the others."""
    states = (*table.states[v], None)
    codes = np.where(table.known[v], table.codes[v], np.where(rows, len(states) - 1, len(states)))
    if v not in table.numbers:
        table = replace(table, ordered=table.ordered - {v})
        return _with_states(table, v, states, codes), field._replace(states=states)
    marginal = Variable(table, v).marginal
    stand_in = marginal.landmarks(np.array([0.5]))[0] + np.ptp(marginal.span) * math.pi * 1e-5
    numbers = {**table.numbers, v: np.where(rows, stand_in, table.numbers[v])}
    return _with_states(replace(table, numbers=numbers), v, states, codes), field


def _with_states(
    table: Dataset, v: int, states: tuple[Hashable, ...], codes: np.ndarray
) -> Dataset:
    all_codes = table.codes.copy()
    all_codes[v] = codes
    return replace(
        table, states=(*table.states[:v], states, *table.states[v + 1 :]), codes=all_codes
    )
