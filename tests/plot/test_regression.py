import numpy as np
import pandas as pd
import pytest
from drawn import artists, band_at, one, slope, words
from numpy.testing import assert_allclose

import credibly as cr


def test_data_and_fitted_line(kidiq):
    ax = cr.plot.regression(kidiq["iq"], "mom_iq")
    assert slope(one(ax, "mean")) == pytest.approx(0.61, abs=0.005)
    assert_allclose(one(ax, "points").get_offsets(), kidiq["iq"].data[["mom_iq", "kid_score"]])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("mom_iq", "kid_score")
    assert "95% interval for the mean" in words(ax)


def test_a_line_per_group(kidiq):
    both, cross = (cr.plot.regression(kidiq[n], "mom_iq", by="mom_hs") for n in ("both", "cross"))
    assert np.ptp([slope(line) for line in artists(both, "mean")]) < 1e-10
    assert [slope(line) for line in artists(cross, "mean")] == pytest.approx([0.96, 0.49], abs=0.02)
    assert [len(points.get_offsets()) for points in artists(both, "points")] == [93, 341]


def test_posterior_lines_for_one_group(kidiq):
    fit = kidiq["cross"]
    ax = cr.plot.regression(fit, "mom_iq", at={"mom_hs": 1}, lines=20)
    slopes = fit.draws()["mom_iq"] + fit.draws()["mom_hs:mom_iq"]
    assert len(one(ax, "points").get_offsets()) == 341
    assert slope(one(ax, "mean")) == pytest.approx(slopes.mean())
    drawn = [np.polyfit(*path.T, 1)[0] for path in one(ax, "draws").get_segments()]
    assert len(drawn) == 20
    assert all(np.isclose(value, slopes, rtol=1e-9).any() for value in drawn)


def test_others_are_held_at_their_averages_in_products_too(kidiq):
    ax, means = cr.plot.regression(kidiq["cross"], "mom_iq"), kidiq["cross"].summary()["mean"]
    assert slope(one(ax, "mean")) == pytest.approx(
        means["mom_iq"] + means["mom_hs:mom_iq"] * 341 / 434
    )
    assert "mom_hs at 0.786" in words(ax)


@pytest.mark.parametrize(("of", "method"), [("expected", "expected"), ("predictive", "predict")])
def test_nested_bands(trend, of, method):
    ax = cr.plot.regression(trend, of=of, width=(0.5, 0.95))
    expected = getattr(trend, method)({"x": [100]}).summary((0.5, 0.95))[["lower", "upper"]]
    assert_allclose([band_at(band, 100) for band in artists(ax, "band")], expected)
    assert ("a new observation" in words(ax)) == (of == "predictive")


def test_least_squares_line_band_and_residuals():
    fit = cr.ols("y ~ x", cr.datasets.load("trend"))
    ax = cr.plot.regression(fit)
    assert slope(one(ax, "mean")) == pytest.approx(0.068409, abs=1e-6)
    assert band_at(one(ax, "band"), 1) == pytest.approx((-1.5686, -0.3552), abs=1e-4)
    assert_allclose(
        one(cr.plot.residuals(fit), "points").get_offsets(), fit.augment()[[".fitted", ".resid"]]
    )


def test_categorical_x(table):
    fit = cr.fit("y ~ g + x", table, seed=1)
    ax = cr.plot.regression(fit, "g")
    expected = fit.expected({"g": list("abc"), "x": [table["x"].mean()] * 3}).summary()
    assert [label.get_text() for label in ax.get_xticklabels()] == ["a", "b", "c"]
    assert_allclose([segment[0, 1] for segment in one(ax, "mean").get_segments()], expected["mean"])
    assert_allclose([bar.get_y() for bar in artists(ax, "band")], expected["lower"])
    assert "50 fitted rows, each with its own g" in words(cr.plot.regression(fit, "x"))


@pytest.mark.parametrize("fit", [cr.fit, cr.ols])
def test_a_factor_is_averaged_over_so_the_lines_meet_the_points(fit):
    oats = cr.datasets.load("oats")
    ax = cr.plot.regression(fit("Y ~ V + N + B", oats), "N")
    heights = [segment[0, 1] for segment in one(ax, "mean").get_segments()]
    # Monte Carlo error is about 0.05, and holding B at its first level would add 31.
    assert_allclose(heights, oats.groupby("N", observed=True)["Y"].mean(), atol=0.5)


@pytest.mark.parametrize(
    ("data", "formula", "family", "x"),
    [
        ("wells", "switch ~ dist * arsenic + educ", "bernoulli", "dist"),
        ("roaches", "y ~ roach1 + log(exposure2) + senior", "poisson", "exposure2"),
    ],
)
def test_a_sample_of_the_rows_gives_the_curve_of_them_all(data, formula, family, x):
    fit = cr.fit(formula, cr.datasets.load(data), family=family, seed=1, draws=250)
    # Colours share the plot's work, so each curve has its fewest rows.
    ax = cr.plot.regression(fit, x, by="educ" if data == "wells" else "senior")
    at = (
        {"educ": fit.data["educ"].pipe(lambda e: e[e <= e.quantile(1 / 3)].median())}
        if data == "wells"
        else {"senior": 0}
    )
    grid, heights = (values[::26] for values in artists(ax, "mean")[0].get_data())
    draws = [fit.expected(fit.data.assign(**{x: v}, **at)).values.mean(axis=1) for v in grid]
    edges = [band_at(artists(ax, "band")[0], v) for v in grid]
    sds = np.std(draws, axis=1)
    assert (abs(heights - np.mean(draws, axis=1)) < 0.05 * sds).all()
    assert (abs(edges - np.quantile(draws, [0.025, 0.975], axis=1).T) < 0.25 * sds[:, None]).all()


@pytest.mark.parametrize("fit", [lambda *given: cr.fit(*given, seed=1), cr.ols])
def test_a_predictive_band_allows_for_the_other_predictors(fit):
    rng = np.random.default_rng(1)
    x, z = rng.normal(size=(2, 3000))
    ax = cr.plot.regression(
        fit("y ~ x + z", {"y": rng.normal(3 * z), "x": x, "z": z}), of="predictive"
    )
    lower, upper = band_at(one(ax, "band"), one(ax, "mean").get_xdata()[40])
    assert upper - lower == pytest.approx(2 * 1.96 * np.sqrt(10), rel=0.05)


def test_numeric_by_makes_thirds(table):
    fit = cr.fit("y ~ x * t", table, seed=1)
    ax, means = cr.plot.regression(fit, "x", by="t"), fit.summary()["mean"]
    middles = table["t"].groupby(pd.qcut(table["t"], 3), observed=True).median()
    assert_allclose(
        [slope(line) for line in artists(ax, "mean")], means["x"] + means["x:t"] * middles
    )


def test_transformed_predictor_and_outcome(table):
    fit = cr.fit("log(t) ~ exp(x)", table, seed=1)
    ax, means = cr.plot.regression(fit), fit.summary()["mean"]
    x, y = one(ax, "mean").get_data()
    assert_allclose(y, means["Intercept"] + means["exp(x)"] * np.exp(x))
    assert_allclose(one(ax, "points").get_offsets()[:, 1], np.log(table["t"]))
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("x", "log(t)")


def test_dates_booleans_and_numeric_factors_can_be_held_or_set(table):
    table = table.assign(
        day=pd.date_range("2024-01-01", periods=50), flag=table["z"] > 0, k=table.index % 2 * 5
    )
    fit = cr.fit("y ~ x + day + flag + factor(k)", table, seed=1)
    assert "day at 2024-01-25" in words(cr.plot.regression(fit, "x"))
    ax = cr.plot.regression(fit, "x", at={"day": "2024-02-01", "flag": True, "k": 5})
    assert len(one(ax, "points").get_offsets()) == (table["flag"] & (table["k"] == 5)).sum()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"x": "X"}, "It has 'x' and 'g'"),
        ({"by": "z"}, "no predictor 'z'"),
        ({"at": {"g": "d"}}, "It is 'a', 'b' and 'c'"),
        ({"x": "g", "at": {"x": "high"}}, "values such as"),
        ({"x": "x", "by": "x"}, "different columns"),
        ({"of": "mean"}, "'expected' and 'predictive'"),
    ],
)
def test_errors_list_what_is_there(table, arguments, message):
    with pytest.raises(cr.CrediblyError, match=message):
        cr.plot.regression(cr.fit("y ~ x + g", table), **arguments)
