"""The quantity that a first fit was asked for, as a later fit of the same rows can give it."""

from dataclasses import replace

import numpy as np

from credibly.arrays import Floats
from credibly.errors import ModelError
from credibly.estimates.scales import Scale
from credibly.fitting import FitRecord
from credibly.predict.quantities import (
    LogHazard,
    Mean,
    Probabilities,
    Quantity,
    events_by,
    log_hazard_at,
    mean_of,
    survival_past,
)
from credibly.predict.transforms import Step, Transform, WrittenOutcome


def translated(scale: Scale, first: FitRecord, later: FitRecord) -> Scale:
    """Return the `first` fit's scale, with the quantity that gives it under the `later` one."""
    if later.model is first.model:
        return scale
    try:
        if not np.array_equal(first.frame.used, later.frame.used):
            raise ModelError("They are fits of different rows.")
        return replace(scale, quantity=_quantity(scale, first, later))
    except ModelError as error:
        raise ModelError(
            f"{later.design.formula} ({later.model.family.name}) cannot give the {scale.average} "
            f"of {scale.outcome} as {first.design.formula} does. {error}"
        ) from error


def _quantity(scale: Scale, first: FitRecord, later: FitRecord) -> Quantity:
    before, after = first.model.family, later.model.family
    if after.has_labels:
        return _from_categories(scale, first, later)
    if before.has_labels:
        raise ModelError("It gives no probability for each category.")
    ours, theirs = WrittenOutcome.of(first.frame), WrittenOutcome.of(later.frame)
    if ours.core != theirs.core:
        raise ModelError("Its outcome is no transform of the first one's.")
    transform = theirs.transform.inverse().then(*ours.transform.steps, *scale.transform.steps)
    trials, own_trials = (each.model.rows.response.trials for each in (first, later))
    if own_trials is not None and trials is None and not np.ptp(own_trials) and not transform.bends:
        return Mean(Transform((Step("linear", own_trials[0]),)).then(*transform.steps))
    if not np.array_equal(trials, own_trials):  # type: ignore[arg-type]
        raise ModelError("One counts successes in trials that the other does not have.")
    limits = _new_limits(first, later)
    if isinstance(scale.quantity, LogHazard):
        if not after.proportional_hazards or transform.steps != scale.transform.steps:
            raise ModelError("Its hazards are not proportional.")
        return log_hazard_at(later.model, scale.times, scale.transform)
    if scale.times is not None:
        at_times = events_by if scale.average == "count" else survival_past
        return at_times(later.model, scale.times, transform)
    return mean_of(later.model, transform, scale.horizon, *limits)


def _from_categories(scale: Scale, first: FitRecord, later: FitRecord) -> Quantity:
    """Return the first fit's quantity as a score for each of the later fit's categories."""
    family, codes = later.model.family, later.model.rows.observed.astype(np.intp)
    if first.model.has_censoring or scale.horizon or scale.average in ("hazard", "survival"):
        raise ModelError("It has categories, and says nothing of times or of censored values.")
    values = observed_values(scale, first)
    count = len(later.design.outcome_levels) if family.has_categories else 2
    scores = np.full((len(values), count), np.nan)
    scores[:, codes] = values
    if not np.array_equal(scores[:, codes], values):
        raise ModelError("Its categories merge values of the first one's outcome.")
    for code in np.flatnonzero(np.isnan(scores[0])):
        scores[:, code] = _of_an_empty_category(scale, first, later, int(code))
    if family.has_categories:
        return Probabilities(count, scores)
    if len(scores) > 1:
        raise ModelError("It gives the probability of one category alone.")
    return Mean(Transform().then(Step("linear", scores[0, 1] - scores[0, 0], scores[0, 0])))


def _of_an_empty_category(scale: Scale, first: FitRecord, later: FitRecord, code: int) -> Floats:
    label = (later.design.outcome_levels or ["0", "1"])[code]
    if first.model.family.has_categories:
        return 1.0 * (np.array(first.design.outcome_levels) == label)
    if first.model.family.kind == "binary":
        return np.array([float(code)])
    try:
        value = WrittenOutcome.of(later.frame).transform.inverse()(np.array([float(label)]))
    except ValueError:
        raise ModelError(f"Its category {label!r} stands for no number.") from None
    return scale.transform(WrittenOutcome.of(first.frame).transform(value))


def observed_values(scale: Scale, fit: FitRecord, y: Floats | None = None) -> Floats:
    """Return each row's own value of a fit's quantity, with the layers along a new first axis.

    `y` may stand in for the fit's outcome. Successes become shares of their trials.
    """
    response = fit.model.rows.response
    y = fit.model.rows.observed if y is None else y
    if fit.model.family.has_categories:
        return 1.0 * np.array([y == code for code in range(len(fit.design.outcome_levels))])
    values = scale.transform(y if response.trials is None else (y.T / response.trials).T)
    if scale.times is not None:
        return 1.0 * np.array([values > time for time in scale.times])
    return np.minimum(values, scale.horizon or np.inf)[None]


def _new_limits(first: FitRecord, later: FitRecord) -> tuple[float, float]:
    """Return the floor and ceiling that only the later fit declares, on its outcome's scale.

    The first fit took those rows' values as recorded, so its mean is of the clipped outcome.
    """
    before, after = first.frame.outcome.censored, later.frame.outcome.censored
    if (before & ~after).any():
        raise ModelError("It takes values as observed that the first one has as censored.")
    limits, y = [-np.inf, np.inf], later.model.rows.observed
    if not (new := after & ~before).any():
        return -np.inf, np.inf
    bounds = later.model.rows.response.bounds
    assert bounds is not None
    for side, end in enumerate((y.min(), y.max())):
        at_the_end = np.isinf(bounds[:, side]) & (y == end)
        limits[side] = float(end) if (new & at_the_end).any() else limits[side]
        new &= ~at_the_end
    if new.any():
        raise ModelError("It censors rows at limits that differ, where the first one does not.")
    return limits[0], limits[1]
