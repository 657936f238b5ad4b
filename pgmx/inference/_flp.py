"""The most probable states of many variables."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from pgmx.data.arguments import check_count
from pgmx.inference._choosing import Choice
from pgmx.inference._engine import Engine, Likelihoods
from pgmx.models import LabelConstraints
from pgmx.models._asking.asker import Names, Values
from pgmx.models._decisions import Loss, PositiveStates


class FLP(Engine):
    """MAP decisions as the product of the modes of independent factors (F-LP).

    Variables that are neither queried nor observed are summed out. The joint of the query is
    never built. One engine may serve many threads.

    Parameters
    ----------
    model : DiscreteBayesianNetwork, DiscreteMarkovNetwork, FactorGraph or JunctionTree
        Its tables are read now: make a new engine after changing them. Or a
        `MixedBayesianNetwork`, whose numbers may be evidence. Those that are hidden are sampled
        where the answer depends on them.
    engine : "auto", VariableElimination, BeliefPropagation or ApproxInference, optional
        By default, pgmx's own exact elimination solves every factor. One of pgmpy's exact engines
        takes over the small factors of single queries. ApproxInference asks for sampling.
        "auto" is exact where it can be, and elsewhere samples, with a notice.
    max_cells : int, default 50,000,000
        The most table cells that a factor's exact solution may hold. One that needs more is solved
        in parts, and refused if those would compute over 64 times as many.
    n_samples : int, optional
        For each factor and row, when sampling. The default is 10,000, and 1,000 to minimise a loss.
        On a mixed network it is an effective size, whose default is that of the network's methods.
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
        evidence: Values = None,
        virtual_evidence: Likelihoods = None,
        *,
        do: Values = None,
        return_probability: bool = False,
        show_progress: bool = True,
        loss: Loss = "subset",
        constraints: LabelConstraints | None = None,
        beta: float = 1.0,
        positive_states: PositiveStates = None,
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
        loss : {"subset", "hamming", "f", "jaccard"} or callable, default "subset"
            The answer has the least expected loss. A callable takes the true and the predicted
            states of `variables`, as arrays. It and "jaccard" are exact on up to 256 combinations,
            and otherwise minimised over samples.
        constraints : LabelConstraints, optional
            Choose among the combinations that obey these rules on `variables`.
        beta, positive_states
            As in `FGFM.f_measure_query`. "f", "jaccard" and `constraints` need positive states.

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
        question = self._ask(variables, evidence, virtual_evidence, do, show_progress)
        choice = Choice(loss, beta, positive_states, constraints, self._options["n_samples"])
        codes, chances = choice.with_probability(question, return_probability)
        answer: Any = question.as_dict(codes[0])
        if return_probability:
            answer = answer, float(chances[0])
        return question.finish(answer, is_mode=loss == "subset")

    def top_k(
        self,
        variables: Names = None,
        evidence: Values = None,
        k: int = 5,
        virtual_evidence: Likelihoods = None,
        *,
        do: Values = None,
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
        check_count(k, "k")
        question = self._ask(variables, evidence, virtual_evidence, do, show_progress)
        with question.solving() as posterior:
            n_states = sum(posterior.n_states)
            question.check_cells(
                min(int(k), posterior.n_outcomes) * n_states,
                f"k={k:,} combinations of variables with {n_states:,} states in all are",
            )
            states, scores = posterior.best(int(k))
        ranking = [
            (question.as_dict(codes), float(np.exp(score)))
            for codes, score in zip(states[0], scores[0], strict=True)
            if score > -np.inf
        ]
        return question.finish(ranking, is_mode=True)

    def predict(
        self,
        evidence_df: Any,
        variables: Names = None,
        virtual_evidence: Likelihoods = None,
        *,
        do: Values = None,
        return_probability: bool = False,
        n_jobs: int | None = -1,
        show_progress: bool = True,
        loss: Loss = "subset",
        constraints: LabelConstraints | None = None,
        beta: float = 1.0,
        positive_states: PositiveStates = None,
    ) -> Any:
        """`map_query` for each row of a table.

        Parameters
        ----------
        evidence_df : pandas.DataFrame, or a dict for one row
            A column for each observed variable. A missing cell means not observed.
        variables : list, optional
            By default, all those without a column. A state that a row holds for one is left aside.
        virtual_evidence : list of TabularCPD or DiscreteFactor, optional
            Likelihoods that hold for every row.
        do : dict, optional
            Interventions that hold for every row, in place of its own cells.
        return_probability : bool, default False
            Return a pair: the answers, and a Series of their probabilities.
        n_jobs : int, default -1
        show_progress : bool, default True
        loss, constraints, beta, positive_states
            As in `map_query`.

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
        question = self._ask_rows(
            variables, evidence_df, virtual_evidence, do, n_jobs=n_jobs, show_progress=show_progress
        )
        choice = Choice(loss, beta, positive_states, constraints, self._options["n_samples"])
        codes, chances = choice.with_probability(question, return_probability)
        answer: Any = question.as_frame(list(codes.T))
        if return_probability:
            answer = answer, pd.Series(chances, question.index, name="probability")
        return question.finish(answer, is_mode=loss == "subset")
