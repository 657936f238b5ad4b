"""Pictures of networks and label factors. They need matplotlib, which is loaded on first use."""

from pgmx.plotting._effects import plot_effect
from pgmx.plotting._factors import plot_factors
from pgmx.plotting._networks import plot_comparison, plot_network
from pgmx.plotting._shares import plot_factor_shares

__all__ = ["plot_comparison", "plot_effect", "plot_factor_shares", "plot_factors", "plot_network"]
