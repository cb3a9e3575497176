"""Smooths, against closed forms and against the same model written another way."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import credibly as cr
from calibration.scenarios import bend_covariance

rng = np.random.default_rng(0)
DATA = pd.DataFrame(
    {
        "x": rng.uniform(0, 10, 120),
        "z": rng.normal(size=120),
        "f": np.tile(["a", "b"], 60),
        "g": np.arange(120) % 5,
        "month": np.arange(120) % 12 + 1,
        "w": rng.integers(1, 4, 120),
    }
)
DATA["y"] = rng.normal(np.sin(DATA["x"]), 0.3)
DATA["count"] = rng.poisson(np.exp(1 + np.sin(DATA["x"])))
DATA["grade"] = np.digitize(DATA["y"], [-0.5, 0.5])
TERMS = ["s(x)", "s(x, by = f)", "s(x, period = 4)", "s(x, z)"]


def from_the_prior(formula, data=DATA, **options):
    return cr.fit(formula, data, prior_only=True, seed=1, **{"draws": 5} | options)


def prior_covariance(fit, rows):
    """Of what the smooths add to the rows, for an sd of 1."""
    columns = fit.design.apply(rows).rows.columns
    bends = np.hstack([columns[block.source].values for block in fit.model.latent])
    return bends @ bends.T


@pytest.fixture(scope="module")
def wave():
    return cr.fit("y ~ s(x)", DATA, seed=1, draws=500)


@pytest.fixture(scope="module")
def counts():
    formula = "count ~ s(x, k = 8) + s(month, period = 12, k = 4) + (1 | g)"
    return cr.fit(formula, DATA, family="poisson", seed=1, draws=500)


def test_posterior_and_edf_are_those_of_the_normal_equations():
    priors = {"sd(s(x))": "uniform(2, 2.0001)", "sigma": "uniform(0.3, 0.30001)"}
    priors |= dict.fromkeys(["Intercept", "x"], "normal(0, 100)")
    fit, x = cr.fit("y ~ s(x, k = 12)", DATA, priors=priors, seed=1), DATA["x"].to_numpy()
    prior = 4 * bend_covariance(x, 12) + 1e4 * (1 + np.outer(x - x.mean(), x - x.mean()))
    smoother = np.linalg.solve(prior + 0.09 * np.eye(len(x)), prior)
    draws, sds = fit.expected().values, 0.3 * np.sqrt(smoother.diagonal())
    assert np.abs((draws.mean(axis=0) - smoother @ DATA["y"]) / sds).max() < 0.08
    assert_allclose(draws.std(axis=0), sds, rtol=0.05)
    assert fit.summary().loc["sd(s(x))", "edf"] == pytest.approx(smoother.trace() - 1, abs=0.15)


def test_summary_has_the_sd_and_not_the_basis(wave):
    assert list(wave.summary().index) == ["Intercept", "x", "sigma", "sd(s(x))"]
    assert "Effective degrees of freedom (edf): s(x) " in str(wave)
    assert "too small" not in " ".join(str(wave).split())
    assert wave.to_arviz(False, False)["posterior"]["effects(s(x))"].shape == (4, 500, 18)


def test_a_cycle_has_the_covariance_of_a_periodic_spline():
    fit = from_the_prior("y ~ s(month, period = 12)")
    rows, lags = {"month": np.arange(1, 37)}, np.subtract.outer(*[np.arange(36)] * 2) / 12 % 1
    kernel = 1 / 30 - (lags * (1 - lags)) ** 2
    kernel -= kernel.mean()
    assert_allclose(prior_covariance(fit, rows), kernel / kernel[0, 0], atol=1e-7)


@pytest.mark.parametrize("term", TERMS)
def test_origin_units_and_layout_change_nothing(term):
    moved = DATA.assign(x=2000 + 50 * DATA["x"], z=DATA["z"] / 1000 - 3)
    first = from_the_prior(f"y ~ {term}", weights="w")
    second = from_the_prior(f"y ~ {term.replace('4', '200')}", moved.loc[DATA.index.repeat(DATA.w)])
    assert_allclose(prior_covariance(first, DATA), prior_covariance(second, moved), atol=1e-6)
    for name in (block.names[0] for block in first.model.latent):
        own = second.model.priors[name.replace("= 4", "= 200")]
        assert own.arguments == pytest.approx(first.model.priors[name].arguments)


def test_dates_count_days():
    days = DATA.assign(x=(100 * DATA["x"]).round())
    dated = days.assign(x=pd.Timestamp("2020-01-01") + pd.to_timedelta(days["x"], "D"))
    formula = "y ~ s(x) + s(x, period = 365.25)"
    found = [prior_covariance(from_the_prior(formula, each), each) for each in (days, dated)]
    assert_allclose(*found, atol=1e-6)


@pytest.mark.parametrize("term", ["s(x)", "s(x, by = f)", "s(x, z)"])
def test_past_the_data_a_smooth_follows_its_tangent(term):
    fit, end = from_the_prior(f"y ~ {term}"), DATA["x"].max()
    x = end + np.array([-1e-6, 0, 5, 10])
    slopes = np.diff(fit.expected({"x": x, "z": [0.3] * 4, "f": ["b"] * 4}).values) / np.diff(x)
    assert_allclose(slopes, slopes[:, [0, 0, 0]], rtol=1e-3)


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        *((f"y ~ {term}; sigma ~ s(z)", "gaussian") for term in TERMS),
        ("grade ~ s(x, by = f) + (1 | g)", "categorical"),
        ("grade ~ s(month, period = 12)", "ordinal"),
    ],
)
def test_a_saved_smooth_gives_one_row_what_it_gets_in_the_table(formula, family, tmp_path):
    fit = from_the_prior(formula, family=family)
    fit.save(tmp_path / "fit.nc")
    loaded = cr.load(tmp_path / "fit.nc")
    assert_array_equal(loaded.log_lik().values, fit.log_lik().values)
    assert_allclose(loaded.log_lik(DATA[7:8]).values[:, 0], fit.log_lik().values[:, 7], rtol=1e-8)


def test_effects_and_means_follow_the_curves(counts):
    def average(**changes):
        return counts.expected(DATA.assign(**changes), "new").values.mean(axis=1)

    assert_allclose(cr.means(counts, {"x": [2.0]}).values[0], average(x=2.0))
    for name, found in zip(["x", "month"], cr.effects(counts, ["x", "month"]).values, strict=True):
        high, low = (average(**{name: DATA[name] + step}) for step in (1e-4, -1e-4))
        assert_allclose(found, (high - low) / 2e-4, atol=1e-5)


def test_the_shape_in_words(wave, counts):
    text = cr.describe(wave).results
    turns = [float(part.split()[0].strip(".,")) for part in text.split(" at ")[1:4]]
    assert turns == pytest.approx(np.pi * np.array([0.5, 1.5, 2.5]), abs=0.35)
    assert (
        "Over a cycle of month, the mean of count had no clear rise" in cr.describe(counts).results
    )
    assert "penalised cubic spline" in cr.describe(wave).methods


def test_sound_smooths_pass_their_checks(wave, counts):
    assert not cr.check(wave).findings
    assert not cr.check(counts).findings


def test_a_small_basis_is_named_and_raised(wave):
    crude = wave.update("y ~ s(x, k = 4)", priors={"sd(s(x))": "exponential(0.1)"})
    assert "s(x, k = 8)" in " ".join(str(crude).split())
    remedy = cr.check(crude).findings[0].remedy
    mended = crude.update(**remedy, prior_only=True)
    assert mended.formula in {"y ~ s(x, k = 8)", "y ~ s(x, k = 16)"}
    assert mended.priors["sd(s(x))"] == crude.priors["sd(s(x))"]


def test_other_faults_are_still_found(wave):
    bent = wave.update("y ~ s(x) + z", data=DATA.assign(y=DATA["y"] + 0.3 * DATA["z"] ** 2))
    remedy = cr.check(bent).findings[0].remedy
    assert bent.update(**remedy, prior_only=True).formula == "y ~ poly(z, 2) + s(x)"


def test_noise_that_bends_with_the_curve_is_offered_a_smooth():
    fit = cr.fit("accel ~ s(times)", cr.datasets.load("mcycle"), seed=1, draws=500)
    assert cr.check(fit).findings[0].remedy == {"formula": ". ~ .; sigma ~ s(times, k = 6)"}


def test_folds_keep_a_basis_that_they_could_not_learn():
    data = DATA.assign(x=np.r_[np.arange(119) % 4, 9])
    fit = cr.fit("y ~ s(x, k = 5)", data, seed=1, draws=100)
    held_out = fit.held_out(np.r_[np.ones(119), 0], np.array([119]))
    assert held_out.expected.values[:, -1].std() > 2 * fit.expected().values[:, -1].std()


def test_updates_keep_only_what_was_written(wave):
    assert wave.update(". ~ . + z", prior_only=True).formula == "y ~ z + s(x)"
    assert wave.update(". ~ . - s(x) + z", prior_only=True).formula == "y ~ z"
    assert list(from_the_prior("y ~ x + s(x)").priors) == list(wave.priors)


@pytest.mark.parametrize(
    ("term", "words"),
    [
        ("s(w)", r"only 3 distinct values.*factor\(w\)"),
        ("s(g, k = 9)", r"Write s\(g, k = 5\)"),
        ("s(month, period = 1)", "within the period"),
        ("s(x, I(1 * (z > 0)))", r"Write s\(x, by = factor"),
        ("s(f)", r"\(1 \| f\)"),
        ("s(x, by = I(0 * g))", "never varies"),
        ("s(x, 10)", "k = 20"),
        ("s(x, k = 2)", "from 3 to"),
        ("s(x, bs = 'cc')", "period"),
        ("s(x, period = 0)", "above 0"),
        ("s(x):f", "by = f"),
        ("log(s(x))", "Add it alone"),
        ("0 + s(x)", "needs an intercept"),
        ("s(x) + s(x, k = 5)", "same curve"),
    ],
)
def test_errors_say_what_to_write(term, words):
    with pytest.raises(cr.CrediblyError, match=words):
        from_the_prior(f"y ~ {term}")


def test_least_squares_refuses():
    with pytest.raises(cr.FormulaError, match=r"ns\(x, 4\)"):
        cr.ols("y ~ s(x)", DATA)
