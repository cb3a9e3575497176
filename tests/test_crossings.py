"""Pairs of features: each works through every call and heeds both, or is refused with a reason."""

import numpy as np
import pandas as pd
import pytest

import credibly as cr

AREAS = list("abcdefghij")
KINSHIP = pd.DataFrame(0.5 ** abs(np.subtract.outer(range(10), range(10))), AREAS, AREAS)
CAUSES = 'Surv(time, cause, censored = "alive")'
OPTIONS = {
    "impute": {"impute": True},
    "survey": {"survey": cr.Survey(weights="w", clusters="psu")},
    "quantile": {"family": "quantile(0.75)"},
    "cox": {"family": "cox"},
    "matrix": {"matrices": {"A": KINSHIP}},
    "horseshoe": {"priors": {"*": "horseshoe(1)"}},
}


@pytest.fixture(scope="module")
def table():
    rng, ids = np.random.default_rng(1), np.arange(40).repeat(3)
    x, z, noise = rng.normal(size=(3, 120))
    times, limits = rng.exponential(np.exp(-x)), rng.exponential(3, 120)
    start, time = rng.uniform(0, 0.5, 120), np.minimum(times, limits)
    y, dose = 1 + x + 0.6 * rng.normal(size=40)[ids] + noise, rng.uniform(0.2, 8, 120)
    columns = {
        "id": ids,
        "visit": np.tile([1, 2, 3], 40),
        "psu": ids // 2,
        "w": rng.uniform(1, 5, 40)[ids],
        "area": np.array(AREAS)[ids % 10],
        "arm": np.where(ids % 2, "b", "a"),
        "grade": pd.Categorical(rng.choice(["lo", "mid", "hi"], 120), ["lo", "mid", "hi"], True),
        "x": x,
        "z": z,
        "dose": dose,
        "y": y,
        "capped": y.clip(max=3),
        "rate": 10 * dose / (1.5 + dose) + 0.6 * noise,
        "start": start,
        "stop": start + time,
        "time": time,
        "event": times < limits,
        "cause": np.where(times < limits, rng.choice(["p", "q"], 120), "alive"),
    }
    return pd.DataFrame(columns)


def fit(formula, features, table, **more):
    options = {name: v for each in features.split() for name, v in OPTIONS[each].items()}
    if "impute" in options:
        table = table.assign(x=table["x"].mask(table.index % 5 == 0))
    return cr.fit(formula, table, **{"draws": 100, "chains": 2, "seed": 1} | options | more)


@pytest.mark.parametrize(
    ("formula", "features", "words"),
    [
        ("y ~ x + arm", "impute survey", ["We imputed x", "sampling design"]),
        ("y ~ x + unstr(visit, id)", "impute", ["We imputed x", "correlation"]),
        ("y ~ x + (1 | gr(area, cov = A))", "impute matrix", ["We imputed x", "area"]),
        ("capped | cens(y > 3) ~ x", "impute", ["We imputed x", "censoring"]),
        ("Surv(start, stop, event) ~ x", "impute cox", ["We imputed x", "left truncation"]),
        ("y ~ x", "impute quantile", ["We imputed x", "0.75 quantile", "sinh-arcsinh"]),
        ("y ~ x + arm", "survey quantile", ["survey weight", "0.75 quantile"]),
        ("y ~ x + mo(grade)", "survey", ["survey weight", "grade"]),
        ("Surv(time, event) ~ x + strata(arm)", "survey cox", ["survey weight", "hazard ratio"]),
        (f"{CAUSES} ~ x", "survey cox", ["survey weight", "cumulative incidence of 'q'"]),
        ("rate ~ SSmicmen(dose, Vm, K)", "quantile", ["0.75 quantile", "asymptote"]),
        ("Surv(start, stop, event) ~ x + mo(grade)", "cox", ["left truncation", "grade"]),
    ],
)
def test_a_pair_works_through_every_call(formula, features, words, table, tmp_path):
    found, term = fit(formula, features, table), "dose" if "dose" in formula else "x"
    told = cr.describe(found)
    assert [each for each in words if each not in f"{told.results} {told.methods}"] == []
    effects = cr.effects(found, term).values
    # A larger x or dose raises the outcome, or brings the event sooner.
    assert np.mean((effects < 0) == ("cox" in features)) > 0.975
    assert np.isfinite(cr.loo(found).pointwise["elpd"]).all()
    assert "passed" in set(cr.check(found).table["result"])
    found.save(tmp_path / "fit.nc")
    loaded = cr.load(tmp_path / "fit.nc")
    assert str(loaded) == str(found)
    np.testing.assert_allclose(cr.effects(loaded, term).values, effects)
    np.testing.assert_allclose(loaded.update().summary()["mean"], found.summary()["mean"])


@pytest.mark.parametrize(
    ("formula", "features", "reason"),
    [
        ("y ~ x + unstr(visit, id)", "survey", "Correlated errors cannot"),
        ("y ~ x + (1 | gr(area, cov = A))", "survey matrix", "they link rows"),
        ("y ~ x + z + arm", "survey horseshoe", "shrinkage prior cannot"),
        ("y ~ x + ar(visit, id)", "quantile", "not the noise's"),
        ("Surv(time, event) ~ x", "quantile", "cannot be censored"),
        ("capped | cens(y > 3) ~ x + unstr(visit, id)", "", "each row's own error"),
        ("y ~ x + z + arm + mo(grade)", "horseshoe", "cannot go with a curve"),
        (f"{CAUSES} ~ mo(grade)", "cox", "cannot have a non-linear term"),
        ("Surv(time, event) ~ x + z + cluster(id)", "cox horseshoe", "cluster-robust"),
    ],
)
def test_an_unsound_pair_is_refused_with_its_reason(formula, features, reason, table):
    with pytest.raises(cr.CrediblyError, match=reason):
        fit(formula, features, table)


def test_a_quantile_takes_the_tables_that_another_family_imputed(table):
    tables = fit("y ~ x", "impute", table).imputed()[:10]
    pooled = cr.fit("y ~ x", tables, family="quantile(0.75)", draws=100, seed=1).summary()
    assert pooled.loc["x", "lower"] < 1 < pooled.loc["x", "upper"]


def test_every_cause_has_its_design_effect(table):
    printout = " ".join(str(fit(f"{CAUSES} ~ x", "survey cox", table)).split())
    assert "; q_x " in printout.partition("The design effect")[2].partition("Priors")[0]
