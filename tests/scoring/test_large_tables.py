"""Scores from condensed draws, against those from every draw and against closed forms."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import credibly as cr
from credibly.stats.matching import matched_jointly, matched_singly

ROWS = 1000


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    x, g = rng.normal(size=ROWS), rng.integers(ROWS // 10, size=ROWS)
    y = x + rng.normal(size=ROWS)
    return pd.DataFrame(
        {
            "x": x,
            "g": g,
            "y": y,
            "count": rng.poisson(np.exp(x / 2)),
            "grouped": y + rng.normal(size=ROWS // 10)[g],
        }
    )


def test_matched_draws_have_the_moments_of_all():
    rng, kept = np.random.default_rng(0), np.arange(0, 4000, 16)
    values = rng.normal(size=(4, 3)) @ rng.uniform(-1, 1, size=(3, 4000)) ** 3
    values = np.vstack([values, np.zeros(4000), rng.lognormal(0, 3, 4000)])
    few = matched_jointly(values, kept)
    assert (few[5] > 0).all()
    single = matched_singly(values, kept)
    assert_allclose(single.mean(axis=1), values.mean(axis=1), atol=1e-9)
    assert_allclose(single.std(axis=1), values.std(axis=1))
    assert (single[0].argsort() == values[0, kept].argsort()).all()
    few[5], values[5] = np.log(few[5]), np.log(values[5])
    assert_allclose(few.mean(axis=1), values.mean(axis=1), atol=1e-3)
    assert_allclose(np.cov(few, bias=True), np.cov(values, bias=True), atol=1e-3)


@pytest.mark.parametrize(
    ("formula", "family"),
    [("count ~ x", "poisson"), ("y ~ x + ar()", "gaussian"), ("grouped ~ x + (1 | g)", "gaussian")],
)
def test_scores_agree_with_those_from_every_draw(data, monkeypatch, formula, family):
    fit = cr.fit(formula, data, family=family, seed=1)
    assert fit.predictions().condensed.draws == (1333 if "|" in formula else 250)
    few, result = cr.score(fit), cr.loo(fit)
    monkeypatch.setattr("credibly.predict.model_predictions.LARGE_TABLE", ROWS + 1)
    monkeypatch.setattr("credibly.scoring.cache._RESULTS", {})
    monkeypatch.setattr("credibly.scoring.row_scoring._FEWEST_DRAWS_BESIDE", 4000)
    every, wanted = cr.score(fit), cr.loo(fit)
    assert 0 < abs(result.elpd - wanted.elpd) < result.mcse
    assert_allclose(result.row_elpd, wanted.row_elpd, atol=0.01)
    assert result.p_loo == pytest.approx(wanted.p_loo, rel=0.02)
    # A count's coverage is random, and is drawn anew.
    scores = few.index[: 5 if family == "poisson" else None]
    for column in ("estimate", "in_sample"):
        assert (abs(few[column] - every[column]) < 0.3 * every["se"])[scores].all()


def test_the_crps_of_few_draws_has_no_bias(data):
    data = pd.concat([data] * 8, ignore_index=True)
    exact = cr.fit("y ~ x", data, seed=1)
    drawn = exact.update(priors={"x": "laplace(0, 10)"})
    wanted, found = (cr.score(fit).loc["crps", "estimate"] for fit in (exact, drawn))
    # A row's error from 250 draws is about 0.6 / √250. Their bias would be six standard errors.
    assert abs(found - wanted) < 3 * 0.6 / np.sqrt(250 * len(data))


def test_an_influential_row_is_judged_by_every_draw(data):
    data.loc[7, ["x", "count"]] = 7, 0
    fit = cr.fit("count ~ x", data, family="poisson", seed=1)
    auto, plain = (cr.loo(fit, method).pointwise for method in ("auto", "psis"))
    assert auto["pareto_k"][7] == pytest.approx(plain["pareto_k"][7])
    assert plain["pareto_k"][7] > 0.7
    assert auto.index[auto["method"] != "psis"].tolist() == [7]
    assert_allclose(
        plain["elpd"], cr.stats.psis_loo(fit.log_lik().values.reshape(4, 1000, -1)).row_elpd
    )


@pytest.mark.parametrize(
    ("terms", "is_condensed"), [("(1 | few)", True), ("(1 | many) + (1 | few)", False)]
)
def test_sums_of_effects_stay_as_sharp_as_in_every_draw(data, terms, is_condensed, monkeypatch):
    """The intercept and the effects are each vague, though their sums are not."""
    monkeypatch.setattr("credibly.predict.condensing._CELLS_WITH_GROUPS", 0)
    rng, many = np.random.default_rng(1), np.arange(4 * ROWS) % 48
    data = pd.concat([data] * 4, ignore_index=True).assign(many=many, few=many % 6)
    data["y"] += 20 + rng.normal(0, 5, 6)[many % 6] + ("many" in terms) * rng.normal(0, 3, 48)[many]
    fit = cr.fit(f"y ~ x + {terms}", data, seed=1)
    assert (fit.predictions().condensed is not None) == is_condensed
    assert cr.loo(fit).elpd == pytest.approx(cr.stats.psis_loo(fit.log_lik().values).elpd, abs=0.3)
