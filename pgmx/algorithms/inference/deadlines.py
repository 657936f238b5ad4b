"""The time by which the running query must end. Long loops call `check_time`."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from pgmx.algorithms.inference.refusals import OutOfTime

# By the wall clock, which a cluster's workers share. Each task must set it again.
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
