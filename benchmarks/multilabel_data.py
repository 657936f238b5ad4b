"""The multi-label data sets of the benchmarks, by name."""

import pandas as pd

from benchmarks.common import data_folder
from pgmx.datasets import load_arff, make_twin

THESIS_SETS = ("emotions", "scene", "yeast", "slashdot", "genbase", "medical", "enron")
LARGE_SETS = ("bibtex", "corel5k")


def load(name: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the features and labels of a data set, or of its twin if the name ends in 2."""
    if name.endswith("2"):
        return make_twin(*load(name[:-1]))
    files = ["scene-train", "scene-test"] if name == "scene" else [name]
    parts = [load_arff(data_folder() / "multilabel" / f"{file}.arff") for file in files]
    if len(parts) == 1:
        return parts[0]
    X, Y = (pd.concat(tables, ignore_index=True) for tables in zip(*parts, strict=True))
    return X, Y
