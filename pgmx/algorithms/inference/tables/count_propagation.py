"""p(y_i = 1, number of positives) for every label of a factor, without the factor's joint.

Summing a factor out leaves a tree of tables p(variable | variables eliminated later). One pass up
that tree and one down give every marginal. Weigh each positive label by z, and the same passes give
E[y_i z^s], a polynomial whose coefficients are the probabilities we want. So the count rides along
as one more axis, held as values at the roots of unity: there, adding two counts is a plain product
rather than a convolution, no value exceeds 1, and an inverse FFT returns the coefficients.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import reduce

import numpy as np

from pgmx._memory import blocks
from pgmx.algorithms.decision.f_measure import CountDistribution, count_roots, from_roots
from pgmx.algorithms.inference.deadlines import check_time
from pgmx.algorithms.inference.potentials import Potential, aligned
from pgmx.kernels.elimination import TINY


def beliefs(tree: Sequence[Potential]) -> Iterator[Potential]:
    """The joint of each scope, parents first, from p(scope[0] | scope[1:]), children first."""
    children = defaultdict(list)
    for node in tree:
        for parent in node.scope[1:2]:
            children[parent].append(node.scope)
    from_parent: dict[int, np.ndarray] = {}
    for scope, values in reversed(tree):
        check_time()
        yield (belief := Potential(scope, values * from_parent.pop(scope[0], 1.0)))
        for child, *separator in children[scope[0]]:
            from_parent[child] = summed_onto(belief, separator)


def marginals(tree: Sequence[Potential], labels: Sequence[int]) -> list[np.ndarray]:
    """p(label) as [row, state]."""
    found = {own.scope[0]: summed_onto(own, own.scope[:1]) for own in beliefs(tree)}
    return [found[label].T for label in labels]


def summed_onto(belief: Potential, separator: Collection[int]) -> np.ndarray:
    """One axis at a time, first to last, which keeps NumPy's inner loops long."""
    values, axis = belief.values, 0
    for variable in belief.scope:
        if variable in separator:
            axis += 1
        else:
            values = values.sum(axis=axis)
    return values


def count_positives(
    tree: Sequence[Potential], positives: Mapping[int, np.ndarray]
) -> CountDistribution:
    """`positives` tells, for each label in order, which of its states are positive."""
    n_rows = max(node.values.shape[-1] for node in tree)
    roots = count_roots(len(positives))
    joint = np.empty((n_rows, len(positives), len(roots)), complex)
    counts = np.empty((n_rows, len(roots)), complex)
    for part in blocks(len(roots), n_rows * sum(node.values[..., 0].size for node in tree)):
        weights = {v: np.where(p[:, None, None], roots[part], 1) for v, p in positives.items()}
        tilted, counts[:, part] = _tilted(tree, weights, (n_rows, len(roots[part])))
        shares = map(np.matmul, marginals(tilted, [*positives]), positives.values())
        joint[..., part] = np.stack([own.reshape(n_rows, -1) for own in shares], axis=1)
    return from_roots(joint * counts[:, None], counts)


def _tilted(
    tree: Sequence[Potential], weights: Mapping[int, np.ndarray], shape: tuple[int, int]
) -> tuple[list[Potential], np.ndarray]:
    """The tree once the states are weighed, with a row for each [row, z], and the mean weight."""
    below: dict[int, list[Potential]] = defaultdict(list)
    tilted, total = [], np.ones(shape, complex)
    for scope, values in tree:
        check_time()
        own = Potential(scope[:1], weights.get(scope[0], np.ones((1, 1, 1))))
        terms = (aligned(term, scope) for term in (own, *below.pop(scope[0], ())))
        values = reduce(np.multiply, terms, values[..., None] * np.ones(shape, complex))
        message = values.sum(axis=0)
        message[np.abs(message) < TINY] = TINY
        tilted.append(Potential(scope, (values / message).reshape(*values.shape[:-2], -1)))
        if len(scope) > 1:
            below[scope[1]].append(Potential(scope[1:], message))
        else:  # pruning can leave a forest
            total *= message
    return tilted, total
