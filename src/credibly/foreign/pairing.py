"""Pairing the parts of another sampler's result: row with row, and draw with draw."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from credibly.arrays import Floats
from credibly.errors import DataError, counted, quoted
from credibly.stats.coordinates import Axis, axes_in, by_label, row_order
from credibly.stats.dimensions import Draws
from credibly.tables import as_table


def common_rows(parts: Mapping[str, Axis | None]) -> Axis | None:
    """Return the parts' row labels, for a y that has none. Raise if their orders differ."""
    labelled = {key: a for key, a in parts.items() if a is not None and a.labels is not None}
    first = next(iter(labelled), "")
    for key, axis in labelled.items():
        if row_order(axis, labelled[first], key, first) is not None:
            raise DataError(
                f"{first} and {key} have their rows in different orders, and y has no labels to "
                "say which it follows. Pass y with its coordinates or index."
            )
    return next((axis for axis in labelled.values() if axis.is_dimension), None)


def require_same_draws(parts: Mapping[str, Draws]) -> None:
    """Raise unless all the parts have the same draws, since scores pair them draw by draw."""
    known = {key: draws.ids for key, draws in parts.items() if draws.ids is not None}
    first = next(iter(known), "")
    for key, ids in known.items():
        if not ids.equals(known[first]) and not (_only_count(ids) and _only_count(known[first])):
            raise DataError(
                f"Every part must have the same draws, but {first} and {key} have different "
                "coordinates of chain and draw. Select the same draws from each."
            )
    moved = [key for key, draws in parts.items() if draws.moved]
    if moved and (bare := [key for key in parts if key not in known]):
        raise DataError(
            f"The draws of {moved[0]} are not in the order of chain and draw, and {bare[0]} has "
            "no coordinates to pair them by. Pass both with coordinates, or both as bare arrays."
        )


def table_for(data: Any, y: Floats, rows: Axis | None, name: str) -> pd.DataFrame:
    """Return `data` in the order of y, whose labels are `rows`; or with no data, those labels."""
    if data is None:
        has_labels = rows is not None and rows.labels is not None and rows.size == len(y)
        return pd.DataFrame(index=rows.labels if rows and has_labels else pd.RangeIndex(len(y)))
    table = as_table(data)
    own = axes_in(table)[0]
    order = by_label(own, rows) if rows and rows.labels is not None else None
    is_series = rows is not None and not rows.is_dimension
    if len(table) != len(y) or (
        is_series and rows and order is None and not own.index.equals(rows.index)
    ):
        raise DataError(
            f"data has {counted(len(table), 'row')} and y has {len(y):,}; they must be the "
            "same rows, with the same index. Drop from data any that the sampler dropped."
        )
    outcome = _outcome_in(table, name, y)
    if outcome is None:
        by_place = order is None or (not is_series and row_order(rows, own, "y", "data") is None)
        return table if by_place else table.iloc[order]
    if order is not None and _agree(outcome[order], y):
        return table.iloc[order]
    if _agree(outcome, y):
        return table
    raise DataError(
        f"data's column {quoted(name)} has the values of y in another order, so its rows are not "
        "those of the draws. Pass the table in the order in which it was fitted."
    )


def _only_count(ids: pd.MultiIndex) -> bool:
    """Return whether chains and draws are just counted from 0, and so identify nothing."""
    return ids.equals(pd.MultiIndex.from_product([range(len(ids.unique(at))) for at in (0, 1)]))


def _outcome_in(table: pd.DataFrame, name: str, y: Floats) -> Floats | None:
    """Return the table's own copy of y, in any order, if it has one."""
    column = table.get(name)
    if not isinstance(column, pd.Series) or column.dtype.kind not in "biuf":
        return None
    values = column.to_numpy(float, na_value=np.nan)
    return values if _agree(np.sort(values), np.sort(y)) else None


def _agree(a: Floats, b: Floats) -> bool:
    """Return whether two arrays are equal in single precision, which samplers often keep."""
    return bool(np.array_equal(a.astype(np.float32), b.astype(np.float32)))
