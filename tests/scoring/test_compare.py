from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from support import reference, reference_input

import credibly as cr

PSIS = reference("functions/psis_loo.json")


@pytest.mark.parametrize("expected", PSIS["comparisons"])
def test_equals_rs_loo_compare(expected):
    cases = {case["name"]: case for case in PSIS["cases"]}
    found = cr.compare(
        {n: cr.stats.psis_loo(reference_input(cases[n])) for n in expected["models"]}
    )
    assert list(found.index) == expected["order"]
    assert_allclose(
        found[["elpd_diff", "se_diff"]].T, [expected["elpd_diff"], expected["se_diff"]], atol=1e-8
    )
    assert found["weight"].to_dict() == pytest.approx(expected["stacking_weights"], abs=2e-3)
    assert "unreliable (Pareto k)" in found.loc["model_z", "verdict"]


def test_columns(kidiq):
    found = cr.compare(kidiq)
    assert list(found.index) == ["cross", "both", "iq", "hs"]
    assert " ".join(found) == "elpd se p_loo elpd_diff se_diff p_worse weight verdict"
    assert_allclose(
        found["p_worse"][1:], stats.norm.cdf(-found["elpd_diff"][1:] / found["se_diff"][1:])
    )
    assert found["weight"].sum() == pytest.approx(1)
    assert found.loc["iq", "verdict"].startswith("may be worse")


def test_the_verdict_says_when_the_standard_error_is_doubtful(table):
    found = cr.compare({"x": cr.fit("y ~ x", table), "none": cr.fit("y ~ 1", table)})
    assert "100 rows or fewer" in found.loc["none", "verdict"]
    even = np.sin(np.arange(200))
    found = cr.compare(
        {"a": cr.Loo(even, even), "b": cr.Loo(even - 30 * (np.arange(200) == 7), even)}
    )
    assert "row 7 dominates" in found.loc["b", "verdict"]


def test_a_density_is_not_ranked_against_a_probability(trend):
    loo = cr.loo(trend)
    with pytest.raises(cr.ModelError, match="density"):
        cr.compare({"a": loo, "b": replace(loo, outcome=replace(loo.outcome, discrete=True))})


def test_models_must_agree_row_by_row_on_which_they_give(trend):
    loo = cr.loo(trend)
    some = replace(loo, outcome=loo.outcome.with_masses(np.arange(100) % 10 == 7))
    with pytest.raises(cr.ModelError, match=r"row 7, .* 'b' gives a probability .* in 10 rows"):
        cr.compare({"a": loo, "b": some})


def test_different_weights_are_refused(table):
    fit = cr.fit("y ~ x", table)
    with pytest.raises(cr.ModelError, match="different weights"):
        cr.compare({"a": fit, "b": fit.update(weights=np.full(50, 2))})


def test_a_fit_beside_a_bare_array(trend):
    bare = cr.stats.psis_loo(trend.log_lik().values)
    assert abs(cr.compare({"fit": trend, "bare": bare})["elpd_diff"]).max() < 0.3
    with pytest.raises(cr.ModelError, match="'bare' has 99"):
        cr.compare({"fit": trend, "bare": cr.stats.psis_loo(trend.log_lik().values[:, 1:])})


def test_results_from_labelled_arrays_are_paired_by_their_coordinates(trend):
    log_lik = trend.to_arviz()["log_likelihood"]["y"]
    backward = cr.stats.psis_loo(log_lik[..., ::-1])
    for forward in (cr.stats.psis_loo(log_lik), cr.loo(cr.from_arviz(trend.to_arviz()))):
        assert cr.compare({"backward": backward, "forward": forward})["se_diff"].max() < 1e-6


def test_seeds_of_one_model_differ_by_their_monte_carlo_error():
    """Rows err together, by more than their own errors would add up to."""
    rng, g = np.random.default_rng(0), np.repeat(np.arange(12), 40)
    data = {"y": rng.normal(rng.normal(0, 0.2, 12)[g]), "g": g}
    fits = (cr.fit("y ~ (1 | g)", data, draws=250, seed=seed) for seed in range(24))
    results = {str(seed): cr.loo(fit, method="psis") for seed, fit in enumerate(fits)}
    spread = np.std([each.elpd for each in results.values()], ddof=1)
    # Three standard errors of an sd of 24 values.
    assert np.mean([each.mcse for each in results.values()]) == pytest.approx(spread, rel=0.44)
    table = cr.compare(results)
    assert table["p_worse"].max() < 0.98
    assert "Monte Carlo error" in table["verdict"].iloc[-1]
