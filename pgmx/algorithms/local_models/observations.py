"""Names that have moved."""

from pgmx.algorithms.local_models.distributions import as_graph
from pgmx.algorithms.protocols import Mask

__all__ = ["Mask", "as_graph"]
