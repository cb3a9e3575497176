"""Imputed fits: two real tables beside mice, and a made one at growing sizes."""

from functools import partial

import numpy as np
import pandas as pd

import credibly as cr
from benchmarks.beside_r import DATA, Case, beside_r, fitting
from benchmarks.large import measured, print_measured
from benchmarks.peers import run_module


def made_table(rows):
    """Return a yes-or-no outcome with four predictors, of which two lack 30% by the outcome."""
    rng = np.random.default_rng(1)
    a, b = rng.normal(size=(2, rows))
    x, label = rng.normal(0.5 * a), rng.logistic(0.5 * b) > 0
    y = rng.logistic(0.7 * x + 0.5 * label + 0.3 * a - 0.3 * b) > 0
    table = pd.DataFrame({"y": 1 * y, "a": a, "b": b, "x": x, "label": np.where(label, "u", "v")})
    for name in ("x", "label"):
        table[name] = table[name].mask(rng.random(rows) < np.where(y, 0.4, 0.2))
    return table


def _nlsy():
    table = pd.read_csv(DATA / "nlsy.csv", usecols=["ppvtr_36", "momage", "momed", "momrace"])
    return table.assign(momrace=table["momrace"].map({1: "a", 2: "b", 3: "c"}))


def _case(name, table, formula, family, r_family):
    r = f"pool(with(mice(d, m = 20, printFlag = FALSE), glm({formula}, {r_family})))"
    return Case(name, table, fitting(formula, family, impute=True), r, ["mice"])


def imputation():
    """An imputed fit, over mice with 20 imputations and glm"""
    pbc = "died ~ age + log_bili + log_copper + log_chol + hepato"
    beside_r(
        [
            _case("pbc", partial(cr.datasets.load, "pbc"), pbc, "bernoulli", "binomial"),
            _case("nlsy", _nlsy, "ppvtr_36 ~ momage + momed + momrace", "gaussian", "gaussian"),
            _case(
                "5,000 rows",
                partial(made_table, 5000),
                "y ~ a + b + x + label",
                "bernoulli",
                "binomial",
            ),
        ]
    )


def large_imputations():
    """An imputed fit of 10,000 and of 100,000 rows, each in a process of its own"""
    for rows in (10_000, 100_000):
        print_measured(f"{rows:,} rows", run_module("imputation", str(rows)))


def main(rows):
    table, work = made_table(int(rows)), fitting("y ~ a + b + x + label", "bernoulli", impute=True)
    return measured(lambda: work(table, 1))


BENCHMARKS = [imputation, large_imputations]
