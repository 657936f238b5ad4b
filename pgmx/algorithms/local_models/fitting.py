"""Choose and fit the local model of each variable of a network of numbers and states."""

import math
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from pgmx.algorithms.local_models.distributions import (
    LocalModel,
    Logit,
    ProbabilityTable,
    Support,
    close_up,
    mass_numbers,
)
from pgmx.algorithms.local_models.logits import LogitProblem
from pgmx.algorithms.local_models.marginals import Marginal, knots_of, point_masses, support_of
from pgmx.algorithms.local_models.observations import Observations
from pgmx.algorithms.local_models.predictors import Column
from pgmx.algorithms.local_models.regressions import RegressionForm, RegressionProblem
from pgmx.algorithms.local_models.selection import Form
from pgmx.algorithms.local_models.stochastic_em import Chains
from pgmx.algorithms.local_models.table_em import count, fit_tables, smoothed
from pgmx.algorithms.local_models.terms import Bases, number_bases, state_bases
from pgmx.algorithms.protocols import Floats

_PRIOR_ROWS = 1.0
# A table with this many rows a cell stays one. Otherwise a logit must win by this many nats.
_WELL_FILLED, _LOGIT_MARGIN = 15, 5
_MOST_TABLE_CELLS = 1_000_000
# States x columns of a logit. Past it a table is taken where one fits.
_MOST_LOGIT_COEFFICIENTS = 20_000
# Terms are chosen on at most this many rows, and then fitted to all.
_MOST_SELECTION_ROWS = 20_000
_FEWEST_COMPLETE_ROWS = 30
_EM_STEPS, _EM_SELECTIONS, _EM_POOLED = 14, (4, 10), 4
_MOST_POOLED_ROWS = 50_000
# A drawn row that the first fit finds this many nats less likely than any of its own rows comes
# from a chain that has not settled. Fitted to, it would widen the tails and breed more such rows.
_STRAY = 15


class Variable(NamedTuple):
    """What is settled from a column alone."""

    n_options: int  # states, or a number's point masses and its rest
    bases: Bases
    knots: Floats | None = None
    masses: Floats = np.empty(0)
    support: Support | None = None


class Forms(NamedTuple):
    logit: Form | None = None  # without one, the choice is a table
    regression: RegressionForm | None = None


class Job(NamedTuple):
    child: int
    rows: np.ndarray
    forms: Forms | None  # None to choose them


Fitted = tuple[LocalModel, Forms]
Shared = tuple[Observations, Sequence[Variable]]
Runner = Callable[[Callable[[Shared, Job], Fitted], Shared, list[Job]], list[Fitted]]


def n_fits(data: Observations) -> int:
    """How many jobs `fit_local_models` runs at most."""
    return len(data.parents) + (_EM_STEPS + 1) * len(data.incomplete)


def fit_local_models(
    data: Observations, sizes: Sequence[int], ordered: Collection[int], run: Runner, seed: int
) -> list[LocalModel]:
    """`sizes` has each variable's number of states, or 0 for a number."""
    variables = [_variable(data, v, size, v in ordered) for v, size in enumerate(sizes)]
    rng = np.random.default_rng(seed)
    chains = Chains(data, rng) if data.incomplete else None
    rows = chains.data if chains else data
    jobs = [Job(child, _first_rows(rows, child), None) for child in range(len(sizes))]
    models, forms = map(list, zip(*run(_fit_family, (rows, variables), jobs), strict=True))
    if chains is None:
        return models
    if all(sizes) and not any(own.logit for own in forms):
        tables = zip(data.parents, fit_tables(data, sizes, _PRIOR_ROWS), strict=True)
        return [LocalModel(own, ProbabilityTable(own, table)) for own, table in tables]

    first = list(models)
    least = {c: _log_densities(first, rows, c, jobs[c].rows).min() for c in data.incomplete}

    def refit(rows: Observations, choose: bool) -> None:
        jobs = []
        for child in data.incomplete:
            counted = np.flatnonzero(rows.counted(child))
            is_settled = _log_densities(first, rows, child, counted) > least[child] - _STRAY
            kept = counted[is_settled] if is_settled.any() else counted
            jobs.append(Job(child, kept, None if choose else forms[child]))
        for job, fitted in zip(jobs, run(_fit_family, (rows, variables), jobs), strict=True):
            models[job.child], forms[job.child] = fitted

    for step in range(_EM_STEPS):
        for _ in range(2 if step else Chains.BURN_IN):
            chains.sweep(models)
        refit(chains.data, choose=step in _EM_SELECTIONS)
    n_pooled = int(np.clip(_MOST_POOLED_ROWS // len(rows.weights), 1, _EM_POOLED))
    refit(chains.pooled(models, n_pooled), choose=False)
    return models


def _log_densities(
    models: Sequence[LocalModel], data: Observations, child: int, rows: np.ndarray
) -> Floats:
    columns = {v: models[v].column(data.values[v][rows]) for v in data.family(child)}
    return models[child].log_density(columns[child].values, columns)


def _variable(data: Observations, v: int, n_states: int, ordered: bool) -> Variable:
    values, weights = data.values[v][data.known[v]], data.weights[data.known[v]]
    if n_states:
        return Variable(n_states, state_bases(v, count([values], [n_states], weights), ordered))
    marginal = Marginal(values, weights)
    # What an experimenter set is no point mass, but the children's curves must span it.
    natural = data.known[v] & data.counted(v)
    own = Marginal(data.values[v][natural], data.weights[natural]) if natural.any() else marginal
    masses = point_masses(own)
    knots = knots_of(marginal, masses)
    bases = number_bases(v, marginal, knots, masses)
    if len(masses) == len(own.values):
        return Variable(len(masses), bases, knots, masses)
    support = support_of(own, masses)
    if support.whole:
        support = Support(True, *close_up(np.array(support[1:]), masses).tolist())
    return Variable(len(masses) + 1, bases, knots, masses, support)


def _first_rows(data: Observations, child: int) -> np.ndarray:
    """The complete rows of a family if they are enough, else those with its gaps filled at random.

    Of a variable that was set in every row, only its values are left to learn from.
    """
    complete = data.complete(child)
    if data.weights[complete].sum() >= _FEWEST_COMPLETE_ROWS:
        return np.flatnonzero(complete)
    own = data.counted(child) & data.known[child]
    return np.flatnonzero(own if own.any() else data.known[child])


def _fit_family(shared: Shared, job: Job) -> Fitted:
    (data, variables), (child, rows, forms) = shared, job
    if forms is None:
        few = np.random.default_rng(0).permutation(rows)[:_MOST_SELECTION_ROWS]
        forms = _Family(data, variables, child, np.sort(few), data.design_effect).choose()
    return _Family(data, variables, child, rows).fit(forms), forms


class _Family:
    def __init__(
        self,
        data: Observations,
        variables: Sequence[Variable],
        child: int,
        rows: np.ndarray,
        discount: float = 1,
    ):
        self.own, self.parents = variables[child], data.parents[child]
        self.values, self.weights = data.values[child][rows], data.weights[rows] / discount
        self.columns = {p: Column(data.values[p][rows], variables[p].knots) for p in self.parents}
        informative = [p for p in self.parents if variables[p].bases]
        natural = child not in data.intervened or not data.intervened[child][rows].all()
        self.bases = [variables[p].bases for p in informative if natural]
        self.options = self.values
        if self.own.knots is not None:
            self.options = mass_numbers(self.values, self.own.masses).clip(
                0, self.own.n_options - 1
            )
        self.table_parents = tuple(p for p in self.parents if variables[p].knots is None)
        self.shape = [variables[v].n_options for v in (child, *self.table_parents)]
        self.fits_table = set(informative) <= set(self.table_parents)

    def choose(self) -> Forms:
        regression = self._regression().choose(self.bases) if self.own.support else None
        return Forms(self._choose_logit(), regression)

    def fit(self, forms: Forms) -> LocalModel:
        choice: ProbabilityTable | Logit | None = None
        if forms.logit:
            choice = self._logit().fit(forms.logit)
        elif self.own.n_options > 1 or not self.own.support:
            if self.own.n_options == 1:
                self.table_parents, self.shape = (), [1]
            choice = ProbabilityTable(self.table_parents, smoothed(self._counts(), _PRIOR_ROWS))
        regression = self._regression().fit(forms.regression) if forms.regression else None
        return LocalModel(self.parents, choice, regression, self.own.knots, self.own.masses)

    def _choose_logit(self) -> Form | None:
        n_cells = math.prod(self.shape)
        may_be_table = self.fits_table and n_cells <= _MOST_TABLE_CELLS and len(self.shape) < 32
        if self.own.n_options == 1 or (may_be_table and not self.table_parents):
            return None
        is_huge = self.shape[0] * sum(self.shape[1:]) > _MOST_LOGIT_COEFFICIENTS
        if may_be_table and (is_huge or self.weights.sum() >= _WELL_FILLED * n_cells):
            return None
        form, log_evidence = self._logit().choose(self.bases)
        if may_be_table and _table_evidence(self._counts()) > log_evidence - _LOGIT_MARGIN:
            return None
        return form

    def _counts(self) -> Floats:
        states = [self.options, *(self.columns[p].values for p in self.table_parents)]
        return count(states, self.shape, self.weights)

    def _logit(self) -> LogitProblem:
        return LogitProblem(self.options, self.own.n_options, self.columns, self.weights)

    def _regression(self) -> RegressionProblem:
        masses, support = self.own.masses, self.own.support
        assert support is not None
        rest = self.options == len(masses)
        values, weights = self.values[rest], self.weights[rest]
        columns = {p: Column(c.values[rest], c.knots) for p, c in self.columns.items()}
        if not rest.any():  # these rows hold only point masses; EM will bring in the others
            assert self.own.knots is not None
            values, weights = np.setdiff1d(self.own.knots, masses)[:1], np.ones(1)
            columns = {p: Column(c.values[:1], c.knots) for p, c in self.columns.items()}
        values = close_up(values, masses) if support.whole else values
        return RegressionProblem(values, support, columns, weights)


def _table_evidence(counts: Floats) -> float:
    """The BDeu score."""
    cell, column = _PRIOR_ROWS / counts.size, _PRIOR_ROWS * len(counts) / counts.size
    cells = gammaln(counts[counts > 0] + cell) - gammaln(cell)
    return float(cells.sum() - (gammaln(counts.sum(axis=0) + column) - gammaln(column)).sum())
