"""Open the pickles of earlier releases, which name modules that have since moved."""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_MOVED = {"pgmx.data.tables_to_network": "pgmx.models._marked_network"}


class _MovedModules:
    """An import hook, since `pickle.load` offers no other way in."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in _MOVED else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = import_module(_MOVED[module.__name__]).__getattribute__


sys.meta_path.append(_MovedModules())
