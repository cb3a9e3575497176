"""Estimates that depend on the priors."""

import numpy as np
import pandas as pd

from credibly.advice.checks.finding import Finding, Part
from credibly.advice.checks.fitted_model import FittedModel
from credibly.advice.checks.protocol import Check, Verdict
from credibly.arrays import Floats
from credibly.errors import listing, quoted
from credibly.fitting.follow_up import baseline_parameters
from credibly.regression import Fit
from credibly.summaries import DRAW_COLUMNS

# Per doubling of the prior's weight: a shift of the mean in sds, and a change of the sd.
_SHIFT, _SHRINKAGE = 0.25, 0.15


@Check.of(Part.CAUTION)
def prior_sensitivity(fitted: FittedModel) -> Verdict:
    """Apply power-scaling (Kallioinen and others, 2024), by its derivative at the posterior.

    Raising the prior to a power changes the mean of f at the rate cov(f, log prior).
    """
    if fitted.fit is None:
        return "the priors are not known"
    draws = fitted.fit.draws().drop(columns=list(DRAW_COLUMNS))
    if shrinkage := fitted.fit.model.shrinkage:
        # The data are not expected to settle these. What counts is whether the estimates move.
        draws = draws.drop(columns=shrinkage.names)
    # The priors of a hazard's course are there to smooth it, and nobody reports its parameters.
    draws = draws.drop(columns=baseline_parameters(fitted.fit.design, fitted.fit.model))
    log_prior = fitted.fit.log_prior()
    if fitted.fit.model.family.quantile is not None and "sigma" in draws:
        # This only scales a working likelihood, and no estimate or interval rests on it.
        log_prior = log_prior - fitted.fit.model.priors["sigma"].log_density(
            draws.pop("sigma").to_numpy()
        )
    if fitted.curve or fitted.fit.posterior.sandwich:
        draws, log_prior = _for_long_tails(fitted.fit, draws, log_prior)
    if len(draws) < 100:
        return "there are too few draws"
    z = ((draws - draws.mean()) / draws.std()).to_numpy()
    pull = np.log(2) * (log_prior - log_prior.mean()) / len(z)
    noise = 4 * np.log(2) * log_prior.std() / np.sqrt(len(z) / 2)
    shift, shrinkage = np.abs(pull @ z), np.abs(pull @ (z * z)) / 2
    size = np.maximum((shift - noise) / _SHIFT, (shrinkage - noise) / _SHRINKAGE)
    flagged = [j for j in np.argsort(-size) if size[j] > 1]
    if not flagged:
        return None
    top = flagged[0]
    change = f"move the estimate of {quoted(draws.columns[top])} by {shift[top]:.1f} sds"
    if shift[top] / _SHIFT < shrinkage[top] / _SHRINKAGE:
        change = f"change the sd of {quoted(draws.columns[top])} by {shrinkage[top]:.0%}"
    return Finding(
        f"The priors matter for {listing(draws.columns[flagged], most=5)}: doubling their weight "
        f"would {change}.",
        "Make sure that the priors say what you believe, and report them.",
        picture="posterior",
    )


def _for_long_tails(
    fit: Fit, draws: pd.DataFrame, log_prior: Floats
) -> tuple[pd.DataFrame, Floats]:
    """Return normal scores, and a log prior without its extremes, since a few draws lie far out."""
    from scipy.special import ndtri

    for each in (each for each in fit.model.mean.inner if each.is_constant):
        # A lognormal is a normal prior for a log. To raise its Jacobian to a power says nothing.
        if fit.model.priors[each.parameter].name == "lognormal":
            log_prior = log_prior + np.log(draws[each.parameter].to_numpy())
    scores = ndtri((draws.rank() - 0.5) / len(draws))
    return scores, log_prior.clip(*np.quantile(log_prior, [0.005, 0.995]))
