"""Tasks on a Dask cluster.

They go straight to the client. joblib would scatter their arguments, which are then lost with the
worker that holds them, and it does not use a cluster of one worker.
"""

import pickle
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from itertools import cycle
from typing import Any
from uuid import uuid4


def in_worker() -> bool:
    """Whether this thread is running a Dask task."""
    try:
        sys.modules["distributed"].get_worker()
    except (KeyError, AttributeError, ValueError):
        return False
    return True


class Cluster:
    """A client's workers, and one object that all their tasks read."""

    def __init__(self, client: Any, shared: Any):
        import cloudpickle  # It comes with Dask.

        self._client = client
        # A task's result, unlike scattered data, is made again when its worker dies.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            self._shared = self._submit(partial(_Pickled, cloudpickle.dumps(shared)))

    def map(self, function: Callable[[Any, Any], Any], items: list[Any]) -> Iterator[Any]:
        """`function(shared, item)` for each item, in order.

        Left alone, Dask runs every task on the worker that holds the shared object. So tasks are
        dealt out in turn, as a preference: an idle worker takes over from a slow or dead one.
        """
        threads = [(i, worker) for worker, n in self._client.nthreads().items() for i in range(n)]
        places = [{"workers": worker, "allow_other_workers": True} for _, worker in sorted(threads)]
        futures = []
        try:
            for item, place in zip(items, cycle(places or [{}])):
                futures.append(self._submit(partial(_apply, function, item), self._shared, **place))
            yield from (future.result() for future in futures)
        finally:
            self._client.cancel(futures)

    def _submit(self, task: Callable[..., Any], *futures: Any, **place: Any) -> Any:
        """Other arguments are bound into `task`, which keeps Dask from looking inside them."""
        return self._client.submit(task, *futures, key=f"pgmx-{uuid4().hex}", **place)


class _Pickled:
    """Passes between workers as its first bytes, since running tasks fill the object's caches."""

    def __init__(self, data: bytes):
        self._data, self._lock = data, threading.Lock()

    def __reduce__(self) -> Any:
        return _Pickled, (self._data,)

    def load(self) -> Any:
        with self._lock:
            if not hasattr(self, "_value"):
                self._value = pickle.loads(self._data)
        return self._value


def _apply(function: Callable[[Any, Any], Any], item: Any, shared: _Pickled) -> Any:
    return function(shared.load(), item)
