"""The advice that a statistician would give, on tables where a symptom points the wrong way."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import credibly as cr

DATA = Path(__file__).parents[1] / "data"


def checked(formula, data, family="gaussian"):
    if isinstance(data, str):
        data = pd.read_csv(DATA / data) if "." in data else cr.datasets.load(data)
    fit = cr.fit(formula, data, family=family, seed=1, draws=400)
    return fit, cr.check(fit)


def test_earnings_with_zeros_need_a_hurdle_that_keeps_the_difference_of_means():
    fit, result = checked("re78 ~ treat", "nsw.csv")
    first = result.findings[0]
    assert first.name == "outcome_type"
    assert first.remedy == {"formula": ". ~ .; hu ~ treat", "family": "hurdle_gamma"}
    assert result.table.loc["skew", "result"] == "held back"
    found = cr.suggest(fit)
    assert (found.steps["judged_by"].iloc[0], "hurdle" in found.best.family) == ("kind", True)
    (effect,) = found.effects.itertuples()
    sd = (effect.after_upper - effect.after_lower) / 4
    assert (effect.before, effect.after) == pytest.approx((1794, 1794), abs=sd / 4)


def test_ratings_are_ordinal_and_levels_of_education_are_no_groups():
    fit, result = checked("A4 ~ factor(gender) + age", "bfi.csv")
    first = result.findings[0]
    assert (first.name, first.remedy) == ("outcome_type", {"family": "ordinal"})
    assert result.table.loc["clustering", "result"] == "skipped"
    found = cr.suggest(fit, rounds=1)
    gender = found.effects.set_index("term").loc["gender"]
    assert (found.best.family, gender["before"]) == ("ordinal", pytest.approx(0.38, abs=0.02))
    assert gender["before_lower"] < gender["after"] < gender["before_upper"]


def test_events_with_a_log_time_offset_are_survival_data():
    fit, result = checked("died ~ sex + offset(log(time))", "lung", "poisson")
    (only,) = result.findings
    assert only.name == "outcome_type"
    mended = cr.suggest(fit, rounds=1).best
    assert (mended.formula, mended.family) == ("Surv(time, died) ~ sex", "cox")
    assert np.exp(-mended.summary().loc["sex[T.male]", "mean"]) == pytest.approx(0.59, abs=0.03)


@pytest.mark.parametrize("longest", [5, 300])
def test_an_exposure_needs_its_logarithm_once(longest):
    rng = np.random.default_rng(0)
    t, x = rng.uniform(1, longest, 200), rng.normal(size=200)
    data = {"t": t, "x": x, "y": rng.poisson(t * np.exp(0.3 * x)), "logged": np.log(t)}
    fit, result = checked("y ~ x + offset(t)", data, "poisson")
    (only,) = result.findings
    assert only.name == "offset"
    assert cr.suggest(fit).best.formula == "y ~ x + offset(log(t))"
    assert (
        checked("y ~ x + offset(logged)", data, "poisson")[1].table["result"]["offset"] == "passed"
    )


def test_a_recoded_outcome_is_no_grouping():
    answers = pd.read_csv(DATA / "verbagg.csv.gz", usecols=["r2", "Anger", "resp", "id", "item"])
    fit, result = checked("r2 ~ Anger", answers[answers["id"] <= 40], "bernoulli")
    assert result.table.loc["clustering", "detail"] == "by item, id"
    reached = cr.suggest(fit, rounds=2).best.formula
    assert set(reached.split(" + ")) == {"r2 ~ Anger", "(1 | id)", "(1 | item)"}


def test_one_row_with_swapped_values_is_named_and_is_no_curve():
    fit, result = checked("weight ~ height", "davis.csv")
    first = result.findings[0]
    assert (first.name, first.remedy) == ("outliers", {"family": "student_t"})
    assert first.message.startswith("In rows 11 and 20,")
    assert "nonlinearity" not in [finding.name for finding in result.findings]
    rest = fit.data.drop(index=11)
    slope = np.polyfit(rest["height"], rest["weight"], 1)[0]
    found = cr.suggest(fit)
    assert (found.best.family, "nonlinearity" in found.fits) == ("student_t", False)
    assert found.fits["outliers"].summary().loc["height", "mean"] == pytest.approx(slope, 0.1)


def test_volumes_go_to_log_log_in_one_step():
    fit, result = checked("Volume ~ Girth + Height", "trees.csv")
    mended = fit.update(**result.findings[0].remedy)
    assert mended.formula == "log(Volume) ~ log(Girth) + log(Height)"
    assert cr.check(mended).findings == []


@pytest.mark.parametrize("formula", ["value ~ time", "value ~ 1 + ar(time)"])
def test_the_nile_fell_after_1898(formula):
    first = checked(formula, "nile.csv")[1].findings[0]
    assert (first.name, first.remedy) == ("level_shift", {"formula": ". ~ . + I(time > 1898)"})
    assert "steps down" in first.message


def test_a_split_plot_has_cells_within_its_blocks():
    assert checked("Y ~ N + V", "oats")[1].findings[0].remedy == {"formula": ". ~ . + (1 | B/V)"}


def test_sorted_children_are_a_caution_and_no_series():
    _, result = checked("kid_score ~ mom_iq", "kidiq")
    assert "autocorrelation" not in [finding.name for finding in result.findings]
    (caution,) = result.cautions
    assert (caution.name, caution.remedy) == ("row_order", None)
    assert "order=" in str(caution)
    assert "=" not in caution.advice
