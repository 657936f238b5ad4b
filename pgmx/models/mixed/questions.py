"""What a fitted mixed network can be asked."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pgmx.algorithms.inference.planner import MAX_CELLS
from pgmx.algorithms.inference.query_factors import Network
from pgmx.algorithms.local_models.distributions import LocalModel
from pgmx.algorithms.mixed_inference.planner import MixedPlanner
from pgmx.algorithms.mixed_inference.simulation import simulate
from pgmx.data.fields import Field
from pgmx.data.frames import frame_of
from pgmx.data.roles import check_count, draw_seed
from pgmx.data.schema import Schema
from pgmx.models._arrows import Arrows
from pgmx.models._asking import answers
from pgmx.models._asking.answers import EFFECTIVE_SIZE, EFFECTIVE_SIZE_TO_IMPUTE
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

    def predict(
        self,
        rows: Any,
        variables: Names = None,
        *,
        do: Values = None,
        n_samples: int = EFFECTIVE_SIZE,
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
        n_samples : int
            The effective sample size to reach, where sampling is needed.
        seed : int, optional
        show_progress : bool

        Returns
        -------
        DataFrame
            With the index of `rows`.
        """
        question = self._asker(n_samples, seed).about_rows(
            rows, variables, do, among=range(len(self._fields)), show_progress=show_progress
        )
        with question.solving() as posterior:
            return question.finish(question.as_frame(answers.estimates(posterior)))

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
        levels = np.atleast_1d(q)
        is_numeric = levels.dtype.kind == "f" and levels.ndim == 1 and levels.size
        if not (is_numeric and ((levels > 0) & (levels < 1)).all()):
            raise ValueError(f"q must be numbers strictly between 0 and 1, not {q!r}.")
        numbers = [self._index[name] for name in self.numbers]
        question = self._asker(n_samples, seed).about_rows(
            rows, variables, do, among=numbers, show_progress=show_progress
        )
        return answers.quantiles(question, levels)

    def impute(
        self,
        rows: Any,
        *,
        do: Values = None,
        n_samples: int = EFFECTIVE_SIZE_TO_IMPUTE,
        seed: int | None = 0,
        show_progress: bool = True,
    ) -> pd.DataFrame:
        """A copy of `rows` with each gap filled as `predict` would fill it.

        Parameters
        ----------
        rows, do, n_samples, seed, show_progress
            As for `predict`. In a column of an integer dtype, expected values are rounded.

        Returns
        -------
        DataFrame
        """
        return answers.imputed(self._asker(n_samples, seed), rows, do, show_progress=show_progress)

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
        self, n_samples: int = 10, evidence: Values = None, do: Values = None, seed: int | None = 0
    ) -> pd.DataFrame:
        """Draw rows, with the table's own columns, dtypes and decimals.

        Parameters
        ----------
        n_samples : int
        evidence : dict, optional
            Values that are observed, and so tell about their causes too.
        do : dict, optional
            Values that are set, and so change only their effects.
        seed : int, optional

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
        asker = self._asker(max(2 * n_samples, EFFECTIVE_SIZE), seed)
        question = asker.about_case(evidence, None, do, has_query=False, show_progress=False)
        with question.solving() as posterior:
            drawn, observed = simulate(posterior, n_samples), posterior.evidence.observed()
        index, columns = pd.RangeIndex(n_samples), []
        for v in self._index.values():
            field = self._fields[v]
            is_exact = field.states or v in observed
            columns.append(field.write(drawn[v] if is_exact else field.rounded(drawn[v]), index))
        return question.finish(frame_of(list(self._index), columns, index))

    def _asker(
        self,
        n_samples: int,
        seed: int | None,
        max_cells: int = MAX_CELLS,
        time_limit: float | None = None,
    ) -> Asker:
        self.check_model()
        check_count(n_samples, "n_samples")
        planner = MixedPlanner(
            self._network,
            max_cells,
            sample=False,
            n_samples=int(n_samples),
            seed=draw_seed(seed),
            time_limit=time_limit,
            models=self._models,
        )
        return Asker(self._schema, planner, list(self._index.values()), arrows=Arrows.of(self))
