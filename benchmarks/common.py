"""What the benchmarks share: the data folder, sampled networks, and resumable results."""

import gzip
import json
import os
import pickle
import resource
from functools import cache
from importlib.resources import files
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd

from benchmarks.random_networks import RECIPES, random_network

RESULTS = Path(os.environ.get("PGMX_RESULTS", Path(__file__).parent / "results"))


def data_folder() -> Path:
    if "PGMX_DATA" not in os.environ:
        raise SystemExit("Set PGMX_DATA to the folder that holds networks/ and multilabel/.")
    return Path(os.environ["PGMX_DATA"])


def read_bif(path):
    from pgmpy.readwrite import BIFReader

    return BIFReader(string=gzip.decompress(path.read_bytes()).decode()).get_model()


def example_network(name: str):
    """One of the public networks that pgmpy ships."""
    return read_bif(files("pgmpy") / "utils" / "example_models" / f"{name}.bif.gz")


@cache
def load_network(name: str):
    """A random network, one from the data folder, or pgmpy's. Parsing is slow, so it is kept."""
    if name in RECIPES:
        return random_network(name)
    kept = RESULTS / "networks" / f"{name}.pickle"
    if not kept.exists():
        path = data_folder() / "networks" / f"{name}.bif.gz"
        network = read_bif(path) if path.exists() else example_network(name)
        kept.parent.mkdir(parents=True, exist_ok=True)
        kept.write_bytes(pickle.dumps(network))
    return pickle.loads(kept.read_bytes())


def sample(network, n_rows: int, seed: int) -> pd.DataFrame:
    """Forward samples as categoricals, columns shuffled. Unlike `simulate`, they repeat."""
    rng = np.random.default_rng(seed)
    cpds = {cpd.variable: cpd for cpd in network.cpds}
    codes = {}
    for name in nx.lexicographical_topological_sort(network, key=str):
        cpd = cpds[name]
        configuration = np.zeros(n_rows, dtype=np.int64)
        for parent, n_states in zip(cpd.variables[1:], cpd.cardinality[1:], strict=True):
            configuration = configuration * n_states + codes[parent]
        cumulative = cpd.get_values().cumsum(axis=0)
        thresholds = (cumulative / cumulative[-1])[:-1, configuration]
        codes[name] = (rng.random(n_rows) >= thresholds).sum(axis=0).astype(np.int16)
    names = list(codes)
    shuffled = [names[position] for position in rng.permutation(len(names))]
    return pd.DataFrame(
        {n: pd.Categorical.from_codes(codes[n], cpds[n].state_names[n]) for n in shuffled}
    )


def peak_megabytes() -> float:
    """The most memory that this process has held."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


class Results:
    """Measurements kept as JSON lines, so that a stopped run goes on where it was."""

    def __init__(self, name: str):
        RESULTS.mkdir(parents=True, exist_ok=True)
        self.path = RESULTS / f"{name}.jsonl"
        lines = self.path.read_text().splitlines() if self.path.exists() else []
        self.done = {json.dumps(r["key"]): r["value"] for r in map(json.loads, lines)}

    def get(self, key: tuple, compute):
        """The value kept for `key`; `compute()` gives it the first time."""
        text = json.dumps(key)
        if text not in self.done:
            line = json.dumps({"key": key, "value": compute()}, default=np.generic.item)
            with self.path.open("a") as file:
                print(line, file=file)
            self.done[text] = json.loads(line)["value"]
        return self.done[text]

    def rows(self, *key_names: str) -> pd.DataFrame:
        """A row for each key: its parts (under `key_names`, or 0, 1, ...), then its value."""
        return pd.DataFrame(
            dict(zip(key_names or range(len(key)), key, strict=True))
            | (value if isinstance(value, dict) else {"value": value})
            for key, value in ((json.loads(text), value) for text, value in self.done.items())
        )
