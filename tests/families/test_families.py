"""Every family and link against SciPy, into the far tails."""

from functools import cache, partial

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from scipy.special import gammaln

from credibly.families import FAMILIES, LINKS, ParameterValues
from credibly.families.special import digamma, log_add, log_gamma, log_normal_cdf
from credibly.seeds import generator


class Mixture:
    def __init__(self, share, first, second):
        self.weights, self.parts = np.array([share, 1 - share]), (first, second)

    def logpdf(self, y):
        return special.logsumexp([log_density(p, y) for p in self.parts], 0, self.weights[:, None])

    def cdf(self, y):
        return self.weights @ [part.cdf(y) for part in self.parts]

    def mean(self):
        return self.weights @ [part.mean() for part in self.parts]

    def var(self):
        return self.weights @ [p.var() + p.mean() ** 2 for p in self.parts] - self.mean() ** 2


class AboveZero:
    def __init__(self, counts):
        self.counts, self.share = counts, counts.sf(0)

    def logpmf(self, y):
        return np.where(y > 0, self.counts.logpmf(y) - np.log(self.share), -np.inf)

    def cdf(self, y):
        return 1 - self.counts.sf(y) / self.share

    def mean(self):
        return self.counts.mean() / self.share

    def var(self):
        return self.counts.moment(2) / self.share - self.mean() ** 2


def hurdle(above):
    return lambda mu: Mixture(0.3, ZERO, above(mu))


def ordered_beta(mu):
    zero, one = special.expit([-1 - special.logit(mu), special.logit(mu) - 2])
    ends = stats.bernoulli(one / (zero + one))
    return Mixture(zero + one, ends, stats.beta(7 * mu, 7 - 7 * mu))


def log_density(frozen, y):
    return frozen.logpmf(y) if hasattr(frozen, "logpmf") else frozen.logpdf(y)


def skew_normal(mu, alpha):
    scale = 2 / stats.skewnorm(alpha).std()
    return stats.skewnorm(alpha, mu - scale * stats.skewnorm(alpha).mean(), scale)


def negative_binomial(mu):
    return stats.nbinom(0.7, 0.7 / (0.7 + mu))


class ComPoisson:
    """By summing the first 400 terms, at the rate that gives the mean."""

    def __init__(self, mu, shape):
        self.k, self.shape = np.arange(400), shape
        self.log_rate = optimize.brentq(self._excess, -9, 9 * shape, (mu,), xtol=1e-14)

    def _excess(self, log_rate, mu):
        self.log_rate = log_rate
        return self.mean() - mu

    def logpmf(self, y):
        own, every = (k * self.log_rate - self.shape * gammaln(k + 1) for k in (y, self.k))
        return own - special.logsumexp(every)

    def cdf(self, y):
        return (self.k <= y[:, None]) @ np.exp(self.logpmf(self.k))

    def mean(self):
        return self.k @ np.exp(self.logpmf(self.k))

    def var(self):
        return self.k**2 @ np.exp(self.logpmf(self.k)) - self.mean() ** 2


ZERO = stats.bernoulli(0)
REALS, POSITIVES = [-1e4, -60, -12, -3, 0, 1, 9, 70, 1e4], [1e-30, 1e-3, 0.5, 4, 300, 1e6]
COUNTS = [0, 1, 2, 7, 60, 5000]
CASES = [
    ("gaussian", {"sigma": 2}, lambda mu: stats.norm(mu, 2), REALS),
    ("student_t", {"sigma": 2, "nu": 6.5}, lambda mu: stats.t(6.5, mu, 2), REALS),
    (
        "contaminated_normal",
        {"sigma": 3, "share": 0.2, "shift": -5, "spread": 4},
        lambda mu: Mixture(0.2, stats.norm(mu - 5, 5), stats.norm(mu, 3)),
        REALS,
    ),
    ("skew_normal", {"sigma": 2, "alpha": 3}, partial(skew_normal, alpha=3), [-20, *REALS[2:]]),
    ("skew_normal", {"sigma": 2, "alpha": -0.4}, partial(skew_normal, alpha=-0.4), REALS[1:]),
    ("lognormal", {"sigma": 0.5}, lambda mu: stats.lognorm(0.5, scale=np.exp(mu)), POSITIVES),
    ("gamma", {"shape": 2.5}, lambda mu: stats.gamma(2.5, scale=mu / 2.5), POSITIVES),
    (
        "weibull",
        {"shape": 1.7},
        lambda mu: stats.weibull_min(1.7, scale=mu / special.gamma(1 + 1 / 1.7)),
        POSITIVES,
    ),
    ("beta", {"phi": 7}, lambda mu: stats.beta(7 * mu, 7 - 7 * mu), [1e-30, 0.01, 0.6, 1 - 1e-12]),
    ("bernoulli", {}, stats.bernoulli, [0, 1]),
    ("binomial", {"trials": 400}, lambda mu: stats.binom(400, mu), [0, 1, 150, 280, 399, 400]),
    *(
        (
            "beta_binomial",
            {"trials": n, "phi": phi},
            lambda mu, n=n, phi=phi: stats.betabinom(n, phi * mu, phi - phi * mu),
            [0, 1, 150, 0.3 * n, 0.6 * n, 0.8 * n, n - 90, n - 1, n],
        )
        for n, phi in [(400, 0.8), (2000, 60), (2000, 9000)]
    ),
    (
        "ordered_beta",
        {"phi": 7, "cutpoint[1]": -1, "cutpoint[2]": 2},
        ordered_beta,
        [0, 1e-30, 0.01, 0.6, 1 - 1e-12, 1],
    ),
    ("hurdle_poisson", {"hu": 0.3}, hurdle(lambda mu: AboveZero(stats.poisson(mu))), COUNTS),
    (
        "hurdle_negative_binomial",
        {"shape": 0.7, "hu": 0.3},
        hurdle(lambda mu: AboveZero(negative_binomial(mu))),
        COUNTS,
    ),
    (
        "hurdle_gamma",
        {"shape": 2.5, "hu": 0.3},
        hurdle(lambda mu: stats.gamma(2.5, scale=mu / 2.5)),
        [0, *POSITIVES],
    ),
    (
        "hurdle_lognormal",
        {"sigma": 0.5, "hu": 0.3},
        hurdle(lambda mu: stats.lognorm(0.5, scale=np.exp(mu))),
        [0, *POSITIVES],
    ),
    ("poisson", {}, stats.poisson, COUNTS),
    *(("com_poisson", {"shape": nu}, partial(ComPoisson, shape=nu), COUNTS) for nu in (0.1, 3)),
    ("loglogistic", {"shape": 3.5}, lambda mu: stats.fisk(3.5, scale=mu), POSITIVES[:5]),
    ("negative_binomial", {"shape": 0.7}, negative_binomial, COUNTS),
    (
        "zero_inflated_poisson",
        {"zi": 0.3},
        lambda mu: Mixture(0.3, ZERO, stats.poisson(mu)),
        COUNTS,
    ),
    (
        "zero_inflated_negative_binomial",
        {"shape": 0.7, "zi": 0.3},
        lambda mu: Mixture(0.3, ZERO, negative_binomial(mu)),
        COUNTS,
    ),
]
MEANS = {
    "identity": 0.6,
    "log": np.exp(0.6),
    "inverse": 1 / 0.6,
    "sqrt": 0.36,
    "logit": stats.logistic.cdf(0.6),
    "probit": stats.norm.cdf(0.6),
    "cloglog": stats.gumbel_l.cdf(0.6),
}
every_case = pytest.mark.parametrize(
    ("family", "link", "others", "oracle", "points"),
    [
        pytest.param(
            FAMILIES[name],
            link,
            others,
            oracle(MEANS[link]),
            np.array(points, float),
            id=f"{name}-{link}",
        )
        for name, others, oracle, points in CASES
        for link in FAMILIES[name].links
    ],
)


def draws(link, others, shape):
    own = {k: np.array([v], float) for k, v in others.items()}
    return ParameterValues(np.full(shape, 0.6), LINKS[link], own, own.pop("trials", 1.0))


def test_every_family_has_a_case():
    """Categories and cox, whose parameters follow the data, have theirs in other files."""
    fixed = {n for n, f in FAMILIES.items() if not f.has_categories} - {"cox"}
    assert {name for name, *_ in CASES} == fixed


@every_case
def test_density_and_cdf(family, link, others, oracle, points):
    at, y = draws(link, others, (len(points), 1)), points[:, None]
    assert_allclose(family.log_density(y, at)[:, 0], log_density(oracle, points), rtol=1e-9)
    assert_allclose(family.cdf(y, at)[:, 0], oracle.cdf(points), rtol=1e-6, atol=1e-305)
    if family.discrete:
        assert not family.cdf(0 * y - 1, at).any()
    step = np.where(family.has_mass(points), np.exp(log_density(oracle, points)), 0)
    assert_allclose((family.cdf(y, at) - family.cdf_below(y, at))[:, 0], step, atol=1e-7)


@every_case
def test_moments_and_simulation(family, link, others, oracle, points):
    at = draws(link, others, (1, 1))
    assert_allclose(
        [family.mean(at).item(), family.variance(at).item()], [oracle.mean(), oracle.var()]
    )
    y = family.simulate(cache(partial(generator, 0)), draws(link, others, (20_000, 1)))[:, 0]
    grid = np.quantile(y, np.linspace(0.01, 0.99, 25), method="lower")
    # Dvoretzky, Kiefer and Wolfowitz: a right sampler passes this bound once in 10,000 times.
    assert np.abs((y[:, None] <= grid).mean(axis=0) - oracle.cdf(grid)).max() < 0.0158


@every_case
def test_simulation_does_not_depend_on_blocks(family, link, others, oracle, points):
    whole = family.simulate(cache(partial(generator, 0)), draws(link, others, (6, 5)))
    streams = cache(partial(generator, 0))
    parts = [family.simulate(streams, draws(link, others, (rows, 5))) for rows in (1, 3, 2)]
    assert_allclose(np.vstack(parts), whole)


@pytest.mark.parametrize(
    ("link", "oracle"),
    [("logit", stats.logistic), ("probit", stats.norm), ("cloglog", stats.gumbel_l)],
)
def test_probabilities_keep_their_digits_far_out(link, oracle):
    eta = np.array([-300.0, -40, -5, 0, 3, 40, 300])
    assert_allclose(LINKS[link].log_mean(eta), oracle.logcdf(eta), rtol=1e-6, atol=1e-15)
    assert_allclose(LINKS[link].log_rest(eta), oracle.logsf(eta), rtol=1e-12)


def test_special_functions():
    for x in np.geomspace(1e-6, 1e6, 40):
        assert digamma(x) == pytest.approx(special.digamma(x), rel=1e-12, abs=1e-12)
    for z in [-1e3, -31, -29, -3, 0, 4]:
        expected = mpmath.log(mpmath.ncdf(z)), mpmath.npdf(z) / mpmath.ncdf(z)
        assert log_normal_cdf(z) == pytest.approx([float(value) for value in expected], rel=1e-10)
    for a in np.r_[np.linspace(-40, 40, 801), -650, 650]:
        assert log_add(a, 0.0) == pytest.approx(
            (np.logaddexp(a, 0), special.expit(a)), rel=1e-12, abs=0
        )


def test_log_gamma_equals_scipy():
    x = np.r_[np.geomspace(1e-300, 1e300, 601), np.linspace(0.01, 12, 500)]
    assert_allclose([log_gamma(value) for value in x.tolist()], gammaln(x), rtol=1e-14, atol=2e-14)
