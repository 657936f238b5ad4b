"""A DataFrame read once, into its `Schema` and the `Dataset` that every algorithm works on."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pgmx._running import paced, progress_bar
from pgmx.data.cells.bins import Bins, bins_by_column, cut, edges_for, round_edges
from pgmx.data.cells.columns import MISSING, Column, Kind, are_whole, raw_columns, varying_by_name
from pgmx.data.dataset import ROW_ARRAYS, Dataset, Integers
from pgmx.data.fields import Field, field_of
from pgmx.data.frames import as_frame
from pgmx.data.names import check_known, list_names, name_order
from pgmx.data.reading import report
from pgmx.data.reading.header import check_header
from pgmx.data.reading.kinds import find_quantities, read_columns, settle, whole_number_states
from pgmx.data.reading.layout import observations
from pgmx.data.reading.quantities import MOST_ORDERED
from pgmx.data.rows.copies import discount
from pgmx.data.rows.dependence import with_dependence
from pgmx.data.rows.lags import Timeline, place_rows
from pgmx.data.rows.sampling_design import Design, group_keys, read_design, without_named
from pgmx.data.rows.windows import lagged
from pgmx.data.schema import Schema

# Codes are 16-bit, and a table over two such columns already has 100 million cells.
MAX_STATES = 10_000


class Options(NamedTuple):
    """What the user has said about the columns."""

    state_names: Mapping[Hashable, Sequence[Hashable]] | None = None
    discrete: Collection[Hashable] | None = None
    continuous: Collection[Hashable] | None = None
    n_bins: Bins = None

    def kinds(self, known: Collection[Hashable]) -> dict[Hashable, Kind]:
        """The declared kinds. Refuses a name that is not `known`."""
        kinds: dict[Hashable, Kind] = {}
        for role, kind, names in (
            ("state_names", Kind.DISCRETE, self.state_names),
            ("discrete", Kind.DISCRETE, self.discrete),
            ("continuous", Kind.CONTINUOUS, self.continuous),
        ):
            if names is None:
                continue
            check_known(names, known, f"column in {role}")
            if both := [name for name in names if kinds.setdefault(name, kind) is not kind]:
                raise ValueError(f"Declared both discrete and continuous: {list_names(both)}.")
        return kinds

    def within(self, names: Collection[Hashable]) -> "Options":
        """What it declares about these columns."""
        states = {name: s for name, s in (self.state_names or {}).items() if name in names}
        discrete, continuous = (
            [name for name in (() if listed is None else listed) if name in names]
            for listed in (self.discrete, self.continuous)
        )
        return Options(states, discrete, continuous, self.n_bins)


class Reading(NamedTuple):
    schema: Schema
    """In the order of the user's columns."""
    table: Dataset
    facts: dict[str, list[Any]]
    """A list for each heading of `describe`."""
    changes: list[str]
    """Sentences on the cells that were changed."""
    notes: list[str]
    """Sentences on what else was decided."""
    bin_edges: dict[Hashable, list[float]]
    """Each bin's greatest value, or the user's cut point. Models have round numbers instead."""
    timeline: Timeline | None = None

    @property
    def attributes(self) -> dict[str, Any]:
        """What a graph of this table must remember."""
        return self.timeline.record() if self.timeline else {}


def read_table(
    data: Any,
    *,
    counts: Any = None,
    weights: Any = None,
    interventions: pd.DataFrame | None = None,
    groups: Any = None,
    time: Any = None,
    independent: bool = False,
    lags: int | None = None,
    seeks_quantities: bool = True,
    show_progress: bool = False,
    **options: Any,
) -> Reading:
    """Read a user's table, with one notice of what was decided. `options` are `Options`."""
    frame, given = as_frame(data), Options(**options)
    with progress_bar(100, "Reading", show_progress):
        raw = list(raw_columns(frame))
        check_header(frame, raw)
        rows, sentences = observations(frame, raw=raw)
        timeline, is_timed = None, time is not None
        if lags is not None:
            if independent is True:
                raise ValueError("lags= says that rows are dependent. Drop independent=True.")
            frame, timeline, groups, time = _place_in_time(frame, rows, lags, groups, time)
            if not is_timed and timeline.time is not None:
                sentences.append(f"The time is taken from {timeline.time!r}.")
        kept, design = read_design(
            frame, rows, counts, weights, interventions, groups, time, independent
        )
        if len(kept) < len(frame):  # the rows that were left out may have changed a column's type
            raw = list(raw_columns(kept))
        variables = set(kept.columns.tolist())
        raw = [column for column in raw if column.name in variables]
        reading = read_cells(raw, given, design, seeks_quantities, kept.index)
    if timeline:
        reading = _with_lags(reading, timeline)
    report.say(sentences + reading.changes + reading.notes)
    return reading


def _place_in_time(
    frame: pd.DataFrame, rows: Integers, lags: int, groups: Any, time: Any
) -> tuple[pd.DataFrame, Timeline, Integers | None, Integers]:
    """The frame without the columns that place its rows; their timeline, groups and steps."""
    placed = place_rows(frame, lags, groups, time, rows=rows)
    timeline, (numbers, steps) = placed.timeline, np.zeros((2, len(frame)), np.int64)
    numbers[rows], steps[rows] = placed.groups, placed.steps
    frame = without_named(frame, [*timeline.groups, timeline.time])
    return frame, timeline, numbers if placed.keys else None, steps


def _with_lags(reading: Reading, timeline: Timeline) -> Reading:
    """Each column once for each lag, named (column, lag)."""
    lags = range(0, -timeline.lags - 1, -1)
    return reading._replace(
        schema=Schema([f._replace(name=(f.name, k)) for k in lags for f in reading.schema.fields]),
        table=lagged(reading.table, timeline.lags),
        facts={heading: own * len(lags) for heading, own in reading.facts.items()},
        bin_edges={(name, k): own for k in lags for name, own in reading.bin_edges.items()},
        timeline=timeline,
    )


def encode_mixed(data: Any, **options: Any) -> Dataset:
    """Each column as states, ordered states or a number."""
    return read_table(data, **options).table


def encode(data: Any, **options: Any) -> Dataset:
    """As states and bins; or as numbers, if all are continuous and `n_bins` is not given."""
    table = read_table(data, seeks_quantities=False, **options).table
    return table if table.all_continuous else table.binned()


def encode_numbers(data: Any, groups: Any = None, time: Any = None, **options: Any) -> Dataset:
    """Every variable as a number, whole numbers too."""
    frame = as_frame(data)
    names = list(without_named(frame, [*group_keys(groups, frame), time]).columns)
    return encode(frame, continuous=names, groups=groups, time=time, **options)


def read_cells(
    raw: Sequence[Column],
    options: Options,
    design: Design,
    seeks_quantities: bool,
    index: pd.Index | None = None,
) -> Reading:
    """Decide the columns and encode them, with no notice.

    Only with the rows' `index` are empty rows left out, and groups and times sought.
    """
    known = {column.name for column in raw}
    kinds, bins = options.kinds(known), bins_by_column(options.n_bins, known)
    if both := [name for name in bins if kinds.get(name) is Kind.DISCRETE]:
        raise ValueError(f"Declared discrete, and also named in n_bins: {list_names(both)}.")
    columns = read_columns(raw, kinds, options.state_names, design.counts, bins)
    if index is not None and len(empty := _empty_rows(columns)):
        design, index = design.without(empty), index.delete(empty)
        for column in columns:
            column.codes = np.delete(column.codes, empty)
            if column.kind is Kind.CONTINUOUS and column.codes.max() < 0:
                column.values = column.values[:0]

    whole = whole_number_states(columns)
    has_states = any(column.kind is Kind.DISCRETE and column.varies for column in columns)
    notes, worth = [], 1.0
    if seeks_quantities or index is not None:
        design, worth = _with_copies_discounted(columns, design)
    if seeks_quantities:
        counts = np.ones(len(raw[0].codes)) if design.counts is None else design.counts
        find_quantities(whole, columns, worth * counts)
    if worth < 1 and design.weights is not None:
        notes = [
            "Rows repeat far more than chance would have them do. Copies add weight but no "
            f"evidence, so the table counts as {design.weights.sum():,.0f} rows. "
            "To overrule this, pass independent=True."
        ]
    elif index is not None:
        design, notes = with_dependence(columns, index, design)
    notes = report.whole_numbers(whole, seeks_quantities) + notes
    for column in columns:
        settle(column)
        column.is_ordered &= seeks_quantities

    fields, table, bin_edges = _encode(columns, bins, options.n_bins, design)
    if table.numbers and not has_states and options.n_bins is None:
        table = replace(table, all_continuous=True)
    facts = report.facts(columns)
    notes = [*report.unused(columns, facts["kind"]), *notes, *report.empty_outer_bins(table, bins)]
    return Reading(Schema(fields), table, facts, report.changes(columns), notes, bin_edges)


def _empty_rows(columns: Sequence[Column]) -> np.ndarray:
    """The rows that have a gap in every column that varies."""
    rows = np.arange(len(columns[0].codes))
    for column in columns:
        if len(rows) and column.varies:
            rows = rows[column.codes[rows] == MISSING]
    return rows if len(rows) < len(columns[0].codes) else rows[:0]


def _encode(
    columns: Sequence[Column], bins: Mapping[Hashable, Any], n_bins: Bins, design: Design
) -> tuple[list[Field], Dataset, dict[Hashable, list[float]]]:
    """The fields, the rows as arrays, and the exact edges. A number is both kept and binned."""
    fields = {column.name: field_of(column) for column in columns}
    columns = sorted(columns, key=lambda column: name_order(column.name))
    codes = np.zeros((len(columns), len(columns[0].codes)), dtype=np.int16)
    all_states, exact_edges, bin_edges, numbers = [], {}, {}, {}
    for variable, column in enumerate(paced(columns, 20)):
        field = fields[column.name]
        found, states = column.codes, field.states
        if states is None:
            if column.keeps_numbers:
                numbers[variable] = column.floats()
            values = np.asarray(column.values, float)
            given, masses = bins.get(field.name, n_bins), column.sizes(design.weights)
            exact_edges[field.name] = (edges := edges_for(values, given, masses)).tolist()
            sizes = np.minimum(masses, column.sizes(design.counts))  # a weighted row is one row
            bin_edges[field.name] = edges if edges is given else round_edges(edges, values, sizes)
            fields[field.name] = field._replace(bin_edges=tuple(bin_edges[field.name].tolist()))
            found, states = cut(values, edges)
            found = column.by_row(found, MISSING)
        if len(states) > MAX_STATES:
            raise ValueError(
                f"Column {field.name!r} has {len(states):,} states, past the limit of "
                f"{MAX_STATES:,}. Group its states, or drop it."
            )
        if not field.is_ignored:
            codes[variable] = found
        all_states.append(states)
    for variable in np.flatnonzero(codes.min(axis=1) < 0).tolist():
        codes[variable, codes[variable] < 0] = len(all_states[variable])
    names, masks = tuple(column.name for column in columns), design.interventions
    ignored = frozenset(name for name in names if fields[name].is_ignored)
    table = Dataset(
        names,
        tuple(all_states),
        codes,
        bin_edges,
        ignored,
        numbers,
        ordered=frozenset(v for v, column in enumerate(columns) if column.is_ordered),
        intervened={v: masks[name] for v, name in enumerate(names) if name in masks},
        **{role: getattr(design, role) for role in ROW_ARRAYS},
    )
    return list(fields.values()), table, exact_edges


def _with_copies_discounted(columns: Sequence[Column], design: Design) -> tuple[Design, float]:
    """The design with weights that discount copies, and the factor by which it scaled them."""
    used = varying_by_name(columns)
    if design.is_independent or design.times is not None or not used:
        return design, 1.0
    many_valued = [
        v
        for v, c in enumerate(used)
        if c.kind is Kind.CONTINUOUS or (len(c.values) > MOST_ORDERED and are_whole(c.values))
    ]
    worth, copies = discount([c.codes for c in used], many_valued, design.counts, design.weights)
    if worth == 1:
        return design, 1.0
    weights = np.ones(len(used[0].codes)) if design.weights is None else design.weights
    return design._replace(weights=worth * weights, copies=copies), worth


def with_chosen_bins(table: Dataset, n_bins: Bins) -> Dataset:
    """The table with bins in place of the numbers that `n_bins` names, or of all for a count."""
    if n_bins is None:
        return table
    if not isinstance(n_bins, Mapping):
        return replace(table.binned(quiet=True), ordered=frozenset())
    columns: Any = table.names
    columns = [name for name, _ in columns] if table.n_lags else columns
    kept = {v: values for v, values in table.numbers.items() if columns[v] not in n_bins}
    return replace(table, numbers=kept)
