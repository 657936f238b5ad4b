"""The states of many variables with the best expected F-measure."""

from typing import Any

import pandas as pd

from pgmx.inference._choosing import Choice
from pgmx.inference._engine import Engine, Likelihoods
from pgmx.models import LabelConstraints
from pgmx.models._asking.asker import Names, Values
from pgmx.models._decisions import Loss, PositiveStates


class FGFM(Engine):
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
        evidence: Values = None,
        beta: float = 1.0,
        positive_states: PositiveStates = None,
        virtual_evidence: Likelihoods = None,
        *,
        do: Values = None,
        return_expected_f: bool = False,
        show_progress: bool = True,
        loss: Loss = "f",
        constraints: LabelConstraints | None = None,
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
        loss, constraints
            As in `FLP.map_query`, but the default loss is "f".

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
        question = self._ask(variables, evidence, virtual_evidence, do, show_progress)
        choice = Choice(loss, beta, positive_states, constraints, self._options["n_samples"])
        codes, scores = choice.with_expected_f(question, return_expected_f)
        answer = question.as_dict(codes[0])
        return question.finish((answer, float(scores[0])) if return_expected_f else answer)

    def predict(
        self,
        evidence_df: Any,
        variables: Names = None,
        beta: float = 1.0,
        positive_states: PositiveStates = None,
        virtual_evidence: Likelihoods = None,
        *,
        do: Values = None,
        return_expected_f: bool = False,
        n_jobs: int | None = -1,
        show_progress: bool = True,
        loss: Loss = "f",
        constraints: LabelConstraints | None = None,
    ) -> Any:
        """`f_measure_query` for each row of a table.

        Parameters
        ----------
        evidence_df : pandas.DataFrame, or a dict for one row
            A column for each observed variable. A missing cell means not observed.
        variables : list, optional
            By default, all those without a column. A state that a row holds for one is left aside.
        beta, positive_states, virtual_evidence, do, loss, constraints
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
        question = self._ask_rows(
            variables, evidence_df, virtual_evidence, do, n_jobs=n_jobs, show_progress=show_progress
        )
        choice = Choice(loss, beta, positive_states, constraints, self._options["n_samples"])
        codes, scores = choice.with_expected_f(question, return_expected_f)
        answer: Any = question.as_frame(list(codes.T))
        if return_expected_f:
            answer = answer, pd.Series(scores, question.index, name="expected_f")
        return question.finish(answer)
