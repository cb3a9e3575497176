"""Whether estimates differ by more than their known standard errors allow: Cochran's Q."""

import numpy as np

from credibly.advice.checks import counts
from credibly.advice.checks.finding import Finding
from credibly.advice.checks.fitted_model import FittedModel, Test
from credibly.advice.checks.remedy import Remedy, group_term
from credibly.display import significant
from credibly.formula.nodes import Name


def prepare(fitted: FittedModel) -> Test:
    def finding(_: int) -> Finding:
        ratio, ids = counts.variance_ratio(fitted), _row_ids(fitted)
        remedy = fitted.remedy(*(Remedy().add(group_term(Name(name))) for name in ids))
        return Finding(
            "overdispersion",
            f"{fitted.label} varies {significant(ratio, 2)} times as much as its standard errors "
            f"allow (I² is {1 - 1 / ratio:.0%}). The true effects differ, and the interval of the "
            "pooled one is too narrow.",
            "Give each row its own effect"
            + ("." if remedy else ": add a column that numbers the rows, say id, and (1 | id)."),
            remedy,
            picture="qq",
        )

    return Test(
        "Cochran's Q",
        lambda sets: np.sum(sets.residuals**2, axis=0)[None],
        lambda _: counts.quasi_gain(fitted),
        finding,
    )


def _row_ids(fitted: FittedModel) -> list[str]:
    """The columns that name each row. Sample sizes lie too far apart."""
    rows = len(fitted.table)
    found = [
        column
        for column in fitted.unused_columns
        if len(column.distinct) == rows and not (column.values % 1).any()
        if column.kind == "label" or np.ptp(column.values) < 2 * rows
    ]
    return [column.name for column in found]
