"""Work that several families or a loop of queries ask for is done once."""

from collections.abc import Callable, Hashable
from typing import TypeVar, cast

T = TypeVar("T")

_MOST_KEPT = 1024  # only a planner reaches it, with splits and plans of a few kilobytes each


class Memo:
    def once(self, function: Callable[..., T], *arguments: Hashable) -> T:
        """`function(self, *arguments)`, kept with this object. `lru_cache` would not pickle."""
        kept, key = vars(self).setdefault("_kept", {}), (function, *arguments)
        if (found := kept.get(key, self)) is self:
            if len(kept) >= _MOST_KEPT:
                kept.clear()
            found = kept[key] = function(self, *arguments)
        return cast(T, found)
