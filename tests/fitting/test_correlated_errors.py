"""Every kind of correlated errors against the multivariate normal or t that it stands for."""

import re
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, stats

import credibly as cr
from credibly.engines.sampler.problem import Problem

rng = np.random.default_rng(0)
ID, T = np.divmod(np.arange(72), 12)
WHOLE = pd.DataFrame({"id": ID, "t": T, "x": rng.normal(size=72), "y": rng.normal(3, 1, 72)})
SERIES = WHOLE.sample(50, random_state=0)
# Eighteen subjects, who may miss any of four visits.
VISITS = SERIES.assign(id=3 * SERIES["id"] + SERIES["t"] // 4, t=SERIES["t"] % 4)
CASES = [
    ("ar(t, id, p = 2)", "gaussian"),
    ("ar(t, id, p = 3); sigma ~ x", "gaussian"),
    ("ar(t, id); sigma ~ x", "student_t"),
    ("unstr(t, id); sigma ~ x", "gaussian"),
    ("unstr(t, id)", "student_t"),
]


def data_for(term):
    return VISITS if "unstr" in term else SERIES


@cache
def fitted(term, family):
    return cr.fit(f"y ~ x + {term}", data_for(term), family=family, draws=500, seed=1)


def moments(draw, rows):
    """Return the rows' mean and scale matrix, with no use of the package."""
    times, size = rows["t"].to_numpy(), max(rows["t"].max() + 1, 4)
    if phi := [value for name, value in draw.items() if name.startswith("ar")]:
        companion = np.vstack([phi, np.eye(len(phi))[:-1]])
        state = linalg.solve_discrete_lyapunov(companion, np.diag(np.eye(len(phi))[0]))
        lags = [(np.linalg.matrix_power(companion, k) @ state)[0, 0] for k in range(size)]
        table = linalg.toeplitz(lags)
    else:
        table = np.eye(size)
        for name in (name for name in draw if name.startswith("cor(")):
            a, b = map(int, re.findall(r"\d+", name))
            table[a, b] = table[b, a] = draw[name]
    x, ids = rows["x"].to_numpy(), rows["id"].to_numpy()
    sd = draw.get("sigma", 1) * np.exp(draw.get("sigma_Intercept", 0) + draw.get("sigma_x", 0) * x)
    scale = table[times][:, times] * np.outer(sd, sd) * (ids[:, None] == ids)
    return draw["Intercept"] + draw["x"] * x, scale


def log_likelihood(draw, rows):
    return sum(
        stats.multivariate_t.logpdf(own["y"], *moments(draw, own), draw["nu"])
        if "nu" in draw
        else stats.multivariate_normal.logpdf(own["y"], *moments(draw, own))
        for _, own in rows.groupby("id")
    )


@pytest.mark.parametrize(("term", "family"), CASES)
def test_the_compiled_density_and_its_gradient(term, family):
    model, data = fitted(term, family).model, data_for(term)
    problem = Problem(model)
    points = problem.guesses[0] + np.random.default_rng(1).normal(0, 0.4, (3, problem.size))
    steps, found = 1e-5 * np.eye(problem.size), []
    for point in points:
        gradient = problem.evaluate(point[None])[1][0]
        slopes = (problem.evaluate(point + steps)[0] - problem.evaluate(point - steps)[0]) / 2e-5
        assert_allclose(gradient, slopes, rtol=1e-5, atol=1e-5)
        problem.evaluate(point[None])
        found.append(problem.target.batch.log_lik.sum())
    values = model.layout.reported(problem.posterior(points.T.copy(), rng))
    expected = [
        log_likelihood(dict(zip(model.layout.names, v, strict=True)), data) for v in values.T
    ]
    assert_allclose(np.diff(found), np.diff(expected))


@pytest.mark.parametrize(("term", "family"), CASES)
def test_log_lik_is_of_a_row_given_all_the_others(term, family):
    fit, data = fitted(term, family), data_for(term)
    draw = fit.draws().iloc[7].to_dict()
    own = (data[data["id"] == subject] for subject in data["id"])
    expected = [
        log_likelihood(draw, rows) - log_likelihood(draw, rows.drop(row))
        for row, rows in zip(data.index, own, strict=True)
    ]
    assert_allclose(fit.log_lik().values[7], expected)


@pytest.mark.parametrize(("term", "family"), CASES)
def test_one_step_densities_multiply_to_the_likelihood(term, family):
    fit = fitted(term, family)
    model, posterior = fit.model, fit.posterior.take(np.array([7]))
    alone = model.parameters_at(model.rows, posterior, 0)
    given = model.errors(model.rows, posterior, 0).one_step(slice(None), alone)
    total = model.family.log_density(model.rows.observed[:, None], given).sum()
    assert total == pytest.approx(log_likelihood(fit.draws().iloc[7].to_dict(), data_for(term)))


@pytest.mark.parametrize("subject", ["known", "new"])
@pytest.mark.parametrize(("term", "family"), CASES)
def test_other_times_are_predicted_jointly_from_the_subject(term, family, subject, monkeypatch):
    fit, data = fitted(term, family), data_for(term)
    subject = data["id"].value_counts().idxmin() if subject == "known" else 99
    seen = data[data["id"] == subject]
    times = np.setdiff1d(range(4) if "unstr" in term else [*range(14), 16, 40], seen["t"])[::-1]
    new = pd.DataFrame({"id": subject, "t": times, "x": np.sin(times)})
    predicted, expected, k = fit.predict(new).values, fit.expected(new).values, len(new)
    tails = []
    for at, draw in enumerate(fit.draws().to_dict("records")[:500]):
        mean, scale = moments(draw, pd.concat([new, seen]) if len(seen) else new)
        gain, errors = (
            np.linalg.solve(scale[k:, k:], scale[k:, :k]).T,
            seen["y"].to_numpy() - mean[k:],
        )
        assert_allclose(expected[at], mean[:k] + gain @ errors, atol=1e-7)
        root = np.linalg.cholesky(scale[:k, :k] - gain @ scale[k:, :k])
        white = np.linalg.solve(root, predicted[at] - expected[at])
        if nu := draw.get("nu"):
            df, squares = nu + len(seen), errors @ np.linalg.solve(scale[k:, k:], errors)
            tails.append(stats.f.sf(white @ white / k * df / (nu + squares), k, df))
        else:
            tails.append(stats.chi2.sf(white @ white, k))
    assert stats.kstest(tails, "uniform").pvalue > 1e-3
    monkeypatch.setattr("credibly.arrays.BLOCK_CELLS", 4000)
    assert_allclose(fit.predict(new).values, predicted)


def test_a_refit_predicts_a_row_from_the_rows_that_are_left():
    fit = fitted(*CASES[3])
    without = fit.predictions().refits.without(np.array([2]))
    draw = dict(
        zip(fit.priors, without.model.layout.reported(without.posterior)[:, 7], strict=True)
    )
    own = VISITS[VISITS["id"] == VISITS["id"].iloc[2]]
    expected = log_likelihood(draw, own) - log_likelihood(draw, own.drop(VISITS.index[2]))
    assert np.nansum(without.log_lik.values[7]) == pytest.approx(expected)


def test_a_lognormal_is_the_same_model_of_the_logarithm():
    plain = fitted(*CASES[1])
    logged = plain.update("exp(y) ~ .", family="lognormal", seed=1)
    new = pd.DataFrame({"id": [1, 99], "t": 12, "x": 0.5})
    assert_allclose(logged.draws(), plain.draws(), rtol=1e-4, atol=1e-6)
    assert_allclose(np.log(logged.predict(new).values), plain.predict(new).values, atol=1e-3)
    # A new subject's mean allows for the variance of the whole series, not of one step.
    draw, row = logged.draws().iloc[7].to_dict(), new[1:]
    (mean,), ((variance,),) = moments(draw, row)
    assert logged.expected(row).values[7, 0] == pytest.approx(np.exp(mean + variance / 2))
    assert cr.means(logged, data=row).values[0, 7] == pytest.approx(np.exp(mean + variance / 2))


def test_every_draw_of_a_higher_order_is_stationary():
    fit = cr.fit("y ~ ar(t, id, p = 3)", SERIES, prior_only=True, draws=100, seed=1)
    draws = fit.draws()[["ar[1]", "ar[2]", "ar[3]"]].to_numpy()
    assert max(np.abs(np.roots([1, *-phi])).max() for phi in draws) < 1
    assert draws[:, 0].max() > 1
    assert "on its partial autocorrelation" in str(fit)


def test_each_correlation_has_the_marginal_of_its_lkj_prior():
    priors = {"cor(t:0,1)": "lkj(2)"}
    draws = cr.fit("y ~ unstr(t, id)", VISITS, priors=priors, prior_only=True, seed=1).draws()
    for name in ("cor(t:0,1)", "cor(t:1,2)", "cor(t:2,3)"):
        assert stats.kstest(draws[name], stats.beta(3, 3, -1, 2).cdf).pvalue > 1e-3


def test_visits_go_by_their_labels_in_the_order_of_their_numbers():
    labelled = VISITS.assign(t="VISIT" + (VISITS["t"] + 7).astype(str)).sort_values("y")
    fit = cr.fit("y ~ unstr(t, id)", VISITS, prior_only=True, draws=5, seed=1)
    again = fit.update(data=labelled)
    assert "cor(t:VISIT9,VISIT10)" in again.draws()
    assert_allclose(again.log_lik().summary().loc[VISITS.index], fit.log_lik().summary())
    with pytest.raises(cr.DataError, match=r"'VISIT13'.*has not seen"):
        again.predict(labelled.assign(t="VISIT13"))


def test_ar_counts_labelled_visits_as_steps():
    labelled = VISITS.assign(t="week " + (4 * VISITS["t"]).astype(str))
    by_label, by_number = (cr.fit("y ~ ar(t, id)", d, draws=50, seed=1) for d in (labelled, VISITS))
    assert_allclose(by_label.draws(), by_number.draws())
    with pytest.raises(cr.DataError, match="needs the order of t"):
        by_label.update(data=VISITS.assign(t=VISITS["t"].map("abcdef".__getitem__)))


def test_a_repeated_visit_names_its_rows():
    twice = pd.concat([VISITS, VISITS[:1].set_axis(["again"])])
    with pytest.raises(cr.DataError, match=f"Rows '?{VISITS.index[0]}'? and 'again' are both t"):
        cr.fit("y ~ unstr(t, id)", twice)


@pytest.mark.parametrize(
    ("formula", "options", "words"),
    [
        ("y ~ unstr(t)", {}, "unstr\\(visit, id\\)"),
        ("y ~ unstr(x, id)", {}, "the limit is 30 visits"),
        ("y ~ unstr(t, x)", {}, "nothing to correlate"),
        ("y ~ unstr(t > 99, id)", {}, "two visits or more"),
        ("y ~ unstr(t, id) + ar(t, id)", {}, "one correlation"),
        ("y ~ unstr(t, id)", {"family": "gamma"}, "latent series"),
        ("y ~ unstr(t, id); nu ~ x", {"family": "student_t"}, "one value of nu"),
        ("y ~ ar(x, p = 2)", {}, "even steps"),
        ("y ~ ar(t, id, p = 6)", {}, "no series spans more than 3"),
        ("y ~ ar(t)", {}, "latent = TRUE"),
    ],
)
def test_what_cannot_be_fitted_says_why(formula, options, words):
    with pytest.raises(cr.CrediblyError, match=words):
        cr.fit(formula, VISITS, **options)
