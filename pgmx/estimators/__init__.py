"""Learn a network, or the label factors of a multi-label problem."""

from pgmx.estimators._ilf_compo import ILFCompo

__all__ = ["ILFCompo"]
