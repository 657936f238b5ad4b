"""What a network with lags says of the steps to come."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pgmx.algorithms.dependent_rows.forecasting import Dynamics, Forecast
from pgmx.algorithms.local_models.distributions import LocalModel
from pgmx.algorithms.protocols import Floats
from pgmx.data.arguments import check_count, check_quantiles, draw_seed, name_list
from pgmx.data.fields import Field
from pgmx.data.frames import frame_of
from pgmx.data.names import check_known
from pgmx.data.queries.history import History, cells_in
from pgmx.data.rows.lags import Timeline, is_lagged
from pgmx.models._accuracy import marked
from pgmx.models._arrows import Arrows

MAX_FORECAST_CELLS = 100_000_000


class Forecasts:
    """The `forecast` of `MixedBayesianNetwork`."""

    _fields: Sequence[Field]
    _models: Sequence[LocalModel]
    _index: dict[Any, int]
    check_model: Any

    def forecast(
        self,
        history: pd.DataFrame,
        steps: int = 1,
        *,
        q: float | Sequence[float] | None = None,
        do: Mapping[Hashable, Any] | None = None,
        variables: Iterable[Hashable] | None = None,
        groups: Any = None,
        time: Any = None,
        n_samples: int = 2000,
        seed: int | None = 0,
        show_progress: bool = True,
    ) -> pd.DataFrame:
        """The next steps of each series, from a network that was learned with `lags`.

        Parameters
        ----------
        history : DataFrame
            Laid out as the table was. Each group goes on from its own last row. Gaps in the last
            steps are inferred.
        steps : int
        q : float or list of float, optional
            The quantiles to give beside the means, between 0 and 1.
        do : dict, optional
            For some columns, a planned value; or a list with one for each step, and None where the
            column is left to itself.
        variables : list, optional
            The columns to give. By default, all.
        groups, time : optional
            As for `H2PC`, if they are not the columns that the table had.
        n_samples : int
            How many paths are drawn. A few variables with states need none, and are exact.
        seed : int, optional
        show_progress : bool

        Returns
        -------
        DataFrame
            A row for each step, indexed by its time, after its group if there are groups. Each
            column holds its mean, or its most probable state. A column `f"{name}_{state}"` holds
            that state's probability, and `f"{name}_{level}"` a quantile.

        Examples
        --------
        >>> import numpy as np, pandas as pd
        >>> from pgmx.estimators import H2PC
        >>> growth = np.random.default_rng(0).normal(0.02, 0.01, 200)
        >>> df = pd.DataFrame({"month": range(200), "users": np.exp(growth.cumsum())})
        >>> learner = H2PC(df, time="month", lags=1)
        >>> net = learner.to_mixed_network(learner.estimate())
        >>> net.forecast(df, 12, q=[0.05, 0.95]).round().loc[211].to_dict()
        {'users': 72.0, 'users_0.05': 68.0, 'users_0.95': 76.0}
        """
        self.check_model()
        check_count(steps, "steps")
        check_count(n_samples, "n_samples")
        levels = np.empty(0) if q is None else check_quantiles(q)
        timeline, present, dynamics = self._dynamics()
        fields = {v: self._fields[v]._replace(name=name) for name, v in present.items()}
        names = [name for name, v in present.items() if not fields[v].is_ignored]
        names = names if variables is None else name_list(variables, "variables")
        check_known(names, present, "variable")
        read = History(history, timeline, groups, time)
        if read.n_groups * steps * len(fields) > MAX_FORECAST_CELLS:
            raise ValueError(f"{steps:,} steps are past the limit of {MAX_FORECAST_CELLS:,} cells.")
        seen, plans = read.last_steps(fields, dynamics.depths), _plans(do, present, fields, steps)
        self._check_plans([fields[v].name for v in plans], names, steps)
        free = np.full(steps, np.nan)
        cells = {
            v: np.hstack([own, np.tile(plans.get(v, free), (len(own), 1))])
            for v, own in seen.items()
        }
        asked = {present[name]: fields[present[name]] for name in names}
        forecast = Forecast(dynamics, cells, timeline.lags, steps, n_samples, draw_seed(seed))
        found, is_exact = forecast.summaries(asked, levels, show_progress)
        return marked(_as_frame(found, asked, levels, read.future(steps)), is_exact=is_exact)

    def _dynamics(self) -> tuple[Timeline, dict[Hashable, int], Dynamics]:
        if (timeline := Timeline.of(self)) is None:
            raise ValueError("This network has no lags. Learn or fit one with lags= to forecast.")
        nodes = {node: v for node, v in self._index.items() if is_lagged(node)}
        present = {name: v for (name, lag), v in nodes.items() if lag == 0}
        if lost := [node for node in nodes if node[0] not in present]:
            raise ValueError(f"To forecast, the graph needs {(lost[0][0], 0)} beside {lost[0]}.")
        past = {v: (present[name], -lag) for (name, lag), v in nodes.items() if lag}
        for v in past:
            if wrong := [self._fields[p].name for p in self._models[v].parents if p not in past]:
                edge = wrong[0], self._fields[v].name
                raise ValueError(f"To forecast, edges must end in the present, unlike {edge}.")
        return timeline, present, Dynamics(self._models, past)

    def _check_plans(self, planned: list[Hashable], asked: list[Hashable], steps: int) -> None:
        """Refuse a plan whose effect depends on an unsettled arrow. Later steps read them all."""
        nodes = [node for node in self._index if is_lagged(node)]
        ends = [
            n for n in nodes if n[1] == 0 and n[0] not in planned and (steps > 1 or n[0] in asked)
        ]
        past = [node for node in nodes if node[1]]
        Arrows.of(self).check([(name, 0) for name in planned], ends, past, past)


def _plans(
    do: Any, present: Mapping[Hashable, int], fields: Mapping[int, Field], steps: int
) -> dict[int, Floats]:
    if not isinstance(do, Mapping | pd.DataFrame | None):
        raise TypeError(f"do must be a dict from columns to values, not {type(do).__name__}.")
    plans = {}
    for key, values in () if do is None else do.items():
        name = key[0] if key not in present and is_lagged(key) and key[1] == 0 else key
        check_known([name], present, "variable in do")
        values = list(values) if pd.api.types.is_list_like(values) else [values] * steps
        if len(values) != steps:
            raise ValueError(f"do has {len(values)} values of {name!r}, for {steps} steps.")
        plans[present[name]] = cells_in(pd.Series(values), fields[present[name]])
    return plans


def _as_frame(
    found: Mapping[int, Floats], fields: Mapping[int, Field], levels: Floats, index: pd.Index
) -> pd.DataFrame:
    estimates: list[tuple[Hashable, Any]] = []
    details: list[tuple[Hashable, Any]] = []
    for v, field in fields.items():
        values = found[v]
        if field.states:
            details += zip((f"{field.name}_{s}" for s in field.states), values.T, strict=True)
        if field.states and (not field.is_quantity or None in field.states):
            estimates.append((field.name, field.estimates(values.argmax(axis=1), index)))
            continue
        if field.states:
            numbers, totals = np.array(field.states, float), values.cumsum(axis=1)[:, :-1, None]
            values = np.column_stack([values @ numbers, numbers[(totals < levels).sum(axis=1)]])
        mean, *quantiles = (x if field.states else field.estimates(x, index) for x in values.T)
        estimates.append((field.name, mean))
        details += zip((f"{field.name}_{p}" for p in levels.tolist()), quantiles, strict=True)
    names, columns = map(list, zip(*estimates, *details, strict=True))
    if repeated := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"Two answers would share the column {repeated[0]!r}. Choose variables=.")
    return frame_of(names, columns, index)
