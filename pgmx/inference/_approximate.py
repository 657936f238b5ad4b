"""Tell exact answers from the others."""

from typing import Any

import networkx as nx

from pgmx.models import _marked_network

# Pickled answers name these classes here.
from pgmx.models._accuracy import ApproximateDict, ApproximateFloat, ApproximateList  # noqa: F401


def is_exact(answer: Any) -> bool:
    """Whether an answer is exact, rather than sampled or cut short.

    One that is not has an `attrs` dict, as pandas objects do. Its ``"standard_error"`` is the
    largest among the probabilities that the answer rests on, or None if that is not known.

    Parameters
    ----------
    answer : object
        What a network, an engine, a classifier or a `FactorizedModel` returned, or the network
        that `to_pgmpy` exported.

    Returns
    -------
    bool

    Examples
    --------
    >>> from pgmpy.inference import ApproxInference
    >>> from pgmpy.models import DiscreteBayesianNetwork
    >>> from pgmx.inference import FLP
    >>> network = DiscreteBayesianNetwork.get_random(n_nodes=3, seed=0)
    >>> is_exact(FLP(network, engine="auto").map_query())
    True
    >>> is_exact(FLP(network, engine=ApproxInference).map_query())
    False
    """
    if isinstance(answer, tuple):
        return all(map(is_exact, answer))
    if isinstance(answer, nx.Graph):
        return _marked_network.is_exact(answer)
    return bool(getattr(answer, "attrs", {}).get("exact", True))
