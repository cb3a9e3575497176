"""The compiled log posterior: its values against plain SciPy, its gradient against differences."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import credibly as cr
from credibly.engines.sampler.array_density import ArrayDensity
from credibly.engines.sampler.mode import average_likelihood, find_mode
from credibly.engines.sampler.problem import Problem
from credibly.families import FAMILIES
from credibly.priors import Prior
from credibly.priors.distributions import DISTRIBUTIONS

rng = np.random.default_rng(0)
DATA = pd.DataFrame(
    {
        "x": rng.uniform(-1, 1, 60),
        "z": rng.normal(size=60),
        "real": rng.normal(3, 1, 60),
        "share": rng.beta(4, 3, 60),
        "count": rng.negative_binomial(3, 0.5, 60),
        "event": rng.integers(0, 2, 60),
        "n": 30,
        "w": rng.integers(1, 4, 60),
        "g": np.arange(60) // 10,
        "h": np.arange(60) % 4,
        "t": rng.permutation(np.cumsum(rng.choice([1, 2, 3], 60))),
    }
)
DATA["piled"] = (3 * DATA["share"] - 1.2).clip(0, 1)

DATA = DATA.assign(c=np.arange(60) % 4 - 1, upper=DATA["share"] * 1.3, k=np.arange(60) % 7)


def outcome_for(family):
    if family.piles:
        return "piled"
    if family.has_categories:
        return "h"
    if family.kind == "trials":
        return "count | trials(n)"
    return next(
        name
        for name in ("event", "count", "share")
        if family.support.holds(DATA[name]).all()
        and (name == "share" or family.discrete)
        and (name != "event" or family.kind == "binary")
    )


MODELS = [
    *(
        (
            f"{outcome_for(family)} ~ x" + " + offset(z / 100)" * (family.kind != "unordered"),
            {"family": name, "link": link, "weights": "w"},
        )
        for name, family in FAMILIES.items()
        for link in family.links
    ),
    ("real ~ x; sigma ~ z", {"weights": "w"}),
    ("real ~ x; sigma ~ 0 + factor(h)", {"family": "student_t"}),
    *(
        (
            f"{outcome_for(family)} ~ x; {parameter} ~ z + offset(x / 9)",
            {"family": name, "weights": "w"},
        )
        for name, family in FAMILIES.items()
        for parameter in family.formula_parameters
    ),
    ("count ~ x", {"family": "negative_binomial", "priors": {"shape": "lognormal(14, 1)"}}),
    ("real ~ x * z", {"priors": {"x": "cauchy(0, 1)"}}),
    ("share | cens(c, upper) ~ x; sigma ~ z", {"weights": "w"}),
    ("share | cens(c, upper) ~ x", {"family": "lognormal"}),
    ("share | cens(c, upper) ~ x; shape ~ z", {"family": "weibull"}),
    ("share | cens(c, upper) ~ x + offset(z + 9)", {"family": "cox", "weights": "w"}),
    ("count | cens(c, count + 2) ~ x", {"family": "negative_binomial"}),
    ("real | se(share) ~ x", {"family": "student_t"}),
    ("real ~ x + ar(t)", {}),
    ("real ~ x + ar(t, h)", {}),
    ("real ~ x + ar(z)", {}),
    *(
        ("real ~ x", {"priors": {"x": prior}})
        for prior in [
            "student_t(3, 1, 2)",
            "cauchy(0, 1)",
            "laplace(1, 1)",
            "exponential(2)",
            "gamma(2, 3)",
            "inv_gamma(2, 3)",
            "lognormal(0, 1)",
            "beta(2, 3)",
            "uniform(-1, 4)",
        ]
    ),
]
GROUPED = [
    ("real ~ x + (1 | g)", {"weights": "w"}),
    (
        "real ~ x + (x + z | g) + (1 | h)",
        {"priors": {"cor(g:Intercept,x)": "lkj(2)", "x": "normal(1, 2)"}},
    ),
    ("real ~ 0 + x + (x || g/h)", {}),
    ("count ~ x + (x + z | g) + (1 | h)", {"family": "negative_binomial", "weights": "w"}),
    ("real ~ x + z + (1 | g)", {"priors": {"x": "gamma(2, 1)", "z": "cauchy(0, 1)"}}),
    ("real ~ x + (1 | g) + ar(t, g)", {}),
    ("real ~ x + (x | g); sigma ~ z", {"family": "student_t"}),
    ("real | se(share) + cens(event) ~ x + (1 | t)", {}),
    ("real | se(share) ~ x + (1 | g)", {"weights": "w"}),
    ("Surv(share, event) ~ x + (x | g)", {"family": "cox"}),
    ("h ~ x * z + (x | g)", {"family": "ordinal"}),
    ("h ~ (1 | g)", {"family": "ordinal", "link": "probit"}),
    ("h ~ x + (1 | g)", {"family": "categorical"}),
    ("real ~ x + (1 | g); sigma ~ z + (1 | g)", {"weights": "w"}),
    ("piled ~ x + (1 | g); hu ~ z + (1 | h)", {"family": "hurdle_lognormal"}),
    ("count ~ x; zi ~ z + (x | h)", {"family": "zero_inflated_poisson"}),
    (
        "count ~ (1 | h); shape ~ (1 | g); zi ~ x",
        {"family": "zero_inflated_negative_binomial"},
    ),
]


@pytest.mark.parametrize(("formula", "options"), [m for m in MODELS if "ar(" not in m[0]])
def test_the_density_in_numpy_is_the_compiled_one(formula, options):
    if ";" not in formula and options.get("link") in {"logit", "log"}:
        # Shortcuts differ with weights and without.
        assert_same_density(formula, options | {"weights": None})
    assert_same_density(formula, options)


def assert_same_density(formula, options):
    fit, problem, points = near_the_mode(formula, options)
    order = [problem.scalars.index(name) for name in fit.model.layout.names]
    heights, gradients = problem.evaluate(points)
    found, slopes = ArrayDensity(fit.model).with_gradients(points[:, order])
    inside = np.isfinite(heights)
    assert (np.isfinite(found) == inside).all()
    assert_allclose(np.diff(found[inside]), np.diff(heights[inside]), atol=1e-6)
    assert_allclose(slopes[inside], gradients[inside][:, order], rtol=1e-3, atol=1e-3)


def near_the_mode(formula, options, count=3):
    fit = cr.fit(formula, DATA, prior_only=True, chains=1, draws=count, **options)
    problem = Problem(fit.model)
    centre, scale = find_mode(problem)
    points = np.random.default_rng(1).normal(size=(count, problem.size)) / 2
    points[:, : len(centre)] = centre + points[:, : len(centre)] @ scale.T
    return fit, problem, points


def assert_gradient_is_right(problem, point):
    steps = 1e-5 * np.eye(len(point))
    differences = (problem.evaluate(point + steps)[0] - problem.evaluate(point - steps)[0]) / 2e-5
    assert_allclose(
        problem.evaluate(point[None])[1][0], differences, rtol=1e-5, atol=1e-5, equal_nan=False
    )


SMOOTH = [
    ("real ~ s(x, k = 12) + (x | g)", {"weights": "w"}),
    ("real ~ s(x, z, k = 9) + ar(t)", {}),
    ("real ~ s(x, k = 9); sigma ~ s(z, k = 5) + (1 | g)", {}),
    ("count ~ s(x, by = factor(h), k = 5) + s(t, period = 7)", {"family": "poisson"}),
    ("event ~ s(x, k = 5) + (1 | g) + (1 | h)", {"family": "bernoulli"}),
    ("h ~ s(t, period = 7)", {"family": "ordinal"}),
    ("h ~ s(x, k = 5)", {"family": "categorical"}),
]


@pytest.mark.parametrize(("formula", "options"), MODELS + GROUPED + SMOOTH, ids=str)
def test_gradient(formula, options):
    _, problem, points = near_the_mode(formula, options)
    assert_gradient_is_right(problem, points[0])


@pytest.fixture
def large_terms(monkeypatch):
    """Terms of 6 levels or more stay out of the factor."""
    monkeypatch.setattr("credibly.engines.sampler.latent._MANY_LEVELS", 6)
    monkeypatch.setattr("credibly.engines.sampler.latent._FREE_WORK", 0)
    monkeypatch.setattr("credibly.engines.sampler.latent._WORK_PER_ENTRY", 0)


LARGE = [
    ("event ~ x + (x + z | g)", {"family": "bernoulli"}),
    ("count ~ x + (x | g/h) + (1 | t)", {"family": "poisson", "weights": "w"}),
    ("count ~ x + (x || g) + (z | k) + (x | h)", {"family": "negative_binomial"}),
    ("real ~ x + (x | g) + (1 | k)", {"priors": {"x": "gamma(2, 1)"}}),
    ("real ~ x + (1 | g); sigma ~ z + (1 | g)", {}),
    ("h ~ (1 | g)", {"family": "ordinal"}),
]


@pytest.mark.parametrize(("formula", "options"), [*LARGE, SMOOTH[4]], ids=str)
def test_gradient_with_large_terms(large_terms, formula, options):
    _, problem, points = near_the_mode(formula, options)
    assert problem.field.apart
    assert_gradient_is_right(problem, points[0])


def precision_of_z(formula, **options):
    """Of a normal model, for which it is the same everywhere; with the slopes in z at 0."""
    _, problem, points = near_the_mode(formula, {"priors": {"x": "normal(0, 1)"}, **options})
    count = len(problem.scalars)
    average_likelihood(problem, points[:1])
    centre = np.r_[points[0, :count], np.zeros(problem.size - count)]
    slopes = problem.evaluate(np.vstack([centre, centre + np.eye(problem.size)[count:]]))[1]
    return problem, slopes[0, count:] - slopes[1:, count:], slopes[0, count:]


@pytest.mark.parametrize("terms", ["(x | g/h) + (1 | t)", "(x || g) + (x | h)"])
def test_nested_terms_are_whitened_exactly(large_terms, terms):
    problem, precision, slopes = precision_of_z(f"real ~ x + {terms}")
    assert problem.field.apart
    assert not problem.field.is_crossed
    assert_allclose(precision, np.eye(len(precision)), atol=1e-5)
    assert_allclose(slopes, 0, atol=1e-5)


def test_the_wide_directions_of_crossed_terms_are_found(large_terms):
    sds = dict.fromkeys(["sd(g:Intercept)", "sd(k:Intercept)"], "lognormal(1, 0.1)")
    problem, precision, slopes = precision_of_z("real ~ x + (1 | g) + (1 | k)", priors=sds)
    directions, found = problem.whitening.wide_directions()
    values, vectors = np.linalg.eigh(precision)
    assert_allclose(slopes, 0, atol=1e-5)
    assert_allclose(found, values[:1] ** -0.5, rtol=1e-4)
    assert_allclose(np.abs(directions @ vectors[: problem.field.apart, 0]), 1, rtol=1e-4)


def log_prior(fit, draws):
    total = 0
    for name, text in fit.priors.items():
        prior = Prior.parse(text, name)
        if prior.name != "lkj":
            total += DISTRIBUTIONS[prior.name].frozen(stats, *prior.arguments).logpdf(draws[name])
    return total


def log_jacobian(problem, point):
    """Of the map from coordinates to parameters, correlations and group effects, by differences."""
    steps = 1e-5 * np.eye(len(point))
    ends = []
    for points in (point + steps, point - steps):
        found = problem.posterior(points.T.copy(), np.random.default_rng(0)).blocks
        if problem.target.collapsed:
            parts = [block.values for key, block in found.items() if key != "mu"]
        else:
            parts = [block.values for block in found.values()]
            parts += [block.effects.reshape(-1, len(point)) for block in found.values()]
        ends.append(np.vstack(parts))
    return np.linalg.slogdet((ends[0] - ends[1]) / 2e-5)[1]


def covariance_of(term, draw):
    sds, correlation = np.array([draw[name] for name in term.sd_names]), np.eye(len(term.effects))
    for name, (i, j) in zip(term.cor_names, term.pairs, strict=True):
        correlation[i, j] = correlation[j, i] = draw[name]
    return correlation * np.outer(sds, sds), correlation


@pytest.mark.parametrize(("formula", "options"), MODELS + GROUPED, ids=str)
def test_value(formula, options):
    assert_value_is_right(*near_the_mode(formula, options))


@pytest.mark.parametrize(("formula", "options"), LARGE, ids=str)
def test_value_with_large_terms_and_soft_sds(large_terms, formula, options):
    fit, problem, points = near_the_mode(formula, options)
    problem.target.priors.is_soft[problem.target.priors.lower == 0] = 1
    assert_gradient_is_right(problem, points[0])
    assert_value_is_right(fit, problem, points)


def assert_value_is_right(fit, problem, points):
    posterior = problem.posterior(points.T.copy(), np.random.default_rng(0))
    fit, model = replace(fit, posterior=posterior), fit.model
    rows, x, y = model.rows, model.rows.columns["mu"].values, model.rows.observed
    copies = np.arange(60).repeat(1 if rows.weights is None else rows.weights.astype(int))
    expected = []
    for k, point in enumerate(points):
        draw = {
            name: values[k]
            for block in model.layout.blocks
            for name, values in zip(block.names, posterior.blocks[block.key].values, strict=True)
        }
        total, spread = log_jacobian(problem, point), 0
        for group in model.groups:
            found, (z, codes, _) = (
                posterior.blocks[group.key],
                vars(rows.columns[group.key]).values(),
            )
            covariance, correlation = covariance_of(group.term, draw)
            for name in group.term.cor_names[:1]:
                total += (model.priors[name].arguments[0] - 1) * np.linalg.slogdet(correlation)[1]
            spread += z @ covariance @ z.T * (codes[:, None] == codes)
            if not problem.target.collapsed:
                total += (
                    stats.multivariate_normal(cov=covariance).logpdf(found.effects[:, :, k]).sum()
                )

        if problem.target.collapsed:
            means, sds = model.normal_priors()
            marginal = (spread + x * sds**2 @ x.T)[copies][:, copies] + draw["sigma"] ** 2 * np.eye(
                len(copies)
            )
            total += stats.multivariate_normal((x @ means)[copies], marginal).logpdf(y[copies])
            draw |= dict(zip(model.mean.coefficients.names, means, strict=True))
        elif rows.times is not None:
            lags, same = (
                np.abs(rows.times.steps[:, None] - rows.times.steps),
                rows.times.series[:, None] == rows.times.series,
            )
            errors = draw["sigma"] ** 2 / (1 - draw["ar"] ** 2) * draw["ar"] ** lags * same
            total += stats.multivariate_normal(fit.expected().values[k], errors).logpdf(y)
        else:
            total += fit.log_lik().values[k, copies].sum()
        expected.append(total + log_prior(fit, draw))
    assert_allclose(
        np.diff(problem.evaluate(points)[0]), np.diff(expected), atol=1e-6, equal_nan=False
    )
