"""The shape of an average along one column, as the values at which it clearly turns."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from credibly.arrays import Floats
from credibly.estimates import Estimand
from credibly.estimates.contrasts import observed_quantiles
from credibly.estimates.population import FEW_VALUES
from credibly.estimates.shapes import points_needed
from credibly.predict.covariates import Covariate
from credibly.regression import Fit
from credibly.writeup.forms import Form

_POINTS, _MOST_POINTS = 41, 200
# The ends of a rise or fall are picked for being extreme, so it must be surer than usual.
_SURE = 0.99
# A curve levels off if the steepest of these many parts is so many times steeper than the flattest.
_PARTS, _STEEPER = 8, 10
# The share of the rows that count as being near one value of a number.
_NEAR = 0.3
# Over a shorter range, a change of one unit takes most rows outside the data.
SHORT_RANGE = 2
# A value is rounded to a power of ten that goes this many times into the gap to the next.
_GAP_IN_UNITS = 2.5
Span = Literal["range", "cycle", "trend"]


@dataclass(frozen=True, eq=False)
class Shape:
    """The ends of the clear rises and falls of an average, `along` a `grid` of a column's values.

    The grid `spans` the column's range, one cycle of it, or the same point of successive cycles.
    `turns` are places in it, and `heights` its posterior medians. For an outcome in categories, it
    is the probability of the one whose number is `layer`. Other columns may have a `setting`.
    It `is_told_by_a_step` if a comparison of its ends would be too large to mean anything.
    """

    along: Covariate
    spans: Span
    grid: Floats
    heights: Floats
    turns: list[int]
    layer: int
    setting: Mapping[str, float]
    is_told_by_a_step: bool

    @property
    def extremes(self) -> list[int]:
        """The places of the lowest and the highest height."""
        return [int(self.heights.argmin()), int(self.heights.argmax())]

    @property
    def middle(self) -> list[int]:
        """The place halfway through a single rise or fall, which shows if it levels off."""
        is_long = len(self.turns) == 2 and self.turns[1] - self.turns[0] > 1
        return [sum(self.turns) // 2] if is_long else []

    @property
    def compared(self) -> list[float]:
        """The values that sum the shape up, when each is compared with the first."""
        places, last = self.turns, len(self.grid) - 1
        if self.is_told_by_a_step:
            return (self.grid[last // 2] + np.array([0, 1])).tolist()
        if not places:
            places = [last // 4, last - last // 4]
        elif self.spans == "cycle" or len(places) > 3:
            places = self.extremes
        elif len(places) == 3:
            places = [places[1], places[0], places[2]]
        return self.grid[places].tolist()


def shapes_along(
    fit: Fit,
    estimand: Estimand,
    name: str,
    setting: Mapping[str, float] | None = None,
    curves: int = 1,
) -> list[Shape]:
    """Return a column's shape, or that of its cycle and of its trend. It is one of some `curves`.

    With a `setting` of other columns, it covers only the values that rows like those have.
    """
    roles, setting = estimand.roles(fit), setting or {}
    along, form = roles.covariates[name], Form.of(roles, name)
    values = along.values
    for other, value in setting.items():
        column = roles.covariates[other]
        distance = np.abs(column.values - value)
        reach = 0 if column.has_few_values(FEW_VALUES) else np.quantile(distance, _NEAR)
        values = along.values[distance <= reach]
    points = int(np.clip(points_needed(roles, name), _POINTS, _MOST_POINTS))
    # A ratio of probabilities, or of their odds, grows without limit as they near 0.
    scale = estimand.scale_for(fit)
    is_unlimited = scale.average in ("probability", "survival") and not scale.is_difference
    is_step = is_unlimited and form.is_straight and np.ptp(values) >= SHORT_RANGE
    shapes = []
    for spans, own in _spans(values, form).items():
        spread = np.quantile(own, np.linspace(0, 1, points), method="nearest")
        grid = rounded(along, spread, keeps_spacing=spans == "trend")
        if len(grid) > 1:
            draws = estimand.profile(fit, name, grid, setting, curves).means()
            layer, draws = _most_changed(draws)
            heights = np.median(draws, axis=1)
            shapes.append(
                Shape(
                    along, spans, grid, heights, _clear_turns(draws), layer, setting, bool(is_step)
                )
            )
    return shapes


def levels_off(fit: Fit, estimand: Estimand, name: str) -> bool:
    """Return True if the link bends the average so much that no one slope can stand for it."""
    averages = estimand.averages(fit)
    values = _without_outliers(averages.roles.covariates[name].values)
    grid = np.linspace(values.min(), values.max(), _PARTS + 1)
    centre = replace(fit, posterior=fit.posterior.averaged())
    heights = _most_changed(estimand.profile(centre, name, grid).means())[1][:, 0]
    # A ratio of averages that are near their ceiling says as little as their difference does.
    is_ratio = not averages.scale.is_difference and averages.scale.average == "mean"
    with np.errstate(all="ignore"):
        sizes = np.abs(np.diff(np.log(heights) if is_ratio else heights))
    overshoots = averages.scale.average == "probability" and _PARTS * sizes.max() > 1
    return bool(overshoots or sizes.max() > _STEEPER * sizes.min())


def rounded(column: Covariate, values: Iterable[float], keeps_spacing: bool = False) -> Floats:
    """Return the distinct values as a sentence will show them, so that a reader can ask again.

    Each is as round as the gaps to its neighbours allow, and stays within the column's range.
    """
    own = np.unique(list(values))
    if column.kind == "date" or column.has_few_values(FEW_VALUES):
        return own
    if len(own) > 1 and not keeps_spacing:
        gaps = np.diff(own)
        nearest = np.minimum(np.r_[gaps[0], gaps], np.r_[gaps, gaps[-1]])
        units = 10.0 ** np.floor(np.log10(nearest / _GAP_IN_UNITS))
        low, high = column.distinct[[0, -1], None] / units
        own = units * np.round(own / units).clip(np.ceil(low - 1e-9), np.floor(high + 1e-9))
    return np.unique([float(column.describe(float(f"{value:.12g}"))) for value in own])


def typical_values(column: Covariate) -> list[float]:
    """Return all the values of a discrete column, or else its quartiles."""
    if column.has_few_values(3):
        return column.distinct.tolist()
    return rounded(column, observed_quantiles(column, (0.25, 0.75))).tolist()


def _spans(values: Floats, form: Form) -> dict[Span, Floats]:
    if form.period is None:
        return {"range": _without_outliers(values)}
    start, period = values.min(), form.period
    first = np.unique(values[values < start + period * (1 - 1e-9)])
    cycles = int(np.ptp(values) / period + 1e-9)
    if not (form.has_trend and cycles):
        return {"cycle": first}
    return {"trend": start + period * np.arange(cycles + 1), "cycle": first}


def _without_outliers(values: Floats) -> Floats:
    """Return the values within Tukey's fences or the middle 90%, since a few rows fix no curve."""
    low, first, third, high = np.quantile(values, [0.05, 0.25, 0.75, 0.95], method="nearest")
    reach = 1.5 * (third - first)
    kept = values[(values >= min(low, first - reach)) & (values <= max(high, third + reach))]
    kept = kept if np.ptp(kept) else values
    return distinct if len(distinct := np.unique(kept)) <= FEW_VALUES else kept


def _most_changed(draws: Floats) -> tuple[int, Floats]:
    """Return the category whose probability moves most, and its points x draws."""
    if draws.ndim == 2:
        return 0, draws
    layer = int(np.ptp(np.median(draws, axis=2), axis=0).argmax())
    return layer, draws[:, layer]


def _clear_turns(draws: Floats) -> list[int]:
    """Return the ends of the rises and falls in points x draws. Small doubtful ones go first."""
    middle = np.median(draws, axis=1)
    signs = np.sign(np.diff(middle))
    turns = [0, *(np.flatnonzero(signs[1:] != signs[:-1]) + 1).tolist(), len(middle) - 1]
    while len(turns) > 1:
        steps = np.diff(middle[turns])
        is_sure = (np.diff(draws[turns], axis=0) * steps[:, None] > 0).mean(axis=1) >= _SURE
        if is_sure.all():
            return turns
        at = int(np.where(is_sure, np.inf, np.abs(steps)).argmin())
        is_inside = 0 < at < len(steps) - 1
        # At either end, and beside a flat top, one point goes, so that rises and falls alternate.
        if is_inside and steps[at - 1] * steps[at + 1] < 0:
            del turns[at + 1]
        else:
            del turns[at + (at == len(steps) - 1) : at + 1 + (at > 0 or len(steps) == 1)]
    return []
