"""Coverage and false alarms of the fits whose draws get a sandwich covariance.

Surveys are drawn from one finite population, in two stages, with chances that depend on the
outcome. The truth is what a census would give.
"""

from collections import Counter
from functools import cache, partial

import numpy as np
import pandas as pd
from scipy import special, stats

import credibly as cr

LEAST, MOST = 0.92, 0.98
MOST_FALSE_ALARMS, LEAST_POWER = 0.05, 0.85
CLUSTERS, MEMBERS = 3000, 100
# For each number of clusters that is sampled: the strata, and the rows taken from each cluster.
DESIGNS = {15: (1, 40), 100: (10, 12)}
OUTCOMES = {"gaussian": "y", "bernoulli": "event"}
SURVEY = cr.Survey(weights="w", strata="stratum", clusters="cluster")


@cache
def population():
    """Return rows whose x varies within clusters and whose z does not. Both models are right."""
    rng, cluster = np.random.default_rng(25), np.arange(CLUSTERS).repeat(MEMBERS)
    shared, z, centres = rng.standard_normal((3, CLUSTERS))
    own, x = rng.standard_normal((2, len(cluster)))
    x = 0.4 * centres[cluster] + x
    noise = np.sqrt(0.15) * shared[cluster] + np.sqrt(0.85) * own
    eta = 0.7 * x + 0.4 * z[cluster] - 0.5
    columns = {"y": eta + noise, "event": 1 * (special.ndtr(-noise) < special.expit(eta))}
    # A cluster's chance follows its shared noise, and a row's its own.
    chances = {"size": np.exp(0.3 * shared)[cluster], "chance": 0.3 + special.expit(1.5 * own)}
    return pd.DataFrame({"cluster": cluster, "x": x, "z": z[cluster], **columns, **chances})


def _systematic(sizes, count, rng):
    """Return positions drawn in proportion to `sizes`, in a random order, and their chances."""
    order, chances = rng.permutation(len(sizes)), count * sizes / sizes.sum()
    chosen = order[np.searchsorted(np.cumsum(chances[order]), rng.random() + np.arange(count))]
    return chosen, chances[chosen]


def sample(clusters, rng):
    """Return a stratified two-stage sample, with its weights."""
    everyone, (strata, each), parts = population(), DESIGNS[clusters], []
    sizes = everyone["size"].to_numpy()[::MEMBERS].reshape(strata, -1)
    chances = everyone["chance"].to_numpy().reshape(CLUSTERS, MEMBERS)
    for stratum, own in enumerate(sizes):
        for place, first in zip(*_systematic(own, clusters // strata, rng), strict=True):
            cluster = stratum * len(own) + place
            members, second = _systematic(chances[cluster], each, rng)
            parts.append([cluster * MEMBERS + members, 1 / (first * second), [stratum] * each])
    rows, weights, stratum = np.hstack(parts)
    table = everyone.iloc[rows.astype(int)].drop(columns=["size", "chance"])
    return table.assign(w=weights, stratum=stratum)


@cache
def census(family):
    """Return the population's coefficients, mean and average slope, by Newton's method."""
    everyone, is_linear = population(), family == "gaussian"
    x, y = (
        np.c_[np.ones(len(everyone)), everyone[["x", "z"]]],
        everyone[OUTCOMES[family]].to_numpy(),
    )
    b = np.zeros(3)
    for _ in range(8):
        mean = x @ b if is_linear else special.expit(x @ b)
        slopes = np.ones(len(y)) if is_linear else mean * (1 - mean)
        b += np.linalg.solve(x.T * slopes @ x, x.T @ (y - mean))
    return {
        "Intercept": b[0],
        "x": b[1],
        "z": b[2],
        "mean": y.mean(),
        "slope": slopes.mean() * b[1],
    }


def _holds(draws, truth):
    lower, upper = np.quantile(draws, [0.025, 0.975])
    return bool(lower < truth < upper)


def _fitted(family, clusters, number, bend=0.0):
    table = sample(clusters, np.random.default_rng([25, clusters, number]))
    table["y"] += bend * table["x"] ** 2
    formula = f"{OUTCOMES[family]} ~ x + z"
    table = table[[OUTCOMES[family], "x", "z", *SURVEY.columns]]
    return cr.fit(formula, table, family=family, survey=SURVEY, draws=500, seed=number)


def survey_covers(family, clusters, number):
    """Return whether each interval holds the census value, and the names of any findings."""
    fit = _fitted(family, clusters, number)
    draws = {**fit.draws(), "mean": cr.means(fit).values, "slope": cr.effects(fit, "x").values}
    held = {name: _holds(draws[name], truth) for name, truth in census(family).items()}
    return held, [finding.name for finding in cr.check(fit).findings]


def finds_a_curve(clusters, number):
    findings = cr.check(_fitted("gaussian", clusters, number, bend=0.3)).findings
    return [finding.name for finding in findings][:1] == ["nonlinearity"]


def unequal_clusters_cover(family, number):
    """Return whether each interval holds, with 15 clusters whose sizes vary about twentyfold."""
    rng = np.random.default_rng([29, number])
    c = np.arange(15).repeat(np.ceil(rng.lognormal(3, 0.85, 15)).astype(int))
    shared, z, centres = rng.standard_normal((3, 15))[:, c]
    x, own = rng.standard_normal((2, len(c)))
    x, noise = x + centres, np.sqrt(0.15) * shared + np.sqrt(0.85) * own
    truths = {"Intercept": -0.5, "x": 0.7, "z": 0.4}
    eta = 0.7 * x + 0.4 * z - 0.5
    y = eta + noise if family == "gaussian" else 1 * (special.ndtr(-noise) < special.expit(eta))
    table, survey = {"y": y, "x": x, "z": z, "c": c}, cr.Survey(clusters="c")
    fit = cr.fit("y ~ x + z", table, family=family, survey=survey, draws=500, seed=number)
    return {name: _holds(fit.draws()[name], truth) for name, truth in truths.items()}, []


def smooth_covers(clusters, number):
    """Return whether a curve's intervals hold, where its predictor is the same within a cluster."""
    rng, c = np.random.default_rng([28, clusters, number]), np.arange(clusters).repeat(20)
    x, grid = rng.random(clusters)[c], [0.2, 0.5, 0.8]
    y = np.sin(4 * x) + rng.normal(0, 0.6, clusters)[c] + rng.normal(0, 0.6, len(c))
    table = {"y": y, "x": x, "c": c, "w": rng.uniform(1, 3, len(c))}
    survey = cr.Survey(weights="w", clusters="c")
    curve = cr.fit("y ~ s(x)", table, survey=survey, draws=250, seed=number).expected({"x": grid})
    pairs = zip(grid, curve.values.T, strict=True)
    return {f"at {at}": _holds(draws, np.sin(4 * at)) for at, draws in pairs}, []


# Each noise, and how its scale grows with a predictor that runs from 0 to 2.
NOISES = {
    "unequal": (stats.norm(), 1.0),
    "skewed": (stats.expon(), 0.0),
    "unequal and skewed": (stats.lognorm(0.7), 1.0),
}
QUANTILES = [(0.5, 100), (0.25, 400), (0.75, 200), (0.9, 400)]


def quantile_covers(noise, q, rows, number):
    """Return whether each coefficient's interval holds the truth, and the names of any findings."""
    rng, (law, growth) = np.random.default_rng([26, rows, number]), NOISES[noise]
    x, g = rng.uniform(0, 2, rows), rng.integers(0, 2, rows)
    y = 1 + 2 * x + g + (0.5 + growth * (x + g / 2)) * law.ppf(rng.random(rows))
    table, height = {"y": y, "x": x, "g": g}, law.ppf(q)
    fit = cr.fit("y ~ x + g", table, family=f"quantile({q})", draws=500, seed=number)
    truths = {"Intercept": 1 + height / 2, "x": 2 + growth * height, "g": 1 + growth * height / 2}
    held = {name: _holds(fit.draws()[name], truth) for name, truth in truths.items()}
    return held, [finding.name for finding in cr.check(fit).findings]


# With the quantile and the rows: a skewed predictor, or a label with a level of so many rows.
LEVERAGES = [
    ("lognormal", 0.5, 30),
    ("lognormal", 0.75, 200),
    ("Cauchy", 0.5, 50),
    ("Cauchy", 0.25, 200),
    (3, 0.5, 60),
    (6, 0.5, 200),
    (5, 0.75, 100),
]


def leverage_covers(kind, q, rows, number):
    """Return whether each interval holds the truth, where a few noisy rows have high leverage."""
    rng = np.random.default_rng([27, rows, number])
    if isinstance(kind, int):
        x = 1.0 * (np.arange(rows) < kind)
    else:
        x = rng.lognormal(0, 1.5, rows) if kind == "lognormal" else abs(rng.standard_cauchy(rows))
    y, height = 1 + x + (1 + x) * rng.standard_normal(rows), stats.norm.ppf(q)
    fit = cr.fit("y ~ x", {"y": y, "x": x}, family=f"quantile({q})", draws=500, seed=number)
    return {name: _holds(fit.draws()[name], 1 + height) for name in ("Intercept", "x")}, []


def _report(title, found, most=MOST):
    shares = pd.DataFrame([held for held, _ in found]).mean()
    alarms = np.mean([bool(names) for _, names in found])
    good = shares.between(LEAST, most).all() and alarms <= MOST_FALSE_ALARMS
    each = ", ".join(f"{name} {share:.1%}" for name, share in shares.items())
    named = Counter(name for _, names in found for name in names).most_common(3)
    print(f"{title:40} {each}; any finding {alarms:.1%}" + ("" if good else f"  MISSED {named}"))
    return bool(good)


def surveys(pool, count):
    # With 1,000 samples, the limits are four standard errors from 95%.
    sets, passed = 5 * count // 2, True
    print(f"\nSurveys: 95% intervals, and findings on a sound model, in {sets:,} samples\n")
    for clusters in DESIGNS:
        for family in OUTCOMES:
            found = list(pool.map(partial(survey_covers, family, clusters), range(sets)))
            passed &= _report(f"{family}, {clusters} clusters", found)
        power = np.mean(list(pool.map(partial(finds_a_curve, clusters), range(sets // 10))))
        print(f"A curve is found first in {power:.0%}" + "  MISSED" * int(power < LEAST_POWER))
        passed &= power >= LEAST_POWER
    for family in OUTCOMES:
        found = list(pool.map(partial(unequal_clusters_cover, family), range(sets)))
        passed &= _report(f"{family}, 15 unequal clusters", found)
    found = list(pool.map(partial(smooth_covers, 25), range(sets)))
    passed &= _report("a smooth of 25 clusters", found)
    return bool(passed)


def quantiles(pool, count):
    # With fewer than 1,000, one of the 36 figures would often pass a limit by chance alone.
    sets, passed = max(5 * count // 2, 1000), True
    print(f"\nQuantiles: 95% intervals, and findings on a sound model, in {sets:,} data sets\n")
    for noise in NOISES:
        for q, rows in QUANTILES:
            found = list(pool.map(partial(quantile_covers, noise, q, rows), range(sets)))
            passed &= _report(f"{noise}, {q} of {rows} rows", found)
    for kind, q, rows in LEVERAGES:
        found = list(pool.map(partial(leverage_covers, kind, q, rows), range(sets)))
        title = f"a level of {kind}" if isinstance(kind, int) else f"a {kind} predictor"
        # A few rows cannot show how noisy they are, so intervals that always hold must be wide.
        passed &= _report(f"{title}, {q} of {rows} rows", found, most=1)
    return passed
