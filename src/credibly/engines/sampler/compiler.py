"""Compiling the sampler and each kernel when first needed, and caching them for the user."""

import hashlib
import os
import pickle
import shutil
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
from llvmlite.binding import get_host_cpu_features, get_host_cpu_name
from numba import types
from numba.core import event
from numba.extending import register_jitable

from credibly.compilable import MARKED
from credibly.engines.sampler.compiled import density, gibbs, nuts
from credibly.engines.sampler.compiled.tape import Tape
from credibly.engines.sampler.compiled.target import (
    Entries,
    Latent,
    Levels,
    LevelWork,
    Priors,
    Target,
    Work,
)
from credibly.engines.split import lanes
from credibly.families.base import Batch, Kernel

# Sums may be reordered, but NaN and infinity keep their meaning: they mark the model's edge.
_OPTIONS: dict[str, Any] = {
    "fastmath": {"reassoc", "contract", "arcp", "nsz"},
    "error_model": "numpy",
}
# Code that allocates nothing needs no reference counts, which would cost more than its arithmetic.
_NO_ALLOCATION = {"_nrt": False}
_ALLOCATING = (nuts.run_chain, gibbs.run_sweeps)
_lock = threading.RLock()

_VECTOR, _MATRIX, _INTS = types.float64[::1], types.float64[:, ::1], types.int64[::1]
_STRIDED, _CUBE = types.float64[:, :], types.float64[:, :, ::1]
_BATCH = types.NamedTuple([types.int64, *[_VECTOR] * 3, *[_MATRIX, _VECTOR] * 3], Batch)
_PRIORS = types.NamedTuple([_INTS, _MATRIX, *[_VECTOR] * 4, _INTS, _INTS], Priors)
_PLACES = types.uint32[::1]
_LEVELS = types.NamedTuple([_MATRIX, _VECTOR, _MATRIX, _INTS, _PLACES, _PLACES, _VECTOR], Levels)
_LEVEL_WORK = types.NamedTuple([_MATRIX, _MATRIX, _VECTOR, _VECTOR], LevelWork)
_LATENT = types.NamedTuple(
    [
        types.uint32[:, ::1],
        _MATRIX,
        *[_INTS] * 2,
        _LEVELS,
        *[_INTS] * 2,
        _VECTOR,
        _VECTOR,
        types.int64[:, ::1],
        types.NamedTuple([types.int64[:, ::1], _VECTOR], Tape),
        types.NamedTuple([_INTS, _VECTOR, *[_PLACES] * 3], Entries),
        _INTS,
        _MATRIX,
        *[_VECTOR] * 3,
    ],
    Latent,
)
_WORK = types.NamedTuple(
    [_VECTOR, _VECTOR, _MATRIX, _VECTOR, _VECTOR, _CUBE, _CUBE, *[_VECTOR] * 7, _LEVEL_WORK], Work
)
_TARGET = types.NamedTuple(
    [
        _PRIORS,
        _MATRIX,
        _INTS,
        _MATRIX,
        _INTS,
        _INTS,
        _VECTOR,
        _BATCH,
        _LATENT,
        types.boolean,
        types.float64,
        types.float64,
        _WORK,
    ],
    Target,
)
_METRIC = types.NamedTuple([_MATRIX, _VECTOR, _MATRIX, _MATRIX, _VECTOR], nuts.Metric)
_TUNING = types.NamedTuple([_METRIC, types.float64, types.float64, types.int64], nuts.Tuning)
_SWEEPING = (
    types.NamedTuple(
        [types.boolean, _VECTOR, types.float64, types.float64, _INTS, types.int64], gibbs.Shrinkage
    ),
    types.NamedTuple(
        [
            *[types.int64, _VECTOR, _MATRIX, _MATRIX, _VECTOR, types.int64],
            *[_VECTOR, _MATRIX, _MATRIX, _INTS, _VECTOR, *[types.float64] * 4, types.int64],
        ],
        gibbs.Tuning,
    ),
    types.NamedTuple([_MATRIX, _MATRIX, *[_VECTOR] * 13, _MATRIX, _INTS], gibbs.Workspace),
)
_KERNEL = types.none(_BATCH, types.boolean)
_DENSITY = types.float64(types.FunctionType(_KERNEL), _TARGET, _VECTOR, _VECTOR)
_PROBLEM = types.FunctionType(_DENSITY), types.FunctionType(_KERNEL), _TARGET
_RNG = numba.typeof(np.random.default_rng(0))
_SIGNATURES: dict[Callable[..., Any], Any] = {
    density.log_density: _DENSITY,
    density.log_densities: types.none(*_PROBLEM, _MATRIX, _VECTOR, _MATRIX, _INTS),
    nuts.run_chain: types.Tuple([types.float64, types.int64])(
        *_PROBLEM, _TUNING, _RNG, _VECTOR, _STRIDED, _STRIDED, _INTS
    ),
    gibbs.run_sweeps: types.Tuple([types.float64, types.int64])(
        *_PROBLEM, *_SWEEPING, _RNG, _VECTOR, _VECTOR, _STRIDED, _INTS
    ),
}
_SPARSE = _MATRIX, _PLACES, _PLACES
# These take a second or two in all, and follow a family, whose notice covers them.
_LANE_SIGNATURES: dict[Callable[..., Any], Any] = {
    lanes.add_multiples: types.none(*_SPARSE, _VECTOR, _MATRIX),
    lanes.subtract_products: types.none(*_SPARSE, _MATRIX, _MATRIX, types.boolean),
    lanes.factorise: types.none(_PLACES, types.uint32[:, ::1], _PLACES, _MATRIX, _MATRIX, _VECTOR),
    lanes.add_log_likelihood: types.none(
        types.FunctionType(_KERNEL), _BATCH, _VECTOR, _MATRIX, _INTS, _CUBE, _MATRIX, _MATRIX
    ),
}

_registered: set[Callable[..., Any]] = set()
_announced: set[Callable[..., Any] | None] = set()
# What Numba raises for a cache file that is cut short or overwritten.
_DAMAGE = (EOFError, pickle.UnpicklingError, ValueError, RuntimeError, LookupError, AttributeError)


def compiled(function: Callable[..., Any]) -> Any:
    """Return the machine code for one of the sampler's entry points, or for a kernel."""
    with _lock:
        return _load(function)


class _Address(types.WrapperAddressProtocol):  # type: ignore[misc]
    """A compiled kernel as an argument. Numba would look the kernel itself up at every call."""

    _numba_type_ = types.FunctionType(_KERNEL)

    def __init__(self, kernel: Any) -> None:
        self.address = types.CompileResultWAP(*kernel.overloads.values()).address

    def __wrapper_address__(self) -> int:
        return int(self.address)

    def signature(self) -> Any:
        return _KERNEL


def as_argument(kernel: Kernel) -> Any:
    """Return a kernel, compiled, in the form that is quickest to pass to other compiled code."""
    return kernel if numba.config.DISABLE_JIT else _Address(compiled(kernel))


@cache
def _load(function: Callable[..., Any]) -> Any:
    # A helper that was not inlined would round one way in the process that compiles it and another
    # when it is loaded from the cache, so that a seed would not repeat its draws.
    for helper in (each for each in MARKED if each not in _registered):
        register_jitable(forceinline=True, **_OPTIONS, **_NO_ALLOCATION)(helper)
        _registered.add(helper)
    folder = _cache_folder(function)
    if folder is not None and any(folder.rglob("*.nbc")):
        try:
            return _compile(function, folder)
        except (OSError, *_DAMAGE):
            shutil.rmtree(folder, ignore_errors=True)
    return _compile(function, folder)


class _Notice(event.Listener):  # type: ignore[misc]
    """A listener that tells the user when Numba starts to compile, and not when it loads."""

    def __init__(self, function: Callable[..., Any], is_kept: bool) -> None:
        self.function, self.is_kept = function, is_kept

    def on_start(self, _: Any) -> None:
        is_kernel = self.function not in _SIGNATURES
        # The parts of the sampler are compiled one after another, in a single wait.
        piece = self.function if is_kernel or self.function is gibbs.run_sweeps else None
        if piece in _announced or self.function in _LANE_SIGNATURES:
            return
        _announced.add(piece)
        what = "this family" if is_kernel else "its sampler"
        wait = "a few seconds" if is_kernel else "about 20 seconds"
        then = "is kept for later runs" if self.is_kept else "no cache folder can be written"
        _tell(f"credibly is compiling {what}. This takes {wait}, and {then}.")

    def on_end(self, _: Any) -> None:
        pass


def _signature(function: Callable[..., Any]) -> Any:
    return (_SIGNATURES | _LANE_SIGNATURES).get(function, _KERNEL)


def _compile(function: Callable[..., Any], folder: Path | None) -> Any:
    signature, before = _signature(function), numba.config.CACHE_DIR
    options = _OPTIONS if function in _ALLOCATING else _OPTIONS | _NO_ALLOCATION
    # Numba reads this setting when a function is declared. It is the user's, so it is put back.
    numba.config.CACHE_DIR = str(folder or before)
    try:
        with event.install_listener("numba:compile", _Notice(function, bool(folder))):
            dispatcher = numba.njit(cache=bool(folder), nogil=True, **options)(function)
            _compile_and_save(dispatcher, signature, folder)
            return dispatcher
    finally:
        numba.config.CACHE_DIR = before


def _compile_and_save(dispatcher: Any, signature: Any, folder: Path | None) -> None:
    """Compile for one signature. If the cache has no room, the code serves this process alone."""
    if numba.config.DISABLE_JIT:
        return
    try:
        dispatcher.compile(signature)
    except OSError as error:
        # Numba holds the machine code before it writes the cache.
        if folder is None or not dispatcher.signatures:
            raise
        shutil.rmtree(folder, ignore_errors=True)
        _report_unwritable(folder.parent, error.strerror)
    dispatcher.disable_compile()


@cache
def _report_unwritable(folder: Path, reason: str | None) -> None:
    _tell(
        f"credibly could not keep its compiled code in {folder} ({reason}), so later runs will "
        "compile again. Make room there, or set NUMBA_CACHE_DIR."
    )


def _tell(message: str) -> None:
    """Print a notice if possible. The error stream may be a file on the same full disk."""
    with suppress(OSError):
        print(message, file=sys.stderr, flush=True)


def _parts(function: Callable[..., Any], found: list[Any]) -> list[Any]:
    """Return a function, the helpers that it calls or closes over, and the numbers they name."""
    found.append(function)
    named = [function.__globals__.get(name) for name in function.__code__.co_names]
    for part in [*named, *(cell.cell_contents for cell in function.__closure__ or ())]:
        if isinstance(part, int | float):
            found.append(part)
        elif callable(part) and any(part is each for each in MARKED) and part not in found:
            _parts(part, found)
    return found


def _cache_folder(function: Callable[..., Any]) -> Path | None:
    """Return a folder named after all that the code depends on: Numba watches only one file."""
    parts = _parts(function, [])
    numbers = [part for part in parts if not callable(part)]
    sources = [part.__code__.co_filename for part in parts if callable(part)]
    if function in _SIGNATURES:
        sources.append(sys.modules[Target.__module__].__file__ or "")
    machine = [
        sys.version,
        numba.__version__,
        get_host_cpu_name(),
        get_host_cpu_features().flatten(),
    ]
    layout = [_OPTIONS["error_model"], sorted(_OPTIONS["fastmath"]), Batch._fields]
    signature = str(_signature(function))
    digest = hashlib.sha256(
        repr([*machine, *layout, function.__qualname__, signature, numbers]).encode()
    )
    for name in sorted(set(sources)):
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
