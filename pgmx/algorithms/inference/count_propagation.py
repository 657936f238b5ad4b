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
from itertools import accumulate

import numpy as np

from pgmx.algorithms.decision.f_measure import CountDistribution
from pgmx.algorithms.inference.elimination import Bucket
from pgmx.algorithms.inference.potentials import Potential, aligned, finite_or_zero, product

_CHUNK_CELLS = 1 << 22


def conditional_tree(buckets: Sequence[Bucket], labels: Collection[int]) -> list[Potential]:
    """p(scope[0] | scope[1:]), not in logs, for the buckets between the labels and the root."""
    needed, tree = set(labels), []
    for scope, potentials, (message,) in buckets:
        if scope[0] in needed:
            needed.update(scope[1:2])
            tree.append(
                Potential(
                    scope, np.exp(product(potentials, scope) - finite_or_zero(message.values))
                )
            )
    return tree


def marginals(tree: Sequence[Potential], labels: Sequence[int]) -> list[np.ndarray]:
    """p(label) as [row, state], for each label."""
    found = dict(_weighted_marginals(tree, {}))
    return [found[label][:, :, 0].T for label in labels]


def count_positives(
    tree: Sequence[Potential], positives: Mapping[int, np.ndarray]
) -> CountDistribution:
    """`positives` tells, for each label in order, which of its states are positive."""
    n_counts = len(positives) + 1
    n_rows = max(node.values.shape[-1] for node in tree)
    roots = np.exp(-2j * np.pi * np.arange(n_counts // 2 + 1) / n_counts)
    place = {label: position for position, label in enumerate(positives)}
    joint = np.empty((n_rows, len(positives), len(roots)), complex)
    counts = np.empty((n_rows, len(roots)), complex)

    cells = sum(node.values[..., 0].size for node in tree)
    step = max(1, _CHUNK_CELLS // (cells * n_rows))
    for start in range(0, len(roots), step):
        part = slice(start, start + step)
        weights = {v: np.where(p[:, None, None], roots[part], 1) for v, p in positives.items()}
        for variable, expectation in _weighted_marginals(tree, weights):
            if variable in place:
                joint[:, place[variable], part] = expectation[positives[variable]].sum(axis=0)
        counts[:, part] = expectation.sum(axis=0)  # the same for every variable
    return CountDistribution(*(np.fft.irfft(f, n_counts).clip(min=0) for f in (joint, counts)))


def _weighted_marginals(
    tree: Sequence[Potential], weights: Mapping[int, np.ndarray]
) -> Iterator[tuple[int, np.ndarray]]:
    """E[product of all weights; variable = state] as [state, row, z], for each variable."""

    def own_terms(node: Potential) -> np.ndarray:
        variable, values = node.scope[0], node.values[..., None]
        if variable not in weights:
            return values
        return values * aligned(Potential((variable,), weights[variable]), node.scope)

    from_children: dict[int, list[tuple[int, Potential]]] = defaultdict(list)
    for node in tree[:-1]:
        variable, parent = node.scope[:2]
        below = [aligned(message, node.scope) for _, message in from_children[variable]]
        total = reduce(np.multiply, below, own_terms(node)).sum(axis=0)
        from_children[parent].append((variable, Potential(node.scope[1:], total)))

    from_parent = {tree[-1].scope[0]: np.ones(())}
    for node in reversed(tree):
        variable, children = node.scope[0], from_children.pop(node.scope[0], [])
        below = [aligned(message, node.scope) for _, message in children]
        # A child needs all its siblings' messages. Dividing its own out would fail at zeros.
        later = list(accumulate(below[:0:-1], np.multiply, initial=np.ones(())))
        belief = own_terms(node) * from_parent.pop(variable)
        for (child, message), values in zip(children, below, strict=True):
            others = tuple(axis for axis, v in enumerate(node.scope) if v not in message.scope)
            from_parent[child] = (belief * later.pop()).sum(axis=others)
            belief = belief * values
        yield variable, belief.sum(axis=tuple(range(1, len(node.scope))))
