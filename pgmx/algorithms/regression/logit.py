"""The likelihoods of states: the multinomial logit, and the ordinal one."""

from functools import partial
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from pgmx._memory import blocks
from pgmx.algorithms.columns.marginals import Marginal
from pgmx.algorithms.protocols import Floats
from pgmx.algorithms.regression.likelihoods import (
    MOST_EXPLAINED,
    Design,
    Likelihood,
    joined,
    log_likelihood,
)
from pgmx.algorithms.regression.newton import Derivatives

# The deviation of a first logit. Newton's method comes back only slowly from further out.
_WIDEST_START = 2
# The information of more coefficients costs more to form than conjugate gradients do without it.
_MOST_DENSE = 80
# More exact steps would be fewer, and take longer in all.
_MOST_PRODUCTS, _STEPS_A_PRECONDITIONER = 10, 4


class MultinomialLikelihood(Likelihood):
    """Each state has an index, its logit. With a reference, the first state's is zero instead.

    Without one, a start must sum to zero over the states, as the maximum under a ridge does.
    """

    def __init__(
        self, states: np.ndarray, n_states: int, weights: Design, has_reference: bool = True
    ):
        self.weights, self.masses = weights, np.bincount(states, weights, n_states)
        self.alone, self._has_reference = log_likelihood(self.masses), has_reference
        is_state = states == np.arange(has_reference, n_states)[:, None]
        self._indicators, self._n_steps = is_state.astype(weights.dtype), 0

    def start(self, slopes: Floats, explained: Floats) -> Floats:
        """Linear discriminant analysis, but not so far out where the states are separate."""
        shares = (self.masses + 0.5) / (self.masses + 0.5).sum()
        # To each state's indicator over its share, from those of all but the first, standardized.
        to_all = np.vstack([-np.ones(len(shares) - 1), np.eye(len(shares) - 1)]) / shares[:, None]
        to_all *= np.sqrt(shares * (1 - shares))[1:]
        variances = np.maximum((to_all @ explained * to_all).sum(axis=2), 1e-9)
        within = np.maximum(1 - variances @ shares / (len(shares) - 1), 0.3)[:, None]
        scales = np.minimum(1 / within, _WIDEST_START / np.sqrt(variances))
        points = to_all @ slopes * scales[..., None]
        points[:, :, 0] += np.log(shares) - scales**2 * variances * within / 2
        return np.asarray(points[:, 1:] - points[:, :1]).reshape(len(slopes), -1)

    def by_row(self, own: Floats, indices: Design) -> tuple[Design, Design]:
        """For each index and row of one fit, minus the second derivative and the first."""
        chances = softmax(indices, self._has_reference)[0]
        precisions = self.weights * (chances * (1 - chances) + 1e-6)
        return precisions, self.weights * (self._indicators - chances)

    def derivatives(self, designs: Design, points: Floats, offsets: Any = None) -> Derivatives:
        logits = self.indices(designs, points)
        if offsets is not None:
            logits += offsets
        chances, logs = softmax(logits, self._has_reference)
        values = self.total(np.einsum("fsr,sr->fr", logits, self._indicators) - logs)
        errors = (self._indicators - chances) * self.weights
        gradients = (errors @ designs.swapaxes(1, 2)).reshape(points.shape)
        if self._has_reference or points.size <= _MOST_DENSE:
            return values, gradients, self._information(designs, chances)
        return values, gradients, partial(self._conjugate_gradients, designs[0], chances[0])

    def _information(self, designs: Design, chances: Design) -> Design:
        (n_fits, width, n_rows), size = designs.shape, chances.shape[1] * designs.shape[1]
        if size == width:
            return gram(designs, chances * (1 - chances) * self.weights)
        information = np.zeros((n_fits, size, size))
        for rows in blocks(n_rows, 16 * n_fits * size):  # that stay in the processor's cache
            scaled = designs[..., rows] * np.sqrt(self.weights[rows])
            products = (chances[:, :, None, rows] * scaled[:, None]).reshape(n_fits, size, -1)
            information -= products @ products.swapaxes(1, 2)
            own = products @ scaled.swapaxes(1, 2) * (1 + 1e-5)  # past the difference's rounding
            for first in range(0, size, width):
                block = slice(first, first + width)
                information[:, block, block] += own[:, block]
        return information

    def _conjugate_gradients(
        self, design: Design, chances: Design, ridge: Floats, gradient: Floats
    ) -> Floats:
        """Newton's step without the information, whose cost is the square of the states."""
        shape, weighted = (len(chances), -1), chances * self.weights
        if self._n_steps % _STEPS_A_PRECONDITIONER == 0 or self._inverses.shape[1] != len(design):
            own = np.array([gram(design, each) for each in weighted * (1 - chances)], float)
            self._inverses: Floats = np.linalg.inv(own + np.diag(ridge[0, : len(design)]))
            self._n_steps = 0
        self._n_steps += 1

        def times(direction: Floats) -> Floats:
            changes = direction.reshape(shape).astype(design.dtype) @ design
            changes -= np.einsum("sr,sr->r", chances, changes)
            return np.asarray(((changes * weighted) @ design.T).ravel() + ridge[0] * direction)

        def guess(residual: Floats) -> Floats:
            """A shift of all logits changes no chance, and would stall the iteration."""
            residual = residual.reshape(shape) - residual.reshape(shape).mean(axis=0)
            steps = (self._inverses @ residual[..., None])[..., 0]
            return np.asarray(steps - steps.mean(axis=0))

        size = gradient.size, gradient.size
        product, inverse = (LinearOperator(size, each, dtype=float) for each in (times, guess))
        return cg(product, gradient[0], rtol=0.05, maxiter=_MOST_PRODUCTS, M=inverse)[0][None]


class OrdinalLikelihood(Likelihood):
    """An adjacent-category logit: a state's own level, plus its normal score times an index.

    A second index, for the score's square, moves the spread.
    """

    def __init__(self, states: np.ndarray, n_states: int, weights: Design, n_indices: int = 1):
        self.weights, self.masses = weights, np.bincount(states, weights, n_states)
        self.alone, self.n_own = log_likelihood(self.masses), n_states
        # Half a row each gives the states that were not seen a place too.
        self._marginal = Marginal(np.arange(n_states, dtype=float), self.masses + 0.5)
        normal = self._marginal.normal_scores
        self.scores = np.array([normal, (normal**2 - 1) / 2][:n_indices], weights.dtype)
        self._observed, self._states = self.scores.take(states, axis=1), states

    def start(self, slopes: Floats, explained: Floats) -> Floats:
        """It is exact where the regressors are normal within each state."""
        shares, scores = self._marginal.shares, self._marginal.normal_scores
        scores = scores / np.sqrt(variance := shares @ scores**2)
        left = 1 - np.minimum(explained[:, 0], MOST_EXPLAINED)
        levels = np.log(shares * len(shares)) - scores**2 * (1 / left - 1) / 2
        return np.hstack([levels, slopes[:, 0] / (left * np.sqrt(variance))])

    def by_row(self, own: Floats, indices: Design) -> tuple[Design, Design]:
        _, _, [means], [covariances] = self._moments(own[None], indices[None])
        variances = np.maximum(np.einsum("iir->ir", covariances), 1e-6)
        return self.weights * variances, self.weights * (self._observed - means)

    def derivatives(self, designs: Design, points: Floats, offsets: Any = None) -> Derivatives:
        levels, indices = points[:, : self.n_own], self.indices(designs, points)
        if offsets is not None:
            indices += offsets
        chances, logs, means, covariances = self._moments(levels, indices)
        weighted, rows = chances * self.weights, designs.swapaxes(1, 2)
        expected, size = chances @ self.weights, points.shape[1] - self.n_own
        own = expected[..., None] * np.eye(self.n_own) * (1 + 1e-5)  # past the rounding
        across = (weighted[:, None] * (self.scores[..., None] - means[:, :, None])) @ rows[:, None]
        products = designs[:, None, :, None] * (covariances * self.weights)[:, :, None]
        information = joined(
            own - weighted @ chances.swapaxes(1, 2),
            across.swapaxes(1, 2).reshape(len(points), self.n_own, size),
            (products.reshape(len(points), -1, len(self.weights)) @ rows).reshape(-1, size, size),
        )
        of_indices = ((self._observed - means) * self.weights) @ rows
        gradients = np.hstack([self.masses - expected, of_indices.reshape(len(points), size)])
        values = self.total(np.einsum("fir,ir->fr", indices, self._observed) - logs)
        return values + levels @ self.masses, gradients, information

    def _moments(self, levels: Floats, indices: Design) -> tuple[Design, ...]:
        """Each row's chances and log-normalizer, and the means and covariances of its scores."""
        logits = np.einsum("is,fir->fsr", self.scores, indices)
        logits += levels[..., None].astype(logits.dtype)
        chances, logs = softmax(logits)
        means = self.scores @ chances
        products = (self.scores[:, None] * self.scores) @ chances[:, None]
        return chances, logs, means, products - means[:, :, None] * means[:, None]


def softmax(logits: Design, has_reference: bool = False) -> tuple[Design, Design]:
    """From logits (..., states, rows): their chances, and each row's log-normalizer.

    Beside a reference's zero they are clipped, in place. Smaller floats would be slow.
    """
    if has_reference:
        chances, largest = np.exp(logits.clip(-30, 30, out=logits)), 0
    else:
        chances = logits - (largest := logits.max(axis=-2))[..., None, :]
        np.exp(np.maximum(chances, -30, out=chances), out=chances)
    normalizers = chances.sum(axis=-2) + has_reference
    chances /= normalizers[..., None, :]
    return chances, np.log(normalizers) + largest


def gram(design: Design, weights: Design) -> Design:
    scaled = design * np.sqrt(weights)
    return scaled @ scaled.swapaxes(-1, -2)  # a symmetric product, which takes half the time


def ridge(design: Design, weights: Floats, targets: Floats, precisions: Floats) -> Floats:
    """The coefficients [target, function] of weighted least squares, under normal priors."""
    information = gram(design, weights) + np.diag(precisions)
    return np.asarray(np.linalg.solve(information, design @ (targets * weights).T).T, float)
