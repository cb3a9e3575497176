"""Group effects that are correlated across parameters: (1 | p | g)."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.polynomial.hermite_e import hermegauss
from numpy.testing import assert_allclose
from scipy import special, stats

import credibly as cr
from credibly.engines.sampler.problem import Problem

rng = np.random.default_rng(0)
G = np.arange(360) // 12
X = rng.normal(size=360)
U = rng.multivariate_normal([0, 0], [[0.6, -0.7], [-0.7, 1.2]], 30)[G]
IS_ZERO = rng.logistic(size=360) < U[:, 1] - 0.5
DATA = pd.DataFrame({"g": G, "x": X, "y": rng.gamma(5, np.exp(0.3 * X + U[:, 0]) / 5) * ~IS_ZERO})
DATA["z"] = rng.normal(100 * U[:, 0], 50 * np.exp(0.5 * U[:, 1]))
NAMES = ["sd(g:Intercept)", "sd(g:hu_Intercept)", "cor(g:Intercept,hu_Intercept)"]


@cache
def hurdle():
    formula = "y ~ x + (1 | p | g); hu ~ (1 | p | g)"
    return cr.fit(formula, DATA, family="hurdle_gamma", draws=500, seed=1)


def new_groups(draws, names):
    """Gauss-Hermite nodes of a new group's two effects in each draw, and their weights."""
    nodes, weights = hermegauss(40)
    a, b = (each.reshape(-1, 1) for each in np.meshgrid(nodes, nodes))
    first, second, cor = draws[names].to_numpy().T
    effects = first * a, second * (cor * a + np.sqrt(1 - cor**2) * b)
    return *effects, np.outer(weights, weights).ravel() / (2 * np.pi)


def test_the_correlation_is_found():
    assert hurdle().summary().loc[NAMES[2], "upper"] < -0.3
    effects = hurdle().group_effects()["mean"].unstack()
    assert list(effects.columns) == ["Intercept", "hu_Intercept"]
    text = " ".join(str(cr.describe(hurdle())).split())
    assert "The intercept for hu varied by g" in text
    assert "correlated with the other deviations labelled p" in text


def test_the_mean_over_new_groups_has_their_correlation():
    draws, row = hurdle().draws(), pd.DataFrame({"x": [0.5]})
    u, v, weights = new_groups(draws, NAMES)
    amount = np.exp((draws["Intercept"] + 0.5 * draws["x"]).to_numpy() + u)
    expected = weights @ (amount * special.expit(-draws["hu_Intercept"].to_numpy() - v))
    assert_allclose(hurdle().expected(row, groups="new").values[:, 0], expected, rtol=1e-4)
    assert_allclose(cr.means(hurdle(), {"x": [0.5]}).values[0], expected, rtol=1e-4)
    predicted = hurdle().predict(pd.concat([row] * 50), groups="new").values
    errors = predicted.mean(axis=1) - expected
    assert abs(errors.mean()) < 4 * errors.std() / np.sqrt(len(errors))


def test_categories_can_share_their_effects():
    data = DATA.assign(y=np.where(IS_ZERO, "a", np.where(DATA["y"] > 1, "b", "c")))[:180]
    fit = cr.fit("y ~ (1 | p | g)", data, family="categorical", draws=50, seed=1)
    names = ["sd(g:b_Intercept)", "sd(g:c_Intercept)", "cor(g:b_Intercept,c_Intercept)"]
    u, v, weights = new_groups(draws := fit.draws(), names)
    etas = [0 * u, draws["b_Intercept"].to_numpy() + u, draws["c_Intercept"].to_numpy() + v]
    expected = weights @ special.softmax(etas, axis=0)
    assert_allclose(np.reshape(cr.means(fit).values, (3, -1)), expected, atol=2e-3)


@pytest.mark.parametrize("rows", [60, 360])
def test_the_density_is_that_of_correlated_effects(rows):
    """Few levels are whitened together, and many level by level."""
    data = DATA[:rows]
    formula = "z ~ (x | p | g); sigma ~ (1 | p | g)"
    problem = Problem(cr.fit(formula, data, prior_only=True, draws=1, seed=1).model)
    points = np.tile(np.r_[problem.guesses[0], np.zeros(problem.field.size)], (3, 1))
    points[:, : len(problem.scalars)] += rng.normal(0, 0.3, len(problem.scalars))
    points[:, len(problem.scalars) :] = rng.normal(0, 0.3, (3, problem.field.size))
    log_ps, gradients = problem.evaluate(points)
    step = 1e-6 * rng.normal(size=points.shape)
    change = (problem.evaluate(points + step)[0] - problem.evaluate(points - step)[0]) / 2
    assert_allclose((gradients * step).sum(axis=1), change, rtol=1e-4)

    # With the scalars fixed, the Jacobian is a constant.
    posterior, model = problem.posterior(points.T.copy(), rng), problem.model
    (block,) = model.latent
    own, x, g = posterior.blocks[block.key], data["x"] - data["x"].mean(), data["g"]
    mu, sigma = (posterior.blocks[key].values[0] for key in ("mu", "sigma"))
    expected = stats.norm(*model.priors["Intercept"].arguments).logpdf(mu)
    expected += stats.norm(*model.priors["sigma_Intercept"].arguments).logpdf(sigma)
    for d in range(3):
        u, root = own.effects[..., d], own.root[..., d]
        law = stats.norm(mu[d] + u[g, 0] + x * u[g, 1], np.exp(sigma[d] + u[g, 2]))
        expected[d] += law.logpdf(data["z"]).sum()
        expected[d] += stats.multivariate_normal(cov=root @ root.T).logpdf(u).sum()
    assert_allclose(np.diff(log_ps), np.diff(expected), rtol=1e-6)


def test_each_sd_has_the_default_prior_of_its_own_parameter():
    tied, apart = (
        cr.fit(f"z ~ {term}; sigma ~ {term}", DATA, prior_only=True, draws=1).priors
        for term in ("(1 | p | g)", "(1 | g)")
    )
    assert tied == apart | {"cor(g:Intercept,sigma_Intercept)": "lkj(1)"}


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("z ~ (1 | p | g); sigma ~ (1 | p | h)", "only effects of the same groups"),
        ("z ~ (1 + x | p || g)", "between single bars"),
    ],
)
def test_a_label_that_cannot_be_met_is_refused(formula, message):
    with pytest.raises(cr.FormulaError, match=message):
        cr.fit(formula, DATA.assign(h=G % 7))
