"""Curves of three kinds, beside the R calls that fit them from starting values."""

from functools import partial

import pandas as pd

from benchmarks.beside_r import DATA, Case, beside_r, fitting

RYEGRASS_PRIORS = {"top": "normal(0, 20)", "ed50": "lognormal(1, 2)", "hill": "lognormal(0.5, 1.5)"}

CASES = [
    Case(
        "puromycin",
        partial(pd.read_csv, DATA / "puromycin.csv"),
        fitting("rate ~ SSmicmen(conc, Vm, K); Vm ~ state"),
        'nls(rate ~ (Vm + change * (state == "untreated")) * conc / (K + conc), d,'
        " start = list(Vm = 200, change = 0, K = 0.05))",
    ),
    Case(
        "ryegrass",
        partial(pd.read_csv, DATA / "ryegrass.csv"),
        fitting("rootl ~ nl(top / (1 + (conc / ed50)^hill))", priors=RYEGRASS_PRIORS),
        "nls(rootl ~ top / (1 + (conc / ed50)^hill), d, start = list(top = 8, ed50 = 3, hill = 2))",
    ),
    Case(
        "theoph",
        partial(pd.read_csv, DATA / "theoph.csv"),
        fitting(
            "conc ~ SSfol(Dose, Time, lKe, lKa, lCl); lKa ~ (1 | Subject); lCl ~ (1 | Subject)"
        ),
        "nlme(conc ~ SSfol(Dose, Time, lKe, lKa, lCl), d, fixed = lKe + lKa + lCl ~ 1,"
        " random = pdDiag(lKa + lCl ~ 1), groups = ~Subject, start = c(-2.4, 0.5, -3.2))",
        ["nlme"],
    ),
]


def nonlinear():
    """Non-linear formulas, with no starting values."""
    beside_r(CASES)


BENCHMARKS = [nonlinear]
