"""Open the pickles of earlier releases with a plain `pickle.load`.

`old_names` supplies the classes that such a pickle names and that are gone, as inert stand-ins.
`upgrade` then turns the state of each public object into today's, with one module for each subject
whose state has changed. Those modules are imported only when an old pickle is read.
"""

import sys
from importlib import import_module
from typing import Any

from pgmx._migration.old_names import OldNames

_UPGRADES: dict[str, str] = {
    "FactorizedModel": "classifiers",
    "FLPClassifier": "classifiers",
    "FGFMClassifier": "classifiers",
}
"""For a public class, the module here whose `upgrade(class name, state)` gives today's state."""


def upgrade(cls: type, state: dict[str, Any]) -> dict[str, Any]:
    """Today's state for an instance of `cls`, from the state that format 1 stored."""
    for base in cls.__mro__:
        if base.__module__.startswith("pgmx.") and base.__name__ in _UPGRADES:
            subject = import_module(f"{__name__}.{_UPGRADES[base.__name__]}")
            return subject.upgrade(base.__name__, state)
    return state


sys.meta_path.insert(0, OldNames())
