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

from pgmx._memory import blocks
from pgmx.algorithms.decision.f_measure import CountDistribution
from pgmx.algorithms.inference.deadlines import check_time
from pgmx.algorithms.inference.elimination import Bucket
from pgmx.algorithms.inference.potentials import Potential, aligned, finite_or_zero, product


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
    children = defaultdict(list)
    for node in tree:
        for parent in node.scope[1:2]:
            children[parent].append(node.scope)
    # Without weights every upward message is 1, which leaves only the pass down.
    found, from_parent = {}, dict[int, np.ndarray]()
    for scope, values in reversed(tree):
        check_time()
        belief = Potential(scope, values * from_parent.pop(scope[0], 1.0))
        found[scope[0]] = belief.values.reshape(len(values), -1, belief.values.shape[-1]).sum(
            axis=1
        )
        for child, *separator in children[scope[0]]:
            from_parent[child] = _summed_onto(belief, separator)
    return [found[label].T for label in labels]


def _summed_onto(belief: Potential, separator: Collection[int]) -> np.ndarray:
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
    place = {label: position for position, label in enumerate(positives)}
    joint = np.empty((n_rows, len(positives), len(roots)), complex)
    counts = np.empty((n_rows, len(roots)), complex)

    cells = sum(node.values[..., 0].size for node in tree)
    for part in blocks(len(roots), cells * n_rows):
        weights = {v: np.where(p[:, None, None], roots[part], 1) for v, p in positives.items()}
        for variable, expectation in _weighted_marginals(tree, weights):
            if variable in place:
                joint[:, place[variable], part] = expectation[positives[variable]].sum(axis=0)
        counts[:, part] = expectation.sum(axis=0)  # the same for every variable
    return from_roots(joint, counts)


def count_roots(n_labels: int) -> np.ndarray:
    """The roots of unity, from 1 on, that determine a real polynomial of this degree."""
    return np.exp(-2j * np.pi * np.arange((n_labels + 1) // 2 + 1) / (n_labels + 1))


def from_roots(joint: np.ndarray, counts: np.ndarray) -> CountDistribution:
    """From E[y_i z^s] as [row, label, root], and E[z^s] as [row, root]."""
    n_counts = joint.shape[1] + 1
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
    totals = {}  # of each tree, since pruning can leave a forest
    for node in tree:
        check_time()
        variable = node.scope[0]
        below = [aligned(message, node.scope) for _, message in from_children[variable]]
        total = reduce(np.multiply, below, own_terms(node)).sum(axis=0)
        if len(node.scope) > 1:
            from_children[node.scope[1]].append((variable, Potential(node.scope[1:], total)))
        else:
            totals[variable] = total

    from_parent = {
        root: reduce(np.multiply, (totals[other] for other in totals if other != root), np.ones(()))
        for root in totals
    }
    for node in reversed(tree):
        check_time()
        variable, children = node.scope[0], from_children.pop(node.scope[0], [])
        below = [aligned(message, node.scope) for _, message in children]
        # A child needs all its siblings' messages. Dividing its own out would fail at zeros.
        later = list(accumulate(below[:0:-1], np.multiply, initial=np.ones(())))
        belief = own_terms(node) * from_parent.pop(variable)
        for (child, message), values in zip(children, below, strict=True):
            others = Potential(node.scope, belief * later.pop())
            from_parent[child] = _summed_onto(others, message.scope)
            belief = belief * values
        yield variable, belief.sum(axis=tuple(range(1, len(node.scope))))
