"""What the checks of counts share."""

import numpy as np

from credibly.advice.checks.fitted_model import DataSets, FittedModel
from credibly.advice.checks.protocol import Statistic
from credibly.arrays import Floats
from credibly.seeds import streams_from


def after_refitting(fitted: FittedModel, total: Statistic) -> Statistic:
    """Return `total` less its regression on the scores of the family's own parameters."""
    if not len(fitted.point.other_scores(fitted.point.y[:, None])):
        return lambda sets: total(sets)[None]

    def scores(sets: DataSets) -> Floats:
        assert sets.y is not None
        return fitted.point.other_scores(sets.y)

    (most, at_once), streams = fitted.sets_within_reach(100), streams_from(0)
    pilots = (fitted.simulate(at_once, streams) for _ in range(0, most, at_once))
    measured = np.hstack([np.vstack([scores(pilot), total(pilot)]) for pilot in pilots])
    slopes = np.linalg.lstsq(measured[:-1].T, measured[-1])[0]
    return lambda sets: (total(sets) - slopes @ scores(sets))[None]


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
    """Return why there is no spread to check: that of a single event follows from its chance."""
    point = fitted.point
    if not point.discrete or point.is_yes_or_no or point.family.has_categories:
        return "this is for counts"
    return "a row of follow-up has at most one event" if fitted.is_follow_up else None
