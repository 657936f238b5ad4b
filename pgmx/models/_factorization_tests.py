"""The tests of all pairs of labels, kept as arrays because the pairs can be millions."""

from collections.abc import Hashable
from typing import NamedTuple

import networkx as nx
import numpy as np
import pandas as pd

from pgmx._stored import stored_as

COLUMNS = {
    "p_value": float,
    "log_p_value": float,
    "adjusted_p_value": float,
    "effect_size": float,
    "effect_low": float,
    "effect_high": float,
    "effect_measure": object,
    "strength": float,
}


@stored_as("label pair tests")
class PairTable(NamedTuple):
    labels: tuple[Hashable, ...]
    columns: dict[str, np.ndarray]
    """Some of COLUMNS, with a value for every pair in the order of `np.triu_indices`."""

    def to_frame(self, graph: nx.Graph) -> pd.DataFrame:
        """Best supported first. An edge's row shows its attributes, so that the two agree."""
        firsts, seconds = np.triu_indices(len(self.labels), 1)
        unknown = np.full(len(firsts), np.nan)
        columns = {"effect_size": unknown} | self.columns
        columns["p_value"] = np.exp(columns.get("log_p_value", unknown))
        frame = pd.DataFrame(columns)

        position = {label: index for index, label in enumerate(self.labels)}
        ends = np.sort([(position[u], position[v]) for u, v in graph.edges]).reshape(-1, 2)
        rows = np.searchsorted(firsts * len(position) + seconds, ends @ (len(position), 1))
        edges = pd.DataFrame([own for _, _, own in graph.edges(data=True)], rows)
        frame = edges.filter(list(COLUMNS)).combine_first(frame).filter(list(COLUMNS))

        names = pd.Index(self.labels, dtype=object, tupleize_cols=False)
        frame.insert(0, "source", names[firsts])
        frame.insert(1, "target", names[seconds])
        frame["is_edge"] = frame.index.isin(rows)
        keys = [key for key in ("log_p_value", "p_value", "strength") if key in frame]
        ascending = [key != "strength" for key in keys]
        return frame.sort_values(keys, ascending=ascending, kind="stable", ignore_index=True)
