"""Say why a question has no answer, and what would give it one."""

from pgmx.algorithms.inference.planner import Planner
from pgmx.algorithms.inference.refusals import (
    MissingInputs,
    NoSample,
    OutOfTime,
    Refusal,
    TooLarge,
    TooManySamples,
)


def explain(refusal: Refusal, planner: Planner, where: str, listing: str) -> str:
    """`where` names the row, if there are several, and `listing` the variables at fault."""
    if isinstance(refusal, OutOfTime):
        may_sample = planner.may_sample or planner.sample or planner.samples_numbers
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
