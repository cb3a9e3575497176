"""Late entry, subjects, strata, changing hazard ratios and competing risks."""

import pickle
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, optimize, stats
from support import data_set, reference

import credibly as cr
from calibration.strata import confounded_sets
from credibly.families import FAMILIES, LINKS, ParameterValues
from credibly.families.base import Batch
from credibly.families.censoring import censored_kernel, kernel_bounds, log_lik, total_log_lik
from credibly.families.competing import Competing
from credibly.families.cox import Cox
from credibly.predict.expectation import Expectation
from credibly.rows import Response
from credibly.stats.survival import aalen_johansen, kaplan_meier

R = reference("survival.json")
FOR_TIMES = ["cox", "weibull", "lognormal", "gamma", "loglogistic"]
KNOTS, SHAPES = [-1.0, 0.0, 0.5, 1.5], [[-1.5, 1.0], [-0.3, -0.5], [0.2, -0.4], [1.4, 0.9]]


def fit(formula, data, family="cox", draws=250, **options):
    return cr.fit(formula, data, family=family, draws=draws, seed=1, **options)


def cut(table, cuts, time="time", event="died", censored=0):
    """Return each row as several, one for each stretch between the cuts that it lives into."""
    table, parts = table.assign(id=np.arange(len(table))), []
    start = table.get("start", 0.0)
    for low, high in zip([0, *cuts], [*cuts, np.inf], strict=True):
        own = table.assign(start=np.maximum(start, low), stop=table[time].clip(upper=high))
        own[event] = own[event].where(own[time] <= high, censored)
        parts.append(own[own["start"] < own["stop"]])
    return pd.concat(parts, ignore_index=True)


def with_draws_of(whole, pieces):
    """Return the fit of the pieces with the whole's draws, which must be of one posterior."""
    assert pieces.priors.keys() == whole.priors.keys()
    for name, prior in whole.model.priors.items():
        assert_allclose(pieces.model.priors[name].arguments, prior.arguments)
    same = replace(pieces, posterior=replace(whole.posterior))
    assert_allclose(*(each.log_lik().values.sum(axis=1) for each in (same, whole)), rtol=1e-8)
    assert_allclose(same.draws(), whole.draws())
    return same


@pytest.fixture(scope="module")
def lung():
    return cr.datasets.load("lung").drop(columns="ph_ecog")


@pytest.fixture(scope="module")
def competing():
    return fit('Surv(months, cause, censored = "none") ~ age + sex', data_set("mgus2.csv"))


@pytest.mark.parametrize("case", R["cases"], ids=lambda case: case["name"])
def test_estimates_agree_with_r(case):
    found = fit(case["formula"], data_set(case["data"]), case["family"], draws=1000)
    assert found.trouble is None
    summary, slack = found.summary(), 2 if case["small"] else 1
    for name, own in case["parameters"].items():
        assert abs(summary.loc[name, "mean"] - own["estimate"]) < 0.4 * slack * own["se"], name
        assert summary.loc[name, "sd"] == pytest.approx(own["se"], rel=0.2 * slack), name


def test_curves_without_a_model_equal_rs(competing):
    late, wanted = data_set("channing.csv"), R["kaplan_meier"]
    ends, events, entry = (late[name].to_numpy() for name in ("exit", "cens", "entry"))
    steps, shares = kaplan_meier(ends, events == 1, entry=entry)
    assert_allclose(shares[steps.searchsorted(wanted["times"], "right") - 1], wanted["estimate"])
    response, wanted = competing.model.rows.response, R["aalen_johansen"]
    for cause, own in enumerate(wanted["estimate"]):
        steps, shares = aalen_johansen(response.values, response.causes, cause, np.ones(1384))
        assert_allclose(shares[steps.searchsorted(wanted["times"], "right") - 1], own, rtol=1e-6)


def test_average_incidence_follows_aalen_and_johansen(competing):
    wanted = R["aalen_johansen"]
    found = cr.means(competing, times=wanted["times"]).summary()
    assert found["category"].tolist() == ["death"] * 3 + ["progression"] * 3
    assert (abs(found["mean"] - np.ravel(wanted["estimate"])) < 2 * np.ravel(wanted["se"])).all()


def test_incidence_is_not_one_less_a_causes_own_survival():
    """Hazards of 0.1 and 0.2 give the first an incidence of 0.259 by time 5, and not 0.393."""
    family = Competing(["a", "b"], [FAMILIES["weibull"]] * 2, [-2.0, 1.0, 2.0])
    others = {"a_shape": np.ones(1), "b_shape": np.ones(1), "mu 1": np.log([[5.0]])}
    at = ParameterValues(np.log([[10.0]]), LINKS["log"], others)
    assert_allclose(family.incidence([5], at).ravel(), -np.expm1(-1.5) * np.array([1, 2]) / 3)
    assert_allclose(family.mean(at), -np.expm1(-0.3 * np.exp(2)) / 0.3, rtol=1e-6)

    others |= {"a_shape": np.full(1, 0.7), "b_shape": np.full(1, 2.5)}
    a, b = (
        stats.weibull_min(k, scale=mean / stats.weibull_min(k).mean())
        for k, mean in [(0.7, 10), (2.5, 5)]
    )
    family = Competing(["a", "b"], family.parts, np.log(np.geomspace(0.05, 7, 10)))
    found = family.incidence([9, 0, 3], ParameterValues(at.eta, at.link, others))[0].ravel()
    wanted = [integrate.quad(lambda t: a.pdf(t) * b.sf(t), 0, end)[0] for end in (9, 0, 3)]
    assert_allclose(found, wanted, atol=2e-4)


def test_no_row_need_be_censored():
    rng = np.random.default_rng(0)
    times = rng.exponential([[10], [5]], (2, 1500))
    table = {"time": times.min(axis=0), "cause": np.array(["a", "b"])[times.argmin(axis=0)]}
    found = cr.means(fit('Surv(time, cause, censored = "alive") ~ 1', table), times=[5]).values
    assert (abs(found.mean(axis=1) - [0.259, 0.518]) < 3 * found.std(axis=1)).all()


def test_incidences_and_survival_add_up(competing):
    rows, times = competing.data.head(3), [12, 100, 400]
    incidence = competing.incidence(times, rows)
    assert incidence.values.shape == (1000, 3, 3, 2)
    assert_allclose(incidence.values.sum(axis=3) + competing.survival(times, rows).values, 1)
    summary = incidence.summary()
    assert summary.index.names[1:] == ["time", "category"]
    assert summary.loc[(2, 100, "progression"), "mean"] == pytest.approx(
        incidence.values[:, 2, 1, 1].mean()
    )
    long = incidence.long().query("`.row` == 2 and time == 100 and category == 'death'")
    assert_allclose(long[".value"], incidence.values[:, 2, 1, 0])


def mixed_rows(causes):
    """Return events, censored rows and intervals, of which some entered late."""
    rng = np.random.default_rng(0)
    y, kind = np.sort(rng.lognormal(0.2, 1, 90)), np.resize([0, 0, 0, 1, 2], 90)
    order = np.argsort(kind > 0, kind="stable")
    y, kind = y[order], kind[order]
    lower = np.where(kind == 2, 0.7 * y, y)
    entry = np.where(rng.random(90) < 0.6, lower * rng.random(90), -np.inf)
    bounds = np.column_stack([lower, np.where(kind == 1, np.inf, y)])
    codes = np.where(kind == 1, -1, rng.integers(0, 2, 90)) if causes else None
    return Response(y, bounds=bounds, entry=entry, causes=codes)


def family_for(name, causes):
    own = {"cox": Cox(KNOTS, 1.3), "tv": Cox(KNOTS, 1.3, 0, 0, SHAPES, 1)}.get(name) or FAMILIES[
        name
    ]
    return Competing(["a", "b"], [own, own], KNOTS) if causes else own


def values_of(family, response, eta):
    """Return the family's parameters in one draw, from a kernel's `eta`."""
    others = {
        p.name: p.link.mean(row[:, None] if p.prefix else row[:1])
        for p, row in zip(family.parameters(1), eta[1:], strict=True)
    }
    known = response.bounds, response.entry, response.causes
    return ParameterValues(eta[0, :, None].copy(), LINKS[family.links[0]], others, 1.0, *known)


def some_eta(family):
    rng = np.random.default_rng(1)
    varies = [True, *(bool(each.prefix) for each in family.parameters(1))]
    eta = np.repeat(rng.normal(0, 0.4, (len(varies), 1)), 90, axis=1)
    eta[varies] += rng.normal(0, 0.4, (sum(varies), 2))[:, rng.integers(0, 2, 90)]
    return eta


@pytest.mark.parametrize("causes", [False, True])
@pytest.mark.parametrize("name", [*FOR_TIMES, "tv"])
def test_kernel_and_shortcut_equal_the_likelihood(name, causes):
    family, response = family_for(name, causes), mixed_rows(causes)
    if family.reads_bounds and not causes:
        # Such a kernel takes events and censored rows together, in order of time.
        order = np.argsort(response.values)
        y, bounds, entry = (x[order] for x in (response.values, response.bounds, response.entry))
        response = Response(y, bounds=bounds, entry=entry)
    eta, y = some_eta(family), response.values

    def by_row(eta):
        return log_lik(family, y[:, None], values_of(family, response, eta))[:, 0]

    space = np.empty(90), np.empty_like(eta), np.zeros(90)
    known = kernel_bounds(family, response), np.array(family.constants, float)
    batch = Batch(LINKS[family.links[0]].code, family.working(y), y, y, eta.copy(), *space, *known)
    censored_kernel(family)(batch, True)
    # A kernel leaves out a constant, so differences are compared.
    here = batch.log_lik.copy()
    for k, step in enumerate(1e-5 * np.eye(len(eta))[..., None]):
        assert_allclose(
            batch.d_eta[k], (by_row(eta + step) - by_row(eta - step)) / 2e-5, 1e-5, 1e-6
        )
    censored_kernel(family)(batch._replace(eta=0.5 * eta), False)
    assert_allclose(here - batch.log_lik, by_row(eta) - by_row(0.5 * eta), atol=1e-9)
    copies = 1.0 + np.arange(90) % 3
    total = total_log_lik(family, y, values_of(family, response, eta), copies)
    assert_allclose(total, copies @ by_row(eta), rtol=1e-11)


def test_a_varying_hazard_against_quadrature():
    family, response = family_for("tv", False), mixed_rows(False)
    eta = some_eta(family)
    found = log_lik(family, response.values[:, None], values_of(family, response, eta))[:, 0]
    for i in range(0, 90, 7):
        heights = eta[1:5, i] + np.array(SHAPES) @ eta[5:, i] + eta[0, i]

        def hazard(u, heights=heights):
            return np.exp(np.interp(u, KNOTS, heights) + 1.3 * (u - np.clip(u, -1, 1.5)))

        entry, (lower, upper) = np.log(max(response.entry[i], 1e-12)), np.log(response.bounds[i])
        outlived, within = (
            integrate.quad(hazard, a, b, points=[k for k in KNOTS if a < k < b] or None)[0]
            for a, b in [(entry, lower), (lower, min(upper, 9))]
        )
        event = np.log(hazard(lower)) - lower if lower == upper else np.log(-np.expm1(-within))
        assert found[i] == pytest.approx(event - outlived, abs=1e-7)


def test_late_entry_divides_by_the_chance_of_entering():
    family, response = FAMILIES["loglogistic"], mixed_rows(False)
    eta = some_eta(family)
    law, (lower, upper) = stats.fisk(np.exp(eta[1]), scale=np.exp(eta[0])), response.bounds.T
    wanted = np.where(lower == upper, law.pdf(lower), law.sf(lower) - law.sf(upper))
    found = log_lik(family, response.values[:, None], values_of(family, response, eta))[:, 0]
    assert_allclose(found, np.log(wanted / law.sf(response.entry)))


@pytest.mark.parametrize(
    ("family", "right"),
    [
        ("cox", "sex + scale(age)"),
        ("cox", "tv(age) + strata(sex)"),
        ("weibull", "sex + ns(age, 2)"),
    ],
)
def test_cutting_follow_up_changes_no_estimate_and_no_elpd(lung, family, right):
    whole, pieces = fit(f"Surv(time, died) ~ {right}", lung, family), cut(lung, [30.5, 200, 400])
    apart = with_draws_of(whole, fit(f"Surv(start, stop, died) ~ {right}", pieces, family))
    named = with_draws_of(whole, apart.update(". ~ . + cluster(id)"))
    for each in (apart, named):
        # An average is interpolated from a few rows, whose choice follows their order.
        found, wanted = cr.effects(each).values, cr.effects(whole).values
        assert (abs(found - wanted).max(axis=1) < 0.002 * wanted.std(axis=1)).all()
        assert "165 events" in str(each)
        assert "63 censored" in str(each)
    found, wanted = cr.loo(named), cr.loo(whole)
    assert (found.elpd, found.se) == pytest.approx((wanted.elpd, wanted.se), abs=1e-3)
    assert found.pointwise.index.name == "id"
    assert cr.score(named).loc["elpd", "estimate"] == pytest.approx(found.elpd)
    with pytest.raises(cr.ModelError, match="same cluster"):
        cr.compare({"a": named, "b": apart})


def test_cutting_coarse_times_changes_no_likelihood():
    table = data_set("mgus2.csv").head(400)
    table = table.assign(years=np.ceil(table["months"] / 12))
    whole = fit('Surv(years, cause, censored = "none") ~ sex', table)
    pieces = cut(table, [0.5, 2, 4.5, 9], "years", "cause", "none")
    apart = fit('Surv(start, stop, cause, censored = "none") ~ sex + cluster(id)', pieces)
    assert whole.model.rows.response.rounded is not None
    assert cr.loo(with_draws_of(whole, apart)).elpd == pytest.approx(cr.loo(whole).elpd, abs=1e-3)


def test_rows_that_meet_by_chance_stay_apart():
    found = fit("Surv(entry, exit, cens) ~ sex", data_set("channing.csv"))
    assert "175 events in 457 observations; 282 were censored" in cr.describe(found).results
    means, wanted = cr.means(found, times=R["kaplan_meier"]["times"]), R["kaplan_meier"]
    assert (abs(means.values.mean(axis=1) - wanted["estimate"]) < 2 * np.array(wanted["se"])).all()
    assert "Follow-up began at 733" in " ".join(means.notes)
    assert (found.survival([700], {"sex": ["Male"]}).values == 1).all()
    assert found.predict().values.min() > 733


def test_an_average_counts_each_subject_once_as_on_entry():
    heart = cr.datasets.load("heart")
    found = fit("Surv(start, stop, event) ~ age + transplant + cluster(id)", heart)
    means, first = cr.means(found, times=[300]), heart.groupby("id").first()
    assert_allclose(means.values[0], found.survival([300], first).values.mean(axis=(1, 2)), 1e-5)
    assert means.population == "103 subjects"
    told = cr.describe(found, "transplant").results
    assert "Had predictors been constant from the start, where transplant was 1" in told
    assert cr.kfold(found, 2).pointwise.index.tolist() == first.index.tolist()


def test_no_survival_is_told_of_subjects_who_never_change():
    heart, formula = cr.datasets.load("heart"), "Surv(start, stop, event) ~ age + transplant"
    named, unnamed = fit(f"{formula} + cluster(id)", heart), fit(formula, heart)
    assert "urvival" not in cr.describe(named, "age").results
    marker = fit(
        "Surv(start, stop, event) ~ x + cluster(id)", heart.eval("x = age + transplant / 2")
    )
    assert "urvival" not in cr.describe(marker).results
    assert "Here transplant, which changed" in " ".join(cr.means(named, times=[300]).notes)
    told = cr.describe(unnamed).results
    assert told.startswith("There were 75 events in 172 spells of follow-up.")
    assert "urvival" not in told
    assert "late entry" not in str(unnamed)
    assert "add cluster(id)" in " ".join(cr.means(unnamed, times=[300]).notes)


def test_a_cause_of_death_is_no_grouping(lung):
    late = lung["time"] + np.random.default_rng(0).normal(0, 90, len(lung))
    table = lung.assign(why=pd.qcut(late, 6, labels=list("abcdef")).where(lung["died"] == 1))
    findings = cr.check(fit("Surv(time, died) ~ age + sex", table)).findings
    assert "clustering" not in [each.name for each in findings]


def test_the_remedy_for_times_of_0_can_be_pasted(lung):
    table = lung.assign(time=lung["time"] // 30)
    with pytest.raises(cr.DataError, match=r"pmax\(time, 0.5\)"):
        fit("Surv(time, died) ~ 1", table)
    found = cr.means(fit("Surv(pmax(time, 0.5), died) ~ 1", table), times=[10]).values
    steps, shares = kaplan_meier(table["time"].to_numpy(), table["died"].to_numpy() == 1)
    assert abs(found.mean() - shares[steps == 10][0]) < found.std()


def test_a_robust_fit_of_repeated_events_gives_their_number_and_no_survival():
    """With a gamma frailty of variance 2, 45% have no event by time 2, and not exp(-2) = 14%."""
    rng, rows = np.random.default_rng(0), []
    for subject, frailty in enumerate(rng.gamma(0.5, 2, 400)):
        x = subject % 2
        ends = [0, *np.sort(rng.uniform(0, 2, rng.poisson(2 * frailty * (1 + x)))), 2]
        rows += [(subject, x, a, b, b < 2) for a, b in pairwise(ends)]
    table = pd.DataFrame(rows, columns=["id", "x", "start", "stop", "event"])
    found = fit("Surv(start, stop, event) ~ x + cluster(id)", table)
    seen = table.groupby(["x", "id"])["event"].sum()
    means = cr.means(found, {"x": [0, 1]}, times=[2])
    assert_allclose(np.median(means.values, axis=1), seen.groupby("x").mean(), 0.04)
    assert_allclose(means.values.std(axis=1), seen.groupby("x").sem(), 0.25)
    assert_allclose(cr.effects(found).values[0], means.values[1] - means.values[0])
    told = cr.describe(found, units={"stop": "years"}).results
    assert f"400 subjects; {(seen == 0).sum()} were censored without any." in told
    assert "the mean number of events by 1 year" in told
    assert "urvival" not in told
    assert f"Censored {(seen == 0).sum()}" in " ".join(str(cr.table(found)).split())
    steps = [line for line in cr.plot.survival(found, "x").lines if line.get_gid() == "observed"]
    assert_allclose([line.get_ydata()[-1] for line in steps], seen.groupby("x").mean())
    with pytest.raises(cr.ModelError, match="only their rate"):
        found.survival([2])


@pytest.mark.parametrize("family", ["cox", "weibull"])
def test_the_causes_frailties_are_averaged_as_by_a_joint_integral(family, monkeypatch):
    table = cr.datasets.load("mgus2")[:300].assign(site=np.arange(300) % 10)
    formula = 'Surv(months, cause, censored = "none") ~ age + (1 | site)'
    found, rows = fit(formula, table, family, draws=5), {"age": [60, 80]}

    def averages():
        each = ({"times": [24, 120]}, {"horizon": 120})
        return np.vstack([cr.means(found, data=rows, **asked).values for asked in each])

    one_by_one = averages()
    monkeypatch.setattr(Expectation, "_are_independent", lambda *_: False)
    assert_allclose(one_by_one, averages(), 2e-3)


def test_a_curved_term_is_told_for_every_cause():
    found = fit(
        'Surv(months, cause, censored = "none") ~ log(age)', cr.datasets.load("mgus2")[:400]
    )
    told = cr.describe(found).results
    assert "hazard ratio of 'death'" in told
    assert "hazard ratio of 'progression'" in told


def test_a_left_out_subjects_frailty_is_integrated_out():
    cgd = data_set("cgd.csv")
    found = fit("Surv(tstart, tstop, status) ~ treat + (1 | id) + cluster(id)", cgd, "weibull")
    assert found.request.survey is None
    own, draws = cgd[cgd["id"] == 2], found.draws()
    z, weights = np.polynomial.hermite_e.hermegauss(100)
    eta = draws["Intercept"] + draws["treat[T.rIFN-g]"] * (own["treat"].iloc[0] != "placebo")
    means, shape = np.exp(np.outer(z, draws["sd(id:Intercept)"]) + eta.to_numpy()), draws["shape"]
    law = stats.weibull_min(shape, scale=means / stats.weibull_min(shape).mean())
    logs = law.logsf(own["tstop"].max())
    logs += sum(law.logpdf(t) - law.logsf(t) for t in own["tstop"][own["status"] == 1])
    marginal = weights @ np.exp(logs) / weights.sum()
    row = cr.loo(found, "psis").pointwise.loc[2]
    assert row["elpd"] + row["p_loo"] == pytest.approx(np.log(marginal.mean()), abs=1e-3)


def test_tv_recovers_a_hazard_ratio_that_crosses_one():
    """Shapes of 1 and 2 give a hazard ratio of 2t."""
    rng = np.random.default_rng(0)
    x = np.arange(1500) % 2
    times = rng.weibull(1 + x)
    table = {"time": times.clip(max=2), "died": times < 2, "x": x}
    found, asked = fit("Surv(time, died) ~ tv(x)", table), np.array([0.15, 0.5, 1.2])
    ratios = cr.effects(found, scale="hazard_ratio", times=asked)
    assert ratios.summary()["time"].tolist() == asked.tolist()
    logs = np.log(ratios.values)
    assert (abs(logs.mean(axis=1) - np.log(2 * asked)) < 3 * logs.std(axis=1)).all()
    at_events = cr.effects(found, scale="hazard_ratio", times=times[times < 2]).values
    average = cr.effects(found, scale="hazard_ratio")
    assert_allclose(np.log(at_events).mean(axis=0), np.log(average.values[0]), atol=1e-9)
    assert "changes with time" in average.rows[0].notes[0]
    assert "At time" in cr.describe(found).results


def partial_likelihood(table):
    """Return the estimate and standard error of x's log hazard ratio, stratified by `set`."""
    rows = table.sort_values("time", ascending=False)

    def loss(b):
        at_risk = np.exp(b * rows["x"]).groupby(rows["set"]).cumsum()
        return rows["died"] @ (np.log(at_risk) - b * rows["x"])

    b = optimize.minimize_scalar(loss).x
    return b, ((loss(b + 0.01) + loss(b - 0.01) - 2 * loss(b)) / 1e-4) ** -0.5


@pytest.mark.parametrize(("sets", "size", "shapes_sd"), [(36, 16, 0.1), (8, 60, 0.6)])
def test_the_shapes_of_strata_differ_as_much_as_the_data_show(sets, size, shapes_sd):
    table = confounded_sets(sets, size, shapes_sd)
    found = fit("Surv(time, died) ~ x + strata(set)", table)
    wanted, se = partial_likelihood(table)
    assert abs(found.draws()["x"].mean() - wanted) < 0.6 * se
    assert (found.model.family.spreads[0] > 0.4) == (shapes_sd > 0.4)
    assert "[T." not in str(found)
    assert f"{sets} levels of strata(set)" in " ".join(str(found).split())


def test_small_strata_do_not_inflate_a_hazard_ratio():
    """With 5 events each, the likelihood as it stands gives 15% more than the partial one."""
    tables = [confounded_sets(24, 8, seed=seed) for seed in range(4)]
    fits = [fit("Surv(time, died) ~ x + strata(set)", table, draws=500) for table in tables]
    wanted = np.mean([partial_likelihood(table)[0] for table in tables])
    assert np.mean([each.draws()["x"].mean() for each in fits]) == pytest.approx(wanted, rel=0.06)
    assert "each event was discounted" in " ".join(str(fits[0]).split())
    assert "McCullagh and Tibshirani" in cr.describe(fits[0]).methods


@pytest.mark.parametrize("subjects", ["", " + cluster(id)"])
def test_the_discount_for_small_strata_is_the_same_for_rows_that_are_cut(subjects):
    whole = confounded_sets(16, 8).assign(start=0.0, id=range(128))
    middles = whole["time"] * np.linspace(0.2, 0.8, 128)
    cut = pd.concat([whole.assign(time=middles, died=False), whole.assign(start=middles)])
    first, second = (
        fit(f"Surv(start, time, died) ~ x + strata(set){subjects}", each, draws=500).draws()["x"]
        for each in (whole, cut.reset_index())
    )
    assert second.mean() == pytest.approx(first.mean(), abs=0.1 * first.std())


def test_a_small_stratum_with_no_events_is_not_called_immune():
    """One patient who outlived a cumulative hazard of about 0.1 says little of the stratum."""
    table = confounded_sets(3, 100)
    table.loc[len(table)] = {"time": 0.1, "died": False, "x": 0.0, "set": 3}
    found = fit("Surv(time, died) ~ x + strata(set)", table)
    assert found.priors["strata(set)[T.3]"] == "normal(0, 2.5)"
    assert np.median(found.survival([1.0], table[-1:]).values) < 0.9


def test_the_remedy_for_matched_pairs_compares_within_them():
    table = confounded_sets(200, 2)
    with pytest.raises(cr.DataError, match=r"4 events on average.*mean in the set"):
        fit("Surv(time, died) ~ x + strata(set)", table)
    table["usual"] = table.groupby("set")["x"].transform("mean")
    draws = fit("Surv(time, died) ~ x + usual + (1 | set)", table).draws()["x"]
    assert abs(draws.mean() - 1) < 2 * draws.std()


def test_matched_controls_are_not_sent_to_a_family_that_would_double_the_log_odds_ratio():
    table = {"x": np.random.default_rng(0).normal(size=200), "case": np.tile([1, 0], 100)}
    found = fit(
        "case ~ x + factor(set)", table | {"set": np.arange(200) // 2}, "poisson", draws=500
    )
    assert "conditional logistic" in cr.check(found).table.loc["outcome_type", "detail"]


def test_the_remedy_for_matched_controls_is_conditional_logistic_regression():
    """With one control for each case, the odds ratio is that of the discordant pairs."""
    exposed = np.repeat([[1, 0], [0, 1], [1, 1], [0, 0]], [24, 8, 4, 4], axis=0).ravel()
    table = {"x": exposed, "case": np.tile([1, 0], 40), "set": np.arange(80) // 2, "time": [1] * 80}
    with pytest.raises(cr.DataError, match=r"factor\(set\).*'poisson'"):
        fit("Surv(time, case) ~ x + strata(set)", table)
    draws = fit("case ~ x + factor(set)", table, "poisson", draws=500).draws()["x"]
    assert draws.mean() == pytest.approx(np.log(3), abs=0.08)
    assert draws.std() == pytest.approx(np.sqrt(1 / 24 + 1 / 8), rel=0.1)


def test_suggest_mends_the_hazards_and_keeps_the_question():
    first = fit("Surv(time, status) ~ trt + karno + celltype", data_set("veteran.csv"), draws=500)
    every, one = cr.suggest(first, rounds=1), cr.suggest(first, terms="trt", rounds=1)
    assert every.best.formula.endswith("celltype + tv(karno) + tv(celltype)")
    assert one.best.formula.endswith("karno + strata(celltype) + tv(karno)")
    assert (one.estimates.horizon, one.effects["term"].tolist()) == (pytest.approx(999), ["trt"])
    assert [row.term for row in cr.effects(one.best, scale="hazard_ratio").rows] == ["trt", "karno"]


def test_a_loglogistic_without_a_mean_says_so_and_has_all_else():
    found = fit("Surv(start, stop, event) ~ age", cr.datasets.load("heart"), "loglogistic")
    assert found.summary().loc["shape", "upper"] < 1
    with pytest.raises(cr.ModelError, match="shape is above 1"):
        found.expected().summary()
    assert cr.check(found).table.loc["unequal_variance", "result"] != "skipped"
    draws = found.draws()
    law = stats.fisk(draws["shape"], scale=np.exp(draws["Intercept"]))
    wanted = integrate.quad_vec(law.sf, 0, 365)[0]
    assert_allclose(cr.means(found, at={"age": 0}, horizon=365).values[0], wanted, rtol=1e-5)


def late_entrants(rng, shape=1.5, size=4000):
    x, start = np.arange(size) % 2, rng.uniform(0, 1.5, size)
    times = rng.weibull(np.where(x, shape, 1.5)) * np.exp(0.4 * x)
    table = pd.DataFrame({"x": x, "start": start, "stop": times.clip(max=3), "died": times < 3})
    return table[times > start].head(800)


@pytest.mark.parametrize("family", ["cox", "weibull"])
def test_checks_and_scores_allow_for_late_entry(family):
    rng, formula = np.random.default_rng(0), "Surv(start, stop, died) ~ x"
    sound = fit(formula, late_entrants(rng), family)
    assert not cr.check(sound).findings
    coverage = cr.score(sound).loc["coverage_50"]
    assert abs(coverage["estimate"] - 0.5) < 3 * coverage["se"]
    assert (sound.predictions(draws=5).replicated.values > sound.data["start"].to_numpy()).all()
    (finding, *_) = cr.check(fit(formula, late_entrants(rng, 3), family)).findings
    assert (finding.name, finding.remedy["formula"]) == ("proportional_hazards", ". ~ . + tv(x)")


def test_competing_risks_are_told_drawn_and_sent_to_workers(competing):
    text = cr.describe(competing, "sex", times=[120]).results
    assert "975 events (death: 860, progression: 115)" in text
    assert "The hazard ratio of 'death' for sex, M against F" in text
    assert "Where sex was M, the cumulative incidence of 'progression' by time 120" in text
    ax = cr.plot.survival(competing, "sex")
    steps = [line.get_ydata() for line in ax.lines if line.get_gid() == "observed"]
    assert [(each[0], each[-1] > 0.5) for each in steps] == [(0, True), (0, False)] * 2
    ratios = cr.plot.regression(competing, "age", scale="hazard_ratio")
    assert {"death", "progression"} <= {text.get_text() for text in ratios.get_legend().texts}
    assert "for 'death' rises" in cr.check(competing).findings[0].message
    assert pickle.loads(pickle.dumps(competing.model.family)).causes == ["death", "progression"]
    any_cause = fit('Surv(months, cause != "none") ~ age + sex', competing.data)
    with pytest.raises(cr.ModelError, match="differ in the cause"):
        cr.compare({"a": competing, "b": any_cause})


@pytest.mark.parametrize(
    ("formula", "family", "changes", "words"),
    [
        ("Surv(start, stop, event) ~ age", "cox", {"stop": {3: 0.5, 5: 36}}, "rows 3 and 5"),
        ("Surv(start, stop, event) ~ age", "cox", {"start": {7: -1}}, "below 0 in row 7"),
        (
            "Surv(start, stop, event) ~ cluster(id)",
            "cox",
            {"start": {3: 0}},
            "rows 2 and 3.*overlap",
        ),
        ("Surv(start, stop, event) ~ age", "gaussian", {}, "family for times"),
        ("Surv(stop, event) ~ tv(age)", "weibull", {}, "family='cox'"),
        ("Surv(stop, event) ~ strata(id)", "cox", {}, r"Write \(1 \| id\).*mean in the set"),
        (
            "Surv(stop, event) ~ strata(surgery) + strata(transplant)",
            "cox",
            {},
            "surgery, transplant",
        ),
        ("Surv(stop, event) ~ age:strata(surgery)", "cox", {}, "term of its own"),
        ("Surv(stop, event) ~ tv(s(age))", "cox", {}, "ordinary terms"),
        ("stop ~ age + cluster(id)", "gaussian", {}, "subjects of a survival model"),
        ('Surv(stop, event, censored = "alive") ~ age', "cox", {}, "never 'alive'"),
        ("Surv(stop, event) ~ age", "cox", {"event": {0: 2}}, "censored = 0"),
        ("Surv(stop, event + 1) ~ age", "cox", {"event": {0: 2}}, r"censored = \.\.\."),
        ("Surv(stop, event, censored = 0) ~ age", "cox", {"event": {0: 2}}, "'2' has too few"),
        ("Surv(stop, event, censored = 0) ~ offset(age)", "cox", {}, "an offset"),
    ],
)
def test_errors_name_the_rows_or_the_remedy(formula, family, changes, words):
    heart = cr.datasets.load("heart")
    for name, cells in changes.items():
        heart.loc[list(cells), name] = list(cells.values())
    with pytest.raises(cr.CrediblyError, match=words):
        fit(formula, heart, family)
