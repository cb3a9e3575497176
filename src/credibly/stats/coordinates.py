"""The labels along an axis of an xarray or pandas object, and pairing two arrays' rows by them."""

import re
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from credibly.arrays import Ints
from credibly.errors import DataError, quoted

# What xarray, ArviZ and Bambi call a dimension that nobody named. Its labels are positions.
_MADE_UP = re.compile(r"(?:.*_)?dim_\d+|__obs__")


@dataclass(frozen=True, eq=False)
class Axis:
    """A dimension of xarray's, or an index of pandas'. `coordinates` are all that lie along it."""

    name: Hashable
    size: int
    labels: pd.Index | None
    is_dimension: bool
    coordinates: dict[Hashable, Any] = field(default_factory=dict)

    @property
    def index(self) -> pd.Index:
        """The labels, or failing those, the positions."""
        return pd.RangeIndex(self.size) if self.labels is None else self.labels.to_flat_index()

    @property
    def only_counts(self) -> bool:
        """Whether the labels are 0, 1, 2, ... or 1, 2, 3, ..., as they are by default."""
        return any(self.index.equals(pd.RangeIndex(at, at + self.size)) for at in (0, 1))

    @property
    def is_made_up(self) -> bool:
        return self.is_dimension and bool(_MADE_UP.fullmatch(str(self.name)))


def axes_in(values: Any) -> list[Axis]:
    """Return the axes of a DataArray, DataFrame or Series. A bare array has none."""
    if isinstance(values, pd.Series | pd.DataFrame):
        return [Axis(index.name, len(index), index, False, _levels(index)) for index in values.axes]
    if not hasattr(values, "coords") or hasattr(values, "data_vars"):
        return []
    return [
        Axis(
            dim,
            size,
            values.indexes.get(dim),
            True,
            {key: c.variable for key, c in values.coords.items() if c.dims == (dim,)},
        )
        for dim, size in values.sizes.items()
    ]


def rows_of(values: Any) -> Axis | None:
    """Return the one axis of a labelled vector."""
    axes = axes_in(values)
    return axes[0] if len(axes) == 1 else None


def by_label(given: Axis, wanted: Axis) -> Ints | None:
    """Return each `wanted` label's place among the `given`, or None unless they pair one to one."""
    if given.size != wanted.size or not (given.index.is_unique and wanted.index.is_unique):
        return None
    order = given.index.get_indexer(wanted.index)
    return None if (order < 0).any() else order


def row_order(given: Axis | None, wanted: Axis | None, name: str, other: str) -> Ints | None:
    """Return the place of each `wanted` row among the `given`, or None for the same places.

    Axes of different lengths are left for the caller to refuse.
    """
    if given is None or wanted is None or given.labels is None or wanted.labels is None:
        return None
    if given.size != wanted.size or given.index.equals(wanted.index):
        return None
    is_shared = given.name is not None and given.name == wanted.name
    order = by_label(given, wanted)
    if order is None:
        # A frame's columns may be names, such as log_lik[1], that were never meant as labels.
        are_names = not given.is_dimension and not given.index.isin(wanted.index).any()
        if not is_shared and (given.only_counts or wanted.only_counts or are_names):
            return None
        lacking = wanted.index[~wanted.index.isin(given.index)]
        cause = f"{name} has no row {quoted(lacking[0])}" if len(lacking) else "some are repeated"
        raise DataError(
            f"The rows of {name} and {other} cannot be paired by their labels: {cause}. Give both "
            "the same labels, or if they are in the same order, pass bare arrays."
        )
    if is_shared or not given.only_counts or wanted.is_made_up:
        return order
    is_default = given.is_made_up or not (given.is_dimension or given.name)
    if is_default and not wanted.is_dimension:
        # These count the rows of the table as it was passed to the sampler, whatever its index.
        return None
    raise DataError(
        f"The rows of {name} are numbered in order, and {other} has the same numbers in another "
        "order, so they could be paired by label or by place. For the first, sort "
        f"{other} by its labels; for the second, drop its labels."
    )


def _levels(index: pd.Index) -> dict[Hashable, Any]:
    return {name: index.get_level_values(at) for at, name in enumerate(index.names)}
