"""Expressions give exact values and derivatives, on arrays and in compiled code."""

import numpy as np
import pytest
from scipy import special

import credibly as cr
from credibly.expression import Expression
from credibly.formula.arithmetic import Arithmetic
from credibly.formula.nodes import Name
from credibly.formula.syntax import parse_expression

CASES = {
    "a + b - a * b / (1 + a)": lambda a, b: a + b - a * b / (1 + a),
    "-a^b + a^2 * b^3 + b^(a - 3)": lambda a, b: -(a**b) + a**2 * b**3 + b ** (a - 3),
    "exp(a) * expm1(b) + log(a) / log1p(b)": lambda a, b: (
        np.exp(a) * np.expm1(b) + np.log(a) / np.log1p(b)
    ),
    "sqrt(a) * abs(a - b) + log2(a) * log10(b)": lambda a, b: (
        np.sqrt(a) * np.abs(a - b) + np.log2(a) * np.log10(b)
    ),
    "sin(a) * cos(b) + tan(a / 3) * atan(b) + tanh(a * b)": lambda a, b: (
        np.sin(a) * np.cos(b) + np.tan(a / 3) * np.arctan(b) + np.tanh(a * b)
    ),
    "plogis(a - b) * pnorm(a * b)": lambda a, b: special.expit(a - b) * special.ndtr(a * b),
    "pmin(a, b) * 2 + pmax(a, 1)": lambda a, b: np.minimum(a, b) * 2 + np.maximum(a, 1),
    "ifelse(a > b, log(a - b), a * b) + (a <= 1) * b": lambda a, b: (
        np.where(a > b, np.log(np.abs(a - b)), a * b) + (a <= 1) * b
    ),
}


def expression_of(text, names):
    return Arithmetic({Name(n): Expression.of(n) for n in names}).of(parse_expression(text))


@pytest.mark.parametrize("text", CASES)
def test_values_and_derivatives_match_numpy(text):
    a, b = np.random.default_rng(1).uniform(0.2, 2, (2, 50))
    value, slopes = expression_of(text, "ab").with_slopes({"a": a, "b": b}, [*"ab"])
    f, h = CASES[text], 1e-6
    np.testing.assert_allclose(value, f(a, b), rtol=1e-12)
    np.testing.assert_allclose(slopes["a"], (f(a + h, b) - f(a - h, b)) / (2 * h), atol=1e-6)
    np.testing.assert_allclose(slopes["b"], (f(a, b + h) - f(a, b - h)) / (2 * h), atol=1e-6)


def test_a_dose_of_zero_is_ordinary():
    hill = expression_of("d^h / (d^h + 1)", "dh")
    value, slopes = hill.with_slopes({"d": np.array([0.0, 1, 2]), "h": 2.0}, [*"h"])
    np.testing.assert_allclose(value, [0, 0.5, 0.8])
    np.testing.assert_allclose(slopes["h"], [0, 0, 0.1109], atol=5e-5)


@pytest.mark.parametrize("text", ["1 / (1 + (d / e)^h)", "plogis((log(e) - log(d)) * h)"])
def test_a_shallow_curve_has_no_slope_in_its_parameters_at_a_dose_of_zero(text):
    at = {"d": np.zeros(1), "e": np.float64(2), "h": np.float64(0.5)}
    value, slopes = expression_of(text, "deh").with_slopes(at, [*"eh"])
    assert (value, slopes["e"], slopes["h"]) == (1, 0, 0)


@pytest.mark.parametrize(
    ("names", "expected"), [("a", True), ("ab", True), ("ac", False), ("k", False)]
)
def test_linearity_is_joint(names, expected):
    assert (
        expression_of("c * (a + (b - a) * exp(k)) / 2", "abck").is_linear_in([*names]) is expected
    )


def test_compiled_code_agrees_with_arrays_for_every_operation():
    from credibly.engines.curves.space import CurveSpace
    from credibly.engines.sampler.problem import Problem

    rng = np.random.default_rng(2)
    table = {"x": np.r_[0, rng.uniform(0.2, 2, 299)], "y": rng.normal(size=300)}
    table["level"] = np.arange(300) % 3
    parts = [text.replace("b", "(b + x)").replace("a(b + x)s", "abs") for text in CASES]
    formula = f"y ~ nl(({' + '.join(parts)} + x^a) / 20); a ~ x; sigma ~ mo(level)"
    priors = {"a": "uniform(0.8, 1.5)", "a_x": "uniform(-0.1, 0.1)", "b": "uniform(0.2, 1)"}
    fit = cr.fit(formula, table, priors=priors, prior_only=True, draws=2, seed=1)
    problem, space = Problem(fit.model), CurveSpace(fit.model)
    points = rng.normal(0, 0.3, (3, problem.size))
    log_ps, gradients = problem.evaluate(points)

    values = points.T.copy()
    posterior = problem.posterior(values, rng)
    own = space.at(posterior)
    # The two have other coordinates, but each is an affine map of the other's.
    assert np.ptp(log_ps - space.log_density(own)) < 1e-8
    for j, step in enumerate(1e-6 * np.eye(problem.size)):
        change = problem.evaluate(points + step)[0] - problem.evaluate(points - step)[0]
        np.testing.assert_allclose(gradients[:, j], change / 2e-6, rtol=1e-5, atol=1e-4)
