"""Simulated studies, each with the model that an analyst would fit first and the true effect.

The question is always how much higher the mean outcome is, over the population, where `treated`
is 1. For survival times it is the mean time up to the end of the study.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import integrate, stats
from scipy.signal import lfilter
from scipy.special import expit

STUDIES = {}


class Study(NamedTuple):
    formula: str
    family: str
    truth: float
    table: pd.DataFrame


def study(simulate):
    """Register a function from a generator to a formula, a family, the truth and the columns."""

    def make(seed):
        formula, family, truth, columns = simulate(np.random.default_rng(seed))
        return Study(formula, family, float(truth), pd.DataFrame(columns))

    STUDIES[simulate.__name__] = make
    return simulate


def trial(rng, n=400, share=0.5):
    """Return a randomised treatment and a standard normal covariate."""
    return (rng.random(n) < share).astype(int), rng.normal(size=n)


def nested(groups, size):
    """Return each row's group, and its place within the group."""
    return np.divmod(np.arange(groups * size), size)


def gain(mean):
    """Return the average of `mean(1, x) - mean(0, x)` over a standard normal x."""
    return stats.norm.expect(lambda x: mean(1, x) - mean(0, x), lb=-9, ub=9)


def ar1(rng, ar, shape):
    """Return stationary AR(1) series along the last axis, with innovations of sd 1."""
    *series, length = np.atleast_1d(shape)
    return lfilter([1], [1, -ar], rng.normal(size=(*series, length + 100)))[..., 100:]


# Sound first models


@study
def sound_numbers(rng):
    t, x = trial(rng, 200)
    return "y ~ treated + x", "gaussian", 0.5, {"treated": t, "x": x, "y": rng.normal(t / 2 + x)}


@study
def sound_yes_or_no(rng):
    def risk(t, x):
        return expit(-1 + 0.6 * t + x)

    t, x = trial(rng)
    y = rng.binomial(1, risk(t, x))
    return "y ~ treated + x", "bernoulli", gain(risk), {"treated": t, "x": x, "y": y}


@study
def effect_varies_by_person(rng):
    person, place = nested(20, 20)
    t = place % 2
    y = rng.normal(rng.normal(size=20)[person] + t * rng.normal(0.3, 1, 20)[person])
    columns = {"person": person, "treated": t, "y": y}
    return "y ~ treated + (treated | person)", "gaussian", 0.3, columns


@study
def the_sickest_drop_out(rng):
    patient, visit = nested(120, 4)
    t = (patient % 2) * (visit > 0)
    y = rng.normal(rng.normal(0, 1.5, 120)[patient] - 0.8 * t - 0.2 * visit)
    leaves = (rng.random(480) < expit(y - 1.5)).reshape(120, 4)
    y[(np.cumsum(leaves, axis=1) - leaves > 0).ravel()] = np.nan
    columns = {"patient": patient, "visit": visit, "treated": t, "y": y}
    return "y ~ treated + visit + (1 | patient)", "gaussian", -0.8, columns


# The wrong kind of outcome


@study
def effect_through_the_zeros(rng):
    t, x = trial(rng)
    y = rng.poisson(np.exp(1.3 + 0.2 * x)) * rng.binomial(1, 0.4 + 0.35 * t)
    return "y ~ treated + x", "poisson", 0.35 * np.exp(1.32), {"treated": t, "x": x, "y": y}


@study
def costs_that_are_often_zero(rng):
    def used(t, x):
        return expit(0.2 + 0.8 * t + 0.5 * x)

    def cost(t, x):
        return np.exp(6 - 0.2 * t + 0.4 * x)

    t, x = trial(rng, 500)
    y = rng.binomial(1, used(t, x)) * cost(t, x) * rng.lognormal(-0.32, 0.8, 500)
    truth = gain(lambda t, x: used(t, x) * cost(t, x))
    return "y ~ treated + x", "gaussian", truth, {"treated": t, "x": x, "y": y}


@study
def ratings_that_polarise(rng):
    cuts = np.array([-2.5, -1.5, -0.5, 0.7])

    def mean(t, x):
        return 1 + expit((0.5 * t + 0.6 * x - cuts) / (1 + t)).sum()

    t, x = trial(rng)
    y = 1 + np.digitize(0.5 * t + 0.6 * x + (1 + t) * rng.logistic(size=400), cuts)
    return "y ~ treated + x", "gaussian", gain(mean), {"treated": t, "x": x, "y": y}


@study
def scores_with_a_ceiling(rng):
    def mean(t, x):
        short = (100 - 85 - 8 * t - 8 * x) / 12
        return 100 - 12 * (short * stats.norm.cdf(short) + stats.norm.pdf(short))

    t, x = trial(rng, 300)
    y = rng.normal(85 + 8 * t + 8 * x, 12).clip(max=100)
    return "y ~ treated + x", "gaussian", gain(mean), {"treated": t, "x": x, "y": y}


@study
def shares_near_zero(rng):
    def mean(t, x):
        return expit(-2 + 0.4 * t + 0.5 * x)

    t, x = trial(rng, 300)
    precision = np.where(t, 6, 20)
    y = rng.beta(mean(t, x) * precision, (1 - mean(t, x)) * precision).clip(1e-6)
    return "y ~ treated + x", "gaussian", gain(mean), {"treated": t, "x": x, "y": y}


@study
def days_of_the_week(rng):
    def chance(t, x):
        return expit(0.6 + 0.5 * t + 0.4 * x)

    t, x = trial(rng, 250)
    y = rng.binomial(7, chance(t, x))
    return "y ~ treated + x", "poisson", 7 * gain(chance), {"treated": t, "x": x, "y": y}


# The wrong noise


@study
def detection_limit_and_unequal_noise(rng):
    t, _ = trial(rng)
    y = rng.normal(0, 1 + 2 * t).clip(0)
    return "y | cens(-(y == 0)) ~ treated", "gaussian", 0, {"treated": t, "y": y}


@study
def lognormal_of_unequal_spread(rng):
    t, _ = trial(rng)
    sd = 0.3 + 0.7 * t
    return "y ~ treated", "lognormal", 0, {"treated": t, "y": rng.lognormal(-(sd**2) / 2, sd)}


@study
def skewed_costs(rng):
    def mean(t, x):
        return 100 * np.exp(0.2 * t + 0.3 * x)

    t, x = trial(rng)
    y = rng.gamma(3 - 2 * t, mean(t, x) / (3 - 2 * t))
    return "y ~ treated + x", "gaussian", gain(mean), {"treated": t, "x": x, "y": y}


@study
def a_few_gain_much(rng):
    t, x = trial(rng, 600)
    y = rng.normal(x) + t * rng.binomial(1, 0.1, 600) * rng.exponential(6, 600)
    return "y ~ treated + x", "gaussian", 0.6, {"treated": t, "x": x, "y": y}


@study
def a_few_stay_long(rng):
    """The treatment leaves the usual stay alone, and prevents most complications."""
    t, _ = trial(rng, 500)
    y = rng.lognormal(1.2, 0.35, 500) + rng.binomial(1, 0.12 - 0.08 * t) * rng.gamma(3, 5, 500)
    return "y ~ treated", "lognormal", -0.08 * 15, {"treated": t, "y": y}


@study
def a_small_noisy_arm(rng):
    t, x = trial(rng, 250, share=0.12)
    y = rng.normal(0.8 * t + 0.5 * x, 1 + 1.2 * t)
    return "y ~ treated + x", "gaussian", 0.8, {"treated": t, "x": x, "y": y}


@study
def a_small_skewed_trial(rng):
    t = np.arange(40) % 2
    y = rng.lognormal(2 + 0.4 * t, 0.7)
    return "y ~ treated", "gaussian", np.exp(2.245) * np.expm1(0.4), {"treated": t, "y": y}


@study
def slips_of_the_decimal_point(rng):
    t, x = trial(rng, 200)
    y = rng.normal(20 + 1.5 * t + 2 * x, 3)
    y[rng.choice(200, 2, replace=False)] *= 10
    return "y ~ treated + x", "gaussian", 1.5, {"treated": t, "x": x, "y": y}


@study
def relapses_over_unequal_times(rng):
    def rate(t, x):
        return np.exp(0.5 - 0.4 * t + 0.4 * x)

    t, x = trial(rng)
    years, shape = rng.uniform(0.5, 2.5, 400), np.where(t, 0.6, 2)
    y = rng.poisson(years * rate(t, x) * rng.gamma(shape, 1 / shape))
    columns = {"treated": t, "x": x, "years": years, "y": y}
    return "y ~ treated + x + offset(log(years))", "poisson", 1.5 * gain(rate), columns


@study
def litters_differ(rng):
    t, _ = trial(rng, 80)
    pups, risk = rng.integers(6, 16, 80), 0.1 + 0.2 * t
    precision = np.where(t, 2.5, 12)
    y = rng.binomial(pups, rng.beta(risk * precision, (1 - risk) * precision))
    return "y | trials(pups) ~ treated", "binomial", 0.2, {"treated": t, "pups": pups, "y": y}


@study
def studies_disagree(rng):
    """A meta-regression, in which `treated` marks the studies of a higher dose."""
    t, se = np.arange(30) % 2, rng.uniform(0.05, 0.3, 30)
    y = rng.normal(rng.normal(0.2 + 0.25 * t, 0.25), se)
    return "y | se(s) ~ treated", "gaussian", 0.25, {"treated": t, "s": se, "y": y}


@study
def a_question_about_logs(rng):
    t, x = trial(rng, 300)
    y = rng.gamma(4 - 2 * t, np.exp(0.3 * t + 0.5 * x) / (4 - 2 * t))
    truth = 0.3 + stats.loggamma(2).mean() - stats.loggamma(4).mean() + np.log(2)
    return "log(y) ~ treated + x", "gaussian", truth, {"treated": t, "x": x, "y": y}


# The wrong mean


@study
def curved_confounder(rng):
    x = rng.normal(size=400)
    t = rng.binomial(1, expit(x**2 - 1))
    y = rng.normal(0.5 * t + 0.6 * x**2)
    return "y ~ treated + x", "gaussian", 0.5, {"treated": t, "x": x, "y": y}


@study
def risk_at_both_extremes(rng):
    def risk(t, x):
        return expit(-1.8 - 0.5 * t + 0.7 * x**2)

    x = rng.normal(size=800)
    t = rng.binomial(1, expit(0.8 * np.abs(x) - 0.8))
    y = rng.binomial(1, risk(t, x))
    return "y ~ treated + x", "bernoulli", gain(risk), {"treated": t, "x": x, "y": y}


@study
def confounded_by_a_product(rng):
    x, z = rng.normal(size=(2, 400))
    t = rng.binomial(1, expit(0.8 * x * z))
    y = rng.normal(0.4 * t + 0.5 * (x + z + x * z))
    return "y ~ treated + x + z", "gaussian", 0.4, {"treated": t, "x": x, "z": z, "y": y}


@study
def a_slight_bend_in_a_large_registry(rng):
    x = rng.normal(size=6000)
    t = rng.binomial(1, expit(0.7 * x**2 - 1))
    y = rng.normal(0.1 * t + x + 0.06 * x**2)
    return "y ~ treated + x", "gaussian", 0.1, {"treated": t, "x": x, "y": y}


@study
def the_noisiest_gain_most(rng):
    t, x = trial(rng)
    y = rng.normal(x + t * (0.5 + 0.2 * x), np.exp(0.6 * x))
    return "y ~ treated + x", "gaussian", 0.5, {"treated": t, "x": x, "y": y}


@study
def a_benefit_that_comes_late(rng):
    """The hazard falls to a third after a year of treatment. The study lasts four years."""
    t, _ = trial(rng, 500)
    times = rng.exponential(2.5, 500)
    times = np.where(t * (times > 1), 1 + 3 * (times - 1), times)
    ends = rng.exponential(12, 500).clip(max=4)
    truth = integrate.quad(lambda u: np.exp(-0.4 - 0.4 * (u - 1) / 3) - np.exp(-0.4 * u), 1, 4)[0]
    columns = {"treated": t, "time": np.minimum(times, ends), "died": 1 * (times <= ends)}
    return "Surv(time, died) ~ treated", "cox", truth, columns


@study
def the_treated_enter_later(rng):
    """Only those still alive are enrolled, and the treated later. The study ends at year four."""
    t, _ = trial(rng, 900)
    times, start = (
        rng.exponential(2.5 * np.exp(0.4 * t)),
        rng.uniform(0, 0.5 + 1.5 * t) * (rng.random(900) < 0.8),
    )
    truth = integrate.quad(lambda u: np.exp(-u / 2.5 / np.exp(0.4)) - np.exp(-u / 2.5), 0, 4)[0]
    columns = {"treated": t, "start": start, "stop": times.clip(max=4), "died": 1 * (times <= 4)}
    return "Surv(start, stop, died) ~ treated", "cox", truth, pd.DataFrame(columns)[times > start]


@study
def fewer_relapses_and_more_early_deaths(rng):
    """Treatment halves relapses, and triples deaths for a year. The study lasts four years."""
    t, _ = trial(rng, 600)
    relapse, death = rng.exponential(4 * (1 + t)), rng.exponential(8, 600)
    death = np.where(t, np.where(death < 3, death / 3, death - 2), death)
    times = np.array([rng.exponential(15, 600).clip(max=4), relapse, death])

    def gap(u):
        return np.exp(-u / 8 - (u + 2 * min(u, 1)) / 8) - np.exp(-u / 4 - u / 8)

    cause = np.array(["none", "relapse", "death"])[times.argmin(axis=0)]
    columns = {"treated": t, "time": times.min(axis=0), "cause": cause}
    truth = integrate.quad(gap, 0, 4, points=[1])[0]
    return 'Surv(time, cause, censored = "none") ~ treated', "cox", truth, columns


# Rows that depend on each other


@study
def schools_were_randomised(rng):
    school, _ = nested(24, 15)
    t = school % 2
    y = rng.normal(0.4 * t + rng.normal(0, 0.6, 24)[school])
    return "y ~ treated", "gaussian", 0.4, {"school": school, "treated": t, "y": y}


@study
def large_villages_slightly_alike(rng):
    village, _ = nested(16, 60)
    t = village % 2
    y = rng.normal(0.2 * t + rng.normal(0, 0.2, 16)[village])
    return "y ~ treated", "gaussian", 0.2, {"village": village, "treated": t, "y": y}


@study
def clinics_were_randomised(rng):
    def risk(t, u):
        return expit(-0.8 + 0.6 * t + 0.8 * u)

    clinic, _ = nested(30, 20)
    t = clinic % 2
    y = rng.binomial(1, risk(t, rng.normal(size=30)[clinic]))
    return "y ~ treated", "bernoulli", gain(risk), {"clinic": clinic, "treated": t, "y": y}


@study
def effect_varies_by_centre(rng):
    centre, place = nested(15, 40)
    t = place % 2
    y = rng.normal(rng.normal(0, 0.7, 15)[centre] + t * rng.normal(0.4, 0.6, 15)[centre])
    columns = {"centre": centre, "treated": t, "y": y}
    return "y ~ treated + (1 | centre)", "gaussian", 0.4, columns


@study
def seizures_counted_four_times(rng):
    def rate(t, u):
        return np.exp(1.2 - 0.3 * t + 0.6 * u)

    patient, _ = nested(70, 4)
    t = patient % 2
    y = rng.poisson(rate(t, rng.normal(size=70)[patient]))
    return "y ~ treated", "poisson", gain(rate), {"patient": patient, "treated": t, "y": y}


@study
def words_are_a_sample_too(rng):
    """Every reader sees every word, and `treated` is a property of the word."""
    reader, word = nested(24, 20)
    t = word % 2
    y = rng.normal(600 + 25 * t + rng.normal(0, 50, 24)[reader] + rng.normal(0, 30, 20)[word], 60)
    columns = {"reader": reader, "word": word, "treated": t, "y": y}
    return "y ~ treated + (1 | reader)", "gaussian", 25, columns


@study
def a_stepped_wedge_in_better_times(rng):
    ward, place = nested(12, 70)
    period = place // 10
    t = 1 * (period > ward // 2)
    y = rng.normal(0.3 * t + 0.15 * period + rng.normal(0, 0.4, 12)[ward])
    columns = {"ward": ward, "period": period, "treated": t, "y": y}
    return "y ~ treated + (1 | ward)", "gaussian", 0.3, columns


@study
def treated_where_the_soil_is_good(rng):
    """A spatial confounder. Nobody measured the soil, but the table has each plot's place."""
    places = rng.uniform(0, 10, (250, 2))
    waves = places @ rng.normal(0, 1 / 2.5, (2, 100)) + rng.uniform(0, 2 * np.pi, 100)
    soil = np.sqrt(2 / 100) * np.cos(waves).sum(axis=1)
    t = rng.binomial(1, expit(1.5 * (soil - soil.mean())))
    y = rng.normal(0.5 * t + soil)
    columns = {"easting": places[:, 0], "northing": places[:, 1], "treated": t, "y": y}
    return "y ~ treated", "gaussian", 0.5, columns


@study
def those_who_do_badly_drop_out(rng):
    """A high score at one visit makes a patient leave: missing at random, by earlier outcomes."""
    patient, visit = nested(160, 4)
    t = patient % 2
    y = -0.5 * t * (visit + 1) + (1 + visit / 3) * 0.6 * ar1(rng, 0.8, (160, 4)).ravel()
    leaves = (rng.random(len(y)) < expit(2 * y - 1)).reshape(160, 4)
    y[(np.cumsum(leaves, axis=1) - leaves > 0).ravel()] = np.nan
    visits = [f"week {4 * (each + 1)}" for each in visit]
    columns = {"patient": patient, "visit": visits, "treated": t, "y": y}
    return "y ~ treated * visit + (1 | patient)", "gaussian", -1.25, columns


@study
def a_law_and_monthly_deaths(rng):
    """The truth is for these months, with the same slow changes in risk."""
    month = np.arange(120)
    t, rate = 1 * (month >= 80), np.exp(3.5 + 0.15 * ar1(rng, 0.7, 120))
    columns = {"month": month, "treated": t, "y": rng.poisson(rate * 0.75**t)}
    return "y ~ treated", "poisson", -0.25 * rate.mean(), columns


@study
def interrupted_series(rng):
    month = np.arange(120)
    t = 1 * (month >= 70)
    y = 10 - t + 0.01 * month + ar1(rng, 0.6, 120)
    return "y ~ treated + month", "gaussian", -1, {"month": month, "treated": t, "y": y}


@study
def a_ban_and_the_seasons(rng):
    step = np.arange(84)
    t = 1 * (step >= 63)
    y = 50 - 3 * t + 4 * np.cos(2 * np.pi * step / 12) + 2 * ar1(rng, 0.2, 84)
    date = pd.date_range("2010-01-01", periods=84, freq="MS")
    return "y ~ treated", "gaussian", -3, {"date": date, "treated": t, "y": y}


@study
def laws_passed_state_by_state(rng):
    """Differences in differences with serial correlation (Bertrand et al., 2004)."""
    state, year = nested(30, 16)
    t = 1 * (year >= np.where(np.arange(30) % 2, rng.integers(4, 13, 30), 99)[state])
    y = 0.5 * t + 0.1 * year + rng.normal(0, 2, 30)[state] + ar1(rng, 0.75, (30, 16)).ravel()
    columns = {"state": state, "year": 2000 + year, "treated": t, "y": y}
    return "y ~ treated + year + (1 | state)", "gaussian", 0.5, columns
