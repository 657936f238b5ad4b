"""Pictures of networks and label factors. They need matplotlib, which is loaded on first use."""

from pgmx.plotting._factors import plot_factors
from pgmx.plotting._networks import plot_comparison, plot_network

__all__ = ["plot_comparison", "plot_factors", "plot_network"]
