"""Bayes factors against closed forms, quadrature and brute force."""

import ast

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, logsumexp

import credibly as cr
from credibly.engines.evidence.bridge import by_bridge_sampling
from credibly.engines.evidence.closed_form import in_closed_form
from credibly.priors import Prior


def bridged(fit):
    return by_bridge_sampling(fit.model, fit.posterior, fit.chains, np.random.default_rng(1))


def small_table(rows=12):
    rng = np.random.default_rng(3)
    x, z = rng.normal(1, 1, (2, rows))
    table = pd.DataFrame({"x": x, "z": z, "g": np.arange(rows) % 3, "t": np.arange(rows)})
    return table.assign(
        y=0.5 * x + rng.normal(size=rows),
        count=rng.poisson(2, rows),
        yes=rng.integers(2, size=rows),
        rating=np.arange(rows) * 7 % 4,
        time=rng.exponential(size=rows),
    )


def normal_evidence(y, covariance, sigma_prior):
    """Integrate a multivariate normal's density over sigma."""
    logs = np.linspace(-4, 3, 400)
    sizes, axes = np.linalg.eigh(covariance)
    each = stats.norm.logpdf(y @ axes, 0, np.sqrt(sizes + np.exp(2 * logs)[:, None])).sum(axis=1)
    return logsumexp(each + sigma_prior.logpdf(np.exp(logs)) + logs) + np.log(logs[1] - logs[0])


def test_an_estimate_six_errors_from_zero():
    table = pd.DataFrame({"y": [0.6, 0.6], "s": [0.02**0.5] * 2})
    fit = cr.fit("y | se(s) ~ 1", table, priors={"Intercept": "normal(0, 1)"}, seed=1)
    found = cr.bayes_factor(fit, "Intercept = 0")
    assert found.value == pytest.approx(1.83e-7, rel=0.002)
    assert found.error == 0
    wanted = [
        stats.norm(0, 0.1).pdf(0.6) / stats.norm(0, np.hypot(0.1, sd)).pdf(0.6)
        for sd in (1, 0.5, 2)
    ]
    np.testing.assert_allclose(found.table["value"], wanted, rtol=1e-9)


@pytest.mark.parametrize(
    ("statement", "covariance", "mean"),
    [
        ("x = 0", [[0, 0], [0, 4]], [0, 0]),
        ("x = 0.3", [[0, 0], [0, 4]], [0.3, 0]),
        ("x = z", [[0.8, 0.8], [0.8, 0.8]], [0, 0]),
        ("x - z = 1", [[0.8, 0.8], [0.8, 0.8]], [0.2, -0.8]),
        ("x = z & z = 0", [[0, 0], [0, 0]], [0, 0]),
        ("(x = 1) & (z = 0)", [[0, 0], [0, 0]], [1, 0]),
        ("x = z = 0.5", [[0, 0], [0, 0]], [0.5, 0.5]),
    ],
)
def test_equalities_in_a_linear_model(statement, covariance, mean):
    table = small_table()
    priors = {"Intercept": "normal(0, 3)", "x": "normal(0, 1)", "z": "normal(0, 2)"}
    fit = cr.fit("y ~ x + z", table, priors=priors | {"sigma": "normal(0, 2)"}, seed=1)
    x, y, sigma = (
        (table[["x", "z"]] - table[["x", "z"]].mean()).to_numpy(),
        table["y"],
        stats.halfnorm(0, 2),
    )
    whole = normal_evidence(y, 9 + x @ np.diag([1, 4]) @ x.T, sigma)
    null = normal_evidence(y - x @ mean, 9 + x @ covariance @ x.T, sigma)
    assert in_closed_form(fit.model) == pytest.approx(whole, abs=1e-6)
    assert cr.bayes_factor(fit, statement).log == pytest.approx(null - whole, abs=1e-6)


@pytest.mark.parametrize(
    ("statement", "contrasts"),
    [
        ("(f[T.b] + f[T.c]) / 2 = f[T.d]", [[0, 0.5, 0.5, -1, 0]]),
        ("f[T.b] = f[T.c] = f[T.d]", [[0, 1, -1, 0, 0], [0, 0, 1, -1, 0]]),
        ("Intercept = 0", [[1, 0, 0, 0, 0]]),
    ],
)
def test_contrasts_against_the_savage_dickey_ratio(statement, contrasts):
    table = small_table().assign(f=list("abcd") * 3, s=0.5)
    priors = {"Intercept": "normal(1, 2)", "*": "normal(0.2, 1)", "x": "normal(0, 0.5)"}
    found = cr.bayes_factor(cr.fit("y | se(s) ~ f + x", table, priors=priors, seed=1), statement)
    assert ("at centred predictors" in found.priors[0]) == ("Intercept" in statement)
    x = np.column_stack([np.ones(12), np.tile(np.eye(4)[:, 1:], (3, 1)), table["x"]])
    named = np.eye(5) - np.outer(np.eye(5)[0], np.r_[0, x.mean(axis=0)[1:]])
    x, contrasts = x @ named, contrasts @ named
    for factor, log in zip([1, 0.5, 2], found.table["log"], strict=True):
        sds = np.array([2, 1, 1, 1, 0.5]) * np.where(contrasts.any(axis=0), factor, 1)
        before = np.array([1, 0.2, 0.2, 0.2, 0]), np.diag(sds**2)
        covariance = np.linalg.inv(np.diag(sds**-2) + x.T @ x / 0.25)
        after = covariance @ (before[0] / sds**2 + x.T @ table["y"] / 0.25), covariance
        top, bottom = (
            stats.multivariate_normal(cov=contrasts @ v @ contrasts.T).logpdf(contrasts @ m)
            for m, v in (after, before)
        )
        assert log == pytest.approx(top - bottom, abs=1e-7)


def test_a_main_effect_beside_its_product_is_not_passed_off_as_no_effect():
    fit = cr.fit("y ~ x * z", small_table(), priors=NARROW, seed=1)
    assert "x is the effect only where" in cr.describe(cr.bayes_factor(fit, "x = 0")).results
    assert not cr.bayes_factor(fit, "x = x:z = 0").notes


def test_two_fits_agree_with_the_equality_and_with_each_other():
    big = cr.fit("y ~ x + z", small_table(), priors={"x": "normal(0, 1)"}, seed=1)
    small = cr.fit("y ~ z", small_table(), seed=1)
    logs = cr.bayes_factor(small, big).table["log"]
    np.testing.assert_allclose(logs, cr.bayes_factor(big, "x = 0").table["log"], atol=1e-8)
    np.testing.assert_allclose(logs, -cr.bayes_factor(big, small).table["log"], atol=1e-8)


def test_bridge_sampling_agrees_with_the_closed_form_under_weights():
    table = small_table().assign(w=np.arange(12) % 3 + 1)
    fit = cr.fit("time ~ x * z", table, family="lognormal", weights="w", seed=1)
    estimate, error = bridged(fit)
    assert abs(estimate - in_closed_form(fit.model)) < 4 * error < 0.1


def test_a_logistic_slope_against_quadrature():
    table = small_table(40)
    priors = {"Intercept": "normal(0, 2)", "x": "cauchy(0, 0.7)"}
    found = cr.bayes_factor(
        cr.fit("yes ~ x", table, family="bernoulli", priors=priors, seed=1), "x = 0"
    )
    a, b = np.linspace(-3, 3, 121), np.linspace(-3, 3, 241)
    eta = a[:, None, None] + b[:, None] * (table["x"] - table["x"].mean()).to_numpy()
    lik = stats.norm(0, 2).pdf(a) @ stats.bernoulli(expit(eta)).pmf(table["yes"]).prod(axis=2)
    for scale, (_, log, error) in zip([0.7, 0.35, 1.4], found.table.to_numpy(), strict=True):
        wanted = np.log(lik[120] / (lik @ stats.cauchy(0, scale).pdf(b) * 0.025))
        assert abs(log - wanted) < 4 * error < 0.1


def test_normal_random_intercepts_against_quadrature():
    table = small_table(18).assign(g=np.arange(18) % 6)
    priors = {"Intercept": "normal(0, 2)", "sigma": "exponential(1)"}
    plain = cr.fit("y ~ 1", table, priors=priors, seed=1)
    mixed = plain.update("y ~ (1 | g)", priors={"sd(g:Intercept)": "normal(0, 1)"})
    same, sds = np.equal.outer(*[table["g"].to_numpy()] * 2), np.arange(0.05, 3, 0.1)
    each = [normal_evidence(table["y"], 4 + sd**2 * same, stats.expon()) for sd in [0, *sds]]
    wanted = logsumexp(each[1:] + stats.halfnorm.logpdf(sds)) + np.log(0.1) - each[0]
    found = cr.bayes_factor(mixed, plain)
    assert abs(found.log - wanted) < 4 * found.error < 0.1


def test_poisson_random_intercepts_against_quadrature():
    rng, groups = np.random.default_rng(2), np.arange(90) % 30
    table = pd.DataFrame({"g": groups, "y": rng.poisson(np.exp(rng.normal(0, 0.7, 30))[groups])})
    priors = {"Intercept": "normal(0, 1)", "sd(g:Intercept)": "exponential(1)"}
    estimate, error = bridged(cr.fit("y ~ (1 | g)", table, family="poisson", priors=priors, seed=1))
    a, sd, z = np.linspace(-1.5, 1.5, 41), np.arange(0.025, 2.2, 0.05), np.linspace(-5, 5, 81)
    rates = np.exp(a[:, None, None] + sd[:, None] * z)
    total = stats.norm.logpdf(a)[:, None] - sd
    for _, y in table.groupby("g")["y"]:
        lik = np.exp(
            y.sum() * np.log(rates) - len(y) * rates + stats.poisson(1).logpmf(y).sum() + len(y)
        )
        total = total + np.log(lik @ stats.norm.pdf(z) * 0.125)
    assert abs(estimate - logsumexp(total) - np.log(0.075 * 0.05)) < 4 * error < 0.2


NARROW = {"Intercept": "normal(0, 1)", "*": "normal(0, 0.5)"}
PATH = pd.DataFrame({"area": [0, 1], "neighbour": [1, 2]})


@pytest.mark.parametrize(
    ("formula", "keywords"),
    [
        ("y ~ x + (x + z | g)", {"priors": NARROW | {"cor(g:Intercept,x)": "lkj(2)"}}),
        ("y ~ x", {"priors": {"x": "uniform(-1, 2)", "sigma": "student_t(4, 1, 0.5)"}}),
        ("y ~ x + ar(t) + (1 | g)", {"priors": NARROW}),
        ("y ~ x + car(W, g)", {"priors": NARROW, "matrices": {"W": PATH}}),
        ("y ~ z + s(x, k = 5)", {"priors": NARROW}),
        ("yes ~ z + gp(x)", {"priors": NARROW, "family": "bernoulli"}),
        ("rating ~ x", {"family": "ordinal"}),
        ("Surv(time, yes) ~ x", {"priors": NARROW, "family": "weibull"}),
    ],
)
def test_every_constant_by_averaging_the_likelihood_over_the_prior(formula, keywords):
    fit = cr.fit(formula, small_table(8), seed=1, **keywords)
    prior = fit.update(prior_only=True, draws=2500 if "gp" in formula else 25_000)
    if " ar(" in formula:
        draws, table = prior.draws(), small_table(8)
        errors = table["y"].to_numpy() - prior.expected(table.assign(t=table["t"] + 10**6)).values
        phi, sigma = (draws[[name]].to_numpy() for name in ("ar", "sigma"))
        each = stats.norm(0, sigma).logpdf(errors[:, 1:] - phi * errors[:, :-1]).sum(axis=1)
        each += stats.norm(0, sigma / np.sqrt(1 - phi**2)).logpdf(errors[:, :1])[:, 0]
    else:
        each = prior.log_lik().values.sum(axis=1)
    wanted = logsumexp(each) - np.log(len(each))
    estimate, error = bridged(fit)
    error = np.hypot(error, np.exp(each - wanted).std() / np.sqrt(len(each)))
    assert abs(estimate - wanted) < 4 * error < 0.6


def test_a_curve_whose_priors_are_cut_to_where_it_is_defined():
    table = small_table().assign(s=0.7)
    priors, x = {"a": "normal(0, 1)", "b": "normal(1, 2)"}, table["x"].to_numpy()
    curve = cr.fit("y | se(s) ~ nl(a * sqrt(x + b))", table, priors=priors, seed=1)
    flat = cr.fit("y | se(s) ~ 1", table, priors={"Intercept": "normal(0, 1)"}, seed=1)
    law, y = stats.truncnorm((-x.min() - 1) / 2, np.inf, 1, 2), table["y"]

    def given(column):
        return stats.multivariate_normal(cov=0.49 * np.eye(12) + np.outer(column, column)).logpdf(y)

    each = [given(np.sqrt(x + b)) for b in law.ppf((np.arange(200) + 0.5) / 200)]
    found = cr.bayes_factor(curve, flat)
    assert (
        abs(found.log - logsumexp(each) + np.log(200) + given(np.ones(12))) < 4 * found.error < 0.1
    )
    table = table.assign(y=x, s=0.1)
    mirrored = curve.update("y | se(s) ~ nl(a^2 * x + b)", data=table)
    with pytest.raises(cr.ModelError, match="several modes"):
        cr.bayes_factor(mirrored, flat.update(data=table))


def test_a_difference_in_a_curves_parameter_by_an_equality_and_by_two_fits():
    rng, dose, arm = np.random.default_rng(1), np.tile([0.5, 1, 2, 4, 8], 4), np.arange(20) % 2
    y = (100 + 10 * arm) * dose / (2 + dose) + rng.normal(0, 5, 20)
    same = cr.fit("y ~ SSmicmen(dose, top, half)", {"dose": dose, "arm": arm, "y": y}, seed=1)
    apart = same.update(f"{same.formula}; top ~ arm", priors={"top_arm": "normal(0, 10)"})
    first, second = cr.bayes_factor(same, apart), cr.bayes_factor(apart, "top_arm = 0")
    assert first.priors == second.priors == ("normal(0, 10) for top_arm",)
    assert abs(first.log - second.log) < 4 * np.hypot(first.error, second.error) < 0.1


def test_a_mean_that_must_be_positive_cuts_the_prior():
    priors, y = {"Intercept": "normal(0, 2)"}, small_table()["count"]
    fit = cr.fit(
        "count ~ 1", small_table(), family="poisson", link="identity", priors=priors, seed=1
    )
    means = stats.halfnorm(0, 2).ppf((np.arange(2000) + 0.5) / 2000)
    estimate, error = bridged(fit)
    wanted = np.log(stats.poisson(means[:, None]).pmf(y).prod(axis=1).mean())
    assert abs(estimate - wanted) < 4 * error < 0.1


def test_thresholds_with_unlike_priors():
    from credibly.engines.evidence.joint import _log_chance_of_order

    first, second = Prior("normal", (0, 1)), Prior("normal", (1, 2))
    assert np.exp(_log_chance_of_order([first, second])) == pytest.approx(
        stats.norm.cdf(5**-0.5), abs=1e-4
    )
    assert np.exp(_log_chance_of_order([first] * 5)) == pytest.approx(1 / 120, rel=1e-4)


def test_a_default_on_what_differs_is_refused_with_a_proposal_that_works():
    big, small = (cr.fit(f, small_table(), seed=1) for f in ("y ~ x + z", "y ~ z"))
    for other in (small, "x = 0"):
        with pytest.raises(cr.PriorError, match="'x' has a default") as caught:
            cr.bayes_factor(big, other)
    proposal = ast.literal_eval(str(caught.value).split("priors=")[1].removesuffix("."))
    assert cr.bayes_factor(big.update(priors=proposal), small).error == 0
    with pytest.raises(cr.PriorError, match="'z' has a default"):
        cr.bayes_factor(big.update(priors={"*": "normal(0, 1)"}), small)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"data": small_table()[1:]}, "12 and 11 rows"),
        ({"data": small_table().assign(count=small_table()["count"] + 1)}, "differ in 'count'"),
        ({"formula": "log1p(count) ~ x"}, "same outcome"),
        ({"family": "poisson"}, "a probability"),
        ({"weights": np.full(12, 2)}, "weight them differently"),
    ],
)
def test_fits_of_other_data_are_refused(changes, message):
    fit = cr.fit("count ~ x", small_table(), priors=NARROW, seed=1)
    with pytest.raises(cr.ModelError, match=message):
        cr.bayes_factor(fit, fit.update(**changes))


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("x > 0", "no equality"),
        ("x * z = 0", "must be linear"),
        ("sigma = 1", "must be linear"),
        ("x = 0 & x = 1", "contradicts"),
        ("w = 0", "no parameter 'w'"),
    ],
)
def test_statements_that_are_refused(statement, message):
    with pytest.raises(cr.CrediblyError, match=message):
        cr.bayes_factor(cr.fit("y ~ x + z", small_table(), priors=NARROW, seed=1), statement)


def test_evidence_beyond_the_range_of_a_float_still_prints():
    x = np.linspace(0, 1, 2000)
    table = pd.DataFrame({"x": x, "y": x + np.random.default_rng(1).normal(0, 0.01, 2000)})
    found = cr.bayes_factor(cr.fit("y ~ x", table, priors={"x": "normal(0, 1)"}, seed=1), "x = 0")
    assert found.value == 0
    assert f"e{int(-found.log / np.log(10))} times as probable" in cr.describe(found).results
