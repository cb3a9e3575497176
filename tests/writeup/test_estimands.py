"""The sentences on curves, products, survival and pooled studies, against the simulated truth."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import credibly as cr
from credibly.display import to_text
from credibly.writeup.asked import Asked
from credibly.writeup.results import Results


@pytest.fixture
def rng():
    return np.random.default_rng(3)


def fit(formula, data, family="gaussian"):
    return cr.fit(formula, data, family=family, draws=250, seed=1)


def numbers(pattern, text):
    """The numbers that stand in `text` where `pattern` has a #."""
    found = re.search(pattern.replace("#", r"(-?\d+(?:\.\d+)?)"), text)
    assert found, text
    return [float(group) for group in found.groups()]


class TestCurves:
    def test_a_curve_that_levels_off_is_told_by_its_heights(self, rng):
        dose = np.tile([0.02, 0.05, 0.1, 0.3, 1], 30)
        data = {"dose": dose, "y": 100 + 20 * np.log(dose) + rng.normal(size=150)}
        text = cr.describe(fit("y ~ log(dose)", data), units={"dose": "mg"}).results
        said = numbers("rose from # where dose was # mg, through # at # mg, to # at # mg", text)
        assert said[::2] == pytest.approx(100 + 20 * np.log(said[1::2]), abs=0.5)
        assert " per " not in text

    @pytest.mark.parametrize("extent", [0.2, 20])
    def test_a_probability_has_no_slope_that_passes_its_ceiling(self, rng, extent):
        x = rng.uniform(0, extent, 600)
        model = fit(
            "y ~ x", {"x": x, "y": rng.random(600) < expit(8 * x / extent - 4)}, "bernoulli"
        )
        text = cr.describe(model).results
        change, high, low = numbers("# percentage points higher where x was # than .* was # ", text)
        truth = expit(8 * high / extent - 4) - expit(8 * low / extent - 4)
        assert change == pytest.approx(100 * truth, abs=4)
        asked = cr.effects(model, {"x": (low, high)}).summary()["median"].iloc[0]
        assert change == pytest.approx(100 * asked, abs=0.051)
        assert "per unit" not in text

    @pytest.mark.parametrize(
        "cycle", ["s(t, period = 12)", "sin(t * pi / 6) + cos(t * pi / 6)", "factor(t %% 12)"]
    )
    def test_a_cycle_is_told_apart_from_its_trend(self, rng, cycle):
        t = np.arange(120)
        y = 0.05 * t + 5 * np.sin(t * np.pi / 6) + 0.2 * rng.normal(size=120)
        model = fit(f"y ~ t + {cycle}", {"t": t, "y": y})
        text = cr.describe(model).results
        assert numbers(
            r"lowest \(\S+\) where t was #, and highest \(\S+\) where it was #", text
        ) == [9, 3]
        assert numbers(
            "From cycle to cycle.*? It was # higher where t was #", text
        ) == pytest.approx([5.4, 108], abs=0.2)
        assert all(row.kind == "values" for row in Results.of(model, Asked()).estimates.rows)

    def test_a_saddle_rises_on_one_side_and_falls_on_the_other(self, rng):
        x, z = rng.uniform(-1, 1, (2, 200))
        data = {"x": x, "z": z, "y": x * z + 0.05 * rng.normal(size=200)}
        text = cr.describe(fit("y ~ s(x, z, k = 12)", data), "x").results
        (low,) = numbers("Where z was #, the mean of y fell", text)
        (high,) = numbers("Where z was #, the mean of y rose", text)
        assert low < 0 < high
        assert "no clear rise" not in text
        assert "per unit" not in text


class TestProducts:
    @pytest.fixture
    def model(self, rng):
        x = rng.normal(size=400)
        treated = 1 * (rng.random(400) < expit(2 * x))
        y = treated * (1 + 2 * x) + 0.1 * rng.normal(size=400)
        return fit("y ~ treated * x", {"x": x, "treated": treated, "y": y})

    def test_a_comparison_is_given_at_named_values_of_its_partner(self, model):
        text = cr.describe(model, "treated").results
        lower, low, higher, high = numbers(
            r"gave # lower \(.*?\) where x was #, and # higher .*? was #", text
        )
        assert [-lower, higher] == pytest.approx([1 + 2 * low, 1 + 2 * high], abs=0.05)

    def test_the_effect_on_the_treated(self, model):
        text, rows = cr.describe(model, "treated", by="treated").results, model.data
        pattern = "Among the rows whose treated was 1, .*? was # higher with treated set to 1 than"
        truth = 1 + 2 * rows["x"][rows["treated"] == 1].mean()
        assert numbers(pattern, text) == pytest.approx([truth], abs=0.03)

    def test_another_population(self, model):
        cells = pd.DataFrame({"x": [0, 1], "people": [1, 3]})
        said = cr.describe(model, "treated", data=cells, weights="people")
        assert numbers("was # higher", said.results) == pytest.approx([2.5], abs=0.04)
        assert "2 rows, weighted by people" in said.results
        assert "2 rows, weighted by people" in said.methods

    def test_held_values_labels_and_units(self, model):
        labels, units = {"y": "pressure", "x": "age"}, {"y": "mmHg", "x": "years"}
        text = cr.describe(model, at={"treated": 1}, labels=labels, units=units).results
        assert numbers(
            "The mean of pressure was # mmHg higher per year of age", text
        ) == pytest.approx([2], abs=0.03)
        assert "with treated set to 1" in text


class TestSurvival:
    @pytest.fixture(scope="class")
    @classmethod
    def trial(cls):
        """The drug halves the hazard at age 60, and would raise it at age 0."""
        rng = np.random.default_rng(3)
        age, arm = rng.uniform(40, 80, 800), rng.choice(["control", "drug"], 800)
        times = rng.exponential(10 / np.exp((arm == "drug") * (np.log(0.5) - 0.03 * (age - 60))))
        data = {"t": times.clip(max=12), "e": 1 * (times < 12), "age": age, "arm": arm}
        return fit("Surv(t, e) ~ arm * age", data, "weibull")

    def test_events_then_hazard_ratios_then_survival(self, trial):
        text = cr.describe(trial, "arm", times=[5], units={"t": "years"}).results
        assert text.startswith(f"There were {trial.data['e'].sum()} events in 800 observations")
        # The log ratio's standard error is about 2 / sqrt(events).
        assert np.log(
            numbers("hazard ratio for arm, drug against control, was #", text)
        ) == pytest.approx(np.log([0.5]), abs=0.25)
        assert numbers("arm was control, survival past 5 years was #%", text) == pytest.approx(
            [60.7], abs=5
        )

    def test_a_horizon_gives_restricted_means(self, trial):
        said = cr.describe(trial, "arm", horizon=10)
        assert numbers("That was \\S+ against #", said.results) == pytest.approx([6.32], abs=0.45)
        assert "restricted mean survival time (up to time 10)" in said.methods

    def test_a_u_has_a_ratio_on_each_side(self, rng):
        x = rng.uniform(-1, 1, 500)
        data = {"x": x, "t": rng.exponential(np.exp(-2 * x**2)), "e": np.ones(500, int)}
        text = cr.describe(fit("Surv(t, e) ~ poly(x, 2)", data, "weibull")).results
        assert "The hazard fell as x went" in text
        for side in ("-", ""):
            value, low, ratio = numbers(
                f"With x at {side}(\\d\\S*) against #, the hazard ratio was #", text
            )
            assert np.log(ratio) == pytest.approx(2 * (value**2 - low**2), abs=0.45)

    def test_many_terms_still_lead_with_the_events(self, trial):
        text = to_text(Results.of(trial, Asked({"age": range(40, 80, 5)})).blocks())
        assert text.index("events") < text.index("Hazard ratios") < text.index("urvival past")


def test_a_meta_regression_gives_pooled_ratios_for_all_such_studies(rng):
    kind = np.repeat(["a", "b"], 30)
    y = np.log(np.where(kind == "a", 0.5, 2)) + 0.3 * rng.normal(size=60)
    model = fit(
        "y | se(s) ~ kind + (1 | study)",
        {"y": y, "s": 0.05 + 0 * y, "kind": kind, "study": range(60)},
    )
    text = cr.describe(model, scale="ratio").results
    ratio, lower, upper = numbers(r"kind was a, the pooled ratio was # \(.*?: # to #\)", text)
    own, se = y[:30].mean(), np.sqrt((y[:30].var(ddof=1) + y[30:].var(ddof=1)) / 60)
    assert np.log([ratio, lower, upper]) == pytest.approx(
        [own, own - 2 * se, own + 2 * se], abs=0.03
    )


def test_a_suggestion_is_told_in_the_first_models_units(rng):
    x = rng.integers(0, 2, 300)
    found = cr.suggest(fit("y ~ x", {"x": x, "y": np.exp(x + rng.normal(size=300))}), rounds=1)
    said = cr.describe(found)
    assert found.remedy
    assert numbers("The mean of y was # higher", said.results) == pytest.approx(
        found.effects["after"].tolist(), abs=0.051
    )
    assert said.methods.startswith("We began with y ~ x")
    with pytest.raises(cr.ModelError, match=r"describe its \.best"):
        cr.describe(found, "x")


@pytest.mark.parametrize("family", ["weibull", "cox"])
def test_survival_is_in_the_same_units_of_time_as_the_horizon(family):
    model = fit("Surv(time / 365, died) ~ sex", cr.datasets.load("lung"), family)
    for asked, time in [({"horizon": 1}, 1), ({"horizon": 365, "original": True}, 365)]:
        text = cr.describe(model, **asked).results
        # Kaplan and Meier give 52.6% of the women a year.
        (share,) = numbers(f"female, survival past time {time} was #%", text)
        assert share == pytest.approx(52.6, abs=5)


def test_times_make_survival_the_quantity_as_they_do_in_effects():
    model = fit("Surv(time, died) ~ sex", cr.datasets.load("lung"), "cox")
    text = cr.describe(model, scale="difference", times=[180, 365]).results
    told = numbers("past time 180 was # percentage points lower.*Past time 365 it was # ", text)
    wanted = -100 * cr.effects(model, times=[180, 365]).summary()["median"]
    assert told == pytest.approx(wanted.tolist(), abs=0.5)


def test_a_prediction_interval_is_at_the_moderators_that_were_set():
    model = fit("yi | se(sei) ~ ablat + (1 | trial)", cr.datasets.load("bcg"))
    told = numbers("in a new study is # to #", cr.describe(model, at={"ablat": 50}).results)
    draws = model.draws()
    new = draws["Intercept"] + 50 * draws["ablat"]
    new += draws["sd(trial:Intercept)"] * np.random.default_rng(0).normal(size=len(new))
    assert told == pytest.approx(np.quantile(new, [0.025, 0.975]), abs=0.2)
