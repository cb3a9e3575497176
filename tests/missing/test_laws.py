"""The laws that draw: a column's given the other predictors, and a quantile's noise."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import approx_fprime
from scipy.special import expit

import credibly as cr
from credibly.missing import noise, outcome
from credibly.missing.chains import last_of
from credibly.missing.covariates import Covariates


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def drawn_and_true(formula, table, rng):
    """Return one imputation of a random 40% of x, the values that it stands for, and the fit."""
    gaps = rng.random(len(table)) < 0.4
    fit = cr.fit(formula, table.assign(x=table["x"].mask(gaps)), impute=True, seed=1, draws=250)
    return fit.imputed()[0]["x"][gaps], table["x"][gaps], fit


@pytest.mark.parametrize(
    ("term", "z_of", "x_of"),
    [
        ("log(z)", lambda t: np.exp(3 * t), lambda t: t),
        ("I(1 / z)", lambda t: 1 / t, lambda t: t),
        ("z", lambda t: t, lambda t: t**2),
    ],
)
def test_a_column_follows_a_function_of_another(term, z_of, x_of, rng):
    t = rng.normal(size=300)
    table = pd.DataFrame({"y": rng.normal(t), "x": rng.normal(x_of(t), 0.1), "z": z_of(t)})
    drawn, true, _ = drawn_and_true(f"y ~ x + {term}", table, rng)
    # Both have noise of 0.1.
    assert (drawn - true).std() == pytest.approx(0.1 * np.sqrt(2), rel=0.3)


def test_a_column_follows_another_closely_despite_heavy_tails_and_its_gaps(rng):
    z = rng.normal(size=400)
    x = z + 0.05 * rng.standard_t(3, 400)
    table = pd.DataFrame({"y": rng.normal(z), "x": x, "z": np.r_[np.nan, z[1:]]})
    drawn, true, _ = drawn_and_true("y ~ x + z", table, rng)
    assert (drawn - true)[1:].std() < 2 * (x - z).std()


def test_a_quantile_is_imputed_under_unequal_and_skewed_noise(rng):
    x = rng.normal(size=1200)
    y = 1 + x + np.exp(0.3 * x) * (rng.exponential(size=1200) + np.log(0.25))
    table = pd.DataFrame({"y": y, "x": np.where(rng.random(1200) < expit(y - 1), np.nan, x)})
    complete = cr.fit("y ~ x", table, family="quantile(0.75)", seed=1, draws=250)
    fit = complete.update(impute=True)
    assert fit.trouble is None
    errors = [(each.summary()["mean"] - 1) / each.summary()["sd"] for each in (complete, fit)]
    assert errors[0]["Intercept"] < -5
    assert errors[1][["Intercept", "x"]].abs().max() < 3


def test_the_slopes_of_the_noises_density(rng):
    x, residuals, point = rng.normal(size=(5, 2)), rng.normal(size=5), rng.normal(0, 0.4, 9)
    shift, scale, *shapes = noise._densities(point, residuals, x)[2]
    expected = approx_fprime(point, lambda at: noise._densities(at, residuals, x)[0])
    found = np.vstack([shift, shift * x.T, scale * x.T, *shapes]).T
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_shared_effects_undo_a_groups_value_in_each_of_their_predictors(rng):
    g, w = np.arange(120) // 6, rng.normal(size=20).repeat(6)
    table = pd.DataFrame({"y": rng.normal(w), "w": np.where(g < 5, np.nan, w), "g": g})
    formula = "y ~ w + (1 | p | g); sigma ~ w + (1 | p | g)"
    fit = cr.fit(formula, table, impute=True, prior_only=True, seed=1, draws=2)
    model, own, draw = fit.model, fit.imputations, last_of(fit.posterior)
    (column,) = Covariates(own.design, own.frame, own.gaps, own.weights, 0).incomplete
    (batch,) = outcome.batches_of(column, own.design, own.frame, own.weights > 0, None)
    ((block, predictors),) = outcome.effects_of_units(model, column, model.rows).items()
    rows = model.converted(batch.replay(2).at({"w": np.repeat([0.0, 1.0], 30)}))
    before = [each.linear(rows, draw, 0)[:30] for each in predictors]
    effects = outcome.compensated(block, predictors, draw, batch, rows)[1]
    draw.blocks[block.key].effects[:5, :, 0] = effects[1]
    assert len(predictors) == 2
    np.testing.assert_allclose([each.linear(rows, draw, 0)[30:] for each in predictors], before)
