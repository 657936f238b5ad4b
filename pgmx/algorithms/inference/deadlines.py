"""The time by which the running query must end. Long loops call `check_time`."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from pgmx._running import run_tasks
from pgmx.algorithms.inference.refusals import OutOfTime

CHUNK_WORK = 1 << 24  # cells: some tenths of a second, between two looks at the clock or the bar
# By the wall clock, which a cluster's workers share.
_DEADLINE = ContextVar("deadline", default=math.inf)


def deadline(share: float = 1.0) -> float:
    """The moment when this share of the remaining time will have passed."""
    now = time.time()
    return now + share * (_DEADLINE.get() - now)


def check_time() -> None:
    if time.time() > _DEADLINE.get():
        raise OutOfTime


@contextmanager
def until(moment: float) -> Iterator[None]:
    token = _DEADLINE.set(moment)
    try:
        yield
    finally:
        _DEADLINE.reset(token)


def run_in_time(
    function: Callable[[Any, np.ndarray], Any],
    shared: Any,
    runs: Sequence[np.ndarray],
    n_jobs: int | None,
    show_progress: bool,
) -> list[Any]:
    """`function(shared, rows)` for each run of rows, as tasks that keep the deadline."""
    tasks = [(function, rows, deadline()) for rows in runs]
    return run_tasks(
        _run, shared, tasks, n_jobs=n_jobs, description="Answering", show_progress=show_progress
    )


def _run(shared: Any, task: tuple[Callable[[Any, np.ndarray], Any], np.ndarray, float]) -> Any:
    function, rows, end = task
    with until(end):
        check_time()
        return function(shared, rows)
