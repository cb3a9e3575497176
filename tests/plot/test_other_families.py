import numpy as np
import pytest
from drawn import artists, assert_legible, one, slope, words
from numpy.testing import assert_allclose
from scipy import stats

import credibly as cr


@pytest.fixture(scope="module")
def fits():
    def fit(data, formula, family):
        return cr.fit(formula, cr.datasets.load(data)[:600], family=family, draws=250, seed=1)

    return {
        "wells": fit("wells", "switch ~ arsenic + dist", "bernoulli"),
        "roaches": fit("roaches", "y ~ roach1 + offset(log(exposure2))", "poisson"),
        "cbpp": fit("cbpp", "incidence | trials(size) ~ period + (1 | herd)", "binomial"),
        "sleep": fit("sleepstudy", "Reaction ~ Days + (Days | Subject)", "student_t"),
        "trend": fit("trend", "y ~ x + ar(x)", "gaussian"),
    }


def test_counts_get_a_rootogram(fits):
    fit = fits["roaches"]
    ax = cr.plot.replicates(fit)
    heights = [bar.get_height() for bar in artists(ax, "observed")]
    assert (heights[0], sum(heights)) == (94, 262)
    expected = stats.poisson.cdf([[[8]], [[13]]], fit.expected().values).mean(axis=1).sum(axis=1)
    position = [label.get_text() for label in ax.get_xticklabels()].index("9-13")
    assert one(ax, "expected").get_offsets()[position, 1] == pytest.approx(
        np.diff(expected)[0], abs=1.5
    )


def test_events_get_a_calibration_curve(fits):
    fit = fits["wells"]
    predicted, observed = one(cr.plot.calibration(fit, bins=2), "points").get_offsets().T
    probability = fit.expected().summary()["mean"]
    halves = probability > probability.median()
    assert_allclose(observed, fit.observed.groupby(halves).mean())
    assert_allclose(predicted, probability.groupby(halves).mean(), atol=0.003)
    assert "Calibration" in words(cr.plot.observed(fit))


def test_binned_residuals(fits):
    fit = fits["wells"]
    ax = cr.plot.residuals(fit, "assoc")
    residuals = fit.residuals().summary()["mean"].groupby(fit.data["assoc"])
    assert_allclose(one(ax, "points").get_offsets()[:, 1], residuals.mean(), atol=0.003)
    assert_allclose(
        np.array(one(ax, "range").get_segments())[:, 1, 1], 1.96 * residuals.sem(), rtol=0.05
    )


def test_regression_for_the_population_or_one_group(fits):
    fit = fits["sleep"]
    days, own = (
        fit.summary().loc["Days", "mean"],
        fit.group_effects().loc[("Subject", "308", "Days"), "mean"],
    )
    assert slope(one(cr.plot.regression(fit), "mean")) == pytest.approx(days)
    shift = fit.group_effects().xs("Days", level="effect")["mean"].mean()
    assert slope(one(cr.plot.regression(fit, groups=True), "mean")) == pytest.approx(days + shift)
    assert slope(one(cr.plot.regression(fit, at={"Subject": 308}), "mean")) == pytest.approx(
        days + own
    )


def test_successes_are_drawn_as_shares(fits):
    fit = fits["cbpp"]
    ax = cr.plot.regression(fit)
    assert_allclose(one(ax, "points").get_offsets()[:, 1], fit.data["incidence"] / fit.data["size"])
    expected = (
        fit.expected(fit.data.assign(period=1), "new").values.sum(axis=1) / fit.data["size"].sum()
    )
    assert one(ax, "mean").get_segments()[0][0, 1] == pytest.approx(expected.mean())


def test_group_effects(fits):
    figure, table = (
        cr.plot.group_effects(fits["sleep"]),
        fits["sleep"].group_effects().loc["Subject"],
    )
    levels = [label.get_text() for label in figure.axes[0].get_yticklabels()]
    assert_allclose(
        artists(figure, "mean")[1].get_offsets()[:, 0],
        table.xs("Days", level="effect")["mean"][levels],
    )
    with pytest.raises(cr.ModelError, match="It has 'Subject'"):
        cr.plot.group_effects(fits["sleep"], "herd")
    with pytest.raises(cr.ModelError, match="no group term"):
        cr.plot.group_effects(fits["trend"])


@pytest.mark.parametrize("name", ["wells", "roaches", "cbpp", "sleep", "trend"])
def test_every_plot_and_the_report_work(fits, name, tmp_path):
    for plot in (
        "regression",
        "observed",
        "residuals",
        "replicates",
        "pit",
        "qq",
        "crps",
        "coverage",
    ):
        assert_legible(getattr(cr.plot, plot)(fits[name]))
    assert "Not drawn" not in cr.report(fits[name], tmp_path / "r.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", ["wells", "roaches", "sleep", "trend"])
def test_prior_predictive_plots(fits, name):
    prior = fits[name].update(prior_only=True)
    assert "from the priors alone" in words(cr.plot.regression(prior, lines=10))
    assert_legible(cr.plot.replicates(prior))
    assert_legible(cr.plot.replicates(prior, stat="median"))
