from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import quad
from scipy.special import ndtr, softmax
from scipy.stats import norm

from credibly.stats import mixture
from credibly.stats.mixture import normal_mixture_cdf, normal_mixture_crps


def mixtures(components, sd_spread, mean_spread):
    """A row for each spread, weighted like a grid that runs far into the tails of sigma."""
    rng = np.random.default_rng(components)
    sd_spread, mean_spread = np.broadcast_arrays(sd_spread, mean_spread)
    z = np.linspace(-8, 8, components) + rng.uniform(-0.5, 0.5, size=(len(sd_spread), 1))
    means = mean_spread[:, None] * (z + 0.2 * z**2)
    return rng.normal(size=len(z)), softmax(-(z**2) / 2, 1), means, np.exp(sd_spread[:, None] * z)


def integrated_crps(y, weights, means, sds):
    def integrand(t):
        return (weights @ ndtr((t - means) / sds * (1 if t < y else -1))) ** 2

    reach = (np.abs(means - y) + 10 * sds).max()
    steps = np.geomspace(sds.min(), reach, 30)
    edges = y + np.concatenate([-steps[::-1], [0], steps])
    return sum(quad(integrand, a, b, epsabs=1e-12, epsrel=1e-10)[0] for a, b in pairwise(edges))


def absolute(mean, sd):
    return mean * (2 * ndtr(mean / sd) - 1) + 2 * sd * norm.pdf(mean / sd)


def paired_crps(y, weights, means, sds):
    pairs = absolute(means[:, None] - means[..., None], np.hypot(sds[:, None], sds[..., None]))
    spread = np.einsum("ri,rj,rij->r", weights, weights, pairs)
    return (weights * absolute(means - y[:, None], sds)).sum(axis=1) - spread / 2


@pytest.mark.parametrize("components", [1, 20, 300])
def test_crps_equals_its_integral(components):
    rows = mixtures(components, [0, 0.001, 0.01, 0.05, 0.3, 0.01], [0, 0.001, 0.01, 0, 0.5, 3])
    expected = [integrated_crps(*row) for row in zip(*rows, strict=True)]
    assert_allclose(normal_mixture_crps(*rows), expected, rtol=1e-6)


def test_cdf_equals_the_integral_of_the_density():
    rows = mixtures(25, [0, 0.01, 0.3], [0, 1, 0.1])
    expected = [
        quad(lambda t, w, m, s: w @ norm.pdf(t, m, s), -np.inf, y, args=tuple(rest))[0]
        for y, *rest in zip(*rows, strict=True)
    ]
    assert_allclose(normal_mixture_cdf(*rows), expected, rtol=1e-6)


def test_accuracy_holds_on_both_sides_of_the_switch_and_across_blocks():
    spreads = 10 ** np.random.default_rng(0).uniform(-3, 0, size=(2, 2000))
    y, weights, means, sds = rows = mixtures(25, *spreads)
    assert_allclose(normal_mixture_crps(*rows), paired_crps(*rows), rtol=1e-6)
    cdf = (weights * norm.cdf(y[:, None], means, sds)).sum(axis=1)
    assert_allclose(normal_mixture_cdf(*rows), cdf, rtol=1e-12)


@pytest.mark.parametrize(("mean", "sd"), [(1e7, 1), (0, 1e7), (0, 1e-7), (30, 1), (1e90, 1)])
@pytest.mark.parametrize("weight", [0, 1e-12, 1e-9, 1e-5])
def test_light_component_far_from_the_rest(mean, sd, weight):
    # Beyond this, E|X - y| and E|X - X'| / 2 cancel in the reference too.
    weight *= min(1, 1e7 / max(mean, 1)) ** 2
    rows = [np.array([part]) for part in (0.1, [1 - weight, weight], [0.0, mean], [1.0, sd])]
    assert_allclose(normal_mixture_crps(*rows), paired_crps(*rows), rtol=1e-6)


def test_large_location_costs_no_digits():
    y, weights, means, sds = mixtures(25, [0.001, 0.2], [0.001, 0.2])
    y, means = y + 1e12, means + 1e12
    expected = paired_crps(y - 1e12, weights, means - 1e12, sds)
    assert_allclose(normal_mixture_crps(y, weights, means, sds), expected, rtol=1e-6)


def test_similar_components_are_never_paired(monkeypatch):
    monkeypatch.delattr(mixture, "_summed_spread")
    # The posterior of sigma is this narrow with 5,000 rows.
    rows = mixtures(25, np.full(50, 0.01), 0.001)
    assert_allclose(normal_mixture_crps(*rows), paired_crps(*rows), rtol=1e-6)


def test_remainder_of_the_expansion_is_within_its_stated_bound():
    e = np.concatenate([-1 + np.geomspace(1e-9, 0.99, 150), np.geomspace(0.01, 1e4, 150)])[:, None]
    q = np.geomspace(1e-10, 1e8, 400)
    exact = np.sqrt(np.pi / 2) * absolute(np.sqrt(q), np.sqrt(1 + e))
    series = 1 + e / 2 - e**2 / 8 + e**3 / 16 + q / 2 - q * e / 4
    assert (np.abs(exact - series) <= (e**4 + q**2) / 3).all()
