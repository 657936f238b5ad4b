"""What FLP and FGFM share: reading the model, running a decision, and wording its refusals."""

import math
import time
import warnings
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import replace
from functools import lru_cache, partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pgmpy.factors.discrete import DiscreteFactor

from pgmx._running import notice
from pgmx._stored import Stored
from pgmx.algorithms.decision.distributions import log
from pgmx.algorithms.decision.rules import Arrays, Modes, Rule, Task
from pgmx.algorithms.inference.batches import Batch, Evidence
from pgmx.algorithms.inference.deadlines import until
from pgmx.algorithms.inference.factor_plans import Plan
from pgmx.algorithms.inference.gaps import solve_table
from pgmx.algorithms.inference.planner import Planner
from pgmx.algorithms.inference.query_factors import Factor
from pgmx.algorithms.inference.refusals import (
    MissingInputs,
    NoSample,
    OutOfTime,
    Refusal,
    TooLarge,
    TooManySamples,
)
from pgmx.algorithms.inference.small_modes import SmallModes
from pgmx.data.columns import MISSING
from pgmx.data.roles import check_count, draw_seed
from pgmx.inference._delegation import delegated_plan
from pgmx.inference._evidence import (
    Observations,
    in_row,
    read_evidence,
    read_evidence_table,
    read_interventions,
    read_query,
)
from pgmx.inference._mixed import Means, MixedSolver, Numbers, read_mixed_model
from pgmx.inference._reading import check_discrete, read_likelihoods, read_model
from pgmx.models import MixedBayesianNetwork
from pgmx.models._accuracy import Accuracy

with warnings.catch_warnings():
    # pgmpy's engines import its deprecated estimators, which pgmx's users did not ask for.
    warnings.simplefilter("ignore", FutureWarning)
    from pgmpy.inference import ApproxInference, BeliefPropagation, Inference, VariableElimination

MAX_CELLS = 50_000_000
_ENGINES = (VariableElimination, BeliefPropagation, ApproxInference)
_KEPT_PLANS = 1024
_KEPT_QUERIES = 64

Names = Iterable[Hashable] | None
States = Mapping[Hashable, Any] | None
Likelihoods = Iterable[DiscreteFactor] | None


class Question(NamedTuple):
    """A user's arguments, checked and numbered."""

    query: list[int]
    names: list[Hashable]
    evidence: Evidence
    planner: Planner  # its network includes the virtual evidence and the interventions
    rows: pd.Index | None  # the index of the table of evidence, if there is one
    sensed: tuple[int, ...]  # the variables with sets of states, whose sensors follow the model's
    forced: tuple[int, ...]  # by `do`
    numbers: Numbers  # on a network that has them
    deadline: float


class Engine(Stored, Inference):
    """Turns a user's arguments into a `Question`, and that into arrays or an error."""

    def __init__(
        self,
        model: Any,
        engine: type | str | None = None,
        *,
        max_cells: int = MAX_CELLS,
        n_samples: int = 10_000,
        random_state: int | None = 0,
        time_limit: float | None = None,
    ) -> None:
        self._is_mixed = isinstance(model, MixedBayesianNetwork)
        if not self._is_mixed:
            check_discrete(model)
        is_pgmpys = isinstance(engine, type) and issubclass(engine, _ENGINES)
        if is_pgmpys and self._is_mixed:
            raise TypeError(
                "pgmpy's engines know no numbers. Leave engine out, or bin the network's numbers "
                "with to_discrete."
            )
        if not (is_pgmpys or engine is None or (isinstance(engine, str) and engine == "auto")):
            raise TypeError(
                "engine must be None, 'auto' or one of pgmpy's classes VariableElimination, "
                f"BeliefPropagation and ApproxInference, not {engine!r}."
            )
        check_count(max_cells, "max_cells")
        check_count(n_samples, "n_samples")
        if time_limit is not None:
            if isinstance(time_limit, bool) or not isinstance(time_limit, Real):
                raise TypeError(f"time_limit must be a number of seconds, not {time_limit!r}.")
            if not time_limit > 0:
                raise ValueError(f"time_limit must be more than 0 seconds, not {time_limit}.")
        super().__init__(model)
        self.engine = engine
        self._options = {
            "max_cells": int(max_cells),
            "n_samples": int(n_samples),
            "random_state": random_state,
            "time_limit": time_limit,
        }
        self._vocabulary, network = (read_mixed_model if self._is_mixed else read_model)(model)
        self._planner = Planner(
            network,
            int(max_cells),
            sample=isinstance(engine, type) and issubclass(engine, ApproxInference),
            n_samples=int(n_samples),
            seed=draw_seed(random_state),
            may_sample=engine == "auto",
            time_limit=None if time_limit in (None, math.inf) else time_limit,
        )
        self._kept_plan = lru_cache(_KEPT_PLANS)(self._planner.plan)
        self._kept_modes = lru_cache(_KEPT_QUERIES)(
            partial(SmallModes.plan, network, self._kept_plan)
        )

    def _state(self) -> dict[str, Any]:
        """Only the arguments, so that a pickle does not depend on pgmx's inner workings."""
        return {"model": self.model, "engine": self.engine, **self._options}

    def _restore(self, state: dict[str, Any]) -> None:
        Engine.__init__(self, **state)

    def _ask(
        self, variables: Names, evidence: States, virtual_evidence: Likelihoods, do: States
    ) -> Question:
        question = self._question(read_evidence(evidence, self._vocabulary), virtual_evidence, do)
        return self._about(variables, question)

    def _ask_rows(
        self, variables: Names, frame: pd.DataFrame, virtual_evidence: Likelihoods, do: States
    ) -> Question:
        observations = read_evidence_table(frame, self._vocabulary)
        question = self._question(observations, virtual_evidence, do, frame.index)
        return self._about(variables, question)

    def _ask_of_evidence(self, rows: Any, do: States) -> Question:
        """A question without a query, on a table or on one row."""
        if isinstance(rows, pd.DataFrame):
            return self._question(read_evidence_table(rows, self._vocabulary), None, do, rows.index)
        return self._question(read_evidence(rows, self._vocabulary), None, do)

    def _question(
        self,
        observations: Observations,
        virtual_evidence: Likelihoods,
        do: States,
        index: pd.Index | None = None,
    ) -> Question:
        """Interventions, sets of states and likelihoods all become part of the network."""
        (evidence, sets, values), planner = observations, self._planner
        end, network = time.time() + (planner.time_limit or math.inf), planner.network
        forced, settings = read_interventions(do, self._vocabulary)
        if forced:
            if network.ranks is None:
                raise ValueError("do= needs a Bayesian network: this model has no directions.")
            certain = {v: np.arange(network.sizes[v]) == state for v, state in forced.items()}
            network = network.with_roots({v: log(1.0 * mask) for v, mask in certain.items()})
            evidence = evidence.filled(forced)
        for variable, (allowed, choices) in sets.items():
            # A Bayesian network prunes a sensor that is not observed. Others must observe it.
            codes = choices if network.ranks is None else np.where(choices > 0, choices, MISSING)
            evidence = evidence.with_column(len(network.sizes), codes)
            network = network.with_sensor(variable, allowed)
        if virtual_evidence is not None:
            network = network.with_likelihoods(read_likelihoods(virtual_evidence, self._vocabulary))
        if network is not planner.network:
            planner = replace(planner, network=network)
        numbers = Numbers(values, settings)
        return Question([], [], evidence, planner, index, tuple(sets), tuple(forced), numbers, end)

    def _about(self, variables: Names, question: Question) -> Question:
        vocabulary = self._vocabulary
        query = read_query(
            variables, question.evidence, vocabulary, question.rows, forced=question.forced
        )
        return question._replace(query=query, names=[vocabulary.names[v] for v in query])

    def _answer(
        self, question: Question, rule: Rule | Means, show_progress: bool, n_jobs: int | None = 1
    ) -> tuple[Arrays, Accuracy]:
        answers, accuracy = self._answer_quietly(question, rule, show_progress, n_jobs)
        self._announce(accuracy, rule)
        return answers, accuracy

    def _answer_quietly(
        self, question: Question, rule: Rule | Means, show_progress: bool, n_jobs: int | None = 1
    ) -> tuple[Arrays, Accuracy]:
        """For a step towards an answer, whose rows are not the user's."""
        try:
            with until(question.deadline):
                answers = self._solve(question, rule, show_progress, n_jobs)
        except Refusal as refusal:
            raise ValueError(self._explain(refusal, question)) from None
        return answers[:-1], Accuracy(answers[-1])

    def _announce(self, accuracy: Accuracy, rule: Rule | Means) -> None:
        """Give notice of an answer that is not exact, unless the user asked for sampling."""
        if accuracy.errors.any() and not self._planner.sample:
            cause = "as numbers are hidden" if self._is_mixed else "within max_cells and time_limit"
            estimate = "a log-probability" if rule.task is Task.TOTAL else "a probability"
            if isinstance(rule, Means):
                estimate = "an expected value, in standard deviations,"
            notice(accuracy.describe(cause, estimate, isinstance(rule, Modes)))

    def _solve(
        self, question: Question, rule: Rule | Means, show_progress: bool, n_jobs: int | None
    ) -> Arrays:
        planner, evidence = question.planner, question.evidence
        if self._is_mixed or isinstance(rule, Means):
            given = evidence, question.numbers, question.forced
            return MixedSolver(self.model, planner, *given, show_progress).solve(
                question.query, rule
            )
        asked = question.query, evidence, rule, self._planning(question)
        if len(evidence.codes) > 1 or question.rows is not None:
            return solve_table(planner, *asked, n_jobs, show_progress)
        batch = Batch(planner.network, *asked, show_progress)
        return batch.solve(1, show_progress and batch.has_long_rows)

    def _planning(self, question: Question) -> Callable[[Factor, Task], Plan]:
        # pgmpy's engines take one row at a time, so a table never goes through them.
        is_single = question.rows is None and len(question.evidence.codes) == 1
        if isinstance(self.engine, type) and not self._planner.sample and is_single:
            return partial(delegated_plan, question.planner, self.engine, self._vocabulary.names)
        return self._kept_plan if question.planner is self._planner else question.planner.plan

    def _explain(self, refusal: Refusal, question: Question) -> str:
        where = in_row(question.rows, refusal.row)
        owners = [*range(len(self._vocabulary.names)), *question.sensed]
        listing = self._vocabulary.listing(dict.fromkeys(owners[v] for v in refusal.variables))
        if isinstance(refusal, OutOfTime):
            may_sample = self._planner.may_sample or self._planner.sample
            hint = (
                "" if may_sample or self._is_mixed else ", or pass engine='auto' to allow sampling"
            )
            what = "an answer" if question.rows is None else "an answer for every row"
            return (
                f"time_limit={self._planner.time_limit:g} seconds passed before there was {what}. "
                f"Raise it{hint}."
            )
        if isinstance(refusal, TooLarge):
            return (
                f"The factor of {listing} is too large to solve exactly given the evidence{where}: "
                f"it is past the limit of max_cells={self._planner.max_cells:,}. Pass "
                "engine='auto' or ApproxInference to sample it, or raise max_cells."
            )
        if isinstance(refusal, TooManySamples):
            return (
                f"n_samples={self._planner.n_samples:,} is past the limit of {refusal.most:,} for "
                f"the factor of {listing}."
            )
        if isinstance(refusal, MissingInputs):
            return (
                "This network is conditional on its features, and knows nothing of their "
                f"distribution. The evidence{where} must include {listing}."
            )
        variables, codes = question.evidence
        potentials = question.planner.network.potentials
        states = dict(zip(variables, codes[refusal.row].tolist(), strict=True))
        if defied := [v for v in question.forced if potentials[v].values[states[v], 0] < 0]:
            return (
                f"The evidence{where} is impossible: do sets {self._vocabulary.listing(defied)} to "
                "another state. To intervene on every row, drop what do sets from the evidence."
            )
        among = f" The conflict involves {listing}." if listing else ""
        if isinstance(refusal, NoSample):
            return (
                f"The evidence{where} is impossible, or so unlikely that none of "
                f"n_samples={self._planner.n_samples:,} agrees with it.{among}"
            )
        return f"The evidence{where} is impossible: the model gives it probability zero.{among}"

    def _as_factor(self, names: list[Hashable], table: np.ndarray) -> DiscreteFactor:
        states = {name: list(self._vocabulary.states[name]) for name in names}
        return DiscreteFactor(names, table.shape, table, state_names=states)

    def _as_dict(self, question: Question, codes: Iterable[int]) -> dict[Hashable, Any]:
        pairs = zip(question.names, codes, strict=True)
        return {name: self._vocabulary.states[name][code] for name, code in pairs}

    def _as_frame(self, question: Question, codes: np.ndarray) -> pd.DataFrame:
        columns = [
            pd.Index(self._vocabulary.states[name], tupleize_cols=False).take(column)
            for name, column in zip(question.names, codes.T, strict=True)
        ]
        frame = pd.DataFrame(dict(enumerate(columns)), index=question.rows)
        return frame.set_axis(pd.Index(question.names, tupleize_cols=False), axis=1)
