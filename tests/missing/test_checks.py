"""`check` and `select` on imputed fits."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import norm

import credibly as cr


def findings(y, x, z, rng):
    gaps = rng.random(len(y)) < expit((y - y.mean()) / y.std() - 0.5)
    table = {"y": y, "x": np.where(gaps, np.nan, x), "z": z}
    fit = cr.fit("y ~ x + z", table, impute=True, seed=1, draws=250)
    return [each.name for each in cr.check(fit).findings]


@pytest.mark.parametrize("x_of", [lambda z, e: z**2 + e, lambda z, e: np.exp(0.5 * z) * e])
def test_a_tie_among_the_predictors_is_no_misfit(x_of):
    rng = np.random.default_rng(0)
    z, e = rng.normal(size=(2, 1000))
    assert findings(rng.normal((x := x_of(z, e)) + z), x, z, rng) == []


@pytest.mark.parametrize(("column", "name"), [(0, "nonlinearity"), (1, "interaction")])
def test_a_lacking_square_or_product_is_found(column, name):
    rng = np.random.default_rng(0)
    x, z = both = rng.normal(size=(2, 500))
    assert findings(rng.normal(x + z + 0.4 * x * both[column]), x, z, rng)[0] == name


def test_select_scores_a_row_without_the_values_that_its_outcome_drew():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(300, 4)), columns=["x", "z", "noise", "other"])
    table["y"], lacking = rng.normal(table["x"] + 0.5 * table["z"], 0.5), table.index % 2 == 0
    truth = np.where(
        lacking,
        norm.logpdf(table["y"], 0.5 * table["z"], np.hypot(1, 0.5)),
        norm.logpdf(table["y"], table["x"] + 0.5 * table["z"], 0.5),
    )
    table = table.assign(x=table["x"].mask(lacking), noise=table["noise"].mask(table.index % 5 > 0))
    found = cr.select(cr.fit("y ~ .", table, impute=True, seed=1, draws=250))
    assert found.terms == ["x", "z"]
    # With its own drawn x, each of 150 rows would score 0.8 higher.
    assert found.path.loc[2, "elpd"] == pytest.approx(truth.sum(), abs=12)
