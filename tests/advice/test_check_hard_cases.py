"""Faults that hide from the rows' residuals, and tables that mislead the checks."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import credibly as cr
from credibly.advice.checks.algebra import as_z


def found(formula, data, **options):
    return cr.check(cr.fit(formula, data, seed=1, draws=500, **options)).findings


def names(*arguments, **options):
    return [finding.name for finding in found(*arguments, **options)]


def test_a_curve_in_a_predictor_of_groups(rng):
    g, w = np.arange(400) % 40, rng.normal(size=40)
    y = rng.normal((w**2 + rng.normal(0, 0.3, 40))[g])
    first = found("y ~ w + (1 | g)", {"y": y, "w": w[g], "g": g})[0]
    assert first.name == "nonlinearity"
    assert "w" in first.remedy["formula"]


def test_groups_that_cluster_in_regions(rng):
    g = np.arange(480) % 60
    y = rng.normal((rng.normal(0, 2, 10)[np.arange(60) % 10] + rng.normal(0, 0.3, 60))[g])
    first = found("y ~ 1 + (1 | g)", {"y": y, "g": g, "region": [f"r{k % 10}" for k in g]})[0]
    assert (first.name, first.remedy) == ("clustering", {"formula": ". ~ . + (1 | region)"})


def test_a_missing_intercept(rng):
    x = rng.uniform(0, 3, 200)
    fit = cr.fit("y ~ 0 + x", {"x": x, "y": rng.normal(4 + x)}, seed=1)
    first = cr.check(fit).findings[0]
    assert "no intercept" in first.message
    assert "Intercept" in fit.update(**first.remedy).priors


def test_an_offset_of_the_wrong_power(rng):
    t = rng.uniform(1, 30, 300)
    data = {"t": t, "y": rng.poisson(3 * np.sqrt(t))}
    first = found("y ~ offset(log(t))", data, family="poisson")[0]
    assert (first.name, first.remedy) == ("nonlinearity", {"formula": ". ~ . + log(t)"})


def test_noise_that_is_largest_at_both_ends(rng):
    x = rng.uniform(-2, 2, 400)
    first = found("y ~ x", {"x": x, "y": rng.normal(x, 0.4 + x**2 / 2)})[0]
    assert first.remedy == {"formula": ". ~ .; sigma ~ poly(x, 2)"}


def test_grades_and_copies_of_the_outcome_are_no_clusters(rng):
    x = rng.normal(size=300)
    y = rng.normal(50 + 5 * x, 8).round()
    grades = pd.cut(y, 6, labels=list("FEDCBA")).astype(str)
    assert "clustering" not in names("y ~ x", {"x": x, "y": y, "copy": y, "grade": grades})


def test_a_league_table_is_no_series(rng):
    n = rng.integers(20, 200, 150)
    data = pd.DataFrame({"n": n, "y": rng.binomial(n, 0.3)})
    ranked = data.loc[(data["y"] / n).sort_values().index]
    table = cr.check(cr.fit("y | trials(n) ~ 1", ranked, family="binomial", seed=1)).table
    assert "sorted by the outcome" in table.loc["row_order", "detail"]


def test_the_outcome_is_no_order(table):
    with pytest.raises(cr.DataError, match="is the outcome"):
        cr.check(cr.fit("y ~ x", table, seed=1), order="y")


def test_slight_clustering_that_spoils_an_interval(rng):
    site = np.arange(40_000) % 40
    y = rng.normal(rng.normal(0, 0.07, 40)[site])
    data = pd.DataFrame({"y": y, "site": site, "treated": site % 2, "x": rng.normal(size=len(y))})
    assert names("y ~ treated", data) == ["clustering"]
    assert names("y ~ x", data.drop(columns="treated")) == []


def test_a_sample_of_rows_finds_a_curve_and_weighs_it_on_all(rng):
    x = rng.normal(size=120_000)
    checked = cr.check(cr.fit("y ~ x", {"x": x, "y": rng.normal(0.2 * x**2)}, seed=1))
    assert "in a sample of 50,000 rows" in checked.table.loc["nonlinearity", "detail"]
    assert checked.findings[0].name == "nonlinearity"
    assert checked.findings[0].gain == pytest.approx(len(x) / 2 * np.log(1 + 2 * 0.2**2), rel=0.1)


@pytest.mark.parametrize(("df", "rest"), [(1, 30), (4, 190), (8, 5000)])
def test_f_ratios_are_within_5_percent_of_their_normal_scores(df, rest):
    z = np.array([1.0, 3, 5, 7])
    assert as_z(stats.f.isf(stats.norm.sf(z), df, rest), df, rest) == pytest.approx(z, rel=0.05)
