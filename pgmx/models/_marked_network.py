"""A pgmpy network that keeps what pgmx notes on it, in copies and in files.

Every writer of pgmpy drops `network.graph`, but BIF and XMLBIF files keep the network's name.
So the marks that change an answer are spelled in the name too. Bins need no mark: the names of
their states hold the cut points.
"""

from collections.abc import Hashable
from typing import Any
from zlib import crc32

import networkx as nx
from pgmpy.models import DiscreteBayesianNetwork

from pgmx.models._arrows import NO_ARROWS, Arrows, Edge, marked_edges
from pgmx.models.mixed import attributes

_PREFIX = "pgmx_marks_"
_NAMELESS_FORMATS = ("net", "uai", "xdsl")


class MarkedNetwork(DiscreteBayesianNetwork):
    """A network whose attributes, such as bin edges and unsettled arrows, survive `copy`.

    Users' pickles name this class, so it must stay importable from here.
    """

    @property
    def name(self) -> str:
        words = [] if is_exact(self) else ["approximate"]
        if inputs := conditioned_on(self):
            words += ["conditional", *map(_digest, inputs)]
        if edges := marked_edges(self):
            words += ["unsettled", *sorted(map(_edge_digest, edges))]
        own = str(self.graph.get("name", ""))
        if not words or _PREFIX in own:
            return own
        return f"{own}_{_PREFIX}{'_'.join(words)}".removeprefix("_")

    @name.setter
    def name(self, name: str) -> None:
        self.graph["name"] = name

    def copy(self) -> DiscreteBayesianNetwork:
        copied = super().copy()
        copied.__class__ = type(self)
        attributes.copy(self, copied)
        return copied

    def save(self, filename: str, filetype: str = "bif") -> None:
        """As pgmpy's, but a conditional network refuses a format that would lose its mark."""
        suffix = filename.rpartition(".")[2].lower()
        written = suffix if suffix in ("bif", "xmlbif", *_NAMELESS_FORMATS) else filetype
        if written in _NAMELESS_FORMATS and conditioned_on(self):
            raise ValueError(
                f"The {written.upper()} format cannot say that this network is conditional on its "
                "features, so it would answer wrongly without them. Use BIF or XMLBIF."
            )
        super().save(filename, filetype)


def conditioned_on(model: nx.Graph) -> list[Any]:
    """The variables of whose distribution the model knows nothing."""
    if "conditioned_on" in model.graph:
        return list(model.graph["conditioned_on"])
    words = _words_in_name(model)
    return [node for node in model if _digest(node) in words] if "conditional" in words else []


def is_exact(model: nx.Graph) -> bool:
    """False for the export of a distribution that had to be approximated."""
    return bool(model.graph.get("is_exact", "approximate" not in _words_in_name(model)))


def arrows_of(model: nx.Graph) -> Arrows:
    """With the marks of its edges, or of a file's name. An undirected model has none."""
    if not model.is_directed():
        return NO_ARROWS
    if "unsettled" not in (words := _words_in_name(model)):
        return Arrows.of(model)
    return Arrows(list(model.edges()), [e for e in model.edges() if _edge_digest(e) in words])


def _edge_digest(edge: Edge) -> str:
    return _digest(f"{edge[0]} -> {edge[1]}")


def _words_in_name(model: nx.Graph) -> set[str]:
    return set(str(model.graph.get("name", "")).partition(_PREFIX)[2].split("_"))


def _digest(variable: Hashable) -> str:
    """A file allows few characters in a network's name, and turns a variable's into text."""
    return f"{crc32(str(variable).encode(errors='replace')):08x}"
