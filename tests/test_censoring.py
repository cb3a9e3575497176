"""Censored outcomes and survival times, from the formula to the report."""

import numpy as np
import pandas as pd
import pytest
from drawn import artists
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

import credibly as cr
from credibly.stats.survival import Limits, kaplan_meier, turnbull

LUNG = cr.datasets.load("lung").dropna()
rng = np.random.default_rng(1)
X = rng.normal(size=200)
LATENT = rng.normal(X / 2)
TOBIT = pd.DataFrame({"x": X, "y": np.maximum(LATENT, 0), "c": -1 * (LATENT <= 0)})
SMALL = pd.DataFrame(
    {"y": [3.0, 1, 4, 2, 5], "c": [0, 1, -1, 2, 0], "u": [np.nan, np.inf, np.nan, 6, np.nan]},
    list("abcde"),
)


@pytest.fixture(scope="module")
def weibull():
    return cr.fit("Surv(time, died) ~ sex + age", LUNG, family="weibull", draws=250, seed=1)


@pytest.fixture(scope="module")
def cox(weibull):
    return weibull.update(family="cox")


@pytest.fixture(scope="module")
def tobit():
    return cr.fit("y | cens(c) ~ x", TOBIT, draws=250, seed=1)


def from_prior(formula, data=SMALL, **options):
    return cr.fit(formula, data, prior_only=True, draws=5, seed=1, **options)


@pytest.mark.parametrize(
    ("formula", "family", "frozen"),
    [
        ("y | cens(c, u) ~ 1", "gaussian", lambda d: stats.norm(d["Intercept"], d["sigma"])),
        ("y | cens(c, u) ~ 1", "poisson", lambda d: stats.poisson(np.exp(d["Intercept"]))),
    ],
)
def test_each_code_means_what_it_does_in_brms(formula, family, frozen):
    fit = from_prior(formula, family=family, priors={"Intercept": "normal(1, 0.2)"})
    each = frozen(fit.draws())
    density = each.pmf if family == "poisson" else each.pdf
    expected = [density(3), each.sf(1), each.cdf(4), each.sf(2) - each.sf(6), density(5)]
    assert_allclose(np.exp(fit.log_lik().values.T), expected)
    assert "2 observed, 1 right-censored, 1 left-censored, 1 interval-censored" in str(fit)
    words = SMALL.assign(c=["none", "right", "left", "interval", "none"])
    assert_allclose(fit.update(data=words).log_lik().values, fit.log_lik().values)


@pytest.mark.parametrize("left", ["log(y) | cens(c, u)", "log(y) | cens(c, log(u))", "log(.)"])
def test_an_upper_end_gets_the_transform_once(left):
    logs = from_prior("y | cens(c, u) ~ 1").update(f"{left} ~ 1")
    assert_allclose(logs.model.rows.response.bounds[3], np.log([2, 6]))


def test_a_decreasing_transform_swaps_sides_but_a_survival_time_does_not():
    fit = from_prior("I(-y) | cens(c, u) ~ 1")
    assert fit.model.rows.response.bounds[1:4].tolist() == [[-np.inf, -1], [-4, np.inf], [-6, -2]]
    assert "other side" in " ".join(str(fit).split())
    since = from_prior("Surv(10 - y, c == 0) ~ 1")
    assert since.model.rows.response.bounds[1].tolist() == [9, np.inf]


PAIRS = pd.DataFrame({"a": [5.0, 7, 6, 9], "b": [1.0, 1, 3, 4], "c": [-1, -1, 0, 0]})
PAIRS["v"], PAIRS["hi"] = [2.0, 1, 1.5, 4], 12.0


@pytest.mark.parametrize(
    ("left", "first_row"),
    [
        ("I(a - b) | cens(c)", [4, np.inf]),  # b sits at its limit.
        ("I(b - a) | cens(c)", [-np.inf, -4]),
        ("log(a / b) | cens(c)", [np.log(5), np.inf]),
        ("I(a - v) | cens(-(v <= 2))", [3, np.inf]),
        ("I(a + v) | cens(c)", [-np.inf, 7]),
        ("I(20 - a - v) | cens(c)", [13, np.inf]),
        ("I(a - v) | cens(a - v <= 3)", [3, np.inf]),
        ("I(9 - a) | cens(9 - a >= 4)", [4, np.inf]),
        ("floor(-a / 2) | cens(c)", [-3, np.inf]),
        ("I(a / v) | cens(-2 * c, hi / v)", [2.5, 6]),
        ("I(a - v) | cens(-2 * c, a - hi)", [-7, 3]),
    ],
)
def test_the_side_follows_the_column_that_is_censored(left, first_row):
    assert_allclose(from_prior(f"{left} ~ 1", PAIRS).model.rows.response.bounds[0], first_row)


@pytest.mark.parametrize(
    "left", ["I(a - v) | cens(c)", "I(a + v) | cens(-2 * c, hi)", "abs(a - 6.2) | cens(c)"]
)
def test_censoring_on_an_unclear_side_is_refused(left):
    with pytest.raises(cr.FormulaError, match="column of its own"):
        from_prior(f"{left} ~ 1", PAIRS)


@pytest.mark.parametrize(
    ("formula", "changes", "family", "message"),
    [
        ("Surv(y, c) ~ 1", {"c": [1, 2, 2, 1, 2]}, "cox", r"2 in row 'b'.*Surv\(time, c == 2\)"),
        ("y | cens(c) ~ 1", {"c": [1, 2, 2, 1, 2]}, "cox", r"row 'b'.*Surv\(y, c == 2\)"),
        ("Surv(y, c) ~ 1", {"c": list("aabab")}, "cox", "Say which is the event"),
        ("y | cens(c) ~ 1", {"c": [0, 0, 3, 0, 0]}, "gaussian", "c is 3.0 in row 'c'"),
        ("Surv(y, c) ~ 1", {"c": 0}, "weibull", "no events.*1 for an event"),
        ("Surv(y, c == 0) ~ 1", {"y": [1, -2, 3, 4, 5]}, "weibull", "-2 in row 'b'. Correct"),
        ("y | cens(c, u) ~ 1", {"u": 1.5}, "gaussian", "row 'd' runs from 2 to 1.5"),
        ("y | cens(c, u) ~ 1", {"u": np.inf}, "gaussian", "row 'd' has no finite upper end"),
        ("y | cens(c, u) ~ 1", {"y": [1, 2, 3, -1, 5]}, "gamma", "row 'd' starts at -1"),
        ("y | cens(c, u) ~ 1", {}, "hurdle_gamma", "cannot be censored"),
        ("y | cens(c, u) ~ 1", {}, "ordinal", "cannot be censored"),
        ("y | cens(c, u) ~ ar()", {}, "gaussian", "latent series"),
        ("I(9 - y) | cens(c, u) ~ 1", {}, "poisson", "column of its own"),
        ("Surv(y, u, c, c) ~ 1", {}, "cox", "is not Surv"),
        ("Surv(y, c == 1) ~ 1", {}, "cox", "Every event is at the time 1"),
    ],
)
def test_bad_input_names_the_row_and_the_fix(formula, changes, family, message):
    with pytest.raises(cr.CrediblyError, match=message):
        from_prior(formula, SMALL.assign(**changes), family=family)


def test_the_posterior_against_quadrature():
    data = SMALL.assign(w=[1, 3, 2, 2, 1])
    priors = {"Intercept": "normal(0, 5)", "sigma": "lognormal(0, 0.5)"}
    fit = cr.fit("y | cens(c, u) ~ 1", data, weights="w", priors=priors, seed=1)
    mu, sigma = np.meshgrid(np.linspace(-4, 10, 300), np.linspace(0.05, 8, 300))
    each = stats.norm(mu, sigma)
    mass = each.pdf(3) * each.sf(1) ** 3 * each.cdf(4) ** 2 * (each.cdf(6) - each.cdf(2)) ** 2
    mass *= each.pdf(5) * stats.norm(0, 5).pdf(mu) * stats.lognorm(0.5).pdf(sigma)
    for name, grid in [("Intercept", mu), ("sigma", sigma)]:
        mean, sd = fit.summary().loc[name, ["mean", "sd"]]
        assert mean == pytest.approx(np.average(grid, weights=mass), abs=0.1 * sd)


def test_heavy_censoring_does_not_let_the_prior_decide():
    y = stats.norm.ppf((np.arange(1000) + 0.5) / 1000)
    fit = cr.fit("y | cens(y == -2) ~ 1", {"y": np.minimum(y, -2)}, draws=500, seed=1)
    wide = fit.update(priors={"Intercept": "normal(0, 100)", "sigma": "exponential(0.01)"})
    own, flat = (each.summary() for each in (fit, wide))
    assert_allclose(own["median"], flat["median"], atol=0.3 * flat["sd"].min())


@pytest.mark.parametrize("family", ["weibull", "cox"])
def test_units_of_time_change_nothing(family, request):
    days = request.getfixturevalue(family)
    years = days.update(data=LUNG.assign(time=LUNG["time"] / 365, age=LUNG["age"] + 2000))
    assert_allclose(years.survival([0.5, 2]).values, days.survival([182.5, 730]).values, atol=1e-3)


def test_survival_is_the_tail_of_the_distribution(weibull):
    draws, new = weibull.draws(), {"sex": ["male", None], "age": [60, 60]}
    mean = np.exp(draws["Intercept"] + draws["sex[T.male]"] + 60 * draws["age"])
    frozen = stats.weibull_min(draws["shape"], scale=mean / special.gamma(1 + 1 / draws["shape"]))
    found = weibull.survival([0, 365], new)
    assert_allclose(found.values[:, 0].T, [frozen.sf(0), frozen.sf(365)])
    assert np.isnan(found.values[:, 1]).all()
    assert "time" in found.summary().index.names
    assert "time" in found.long()
    with pytest.raises(cr.CrediblyError, match="finite numbers"):
        weibull.survival("a year")


def test_the_means_of_cox_are_areas_under_its_curves(cox):
    times = np.linspace(0, LUNG["time"].max(), 200)
    curves = cox.survival(times, LUNG[:6]).values.mean(axis=1)
    found = cr.means(cox, None, data=LUNG[:6])
    assert_allclose(found.values[0], integrate.trapezoid(curves, times), rtol=1e-3)
    assert "up to 1022" in found.title


def test_scores_that_need_the_exact_outcome_are_absent(tobit):
    table = cr.score(tobit)
    assert table.loc[["r2", "rmse", "mae", "crps"], "estimate"].isna().all()
    assert "censored" in table.attrs["withheld"][0]
    assert table.loc["coverage_50", "estimate"] == pytest.approx(0.5, abs=0.1)
    for score in (cr.r2, cr.rmse, cr.crps):
        with pytest.raises(cr.ModelError, match="exact outcome"):
            score(tobit)


def test_the_pit_and_the_residuals_of_censored_rows_are_randomised(tobit):
    pit = cr.scoring.leave_one_out.left_out_scores(tobit.predictions()).pit
    assert stats.kstest(pit, "uniform").pvalue > 0.01
    drawn = (tobit.residuals().values + tobit.expected().values)[:, TOBIT["c"] == -1]
    assert drawn.max() <= 1e-12
    assert drawn.mean() == pytest.approx(LATENT[LATENT <= 0].mean(), abs=0.2)
    assert not cr.check(tobit).findings


def test_replicates_are_censored_as_the_data_were(tobit, weibull):
    replicated = tobit.predictions().replicated.values
    assert replicated.min() == 0
    assert np.mean(replicated == 0) == pytest.approx(np.mean(LATENT <= 0), abs=0.03)
    assert tobit.predict().values.min() < 0
    times, is_censored = weibull.predictions().replicated.values, LUNG["died"] == 0
    assert (times <= LUNG["time"].to_numpy())[:, is_censored].all()
    assert times.mean() == pytest.approx(LUNG["time"].mean(), rel=0.05)


def test_an_exact_fit_scores_new_censored_rows_by_their_probability():
    fit = cr.fit("y | cens(c) ~ x", TOBIT.assign(y=LATENT, c=0), seed=1)
    assert fit.engine == "exact"
    draws = fit.draws()
    below = stats.norm.cdf(0, draws["Intercept"] + draws["x"], draws["sigma"]).mean()
    new = pd.DataFrame({"x": [1, 1], "y": 0, "c": -1})
    assert cr.score(fit, new).loc["elpd", "estimate"] == pytest.approx(2 * np.log(below))


def test_compare_ranks_only_models_that_censor_alike(weibull):
    logs = weibull.update(family="lognormal")
    models = {
        "lognormal": logs,
        "log": logs.update("log(.) ~ .", family="gaussian"),
        "falling": logs.update("I(-log(time)) | cens(1 - died) ~ .", family="gaussian"),
    }
    assert np.ptp(cr.compare(models)["elpd"]) < 1
    for left in ["time", "time | cens(died - 1)", "log(time) | cens(died - 1)"]:
        with pytest.raises(cr.ModelError, match="do not censor row 2 alike"):
            cr.compare({"right": weibull, "other": logs.update(f"{left} ~ .", family="gaussian")})


def test_leave_one_out_integrates_the_groups_of_censored_rows():
    data = TOBIT[:30].assign(g=np.arange(30))
    fit = cr.fit("y | cens(c) ~ x + (1 | g)", data, priors={"sigma": "gamma(9, 12)"}, seed=1)
    draws = fit.draws()
    mean = draws["Intercept"].to_numpy() + np.outer(data["x"], draws["x"])
    each = stats.norm(mean, np.hypot(draws["sigma"], draws["sd(g:Intercept)"]))
    marginal = np.where(data[["c"]] == 0, each.logpdf(data[["y"]]), each.logcdf(0))
    assert cr.loo(fit).elpd == pytest.approx(cr.stats.psis_loo(marginal.T).elpd, abs=0.3)


def test_folds_and_saved_fits_keep_the_knots(cox, tmp_path):
    assert cr.kfold(cox, k=3).elpd == pytest.approx(cr.loo(cox).elpd, abs=8)
    cox.save(tmp_path / "cox.nc")
    again = cr.load(tmp_path / "cox.nc")
    assert_allclose(again.log_lik().values, cox.log_lik().values)
    intervals = from_prior("I(-y) | cens(c, u) ~ 1")
    intervals.save(tmp_path / "intervals.nc")
    assert_allclose(cr.load(tmp_path / "intervals.nc").log_lik().values, intervals.log_lik().values)


def test_kaplan_meier_and_turnbull_against_scipy():
    times, died = LUNG["time"].to_numpy(float), LUNG["died"].to_numpy() == 1
    expected = stats.ecdf(stats.CensoredData.right_censored(times, ~died)).sf
    for at, shares in (
        kaplan_meier(times, died),
        turnbull(np.column_stack([times, np.where(died, times, np.inf)])),
    ):
        assert_allclose(shares, expected.evaluate(at), atol=1e-4)
    # Two rows in (0, 1], one in (1, 2], and one that says nothing.
    at, shares = turnbull(np.array([[0.0, 1], [1, 2], [0, 2]]), np.array([2.0, 1, 1]))
    assert_allclose([at, shares], [[1, 2], [1 / 3, 0]], atol=1e-5)


def test_unknown_limits_follow_those_that_are_known():
    limits = Limits(np.array([1.0, 2, 3, 4, 5]), np.array([False, True, False, True, False]))
    first, second, third, _, last = limits.draw(slice(None), 4000, np.random.default_rng(1))
    assert_allclose([np.mean(first == v) for v in (2, 4, np.inf)], [1 / 4, 3 / 8, 3 / 8], atol=0.03)
    assert (set(second), set(third), set(last)) == ({2}, {4, np.inf}, {np.inf})


def test_the_plot_lays_each_curve_over_its_own_rows(cox):
    ax = cr.plot.survival(cox, by="sex")
    for sex, model, steps in zip(
        ["female", "male"], artists(ax, "model"), artists(ax, "observed"), strict=True
    ):
        rows = LUNG[LUNG["sex"] == sex]
        known = stats.ecdf(stats.CensoredData.right_censored(rows["time"], rows["died"] == 0)).sf
        assert_allclose(steps.get_ydata(), known.evaluate(steps.get_xdata()))
        assert np.abs(model.get_ydata() - known.evaluate(model.get_xdata())).mean() < 0.04


def test_the_write_up_counts_events_and_gives_hazard_ratios(cox, tmp_path):
    ratio = f"{np.exp(cox.summary().loc['sex[T.male]', 'median']):.2f}"
    said, table = cr.describe(cox), cr.table(cox, exponentiate=True).to_markdown()
    assert f"hazard ratio for sex, male against female, was {ratio}" in said.results
    assert "164 events, 63 censored" in said.methods
    assert [word in table for word in (ratio, "hazard ratios", "baseline")] == [True, True, False]
    cr.report(cox, tmp_path / "report.html")
    assert "survival curves over those" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("left", ["Surv(y, code)", "y | cens(code)", "y | se(s)"])
def test_least_squares_refuses_what_it_would_ignore(left):
    data = {"y": [1.0, 2, 4, 3], "code": [0, 1, 1, 0], "s": [1.0, 2, 1, 2], "x": [1, 2, 3, 4]}
    with pytest.raises(cr.FormulaError, match=r"cannot use .*credibly\.fit"):
        cr.ols(f"{left} ~ x", data)
