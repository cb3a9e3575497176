"""The answer that `suggest` gives: which quantity it is, and how it is checked and corrected."""

import numpy as np
import pandas as pd
import pytest

import credibly as cr
from calibration.studies import STUDIES
from credibly.advice.suggestion import candidates, judging
from credibly.advice.suggestion.correction import correction_of


def suggestion(name, **options):
    formula, family, _, table = STUDIES[name](0)
    return cr.suggest(cr.fit(formula, table, family=family, seed=1), **options)


def after(found):
    return found.effects.set_index("term").loc["treated"]


def welch(table):
    """The difference in the arms' mean y, and its standard error."""
    arms = table.groupby("treated")["y"]
    return arms.mean().diff().iloc[1], np.sqrt(np.sum(arms.var() / arms.size()))


def corrected(first, later, **question):
    question = cr.Estimand("treated", **question).fixed_by(first)
    return correction_of(question, later, question.effects(later))


@pytest.fixture(scope="module")
def lopsided():
    """The treatment adds a long right tail, and the arms differ in size."""
    rng = np.random.default_rng(0)
    treated = 1 * (np.arange(600) % 3 == 0)
    gains = treated * (rng.random(600) < 0.25) * rng.exponential(8, 600)
    return pd.DataFrame({"treated": treated, "y": rng.gamma(20, 0.5, 600) + gains})


@pytest.mark.parametrize(
    "change",
    [{}, {"family": "student_t"}, {"formula": "log(.) ~ ."}, {"formula": "sqrt(.) ~ ."}],
    ids=str,
)
def test_any_model_is_corrected_to_the_difference_in_means(lopsided, change):
    first = cr.fit("y ~ treated", lopsided, seed=1)
    (draws,) = corrected(first, first.update(**change)).corrected
    difference, se = welch(lopsided)
    assert draws.mean() == pytest.approx(difference, abs=0.1 * se)
    assert draws.std() == pytest.approx(se, rel=0.08)


def test_a_ratio_is_corrected_to_the_ratio_of_means(lopsided):
    first = cr.fit("y ~ treated", lopsided, family="lognormal", seed=1)
    (draws,) = corrected(first, first, scale="ratio").corrected
    control, treated = lopsided.groupby("treated")["y"].mean()
    assert np.median(draws) == pytest.approx(treated / control, abs=0.2 * draws.std())


def test_with_a_covariate_the_correction_has_the_sandwich_variance():
    *_, table = STUDIES["a_small_noisy_arm"](0)
    fit = cr.fit("y ~ treated + x", table, seed=1)
    x = np.column_stack([np.ones(len(table)), table.treated, table.x])
    influence = np.linalg.pinv(x)
    errors = table.y - x @ influence @ table.y
    correction = corrected(fit, fit)
    assert correction.corrected.std() == pytest.approx(
        np.linalg.norm(influence[1] * errors), rel=0.08
    )
    assert (correction.unconfirmed, correction.contradicted) == (["treated"], [])


def test_weights_count_as_copies_of_rows(lopsided):
    table = lopsided.assign(y=lopsided.y.round())
    cells = table.value_counts().reset_index()
    fit = cr.fit("y ~ treated", cells, family="lognormal", weights="count", seed=1)
    (draws,) = corrected(fit, fit).corrected
    difference, se = welch(table)
    assert (draws.mean(), draws.std()) == pytest.approx((difference, se), abs=0.1 * se)


def test_rows_count_by_their_trials():
    rng = np.random.default_rng(0)
    treated, trials = np.arange(200) % 2, rng.choice([2, 300], 200)
    table = {"treated": treated, "n": trials, "y": rng.binomial(trials, 0.3 + 0.1 * treated)}
    fit = cr.fit("y | trials(n) ~ treated", table, family="binomial", seed=1)
    correction = corrected(fit, fit)
    assert correction.corrected.std() == pytest.approx(correction.estimates.values.std(), rel=0.2)


def test_the_correction_keeps_the_uncertainty_between_groups():
    formula, _, _, table = STUDIES["schools_were_randomised"](0)
    fit = cr.fit(f"{formula} + (1 | school)", table, seed=1)
    correction = corrected(fit, fit)
    assert correction.corrected.std() == pytest.approx(correction.estimates.values.std(), rel=0.05)
    assert correction.unconfirmed == []


def test_a_family_that_discounts_those_who_gain_is_refused(lopsided):
    found = cr.suggest(cr.fit("y ~ treated", lopsided.assign(y=lopsided.y - 10), seed=1))
    difference, se = welch(lopsided)
    assert after(found).after == pytest.approx(difference, abs=0.2 * se)
    refused = found.fits["heavy_tails"]
    assert refused.family != found.best.family
    assert cr.effects(refused).summary()["upper"].iloc[0] < difference - se


def test_a_remedy_may_move_the_effect_as_far_as_it_must():
    row = after(suggestion("detection_limit_and_unequal_noise"))
    assert row.after_lower < 0 < row.after_upper < row.before_lower


def test_an_effect_through_the_zeros_is_kept():
    found = suggestion("effect_through_the_zeros")
    assert "zi ~ treated" in found.best.formula
    assert after(found).after == pytest.approx(after(found).before, rel=0.05)


def test_after_a_change_of_scale_the_effect_is_still_on_the_mean_of_y():
    rng = np.random.default_rng(0)
    treated = np.arange(2000) % 2
    table = {"treated": treated, "y": rng.lognormal(1 + 0.5 * treated, 0.6)}
    found = cr.suggest(cr.fit("y ~ treated", table, seed=1))
    assert found.best.formula == "log(y) ~ treated"
    assert after(found).after_lower < np.exp(1.18) * np.expm1(0.5) < after(found).after_upper
    assert found.estimates.title == "Differences in the mean y"


def test_a_last_model_with_no_mean_is_not_asked_for_one():
    found = suggestion("a_few_stay_long")
    assert (found.best.formula, found.best.family) == ("log(y) ~ treated", "student_t")
    assert "no finite mean y" in found.notes[0]
    difference, se = welch(found.best.data)
    assert after(found).after == pytest.approx(difference, abs=0.3 * se)


def test_a_slip_of_the_pen_is_not_corrected_back_in():
    found = suggestion("slips_of_the_decimal_point")
    assert np.array_equal(found.estimates.values, cr.effects(found.best).values)


def test_a_users_prior_is_not_corrected_away(lopsided):
    fit = cr.fit("y ~ treated", lopsided, priors={"treated": "normal(0, 0.1)"}, seed=1)
    found = cr.suggest(fit.update(data=lopsided.assign(y=lopsided.y - 10)), rounds=1)
    assert abs(after(found).after) < 0.4 < welch(lopsided)[0] / 3


@pytest.mark.parametrize(
    ("name", "formula"),
    [
        ("large_villages_slightly_alike", "y ~ treated + (1 | village)"),
        ("a_slight_bend_in_a_large_registry", "y ~ treated + poly(x, 2)"),
    ],
)
def test_a_slight_misfit_that_spoils_the_interval_is_mended(name, formula):
    assert suggestion(name).best.formula == formula


def test_a_trend_is_added_for_periods_but_not_for_a_duration():
    found = suggestion("a_stepped_wedge_in_better_times")
    assert found.best.formula == "y ~ treated + period + (1 | ward)"
    rng = np.random.default_rng(0)
    treated = np.arange(600) % 2
    days = 1 + rng.poisson(6 - 3 * treated)
    fit = cr.fit("y ~ treated", {"treated": treated, "days": days, "y": rng.normal(days)})
    assert cr.check(fit).table.loc["trend", "result"] == "skipped"


def test_terms_name_the_effects_that_matter():
    assert list(suggestion("curved_confounder", terms="treated").effects["term"]) == ["treated"]
    with pytest.raises(cr.CrediblyError, match="treated"):
        suggestion("sound_numbers", terms="traeted")


def test_a_large_table_is_answered_from_fewer_draws(monkeypatch):
    whole = suggestion("a_small_noisy_arm")
    monkeypatch.setattr(candidates, "_MOST_CELLS", 100)
    found = suggestion("a_small_noisy_arm")
    assert (len(found.estimates.draws()), len(found.best.draws())) == (1000, 4000)
    assert found.best.formula == whole.best.formula
    assert after(found).after == pytest.approx(after(whole).after, abs=0.1)


def test_a_slow_remedy_for_the_noise_gives_way_to_the_correction(monkeypatch):
    cells = suggestion("a_small_noisy_arm").original.frame.rows.columns["mu"].values.size
    monkeypatch.setattr(judging, "MOST_CELLS", cells - 1)
    assert "sigma" in str(suggestion("a_small_noisy_arm").best.formula)
    monkeypatch.setattr(judging, "MOST_CELLS", 10)
    found = suggestion("a_small_noisy_arm")
    row = after(found)
    assert found.best is found.original
    assert row.after_upper - row.after_lower > 1.3 * (row.before_upper - row.before_lower)
    assert "slow to fit" in found.notes[-1]
    assert "before" in str(found)
