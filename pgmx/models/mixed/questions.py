"""What a fitted mixed network can be asked."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any, overload

import pandas as pd

from pgmx.algorithms.inference.network import Network
from pgmx.algorithms.inference.planner import MAX_CELLS, Planner
from pgmx.algorithms.local_models.distributions import LocalModel
from pgmx.data.arguments import check_count, check_quantiles, draw_seed
from pgmx.data.fields import Field
from pgmx.data.schema import Schema
from pgmx.models._arrows import Arrows
from pgmx.models._asking import answers, draws, events
from pgmx.models._asking.answers import (
    EFFECTIVE_SIZE,
    EFFECTIVE_SIZE_TO_IMPUTE,
    EFFECTIVE_SIZE_TO_PREDICT,
)
from pgmx.models._asking.asker import Asker, Names, Values

MAX_SIMULATED_CELLS = 250_000_000  # 2 GB of floats


class Questions:
    """The queries of `MixedBayesianNetwork`."""

    _fields: Sequence[Field]
    _models: Sequence[LocalModel]
    _index: dict[Hashable, int]
    _schema: Schema
    _network: Network
    numbers: Any
    check_model: Any
    latents: Any
    graph: Any

    def predict(
        self,
        rows: Any,
        variables: Names = None,
        *,
        do: Values = None,
        n_samples: int | None = None,
        seed: int | None = 0,
        show_progress: bool = True,
    ) -> pd.DataFrame:
        """The expected value of each number, and the most probable combination of states.

        Parameters
        ----------
        rows : DataFrame, or dict for one row
        variables : list, optional
            By default, those that `rows` lacks. What `rows` holds for them is left aside.
        do : dict, optional
            Values set by intervention, in every row. They take the place of the rows' own.
        n_samples : int, optional
            Where sampling is needed, the answer is as precise as this many independent draws would
            make it. By default 1,000, or 250 if a number is asked for.
        seed : int, optional
        show_progress : bool

        Returns
        -------
        DataFrame
            With the index of `rows`.
        """
        question = self._asker(EFFECTIVE_SIZE if n_samples is None else n_samples, seed).about_rows(
            rows, variables, do, among=range(len(self._fields)), show_progress=show_progress
        )
        with question.solving() as posterior:
            if n_samples is None and not all(posterior.n_states):
                posterior.planner = replace(posterior.planner, n_samples=EFFECTIVE_SIZE_TO_PREDICT)
            return question.finish(question.as_frame(posterior.estimates()))

    def predict_probability(
        self,
        rows: Any,
        variables: Names = None,
        *,
        do: Values = None,
        n_samples: int = EFFECTIVE_SIZE,
        seed: int | None = 0,
        show_progress: bool = True,
    ) -> pd.DataFrame:
        """The probability of each state of each variable.

        Parameters
        ----------
        rows, variables, do, n_samples, seed, show_progress
            As for `predict`, with discrete variables only.

        Returns
        -------
        DataFrame
            A column `f"{variable}_{state}"` for each state.
        """
        asker = self._asker(n_samples, seed)
        return answers.probabilities(
            asker.about_rows(rows, variables, do, show_progress=show_progress)
        )

    def predict_quantiles(
        self,
        rows: Any,
        variables: Names = None,
        q: float | Sequence[float] = (0.05, 0.95),
        *,
        do: Values = None,
        n_samples: int = EFFECTIVE_SIZE,
        seed: int | None = 0,
        show_progress: bool = True,
    ) -> pd.DataFrame:
        """Quantiles of each number. By default, the ends of a 90% interval.

        Parameters
        ----------
        rows, variables, do, n_samples, seed, show_progress
            As for `predict`, with numbers only, or variables whose states are numbers.
        q : float or list of float
            Between 0 and 1.

        Returns
        -------
        DataFrame
            A column `f"{variable}_{level}"` for each level.
        """
        levels = check_quantiles(q)
        numbers = [self._index[name] for name in self.numbers]
        question = self._asker(n_samples, seed).about_rows(
            rows, variables, do, among=numbers, show_progress=show_progress
        )
        return answers.quantiles(question, levels)

    def probability(
        self,
        event: Mapping[Hashable, Any],
        rows: Any = None,
        *,
        do: Values = None,
        n_samples: int = EFFECTIVE_SIZE,
        seed: int | None = 0,
        show_progress: bool = True,
    ) -> pd.Series:
        """The probability of an event, given each row.

        Parameters
        ----------
        event : dict
            What must all hold: for each variable a state, a set of states, or a `pandas.Interval`.
            A number may have one value where that has a probability, as a count's does.
        rows, do, n_samples, seed, show_progress
            As for `predict`. A value that a row holds for the event's variables is left aside, but
            a set or a range is evidence. Without rows, nothing is observed.

        Returns
        -------
        Series

        Examples
        --------
        >>> import numpy as np, pandas as pd
        >>> from pgmx.models import MixedBayesianNetwork
        >>> rng = np.random.default_rng(0)
        >>> df = pd.DataFrame({"age": rng.normal(50, 10, 2000)})
        >>> df["bp"] = 80 + df.age + rng.normal(0, 10, 2000)
        >>> net = MixedBayesianNetwork([("age", "bp")]).fit(df)
        >>> net.probability({"bp": pd.Interval(140, np.inf)}, {"age": 60}).round(1).tolist()
        [0.5]
        """
        return events.probability(self._asker(n_samples, seed), event, rows, do, show_progress)

    @overload
    def impute(self, rows: Any, *, n_draws: None = None, **options: Any) -> pd.DataFrame: ...

    @overload
    def impute(self, rows: Any, *, n_draws: int, **options: Any) -> list[pd.DataFrame]: ...

    def impute(  # type: ignore[misc]
        self,
        rows: Any,
        *,
        n_draws: int | None = None,
        do: Values = None,
        n_samples: int = EFFECTIVE_SIZE_TO_IMPUTE,
        seed: int | None = None,
        show_progress: bool = True,
    ) -> pd.DataFrame | list[pd.DataFrame]:
        """A copy of `rows` with each gap filled as `predict` would fill it, or with draws.

        Parameters
        ----------
        rows, do, n_samples, show_progress
            As for `predict`. In a column of an integer dtype, expected values are rounded. A set or
            a range is a gap too, and is filled from within.
        n_draws : int, optional
            For multiple imputation: so many copies, each with its own draw of the network's
            parameters and of the weak edges that its graph may lack, and then of the gaps. Pass the
            whole table, analyse each copy, and pool by Rubin's rules.
        seed : int, optional
            Without one, draws are new at each call, and expected values are as with 0.

        Returns
        -------
        DataFrame, or with `n_draws` a list of them
        """
        if n_draws is None:
            asker = self._asker(n_samples, 0 if seed is None else seed)
            return answers.imputed(asker, rows, do, show_progress=show_progress)
        check_count(n_draws, "n_draws")
        gaps = answers.Gaps(self._asker(n_samples, seed), rows, do, show_progress=show_progress)
        # Rows under an intervention are not the table's, and tell nothing of its missed edges.
        return draws.imputations(gaps, n_draws, None if do else self.graph.get("n_samples"))

    def log_likelihood(
        self,
        rows: Any,
        *,
        do: Values = None,
        n_samples: int = EFFECTIVE_SIZE,
        seed: int | None = 0,
        show_progress: bool = True,
    ) -> pd.Series:
        """The log-likelihood of each row, with its gaps summed out.

        It is in the columns' own units: a probability for a state, a whole number or a point mass,
        and a density for any other number.

        Parameters
        ----------
        rows, do, n_samples, seed, show_progress
            As for `predict`.

        Returns
        -------
        Series
        """
        question = self._asker(n_samples, seed).about_evidence(
            rows, do, show_progress=show_progress
        )
        return answers.log_probabilities(question, "log_likelihood")

    def simulate(
        self,
        n_samples: int = 10,
        evidence: Values = None,
        do: Values = None,
        seed: int | None = None,
        *,
        include_latents: bool = False,
        show_progress: bool = True,
    ) -> pd.DataFrame:
        """Draw rows, with the table's own columns, dtypes and decimals.

        Parameters
        ----------
        n_samples : int
        evidence : dict, optional
            Values, sets or ranges that are observed, and so tell about their causes too.
        do : dict, optional
            Values that are set, and so change only their effects.
        seed : int, optional
            Without one, each call gives new rows.
        include_latents : bool
            Whether the hidden variables get columns too.
        show_progress : bool

        Returns
        -------
        DataFrame
        """
        check_count(n_samples, "n_samples")
        if n_samples * len(self._fields) > MAX_SIMULATED_CELLS:
            raise ValueError(
                f"{n_samples:,} rows are past the limit of {MAX_SIMULATED_CELLS:,} cells. "
                "Simulate them in parts, with different seeds."
            )
        asker = self._asker(EFFECTIVE_SIZE, seed)
        question = asker.about_case(
            evidence, None, do, has_query=False, show_progress=show_progress
        )
        hidden = set() if include_latents else self.latents
        columns = [v for name, v in self._index.items() if name not in hidden]
        return draws.simulated(question, columns, n_samples)

    def _asker(
        self,
        n_samples: int,
        seed: int | None,
        max_cells: int = MAX_CELLS,
        time_limit: float | None = None,
    ) -> Asker:
        self.check_model()
        check_count(n_samples, "n_samples")
        planner = Planner(self._network, int(n_samples), draw_seed(seed), max_cells, time_limit)
        return Asker(self._schema, planner, list(self._index.values()), arrows=Arrows.of(self))
