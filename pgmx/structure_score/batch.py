"""From whatever a user passes as `scoring_method=` to a score that the algorithms can ask."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from pgmpy.structure_score import BaseStructureScore, get_scoring_method

from pgmx.algorithms.families.score import BestFamilyScore
from pgmx.algorithms.families.table import CountedScore, averaged_bdeu
from pgmx.algorithms.protocols import Floats, Integers, Score
from pgmx.algorithms.regression.normality import is_gaussian
from pgmx.algorithms.regression.search.children import TooWide
from pgmx.algorithms.structure.joint_causes import joint_causes
from pgmx.data.dataset import Dataset
from pgmx.data.names import check_known
from pgmx.data.rows.pgmpy_frames import to_frame
from pgmx.kernels.tables import Formula
from pgmx.structure_score.gaussian import GaussianScore
from pgmx.structure_score.named import AIC, BIC, K2, MDL, BDeu, BICGauss, LogLikelihood, MixedScore

# In rows, of BDeu in the thesis.
_PUBLISHED_PRIOR = 10
SCORES = {
    score.get_class_tag("name"): score
    for score in (BDeu, K2, LogLikelihood, AIC, BIC, MDL, BICGauss, MixedScore)
}


class ForeignScore(Score):
    """A pgmpy score, asked one family at a time."""

    is_thread_safe = False

    def __init__(self, score: BaseStructureScore, table: Dataset, has_own_data: bool):
        self._score, self.table, self._names = score, table, table.names
        self.reads_gaps = has_own_data  # no cell that is drawn would reach it
        self._family = lru_cache(maxsize=2**18)(self._ask)

    def families(self, children: Integers, bases: Integers, extras: Integers) -> Floats:
        rows = np.sort(np.column_stack([bases, extras]), axis=1).tolist()
        families = zip(children.tolist(), rows, strict=True)
        return np.array([self._family(x, *(p for p in row if p >= 0)) for x, row in families])

    def _ask(self, child: int, *parents: int) -> float:
        name, parent_names = self._names[child], tuple(self._names[p] for p in parents)
        value = float(self._score.local_score(name, parent_names))
        if math.isnan(value) or value == math.inf:
            raise ValueError(f"The score of {name!r} with parents {parent_names} is {value}.")
        return value + len(parents) * self._score.structure_prior_ratio("+")


def batch_score(scoring_method: Any, table: Dataset, refine: bool = True) -> Score:
    """None, a name, or a pgmx or pgmpy score, as a score for a search on `table`.

    A pgmx score object chooses the formula, which then runs on `table`.
    """
    if scoring_method is None:
        if refine and table.is_discrete:
            return CountedScore(table, averaged_bdeu(table)._replace(screens=True))
        return default_score(table, refine)
    is_own = has_own_data(scoring_method)
    if isinstance(scoring_method, str):
        scoring_method = SCORES.get(scoring_method.lower()) or _pgmpy_class(scoring_method, table)
    if isinstance(scoring_method, type):
        for own in SCORES.values():
            if own is scoring_method:
                return own._batch_score(table)
        scoring_method = scoring_method(to_frame(table, scoring_method))
    if type(scoring_method) in SCORES.values():
        return scoring_method._batch_score(table, **scoring_method._options())
    if not isinstance(scoring_method, BaseStructureScore):
        raise TypeError(f"scoring_method must be a name or a score, not {scoring_method!r}.")
    if (data := getattr(scoring_method, "data", None)) is not None:
        check_known(table.names, set(data.columns), "to the data of scoring_method")
    return ForeignScore(scoring_method, table, is_own)


def _pgmpy_class(name: str, table: Dataset) -> type:
    try:
        return type(get_scoring_method(name, to_frame(table)))
    except ValueError as error:
        raise ValueError(f"{error}. pgmx has {', '.join(SCORES)}.") from error


def has_own_data(scoring_method: Any) -> bool:
    """Whether the score reads its own table, whichever it is asked about."""
    is_object = isinstance(scoring_method, BaseStructureScore)
    return is_object and type(scoring_method) not in SCORES.values()


def default_score(table: Dataset, refine: bool = True) -> Score:
    """The score that suits the table's columns. Without `refine`, states get the published BDeu."""
    formula = averaged_bdeu(table) if refine else Formula(table_prior=_PUBLISHED_PRIOR)
    if not (table.numbers or (table.ordered and refine)):
        return CountedScore(table, formula)
    if is_gaussian(table):
        score = GaussianScore(table, formula.parent_cost)  # which refuses a table too wide
        if not len(joint_causes(table, [])):
            return score
    try:
        return BestFamilyScore(table, formula)
    except TooWide:
        return CountedScore(table, formula)
