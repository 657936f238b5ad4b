"""Keep linear algebra on one thread while pgmx's own tasks share out the cores.

NumPy and SciPy each bring a pool of threads that spin while they wait. A solver that goes back and
forth between the two, as L-BFGS does, can be ten times slower with the pools than without.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

import scipy.linalg  # noqa: F401  Its BLAS must be loaded before the pools are looked for.
from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_limit = ExitStack()
_n_callers = 0
_pools = cache(ThreadpoolController)  # looking for them takes longer than a small search


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The limit holds for the whole process, so it is the last caller to leave that lifts it."""
    global _n_callers
    with _lock:
        if not _n_callers:
            _limit.enter_context(_pools().limit(limits=1, user_api="blas"))
        _n_callers += 1
    try:
        yield
    finally:
        with _lock:
            _n_callers -= 1
            if not _n_callers:
                _limit.close()
