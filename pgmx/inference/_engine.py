"""The base of FLP and FGFM: the queries that they share."""

from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from pgmpy.factors.discrete import DiscreteFactor

from pgmx._stored import Stored
from pgmx.algorithms.inference.information import information_gains
from pgmx.algorithms.inference.planner import MAX_CELLS
from pgmx.inference._reading import read_likelihoods
from pgmx.inference._setup import Inference, asker_of, check_arguments
from pgmx.models._asking import answers
from pgmx.models._asking.asker import Names, Values
from pgmx.models._asking.question import Question

Likelihoods = Iterable[DiscreteFactor] | None


class Engine(Stored, Inference):
    """An engine that splits each query into factors that are independent given the evidence."""

    def __init__(
        self,
        model: Any,
        engine: type | str | None = None,
        *,
        max_cells: int = MAX_CELLS,
        n_samples: int | None = None,
        random_state: int | None = 0,
        time_limit: float | None = None,
    ) -> None:
        check_arguments(model, engine, max_cells, n_samples, time_limit)
        super().__init__(model)
        self.engine = engine
        self._options: dict[str, Any] = {
            "max_cells": int(max_cells),
            "n_samples": n_samples and int(n_samples),
            "random_state": random_state,
            "time_limit": time_limit,
        }
        self._asker = asker_of(model, engine, **self._options)

    def query(
        self,
        variables: Names,
        evidence: Values = None,
        virtual_evidence: Likelihoods = None,
        *,
        do: Values = None,
        joint: bool = True,
        show_progress: bool = True,
    ) -> Any:
        """The normalised distribution of `variables` given the evidence.

        Parameters
        ----------
        variables : list
        evidence : dict, optional
            The observed state of each variable, or a set of the states that it may be in. None or
            NaN means not observed.
        virtual_evidence : list of TabularCPD or DiscreteFactor, optional
            Likelihoods, each on one variable.
        do : dict, optional
            Variables that an intervention sets to these states, cutting them from their parents.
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
        question = self._ask(variables, evidence, virtual_evidence, do, show_progress)
        names = question.names
        with question.solving() as posterior:
            if joint:
                what = f"The joint of these {len(names)} variables is"
                question.check_cells(
                    posterior.n_outcomes, what, " Pass joint=False for their marginals."
                )
                return question.finish(self._as_factor(names, posterior.joint()[0]))
            pairs = zip(names, posterior.marginals(), strict=True)
        return question.finish({n: question.mark(self._as_factor([n], p[0])) for n, p in pairs})

    def predict_probability(
        self,
        rows: Any,
        variables: Names = None,
        virtual_evidence: Likelihoods = None,
        *,
        do: Values = None,
        n_jobs: int | None = -1,
        show_progress: bool = True,
    ) -> pd.DataFrame:
        """The probability of each state of each of `variables`, for each row of a table.

        Parameters
        ----------
        rows : pandas.DataFrame, or a dict for one row
            A column for each observed variable. A missing cell means not observed.
        variables : list, optional
            By default, all those without a column. A state that a row holds for one is left aside.
        virtual_evidence, do
            As in `query`. They hold for every row, and `do` takes the place of the rows' own cells.
        n_jobs : int, default -1
        show_progress : bool, default True

        Returns
        -------
        pandas.DataFrame
            A column ``f"{variable}_{state}"`` for each state, with the index of `rows`.

        Examples
        --------
        >>> from pgmpy.factors.discrete import TabularCPD
        >>> from pgmpy.models import DiscreteBayesianNetwork
        >>> from pgmx.inference import FLP
        >>> network = DiscreteBayesianNetwork([("flu", "fever")])
        >>> fever = TabularCPD("fever", 2, [[0.9, 0.2], [0.1, 0.8]], ["flu"], [2])
        >>> network.add_cpds(TabularCPD("flu", 2, [[0.75], [0.25]]), fever)
        >>> import pandas as pd
        >>> FLP(network).predict_probability(pd.DataFrame({"fever": [1, None]})).round(3)
           flu_0  flu_1
        0  0.273  0.727
        1  0.750  0.250
        """
        question = self._ask_rows(
            variables, rows, virtual_evidence, do, n_jobs=n_jobs, show_progress=show_progress
        )
        return answers.probabilities(question)

    def log_probability(
        self,
        rows: Any,
        *,
        do: Values = None,
        n_jobs: int | None = -1,
        show_progress: bool = True,
    ) -> Any:
        """The natural logarithm of each row's probability, with its gaps summed out.

        Parameters
        ----------
        rows : pandas.DataFrame, or a dict for one row
        do : dict, optional
            As in `predict_probability`.
        n_jobs : int, default -1
        show_progress : bool, default True

        Returns
        -------
        pandas.Series, or a float for a dict
            Minus infinity for an impossible row. On a network that is conditional on its
            features, the probability is that of the other variables given them.

        Examples
        --------
        >>> from pgmpy.factors.discrete import TabularCPD
        >>> from pgmpy.models import DiscreteBayesianNetwork
        >>> from pgmx.inference import FLP
        >>> network = DiscreteBayesianNetwork([("flu", "fever")])
        >>> fever = TabularCPD("fever", 2, [[0.9, 0.2], [0.1, 0.8]], ["flu"], [2])
        >>> network.add_cpds(TabularCPD("flu", 2, [[0.75], [0.25]]), fever)
        >>> round(FLP(network).log_probability({"flu": 1, "fever": 1}), 3)  # log(0.25 * 0.8)
        -1.609
        """
        question = self._asker.about_evidence(rows, do, n_jobs=n_jobs, show_progress=show_progress)
        totals = answers.log_probabilities(question, "log_probability")
        return question.mark(float(totals.iloc[0])) if question.seen.index is None else totals

    def impute(
        self,
        rows: Any,
        *,
        do: Values = None,
        n_jobs: int | None = -1,
        show_progress: bool = True,
    ) -> pd.DataFrame:
        """Fill each row's gaps with their jointly most probable states.

        Variables without a column are summed out. A set of states is replaced by one of them. In a
        `MixedBayesianNetwork`, a number gets its expected value.

        Parameters
        ----------
        rows : pandas.DataFrame, or a dict for one row
        do : dict, optional
            As in `predict_probability`.
        n_jobs : int, default -1
        show_progress : bool, default True

        Returns
        -------
        pandas.DataFrame
            A copy of `rows`, whose observed cells are as they were.

        Examples
        --------
        >>> from pgmpy.factors.discrete import TabularCPD
        >>> from pgmpy.models import DiscreteBayesianNetwork
        >>> from pgmx.inference import FLP
        >>> network = DiscreteBayesianNetwork([("flu", "fever")])
        >>> fever = TabularCPD("fever", 2, [[0.9, 0.2], [0.1, 0.8]], ["flu"], [2])
        >>> network.add_cpds(TabularCPD("flu", 2, [[0.75], [0.25]]), fever)
        >>> import pandas as pd
        >>> FLP(network).impute(pd.DataFrame({"flu": [None, 0], "fever": [1, None]}))
           flu  fever
        0  1.0    1.0
        1  0.0    0.0
        """
        asker = self._asker
        if asker.planner.network.models and not self._options["n_samples"]:
            fewer = replace(asker.planner, n_samples=answers.EFFECTIVE_SIZE_TO_IMPUTE)
            asker = replace(asker, planner=fewer)
        return answers.imputed(asker, rows, do, n_jobs=n_jobs, show_progress=show_progress)

    def information_gain(
        self,
        variables: Names,
        candidates: Names = None,
        evidence: Values = None,
        virtual_evidence: Likelihoods = None,
        *,
        do: Values = None,
        show_progress: bool = True,
    ) -> pd.Series:
        """How much observing each candidate is expected to tell about `variables`, in nats.

        This is its mutual information with their joint, given the evidence. Where a candidate
        depends on more of their combinations than `max_cells` allows, `n_samples` of those are
        drawn, and the answer is marked as not exact.

        Parameters
        ----------
        variables : list
        candidates : list, optional
            By default, all others with states that are not observed. One that is observed gains 0.
        evidence, virtual_evidence, do, show_progress
            As in `query`.

        Returns
        -------
        pandas.Series
            By candidate, the best next observation first.

        References
        ----------
        .. [1] D. Lindley, "On a Measure of the Information Provided by an Experiment", Annals of
           Mathematical Statistics 27, 1956.

        Examples
        --------
        >>> from pgmpy.factors.discrete import TabularCPD
        >>> from pgmpy.models import DiscreteBayesianNetwork
        >>> from pgmx.inference import FLP
        >>> network = DiscreteBayesianNetwork([("flu", "fever")])
        >>> fever = TabularCPD("fever", 2, [[0.9, 0.2], [0.1, 0.8]], ["flu"], [2])
        >>> network.add_cpds(TabularCPD("flu", 2, [[0.75], [0.25]]), fever)
        >>> FLP(network).information_gain(["flu"], ["fever"]).round(3).to_dict()
        {'fever': 0.219}
        """
        question = self._ask(variables, evidence, virtual_evidence, do, show_progress)
        schema, query = question.schema, question.posterior.query
        known = {*question.posterior.evidence.observed(), *query}
        if candidates is None:
            asked = [v for v in self._asker.columns if v in schema.discrete and v not in known]
        else:
            question.check_states(asked := self._asker.variables(candidates, "candidates"))
        if both := schema.listing(v for v in asked if v in query):
            raise ValueError(f"Both in variables and candidates: {both}.")
        question.what_if.check(asked)
        with question.solving() as posterior:
            gains = information_gains(posterior, [v for v in asked if v not in known])
        names = pd.Index([schema.names[v] for v in asked], tupleize_cols=False)
        found = pd.Series([gains.get(v, 0.0) for v in asked], names, float, "information_gain")
        ranking = np.argsort(-found.to_numpy().round(12), kind="stable")
        return question.finish(found.iloc[ranking], "a gain")

    def _as_factor(self, names: list[Hashable], table: np.ndarray) -> DiscreteFactor:
        states = {name: list(self._asker.schema.states[name]) for name in names}
        return DiscreteFactor(names, table.shape, table, state_names=states)

    def _state(self) -> dict[str, Any]:
        """Only the arguments, so that a pickle does not depend on pgmx's inner workings."""
        return {"model": self.model, "engine": self.engine, **self._options}

    def _restore(self, state: dict[str, Any]) -> None:
        Engine.__init__(self, **state)

    def _ask(
        self,
        variables: Names,
        evidence: Values,
        virtual_evidence: Likelihoods,
        do: Values,
        show_progress: bool,
    ) -> Question:
        likelihoods = read_likelihoods(virtual_evidence, self._asker.schema)
        return self._asker.about_case(
            evidence, variables, do, likelihoods, show_progress=show_progress
        ).check_states()

    def _ask_rows(
        self, variables: Names, rows: Any, virtual_evidence: Likelihoods, do: Values, **options: Any
    ) -> Question:
        likelihoods = read_likelihoods(virtual_evidence, self._asker.schema)
        return self._asker.about_rows(rows, variables, do, likelihoods, **options).check_states()
