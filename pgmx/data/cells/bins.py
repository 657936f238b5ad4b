"""Cut a number into bins, where a discrete network or test needs states."""

import math
from collections.abc import Collection, Hashable, Mapping, Sequence
from itertools import pairwise
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgmx.data.arguments import check_count
from pgmx.data.cells.columns import FEW_ROWS, MISSING
from pgmx.data.cells.times import likely_clocks
from pgmx.data.dataset import Floats
from pgmx.data.names import check_known

Bins = int | Mapping[Hashable, int | Sequence[float]] | None
# More bins keep more of a number, and leave fewer rows to each cell of a table.
DEFAULT_BINS = 4


def cut(numbers: Floats, edges: Floats) -> tuple[NDArray[np.int32], tuple[Hashable, ...]]:
    """Each number's bin, and the bins' names, which are plain enough for a BIF file."""
    codes = np.where(np.isnan(numbers), MISSING, np.searchsorted(edges, numbers))
    return codes.astype(np.int32), tuple(f"bin{k + 1}" for k in range(len(edges) + 1))


def bins_by_column(n_bins: Bins, columns: Collection[Hashable]) -> dict[Hashable, int | Floats]:
    """The number of bins, or the cut points, of each column that `n_bins` names."""
    if not isinstance(n_bins, Mapping):
        if n_bins is not None:
            check_count(n_bins, "n_bins", least=2)
        return {}
    check_known(n_bins, columns, "column in n_bins")
    return {name: _read_bins(name, bins) for name, bins in n_bins.items()}


def _read_bins(name: Hashable, bins: Any) -> int | Floats:
    if np.ndim(bins) == 0:
        check_count(bins, f"n_bins[{name!r}]", least=2)
        return int(bins)
    edges = np.asarray(bins)
    if edges.ndim == 1 and len(clocks := likely_clocks(list(bins))) == 1:
        edges = clocks[0].parse(list(bins))
    if edges.dtype.kind in "iuf" and edges.ndim == 1 and (np.diff(edges.astype(float)) > 0).all():
        edges = edges[np.isfinite(edges)]  # pandas.cut wants the outer ends too
        if len(edges):
            return edges.astype(float)
    raise ValueError(f"The cut points of {name!r} must be increasing numbers, not {bins!r}.")


def edges_for(numbers: Floats, bins: Any, weights: NDArray[Any] | None = None) -> Floats:
    """The edges for a column's own cut points or number of bins, or else for the default.

    With `weights`, the numbers must be sorted and distinct, and have one weight each.
    """
    if isinstance(bins, np.ndarray):
        return bins
    if weights is None:
        numbers, weights = np.unique(numbers[~np.isnan(numbers)], return_counts=True)
    elif not weights.all():
        numbers, weights = numbers[weights > 0], weights[weights > 0]
    n_bins = int(bins) if isinstance(bins, Integral) else DEFAULT_BINS
    return _quantile_edges(numbers, weights, n_bins)


def round_edges(edges: Floats, distinct: Floats, sizes: NDArray[Any]) -> Floats:
    """Edges for a saved model, which must not disclose a value that only a few rows have.

    Such an edge moves to the roundest number before the next value, so no row changes its bin.
    """
    rounded = edges.copy()
    for k, at in enumerate(distinct.searchsorted(edges).tolist()):
        if sizes[at] < FEW_ROWS:
            low, high = distinct[at : at + 2].tolist()
            coarsest = -math.ceil(math.log10(high - low))
            middles = (
                round(low / 2 + high / 2, digits) for digits in range(coarsest, coarsest + 3)
            )
            rounded[k] = next((middle for middle in middles if low < middle < high), low)
    return rounded + 0.0  # turns -0.0 into 0.0


def _quantile_edges(distinct: Floats, weights: NDArray[Any], n_bins: int) -> Floats:
    """Edges of `n_bins` bins, none empty, or of one bin for each value if there are fewer."""
    if len(distinct) <= n_bins:
        return distinct[:-1]
    ends = _quantile_ends(weights, n_bins)
    return distinct[ends if len(ends) == n_bins - 1 else _ends_around_ties(weights, n_bins)]


def _quantile_ends(weights: NDArray[Any], n_bins: int) -> NDArray[np.intp]:
    """The position of the last value in each bin but the last. Ties can leave too few."""
    ranks = np.arange(1, n_bins) * (weights.sum() - min(weights.min(), 1)) // n_bins
    return np.unique(np.minimum(weights.cumsum().searchsorted(ranks, "right"), len(weights) - 2))


def _ends_around_ties(weights: NDArray[Any], n_bins: int) -> list[int]:
    """Give each value that fills a bin its own, and share the other bins among the rest."""
    starts = {0, len(weights)}
    rest = weights.sum()
    for n_taken, value in enumerate(np.argsort(-weights, kind="stable")[: n_bins - 1].tolist()):
        wider = starts | {value, value + 1}
        if weights[value] * (n_bins - n_taken) < rest or len(wider) > n_bins + 1:
            break
        starts, rest = wider, rest - weights[value]
    bounds = np.array(sorted(starts))
    totals, sizes = np.add.reduceat(weights, bounds[:-1]), np.diff(bounds)
    shares = np.ones(len(sizes), dtype=int)  # the bins of each stretch of values
    for _ in range(n_bins - len(sizes)):
        shares[(totals / shares * (shares < sizes)).argmax()] += 1
    ends = (bounds[1:-1] - 1).tolist()
    for start, size, share in zip(bounds.tolist(), sizes.tolist(), shares.tolist(), strict=False):
        cumulative, end = weights[start : start + size].cumsum(), -1
        for k in range(1, share):
            nearest = int(cumulative.searchsorted(cumulative[-1] * k / share))
            end = min(max(nearest, end + 1), size - 1 - share + k)
            ends.append(start + end)
    return sorted(ends)


def range_names(edges: Sequence[float] | np.ndarray) -> tuple[str, ...]:
    """`up_to_40`, `40_to_65.5`, `over_65.5`. Each bin includes its upper end.

    The cut points then survive a BIF file, which keeps only states, of only these characters.
    """
    ends = [repr(float(edge)).removesuffix(".0").replace("+", "") for edge in edges]
    ends = [end.replace("-", "minus", 1) if end[0] == "-" else end for end in ends]
    if not ends:
        return ("any_number",)
    inner = [f"{low}_to_{high}" for low, high in pairwise(ends)]
    return (f"up_to_{ends[0]}", *inner, f"over_{ends[-1]}")


def find_bin_edges(
    states: Mapping[Hashable, Sequence[Hashable]], recorded: Mapping[Hashable, Sequence[float]]
) -> dict[Hashable, Sequence[float]]:
    """Each binned variable's cut points, from its states' names or from the network's record."""
    found: dict[Hashable, Sequence[float]] = {}
    for name, own in states.items():
        if (edges := _named_edges(own)) is not None:
            found[name] = edges
        elif name in recorded and cut(np.zeros(0), np.asarray(recorded[name]))[1] == tuple(own):
            found[name] = recorded[name]
    return found


def _named_edges(states: Sequence[Hashable]) -> list[float] | None:
    """The cut points, if these states are exactly what `range_names` gives."""
    if not str(states[0]).startswith(("up_to_", "any_number")):
        return None
    try:
        edges = [float(str(s).rpartition("_")[2].replace("minus", "-")) for s in states[:-1]]
    except ValueError:
        return None
    increasing = all(low < high for low, high in pairwise(edges))
    return edges if increasing and range_names(edges) == tuple(states) else None
