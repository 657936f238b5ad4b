"""Exact MAP and F-measure decisions on networks, and effects from tables."""

from pgmx.inference._approximate import is_exact
from pgmx.inference._arrays import maximize_f_measure
from pgmx.inference._effects import estimate_effect
from pgmx.inference._fgfm import FGFM
from pgmx.inference._flp import FLP

__all__ = ["FGFM", "FLP", "estimate_effect", "is_exact", "maximize_f_measure"]
