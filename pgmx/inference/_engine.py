"""What FLP and FGFM share: reading the model, running a decision, and wording its refusals."""

import math
import warnings
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pgmpy.factors.discrete import DiscreteFactor

from pgmx._stored import Stored
from pgmx.algorithms.decision.rules import Arrays, Joint, Marginals, Rule, Task
from pgmx.algorithms.inference.batches import Batch, Evidence
from pgmx.algorithms.inference.factor_plans import Plan
from pgmx.algorithms.inference.planner import Planner
from pgmx.algorithms.inference.query_factors import Factor
from pgmx.algorithms.inference.refusals import (
    MissingInputs,
    NoSample,
    Refusal,
    TooLarge,
    TooManySamples,
)
from pgmx.algorithms.inference.small_modes import SmallModes
from pgmx.data.roles import check_count, draw_seed
from pgmx.inference._delegation import delegated_plan
from pgmx.inference._evidence import in_row, read_evidence, read_evidence_table, read_query
from pgmx.inference._reading import check_discrete, read_likelihoods, read_model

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
    planner: Planner  # its network includes the virtual evidence
    rows: pd.Index | None  # the index of the table of evidence, if there is one


class FactorizedInference(Stored, Inference):
    """An engine that splits each query into factors that are independent given the evidence."""

    def __init__(
        self,
        model: Any,
        engine: type | None = None,
        *,
        max_cells: int = MAX_CELLS,
        n_samples: int = 10_000,
        random_state: int | None = 0,
    ) -> None:
        check_discrete(model)
        if engine is not None and not (isinstance(engine, type) and issubclass(engine, _ENGINES)):
            raise TypeError(
                "engine must be None or one of pgmpy's classes VariableElimination, "
                f"BeliefPropagation and ApproxInference, not {engine!r}."
            )
        check_count(max_cells, "max_cells")
        check_count(n_samples, "n_samples")
        super().__init__(model)
        self.engine = engine
        self._options = {
            "max_cells": int(max_cells),
            "n_samples": int(n_samples),
            "random_state": random_state,
        }
        self._vocabulary, network = read_model(model)
        sample = engine is not None and issubclass(engine, ApproxInference)
        seed = draw_seed(random_state)
        self._planner = Planner(network, int(max_cells), sample, int(n_samples), seed)
        self._kept_plan = lru_cache(_KEPT_PLANS)(self._planner.plan)
        self._kept_modes = lru_cache(_KEPT_QUERIES)(
            partial(SmallModes.plan, network, self._kept_plan)
        )

    def _state(self) -> dict[str, Any]:
        """Only the arguments, so that a pickle does not depend on pgmx's inner workings."""
        return {"model": self.model, "engine": self.engine, **self._options}

    def _restore(self, state: dict[str, Any]) -> None:
        FactorizedInference.__init__(self, **state)

    def query(
        self,
        variables: Names,
        evidence: States = None,
        virtual_evidence: Likelihoods = None,
        *,
        joint: bool = True,
        show_progress: bool = True,
    ) -> Any:
        """The normalised distribution of `variables` given the evidence.

        Parameters
        ----------
        variables : list
        evidence : dict, optional
            The observed state of each variable. None or NaN means not observed.
        virtual_evidence : list of TabularCPD or DiscreteFactor, optional
            Likelihoods, each on one variable.
        joint : bool, default True
            If False, give each variable's marginal, without building the joint.
        show_progress : bool, default True
            Only a query that takes long shows a bar.

        Returns
        -------
        DiscreteFactor, or a dict of one for each variable

        Examples
        --------
        >>> from pgmpy.factors.discrete import TabularCPD
        >>> from pgmpy.models import DiscreteBayesianNetwork
        >>> from pgmx.inference import FLP
        >>> network = DiscreteBayesianNetwork([("flu", "fever")])
        >>> fever = TabularCPD("fever", 2, [[0.9, 0.2], [0.1, 0.8]], ["flu"], [2])
        >>> network.add_cpds(TabularCPD("flu", 2, [[0.75], [0.25]]), fever)
        >>> FLP(network).query(["fever"]).values.round(3).tolist()
        [0.725, 0.275]
        """
        question = self._ask(variables, evidence, virtual_evidence)
        if not joint:
            marginals = self._answer(question, Marginals(), show_progress)
            return {
                name: self._as_factor([name], marginal[0])
                for name, marginal in zip(question.names, marginals, strict=True)
            }
        max_cells = self._planner.max_cells
        if math.prod(len(self._vocabulary.states[name]) for name in question.names) > max_cells:
            raise ValueError(
                f"The joint of these {len(question.names)} variables is past the limit of "
                f"max_cells={max_cells:,}. Pass joint=False for their marginals."
            )
        (table,) = self._answer(question, Joint(), show_progress)
        return self._as_factor(question.names, table[0])

    def _ask(self, variables: Names, evidence: States, virtual_evidence: Likelihoods) -> Question:
        encoded = read_evidence(evidence, self._vocabulary)
        return self._question(variables, encoded, virtual_evidence, None)

    def _ask_rows(
        self, variables: Names, frame: pd.DataFrame, virtual_evidence: Likelihoods
    ) -> Question:
        encoded = read_evidence_table(frame, self._vocabulary)
        return self._question(variables, encoded, virtual_evidence, frame.index)

    def _question(
        self,
        variables: Names,
        evidence: Evidence,
        virtual_evidence: Likelihoods,
        index: pd.Index | None,
    ) -> Question:
        query = read_query(variables, evidence, self._vocabulary, index)
        planner = self._planner
        if virtual_evidence is not None:
            likelihoods = read_likelihoods(virtual_evidence, self._vocabulary)
            planner = replace(planner, network=planner.network.with_likelihoods(likelihoods))
        return Question(query, [self._vocabulary.names[v] for v in query], evidence, planner, index)

    def _answer(
        self, question: Question, rule: Rule, show_progress: bool, n_jobs: int | None = 1
    ) -> Arrays:
        query, _, evidence, planner, index = question
        try:
            plan = self._planning(question)
            batch = Batch(planner.network, query, evidence, rule, plan, show_progress)
            return batch.solve(n_jobs, show_progress and (index is not None or batch.has_long_rows))
        except Refusal as refusal:
            raise ValueError(self._explain(refusal, question)) from None

    def _planning(self, question: Question) -> Callable[[Factor, Task], Plan]:
        # pgmpy's engines take one row at a time, so a table never goes through them.
        if self.engine is not None and not self._planner.sample and question.rows is None:
            return partial(delegated_plan, question.planner, self.engine, self._vocabulary.names)
        return self._kept_plan if question.planner is self._planner else question.planner.plan

    def _explain(self, refusal: Refusal, question: Question) -> str:
        where = in_row(question.rows, refusal.row)
        listing = self._vocabulary.listing(refusal.variables)
        if isinstance(refusal, TooLarge):
            return (
                f"The factor of {listing} is too large to solve exactly given the evidence{where}: "
                f"it is past the limit of max_cells={self._planner.max_cells:,}. Pass "
                "engine=ApproxInference to sample it, or raise max_cells."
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
