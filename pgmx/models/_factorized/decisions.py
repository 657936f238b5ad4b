"""From the name of a loss, or a user's function, to the rule that decides under it."""

from collections.abc import Callable, Hashable, Mapping
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from pgmx.algorithms.decision.f_measure import check_beta
from pgmx.algorithms.decision.sampled_loss import Losses
from pgmx.algorithms.multilabel.chain import even_uniforms
from pgmx.algorithms.multilabel.decisions import Decider
from pgmx.algorithms.multilabel.product import Product
from pgmx.data.labels import Labels, check_label_cells
from pgmx.data.positive_states import positive_indices
from pgmx.data.roles import check_count
from pgmx.models._factorized.training import check_choice
from pgmx.models.label_constraints import LabelConstraints

Loss = str | Callable[[np.ndarray, np.ndarray], float]
PositiveStates = Mapping[Hashable, Hashable] | None

BATCH_ROWS = 2_000
_SEARCHED_ROWS = 100  # each takes a search of its own, and the progress bar should move
_RULED_CELLS = 128  # for each label, in the lists of modes that rules are checked on
_REMEMBERED_LOSSES = 200_000


class Decision(NamedTuple):
    """A rule for batches of rows, with what bounds their size."""

    decide: Callable[[Product], np.ndarray]
    cells_per_row: int = 0
    most_rows: int = BATCH_ROWS


def make_decider(
    labels: Labels, positive_states: PositiveStates, constraints: Any, needs_positives: bool
) -> Decider:
    """Unless the loss `needs_positives`, only the labels under a rule need a positive state."""
    if not isinstance(constraints, LabelConstraints | None):
        raise TypeError(
            f"constraints must be a LabelConstraints, not {type(constraints).__name__}."
        )
    if not (needs_positives or constraints or positive_states):
        return Decider(labels.n_states, np.zeros(len(labels.states), dtype=int))
    names = labels.names.tolist()
    involved = set(constraints._involved(names) if constraints else ())
    states = {
        n: s for n, s in zip(names, labels.states, strict=True) if needs_positives or n in involved
    }
    found = dict(zip(states, positive_indices(states, positive_states, known=names), strict=True))
    # Any state will do for a label that neither the loss nor a rule asks about.
    positive, n_states = np.array([found.get(name, 0) for name in names]), labels.n_states
    linear = constraints._linear(names, positive, n_states) if constraints else None
    return Decider(n_states, positive, linear)


def decision_rule(
    loss: Loss, decider: Decider, labels: Labels, beta: float, n_samples: int, seed: int
) -> Decision:
    if not callable(loss):
        check_choice(loss, "loss, unless it is a function,", ("subset", "hamming", "f", "jaccard"))
    n_labels = len(labels.names)
    if loss == "subset":
        return mode_rule(decider)
    if loss == "hamming":
        return Decision(decider.marginal_modes)
    if loss == "f":
        check_beta(beta)
        return Decision(partial(decider.best_f, beta=beta), n_labels**2)

    check_count(n_samples, "n_samples")
    check_label_cells("n_samples × labels", n_samples, n_labels)
    # The same numbers for every row, so that a row's decision does not depend on its batch.
    uniforms = even_uniforms(n_samples, n_labels, np.random.default_rng(seed))
    decide = partial(decider.best_jaccard, uniforms=uniforms)
    if callable(loss):
        decide = partial(decider.least_loss, uniforms=uniforms, losses=_losses_of(loss, labels))
    return Decision(decide, n_samples * n_labels, _SEARCHED_ROWS)


def mode_rule(decider: Decider) -> Decision:
    return Decision(decider.mode, _RULED_CELLS * len(decider.n_states) * bool(decider.constraints))


def _losses_of(loss: Callable[[np.ndarray, np.ndarray], float], labels: Labels) -> Losses:
    """The user's function on codes. Rows ask about the same pairs again and again."""
    values = lru_cache(_REMEMBERED_LOSSES)(
        lambda key: labels.values(np.frombuffer(key, dtype=np.int16))
    )

    @lru_cache(_REMEMBERED_LOSSES)
    def one(true: bytes, predicted: bytes) -> float:
        found = loss(values(true).copy(), values(predicted).copy())
        if np.ndim(found) != 0 or found is None or not np.isfinite(found):
            raise ValueError(f"loss must return one finite number, not {found!r}.")
        return float(found)

    def losses(true: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        keys = [row.tobytes() for row in true.astype(np.int16)]
        return np.array(
            [[one(k, row.tobytes()) for k in keys] for row in predicted.astype(np.int16)]
        )

    return losses
