"""Calendars whose steps are alike, though they differ in length: months, or days in a time zone."""

from dataclasses import dataclass

import numpy as np

from credibly.arrays import Floats, Ints

_DAYS_IN_A_MONTH = 365.25 / 12
_LONGEST_WEEKEND = 2
# How far from its place, in units, a date may lie. A change of the clocks moves it by an hour, a
# holiday by a day, and a rule such as "the last working day" or "the third Friday" by up to six.
_SLACK = {"business day": 0.05, "day": 0.05, "month": 0.25, "week": 0.15, "half month": 0.25}


@dataclass(frozen=True)
class Calendar:
    """A `unit` of time. Business days are at `time_of_day` on the `weekmask`, from Monday."""

    unit: str
    weekmask: str = "1111111"
    time_of_day: float = 0.0

    @property
    def slack(self) -> float:
        return _SLACK[self.unit]

    def place(self, days: Floats) -> Floats:
        """Convert days since 1970 to this calendar's units since then."""
        if self.unit == "business day":
            whole = np.round(days - self.time_of_day)
            dates = whole.astype(np.int64).astype("datetime64[D]")
            before = np.busday_count("1970-01-01", dates, self.weekmask)
            late = days - self.time_of_day - whole
            return before.astype(float) + np.where(np.is_busday(dates, self.weekmask), late, -0.5)
        if self.unit in {"day", "week"}:
            return days / (7 if self.unit == "week" else 1)
        months = months_of(days)
        first = months.astype(np.int64).astype("datetime64[M]").astype("datetime64[D]")
        place = months + (days - first.astype(float)) / _DAYS_IN_A_MONTH
        return place * (2 if self.unit == "half month" else 1)


def calendars_for(days: Floats, earlier: Ints, later: Ints) -> list[Calendar]:
    """Return the calendars that the dates may follow, in order of preference.

    `earlier` and `later` are the rows that follow each other in a series.
    """
    calendars = [Calendar(unit) for unit in _SLACK if unit != "business day"]
    time_of_day = float(days[0] - np.round(days[0]))
    whole = np.round(days - time_of_day).astype(np.int64)
    # 1970 began on a Thursday.
    is_open = np.bincount((whole + 3) % 7, minlength=7) > 0
    if not 0 < np.count_nonzero(~is_open) <= _LONGEST_WEEKEND:
        return calendars
    business = Calendar("business day", "".join(map(str, is_open.astype(int))), time_of_day)
    place = business.place(days)
    is_next = np.round(place[later] - place[earlier]) == 1
    weekends = np.unique(whole[later][is_next & (whole[later] - whole[earlier] > 1)])
    # A short or sparse series may miss a day of the week by chance.
    return [business, *calendars] if len(weekends) > 1 and is_next.mean() > 0.5 else calendars


def months_of(days: Floats) -> Floats:
    """Convert days since 1970 to whole months since then."""
    dates = np.floor(days).astype(np.int64).astype("datetime64[D]")
    return dates.astype("datetime64[M]").astype(float)
