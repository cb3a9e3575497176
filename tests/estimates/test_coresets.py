"""Averages from a calibrated sample of the rows, beside the direct sums over them all."""

import numpy as np
import pandas as pd
import pytest

import credibly as cr
from credibly.estimates import coresets

ROWS, DRAWS = 3000, 2000


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(1)
    x, z, arm = rng.normal(size=ROWS), rng.lognormal(size=ROWS), rng.choice(list("abc"), ROWS)
    eta = 0.8 * x - 0.2 * z + 0.5 * (arm == "b") * x
    return pd.DataFrame(
        {
            "x": x,
            "z": z,
            "arm": arm,
            "site": rng.choice(["north", "south", "tiny"], ROWS, p=[0.55, 0.44, 0.01]),
            "y": 1 * (rng.logistic(size=ROWS) < eta),
            "rating": np.digitize(eta + rng.logistic(size=ROWS), [-1, 1]),
        }
    )


def fitted(formula, table, family):
    return cr.fit(formula, table, family=family, seed=1, draws=DRAWS // 4)


@pytest.fixture(scope="module")
def logit(table):
    return fitted("y ~ x * arm + z", table, "bernoulli")


def both_ways(monkeypatch, ask):
    """Return the draws by direct sums and by coresets, and the size of each coreset."""
    direct, sizes, search = ask().values, [], coresets._coreset

    def watched(*arguments):
        found = search(*arguments)
        sizes.append(found and len(found))
        return found

    monkeypatch.setattr(coresets, "_FEWEST_CELLS", 0)
    monkeypatch.setattr(coresets, "_coreset", watched)
    return direct, ask().values, sizes


def assert_far_within_monte_carlo_error(found, direct):
    errors = (found - direct) / direct.std(axis=1, keepdims=True)
    assert np.sqrt((errors**2).mean(axis=1)).max() < 1 / np.sqrt(DRAWS)
    assert np.abs(errors.mean(axis=1)).max() < 0.2 / np.sqrt(DRAWS)


@pytest.mark.parametrize(
    "ask",
    [
        cr.effects,
        lambda fit: cr.effects(fit, scale="odds_ratio"),
        lambda fit: cr.effects(fit, {"x": (0.5, 0.500001)}),
        lambda fit: cr.effects(fit, "x", by="site"),
        lambda fit: cr.means(fit, "arm"),
    ],
)
def test_a_coreset_gives_the_direct_sums(monkeypatch, logit, ask):
    direct, found, sizes = both_ways(monkeypatch, lambda: ask(logit))
    assert any(sizes)
    assert_far_within_monte_carlo_error(found, direct)


def test_one_set_of_weights_serves_every_category(monkeypatch, table):
    fit = fitted("rating ~ x + z", table, "ordinal")
    direct, found, sizes = both_ways(monkeypatch, lambda: cr.effects(fit, "x"))
    assert any(sizes)
    assert_far_within_monte_carlo_error(found, direct)
    np.testing.assert_allclose(found.sum(axis=0), 0, atol=1e-9)


def test_a_probability_near_zero_stays_above_it(monkeypatch, table):
    rare = table.assign(y=table.y * (table.site != "tiny"))
    fit = fitted("y ~ x + z + site", rare, "bernoulli")
    direct, found, _ = both_ways(monkeypatch, lambda: cr.means(fit, "site"))
    assert direct.min() < 1e-3
    np.testing.assert_allclose(found, direct, rtol=0.1)


def test_a_sample_that_fails_its_test_is_not_used(monkeypatch, logit):
    monkeypatch.setattr(coresets, "_TOLERANCE", 1e-12)
    direct, found, sizes = both_ways(monkeypatch, lambda: cr.effects(logit, "arm"))
    assert sizes == [None]
    np.testing.assert_allclose(found, direct, rtol=1e-12)


def test_a_slope_that_one_row_lacks_is_not_given(monkeypatch, table):
    fit = fitted("y ~ x + sqrt(z)", table.assign(z=table.z * (table.index > 0)), "bernoulli")
    contrasts = [row.contrast for row in cr.effects(fit).rows]
    monkeypatch.setattr(coresets, "_FEWEST_CELLS", 0)
    assert [row.contrast for row in cr.effects(fit).rows] == contrasts == ["slope", "+1"]
