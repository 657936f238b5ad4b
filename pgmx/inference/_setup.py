"""From an engine's arguments to what asks its model."""

import math
import warnings
from functools import partial
from numbers import Real
from typing import Any

from pgmx.algorithms.inference.planner import Planner
from pgmx.data.arguments import check_count, draw_seed
from pgmx.inference._delegation import delegated_plan
from pgmx.inference._reading import check_discrete, read_model
from pgmx.models import MixedBayesianNetwork, _marked_network
from pgmx.models._asking.answers import EFFECTIVE_SIZE
from pgmx.models._asking.asker import Asker

with warnings.catch_warnings():
    # pgmpy's engines import its deprecated estimators, which pgmx's users did not ask for.
    warnings.simplefilter("ignore", FutureWarning)
    from pgmpy.inference import ApproxInference, BeliefPropagation, VariableElimination
    from pgmpy.inference import Inference as Inference

_ENGINES = (VariableElimination, BeliefPropagation, ApproxInference)
_N_SAMPLES = 10_000  # of a discrete factor, by default: a standard error of 0.005 at best


def check_arguments(
    model: Any, engine: Any, max_cells: int, n_samples: int | None, time_limit: float | None
) -> None:
    if not (is_mixed := isinstance(model, MixedBayesianNetwork)):
        check_discrete(model)
    is_pgmpys = isinstance(engine, type) and issubclass(engine, _ENGINES)
    if is_pgmpys and is_mixed:
        raise TypeError(
            "pgmpy's engines know no numbers. Leave engine out, or bin the network's numbers "
            "with to_discrete."
        )
    if not (is_pgmpys or engine is None or (isinstance(engine, str) and engine == "auto")):
        raise TypeError(
            "engine must be None, 'auto' or one of pgmpy's classes VariableElimination, "
            f"BeliefPropagation and ApproxInference, not {engine!r}."
        )
    check_count(max_cells, "max_cells")
    if n_samples is not None:
        check_count(n_samples, "n_samples")
    if time_limit is not None:
        if isinstance(time_limit, bool) or not isinstance(time_limit, Real):
            raise TypeError(f"time_limit must be a number of seconds, not {time_limit!r}.")
        if not time_limit > 0:
            raise ValueError(f"time_limit must be more than 0 seconds, not {time_limit}.")


def asker_of(
    model: Any,
    engine: type | str | None,
    max_cells: int,
    n_samples: int | None,
    random_state: int | None,
    time_limit: float | None,
) -> Asker:
    time_limit = None if time_limit == math.inf else time_limit
    if isinstance(model, MixedBayesianNetwork):
        return model._asker(n_samples or EFFECTIVE_SIZE, random_state, max_cells, time_limit)
    schema, network = read_model(model)
    sample = isinstance(engine, type) and issubclass(engine, ApproxInference)
    n_samples, seed = n_samples or _N_SAMPLES, draw_seed(random_state)
    planner = Planner(network, n_samples, seed, max_cells, time_limit, sample, engine == "auto")
    delegate = None
    if isinstance(engine, type) and not sample:
        delegate = partial(delegated_plan, engine, schema.names)
    is_exact, arrows = _marked_network.is_exact(model), _marked_network.arrows_of(model)
    return Asker(schema, planner, range(len(schema.names)), is_exact, delegate, arrows)
