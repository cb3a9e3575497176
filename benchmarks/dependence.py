"""Visits and series: three real models beside R, and a large trial alone."""

from functools import partial

import numpy as np
import pandas as pd

import credibly as cr
from benchmarks.beside_r import Case, beside_r, fitting
from benchmarks.large import measured, print_measured
from benchmarks.peers import run_module

CASES = [
    Case(
        "btheb, an MMRM",
        partial(cr.datasets.load, "btheb"),
        fitting("bdi ~ pre + treatment * visit + unstr(visit, id); sigma ~ visit"),
        "mmrm(bdi ~ pre + treatment * visit + us(visit | id), d)",
        ["mmrm"],
        "d$id <- factor(d$id); d$visit <- factor(d$visit)",
    ),
    Case(
        "huron, AR(2) errors",
        partial(cr.datasets.load, "huron"),
        fitting("y ~ year + ar(year, p = 2)"),
        "arima(d$y, c(2, 0, 0), xreg = d$year - 1920)",
    ),
    Case(
        "seatbelts, a latent series",
        partial(cr.datasets.load, "seatbelts"),
        fitting("DriversKilled ~ law + month + ar(t)", "poisson"),
        "glmmTMB(DriversKilled ~ law + month + ar1(0 + time | one), d, poisson)",
        ["glmmTMB"],
        "d$time <- factor(d$t); d$one <- factor(1)",
    ),
]


def large_trial(rows=100_000, visits=6):
    """Return a trial in which a subject misses each visit with a chance of a tenth."""
    rng, subjects = np.random.default_rng(1), round(1.2 * rows / visits)
    subject, visit = np.divmod(np.arange(subjects * visits), visits)
    correlation = 0.3 + 0.7 * 0.7 ** np.abs(np.subtract.outer(*[np.arange(visits)] * 2))
    errors = rng.multivariate_normal(np.zeros(visits), correlation, subjects).ravel()
    arm, baseline = subject % 2, rng.normal(size=subjects)[subject]
    y = 0.5 * baseline + 0.1 * arm * visit + (1 + visit / 10) * errors
    table = pd.DataFrame({"id": subject, "visit": visit, "arm": arm, "baseline": baseline, "y": y})
    return table[rng.random(len(table)) > 0.1][:rows]


def dependence():
    """An MMRM, AR(2) errors and a series of counts, over R's point estimate"""
    beside_r(CASES)


def large_visits():
    """An MMRM of 100,000 rows, in a process of its own"""
    print_measured("100,000 rows", run_module("dependence"))


def main():
    table = large_trial()
    formula = "y ~ baseline + arm * factor(visit) + unstr(visit, id); sigma ~ factor(visit)"
    return measured(lambda: cr.fit(formula, table, seed=1))


BENCHMARKS = [dependence, large_visits]
