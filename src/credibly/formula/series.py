"""The term ar(): its arguments, each row's series, and its time counted in steps."""

from dataclasses import asdict
from typing import Any, Self

import numpy as np
import pandas as pd

from credibly.arrays import Bools, Floats, Ints
from credibly.errors import DataError, FormulaError, RowError, quoted
from credibly.formula.calendars import Calendar, calendars_for, months_of
from credibly.formula.correlation import CorrelationSpec
from credibly.formula.expressions import evaluate, evaluate_numbers
from credibly.formula.group_ids import spelt_as_fitted
from credibly.formula.nodes import Call, Literal, Name, names_in
from credibly.formula.values import Scope, as_labels, levels_present
from credibly.rows import Times
from credibly.tables import Column

# Times that were rounded, as 1990.083 is for February, still count as regular.
_ROUNDING = 0.03
_MOST_STEPS_IN_THE_LEAST_GAP = 3


class ArSpec(CorrelationSpec):
    """Errors that follow a stationary first-order autoregression."""

    function = "ar"

    @classmethod
    def parse(cls, call: Call) -> Self:
        """Read the arguments, with brms's keywords: ar(time = t, gr = g, p = 1, cov = TRUE)."""
        given = {key: node for key, node in call.arguments if key}
        free = (name for name in ("time", "gr", "p") if name not in given)
        given |= {next(free, "?"): node for key, node in call.arguments if not key}
        series = given.get("gr")
        if given.keys() - {"time", "gr", "p", "cov"} or given.get("p", Literal(1.0)) != Literal(
            1.0
        ):
            raise FormulaError(
                f"{call} is not ar(time) or ar(time, g), the first-order errors offered."
            )
        if given.get("cov", Literal(True)) not in (Literal(True), Name("T")):
            raise FormulaError(
                f"{call} asks for errors that start from 0 and take no notice of gaps in time. "
                "Only stationary errors are offered, as with brms's cov = TRUE. Remove cov."
            )
        if not (series is None or isinstance(series, Name)):
            raise FormulaError(f"In {call}, the series must be a column's name, as in ar(time, g).")
        if "time" in given and not names_in(given["time"]):
            raise FormulaError(
                f"In {call}, the first argument is the time. For row order write ar()."
            )
        return cls(given.get("time"), series)

    def times(self, scope: Scope, columns: dict[str, Column], used: Bools) -> Times:
        return Times(*_series_and_steps(self, scope, columns, used), self.function)

    @property
    def in_words(self) -> str:
        along = f"{self.time or 'the rows'}" + f" within each {self.series}" * bool(self.series)
        return f"The errors followed a stationary first-order autoregression along {along}."

    def note(self, learnt: dict[str, Any]) -> str:
        pairs = "the errors in successive rows."
        if self.time is not None:
            pairs = f"errors that lie {_step_in_words(learnt['clock'])} apart in {self.time}."
            pairs += " The times are irregular, so it is above 0." * (
                not learnt["clock"]["regular"]
            )
        return f"ar is the correlation of {pairs} sigma is the sd of what is new at each step."


def _series_and_steps(
    spec: ArSpec, scope: Scope, columns: dict[str, Column], used: Bools
) -> tuple[Ints, Floats]:
    """Return each row's series and its time in steps. New series follow the fitted ones."""
    series = np.zeros(len(scope.index), dtype=np.intp)
    if spec.series is not None:
        labels = as_labels(evaluate(spec.series, scope), spec.series, scope)
        known = scope.remember("series", lambda: levels_present(labels))
        labels = spelt_as_fitted(labels, spec.series, known, scope)
        position = {level: i for i, level in enumerate(dict.fromkeys([*known, *labels.levels]))}
        series = np.array([position[level] for level in labels.levels])[labels.codes]
    if spec.time is None:
        return series, _row_order(spec, scope, columns, used, series)

    time = evaluate_numbers(spec.time, scope)
    is_date = isinstance(spec.time, Name) and columns[spec.time.name].kind == "date"
    if scope.remember(
        "times are written as dates", lambda: not is_date and _as_days(time) is not None
    ):
        days, is_date = _as_days(time), True
        if days is None:
            raise DataError(f"{spec.time} must be written as when fitting: 202401, or 20240131.")
        time = days
    clock = scope.remember("clock", lambda: _learn_clock(spec, scope, series, time, is_date))
    calendar = Calendar(**clock["calendar"]) if "calendar" in clock else None
    if clock["monthly"]:
        time = months_of(time)
    elif calendar:
        time = calendar.place(time)
    origins = np.full(series.max() + 1 + len(clock["origins"]), np.inf)
    np.minimum.at(origins, series, time)
    origins[: len(clock["origins"])] = clock["origins"]
    steps = (time - origins[series]) / clock["step"]
    if not clock["regular"]:
        return series, steps
    slack = calendar.slack / clock["step"] if calendar else _ROUNDING
    if (off := np.abs(steps - np.round(steps)) > slack).any():
        when = ", at the fitted time of day and in its time zone" * clock["dates"]
        raise RowError(
            f"{spec.time} in row {quoted(scope.index[off.argmax()])} falls between the series' "
            f"steps of {_step_in_words(clock)}. Predict at whole steps{when}, or pass "
            "groups=False for the regression line alone.",
            dict.fromkeys(scope.index[off], f"{spec.time} falls between the series' steps"),
        )
    return series, np.round(steps)


def _step_in_words(clock: dict[str, Any]) -> str:
    if not clock["dates"]:
        return f"{clock['step']:.4g}"
    unit = "month" if clock["monthly"] else clock.get("calendar", {}).get("unit", "day")
    return f"{clock['step']:.4g} {unit}{'s' * (clock['step'] != 1)}"


def _row_order(
    spec: ArSpec, scope: Scope, columns: dict[str, Column], used: Bools, series: Ints
) -> Floats:
    """Return times from row order. A dropped row leaves a gap, and new rows come last."""
    keys = np.zeros(len(used)) if spec.series is None else columns[spec.series.name].values
    grouped = pd.Series(keys).groupby(keys, dropna=False)
    places, sizes = (
        part.to_numpy(float)[used] for part in (grouped.cumcount(), grouped.transform("size"))
    )
    lengths = scope.remember(
        "lengths", lambda: sizes[np.unique(series, return_index=True)[1]].tolist()
    )
    return places if scope.learning else places + np.r_[lengths, np.zeros(series.max() + 1)][series]


def _learn_clock(
    spec: ArSpec, scope: Scope, series: Ints, time: Floats, is_date: bool
) -> dict[str, Any]:
    """Learn the step: the longest that divides every gap, or failing that, the median gap.

    Dates are counted on the first calendar that they follow, if any.
    """
    dates = pd.to_datetime(time, unit="D") if is_date else None
    monthly = dates is not None and bool(
        (time % 1 == 0).all() and (dates.is_month_end.all() or dates.day.nunique() == 1)
    )
    time = months_of(time) if monthly else time
    order = np.lexsort((time, series))
    follows = np.diff(series[order]) == 0
    gaps = np.diff(time[order])[follows]
    if not len(gaps):
        raise DataError("ar() needs a series with more than one row. Check its second argument.")
    if (gaps == 0).any():
        at = np.flatnonzero(follows)[gaps.argmin()]
        first, second = (quoted(scope.index[row]) for row in order[at : at + 2])
        raise DataError(
            f"Rows {first} and {second} have the same {spec.time}, and a series has one row at "
            f"each time. If the table holds several series, name their column: ar({spec.time}, g)."
        )
    firsts = order[np.r_[True, ~follows]]
    clock = {"monthly": monthly, "dates": is_date, "origins": time[firsts].tolist()}
    earlier, later = order[:-1][follows], order[1:][follows]
    for calendar in calendars_for(time, earlier, later) if is_date and not monthly else []:
        place = calendar.place(time)
        units = place - place[firsts][series]
        whole = np.round(units).astype(np.int64)
        apart = whole[later] - whole[earlier]
        step = float(np.gcd.reduce(apart))
        is_on_time = np.abs(units - whole).max() <= calendar.slack
        if is_on_time and 0 < apart.min() <= _MOST_STEPS_IN_THE_LEAST_GAP * step:
            on_calendar = {"calendar": asdict(calendar), "origins": place[firsts].tolist()}
            return clock | on_calendar | {"step": step, "regular": True}
    elapsed = time - time[firsts][series]
    least = gaps[gaps < (1 + 2 * _ROUNDING) * gaps.min()].mean()
    for parts in range(1, _MOST_STEPS_IN_THE_LEAST_GAP + 1):
        step = gaps.sum() / np.round(gaps * parts / least).sum()
        if np.abs(elapsed / step - np.round(elapsed / step)).max() <= _ROUNDING:
            return clock | {"step": float(step), "regular": True}
    return clock | {"step": float(np.median(gaps)), "regular": False}


def _as_days(time: Floats) -> Floats | None:
    """Return days since 1970, if every time is a number such as 202401 or 20240131.

    Read as plain numbers, these would break the series at every new year.
    """
    digits = next(
        (n for n in (6, 8) if 15 * 10 ** (n - 2) < time.min() <= time.max() < 22 * 10 ** (n - 2)),
        None,
    )
    if digits is None or (time % 1).any():
        return None
    dates = pd.to_datetime(
        time.astype(np.int64).astype(str), format="%Y%m%d"[: digits - 2], errors="coerce"
    )
    return None if dates.hasnans else dates.to_numpy("datetime64[D]").astype(float)
