"""Quantile regression, against R's quantreg, closed forms and brute force."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats
from support import data_set, reference

import credibly as cr
from credibly.families import LINKS, ParameterValues
from credibly.families.quantile import Quantile


def fit(formula, table, q=0.75, **options):
    return cr.fit(formula, table, family=f"quantile({q})", seed=1, **options)


def skewed(rows=400, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 2, rows)
    return pd.DataFrame(
        {"x": x, "y": 1 + x + (0.5 + x) * rng.exponential(size=rows), "g": x // 0.1}
    )


@pytest.mark.parametrize("case", reference("surveys.json")["engel"], ids=lambda case: case["q"])
def test_engels_households_agree_with_rs_bootstrap(case):
    summary = fit("foodexp ~ income", data_set("engel.csv"), case["q"]).summary()
    for name, theirs in case["parameters"].items():
        assert summary.loc[name, "mean"] == pytest.approx(
            theirs["estimate"], abs=0.4 * theirs["se"]
        )
        assert summary.loc[name, "sd"] == pytest.approx(theirs["se"], rel=0.2)


def test_the_density_adds_up_to_one_and_its_shortcut_agrees():
    family, y = Quantile(0.8, 0.2), np.linspace(-60, 60, 24_001)
    at = ParameterValues(np.full((len(y), 1), 0.3), LINKS["identity"], {"sigma": np.array([0.7])})
    logs = family.log_density(y[:, None], at)[:, 0]
    assert integrate.trapezoid(np.exp(logs), y) == pytest.approx(1)
    assert family.total_log_density(y, at, np.ones(len(y))) == pytest.approx(logs.sum())


def test_the_compiled_sampler_agrees():
    plain, compiled = (fit("y ~ x", skewed(), engine=each).summary() for each in ("auto", "nuts"))
    assert (abs(plain["mean"] - compiled["mean"]) < 0.1 * plain["sd"]).all()


def test_a_smooth_of_an_outer_quantile_needs_no_nuts_and_agrees_with_it():
    rng = np.random.default_rng(0)
    x = rng.exponential(size=300)
    table = {"x": x, "y": (5 + 25 * np.exp(-2 * x)) * rng.lognormal(0, 0.3, 300)}
    fits = [
        cr.fit("y ~ s(x)", table, family="quantile(0.9)", engine=engine, draws=500, seed=1)
        for engine in ("auto", "nuts")
    ]
    ours, theirs = (each.expected({"x": [0.2, 1, 2]}).values for each in fits)
    assert fits[0].engine == "hmc"
    assert (abs(ours.mean(axis=0) - theirs.mean(axis=0)) < 0.25 * theirs.std(axis=0)).all()


def test_the_error_is_that_of_a_sample_quantile():
    y = stats.norm.ppf((np.arange(4000) + 0.5) / 4000)
    found, point = fit("y ~ 1", {"y": y}, 0.9).summary().iloc[0], stats.norm.ppf(0.9)
    se = np.sqrt(0.9 * 0.1 / 4000) / stats.norm.pdf(point)
    assert found["mean"] == pytest.approx(point, abs=0.1 * se)
    assert found["sd"] == pytest.approx(se, rel=0.05)


def test_the_error_in_a_long_tail_is_not_that_of_the_denser_rows_below_it():
    y = stats.expon.ppf((np.arange(150) + 0.5) / 150)
    found = fit("y ~ 1", {"y": y}, 0.9).summary().iloc[0]
    assert 1 < found["sd"] / (np.sqrt(0.9 * 0.1 / 150) / 0.1) < 1.15


def test_a_design_and_its_methods_quote_the_same_degrees_of_freedom():
    found = fit("y ~ x", skewed(100).assign(w=1.0), 0.9, survey=cr.Survey(weights="w"))
    texts = (" ".join(str(each).split()) for each in (found, cr.describe(found).methods))
    printed, written = (set(re.findall(r"(\d+) degrees of freedom", text)) for text in texts)
    assert len(printed) == 1
    assert printed == written != {"99"}


def test_a_wild_value_moves_nothing():
    table = skewed()
    wild = table.assign(y=table["y"].where(table["y"] < table["y"].max(), 1e7))
    plain, found = (fit("y ~ x", each).summary()[:2] for each in (table, wild))
    assert (abs(found["mean"] - plain["mean"]) < 0.3 * plain["sd"]).all()
    assert found["sd"].tolist() == pytest.approx(plain["sd"].tolist(), rel=0.25)


def test_counts_with_the_same_median_show_no_effect():
    rng = np.random.default_rng(0)
    g = rng.integers(0, 2, 5000)
    found = fit("y ~ g", {"y": rng.poisson(3 + 0.25 * g), "g": g}, 0.5).summary()
    assert found.loc["Intercept", "lower"] < 3 < found.loc["Intercept", "upper"] < 3.2
    assert found.loc["g", "lower"] < 0 < found.loc["g", "upper"]


def test_the_words_and_the_original_units_are_of_the_quantile():
    found = fit("log(y) ~ x", skewed())
    assert found.expected(original=True).values == pytest.approx(np.exp(found.expected().values))
    assert cr.means(found, original=True).quantity == "0.75 quantile of y"
    said = " ".join(str(cr.describe(found)).split())
    assert "The 0.75 quantile of y rose" in said
    assert "mean of y" not in said


def test_scores_are_the_check_loss_and_only_like_quantiles_are_ranked():
    table, test = skewed(), skewed(seed=1)
    line, level = fit("y ~ x", table), fit("y ~ 1", table)
    errors = test["y"] - line.expected(test).values.mean(axis=0)
    loss = np.mean(np.maximum(0.75 * errors, -0.25 * errors))
    assert cr.score(line, test).loc["check_loss", "estimate"] == pytest.approx(loss)
    # For exponential noise, each coefficient flatters the fit by q / -((1 - q) log(1 - q)).
    assert cr.loo(line).p_loo == pytest.approx(2 * 0.75 / (0.25 * np.log(4)), rel=0.25)
    assert cr.compare({"level": level, "line": line}).index[0] == "line"
    for other in (fit("y ~ x", table, 0.5), cr.fit("y ~ x", table)):
        with pytest.raises(cr.ModelError, match="predict different things"):
            cr.compare({"line": line, "other": other})


def test_checks_leave_the_noise_alone_and_a_smooth_mends_a_curve():
    table = skewed().drop(columns="g")
    assert not cr.check(fit("y ~ x", table)).findings
    bent = table.assign(y=table["y"] + 4 * np.sin(3 * table["x"]))
    assert cr.check(fit("y ~ x", bent)).findings[0].name == "nonlinearity"
    grid = np.linspace(0.2, 1.8, 9)
    curve = fit("y ~ s(x)", bent, draws=500).expected({"x": grid}).summary()
    truth = 1 + grid + (0.5 + grid) * np.log(4) + 4 * np.sin(3 * grid)
    assert (abs(curve["mean"] - truth) < 3 * curve["sd"]).all()


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: fit("y ~ x + (1 | g)", skewed()), r"Survey\(clusters=\)"),
        (lambda: fit("y | cens(x > 1) ~ x", skewed()), "cannot be censored"),
        (lambda: fit("y ~ x", skewed(), 75), "between 0 and 1"),
        (lambda: fit("y ~ x", skewed(), 0.999), "at least 3,000 observations"),
        (lambda: fit("y ~ x", skewed()).predict().summary(), "cannot give new observations"),
        (lambda: cr.r2(fit("y ~ x", skewed())), "check loss"),
    ],
)
def test_what_a_quantile_cannot_do_is_refused(call, words):
    with pytest.raises(cr.CrediblyError, match=words):
        call()


def test_the_prior_of_the_working_sigma_gets_no_caution():
    # Sizes that span many orders, as those of animals do, leave very few degrees of freedom.
    x = np.r_[np.geomspace(0.02, 6000, 25), 9000, 12000, 90000]
    table = pd.DataFrame({"x": x, "y": np.where(x < 7000, 12 * x**0.7, 100)})
    assert "'sigma'" not in str(cr.check(fit("y ~ x", table, 0.5)))


def test_a_fit_through_a_row_of_high_leverage_is_not_called_certain():
    x = np.r_[np.geomspace(0.02, 6000, 25), 9000, 12000, 90000]
    y = np.where(x < 7000, 12 * x**0.7, 100)
    # A median line passes through two rows, so each resample's is found by trying every pair.
    first, second = np.triu_indices(len(x), 1)
    slopes = (y[first] - y[second]) / (x[first] - x[second])
    losses = abs(y - y[first, None] - slopes[:, None] * (x - x[first, None]))
    counts = np.random.default_rng(0).multinomial(28, np.full(28, 1 / 28), 2000)
    bootstrap = slopes[(counts @ losses.T).argmin(axis=1)].std()
    assert 0.7 < fit("y ~ x", {"x": x, "y": y}, 0.5).summary().loc["x", "sd"] / bootstrap < 2.5


def test_a_rare_level_has_the_error_of_its_own_noise():
    y = np.r_[-80, 0, 80, stats.norm.ppf((np.arange(200) + 0.5) / 200)]
    found = fit("y ~ rare", {"y": y, "rare": 1.0 * (np.arange(203) < 3)}, 0.5).summary()
    # Three rows all lie on one side of their median a quarter of the time.
    assert found.loc["rare", "lower"] < -80 < 80 < found.loc["rare", "upper"]
    assert found.loc["Intercept", "sd"] < 0.2
