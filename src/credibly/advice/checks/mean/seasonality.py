"""A pattern that repeats over a year, a week or a day, and that the model misses."""

import numpy as np

from credibly.advice.checks.finding import Finding, Part
from credibly.advice.checks.fitted_model import FittedModel
from credibly.advice.checks.mean.timeline import Series, as_number
from credibly.advice.checks.protocol import Check, Verdict
from credibly.advice.checks.remedy import Remedy, call
from credibly.arrays import Floats
from credibly.formula.nodes import Binary, Literal, Name, Node

_CYCLES_OF_DATES = {1.0: "day", 7.0: "week", 365.25: "year"}
# Quarters, days, months, hours, weeks and days again, where time is only counted.
_CYCLES_OF_STEPS = (4.0, 7.0, 12.0, 24.0, 52.0, 365.25)


@Check.of(Part.MEAN, precedes=("autocorrelation",))
def seasonality(fitted: FittedModel) -> Verdict:
    """Add harmonics of each period that the series covers twice, and choose by Schwarz's rule."""
    from scipy.special import chdtri

    if isinstance(series := Series.of(fitted), str):
        return series
    times = series.time.values
    step = float(np.median(np.diff(series.time.distinct)))
    periods = [p for p in _periods(series, step) if 3 * step <= p <= (np.ptp(times) + step) / 2]
    if not periods:
        return "the series does not cover two years, weeks or days"
    options = [
        (period, waves)
        for period in periods
        for count in (1, 2, 3, 4, 6)
        if 2 * count <= round(period / step)
        if 5 * len(waves := _waves(count, period / step)) <= fitted.df
    ]
    worthy = []
    for period, waves in options:
        columns = _columns(times, period, waves)
        # Most are ruled out more cheaply than by fitting them.
        if fitted.share_explained(columns) * fitted.n < 1:
            continue
        gain = series.gain(columns)
        worth = gain - len(waves) * np.log(fitted.n) / 2
        # The options overlap, so the false alarm rate is about half of the 1% that they share.
        least = float(chdtri(len(waves), 0.01 / len(options))) / 2
        if worth > 0 and gain > least:
            worthy.append((worth, least, period, waves))
    if not worthy:
        return None
    best, least, period, waves = max(worthy)
    if not series.outdoes_a_wander(columns := _columns(times, period, waves), least):
        return None

    share, name = fitted.share_explained(columns), series.time.name
    each = f"every {period:g} in {name}"
    if series.time.kind == "date":
        each = f"every {_CYCLES_OF_DATES[period]}"
    terms, advice = _terms(series, period, step, waves)
    return Finding(
        f"{fitted.label} has a pattern that repeats {each}, and makes up {share:.0%} of what is "
        "left unexplained. Predictions are too high at some points of the cycle and too low at "
        "others.",
        advice,
        fitted.remedy(Remedy().add(*terms)),
        series.picture,
        max(best, -fitted.n / 2 * float(np.log1p(-share)) - len(waves)),
    )


def _terms(
    series: Series, period: float, step: float, waves: list[tuple[str, int]]
) -> tuple[list[Node], str]:
    """Return the terms to add, and the same in words. All the harmonics together are a factor."""
    steps, time = round(period / step), as_number(series.time)
    places = series.time.values * steps / period
    if len(waves) == steps - 1 and np.abs(places - places.round()).max() < 0.1:
        place = time if steps == period else call("round", Binary("*", Literal(steps), time))
        if period == 1 or (steps == period and not (places % 1).any()):
            factor = call("factor", Binary("%%", place, Literal(steps)))
            return [factor], f"Give each of its {steps} steps an effect."
    angle = Binary("*", Name("pi"), time if period == 1 else Binary("/", time, Literal(period)))
    terms: list[Node] = [call(wave, Binary("*", Literal(2 * k), angle)) for wave, k in waves]
    return terms, "Add waves of that period."


def _periods(series: Series, step: float) -> list[float]:
    if series.time.kind == "date":
        return list(_CYCLES_OF_DATES)
    # Months and quarters are often written as fractions of a year.
    return [1.0] if step < 1 else list(_CYCLES_OF_STEPS)


def _waves(count: int, steps: float) -> list[tuple[str, int]]:
    """Return the first harmonics. The fastest that the steps can show needs no sine."""
    waves = [(wave, k) for k in range(1, count + 1) for wave in ("sin", "cos")]
    return [(wave, k) for wave, k in waves if wave == "cos" or 2 * k < round(steps)]


def _columns(times: Floats, period: float, waves: list[tuple[str, int]]) -> Floats:
    return np.column_stack([getattr(np, wave)(2 * k * np.pi * times / period) for wave, k in waves])
