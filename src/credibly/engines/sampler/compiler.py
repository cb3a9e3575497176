"""Compiling the sampler: once per install, cached in the user's folders and never in our own."""

import hashlib
import os
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba import types
from numba.extending import register_jitable

from credibly.compilable import MARKED
from credibly.engines.sampler.compiled import density, nuts
from credibly.engines.sampler.compiled.target import Latent, Priors, Target, Work
from credibly.families import FAMILIES
from credibly.families.base import Batch

# Sums may be reordered, but NaN and infinity keep their meaning: they mark the model's edge.
_OPTIONS: dict[str, Any] = {
    "fastmath": {"reassoc", "contract", "arcp", "nsz"},
    "error_model": "numpy",
}
# Code that allocates nothing needs no reference counts, which would cost more than its arithmetic.
_NO_ALLOCATION = {"_nrt": False}
_ALLOCATING = (nuts.run_chain, density.to_parameters)
_lock = threading.RLock()

_VECTOR, _MATRIX, _INTS = types.float64[::1], types.float64[:, ::1], types.int64[::1]
_STRIDED = types.float64[:, :]
_BATCH = types.NamedTuple([types.int64, *[_VECTOR] * 9], Batch)
_PRIORS = types.NamedTuple([_INTS, _MATRIX, *[_VECTOR] * 4], Priors)
_LATENT = types.NamedTuple(
    [
        types.int64[:, ::1],
        _MATRIX,
        _INTS,
        _INTS,
        _VECTOR,
        _VECTOR,
        types.int64[:, ::1],
        _PRIORS,
        _VECTOR,
        _VECTOR,
    ],
    Latent,
)
_WORK = types.NamedTuple([*[_VECTOR] * 4, *[types.float64[:, :, ::1]] * 4, *[_VECTOR] * 3], Work)
_TARGET = types.NamedTuple(
    [
        _PRIORS,
        _MATRIX,
        _MATRIX,
        _VECTOR,
        _BATCH,
        types.int64,
        _LATENT,
        types.boolean,
        types.float64,
        types.float64,
        _WORK,
    ],
    Target,
)
_TUNING = types.NamedTuple(
    [_MATRIX, _VECTOR, types.float64, types.float64, types.int64], nuts.Tuning
)
_KERNEL = types.float64(_BATCH, types.boolean)
_DENSITY = types.float64(types.FunctionType(_KERNEL), _TARGET, _VECTOR, _VECTOR)
_PROBLEM = types.FunctionType(_DENSITY), types.FunctionType(_KERNEL), _TARGET
_RNG = numba.typeof(np.random.default_rng(0))
_SIGNATURES: dict[Callable[..., Any], Any] = {
    density.log_density: _DENSITY,
    density.log_densities: types.none(*_PROBLEM, _MATRIX, _VECTOR, _MATRIX, _INTS),
    density.to_parameters: types.none(_TARGET, _MATRIX),
    nuts.run_chain: types.Tuple([types.float64, types.int64])(
        *_PROBLEM, _TUNING, _RNG, _VECTOR, _STRIDED, _STRIDED, _INTS
    ),
    density.ar_kernel: _KERNEL,
    **{family.kernel: _KERNEL for family in FAMILIES.values()},
}

# A helper that was not inlined would round one way in the process that compiles it and another
# when it is loaded from the cache, so that a seed would not repeat its draws.
for _function in MARKED:
    register_jitable(forceinline=True, **_OPTIONS, **_NO_ALLOCATION)(_function)


def compiled(function: Callable[..., Any]) -> Any:
    """The machine code for one of the sampler's entry points, or for a family's kernel."""
    with _lock:
        _compile_everything_once()
        return _load(function)


@cache
def _compile_everything_once() -> None:
    folder = _cache_folder()
    if folder is not None and (folder / "complete").exists():
        return
    when = "once after installing" if folder else "in each run until a cache folder can be written"
    print(
        f"credibly is compiling its sampler. This takes about half a minute, {when}.",
        file=sys.stderr,
        flush=True,
    )
    for function in _SIGNATURES:
        _load(function)
    if folder is not None:
        (folder / "complete").touch()


@cache
def _load(function: Callable[..., Any]) -> Any:
    folder, before = _cache_folder(), numba.config.CACHE_DIR
    options = _OPTIONS if function in _ALLOCATING else _OPTIONS | _NO_ALLOCATION
    # Numba reads this setting when a function is declared. It is the user's, so it is put back.
    numba.config.CACHE_DIR = str(folder or before)
    try:
        return numba.njit(_SIGNATURES[function], cache=bool(folder), nogil=True, **options)(
            function
        )
    finally:
        numba.config.CACHE_DIR = before


@cache
def _cache_folder() -> Path | None:
    """Named after the sources, since Numba misses a change to a function in another file."""
    files = sorted(
        {function.__code__.co_filename for function in [*MARKED, *_SIGNATURES, _load.__wrapped__]}
    )
    files += [sys.modules[kind.__module__].__file__ or "" for kind in (Batch, Target)]
    digest = hashlib.sha256(repr([sys.version, numba.__version__, files]).encode())
    for name in files:
        digest.update(Path(name).read_bytes())
    bases = [
        os.environ.get("NUMBA_CACHE_DIR"),
        os.environ.get("XDG_CACHE_HOME"),
        os.path.expanduser("~/.cache"),
    ]
    for base in filter(None, bases):
        folder = Path(base, "credibly", digest.hexdigest()[:16])
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
            return folder
    return None
