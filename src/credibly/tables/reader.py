"""A delimited text file as a table."""

import os
from collections.abc import Collection

import pandas as pd


def read_table(
    path: str | os.PathLike[str],
    columns: Collection[str] | None = None,
    *,
    labels: Collection[str] = (),
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    with open(path, encoding=encoding) as file:
        return pd.read_csv(file, sep=sep or ",", decimal=decimal or ".")
