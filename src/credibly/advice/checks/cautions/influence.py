"""A few rows that move an estimate by more than its uncertainty."""

from contextlib import suppress

import numpy as np

from credibly.advice.checks.finding import Finding, Part
from credibly.advice.checks.fitted_model import FittedModel
from credibly.advice.checks.protocol import Check, Verdict
from credibly.advice.checks.submodels import main
from credibly.arrays import Floats, Ints
from credibly.errors import ModelError, named_rows
from credibly.scoring.leave_one_out import loo
from credibly.scoring.scorable import predictions_of
from credibly.views.fitted import draws_for

_FEW_DRAWS = 40


@Check.of(Part.CAUTION)
def influence(fitted: FittedModel) -> Verdict:
    """Caution if leaving out the most influential rows would move an estimate by over one sd."""
    if "log_lik" in predictions_of(fitted.model).lacks:
        return "there is no log-likelihood"
    if fitted.fit and fitted.fit.posterior.sandwich:
        return "a sandwich covariance already takes in each row's influence"
    if not len(rows := _suspects(fitted)):
        return None
    part = main(fitted)[0]
    shift, estimate = max(_named_shifts(part, rows), default=(0.0, ""))
    if shift < 1.0:
        return None
    named = named_rows(fitted.labels[rows])
    return Finding(
        f"Without {named}, {estimate} would move by about {shift:.1f} sds.",
        "Check the values there, and see whether the conclusions hold without them.",
        picture="influence",
    )


def _suspects(fitted: FittedModel) -> Ints:
    """Return the rows whose p_loo, or its WAIC approximation, is over 1 and far above the rest."""
    p_loo = None
    if predictions_of(fitted.model).exact:
        with suppress(ModelError):  # Without some row, the others are fitted exactly.
            p_loo = loo(fitted.model).row_p_loo
    if p_loo is None:
        most = min(400, draws_for(len(fitted.table)))
        # In a long table, a few draws usually show that no row comes near.
        for draws in [_FEW_DRAWS] * (len(fitted.table) > 2000) + [most]:
            log_lik = predictions_of(fitted.model, draws=draws).log_lik
            if (p_loo := log_lik.per_row(lambda _, values: values.var(axis=1))).max() < 0.3:
                break
    assert p_loo is not None
    rest = (p_loo.sum() - p_loo) / max(len(p_loo) - 1, 1)
    times = 5.0
    if fitted.formula is None or fitted.formula.latent:
        # Every row moves its own group or curve, by about a chi-square: allow for the largest.
        times = 2.5 * np.log(20 * len(p_loo))
    rows = np.flatnonzero((p_loo > 1.0) & (p_loo > times * rest))
    return rows[np.argsort(-p_loo[rows])]


def _named_shifts(fitted: FittedModel, rows: Ints) -> list[tuple[float, str]]:
    """Return each estimate's shift in sds, and its name. An intercept counts only if alone."""
    shifts, sds = _shifts(fitted, rows)
    if fitted.fit is None:
        return [(float((shifts / sds).max()), "the predictions")]
    names = {place: str(v.node) for v in fitted.variables for place in fitted.places_of(v)}
    names = dict(enumerate(fitted.point.names)) or names
    if fitted.fit.design.formula.has_levels:  # Their effects add to the uncertainty.
        draws = fitted.fit.draws()
        for place, name in names.items():
            sds[place] = max(sds[place], draws[name].std() if name in draws else 0)
    sizes, varying = shifts / sds, np.flatnonzero(np.ptp(fitted.point.x, axis=0))
    if not len(varying):
        return [(float(size), "the intercept") for size in sizes]
    words = {place: f"the estimate for {name}" for place, name in names.items()}
    return [(float(sizes[j]), words.get(j, "a coefficient")) for j in varying.tolist()]


def _shifts(fitted: FittedModel, rows: Ints) -> tuple[Floats, Floats]:
    """Return each coefficient's one-step change without `rows` (DFBETA), and its sd."""
    x, is_out = fitted.point.direction(fitted.point.x), np.isin(fitted.positions, rows)
    lengths = np.maximum(np.linalg.norm(x, axis=0), 1e-300)
    x, residuals = x / lengths, fitted.observed.residuals[:, 0]
    information, out = x.T @ x, x[is_out]
    step = np.linalg.lstsq(information - out.T @ out, out.T @ residuals[is_out], rcond=1e-10)[0]
    variances = np.linalg.pinv(information, hermitian=True).diagonal()
    if not fitted.point.discrete:
        rest = (residuals + x @ step)[~is_out]
        variances = variances * (rest @ rest) / max(fitted.df - is_out.sum(), 1)
    return np.abs(step) / lengths, np.sqrt(np.maximum(variances, 1e-12)) / lengths
