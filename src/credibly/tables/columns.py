"""The one door where a column's dtype is normalised."""

import datetime
import reprlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from decimal import Decimal
from numbers import Real
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from credibly.arrays import Floats, Ints
from credibly.errors import DataError, did_you_mean, listing, quoted
from credibly.tables.labels import (
    Texts,
    in_label_order,
    number_label,
    refuse_export_headers,
    require_one_spelling,
    require_real_labels,
    sorted_labels,
)

Kind: TypeAlias = Literal["number", "boolean", "label", "date"]

_DAY = np.timedelta64(1, "D")
_EPOCH = np.datetime64("1970-01-01")

# In this order, since a bool and a timedelta64 are both numbers to isinstance.
_CELL_TYPES: dict[str, Any] = {
    "text": str,
    "True or False": bool | np.bool_,
    "a duration": datetime.timedelta | np.timedelta64,
    "a date": datetime.date | np.datetime64,
    "a number": Real | Decimal,
}


@dataclass(frozen=True, eq=False)
class Column:
    """A table's column as float64 `values`, with NaN for missing. They may be a view of the table.

    By kind they are the number, 0 or 1, the position in `levels`, or days since 1970-01-01.
    The levels are `ordered` if the table says that they rise.
    """

    name: str
    kind: Kind
    values: Floats
    levels: tuple[str, ...] = ()
    ordered: bool = False


def get_column(table: pd.DataFrame, name: str, *, as_labels: bool = False) -> Column:
    """Return a column of a table from `as_table`. `as_labels` makes labels of any values."""
    series = _find(table, name)
    if isinstance(series.dtype, pd.ArrowDtype) and "dictionary" in series.dtype.name:
        series = in_label_order(series.array.__arrow_array__().to_pandas())
    if isinstance(series.dtype, pd.CategoricalDtype):
        column = _coded(name, series.array.codes, series.array.categories)
        return replace(column, ordered=bool(series.dtype.ordered))
    if isinstance(series.dtype, pd.PeriodDtype) and not as_labels:
        series = series.dt.to_timestamp()
    elif isinstance(series.dtype, pd.PeriodDtype | pd.IntervalDtype):
        return _coded(name, *pd.factorize(series, sort=True))
    if series.dtype.kind not in "fiubmM" and not isinstance(series.dtype, pd.StringDtype):
        series = _of_one_type(name, series, as_labels)

    kind = series.dtype.kind
    if kind not in "fiubmM":
        return _from_text(name, series, as_labels)
    if kind == "m":
        series, kind = pd.Series(_numpy_times(series) / _DAY), "f"
    if as_labels:
        return _coded(name, *pd.factorize(_numpy_times(series) if kind == "M" else series, True))
    if kind == "M":
        return Column(name, "date", (_numpy_times(series) - _EPOCH) / _DAY)
    if isinstance(series.dtype, np.dtype):
        values = series.to_numpy().astype(np.float64, copy=False)
    else:
        values = series.to_numpy(np.float64, na_value=np.nan)
    return Column(name, "boolean" if kind == "b" else "number", values)


def _find(table: pd.DataFrame, name: str) -> pd.Series:
    try:
        found = table[name]
    except KeyError:
        hint = did_you_mean(name, table.columns)
        if name in table.index.names:
            hint = " It is the table's index: data.reset_index() makes it a column."
        raise DataError(
            f"The table has no column {quoted(name)}.{hint} "
            f"Its columns are {listing(table.columns, most=30) or 'none'}."
        ) from None
    if found.ndim > 1:
        raise DataError(
            f"The table has {found.shape[1]} columns named {quoted(name)}. Rename all but one."
        )
    return found


def _numpy_times(series: pd.Series) -> Any:
    """Return a column of times as datetime64 in UTC, or of durations as timedelta64."""
    if series.dtype.kind == "m":
        return pd.TimedeltaIndex(series).to_numpy()
    return pd.DatetimeIndex(pd.to_datetime(series, utc=True)).tz_localize(None).to_numpy()


def _of_one_type(name: str, series: pd.Series, as_labels: bool) -> pd.Series:
    """Return a column of Python objects under the dtype that all its cells share."""
    series = series.astype(object)
    missing = series.isna().to_numpy()
    positions = np.flatnonzero(~missing)
    cells = series.to_numpy()[positions]
    meanings = {
        cell_type: next((k for k, types in _CELL_TYPES.items() if issubclass(cell_type, types)), "")
        for cell_type in set(map(type, cells))
    }
    found = set(meanings.values())
    if len(found) > 1 or "" in found:
        each = np.array([meanings[type(cell)] for cell in cells])
        usual = max(sorted(found), key=lambda meaning: np.count_nonzero(each == meaning))
        odd = int(np.argmax(each == "" if "" in found else each != usual))
        problem = (
            f"That is {each[odd]}, where most cells are {usual}. Correct the cell, or convert the "
            "column to one type."
            if each[odd]
            else f"A model cannot use a {type(cells[odd]).__name__}: convert the column to real "
            "numbers, labels or dates."
        )
        shown = quoted(cells[odd]) if np.isscalar(cells[odd]) else reprlib.repr(cells[odd])
        where = _describe_row(series)(int(positions[odd]))
        raise DataError(f"Column {quoted(name)} has {shown} in {where}. {problem}")

    series = series.where(~missing, None)
    try:
        match found.pop() if found else "a number":
            case "text":
                return series
            case "True or False":
                return series.astype("boolean")
            case "a duration":
                return pd.to_timedelta(series)
            case "a date":
                return pd.to_datetime(series, utc=True)
            case _ if as_labels:
                return series.map(number_label, na_action="ignore").astype(object)
            case _:
                return series.astype(np.float64)
    except (ValueError, OverflowError) as error:
        raise DataError(f"Column {quoted(name)} has a value out of range: {error}.") from error


def _describe_row(series: pd.Series) -> Callable[[int], str]:
    return lambda position: f"row {quoted(series.index[position])}"


def _from_text(name: str, series: pd.Series, as_labels: bool) -> Column:
    codes, distinct = pd.factorize(series)
    texts = Texts(name, [str(text) for text in distinct.tolist()], codes, _describe_row(series))
    levels = [text for text in texts.distinct if text.strip()]
    refuse_export_headers(texts)
    if not as_labels:
        require_real_labels(texts)
    require_one_spelling(texts, levels)
    levels = sorted_labels(levels)
    return _labelled(name, texts.codes_into(levels), levels)


def _coded(name: str, codes: Ints, categories: Any) -> Column:
    is_single = getattr(categories.dtype, "numpy_dtype", categories.dtype) == np.float32
    values = categories.to_numpy(np.float32) if is_single else categories
    levels = [_label(value) for value in values]
    if len(set(levels)) < len(levels):
        twice = next(level for level in levels if levels.count(level) > 1)
        raise DataError(
            f"Column {quoted(name)} has two categories that both read {quoted(twice)}. Convert "
            "its values to one type."
        )
    return _labelled(name, codes, levels)


def _labelled(name: str, codes: Ints, levels: list[str]) -> Column:
    return Column(name, "label", np.where(codes < 0, np.nan, codes.astype(float)), tuple(levels))


def _label(value: Any) -> str:
    if isinstance(value, datetime.date | np.datetime64):
        return str(pd.Timestamp(value)).removesuffix(" 00:00:00")
    if isinstance(value, _CELL_TYPES["a number"]) and not isinstance(value, bool):
        return number_label(value)
    return str(value)
