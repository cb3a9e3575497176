"""The outcome's mean and spread on the scale of the link, from which priors and samplers start."""

import math
from dataclasses import dataclass

import numpy as np

from credibly.arrays import Floats
from credibly.columns import mean_and_sd, without_residue
from credibly.errors import ModelError
from credibly.families import Family, Link
from credibly.priors import PredictorScale
from credibly.priors.defaults import WIDTH
from credibly.rows import MEAN, Response, Rows
from credibly.stats import weighted

# An intercept's prior is at least this many standard errors of the pooled estimate wide.
_POOLED_ERRORS = 20


@dataclass(frozen=True)
class OutcomeScale:
    """The outcome's location and spread, from which default priors follow.

    The working outcome's `mean`, per trial, has the link `level`, which rises there by `slope`.
    `noise` is the scale for the family's own parameters, and `predictor` that of the mean's linear
    predictor, less its offset.
    """

    mean: float
    level: float
    slope: float
    noise: float
    predictor: PredictorScale

    @classmethod
    def of(cls, rows: Rows, family: Family, link: Link) -> "OutcomeScale":
        if not family.models_mean:
            return cls(0, 0, 1, 1, PredictorScale(0, WIDTH * link.prior_scale, link.prior_scale))
        rows, family = family.rows_for_mean(rows), family.positive_part
        if (continued := rows.response.continued) is not None and not continued.all():
            rows = rows[~continued]
        y = family.working(rows.response.typical_values)
        weights, offset, seen = rows.weights, rows.offsets.get(MEAN), _share_seen(rows.response)
        observations = rows.response.observations
        count = weighted.count(y, observations)
        mean = float(weighted.total(y, weights)) / count
        if family.discrete:
            # Half an event keeps an outcome of all zeros, or all ones, on the link's scale.
            least = 0.5 / (count + 1)
            mean = float(np.clip(mean, least, 1 - least if link.is_to_probability else np.inf))
        level, slope = _tangent(link, mean)
        rest = y
        if offset is not None and link.is_identity:
            rest = without_residue(y - offset, np.abs(y))
        noise = mean_and_sd(rest, weights)[1]
        if (se := rows.response.se) is not None:
            # Estimates that happen to agree say nothing of how large an effect may be.
            noise = math.hypot(noise, math.exp(weighted.mean(np.log(se), weights)))
        # The more rows are censored, the more the recorded values understate the spread.
        noise /= seen

        centre, spread = level, 1.0
        if link.is_to_probability:
            # Even odds are a natural origin, which only a rare event has to leave.
            centre -= float(np.clip(level, -WIDTH, WIDTH))
        if offset is not None:
            centre -= _typical_offset(offset, observations, link)
        if link.has_units:
            spread = _spread(y, offset, weights, link, noise * abs(slope))
            # A count or a positive amount can vary even if the fitted rows are all equal.
            if not family.has_units:
                spread = max(spread, 1.0) if family.discrete else spread or abs(level)
        elif family.has_units and not noise:
            spread = 0.0
        spread *= link.prior_scale
        # Censoring also biases the outcome's mean, so the intercept's prior widens with it.
        width = WIDTH * spread * (1 if link.has_units else 1 - math.log(seen))
        if se is not None and link.is_identity:
            width = max(width, _POOLED_ERRORS / math.sqrt(weighted.total(se**-2, weights)))
        predictor = PredictorScale(centre, width, spread, is_measured=link.has_units)
        return cls(mean, level, slope, noise if family.has_units else 1.0, predictor)


def _share_seen(response: Response) -> float:
    """Return the share of rows that are bounded on both sides, or that bound each other."""
    if response.bounds is None:
        return 1.0
    left, right = weighted.mean(1.0 * np.isinf(response.bounds), response.weights)
    # The floor is for a fold of cross-validation in which every row is censored.
    return float(max(1 - left - right, min(left, right), 0.5 / len(response.bounds)))


def _tangent(link: Link, mean: float) -> tuple[float, float]:
    """Return the link of the mean, and its slope there."""
    if link.is_identity:
        return mean, 1.0
    with np.errstate(all="ignore"):
        step = 1e-6 * min(abs(mean), abs(1 - mean) if link.is_to_probability else np.inf)
        level, above = link.forward(np.array([mean, mean + step]))
        slope = (above - level) / step
    if not np.isfinite(slope):
        raise ModelError(
            f"The outcome averages {mean:.3g}, which the {link.name} link cannot give. Use "
            "link='identity'."
        )
    return float(level), float(slope)


def _typical_offset(offset: Floats, observations: Floats | None, link: Link) -> float:
    """Return the mean offset, or under a log link the log of the mean exposure."""
    if not link.is_log:
        return float(weighted.mean(offset, observations))
    return float(offset.max() + np.log(weighted.mean(np.exp(offset - offset.max()), observations)))


def _spread(
    y: Floats, offset: Floats | None, weights: Floats | None, link: Link, along_tangent: float
) -> float:
    """Return the sd of the outcome's link, less any offset. A curved link can stretch it."""
    with np.errstate(all="ignore"):
        linked = link.forward(y) - (0 if offset is None else offset)
    if link.is_identity or not np.isfinite(linked).all():
        return along_tangent
    return max(along_tangent, mean_and_sd(linked, weights)[1])
