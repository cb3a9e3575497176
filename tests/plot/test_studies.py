"""The forest plot and the funnel plot, against metafor and closed forms."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from drawn import artists, assert_legible, band_at, one, words
from numpy.testing import assert_allclose
from random_walk import Walk

import credibly as cr
from credibly.formula import groups
from credibly.views.study_weights import study_weights

BCG = cr.datasets.load("bcg")
Y, SE = BCG["yi"].to_numpy(), BCG["sei"].to_numpy()
# From metafor 4.8: weights(rma(yi, vi, tau2 = 0.25)), and resid() of that with mods = ~ ablat.
WEIGHTS = [4.693, 6.077, 4.06, 10.005, 8.969, 10.516, 5.711, 10.637, 8.816, 8.363, 10.295, 3.452]
RESIDUALS = [0.148, -0.24, -0.367, -0.181, -0.048, 0.251, -1.284, 0.181, 0.092, -0.39, -0.03]


def column(ax, gid):
    return [text.get_text() for text in artists(ax, gid)]


@pytest.fixture(scope="module")
def known_tau():
    priors = {"sd(trial:Intercept)": "normal(0.5, 0.001)", "Intercept": "normal(0, 100)"}
    return cr.fit("yi | se(sei) ~ 1 + (1 | trial)", BCG, priors=priors, seed=1)


def test_the_columns_have_each_study_and_its_weight(known_tau):
    ax = cr.plot.forest(known_tau, scale="ratio", labels={"yi": "Log risk ratio"})
    assert_legible(ax)
    assert_allclose([float(w[:-1]) for w in column(ax, "weight")[1:13]], WEIGHTS, atol=0.06)
    assert column(ax, "estimate")[1] == "0.41 (0.13 to 1.26)"
    assert column(ax, "name")[-3:] == ["13", "Pooled", "Prediction interval"]
    assert (ax.get_xscale(), ax.get_xlabel()) == ("log", "Risk ratio, on a log scale")


def test_weights_of_several_levels_are_those_of_generalised_least_squares():
    table = BCG.assign(centre=list("aaaaaaabbbccd"))
    fit = cr.fit("yi | se(sei) ~ 1 + (1 | centre/trial)", table, seed=1, draws=250)
    same, expected = np.equal.outer(*[table["centre"].to_numpy()] * 2), []
    for between, within in fit.draws().filter(like="sd(").to_numpy():
        sums = np.linalg.inv(between**2 * same + np.diag(within**2 + SE**2)).sum(axis=1)
        expected.append(sums / sums.sum())
    assert_allclose(study_weights(fit), np.mean(expected, axis=0))


def test_weights_follow_a_structure_that_links_the_levels(monkeypatch):
    monkeypatch.setattr(groups, "Independent", lambda levels: Walk(1, levels))
    table = BCG.assign(centre=[0] * 7 + [1, 1, 1, 2, 2, 3])
    fit = cr.fit("yi | se(sei) ~ 1 + (1 | centre)", table, seed=1, draws=50)
    steps, z = np.diff(np.eye(4), axis=0), np.eye(4)[table["centre"]]
    shared = z @ np.linalg.pinv(steps.T @ steps) @ z.T
    sds = fit.draws()["sd(centre:Intercept)"]
    sums = [np.linalg.inv(sd**2 * shared + np.diag(SE**2)).sum(axis=1) for sd in sds]
    assert_allclose(study_weights(fit), np.mean([each / each.sum() for each in sums], axis=0))


def test_under_long_tails_the_weights_still_give_the_pooled_effect():
    table = pd.DataFrame({"y": [0.1, -0.1, 0.2, 0, -0.2, 0.05, 5], "s": 0.2})
    fit = cr.fit("y | se(s) ~ 1", table, family="student_t", seed=1)
    pooled = fit.summary().loc["Intercept"]
    assert study_weights(fit) @ table["y"] == pytest.approx(pooled["mean"], abs=0.1 * pooled["sd"])


def test_a_logarithm_in_the_formula_gives_ratios_in_any_base():
    table = BCG.assign(rr=np.exp(Y), who=[f"A very long $name$ {'x' * 40}"] * 13, year=range(13))
    fit = cr.fit("log10(rr) | se(sei / log(10)) ~ 1", table, seed=1)
    ax = cr.plot.forest(fit, studies=["who", "year"], ax=plt.subplots()[1])
    assert_legible(ax)
    assert_allclose(one(ax, "study").get_offsets()[:, 0], table["rr"])
    assert column(ax, "estimate")[1].startswith("0.411 (0.134 to")
    assert column(ax, "name")[13].endswith(", 12")
    assert cr.plot.forest(fit, scale="difference").get_xscale() == "linear"


def test_the_funnel_is_around_the_pooled_effect(known_tau):
    ax = cr.plot.funnel(known_tau)
    assert_legible(ax)
    assert_allclose(one(ax, "points").get_offsets(), np.c_[Y, SE])
    centre = np.average(Y, weights=1 / (SE**2 + 0.25))
    limits, se = artists(ax, "with tau")[1].get_data()
    assert_allclose(limits, centre + 1.96 * np.hypot(se, 0.5), atol=0.02)
    edge, se = one(ax, "funnel").get_paths()[0].vertices.T
    assert_allclose(abs(edge - centre), 1.96 * se, atol=0.02)
    assert ax.yaxis_inverted()


def test_the_funnel_of_a_meta_regression_has_residuals(known_tau):
    ax = cr.plot.funnel(known_tau.update(". ~ . + ablat", priors={"ablat": "normal(0, 10)"}))
    assert_allclose(one(ax, "points").get_offsets()[:11, 0], RESIDUALS, atol=0.025)
    assert "residuals" in words(ax)


def test_what_does_not_apply_is_refused(known_tau, trend):
    with pytest.raises(cr.ModelError, match="of a meta-analysis"):
        cr.plot.funnel(trend)
    with pytest.raises(cr.CrediblyError, match="scale"):
        cr.plot.forest(known_tau, scale="odds_ratio")
    with pytest.raises(cr.DataError, match="author"):
        cr.plot.forest(known_tau, studies="author")


def test_a_meta_regression_is_drawn_as_ratios_for_a_new_study(known_tau):
    fit = known_tau.update(". ~ . + ablat", draws=200)
    ax, draws = cr.plot.regression(fit, scale="ratio"), fit.draws()
    expected = np.exp(draws["Intercept"] + 55 * draws["ablat"]).quantile([0.025, 0.975])
    assert_allclose(band_at(one(ax, "band"), 55), expected)
    assert_allclose(one(ax, "points").get_offsets()[:, 1], np.exp(Y))
