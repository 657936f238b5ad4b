"""Tell exact answers from the others."""

from typing import Any

# Pickled answers name these classes here.
from pgmx.models._accuracy import ApproximateDict, ApproximateFloat, ApproximateList  # noqa: F401


def is_exact(answer: Any) -> bool:
    """Whether an answer is exact, rather than sampled or cut short.

    One that is not has an `attrs` dict, as pandas objects do. Its ``"standard_error"`` is the
    largest among the probabilities that the answer rests on, or None if that is not known.

    Parameters
    ----------
    answer : object
        What a query returned.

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
    return bool(getattr(answer, "attrs", {}).get("exact", True))
