"""Survival designs beside coxph, and com_poisson beside glmmTMB."""

from functools import partial

import numpy as np
import pandas as pd

import credibly as cr
from benchmarks.beside_r import DATA, Case, beside_r, fitting


def _trial(rows, centres):
    """Return a trial whose centres differ in the level and in the shape of their hazards."""
    rng = np.random.default_rng(0)
    centre, arm, age = rng.integers(centres, size=rows), np.arange(rows) % 2, rng.normal(size=rows)
    risks = np.exp(0.3 * age - 0.4 * arm + rng.normal(0, 0.4, centres)[centre])
    times = rng.exponential(1 / risks) ** rng.lognormal(0, 0.2, centres)[centre]
    ends = rng.uniform(0, 3, rows)
    columns = {"arm": arm, "age": age, "centre": centre}
    return pd.DataFrame({"time": times.clip(max=ends), "died": 1 * (times < ends), **columns})


def _table(name):
    if isinstance(name, tuple):
        return _trial(*name)
    path = DATA / f"{name}.csv"
    return pd.read_csv(path) if path.exists() else cr.datasets.load(name)


def _cox(name, table, formula, call=None):
    call = call or f"coxph({formula}, d)"
    return Case(name, partial(_table, table), fitting(formula, "cox"), call, ["survival"])


def survival():
    """Late entry, strata, tv(), repeated events and competing risks, over coxph's time"""
    along = "function(x, t, ...) x * log(t)"
    changing = f"coxph(Surv(time, status) ~ trt + karno + tt(karno), d, tt = {along})"
    by_centre = "Surv(time, died) ~ arm + age + strata(centre)"
    states = 'factor(cause, c("none", "death", "progression"))'
    causes = f"coxph(Surv(months, {states}) ~ age + sex, d, id = seq_len(nrow(d)))"
    beside_r(
        [
            _cox(
                "heart_start_stop",
                "heart",
                "Surv(start, stop, event) ~ age + year + surgery + transplant",
            ),
            _cox("lung_strata", "lung", "Surv(time, died) ~ age + ph_ecog + strata(sex)"),
            _cox("veteran_4_strata", "veteran", "Surv(time, status) ~ karno + strata(celltype)"),
            _cox("trial_10_strata", (600, 10), by_centre),
            _cox("trial_40_strata", (1000, 40), by_centre),
            _cox("channing_late_entry", "channing", "Surv(entry, exit, cens) ~ sex"),
            _cox("veteran_tv", "veteran", "Surv(time, status) ~ trt + tv(karno)", changing),
            _cox("cgd_repeated", "cgd", "Surv(tstart, tstop, status) ~ treat + age + cluster(id)"),
            _cox(
                "mgus2_competing",
                "mgus2",
                'Surv(months, cause, censored = "none") ~ age + sex',
                causes,
            ),
        ]
    )


def com_poisson():
    """Counts that vary too little, over glmmTMB's time"""
    formula = "parity ~ age + education"
    call = f"glmmTMB({formula}, d, family = compois())"
    beside_r(
        [
            Case(
                "infert",
                partial(_table, "infert"),
                fitting(formula, "com_poisson"),
                call,
                ["glmmTMB"],
            )
        ]
    )


BENCHMARKS = [survival, com_poisson]
