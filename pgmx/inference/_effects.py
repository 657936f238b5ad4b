"""The effect of one column on another, with an interval."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from pandas.api.types import is_hashable

from pgmx._blas import one_blas_thread
from pgmx._running import notice, progress_bar
from pgmx.algorithms.columns.relations import absent_cells
from pgmx.algorithms.effects import doubly_robust
from pgmx.algorithms.effects.cross_fitting import N_FOLDS, CrossFitting, design
from pgmx.algorithms.protocols import Floats
from pgmx.data.arguments import draw_seed, name_list
from pgmx.data.cells.states import find_state
from pgmx.data.dataset import MAX_TABLE_CELLS, Dataset
from pgmx.data.fields import Field
from pgmx.data.frames import as_frame
from pgmx.data.names import check_known, list_names
from pgmx.data.rows.canonical import sorted_rows
from pgmx.data.schema import Schema
from pgmx.data.table import read_table
from pgmx.exceptions import DataWarning, ModelWarning
from pgmx.inference._adjustment import adjustment_set
from pgmx.models._measures import MEAN, check_confidence, contrast, measures, per_unit

# A regression costs their number squared.
MAX_COLUMNS = 2_000
# Each state of an outcome costs a regression.
MOST_MEASURES = 20
# Overlap between states gets a notice below this.
_POOR_OVERLAP = 0.9


def estimate_effect(
    data: pd.DataFrame,
    treatment: Hashable,
    outcome: Hashable,
    *,
    dag: nx.DiGraph | None = None,
    adjust_for: Collection[Hashable] | None = None,
    population: str = "all",
    reference: Hashable | None = None,
    confidence: float = 0.95,
    weights: Any = None,
    groups: Any = None,
    time: Any = None,
    independent: bool = False,
    state_names: Mapping[Hashable, Sequence[Hashable]] | None = None,
    discrete: Collection[Hashable] | None = None,
    continuous: Collection[Hashable] | None = None,
    n_jobs: int | None = -1,
    random_state: int | None = 0,
    show_progress: bool = True,
) -> pd.DataFrame:
    """A doubly robust estimate of how much `treatment` changes `outcome`, with an interval.

    It assumes that what is adjusted for holds every common cause of the two, and nothing that they
    change. A treatment with states gets augmented inverse weighting, and a number the slope of a
    partially linear model. Their regressions are cross-fitted blends of a line, a smooth surface
    and boosted trees. Where cells are missing, similar complete rows stand in.

    Parameters
    ----------
    data : pandas.DataFrame, or a Polars or Arrow table
    treatment, outcome : column name
    dag : DAG, PDAG, ADMG or fitted network, optional
        It only says what to adjust for: each observed node that cannot descend from the treatment
        or the outcome.
    adjust_for : list, optional
        Your own choice; empty for a randomised experiment. Beside `dag`, it is checked against it.
    population : {"all", "treated"}
        Whose average effect it is: everyone's, or that of the rows in the contrast's first state.
    reference : state, optional
        The state of the treatment that the others are compared with. By default, the first.
    confidence : float
        The level of the interval.
    weights, groups, time, independent, state_names, discrete, continuous
        As for `H2PC`. Folds and errors take a group, or a block of time, as one observation.
    n_jobs, random_state, show_progress
        Workers (-1 for all), the seed of the folds, and whether to show a progress bar.

    Returns
    -------
    DataFrame
        A row for each `contrast` of the treatment and `measure` of the outcome, which is its mean
        or a state's probability: `estimate`, `low`, `high`, `std_error`, `p_value`, `overlap` and
        `adjusted_for`. `overlap` is the share of the population whose like is seen in both states,
        or the share of a number's variance that adjusting leaves. There is a notice if it is poor.

    Raises
    ------
    ValueError
        If a hidden node of `dag` confounds the effect, or it depends on an unsettled arrow.

    References
    ----------
    Chernozhukov et al. (2018). Double/debiased machine learning for treatment and structural
    parameters. The Econometrics Journal 21(1).

    Examples
    --------
    >>> import numpy as np, pandas as pd
    >>> rng = np.random.default_rng(0)
    >>> df = pd.DataFrame({"age": rng.normal(size=500)})
    >>> df["quit"] = df.age + rng.logistic(size=500) > 0
    >>> df["gain"] = 3 * df.quit - 2 * df.age + rng.normal(size=500)
    >>> estimate_effect(df, "quit", "gain", adjust_for=["age"])[["contrast", "estimate"]].round()
            contrast  estimate
    0  True vs False       3.0
    """
    if population not in ("all", "treated"):
        raise ValueError(f"population must be 'all' or 'treated', not {population!r}.")
    check_confidence(confidence)
    data, rng = as_frame(data), np.random.default_rng(draw_seed(random_state))
    given = _given(data, treatment, outcome, dag, adjust_for)
    options = {"weights": weights, "groups": groups, "time": time, "independent": independent}
    options |= {"state_names": state_names, "discrete": discrete, "continuous": continuous}
    options["show_progress"] = show_progress
    schema, table = _read(data, [treatment, outcome, *given], options, dag)
    cause, effect = schema[treatment], schema[outcome]
    is_slope = not cause.states or (cause.is_quantity and reference is None)
    if is_slope and (population != "all" or reference is not None):
        raise ValueError(
            f"{treatment!r} is a number, so it has neither treated rows nor a reference. To "
            "compare its values as states, name it in discrete=."
        )
    n_fits = 1 + (len(measures(effect)) or 1) + table.has_gaps
    with progress_bar(N_FOLDS * n_fits, "Cross-fitting", show_progress) as bar, one_blas_thread():
        fitting_of = partial(_cross_fitting, rng, n_jobs, bar)
        table = _complete_rows(table, fitting_of, needs_outcome=is_slope)
        X, outcomes = design(table, range(2, table.n_variables)), _outcomes(table, effect)
        if is_slope:
            label, unit = per_unit(cause)
            doses = np.array(cause.states)[table.codes[0]] if cause.states else table.numbers[0]
            labels = [label]
            found = doubly_robust.slopes(fitting_of(table), X, doses / unit, [*outcomes.values()])
        else:
            arms, states = np.unique(table.codes[0], return_inverse=True)
            base = _reference(table, cause, arms.tolist(), reference)
            labels = [contrast(cause, arm, arms[base]) for arm in np.delete(arms, base)]
            found = doubly_robust.contrasts(
                fitting_of(table), X, states, [*outcomes.values()], base, population == "treated"
            )
        keys = [{"contrast": label, "measure": measure} for measure in outcomes for label in labels]
        result = pd.DataFrame(
            key | _interval(table, own.values, confidence) | {"overlap": own.overlap}
            for key, own in zip(keys, found, strict=True)
        )
    _report_overlap(float(result.overlap.min()), treatment, is_slope)
    return result.assign(adjusted_for=[list(table.names[2:]) for _ in keys])


def _given(
    data: pd.DataFrame, treatment: Hashable, outcome: Hashable, dag: Any, adjust_for: Any
) -> list[Hashable]:
    """The columns to adjust for, in the order of their names."""
    if not (is_hashable(treatment) and is_hashable(outcome)):
        raise TypeError("treatment and outcome must each be the name of one column.")
    if dag is None and adjust_for is None:
        raise ValueError(
            "Say what to adjust for: pass dag=, or adjust_for= with the common causes. For a "
            "randomised experiment, adjust_for=[] is enough."
        )
    chosen = None if adjust_for is None else set(name_list(adjust_for, "adjust_for"))
    check_known([treatment, outcome, *(chosen or ())], set(data.columns), "column")
    if treatment == outcome or {treatment, outcome} & (chosen or set()):
        raise ValueError("treatment, outcome and adjust_for must all be different columns.")
    if dag is None:
        return name_list(chosen or (), "adjust_for")
    return adjustment_set(dag, treatment, outcome, set(data.columns), chosen)


def _read(
    data: pd.DataFrame, used: list[Hashable], options: dict[str, Any], dag: Any
) -> tuple[Schema, Dataset]:
    """The treatment, the outcome and the rest of `used`. Other columns may still show groups."""
    if is_hashable(groups := options["groups"]) and groups in used[2:]:
        declared = options["discrete"]
        options["discrete"] = [groups] if declared is None else [*declared, groups]
    for role in "weights", "groups", "time":  # a column that is passed by name is no variable
        if is_hashable(options[role]) and options[role] in used:
            options[role] = data[options[role]]
    schema, table, *_ = read_table(data, **options)
    ids = {table.names[v] for v in table.ids}
    if dag is not None:  # an id without edges is no cause
        lone = {name for name in ids | table.ignored if name in dag and not dag.degree(name)}
        used = [*used[:2], *(name for name in used[2:] if name not in lone)]
    if unread := [name for name in used if name in table.ignored]:
        raise ValueError(
            f"Empty, or read as an identifier: {list_names(unread)}. If it is a number, name it in "
            "continuous=."
        )
    if used[0] in ids and groups is None:  # the treatment's states only looked like groups
        table = replace(table, groups=None)
    table = table.select(table.variables(used))
    widths = [1 if v in table.numbers else int(n) for v, n in enumerate(table.n_states)]
    if sum(widths[2:]) > min(MAX_COLUMNS, 5 * MAX_TABLE_CELLS // table.n_rows):
        raise ValueError(
            f"Adjusting would take {sum(widths[2:]):,} columns, with one for each state. The limit "
            f"is {MAX_COLUMNS:,}, and {5 * MAX_TABLE_CELLS:,} cells: name fewer in adjust_for=."
        )
    return schema, sorted_rows(_with_absent_cells(table))


def _with_absent_cells(table: Dataset) -> Dataset:
    """A cell that does not apply is no gap. Any one value will do, as another column marks it."""
    codes, numbers, given = table.codes.copy(), dict(table.numbers), range(2, table.n_variables)
    for v in given:
        known, others = np.flatnonzero(table.known[v]), [u for u in given if u != v]
        if len(known) < table.n_rows and (found := absent_cells(table, v, others)):
            typical = known[table.column(v)[known].argsort()[len(known) // 2]]
            codes[v, found[1]] = codes[v, typical]
            if v in numbers:
                numbers[v] = np.where(found[1], numbers[v][typical], numbers[v])
    return replace(table, codes=codes, numbers=numbers)


def _cross_fitting(
    rng: np.random.Generator, n_jobs: int | None, bar: Any, table: Dataset
) -> CrossFitting:
    def names_clusters(v: int) -> bool:
        pairs = np.unique(np.column_stack([table.codes[v], table.clusters]), axis=0)
        return v not in table.numbers and len(pairs) == len(np.unique(pairs[:, 0]))

    # A group's own intercept can only be learned from its other rows.
    if table.is_dependent and any(map(names_clusters, range(2, table.n_variables))):
        table = table.as_independent()
    return CrossFitting(table.folds(N_FOLDS, rng, by=0), table.row_weights, n_jobs, bar)


def _complete_rows(table: Dataset, fitting_of: Any, needs_outcome: bool) -> Dataset:
    """Weighted by the inverse of their chance to be complete, given the columns without gaps."""
    rows = np.flatnonzero(table.known.all(axis=0))
    gappy = np.flatnonzero(~table.known.all(axis=1))
    listing = list_names(table.names[v] for v in gappy)
    if (n_units := len(np.unique(table.clusters[rows]))) < 2 * N_FOLDS:
        raise ValueError(
            f"An interval needs {2 * N_FOLDS} independent {_units(table)}, and there are {n_units}"
            + (f" without gaps in {listing}." if listing else ".")
        )
    if constant := [table.names[v] for v in (0, 1) if not np.ptp(table.column(v)[rows])]:
        raise ValueError(f"{constant[0]!r} is the same in every complete row.")
    if not len(gappy):
        return table
    notice(
        f"{table.n_rows - len(rows):,} of {table.n_rows:,} rows have gaps in {listing}. "
        "Complete rows that are like them in the other columns stand for them.",
        DataWarning,
    )
    X = design(table, np.setdiff1d(range(table.n_variables), gappy).tolist())
    kept = np.asarray(np.delete(table.known, [] if needs_outcome else [1], axis=0).all(axis=0))
    weights: Floats = table.row_weights * doubly_robust.stands_for_gaps(fitting_of(table), X, kept)
    return replace(table, weights=weights).take(np.flatnonzero(kept))


def _units(table: Dataset) -> str:
    return "groups or blocks of time" if table.is_dependent else "rows"


def _outcomes(table: Dataset, field: Field) -> dict[str, Floats]:
    if not field.states:
        return {MEAN: table.numbers[1]}
    if len(found := measures(field)) > MOST_MEASURES:
        raise ValueError(
            f"The outcome {field.name!r} has {len(found):,} states, past the limit of "
            f"{MOST_MEASURES}. Group them, or pass a column that marks one."
        )
    return {measure: np.append(own, np.nan)[table.codes[1]] for measure, own in found.items()}


def _reference(table: Dataset, field: Field, arms: list[int], reference: Hashable | None) -> int:
    """Its place among `arms`, the states that occur. Each must be in enough rows for the folds."""
    states = [(field.states or ())[arm] for arm in arms]
    sizes = [
        len(np.unique(table.clusters[table.known[1] & (table.codes[0] == arm)])) for arm in arms
    ]
    if rare := [state for state, size in zip(states, sizes, strict=True) if size < N_FOLDS]:
        raise ValueError(
            f"Fewer than {N_FOLDS} {_units(table)} have {field.name!r} at {list_names(rare, 5)}. "
            "Drop or merge those states, or name the column in continuous= for a slope."
        )
    if (place := 0 if reference is None else find_state(reference, states)) is None:
        raise ValueError(f"reference must be one of {list_names(states)}, not {reference!r}.")
    return place


def _interval(table: Dataset, values: Floats, confidence: float) -> dict[str, float]:
    from statsmodels.regression.linear_model import WLS  # slow to import

    mean = WLS(values, np.ones(len(values)), table.row_weights)
    fit = mean.fit(cov_type="cluster", cov_kwds={"groups": table.clusters}, use_t=True)
    fit.df_resid_inference = doubly_robust.degrees_of_freedom(
        np.bincount(table.clusters, table.row_weights * fit.resid)
    )
    [[low, high]] = fit.conf_int(1 - confidence)
    errors = {"std_error": fit.bse[0], "p_value": fit.pvalues[0]}
    return {"estimate": fit.params[0], "low": low, "high": high, **errors}


def _report_overlap(overlap: float, treatment: Hashable, is_slope: bool) -> None:
    if overlap < 1e-6:
        raise ValueError(
            f"There is no overlap: what is adjusted for fixes {treatment!r}, so their effects "
            "cannot be told apart."
        )
    if overlap < (doubly_robust.LEAST_RATE if is_slope else _POOR_OVERLAP):
        fault = (
            f"what is adjusted for explains {1 - overlap:.1%} of the variance of {treatment!r}"
            if is_slope
            else f"{1 - overlap:.0%} of the population have hardly any similar rows in another "
            f"state of {treatment!r}"
        )
        notice(
            f"Overlap is poor: {fault}. The estimate leans on extrapolation, and its interval may "
            "be too narrow. Ask about rows in which the treatment could have gone either way.",
            ModelWarning,
        )
