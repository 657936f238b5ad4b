"""The two phases of a hybrid learner, on an encoded table: restrict by tests, then search."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial, wraps
from typing import Any

import numpy as np

from pgmx._running import Tasks, on_cluster, progress_bar
from pgmx.algorithms.gaps.structural_em import structural_em
from pgmx.algorithms.local_discovery import markov_boundary, parents_children
from pgmx.algorithms.local_discovery.parents_children import LocalSearch, Neighbourhood
from pgmx.algorithms.protocols import Score
from pgmx.algorithms.structure import refinement
from pgmx.algorithms.structure.constraints import Constraints, Edge
from pgmx.algorithms.structure.joint_causes import joint_causes
from pgmx.algorithms.structure.redundancy import copied_columns, without_decided_parents
from pgmx.algorithms.structure.screening import Limit, Searches, screened_search
from pgmx.algorithms.structure.tabu import tabu_search
from pgmx.ci_tests.batch import batch_test
from pgmx.ci_tests.correlation import CorrelationTest
from pgmx.ci_tests.counted import CountedTest
from pgmx.data.dataset import Dataset
from pgmx.data.gaussian import is_gaussian
from pgmx.data.roles import check_count, check_level
from pgmx.estimators._dependent_rows import over_time, weighed_scores
from pgmx.estimators._pieces import in_pieces
from pgmx.estimators._relations import with_relations
from pgmx.structure_score.batch import batch_score

# The thesis's experiments did not run a test with fewer rows than this for each cell.
_MIN_ROWS_PER_CELL = 5
# The refinement's hints try so many children for spouses, and separators of so many variables.
_HINT_CHILDREN, _HINT_COND_VARS = 4, 2
# With so many columns for each row, later stages fit chance, and predict new rows worse.
_WIDE_COLUMNS_A_ROW, _WIDE_STAGES = 4, 2
# Work is counted in rows times tests. Below this, threads cost more than they save.
_TESTS_WORTH_THREADS = 3e7
# A task that makes one pass over the variables is mostly Python, unless that pass is this long.
_BRIEF_TASK_WORTH_THREADS = 2e6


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


def _hint_search(table: Dataset, settings: Settings) -> LocalSearch:
    """The refinement needs only hints, so it is spared the tests that grow fastest.

    Chance makes a share of all variables possible children, which makes HPC cubic in the columns.
    More rows allow larger boundaries, and so many more subsets.
    """
    table = table.as_independent()  # the score weighs dependent rows
    if settings.ci_test is None and not is_gaussian(table):
        table = table.binned(quiet=True)  # the score has the last word, so bins will do
    search = local_search(table, settings)
    largest = min(search.max_cond_vars, _HINT_COND_VARS)
    return search._replace(most_children=_HINT_CHILDREN, max_cond_vars=largest)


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
    with _local_tasks(local_search(table, settings), table, settings, n_rounds=2) as tasks:
        around = _neighbourhoods(tasks, table)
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
    search: LocalSearch, table: Dataset, settings: Settings, n_rounds: int, is_brief: bool = False
) -> Iterator[Tasks[LocalSearch]]:
    n_targets = len(table.varying)
    small = n_targets**2 * table.n_rows < _TESTS_WORTH_THREADS
    if is_brief and isinstance(search.test, CountedTest):
        small |= n_targets * table.n_rows < _BRIEF_TASK_WORTH_THREADS
    small |= is_brief and isinstance(search.test, CorrelationTest)
    with progress_bar(n_rounds * n_targets, "Finding neighbours", settings.show_progress) as bar:
        yield Tasks(search, 1 if small and not on_cluster() else settings.n_jobs, bar)


def _neighbourhoods(
    tasks: Tasks[LocalSearch],
    table: Dataset,
    find: Callable[[LocalSearch, int], Neighbourhood] = parents_children.neighbourhood,
) -> dict[int, Neighbourhood]:
    targets = table.varying.tolist()
    return dict(zip(targets, tasks.run(find, targets), strict=True))


@over_time
@_among_varying
def learn_edges(table: Dataset, settings: Settings, constraints: Constraints) -> list[Edge]:
    if settings.refine and settings.scoring_method is None:
        constraints = with_relations(constraints, table)
    is_wide = len(table.varying) > _WIDE_COLUMNS_A_ROW * table.n_samples
    n_stages = _WIDE_STAGES if is_wide else refinement.N_STAGES

    is_brief = settings.pc_method == "hpc" and settings.mb_method is None

    @cache  # not before the score is chosen, so that a bad one is refused at once
    def tested() -> Any:
        if not settings.refine:
            return learn_skeleton(table, settings, constraints)
        with _local_tasks(_hint_search(table, settings), table, settings, 1, is_brief) as tasks:
            if is_brief:
                return _neighbourhoods(tasks, table, parents_children.possible_neighbours)
            return _neighbourhoods(tasks, table)

    def hints(score: Score) -> Any:
        """A score's own regressions are as good as the default tests, and need no more kernels."""
        own = score.neighbours()
        if own is None or not settings.refine or not is_brief or settings.ci_test is not None:
            return tested()
        return {v: Neighbourhood(own.get(v, [])) for v in table.varying.tolist()}

    def whole(score: Score, seed: int, effort: int, limited: Limit) -> list[Edge]:
        found, n_steps = hints(score), n_stages + effort - 1 if settings.refine else 1
        with (
            progress_bar(n_steps, "Searching", settings.show_progress) as bar,
            in_pieces(score, settings.n_jobs) as pieces,
        ):
            if not settings.refine:
                return tabu_search(pieces, found, constraints)
            pieces = limited(pieces)  # outside the threads, so that their pace decides nothing
            copies = copied_columns(score, constraints)
            found = {v: found[v] for v in sorted(found.keys() - {copy for _, copy in copies})}
            options = seed, bar.update, effort, n_stages, partial(joint_causes, table)
            return copies + refinement.refine(pieces, found, constraints, *options)

    def climb(score: Score, skeleton: list[Edge], start: list[Edge], limited: Limit) -> list[Edge]:
        with in_pieces(score, settings.n_jobs) as pieces:
            return tabu_search(limited(pieces), skeleton, constraints, set(start))

    def search(score: Score, draft: bool) -> list[Edge]:
        if not settings.refine:
            return whole(score, settings.seed, 1, lambda score: score)
        effort = 1 if draft else settings.effort
        edges = screened_search(Searches(whole, climb), settings.seed, effort, score)
        if settings.scoring_method is None:
            edges = without_decided_parents(score.table, edges, constraints)
        return edges

    plain = partial(batch_score, settings.scoring_method, refine=settings.refine)
    score_of = weighed_scores(plain, table)
    return sorted(
        structural_em(score_of, table, search, settings.seed, published=not settings.refine)
    )
