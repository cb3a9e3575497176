import datetime as dt
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from credibly.errors import DataError
from credibly.tables import as_table, get_column


def arrow_frame(values):
    pa = pytest.importorskip("pyarrow")
    return pd.DataFrame({"x": pd.arrays.ArrowExtensionArray(pa.array(values))}, copy=False)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda values: {"x": values},
        lambda values: pd.DataFrame({"x": values}, copy=False),
        lambda values: pl.DataFrame({"x": values}),
        arrow_frame,
    ],
)
def test_later_changes_do_not_reach_the_snapshot(wrap):
    values = np.array([1.0, 2.0])
    table = as_table(wrap(values))
    values[0] = 9
    assert_array_equal(get_column(table, "x").values, [1, 2])


def test_index_is_kept_and_names_become_text():
    labels = np.array([7, 3])
    frame = pd.DataFrame({0: [1, 2], "z": [[], {}]}, index=pd.Index(labels, copy=False))
    table = as_table(frame)
    labels[0] = 0
    assert table.index.tolist() == [7, 3]
    assert table.columns.tolist() == ["0", "z"]
    assert frame.columns.tolist() == [0, "z"]


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize(
    ("values", "dtype", "kind", "expected", "levels"),
    [
        (["high", None, "low"], pl.Enum(["low", "high"]), "label", [1, np.nan, 0], ("low", "high")),
        (["B", None, "a"], pl.Categorical, "label", [1, np.nan, 0], ("a", "B")),
        (["B", None, "a"], pl.String, "label", [1, np.nan, 0], ("a", "B")),
        ([3, None], pl.Int8, "number", [3, np.nan], ()),
        ([3, None], pl.Int128, "number", [3, np.nan], ()),
        ([True, None], pl.Boolean, "boolean", [1, np.nan], ()),
        ([Decimal("1.5"), None], pl.Decimal(4, 1), "number", [1.5, np.nan], ()),
        ([dt.date(1970, 1, 3), None], pl.Date, "date", [2, np.nan], ()),
        ([dt.timedelta(hours=12)], pl.Duration, "number", [0.5], ()),
    ],
)
def test_polars(values, dtype, kind, expected, levels, lazy):
    frame = pl.DataFrame({"x": pl.Series(values, dtype=dtype), "unused": [[1]] * len(values)})
    column = get_column(as_table(frame.lazy() if lazy else frame), "x")
    assert (column.kind, column.levels) == (kind, levels)
    assert_array_equal(column.values, expected)


def test_polars_needs_no_pyarrow():
    script = """
import sys
sys.modules["pyarrow"] = None
from credibly.tables import as_table, get_column
assert "polars" not in sys.modules
import polars as pl
table = as_table(pl.DataFrame({"g": ["b", "a"], "n": [1, None]}))
print(get_column(table, "g").levels, get_column(table, "n").values.tolist())
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout == "('a', 'b') [1.0, nan]\n", result.stderr


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (np.ones((2, 2)), "not ndarray"),
        (None, "not NoneType"),
        ({"x": [1, 2], "y": [1]}, "'x' has 2, 'y' has 1"),
        ({"x": np.ones((2, 2))}, "flat list"),
        (pd.DataFrame({("a", "b"): [1]}), "several levels"),
    ],
)
def test_refusals(data, message):
    with pytest.raises(DataError, match=message):
        as_table(data)


def test_a_large_frame_is_copied_whole():
    values = np.arange(300_000.0)
    frame = pd.DataFrame({"a": values, "b": "text"}, index=np.arange(300_000) // 2, copy=False)
    frame.columns = ["twin", "twin"]
    table = as_table(frame)
    pd.testing.assert_frame_equal(table, frame)
    assert not np.shares_memory(table.iloc[:, 0].to_numpy(), values)
