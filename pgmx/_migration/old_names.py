"""The internal names in pickles of format 1, and an import hook that keeps them importable.

A name that its module still defines is left alone. Any other is a stand-in with the same
`__name__`, which holds the stored attributes or fields and can do nothing.
"""

import sys
from collections import namedtuple
from functools import cache, partial
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_MULTILABEL = "pgmx.algorithms.multilabel"
_REMOVED = {
    "pgmx.data.features": "Features",
    f"{_MULTILABEL}.blend": "BlendLabel",
    f"{_MULTILABEL}.blend_chain": "BlendChain Correction",
    f"{_MULTILABEL}.blend_powerset": "BlendPowerset Listing",
    f"{_MULTILABEL}.experts": "Experts",
    f"{_MULTILABEL}.forest": "Binning Forest",
    f"{_MULTILABEL}.indicators": "Indicators",
    f"{_MULTILABEL}.kernel_ridge": "Kernel",
    f"{_MULTILABEL}.plug_in": "Classifier PlugInChain PlugInPowerset unchanged",
    f"{_MULTILABEL}.product": "FittedProduct Group",
    f"{_MULTILABEL}.scaling": "Scaling dense",
    f"{_MULTILABEL}.two_step": "TwoStep TwoStepFactor",
}
_NAMED_TUPLES = {"Correction": "parents weights", "Group": "columns reader factors"}
_MOVED = {
    "pgmx.data.labels": "pgmx.data.supervised.labels",
    "pgmx.data.tables_to_network": "pgmx.models._marked_network",
}


class StandIn:
    def apply(self) -> None:
        """Pickles hold `Scaling.apply` as a bound method, whose `__self__` is the stand-in."""


@cache
def _old_name(module: str, name: str) -> Any:
    if module in _MOVED and not name.startswith("__"):
        return getattr(import_module(_MOVED[module]), name)
    if name not in _REMOVED.get(module, "").split():
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    if name in _NAMED_TUPLES:
        return namedtuple(name, _NAMED_TUPLES[name], module=module)
    return type(name, (StandIn,), {"__module__": module})


class OldNames:
    """An import hook, since `pickle.load` offers no other way in."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in _REMOVED and name not in _MOVED:
            return None
        others = (finder for finder in sys.meta_path if not isinstance(finder, OldNames))
        found = (finder.find_spec(name, path, target) for finder in others)
        spec = next(filter(None, found), ModuleSpec(name, None))
        spec.loader = _Loader(spec.loader)  # type: ignore[assignment]
        return spec


class _Loader:
    """Runs the module, if there still is one, and then adds the old names."""

    def __init__(self, real_loader: Any):
        self._real_loader = real_loader

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        if self._real_loader and module.__spec__:
            module.__loader__ = module.__spec__.loader = self._real_loader
            self._real_loader.exec_module(module)
        vars(module)["__getattr__"] = partial(_old_name, module.__name__)
