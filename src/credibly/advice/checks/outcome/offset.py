"""An exposure that was given as an offset without its logarithm."""

import numpy as np

from credibly.advice.checks.algebra import poisson_means
from credibly.advice.checks.finding import Finding, Part, Pattern
from credibly.advice.checks.fitted_model import FittedModel
from credibly.advice.checks.protocol import Check, Verdict
from credibly.advice.checks.remedy import Remedy, call
from credibly.formula.expressions import evaluate_numbers
from credibly.formula.nodes import Call, walk


@Check.of(Part.OUTCOME, explains=(Part.OUTCOME, Part.MEAN, Part.NOISE), is_decisive=True)
def offset(fitted: FittedModel) -> Verdict:
    """Report an offset whose logarithm is 50 times as likely, since it may be logged already."""
    fit, point = fitted.fit, fitted.point
    if fit is None or len(offsets := fit.design.formula.offsets) != 1 or fit.link != "log":
        return "this is for one offset, under a log link"
    (node,) = offsets
    if any(isinstance(part, Call) and part.function.startswith("log") for part in walk(node)):
        return None
    exposure = fitted.at_rows(evaluate_numbers(node, fit.frame.scope) * np.ones(len(fitted.table)))
    if exposure.min() <= 0 or point.y.min() < 0 or not point.y.any():
        return None
    means = poisson_means(point.y, point.x, np.log(exposure))
    spread = max(float(np.sum((point.y - means) ** 2 / means)) / fitted.df, 1e-12)
    as_it_is = poisson_means(point.y, point.x, exposure)
    readings = np.clip([means, fitted.mean, as_it_is], 1e-300, 1e150)
    logged, *as_given = np.log(readings) @ point.y - readings.sum(axis=1)
    if (gain := (logged - max(as_given)) / spread) < np.log(50):
        return None
    return Finding(
        f"An offset is added on the log scale, so offset({node}) says that each unit of {node} "
        f"multiplies {fitted.label} by 2.7. The data fit better with {fitted.label} in proportion "
        f"to {node}.",
        f"Use offset(log({node})).",
        fitted.remedy(Remedy().remove(call("offset", node)).add(call("offset", call("log", node)))),
        Pattern(str(node), exposure, fitted.residuals),
        gain,
    )
