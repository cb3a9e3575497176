"""Every call on an imputed fit."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import credibly as cr
from credibly.cli import main

FORMULA = "died ~ age + log_copper + hepato"


@pytest.fixture(scope="module")
def fit():
    pbc = cr.datasets.load("pbc")
    return cr.fit(FORMULA, pbc, family="bernoulli", impute=["log_bili"], seed=1, draws=250)


def flat(thing):
    return " ".join(str(thing).split())


def chances(fit, **setting):
    """Return draws x rows of probabilities, each draw with its own table."""
    tables, result = [each.assign(**setting) for each in fit.imputed()], []
    columns = [
        np.c_[np.ones(fit.n), t["age"], t["log_copper"], t["hepato"] == "yes"] for t in tables
    ]
    for draw, table in zip(fit.draws().iloc[:, 3:].to_numpy(), fit.posterior.tables, strict=True):
        result.append(expit(columns[table] @ draw))
    return np.array(result)


def test_rows_means_and_effects_give_each_draw_its_own_table(fit):
    own = chances(fit)
    assert_allclose(fit.expected().values, own)
    assert_allclose(cr.means(fit).values[0], own.mean(axis=1))
    yes, no = (chances(fit, hepato=level).mean(axis=1) for level in ("yes", "no"))
    assert_allclose(cr.effects(fit, "hepato").values[0], yes - no)
    is_yes = np.array([each["hepato"] == "yes" for each in fit.imputed()])[fit.posterior.tables]
    assert_allclose(cr.means(fit, within="hepato").values[1], np.average(own, 1, is_yes))
    curve = cr.Estimand().profile(fit, "age", np.array([40.0, 50.0, 60.0])).means()
    assert curve[1] == pytest.approx(chances(fit, age=50).mean(axis=1), abs=0.003)


def test_the_words_say_what_was_drawn_from_what(fit):
    assert "418 used; missing values imputed 40 times (log_copper: 108, hepato: 106)" in flat(fit)
    methods = flat(cr.describe(fit).methods)
    assert (
        "missing at random given the outcome and the other predictors, and given log_bili"
        in methods
    )
    assert (
        "for log_copper, a normal linear regression; for hepato, a logistic regression" in methods
    )
    assert "dropped_rows" not in [each.name for each in cr.check(fit).cautions]


def test_the_plots_tell_drawn_values_from_observed_ones(fit):
    number, label = cr.plot.imputed(fit).axes
    lines = [line for line in number.lines if line.get_gid() == "imputed"]
    drawn = fit.imputed()[0]["log_copper"][fit.data["log_copper"].isna()]
    assert len(lines) == 40
    assert_array_equal(lines[0].get_xdata()[1:], np.sort(drawn))
    assert label.collections[1].get_segments()[1][0, 1] == pytest.approx(160 / 312)
    points = [c for c in cr.plot.regression(fit, "age").collections if c.get_gid() == "points"]
    fewer = [
        c for c in cr.plot.regression(fit, "log_copper").collections if c.get_gid() == "points"
    ]
    assert [sum(len(c.get_offsets()) for c in each) for each in (points, fewer)] == [418, 310]
    with pytest.raises(cr.CrediblyError, match="No value of 'age' was imputed"):
        cr.plot.imputed(fit, "age")


def test_a_saved_fit_keeps_its_tables_and_its_auxiliary_columns(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    loaded = cr.load(tmp_path / "fit.nc")
    assert str(loaded) == str(fit)
    assert_array_equal(cr.effects(loaded).values, cr.effects(fit).values)
    assert_array_equal(loaded.log_lik().values, fit.log_lik().values)
    pd.testing.assert_frame_equal(loaded.update().draws(), fit.draws())


def test_suggest_mends_an_imputed_fit():
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(2, 300))
    table = {"y": rng.normal(x + z**2), "x": np.r_[x[:220], [np.nan] * 80], "z": z}
    fit = cr.fit("y ~ x + z", table, impute=True, seed=1, draws=250)
    best = cr.suggest(fit).best
    assert best.n == 300
    assert best.summary().loc["sigma", "mean"] == pytest.approx(1, abs=0.15)


def test_the_command_offers_to_impute_and_does(monkeypatch, capsys):
    def run(*options):
        words = ["credibly", "fit", "pbc", "log_bili ~ log_chol", "--seed", "1", *options]
        monkeypatch.setattr("sys.argv", words)
        with pytest.raises(SystemExit):
            main()
        return flat(capsys.readouterr().out)

    text = run()
    assert "134 of 418 rows (32%) were dropped for missing values of log_chol" in text
    assert "--impute --seed 1" in text
    assert "418 used; missing values imputed 40 times (log_chol: 134)" in run("--impute")
