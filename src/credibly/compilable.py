"""Plain functions that the sampler compiles. Marking one here imports no compiler."""

from collections.abc import Callable
from typing import Any, TypeVar

_Function = TypeVar("_Function", bound=Callable[..., Any])

MARKED: list[Callable[..., Any]] = []


def compilable(function: _Function) -> _Function:
    """Mark a function that compiled code may call. It must suit Numba and allocate nothing."""
    MARKED.append(function)
    return function
