"""What these questions need of a fit and of two fits together, and how they name one."""

from typing import Any

import numpy as np

from credibly.errors import ModelError, quoted
from credibly.fitting import FitRecord
from credibly.predict.covariates import numbers_of


def require_posterior(fit: Any, call: str, may_be_imputed: bool = False) -> None:
    """Raise unless the fit is a reliable posterior, of a true likelihood and of one table."""
    if not isinstance(fit, FitRecord):
        raise ModelError(f"{call} needs a result of credibly.fit, not a {type(fit).__name__}.")
    model, reason = fit.model, None
    if fit.request.prior_only:
        reason = "its draws are from the priors alone. Fit it to the data."
    elif fit.posterior.trouble:
        reason = f"its draws cannot be relied on. {fit.posterior.trouble}"
    elif fit.imputations is not None and not may_be_imputed:
        reason = (
            "its draws are pooled over imputed tables, so it has no one likelihood or set of rows. "
            "Fit it to the complete rows."
        )
    elif model.family.quantile is not None:
        reason = (
            "a quantile's model does not say how the outcome is distributed. Use a family that "
            "does, such as 'student_t' or 'skew_normal'."
        )
    elif fit.posterior.sandwich is not None:
        reason = (
            "its intervals come from a survey's design, and not from a model of how the rows "
            "arose. Put the design in the model, as with (1 | cluster)."
        )
    if reason:
        raise ModelError(f"{call} cannot use {fit.design.formula}: {reason}")


def require_same_rows(a: FitRecord, b: FitRecord, call: str) -> None:
    """Raise unless two fits have the same rows and weights, and agree in the columns they share."""
    columns, others = a.frame.scope.columns, b.frame.scope.columns
    remedy = "Fit both to one table, less the rows that either model would drop."
    if not a.frame.index.equals(b.frame.index):
        counts = len(a.frame.index), len(b.frame.index)
        how = "{:,} and {:,} rows".format(*counts) if len(set(counts)) > 1 else "different ones"
        raise ModelError(f"{call} needs fits of the same rows, and these have {how}. {remedy}")
    if not are_equal(a.model.rows.weights, b.model.rows.weights):
        raise ModelError(f"{call} needs fits of the same rows, and these weight them differently.")
    for name in (n for n in columns if n in others and a.design.kinds[n] == b.design.kinds[n]):
        if not are_equal(numbers_of(columns[name]), numbers_of(others[name])):
            raise ModelError(
                f"{call} needs fits of the same rows, and these differ in {quoted(name)}. {remedy}"
            )


def model_in_words(fit: FitRecord) -> str:
    """Return a fit's formula, with its family and any link but the usual one."""
    family, link = fit.model.family, fit.model.link.name
    return f"{fit.design.formula} ({family.in_words}{f', {link} link' * (link != family.links[0])})"


def are_equal(a: Any, b: Any) -> bool:
    """Return whether two arrays are equal, or are both None."""
    return a is b if a is None or b is None else np.array_equal(a, b, equal_nan=True)
