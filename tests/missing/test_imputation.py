"""The imputations and the posterior, against mice, closed forms and dense algebra."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit
from support import data_set, reference

import credibly as cr
from credibly.missing import imputing, outcome
from credibly.missing.cases import Cases, Coding, Lattice, choose
from credibly.missing.chains import last_of
from credibly.missing.covariates import Covariates
from credibly.missing.laws import NormalLaw


def imputed(formula, table, **options):
    return cr.fit(formula, table, **{"impute": True, "seed": 1, **options})


def assert_near(fit, truth, sds=3.5):
    assert fit.trouble is None
    found = fit.summary()
    for name, value in truth.items():
        assert abs(found.loc[name, "mean"] - value) < sds * found.loc[name, "sd"], name


@pytest.mark.parametrize("case", reference("missing.json"), ids=lambda case: case["name"])
def test_agrees_with_mice(case):
    table = data_set(case["data"])
    table = table.astype(dict.fromkeys(case["factors"], "Int64"))
    table = table.astype(dict.fromkeys(case["factors"], "category"))
    found = imputed(case["formula"], table, family=case["family"]).summary()
    for name, theirs in case["parameters"].items():
        assert found.loc[name, "mean"] == pytest.approx(theirs["estimate"], abs=0.4 * theirs["se"])
        assert found.loc[name, "sd"] == pytest.approx(theirs["se"], rel=0.2)


def test_agrees_with_the_closed_form_for_a_normal_pair(rng):
    """Imputing x without y would halve its slope. Anderson (1957) gives the maximum likelihood."""
    x = rng.normal(size=2000)
    y = rng.normal(x)
    seen = rng.random(2000) < expit(-y)

    def slope(x, y, seen):
        back, level = np.polyfit(y[seen], x[seen], 1)
        return back * y.var() / (back**2 * y.var() + np.var((x - level - back * y)[seen]))

    resamples = rng.integers(2000, size=(300, 2000))
    se = np.std([slope(x[rows], y[rows], seen[rows]) for rows in resamples])
    found = imputed("y ~ x", {"y": y, "x": np.where(seen, x, np.nan)}).summary().loc["x"]
    assert found["mean"] == pytest.approx(slope(x, y, seen), abs=0.6 * se)
    assert found["sd"] == pytest.approx(se, rel=0.25)
    assert np.polyfit(x[seen], y[seen], 1)[0] < found["lower"]


def test_a_square_and_a_product_follow_the_drawn_value(rng):
    x, z = rng.normal(size=(2, 1000))
    y = rng.normal(x**2 + x * z)
    table = {"y": y, "x": np.where(rng.random(1000) < expit(y - 2), np.nan, x), "z": z}
    assert_near(imputed("y ~ x * z + I(x^2)", table), {"I(x^2)": 1, "x:z": 1, "sigma": 1})


def test_a_sharp_likelihood_finds_the_missing_values(rng):
    x = rng.normal(size=200)
    fit = imputed("y ~ x", {"y": rng.normal(x, 0.002), "x": np.r_[x[:120], [np.nan] * 80]})
    assert_near(fit, {"x": 1, "sigma": 0.002})
    assert np.abs(fit.imputed()[0]["x"] - x).max() < 0.012


@pytest.mark.parametrize("lattice", [Lattice(8), Lattice(16, 8)])
def test_a_lattice_leaves_a_posterior_with_two_modes_invariant(lattice, rng):
    grid = np.linspace(-4, 4, 8001)
    density = stats.norm.pdf(grid, 0.3) * stats.norm.pdf(2, grid**2, 0.5)
    cdf = np.cumsum(density) / density.sum()
    values = start = np.interp(rng.random(20_000), cdf, grid)
    law = NormalLaw(Coding(None), False, -np.inf, (), np.array([0.3]))
    for _ in range(3):
        candidates, weights = law.candidates(Cases(np.ones((20_000, 1)), ()), values, lattice, rng)
        chosen = choose(weights + stats.norm.logpdf(2, candidates**2, 0.5), rng)
        values = candidates[chosen, np.arange(20_000)]
    assert np.mean(values != start) > 0.5
    assert stats.kstest(values, lambda x: np.interp(x, grid, cdf)).pvalue > 0.001


def test_each_kind_of_column_is_drawn_as_that_kind(rng):
    z = rng.normal(size=200)
    full = pd.DataFrame(
        {
            "label": rng.choice(["a", "b", "c"], 200),
            "rank": pd.Categorical(rng.choice(["lo", "mid", "hi"], 200), ["lo", "mid", "hi"], True),
            "flag": pd.array(rng.random(200) < 0.4, "boolean"),
            "count": rng.poisson(np.exp(0.5 * z)),
            "age": rng.normal(50, 12, 200).round(),
            "size": np.exp(z + rng.normal(size=200)),
            "code": rng.integers(1, 4, 200),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=200), "D"),
        }
    )
    table = full.mask(rng.random(full.shape) < 0.08).assign(y=rng.normal(z))
    fit = imputed("y ~ label + rank + flag + count + age + log(size) + factor(code) + day", table)
    assert fit.n == 200
    pd.testing.assert_frame_equal(fit.data.isna(), table.isna())
    for each in fit.imputed()[::13]:
        assert (each == table).fillna(True).where(table.notna(), True).all(axis=None)
        for name in ("label", "rank", "flag", "count", "code"):
            assert set(each[name]) <= set(full[name])
        assert (each["age"] % 1 == 0).all()
        assert (each["size"] > 0).all()
        assert each["day"].between("2017", "2026").all()
        assert each["rank"].dtype == table["rank"].dtype


@pytest.mark.parametrize(
    ("formula", "family", "draw"),
    [
        ("y ~ x", "poisson", lambda rng, eta: rng.poisson(np.exp(eta))),
        ("y ~ x", "ordinal", lambda rng, eta: np.digitize(rng.logistic(eta), [-1, 0, 1])),
        ("y | cens(y > 0.999) ~ x", "gaussian", lambda rng, eta: rng.normal(eta).clip(max=1)),
        ("Surv(y, y < 2) ~ x", "cox", lambda rng, eta: rng.exponential(np.exp(-eta)).clip(max=2)),
    ],
)
def test_other_families_and_censoring(formula, family, draw, rng):
    x = rng.normal(size=500)
    y = draw(rng, 0.8 * x)
    is_missing = rng.random(500) < np.where(y > np.median(y), 0.6, 0.2)
    fit = imputed(formula, {"y": y, "x": np.where(is_missing, np.nan, x)}, family=family, draws=500)
    assert_near(fit, {"x": 0.8})


def test_a_groups_own_value_is_drawn_once_and_moves_though_the_group_is_large(rng):
    g, w = np.repeat(np.arange(40), 40), rng.integers(2, size=40)
    y = rng.normal(1.0 * w[g] + rng.normal(size=40)[g], 0.3)
    table = pd.DataFrame(
        {"y": y, "w": np.where((g < 10) | (np.arange(1600) % 7 == 0), np.nan, w[g])}
    )
    fit = imputed("y ~ w + (1 | g)", table.assign(g=g))
    drawn = np.array([each["w"] for each in fit.imputed()]).reshape(-1, 40, 40)
    assert (drawn == drawn[:, :, :1]).all()
    assert (drawn[:, 10:, 0] == w[10:]).all()
    # An effect of one sd leaves every group's value in doubt.
    assert (drawn[:, :10, 0].std(axis=0) > 0).sum() >= 8
    assert "once for each g" in str(cr.describe(fit).methods)


def test_correlated_errors_have_their_joint_likelihood(rng):
    g, t = np.divmod(np.arange(60), 6)
    x = rng.normal(size=60)
    table = pd.DataFrame({"y": rng.normal(x + np.sin(g)), "x": x, "g": g, "t": t})
    fit = cr.fit("y ~ x + ar(t, g)", table, seed=1)
    draw, named, kept = last_of(fit.posterior), fit.draws().iloc[-1], np.ones(60, bool)
    covariance = np.equal.outer(g, g) * named["ar"] ** np.abs(np.subtract.outer(t, t))
    covariance *= named["sigma"] ** 2 / (1 - named["ar"] ** 2)
    errors = outcome.error_precision(fit.model, draw, kept)
    (column,) = Covariates(fit.design, fit.frame, {"x": t < 3}, 1.0 * kept, 1).incomplete
    batches = list(outcome.batches_of(column, fit.design, fit.frame, kept, errors[0]))
    assert sum(len(batch.rows) for batch in batches) == 30
    for batch in batches:
        moved = x.copy()
        moved[batch.rows] += rng.normal(size=len(batch.rows))
        rows = batch.replay(2).at({"x": np.r_[x[batch.rows], moved[batch.rows]]})
        gains = outcome.log_likelihoods(
            fit.model, draw, batch, fit.model.converted(rows), errors, None
        )
        means = (named["Intercept"] + named["x"] * each for each in (x, moved))
        before, after = (stats.multivariate_normal.logpdf(table["y"], m, covariance) for m in means)
        assert gains[1].sum() == pytest.approx(after - before)


def test_an_auxiliary_column_removes_a_bias_even_if_it_bears_on_the_outcome(rng):
    x = rng.normal(size=2000)
    y = rng.normal(x)
    a = rng.normal(x + 0.7 * y, 0.5)
    table = {"y": y, "x": np.where(rng.random(2000) < expit(4 * (a - y)), np.nan, x), "a": a}
    assert abs(imputed("y ~ x", table).summary().loc["Intercept", "mean"]) > 0.2
    assert_near(imputed("y ~ x", table, impute=["a"]), {"Intercept": 0, "x": 1})


def test_a_surveys_weights_and_imputation_work_together(rng):
    x = rng.normal(size=4000)
    y = rng.normal(x)
    chance = expit(y - 2)
    table = pd.DataFrame({"y": y, "x": x, "w": 1 / chance})[rng.random(4000) < chance]
    table["x"] = table["x"].mask(rng.random(len(table)) < expit(table["y"] - 2))
    fit = imputed("y ~ x", table, survey=cr.Survey(weights="w"))
    assert_near(fit, {"Intercept": 0, "x": 1})
    assert imputed("y ~ x", table).summary().loc["Intercept", "lower"] > 0.4
    assert cr.means(fit).summary().loc[0, "mean"] == pytest.approx(
        np.average(table["y"], weights=table["w"]), abs=0.05
    )
    assert np.isfinite(cr.loo(fit).elpd)


def test_chains_that_have_not_converged_are_trouble(rng, monkeypatch):
    monkeypatch.setattr(imputing, "_MOST_WARM_SWEEPS", 1)
    x = rng.normal(size=2000)
    fit = imputed("y ~ x", {"y": rng.normal(x), "x": np.r_[x[:15], [np.nan] * 1985]})
    assert "the imputations have not converged" in fit.trouble


def test_an_executor_and_a_complete_table_change_nothing():
    pbc, formula = cr.datasets.load("pbc"), "log_bili ~ age + log_chol"
    with ThreadPoolExecutor(2) as executor:
        pd.testing.assert_frame_equal(
            imputed(formula, pbc, executor=executor).draws(), imputed(formula, pbc).draws()
        )
    plain = cr.fit("log_bili ~ age", pbc, seed=1)
    pd.testing.assert_frame_equal(imputed("log_bili ~ age", pbc).draws(), plain.draws())


def test_an_update_starts_from_the_gaps():
    fit = imputed("log_bili ~ log_chol", cr.datasets.load("pbc"))
    assert fit.update(impute=False).n == 284
    assert fit.update(". ~ . + hepato").imputations.masks.keys() == {"log_chol", "hepato"}
    assert fit.arguments["impute"] is True


@pytest.mark.parametrize(
    ("change", "options", "words"),
    [
        (lambda d: d.assign(x=np.nan), {}, "'x' is missing in every row"),
        (lambda d: d.assign(x=d["x"].mask(d["f"] == "b")), {}, "'x' is missing wherever f is 'b'"),
        (lambda d: d.assign(n=2), {"weights": "n"}, "Row 0 lacks 'x', and stands for 2"),
        (lambda d: d, {"impute": ["nope"]}, "no column 'nope'"),
        (lambda d: d.assign(a=np.nan), {"impute": ["a"]}, "auxiliary column 'a' is missing"),
        (lambda d: d, {"impute": 5}, "impute= takes True, or a list"),
    ],
)
def test_refusals_name_the_cause(change, options, words, rng):
    table = pd.DataFrame({"y": rng.normal(size=40), "x": rng.normal(size=40), "f": [*"ab"] * 20})
    table.loc[:4, "x"] = np.nan
    with pytest.raises(cr.CrediblyError, match=words):
        imputed("y ~ x + f", change(table), **options)
