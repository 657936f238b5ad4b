"""What all long work shares: notices, progress bars, and tasks run through joblib."""

import inspect
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, Generic, TypeVar
from uuid import uuid4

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
    if not items:
        return []
    with progress_bar(len(items), description, show_progress) as bar:
        return Tasks(shared, n_jobs, bar).run(function, items)


class Tasks(Generic[Shared]):
    """Rounds of tasks that share one object, which a cluster's workers are sent once."""

    def __init__(self, shared: Shared, n_jobs: int | None, bar: Any):
        self._shared, self._n_jobs, self._bar = shared, n_jobs, bar
        self._client: Any = get_active_backend()[0].client if on_cluster() and n_jobs != 1 else None
        if self._client:
            # A task's result, unlike scattered data, is made again when its worker dies.
            self._shared = self._submit(partial(_identity, shared))

    def run(self, function: Callable[[Shared, Item], Result], items: list[Item]) -> list[Result]:
        if self._client:
            return self._run_on_cluster(function, items)
        if len(items) > 1 and effective_n_jobs(self._n_jobs) > 1:
            parallel = Parallel(n_jobs=self._n_jobs, prefer="threads", return_as="generator")
            return self._collect(parallel(delayed(function)(self._shared, item) for item in items))
        return self._collect(function(self._shared, item) for item in items)

    def _run_on_cluster(
        self, function: Callable[[Shared, Item], Result], items: list[Item]
    ) -> list[Result]:
        """Straight to the client: joblib scatters its arguments, and won't use a lone worker."""
        futures = [self._submit(partial(_apply, function, item), self._shared) for item in items]
        try:
            return self._collect(future.result() for future in futures)
        finally:
            self._client.cancel(futures)

    def _submit(self, task: Callable[..., Any], *futures: Any) -> Any:
        """Other arguments are bound into `task`, which keeps Dask from looking inside them."""
        return self._client.submit(task, *futures, key=f"pgmx-{uuid4().hex}")

    def _collect(self, outcomes: Iterable[Result]) -> list[Result]:
        results = []
        for result in outcomes:
            results.append(result)
            self._bar.update()
        return results


def _identity(shared: Shared) -> Shared:
    return shared


def _apply(function: Callable[[Shared, Item], Result], item: Item, shared: Shared) -> Result:
    return function(shared, item)
