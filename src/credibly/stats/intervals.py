"""Quantiles and intervals of draws."""

import math
from collections.abc import Iterable
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from credibly.arrays import Floats, Ints
from credibly.errors import CrediblyError, quoted, require_choice
from credibly.stats.columns import per_column, per_lazy_column
from credibly.stats.dimensions import by_name
from credibly.stats.inputs import as_floats, checked
from credibly.stats.lazy import dask_array

KINDS = ("quantile", "shortest")


def interval(
    draws: ArrayLike, width: float | Iterable[float] = 0.95, kind: str = "quantile"
) -> Floats:
    """Return the interval that holds a share `width` of the draws, which lie along the first axis.

    `"quantile"` leaves equal tails outside, by R's type 7 quantiles. `"shortest"` is the shortest
    contiguous interval: the narrowest window of floor(width * n) + 1 sorted draws, and the lowest
    such window in a tie. It is the highest-density region only if the draws have one mode.

    The result is `[lower, upper]`, each shaped like one draw. A sequence of widths adds a leading
    axis. Where the axes have names, the draws are those of all chains, wherever they lie.
    """
    widths = as_widths(width)
    require_choice("kind", kind, KINDS)
    pooled = by_name(draws, "draws").pooled

    def of_block(_: slice, rows: Floats) -> Floats:
        rows.sort(axis=1)
        return np.vstack([sorted_interval(rows, share, kind) for share in widths])

    if (values := dask_array(pooled)) is not None:
        ends = per_lazy_column("Sorting draws", of_block, values)
    else:
        further_axes = ("column",) * (as_floats(pooled, "draws").ndim - 1)
        values = checked(pooled, "draws", ("draw", *further_axes))
        ends = per_column("Sorting draws", of_block, values.reshape(len(values), -1))
    ends = ends.reshape(len(widths), 2, *values.shape[1:])
    return ends if np.iterable(width) else ends[0]


def as_widths(width: float | Iterable[float]) -> tuple[float, ...]:
    """Return one width or several, each of which must lie strictly between 0 and 1."""
    given = width.tolist() if isinstance(width, np.ndarray) else width
    several = isinstance(given, Iterable) and not isinstance(given, str | bytes)
    widths = tuple(map(_as_width, given if several else [given]))  # type: ignore[arg-type]
    if not widths:
        raise CrediblyError("width is empty. Give at least one, such as 0.95.")
    return widths


def sorted_quantile(sorted_rows: Floats, probability: float) -> Floats:
    """Return each row's type 7 quantile, from rows x draws sorted along the draws."""
    position = probability * (sorted_rows.shape[-1] - 1)
    below, above = sorted_rows[..., math.floor(position)], sorted_rows[..., math.ceil(position)]
    # Equal neighbours need no interpolation, which would make NaN of two infinities.
    gap = np.subtract(above, below, out=np.zeros(below.shape), where=above != below)
    return below + gap * (position % 1)


def sorted_interval(sorted_rows: Floats, width: float, kind: str) -> tuple[Floats, Floats]:
    """Return each row's lower and upper end, from rows x draws sorted along the draws."""
    require_choice("interval", kind, KINDS)
    if kind == "quantile":
        tail = (1 - width) / 2
        return sorted_quantile(sorted_rows, tail), sorted_quantile(sorted_rows, 1 - tail)
    draws = sorted_rows.shape[1]
    # In floating point, 0.29 * 100 falls just short of 29.
    span = min(math.floor(width * draws * (1 + 1e-15)), draws - 1)
    start = np.argmin(sorted_rows[:, span:] - sorted_rows[:, : draws - span], axis=1)
    rows = np.arange(len(sorted_rows))
    return sorted_rows[rows, start], sorted_rows[rows, start + span]


def median_and_interval(draws: Floats, width: float) -> Floats:
    """Return the median and the equal-tailed interval's ends, in place of the last axis."""
    shares = [0.5, (1 - width) / 2, (1 + width) / 2]
    return np.moveaxis(np.quantile(draws, shares, axis=-1), 0, -1)


def quantile_bins(values: Floats, count: int) -> Ints:
    """Return each value's bin among `count` of equal size, or among fewer where values tie."""
    bins = np.searchsorted(np.quantile(values, np.arange(1, count) / count), values)
    return np.unique(bins, return_inverse=True)[1]


def _as_width(value: object) -> float:
    share = float(value) if isinstance(value, Real) else math.nan
    if 0 < share < 1:
        return share
    fix = f"For {share:g}%, write {share / 100:g}." if 1 < share < 100 else "For 95%, write 0.95."
    raise CrediblyError(f"width must be a number above 0 and below 1, not {quoted(value)}. {fix}")
