"""Survival curves, their numbers at risk, and hazard ratios along a predictor."""

import numpy as np
import pandas as pd
import pytest
from drawn import artists, assert_legible, band_at, one, words
from numpy.testing import assert_allclose
from scipy.special import gamma
from scipy.stats import norm

import credibly as cr

LUNG = cr.datasets.load("lung")


@pytest.fixture(scope="module")
def fit():
    return cr.fit("Surv(time, died) ~ sex + age", LUNG, family="weibull", seed=1, draws=100)


def weibull_survival(fit, rows, time):
    """Each draw's average over the rows, from the coefficients."""
    draws = fit.draws()
    slopes = draws[["sex[T.male]", "age"]].to_numpy().T
    mean = np.exp(
        draws["Intercept"].to_numpy() + np.c_[rows["sex"] == "male", rows["age"]] @ slopes
    )
    shape = draws["shape"].to_numpy()
    return np.exp(-((time * gamma(1 + 1 / shape) / mean) ** shape)).mean(axis=0)


def test_the_numbers_at_risk_stand_under_their_times(fit):
    ax = cr.plot.survival(fit, "sex", times=[0, 180, 365])
    assert_legible(ax)
    counts = artists(ax, "at risk")
    expected = [(own >= t).sum() for _, own in LUNG.groupby("sex")["time"] for t in (0, 180, 365)]
    assert [int(text.get_text()) for text in counts] == expected
    for text, tick in zip(counts, ax.get_xticklabels() * 2, strict=True):
        assert_allclose(*(t.get_window_extent().intervalx.mean() for t in (text, tick)), atol=1)
    assert not artists(cr.plot.survival(fit, at_risk=False), "at risk")


@pytest.mark.parametrize(
    ("options", "rows", "said"),
    [
        ({}, LUNG.assign(sex="female"), "are adjusted for age"),
        ({"adjusted": False}, LUNG[LUNG["sex"] == "female"], "Not adjusted for age"),
        ({"at": {"age": 80}}, LUNG.assign(sex="female", age=80), "age set to 80"),
        ({"data": LUNG[:5]}, LUNG[:5].assign(sex="female"), "over 5 rows"),
    ],
)
def test_a_curve_is_of_the_rows_that_its_note_names(fit, options, rows, said):
    ax = cr.plot.survival(fit, "sex", horizon=365, **options)
    expected = np.quantile(weibull_survival(fit, rows, 365), [0.025, 0.975])
    assert_allclose(band_at(artists(ax, "band")[0], 365), expected, rtol=1e-4)
    assert said in words(ax)


def test_whole_years_and_weights():
    """Of 1,000, a fifth of those left die in each year."""
    table = pd.DataFrame({"t": [1, 2, 3, 3], "e": [1, 1, 1, 0], "n": [200, 160, 128, 512]})
    ax = cr.plot.survival(cr.fit("Surv(t, e) ~ 1", table, family="weibull", weights="n", seed=1))
    assert [text.get_text() for text in artists(ax, "at risk")] == ["1,000", "1,000", "800", "640"]
    assert_allclose(one(ax, "observed").get_ydata()[1:4], [0.8, 0.64, 0.512])
    assert_allclose(
        np.interp([1, 2, 3], *one(ax, "model").get_data()), [0.8, 0.64, 0.512], atol=0.01
    )


def test_hazard_ratios_are_against_the_median(fit):
    ax, draws = cr.plot.regression(fit, "age", scale="hazard_ratio"), fit.draws()
    age, ratio = one(ax, "mean").get_data()
    slope = np.median(-draws["age"] * draws["shape"])
    assert_allclose(np.log(ratio), slope * (age - LUNG["age"].median()), atol=1e-6)
    assert (ax.get_yscale(), ax.get_ylabel()) == ("log", "Hazard ratio (log scale)")
    assert_legible(ax)


def test_a_horizon_bounds_the_curve_and_the_points(fit):
    ax = cr.plot.regression(fit, "age", horizon=365)
    age, mean = one(ax, "mean").get_data()
    rows = LUNG.assign(age=age[0])
    area = sum(5 * weibull_survival(fit, rows, time).mean() for time in np.arange(2.5, 365, 5))
    assert mean[0] == pytest.approx(area, rel=1e-3)
    assert max(each.get_offsets()[:, 1].max() for each in artists(ax, "points")) == 365
    assert ax.get_ylabel() == "Mean time up to 365"


def test_a_logged_time_is_drawn_in_its_own_units():
    fit = cr.fit("log(time) | cens(1 - died) ~ 1", LUNG, seed=1, draws=100)
    ax, draws = cr.plot.survival(fit, horizon=365), fit.draws()
    beyond = norm.sf(np.log(365), draws["Intercept"], draws["sigma"])
    assert_allclose(band_at(one(ax, "band"), 365), np.quantile(beyond, [0.025, 0.975]))
    assert ax.get_xlabel() == "time"
