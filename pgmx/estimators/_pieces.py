"""Score a search's large batches of families on several threads."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from joblib import cpu_count

from pgmx._running import thread_count
from pgmx.algorithms.protocols import FamilyScore, Floats, Integers
from pgmx.structure_score.batch import ForeignScore
from pgmx.structure_score.gaussian import GaussianScore

# Work is counted in rows times families. A smaller piece costs more to hand over than to score.
_SMALLEST_PIECE = 5e5
# No call into a kernel is longer than this, so that Ctrl-C gets through.
_LARGEST_PIECE = 1e8
# More pieces even out the threads' shares, but each splits one base's rows again.
_PIECES_A_THREAD = 4
# What a family costs at least, in rows; and one that is scored from covariances.
_LEAST_ROWS, _GAUSSIAN_ROWS = 1000, 50


@dataclass
class _PiecewiseScore:
    score: FamilyScore
    n_rows: int
    n_threads: int
    pool: ThreadPoolExecutor

    def families(self, children: Integers, bases: Integers, extras: Integers) -> Floats:
        work = len(children) * self.n_rows
        wanted = 1 if self.n_threads == 1 else _PIECES_A_THREAD * self.n_threads
        n_pieces = int(min(wanted, work / _SMALLEST_PIECE) + work / _LARGEST_PIECE)
        if n_pieces < 2:
            return self.score.families(children, bases, extras)
        scores, size = np.empty(len(children)), -(-len(children) // n_pieces)
        pieces = deque(slice(start, start + size) for start in range(0, len(children), size))

        def take_pieces() -> None:
            while True:
                try:
                    piece = pieces.popleft()
                except IndexError:
                    return
                scores[piece] = self.score.families(children[piece], bases[piece], extras[piece])

        # The calling thread works too, and need not wait for another that never got to start.
        others = [self.pool.submit(take_pieces) for _ in range(min(self.n_threads, n_pieces) - 1)]
        try:
            take_pieces()
        finally:
            pieces.clear()
        for other in others:
            if not other.cancel():
                other.result()
        return scores


@contextmanager
def in_pieces(score: FamilyScore, n_rows: int, n_jobs: int | None) -> Iterator[FamilyScore]:
    """A search asks many times a second, too often for joblib, which polls for its results."""
    n_threads = 1 if isinstance(score, ForeignScore) else min(thread_count(n_jobs), cpu_count())
    n_rows = _GAUSSIAN_ROWS if isinstance(score, GaussianScore) else max(n_rows, _LEAST_ROWS)
    with ThreadPoolExecutor(n_threads) as pool:
        yield _PiecewiseScore(score, n_rows, n_threads, pool)
