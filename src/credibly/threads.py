"""The machine's cores, and keeping linear algebra on one of them while we work in blocks.

On small blocks BLAS threads gain nothing, on a busy machine they make the work ten times slower,
and their number can change the last digit of a sum, and with it the draws for a seed.
"""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_limits: list[tuple[bool, Any]] = []


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _controller(has_scipy: bool) -> ThreadpoolController:
    """Return the libraries that are loaded. SciPy brings its own, and is imported only at need."""
    return ThreadpoolController()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Hold BLAS to one thread in the whole process, until the last caller leaves."""
    with _lock:
        has_scipy = "scipy.linalg" in sys.modules
        is_held = bool(_limits) and _limits[-1][0] == has_scipy
        limit = None if is_held else _controller(has_scipy).limit(limits=1, user_api="blas")
        _limits.append((has_scipy, limit))
    try:
        yield
    finally:
        with _lock:
            if limit := _limits.pop()[1]:
                limit.restore_original_limits()
