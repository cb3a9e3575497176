"""A formula for any of a family's own parameters, from the fit to the report."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import credibly as cr
from credibly.families import FAMILIES

_rng = np.random.default_rng(0)
G = np.arange(600) % 15
X, EFFECTS = _rng.normal(size=600), _rng.normal(0, 0.7, 15)
TABLE = pd.DataFrame({"x": X, "g": G, "w": _rng.uniform(0.5, 2, 600)})
ETA = 0.8 * X + EFFECTS[G]


def with_outcome(frozen):
    return TABLE.assign(y=frozen.rvs(600, random_state=np.random.default_rng(1)))


@pytest.fixture(scope="module")
def noisy():
    data = with_outcome(stats.norm(X, np.exp(ETA) * TABLE["w"]))
    return cr.fit("y ~ x; sigma ~ x + (1 | g) + offset(log(w))", data, seed=1)


def test_groups_and_offsets_for_sigma(noisy):
    summary, effects = noisy.summary(), noisy.group_effects().loc["g"]
    assert noisy.trouble is None
    assert list(summary.index)[2:] == ["sigma_Intercept", "sigma_x", "sd(g:sigma_Intercept)"]
    assert abs(summary.loc["sigma_x", "mean"] - 0.8) < 3 * summary.loc["sigma_x", "sd"]
    assert np.corrcoef(effects["mean"], EFFECTS)[0, 1] > 0.95


def test_rows_are_scored_with_their_own_parameter(noisy):
    draws, row = noisy.draws(), noisy.data.iloc[3]
    own = noisy.to_arviz(False, False)["posterior"]["effects(g:sigma_Intercept)"].values[:, :, 3]
    sigma = row["w"] * np.exp(draws["sigma_Intercept"] + draws["sigma_x"] * row["x"] + own.ravel())
    expected = stats.norm.logpdf(row["y"], draws["Intercept"] + draws["x"] * row["x"], sigma)
    assert_allclose(noisy.log_lik(noisy.data[3:4]).values[:, 0], expected)


def test_a_new_group_gets_a_parameter_of_its_own(noisy):
    new = {"x": [0], "w": [1], "g": [99]}
    spread, typical = (noisy.predict(new, groups).values.std() for groups in (True, False))
    assert spread > 1.2 * typical
    assert "1 row of 1 is in a new g" in str(noisy.predict(new))


def test_zero_inflation_with_groups():
    counts = with_outcome(stats.poisson(6))
    counts["y"] *= np.random.default_rng(2).random(600) > special.expit(ETA)
    fit = cr.fit("y ~ 1; zi ~ x + (1 | g)", counts, family="zero_inflated_poisson", seed=1)
    slope = fit.summary().loc["zi_x"]
    assert fit.trouble is None
    assert abs(slope["mean"] - 0.8) < 3 * slope["sd"]
    assert np.corrcoef(fit.expected().summary()["mean"], 6 * special.expit(-ETA))[0, 1] > 0.9
    assert not cr.check(fit).findings


@pytest.mark.parametrize(
    ("family", "parameter"), [(n, p) for n, f in FAMILIES.items() for p in f.formula_parameters]
)
def test_every_parameter_takes_a_formula_everywhere(family, parameter, tmp_path):
    data = with_outcome(stats.nbinom(3, 0.6) if FAMILIES[family].discrete else stats.beta(3, 4))[
        :80
    ]
    formula = f"y{' | trials(n)' * (FAMILIES[family].kind == 'trials')} ~ x; {parameter} ~ w"
    data = data.assign(n=30)
    fit = cr.fit(formula, data, family=family, chains=2, draws=200, seed=1)
    assert {f"{parameter}_Intercept", f"{parameter}_w"} <= set(fit.priors)
    assert parameter not in fit.priors
    assert np.isfinite(cr.score(fit, data[:9]).loc["elpd", "estimate"])
    assert cr.check(fit).table["p_value"].notna().any()
    fit.save(tmp_path / "fit.nc")
    assert_allclose(cr.load(tmp_path / "fit.nc").predict().values, fit.predict().values)


@pytest.mark.parametrize(
    ("family", "parameter", "frozen"),
    [
        ("gamma", "shape", stats.gamma(9 * np.exp(X), scale=np.exp(-X))),
        ("beta", "phi", stats.beta(9 * np.exp(X), 14 * np.exp(X))),
    ],
)
def test_unequal_variance_is_mended(family, parameter, frozen, tmp_path):
    fit = cr.fit("y ~ x", with_outcome(frozen)[:250], family=family, seed=1)
    finding = cr.check(fit).findings[0]
    assert finding.name == "unequal_variance"
    assert finding.remedy["formula"].startswith(f". ~ .; {parameter} ~ ")
    mended = fit.update(**finding.remedy)
    assert not cr.check(mended).findings
    assert f"{parameter}_Intercept" in cr.report(mended, tmp_path / "r.html").read_text(
        encoding="utf-8"
    )


def test_update_changes_one_formula_and_keeps_the_rest():
    fit = cr.fit("w ~ x; sigma ~ x", TABLE, family="student_t", prior_only=True)
    both = fit.update("nu ~ (1 | g)")
    assert both.formula == "w ~ x; sigma ~ x; nu ~ (1 | g)"
    assert both.update(". ~ 1; nu ~ . + x").formula == "w ~ 1; sigma ~ x; nu ~ x + (1 | g)"
