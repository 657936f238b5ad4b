"""What each of a model's columns is. A model keeps this, to read new rows as it read its table."""

from collections.abc import Hashable, Iterable, Mapping, MutableMapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pgmx.data.cells.bins import find_bin_edges
from pgmx.data.cells.numbers import Notation
from pgmx.data.cells.times import Clock
from pgmx.data.fields import Field
from pgmx.data.names import list_names

# The key under which a pgmpy network's `graph` holds how its columns were written.
_RECORD = "written_as"


@dataclass(frozen=True)
class Schema:
    """Variables are numbered by their place in `fields`."""

    fields: Sequence[Field]

    @classmethod
    def of_states(
        cls, states: Mapping[Hashable, Sequence[Hashable] | None], graph: Mapping[str, Any]
    ) -> "Schema":
        """Of a pgmpy model, from its states (None for a number) and its `graph` attributes."""
        discrete = {name: own for name, own in states.items() if own}
        bin_edges, record = find_bin_edges(discrete, graph.get("bin_edges", {})), graph.get(_RECORD)
        fields = [
            Field(
                name,
                states=tuple(own) if own else None,
                bin_edges=tuple(bin_edges.get(name, ())),
                is_binned=name in bin_edges,
                **_from_record((record or {}).get(name, {})),
            )
            for name, own in states.items()
        ]
        return cls(fields)

    def record(self, graph: MutableMapping[str, Any]) -> None:
        """Leave in a pgmpy network's `graph` what `of_states` cannot tell from its states."""
        if record := {field.name: plain for field in self.fields if (plain := _to_record(field))}:
            graph[_RECORD] = record

    def __getitem__(self, name: Hashable) -> Field:
        return self.fields[self.index[name]]

    @cached_property
    def names(self) -> tuple[Hashable, ...]:
        return tuple(field.name for field in self.fields)

    @cached_property
    def index(self) -> dict[Hashable, int]:
        return {name: variable for variable, name in enumerate(self.names)}

    @cached_property
    def states(self) -> dict[Hashable, tuple[Hashable, ...]]:
        """Empty for a number."""
        return {field.name: field.states or () for field in self.fields}

    @cached_property
    def discrete(self) -> frozenset[int]:
        """The variables that have states."""
        return frozenset(v for v, field in enumerate(self.fields) if field.states)

    @cached_property
    def codes(self) -> dict[tuple[Hashable, type, Hashable], int]:
        """State numbers by (name, type, state). The type keeps True apart from 1."""
        return {
            (name, type(state), state): code
            for name, states in self.states.items()
            for code, state in enumerate(states)
        }

    def listing(self, variables: Iterable[int]) -> str:
        return list_names(self.names[variable] for variable in variables)


def _to_record(field: Field) -> dict[str, Any]:
    """How a field's cells are written, as JSON can hold it. Empty for most."""
    plain = {
        "notation": field.notation and field.notation._asdict(),
        "clock": field.clock and field.clock._asdict(),
        "gap_codes": list(field.gap_codes),
    }
    return {key: value for key, value in plain.items() if value}


def _from_record(plain: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments of `Field` that `_to_record` stored."""
    return {
        "notation": Notation(**plain["notation"]) if "notation" in plain else None,
        "clock": Clock(**plain["clock"]) if "clock" in plain else None,
        "gap_codes": tuple(map(float, plain.get("gap_codes", ()))),
    }
