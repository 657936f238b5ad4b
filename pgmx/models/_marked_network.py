"""A pgmpy network that keeps what pgmx notes on it."""

from copy import deepcopy

from pgmpy.models import DiscreteBayesianNetwork


class MarkedNetwork(DiscreteBayesianNetwork):
    """A network whose `graph` attributes, such as bin edges, survive `copy`.

    Users' pickles name this class, so it must stay importable from here.
    """

    def copy(self) -> DiscreteBayesianNetwork:
        copied = super().copy()
        copied.__class__, copied.graph = type(self), deepcopy(self.graph)
        return copied
