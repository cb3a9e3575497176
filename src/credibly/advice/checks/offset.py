"""Whether an exposure was given as an offset without its logarithm."""

import numpy as np

from credibly.advice.checks.finding import Finding, Pattern
from credibly.advice.checks.fitted_model import FittedModel
from credibly.advice.checks.log_linear import poisson_log_lik, poisson_means
from credibly.advice.checks.remedy import Remedy, call
from credibly.formula.expressions import evaluate_numbers
from credibly.formula.nodes import (
    Call,
    walk,
)

# Enough to make the logarithm 50 times as likely.
_LEAST_GAIN = 4.0


def find(fitted: FittedModel) -> Finding | str | None:
    """The column may hold logarithms already, so the data decide between the two readings."""
    fit, point = fitted.fit, fitted.point
    if fit is None or len(offsets := fit.design.formula.offsets) != 1 or fit.link != "log":
        return "this is for one offset, under a log link"
    (node,) = offsets
    if any(isinstance(part, Call) and part.function.startswith("log") for part in walk(node)):
        return None
    exposure = fitted.at_rows(
        np.broadcast_to(evaluate_numbers(node, fit.frame.scope), len(fitted.table))
    )
    if exposure.min() <= 0 or point.y.min() < 0 or not point.y.any():
        return None
    means = poisson_means(point.y, point.x, np.log(exposure))
    spread = max(float(np.sum((point.y - means) ** 2 / means)) / fitted.df, 1e-12)
    as_given = max(
        poisson_log_lik(point.y, each)
        for each in (fitted.mean, poisson_means(point.y, point.x, exposure))
    )
    if (gain := (poisson_log_lik(point.y, means) - as_given) / spread) < _LEAST_GAIN:
        return None
    return Finding(
        "offset",
        f"An offset is added on the log scale, so offset({node}) says that each unit of {node} "
        f"multiplies {fitted.label} by 2.7. The data fit better with {fitted.label} in proportion "
        f"to {node}.",
        f"Use offset(log({node})).",
        fitted.remedy(Remedy().remove(call("offset", node)).add(call("offset", call("log", node)))),
        gain,
        Pattern(str(node), exposure, fitted.residuals),
    )
