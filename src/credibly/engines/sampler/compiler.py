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
from typing import Annotated, Any, get_args, get_origin, get_type_hints

import numba
import numpy as np
from llvmlite.binding import get_host_cpu_features, get_host_cpu_name
from numba import types
from numba.core import event
from numba.extending import register_jitable

from credibly.arrays import Floats, Ints
from credibly.compilable import MARKED
from credibly.engines.sampler.compiled import density, gibbs, nuts
from credibly.engines.sampler.compiled.shapes import Places
from credibly.engines.sampler.compiled.target import Target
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

_SAMPLER = (density.log_density, density.log_densities, nuts.run_chain, gibbs.run_sweeps)
# These take a second or two in all, and follow a family, whose notice covers them.
_LANE_LOOPS = (
    lanes.add_multiples,
    lanes.subtract_products,
    lanes.factorise,
    lanes.add_log_likelihood,
)

_VECTOR, _MATRIX = types.float64[::1], types.float64[:, ::1]
_BATCH = types.NamedTuple([types.int64, *[_VECTOR] * 3, *[_MATRIX, _VECTOR] * 3], Batch)
_KERNEL = types.none(_BATCH, types.boolean)
_TYPES: dict[Any, Any] = {
    type(None): types.none,
    bool: types.boolean,
    int: types.int64,
    float: types.float64,
    Floats: _VECTOR,
    Ints: types.int64[::1],
    Places: types.uint32[::1],
    np.random.Generator: numba.typeof(np.random.default_rng(0)),
    Batch: _BATCH,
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
        is_kernel = self.function not in _SAMPLER
        # The parts of the sampler are compiled one after another, in a single wait.
        piece = self.function if is_kernel or self.function is gibbs.run_sweeps else None
        if piece in _announced or self.function in _LANE_LOOPS:
            return
        _announced.add(piece)
        what = "this family" if is_kernel else "its sampler"
        wait = "a few seconds" if is_kernel else "about 20 seconds"
        then = "is kept for later runs" if self.is_kept else "no cache folder can be written"
        _tell(f"credibly is compiling {what}. This takes {wait}, and {then}.")

    def on_end(self, _: Any) -> None:
        pass


def _signature(function: Callable[..., Any]) -> Any:
    """Return an entry point's signature, from its annotations, or else that of every kernel."""
    if function not in _SAMPLER + _LANE_LOOPS:
        return _KERNEL
    *arguments, result = map(_numba_type, get_type_hints(function, include_extras=True).values())
    return result(*arguments)


def _numba_type(hint: Any) -> Any:
    """Return the type for an annotation: of a number, an array, a function or a tuple."""
    origin, parts = get_origin(hint), get_args(hint)
    if origin is Annotated:
        return types.Array(_TYPES[parts[0]].dtype, *parts[1:])
    if origin is Callable:
        result = _numba_type(parts[1] or type(None))
        return types.FunctionType(result(*map(_numba_type, parts[0])))
    if origin is tuple:
        return types.Tuple([*map(_numba_type, parts)])
    if hint in _TYPES:
        return _TYPES[hint]
    fields = get_type_hints(hint, include_extras=True).values()
    return types.NamedTuple([*map(_numba_type, fields)], hint)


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
    if function in _SAMPLER:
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
