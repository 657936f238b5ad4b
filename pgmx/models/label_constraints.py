"""Rules that a predicted label set must obey."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import networkx as nx
import numpy as np
from scipy import sparse

from pgmx._running import notice
from pgmx._stored import Stored
from pgmx.algorithms.decision.constraints import Constraints
from pgmx.data.arguments import check_count, name_list
from pgmx.data.names import check_known, list_names
from pgmx.exceptions import ModelWarning


@dataclass(frozen=True)
class LabelConstraints(Stored):
    """Rules on which labels are positive together. They may span label factors.

    A prediction is the best one among the label sets that obey every rule. Probabilities do not
    change, and the training labels need not obey.

    Parameters
    ----------
    implies : list of (label, label), optional
        Where the first is positive, so is the second.
    exclusive : list of lists of labels, optional
        At most one label of each list is positive.
    min_labels, max_labels : int, optional
        The least and the most positive labels in a row.

    Examples
    --------
    >>> import numpy as np
    >>> from pgmx.classifiers import FLPClassifier
    >>> X = np.random.default_rng(0).normal(size=(200, 2))
    >>> rules = LabelConstraints(exclusive=[[0, 1]], min_labels=1)
    >>> classifier = FLPClassifier(constraints=rules, show_progress=False).fit(X, X > 0)
    >>> classifier.predict([[2.0, 0.1], [-2.0, -0.1]])
    array([[ True, False],
           [False,  True]])
    """

    implies: Iterable[Sequence[Hashable]] | None = ()
    exclusive: Iterable[Iterable[Hashable]] | None = ()
    min_labels: int | None = None
    max_labels: int | None = None

    def __post_init__(self) -> None:
        if isinstance(self.implies, dict):
            raise TypeError("implies must be a list of pairs, not a dict. Pass its items().")
        for role in ("implies", "exclusive"):
            rules: Any = [] if getattr(self, role) is None else getattr(self, role)
            rules = name_list(rules, role)
            if role == "implies" and any(isinstance(pair, set | frozenset) for pair in rules):
                raise TypeError("Each entry of implies must be an ordered pair, not a set.")
            vars(self)[role] = tuple(tuple(name_list(r, f"Each entry of {role}")) for r in rules)
            if not all(isinstance(name, Hashable) for rule in vars(self)[role] for name in rule):
                raise TypeError(f"Each place in a rule of {role} takes one label, not a list.")
        if odd := [pair for pair in self.implies or () if len(pair) != 2]:
            raise ValueError(f"implies takes pairs of labels, not {list_names(odd)}.")
        for role in ("min_labels", "max_labels"):
            if getattr(self, role) is not None:
                check_count(getattr(self, role), role, least=0)
        if self.max_labels is not None and (self.min_labels or 0) > self.max_labels:
            raise ValueError(
                f"The constraints contradict each other: min_labels={self.min_labels} is above "
                f"max_labels={self.max_labels}."
            )

    def _involved(self, names: list[Hashable]) -> list[Hashable]:
        """The labels whose positive state the rules need."""
        named = [name for rule in (*(self.implies or ()), *(self.exclusive or ())) for name in rule]
        check_known(dict.fromkeys(named), set(names), "label in constraints")
        return names if self.min_labels or self.max_labels is not None else named

    def _linear(
        self, names: list[Hashable], positive: np.ndarray, n_states: np.ndarray
    ) -> Constraints:
        """Each rule as coefficients of labels, by position, and a bound on their sum."""
        place, everything = {name: i for i, name in enumerate(names)}, range(len(names))
        least = self.min_labels or 0
        most = len(names) if self.max_labels is None else min(self.max_labels, len(names))
        rules = [(dict.fromkeys(everything, 1), most), (dict.fromkeys(everything, -1), -least)]
        rules += [({place[a]: 1, place[b]: -1}, 0) for a, b in self.implies or () if a != b]
        rules += [({place[name]: 1 for name in group}, 1) for group in self.exclusive or ()]
        rules += [({label: 1}, 0) for label in np.flatnonzero(positive < 0).tolist()]
        always = np.flatnonzero((positive >= 0) & (n_states == 1)).tolist()
        rules += [({label: -1}, -1) for label in always]
        cells = [(i, *cell) for i, (rule, _) in enumerate(rules) for cell in rule.items()]
        rows, labels, values = zip(*cells, strict=True)
        matrix = sparse.csr_matrix((values, (rows, labels)), (len(rules), len(names)), dtype=float)
        return Constraints(matrix, np.array([bound for _, bound in rules]), least, most)

    def _point_out_impossible_labels(self) -> None:
        graph, groups = nx.DiGraph(list(self.implies or ())), list(map(set, self.exclusive or ()))
        most = np.inf if self.max_labels is None else self.max_labels
        implied = {label: nx.descendants(graph, label) | {label} for label in graph}
        if barred := [
            label
            for label, others in implied.items()
            if len(others) > most or any(len(others & group) > 1 for group in groups)
        ]:
            notice(f"The constraints never allow these labels: {list_names(barred)}.", ModelWarning)
