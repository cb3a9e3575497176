"""Coverage of a strong log hazard ratio, where many small strata each have their own baseline."""

from functools import partial

import numpy as np
import pandas as pd

import credibly as cr
from calibration import store

# Each design's strata, rows in each, and sd of the logs of the strata's Weibull shapes.
DESIGNS = {"30 strata of 7 rows": (30, 7, 0.0), "20 strata of 15 rows, unlike": (20, 15, 0.3)}
LEAST, MOST = 0.92, 0.98


def confounded_sets(sets, size, shapes_sd=0.0, seed=0):
    """Return times whose log hazard ratio is 1 for x, which is higher in the sets at more risk."""
    rng, own = np.random.default_rng(seed), np.arange(sets).repeat(size)
    risks, shapes = rng.normal(0, 0.6, sets)[own], rng.lognormal(0, shapes_sd, sets)[own]
    x, ends = rng.normal(risks), rng.uniform(0, 6, len(own))
    times = rng.exponential(np.exp(-x - risks)) ** (1 / shapes)
    return pd.DataFrame({"time": times.clip(max=ends), "died": times < ends, "x": x, "set": own})


def _estimate(design, number):
    table = confounded_sets(*design, seed=number)
    fit = cr.fit("Surv(time, died) ~ x + strata(set)", table, family="cox", draws=500, seed=number)
    return fit.summary().loc["x", ["mean", "lower", "upper"]].tolist()


def _estimates(count, name):
    return store.results(f"strata {name}", count, partial(_estimate, DESIGNS[name]))


def strata(pool, count):
    """Print how often the intervals hold the truth, and return whether that is as it should be."""
    print(f"\nA log hazard ratio of 1 among small strata: {count} data sets each\n")
    passed = True
    for name, found in zip(DESIGNS, pool.map(partial(_estimates, count), DESIGNS), strict=True):
        means, lower, upper = np.transpose(found)
        share = np.mean((lower < 1) & (upper > 1))
        passed &= (good := LEAST <= share <= MOST)
        print(f"{name:30} mean {means.mean():.3f}, cover {share:.1%}" + "  MISSED" * int(not good))
    return passed
