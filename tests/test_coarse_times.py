"""Survival times on a coarse grid: an event that is recorded at t happened by t."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import credibly as cr

VISITS = np.array([0.5, 1, 2, 4, 7, 1000])
INF = np.inf


def study(record, rows=900, dropout=False):
    """Times of hazard 0.25, which the treatment multiplies by exp(0.8)."""
    rng = np.random.default_rng(3)
    arm = np.arange(rows) % 2
    times = record(rng.exponential(4 * np.exp(-0.8 * arm)))
    end = rng.uniform(0, 8, rows) if dropout else 7
    return pd.DataFrame({"arm": arm, "t": np.minimum(times, end), "died": times <= end})


def fit(data, family, left="Surv(t, died)", **options):
    return cr.fit(f"{left} ~ arm", data, family=family, draws=250, seed=1, **options)


def bounds(times, events=1, counts=1):
    data = pd.DataFrame({"t": times, "died": events, "n": counts, "arm": np.arange(len(times))})
    return fit(data, "weibull", weights="n", prior_only=True).model.rows.response.bounds


@pytest.fixture(scope="module")
def years():
    return fit(study(np.ceil), "weibull")


@pytest.mark.parametrize(
    ("family", "record", "dropout"),
    [
        ("cox", np.ceil, False),
        ("cox", np.ceil, True),
        ("cox", lambda t: VISITS[np.searchsorted(VISITS, t)], False),
        ("weibull", lambda t: np.ceil(3 * t) / 3, False),
    ],
)
def test_curves_are_those_of_the_times_before_rounding(family, record, dropout):
    model = fit(study(record, dropout=dropout), family)
    curve = model.survival([1, 2, 4], {"arm": [0]}).summary()
    assert (abs(curve["mean"] - np.exp(-np.array([1, 2, 4]) / 4)) < 3 * curve["sd"]).all()
    arm = model.summary().loc["arm"]
    assert abs(arm["mean"]) == pytest.approx(0.8, abs=3 * arm["sd"])


def test_hazard_ratios_under_heavy_ties_are_those_of_the_grouped_model():
    """Prentice and Gloeckler's is a cloglog regression on each year at risk."""
    data = study(np.ceil)
    at_risk = data.merge(pd.DataFrame({"year": range(1, 8)}), how="cross").query("year <= t")
    at_risk = at_risk.assign(y=at_risk["died"] & (at_risk["year"] == at_risk["t"]))
    grouped = cr.fit("y ~ factor(year) + arm", at_risk, family="bernoulli", link="cloglog", seed=1)
    ours, theirs = (each.summary().loc["arm"] for each in (fit(data, "cox"), grouped))
    assert ours["mean"] == pytest.approx(theirs["mean"], abs=0.25 * theirs["sd"])
    assert ours["sd"] == pytest.approx(theirs["sd"], rel=0.12)


def test_each_event_lies_in_its_own_step():
    assert_array_equal(bounds([1, 3, 6, 12], counts=9), [[-INF, 1], [1, 3], [3, 6], [6, 12]])
    assert_array_equal(bounds([18, 19, 20], counts=[5, 9, 9])[0], [17, 18])
    # A lone event in a gap keeps the usual step, and one off the grid does not cut a step short.
    found = bounds([1, 1.9, 2, 3, 9], counts=[30, 1, 30, 30, 1])
    assert_allclose(found, [[-INF, 1], [1, 1.9], [1, 2], [2, 3], [8, 9]])
    assert_allclose(bounds([0.1, 0.2, 0.3, 0.1 + 0.2], counts=9)[2:], [[0.2, 0.3]] * 2)
    censored = bounds([1, 2, 2, 1.6, 4.5], [1, 1, 0, 0, 0], counts=9)[2:]
    assert_array_equal(censored, [[2, INF], [1, INF], [4, INF]])


def test_fine_times_counts_and_cens_stay_exact():
    data = study(np.ceil)
    lung = cr.datasets.load("lung").rename(columns={"time": "t", "sex": "arm"})
    for table, family, left in [
        (lung, "cox", "Surv(t, died)"),
        (data, "poisson", "Surv(t, died)"),
        (data, "lognormal", "t | cens(1 - died)"),
    ]:
        found = fit(table, family, left, prior_only=True).model.rows.response.bounds
        assert_array_equal(found[:, 0], table["t"])


@pytest.mark.parametrize("family", ["weibull", "cox"])
def test_a_survival_family_reads_right_censoring_as_it_does_surv(family):
    written = "Surv(t, died)", "t | cens(1 - died)"
    fits = (fit(study(np.ceil), family, left, prior_only=True) for left in written)
    assert_array_equal(*(each.model.rows.response.bounds for each in fits))


def test_new_rows_are_scored_by_the_probability_of_their_step(years):
    model = years.update(family="lognormal", draws=5)
    each = stats.lognorm(model.draws()["sigma"], scale=np.exp(model.draws()["Intercept"]))
    new = {"t": [1, 3, 11, 2], "died": [True, True, True, False], "arm": [0] * 4}
    expected = [each.cdf(1), each.cdf(3) - each.cdf(2), each.cdf(11) - each.cdf(10), each.sf(2)]
    assert_allclose(np.exp(model.log_lik(new).values.T), expected)


def test_families_and_scales_of_time_compare_on_the_same_steps(years):
    logs = fit(years.data, "gaussian", "Surv(log(t), died)")
    table = cr.compare({"weibull": years, "logs": logs, "same": years.update(family="lognormal")})
    assert table.index[0] == "weibull"
    assert table.loc["logs", "elpd"] == pytest.approx(table.loc["same", "elpd"], abs=0.5)
    with pytest.raises(cr.ModelError, match="alike"):
        cr.compare({"steps": years, "exact": fit(years.data, "lognormal", "t | cens(1 - died)")})


def test_events_are_still_counted_checked_and_replicated_as_recorded(years):
    assert f"{years.data['died'].sum()} events" in " ".join(str(years).split())
    assert not cr.check(years).findings
    replicated = years.predictions().replicated.values
    assert set(np.unique(replicated)) == set(range(1, 8))
    assert np.mean(replicated == 1) == pytest.approx(np.mean(years.data["t"] == 1), abs=0.03)


def test_a_fit_of_format_2_keeps_its_exact_times_until_it_is_updated():
    old = cr.load(Path(__file__).parent / "saving" / "format_2" / "cox.nc")
    assert old.model.rows.response.rounded is None
    assert old.update(prior_only=True).model.rows.response.rounded is not None


@pytest.mark.parametrize("shift", [0.5, 1])
def test_times_that_were_rounded_down_may_be_shifted_in_the_formula(shift):
    data = pd.DataFrame({"t": np.repeat([0, 1, 2, 3], [20, 40, 30, 10]), "arm": np.arange(100) % 2})
    model = fit(data.assign(died=data["t"] < 3), "cox", f"Surv(t + {shift}, died)")
    assert model.survival(shift).values.mean() == pytest.approx(0.8, abs=0.04)


def test_short_times_are_not_tied_because_others_are_very_long():
    times = np.geomspace(1e-8, 1e8, 200)
    assert_array_equal(bounds(times), np.c_[times, times])
