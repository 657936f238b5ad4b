"""Answer a table a block of rows at a time, so that only the evidence and the answers grow."""

from collections.abc import Sequence

import numpy as np

from pgmx._memory import blocks
from pgmx._running import progress_bar
from pgmx.algorithms.decision.rules import Arrays, Rule
from pgmx.algorithms.inference.batches import Batch
from pgmx.algorithms.inference.deadlines import deadline, run_in_time, until
from pgmx.algorithms.inference.evidence import Evidence, code_type
from pgmx.algorithms.inference.planner import Planner
from pgmx.algorithms.inference.refusals import among_rows
from pgmx.algorithms.inference.tables.compiled import RowSolver, rows_to_compile


def answer_table(
    planner: Planner,
    query: Sequence[int],
    evidence: Evidence,
    rule: Rule,
    n_jobs: int | None,
    show_progress: bool,
) -> Arrays:
    """As a `Batch` would, which takes the rows that the compiled elimination leaves."""
    network, n_rows, end = planner.network, len(evidence), deadline()
    answers: list[np.ndarray] = []

    def keep(rows: np.ndarray, found: Arrays) -> None:
        for part in found[len(answers) :]:
            dtype = float if part.dtype.kind == "f" else code_type(max(network.sizes))
            answers.append(np.empty((n_rows, *part.shape[1:]), dtype))
        for whole, part in zip(answers, found, strict=False):
            whole[rows] = part

    parts = list(blocks(n_rows, max(len(evidence.variables) + len(query), len(network.models)) + 1))
    with progress_bar(len(parts), "Answering", show_progress and len(parts) > 1) as bar:
        for part in parts:
            block = evidence.take(part)
            waiting = np.ones(len(block), bool)
            if len(rare := rows_to_compile(planner, block, rule)):
                solver = RowSolver(planner, query, block, rule)
                end += solver.compile()
                with until(end), among_rows(part.start + rare):
                    runs = solver.chunks(rare)
                    outcomes = run_in_time(RowSolver.solve, solver, runs, n_jobs, show_progress)
                for solved, impossible, found in outcomes:
                    keep(part.start + solved, found)
                    waiting[solved] = False
                    if len(impossible):  # the batch will refuse that row, or an earlier one
                        waiting[impossible[0] + 1 :] = False
            if len(rest := part.start + np.flatnonzero(waiting)):
                left = block if waiting.all() else evidence.take(rest)
                with until(end), among_rows(rest):
                    keep(rest, Batch(planner, query, left, rule, show_progress).solve(n_jobs, True))
            bar.update()
    return tuple(answers)
