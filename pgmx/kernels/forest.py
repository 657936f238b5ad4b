"""Extremely randomised trees (Geurts et al. 2006) on binned features, for many targets at once.

scikit-learn's trees keep a number for every class in every node, which takes gigabytes when each
label combination is a class. These keep only their splits, and cost the same for any number of
labels, because they are grown on a random projection of them.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgmx.kernels.compiling import kernel, step

N_TARGETS = 16
_N_WALKERS = 256  # enough to hide the time of a step, and few enough for the cache
NODE = np.dtype([("feature", "i2"), ("threshold", "i2"), ("left_child", "i4"), ("leaf", "i4")])
"""A row goes left if its bin is at most the threshold. The right child follows the left.

A leaf has feature -1, and its number in `leaf`. Children and leaves are counted within their tree.
"""


@step
def _draw(state: NDArray[np.uint64], below: Any) -> int:
    """A linear congruential generator, so that each tree has a stream of its own."""
    state[0] = state[0] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return int(np.int64(state[0] >> np.uint64(33)) * below >> 31)


@step
def _add_targets(
    targets: NDArray[np.float32], rows: NDArray[np.uint32], count: Any, total: NDArray[np.float32]
) -> None:
    for t in range(N_TARGETS):
        total[t] = 0
    for i in range(count):
        row = rows[i]
        for t in range(N_TARGETS):
            total[t] += targets[row, t]


@kernel
def grow_tree(
    binned: Any,
    targets: NDArray[np.float32],
    classes: NDArray[np.int64],
    is_binary: bool,
    rows: NDArray[np.uint32],
    n_tries: int,
    min_samples_split: int,
    state: NDArray[np.uint64],
    nodes: NDArray[np.void],
) -> int:
    """Fill `nodes` and return how many there are. `rows` is reordered.

    `binned` is a `BinnedRows`. A node is a leaf when its rows are of one class, or too few.
    With `is_binary`, the first target is the class, and the others are zero.
    """
    bins, starts, nonzero_rows = binned.bins, binned.starts, binned.nonzero_rows
    features = np.arange(len(bins))
    values, cases = np.empty(len(rows), np.uint8), np.empty(len(rows), np.bool_)
    members, side = np.empty(len(rows) + 1, np.uint32), np.empty(len(rows) + 1, np.uint32)
    node_of_row = np.full(bins.shape[1], -1, np.int32)
    total, part = np.empty(N_TARGETS, np.float32), np.empty(N_TARGETS, np.float32)
    # Each entry is a node, the span of its rows, and how many leading features are constant there.
    stack = np.empty((len(rows) + 1, 4), np.int32)
    stack[0, 0], stack[0, 1], stack[0, 2], stack[0, 3] = 0, 0, len(rows), 0
    depth, n_nodes, n_leaves = 1, 1, 0
    while depth:
        depth -= 1
        node, start, stop = stack[depth, 0], stack[depth, 1], stack[depth, 2]
        n_constant = np.int64(stack[depth, 3])
        here, size = rows[start:stop], np.int64(stop - start)
        mixed = False
        for i in range(1, size if size >= min_samples_split else 0):
            if classes[here[i]] != classes[here[0]]:
                mixed = True
                break

        best_gain, best_feature, best_threshold = -1.0, -1, np.int64(0)
        tried, drawn = 0, 0
        if mixed:
            _add_targets(targets, here, size, total)
            for i in range(size):
                node_of_row[here[i]], cases[i] = node, classes[here[i]] > 0
        while mixed and (drawn < n_tries or not tried) and n_constant + tried < len(features):
            drawn += 1
            end = len(features) - tried
            place = n_constant + _draw(state, end - n_constant)
            feature = features[place]
            column, listed = bins[feature], nonzero_rows[starts[feature] : starts[feature + 1]]
            seen, n_seen = here, size
            if 0 < len(listed) < size:
                seen, n_seen = members, np.int64(0)
                for row in listed:
                    members[n_seen] = row
                    n_seen += node_of_row[row] == node
            low, high = np.uint8(255 if n_seen == size else 0), np.uint8(0)
            for i in range(n_seen):
                values[i] = column[seen[i]]
            for i in range(n_seen):
                low, high = min(low, values[i]), max(high, values[i])
            if low == high:
                features[place], features[n_constant] = features[n_constant], feature
                n_constant += 1
                continue
            features[place], features[end - 1] = features[end - 1], feature
            tried += 1
            threshold = np.int64(low) + _draw(state, np.int64(high) - np.int64(low))
            n_side = np.int64(0)
            if is_binary and n_seen == size:  # counting is vectorised, and twice as fast
                n_cases = 0
                for i in range(size):
                    n_side += values[i] > threshold
                    n_cases += (values[i] > threshold) & cases[i]
                part[0] = n_cases
            else:  # Either side gives the gain. That without the first row is likely the smaller.
                takes_left = n_seen == size and values[0] > threshold
                for i in range(n_seen):
                    side[np.uint64(n_side)] = seen[i]
                    n_side += (values[i] > threshold) != takes_left
                _add_targets(targets, side, n_side, part)
            share, gain = np.float32(n_side / size), 0.0
            for t in range(1 if is_binary else N_TARGETS):
                excess = part[t] - share * total[t]
                gain += excess * excess
            gain /= n_side * (size - n_side)
            if gain > best_gain:
                best_gain, best_feature, best_threshold = gain, feature, threshold

        nodes[node].feature, nodes[node].threshold = best_feature, best_threshold
        if best_feature < 0:
            nodes[node].leaf = n_leaves
            n_leaves += 1
            continue
        n_left = 0
        for i in range(size):  # without a branch, which would be mispredicted half the time
            row = here[i]
            here[i], here[n_left] = here[n_left], row
            n_left += bins[best_feature, row] <= best_threshold
        nodes[node].left_child = n_nodes
        for is_right in range(2):
            stack[depth, 0], stack[depth, 3] = n_nodes + is_right, n_constant
            stack[depth, 1] = start + n_left if is_right else start
            stack[depth, 2] = stop if is_right else start + n_left
            depth += 1
        n_nodes += 2
    return n_nodes


@kernel
def find_leaves(
    bins: NDArray[np.uint8],
    rows: NDArray[np.uint32],
    nodes: NDArray[np.void],
    roots: NDArray[np.int64],
    out: NDArray[np.int32],
) -> None:
    """Fill `out` (rows, trees) with the leaf that each of these rows reaches in each tree."""
    # Many (row, tree, node) go down a level in turn, so that none waits for its last comparison.
    walkers, n_moving, row, tree = np.empty((_N_WALKERS, 3), np.uint32), 0, 0, 0
    n_waiting = out.size
    while n_moving or n_waiting:
        while n_moving < len(walkers) and n_waiting:
            walkers[n_moving, 0], walkers[n_moving, 1], walkers[n_moving, 2] = (
                row,
                tree,
                roots[tree],
            )
            row, tree = (row + 1, tree) if row + 1 < len(rows) else (0, tree + 1)
            n_waiting, n_moving = n_waiting - 1, n_moving + 1
        n_kept = 0
        for k in range(n_moving):
            i, own, node = walkers[k, 0], walkers[k, 1], nodes[walkers[k, 2]]
            out[i, own], walkers[n_kept, 0], walkers[n_kept, 1] = node.leaf, i, own
            goes_right = bins[max(node.feature, 0), rows[i]] > node.threshold
            walkers[n_kept, 2] = roots[own] + node.left_child + goes_right
            n_kept += node.feature >= 0
        n_moving = n_kept


@kernel
def average_leaves(leaves: Any, firsts: Any, table: Any, out: NDArray[np.float64]) -> None:
    """Add to `out` the mean of the rows of a CSR `table` that `leaves` name. -1 has no vote."""
    starts, columns, values = table
    for i in range(len(leaves)):
        n_votes = 0
        for tree in range(leaves.shape[1]):
            if leaves[i, tree] >= 0:
                leaf, n_votes = firsts[tree] + leaves[i, tree], n_votes + 1
                for k in range(starts[leaf], starts[leaf + 1]):
                    out[i, columns[k]] += values[k]
        for column in range(out.shape[1]):
            out[i, column] /= max(n_votes, 1)


@kernel
def add_product(left: Any, right: Any, out: NDArray[np.float64]) -> None:
    """Add the product of two CSR matrices, each as (starts, columns, values), to `out`."""
    (row_starts, inner, factors), (starts, columns, values) = left, right
    for i in range(len(out)):
        for j in range(row_starts[i], row_starts[i + 1]):
            for k in range(starts[inner[j]], starts[inner[j] + 1]):
                out[i, columns[k]] += factors[j] * values[k]
