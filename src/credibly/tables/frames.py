"""Whatever a user passes as data, as a pandas frame of our own."""

import os
import sys
from collections.abc import Collection, Mapping, Sized
from typing import Any

import numpy as np
import pandas as pd

from credibly.errors import DataError, quoted
from credibly.tables.labels import sorted_labels
from credibly.tables.reader import read_table

_MANY_CELLS = 2**18


def as_table(
    data: object, columns: Collection[str] | None = None, labels: Collection[str] = ()
) -> pd.DataFrame:
    """Return a snapshot of a frame, a dict of columns or a file, which later changes never reach.

    `columns` and `labels` are for `read_table`. A frame keeps its index, columns and dtypes.
    """
    if isinstance(data, pd.DataFrame):
        return _snapshot(data)
    if isinstance(data, str | os.PathLike):
        return read_table(data, columns, labels=labels)
    if isinstance(data, Mapping):
        return _snapshot(_from_mapping(data))
    if _is_polars(data, "DataFrame") or _is_polars(data, "LazyFrame"):
        return _from_polars(data)
    raise DataError(
        "The data must be a pandas or polars DataFrame, a dict of columns or the path of a file, "
        f'not {type(data).__name__}. Arrays need names, as in {{"y": y, "x": x}}.'
    )


def _snapshot(frame: pd.DataFrame) -> pd.DataFrame:
    if isinstance(frame.columns, pd.MultiIndex):
        raise DataError(
            "The table has several levels of column names, and a formula can use only one. Join "
            "them first: data.columns = ['_'.join(map(str, names)) for names in data.columns]."
        )
    if len(frame) * len(frame.columns) < _MANY_CELLS:
        table = frame.copy()
    else:
        # DataFrame.copy would copy again, to gather the columns in one block.
        arrays = {at: series.copy() for at, (_, series) in enumerate(frame.items())}
        table = pd.DataFrame(arrays, copy=False)
        table.columns = frame.columns
    # Copies share the index and Arrow buffers, and either may wrap a caller's array.
    if not isinstance(table.index, pd.RangeIndex):
        table.index = table.index.copy(deep=True)
    if _may_hold_arrow(table):
        for at, dtype in enumerate(table.dtypes):
            if isinstance(dtype, pd.ArrowDtype) and dtype.kind in "iufmM":
                table.isetitem(at, table.iloc[:, at].array.take(np.arange(len(table))))
    names = table.columns.tolist()
    if not all(type(name) is str for name in names):
        table.columns = [str(name) for name in names]
    return table


def _may_hold_arrow(frame: pd.DataFrame) -> bool:
    # The public .dtypes costs several times as much as copying a small frame.
    blocks = getattr(getattr(frame, "_mgr", None), "blocks", None)
    return blocks is None or any(isinstance(block.dtype, pd.ArrowDtype) for block in blocks)


def _from_mapping(data: Mapping[Any, Any]) -> pd.DataFrame:
    columns = {
        name: _from_polars_series(values) if _is_polars(values, "Series") else values
        for name, values in data.items()
    }
    try:
        return pd.DataFrame(columns, copy=False)
    except (ValueError, TypeError, OverflowError) as error:
        lengths = ", ".join(
            f"{quoted(name)} has {len(values):,}"
            for name, values in columns.items()
            if isinstance(values, Sized) and getattr(values, "ndim", 1) > 0
        )
        raise DataError(
            f"The dict is not a table ({error}). Each column must be a flat list or array, all of "
            f"one length{lengths and ': '}{lengths}."
        ) from error


def _is_polars(data: object, kind: str) -> bool:
    # Whoever holds a polars object has imported polars already.
    return isinstance(data, getattr(sys.modules.get("polars"), kind, ()))


def _from_polars(data: Any) -> pd.DataFrame:
    # polars' own to_pandas needs pyarrow.
    frame = data.collect() if _is_polars(data, "LazyFrame") else data
    return pd.DataFrame({series.name: _from_polars_series(series) for series in frame}, copy=False)


def _from_polars_series(series: Any) -> Any:
    kind = series.dtype.base_type().__name__
    if kind == "Enum":
        return pd.Categorical(series.to_list(), series.dtype.categories.to_list(), ordered=True)
    if kind == "Categorical":
        levels = sorted_labels(series.drop_nulls().unique().to_list())
        return pd.Categorical(series.to_list(), levels)
    if series.dtype.is_float() or kind in {"Date", "Datetime", "Duration"}:
        return series.to_numpy(writable=True)
    if (series.dtype.is_integer() and not kind.endswith("128")) or kind == "Boolean":
        if not series.null_count():
            return series.to_numpy(writable=True)
        # As floats, long ID numbers would merge.
        nullable = pd.array(series.fill_null(strategy="zero").to_numpy(writable=True))
        nullable[series.is_null().to_numpy()] = pd.NA
        return nullable
    return pd.Series(series.to_list(), dtype=object).array
