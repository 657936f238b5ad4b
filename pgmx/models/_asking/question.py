"""A posterior, with what it takes to put its answers and refusals in the user's terms."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pgmx._running import notice
from pgmx.algorithms.inference.deadlines import until
from pgmx.algorithms.inference.planner import Planner
from pgmx.algorithms.inference.posterior import Posterior
from pgmx.algorithms.inference.refusals import (
    MissingInputs,
    NoSample,
    OutOfTime,
    Refusal,
    TooLarge,
    TooManySamples,
)
from pgmx.data.frames import frame_of, in_row
from pgmx.data.names import list_names
from pgmx.data.queries.evidence import Observations
from pgmx.data.schema import Schema
from pgmx.exceptions import ApproximationWarning
from pgmx.models._accuracy import marked
from pgmx.models._asking.what_ifs import WhatIf


@dataclass(eq=False)
class Question:
    schema: Schema
    posterior: Posterior  # its network includes the virtual evidence and the interventions
    seen: Observations
    sensed: Sequence[int]  # the variables with sets of states, whose sensors follow the model's
    deadline: float
    is_exact: bool  # apart from the posterior's own errors
    what_if: WhatIf

    @property
    def index(self) -> pd.Index:
        return pd.RangeIndex(1) if self.seen.index is None else self.seen.index

    @property
    def names(self) -> list[Hashable]:
        return [self.schema.names[v] for v in self.posterior.query]

    @property
    def states(self) -> dict[Hashable, Sequence[Hashable]]:
        return {name: self.schema.states[name] for name in self.names}

    def check_states(self, variables: Sequence[int] | None = None) -> "Question":
        """Refuse numbers among these variables: by default, the queried ones."""
        variables = self.posterior.query if variables is None else variables
        if not self.schema.discrete.issuperset(variables):
            numbers = self.schema.listing(v for v in variables if v not in self.schema.discrete)
            raise ValueError(
                f"These are numbers, which have no states: {numbers}. Use the network's own "
                "predict or predict_quantiles, or bin them with to_discrete."
            )
        return self

    def check_cells(self, n_cells: int, what: str, fix: str = "") -> None:
        if n_cells > (max_cells := self.posterior.planner.max_cells):
            raise ValueError(f"{what} past the limit of max_cells={max_cells:,}.{fix}")

    @contextmanager
    def solving(self) -> Iterator[Posterior]:
        """Within the time limit, and with refusals as errors in words."""
        try:
            with until(self.deadline):
                yield self.posterior
        except Refusal as refusal:
            owners = [*range(len(self.schema.names)), *self.sensed]
            listing = self.schema.listing(dict.fromkeys(owners[v] for v in refusal.variables))
            where = in_row(self.seen.index, min(refusal.row, len(self.index) - 1))
            raise ValueError(_explain(refusal, self.posterior.planner, where, listing)) from None

    def finish(self, answer: Any, estimate: str = "a probability", is_mode: bool = False) -> Any:
        """The answer, marked and with a notice if it is not exact."""
        if self.is_exact and not np.count_nonzero(self.posterior.errors):
            return answer
        self.notify(estimate, is_mode)
        return self.mark(answer)

    def notify(self, estimate: str = "a probability", is_mode: bool = False) -> None:
        """Give notice of an answer that is not exact, unless sampling was to be expected."""
        errors, planner = self.posterior.errors, self.posterior.planner
        if planner.network.models:
            if (is_thin := np.isinf(errors)).any():
                notice(
                    f"The sample is too thin to trust in {is_thin.sum():,} of {len(errors):,} rows "
                    f"({list_names(self.index[is_thin].tolist(), 5)}), as the evidence is unlikely "
                    "or ties hidden variables tightly. A larger n_samples may help.",
                    ApproximationWarning,
                )
        elif errors.any() and not planner.sample:
            notice(_describe(errors, estimate, is_mode), ApproximationWarning)

    def mark(self, answer: Any) -> Any:
        worst = float(self.posterior.errors.max(initial=0)) if self.is_exact else np.inf
        return marked(answer, not worst, worst if worst < np.inf else None)

    def as_dict(self, codes: np.ndarray) -> dict[Hashable, Any]:
        names, states = self.schema.names, self.schema.states
        pairs = zip(self.posterior.query, codes.tolist(), strict=True)
        return {names[v]: states[names[v]][code] for v, code in pairs}

    def as_frame(self, columns: Sequence[np.ndarray]) -> pd.DataFrame:
        """From the states or numbers of each queried variable."""
        fields = [self.schema.fields[v] for v in self.posterior.query]
        pairs = zip(fields, columns, strict=True)
        found = [field.estimates(values, pd.RangeIndex(len(values))) for field, values in pairs]
        return frame_of(self.names, found, self.index)


def _describe(errors: np.ndarray, estimate: str, is_mode: bool) -> str:
    where = f" in {np.count_nonzero(errors):,} of {len(errors):,} rows" if len(errors) > 1 else ""
    text = f"An exact answer was out of reach{where}, within max_cells and time_limit."
    if is_mode:
        text += " This is the best that was found, and is not proven to be the most probable."
    if errors.max() < np.inf:
        text += (
            f" It comes from sampling: the standard error of {estimate} is up to about "
            f"{errors.max():.2g}. More samples, and time for them, would lower it."
        )
    elif not is_mode:
        text += " It comes from a sample too uneven to tell its error. Raise n_samples."
    return text


def _explain(refusal: Refusal, planner: Planner, where: str, listing: str) -> str:
    """`where` names the row, if there are several, and `listing` the variables at fault."""
    if isinstance(refusal, OutOfTime):
        may_sample = planner.may_sample or planner.sample or planner.network.models
        hint = "" if may_sample else ", or pass engine='auto' to allow sampling"
        what = "an answer for every row" if where else "an answer"
        return (
            f"time_limit={planner.time_limit:g} seconds passed before there was {what}. "
            f"Raise it{hint}."
        )
    if isinstance(refusal, TooLarge):
        return (
            f"The factor of {listing} is too large to solve exactly given the evidence{where}: "
            f"it is past the limit of max_cells={planner.max_cells:,}. Pass "
            "engine='auto' or ApproxInference to sample it, or raise max_cells."
        )
    if isinstance(refusal, TooManySamples):
        return (
            f"n_samples={planner.n_samples:,} is past the limit of {refusal.most:,} for "
            f"the factor of {listing}."
        )
    if isinstance(refusal, MissingInputs):
        return (
            "This network is conditional on its features, and knows nothing of their "
            f"distribution. The evidence{where} must include {listing}."
        )
    among = f" The conflict involves {listing}." if listing else ""
    if isinstance(refusal, NoSample):
        return (
            f"The evidence{where} is impossible, or so unlikely that none of "
            f"n_samples={planner.n_samples:,} agrees with it.{among}"
        )
    return f"The evidence{where} is impossible: the model gives it probability zero.{among}"
