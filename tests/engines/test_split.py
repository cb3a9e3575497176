"""Split Hamiltonian Monte Carlo: its algebra against dense algebra, its draws against NUTS."""

import numpy as np
import pandas as pd
import pytest
from engines.test_density import DATA, GROUPED, LARGE, MODELS, SMOOTH
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats
from support import assert_same_posterior

import credibly as cr
from calibration.scenarios import SCENARIOS
from credibly.engines.coordinates import posterior_of
from credibly.engines.newton import Mode
from credibly.engines.sampler import compiler
from credibly.engines.sampler.packing import in_kernel_order, merged
from credibly.engines.sampler.starts import starts_of
from credibly.engines.split.field import Field
from credibly.engines.split.hyperparameters import Hyperparameters
from credibly.engines.split.likelihood import Likelihood
from credibly.engines.split.pattern import Pattern
from credibly.engines.split.reference import Drift, Reference
from credibly.engines.split.warp import Warp
from credibly.families.censoring import log_lik

LATENT = [each for each in GROUPED + SMOOTH + LARGE if "ar(" not in each[0]]
MAP = pd.DataFrame([(0, 1), (1, 2), (2, 0), (2, 3), (4, 5), (5, 6)])
STRUCTURED = [
    ("count ~ x + car(W, k) + (1 | h)", {"family": "poisson", "matrices": {"W": MAP}}),
    ("count ~ x + ar(t)", {"family": "poisson"}),
    ("real ~ x + (x | p | g); sigma ~ (1 | p | g)", {}),
]


def parts_of(formula, options, data=DATA):
    """Return the likelihood, the hyperparameters, and three points near the start of each."""
    model = cr.fit(formula, data, prior_only=True, chains=1, draws=3, **options).model
    starts, rng = starts_of(model), np.random.default_rng(1)
    field = Field(model, in_kernel_order(model, merged(model.rows)), starts)
    prior = Hyperparameters(field, starts)
    x = np.r_[np.zeros(field.latent), field.scalars.guesses[-1]][:, None]
    points = prior.coordinates.guesses[0][:, None] + rng.normal(0, 0.3, (len(prior.names), 3))
    return Likelihood(field), prior, x + rng.normal(0, 0.02, (field.size, 3)), points


@pytest.mark.parametrize(
    ("formula", "options"), [m for m in MODELS if "ar(" not in m[0]] + LATENT + STRUCTURED, ids=str
)
def test_the_likelihood_is_the_one_that_scores_use(monkeypatch, formula, options):
    monkeypatch.setattr("credibly.engines.split.likelihood._ROWS_PER_TILE", 25)
    likelihood, prior, x, points = parts_of(formula, options)
    field, model = likelihood.field, likelihood.field.model
    values, log_prior, _ = field.scalars.with_prior(x[field.latent :])
    free = {b.key: x[field.spans[b.key]].reshape(-1, b.term.width, 3) for b in field.terms}
    drawn = posterior_of(
        model, dict(zip(field.names, values, strict=True)) | prior.named(points), free
    )
    rows = model.rows
    by_row = log_lik(model.family, rows.observed[:, None], model.parameters_at(rows, drawn, 0))
    wanted = (np.ones(len(rows)) if rows.weights is None else rows.weights) @ by_row + log_prior
    found, gradient = likelihood(x)
    assert_allclose(np.diff(found), np.diff(wanted), atol=1e-6, equal_nan=False)

    steps = 1e-6 * np.eye(field.size)
    differences = (likelihood(x[:, :1] + steps)[0] - likelihood(x[:, :1] - steps)[0]) / 2e-6
    assert_allclose(gradient[:, 0], differences, rtol=1e-3, atol=1e-3, equal_nan=False)


def dense(quadratic):
    first, border = quadratic.inner.shape[0], quadratic.border
    return np.block([[quadratic.inner.toarray(), border[:first]], [border.T]])


def dense_prior(likelihood, prior, point):
    """Return Q and log |Q| less a constant, by the route that NUTS takes."""
    field, named = likelihood.field, {k: v[0] for k, v in prior.named(point[:, None]).items()}
    q, total = np.zeros((field.size, field.size)), 0.0
    for block in field.terms:
        weights, within, log_determinant = block.precision(named)
        parts = zip(weights, block.term.structure.free_matrices, strict=True)
        own = field.spans[block.key]
        q[own, own] = np.kron(sum(w * m.toarray() for w, m in parts), within)
        total += log_determinant
    return q, total


@pytest.mark.parametrize(("formula", "options"), [*LARGE[:3], SMOOTH[3], *STRUCTURED[:2]], ids=str)
def test_the_reference_is_the_normal_of_its_quadratic(formula, options):
    likelihood, prior, x, points = parts_of(formula, options | {"family": "poisson"})
    size, quadratic = len(x), likelihood.quadratic(x[:, :1])[1]
    gradients = likelihood(x[:, :1] + 1e-6 * np.eye(size))[1] - likelihood(x[:, :1])[1]
    assert_allclose(dense(quadratic), -gradients / 1e-6, rtol=2e-3, atol=1e-3)

    reference = Reference(Pattern(likelihood.field, prior), prior, quadratic, points[:, 0])
    for point in points.T:
        normal = reference.given(prior.at(point[:, None].repeat(size, 1)))
        q, log_determinant = dense_prior(likelihood, prior, point)
        mean, covariance = (
            reference.field(normal, np.zeros((size, size))),
            np.linalg.inv(dense(quadratic) + q),
        )
        root = reference.field(normal, np.eye(size)) - mean
        assert_allclose(root @ root.T, covariance, atol=1e-9)
        assert_allclose(
            mean[:, 0] - x[:, 0], covariance @ (quadratic.slope - q @ x[:, 0]), atol=1e-8
        )
        assert_allclose(reference.prior_gradient(normal, np.eye(size)), -q, atol=1e-9)
        log_prior = prior.coordinates.with_prior(point[:, None])[1]
        assert_allclose(
            normal.log_density, log_prior[0] + log_determinant / 2 + np.linalg.slogdet(root)[1]
        )


def test_crossed_terms_keep_their_mean_and_the_coefficients_covariance(monkeypatch):
    for name in ("_FREE_WORK", "_WORK_PER_ROW"):
        monkeypatch.setattr(f"credibly.engines.split.pattern.{name}", 0)
    monkeypatch.setattr("credibly.engines.split.pattern._FEW_LEVELS", 4)
    formula = "count ~ x + (x | g) + (1 | k) + (1 | h)"
    likelihood, prior, x, points = parts_of(formula, {"family": "poisson"})
    size, quadratic = len(x), likelihood.quadratic(x[:, :1])[1]
    pattern = Pattern(likelihood.field, prior)
    assert set(pattern.nests) == {0, 1}
    reference = Reference(pattern, prior, quadratic, points[:, 0])
    normal = reference.given(prior.at(points[:, :1].repeat(size, 1)))
    q, rest = dense_prior(likelihood, prior, points[:, 0])[0], len(pattern.nests)
    mean, covariance = (
        reference.field(normal, np.zeros((size, size))),
        np.linalg.inv(dense(quadratic) + q),
    )
    root = reference.field(normal, np.eye(size)) - mean
    assert_allclose((root @ root.T)[rest:], covariance[rest:], atol=1e-5)
    assert_allclose(mean[:, 0] - x[:, 0], covariance @ (quadratic.slope - q @ x[:, 0]), atol=1e-4)
    assert_allclose(reference.whitened(normal, mean + root), np.eye(size), atol=1e-9)
    assert_allclose(reference.whitened_gradient(normal, np.eye(size)), root.T, atol=1e-9)
    assert_allclose(np.log(normal.sds).sum(axis=0), np.linalg.slogdet(root)[1])


def test_a_drift_keeps_the_map_invertible_and_its_jacobian_right():
    likelihood, prior, x, points = parts_of(*LARGE[0])
    rng, size = np.random.default_rng(0), len(x)
    reference = Reference(
        Pattern(likelihood.field, prior), prior, likelihood.quadratic(x)[1], points[:, 0]
    )
    setting = prior.at(points[:, :1].repeat(size, 1))
    reference.drift = Drift(points[:, 1:2], 1.0, *rng.normal(0, 0.3, (2, size, len(points))))
    normal = reference.given(setting)
    drawn = reference.field(normal, np.eye(size))
    assert_allclose(reference.whitened(normal, drawn), np.eye(size), atol=1e-9)
    root = drawn - reference.field(normal, np.zeros((size, size)))
    assert_allclose(normal.log_density - setting.log_density, np.linalg.slogdet(root)[1])


def test_the_warp_keeps_the_mode_and_gives_its_own_slopes():
    mode = Mode(np.array([0.3, -2.0, 1.0, 0.5]), np.diag([0.05, 2.0, 0.4, 1.0]), 0.0)
    warp = Warp(mode, np.array([500, 4, 0, 0]), np.array([False, False, True, False]))
    assert_allclose(warp(warp.mode.centre[:, None])[0][:, 0], mode.centre)
    points = warp.mode.centre[:, None] + np.linspace(-5, 5, 11)
    slopes = (warp(points + 1e-5)[0] - warp(points - 1e-5)[0]) / 2e-5
    assert_allclose(np.exp(warp(points)[1]), slopes, rtol=1e-6)


def test_only_equal_rows_are_merged():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.integers(1, 3, (400, 5)), columns=["y", "x", "g", "o", "c"])
    data["x"], data["w"] = 1e9 + data["x"], rng.integers(1, 5, 400)
    formula = "y | cens(c - 1) ~ x + offset(o) + (1 | g)"
    rows = merged(cr.fit(formula, data, weights="w", prior_only=True, draws=2).model.rows)
    assert sorted(rows.weights) == sorted(data.groupby([*"yxgoc"])["w"].sum())


@pytest.mark.parametrize("name", ["many groups, crossed, binomial", "groups, slopes, poisson"])
def test_its_draws_agree_with_nuts(monkeypatch, name):
    for limit in ("_FREE_WORK", "_WORK_PER_ROW"):
        monkeypatch.setattr(f"credibly.engines.split.pattern.{limit}", 0)
    monkeypatch.setattr("credibly.engines.split.pattern._FEW_LEVELS", 8)
    scenario, rng = SCENARIOS[name], np.random.default_rng(0)
    data = scenario.table.assign(y=scenario.simulate(rng, scenario.draw_truth(rng)))
    fit = cr.fit(scenario.formula, data, family=scenario.family, priors=scenario.priors, seed=1)
    nuts = fit.update(engine="nuts", seed=2)
    assert (fit.engine, fit.trouble) == ("hmc", None)
    assert_same_posterior(fit, nuts)
    ours, theirs = fit.group_effects(), nuts.group_effects()
    assert (abs(ours["mean"] - theirs["mean"]) < 0.15 * ours["sd"]).all()


def test_two_batches_draw_the_same_on_any_number_of_cores(monkeypatch):
    monkeypatch.setattr("credibly.engines.split.chains._LARGE", 0)
    fit = cr.fit("count ~ x + (1 | g)", DATA, family="poisson", chains=3, draws=700, seed=0)
    assert (fit.engine, len(fit.draws())) == ("hmc", 2100)
    monkeypatch.setattr("credibly.workers.cores", lambda: 1)
    assert_frame_equal(fit.update().draws(), fit.draws(), check_exact=True)


def test_a_mixed_model_does_not_wait_for_nuts_to_compile(monkeypatch):
    asked, load = [], compiler._load
    monkeypatch.setattr(compiler, "_load", lambda each: asked.append(each) or load(each))
    cr.fit("event ~ s(x, k = 5) + (1 | g)", DATA, family="bernoulli", seed=0)
    assert asked
    assert not set(asked) & set(compiler._SAMPLER)


def test_a_posterior_far_from_normal_is_left_to_nuts():
    """Three rows cannot bound a rate of 0 from below, so the tail is the prior's."""
    data = {"y": [0, 0, 0, 4, 7, 5], "x": [1, 1, 1, 0, 0, 0]}
    priors = {"x": "student_t(3, 0, 50)", "Intercept": "normal(0, 1000)"}
    fit = cr.fit("y ~ x", data, family="poisson", priors=priors, seed=0)
    assert fit.engine == "nuts"
    assert fit.draws()["x"].quantile(0.05) == pytest.approx(-50 * stats.t(3).ppf(0.975), rel=0.25)
