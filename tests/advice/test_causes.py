"""Kinds of outcome, series, groups and cautions, each on data made to have just that."""

import re

import numpy as np
import pandas as pd
import pytest
from drawn import assert_legible
from scipy.special import expit

import credibly as cr
from calibration.findings import autoregressive


def fitted(formula, data, **options):
    return cr.fit(formula, data, seed=1, draws=500, **options)


def names(results):
    return [each.name for each in results]


def caution(name, *arguments, **options):
    cautions = cr.check(fitted(*arguments, **options)).cautions
    return next((each for each in cautions if each.name == name), None)


@pytest.mark.parametrize(
    ("record", "remedy"),
    [
        (lambda z: 1 * (z > 0), {"family": "bernoulli"}),
        (lambda z: 1 + (z > 0), {"formula": "I(y == 2) ~ .", "family": "bernoulli"}),
        (lambda z: np.clip(z.round(), -2, 2) + 2, {"family": "ordinal"}),
        (lambda z: np.floor(np.exp(z)), {"family": "negative_binomial"}),
        (lambda z: np.clip(0.5 + z / 4, 0, 1), {"family": "ordered_beta"}),
        (lambda z: np.minimum(z, 1.5), {"formula": "y | cens(y >= 1.5) ~ ."}),
        (lambda z: np.maximum(z, -1), {"formula": "y | cens(-(y <= -1)) ~ ."}),
        (lambda z: np.clip(z, -1, 1), {"formula": "y | cens((y >= 1) - (y <= -1)) ~ ."}),
    ],
)
def test_the_outcomes_values_name_the_family(rng, record, remedy):
    x = rng.normal(size=300)
    fit = fitted("y ~ x", {"x": x, "y": record(rng.normal(x))})
    first = cr.check(fit).findings[0]
    assert (first.name, first.remedy) == ("outcome_type", remedy)


def test_censoring_at_the_limits_restores_the_slope(rng):
    x = rng.normal(size=400)
    fit = fitted("y ~ x", {"x": x, "y": np.clip(rng.normal(x), -1, 1)})
    mended = fit.update(**cr.check(fit).findings[0].remedy)
    slope = mended.summary().loc["x"]
    assert abs(slope["mean"] - 1) < 3 * slope["sd"] < 1 - fit.summary().loc["x", "mean"]
    assert cr.check(mended).findings == []


def test_large_counts_and_rounded_measurements_may_be_normal(rng):
    for y in (rng.poisson(60, 300), rng.normal(0, 3, 300).round()):
        assert cr.check(fitted("y ~ 1", {"y": y})).findings == []


def test_a_logarithm_replaces_its_column(rng):
    x = rng.lognormal(size=300)
    fit = fitted("y ~ x", {"x": x, "y": rng.normal(np.log(x))})
    assert fit.update(**cr.check(fit).findings[0].remedy).formula == "y ~ log(x)"


def test_a_curve_is_never_made_cruder(rng):
    x = rng.uniform(0, 10, 600)
    fit = fitted("y ~ ns(x, 8)", {"x": x, "y": rng.normal(np.sin(3.5 * x), 0.3)})
    assert cr.check(fit).findings[0].remedy == {"formula": ". ~ . - ns(x, 8) + s(x)"}


@pytest.mark.parametrize("formula", ["y ~ 1", "y ~ 1 + ar(when)"])
def test_dates_have_weeks(rng, formula):
    when = pd.date_range("2020-01-01", periods=210)
    y = 2.0 * (when.day_of_week == 5) + autoregressive(rng, 0.5, 210)
    fit = fitted(formula, {"when": when, "y": y})
    first = cr.check(fit).findings[0]
    assert (first.name, "every week" in first.message) == ("seasonality", True)
    assert "seasonality" not in names(cr.check(fit.update(**first.remedy)).findings)


def test_a_wandering_series_seldom_passes_for_a_step_or_a_season(rng):
    tables = ({"day": np.arange(150), "y": autoregressive(rng, 0.9, 150)} for _ in range(20))
    found = [names(cr.check(fitted("y ~ 1", table)).findings) for table in tables]
    assert sum(each[0] == "autocorrelation" for each in found) >= 18


def test_ids_may_mix_numbers_and_text_and_have_gaps(rng):
    g = np.arange(300) % 30
    family = np.array([*map(str, range(29)), "136A"])[g]
    data = pd.DataFrame({"y": rng.normal(rng.normal(size=30)[g]), "family": family})
    assert cr.check(fitted("y ~ 1", data)).findings[0].remedy == {"formula": ". ~ . + (1 | family)"}
    first = cr.check(fitted("y ~ 1", data.assign(family=data["family"][40:]))).findings[0]
    assert "its 30 groups" in first.message
    assert "the 40 rows with no family" in first.advice


def test_a_quantity_in_whole_numbers_is_no_grouping(rng):
    v = rng.normal(40, 5, 600).round()
    checked = cr.check(fitted("y ~ 1", {"v": v, "y": rng.normal(np.sin(v / 3))}))
    assert checked.table.loc["clustering", "result"] == "skipped"


def test_the_cells_of_a_models_own_groups(rng):
    block, plot = np.arange(240) % 10, np.arange(240) // 80
    y = rng.normal(rng.normal(size=10)[block] + rng.normal(size=(10, 3))[block, plot])
    data = {"y": y, "block": block, "f": np.array(list("abc"))[plot]}
    first = cr.check(fitted("y ~ f + (1 | block)", data)).findings[0]
    assert first.remedy == {"formula": ". ~ . + (1 | block:f)"}


def test_influence_is_the_move_that_a_refit_shows(table):
    row = table["x"].idxmax()
    wild = table.assign(y=table["y"].mask(table.index == row, 15)).rename(index={row: "far"})
    message = caution("influence", "y ~ x", wild).message
    assert message.startswith("Without row 'far', the estimate for x")
    before, after = (fitted("y ~ x", d).summary().loc["x"] for d in (wild, wild.drop(index="far")))
    moved = abs(before["mean"] - after["mean"]) / after["sd"]
    assert float(re.findall(r"[\d.]+(?= sds)", message)[0]) == pytest.approx(moved, rel=0.15)


def test_a_wild_row_that_moves_no_slope_is_no_influence(table):
    row = (table["x"] - table["x"].mean()).abs().idxmin()
    assert not caution(
        "influence", "y ~ x", table.assign(y=table["y"].mask(table.index == row, 15))
    )


def test_separation(rng):
    x, z, g = rng.normal(size=90), rng.normal(size=90), np.resize(list("abc"), 90)
    y = rng.binomial(1, expit(x))

    def message(formula, y):
        data = {"x": x, "z": z, "g": g, "y": y}
        found = caution("separation", formula, data, family="bernoulli")
        return found and found.message

    assert message("y ~ x + g", y) is None
    assert message("y ~ x + g", y * (g != "b")).startswith("Where g is b, the event never")
    assert message("y ~ x + g", 1 * (x > 0)).startswith("A cut in x")


def test_a_code_for_missing_values(table):
    assert not caution("missing_code", "y ~ t", table.assign(t=np.arange(50, 100)))
    found = caution("missing_code", "y ~ t", table.assign(t=table["t"].mask(table.index < 3, -999)))
    assert found.message.startswith("t is -999 in 3 rows")
    assert_legible(cr.plot.finding(found))


def test_labels_that_start_again_in_each_group_are_nested_in_it(rng):
    cell = np.arange(120) // 4
    data = {
        "y": rng.normal(rng.normal(size=10)[cell // 3] + rng.normal(size=30)[cell], 0.5),
        "batch": np.array(list("ABCDEFGHIJ"))[cell // 3],
        "cask": np.array(list("abc"))[cell % 3],
    }
    first = cr.check(fitted("y ~ 1 + (1 | batch)", data)).findings[0]
    assert first.remedy == {"formula": ". ~ . + (1 | batch:cask)"}


@pytest.mark.parametrize("formula", ["y ~ x + f", "y ~ x * f", "y ~ s(x) + f"])
def test_levels_that_bend_apart_get_a_curve_each(rng, formula):
    x, f = rng.uniform(-2, 2, 200), np.resize(["a", "b"], 200)
    y = rng.normal(np.where(f == "a", 1, -1) * np.cos(1.5 * x), 0.3)
    fit = fitted(formula, {"x": x, "f": f, "y": y})
    first = cr.check(fit).findings[0]
    mended = fit.update(**first.remedy)
    assert (first.name, "s(x, by = f)" in mended.formula) == ("interaction", True)
    assert "interaction" not in names(cr.check(mended).findings)


def test_a_count_that_starts_at_zero_has_a_logarithm_too(rng):
    k = rng.geometric(0.1, 300) - 1
    fit = fitted("y ~ k", {"k": k, "y": rng.normal(np.log1p(k), 0.3)})
    assert fit.update(**cr.check(fit).findings[0].remedy).formula == "y ~ log1p(k)"


@pytest.mark.parametrize(
    ("name", "family", "remedy"),
    [
        ("autocorrelation", "skew_normal", {"formula": ". ~ . + s(day)"}),
        ("underdispersion", "poisson", {"family": "com_poisson"}),
        ("overdispersion", "negative_binomial", {"formula": ". ~ .; shape ~ x"}),
        ("heavy_tails", "lognormal", {"formula": "log(.) ~ .", "family": "student_t"}),
    ],
)
def test_a_family_without_the_usual_remedy_gets_another(rng, name, family, remedy):
    day, x = np.arange(500), rng.normal(size=500)
    y = {
        "autocorrelation": rng.normal(np.sin(day / 33)),
        "underdispersion": rng.binomial(4, 0.7, 500),
        "overdispersion": rng.poisson(20 * rng.lognormal(0, np.where(x > 1.3, 1.5, 0.1))),
        "heavy_tails": np.exp(0.2 * rng.standard_t(3, 500)),
    }[name]
    found = cr.check(fitted("y ~ x", {"day": day, "x": x, "y": y}, family=family)).findings
    assert {each.name: each.remedy for each in found}[name] == remedy


def test_a_lognormal_model_is_on_the_log_scale_already(rng):
    x = rng.normal(size=200)
    fit = fitted("y ~ x", {"x": x, "y": rng.lognormal(x)}, family="lognormal")
    assert cr.check(fit).table.loc["outcome_scale", "result"] == "skipped"


@pytest.mark.parametrize(("values", "is_logged"), [([1, 2, 3, 4], False), ([1, 2, 4, 8], True)])
def test_codes_are_never_logged(values, is_logged):
    x = np.resize(values, 200)
    y = x**2 * np.random.default_rng(1).lognormal(0, 0.2, 200)
    found = cr.suggest(cr.fit("y ~ x", {"x": x, "y": y}, seed=1))
    assert ("log(x)" in found.best.formula) == is_logged
