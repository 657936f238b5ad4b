"""Learn a network, or the label factors of a multi-label problem."""

from pgmx.estimators._bootstrap import bootstrap_edges
from pgmx.estimators._hybrid import H2PC, MMHC
from pgmx.estimators._ilf_compo import ILFCompo
from pgmx.estimators._ilf_dag import ILFDAG
from pgmx.estimators._ilf_ordered import ILFGeneral, ILFInter
from pgmx.estimators._label_bootstrap import bootstrap_factors
from pgmx.estimators._selector import MarkovBoundarySelector

__all__ = [
    "H2PC",
    "ILFDAG",
    "MMHC",
    "ILFCompo",
    "ILFGeneral",
    "ILFInter",
    "MarkovBoundarySelector",
    "bootstrap_edges",
    "bootstrap_factors",
]
