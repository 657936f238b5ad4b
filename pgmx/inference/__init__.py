"""Exact MAP and F-measure decisions on discrete pgmpy networks."""

from pgmx.inference._approximate import is_exact
from pgmx.inference._arrays import maximize_f_measure
from pgmx.inference._fgfm import FGFM
from pgmx.inference._flp import FLP

__all__ = ["FGFM", "FLP", "is_exact", "maximize_f_measure"]
