"""Learn a network, or the label factors of a multi-label problem."""

from pgmx.estimators._ilf_compo import ILFCompo
from pgmx.estimators._ilf_ordered import ILFGeneral, ILFInter
from pgmx.estimators._selector import MarkovBoundarySelector

__all__ = ["ILFCompo", "ILFGeneral", "ILFInter", "MarkovBoundarySelector"]
