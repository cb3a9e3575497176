import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import reference, reference_input

from credibly import CrediblyError
from credibly.stats import interval
from credibly.stats.intervals import as_widths, sorted_quantile

CASES = {case["name"]: case for case in reference("functions/intervals.json")["cases"]}


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize(("kind", "key"), [("quantile", "qi"), ("shortest", "shortest")])
def test_equals_r(name, kind, key):
    draws, expected = reference_input(CASES[name])[:, 0], CASES[name]["intervals"]
    found = interval(draws, [each["width"] for each in expected], kind)
    assert_allclose(found, [each[key] for each in expected], rtol=0, atol=1e-12)
    assert_allclose(sorted_quantile(np.sort(draws)[None], 0.5), CASES[name]["median"], atol=1e-12)


@pytest.mark.parametrize("n", [1, 2, 7, 100])
def test_every_percentage_equals_a_direct_search(n):
    draws = np.random.default_rng(n).gamma(2, size=n)
    ordered = sorted(draws)
    for percent in range(1, 100):
        windows = zip(ordered, ordered[percent * n // 100 :], strict=False)
        shortest = min(windows, key=lambda ends: ends[1] - ends[0])
        assert_array_equal(interval(draws, percent / 100, "shortest"), shortest)
        quantiles = np.percentile(draws, [50 - percent / 2, 50 + percent / 2])
        assert_allclose(interval(draws, percent / 100), quantiles, rtol=1e-12)


def test_shapes_across_blocks():
    draws = np.random.default_rng(0).normal(size=(1000, 3, 50))
    quartiles = np.quantile(draws, [0.25, 0.75], axis=0)
    assert_allclose(interval(draws, 0.5), quartiles, rtol=1e-12)
    assert_allclose(interval(draws, (0.9, 0.5))[1], quartiles, rtol=1e-12)
    assert interval(draws, [0.5]).shape == (1, 2, 3, 50)
    assert_array_equal(
        interval(draws, kind="shortest")[:, 2, 49], interval(draws[:, 2, 49], kind="shortest")
    )


def test_shortest_spans_both_modes():
    assert interval([0] * 48 + [5] * 4 + [10] * 48, 0.9, "shortest").tolist() == [0, 10]


def test_shortest_respects_a_boundary():
    draws = -np.log1p(-(np.arange(4000) + 0.5) / 4000)
    lower, upper = interval(draws, 0.9, "shortest")
    assert 0 <= lower < 0.001
    assert upper == pytest.approx(np.log(10), abs=0.005)


def test_shortest_has_whole_ends_for_counts():
    draws = np.random.default_rng(0).poisson(30, size=(37, 20))
    assert_array_equal(interval(draws, 0.9, "shortest") % 1, 0)


@pytest.mark.parametrize("kind", ["quantile", "shortest"])
def test_constant_draws(kind):
    assert interval([3] * 50, kind=kind).tolist() == [3, 3]


def test_quantile_among_infinite_draws():
    assert sorted_quantile(np.array([[0, np.inf, np.inf]]), 0.75).tolist() == [np.inf]


@pytest.mark.parametrize("width", [0.5, np.float32(0.5), np.array(0.5), [0.5], np.array([0.5])])
def test_forms_of_one_width(width):
    assert as_widths(width) == (0.5,)


@pytest.mark.parametrize(
    ("width", "message"),
    [
        (95, "write 0.95"),
        ([0.5, 89], "write 0.89"),
        (0, "above 0"),
        (1, "below 1"),
        (np.nan, "not nan"),
        ("0.9", "not '0.9'"),
        (None, "not None"),
        ([], "empty"),
    ],
)
def test_bad_width(width, message):
    with pytest.raises(CrediblyError, match=message):
        interval([1, 2, 3], width)


def test_unknown_kind_lists_the_choices():
    with pytest.raises(CrediblyError, match=r"kind='hdi'.*'quantile' and 'shortest'"):
        interval([1, 2, 3], kind="hdi")
