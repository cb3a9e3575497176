"""Forecasts: their times, their bands and their series."""

import numpy as np
import pandas as pd
import pytest
from drawn import artists, assert_legible, band_at, one, words
from matplotlib.dates import date2num
from numpy.testing import assert_allclose
from scipy import signal, stats

import credibly as cr
from credibly.predict.covariates import Covariate
from credibly.views.future_times import Clock


@pytest.fixture(scope="module")
def series():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"t": np.arange(60), "x": rng.normal(size=60)})
    return table.assign(y=2 * table["x"] + signal.lfilter([1], [1, -0.8], rng.normal(size=60)))


@pytest.mark.parametrize("formula", ["y ~ 1 + ar(t)", "y ~ 1 + ar()"])
def test_the_bands_are_those_of_the_ar_process(series, formula):
    fit = cr.fit(formula, series, seed=1)
    ax, draws = cr.plot.forecast(fit, steps=5, width=0.9), fit.draws()
    assert_legible(ax)
    mean, sigma, ar = (draws[name] for name in ("Intercept", "sigma", "ar"))
    last = one(ax, "observed").get_xdata()[-1]
    for ahead in (1, 5):
        centre = mean + ar**ahead * (series["y"].iloc[-1] - mean)
        law = stats.norm(centre, sigma * np.sqrt((1 - ar ** (2 * ahead)) / (1 - ar**2)))
        below = [law.cdf(edge).mean() for edge in band_at(one(ax, "band"), last + ahead)]
        assert_allclose(below, [0.05, 0.95], atol=4 * np.sqrt(0.05 * 0.95 / len(draws)))


def test_future_predictors_come_from_data_with_any_outcomes(series):
    fit = cr.fit("y ~ t + x", series[:50], seed=1)
    with pytest.raises(cr.ModelError, match="time='t'"):
        cr.plot.forecast(fit)
    with pytest.raises(cr.ModelError, match="future values of 'x'"):
        cr.plot.forecast(fit, "t")
    with pytest.raises(cr.DataError, match="none is later"):
        cr.plot.forecast(fit, "t", data=series[:50])
    with pytest.raises(cr.DataError, match="lacks 'x'"):
        cr.plot.forecast(fit, "t", data=series.assign(x=series["x"].where(series["t"] != 55)))
    ax = cr.plot.forecast(fit, "t", data=series[::-1])
    design = np.c_[np.ones(60), series[["t", "x"]]]
    line = design[50:] @ np.linalg.lstsq(design[:50], series["y"][:50])[0]
    assert_allclose(one(ax, "median").get_ydata(), line, atol=0.15)
    assert_allclose(one(ax, "actual").get_offsets(), series[["t", "y"]][50:])


def test_each_series_goes_on_from_its_own_last_date(series):
    days = pd.date_range("2020-01-31", periods=40, freq="ME")
    table = series.assign(shop=["$a$"] * 38 + ["b"] * 22, day=[*days[:38], *days[:22]])
    fit = cr.fit("y ~ shop + ar(day, shop)", table, seed=1)
    figure = cr.plot.forecast(fit, steps=2, labels={"shop": "Store"})
    assert_legible(figure)
    times = [line.get_xdata() for line in artists(figure, "median")]
    assert_allclose(times, [date2num(days[38:]), date2num(days[22:24])], rtol=0)
    assert "Store = b" in words(cr.plot.forecast(fit, series="b", labels={"shop": "Store"}))
    with pytest.raises(cr.DataError, match="no series 'c'"):
        cr.plot.forecast(fit, series="c")


@pytest.mark.parametrize(
    "times",
    [
        *(
            pd.date_range("2021-03-01", periods=40, freq=step)
            for step in ["D", "B", "W", "MS", "QE", "YS", "6h"]
        ),
        pd.date_range("2021-03-01", periods=40, freq="MS").strftime("%Y%m").astype(int),
        pd.Index(1990 + np.arange(40) / 4),
    ],
)
def test_times_go_on_by_their_own_step_past_a_gap(times):
    column = Covariate.of(pd.DataFrame({"t": times[:30].delete(7)}), "t")
    clock = Clock.of(column, np.zeros(29, int))
    assert list(pd.Index(clock.after(column.values, 10))) == list(times[30:])


def test_a_logged_series_is_forecast_in_its_own_units(series):
    table = series.assign(y=np.exp(series["y"] / 4))
    fit = cr.fit("log(y) ~ ar(t)", table[:50], seed=1, draws=200)
    logs, own = (cr.plot.forecast(fit, data=table, original=each) for each in (False, True))
    assert_allclose(one(own, "observed").get_ydata(), table["y"][:50])
    assert_allclose(one(own, "actual").get_offsets()[:, 1], table["y"][50:])
    medians = [one(ax, "median").get_ydata() for ax in (logs, own)]
    assert_allclose(np.exp(medians[0]), medians[1], rtol=1e-4)
