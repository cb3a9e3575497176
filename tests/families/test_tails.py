"""Tails and censored rows against mpmath, for arrays and in the sampler's kernels.

The kernels run here as plain Python. engines/test_density.py runs some of them compiled.
"""

from itertools import pairwise

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

from credibly.families import FAMILIES, LINKS, ParameterValues
from credibly.families.base import Batch
from credibly.families.censoring import censored_kernel, completed, log_lik, working_bounds
from credibly.families.cox import Cox

ETA = 0.6
MU, SHARE = mp.exp(ETA), 1 / (1 + mp.exp(-ETA))
KNOTS, POWER, HEIGHTS = [-1.0, 0.0, 0.5, 2.0], 1.3, [-2.0, 0.5, 0.5, -1.0]
COX = Cox(KNOTS, POWER)
BASELINE = dict(zip(COX.parameter_names, HEIGHTS, strict=True))


def both(z):
    return mp.ncdf(z), mp.ncdf(-z)


def of_gamma(shape, x):
    return mp.gammainc(shape, 0, x, regularized=True), mp.gammainc(shape, x, regularized=True)


def of_beta(a, b, x):
    return mp.betainc(a, b, 0, x, regularized=True), mp.betainc(b, a, 0, 1 - x, regularized=True)


def of_hazard(total):
    return -mp.expm1(-total), mp.exp(-total)


def student(y):
    z = (y - ETA) / 2
    outer = of_beta(3.25, 0.5, 6.5 / (6.5 + z * z))[0] / 2
    return (outer, 1 - outer) if z < 0 else (1 - outer, outer)


def skew_normal(y):
    mean = mp.sqrt(2 / mp.pi) * 3 / mp.sqrt(10)
    z = (y - ETA) / 2 * mp.sqrt(1 - mean**2) + mean
    side = 1 if z > 0 else -1

    def density(t):
        return 2 * mp.npdf(t) * mp.ncdf(3 * t)

    ratio = mp.quad(lambda s: density(z + side * s) / density(z), [0, 0.01, 0.1, 1, 12])
    return (1 - ratio * density(z), ratio * density(z))[::side]


def baseline_at(u):
    return np.interp(u, KNOTS, HEIGHTS) + POWER * (u - np.clip(u, KNOTS[0], KNOTS[-1]))


def cumulative_hazard(y):
    end = float(mp.log(y))
    cuts = [min(end, KNOTS[0]) - 40, *(k for k in KNOTS if k < end), end]
    pieces = pairwise(cuts)
    parts = (integrate.quad(lambda u: np.exp(baseline_at(u)), *p, epsabs=0)[0] for p in pieces)
    return MU * sum(parts)


REALS, POSITIVES, COUNTS = [-90, -6, 0.6001, 2, 15, 120], [1e-9, 0.2, 1.5, 5, 900], [0, 2, 9, 400]
# The parameters, the two tails at a value, and values.
CASES = {
    "gaussian": ({"sigma": 2}, lambda y: both((y - ETA) / 2), REALS),
    "lognormal": ({"sigma": 0.5}, lambda y: both(2 * (mp.log(y) - ETA)), POSITIVES),
    "student_t": ({"sigma": 2, "nu": 6.5}, student, [-1e60, *REALS]),
    "contaminated_normal": (
        {"sigma": 1.5, "share": 0.2, "shift": -5, "spread": 2},
        lambda y: np.dot([0.8, 0.2], [both((y - ETA) / 1.5), both((y - ETA + 5) / 2.5)]),
        REALS,
    ),
    "skew_normal": ({"sigma": 2, "alpha": 3}, skew_normal, [-60, -6, -1, 2, 15, 150]),
    "gamma": ({"shape": 45}, lambda y: of_gamma(45, 45 * y / MU), POSITIVES),
    "beta": (
        {"phi": 90},
        lambda y: of_beta(90 * SHARE, 90 * (1 - SHARE), y),
        [1e-9, 0.3, 0.64, 0.7, 1 - 2.0**-40],
    ),
    "weibull": (
        {"shape": 1.7},
        lambda y: of_hazard((y * mp.gamma(1 + 1 / 1.7) / MU) ** 1.7),
        POSITIVES,
    ),
    "loglogistic": (
        {"shape": 1.7},
        lambda y: (1 / (1 + (MU / y) ** 1.7), 1 / (1 + (y / MU) ** 1.7)),
        POSITIVES,
    ),
    "cox": (BASELINE, lambda y: of_hazard(cumulative_hazard(y)), [1e-9, 0.5, 1.2, 5, 900]),
    "poisson": ({}, lambda y: of_gamma(y + 1, MU)[::-1], COUNTS),
    "negative_binomial": ({"shape": 30}, lambda y: of_beta(30, y + 1, 30 / (30 + MU)), COUNTS),
}
every_family = pytest.mark.parametrize("name", CASES)


def family_of(name):
    return COX if name == "cox" else FAMILIES[name]


def values_at(name, bounds=None, shape=(1, 1)):
    others = {key: np.full(shape[1], float(value)) for key, value in CASES[name][0].items()}
    shape = shape if bounds is None else (len(bounds), shape[1])
    link = LINKS[FAMILIES[name].links[0]]
    return ParameterValues(np.full(shape, ETA), link, others, bounds=bounds)


def bounds_and_logs(name):
    """Both tails at each value, and the intervals between them."""
    _, oracle, points = CASES[name]
    with mp.workdps(30):
        tails = [oracle(mp.mpf(y)) for y in points]
        rows = [(-np.inf, y, below) for y, (below, _) in zip(points, tails, strict=True)]
        rows += [(y, np.inf, above) for y, (_, above) in zip(points, tails, strict=True)]
        for a, b, low, high in zip(points, points[1:], tails, tails[1:], strict=False):
            rows.append((a, b, low[1] - high[1] if low[1] < 0.5 else high[0] - low[0]))
        return np.array([row[:2] for row in rows], float), [float(mp.log(row[2])) for row in rows]


def through_the_kernel(name, bounds, nudge=0.0):
    family, others = family_of(name), CASES[name][0]
    own = [each.link.forward(float(others[each.name])) for each in family.parameters(1)]
    eta = np.tile((np.array([ETA, *own]) + nudge)[:, None], len(bounds))
    ones, code = np.ones(len(bounds)), LINKS[family.links[0]].code
    space = np.empty(len(bounds)), np.empty_like(eta), np.zeros(100)
    known = working_bounds(family, bounds), np.array(family.constants)
    batch = Batch(code, ones, ones, ones, eta, *space, *known)
    censored_kernel(family)(batch, True)
    return batch.log_lik, batch.d_eta


def test_every_continuous_family_and_plain_count_has_a_case():
    assert set(CASES) == {name for name, family in FAMILIES.items() if family.has_tails}


@every_family
def test_probabilities(name):
    bounds, expected = bounds_and_logs(name)
    found = log_lik(family_of(name), bounds[:, :1], values_at(name, bounds))[:, 0]
    assert_allclose(found, expected, rtol=1e-8, atol=1e-12)
    assert_allclose(through_the_kernel(name, bounds)[0], expected, rtol=1e-8, atol=1e-12)


@every_family
def test_slopes(name):
    bounds, _ = bounds_and_logs(name)
    logs, slopes = through_the_kernel(name, bounds)
    for slope, step in zip(slopes, 1e-5 * np.eye(len(slopes)), strict=True):
        above, below = (through_the_kernel(name, bounds, side * step)[0] for side in (1, -1))
        size = 1 + np.abs(logs)
        assert_allclose(slope / size, (above - below) / 2e-5 / size, rtol=1e-6, atol=1e-7)


def test_a_standard_normal_between_10_and_11():
    at = values_at("gaussian", ETA + 2 * np.array([[10.0, 11], [-11, -10]]))
    assert_allclose(log_lik(FAMILIES["gaussian"], np.zeros((2, 1)), at), -53.231, atol=5e-4)


@pytest.mark.parametrize(
    ("name", "frozen", "lower", "upper"),
    [
        ("gaussian", stats.norm(ETA, 2), 30, np.inf),
        ("gaussian", stats.norm(ETA, 2), -np.inf, 1),
        ("lognormal", stats.lognorm(0.5, scale=np.exp(ETA)), 0, 1),
        ("beta", stats.beta(90 * float(SHARE), 90 * float(1 - SHARE)), 0.6, np.inf),
        ("gamma", stats.gamma(45, scale=np.exp(ETA) / 45), 1.5, 2),
        ("poisson", stats.poisson(np.exp(ETA)), 1, 4),
        ("poisson", stats.poisson(np.exp(ETA)), -np.inf, 2),
    ],
)
def test_a_censored_row_is_completed_from_within_its_bounds(name, frozen, lower, upper):
    at = values_at(name, np.array([[lower, upper]], float), (1, 4000))
    (y,) = completed(FAMILIES[name], np.ones((1, 1)), at, np.random.default_rng(1))
    assert lower < y.min() <= y.max() <= upper
    grid = np.quantile(y, np.linspace(0.02, 0.98, 20), method="lower")
    below = (frozen.sf(lower) - frozen.sf(grid)) / (frozen.sf(lower) - frozen.sf(upper))
    # Dvoretzky, Kiefer and Wolfowitz: a right sampler passes this bound once in 10,000 times.
    assert np.abs((y[:, None] <= grid).mean(axis=0) - below).max() < 0.0352


def test_cox_density_moments_and_simulation():
    times = np.array([1e-9, 0.2, np.exp(-1), 0.5, 1.2, 5, 900])
    hazards = np.array([float(cumulative_hazard(time)) for time in times])
    at = values_at("cox", shape=(len(times), 1))
    expected = baseline_at(np.log(times)) - np.log(times) + ETA - hazards
    assert_allclose(COX.log_density(times[:, None], at)[:, 0], expected, rtol=1e-9)
    assert_allclose(COX.cdf(times[:, None], at)[:, 0], -np.expm1(-hazards), rtol=1e-9)

    def moment(order):
        def part(time):
            return order * time ** (order - 1) * np.exp(-float(cumulative_hazard(time)))

        return integrate.quad(part, 0, np.exp(KNOTS[-1]), points=np.exp(KNOTS[:-1]))[0]

    assert_allclose(COX.mean(at), moment(1), rtol=1e-5)
    assert_allclose(COX.variance(at), moment(2) - moment(1) ** 2, rtol=1e-4)
    y = COX.simulate(lambda _: np.random.default_rng(1), values_at("cox", shape=(20_000, 1)))
    assert np.abs((y <= times).mean(axis=0) + np.expm1(-hazards)).max() < 0.0158
