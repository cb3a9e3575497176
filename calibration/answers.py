"""Whether the interval that a user would publish holds the truth.

Each study's first model goes to `suggest`, and the answer is its `after` for `treated`.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

import credibly as cr
from calibration.studies import STUDIES

LEAST_OVERALL, LEAST_IN_A_STUDY, MOST_WIDTH = 0.9, 0.75, 1.3


class Record(NamedTuple):
    """The shares of a study's tables in which the first and the last interval held the truth.

    `width` is the last interval's median width, over what its errors call for.
    """

    before: float
    after: float
    width: float
    model: str


def answer(name, seed):
    """Return how the answers to one table of a study stand to the truth."""
    formula, family, truth, table = STUDIES[name](seed)
    found = cr.suggest(cr.fit(formula, table, family=family, seed=1))
    row = found.effects.set_index("term").loc["treated"]
    return {
        "before": bool(row["before_lower"] < truth < row["before_upper"]),
        "after": bool(row["after_lower"] < truth < row["after_upper"]),
        "error": row["after"] - truth,
        "width": row["after_upper"] - row["after_lower"],
        "model": f"{found.best.formula}, {found.best.family}",
    }


def record_of(answers):
    runs = pd.DataFrame(answers)
    needed = 2 * 1.96 * np.sqrt(np.mean(runs["error"] ** 2))
    width = runs["width"].median() / needed
    return Record(runs["before"].mean(), runs["after"].mean(), width, runs["model"].mode()[0])
