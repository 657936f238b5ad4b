"""What a fitted network says of its own edges, and whether rows agree with them."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from html import escape
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from pgmx._blas import one_blas_thread
from pgmx._running import progress_bar
from pgmx.algorithms.dependent_rows.trends import on_steady_scales
from pgmx.algorithms.effects.dependence import worth_to_edges
from pgmx.algorithms.effects.edges import Simulated
from pgmx.algorithms.local_models.distributions import LocalModel
from pgmx.data.arguments import check_level, draw_seed
from pgmx.data.dataset import Dataset
from pgmx.data.fields import Field
from pgmx.data.frames import as_frame
from pgmx.data.names import check_known
from pgmx.data.rows.lags import Timeline, arguments_for, is_lagged
from pgmx.data.table import read_table
from pgmx.models._arrows import Arrows
from pgmx.models._measures import MEAN, check_confidence, contrast, measures, per_unit
from pgmx.models.mixed.checking import check_graph

_SUMMARY = "source", "target", "effect", "low", "high", "nats", "measure", "contrast", "settled"
# A notebook shows so many: a few seconds' work.
_EDGES_SHOWN = 30
_WORTH = "worth_of_a_row"


class Reports:
    """`summary`, `check` and the display of a `MixedBayesianNetwork`."""

    _fields: Sequence[Field]
    _models: Sequence[LocalModel]
    _index: dict[Hashable, int]
    check_model: Any
    graph: Any
    impute: Any
    latents: Any
    pred: Any

    def summary(
        self, *, confidence: float = 0.95, seed: int | None = 0, show_progress: bool = True
    ) -> pd.DataFrame:
        """Each edge's sign, size, interval and information, with the other parents held.

        Intervals take the graph and its terms as given: for an effect to report, use
        `estimate_effect`. They are NaN for a parent that the fit left out, and for a file from
        before networks stored their uncertainty.

        Parameters
        ----------
        confidence : float
            The level of the intervals.
        seed : int, optional
            Of the simulated rows that the figures are averaged over.
        show_progress : bool

        Returns
        -------
        DataFrame
            A row for each `source` and `target`. `effect`, from `low` to `high`, is the change in
            the target's `measure`, which is its mean or a state's probability. `contrast` says
            whether it is per unit of the source, or between two states; of many, the clearest
            pair. For a curve it is the slope of the nearest line, so see `nats` too: the mutual
            information of the two given the other parents, which reads low from about 2 on.
            `settled` is False if the arrow could point the other way.

        Examples
        --------
        >>> import numpy as np, pandas as pd
        >>> from pgmx.models import MixedBayesianNetwork
        >>> rng = np.random.default_rng(0)
        >>> df = pd.DataFrame({"area": rng.normal(80, 15, 1000)})
        >>> df["price"] = 3 * df.area + rng.normal(0, 40, 1000)
        >>> net = MixedBayesianNetwork([("area", "price")]).fit(df)
        >>> net.summary()[["source", "target", "effect"]].round()
          source target  effect
        0   area  price     3.0
        """
        check_confidence(confidence)
        return self._summary(None, confidence, seed, show_progress)

    def _note_worth(self, table: Dataset) -> None:
        """Leave on each edge the share of a row that each was worth to it, if that is below 1."""
        for child in self._index:
            parents = list(self.pred[child])
            found = worth_to_edges(table, table.index[child], table.variables(parents))
            for parent, worth in zip(parents, found.tolist(), strict=True):
                self.pred[child][parent].pop(_WORTH, None)  # of an earlier fit
                if worth < 1:
                    self.pred[child][parent][_WORTH] = worth

    def _margin(self, source: Hashable, target: Hashable, confidence: float) -> float:
        """Half an interval's width, in standard errors of the fit. Few groups make it Student's."""
        if (worth := self.pred[target].get(source, {}).get(_WORTH)) is None:
            return float(ndtri(0.5 + confidence / 2))
        freedom = max(worth * self.graph["n_samples"] - 2, 1)
        return float(stdtrit(freedom, 0.5 + confidence / 2) / worth**0.5)

    def _simulated(self, seed: int | None) -> Simulated:
        self.check_model()
        fields = self._fields
        values = [np.array([*measures(f).values()] if f.states else []) for f in fields]
        quantities = {v: values[v][0] for v, field in enumerate(fields) if field.is_quantity}
        nodes: dict[Any, int] = self._index if Timeline.of(self) else {}
        lagged = [node for node in nodes if is_lagged(node) and node[1] and (node[0], 0) in nodes]
        past = {nodes[name, lag]: (nodes[name, 0], -lag) for name, lag in lagged}
        spans = {v: field.span for v, field in enumerate(fields) if not field.states}
        hidden = {self._index[name] for name in self.latents}
        n = self.graph.get("n_samples", np.inf)
        return Simulated(self._models, values, quantities, spans, past, hidden, n, draw_seed(seed))

    def _summary(
        self, n_edges: int | None, confidence: float, seed: int | None, show_progress: bool
    ) -> pd.DataFrame:
        simulated, fields, rows = self._simulated(seed), self._fields, []
        unsettled = Arrows.of(self).unsettled
        edges = [(p, v) for v in self._index.values() for p in self._models[v].parents][:n_edges]
        with progress_bar(len(edges), "Measuring edges", show_progress) as bar, one_blas_thread():
            for parent, child in edges:
                source, target = fields[parent], fields[child]
                size, nats = simulated.size(child, parent), simulated.information(child, parent)
                label, unit = per_unit(source)
                label = contrast(source, *size.states) if size.states else label
                edge = source.name, target.name
                margin = size.error * self._margin(*edge, confidence)
                figures = unit * (size.effect + np.array([0, -margin, margin]))
                if np.allclose([*figures, nats], 0, atol=1e-12):  # the fit left the parent out
                    figures = np.array([0, np.nan, np.nan])
                measure = list(measures(target))[size.measure] if target.states else MEAN
                rows.append((*edge, *figures, nats, measure, label, edge not in unsettled))
                bar.update()
        return pd.DataFrame(rows, columns=list(_SUMMARY))

    def check(
        self,
        data: pd.DataFrame,
        *,
        significance_level: float = 0.05,
        weights: Any = None,
        interventions: pd.DataFrame | None = None,
        groups: Any = None,
        time: Any = None,
        independent: bool = False,
        seed: int | None = 0,
        show_progress: bool = True,
    ) -> pd.DataFrame:
        """The missing edges that the rows ask for, worst first. Empty if they ask for none.

        Given its parents, each variable is tested against all that it does not cause. An edge is
        left out if a worse one explains it.

        Parameters
        ----------
        data : pandas.DataFrame
            The rows that were fitted, or new ones. Each test uses those complete for it.
        significance_level : float
            The chance that a right graph is asked for any edge.
        weights, interventions, groups, time, independent
            As for `H2PC`.
        seed : int, optional
            Of the draws of hidden nodes.
        show_progress : bool

        Returns
        -------
        DataFrame
            `source`, `target`, a `p_value` that allows for the number of tests, and about how many
            `nats` a row the edge would add. Its direction is one that closes no cycle.
            `hidden_cause` marks edges that one hidden node would explain; a notice names those.

        Examples
        --------
        >>> import numpy as np, pandas as pd
        >>> from pgmx.models import MixedBayesianNetwork
        >>> df = pd.DataFrame(np.random.default_rng(0).normal(size=(500, 3)), columns=[*"abc"])
        >>> df["c"] += df.a + df.b
        >>> net = MixedBayesianNetwork([("a", "c")])
        >>> net.add_node("b")
        >>> net.fit(df).check(df)[["source", "target"]]
          source target
        0      b      c
        """
        self.check_model()
        check_level(significance_level)
        design = {"weights": weights, "groups": groups, "time": time, "independent": independent}
        design |= {"interventions": interventions, "show_progress": show_progress}
        table = self._table_to_check(as_frame(data), seed, **design)
        options = significance_level, draw_seed(seed), show_progress
        return check_graph(table, self._fields, self._models, *options)

    def _table_to_check(self, data: pd.DataFrame, seed: int | None, **design: Any) -> Dataset:
        """Hidden nodes are drawn given each row, which makes it a whole row of the network."""
        fields = [field for field in self._fields if not field.is_ignored]
        hidden = [field.name for field in fields if field.name in self.latents]
        design |= arguments_for(self, data, None, design["groups"], design["time"])
        if hidden and design["lags"]:
            raise ValueError("A network with both lags and hidden nodes cannot be checked.")
        named: dict[Any, Field] = {field.name: field for field in fields}
        columns = {name[0]: field for name, field in named.items()} if design["lags"] else named
        observed = [name for name in columns if name not in hidden]
        check_known(observed, set(data.columns), "column of the network in data")
        if hidden:
            rows = data.loc[:, observed].reindex(columns=[*observed, *hidden])
            [drawn] = self.impute(rows, n_draws=1, seed=seed, show_progress=design["show_progress"])
            data = pd.concat([data.drop(columns=hidden, errors="ignore"), drawn[hidden]], axis=1)
        discrete = [name for name, own in columns.items() if own.states and not own.is_quantity]
        continuous = [name for name, own in columns.items() if not own.states]
        table = read_table(data, discrete=discrete, continuous=continuous, **design).table
        table = on_steady_scales(table)
        table = table.select([v for v, name in enumerate(table.names) if name in self._index])
        # The past is taken as given, so that no edge into it is asked for.
        past = dict.fromkeys(np.flatnonzero(table.lags).tolist(), np.ones(table.n_rows, bool))
        return replace(table, intervened={**table.intervened, **past})

    def _repr_html_(self) -> str | None:
        """None, for the plain text, if the network is not fitted as it stands."""
        try:
            self.check_model()
        except ValueError:
            return None
        summary, caption = self._summary(_EDGES_SHOWN, 0.95, 0, False), str(self)
        if len(summary) == _EDGES_SHOWN:
            caption += f". These are the first {_EDGES_SHOWN}; summary() has them all"
        table = summary.to_html(index=False, float_format="{:.3g}".format) if len(summary) else ""
        return f"<p>{escape(caption)}.</p>{table}"
