import math

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp, softmax
from scipy.stats import genpareto
from support import numbers, reference, reference_input

from credibly import DataError
from credibly.stats import psis_loo
from credibly.stats.psis import loo_of, psis_block

CASES = {case["name"]: case for case in reference("functions/psis_loo.json")["cases"]}


def assert_close(found, expected):
    assert_allclose(found, numbers(expected), rtol=0, atol=1e-8)


def assert_equals_r(result, case):
    loo, rows = case["loo"], case["loo"]["pointwise"]
    for name, found in [
        ("elpd_loo", (result.elpd, result.se)),
        ("p_loo", (result.p_loo, result.p_loo_se)),
        ("looic", (result.looic, result.looic_se)),
    ]:
        assert_close(found, [loo[name]["estimate"], loo[name]["se"]])
    assert_close(result.mcse, loo["mcse_elpd_loo"])
    assert_close(result.pointwise["elpd"], rows["elpd_loo"])
    assert_close(result.pointwise["p_loo"], rows["p_loo"])
    assert_close(result.pointwise["pareto_k"], rows["pareto_k"])
    assert_close(result.psis.ess, rows["n_eff"])
    assert_close(result.psis.k_threshold, case["k_threshold"])
    # R underflows on this case, which test_offset_moves_only_the_elpd covers.
    if case["name"] != "large_offset":
        assert_close(result.psis.mcse, rows["mcse_elpd_loo"])


def plain_psis(log_lik, r_eff):
    """k and normalised log weights for one row, with a full sort and one logarithm per term."""
    log_weights = log_lik.min() - log_lik
    n = math.ceil(min(0.2 * len(log_lik), 3 * math.sqrt(len(log_lik) / r_eff)))
    order = np.argsort(log_weights)
    cutoff = np.exp(log_weights[order[-n - 1]])
    x = np.exp(log_weights[order[-n:]]) - cutoff
    m = 30 + math.isqrt(n)
    thetas = 1 / x[-1] + (1 - np.sqrt(m / (np.arange(m) + 0.5))) / (3 * x[int(n / 4 + 0.5) - 1])
    ks = np.log1p(-np.outer(thetas, x)).mean(axis=1)
    theta = softmax(n * (np.log(-thetas / ks) - ks - 1)) @ thetas
    raw_k = np.log1p(-theta * x).mean()
    k = (n * raw_k + 5) / (n + 10)
    tail = genpareto.ppf((np.arange(n) + 0.5) / n, k, loc=cutoff, scale=-raw_k / theta)
    log_weights[order[-n:]] = np.minimum(np.log(tail), 0)
    return k, log_weights - logsumexp(log_weights)


@pytest.mark.parametrize("name", CASES)
def test_equals_r(name):
    assert_equals_r(psis_loo(reference_input(CASES[name]), CASES[name]["r_eff"]), CASES[name])


def test_chains_give_the_relative_efficiency():
    case = CASES["autocorrelated"]
    log_lik = reference_input(case)
    given = psis_block(log_lik.T, np.array(case["r_eff"]))
    assert_close(psis_block(log_lik.T, chains=4).ess, given.ess)
    assert_close(psis_block(log_lik.T - 5000, chains=4).ess, given.ess)
    assert_equals_r(psis_loo(log_lik.reshape(4, 250, -1)), case)


def test_given_efficiency_overrides_the_chains():
    log_lik = reference_input(CASES["regular"])
    assert_equals_r(psis_loo(log_lik.reshape(4, 250, -1), r_eff=1), CASES["regular"])
    assert_equals_r(psis_loo(log_lik), CASES["regular"])


@pytest.mark.parametrize("draws", [21, 100, 1200, 4000, 30_000])
@pytest.mark.parametrize("keep_weights", [False, True])
def test_equals_plain_code_from_light_tails_to_extreme_ones(draws, keep_weights):
    rng = np.random.default_rng(draws)
    sizes = np.geomspace(1e-3, 30, 12)[:, None]
    log_lik = np.vstack(
        [-sizes * rng.normal(size=(12, draws)) ** 2, sizes * rng.random((12, draws))]
    )
    log_lik[0, 0] = 2000
    r_eff = rng.uniform(0.05, 2, size=24)
    found = psis_block(log_lik, r_eff, keep_weights=keep_weights)
    assert (found.weights is not None) == keep_weights
    for row, values in enumerate(log_lik):
        k, log_weights = plain_psis(values, r_eff[row])
        weights, elpd = np.exp(log_weights), logsumexp(log_weights + values)
        variance = ((np.exp(log_weights + values - elpd) - weights) ** 2).sum() / r_eff[row]
        assert_close(found.pareto_k[row], k)
        assert_close(found.elpd[row], elpd)
        assert_close(found.lpd[row], logsumexp(values) - np.log(draws))
        assert_close(found.mcse[row], np.sqrt(np.log1p(variance)))
        assert_allclose(found.ess[row], r_eff[row] / (weights @ weights), rtol=1e-8)
        if keep_weights:
            assert_allclose(found.weights[row], weights, rtol=1e-8, atol=1e-300)


def test_blocks_do_not_matter():
    log_lik = np.random.default_rng(0).normal(size=(4, 500, 150))
    rows = log_lik.reshape(2000, 150).T
    alone = loo_of(np.hstack([psis_block(row[None], chains=4).table for row in rows]), 2000)
    pd.testing.assert_frame_equal(psis_loo(log_lik).pointwise, alone.pointwise, rtol=1e-10)


def test_offset_moves_only_the_elpd():
    log_lik = reference_input(CASES["large_offset"])
    low, high = psis_loo(log_lik), psis_loo(log_lik + 1000)
    assert_close(low.row_elpd + 1000, high.row_elpd)
    assert_close(low.psis.mcse, high.psis.mcse)
    assert (low.psis.mcse > 0).all()


@pytest.mark.parametrize("shape", [(4000, 10), (4, 1000, 10)])
def test_constant_column_is_exact_and_shown_as_unchecked(shape):
    log_lik = np.random.default_rng(0).normal(-1, 0.1, size=shape)
    log_lik[..., 3] = -1.3
    result = psis_loo(log_lik)
    assert result.pointwise.loc[3].tolist() == [-1.3, 0, np.inf, "psis"]
    assert np.isfinite([result.elpd, result.se, result.p_loo]).all()
    assert "could not be estimated for row 3" in repr(result)


@pytest.mark.parametrize("lowest", [1, 100, 190, 1000])
def test_tied_tail_is_left_unsmoothed(lowest):
    log_lik = np.where(np.arange(4000) < lowest, -2.0, -1.0)
    result = psis_loo(log_lik[:, None])
    assert result.psis.pareto_k[0] == np.inf
    assert_close(result.elpd, -np.log(np.exp(-log_lik).mean()))


def test_ratios_that_underflow_give_finite_flagged_results():
    log_lik = -np.geomspace(50, 1e8, 30) * np.random.default_rng(0).normal(size=(1000, 30)) ** 2
    result = psis_loo(log_lik)
    assert np.isfinite([result.row_elpd, result.row_p_loo, result.psis.mcse, result.psis.ess]).all()
    assert result.psis.unreliable.all()


@pytest.mark.parametrize("shape", [(1, 3), (2, 3), (20, 3), (4, 1, 3), (2, 7, 3)])
def test_too_few_draws_are_left_unsmoothed(shape):
    log_lik = np.random.default_rng(0).normal(size=shape)
    result = psis_loo(log_lik)
    assert_array_equal(result.psis.pareto_k, np.inf)
    assert_close(result.row_elpd, -np.log(np.exp(-log_lik).reshape(-1, 3).mean(axis=0)))
    assert "could not be estimated for rows 0, 1 and 2" in repr(result)


def test_one_short_tail_does_not_disturb_its_neighbour():
    log_lik = np.random.default_rng(0).normal(size=(100, 2))
    k = psis_loo(log_lik, r_eff=[1000, 1]).psis.pareto_k
    assert_close(k, [np.inf, plain_psis(log_lik[:, 1], 1)[0]])


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_value_that_is_not_finite_names_its_observation(bad):
    log_lik = np.random.default_rng(0).normal(size=(4000, 50))
    log_lik[17, 41] = bad
    with pytest.raises(DataError, match="draw 17, observation 41"):
        psis_loo(log_lik)
    block = log_lik.T[40:]
    for keep in (False, True):
        with pytest.raises(DataError, match="draw 17, observation 41"):
            psis_block(block, chains=4, keep_weights=keep, first_row=40)


@pytest.mark.parametrize(
    ("r_eff", "message"),
    [(0, "above 0"), ([1, -1, 1], "not -1"), ([1, 1], "2 values.*3 observations"), (np.nan, "NaN")],
)
def test_bad_efficiency(r_eff, message):
    with pytest.raises(DataError, match=message):
        psis_loo(np.zeros((30, 3)), r_eff)
