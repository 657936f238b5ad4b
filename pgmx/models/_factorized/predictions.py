"""Another model's probabilities for the labels, read where features would be."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from pgmx._stored import stored_as
from pgmx.data.cells.states import find_states
from pgmx.data.names import list_names
from pgmx.data.supervised.labels import Labels
from pgmx.data.supervised.matrices import Cells, align, as_numbers, take_rows

_ROUNDING = 1e-6  # how far past 0 or 1 single precision may put a probability


def refuse_tables_by_label(X: Any) -> None:
    """As scikit-learn's forests and `MultiOutputClassifier` give their probabilities."""
    if isinstance(X, list) and X and getattr(X[0], "ndim", 0) == 2:
        raise ValueError(
            'With estimator="precomputed", X must be one table, not one for each label. '
            "For binary labels, pass np.column_stack([p[:, 1] for p in probabilities])."
        )


@stored_as("classifier predictions")
@dataclass(frozen=True, eq=False)
class Predictions:
    """Gives a column for the second state of a binary label, and for each state of any other."""

    names: pd.Index  # of the columns of X
    labels: Labels
    shown: np.ndarray  # the state whose probability a label's single column holds
    model: Any = None  # which turns X into probabilities, unless X holds them

    def align(self, X: Any, owner: str) -> Cells:
        if self.model is None:
            refuse_tables_by_label(X)
        return align(X, self.names, owner)

    def encode(self, cells: Cells) -> np.ndarray:
        by_label = self._given(cells) if self.model is None else self._predicted(cells)
        found = np.hstack([p[:, 1:] if p.shape[1] == 2 else p for p in by_label])
        return found.clip(0, 1)

    def _given(self, cells: Cells) -> list[np.ndarray]:
        numbers = as_numbers(cells, np.arange(len(self.names)), self.names)
        numbers = numbers.toarray() if sparse.issparse(numbers) else numbers
        if (is_wrong := ~(np.abs(numbers - 0.5) <= 0.5 + _ROUNDING).all(axis=0)).any():
            raise ValueError(
                'With estimator="precomputed", X must hold probabilities between 0 and 1, without '
                f"gaps. See the columns {list_names(self.names[is_wrong], 5)}. "
                "scipy.special.expit turns logits into probabilities."
            )
        places = self.names.get_indexer(self.labels.names)
        if len(places) == len(self.names) and (places >= 0).all():
            numbers = numbers[:, places]
        elif any(isinstance(name, str) for name in self.labels.names[places >= 0]):
            differing = self.names.symmetric_difference(self.labels.names, sort=False)
            raise ValueError(
                'With estimator="precomputed", the columns of X must be named as the labels, or '
                f"none of them. These differ: {list_names(differing)}."
            )
        return self._by_label(numbers, self.shown, 'With estimator="precomputed", X')

    def _predicted(self, cells: Cells) -> list[np.ndarray]:
        found, labels = self.model.predict_proba(cells), self.labels
        classes: Any = getattr(self.model, "classes_", None)
        if not isinstance(found, list):
            found = np.asarray(found.toarray() if sparse.issparse(found) else found, dtype=float)
            if len(labels.names) > 1:
                if np.ndim(self.model.predict(take_rows(cells, np.arange(1)))) == 1:
                    raise ValueError(
                        "The frozen model predicts one class, but Y has several labels."
                    )
                return self._by_label(found, self.shown, "The frozen model's predict_proba")
            found, classes = [found], [classes]
        if len(found) != len(labels.names):
            raise ValueError(f"The frozen model has {len(found)} labels, not {len(labels.names)}.")
        by_label = []
        for name, states, own, of_own in zip(
            labels.names, labels.states, classes, found, strict=True
        ):
            places = find_states(np.asarray(own).tolist(), states)
            if all(place is None for place in places):
                raise ValueError(
                    f"The frozen model has none of the states of {name!r}: {list(own)}."
                )
            by_label.append(of_own @ np.equal.outer(np.array(places), np.arange(len(states))))
        return by_label

    def _by_label(self, numbers: np.ndarray, shown: np.ndarray, source: str) -> list[np.ndarray]:
        """(rows, states) for each label."""
        n_states = self.labels.n_states
        if len(n_states) == 1 and numbers.shape[1] == n_states[0]:
            return [numbers]
        widths = np.where(n_states > 2, n_states, 1)
        if numbers.shape[1] != widths.sum():
            raise ValueError(
                f"{source} must have a column for each binary label, and for each state of any "
                f"other: {widths.sum()}, not {numbers.shape[1]}."
            )
        parts = zip(np.hsplit(numbers, widths.cumsum()[:-1]), n_states, shown, strict=True)
        return [p if n > 2 else np.where(np.arange(n) == state, p, 1 - p) for p, n, state in parts]
