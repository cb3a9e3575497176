"""The mean over two predictors."""

import numpy as np
import pandas as pd
import pytest
from drawn import assert_legible, one, words
from numpy.testing import assert_allclose

import credibly as cr
from credibly.estimates import Estimand
from credibly.views.surfaces import surface_of


@pytest.fixture(scope="module")
def fit():
    """No row has both x and z above a half."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.random((300, 3)), columns=["w", "x", "z"]).query("x < 0.5 or z < 0.5")
    noise = rng.normal(0, 0.3, len(table))
    table = table.assign(y=np.exp(table.eval("w + x - 2 * x * z") + noise), g=table["w"] > 0.5)
    return cr.fit("log(y) ~ w + g + x * z", table, seed=1, draws=100)


@pytest.mark.parametrize("original", [False, True])
def test_the_surface_is_the_average_over_the_other_predictors(fit, original):
    view = surface_of(fit, None, None, Estimand(original=original), None, 0.9, 0.1, None)
    b, x, z = {name: v.to_numpy() for name, v in fit.draws().items()}, view.across[7], view.up[30]
    rest = fit.data[["w", "g"]].to_numpy(float) @ [b["w"], b["g[T.True]"]]
    eta = b["Intercept"] + rest + b["x"] * x + b["z"] * z + b["x:z"] * x * z
    draws = (np.exp(eta + b["sigma"] ** 2 / 2) if original else eta).mean(axis=0)
    found = [view.statistics[name][30, 7] for name in ("lower", "median", "upper", "sd")]
    expected = [*np.quantile(draws, [0.05, 0.5, 0.95]), draws.std(ddof=1)]
    assert_allclose(found, expected, rtol=0.02 if original else 1e-9)


def test_nothing_is_drawn_far_from_the_rows(fit):
    def is_drawn(ax, point):
        return any(path.contains_point(point) for path in one(ax, "surface").get_paths())

    ax = cr.plot.surface(fit, show="sd")
    assert_legible(ax)
    assert [is_drawn(ax, point) for point in [(0.2, 0.8), (0.8, 0.8)]] == [True, False]
    assert "Blank where no row is near" in words(ax)
    assert is_drawn(cr.plot.surface(fit, too_far=1), (0.8, 0.8))


def test_the_columns_are_two_numbers(fit):
    assert cr.plot.surface(fit, "z").get_ylabel() == "x"
    with pytest.raises(cr.ModelError, match="by='g'"):
        cr.plot.surface(fit, "x", "g")
    with pytest.raises(cr.ModelError, match="needs two predictors"):
        cr.plot.surface(fit, at={"x": 0, "w": 0})
