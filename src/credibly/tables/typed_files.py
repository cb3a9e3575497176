"""Parquet, Stata and SPSS files, whose columns have names and types already."""

import re
from collections.abc import Collection
from functools import partial
from typing import Any, BinaryIO

import numpy as np
import pandas as pd

from credibly.tables.extras import library
from credibly.tables.labels import in_label_order
from credibly.tables.missing import Missing
from credibly.tables.source import open_binary, suffix_of
from credibly.tables.spellings import folded
from credibly.tables.value_labels import with_labels

_ROW_NAMES = re.compile(r"__index_level_\d+__")
_STATA_TIME = re.compile(r"%-?(?:t([cCdwmqh])|d)")
_STATA_STEPS = {"c": ("ms", 1), "d": ("D", 1), "m": ("M", 1), "q": ("M", 3), "h": ("M", 6)}
_SPSS_TIME = re.compile(r"[AEJS]?DATE|QYR|MOYR|WKYR|YMDHMS|(?P<duration>[DM]?TIME)")


def is_typed(path: str) -> bool:
    return suffix_of(path) in _READERS


def read_typed(path: str, missing: Missing, labels: Collection[str]) -> pd.DataFrame:
    """Read the file, with the columns in `labels` as their value labels if they have them."""
    with open_binary(path) as file:
        return _READERS[suffix_of(path)](file, missing, set(map(folded, labels)))


def _parquet(file: BinaryIO, missing: Missing, labelled: set[str]) -> pd.DataFrame:
    table = library("pyarrow.parquet", "parquet").ParquetFile(file).read()
    # A named index comes back as a column. As floats, long ID numbers with a gap would merge.
    frame = table.to_pandas(ignore_metadata=True, integer_object_nulls=True, date_as_object=False)
    for at, (_, column) in enumerate(frame.items()):
        if column.dtype == "category":
            column = in_label_order(column)
        frame.isetitem(at, missing.blank(column))
    return frame.loc[:, [not _ROW_NAMES.fullmatch(name) for name in frame.columns]]


def _statistical(
    function: str, extra: str, file: BinaryIO, missing: Missing, labelled: set[str]
) -> pd.DataFrame:
    read = getattr(library("pyreadstat", extra), function)
    frame, about = read(file.name, disable_datetime_conversion=True)
    for name, display in about.original_variable_types.items():
        frame[name] = missing.blank(frame[name])
        if (times := _times(frame[name], display or "")) is not None:
            frame[name] = times
        elif labels := about.variable_value_labels.get(name):
            frame[name] = with_labels(frame[name], labels, missing, folded(name) in labelled)
    return frame


def _times(counts: pd.Series, display: str) -> Any:
    """Convert Stata's or SPSS's counts to times, or return None if the format is not a time's."""
    stata, spss = _STATA_TIME.match(display), _SPSS_TIME.match(display)
    if not (stata or spss):
        return None
    values = counts.to_numpy(float, na_value=np.nan)
    if not stata:
        elapsed = (values * 1000).round().astype("m8[ms]")
        return elapsed if spss and spss["duration"] else np.datetime64("1582-10-14") + elapsed
    unit = (stata[1] or "d").lower()
    if unit == "w":
        # Each year has 52 weeks, and the first starts on 1 January.
        years = np.datetime64("1960") + np.floor(values / 52).astype("m8[Y]")
        return years.astype("M8[ms]") + (values % 52 * 7).astype("m8[D]")
    step, size = _STATA_STEPS[unit]
    return (np.datetime64("1960") + (np.floor(values) * size).astype(f"m8[{step}]")).astype(
        "M8[ms]"
    )


_READERS: dict[str, Any] = {
    **dict.fromkeys([".parquet", ".pq"], _parquet),
    **dict.fromkeys([".sav", ".zsav"], partial(_statistical, "read_sav", "spss")),
    ".dta": partial(_statistical, "read_dta", "stata"),
}
