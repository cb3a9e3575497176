"""A series that steps up or down at some time, and stays there."""

import numpy as np

from credibly.advice.checks.finding import Finding, Part
from credibly.advice.checks.fitted_model import FittedModel
from credibly.advice.checks.mean.timeline import Series, as_number
from credibly.advice.checks.protocol import Check, Verdict
from credibly.advice.checks.remedy import Remedy, call
from credibly.arrays import Floats
from credibly.formula.nodes import Binary, Literal

# The best step gains this much by chance in under 1% of series with independent errors.
_BEYOND_CHANCE = 6.5


@Check.of(Part.MEAN, precedes=("autocorrelation",))
def level_shift(fitted: FittedModel) -> Verdict:
    """Add a step at the likeliest change point, and test its likelihood ratio."""
    if isinstance(series := Series.of(fitted), str):
        return series
    time = series.time

    def step(place: int) -> Floats:
        return 1.0 * (time.values >= time.distinct[place])[:, None]

    gain, place = max((series.gain(step(place)), place) for place in _likely_places(series))
    if gain < _BEYOND_CHANCE:
        return None
    x = (time.values - time.values.mean()) / time.spread
    # A step has a size and a time, so a parabola is its equal in parameters.
    if gain < series.gain(np.column_stack([x, x * x])):
        return None
    if not series.outdoes_a_wander(step(place), _BEYOND_CHANCE):
        return None
    share = fitted.share_explained(step(place))
    is_up = fitted.residuals @ fitted.point.direction(step(place))[:, 0] > 0
    cut = _between(time.distinct[place - 1], time.distinct[place])
    return Finding(
        f"{fitted.label} steps {'up' if is_up else 'down'} at about {time.name} "
        f"{time.describe(time.distinct[place])}, and stays there. A step that is left out can pass "
        "for a trend, or for autocorrelation.",
        "Find out what changed then, and add the step. Its time was chosen to fit, so its "
        "interval will be too narrow.",
        fitted.remedy(Remedy().add(call("I", Binary(">", as_number(series.time), Literal(cut))))),
        series.picture,
        max(gain, -fitted.n / 2 * float(np.log1p(-share))) - float(np.log(fitted.n)) / 2,
    )


def _likely_places(series: Series) -> set[int]:
    """Return the places where the residuals' cumulative sum peaks, and where they jump most."""
    fitted, order = series.fitted, series.order
    weights = np.broadcast_to(fitted.point.information_root, fitted.n)[order]
    residuals, margin = fitted.residuals[order], max(5, int(0.05 * fitted.n))

    def from_here_on(values: Floats) -> Floats:
        return np.cumsum(values[::-1], axis=0)[::-1]

    taken_up = (from_here_on(weights[:, None] * fitted.basis[order]) ** 2).sum(axis=1)
    room = np.maximum(from_here_on(weights**2) - taken_up, 1e-6 * np.mean(weights**2))
    sizes = from_here_on(weights * residuals) ** 2 / room, np.abs(np.diff(residuals, prepend=0))
    peaks = (margin + int(size[margin:-margin].argmax()) for size in sizes)
    return {peak + shift for peak in peaks for shift in (-1, 0, 1)}


def _between(low: float, high: float) -> float:
    """Return a number of few digits, from `low` up to but not at `high`."""
    rounded = (round(float(low + high) / 2 - (high - low) / 100, digits) for digits in range(16))
    return float(next((value for value in rounded if low <= value < high), low))
