"""What all long work shares: notices, progress bars, and tasks on threads or a joblib backend.

Work is often one part of a larger job: a resample of a bootstrap, a fold of a grid search. It then
draws no bar, repeats no notice, and never waits on the pool of workers that it is running in.
"""

import os
import sys
import traceback
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import closing, contextmanager, nullcontext
from contextvars import ContextVar
from functools import partial
from multiprocessing.pool import ThreadPool
from types import FrameType
from typing import Any, Generic, TypeVar
from weakref import WeakKeyDictionary

from joblib import Parallel, delayed, parallel_config
from joblib.parallel import BACKENDS, get_active_backend
from tqdm.auto import tqdm

from pgmx._cluster import Cluster, in_worker
from pgmx.exceptions import DataWarning, PgmxWarning

Shared = TypeVar("Shared")
Item = TypeVar("Item")
Result = TypeVar("Result")
Notice = tuple[str, type[PgmxWarning]]

_BAR_DELAY = 1.0  # Seconds. Quicker work draws no bar.
_LOG_INTERVAL = 30.0  # Seconds between lines in a log, which keeps each one that is drawn.
_JOB_RUNNERS = (
    "joblib.", "sklearn.model_selection.", "distributed.", "multiprocessing.pool",
    "concurrent.futures.",
)  # fmt: skip

_task_notices: ContextVar[list[Notice] | None] = ContextVar("task_notices", default=None)
_has_bar = ContextVar("has_bar", default=False)
_innermost_bar: ContextVar[Any] = ContextVar("innermost_bar", default=None)
_notices_given: WeakKeyDictionary[Any, set[str]] = WeakKeyDictionary()


def notice(message: str, kind: type[PgmxWarning] = DataWarning) -> None:
    """Warn about something that pgmx decided, pointing at the user's own line."""
    if (held := _task_notices.get()) is not None:
        return held.append((message, kind))
    job = _outer_job()
    given = set() if job is None else _notices_given.setdefault(job, set())
    if message not in given:
        libraries = ("pgmx.", "sklearn.", "joblib.", "contextlib")
        is_users = [not module.startswith(libraries) for module, _ in _stack()]
        warnings.warn(message, kind, stacklevel=1 + [*is_users, True].index(True))
        given.add(message)


def _stack() -> list[tuple[str, FrameType]]:
    """Each frame and its module's name, from the caller's outwards."""
    frames = traceback.walk_stack(sys._getframe(1))
    return [(frame.f_globals.get("__name__") or "", frame) for frame, _ in frames]


def _outer_job() -> Any:
    """The search or parallel loop of another library that called us, if any.

    Only the stack tells: with one job, joblib sets nothing that a task could read. A pool's worker
    cannot see whose task it runs, so there the whole process counts as one job.
    """
    job = None
    for module, frame in _stack():
        if module.startswith(_JOB_RUNNERS):
            owner = frame.f_locals.get("self")
            if isinstance(owner, Parallel) or hasattr(owner, "fit"):
                job = owner
            elif job is None:
                job = sys
    return job


@contextmanager
def progress_bar(total: int, description: str, show: bool) -> Iterator[Any]:
    """A bar on stderr for the outermost work. It ends at 100%, even after fewer steps."""
    show = bool(show and total) and not (
        os.environ.get("TQDM_DISABLE")  # which the argument below would overrule
        or _has_bar.get()
        or _task_notices.get() is not None
        or _outer_job() is not None
    )
    is_watched = show and _is_watched(sys.stderr)
    pace = {} if is_watched else {"mininterval": _LOG_INTERVAL}
    token, outer = _has_bar.set(show or _has_bar.get()), _innermost_bar.get()
    try:
        with tqdm(None, description, total, disable=not show, delay=_BAR_DELAY, **pace) as bar:
            _innermost_bar.set(bar)
            yield bar
            bar.update(total - bar.n)
    finally:
        _innermost_bar.set(outer)
        _has_bar.reset(token)


def paced(items: Collection[Item], percent: int) -> Iterator[Item]:
    """The items, which together move the innermost bar, if there is one, by this much."""
    bar = _innermost_bar.get()
    for done, item in enumerate(items):
        yield item
        if bar is not None and not bar.disable:
            steps = bar.total * percent // 100
            step = steps * (done + 1) // len(items) - steps * done // len(items)
            bar.update(min(step, bar.total - bar.n))


def _is_watched(stream: Any) -> bool:
    """Whether it leads to a terminal or a notebook, where a bar is drawn over itself."""
    return type(stream).__module__.startswith("ipykernel") or (
        hasattr(stream, "isatty") and stream.isatty()
    )


def on_cluster() -> bool:
    """Whether tasks go to Dask workers. Those of a worker stay with it: the rest may be busy."""
    return hasattr(get_active_backend()[0], "client") and not in_worker()


def thread_count(n_jobs: int | None) -> int:
    """How many threads of this process `n_jobs` stands for, under any backend."""
    backend, configured = get_active_backend()
    n_jobs = (configured or 1) if n_jobs is None else n_jobs
    n_threads = BACKENDS["threading"]().effective_n_jobs(n_jobs)
    # Dask has already shared out a worker's cores among its tasks.
    alone = isinstance(backend, BACKENDS["sequential"]) or (n_jobs < 0 and in_worker())
    return 1 if alone else n_threads


def run_tasks(
    function: Callable[[Shared, Item], Result],
    shared: Shared,
    items: Iterable[Item],
    *,
    n_jobs: int | None,
    description: str,
    show_progress: bool,
) -> list[Result]:
    """`function(shared, item)` for each item, on threads or on the active joblib backend."""
    items = list(items)
    if not items:
        return []
    with progress_bar(len(items), description, show_progress) as bar:
        return Tasks(shared, n_jobs, bar).run(function, items)


class Tasks(Generic[Shared]):
    """Rounds of tasks that share one object, which a cluster's workers are sent once."""

    def __init__(self, shared: Shared, n_jobs: int | None, bar: Any):
        self._shared, self._n_jobs, self._bar = shared, n_jobs, bar
        self._cluster = None
        if n_jobs != 1 and on_cluster():
            self._cluster = Cluster(get_active_backend()[0].client, shared)

    def run(self, function: Callable[[Shared, Item], Result], items: list[Item]) -> list[Result]:
        results, messages = [], []
        with closing(self._outcomes(partial(_run_task, function), items)) as outcomes:
            for result, held in outcomes:
                results.append(result)
                messages += held
                self._bar.update()
        for message, kind in dict.fromkeys(messages):
            notice(message, kind)
        return results

    def _outcomes(self, task: Callable[[Shared, Item], Any], items: list[Item]) -> Any:
        backend = get_active_backend(prefer="threads")[0]
        if self._cluster:
            yield from self._cluster.map(task, items)
        elif len(items) < 2 or self._n_jobs == 1:
            yield from map(partial(task, self._shared), items)
        elif _stays_in_process(backend):
            yield from _on_threads(partial(task, self._shared), items, thread_count(self._n_jobs))
        else:
            # Copy-on-write, since numba would compile each kernel again for read-only arrays.
            return_as = "generator" if backend.supports_return_generator else "list"
            parallel = Parallel(self._n_jobs, return_as=return_as, mmap_mode="c")
            yield from parallel(delayed(task)(self._shared, item) for item in items)


def _stays_in_process(backend: Any) -> bool:
    """The multiprocessing backend can send no lambda, and forks while threads may hold locks."""
    forks = type(backend) is BACKENDS.get("multiprocessing")
    return forks or getattr(backend, "uses_threads", False) or in_worker()


def _on_threads(task: Callable[[Item], Result], items: list[Item], n_threads: int) -> Any:
    """Not through joblib, which looks for finished tasks only every 10 ms."""
    if n_threads == 1:
        yield from map(task, items)
        return

    def attempt(item: Item) -> tuple[Any, BaseException | None]:
        try:
            return task(item), None
        except BaseException as error:  # The pool would wait for ever after a SystemExit.
            return None, error

    # Unlike an executor's, these threads do not hold up the exit after Ctrl-C. As under joblib, a
    # scikit-learn estimator in one of them starts no processes.
    with ThreadPool(min(n_threads, len(items)), partial(parallel_config, "threading")) as pool:
        for result, error in pool.imap(attempt, items):
            if error is not None:
                raise error
            yield result


def _run_task(
    function: Callable[[Shared, Item], Result], shared: Shared, item: Item
) -> tuple[Result, list[Notice]]:
    """The result, and the notices, which the caller gives once for all its tasks."""
    held: list[Notice] = []
    token = _task_notices.set(held)
    try:
        with parallel_config("sequential") if in_worker() else nullcontext():
            return function(shared, item), held
    finally:
        _task_notices.reset(token)
