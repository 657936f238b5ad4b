"""Simulated tables with many columns: hidden factors, and linear Gaussian networks."""

import networkx as nx
import numpy as np
import pandas as pd


def _frame(values) -> pd.DataFrame:
    return pd.DataFrame(values).add_prefix("v")


def questionnaire(n_rows: int, seed: int, n_items: int = 250) -> pd.DataFrame:
    """Five-point items that all follow one hidden factor. Only the rows depend on the seed."""
    design, rng = np.random.default_rng(0), np.random.default_rng([1, seed])
    loadings, shifts = design.uniform(0.4, 0.85, n_items), design.normal(0, 0.4, n_items)
    noise = rng.normal(size=(n_rows, n_items)) * np.sqrt(1 - loadings**2)
    leanings = rng.normal(size=(n_rows, 1)) * loadings + noise + shifts
    answers = 1 + np.digitize(leanings, [-1.3, -0.5, 0.5, 1.3])
    return _frame(answers).astype(pd.CategoricalDtype(range(1, 6)))


def gene_expression(n_rows: int, seed: int, n_genes: int = 1000) -> pd.DataFrame:
    """Numbers that follow ten hidden factors. Only the rows depend on the seed."""
    loadings, rng = np.random.default_rng(0).normal(size=(10, n_genes)), np.random.default_rng(seed)
    return _frame(rng.normal(size=(n_rows, 10)) @ loadings + rng.normal(size=(n_rows, n_genes)))


def linear_gaussian(n_columns: int, degree: int, n_rows: int, seed: int):
    """A standardized sample of an Erdős-Rényi DAG, columns shuffled, and that DAG."""
    rng = np.random.default_rng([n_columns, degree, seed])
    shape = n_columns, n_columns
    present = np.triu(rng.random(shape) < degree / (n_columns - 1), 1)
    slopes = present * rng.uniform(0.25, 1, shape) * rng.choice([-1, 1], shape)
    noise = rng.normal(size=(n_rows, n_columns)) * np.sqrt(rng.uniform(0.5, 2, n_columns))
    values = noise @ np.linalg.inv(np.eye(n_columns) - slopes)
    shuffle = rng.permutation(n_columns)
    frame = _frame((values / values.std(axis=0))[:, shuffle])
    true = nx.from_numpy_array(present[np.ix_(shuffle, shuffle)], create_using=nx.DiGraph)
    return frame, nx.relabel_nodes(true, dict(enumerate(frame.columns)))
