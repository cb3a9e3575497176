"""Survey fits beside R's survey package, and quantiles beside quantreg."""

from functools import partial

import numpy as np
import pandas as pd

import credibly as cr
from benchmarks.beside_r import Case, beside_r, fitting

_NHANES = cr.Survey(weights="WTMEC2YR", strata="SDMVSTRA", clusters="SDMVPSU")
_MADE = cr.Survey(weights="w", strata="h", clusters="c")
_TERMS = " + ".join(f"x{j}" for j in range(8))


def _made(rows):
    """Return clusters of 50 rows in strata of 10 clusters, with eight predictors."""
    rng, cluster = np.random.default_rng(rows), np.arange(rows) // 50
    table = pd.DataFrame(rng.standard_normal((rows, 8))).add_prefix("x")
    y = table["x0"] + 0.3 * rng.standard_normal(rows)[cluster] + rng.standard_normal(rows)
    return table.assign(y=y, yes=1 * (y > 0), w=rng.uniform(1, 5, rows), c=cluster, h=cluster // 10)


def _logistic(name, table, formula, survey):
    design = f"svydesign(~{survey.clusters}, strata = ~{survey.strata}, weights = ~{survey.weights}"
    call = f"svyglm({formula}, {design}, data = d, nest = TRUE), family = quasibinomial)"
    return Case(name, table, fitting(formula, "bernoulli", survey=survey), call, ["survey"])


def _quantile(name, table, formula):
    call = f"summary(rq({formula}, 0.75, d, method = 'fn'), se = 'nid')"
    return Case(name, table, fitting(formula, "quantile(0.75)"), call, ["quantreg"])


def surveys():
    """Surveys and quantiles: our fit, and then loo, check and effects, over R's estimate"""
    load, formula = cr.datasets.load, "HI_CHOL ~ factor(race) + agecat + RIAGENDR"
    cases = [_logistic("nhanes", partial(load, "nhanes"), formula, _NHANES)]
    for rows in (10_000, 100_000):
        cases.append(_logistic(f"survey, {rows:,}", partial(_made, rows), f"yes ~ {_TERMS}", _MADE))
    cases.append(_quantile("engel", partial(load, "engel"), "foodexp ~ income"))
    cases.append(_quantile("quantile, 10,000", partial(_made, 10_000), f"y ~ {_TERMS}"))
    beside_r(cases, then=[cr.loo, cr.check, cr.effects])


BENCHMARKS = [surveys]
