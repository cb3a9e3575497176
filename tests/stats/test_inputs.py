import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from credibly import DataError, stats

CALLS = {
    "psis_loo": lambda x: stats.psis_loo(x).row_elpd,
    "waic": lambda x: stats.waic(x).row_elpd,
    "crps": lambda x: stats.crps(x, np.zeros(8)),
    "interval": stats.interval,
    "rhat": stats.rhat,
    "ess_bulk": stats.ess_bulk,
    "ess_tail": stats.ess_tail,
    "ess_mean": stats.ess_mean,
    "mcse_mean": stats.mcse_mean,
    "stacking_weights": stats.stacking_weights,
}
each_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)


@pytest.fixture
def values():
    return np.random.default_rng(0).integers(-100, 100, size=(40, 8)).astype(float)


@each_call
def test_any_array_like_serves_and_is_not_written_to(call, values):
    expected = call(values.copy())
    by_column = np.asfortranarray(values)
    values.flags.writeable = by_column.flags.writeable = False
    frame = pd.DataFrame(values)
    small = [values.astype(np.int8), values.astype(np.float32)]
    for form in [values, by_column, values.tolist(), frame, frame.astype("Int64"), *small]:
        assert_allclose(call(form), expected, rtol=1e-12, equal_nan=False)


@each_call
def test_missing_value_is_located(call, values):
    frame = pd.DataFrame(values, columns=list("abcdefgh")).astype("Float64")
    frame.loc[5, "c"] = pd.NA
    with pytest.raises(DataError, match=r"NaN at \w+ 5, \w+ 2 in column 'c'"):
        call(frame)
    with pytest.raises(DataError, match=r"NaN at \w+ 5, \w+ 2"):
        call(np.ma.masked_array(values, frame.isna()))


@each_call
@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ([[1, 2], [3]], "same length"),
        ([["a", "b"]], "real numbers"),
        (pd.DataFrame({"a": [1.0], "b": ["x"]}), "real numbers"),
        ([[1j]], "real numbers"),
        (np.zeros((0, 8)), "has no"),
        (1.5, r"shape \(\)\. Reshape it to"),
        ([[1] * 7 + [-np.inf]], "is -inf at"),
    ],
)
def test_unusable_input(call, bad, message):
    with pytest.raises(DataError, match=message):
        call(bad)


def test_wrong_shape_lists_the_right_ones():
    with pytest.raises(DataError, match="draws x observations, or chains x draws x observations"):
        stats.psis_loo(np.zeros(100))


def test_scipy_is_not_imported_for_a_summary():
    code = "import sys, credibly.stats as s; s.rhat(range(9)); sys.exit('scipy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
