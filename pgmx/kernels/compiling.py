"""How kernels are compiled: lazily, without the GIL, and once for each installation."""

import gc
import sys
from collections.abc import Callable
from typing import Any, ClassVar, TypeVar, cast

import numpy as np
from numba import njit
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

as_int = cast(Callable[[Any], int], np.int64)
"""numba compiles a step again for each constant or integer type, unless it is passed so."""


def _options(allocates: bool) -> Any:
    """numba's rewrites of array expressions only cost time here, where loops are explicit."""
    return {
        "_nrt": allocates,
        "error_model": "numpy",
        "no_cfunc_wrapper": True,
        "no_rewrites": True,
    }


def kernel(function: Function, allocates: bool = True) -> Function:
    """A compiled function that Python calls."""
    options = _options(allocates) | {"nogil": True}
    try:
        return cast(Function, njit(cache=True, **options)(function))
    except RuntimeError:  # numba found no writable folder for its cache
        return cast(Function, njit(**options)(function))


def lean_kernel(function: Function) -> Function:
    """A kernel that allocates no array. Without reference counts it compiles faster."""
    return kernel(function, allocates=False)


def step(function: Function, inline: bool = False) -> Function:
    """A compiled function that only kernels call, and that allocates no array.

    Doing without wrappers saves compile time, and without reference counts, run time.
    """
    options = _options(allocates=False) | {"no_cpython_wrapper": True, "forceinline": inline}
    return cast(Function, njit(**options)(function))


def inlined(function: Function) -> Function:
    """A step that is copied into its callers, where passing its arrays would cost more than it."""
    return step(function, inline=True)


class _Announcer(event.Listener):
    """Explains the pause, once, when a kernel is not in numba's cache.

    It also pauses the garbage collector, whose passes over all modules would add a fifth.
    """

    announced = False
    collects: ClassVar[list[bool]] = []

    def on_start(self, compilation: event.Event) -> None:
        self.collects.append(gc.isenabled())
        if str(compilation.data["dispatcher"].py_func.__module__).startswith("pgmx."):
            gc.disable()
            if not self.announced:
                self.announced = True
                print("pgmx is compiling its kernels; later runs reuse them.", file=sys.stderr)

    def on_end(self, compilation: event.Event) -> None:
        if self.collects.pop():
            gc.enable()


event.register("numba:compile", _Announcer())
