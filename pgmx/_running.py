"""What all long work shares: notices, progress bars, and tasks run through joblib."""

import inspect
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

from joblib import Parallel, delayed, effective_n_jobs
from joblib.parallel import get_active_backend
from tqdm.auto import tqdm

Shared = TypeVar("Shared")
Item = TypeVar("Item")
Result = TypeVar("Result")


def notice(message: str) -> None:
    """Warn about something that pgmx decided, pointing at the user's own line."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("pgmx."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, UserWarning, stacklevel=level)


@contextmanager
def progress_bar(total: int, description: str, show: bool) -> Iterator[Any]:
    """A bar on stderr that ends at 100%, even where the work took fewer steps than planned."""
    with tqdm(total=total, desc=description, disable=not (show and total)) as bar:
        yield bar
        bar.update(total - bar.n)


def on_cluster() -> bool:
    """Whether the active joblib backend sends tasks to Dask workers."""
    return hasattr(get_active_backend()[0], "client")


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
    results = []
    with progress_bar(len(items), description, show_progress) as bar:
        for result in _results(function, shared, items, n_jobs):
            results.append(result)
            bar.update()
    return results


def _results(
    function: Callable[[Shared, Item], Result],
    shared: Shared,
    items: list[Item],
    n_jobs: int | None,
) -> Iterable[Result]:
    if effective_n_jobs(n_jobs) == 1 or (len(items) < 2 and not on_cluster()):
        return (function(shared, item) for item in items)
    if on_cluster():
        # A task's result, unlike scattered data, is made again when its worker dies. The
        # partial keeps Dask from looking inside `shared`.
        client = get_active_backend()[0].client
        shared = client.submit(partial(_identity, shared), pure=False)
    parallel = Parallel(n_jobs=n_jobs, prefer="threads", return_as="generator")
    return parallel(delayed(function)(shared, item) for item in items)


def _identity(shared: Shared) -> Shared:
    return shared
