"""Default priors give way to a strong effect, and stay where the data set no limit."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy import optimize, special, stats

import credibly as cr

_rng = np.random.default_rng(5)
X = _rng.normal(size=400)
NOISE, UNIFORM = _rng.logistic(size=400), _rng.random(400)
EVENTS = pd.DataFrame({"x": X, "y": 9 * X - 6 + NOISE > 0})


def _ordinal(q, y):
    shares = special.expit(np.r_[-np.inf, q[1:], np.inf][[y, y + 1]] - q[0] * X)
    return np.log(np.maximum(shares[1] - shares[0], 1e-300))


def _binary(link):
    return lambda q, y: stats.bernoulli.logpmf(y, link(q[0] * X + q[1]).clip(1e-14, 1 - 1e-14))


CUTS = np.linspace(-14, 14, 6)
# The outcome, its log-likelihood with the slope first, and the truth as a start.
CASES = {
    "ordinal": ("y ~ x", {}, np.digitize(10 * X + NOISE, CUTS), _ordinal, [10, *CUTS]),
    "bernoulli": ("y ~ x", {}, 1 * EVENTS["y"], _binary(special.expit), [9, -6]),
    "bernoulli probit": (
        "y ~ x",
        {"link": "probit"},
        1 * (special.ndtr(8 * X) > UNIFORM),
        _binary(special.ndtr),
        [8, 0],
    ),
    "hurdle_poisson": (
        "y ~ 1; hu ~ x",
        {},
        ~EVENTS["y"] * (1 + np.arange(400) % 3),
        lambda q, y: _binary(special.expit)(q, 1 * (y == 0)),
        [9, -6],
    ),
    "poisson": (
        "y ~ x",
        {},
        stats.poisson.ppf(UNIFORM, np.exp(6 * X - 12)),
        lambda q, y: stats.poisson.logpmf(y, np.exp(q[0] * X + q[1])),
        [6, -12],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_a_strong_effect_is_near_maximum_likelihood(name):
    formula, options, y, log_lik, start = CASES[name]
    y = np.asarray(y)
    best = optimize.minimize(lambda q: -log_lik(q, y).sum(), start).x[0]
    fit = cr.fit(formula, {"x": X, "y": y}, family=name.split()[0], seed=1, **options)
    found = fit.summary().loc["hu_x" if "hu" in formula else "x"]
    assert found["median"] == pytest.approx(best, abs=0.35 * found["sd"])


def test_widened_priors_are_shown_and_give_the_same_draws(tmp_path):
    fit = cr.fit("y ~ x", EVENTS, family="bernoulli", seed=1)
    assert "widened" in str(fit)
    assert_frame_equal(fit.update(priors=fit.priors).draws(), fit.draws())
    assert fit.update(draws=2).priors == fit.priors
    fit.save(tmp_path / "fit.nc")
    assert str(cr.load(tmp_path / "fit.nc")) == str(fit)


def test_many_columns_that_separate_by_chance_keep_their_defaults():
    data = pd.DataFrame(np.random.default_rng(1).normal(size=(60, 30))).add_prefix("x")
    data["y"] = 2 * data["x0"] + NOISE[:60] > 0
    fit = cr.fit("y ~ .", data, family="bernoulli", seed=1)
    assert fit.priors == fit.update(prior_only=True).priors


@pytest.mark.parametrize("name", ["x", "*"])
def test_a_users_prior_is_never_widened(name):
    fit = cr.fit("y ~ x", EVENTS, family="bernoulli", priors={name: "normal(0, 1)"}, seed=1)
    assert fit.priors["x"] == "normal(0, 1)"


@pytest.mark.parametrize(
    ("family", "x", "y"),
    [
        ("bernoulli", X, X > 0),
        ("bernoulli", X, X + NOISE > 0),
        ("poisson", X > 0, (X < 0) * (1 + np.arange(400) % 5)),
    ],
    ids=["separated", "ordinary", "a level of zeros"],
)
def test_the_defaults_stay_where_the_data_do_not_settle_past_them(family, x, y):
    fit = cr.fit("y ~ x", {"x": x, "y": y}, family=family, seed=1)
    assert fit.priors == fit.update(prior_only=True).priors
