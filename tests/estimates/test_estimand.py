"""Of which quantity and of whom an answer is, and the same question asked of a later fit."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats
from scipy.special import expit

import credibly as cr
from credibly.estimates.rowwise import expected_and_observed


def fit(formula, data, family="gaussian", draws=100, **options):
    return cr.fit(formula, data, family=family, seed=1, draws=draws, **options)


def pinned(formula, data, priors, family="gaussian", **options):
    """A model whose parameters are pinned down by their priors."""
    priors = {name: f"normal({value}, 1e-9)" for name, value in priors.items()}
    return fit(formula, data, family, 2, priors=priors, prior_only=True, **options)


@pytest.fixture(scope="module")
def sleep():
    return fit("Reaction ~ Days + (Days | Subject)", cr.datasets.load("sleepstudy"))


@pytest.fixture(scope="module")
def trial():
    rng = np.random.default_rng(3)
    table = pd.DataFrame({"arm": np.arange(300) % 2, "x": rng.normal(size=300)})
    table["site"] = np.arange(300) // 20
    table["y"] = np.exp(2 + 0.4 * table["arm"] + 0.2 * table["x"] + rng.normal(0, 0.25, 300))
    times = rng.weibull(1.5, 300) * np.exp(2 + 0.4 * table["arm"] + 0.2 * table["x"])
    return table.assign(t=times.clip(upper=15), died=1 * (times < 15))


@pytest.fixture(scope="module")
def cox(trial):
    return fit("Surv(t, died) ~ arm * x", trial, "cox")


def test_by_default_an_effect_is_of_the_population_of_groups(sleep):
    found = cr.effects(sleep)
    assert_allclose(found.values[0], sleep.draws()["Days"])
    assert (found.new_groups, found.fitted_groups) == (("Subject",), ())
    assert cr.effects(sleep, groups=True).values.std() < 0.5 * found.values.std()


def test_a_group_that_is_named_or_held_keeps_its_effects(sleep):
    own = cr.effects(sleep, "Days", by="Subject", groups=True).values
    assert_allclose(cr.effects(sleep, "Days", by="Subject").values, own)
    assert_allclose(cr.effects(sleep, "Days", at={"Subject": 308}).values, own[:1])
    assert_allclose(cr.effects(sleep, data={"Days": [1], "Subject": [308]}).values, own[:1])
    assert_allclose(cr.effects(sleep, data={"Days": [1]}).values[0], sleep.draws()["Days"])
    both = cr.effects(sleep, {"Days": None, "Subject": (308, 309)}).values
    assert_allclose(both[0], sleep.draws()["Days"])
    assert_allclose(both[1], cr.effects(sleep, {"Subject": (308, 309)}, groups=True).values[0])


@pytest.mark.parametrize("weights", [None, "w", np.arange(50) % 3 + 1])
def test_rows_that_lack_only_the_outcome_count_before_and_after_saving(weights, table, tmp_path):
    table = table.assign(y=table["y"].where(table["x"] < 0.5), w=np.arange(50) % 3 + 1)
    table["h"] = [f"h{n // 2}" for n in range(50)]
    lost = table.index[table["y"].isna()]
    table.loc[lost[0], "t"], table.loc[lost[1], "g"], table.loc[lost[2], "z"] = 0, "new", np.nan
    model = fit(
        "y ~ x + g + log(t) + z + (1 | h)", table, draws=5, weights=weights, prior_only=True
    )
    rows = table.drop(lost[:3])
    each = model.expected(rows, groups=False).values
    wanted = np.average(each, axis=1, weights=None if weights is None else rows["w"])
    model.save(tmp_path / "fit.nc")
    for found in (cr.means(model), cr.means(cr.load(tmp_path / "fit.nc"))):
        assert_allclose(found.values[0], wanted)
        assert found.population.startswith(f"47 rows, of which {len(lost) - 3} lack only")


def test_weights_post_stratify():
    data = {"y": [0, 1, 0, 1], "n": [9, 9, 1, 1], "x": [-2, -2, 2, 2]}
    model = pinned("y | trials(n) ~ 0 + x", data, {"x": 1}, "binomial")
    cells = {"x": [-2, 2, 0, 1], "share": [0.9, 0.1, 0, None], "n": [1, 50, 1, 1]}
    found = cr.means(model, data=cells, weights="share")
    assert_allclose(found.values, expit([-2, 2]) @ [0.9, 0.1])
    assert found.population == "2 rows, weighted by share"
    with pytest.raises(cr.DataError, match="0 or more"):
        cr.means(model, data={"x": [0], "share": [-1]}, weights="share")


def test_the_mean_of_a_column_is_not_its_median(table):
    model = pinned("log(t) ~ 1", table, {"Intercept": 1, "sigma": 1})
    assert_allclose(cr.means(model, original=True).values, np.exp(1.5))
    assert_allclose(model.expected(original=True).values, np.exp(1.5))
    assert_allclose(model.predict(original=True).values, np.exp(model.predict().values))
    assert_allclose(cr.means(model, scale="ratio").values, np.e)
    assert cr.means(model, original=True).quantity == "mean t"


def test_original_units_take_in_groups_and_a_formula_for_sigma(table):
    priors = {"x": 0.5, "sigma_x": 0.2, "sd(g:Intercept)": 0.7}
    x = table["x"].to_numpy()
    for outcome, mean in [
        ("log(t)", lambda x: np.exp(x / 2 + (np.exp(0.4 * x) + 0.49) / 2).mean()),
        ("sqrt(t)", lambda x: (x**2 / 4 + np.exp(0.4 * x) + 0.49).mean()),
    ]:
        model = pinned(f"{outcome} ~ 0 + x + (1 | g); sigma ~ 0 + x", table, priors)
        assert_allclose(cr.means(model, original=True).values, mean(x), rtol=1e-6)
        slope = (mean(x + 1e-5) - mean(x - 1e-5)) / 2e-5
        assert_allclose(cr.effects(model, original=True).values, slope, rtol=1e-5)


def test_original_units_of_a_series_and_of_its_forecast(table):
    table = table.assign(day=table.index)
    model = fit("log(t) ~ 1 + ar(day)", table, draws=2, priors={"ar": "uniform(0.7, 0.8)"})
    level, sigma, ar = model.draws()[["Intercept", "sigma", "ar"]].to_numpy().T
    wanted = np.exp(level + sigma**2 / (1 - ar**2) / 2)
    assert_allclose(cr.means(model, original=True).values[0], wanted)
    ahead = np.exp(level + ar * (np.log(table["t"].iloc[-1]) - level) + sigma**2 / 2)
    assert_allclose(model.expected({"day": [50]}, original=True).values[:, 0], ahead)


@pytest.mark.parametrize(("outcome", "family"), [("log(t)", "student_t"), ("I(1/t)", "gaussian")])
def test_a_mean_that_does_not_exist_is_refused_but_draws_are_not(outcome, family, table):
    model = fit(f"{outcome} ~ x", table, family, 5, prior_only=True)
    for ask in (model.expected, lambda **given: cr.effects(model, **given)):
        with pytest.raises(cr.ModelError, match="has no mean"):
            ask(original=True)
    assert model.predict(original=True).shape == (20, 50)


@pytest.mark.parametrize("family", ["cox", "weibull", "lognormal", "gamma"])
def test_a_restricted_mean_is_the_area_under_the_survival_curve(family, trial, cox):
    model = cox if family == "cox" else fit("Surv(t, died) ~ arm + x", trial, family)
    model, times = (
        replace(model, posterior=model.posterior.take(np.arange(4))),
        np.linspace(0, 9, 361),
    )
    curve = model.survival(times, trial.assign(arm=1)).values.mean(axis=1)
    found = cr.means(model, {"arm": 1}, horizon=9)
    assert_allclose(found.values[0], integrate.simpson(curve, x=times), rtol=1e-5)
    assert found.quantity == "mean t up to 9"
    assert_allclose(cr.means(model, {"arm": 1}, times=[4.5, 9]).values, curve.T[[180, 360]], 1e-6)
    assert cr.means(model).horizon == pytest.approx(15)
    if family != "cox":
        whole = model.expected().values.mean(axis=1)
        assert_allclose(cr.means(model, horizon=math.inf).values[0], whole)


def test_a_restricted_mean_over_new_groups(trial):
    priors = {"Intercept": 2, "shape": 4, "sd(site:Intercept)": 1}
    model = pinned("Surv(t, died) ~ 1 + (1 | site)", trial, priors, "weibull")
    times, z = np.linspace(0, 10, 1001)[:, None], np.linspace(-7, 7, 401)
    curves = stats.weibull_min.sf(times, 4, scale=np.exp(2 + z) / math.gamma(1.25))
    wanted = integrate.simpson(curves, x=times[:, 0], axis=0) @ stats.norm.pdf(z) * 0.035
    assert_allclose(cr.means(model, horizon=10).values, wanted, rtol=1e-5)


@pytest.mark.parametrize(
    ("family", "groups"), [("bernoulli", "0 + x | site"), ("categorical", "1 | site")]
)
def test_many_rows_over_new_groups_agree_with_a_plain_grid(family, groups, trial):
    data = trial[:80].assign(y=trial.index[:80] % (2 if family == "bernoulli" else 3))
    model = fit(f"y ~ 0 + x + ({groups})", data, family, 2, prior_only=True)
    priors = dict.fromkeys(model.priors, "normal(1, 0.1)")
    model = model.update(priors=priors, draws=100)
    draws, x = model.draws()[list(priors)].to_numpy()[:3], data["x"].to_numpy()[:, None]
    z, weights = np.polynomial.hermite_e.hermegauss(40)

    def mean(draw, x):
        if family == "bernoulli":
            return (expit(x * (draw[0] + draw[1] * z)) @ weights).mean() / weights.sum()
        first, second = np.exp(x * draw[0] + draw[2] * z), np.exp(x * draw[1] + draw[3] * z)
        shares = second[:, None] / (1 + first[..., None] + second[:, None])
        return (shares @ weights @ weights).mean() / weights.sum() ** 2

    assert_allclose(cr.means(model).values[-1, :3], [mean(each, x) for each in draws], atol=1e-5)
    slopes = [(mean(each, x + 1e-4) - mean(each, x - 1e-4)) / 2e-4 for each in draws]
    assert_allclose(cr.effects(model).values[-1, :3], slopes, atol=1e-5)


def test_a_hazard_ratio_averages_the_log_hazard(cox, trial):
    draws = cox.draws()
    wanted = np.exp(draws["arm"] + draws["arm:x"] * trial["x"].mean())
    assert_allclose(cr.effects(cox, "arm", scale="hazard_ratio").values[0], wanted)
    priors = {"Intercept": 1, "x": 0.5, "shape": 3}
    weibull = pinned("Surv(t, died) ~ x", trial, priors, "weibull")
    assert_allclose(cr.effects(weibull, scale="hazard_ratio").values, np.exp(-1.5), rtol=1e-6)


@pytest.mark.parametrize(
    ("formula", "family", "asked", "message"),
    [
        ("y ~ x", "gaussian", {"scale": "hazard_ratio"}, "no survival model"),
        ("y ~ x", "gaussian", {"horizon": 3}, "no survival model"),
        ("died ~ x", "bernoulli", {"times": [1]}, "no survival model"),
        ("Surv(t, died) ~ x", "lognormal", {"scale": "hazard_ratio"}, "not proportional"),
        ("Surv(t, died) ~ x; shape ~ x", "weibull", {"scale": "hazard_ratio"}, "not proportional"),
        ("Surv(t, died) ~ x", "cox", {"scale": "hazard_ratio", "horizon": 3}, "Give one"),
        ("Surv(t, died) ~ x", "cox", {"horizon": 16}, "longest follow-up, 15"),
        ("Surv(t, died) ~ x", "cox", {"horizon": math.inf}, "longest follow-up, 15"),
        ("Surv(t, died) ~ x", "cox", {"horizon": -1}, "above 0"),
        ("Surv(log(t), died) ~ x", "gaussian", {"horizon": 3}, "original=True"),
    ],
)
def test_a_scale_or_a_horizon_is_used_or_refused(formula, family, asked, message, trial):
    with pytest.raises(cr.ModelError, match=message):
        cr.effects(fit(formula, trial, family, 2, prior_only=True), **asked)


def test_a_meta_analysis_of_log_ratios_is_exponentiated():
    studies = cr.datasets.load("bcg").assign(late=lambda d: d.index >= 6)
    model = fit("yi | se(sei) ~ late + (1 | trial)", studies, draws=5, prior_only=True)
    for ask in (cr.means, cr.effects):
        assert_allclose(ask(model, "late", scale="ratio").values, np.exp(ask(model, "late").values))
    with pytest.raises(cr.ModelError, match="compares two averages"):
        cr.means(fit("sei ~ late", studies, draws=5), scale="ratio")


def test_too_many_contrasts_are_refused_before_any_work():
    data = {"y": np.arange(3000) % 7, "g": [f"g{n % 1500}" for n in range(3000)]}
    with pytest.raises(cr.CrediblyError, match="1,124,250 estimates"):
        cr.effects(fit("y ~ (1 | g)", data, prior_only=True), "g", pairs="all")


def test_new_groups_in_the_shape_of_a_hurdle(table):
    priors = {"Intercept": 1, "shape_Intercept": 0.5, "sd(g:shape_Intercept)": 1.5}
    data = table.assign(y=table.index % 4)
    model = pinned("y ~ 1; shape ~ (1 | g)", data, priors, "hurdle_negative_binomial")

    def mean(z):
        shape = np.exp(0.5 + 1.5 * z)
        return np.e / -np.expm1(-shape * np.log1p(np.e / shape))

    wanted = (1 - model.draws()["hu"]) * stats.norm.expect(mean, lb=-12, ub=12)
    assert_allclose(cr.means(model).values[0], wanted, rtol=1e-5)


@pytest.mark.parametrize(
    ("formula", "family"),
    [("y ~ g; hu ~ g", "hurdle_poisson"), ("y ~ g; zi ~ g", "zero_inflated_poisson")],
)
def test_a_limit_that_the_prior_sets_has_a_note(formula, family):
    rng = np.random.default_rng(0)
    g = np.repeat(list("abc"), 30)
    y = (1 + rng.poisson(4, 90)) * (g != "c") * (rng.random(90) < 0.7)
    found = cr.means(fit(formula, {"g": g, "y": y}, family, 250), "g")
    assert ["prior sets" in "".join(row.notes) for row in found.rows] == [False, False, True]


def test_an_interval_that_rests_on_the_sd_of_few_groups_has_a_note(trial):
    model = fit("log(y) ~ (1 | k)", trial.assign(k=trial["y"].rank() // 101), draws=250)
    assert "only 3 levels of k" in cr.means(model, original=True).rows[0].notes[0]
    assert not cr.means(model, original=True, groups=True).rows[0].notes


class TestTheSameQuestion:
    @staticmethod
    def asked(first, later, **given):
        question = cr.Estimand("arm", **given).fixed_by(first)
        before, after = question.effects(first), question.effects(later)
        assert (before.quantity, before.rows) == (after.quantity, after.rows)
        return after.values

    def test_after_a_transform_or_with_groups(self, trial):
        first = fit("y ~ arm + x", trial)
        for formula in ("log(y) ~ arm + x", "sqrt(y) ~ arm * x + (1 | site)"):
            later = fit(formula, trial)
            assert_allclose(
                self.asked(first, later), cr.effects(later, "arm", original=True).values
            )

    @pytest.mark.parametrize("family", ["lognormal", "gamma"])
    def test_of_a_log_under_a_family_for_the_column(self, family, trial):
        later = fit("y ~ arm + x", trial, family)
        found = self.asked(fit("log10(y) ~ arm + x", trial), later, scale="ratio")
        assert_allclose(found[0], np.exp(later.draws()["arm"]), rtol=1e-5)

    def test_of_a_log_under_a_normal_model_of_the_column(self, trial):
        first, later = fit("log(y) ~ arm", trial), fit("y ~ arm", trial, draws=1)
        for found, row in zip(self.asked(first, later)[0], later.draws().itertuples(), strict=True):
            laws = (stats.norm(row.Intercept + row.arm * arm, row.sigma) for arm in (0, 1))
            low, high = (law.expect(np.log, lb=0, ub=60, conditional=True) for law in laws)
            assert found == pytest.approx(high - low, rel=1e-4)
        with pytest.raises(cr.ModelError, match="undefined"):
            self.asked(first, pinned("y ~ arm", trial, {"Intercept": 1, "arm": 0, "sigma": 2}))

    def test_of_numbers_that_become_categories(self, trial):
        data = trial.assign(y=np.array([1, 2, 5, 10])[np.digitize(trial["y"], [7, 9, 12])])
        first, ordinal = fit("y ~ arm", data), fit("y ~ arm", data, "ordinal", 5, prior_only=True)
        assert_allclose(self.asked(first, ordinal)[0], [1, 2, 5, 10] @ cr.effects(ordinal).values)
        later = fit("y ~ arm", data, "categorical", 5, prior_only=True)
        assert_allclose(self.asked(ordinal, later), cr.effects(later).values)
        data = data.assign(y=3 + 4 * (data["y"] > 2))
        later = fit("I(y == 3) ~ arm", data, "bernoulli")
        assert_allclose(self.asked(fit("y ~ arm", data), later), -4 * cr.effects(later).values)

    def test_at_a_ceiling_that_only_the_later_fit_declares(self, trial):
        data = trial.assign(y=trial["y"].clip(upper=11))
        priors = {"Intercept": 10, "arm": 4, "sigma": 2}
        later = pinned("y | cens(y == 11) ~ arm", data, priors)
        low, high = (11 - stats.norm(mu, 2).expect(lambda y: 11 - y, ub=11) for mu in (8, 12))
        assert_allclose(self.asked(fit("y ~ arm", data), later), high - low, rtol=1e-6)
        assert_allclose(self.asked(later.update(priors=None), later), 4)
        with pytest.raises(cr.ModelError, match="as censored"):
            self.asked(later, fit("y ~ arm", data))

    def test_up_to_the_same_horizon(self, cox, trial):
        later = fit("Surv(t, died) ~ arm", trial, "weibull", 5, prior_only=True)
        assert_allclose(self.asked(cox, later), cr.effects(later, horizon=15).values)

    def test_with_the_same_contrast_and_rows_or_not_at_all(self, trial):
        data = trial.assign(k=trial.index % 4)
        question = cr.Estimand().fixed_by(fit("y ~ k", data))
        for formula, rows, message in [
            ("y ~ factor(k)", data, "has no such effect"),
            ("y ~ k", data[1:], "different rows"),
            ("x ~ k", data, "no transform"),
        ]:
            with pytest.raises(cr.ModelError, match=message):
                question.effects(fit(formula, rows))
        assert len(question.effects(fit("y ~ k + x", data)).rows) == 1

    def test_row_by_row(self, trial, cox):
        later = fit("log(y) ~ arm + (1 | site)", trial, draws=5)
        question = cr.Estimand().fixed_by(fit("y ~ arm", trial))
        ((_, expected, observed),) = expected_and_observed(question, later)
        assert_allclose(expected[0].T, later.expected(original=True).values)
        assert_allclose(observed[0, :, 0], trial["y"])
        parts = [own for _, _, own in expected_and_observed(cr.Estimand(horizon=9), cox)]
        assert_allclose(np.concatenate(parts, axis=1)[0, :, 0], trial["t"].clip(upper=9))


def test_cox_refuses_survival_past_its_follow_up(cox):
    assert cr.means(cox, times=15).values.min() > 0
    for ask in (cr.means, cr.describe):
        with pytest.raises(cr.ModelError, match="longest follow-up, 15"):
            ask(cox, times=[5, 60])


def test_a_population_with_no_finite_mean_gives_way_to_the_fitted_groups(trial):
    model = fit("y ~ arm + (1 | site)", trial, "gamma", link="inverse")
    found = cr.effects(model)
    assert_allclose(found.values, cr.effects(model, groups=True).values)
    assert found.fitted_groups == ("site",)
    assert "no finite mean" in cr.describe(model).results
    assert_allclose(cr.Estimand().fixed_by(model).effects(model).values, found.values)
    with pytest.raises(cr.ModelError, match="groups=True"):
        cr.effects(model, groups="new")


def test_within_post_stratifies_each_region_by_its_own_cells(trial):
    model = fit("y ~ x + (1 | site)", trial)
    cells = pd.DataFrame({"site": [0, 0, 1], "x": [-1, 1, 2], "n": [3, 1, 5]})
    each = model.expected(cells).summary()["mean"].to_numpy()
    found = cr.means(model, within="site", data=cells, weights="n").summary()
    assert_allclose(found["mean"], [0.75 * each[0] + 0.25 * each[1], each[2]])
    assert "within=" in cr.means(model, "site", data=cells, weights="n").notes[-1]
    with pytest.raises(cr.DataError, match="name of a column"):
        cr.means(model, data=cells, weights=cells["n"].to_numpy())


def test_slopes_that_share_one_design_are_those_found_singly(trial):
    table = trial.assign(z=np.sin(np.arange(300)), w=np.cos(np.arange(300)), u=trial["t"])
    model = fit("y ~ x + u + (z + w) * arm", table)
    asked = {"by": "arm", "at": {"u": 3}}
    together = cr.effects(model, ["x", "u", "z", "w"], **asked).values
    assert_allclose(together, np.vstack([cr.effects(model, n, **asked).values for n in "xuzw"]))
    draws = model.draws()
    assert_allclose(together[-1], draws["w"] + draws["w:arm"])
