"""From the name of a loss, or a user's function, to the rule that decides under it."""

from collections.abc import Callable, Hashable, Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from pgmx.algorithms.decision.f_measure import check_beta
from pgmx.algorithms.decision.rules import BestF, Modes, likeliest_negatives
from pgmx.algorithms.decision.sampled_loss import Losses, jaccard_losses, least_mean_loss
from pgmx.algorithms.multilabel.chain import even_uniforms
from pgmx.algorithms.multilabel.product import Product
from pgmx.algorithms.multilabel.two_step import TwoStep
from pgmx.data.labels import Labels, check_label_cells
from pgmx.data.positive_states import positive_indices
from pgmx.data.roles import check_count
from pgmx.models._training import check_choice

Loss = str | Callable[[np.ndarray, np.ndarray], float]
PositiveStates = Mapping[Hashable, Hashable] | None

BATCH_ROWS = 2_000
_SEARCHED_ROWS = 100  # each takes a search of its own, and the progress bar should move
_REMEMBERED_LOSSES = 200_000


class Decision(NamedTuple):
    """A rule for batches of rows, with what bounds their size."""

    decide: Callable[[Product], np.ndarray]
    cells_per_row: int = 0
    most_rows: int = BATCH_ROWS


SUBSET = Decision(lambda product: product.decide(Modes(1))[0][:, 0])
_HAMMING = Decision(
    lambda product: np.column_stack([m.argmax(axis=1) for m in product.marginals()])
)


def decision_rule(
    loss: Loss,
    labels: Labels,
    beta: float,
    positive_states: PositiveStates,
    n_samples: int,
    seed: int,
) -> Decision:
    if not callable(loss):
        check_choice(loss, "loss, unless it is a function,", ("subset", "hamming", "f", "jaccard"))
    if loss == "subset":
        return SUBSET
    if loss == "hamming":
        return _HAMMING
    if loss == "f":
        return f_rule(labels, positive_codes(labels, positive_states), beta)

    n_labels = len(labels.names)
    check_count(n_samples, "n_samples")
    check_label_cells("n_samples × labels", n_samples, n_labels)
    # The same numbers for every row, so that a row's decision does not depend on its batch.
    uniforms = even_uniforms(n_samples, n_labels, np.random.default_rng(seed))
    if callable(loss):
        losses = _losses_of(loss, labels)

        def decide(product: Product) -> np.ndarray:
            samples = product.sample(uniforms)
            return np.array([least_mean_loss(row, labels.n_states, losses) for row in samples])

    else:
        positive, two_states = positive_codes(labels, positive_states), np.full(n_labels, 2)

        def decide(product: Product) -> np.ndarray:
            samples = product.sample(uniforms) == positive
            chosen = [least_mean_loss(row, two_states, jaccard_losses) for row in samples]
            negative = likeliest_negatives(product.marginals(), positive)
            return np.where(np.array(chosen, dtype=bool) & (positive >= 0), positive, negative)

    return Decision(decide, n_samples * n_labels, _SEARCHED_ROWS)


def f_rule(
    labels: Labels, positive: np.ndarray, beta: float, two_step: TwoStep | None = None
) -> Decision:
    check_beta(beta)
    rule = BestF(positive, labels.n_states, beta)
    source = two_step.replacing if two_step else lambda product: product
    return Decision(lambda product: source(product).decide(rule)[0], len(positive) ** 2)


def positive_codes(labels: Labels, positive_states: PositiveStates) -> np.ndarray:
    states = dict(zip(labels.names, labels.states, strict=True))
    return np.array(positive_indices(states, positive_states))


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
