"""The answer to evidence: the distribution of some variables, for each of many rows."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from pgmx.algorithms.decision.distributions import Admits, Listing
from pgmx.algorithms.decision.f_measure import CountDistribution
from pgmx.algorithms.decision.rules import Arrays, Joint, Marginals, Modes, Rule, Task
from pgmx.algorithms.inference.batches import answer
from pgmx.algorithms.inference.evidence import Evidence, code_type
from pgmx.algorithms.inference.factors import split_query
from pgmx.algorithms.inference.network import mixed_network
from pgmx.algorithms.inference.planner import Planner
from pgmx.algorithms.inference.refusals import among_rows
from pgmx.algorithms.inference.solving import Request
from pgmx.algorithms.inference.summaries import (
    Counts,
    Draws,
    Estimates,
    Known,
    Quantiles,
    Ranking,
    Total,
)
from pgmx.algorithms.inference.tables.small_modes import small_mode
from pgmx.algorithms.local_models.distributions import LocalModel

# A factor's combinations that rules may choose among. With more, fewer rows need a search of their
# own, but every row that breaks a rule takes longer.
N_LISTED = 1024


@dataclass(eq=False)
class Posterior:
    """The distribution of the variables of `query`, on a network of any kind.

    A decider takes it as it takes a classifier's `Product`. Nothing is solved until it is asked
    for, and then only what that needs. Any method may raise a `Refusal`.
    """

    planner: Planner
    query: Sequence[int]
    evidence: Evidence
    # For each row, the worst among the answers so far: 0 if exact, a standard error if sampled,
    # and infinite if not known. The posteriors of other variables on these rows share it.
    errors: np.ndarray
    n_jobs: int | None = 1
    show_progress: bool = False
    listed: Listing | None = field(default=None, init=False)  # once `listing` has been asked
    known = None  # as a `Product`, it is given no labels beyond its evidence

    @property
    def is_exact(self) -> bool:
        return not self.errors.any()

    @property
    def n_states(self) -> list[int]:
        return [self.planner.network.sizes[v] for v in self.query]

    @property
    def n_outcomes(self) -> int:
        return math.prod(self.n_states)

    def of(self, query: Sequence[int]) -> "Posterior":
        """The posterior of other variables, given the same evidence."""
        return replace(self, query=query)

    def planned(self, **changes: Any) -> "Posterior":
        """The same, under a planner with these changes."""
        return replace(self, planner=replace(self.planner, **changes))

    def given(self, evidence: Evidence) -> "Posterior":
        """The posterior of the same variables, given other rows."""
        errors = np.zeros(len(evidence))
        return replace(self, evidence=evidence, errors=errors)

    @contextmanager
    def rows(self, rows: np.ndarray | slice) -> Iterator["Posterior"]:
        """The posterior for some rows. Its errors and refusals are mapped back to these rows."""
        part = replace(self, evidence=self.evidence.take(rows), errors=self.errors[rows])
        with among_rows(range(len(self.errors))[rows] if isinstance(rows, slice) else rows):
            yield part
        self.errors[rows] = part.errors

    @cached_property
    def partition(self) -> list[list[int]]:
        """Groups of places in the query that are independent of each other in every row."""
        always = self.evidence.observed(every_row=True)
        relevant = {*self.query, *self.evidence.observed()} - always
        factors = split_query(self.planner.network, relevant, always)
        place = {variable: position for position, variable in enumerate(self.query)}
        groups = [[place[v] for v in factor.labels if v in place] for factor in factors]
        return list(filter(None, [*groups, [place[v] for v in self.query if v in always]]))

    @cached_property
    def factors(self) -> list["Posterior"]:
        return [self.of([self.query[place] for place in group]) for group in self.partition]

    def decide(self, rule: Rule) -> Arrays:
        """The rule's answer, from that for each factor. Its labels are the places in the query."""
        if isinstance(rule, Modes) and rule.k > 1:
            rule = Ranking(min(rule.k, self.n_outcomes), rule.task)
        if not len(self.evidence):
            return self._no_answers(rule)
        request = Request(self.planner, self.query, self.evidence, rule)
        *answers, errors = answer(request, self.n_jobs, self.show_progress)
        np.maximum(self.errors, errors, out=self.errors)
        return tuple(answers)

    def best(self, k: int) -> tuple[np.ndarray, np.ndarray]:
        states, scores = self.decide(Modes(k))
        return states, scores

    def listing(self, admits: Admits) -> Listing:
        self.listed = Listing(*self.best(N_LISTED))
        return self.listed

    def marginals(self) -> list[np.ndarray]:
        return list(self.decide(Marginals()))

    def counts(self, positive: np.ndarray) -> CountDistribution:
        return CountDistribution(*self.decide(Counts(positive)))

    def joint(self) -> np.ndarray:
        return self.decide(Joint())[0]

    def mode(self) -> np.ndarray:
        """(rows, labels): the most probable combination, where all have states."""
        if self.planner.network.models:
            return np.column_stack(self.decide(Estimates())).astype(np.intp)
        if states := small_mode(self.planner, self.query, self.evidence):
            return np.array([states])
        return self.decide(Modes(1, Task.MODES))[0][:, 0]

    def estimates(self) -> list[np.ndarray]:
        """The most probable combination of the states, and the mean of each number."""
        if not self.planner.network.models:
            return list(self.mode().T)
        pairs = zip(self.decide(Estimates()), self.n_states, strict=True)
        return [found.astype(np.intp) if n_states else found for found, n_states in pairs]

    def quantiles(self, levels: np.ndarray) -> list[np.ndarray]:
        return list(self.decide(Quantiles(levels)))

    def draw(self, n: int) -> list[np.ndarray]:
        """For each variable, (rows, n)."""
        return list(self.decide(Draws(n, self.planner.seed)))

    def sample(self, uniforms: np.ndarray) -> np.ndarray:
        """As many draws (rows, samples, labels). Hidden variables need random numbers too."""
        return np.stack(self.draw(uniforms.shape[1]), axis=2)

    def log_total(self) -> np.ndarray:
        """The log-probability of each row's evidence."""
        return self.of([]).decide(Total())[0]

    def log_probability(self, codes: np.ndarray) -> np.ndarray:
        """Of one combination for each row."""
        both = replace(self, evidence=self.evidence.with_columns(self.query, codes))
        return np.minimum(both.log_total() - self.log_total(), 0)

    def _no_answers(self, rule: Rule) -> Arrays:
        """Empty answers for a table without rows. A dummy row gives them their shapes."""
        places = np.arange(len(self.query))
        certain = Known([np.zeros(1, np.intp)] * len(places), self.n_states, 1)
        summary = rule.summarise(places.tolist(), certain)
        return tuple(own[:0] for own in rule.combine([summary], places))


def log_likelihoods(
    models: Sequence[LocalModel],
    sizes: Sequence[int],
    values: Sequence[np.ndarray],
    known: np.ndarray,
    seed: int,
    n_samples: int = 64,
) -> np.ndarray:
    """Of rows as arrays [variable, row], with the cells that are not `known` summed out."""
    states = [own if size else np.zeros(len(own)) for own, size in zip(values, sizes, strict=True)]
    codes = np.where(known, states, -1).T.astype(code_type(max(*sizes, 1)))
    numbers = {v: values[v] for v, size in enumerate(sizes) if not size}
    evidence = Evidence(tuple(range(len(models))), codes, numbers)
    planner = Planner(mixed_network(models, sizes), n_samples, seed)
    return Posterior(planner, (), evidence, np.zeros(len(codes))).log_total()
