"""The times that follow a series, counted as an ar() term counts them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from credibly.arrays import Floats, Ints
from credibly.formula.calendars import Calendar
from credibly.formula.nodes import Call, Name
from credibly.formula.series import ArSpec
from credibly.formula.values import Scope
from credibly.predict.covariates import Covariate

# No unit of a calendar is longer, in days.
_LONGEST_UNIT = 31


@dataclass(frozen=True, eq=False)
class Clock:
    """The step of a column of times. Dates typed as numbers, such as 202401, have a `pattern`."""

    time: Covariate
    learnt: dict[str, Any]
    pattern: str | None

    @classmethod
    def of(cls, time: Covariate, series: Ints) -> "Clock":
        """Learn the step from the rows' times, of which some series has more than one."""
        codes, values = np.unique([series, time.values], axis=1)
        scope = Scope({"t": values}, pd.RangeIndex(len(values)), {}, learning=True)
        spec = ArSpec.parse(Call(ArSpec.function, ((None, Name("t")),)))
        spec.steps(replace(scope, dates=frozenset("t" * (time.kind == "date"))), codes.astype(int))
        clock = scope.learnt["clock"]
        is_typed = clock["dates"] and time.kind != "date"
        return cls(time, clock, "%Y%m%d"[: len(f"{values[0]:.0f}") - 2] if is_typed else None)

    @property
    def has_dates(self) -> bool:
        return self.learnt["dates"]

    def places(self, values: Floats) -> Floats:
        """Return values of the column as numbers on an axis, which for dates are days."""
        if self.pattern is None:
            return values
        typed = values.astype(np.int64).astype(str)
        return _days(pd.to_datetime(typed, format=self.pattern, errors="coerce"))

    def after(self, own: Floats, count: int) -> Any:
        """Return the next times of a series that has its `own`, as a column for a new table."""
        own, ahead = self.places(own), self.learnt["step"] * np.arange(1, count + 1)
        if self.learnt["monthly"]:
            dates = pd.to_datetime(own, unit="D")
            offset = pd.offsets.MonthEnd if dates.is_month_end.all() else _months
            times = _days(pd.DatetimeIndex([dates.max() + offset(round(k)) for k in ahead]))
        elif "calendar" in self.learnt:
            calendar = Calendar(**self.learnt["calendar"])
            days = own.max() + np.arange(1, _LONGEST_UNIT * (ahead[-1] + 1))
            first, last = calendar.place(np.array([own.min(), own.max()]))
            wanted = first + np.round(last - first) + ahead
            nearest = np.interp(wanted, calendar.place(days), np.arange(len(days)))
            times = days[nearest.round().astype(np.intp)]
        else:
            times = own.max() + ahead
        if self.pattern is None:
            return self.time.decode(times)
        return pd.to_datetime(times, unit="D").strftime(self.pattern).astype(int)


def _months(count: int) -> pd.DateOffset:
    return pd.DateOffset(months=count)


def _days(dates: pd.DatetimeIndex) -> Floats:
    return ((dates - pd.Timestamp(0)) / pd.Timedelta(days=1)).to_numpy(float)
