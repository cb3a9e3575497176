"""A row's own outcome must not reach its score through its imputed predictors."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import credibly as cr


def table_of(sigma, rows=300):
    rng = np.random.default_rng(0)
    z = rng.normal(size=rows)
    x = rng.normal(z)
    table = pd.DataFrame(
        {"y": rng.normal(x, sigma), "x": x, "z": z, "noise": rng.normal(size=rows)}
    )
    return table.assign(x=table["x"].mask(table.index % 3 == 0))


@pytest.mark.parametrize("sigma", [1, 0.02])
def test_an_incomplete_row_is_scored_by_its_other_predictors(sigma):
    table = table_of(sigma)
    fit, lacking = cr.fit("y ~ x + z", table, impute=True, seed=1), table["x"].isna().to_numpy()
    # With its own drawn x it would score as a complete row does: 0.35 or 3.9 higher.
    truth = norm.logpdf(table["y"], table["z"], np.hypot(1, sigma))[lacking].mean()
    for result in (cr.loo(fit), cr.kfold(fit, 3)):
        assert result.row_elpd[lacking].mean() == pytest.approx(truth, abs=0.1)
        assert result.row_elpd[~lacking].mean() == pytest.approx(
            norm.logpdf(sigma, 0, sigma), abs=0.15
        )
    errors = np.where(lacking, table["y"] - table["z"], table["y"] - table["x"])
    assert cr.score(fit).loc["rmse", "estimate"] == pytest.approx(
        np.sqrt(np.mean(errors**2)), rel=0.05
    )


def test_a_row_in_a_small_group_is_scored_so_too():
    table, g = table_of(0.3), np.arange(300) // 4
    table = table.assign(g=g, y=table["y"] + np.random.default_rng(1).normal(size=75)[g])
    fit = cr.fit("y ~ x + z + (1 | g)", table, impute=True, seed=1, draws=250)
    found = cr.loo(fit).row_elpd[table["x"].isna()].mean()
    # The variance is x's 1, the noise's 0.09, and about 0.04 for the group's effect.
    assert found == pytest.approx(norm.logpdf(1.06, 0, 1.06), abs=0.2)


def test_imputed_fits_are_compared_on_the_same_rows_and_noise_gains_nothing():
    table = table_of(1)
    table["noise"] = table["noise"].mask(table.index % 5 < 3)
    sides = {"x": "x + z", "noise": "x + z + noise", "neither": "z"}
    fits = {name: cr.fit(f"y ~ {s}", table, impute=True, seed=1) for name, s in sides.items()}
    elpd = cr.compare(fits)["elpd_diff"]
    assert -3 < elpd["noise"] - elpd["x"] < 1.5
    # Knowing x halves the variance in 200 rows.
    assert elpd["x"] - elpd["neither"] == pytest.approx(100 * np.log(2), abs=30)


def test_an_influential_row_is_refitted_beside_a_smooth():
    table = table_of(1, 60)
    table.loc[1, ["z", "y"]] = 6, -6
    fit = cr.fit("y ~ x + s(z)", table, impute=True, seed=1, draws=250)
    found = cr.loo(fit)
    assert found.pointwise.loc[1, "method"] == "refit"
    assert not found.unreliable.any()
    assert found.row_elpd[1] < cr.loo(fit, "psis").row_elpd[1]
