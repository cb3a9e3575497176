"""Means of transformed outcomes, and integrals over new groups, against brute force."""

from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

import credibly as cr
from credibly.families import FAMILIES, LINKS, ParameterValues
from credibly.predict import interpolation
from credibly.predict.moments import transformed_mean
from credibly.predict.softmax_normal import mean_softmax
from credibly.predict.transforms import EXP, LOG, Step, Transform, WrittenOutcome

ROOT, SQUARE, CUBE = (Step("power", power) for power in (0.5, 2, 3))
PLUS_ONE = Step("linear", 1, 1)


def parameters(name, mu, **others):
    link = LINKS[FAMILIES[name].links[0]]
    others = {key: np.array([float(value)]) for key, value in others.items()}
    return ParameterValues(link.forward(np.array([[float(mu)]])), link, others)


@pytest.mark.parametrize(
    ("name", "mu", "others", "law", "steps", "limits"),
    [
        ("gaussian", 1, {"sigma": 2}, stats.norm(1, 2), [], (0, 2.5)),
        ("gaussian", 1, {"sigma": 1}, stats.norm(1, 1), [EXP], (0.5, 3)),
        ("gaussian", 1, {"sigma": 1}, stats.norm(1, 1), [SQUARE], (None, None)),
        ("gaussian", 1, {"sigma": 1}, stats.norm(1, 1), [CUBE], (None, None)),
        ("gaussian", -1, {"sigma": 3}, stats.norm(-1, 3), [Step("expit")], (None, None)),
        ("lognormal", 5, {"sigma": 1.5}, stats.lognorm(1.5, 0, np.exp(5)), [], (None, 300)),
        ("lognormal", 1, {"sigma": 1}, stats.lognorm(1, 0, np.e), [PLUS_ONE, LOG], (None, None)),
        ("student_t", 1, {"sigma": 2, "nu": 2.5}, stats.t(2.5, 1, 2), [], (0, None)),
        ("student_t", 3, {"sigma": 1, "nu": 5}, stats.t(5, 3, 1), [SQUARE], (None, None)),
        ("student_t", 1, {"sigma": 1, "nu": 4}, stats.t(4, 1, 1), [EXP], (None, 3)),
        ("gamma", 6, {"shape": 0.4}, stats.gamma(0.4, 0, 15), [LOG], (None, None)),
        ("gamma", 6, {"shape": 3}, stats.gamma(3, 0, 2), [], (None, 5)),
        ("gamma", 1, {"shape": 4}, stats.gamma(4, 0, 0.25), [EXP], (None, None)),
        ("weibull", 4, {"shape": 0.5}, stats.weibull_min(0.5, 0, 2), [], (None, 3)),
        ("weibull", 4, {"shape": 0.5}, stats.weibull_min(0.5, 0, 2), [ROOT], (1, 30)),
        ("beta", 0.2, {"phi": 5}, stats.beta(1, 4), [Step("logit")], (None, None)),
        ("poisson", 3, {}, stats.poisson(3), [ROOT], (None, None)),
        ("poisson", 150, {}, stats.poisson(150), [PLUS_ONE, LOG], (None, 160)),
        ("negative_binomial", 80, {"shape": 2}, stats.nbinom(2, 2 / 82), [ROOT], (2, None)),
    ],
)
def test_the_mean_of_a_clipped_transform(name, mu, others, law, steps, limits):
    transform = Transform(tuple(steps))
    lower, upper = (
        side if at is None else at for at, side in zip(limits, (-np.inf, np.inf), strict=True)
    )

    def of(y):
        return transform(np.clip(y, lower, upper) * np.ones(()))

    if FAMILIES[name].discrete:
        wanted = law.pmf(np.arange(5000)) @ of(np.arange(5000.0))
    else:
        kinks = [0, *(law.cdf(at) for at in limits if at is not None), 1]
        wanted = sum(integrate.quad(lambda p: of(law.ppf(p)), *ends)[0] for ends in pairwise(kinks))
    found = transformed_mean(
        FAMILIES[name], parameters(name, mu, **others), transform, lower, upper
    )
    assert found.item() == pytest.approx(wanted, rel=2e-5)


@pytest.mark.parametrize(
    ("name", "mu", "others", "steps"),
    [
        ("skew_normal", 1, {"sigma": 1, "alpha": 6}, [EXP]),
        ("contaminated_normal", 1, {"sigma": 0.2, "share": 0.1, "shift": 1, "spread": 0.7}, [EXP]),
        ("hurdle_gamma", 5, {"shape": 2, "hu": 0.3}, [PLUS_ONE, LOG]),
        ("hurdle_lognormal", 1, {"sigma": 1, "hu": 0.3}, [ROOT]),
        ("hurdle_negative_binomial", 90, {"shape": 1, "hu": 0.3}, [ROOT]),
        ("zero_inflated_poisson", 200, {"zi": 0.6}, [ROOT]),
    ],
)
def test_the_mean_of_a_transform_is_that_of_simulated_outcomes(name, mu, others, steps):
    family, at, transform = FAMILIES[name], parameters(name, mu, **others), Transform(tuple(steps))
    many = ParameterValues(np.repeat(at.eta, 200_000, axis=0), at.link, at.others)
    rng = np.random.default_rng(0)
    drawn = transform(family.simulate(lambda _: rng, many))
    found = transformed_mean(family, at, transform, -np.inf, np.inf).item()
    assert abs(found - drawn.mean()) < 4 * stats.sem(drawn, axis=None)


def test_a_mean_that_diverges_is_infinite():
    for name, others, step in [
        ("gamma", {"shape": 0.8}, EXP),
        ("student_t", {"sigma": 1, "nu": 3}, Step("power", 4)),
    ]:
        at = parameters(name, 1, **others)
        assert np.isinf(transformed_mean(FAMILIES[name], at, Transform((step,)), -np.inf, np.inf))


@pytest.mark.parametrize(
    "outcome",
    [
        "log(t)",
        "I(log10(t + 1))",
        "log(t, base = 3)",
        "log1p(t)",
        "scale(sqrt(t))",
        "I(-2 / t)",
        "I((t^0.3 - 1) / 0.3)",
        "I(100 - t / max(t))",
        "qlogis(t / 10)",
        "I(y^3)",
    ],
)
def test_a_transform_is_undone(outcome, table):
    fit = cr.fit(f"{outcome} ~ x", table, seed=1, draws=2)
    back = WrittenOutcome.of(fit.frame).to_the_column(fit.frame)
    assert_allclose(back(fit.observed.to_numpy()), table["y" if "y" in outcome else "t"])


@pytest.mark.parametrize("outcome", ["abs(y)", "I(y^2)", "log(t / abs(x))", "round(t)", "I(y > 1)"])
def test_a_transform_that_loses_something_is_not_undone(outcome, table):
    fit = cr.fit(f"{outcome} ~ x", table.assign(y=table["y"] - 1), seed=1, draws=2)
    for ask in (fit.expected, fit.predict, lambda **given: cr.means(fit, **given)):
        with pytest.raises(cr.ModelError, match="cannot be undone"):
            ask(original=True)


@pytest.mark.parametrize("sds", [(0.01, 0.2, 0), (1, 0.5, 2), (4, 3, 1)])
def test_the_mean_of_a_softmax(sds):
    etas, sds = np.array([0, 1.5, -0.5, -9]), np.array([0, *sds])
    nodes = np.linspace(-7, 7, 91)
    z = np.reshape(np.meshgrid([0], nodes, nodes, nodes), (4, -1))
    weights = special.softmax(-(z**2).sum(axis=0) / 2)
    wanted = special.softmax(etas[:, None] + sds[:, None] * z, axis=0) @ weights
    found = mean_softmax(etas[:, None, None], sds[:, None, None]).ravel()
    assert_allclose(found, wanted, rtol=1e-4)
    assert_allclose(found, wanted, atol=3e-6)


@pytest.mark.parametrize(
    ("method", "axes"),
    [(interpolation.chebyshev, 1), (interpolation.skeleton, 3)],
)
def test_an_interpolant_gives_the_values_of_every_row(method, axes):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (600, 1))
    inputs = {k: rng.normal(0, 0.2, 1000) + x * rng.normal(1, 0.1, 1000) for k in "abc"[:axes]}
    inputs["constant"] = rng.uniform(1, 2, 1000)

    def function(given):
        return (
            special.softmax([0 * given["a"], *(given[k] for k in "abc"[:axes])], axis=0)
            * (given["constant"])
        )

    assert_allclose(method(function, inputs)(slice(0, 600)), function(inputs), atol=1e-5)


def test_an_interpolant_declines_a_function_that_is_not_smooth():
    rng = np.random.default_rng(0)
    inputs = {"a": rng.normal(size=(200, 1)) + rng.normal(size=1000)}
    for method in (interpolation.chebyshev, interpolation.skeleton):
        assert method(lambda given: np.abs(given["a"])[None], inputs) is None
