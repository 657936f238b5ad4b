"""H2PC in the style of `pgmpy.causal_discovery`."""

from pgmx.causal_discovery._h2pc import H2PC

__all__ = ["H2PC"]
