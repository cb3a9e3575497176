"""The distinct rows of a table, and a code for each."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from credibly.arrays import Floats, Ints


def joint_codes(columns: Iterable[Floats | Ints], rows: int, sort: bool = False) -> Ints:
    """Return a code for each combination of values, in order of appearance unless they `sort`."""
    codes = np.zeros(rows, np.intp)
    for column in columns:
        own, distinct = pd.factorize(column, sort=sort, use_na_sentinel=False)
        codes, distinct = pd.factorize(codes * len(distinct) + own, sort=sort)
        if len(distinct) == rows:
            break
    return codes


def distinct_rows(table: Floats) -> tuple[Floats, Ints]:
    """Return a table's distinct rows, which may hold NaN, and each row's place among them."""
    codes = np.zeros(len(table), np.intp)
    for column in table.T:
        own, distinct = pd.factorize(column, use_na_sentinel=False)
        codes = pd.factorize(codes * len(distinct) + own, sort=True)[0]
    return table[np.unique(codes, return_index=True)[1]], codes
