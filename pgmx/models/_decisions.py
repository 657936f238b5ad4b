"""From a loss and rules as the user names them, to a decision. For models and networks alike."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from pgmx.algorithms.decision.decider import N_RANKED, Decided, Decider
from pgmx.algorithms.decision.expected_loss import MOST_SUMMED, Losses, even_uniforms
from pgmx.algorithms.decision.f_measure import check_beta
from pgmx.algorithms.decision.product import Factorized
from pgmx.data.arguments import check_count
from pgmx.data.names import list_names
from pgmx.data.supervised.label_frames import check_label_cells
from pgmx.data.supervised.positive_states import positive_indices
from pgmx.models.label_constraints import LabelConstraints

Loss = str | Callable[[np.ndarray, np.ndarray], float]
PositiveStates = Mapping[Hashable, Hashable] | None
States = Mapping[Hashable, Sequence[Hashable]]
Values = Callable[[np.ndarray], np.ndarray]  # from one row's codes to its states

_LOSSES = ("subset", "hamming", "f", "jaccard")
_REMEMBERED_LOSSES = 4 * MOST_SUMMED**2  # a few whole tables of losses


class Decision(NamedTuple):
    """A rule for batches of rows, with what bounds their size."""

    decider: Decider
    decide: Callable[[Factorized], Decided]
    cells_per_row: int = 0


def make_decider(
    states: States, positive_states: PositiveStates, constraints: Any, needs_positives: bool
) -> Decider:
    """Unless the loss `needs_positives`, only the labels under a rule need a positive state."""
    if not isinstance(constraints, LabelConstraints | None):
        raise TypeError(
            f"constraints must be a LabelConstraints, not {type(constraints).__name__}."
        )
    names, n_states = list(states), np.array([len(own) for own in states.values()])
    if not (needs_positives or constraints or positive_states):
        return Decider(n_states, np.zeros(len(names), dtype=int))
    involved = set(constraints._involved(names) if constraints else ())
    asked = {name: own for name, own in states.items() if needs_positives or name in involved}
    found = dict(zip(asked, positive_indices(asked, positive_states, known=names), strict=True))
    # Any state will do for a label that neither the loss nor a rule asks about.
    positive = np.array([found.get(name, 0) for name in names])
    linear = constraints._linear(names, positive, n_states) if constraints else None
    return Decider(n_states, positive, linear)


def make_decision(
    states: States,
    loss: Loss = "subset",
    positive_states: PositiveStates = None,
    constraints: LabelConstraints | None = None,
    *,
    beta: float = 1.0,
    n_samples: int = 1_000,
    seed: int = 0,
    values: Values | None = None,
) -> Decision:
    """`values` gives the arrays that a callable loss is passed."""
    if not callable(loss) and not (isinstance(loss, str) and loss in _LOSSES):
        raise ValueError(
            f"loss, unless it is a function, must be one of {list_names(_LOSSES)}, not {loss!r}."
        )
    decider = make_decider(states, positive_states, constraints, loss in ("f", "jaccard"))
    n_labels = len(states)
    if loss == "subset":
        return Decision(decider, decider.mode, N_RANKED * n_labels * bool(constraints))
    if loss == "hamming":
        return Decision(decider, decider.marginal_modes)
    if loss == "f":
        check_beta(beta)
        return Decision(decider, partial(decider.best_f, beta=beta), n_labels**2)

    check_count(n_samples, "n_samples")
    check_label_cells("n_samples × labels", n_samples, n_labels)
    # The same numbers for every row, so that a row's decision does not depend on its batch.
    uniforms = even_uniforms(n_samples, n_labels, np.random.default_rng(seed))
    decide = partial(decider.best_jaccard, uniforms=uniforms)
    if callable(loss):
        losses = _losses_of(loss, values or partial(_values, list(states.values())))
        decide = partial(decider.least_loss, uniforms=uniforms, losses=losses)
    return Decision(decider, decide, max(n_samples, MOST_SUMMED) * n_labels)


def _values(states: list[Sequence[Hashable]], codes: np.ndarray) -> np.ndarray:
    """As objects, unless they are all numbers or all text."""
    row = [own[code] for own, code in zip(states, codes.tolist(), strict=True)]
    is_plain = any(all(isinstance(v, kind) for v in row) for kind in (str, int | float | np.number))
    return np.array(row) if is_plain else np.fromiter(row, object)


def _losses_of(loss: Callable[[np.ndarray, np.ndarray], float], values: Values) -> Losses:
    """The user's function on codes. Rows ask about the same pairs again and again."""
    decoded = lru_cache(_REMEMBERED_LOSSES)(lambda key: values(np.frombuffer(key, dtype=np.int16)))

    @lru_cache(_REMEMBERED_LOSSES)
    def one(true: bytes, predicted: bytes) -> float:
        found = loss(decoded(true).copy(), decoded(predicted).copy())
        if np.ndim(found) != 0 or found is None or not np.isfinite(found):
            raise ValueError(f"loss must return one finite number, not {found!r}.")
        return float(found)

    def losses(true: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        keys = [row.tobytes() for row in true.astype(np.int16)]
        return np.array(
            [[one(k, row.tobytes()) for k in keys] for row in predicted.astype(np.int16)]
        )

    return losses
