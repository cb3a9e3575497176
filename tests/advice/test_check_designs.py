"""Checks that must know the design: zeros, censoring, follow-up, meta-analyses and overlap."""

import itertools
import re

import numpy as np
import pandas as pd
import pytest
from drawn import assert_legible
from scipy import optimize, special, stats

import credibly as cr
from credibly.advice.checks import Check, Finding, Part, Remedy, registry
from credibly.advice.checks.column_roles import is_id, is_time
from credibly.advice.checks.likelihood import Likelihood
from credibly.advice.checks.preparation import fitted_model
from credibly.advice.checks.remedy import call
from credibly.formula.nodes import Name
from credibly.predict.covariates import Covariate
from credibly.rows import MEAN


def fitted(formula, data, family="gaussian"):
    return cr.fit(formula, data, family=family, seed=1, draws=400)


def found(*arguments):
    checked = cr.check(fitted(*arguments))
    return {each.name: each for each in [*checked.findings, *checked.cautions]}


def test_a_new_check_is_one_definition_and_one_line(rng):
    @Check.of(Part.MEAN, precedes=("nonlinearity",))
    def kink(model):
        x = model.variables[0]
        share = model.share_explained(np.abs(x.predictor.values)[:, None])
        remedy = model.remedy(Remedy().add(call("abs", Name("x"))))
        return Finding("It has a kink.", "Add it.", remedy, gain=50) if share > 0.2 else None

    x = rng.normal(size=200)
    fit = fitted("y ~ x", {"x": x, "y": rng.normal(np.abs(x), 0.3)})
    registry.CHECKS.append(kink)
    try:
        first, second, *_ = cr.check(fit).findings
        mended = cr.check(fit.update(**first.remedy))
    finally:
        registry.CHECKS.remove(kink)
    assert (first.name, first.part, first.explains) == ("kink", "mean", ("nonlinearity",))
    assert (second.name, second.gain > first.gain) == ("nonlinearity", True)
    assert mended.table.loc["kink", "result"] == "passed"


def test_the_likelihood_ratio_of_a_censored_model_matches_direct_maximisation(rng):
    x = rng.normal(size=200)
    y = np.minimum(rng.normal(x, np.exp(0.4 * x)), 0)

    def loss(q, slope):
        law = stats.norm(q[0] + q[1] * x, np.exp(q[2] + slope * q[3] * x))
        return -np.where(y < 0, law.logpdf(y), law.logsf(0)).sum()

    null, full = (optimize.minimize(loss, np.zeros(4), (slope,)).fun for slope in (0, 1))
    model = fitted_model(fitted("y | cens(y == 0) ~ x", {"x": x, "y": y}), None, 1, pd.Index(x))
    likelihood = Likelihood(model.point, {MEAN: model.point.x, "sigma": np.ones((200, 1))})
    assert likelihood.gain(x[:, None])[0] == pytest.approx(null - full, abs=0.02)


@pytest.mark.parametrize("family", ["zero_inflated_poisson", "zero_inflated_negative_binomial"])
def test_inflation_that_goes_with_a_predictor(rng, family):
    x, z = rng.normal(size=(2, 300))
    y = rng.poisson(np.exp(1.5 + 0.3 * x)) * (rng.logistic(size=300) > 1.5 * z)
    first = cr.check(fitted("y ~ x + z", {"x": x, "z": z, "y": y}, family)).findings[0]
    assert (first.name, first.remedy) == ("unequal_zeros", {"formula": ". ~ .; zi ~ z"})
    assert_legible(cr.plot.finding(first))


@pytest.mark.parametrize(
    ("family", "parameter"),
    [
        ("lognormal", "sigma"),
        ("student_t", "sigma"),
        ("gamma", "shape"),
        ("weibull", "shape"),
        ("negative_binomial", "shape"),
        ("beta", "phi"),
    ],
)
def test_every_family_with_a_dispersion_is_checked_for_unequal_spread(rng, family, parameter):
    arm = np.resize(["calm", "wild"], 300)
    precision = np.where(arm == "wild", 1.0, 6.0)
    y = {
        "lognormal": rng.lognormal(0, precision**-0.5),
        "student_t": rng.standard_t(5, 300) / precision**0.5,
        "gamma": rng.gamma(precision, 1 / precision),
        "weibull": rng.weibull(precision),
        "negative_binomial": rng.poisson(rng.gamma(precision, 12 / precision)),
        "beta": rng.beta(2 * precision, 2 * precision),
    }[family]
    finding = found("y ~ arm", {"arm": arm, "y": y}, family)["unequal_variance"]
    assert finding.remedy == {"formula": f". ~ .; {parameter} ~ arm"}
    assert re.search("(large|larger) where arm is wild", finding.message)


def test_the_ratio_of_sds_is_that_of_the_uncensored_outcome(rng):
    arm = np.resize([0, 1], 1000)
    y = np.minimum(rng.normal(0, 1 + 1.5 * arm), -0.5)
    message = found("y | cens(y == -0.5) ~ arm", {"arm": arm, "y": y})["unequal_variance"].message
    assert float(re.search(r"([\d.]+) times", message)[1]) == pytest.approx(2.5, abs=0.5)


def test_each_term_whose_hazard_ratio_changes_is_named(rng):
    x, z, f = rng.normal(size=500), rng.normal(size=500), rng.choice(list("abc"), 500)
    t = rng.weibull(np.exp(0.4 * x + 0.8 * (f == "b")))
    finding = found("t ~ x + z + f", {"t": t, "x": x, "z": z, "f": f}, "cox")[
        "proportional_hazards"
    ]
    assert set(map(str, finding.remedy.added())) == {"tv(x)", "tv(f)"}
    uncensored = found("t ~ x + z + f", {"t": t, "x": x, "z": z, "f": f}, "weibull")
    assert set(uncensored["proportional_hazards"].remedy.added("shape")) == {Name("x"), Name("f")}


def pieces(rng, cuts, subjects=300, bend=0):
    """Follow-up with a falling hazard, split at the `cuts`."""
    arm, age = rng.integers(0, 2, subjects), rng.normal(size=subjects)
    times = rng.weibull(0.7, subjects) / np.exp(0.5 * arm + 0.3 * age + bend * age**2)
    rows = [
        (i, arm[i], age[i], f"p{k}", start, min(t, stop), 1 * (t <= stop))
        for k, (start, stop) in enumerate(itertools.pairwise(cuts))
        for i, t in enumerate(times)
        if t > start
    ]
    table = pd.DataFrame(rows, columns=["who", "arm", "age", "k", "a", "b", "event"])
    return table.assign(t=table["b"] - table["a"], log_t=np.log(table["b"] - table["a"]))


@pytest.mark.parametrize(
    ("terms", "unused"),
    [
        ("k + arm + offset(log(t))", []),
        ("k + arm + age + offset(log_t)", ["who", "b"]),
        ("k + arm + offset(log(b - a))", ["t"]),
        ("arm + offset(log(t))", ["who"]),
        ("arm + offset(log(t))", ["a", "b"]),
        ("arm + age + offset(log(t))", []),
    ],
)
@pytest.mark.parametrize("cuts", [[0, 0.2, 0.6, 1.2, 3], [0, 0.5, 1, 1.5, 2]])
def test_split_follow_up_keeps_its_clock_and_never_predicts_by_it(rng, terms, unused, cuts):
    table = pieces(rng, cuts)
    table = table[["event", *unused, *(c for c in table if re.search(rf"\b{c}\b", terms))]]
    assert cr.check(fitted(f"event ~ {terms}", table, "poisson")).findings == []


def test_whole_follow_up_that_ends_on_one_day_is_survival_data(rng):
    table = pieces(rng, [0, 2])[["who", "arm", "age", "event", "t"]]
    first = found("event ~ arm + age + offset(log(t))", table, "poisson")["outcome_type"]
    assert first.remedy["formula"].startswith("Surv(t, event)")


def test_i_squared_is_given_only_about_a_fixed_effect_fit(rng):
    study, s = np.arange(60) // 4, rng.uniform(0.1, 0.3, 60)
    y = rng.normal(rng.normal(0, 0.5, 15)[study] + rng.normal(0, 0.4, 60), s)
    data = {"y": y, "s": s, "x": rng.normal(size=60), "study": study}
    q = np.linalg.lstsq(np.column_stack([1 / s, data["x"] / s]), y / s)[1][0]
    moderated = found("y | se(s) ~ x", data)["overdispersion"].message
    assert f"on 58 degrees of freedom, and the residual I² is {1 - 58 / q:.0%}" in moderated
    nested = found("y | se(s) ~ 1 + (1 | study)", data)["overdispersion"].message
    assert "I²" not in nested
    assert "the effects of study" in nested


def test_check_and_the_printout_advise_one_size_of_basis(rng):
    x = rng.uniform(0, 10, 600)
    fit = fitted(
        "y ~ s(x, k = 8)", {"x": x, "y": rng.normal(np.sin(x * x / 3.5) + 3 * np.sin(2 * x), 0.2)}
    )
    text = " ".join(f"{fit} {cr.check(fit)}".split())
    assert len(re.findall(r"s\(x, k = 16\)", text)) == 2
    assert "k = 32" not in text


@pytest.mark.parametrize(("apart", "is_flagged"), [(0, False), (1.5, False), (3.5, True)])
def test_overlap_follows_the_true_density_ratio(rng, apart, is_flagged):
    treated = 1 * (rng.random(3000) < 0.15)
    x = rng.normal(apart * treated)
    caution = found("y ~ x + treated", {"x": x, "treated": treated, "y": rng.normal(x)}).get(
        "overlap"
    )
    assert bool(caution) == is_flagged
    if caution:
        share = special.ndtr(apart / 2 - np.log(20) / apart)
        assert int(re.search(r"(\d+)%", caution.message)[1]) / 100 == pytest.approx(share, abs=0.08)
        assert_legible(cr.plot.finding(caution))


def test_a_small_trial_with_many_covariates_and_recodings_overlaps(rng):
    table = pd.DataFrame(rng.normal(size=(40, 13))).add_prefix("x")
    school = rng.integers(8, 16, 40)
    table = table.assign(arm=np.resize([0, 1], 40), school=school, degree=school > 11)
    assert "overlap" not in found("x0 ~ .", table)


@pytest.mark.parametrize(
    ("name", "shape", "expected"),
    [
        ("unit_price", "even", False),
        ("precio_unitario", "even", False),
        ("unit_margin", "bell", False),
        ("family", "bell", False),
        ("v", "bell", False),
        ("v", "mostly 0", False),
        ("v", "even", True),
        ("école", "few", True),
        ("id_paciente", "few", True),
        ("school_meals", "few", False),
    ],
)
def test_an_id_is_told_by_its_values_and_then_by_its_name(rng, name, shape, expected):
    values = {
        "even": rng.integers(5, 40, 2000),
        "bell": rng.poisson(9, 2000),
        "mostly 0": rng.negative_binomial(0.15, 0.08, 2000),
        "few": rng.choice(6, 2000, p=[0.4, 0.1, 0.2, 0.05, 0.2, 0.05]),
    }[shape]
    assert is_id(Covariate(name, "number", 1.0 * values)) == expected


def test_a_smooth_effect_of_an_unnamed_number_is_no_clustering(rng):
    v = rng.integers(1, 41, 600)
    assert "clustering" not in found("y ~ 1", {"v": v, "y": rng.normal(((v - 15) / 12) ** 2)})


def test_a_time_comes_in_steps_in_any_language(rng):
    years = np.arange(1990.0, 2020)
    assert all(is_time(Covariate(name, "number", years)) for name in ("Jahr", "año", "年份", "год"))
    assert not is_time(Covariate("reaction_time", "number", rng.gamma(5, size=30)))


def test_levels_of_one_or_two_rows_are_not_taken_to_be_quiet(rng):
    g = np.r_[np.arange(96) % 4, 4, 5, 5, 6]
    tables = ({"g": g, "y": rng.gamma(3, size=100)} for _ in range(20))
    assert sum("unequal_variance" in found("y ~ factor(g)", t, "gamma") for t in tables) <= 1


def test_a_rare_level_among_many_covariates_overlaps(rng):
    table = pd.DataFrame(rng.normal(size=(1500, 31))).add_prefix("x")
    assert "overlap" not in found("x0 ~ .", table.assign(rare=np.arange(1500) < 12))


def test_a_curve_is_still_found_in_split_follow_up(rng):
    table = pieces(rng, [0, 0.2, 0.6, 1.2, 3], bend=0.4)
    finding = found("event ~ k + arm + age + offset(log(t))", table, "poisson")["nonlinearity"]
    assert "relation of event to age" in finding.message
