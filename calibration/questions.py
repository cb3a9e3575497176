"""Bayes factors and power against closed forms and quadrature, and the coverage of mediation."""

from functools import cache, partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit, gammaln, logsumexp

import credibly as cr

# The limits for the root mean square, and the largest, of misses over their stated errors.
LEAST_RMS, MOST_RMS, MOST_MISS = 0.6, 1.4, 4.5
# How many standard errors a coverage or a power may lie from its target.
MOST_ERRORS = 3
WIDTHS = np.array([1, 0.5, 2])

_rng = np.random.default_rng(0)
_G, _X = np.arange(60) // 4, stats.zscore(_rng.normal(size=60))
_U = _rng.normal(0, 0.5, 15)[_G]
TABLE = pd.DataFrame({"g": _G, "x": _X, "y": 0.3 * _X + _U + _rng.normal(size=60)})
TABLE["yes"], TABLE["k"] = 1 * (_rng.random(60) < expit(0.6 * _X)), _rng.poisson(np.exp(_U))
LEVEL, SPREAD = {"Intercept": "normal(0, 1)"}, {"sd(g:Intercept)": "normal(0, 1)"}
GRID = np.linspace(-3, 3, 201)


def _conjugate_factor(seed):
    first, second = (
        cr.fit(
            "k ~ 1", TABLE, family="poisson", link="identity", priors={"Intercept": p}, seed=seed
        )
        for p in ("gamma(2, 1)", "gamma(9, 3)")
    )
    return cr.bayes_factor(first, second)


def _conjugate_logs():
    def evidence(shape, rate):
        after = shape + TABLE["k"].sum()
        return shape * np.log(rate) - gammaln(shape) + gammaln(after) - after * np.log(rate + 60)

    return evidence(2, 1 / WIDTHS) - evidence(9, 3 / WIDTHS)


def _slope_factor(seed):
    priors = LEVEL | {"x": "cauchy(0, 0.7)"}
    fit = cr.fit("yes ~ x", TABLE, family="bernoulli", priors=priors, seed=seed)
    return cr.bayes_factor(fit, "x = 0")


def _slope_logs():
    chances = expit(GRID[:, None, None] + GRID[:, None] * _X)
    given = stats.norm.pdf(GRID) @ stats.bernoulli(chances).pmf(TABLE["yes"]).prod(axis=2)
    return np.log(given[100] / (stats.cauchy(0, 0.7 * WIDTHS[:, None]).pdf(GRID) @ given * 0.03))


def _groups_factor(outcome, family, priors, seed):
    plain = cr.fit(f"{outcome} ~ 1", TABLE, family=family, priors=LEVEL | priors, seed=seed)
    return cr.bayes_factor(plain.update(f"{outcome} ~ (1 | g)", priors=SPREAD), plain)


def _groups_logs(evidence):
    """Return the log factors for groups, from the log `evidence` at each sd of their effects."""
    sds = np.arange(0.01, 2.5, 0.02)
    terms = np.array([*map(evidence, sds)]) + stats.halfnorm(0, WIDTHS[:, None]).logpdf(sds)
    return logsumexp(terms, axis=1) + np.log(0.02) - evidence(0)


def _normal_evidence(sd):
    sizes, axes = np.linalg.eigh(1 + sd**2 * np.equal.outer(_G, _G))
    sigma = np.arange(0.4, 2.5, 0.02)
    law = stats.norm(0, np.sqrt(sizes + sigma[:, None] ** 2))
    return logsumexp(law.logpdf(TABLE["y"].to_numpy() @ axes).sum(axis=1) - sigma)


def _poisson_evidence(sd):
    z, totals = 2 * GRID, TABLE.groupby("g")["k"].sum().to_numpy()[:, None, None]
    eta = GRID[:, None] + sd * z
    each = logsumexp(totals * eta - 4 * np.exp(eta) - z**2 / 2, axis=2)
    return logsumexp(each.sum(axis=0) - GRID**2 / 2)


FACTORS = {
    "two priors of a rate": (_conjugate_factor, _conjugate_logs),
    "a logistic slope": (_slope_factor, _slope_logs),
    "groups, Gaussian": (
        partial(_groups_factor, "y", "gaussian", {"sigma": "exponential(1)"}),
        partial(_groups_logs, _normal_evidence),
    ),
    "groups, Poisson": (
        partial(_groups_factor, "k", "poisson", {}),
        partial(_groups_logs, _poisson_evidence),
    ),
}


@cache
def _true_logs(name):
    return FACTORS[name][1]()


def misses(name, seed):
    """Return the log factor's miss and its stated error, at each width of the priors."""
    table = FACTORS[name][0](seed).table
    return table["log"].to_numpy() - _true_logs(name), table["error"].to_numpy()


# Each returns a table, its two models, and the true mean in arm t with the mediator as in arm s.
def _product(rng):
    t, x = np.arange(200) % 2, rng.normal(size=200)
    m = 0.6 * t + 0.5 * x + rng.normal(size=200)
    y = 0.2 * t + m * (0.4 + 0.3 * t) + x + rng.normal(size=200)
    models = [("y ~ t * m + x", "gaussian"), ("m ~ t + x", "gaussian")]
    return (
        {"t": t, "x": x, "m": m, "y": y},
        models,
        lambda t, s: 0.2 * t + (0.6 * s + 0.5 * x.mean()) * (0.4 + 0.3 * t),
    )


def _yes_or_no(rng):
    t = np.arange(300) % 2
    m = 1 * (rng.random(300) < expit(1.5 * t - 1))
    y = 1 * (rng.random(300) < expit(0.4 * t + 1.2 * m - 1))
    models = [("y ~ t + m", "bernoulli"), ("m ~ t", "bernoulli")]
    return (
        {"t": t, "m": m, "y": y},
        models,
        lambda t, s: np.interp(expit(1.5 * s - 1), [0, 1], expit(0.4 * t + np.array([-1, 0.2]))),
    )


def _clusters(rng):
    g = np.arange(240) // 8
    m = g % 2 + rng.normal(0, 0.5, 30)[g] + rng.normal(size=240)
    y = 0.3 * (g % 2) + 0.5 * m + rng.normal(0, 0.5, 30)[g] + rng.normal(size=240)
    models = [("y ~ t + m + (1 | g)", "gaussian"), ("m ~ t + (1 | g)", "gaussian")]
    return {"t": g % 2, "g": g, "m": m, "y": y}, models, lambda t, s: 0.3 * t + 0.5 * s


def _counts(rng):
    age = rng.normal(0, 10, 150)
    m = rng.poisson(np.exp(1 + 0.03 * age))
    y = rng.poisson(np.exp(0.01 * age + 0.15 * m))
    models = [("y ~ t + m", "poisson"), ("m ~ t", "poisson")]

    def mean(t, s):
        return np.exp(0.01 * (age + t) + np.exp(1 + 0.03 * (age + s)) * np.expm1(0.15)).mean()

    return {"t": age, "m": m, "y": y}, models, mean


# With each is the share of the count of data sets that it gets.
PATHS = {
    "a product with the treatment": (_product, 1),
    "yes or no, twice": (_yes_or_no, 1),
    "randomised clusters": (_clusters, 0.5),
    "counts, by a numeric treatment": (_counts, 0.25),
}


def covers(name, number):
    """Return whether the 95% intervals hold the direct, the indirect and the total effect."""
    table, models, mean = PATHS[name][0](np.random.default_rng([5, number]))
    fits = (cr.fit(f, table, family=family, draws=200, seed=number) for f, family in models)
    found = cr.mediation(*fits, "t").summary()[:3]
    total = mean(1, 1) - mean(0, 0)
    indirect = (mean(0, 1) - mean(0, 0) + mean(1, 1) - mean(1, 0)) / 2
    truths = np.array([total - indirect, indirect, total])
    return ((found["lower"] < truths) & (truths < found["upper"])).to_numpy()


_ROW = np.arange(120)
PILOT = pd.DataFrame({"t": _ROW // 60, "b": _ROW % 2, "g": _ROW // 10, "y": _rng.normal(size=120)})
PILOT["arm"], PILOT["k"] = np.array(list("abc"))[_ROW % 3], _rng.poisson(2, 120)
PILOT["yes"], PILOT["all"], PILOT["time"] = 1 * (PILOT["y"] > 0), 1, _rng.exponential(size=120)
PILOT["cut"], PILOT["died"] = PILOT["time"].clip(upper=1), PILOT["time"] < 1
_EVENTS = -100 * np.expm1(-np.exp([0, -0.5]))


class Plan(NamedTuple):
    """A design, its true parameters, and the z or t statistic that its usual test expects."""

    formula: str
    size: int
    truth: dict
    shift: float
    df: float = 1e6
    family: str = "gaussian"
    term: str | dict = "t"
    unit: str | None = None
    scale: str = "difference"


PLANS = {
    "two means": Plan("y ~ t", 128, {"t": 0.5, "sigma": 1}, 8**0.5, 126),
    "two of three arms": Plan(
        "y ~ arm",
        120,
        {"arm[T.b]": 0.3, "arm[T.c]": 0.8, "sigma": 1},
        5**0.5,
        117,
        term={"arm": ("b", "c")},
    ),
    "an interaction": Plan("y ~ t * b", 160, {"t:b": 0.8, "sigma": 1}, 6.4**0.5, 156, term="t:b"),
    "randomised clusters": Plan(
        "y ~ t + (1 | g)",
        40,
        {"t": 0.4, "sigma": 1, "sd(g:Intercept)": 0.4},
        0.4 / 0.026**0.5,
        38,
        unit="g",
    ),
    "two proportions": Plan(
        "yes ~ t",
        400,
        {"Intercept": -1, "t": 0.5},
        20 * np.ptp(np.arcsin(np.sqrt(expit([-1, -0.5])))),
        family="bernoulli",
    ),
    "two rates": Plan(
        "k ~ t",
        100,
        {"Intercept": 1, "t": 0.25},
        10 * np.ptp(np.exp([0.5, 0.625])),
        family="poisson",
        scale="ratio",
    ),
    "a hazard ratio": Plan(
        "Surv(time, all) ~ t", 200, {"t": 0.35}, 0.35 * 50**0.5, family="cox", scale="hazard_ratio"
    ),
    "censored times": Plan(
        "Surv(cut, died) ~ t",
        200,
        {"Intercept": 0, "t": 0.5, "shape": 1},
        0.5 / np.sum(1 / _EVENTS) ** 0.5,
        family="weibull",
    ),
}


def planned(count, name):
    """Return the simulated power, its standard error, and the power of the usual test."""
    plan = PLANS[name]
    pilot = cr.fit(plan.formula, PILOT, family=plan.family, seed=1)
    options = {"truth": plan.truth, "unit": plan.unit, "scale": plan.scale, "simulations": count}
    found = cr.power(pilot, plan.term, plan.size, **options).table.iloc[0]
    return *found, stats.nct(plan.df, plan.shift).sf(stats.t(plan.df).ppf(0.975))


def questions(pool, count):
    verdicts, seeds = [], max(count // 20, 5)

    def report(name, line, good):
        print(f"{name:32} {line}" + ("" if good else "  MISSED"))
        verdicts.append(good)

    print(f"\nLog Bayes factors, under three widths of prior: {seeds} seeds each\n")
    for name in FACTORS:
        gaps, errors = np.stack(list(pool.map(partial(misses, name), range(seeds))), axis=1)
        rms, most = np.sqrt(np.mean((gaps / errors) ** 2)), np.abs(gaps / errors).max()
        line = f"error {errors.mean():.3f}; misses of {rms:.2f} errors, and at most {most:.1f}"
        report(name, line, LEAST_RMS <= rms <= MOST_RMS and most <= MOST_MISS)
    print("\nMediation: 95% intervals that hold the direct, indirect and total effects\n")
    for name, (_, share) in PATHS.items():
        sets = max(int(count * share), 1)
        held = np.mean(list(pool.map(partial(covers, name), range(sets), chunksize=10)), axis=0)
        good = np.abs(held - 0.95).max() <= MOST_ERRORS * np.sqrt(0.95 * 0.05 / sets)
        report(name, f"{', '.join(f'{each:.1%}' for each in held)} of {sets} data sets", good)
    print(f"\nPower: {count} studies each\n")
    results = pool.map(partial(planned, count), PLANS)
    for name, (share, se, wanted) in zip(PLANS, results, strict=True):
        line = f"{share:.3f} ± {se:.3f}; in closed form {wanted:.3f}"
        report(name, line, abs(share - wanted) <= MOST_ERRORS * se)
    return all(verdicts)
