"""The path that `suggest` takes: when it stops, what it refuses, and what it says."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import credibly as cr
from credibly.advice.suggestion.one_step import one_step_scores


def fitted(formula, data):
    return cr.fit(formula, data, seed=1, draws=500)


@pytest.fixture(scope="module")
def two_faults():
    """A curve in x, and a column of labels that the model lacks."""
    rng = np.random.default_rng(0)
    x, g = rng.normal(size=200), np.resize(["a", "b"], 200)
    return fitted("y ~ x", {"x": x, "g": g, "y": rng.normal(x + 0.6 * x**2 + (g == "b"))})


def test_a_sound_model_stands(table):
    fit = cr.fit("y ~ x", table, seed=1)
    found = cr.suggest(fit)
    assert (found.best, found.comparison, found.call, len(found.steps)) == (fit, None, "fit", 0)


def test_it_goes_to_the_end_and_one_call_gets_there(two_faults):
    found = cr.suggest(two_faults)
    assert list(found.steps["finding"]) == ["nonlinearity", "clustering"]
    assert (found.best.formula, found.check.findings) == ("y ~ poly(x, 2) + g", [])
    assert two_faults.update(**found.remedy).draws().equals(found.best.draws())
    gain = cr.loo(found.best).elpd - cr.loo(two_faults).elpd
    assert found.steps["elpd_gain"].sum() == pytest.approx(gain)
    assert "Adding 'g' changes the question" in found.steps["note"].iloc[1]
    assert list(found.effects["term"]) == ["x"]


def test_rounds_cut_the_path_short(two_faults):
    found = cr.suggest(two_faults, rounds=1)
    assert found.best.formula == "y ~ poly(x, 2)"
    assert found.notes == ["Stopped after 1 round, with more to try."]


def test_a_remedy_that_fails_is_noted_and_skipped(two_faults, monkeypatch):
    update = cr.Fit.update

    def fail_with_a_curve(fit, formula=None, **changes):
        if "poly" in formula:
            raise np.linalg.LinAlgError("Singular matrix")
        return update(fit, formula, **changes)

    monkeypatch.setattr(cr.Fit, "update", fail_with_a_curve)
    found = cr.suggest(two_faults)
    assert found.best.formula == "y ~ x + g"
    assert found.notes[0] == (
        "The remedy for nonlinearity was not adopted. It cannot be fitted. Singular matrix"
    )


def test_a_remedy_that_a_new_column_makes_needless_is_taken_back():
    rng = np.random.default_rng(0)
    kind = np.arange(300) % 3
    x = rng.normal(3 * kind, 0.6)
    y = rng.normal(np.array([0, 4, 0])[kind], 1)
    fit = fitted("y ~ x", {"x": x, "y": y, "kind": np.array(list("abc"))[kind]})
    assert cr.suggest(fit).best.formula == "y ~ x + kind"


def test_a_wandering_series_gets_ar_and_no_smooth_and_is_never_refitted(trend, monkeypatch):
    monkeypatch.setattr("credibly.scoring.cross_validation._cross_validate", None)
    found = cr.suggest(trend)
    assert (found.call, found.check.findings) == ("fit.update('. ~ . + ar(x)')", [])
    assert list(found.steps["judged_by"]) == ["one-step prediction"]


def test_one_step_scores_are_each_rows_density_given_the_one_before():
    table = cr.datasets.load("trend").sample(frac=1, random_state=0)
    fit = fitted("y ~ x + ar(x)", table)
    draws, rows = fit.draws(), table.sort_values("x")
    a, b, sigma, ar = (draws[name].to_numpy() for name in ("Intercept", "x", "sigma", "ar"))
    errors = rows[["y"]].to_numpy() - a - b * rows[["x"]].to_numpy()
    first = stats.norm.logpdf(errors[:1], 0, sigma / np.sqrt(1 - ar**2))
    log_lik = np.vstack([first, stats.norm.logpdf(errors[1:], ar * errors[:-1], sigma)])
    wanted = pd.Series(cr.stats.psis_loo(log_lik.T).row_elpd, rows.index)
    assert one_step_scores(fit).row_elpd == pytest.approx(wanted[table.index].to_numpy(), abs=0.01)


def test_the_report_shows_the_path(two_faults, tmp_path):
    found = cr.suggest(two_faults)
    page = cr.report(two_faults, tmp_path / "r.html", suggestion=found).read_text(encoding="utf-8")
    assert page.index("1. nonlinearity") < page.index("2. clustering") < page.index("before")
    with pytest.raises(cr.ModelError, match="for one of these fits"):
        cr.report(found.best.update("y ~ 1"), tmp_path / "r.html", suggestion=found)
