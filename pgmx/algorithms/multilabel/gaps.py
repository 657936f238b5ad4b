"""Which combination a row has, where only some of its labels are known.

A combination's probability is its frequency, found by EM, times the evidence that the features
give for its unknown states. Labels are taken to be missing at random.
"""

import numpy as np
from scipy import sparse

from pgmx._memory import blocks
from pgmx.algorithms.decision.combinations import compatible

N_EM_STEPS = 4  # more let the empty set absorb the rows whose only positive label is hidden
_NEGLIGIBLE = 0.02  # beside a row's likeliest combination


def likeliest_states(codes: np.ndarray, marginals: list[np.ndarray]) -> np.ndarray:
    """The codes, with each gap filled from that label's probabilities (rows, states)."""
    modes = np.column_stack([marginal.argmax(axis=1) for marginal in marginals])
    return np.where(codes < 0, modes, codes).astype(codes.dtype)


def state_frequencies(
    column: np.ndarray, n_states: int, weights: np.ndarray | None = None
) -> np.ndarray:
    """Among the rows that know this label; uniform if none does."""
    totals = np.bincount(column + 1, weights, minlength=n_states + 1)[1:]
    return totals / totals.sum() if totals.any() else np.full(n_states, 1 / n_states)


def combination_posterior(
    codes: np.ndarray, marginals: list[np.ndarray], combinations: np.ndarray, weights: np.ndarray
) -> sparse.csr_matrix:
    """(rows, combinations), given each label's p(y|x). Every row needs one that fits it."""
    batches = (codes[rows] for rows in blocks(len(codes), len(combinations)))
    found = sparse.vstack([sparse.csr_matrix(compatible(b, combinations)) for b in batches], "csr")
    rows, places, starts = found.tocoo().row, found.indices, found.indptr[:-1]
    # The frequencies start from independence, so labels that are never known together stay so.
    evidence, log_prior = np.zeros(len(rows)), np.zeros(len(combinations))
    for column, marginal, states in zip(codes.T, marginals, combinations.T, strict=True):
        log_shares = np.log(state_frequencies(column, marginal.shape[1], weights) + 1e-6)
        evidence += (np.log(marginal + 1e-6) - log_shares)[rows, states[places]]
        log_prior += log_shares[states]
    evidence = np.exp(evidence - np.maximum.reduceat(evidence, starts)[rows])
    frequencies: np.ndarray = np.exp(log_prior - log_prior.max()) + 1e-12
    for _ in range(N_EM_STEPS):
        posterior = evidence * frequencies[places]
        posterior /= np.add.reduceat(posterior, starts)[rows]
        frequencies = np.bincount(places, posterior * weights[rows], len(combinations)) + 1e-12
    posterior[posterior < _NEGLIGIBLE * np.maximum.reduceat(posterior, starts)[rows]] = 0
    found.data = posterior / np.add.reduceat(posterior, starts)[rows]
    found.eliminate_zeros()
    return found
