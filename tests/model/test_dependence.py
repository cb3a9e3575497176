"""Visits and series against R, latent series against dense algebra, and the advice on both."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from drawn import assert_legible
from numpy.testing import assert_allclose
from scipy import linalg, stats
from scipy.signal import lfilter
from support import data_set, reference

import credibly as cr
from calibration.studies import STUDIES
from credibly.formula.latent_series import Autoregressive

CASES = {case["name"]: case for case in reference("correlated.json")}


@cache
def real(name):
    case = CASES[name]
    return cr.fit(case["formula"], data_set(case["data"]), family=case["family"], seed=1)


@pytest.mark.parametrize("name", CASES)
def test_real_models_agree_with_r(name):
    case, fit = CASES[name], real(name)
    slack, summary = 2 if case.get("small") else 1, fit.summary()
    assert fit.trouble is None
    for key, own in case["parameters"].items():
        assert abs(summary.loc[key, "mean"] - own["estimate"]) < 0.4 * slack * own["se"]
        assert summary.loc[key, "sd"] == pytest.approx(own["se"], rel=0.2 * slack)
    if own := case.get("effects"):
        draws = cr.effects(fit, **own["call"]).values
        assert (abs(np.median(draws, axis=1) - own["estimate"]) < 0.35 * np.array(own["se"])).all()
        assert_allclose(draws.std(axis=1), own["se"], rtol=0.2)


def test_many_strongly_correlated_visits_do_not_narrow_the_interval_between_arms():
    """With no missed visit, the effect over all visits is that on the subjects' means."""
    rng, arm = np.random.default_rng(0), np.arange(60) % 2
    y = rng.normal(rng.normal(0, 2, (60, 1)), size=(60, 8))
    data = pd.DataFrame(y).assign(arm=arm).melt("arm", var_name="v", ignore_index=False)
    formula = "value ~ arm * factor(v) + unstr(v, index); sigma ~ factor(v)"
    fit = cr.fit(formula, data.astype({"v": int}).reset_index(), draws=500, seed=1)
    se = np.sqrt(sum(y[arm == each].mean(axis=1).var(ddof=1) / 30 for each in (0, 1)))
    assert cr.effects(fit, "arm").values.std() == pytest.approx(se, rel=0.1)


def dense(partials, series, steps):
    """Return an autoregression's correlations at order 1 or 2, by the Yule-Walker equations."""
    lags, same = np.abs(steps[:, None] - steps), series[:, None] == series
    if len(partials) == 1:
        return same * partials[0] ** lags
    table = [1, partials[0]]
    while len(table) <= lags.max():
        table.append(partials[0] * (1 - partials[1]) * table[-1] + partials[1] * table[-2])
    return same * np.array(table)[lags.astype(int)]


SERIES = np.array([0, 0, 0, 0, 1, 1, 1])
# The partial autocorrelations, the fitted steps, and new steps of the first series.
STRUCTURES = {
    "gaps": ([-0.8], [0, 1, 2, 9, 0, 2, 3], [-3, -1, 4, 5, 7, 10, 11, 14, 15]),
    "irregular": ([0.8], [0, 0.3, 2, 4.5, 0, 1, 1.1], [-1.2, 0.1, 2.7, 2.9, 5, 5.05, 8.3]),
    "second order": ([0.9, -0.6], [0, 1, 2, 3, 0, 1, 2], [-6, -3, -2, -1, 4, 5, 8, 9, 10, 13]),
}


def structure_of(name):
    partials, steps, new = map(np.array, STRUCTURES[name])
    return Autoregressive(["a", "b"], SERIES, 1.0 * steps, len(partials)), partials, 1.0 * new


@pytest.mark.parametrize("name", STRUCTURES)
def test_a_latent_series_has_the_inverse_of_its_correlations_for_a_precision(name):
    own, partials, _ = structure_of(name)
    expected = linalg.inv(dense(partials, SERIES, own.steps))
    found = sum(w * m for w, m in zip(own.weights(*partials), own.matrices(), strict=True))
    assert_allclose(found.toarray(), expected, atol=1e-9)
    assert own.log_determinant(*partials) == pytest.approx(np.linalg.slogdet(expected)[1])
    draws = np.repeat(partials[:, None], 7, axis=1)
    root = own.correlate(np.eye(7)[:, None], draws)[:, 0]
    assert_allclose(root @ root.T @ expected, np.eye(7), atol=1e-9)
    means, variances = own.given_others(root[:, None], *draws)
    assert_allclose(variances[:, 0], 1 / expected.diagonal())
    assert_allclose(means[:, 0], root - variances * (expected @ root), atol=1e-9)


@pytest.mark.parametrize("series", ["a", "new"])
@pytest.mark.parametrize("name", STRUCTURES)
def test_new_times_of_a_latent_series_have_their_joint_law(name, series):
    """Each value is linear in independent noises, so one "draw" for each gives its coefficient."""
    own, partials, new = structure_of(name)
    new, basis, used = new[new >= 0] if series == "new" else new, np.eye(120), {}
    draws = np.repeat(partials[:, None], len(basis), axis=1)
    fitted = linalg.cholesky(dense(partials, SERIES, own.steps), lower=True) @ basis[:7]

    def noise(label):
        return basis[None, 7 + used.setdefault(label, len(used))]

    drawn = [own.extend((series, repr(t)), fitted[:, None], noise, *draws) for t in new.tolist()]
    root, codes = np.vstack([fitted, *drawn]), np.full(len(new), 2 * (series == "new"))
    expected = dense(partials, np.r_[SERIES, codes], np.r_[own.steps, new])
    assert_allclose(root @ root.T, expected, atol=1e-6)


def test_one_latent_series_keeps_its_fitted_values_in_an_effect_and_is_no_predictor():
    fit = real("seatbelts_counts")
    after, before = (fit.expected(fit.data.assign(law=law)).values.mean(axis=1) for law in (1, 0))
    assert_allclose(cr.effects(fit, "law").values[0], after - before, rtol=1e-6)
    assert {row.term for row in cr.effects(fit).rows} == {"law", "month"}
    draws, row = fit.draws(), {"law": [0], "month": ["Apr"]}
    far = np.exp(draws["Intercept"] + draws["sd(ar)"] ** 2 / 2)
    assert_allclose(fit.expected(row, groups="new").values[:, 0], far)


def test_rows_at_one_date_share_a_value_and_a_gap_has_one_too():
    days = pd.Timestamp("2024-03-01") + pd.to_timedelta([0, 0, 1, 2, 2, 4, 5], "D")
    fit = cr.fit("y ~ ar(day, p = 2)", {"day": days, "y": 3}, family="poisson", prior_only=True)
    values = fit.expected().values
    assert (values[:, 0] == values[:, 1]).all()
    assert (values[:, 1] != values[:, 2]).any()
    levels = list(fit.group_effects().index.get_level_values("level"))
    assert levels[2:5] == ["2024-03-03", "2024-03-03 + 1", "2024-03-05"]


def test_each_category_has_a_latent_series_that_is_described():
    data = {"t": np.arange(30) // 3, "y": [*"abc"] * 10}
    fit = cr.fit("y ~ ar(t)", data, family="categorical", prior_only=True, draws=50)
    assert " ".join(str(cr.describe(fit)).split()).count("correlation of latent values for") == 2


def test_a_latent_series_is_forecast_with_bands_that_widen():
    fit = real("seatbelts_counts")
    future = pd.DataFrame({"t": [193, 240], "law": 1, "month": "Jan"})
    near, far = np.log(fit.expected(future).values).std(axis=0)
    assert far > 1.1 * near
    assert_legible(cr.plot.forecast(fit, data=future))


def test_later_visits_are_scored_in_the_order_of_their_numbers():
    data = data_set("btheb.csv").query("visit != 'month2'")
    data["visit"] = data["visit"].astype(str).replace("month8", "month12")
    fit = cr.fit("bdi ~ pre + unstr(visit, id)", data, draws=200, seed=1)
    scored = cr.leave_future_out(fit, "visit", start=0.6).pointwise.index
    assert set(data.loc[scored, "visit"]) == {"month12"}


def test_the_picture_and_the_text_give_the_correlations():
    fit = real("btheb_unstructured")
    ax, median = cr.plot.correlations(fit), fit.draws()["cor(visit:month4,month8)"].median()
    assert ax.images[0].get_array()[2, 1] == pytest.approx(median)
    assert [each.get_text() for each in ax.get_yticklabels()] == ["month4", "month6", "month8"]
    assert_legible(ax)
    assert "correlation of one subject's errors ranged" in " ".join(str(cr.describe(fit)).split())
    several = cr.plot.correlations(fit, width=[0.95, 0.5])
    assert [t.get_text() for t in several.texts] == [t.get_text() for t in ax.texts]
    draws, ax = real("huron_ar2").draws(), cr.plot.correlations(real("huron_ar2"))
    lag_one = draws["ar[1]"] / (1 - draws["ar[2]"])
    assert_allclose(ax.images[0].get_array().diagonal(), lag_one.median())


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_a_cycle_that_order_one_leaves_calls_for_order_two(family):
    rng = np.random.default_rng(0)
    wander = lfilter([1], [1, -1.2, 0.6], rng.normal(size=250))[50:]
    y = wander if family == "gaussian" else rng.poisson(np.exp(5 + wander / 4))
    fit = cr.fit("y ~ ar(t)", {"t": range(200), "y": y}, family=family, draws=500, seed=1)
    (finding,) = (each for each in cr.check(fit).findings if each.name == "autocorrelation")
    assert finding.remedy == {"formula": ". ~ . - ar(t) + ar(t, p = 2)"}
    assert cr.check(fit.update(**finding.remedy)).table.loc["autocorrelation", "result"] == "passed"


def test_a_series_of_counts_calls_for_a_latent_one():
    fit = real("seatbelts_counts").update(". ~ . - ar(t)")
    (finding,) = (each for each in cr.check(fit).findings if each.name == "autocorrelation")
    assert finding.remedy == {"formula": ". ~ . + ar(t)"}


def test_suggest_mends_the_visits_of_a_trial_with_dropout():
    formula, _, truth, table = STUDIES["those_who_do_badly_drop_out"](0)
    found = cr.suggest(cr.fit(formula, table, seed=1), terms="treated")
    assert "unstr(visit, patient); sigma ~ visit" in found.best.formula
    assert found.effects["after_lower"].item() < truth < found.effects["after_upper"].item()


def test_dropout_by_earlier_outcomes_is_no_misfit_of_a_sound_intercept():
    p_values = []
    for rng in map(np.random.default_rng, range(12)):
        y = rng.normal(rng.normal(size=(150, 1)), size=(150, 4))
        y[:, 1:][np.cumsum(y[:, :-1] > 1, axis=1) > 0] = np.nan
        data = pd.DataFrame(y).melt(var_name="visit", ignore_index=False).reset_index()
        fit = cr.fit("value ~ factor(visit) + (1 | index)", data, draws=500, seed=1)
        p_values.append(cr.check(fit).table.loc["visits", "p_value"])
    assert stats.combine_pvalues(p_values).pvalue > 0.01


def test_the_sd_of_a_latent_series_is_not_called_that_of_an_intercept():
    table = pd.DataFrame({"t": range(40), "y": np.random.default_rng(0).poisson(5, 40)})
    said = " ".join(str(cr.describe(cr.fit("y ~ ar(t)", table, family="poisson", seed=1))).split())
    assert "Over t, the standard deviation of the latent series was" in said
