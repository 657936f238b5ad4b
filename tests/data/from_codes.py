import numpy as np

from pgmx.data.dataset import Dataset


def from_codes(codes):
    """A table of variables named 0, 1, ..., from (variables, rows) codes; -1 is missing."""
    n_states = np.maximum(codes.max(axis=1) + 1, 1)
    stored = np.where(codes < 0, n_states[:, None], codes).astype(np.int16, order="C")
    return Dataset(tuple(range(len(codes))), tuple(tuple(range(n)) for n in n_states), stored)
