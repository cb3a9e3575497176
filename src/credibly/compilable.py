"""Plain functions that the sampler compiles. Marking one here imports no compiler."""

from collections.abc import Callable
from typing import Any, TypeVar

_Function = TypeVar("_Function", bound=Callable[..., Any])

MARKED: list[Callable[..., Any]] = []


def compilable(function: _Function) -> _Function:
    """Compiled code may call `function`, which keeps to what Numba knows and allocates nothing."""
    MARKED.append(function)
    return function
