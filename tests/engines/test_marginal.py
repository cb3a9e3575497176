"""The marginal engine on every kind of term and error, against one dense normal distribution."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, stats

import credibly as cr
from calibration.ranks import starting_at
from credibly.engines.crank_nicolson import CrankNicolson
from credibly.engines.mixed.draws import ConditionalDraws
from credibly.engines.mixed.likelihood import MarginalLikelihood
from credibly.engines.mixed.plan import Plan
from credibly.engines.mixed.sums import SumsOfProducts
from credibly.engines.proposals import Mixture
from credibly.rows import MEAN

FORMULAS = [
    "y ~ x + (1 | id)",
    "y ~ 0 + x + (x + z | room) + (0 + w | room)",
    "y ~ x + (1 | school/room/id)",
    "y ~ x + offset(z) + (x | id) + (1 | room) + (x || school) + (z | visit)",
    "y ~ s(x, k = 5, by = school) + s(z, k = 5)",
    "y ~ s(x, k = 6) + (z | id) + (1 | school)",
    "y ~ te(x, z, k = 4) + (1 | room)",
    "y ~ gp(x, k = 10) + s(z, k = 5)",
    "y ~ gp(x, z) + (1 | room)",
    "y ~ x + (1 | gr(id, cov = A)) + (1 | visit)",
    "y ~ x + (x | gr(id, cov = A)) + (1 | id)",
    "y ~ x + car(W, id)",
    "y | se(se) ~ x",
    "y | se(se) ~ s(x, k = 5) + (1 | room/id)",
    "y ~ x; sigma ~ z + offset(log(se))",
    "y ~ s(z, k = 5) + (x | id) + (1 | room) + (1 | visit); sigma ~ school",
    "y ~ x + ar(t, id)",
    "y ~ x + (x | id) + (1 | school) + (1 | visit) + ar(t, id); sigma ~ z",
    "y ~ x + (1 | id) + ar(t, id, p = 2)",
    "y ~ x + (1 | room) + unstr(visit, id); sigma ~ visit",
]


@pytest.fixture(scope="module")
def data():
    """Subjects in rooms in schools, with up to five visits each, in no order."""
    rng = np.random.default_rng(0)
    subject, t = np.divmod(rng.permutation(80)[:64], 5)
    x, z = rng.normal(1, 1, (2, 64))
    y = 3 + x + np.sin(2 * z) + rng.normal(size=64) + rng.normal(size=16)[subject] * (1 + x / 2)
    numbers = {"y": y, "x": x, "z": z, "t": t, "w": rng.integers(1, 4, 64)}
    groups = {"id": subject, "room": subject // 2, "school": subject // 6, "visit": t}
    labels = {name: [f"{name}{k:02}" for k in codes] for name, codes in groups.items()}
    return pd.DataFrame(numbers | labels | {"se": rng.uniform(0.3, 2, 64)})


def model_of(formula, data):
    labels, lags = sorted(set(data["id"])), linalg.toeplitz(np.arange(16.0))
    matrices = {"A": 1 / (1 + lags), "W": 1.0 * (lags == 1)}
    given = {k: pd.DataFrame(m, labels, labels) for k, m in matrices.items() if k in formula}
    weights = None if any(word in formula for word in ("(t, ", "unstr", "se(")) else "w"
    options = {"matrices": given or None, "weights": weights}
    return cr.fit(formula, data, prior_only=True, draws=2, seed=0, **options).model


def drawn_at(model, coordinates):
    """Return the log marginal likelihood at each point, and a draw of the rest given it."""
    likelihood = MarginalLikelihood(Plan.best(SumsOfProducts(model)))
    points = coordinates(likelihood.variances.start()[:, None])
    draws, point = ConditionalDraws(likelihood, points.shape[1]), likelihood.at(points)
    values = draws.fill(point, np.arange(points.shape[1])[None], np.random.default_rng(1))
    return values, draws.posterior(point, np.random.default_rng(2))


def error_covariance(model, data, posterior):
    sigma = model.predictor("sigma").values(model.rows, posterior, 0).ravel() * np.ones(len(data))
    if not model.correlation:
        return np.diag(sigma**2)
    own, t = model.correlation.reported(posterior.blocks[model.correlation.key])[:, 0], data["t"]
    if model.correlation.kind == "unstr":
        table = np.eye(5) / 2
        table[np.tril_indices(5, -1)] = own
        table += table.T
    else:
        response = np.r_[np.zeros(len(own)), 1, np.zeros(3000)]
        for k in range(len(own) + 1, len(response)):
            response[k] = own[::-1] @ response[k - len(own) : k]
        table = linalg.toeplitz([response[k:] @ response[: len(response) - k] for k in range(5)])
    same = data["id"].to_numpy()[:, None] == data["id"].to_numpy()
    return same * table[np.ix_(t, t)] * np.outer(sigma, sigma)


def mean_prior(model, posterior):
    """Return the prior mean and covariance of the rows' means, given a draw's hyperparameters."""
    rows, (means, sds) = model.rows, model.normal_priors()
    x = rows.columns[MEAN].values
    covariance = x * sds**2 @ x.T
    for block in model.latent:
        own, term, draws = rows.columns[block.key], block.term, posterior.blocks[block.key]
        z, structure = own.values, term.structure
        if not term.is_basis:
            z = (np.eye(len(term.levels))[own.levels, :, None] * z[:, None]).reshape(len(z), -1)
        weights = structure.weights(*block.hyperparameters(draws)[:, 0])
        precision = sum(w * m for w, m in zip(weights, structure.free_matrices, strict=True))
        levels = structure.constrained(structure.constrained(np.linalg.inv(precision.toarray())).T)
        covariance += z @ np.kron(levels, draws.root[..., 0] @ draws.root[..., 0].T) @ z.T
    return x @ means + rows.offsets.get(MEAN, 0), covariance


def dense_normal(model, data, posterior):
    """Return the outcome, its prior mean, and the covariances of means and errors, copy by copy."""
    copies = np.arange(len(data)).repeat(1 if model.rows.weights is None else data["w"])
    (mean, prior), errors = mean_prior(model, posterior), error_covariance(model, data, posterior)
    errors = errors if model.correlation else np.diag(errors.diagonal()[copies])
    return copies, mean[copies], prior[np.ix_(copies, copies)], errors


@pytest.mark.parametrize("formula", FORMULAS)
def test_the_integral_is_that_of_one_large_normal(data, formula):
    model, rng, expected = model_of(formula, data), np.random.default_rng(0), []
    values, posterior = drawn_at(model, lambda start: start + rng.normal(0, 0.7, (len(start), 4)))
    for k in range(4):
        copies, mean, prior, errors = dense_normal(model, data, posterior.take([k]))
        expected.append(stats.multivariate_normal.logpdf(data["y"][copies], mean, prior + errors))
    assert_allclose(np.diff(values), np.diff(expected), atol=1e-6)


@pytest.mark.parametrize("formula", FORMULAS)
def test_the_rows_means_are_exact_given_the_hyperparameters(data, formula):
    model, count = model_of(formula, data), 2000
    _, posterior = drawn_at(model, lambda start: (start + 0.4).repeat(count, axis=1))
    copies, mean, prior, errors = dense_normal(model, data, posterior.take([0]))
    gain = np.linalg.solve(prior + errors, prior).T
    variances, axes = np.linalg.eigh(prior - gain @ prior)
    free = variances > 1e-7 * variances[-1]
    centre = mean + gain @ (data["y"].to_numpy()[copies] - mean)
    gaps = model.mean.eta(model.rows, posterior, 0)[copies] - centre[:, None]
    white = (axes[:, free] / np.sqrt(variances[free])).T @ gaps
    assert_allclose(white.mean(axis=1), 0, atol=4.5 / np.sqrt(count))
    assert_allclose(white @ white.T / count, np.eye(len(white)), atol=5 * np.sqrt(2 / count))


def test_local_steps_give_the_moments_of_log_gammas_from_a_poor_start():
    def log_density(points):
        return (2 * points - np.exp(points)).sum(axis=0)

    rng, mixture = (
        np.random.default_rng(0),
        Mixture.of(np.ones(1), np.ones((1, 8)), np.eye(8)[None]),
    )
    sampler = CrankNicolson(log_density, np.copy, mixture, rng.normal(-3, 1, (8, 128)), 4, rng)
    assert sampler.adapt()
    points = sampler.sample("", 5000, 2).reshape(8, 4, -1)
    for values, exact in [
        (np.exp(points), 2),
        (points, 1 - np.euler_gamma),
        (np.exp(2 * points), 6),
    ]:
        means = values.mean(axis=0)
        assert abs(means.mean() - exact) < 4 * cr.stats.mcse_mean(means)


def test_short_chains_that_keep_their_start_fail_rhat():
    """Two narrow modes, of which the mixture knows nothing, hold whatever falls into them."""

    def log_density(points):
        return -(((np.abs(points) - 50) / 0.01) ** 2).sum(axis=0)

    rng, mixture = (
        np.random.default_rng(0),
        Mixture.of(np.ones(1), np.ones((1, 6)), np.eye(6)[None]),
    )
    sampler = CrankNicolson(
        log_density, np.copy, mixture, rng.choice([-50.0, 50], (6, 128)), 4, rng
    )
    sampler.adapt()
    assert max(map(cr.stats.rhat, sampler.sample("", 1000, 2).reshape(6, 4, -1))) > 1.1


@pytest.mark.parametrize("engine", ["marginal", "collapsed"])
def test_a_smooth_beside_groups_agrees_with_quadrature(data, engine):
    priors = {"sigma": "uniform(0.5, 3)", "sd(s(z))": "uniform(0, 2)"}
    priors |= {"sd(room:Intercept)": "uniform(0, 3)"}
    with starting_at(engine):
        fit = cr.fit("y ~ x + s(z, k = 5) + (1 | room)", data, priors=priors, seed=1)
    assert (fit.engine, fit.trouble) == (engine, None)
    rows, (means, sds), steps = fit.model.rows, fit.model.normal_priors(), np.arange(0.5, 20) / 20
    x, curve = (rows.columns[key].values for key in (MEAN, fit.model.latent[0].key))
    same, y = data["room"].to_numpy()[:, None] == data["room"].to_numpy(), data["y"] - x @ means
    grid = np.meshgrid(2 * steps, 3 * steps, 0.5 + 2.5 * steps, indexing="ij")
    log_mass = np.empty_like(grid[0])
    for i, j in np.ndindex(20, 20):
        prior = x * sds**2 @ x.T + grid[0][i, j, 0] ** 2 * curve @ curve.T
        values, axes = np.linalg.eigh(prior + grid[1][i, j, 0] ** 2 * same)
        spreads = np.sqrt(values + grid[2][i, j, :, None] ** 2)
        log_mass[i, j] = stats.norm.logpdf(y @ axes, 0, spreads).sum(axis=1)
    mass = np.exp(log_mass - log_mass.max())
    for name, nodes in zip(["sd(s(z))", "sd(room:Intercept)", "sigma"], grid, strict=True):
        draws = fit.draws()[name].to_numpy().reshape(4, -1)
        assert abs(draws.mean() - np.average(nodes, weights=mass)) < 4 * cr.stats.mcse_mean(draws)


def test_smooths_series_and_known_errors_never_load_the_compiler():
    script = (
        "import sys, credibly as cr; data = cr.datasets.load('sleepstudy');"
        "cr.fit('Reaction ~ s(Days) + (1 | Subject) + ar(Days, Subject); sigma ~ Days', data);"
        "cr.fit('Reaction | se(Days + 9) ~ (1 | Subject)', data);"
        "sys.exit('numba' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_an_effect_for_every_visit_needs_no_other_engine():
    """Sigma then trades off against the covariance, and their sum is what the data tell."""
    rng, truth = np.random.default_rng(0), 0.6 + 0.4 * np.eye(4)
    y = rng.multivariate_normal(np.zeros(4), truth, 150)
    table = {"y": y.ravel(), "id": np.arange(600) // 4, "visit": list("abcd") * 150}
    fit = cr.fit("y ~ visit + (0 + visit | id)", table, seed=1)
    assert (fit.engine, fit.trouble) == ("marginal", None)
    draws = fit.draws()
    totals = draws.filter(like="sd(").pow(2).add(draws["sigma"] ** 2, axis=0)
    assert_allclose(totals.mean(), y.var(axis=0, ddof=1), rtol=0.05)
