"""Dates on a calendar give the model that their serial numbers give."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import credibly as cr

FITTED = np.delete(np.arange(60), [7, 30, 31])
LATER = np.array([30, 60, 61, 64, 199])
Y = lfilter([1], [1, 0.6], np.random.default_rng(0).normal(size=len(FITTED)))


def dates(freq, tz=None, start="2021-02-01"):
    return pd.date_range(start, periods=200, freq=freq, tz=tz)


FRIDAYS = dates("W-FRI")
CALENDARS = {
    "New York": (dates("D", "America/New_York"), "1 day"),
    "London, fitted in winter": (dates("D", "Europe/London", "2020-11-01"), "1 day"),
    "Auckland": (dates("D", "Pacific/Auckland", "2021-03-01"), "1 day"),
    "as UTC": (dates("D", "Europe/Berlin").tz_convert(None), "1 day"),
    "weeks": (dates("W", "Europe/Berlin"), "7 days"),
    "weeks with holidays": (FRIDAYS - pd.to_timedelta(1 * (FRIDAYS.day < 4), "D"), "1 week"),
    "business days": (dates("B"), "1 business day"),
    "closing times": (dates("B", "America/New_York", "2021-02-01 16:00"), "1 business day"),
    "Sydney's business days": (dates("B", "Australia/Sydney", "2021-03-01"), "1 business day"),
    "six-day weeks": (dates(pd.offsets.CDay(weekmask="1111011")), "1 business day"),
    "half months": (dates("SME"), "1 half month"),
    "month ends": (dates("ME", "America/Los_Angeles"), "1 month"),
    "month starts": (dates("MS", "Europe/London"), "1 month"),
    "business month ends": (dates("BME"), "1 month"),
    "business month starts": (dates("BMS", "Asia/Tokyo"), "1 month"),
    "third Fridays": (dates("WOM-3FRI"), "1 month"),
    "business quarters": (dates("BQE"), "3 months"),
    "business years": (dates("BYE", start="1900"), "12 months"),
    "hours": (dates("6h", "America/New_York", "2021-03-10"), "0.25 days"),
}


def fitted(times):
    return cr.fit("y ~ ar(t)", {"t": times[FITTED], "y": Y}, draws=100, seed=1)


@pytest.fixture(scope="module")
def numbered():
    return fitted(np.arange(200))


@pytest.mark.parametrize(("times", "step"), CALENDARS.values(), ids=CALENDARS)
def test_a_calendar_is_regular(numbered, times, step, tmp_path):
    fit = fitted(times)
    assert f"lie {step} apart" in " ".join(str(fit).split())
    assert_allclose(fit.draws(), numbered.draws())
    fit.save(tmp_path / "fit.nc")
    for each in (fit, cr.load(tmp_path / "fit.nc")):
        found = each.expected({"t": times[LATER]}).values
        assert_allclose(found, numbered.expected({"t": LATER}).values)


def test_each_series_may_have_its_own_day_of_the_month():
    times = [
        pd.date_range(f"2021-01-{d}", periods=19, freq=pd.DateOffset(months=1)) for d in (3, 12, 28)
    ]
    data = {"y": Y, "g": np.repeat(list("abc"), 19)}
    by_date, by_number = (
        cr.fit("y ~ ar(t, g)", data | {"t": t}, draws=100, seed=1)
        for t in (np.concatenate(times), np.tile(np.arange(19), 3))
    )
    assert_allclose(by_date.draws(), by_number.draws())


@pytest.mark.parametrize(
    ("freq", "time"), [("B", "2021-06-05"), ("BME", "2030-06-14"), ("D", "2021-06-05 12:00")]
)
def test_a_date_off_the_calendar_is_refused(freq, time):
    with pytest.raises(cr.DataError, match="between the series' steps"):
        fitted(dates(freq)).expected({"t": pd.to_datetime([time])})


def test_scattered_dates_stay_irregular():
    days = np.random.default_rng(0).integers(5, 60, 200).cumsum()
    assert fitted(pd.to_datetime(days, unit="D")).priors["ar"] == "uniform(0, 1)"


def test_one_missed_weekend_makes_no_calendar():
    fit = cr.fit("y ~ ar(t)", {"t": dates("B")[:10], "y": Y[:10]}, draws=100, seed=1)
    assert "lie 1 day apart" in " ".join(str(fit).split())


def test_a_clock_that_was_saved_without_a_calendar_counts_plain_days():
    design = fitted(dates("B")).design
    clock = {"monthly": False, "dates": True, "origins": [18659.0], "step": 1.0, "regular": True}
    saved = replace(design, learnt=design.learnt | {"clock": clock})
    assert saved.apply({"t": dates("B")[3:7]}).rows.times.steps.tolist() == [3, 4, 7, 8]
    assert "lie 1 day apart" in saved.formula.correlation.note(saved.learnt)


def test_only_stationary_errors_are_offered(numbered):
    assert_allclose(numbered.update("y ~ ar(time = t, cov = TRUE)").draws(), numbered.draws())
    for value in ("FALSE", "F", "0"):
        with pytest.raises(cr.FormulaError, match="Remove cov"):
            numbered.update(f"y ~ ar(time = t, cov = {value})")
