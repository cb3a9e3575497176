"""Power against closed forms, and the studies that it simulates."""

from concurrent.futures import ThreadPoolExecutor
from pickle import dumps, loads

import numpy as np
import pandas as pd
import pytest
from drawn import words
from scipy import stats

import credibly as cr
from credibly.questions.studies import Studies
from credibly.questions.truths import with_truth

SLEEP = cr.datasets.load("sleepstudy")
SPREADS = {"sd(Subject:Intercept)": 25, "sd(Subject:Days)": 6, "cor(Subject:Intercept,Days)": 0.5}


@pytest.fixture(scope="module")
def pilot():
    y = np.random.default_rng(1).normal(0, 0.05, 20)
    return cr.fit("y ~ t", pd.DataFrame({"t": np.arange(20) % 2, "y": y}), seed=1)


@pytest.fixture(scope="module")
def sleep():
    return cr.fit("Reaction ~ Days + (Days | Subject)", SLEEP, seed=1)


def one_study(fit, term, size, unit=None, truth=None):
    draw = with_truth(fit.model, fit.posterior.averaged(), truth or {})
    return Studies(fit, [term], unit).drawn(size, draw, 1)


def test_half_an_sd_with_64_rows_an_arm(pilot):
    # The pilot's own sd is far from 1, so its default priors would not do.
    found = cr.power(pilot, "t", [128], truth={"t": 0.5, "sigma": 1}, simulations=1000)
    assert list(found.table.columns) == ["power", "se"]
    assert abs(found.table.loc[128, "power"] - 0.80) < 3 * found.table.loc[128, "se"] < 0.04


def test_no_effect_is_detected_one_time_in_twenty(pilot):
    share, se = cr.power(pilot, "t", 60, truth={"t": 0}, simulations=600).table.iloc[0]
    assert abs(share - 0.05) < 3 * se


def test_a_slope_that_varies_by_subject(sleep):
    truth = {"Days": 3, "sigma": 25, **SPREADS}
    found = cr.power(sleep, "Days", [30], unit="Subject", truth=truth, simulations=150)
    shift = 3 / np.sqrt((6**2 + 25**2 / 82.5) / 30)
    share, se = found.table.iloc[0]
    assert abs(share - stats.nct(29, shift).sf(stats.t(29).ppf(0.975))) < 3 * se
    assert found.failures == 0


def test_new_subjects_have_new_effects_with_the_covariance_asked_for(sleep):
    rows = one_study(sleep, "Days", 2000, "Subject", {"sigma": 0.01, **SPREADS}).rows
    y = rows.observed.reshape(2000, 10)
    effects = np.array([y[:, 0], (y[:, 9] - y[:, 0]) / 9])
    np.testing.assert_allclose(effects.std(axis=1), [25, 6], rtol=0.06)
    assert np.corrcoef(effects)[0, 1] == pytest.approx(0.5, abs=0.06)


def test_nested_groups_grow_with_the_unit_and_outer_ones_do_not():
    fit = cr.fit("Y ~ N + (1 | B) + (1 | B:V)", cr.datasets.load("oats"), seed=1)
    levels = [len(b.term.levels) for b in one_study(fit, "N", 10, "B").blocks[-2:]]
    assert levels == [10, 30]
    assert Studies(fit, ["N"], None).kept_groups == {"B": 6, "B:V": 18}


@pytest.mark.parametrize("size", [6, 34, 128])
def test_a_balanced_treatment_stays_balanced(pilot, size):
    treated = one_study(pilot, "t", size).rows.columns["mu"].values[:, 1] > 0
    assert treated.sum() == size / 2


def test_censoring_is_reproduced():
    rng, t = np.random.default_rng(1), np.arange(1000) % 2
    times, ends = rng.exponential(1 + t), rng.uniform(0, 3, 1000)
    table = pd.DataFrame({"t": t, "time": np.minimum(times, ends), "died": times < ends})
    fit = cr.fit("Surv(time, died) ~ t", table, family="weibull", draws=500, seed=1)
    truth = {"Intercept": np.log(2), "t": 0, "shape": 1}
    bounds = one_study(fit, "t", 20_000, truth=truth).rows.response.bounds
    # An exponential time of mean 2 outlasts a uniform one with this chance.
    assert np.isinf(bounds[:, 1]).mean() == pytest.approx((1 - np.exp(-1.5)) / 1.5, abs=0.03)


def test_correlated_errors_are_reproduced():
    fit = cr.fit("Reaction ~ Days + ar(Days, Subject)", SLEEP, seed=1)
    y = one_study(fit, "Days", 1000, "Subject", {"ar": 0.6}).rows.observed.reshape(-1, 10)
    np.testing.assert_allclose(np.corrcoef(y.T)[4, 5:7], [0.6, 0.36], atol=0.09)
    with pytest.raises(cr.ModelError, match="unit="):
        cr.power(fit, "Days", 100)


def test_a_curve_and_a_ceiling_are_reproduced():
    rng, dose = np.random.default_rng(1), np.tile([0.5, 1, 2, 4, 8], 8)
    y = 10 * dose / (2 + dose) + rng.normal(0, 0.5, 40)
    table = pd.DataFrame(
        {"dose": dose, "y": y.clip(max=7.5), "cut": np.where(y > 7.5, "right", "none")}
    )
    fit = cr.fit("y | cens(cut) ~ SSmicmen(dose, top, half)", table, seed=1)
    rows = one_study(fit, "dose", 5000, truth={"top": 9, "half": 1, "sigma": 0.5}).rows
    means, bounds = 9 * dose / (1 + dose), rows.response.bounds
    assert rows.observed.max() == 7.5
    assert np.isinf(bounds[:, 1]).mean() == pytest.approx(
        stats.norm(means, 0.5).sf(7.5).mean(), abs=0.02
    )


def test_an_interaction_in_a_factorial_design():
    cells = pd.DataFrame({"a": list("xxyy") * 5, "b": list("uv") * 10})
    fit = cr.fit("y ~ a * b", cells.assign(y=np.random.default_rng(1).normal(size=20)), seed=1)
    found = cr.power(fit, "b:a", 128, truth={"a[T.y]:b[T.v]": 1, "sigma": 1}, simulations=300)
    share, se = found.table.iloc[0]
    assert abs(share - stats.nct(124, 8**0.5).sf(stats.t(124).ppf(0.975))) < 3 * se
    assert "the coefficient a[T.y]:b[T.v]" in cr.describe(found).results
    draw = fit.posterior.averaged()
    x = Studies(fit, ["a", "b"], None).drawn(12, draw, 1).rows.columns["mu"].values
    assert list(np.unique(x, axis=0, return_counts=True)[1]) == [3] * 4
    with pytest.raises(cr.ModelError, match="Name one"):
        cr.power(cr.fit("Y ~ N * V", cr.datasets.load("oats"), seed=1), "N:V", 50)


def test_the_words_say_what_was_counted_and_how_it_was_analysed():
    table = pd.DataFrame({"t": [0, 0, 1, 1], "y": [0, 1, 0, 1], "n": [20, 10, 10, 20]})
    settings = {"family": "bernoulli", "link": "probit", "priors": {"t": "normal(1, 0.5)"}}
    found = cr.power(
        cr.fit("y ~ t", table, weights="n", seed=1, **settings), "t", 50, simulations=2
    )
    words = cr.describe(found)
    assert "with 50 observations" in words.results
    assert "(Bernoulli, probit link)" in words.methods
    assert "normal(1, 0.5) for t" in words.methods


def test_an_executor_changes_nothing(pilot):
    class Pickling(ThreadPoolExecutor):
        def submit(self, task, *arguments):
            return super().submit(loads(dumps(task)), *loads(dumps(arguments)))

    alone = cr.power(pilot, "t", [40, 20], simulations=20)
    with Pickling(2) as executor:
        shared = cr.power(pilot, "t", [20, 40], simulations=20, executor=executor)
    pd.testing.assert_frame_equal(alone.table, shared.table)
    (line,) = (each for each in cr.plot.power(alone).lines if each.get_gid() == "power")
    np.testing.assert_array_equal(line.get_xydata(), alone.table.reset_index()[["size", "power"]])
    assert "effect of Therapy" in words(cr.plot.power(alone, labels={"t": "Therapy"}))
    assert f"{alone.table['power'][40]:.0%} with 40 rows" in cr.describe(alone).results
    assert f"{alone.table['power'][40]:.2f}" in cr.table(alone).to_markdown()


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"truth": {"days": 1}}, "Did you mean 'Days'"),
        ({"truth": {"sigma": -1}}, "between 0 and inf"),
        ({"unit": "subject"}, "Did you mean 'Subject'"),
        ({"sizes": [10.5]}, "whole number"),
        ({"sizes": []}, "empty"),
        ({"sizes": [10**11]}, "smaller sizes"),
        ({"term": {"Days": (0, 3, 9)}}, "each with its own power"),
    ],
)
def test_bad_arguments(sleep, keywords, message):
    with pytest.raises(cr.CrediblyError, match=message):
        cr.power(sleep, **{"term": "Days", "sizes": [10]} | keywords)
