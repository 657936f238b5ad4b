"""The questions that FLP and FGFM answer alike: probabilities, likelihoods, gaps, information."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import rel_entr

from pgmx.algorithms.decision.rules import Joint, Marginals, Modes, Task
from pgmx.algorithms.inference.batches import Evidence
from pgmx.algorithms.inference.posteriors import Total
from pgmx.inference._engine import Engine, Likelihoods, Names, Question, States
from pgmx.inference._evidence import read_evidence_table, read_query
from pgmx.inference._filling import fill_column
from pgmx.inference._mixed import Means
from pgmx.models._accuracy import Accuracy
from pgmx.models.mixed.fields import filled


class FactorizedInference(Engine):
    """An engine that splits each query into factors that are independent given the evidence."""

    def query(
        self,
        variables: Names,
        evidence: States = None,
        virtual_evidence: Likelihoods = None,
        *,
        do: States = None,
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
        question = self._ask(variables, evidence, virtual_evidence, do)
        if not joint:
            marginals, accuracy = self._answer(question, Marginals(), show_progress)
            factors = {
                name: accuracy.mark(self._as_factor([name], marginal[0]))
                for name, marginal in zip(question.names, marginals, strict=True)
            }
            return accuracy.mark(factors)
        max_cells = self._planner.max_cells
        if math.prod(len(self._vocabulary.states[name]) for name in question.names) > max_cells:
            raise ValueError(
                f"The joint of these {len(question.names)} variables is past the limit of "
                f"max_cells={max_cells:,}. Pass joint=False for their marginals."
            )
        (table,), accuracy = self._answer(question, Joint(), show_progress)
        return accuracy.mark(self._as_factor(question.names, table[0]))

    def predict_probability(
        self,
        rows: pd.DataFrame,
        variables: Names = None,
        virtual_evidence: Likelihoods = None,
        *,
        do: States = None,
        n_jobs: int | None = -1,
        show_progress: bool = True,
    ) -> pd.DataFrame:
        """The probability of each state of each of `variables`, for each row of a table.

        Parameters
        ----------
        rows : pandas.DataFrame
            A column for each observed variable. A missing cell means not observed.
        variables : list, optional
            By default, all those without a column.
        virtual_evidence, do
            As in `query`. They hold for every row.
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
        question = self._ask_rows(variables, rows, virtual_evidence, do)
        columns = [f"{v}_{state}" for v in question.names for state in self._vocabulary.states[v]]
        if (repeated := pd.Index(columns).duplicated()).any():
            raise ValueError(
                f"Two states would share the column {columns[repeated.argmax()]!r}. Ask for their "
                "variables separately."
            )
        marginals, accuracy = self._answer(question, Marginals(), show_progress, n_jobs)
        return accuracy.mark(pd.DataFrame(np.hstack(marginals), rows.index, columns, copy=False))

    def log_probability(
        self,
        rows: pd.DataFrame | States,
        *,
        do: States = None,
        n_jobs: int | None = -1,
        show_progress: bool = True,
    ) -> Any:
        """The natural logarithm of each row's probability, with its gaps summed out.

        Parameters
        ----------
        rows : pandas.DataFrame, or a dict for one row
        do : dict, optional
            As in `query`. It holds for every row.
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
        question = self._ask_of_evidence(rows, do)
        network = question.planner.network
        if network.inputs:
            given = network.with_roots({v: np.zeros(network.sizes[v]) for v in network.inputs})
            question = question._replace(planner=replace(question.planner, network=given))
        if network.ranks is None:  # a last row without evidence gives the partition function
            variables, codes = question.evidence
            nothing = np.where(np.array(variables) < len(self._vocabulary.names), -1, 0)
            codes = np.vstack([codes, nothing.astype(codes.dtype)])
            question = question._replace(evidence=Evidence(variables, codes))
        (totals,), accuracy = self._answer_quietly(question, Total(), show_progress, n_jobs)
        if network.ranks is None:
            if totals[-1] == -np.inf:
                raise ValueError("The model gives every combination of states a weight of zero.")
            totals = totals[:-1] - totals[-1]
            accuracy = Accuracy(np.hypot(accuracy.errors[:-1], accuracy.errors[-1]))
        self._announce(accuracy, Total())
        if question.rows is None:
            return accuracy.mark(float(totals[0]))
        return accuracy.mark(pd.Series(totals, question.rows, name="log_probability"))

    def impute(
        self,
        rows: pd.DataFrame,
        *,
        do: States = None,
        n_jobs: int | None = -1,
        show_progress: bool = True,
    ) -> pd.DataFrame:
        """Fill each row's gaps with their jointly most probable states.

        Variables without a column are summed out. A set of states is replaced by one of them. In a
        `MixedBayesianNetwork`, a number gets its expected value.

        Parameters
        ----------
        rows : pandas.DataFrame
        do : dict, optional
            As in `query`. It holds for every row.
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
        observations = read_evidence_table(rows, self._vocabulary)
        question = self._question(observations, None, do, rows.index)
        codes, gaps = question.evidence.codes[:, : rows.shape[1]], observations.evidence.codes < 0
        is_discrete = np.isin(observations.evidence.variables, list(self._vocabulary.discrete))
        gappy = np.flatnonzero((codes < 0).any(axis=0) & is_discrete)
        question = question._replace(query=[question.evidence.variables[j] for j in gappy])
        (best, _), accuracy = self._answer(question, Modes(1, Task.MODES), show_progress, n_jobs)
        completed = codes.copy()
        completed[:, gappy] = np.where(codes[:, gappy] < 0, best[:, 0], codes[:, gappy])
        columns = {
            j: fill_column(name, column, gaps[:, j], completed[:, j], self._vocabulary)
            if is_discrete[j]
            else column.array
            for j, (name, column) in enumerate(rows.items())
        }
        if len(numeric := np.flatnonzero(gaps.any(axis=0) & ~is_discrete)):
            question = question._replace(query=[question.evidence.variables[j] for j in numeric])
            (means,), later = self._answer(question, Means(), show_progress)
            accuracy = Accuracy(np.maximum(accuracy.errors, later.errors))
            for j, values in zip(numeric.tolist(), means.T, strict=True):
                guesses = pd.Series(values[gaps[:, j]])
                columns[j] = filled(rows.iloc[:, j], gaps[:, j], guesses).array
        return accuracy.mark(pd.DataFrame(columns, rows.index).set_axis(rows.columns, axis=1))

    def information_gain(
        self,
        variables: Names,
        candidates: Names = None,
        evidence: States = None,
        virtual_evidence: Likelihoods = None,
        *,
        do: States = None,
        show_progress: bool = True,
    ) -> pd.Series:
        """How much observing each candidate is expected to tell about `variables`, in nats.

        This is its mutual information with their joint, given the evidence.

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
        question = self._ask(variables, evidence, virtual_evidence, do)
        known = {*question.evidence.variables, *question.query}
        if candidates is None:
            asked = sorted(self._vocabulary.discrete - known)
        else:
            nothing = Evidence((), np.zeros((1, 0), np.int32))
            asked = read_query(candidates, nothing, self._vocabulary, None, "candidates")
        if both := sorted(set(asked).intersection(question.query)):
            raise ValueError(f"Both in variables and candidates: {self._vocabulary.listing(both)}.")
        unknown = [v for v in asked if v not in known]
        gains, accuracy = self._mutual_information(question, unknown, show_progress)
        self._announce(accuracy, Marginals())
        names = pd.Index([self._vocabulary.names[v] for v in asked], tupleize_cols=False)
        found = pd.Series([gains.get(v, 0.0) for v in asked], names, float, "information_gain")
        return accuracy.mark(found.iloc[np.argsort(-found.to_numpy().round(12), kind="stable")])

    def _mutual_information(
        self, question: Question, candidates: list[int], show_progress: bool
    ) -> tuple[dict[int, float], Accuracy]:
        """Each outcome of the query becomes a row of evidence, so one batch serves everyone."""
        sizes, (observed, codes) = question.planner.network.sizes, question.evidence
        width = len(observed) + len(question.query) + sum(sizes[v] for v in candidates)
        if math.prod(sizes[v] for v in question.query) * width > self._planner.max_cells:
            raise ValueError(
                f"The joint of these {len(question.query)} variables with each candidate is past "
                f"the limit of max_cells={self._planner.max_cells:,}. Ask about fewer variables."
            )
        (joint,), accuracy = self._answer_quietly(question, Joint(), show_progress)
        if not candidates:
            return {}, accuracy
        outcomes, weights = np.argwhere(joint[0] > 0), joint[joint > 0]
        codes = np.hstack([codes.repeat(len(outcomes), axis=0), outcomes], dtype=np.int32)
        evidence = Evidence((*observed, *question.query), codes)
        given = question._replace(query=candidates, evidence=evidence)
        conditionals, later = self._answer_quietly(given, Marginals(), show_progress)
        gains = {}
        for candidate, table in zip(candidates, conditionals, strict=True):
            marginal = (weights @ table).clip(min=np.finfo(float).tiny)  # it may underflow
            gains[candidate] = max(0.0, float(weights @ rel_entr(table, marginal).sum(axis=1)))
        return gains, Accuracy(np.hypot(accuracy.errors, later.errors.max()))
