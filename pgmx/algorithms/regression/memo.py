"""Work that several families need on the same rows is done once."""

from collections.abc import Callable, Hashable
from typing import TypeVar, cast

T = TypeVar("T")


class Memo:
    def once(self, function: Callable[..., T], *arguments: Hashable) -> T:
        """`function(self, *arguments)`, which is kept for as long as this object."""
        kept, key = vars(self).setdefault("_kept", {}), (function, *arguments)
        if key not in kept:
            kept[key] = function(self, *arguments)
        return cast(T, kept[key])
