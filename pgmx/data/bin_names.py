"""Bins named by their ranges, so that the cut points survive a file that keeps only states."""

from collections.abc import Hashable, Mapping, Sequence
from itertools import pairwise

import numpy as np

from pgmx.data.bins import cut


def range_names(edges: Sequence[float] | np.ndarray) -> tuple[str, ...]:
    """`up_to_40`, `40_to_65.5`, `over_65.5`. Each bin includes its upper end.

    The numbers are exact, and use only characters that a BIF file allows in a state.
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
