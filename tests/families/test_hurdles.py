"""Outcomes that pile up at an end: hurdles and the ordered beta, from their tails to `check`."""

import mpmath
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from support import data_set

import credibly as cr
from credibly.families import FAMILIES, LINKS, ParameterValues
from credibly.families.special import log_any
from credibly.scoring.row_scoring import scores_given_all
from credibly.seeds import streams_from

COUNT_HURDLES = ["hurdle_poisson", "hurdle_negative_binomial"]


def at(eta, rows=1, **others):
    others = {name: np.array([value]) for name, value in ({"shape": 0.7} | others).items()}
    return ParameterValues(np.full((rows, 1), float(eta)), LINKS["log"], others)


def exact_mass(family, count, mu):
    if family == "hurdle_poisson":
        return mpmath.exp(-mu) * mu**count / mpmath.factorial(count)
    k = mpmath.mpf(0.7)
    return mpmath.binomial(count + k - 1, count) * (k / (k + mu)) ** k * (mu / (k + mu)) ** count


@pytest.fixture(scope="module")
def table():
    """y's zeros follow z, and its amounts x."""
    rng = np.random.default_rng(0)
    x, z, g = *rng.normal(size=(2, 400)), rng.permutation(400) % 20
    amount = rng.gamma(3, np.exp(x / 2 + 5) / 3)
    y = amount * (rng.random(400) > special.expit(1.2 * z - 0.5))
    return pd.DataFrame({"x": x, "z": z, "g": g, "amount": amount, "y": y})


@pytest.fixture(scope="module")
def sound(table):
    return cr.fit("y ~ x; hu ~ z", table, family="hurdle_gamma", draws=500, seed=1)


def test_a_hurdle_poissons_mean_is_that_of_the_truncated_count():
    assert FAMILIES["hurdle_poisson"].mean(at(np.log(0.5), hu=0.4)) == pytest.approx(0.762, 1e-3)


@pytest.mark.parametrize("name", COUNT_HURDLES)
@pytest.mark.parametrize("eta", [-800, -40, -15, -3, 2, 6])
def test_truncation_far_into_the_tails(name, eta):
    family, values, y = FAMILIES[name], at(eta, hu=1e-200), np.arange(1.0, 5)[:, None]
    with mpmath.workdps(400):
        mu = mpmath.exp(eta)
        some = 1 - exact_mass(name, 0, mu)
        masses = [exact_mass(name, count, mu) / some for count in range(1, 5)]
        square = mu + mu**2 * (1 if name == "hurdle_poisson" else 1 + 1 / mpmath.mpf(0.7))
        moments = [float(mu / some), float(square / some - (mu / some) ** 2)]
        logs, sums = [float(mpmath.log(mass)) for mass in masses], np.cumsum(masses).astype(float)
    assert_allclose(family.log_density(y, values)[:, 0], logs, rtol=1e-11, atol=1e-12)
    assert_allclose(family.cdf(y, values)[:, 0], sums, rtol=1e-10)
    found = [family.mean(values).item(), family.variance(values).item()]
    assert_allclose(found, moments, rtol=1e-9, atol=1e-13)


def test_the_kernels_chance_of_any_event_keeps_its_digits():
    for hazard in np.geomspace(1e-250, 600, 400).tolist() + np.linspace(0.1, 3, 30).tolist():
        expected = np.log(-np.expm1(-hazard)), 1 / np.expm1(hazard)
        assert log_any(hazard) == pytest.approx(expected, rel=1e-12, abs=1e-15)


@pytest.mark.parametrize("name", COUNT_HURDLES)
def test_simulation_with_a_tiny_rate(name):
    def simulated(eta):
        return FAMILIES[name].simulate(streams_from(0), at(eta, 200_000, hu=0.0))

    assert (simulated(-60) == 1).all()
    assert (simulated(-800) == 1).all()
    mu = mpmath.exp(-5)
    share = float(1 - exact_mass(name, 1, mu) / (1 - exact_mass(name, 0, mu)))
    assert stats.binomtest(int((simulated(-5) > 1).sum()), 200_000, share).pvalue > 1e-4


@pytest.mark.parametrize("base", ["gamma", "lognormal"])
def test_the_amounts_and_the_zeros_are_fitted_as_if_apart(base):
    data = data_set("nsw.csv")
    whole = cr.fit("re78 ~ 1", data, family=f"hurdle_{base}", seed=1)
    above = cr.fit("re78 ~ 1", data[data["re78"] > 0], family=base, seed=1)
    assert whole.priors == above.priors | {"hu": "beta(1, 1)"}
    zeros = stats.beta(1 + (data["re78"] == 0).sum(), 1 + (data["re78"] > 0).sum())
    expected = above.summary()[["mean", "sd"]]
    expected.loc["hu"] = zeros.mean(), zeros.std()
    errors = (whole.summary()[["mean", "sd"]] - expected).div(expected["sd"], axis=0)
    assert abs(errors.to_numpy()).max() < 0.1


def test_a_formula_for_the_zeros_keeps_the_fast_engine(sound):
    assert sound.engine == "metropolis"


def test_zeros_have_a_probability_and_no_jacobian(sound, table):
    with pytest.raises(cr.ModelError, match=r"row \d+, where y is 0, 'hurdle' gives a probability"):
        cr.compare({"normal": cr.fit("y ~ x", table), "hurdle": sound})
    foreign = cr.from_arviz(sound.to_arviz())
    assert cr.compare({"own": sound, "foreign": foreign})["elpd_diff"].min() > -0.1
    rescaled = sound.update("I(y / 1000) ~ .")
    assert cr.compare({"y": sound, "thousands": rescaled})["elpd_diff"].min() > -0.5


@pytest.mark.parametrize("family", ["hurdle_gamma", "ordered_beta"])
def test_pit_and_residuals_are_spread_over_a_pile(sound, table, family):
    fit = sound
    if family == "ordered_beta":
        rng = np.random.default_rng(1)
        latent, mu = rng.logistic(table["x"] / 2), special.expit(table["x"] / 2)
        y = np.select([latent < -0.7, latent > 1], [0, 1], rng.beta(8 * mu, 8 - 8 * mu))
        fit = cr.fit("y ~ x", table.assign(y=y), family=family, draws=500, seed=1)
    point = fit.at_a_point(1)
    assert stats.kstest(scores_given_all(fit.predictions()).pit, "uniform").pvalue > 0.01
    assert stats.kstest(point.residuals(point.y[:, None])[:, 0], "norm").pvalue > 0.01
    coverage = cr.coverage(fit, width=[0.5, 0.8])
    assert coverage["coverage"].between(coverage["lower"], coverage["upper"]).all()


def test_an_ordered_beta_with_ones_and_no_zeros_samples_well():
    rng = np.random.default_rng(1)
    y = np.where(rng.random(40) < 0.4, 1, rng.beta(6, 2, 40))
    options = {"weights": np.full(40, 40), "survey": False, "engine": "nuts", "seed": 1}
    fit = cr.fit("y ~ 1", {"y": y}, family="ordered_beta", **options)
    assert fit.trouble is None
    draws = fit.draws()
    ones = special.expit(draws["Intercept"] - draws["cutpoint[2]"])
    assert ones.mean() == pytest.approx(np.mean(y == 1), abs=0.005)


def test_a_missing_predictor_of_the_zeros_is_blamed_on_nothing_else(sound):
    fit = sound.update("y ~ x + z")
    assert "hu has no formula" in cr.describe(fit).results
    assert "hu has no formula" in " ".join(str(fit).split())
    assert "hu has no formula" not in cr.describe(sound).results
    (finding,) = cr.check(fit).findings
    assert (finding.name, finding.remedy) == ("unequal_zeros", {"formula": ". ~ .; hu ~ z"})
    assert not cr.check(fit.update(**finding.remedy)).findings


@pytest.mark.parametrize(
    ("fault", "log_odds", "remedy"),
    [
        ("nonlinearity", "z ** 2 - 1.5", ". ~ .; hu ~ . - z + poly(z, 2)"),
        ("clustering", "2 * cos(2 * g)", ". ~ .; hu ~ . + (1 | g)"),
    ],
)
def test_a_fault_of_the_zeros_is_mended_in_their_formula(sound, table, fault, log_odds, remedy):
    is_above = np.random.default_rng(1).logistic(table.eval(log_odds)) < 0
    (finding,) = cr.check(sound.update(data=table.assign(y=table["amount"] * is_above))).findings
    assert (finding.name, finding.remedy) == (fault, {"formula": remedy})


@pytest.mark.parametrize(
    ("formula", "data", "family", "better"),
    [
        ("art ~ ment; hu ~ ment", "biochemists.csv", "hurdle_poisson", "hurdle_negative_binomial"),
        ("re78 ~ educ", "nsw.csv", "hurdle_lognormal", "hurdle_gamma"),
        ("incidence | trials(size) ~ factor(period)", "cbpp.csv", "binomial", "beta_binomial"),
    ],
)
def test_another_family_is_the_remedy(formula, data, family, better):
    fit = cr.fit(formula, data_set(data), family=family, draws=500, seed=1)
    found = [each for each in cr.check(fit).findings if each.remedy == {"family": better}]
    assert better in found[0].advice


def test_replicates_show_the_pile_apart_from_the_density(sound, table):
    lines = {line.get_gid(): line.get_xydata() for line in cr.plot.replicates(sound).lines}
    x, density = lines["observed"].T
    assert density.sum() * (x[1] - x[0]) == pytest.approx((table["y"] > 0).mean(), abs=0.005)
    assert (lines["observed pile"][:, 0] < 0).all()


@pytest.mark.parametrize(
    ("family", "values", "words"),
    [
        ("gamma", [0, 200, 3000], "family='hurdle_gamma'"),
        ("lognormal", [0, 0.2, 0.7], "family='hurdle_lognormal'"),
        ("poisson", [0, 2.5, 30], "family='hurdle_gamma'"),
        ("beta", [0.2, 0.5, 1], "family='ordered_beta'"),
        ("hurdle_gamma", [0, -1, 2.5], "-1 in row 1.*family='gaussian'"),
        ("hurdle_lognormal", [0, 0, 0], "0 in every row"),
        ("hurdle_gamma", [0, 5, 5], "only ever 5.*family='bernoulli'"),
        ("ordered_beta", [0, 1, 1], "family='bernoulli'"),
        ("ordered_beta", [0, 0.5, 0.5, 1], "only ever 0.5.*family='ordinal'"),
    ],
)
def test_an_outcome_that_does_not_suit(family, values, words):
    with pytest.raises(cr.DataError, match=words):
        cr.fit("y ~ 1", {"y": values}, family=family)
