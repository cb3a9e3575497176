"""What the checks of counts share."""

import numpy as np

from credibly.advice.checks.fitted_model import FittedModel
from credibly.advice.checks.protocol import Statistic


def after_refitting(fitted: FittedModel, total: Statistic) -> Statistic:
    """Return the statistic `total`, adjusted for the estimation of the family's own parameters."""
    if not len(fitted.observed.other_scores):
        return lambda sets: total(sets)[None]
    measured = np.hstack([np.vstack([each.other_scores, total(each)]) for each in fitted.pilots])
    slopes = np.linalg.lstsq(measured[:-1].T, measured[-1])[0]
    return lambda sets: (total(sets) - slopes @ sets.other_scores)[None]


def spread_statistic(fitted: FittedModel) -> Statistic:
    """Return the score statistic for overdispersion (Dean, 1992)."""
    point = fitted.point
    # Rows with a larger variance say more, but none should say everything.
    weights = np.minimum(point.sd, np.quantile(point.sd, 0.95))
    slope = weights * point.skewness
    return after_refitting(fitted, lambda s: weights @ (s.residuals**2 - 1) - slope @ s.residuals)


def variance_ratio(fitted: FittedModel) -> float:
    """Return Pearson's chi-square over its degrees of freedom."""
    return float(np.sum(fitted.observed.residuals**2) / fitted.df)


def quasi_gain(fitted: FittedModel) -> float:
    """Return what a free factor on the variance adds to the log-likelihood, less a penalty."""
    ratio = max(variance_ratio(fitted), 1e-6)
    return fitted.n / 2 * (ratio - 1 - float(np.log(ratio))) - 1


def reason_to_skip(fitted: FittedModel) -> str | None:
    """Return why the checks of a count's spread do not apply, or None if they do."""
    point = fitted.point
    if not point.discrete or point.is_yes_or_no or point.family.has_categories:
        return "this is for counts"
    return "a row of follow-up has at most one event" if fitted.is_follow_up else None
