"""The most probable states of many variables."""

import math
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from pgmx.algorithms.decision.rules import Modes, Task
from pgmx.algorithms.decision.top_k import check_k
from pgmx.inference._engine import Likelihoods, Names, Question, States
from pgmx.inference._questions import FactorizedInference


class FLP(FactorizedInference):
    """MAP decisions as the product of the modes of independent factors (F-LP).

    Variables that are neither queried nor observed are summed out. The joint of the query is
    never built. One engine may serve many threads.

    Parameters
    ----------
    model : DiscreteBayesianNetwork, DiscreteMarkovNetwork, FactorGraph or JunctionTree
        Its tables are read now: make a new engine after changing them. Or a
        `MixedBayesianNetwork`, whose numbers may be evidence. Those that are hidden are sampled,
        with a notice, where the answer depends on them.
    engine : "auto", VariableElimination, BeliefPropagation or ApproxInference, optional
        By default, pgmx's own exact elimination solves every factor. One of pgmpy's exact engines
        takes over the small factors of single queries. ApproxInference asks for sampling.
        "auto" is exact where it can be, and elsewhere samples, with a notice.
    max_cells : int, default 50,000,000
        The most table cells that a factor's exact solution may hold. One that needs more is solved
        in parts, and refused if those would compute over 64 times as many.
    n_samples : int, default 10,000
        For each factor and row, when sampling.
    random_state : int or None, default 0
        The seed for sampling.
    time_limit : float, optional
        Seconds for each call. When they have passed, it gives the best answer so far, with a
        notice, or else an error. `is_exact` tells such an answer from a proven one.

    References
    ----------
    .. [1] M. Gasse, "Probabilistic Graphical Model Structure Learning: Application to Multi-Label
       Classification", PhD thesis, Université Lyon 1, 2017, chapter 5.

    Examples
    --------
    >>> from pgmpy.factors.discrete import TabularCPD
    >>> from pgmpy.models import DiscreteBayesianNetwork
    >>> from pgmx.inference import FLP
    >>> network = DiscreteBayesianNetwork([("flu", "fever")])
    >>> fever = TabularCPD("fever", 2, [[0.9, 0.2], [0.1, 0.8]], ["flu"], [2])
    >>> network.add_cpds(TabularCPD("flu", 2, [[0.75], [0.25]]), fever)
    >>> FLP(network).map_query(["flu"], {"fever": 1})
    {'flu': 1}
    """

    def map_query(
        self,
        variables: Names = None,
        evidence: States = None,
        virtual_evidence: Likelihoods = None,
        *,
        do: States = None,
        return_probability: bool = False,
        show_progress: bool = True,
    ) -> Any:
        """The jointly most probable states of `variables`.

        Parameters
        ----------
        variables : list, optional
            By default, all those that are not observed.
        evidence : dict, optional
            The observed state of each variable, or a set of the states that it may be in. None or
            NaN means not observed.
        virtual_evidence : list of TabularCPD or DiscreteFactor, optional
            Likelihoods, each on one variable.
        do : dict, optional
            Variables that an intervention sets to these states, cutting them from their parents.
        return_probability : bool, default False
            Return a pair: the answer, and its probability given the evidence.
        show_progress : bool, default True
            Only a query that takes long shows a bar.

        Returns
        -------
        dict
            The state of each variable.

        Examples
        --------
        >>> from pgmpy.factors.discrete import TabularCPD
        >>> from pgmpy.models import DiscreteBayesianNetwork
        >>> from pgmx.inference import FLP
        >>> network = DiscreteBayesianNetwork([("flu", "fever")])
        >>> fever = TabularCPD("fever", 2, [[0.9, 0.2], [0.1, 0.8]], ["flu"], [2])
        >>> network.add_cpds(TabularCPD("flu", 2, [[0.75], [0.25]]), fever)
        >>> FLP(network).map_query()
        {'flu': 0, 'fever': 0}
        """
        question = self._ask(variables, evidence, virtual_evidence, do)
        if not return_probability and (mode := self._small_mode(question)):
            return mode
        (states, scores), accuracy = self._answer(
            question, _mode(return_probability), show_progress
        )
        answer = self._as_dict(question, states[0, 0])
        probability = float(np.exp(scores[0, 0])) if return_probability else None
        return accuracy.mark((answer, probability) if return_probability else answer)

    def top_k(
        self,
        variables: Names = None,
        evidence: States = None,
        k: int = 5,
        virtual_evidence: Likelihoods = None,
        *,
        do: States = None,
        show_progress: bool = True,
    ) -> list[tuple[dict[Hashable, Any], float]]:
        """The `k` most probable combinations of states, or all the possible ones if they are fewer.

        Parameters
        ----------
        variables, evidence, virtual_evidence, do, show_progress
            As in `map_query`.
        k : int, default 5

        Returns
        -------
        list of (dict, float)
            Each combination and its probability given the evidence, best first.

        Examples
        --------
        >>> from pgmpy.factors.discrete import TabularCPD
        >>> from pgmpy.models import DiscreteBayesianNetwork
        >>> from pgmx.inference import FLP
        >>> network = DiscreteBayesianNetwork([("flu", "fever")])
        >>> fever = TabularCPD("fever", 2, [[0.9, 0.2], [0.1, 0.8]], ["flu"], [2])
        >>> network.add_cpds(TabularCPD("flu", 2, [[0.75], [0.25]]), fever)
        >>> [(states, round(p, 3)) for states, p in FLP(network).top_k(k=2)]
        [({'flu': 0, 'fever': 0}, 0.675), ({'flu': 1, 'fever': 1}, 0.2)]
        """
        check_k(k)
        question = self._ask(variables, evidence, virtual_evidence, do)
        sizes = [len(self._vocabulary.states[name]) for name in question.names]
        n_outcomes = min(int(k), math.prod(sizes))
        if n_outcomes * sum(sizes) > self._planner.max_cells:
            raise ValueError(
                f"k={k:,} combinations of variables with {sum(sizes):,} states in all are past the "
                f"limit of max_cells={self._planner.max_cells:,}."
            )
        (states, scores), accuracy = self._answer(question, Modes(n_outcomes), show_progress)
        ranking = [
            (self._as_dict(question, codes), float(np.exp(score)))
            for codes, score in zip(states[0], scores[0], strict=True)
            if score > -np.inf
        ]
        return accuracy.mark(ranking)

    def predict(
        self,
        evidence_df: pd.DataFrame,
        variables: Names = None,
        virtual_evidence: Likelihoods = None,
        *,
        do: States = None,
        return_probability: bool = False,
        n_jobs: int | None = -1,
        show_progress: bool = True,
    ) -> Any:
        """`map_query` for each row of a table.

        Parameters
        ----------
        evidence_df : pandas.DataFrame
            A column for each observed variable. A missing cell means not observed.
        variables : list, optional
            By default, all those without a column.
        virtual_evidence : list of TabularCPD or DiscreteFactor, optional
            Likelihoods that hold for every row.
        do : dict, optional
            Interventions that hold for every row.
        return_probability : bool, default False
            Return a pair: the answers, and a Series of their probabilities.
        n_jobs : int, default -1
        show_progress : bool, default True

        Returns
        -------
        pandas.DataFrame
            A column for each of `variables`, with the index of `evidence_df`.

        Examples
        --------
        >>> from pgmpy.factors.discrete import TabularCPD
        >>> from pgmpy.models import DiscreteBayesianNetwork
        >>> from pgmx.inference import FLP
        >>> network = DiscreteBayesianNetwork([("flu", "fever")])
        >>> fever = TabularCPD("fever", 2, [[0.9, 0.2], [0.1, 0.8]], ["flu"], [2])
        >>> network.add_cpds(TabularCPD("flu", 2, [[0.75], [0.25]]), fever)
        >>> import pandas as pd
        >>> rows = pd.DataFrame({"fever": [1, 0, None]})
        >>> FLP(network).predict(rows, show_progress=False)["flu"].tolist()
        [1, 0, 0]
        """
        question = self._ask_rows(variables, evidence_df, virtual_evidence, do)
        rule = _mode(return_probability)
        (states, scores), accuracy = self._answer(question, rule, show_progress, n_jobs)
        answers = self._as_frame(question, states[:, 0])
        if return_probability:
            probabilities = pd.Series(np.exp(scores[:, 0]), question.rows, name="probability")
            return accuracy.mark((answers, probabilities))
        return accuracy.mark(answers)

    def _small_mode(self, question: Question) -> dict[Hashable, Any] | None:
        """The answer by the quick route, if that applies. Errors are left to the full one."""
        if self._is_mixed or isinstance(self.engine, type) or question.planner is not self._planner:
            return None
        observed, codes = question.evidence
        modes = self._kept_modes(tuple(question.query), observed)
        states = modes and modes.solve(dict(zip(observed, codes[0].tolist(), strict=True)))
        return self._as_dict(question, map(states.__getitem__, question.query)) if states else None


def _mode(with_probability: bool) -> Modes:
    return Modes(1, Task.RANKING if with_probability else Task.MODES)
