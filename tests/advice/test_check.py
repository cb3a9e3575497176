import numpy as np
import pandas as pd
import pytest
from drawn import assert_legible, one
from numpy.testing import assert_allclose

import credibly as cr
from calibration import findings
from credibly.advice.checks.registry import CHECKS

ROACHES = "y ~ roach1 + treatment + senior + offset(log(exposure2))"


def names(results):
    return [each.name for each in results]


def shipped(data, formula, family="gaussian"):
    return cr.fit(formula, cr.datasets.load(data), family=family, seed=1)


def faulty(name, size):
    fault = findings.FAULTS[name]
    # Seed 0 made the predictors, and would make the noise equal to them.
    y = fault.simulate(np.random.default_rng(1), size, (200, 1))[:, 0]
    return cr.fit("y ~ x + z + g", fault.table.assign(y=y), family=fault.family, seed=1)


def test_newcomb_has_two_outliers():
    fit = shipped("newcomb", "y ~ 1")
    checked = cr.check(fit)
    first = checked.findings[0]
    assert first.name == "outliers"
    assert "-44" in first.message
    assert "student_t" in first.advice
    assert cr.loo(fit.update(**first.remedy)).elpd > cr.loo(fit).elpd + 40
    assert "Without row 1, the intercept" in checked.cautions[0].message


def test_trend_has_autocorrelation_and_none_after_the_remedy(trend):
    first = cr.check(trend).findings[0]
    assert (first.name, first.remedy) == ("autocorrelation", {"formula": ". ~ . + ar(x)"})
    assert "0.84" in first.message
    after = cr.check(trend.update(**first.remedy))
    assert after.findings == []
    assert "autocorrelation" in str(after)
    assert "does not show that the model is true" in " ".join(str(after).split())


def test_roaches_need_a_negative_binomial():
    found = cr.check(shipped("roaches", ROACHES, "poisson")).findings
    assert names(found)[:2] == ["overdispersion", "excess_zeros"]
    assert found[0].remedy == {"family": "negative_binomial"}
    assert found[1].message.startswith("36% of the counts")


def test_sleepstudy_clusters_by_subject():
    first = cr.check(shipped("sleepstudy", "Reaction ~ Days")).findings[0]
    assert (first.name, first.remedy) == ("clustering", {"formula": ". ~ . + (1 | Subject)"})


@pytest.mark.parametrize(
    ("name", "size"),
    [
        ("a parabola (F test)", 0.5),
        ("a slope by group (F test)", 2),
        ("log sigma rising (Breusch-Pagan)", 0.6),
        ("AR(1) errors (Box-Pierce)", 0.6),
        ("an effect by site (F test)", 1.2),
        ("Student errors (kurtosis test)", 0.5),
        ("gamma errors (skewness test)", 1.2),
        ("a weekly wave (F test)", 1),
        ("a step in time (F test)", 2),
        ("a spatial field (Moran)", 1),
        ("an outcome that needs its log (Box-Cox)", 0.5),
        ("negative binomial (Dean)", 0.6),
        ("binomial counts (Dean)", 0.7),
        ("extra zeros (van den Broek)", 0.4),
        ("a hazard ratio that changes (Grambsch-Therneau)", 0.5),
    ],
)
def test_a_fault_comes_first_has_a_picture_and_yields_to_its_remedy(name, size):
    fit = faulty(name, size)
    first = cr.check(fit).findings[0]
    assert first.name == findings.FAULTS[name].finding
    assert_legible(cr.plot.finding(first))
    mended = fit.update(**first.remedy)
    assert first.name not in names(cr.check(mended).findings)
    assert cr.loo(mended, "psis").elpd > cr.loo(fit).elpd + 4


@pytest.mark.parametrize("name", ["gaussian, 30 rows", "gaussian, 200 rows", "poisson, 30 rows"])
def test_sound_models_rarely_get_a_finding(name):
    # At a true rate of 5%, more than 9 in 80 would happen once in 150 runs.
    assert sum(bool(findings.simulate_once(name, number)) for number in range(80)) <= 9


def test_a_wander_under_counts_is_seldom_taken_for_a_step_or_a_season():
    # Against AR(1) errors alone, a fifth of these series get one or the other.
    name = "a latent series of counts (Box-Pierce)"
    found = [findings.simulate_once(name, number) for number in range(60)]
    assert sum(bool({"level_shift", "seasonality"} & set(each)) for each in found) <= 7


def test_the_picture_shows_the_bend():
    x, means = one(
        cr.plot.finding(faulty("a parabola (F test)", 1), "nonlinearity"), "means"
    ).get_data()
    assert np.corrcoef(x**2, means)[0, 1] > 0.9


def test_a_misfit_too_small_to_matter_is_no_finding():
    rng = np.random.default_rng(0)
    x = rng.normal(size=60_000)
    checked = cr.check(cr.fit("y ~ x", {"x": x, "y": rng.normal(x + 0.03 * x**2)}, seed=1))
    assert checked.findings == []
    assert checked.table.loc["nonlinearity", "result"] == "too small to matter"


def test_sorted_rows_are_not_a_time_series(table):
    table["y"] += 3 * (table["g"] == "a")
    for key in ("y", "g", ["g", "y"]):
        row = cr.check(cr.fit("y ~ z", table.sort_values(key))).table.loc["row_order"]
        assert (row["result"], row["detail"][:19]) == ("skipped", "the rows are sorted")


def test_order_and_columns_that_look_like_time(trend):
    shuffled = trend.data.assign(q=trend.data["x"] ** 2).sample(frac=1, random_state=0)
    fit = cr.fit("I(y - 0.068 * x) ~ 1", shuffled, seed=1)
    assert cr.check(fit).findings == []
    assert cr.check(fit, order="q").findings[0].remedy == {"formula": ". ~ . + ar(q)"}
    dated = fit.update(data=shuffled.assign(sold=pd.to_datetime(shuffled["x"], unit="D")))
    assert cr.check(dated).findings[0].remedy == {"formula": ". ~ . + ar(sold)"}
    with pytest.raises(cr.DataError, match="no column 'when'"):
        cr.check(fit, order="when")


def test_whole_numbers_cluster_only_as_ids():
    rng = np.random.default_rng(0)
    unit = rng.integers(100, 120, 300)
    data = {"unit": unit, "y": rng.normal(0.2 * unit), "w": rng.normal(rng.normal(size=120)[unit])}
    assert cr.check(cr.fit("y ~ 1", pd.DataFrame(data).drop(columns="w"), seed=1)).findings == []
    assert names(cr.check(cr.fit("w ~ 1", data, seed=1)).findings) == ["clustering"]


def test_weights_count_as_rows():
    counts = np.bincount(np.random.default_rng(0).negative_binomial(1, 0.3, 500))
    fit = cr.fit("y ~ 1", {"y": np.arange(len(counts))}, weights=counts, family="poisson", seed=1)
    assert names(cr.check(fit).findings)[0] == "overdispersion"


def test_cautions(table):
    assert cr.check(cr.fit("y ~ x * z + I(x^2)", table, seed=1)).cautions == []
    twins = cr.fit("y ~ x + x2 + z", table.assign(x2=table["x"] + table["t"] / 50), seed=1)
    assert (
        "'x' and 'x2' can nearly"
        in next(c for c in cr.check(twins).cautions if c.name == "collinearity").message
    )


def test_prior_sensitivity_equals_a_refit_with_the_prior_scaled(table):
    fit = cr.fit("y ~ x", table, priors={"x": "normal(1.5, 0.2)"}, draws=20_000, seed=1)
    (caution,) = cr.check(fit).cautions
    nearby = fit.update(priors={"x": f"normal(1.5, {0.2 / 2**0.05})"}).draws()["x"]
    shift = 10 * abs(nearby.mean() - fit.draws()["x"].mean()) / nearby.std()
    assert caution.name == "prior_sensitivity"
    assert_allclose(float(caution.message.split(" by ")[1].split()[0]), shift, atol=0.1)


def test_too_few_rows_are_said_to_be(table):
    assert "too few rows" in str(cr.check(cr.fit("y ~ x", table[:5])))


def test_check_never_samples(monkeypatch):
    fit = shipped("roaches", ROACHES, "poisson")
    monkeypatch.setattr("credibly.engines.draw", None)
    assert len(cr.check(fit).table) == len(CHECKS)


def test_a_remedy_on_another_scale_leaves_the_users_priors_behind():
    rng = np.random.default_rng(0)
    fit = cr.fit(
        "y ~ 1", {"y": rng.lognormal(5, 0.8, 200)}, priors={"Intercept": "normal(200, 50)"}, seed=1
    )
    assert cr.check(fit).findings[0].remedy == {"formula": "log(.) ~ .", "priors": None}


def test_a_models_own_ids_may_mix_numbers_and_text():
    rng, ids = np.random.default_rng(0), np.repeat([*map(str, range(39)), "36A"], 4)
    y = rng.normal(size=40).repeat(4) + rng.normal(size=160)
    table = {"y": y, "id": ids, "visit": np.tile(np.arange(4), 40)}
    assert not cr.check(cr.fit("y ~ visit + (1 | id)", table, seed=1)).findings
