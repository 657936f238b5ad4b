"""Open the pickles of earlier releases with a plain `pickle.load`.

Each subject whose stored form has changed has a module here, whose functions say what they upgrade
with `upgrades_state` or `upgrades_part`. Those modules are imported only when an old pickle is
read. `old_names` supplies the classes that format 1 names and that are gone, as inert stand-ins.
"""

import pkgutil
import sys
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any

from pgmx._migration.old_names import OldNames
from pgmx._stored import FORMAT, parts

State = dict[str, Any]
_state_steps: dict[tuple[str, int], list[Callable[[State], State]]] = {}
_part_builders: dict[tuple[str, int], Callable[..., Any]] = {}


def upgrades_state(version: int, *class_names: str) -> Callable[[Any], Any]:
    """Mark a function from the state of these public classes in one format to that in the next."""

    def register(step: Any) -> Any:
        for name in class_names:
            _state_steps.setdefault((name, version), []).append(step)
        return step

    return register


def upgrades_part(version: int, name: str) -> Callable[[Any], Any]:
    """Mark a function from a part's fields, up to this format, to the object that stands for it."""
    return lambda build: _part_builders.setdefault((name, version), build)


def state(cls: type, version: int, stored: State) -> State:
    names = [base.__name__ for base in cls.__mro__ if base.__module__.startswith("pgmx.")]
    for old in range(version, FORMAT):
        _import_subjects()
        for name in names:
            for step in _state_steps.get((name, old), ()):
                stored = step(stored)
    return stored


def part(name: str, version: int, values: State) -> Any:
    for old in range(version, FORMAT):
        _import_subjects()
        if (name, old) in _part_builders:
            return _part_builders[name, old](**values)
    if name not in parts:  # A new worker process can be sent a part before its owner.
        for package in ("classifiers", "estimators", "inference"):
            import_module(f"pgmx.{package}")
    return parts[name](**values)


@cache
def _import_subjects() -> None:
    for module in pkgutil.iter_modules(__path__):
        import_module(f"{__name__}.{module.name}")


sys.meta_path.insert(0, OldNames())
