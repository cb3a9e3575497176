"""The term ar(): its arguments, each row's series, and its time counted in steps."""

from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from credibly.arrays import Bools, Floats, Ints
from credibly.errors import DataError, FormulaError, RowError, listing, quoted
from credibly.formula.calendars import Calendar, calendars_for, months_of
from credibly.formula.correlation import CorrelationSpec, arguments_of, series_codes
from credibly.formula.expressions import evaluate, evaluate_numbers
from credibly.formula.nodes import Call, Literal, Name, Node, names_in
from credibly.formula.values import Labels, Scope, known_codes, levels_present
from credibly.formula.visits import in_time_order
from credibly.rows import Times
from credibly.tables import Column

MOST_ORDER = 24
# Times that were rounded, as 1990.083 is for February, still count as regular.
_ROUNDING = 0.03
_MOST_STEPS_IN_THE_LEAST_GAP = 3
# Times that differ by less than this share of their size differ only by rounding.
_TIED = 1e-14
_ORDINALS = {1: "first", 2: "second", 3: "third"}
_TRUE, _FALSE = (Literal(True), Name("T")), (Literal(False), Name("F"))


@dataclass(frozen=True)
class ArSpec(CorrelationSpec):
    """Errors that follow a stationary autoregression of some `order`."""

    function = "ar"
    forecasts = True
    caveat = (
        "With ar(), each row is predicted from all the others, later ones included. That scores "
        "interpolation, and is no forecast score: for that, use leave_future_out."
    )

    order: int = 1

    @classmethod
    def parse(cls, call: Call) -> Self:
        """Read the arguments, with brms's keywords: ar(time = t, gr = g, p = 1, cov = TRUE)."""
        given = arguments_of(call, "time", "gr", "p")
        series, order = given.get("gr"), given.get("p", Literal(1.0))
        latent = given.get("latent", _FALSE[0])
        if given.keys() - {"time", "gr", "p", "cov", "latent"} or latent not in _TRUE + _FALSE:
            raise FormulaError(
                f"{call} is not ar(time) or ar(time, g), with perhaps p = 2 or latent = TRUE."
            )
        if not (isinstance(order, Literal) and order.value in range(1, MOST_ORDER + 1)):
            raise FormulaError(f"In {call}, the order p is a whole number from 1 to {MOST_ORDER}.")
        if given.get("cov", _TRUE[0]) not in _TRUE:
            raise FormulaError(
                f"{call} asks for errors that start from 0 and take no notice of gaps in time. "
                "Only stationary errors are offered, as with brms's cov = TRUE. Remove cov."
            )
        if not (series is None or isinstance(series, Name)):
            raise FormulaError(
                f"In {call}, the series must be a column's name, as in ar(time, g). The order "
                "needs its keyword: ar(time, p = 2)."
            )
        if "time" in given and not names_in(given["time"]):
            raise FormulaError(
                f"In {call}, the first argument is the time. For row order write ar()."
            )
        return cls(call, given.get("time"), series, int(order.value), is_latent=latent in _TRUE)

    def rewritten(self, **changes: Any) -> Call:
        """Return the call with some fields changed, such as `order` or `is_latent`."""
        new = replace(self, **changes)
        first = "gr" if new.time is None else None
        arguments: list[tuple[str | None, Node | None]] = [(None, new.time), (first, new.series)]
        arguments += [("p", Literal(float(new.order)))] * (new.order > 1)
        arguments += [("latent", _TRUE[0])] * new.is_latent
        return Call(self.function, tuple((key, node) for key, node in arguments if node))

    def times(self, scope: Scope, columns: dict[str, Column], used: Bools) -> Times:
        series, _ = series_codes(self.series, scope)
        has_time = self.time is not None
        steps = (
            self.steps(scope, series)
            if has_time
            else _row_order(self, scope, columns, used, series)
        )
        if scope.learning:
            self.require_length(series, steps)
        return Times(series, steps, self.function, self.order)

    def steps(self, scope: Scope, series: Ints, key: str = "") -> Floats:
        """Return each row's time, in steps since the start of its series."""
        time, is_date = self._numbers(scope, key)
        clock = scope.remember(
            f"clock{key}", lambda: _learn_clock(self, scope, series, time, is_date)
        )
        calendar = Calendar(**clock["calendar"]) if "calendar" in clock else None
        if clock["monthly"]:
            time = months_of(time)
        elif calendar:
            time = calendar.place(time)
        origins = np.full(series.max() + 1 + len(clock["origins"]), np.inf)
        np.minimum.at(origins, series, time)
        origins[: len(clock["origins"])] = clock["origins"]
        steps = (time - origins[series]) / clock["step"]
        if not clock["regular"] and self.order > 1:
            raise DataError(
                f"{self.call} needs times in even steps, though some may be missing, and those of "
                f"{self.time} are irregular. Round them, or use order 1."
            )
        if not clock["regular"]:
            return steps
        slack = calendar.slack / clock["step"] if calendar else _ROUNDING
        if (off := np.abs(steps - np.round(steps)) > slack).any():
            when = ", at the fitted time of day and in its time zone" * clock["dates"]
            raise RowError(
                f"{self.time} in row {quoted(scope.index[off.argmax()])} falls between the "
                f"series' steps of {_step_in_words(clock)}. Predict at whole steps{when}, or pass "
                "groups=False for the regression line alone.",
                dict.fromkeys(scope.index[off], f"{self.time} falls between the series' steps"),
            )
        return np.round(steps)

    def _numbers(self, scope: Scope, key: str) -> tuple[Floats, bool]:
        """Return the times as numbers, and whether those count days. Visits count from 0."""
        assert self.time is not None
        if isinstance(labels := evaluate(self.time, scope), Labels):
            present = levels_present(labels)
            visits = scope.remember(f"visits{key}", lambda: in_time_order(present, labels.ordered))
            if visits is None:
                raise DataError(
                    f"{self.call} needs the order of {self.time}, which its labels do not show: "
                    f"{listing(present)}. Give numbers or dates, or factor({self.time}, levels = "
                    "c(...)) with the labels in order."
                )
            return 1.0 * known_codes(labels, self.time, visits, scope), False
        time, is_date = evaluate_numbers(self.time, scope), scope.is_date(self.time)
        if not scope.remember(
            f"times are written as dates{key}", lambda: not is_date and _as_days(time) is not None
        ):
            return time, is_date
        if (days := _as_days(time)) is None:
            raise DataError(f"{self.time} must be written as when fitting: 202401, or 20240131.")
        return days, True

    def require_length(self, series: Ints, steps: Floats) -> None:
        """Refuse an order that is longer than every series."""
        if 1 < self.order > (span := pd.Series(steps).groupby(series).agg(np.ptp).max()):
            raise DataError(
                f"{self.call} looks {self.order} steps back, and no series spans more than "
                f"{span:.0f}. Use a lower order."
            )

    @property
    def process(self) -> str:
        """The words for the series' law and its time."""
        along = f"{self.time or 'the rows'}" + f" within each {self.series}" * bool(self.series)
        if self.order in _ORDINALS:
            return f"a stationary {_ORDINALS[self.order]}-order autoregression along {along}"
        return f"a stationary autoregression of order {self.order} along {along}"

    @property
    def in_words(self) -> str:
        return f"The errors followed {self.process}."

    def note(self, learnt: dict[str, Any]) -> str:
        return f"{self.meaning(learnt, 'errors')} sigma is the sd of what is new at each step."

    def meaning(self, learnt: dict[str, Any], values: str, prefix: str = "", key: str = "") -> str:
        """Return what the autoregressive parameters say of the series' `values`."""
        clock = None if self.time is None or f"visits{key}" in learnt else learnt[f"clock{key}"]
        unit = "rows" if self.time is None else f"values of {self.time}"
        if self.order > 1:
            back = f"k steps of {_step_in_words(clock)} in {self.time}" if clock else f"k {unit}"
            return f"{prefix}ar[k] is the coefficient of the {values[:-1]} {back} before."
        if clock is None:
            return f"{prefix}ar is the correlation of the {values} in successive {unit}."
        return (
            f"{prefix}ar is the correlation of {values} that lie {_step_in_words(clock)} apart in "
            f"{self.time}." + " The times are irregular, so it is above 0." * (not clock["regular"])
        )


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
    if spec.is_latent:
        order = order[np.r_[True, (np.diff(series[order]) != 0) | (np.diff(time[order]) != 0)]]
    follows = np.diff(series[order]) == 0
    gaps = np.diff(time[order])[follows]
    if not len(gaps):
        raise DataError("ar() needs a series with more than one time. Check its second argument.")
    if gaps.min() <= _TIED * np.abs(time).max():
        at = np.flatnonzero(follows)[gaps.argmin()]
        first, second = (quoted(scope.index[row]) for row in order[at : at + 2])
        if spec.is_latent:
            raise DataError(f"Rows {first} and {second} all but share a {spec.time}. Round it.")
        several = spec.rewritten(series=Name("g"))
        raise DataError(
            f"Rows {first} and {second} have the same {spec.time}, and a series has one row at "
            f"each time. If the table holds several series, name their column: {several}. If "
            f"those rows share one value of a series, write {spec.rewritten(is_latent=True)}."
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
