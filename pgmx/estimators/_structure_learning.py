"""The two phases of a hybrid learner, on an encoded table: restrict by tests, then search."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache, partial, wraps
from typing import Any

import numpy as np

from pgmx._running import Tasks, on_cluster, progress_bar
from pgmx.algorithms.gaps.structural_em import structural_em
from pgmx.algorithms.local_discovery import markov_boundary, parents_children
from pgmx.algorithms.local_discovery.parents_children import LocalSearch
from pgmx.algorithms.protocols import Edge, Score
from pgmx.algorithms.regression.normality import is_gaussian
from pgmx.algorithms.structure.constraints import Constraints
from pgmx.algorithms.structure.pieces import in_pieces
from pgmx.algorithms.structure.redundancy import without_decided_parents
from pgmx.algorithms.structure.search import Search
from pgmx.algorithms.structure.tabu import tabu_search
from pgmx.ci_tests.batch import batch_test
from pgmx.data.arguments import check_count, check_level
from pgmx.data.dataset import Dataset
from pgmx.estimators._dependent_rows import over_time, weighed_scores
from pgmx.estimators._knowledge import with_relations
from pgmx.structure_score.batch import batch_score

# The thesis's experiments did not run a test with fewer rows than this for each cell.
_MIN_ROWS_PER_CELL = 5
# The refinement's hints try so many children for spouses, and separators of so many variables.
_HINT_CHILDREN, _HINT_COND_VARS = 4, 2
# In rows times tests. A smaller task is mostly Python, which threads only slow down.
_WORK_WORTH_THREADS = 2e6


@dataclass(frozen=True)
class Settings:
    """The arguments of `estimate`, checked."""

    ci_test: Any = None
    scoring_method: Any = None
    significance_level: float = 0.05
    refine: bool = True
    max_cond_vars: int | None = 5
    pc_method: str = "hpc"
    mb_method: str | None = None
    n_jobs: int | None = -1
    seed: int = 0
    show_progress: bool = True
    effort: int = 1

    def __post_init__(self) -> None:
        check_level(self.significance_level)
        check_count(self.effort, "effort", least=1)
        if self.effort > 1 and not self.refine:
            raise ValueError("effort lengthens the refinement, so it needs refine=True.")
        if self.max_cond_vars is not None:
            check_count(self.max_cond_vars, "max_cond_vars", least=0)
        if self.pc_method not in parents_children.METHODS:
            raise ValueError(
                f"Unknown parents-and-children method {self.pc_method!r}. "
                f"Choose from {parents_children.METHODS}."
            )
        markov_boundary.check_method(self.mb_method or "iamb")

    @property
    def is_brief(self) -> bool:
        """Whether HPC's first stage is hint enough, as it is unless the user names a method."""
        return self.pc_method == "hpc" and self.mb_method is None

    @cached_property
    def score_of(self) -> Callable[[Dataset], Score]:
        """The last score is kept, since marking the arrows asks much that the search has asked."""
        return lru_cache(1)(partial(batch_score, self.scoring_method, refine=self.refine))


Learner = Callable[[Dataset, Settings, Constraints], list[Edge]]


def local_search(table: Dataset, settings: Settings) -> LocalSearch:
    alpha, largest = settings.significance_level, settings.max_cond_vars
    test = batch_test(
        settings.ci_test,
        table,
        default="g_sq",
        min_rows_per_cell=_MIN_ROWS_PER_CELL,
        significance_level=alpha,
    )
    return LocalSearch(
        test,
        table.varying,
        alpha,
        max_cond_vars=table.n_variables if largest is None else largest,
        method=settings.pc_method,
        boundary_method=settings.mb_method
        or ("iamb-fdr" if settings.pc_method == "hpc" else "iamb"),
        seed=settings.seed,
    )


def _hints(table: Dataset, settings: Settings) -> dict[int, list[int]]:
    """Each variable's likely neighbours. The refinement is spared the tests that grow fastest.

    Chance makes a share of all variables possible children, which makes HPC cubic in the columns.
    More rows allow larger boundaries, and so many more subsets.
    """
    table = table.as_independent()  # the score weighs dependent rows
    if settings.ci_test is None and not is_gaussian(table):
        table = table.binned(quiet=True)  # the score has the last word, so bins will do
    search, targets = local_search(table, settings), table.varying.tolist()
    largest = min(search.max_cond_vars, _HINT_COND_VARS)
    search = search._replace(most_children=_HINT_CHILDREN, max_cond_vars=largest)
    # A test of correlations reads no rows.
    n_tests = len(targets) * table.is_discrete if settings.is_brief else len(targets) ** 2
    with _local_tasks(search, n_tests * table.n_rows, settings, n_rounds=1) as tasks:
        if settings.is_brief:
            found = tasks.run(parents_children.likely_neighbours, targets)
        else:
            found = [own.found for own in tasks.run(parents_children.neighbourhood, targets)]
    return dict(zip(targets, found, strict=True))


def _among_varying(learn: Learner) -> Learner:
    """A constant column would shift the others' numbers, and with them the random choices."""

    @wraps(learn)
    def learn_among(table: Dataset, settings: Settings, constraints: Constraints) -> list[Edge]:
        kept = np.union1d(table.varying, np.array(constraints.required, np.int64))
        if len(kept) in (0, table.n_variables):
            return learn(table, settings, constraints)
        edges = learn(table.select(kept.tolist()), settings, constraints.among(kept))
        return [(int(kept[u]), int(kept[v])) for u, v in edges]

    return learn_among


@_among_varying
def learn_skeleton(table: Dataset, settings: Settings, constraints: Constraints) -> list[Edge]:
    """The pairs that name each other as neighbours, and that `constraints` may or must join."""
    search, targets = local_search(table, settings), table.varying.tolist()
    with _local_tasks(search, len(targets) ** 2 * table.n_rows, settings, n_rounds=2) as tasks:
        around = dict(zip(targets, tasks.run(parents_children.neighbourhood, targets), strict=True))
        named = {(x, y) for x, own in around.items() for y in (*own.found, *own.doubtful)}
        # Only pairs that could pass the AND filter are worth HPC's costly second look.
        possible = np.array([(x, y) for x, y in sorted(named) if x < y and (y, x) in named], int)
        us, vs = possible.reshape(-1, 2).T
        ends = {x: {x: own} for x, own in around.items()}
        for x, y in possible[constraints.allows(us, vs) | constraints.allows(vs, us)].tolist():
            ends[x][y] = around[y]
        mutual = tasks.run(parents_children.mutual_neighbours, list(ends.items()))
    pairs = {(x, y) for x, ys in zip(ends, mutual, strict=True) for y in ys}
    return sorted(pairs | {(min(edge), max(edge)) for edge in constraints.required})


@contextmanager
def _local_tasks(
    search: LocalSearch, work: float, settings: Settings, n_rounds: int
) -> Iterator[Tasks[LocalSearch]]:
    n_jobs = settings.n_jobs if work >= _WORK_WORTH_THREADS or on_cluster() else 1
    n_tasks = n_rounds * len(search.variables)
    with progress_bar(n_tasks, "Finding neighbours", settings.show_progress) as bar:
        yield Tasks(search, n_jobs, bar)


@over_time
@_among_varying
def learn_edges(table: Dataset, settings: Settings, constraints: Constraints) -> list[Edge]:
    plain = partial(batch_score, settings.scoring_method, refine=settings.refine)
    score_of = weighed_scores(plain if table.has_gaps else settings.score_of, table)
    if settings.refine and settings.scoring_method is None:
        constraints = with_relations(constraints, table)
    # The tests wait for the score, so that a bad one is refused at once.
    skeleton = cache(partial(learn_skeleton, table, settings, constraints))
    hints = cache(partial(_hints, table, settings))

    def published(score: Score, is_draft: bool) -> list[Edge]:
        pairs = skeleton()
        with (
            progress_bar(1, "Searching", settings.show_progress),
            in_pieces(score, settings.n_jobs) as pieces,
        ):
            return tabu_search(pieces, pairs, constraints)

    def refined(score: Score, is_draft: bool) -> list[Edge]:
        # A score's own regressions are as good as the default tests, and need no more kernels.
        likely = score.neighbours()
        if likely is None or not settings.is_brief or settings.ci_test is not None:
            likely = hints()
        search = Search(table, likely, constraints, settings.seed, settings.n_jobs)
        edges = search.run(score, 1 if is_draft else settings.effort, settings.show_progress)
        if settings.scoring_method is None:
            edges = without_decided_parents(score.table, edges, constraints)
        return edges

    search = refined if settings.refine else published
    return sorted(structural_em(score_of, table, search, settings.seed, not settings.refine))
