"""A term that is defined in one file outside the package does all that the package's own do."""

import numpy as np
import pandas as pd
import pytest
import random_walk  # noqa: F401
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import credibly as cr

TIMES = 12
rng = np.random.default_rng(0)
# Time 5 has no row.
T = np.setdiff1d(np.arange(TIMES), [5]).repeat(4)
X = rng.normal(size=len(T))
X -= X.mean()
Y = 1 + 0.5 * X + np.cumsum(rng.normal(0, 0.7, TIMES))[T] + rng.normal(0, 0.6, len(T))
DATA = pd.DataFrame({"t": T, "x": X, "y": Y})
PRIORS = dict.fromkeys(["Intercept", "x"], "normal(0, 3)")
PRIORS |= dict.fromkeys(["sigma", "sd(rw(t))"], "lognormal(0, 1)")


def walk_covariance(times, fitted):
    """Of a walk with steps of sd 1 at some times, once its mean over the fitted times is 0."""
    every = np.arange(min(*times, 0), max(*times, fitted - 1) + 1)
    steps = np.tril(np.ones((len(every), len(every))))
    centred = steps - steps[(every >= 0) & (every < fitted)].mean(axis=0)
    own = centred[np.asarray(times) - every[0]]
    return own @ own.T


class Exact:
    """The posterior on a grid of the two sds, given which everything else is normal."""

    def __init__(self):
        grid = np.linspace(-2, 1.5, 50)
        self.sd, self.sigma = (np.exp(each).ravel() for each in np.meshgrid(grid, grid))
        noise = self.sigma[:, None, None] ** 2 * np.eye(len(Y))
        self.precision = np.linalg.inv(self.prior_covariance(T, X) + noise)
        self.pull = self.precision @ Y
        logs = np.linalg.slogdet(self.precision)[1] - self.pull @ Y
        self.shares = special.softmax((logs - np.log(self.sd) ** 2 - np.log(self.sigma) ** 2) / 2)

    def prior_covariance(self, t, x):
        return 9 + 9 * np.outer(x, x) + self.sd[:, None, None] ** 2 * walk_covariance(t, TIMES)

    def moments(self, t, x):
        """The posterior mean and covariance of the line at some rows."""
        joint, n = self.prior_covariance(np.r_[T, t], np.r_[X, x]), len(Y)
        cross = joint[:, n:, :n]
        means = np.einsum("gij,gj->gi", cross, self.pull)
        within = joint[:, n:, n:] - cross @ self.precision @ cross.swapaxes(1, 2)
        between = np.cov(means.T, aweights=self.shares, ddof=0)
        return self.shares @ means, np.tensordot(self.shares, within, 1) + between

    def left_out(self):
        """Each row's log density given the others."""
        own = np.einsum("gii->gi", self.precision)
        return -np.log(self.shares @ (1 / stats.norm.pdf(self.pull / own, 0, own**-0.5)))


@pytest.fixture(scope="module")
def exact():
    return Exact()


@pytest.fixture(scope="module")
def fit():
    return cr.fit("y ~ x + rw(t)", DATA, priors=PRIORS, seed=1)


def assert_mean(draws, wanted):
    draws = np.asarray(draws).reshape(4, -1)
    assert abs(draws.mean() - wanted) < 4 * cr.stats.mcse_mean(draws)


def test_its_sds_have_their_exact_posterior(fit, exact):
    assert fit.trouble is None
    for name, values in {"sd(rw(t))": exact.sd, "sigma": exact.sigma}.items():
        assert_mean(fit.draws()[name], exact.shares @ values)
        assert_mean(fit.draws()[name] ** 2, exact.shares @ values**2)


def test_fitted_missing_earlier_and_later_times_have_their_joint_law(fit, exact):
    new = pd.DataFrame({"t": [-2, 3, 5, 12, 15], "x": [0, 1, 0, -1, 0]})
    (means, covariance), draws = exact.moments(new.t, new.x), fit.expected(new)
    errors = draws.values - means
    for i, j in zip(*np.tril_indices(len(new)), strict=True):
        assert_mean(errors[:, i], 0)
        assert_mean(errors[:, i] * errors[:, j], covariance[i, j])
    assert draws.notes[0].startswith("3 rows of 5 are at a new level of rw(t)")
    assert_allclose(fit.expected(new[4:]).values, draws.values[:, 4:])


def test_the_effect_of_time_is_a_difference_of_its_levels(fit, exact):
    means, _ = exact.moments([2, 13], [0, 0])
    assert_mean(cr.effects(fit, {"t": (2, 13)}).values[0], means[1] - means[0])
    assert cr.effects(fit).summary().set_index("term").contrast.to_dict()["t"] != "slope"


def test_leave_one_out_is_the_exact_one(fit, exact):
    loo = cr.loo(fit)
    assert abs(loo.elpd - exact.left_out().sum()) < 4 * loo.draws_error


def test_check_finds_the_trend_that_it_mends(fit):
    assert cr.check(cr.fit("y ~ x + t", DATA, seed=1), order="t").findings
    assert not cr.check(fit).findings


def test_its_prior_is_a_walk(fit):
    prior = fit.update(prior_only=True)
    steps = np.diff(prior.expected({"t": np.arange(TIMES + 1), "x": 0}).values, axis=1)
    steps /= prior.draws()[["sd(rw(t))"]].to_numpy()
    assert_allclose(np.cov(steps.T), np.eye(TIMES), atol=5 * np.sqrt(2 / len(steps)))


def test_least_squares_refuses_it():
    with pytest.raises(cr.FormulaError, match=r"Least squares cannot learn .* rw\(t\)"):
        cr.ols("y ~ rw(t)", DATA)


def test_in_sigma_it_agrees_with_importance_sampling_from_the_prior(tmp_path):
    rng = np.random.default_rng(1)
    t = np.arange(4).repeat(5)
    y = rng.normal(0, np.exp([-0.5, 0, 0.8, 0.5])[t])
    priors = dict.fromkeys(["Intercept", "sigma_Intercept"], "normal(0, 0.5)")
    priors["sd(sigma_rw(t))"] = "exponential(2)"
    fit = cr.fit("y ~ 1; sigma ~ rw(t)", {"t": t, "y": y}, priors=priors, seed=1)

    mean, level = rng.normal(0, 0.5, (2, 200_000, 1))
    sd = rng.exponential(0.5, mean.shape)
    walk = np.cumsum(sd * rng.normal(size=(len(sd), 5)), axis=1)
    log_sigma = level + walk - walk[:, :4].mean(axis=1, keepdims=True)
    weights = special.softmax(stats.norm.logpdf(y, mean, np.exp(log_sigma[:, t])).sum(axis=1))
    assert 1 / (weights**2).sum() > 2000

    # The last time is new. The density of y = 0 shows sigma there, and is capped to tame its tail.
    new = {"t": np.arange(5), "y": 0.0}
    wanted = np.hstack([sd, np.exp(stats.norm.logpdf(0, mean, np.exp(log_sigma)).clip(max=0))])
    found = np.c_[fit.draws()["sd(sigma_rw(t))"], np.exp(fit.log_lik(new).values.clip(max=0))]
    for draws, values in zip(found.T, wanted.T, strict=True):
        centre = weights @ values
        error = np.hypot(
            cr.stats.mcse_mean(draws.reshape(4, -1)), np.linalg.norm(weights * (values - centre))
        )
        assert abs(draws.mean() - centre) < 4 * error

    fit.save(tmp_path / "fit.nc")
    assert_array_equal(cr.load(tmp_path / "fit.nc").predict(new).values, fit.predict(new).values)
