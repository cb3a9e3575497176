import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import reference

from credibly import DataError
from credibly.stats import stacking_weights

REFERENCE = reference("functions/psis_loo.json")
ELPD = {case["name"]: case["loo"]["pointwise"]["elpd_loo"] for case in REFERENCE["cases"]}


def columns(*names):
    return np.column_stack([ELPD[name] for name in names])


def assert_optimal(elpd, shares):
    """By concavity, the largest slope bounds what any other shares could gain per row."""
    density = np.exp(elpd - elpd.max(axis=1, keepdims=True))
    assert shares.min() >= 0
    assert shares.sum() == pytest.approx(1, abs=1e-12)
    assert (density / (density @ shares)[:, None]).mean(axis=0).max() - 1 < 1e-9


@pytest.mark.parametrize("case", REFERENCE["comparisons"])
def test_equals_r(case):
    elpd = columns(*case["models"])
    shares = stacking_weights(elpd)
    found = dict(zip(case["models"], shares, strict=True))
    assert found == pytest.approx(case["stacking_weights"], abs=2e-3)
    assert found == pytest.approx(case["stacking_weights_converged"], abs=1e-6)
    objective = np.log(np.exp(elpd) @ shares).sum()
    assert objective == pytest.approx(case["stacking_objective_converged"], abs=1e-8)


@pytest.mark.parametrize("spread", [1e-8, 1e-4, 0.1, 1, 30, 1e4])
@pytest.mark.parametrize("rows", [1, 3, 40, 1000])
def test_reaches_the_optimum(spread, rows):
    rng = np.random.default_rng(rows)
    for models in [2, 3, 5, 8, 20]:
        elpd = spread * (rng.standard_t(3, size=(rows, models)) + 0.3 * rng.normal(size=models))
        assert_optimal(elpd, stacking_weights(elpd))


def test_model_that_is_a_mixture_of_others():
    elpd = columns("model_z", "model_xz")
    elpd = np.column_stack([elpd, np.log(np.exp(elpd).mean(axis=1))])
    assert_optimal(elpd, stacking_weights(elpd))


@pytest.mark.parametrize("rounding", [0, 1e-13])
def test_identical_models_split_equally(rounding):
    a, b = stacking_weights(columns("regular", "model_z"))
    elpd = columns("model_z", "regular", "model_z") + np.array([0, 0, rounding])
    assert_allclose(stacking_weights(elpd), [b / 2, a, b / 2], rtol=1e-9)
    assert stacking_weights(columns("regular", "regular")).tolist() == [0.5, 0.5]


def test_one_model_or_one_far_ahead_takes_everything():
    assert stacking_weights(columns("regular")).tolist() == [1]
    elpd = columns("regular", "model_z", "model_xz") - [1e6, 1e3, 1e300]
    assert stacking_weights(elpd).tolist() == [0, 1, 0]


def test_one_row_in_a_million_earns_its_share():
    elpd = np.tile([0.0, -1e4], (1_000_000, 1))
    elpd[0] = [-1e4, 0]
    assert_allclose(stacking_weights(elpd), [1 - 1e-6, 1e-6], rtol=1e-6)


def test_weights_equal_repeated_rows():
    elpd = columns("regular", "model_z", "model_xz")
    counts = np.random.default_rng(0).integers(0, 5, size=len(elpd))
    expanded = stacking_weights(np.repeat(elpd, counts, axis=0))
    assert_allclose(stacking_weights(elpd, counts), expanded, atol=1e-10)


@pytest.mark.parametrize(
    ("weights", "message"), [([1], "1 value.*2 rows"), ([1, -1], "negative"), ([0, 0], "above 0")]
)
def test_bad_weights(weights, message):
    with pytest.raises(DataError, match=message):
        stacking_weights(np.eye(2), weights)
