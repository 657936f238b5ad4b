"""The format of pgmx's pickles: a version, and state that names no internal class.

A public class that holds state derives from `Stored`. An internal class that such state contains
is marked with `stored_as`. Modules and classes can then move without breaking users' files.
"""

from collections.abc import Callable
from dataclasses import fields
from typing import Any, TypeVar

FORMAT = 3
"""Raise it, and add a migration, when a released state or part changes. 1 had no such mark."""

Part = TypeVar("Part", bound=type)
parts: dict[str, type] = {}
# `_migration`, which brings any stored state or part up to today's. `pgmx/__init__.py` sets it:
# it must know every layer, and this module lies below them all.
reader: Any = None


class Stored:
    """Versioned pickling. Put it first among the bases."""

    def _state(self) -> dict[str, Any]:
        """What to store: the attributes, unless a class rebuilds itself from less."""
        return dict(vars(self))

    def _restore(self, state: dict[str, Any]) -> None:
        """Fill a new, empty instance from what `_state` gave."""
        vars(self).update(state)

    def __getstate__(self) -> dict[str, Any]:
        stored = {"pgmx_format": FORMAT, "state": self._state()}
        if not type(self).__module__.startswith("pgmx."):
            # A user's subclass may have attributes of its own, which `_state` knows nothing of.
            stored["attributes"] = {k: v for k, v in vars(self).items() if not k.startswith("_")}
        return stored

    def __setstate__(self, stored: dict[str, Any]) -> None:
        if "pgmx_format" not in stored:
            return self._restore(reader.state(type(self), 1, stored))
        _check_format(stored["pgmx_format"])
        self._restore(reader.state(type(self), stored["pgmx_format"], stored["state"]))
        for name, value in stored.get("attributes", {}).items():
            vars(self).setdefault(name, value)


def stored_as(name: str) -> Callable[[Part], Part]:
    """Pickle a dataclass or NamedTuple as this name and its fields, by their names.

    It is rebuilt by calling the class, so cached properties and `init=False` fields are left out.
    """

    def register(cls: Any) -> Any:
        if parts.get(name, cls).__qualname__ != cls.__qualname__:
            raise ValueError(f"{parts[name]} is already stored as {name!r}.")
        names = getattr(cls, "_fields", None) or [field.name for field in fields(cls) if field.init]

        def reduce(part: Any, protocol: int) -> Any:
            if type(part) is not cls:
                raise TypeError(f"{type(part)} needs a stored name of its own.")
            return load_part, (FORMAT, name, {field: getattr(part, field) for field in names})

        parts[name], cls.__reduce_ex__ = cls, reduce
        return cls

    return register


def load_part(version: int, name: str, values: dict[str, Any]) -> Any:
    """Users' pickles name this function, so it must stay here."""
    _check_format(version)
    return reader.part(name, version, values)


def _check_format(version: int) -> None:
    if version > FORMAT:
        raise ValueError(
            f"This pickle was written by a newer pgmx, in format {version}. The installed one "
            f"reads formats up to {FORMAT}: upgrade pgmx."
        )
