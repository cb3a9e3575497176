"""Random generators that follow from a seed and a purpose. Global state is never touched."""

import secrets
from collections.abc import Callable
from functools import cache

import numpy as np

from credibly.errors import whole_number

# Each kind of variate has its own generator, so that draws never depend on the size of a block.
Streams = Callable[[str], np.random.Generator]


def resolve_seed(seed: int | None, default: int | None = None) -> int:
    """Return the user's seed; else `default`; else a new one, short enough to type again."""
    if seed is not None:
        return whole_number("seed", seed, 0)
    return secrets.randbelow(10**9) if default is None else default


def generator(seed: int, purpose: str) -> np.random.Generator:
    """Return a seed's generator for one purpose, which is independent of those for others."""
    key = tuple(purpose.encode())
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))


def streams_from(seed: int, span: slice = slice(0, 0)) -> Streams:
    """Return a running generator for each purpose, which no other span of rows shares."""

    @cache
    def stream(purpose: str) -> np.random.Generator:
        return generator(seed, f"{purpose} from row {span.start}" if span.start else purpose)

    return stream
