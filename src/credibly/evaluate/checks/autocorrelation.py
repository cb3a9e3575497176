"""Whether each residual resembles the one before it."""

import re
from typing import NamedTuple

import numpy as np

from credibly.arrays import Floats, Ints
from credibly.errors import DataError, quoted
from credibly.evaluate.checks.case import Case, Sets, Test
from credibly.evaluate.checks.finding import Finding, Pattern
from credibly.evaluate.views.predictors import Predictor
from credibly.formula.nodes import Name

ALL_ROWS = True
_FEWEST_PAIRS = 10
_TIME_WORDS = re.compile(
    r"(?:^|[^a-z])(?:t|time|timestamp|date|datetime|second|minute|hour|day|week|month|quarter|year|yr"
    r"|period|wave|trial|step|visit)s?(?:$|[^a-z])"
)


class _Timeline(NamedTuple):
    """`time` is None for the order of the rows, and `series` for a single series."""

    time: str | None
    times: Floats
    series: Predictor | None = None


def prepare(case: Case) -> Test | str:
    if case.outcome.weights is not None:
        return "weighted rows are not a series"
    timeline = _timeline(case)
    if isinstance(timeline, str):
        return timeline
    series = np.zeros(case.n) if timeline.series is None else timeline.series.values
    order = np.lexsort((timeline.times, series))
    follows = np.diff(series[order]) == 0
    earlier, later = order[:-1][follows], order[1:][follows]
    if len(later) < _FEWEST_PAIRS:
        return "the series are too short"
    along = (timeline.time or "the rows") + (
        f" within {timeline.series.name}" if timeline.series else ""
    )

    def correlation(residuals: Floats) -> Floats:
        products = (residuals[earlier] * residuals[later]).mean(axis=0)
        return products / np.maximum((residuals**2).mean(axis=0), 1e-300)

    def statistic(sets: Sets) -> Floats:
        return np.abs(correlation(sets.residuals))[None] * np.sqrt(len(later))

    def finding(_: int) -> Finding:
        lag_one = float(
            np.clip(
                np.corrcoef(case.residuals[earlier], case.residuals[later])[0, 1], -0.999, 0.999
            )
        )
        effect = "Intervals for the coefficients may be too wide."
        if lag_one > 0:
            effect = (
                "The rows hold less information than the model assumes, so intervals for slow "
                "trends are too narrow, by a factor of "
                f"{np.sqrt((1 + lag_one) / (1 - lag_one)):.1f} or more."
            )
        if timeline.time is None:
            effect += " If the rows are not in time order, neighbours may share a place or a batch."
        has_ar = case.formula is not None and case.formula.ar is not None
        return Finding(
            "autocorrelation",
            f"Successive residuals along {along} have a correlation of {lag_one:.2f}"
            f"{', even after ar()' * has_ar}. {effect}",
            "Look for a missing trend or season."
            if has_ar
            else "Let each error depend on the one before.",
            None if has_ar else case.remedy({"formula": f". ~ . + {_term(timeline)}"}),
            -len(later) / 2 * float(np.log1p(-(lag_one**2))) - 1,
            Pattern(
                f"Place in the order of {along}",
                np.arange(1.0, case.n + 1),
                case.residuals[order],
                joined=True,
            ),
        )

    return Test(f"along {along}", statistic, finding)


def _term(timeline: _Timeline) -> str:
    series = timeline.series and Name(timeline.series.name)
    if timeline.time is None:
        return f"ar(gr = {series})" if series else "ar()"
    return f"ar({Name(timeline.time)}{f', {series}' if series else ''})"


def _timeline(case: Case) -> _Timeline | str:
    formula, unused = case.formula, list(case.unused_columns())
    predictors = [v.predictor for v in case.variables] if formula else []
    groups = [
        case.column(name, True)
        for g in (formula.groups if formula else [])
        for name in g.factor_columns
    ]
    groups += [predictor for predictor in predictors if predictor.is_factor]
    if case.order is not None:
        time = case.column(case.order)
        if time.kind == "label" or np.isnan(time.values).any():
            raise DataError(
                f"order={quoted(case.order)} must hold a number or a date for every row."
            )
        return _within(time, [*groups, *unused]) or _Timeline(time.name, time.values)
    if formula and formula.ar:
        series = case.column(formula.ar.series.name, True) if formula.ar.series else None
        name = formula.ar.time_column
        return _Timeline(
            name, case.column(name).values if name else np.arange(case.n) * 1.0, series
        )

    numbers = [
        c
        for c in [*predictors, *unused]
        if c.kind in {"number", "date"} and not np.isnan(c.values).any()
    ]
    times = [
        c
        for c in numbers
        if c.kind == "date" or (_TIME_WORDS.search(_words(c.name)) and _is_on_a_grid(c))
    ]
    times += [
        c for c in predictors if c in numbers and len(c.distinct) == case.n and _is_on_a_grid(c)
    ]
    for time in times:
        if timeline := _within(time, groups):
            return timeline
    return _row_order(case, [*groups, *unused])


def _words(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()


def _is_on_a_grid(column: Predictor) -> bool:
    """Times come in steps. A duration, such as a reaction time, does not."""
    gaps = np.diff(column.distinct)
    return len(gaps) > 2 and bool(np.mean(gaps < 1.1 * gaps.min()) >= 0.5)


def _within(time: Predictor, groups: list[Predictor]) -> _Timeline | None:
    """One row at each time: in the whole table, or in each level of one of the `groups`."""
    if len(time.distinct) == len(time.values):
        return _Timeline(time.name, time.values)
    for group in groups:
        if 2 * len(group.distinct) <= len(time.values) and not np.isnan(group.values).any():
            order = np.lexsort((time.values, group.values))
            if (
                np.diff(time.values[order]).astype(bool) | np.diff(group.values[order]).astype(bool)
            ).all():
                return _Timeline(time.name, time.values, group)
    return None


def _row_order(case: Case, columns: list[Predictor]) -> _Timeline | str:
    y = case.outcome.values
    steps = np.sign(np.diff(y))
    # Sorted within a few blocks, the outcome turns round only where a block ends.
    if min((steps > 0).sum(), (steps < 0).sum()) <= (
        case.n / 10 if (steps != 0).mean() > 0.5 else 1
    ):
        return "the rows are sorted by the outcome"
    for column in columns:
        if 1 < len(column.distinct) <= case.n / 2 and _runs(column.values) == len(column.distinct):
            return f"the rows are sorted by {column.name}"
    return _Timeline(None, np.arange(case.n) * 1.0)


def _runs(values: Floats | Ints) -> int:
    return 1 + int(np.count_nonzero(np.diff(values[~np.isnan(values)])))
