"""Keep linear algebra on one thread while pgmx's own tasks share out the cores.

NumPy and SciPy each bring a pool of threads that spin while they wait. A solver that goes back and
forth between the two, as L-BFGS does, can be ten times slower with the pools than without.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from threadpoolctl import threadpool_limits

_lock = threading.Lock()
_limit = ExitStack()
_n_callers = 0


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The limit holds for the whole process, so it is the last caller to leave that lifts it."""
    global _n_callers
    with _lock:
        if not _n_callers:
            _limit.enter_context(threadpool_limits(1, user_api="blas"))
        _n_callers += 1
    try:
        yield
    finally:
        with _lock:
            _n_callers -= 1
            if not _n_callers:
                _limit.close()
