import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import reference, reference_input

from credibly import DataError
from credibly.stats import crps

CASES = {case["name"]: case for case in reference("functions/crps.json")["cases"]}


@pytest.mark.parametrize("name", CASES)
def test_equals_the_reference(name):
    case = CASES[name]
    assert_allclose(crps(reference_input(case), case["observed"]), case["crps"], rtol=0, atol=1e-9)


def test_equals_the_sum_over_pairs_across_blocks():
    rng = np.random.default_rng(0)
    draws, y = rng.standard_t(2, size=(30, 5000)).round(1), rng.normal(size=5000).round(1)
    pairs = np.abs(draws[:, None] - draws).mean(axis=(0, 1))
    assert_allclose(crps(draws, y), np.abs(draws - y).mean(axis=0) - pairs / 2, rtol=1e-12)


def test_large_location_costs_no_digits():
    draws = np.random.default_rng(0).poisson(5, size=4000)
    found = crps(draws + 1e15, 4 + 1e15)
    assert isinstance(found, float)
    assert found == crps(draws, 4)


@pytest.mark.parametrize(
    ("shape", "y", "message"),
    [
        ((3, 100), [1, 2, 3], "Transpose draws"),
        ((100, 3), [1, 2], "2 values.*3 observations"),
        ((100, 3), 1, "1 value.*3 observations"),
        ((100,), [1, 2], "2 values.*1 observation"),
        ((100, 2), [1, None], "y is NaN at observation 1"),
    ],
)
def test_y_must_match_the_draws(shape, y, message):
    with pytest.raises(DataError, match=message):
        crps(np.zeros(shape), y)
