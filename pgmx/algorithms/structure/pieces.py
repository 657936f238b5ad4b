"""Score a search's large batches of families on several threads."""

import os
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from pgmx._running import thread_count
from pgmx.algorithms.protocols import FamilyScore, Floats, Integers, Score

# Work is counted in rows times families. A smaller piece costs more to hand over than to score.
_SMALLEST_PIECE = 5e5
# No call into a kernel is longer than this, so that Ctrl-C gets through.
_LARGEST_PIECE = 1e8
# More pieces even out the threads' shares, but each splits one base's rows again.
_PIECES_A_THREAD = 4


@dataclass
class _PiecewiseScore:
    score: FamilyScore
    work: float
    n_threads: int
    pool: ThreadPoolExecutor

    def families(self, children: Integers, bases: Integers, extras: Integers) -> Floats:
        work = len(children) * self.work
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
def in_pieces(score: Score, n_jobs: int | None) -> Iterator[FamilyScore]:
    """A search asks many times a second, too often for joblib, which polls for its results."""
    n_threads = min(thread_count(n_jobs), os.cpu_count() or 1) if score.is_thread_safe else 1
    with ThreadPoolExecutor(n_threads) as pool:
        yield _PiecewiseScore(score, score.work, n_threads, pool)
