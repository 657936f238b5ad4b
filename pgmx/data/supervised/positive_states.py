"""Which state of each label counts as positive for the F-measure."""

from collections.abc import Collection, Hashable, Mapping, Sequence

import numpy as np

from pgmx.data.cells.states import find_state, reading
from pgmx.data.names import check_known

NEVER_POSITIVE = -1


def positive_indices(
    states: Mapping[Hashable, Sequence[Hashable]],
    positive_states: Mapping[Hashable, Hashable] | None,
    *,
    known: Collection[Hashable] | None = None,
) -> list[int]:
    """For each label of `states`, in order, the position of its positive state.

    `positive_states` may leave out a label whose states are 0/1, -1/+1 or booleans. A label whose
    only state is not the positive one gets `NEVER_POSITIVE`. `known` holds the names that
    `positive_states` may mention, by default the labels.
    """
    if positive_states is None:
        positive_states = {}
    if not isinstance(positive_states, Mapping):
        raise TypeError(
            f"positive_states must be a dict from label to state, not {positive_states!r}."
        )
    check_known(positive_states, states if known is None else known, "label in positive_states")
    return [
        _named_positive(label, label_states, positive_states[label])
        if label in positive_states
        else _evident_positive(label, label_states)
        for label, label_states in states.items()
    ]


def _named_positive(label: Hashable, states: Sequence[Hashable], positive: Hashable) -> int:
    if not isinstance(positive, Hashable):
        raise TypeError(f"The positive state of {label!r} must be one state, not {positive!r}.")
    position = find_state(positive, states)
    if position is not None:
        return position
    if len(states) == 1:  # a rare label may never be positive in a training fold
        return NEVER_POSITIVE
    raise ValueError(
        f"The positive state {positive!r} is not a state of {label!r}, which has {list(states)}."
    )


def _evident_positive(label: Hashable, states: Sequence[Hashable]) -> int:
    values = [int(s) if isinstance(s, bool | np.bool_) else reading(s) for s in states]
    distinct = set(values)
    if len(distinct) == len(values) and (distinct <= {0, 1} or distinct <= {-1, 1}):
        return values.index(1) if 1 in values else NEVER_POSITIVE
    raise ValueError(
        f"The F-measure needs to know which state of {label!r} is positive: pass "
        f"positive_states={{{label!r}: ...}} with one of {list(states)}."
    )
