"""Order, check and list the names of columns and states."""

import difflib
from collections.abc import Collection, Hashable, Iterable
from numbers import Real
from typing import Any


def list_names(names: Iterable[Hashable], most: int = 10) -> str:
    """Names for a message, cut short where there are many."""
    shown = [repr(name) for name in names]
    rest = f" and {len(shown) - most} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest


def check_known(names: Iterable[Hashable], known: Collection[Hashable], role: str) -> None:
    """Refuse names outside `known`, and suggest what a misspelt one may have meant."""
    if isinstance(names, str):
        raise TypeError(f"Expected a list of names for {role}, not the string {names!r}.")
    unknown = [name for name in names if name not in known]
    if unknown:
        by_text = {str(name).casefold(): name for name in known}
        close = difflib.get_close_matches(str(unknown[0]).casefold(), by_text, n=1)
        hint = f" Did you mean {by_text[close[0]]!r}?" if close else ""
        raise ValueError(f"Unknown {role}: {list_names(unknown)}.{hint}")


def name_order(name: Hashable) -> tuple[int, Any]:
    """A sort key for names or states of mixed types: numbers, then text, then the rest."""
    if isinstance(name, str):
        return 1, name
    if isinstance(name, int | Real):  # int alone is quicker to tell
        return 0, name
    if isinstance(name, frozenset):  # its repr depends on the hash seed
        return 2, repr(sorted(name, key=name_order))
    return 2, repr(name)
