"""The states of many variables with the best expected F-measure."""

from typing import Any

import numpy as np
import pandas as pd

from pgmx.algorithms.decision.f_measure import check_beta
from pgmx.algorithms.decision.rules import Arrays, BestF
from pgmx.data.positive_states import positive_indices
from pgmx.inference._engine import Likelihoods, Names, Question, States
from pgmx.inference._questions import FactorizedInference
from pgmx.models._accuracy import Accuracy


class FGFM(FactorizedInference):
    """Decisions with the best expected F-measure, over independent factors (F-GFM).

    A variable that is not called positive gets its other state or, if it has several, the most
    probable of them. The F-measure of two empty sets is 1. One engine may serve many threads.

    Parameters
    ----------
    model, engine, max_cells, n_samples, random_state, time_limit
        As in `FLP`.

    References
    ----------
    .. [1] M. Gasse, "Probabilistic Graphical Model Structure Learning: Application to Multi-Label
       Classification", PhD thesis, Université Lyon 1, 2017, chapter 5.
    .. [2] K. Dembczyński, W. Waegeman, W. Cheng and E. Hüllermeier, "An Exact Algorithm for
       F-Measure Maximization", NIPS 2011.

    Examples
    --------
    >>> from pgmpy.factors.discrete import TabularCPD
    >>> from pgmpy.models import DiscreteBayesianNetwork
    >>> from pgmx.inference import FGFM
    >>> network = DiscreteBayesianNetwork([("flu", "fever")])
    >>> fever = TabularCPD("fever", 2, [[0.9, 0.2], [0.1, 0.8]], ["flu"], [2])
    >>> network.add_cpds(TabularCPD("flu", 2, [[0.75], [0.25]]), fever)
    >>> FGFM(network).f_measure_query(["flu"], {"fever": 1})
    {'flu': 1}
    """

    def f_measure_query(
        self,
        variables: Names = None,
        evidence: States = None,
        beta: float = 1.0,
        positive_states: States = None,
        virtual_evidence: Likelihoods = None,
        *,
        do: States = None,
        return_expected_f: bool = False,
        show_progress: bool = True,
    ) -> Any:
        """The states of `variables` whose set of positives has the best expected F-measure.

        Parameters
        ----------
        variables : list, optional
            By default, all those that are not observed.
        evidence : dict, optional
            The observed state of each variable, or a set of the states that it may be in. None or
            NaN means not observed.
        beta : float, default 1
            Above 1, recall counts for more than precision.
        positive_states : dict, optional
            The positive state of each variable whose states are not 0/1, -1/+1 or booleans.
        virtual_evidence : list of TabularCPD or DiscreteFactor, optional
            Likelihoods, each on one variable.
        do : dict, optional
            Variables that an intervention sets to these states, cutting them from their parents.
        return_expected_f : bool, default False
            Return a pair: the answer, and its expected F-measure given the evidence.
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
        >>> from pgmx.inference import FGFM
        >>> network = DiscreteBayesianNetwork([("flu", "fever")])
        >>> fever = TabularCPD("fever", 2, [[0.9, 0.2], [0.1, 0.8]], ["flu"], [2])
        >>> network.add_cpds(TabularCPD("flu", 2, [[0.75], [0.25]]), fever)
        >>> answer, expected_f = FGFM(network).f_measure_query(return_expected_f=True)
        >>> answer, round(expected_f, 3)
        ({'flu': 0, 'fever': 0}, 0.675)
        """
        question = self._ask(variables, evidence, virtual_evidence, do)
        (states, expected), accuracy = self._decide(
            question, beta, positive_states, show_progress, n_jobs=1
        )
        answer = self._as_dict(question, states[0])
        return accuracy.mark((answer, float(expected[0])) if return_expected_f else answer)

    def predict(
        self,
        evidence_df: pd.DataFrame,
        variables: Names = None,
        beta: float = 1.0,
        positive_states: States = None,
        virtual_evidence: Likelihoods = None,
        *,
        do: States = None,
        return_expected_f: bool = False,
        n_jobs: int | None = -1,
        show_progress: bool = True,
    ) -> Any:
        """`f_measure_query` for each row of a table.

        Parameters
        ----------
        evidence_df : pandas.DataFrame
            A column for each observed variable. A missing cell means not observed.
        variables : list, optional
            By default, all those without a column.
        beta, positive_states, virtual_evidence, do
            As in `f_measure_query`.
        return_expected_f : bool, default False
            Return a pair: the answers, and a Series of their expected F-measures.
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
        >>> from pgmx.inference import FGFM
        >>> network = DiscreteBayesianNetwork([("flu", "fever")])
        >>> fever = TabularCPD("fever", 2, [[0.9, 0.2], [0.1, 0.8]], ["flu"], [2])
        >>> network.add_cpds(TabularCPD("flu", 2, [[0.75], [0.25]]), fever)
        >>> import pandas as pd
        >>> rows = pd.DataFrame({"fever": [1, 0, None]})
        >>> FGFM(network).predict(rows, show_progress=False)["flu"].tolist()
        [1, 0, 0]
        """
        question = self._ask_rows(variables, evidence_df, virtual_evidence, do)
        (states, expected), accuracy = self._decide(
            question, beta, positive_states, show_progress, n_jobs
        )
        answers = self._as_frame(question, states)
        if return_expected_f:
            return accuracy.mark((answers, pd.Series(expected, question.rows, name="expected_f")))
        return accuracy.mark(answers)

    def _decide(
        self,
        question: Question,
        beta: float,
        positive_states: States,
        show_progress: bool,
        n_jobs: int | None,
    ) -> tuple[Arrays, Accuracy]:
        check_beta(beta)
        states = {name: self._vocabulary.states[name] for name in question.names}
        positives = positive_indices(states, positive_states, known=self._vocabulary.index)
        if len(states) ** 2 > self._planner.max_cells:
            raise ValueError(
                f"The F-measure of {len(states):,} variables needs a table of {len(states):,} by "
                f"{len(states):,}, past the limit of max_cells={self._planner.max_cells:,}."
            )
        sizes = np.array(question.planner.network.sizes)
        positive = np.zeros_like(sizes)
        positive[question.query] = positives
        return self._answer(question, BestF(positive, sizes, beta), show_progress, n_jobs)
