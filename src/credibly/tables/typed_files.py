"""Parquet, Stata and SPSS files, whose columns have names and types already."""

import re
from collections import Counter
from functools import partial
from typing import Any, BinaryIO

import pandas as pd

from credibly.tables.extras import library
from credibly.tables.labels import number_label
from credibly.tables.source import open_binary, suffix_of

_ROW_NAMES = re.compile(r"__index_level_\d+__")


def is_typed(path: str) -> bool:
    return suffix_of(path) in _READERS


def read_typed(path: str) -> pd.DataFrame:
    with open_binary(path) as file:
        return _READERS[suffix_of(path)](file)


def _parquet(file: BinaryIO) -> pd.DataFrame:
    table = library("pyarrow.parquet", "parquet").ParquetFile(file).read()
    # A named index comes back as a column. As floats, long ID numbers with a gap would merge.
    frame = table.to_pandas(ignore_metadata=True, integer_object_nulls=True, date_as_object=False)
    return frame.loc[:, [not _ROW_NAMES.fullmatch(name) for name in frame.columns]]


def _statistical(function: str, extra: str, file: BinaryIO) -> pd.DataFrame:
    read = getattr(library("pyreadstat", extra), function)
    frame, about = read(file.name, dates_as_pandas_datetime=True)
    for name, labels in about.variable_value_labels.items():
        frame[name] = _labelled(frame[name], labels)
    return frame


def _labelled(codes: pd.Series, labels: dict[Any, str]) -> Any:
    """Labels on only some values, such as the ends of a scale, leave the column as it is."""
    present = sorted(codes.dropna().unique())
    if not all(code in labels for code in present):
        return codes
    uses = Counter(labels[code] for code in present)
    levels = [
        labels[code]
        if uses[labels[code]] == 1
        else f"{labels[code]} ({code if isinstance(code, str) else number_label(code)})"
        for code in present
    ]
    return pd.Categorical.from_codes(pd.Index(present).get_indexer(codes), levels)


_READERS: dict[str, Any] = {
    **dict.fromkeys([".parquet", ".pq"], _parquet),
    **dict.fromkeys([".sav", ".zsav"], partial(_statistical, "read_sav", "spss")),
    ".dta": partial(_statistical, "read_dta", "stata"),
}
