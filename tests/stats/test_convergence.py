import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter
from scipy.stats import norm, rankdata
from support import numbers, reference, reference_input

from credibly import stats
from credibly.stats.convergence import diagnose

CASES = {case["name"]: case for case in reference("functions/convergence.json")["cases"]}
NAMES = ["rhat", "ess_bulk", "ess_tail", "ess_mean", "mcse_mean"]


def everything(draws):
    return np.array([getattr(stats, name)(draws) for name in NAMES])


def split(draws):
    half = draws.shape[1] // 2
    return np.vstack([draws[:, :half], draws[:, -half:]])


def scores(draws):
    return norm.ppf((rankdata(draws).reshape(draws.shape) - 3 / 8) / (draws.size + 1 / 4))


def plain_rhat(chains):
    n, within = chains.shape[1], chains.var(axis=1, ddof=1).mean()
    return np.sqrt((within * (n - 1) / n + chains.mean(axis=1).var(ddof=1)) / within)


def plain_ess(chains):
    if np.ptp(chains) == 0:
        return np.nan
    n = chains.shape[1]
    centred = chains - chains.mean(axis=1, keepdims=True)
    covariance = np.mean([np.correlate(c, c, "full")[n - 1 :] / n for c in centred], axis=0)
    variance = covariance[0] + chains.mean(axis=1).var(ddof=1)
    rho = 1 - (covariance[0] * n / (n - 1) - covariance) / variance
    rho[0] = 1
    lag, time, smallest = 0, -1, np.inf
    while lag < n - 5 and rho[lag] + rho[lag + 1] > 0:
        smallest = min(smallest, rho[lag] + rho[lag + 1])
        time, lag = time + 2 * smallest, lag + 2
    time += rho[lag] if rho[lag] + rho[lag + 1] >= 0 else max(rho[lag], 0)
    return chains.size / max(time, 1 / np.log10(chains.size))


@pytest.mark.parametrize("name", CASES)
def test_equals_r(name):
    expected = numbers([CASES[name][key] for key in NAMES])
    assert_allclose(everything(reference_input(CASES[name]).T), expected, rtol=1e-8)


@pytest.mark.parametrize(("chains", "length"), [(1, 31), (2, 14), (3, 101), (4, 400)])
def test_many_parameters_equal_plain_code(chains, length):
    noise = np.random.default_rng(length).normal(size=(45, chains, length))
    draws = np.array([lfilter([1], [1, -0.8 + i / 30], x) for i, x in enumerate(noise)])
    draws[::3] = draws[::3].round(1)
    for x, found in zip(draws, np.transpose(diagnose(draws)), strict=True):
        bulk, folded = scores(split(x)), scores(split(np.abs(x - np.median(x))))
        tails = [plain_ess(split(1.0 * (x <= q))) for q in np.quantile(x, [0.05, 0.95])]
        expected = [max(plain_rhat(bulk), plain_rhat(folded)), plain_ess(bulk), np.min(tails)]
        assert_allclose(found, expected, rtol=1e-8)


@pytest.mark.parametrize(
    ("location", "scale"), [(0, 2.0**-67), (0, 2.0**-700), (0, 2.0**700), (1e9, 2.0**-10)]
)
def test_location_and_scale_do_not_matter(location, scale):
    # On a binary grid, moving and scaling the draws rounds nothing.
    draws = np.round(np.random.default_rng(0).normal(size=(4, 500)) * 1024) / 1024
    found = everything(location + scale * draws)
    assert np.isfinite(found).all()
    assert_allclose(found, everything(draws) * [1, 1, 1, 1, scale], rtol=1e-8)


def test_vector_is_one_chain():
    draws = np.random.default_rng(0).normal(size=200)
    assert everything(draws).tolist() == everything(draws[None]).tolist()


@pytest.mark.parametrize(("length", "defined"), [(1, 0), (3, 0), (4, 1), (5, 1)])
def test_short_chains_are_undefined(length, defined):
    found = everything(np.random.default_rng(0).normal(size=(4, length)))
    assert np.isfinite(found).tolist() == [True] * defined + [False] * (5 - defined)


def test_chains_stuck_apart_never_pass():
    assert stats.rhat(np.repeat([[0.1], [0.2], [0.7]], 100, axis=1)) == np.inf


def test_undefined_parameters_leave_the_others_alone():
    draws = np.random.default_rng(0).normal(size=(4, 2, 100))
    draws[0], draws[1, 0, 5], draws[2, 1, 7] = 0.1, np.nan, np.inf
    found = np.array(diagnose(draws))
    assert np.isnan(found[:, :3]).all()
    assert_allclose(found[:, 3], everything(draws[3])[:3], rtol=1e-12)
