"""The compiled density takes any structure as data: its value, its gradient and its factor."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, sparse, stats

import credibly as cr
from credibly.engines.sampler.mode import find_mode
from credibly.engines.sampler.problem import Problem
from credibly.structure import Hyperparameter, Independent, Structure

rng = np.random.default_rng(0)
DATA = pd.DataFrame({"x": rng.normal(size=90), "g": np.arange(90) % 9, "h": np.arange(90) // 4})
DATA = DATA.assign(y=rng.normal(size=90), count=rng.poisson(3, 90))


@dataclass(eq=False)
class Map(Structure):
    """Areas on a square grid, numbered at random, in a mixture with independent noise (Leroux)."""

    levels: int

    hyperparameters = (Hyperparameter("share", "beta(2, 2)", 0.5, 0, 1),)

    def laplacian(self):
        side, order = round(self.levels**0.5), np.random.default_rng(0).permutation(self.levels)
        line = sparse.csgraph.laplacian(sparse.eye_array(side, k=1) + sparse.eye_array(side, k=-1))
        return sparse.csr_array(sparse.kronsum(line, line))[order][:, order]

    def matrices(self):
        return [self.laplacian(), sparse.eye_array(self.levels)]

    def weights(self, share):
        return [share, 1 - share]

    def log_determinant(self, share):
        values = np.linalg.eigvalsh(self.laplacian().toarray())[len(self.constraints()) :]
        return np.log(share * values + (1 - share)).sum()

    def extend(self, label, effects, noise, share):
        raise NotImplementedError


class CentredMap(Map):
    def constraints(self):
        return [np.ones(self.levels)]


@dataclass(eq=False)
class SecondOrderWalk(Map):
    hyperparameters = ()
    weights, log_determinant = Structure.weights, Structure.log_determinant

    def matrices(self):
        bends = np.diff(np.eye(self.levels), 2, axis=0)
        return [sparse.coo_array(bends.T @ bends)]

    def constraints(self):
        return [np.ones(self.levels), np.arange(self.levels) ** 1.0]


class Spectrum(Map):
    """A precision for each basis function, which uses every operation that a tape has."""

    hyperparameters = (Hyperparameter("length", "lognormal(0, 0.3)", 1, 0),)

    def matrices(self):
        return [sparse.diags_array(row) for row in np.eye(self.levels)]

    def weights(self, length):
        frequencies = np.arange(1, self.levels + 1) / 3
        peak = np.exp(-length) / np.sqrt(length)
        return [peak * (3 / length**2 + f**2) ** 1.5 for f in frequencies.tolist()]

    def log_determinant(self, length):
        return sum(map(np.log, self.weights(length)))


@pytest.fixture
def with_structure(monkeypatch):
    """Fit a formula whose terms of 9 levels or 4 basis functions have another structure."""

    def fit(structure, formula, data=DATA, sizes=(4, 9), **options):
        for module in "groups", "smooths":
            monkeypatch.setattr(
                f"credibly.formula.{module}.Independent",
                lambda size: (structure if size in sizes else Independent)(size),
            )
        return cr.fit(formula, data, prior_only=True, chains=1, **{"draws": 3} | options)

    return fit


def precision_of(block, draws, k):
    """Q on the space that the constraints leave, and an orthonormal basis of that space."""
    structure, root = block.term.structure, draws.root[:, :, k]
    own = draws.values[len(block.names) - len(structure.hyperparameters) :, k]
    parts = zip(structure.weights(*own), structure.matrices(), strict=True)
    whole = np.kron(sum(w * m.toarray() for w, m in parts), np.linalg.inv(root @ root.T))
    constraints = np.reshape(structure.constraints(), (-1, len(block.term.levels)))
    basis = linalg.null_space(np.kron(constraints, np.eye(len(root))))
    return basis.T @ whole @ basis, basis


@pytest.mark.parametrize(
    ("structure", "formula", "family"),
    [
        (Map, "count ~ x + (x | g)", "poisson"),
        (CentredMap, "count ~ (x | g) + (1 | h)", "negative_binomial"),
        (SecondOrderWalk, "y ~ x + (1 | g); sigma ~ (1 | g)", "student_t"),
        (Spectrum, "count ~ s(x, k = 6) + (1 | h)", "poisson"),
        (CentredMap, "count ~ s(x, k = 6)", "poisson"),
    ],
)
def test_value_and_gradient(with_structure, structure, formula, family):
    fit = with_structure(structure, formula, family=family)
    model, problem = fit.model, Problem(fit.model)
    points = np.random.default_rng(1).normal(size=(3, problem.size)) / 4
    points[:, : len(problem.scalars)] += find_mode(problem)[0]
    heights, gradients = problem.evaluate(points)
    steps = 1e-5 * np.eye(problem.size)
    above, below = (problem.evaluate(points[0] + side)[0] for side in (steps, -steps))
    assert_allclose(gradients[0], (above - below) / 2e-5, rtol=1e-5, atol=1e-5)

    def everything(points):
        blocks = problem.posterior(points.T.copy(), rng).blocks.values()
        return np.vstack(
            [p.reshape(-1, len(points)) for b in blocks for p in (b.values, b.effects)]
        )

    posterior = problem.posterior(points.T.copy(), rng)
    wanted = replace(fit, posterior=posterior).log_lik().values.sum(axis=1)
    wanted += model.log_prior(posterior)
    for k, point in enumerate(points):
        jacobian = everything(point + steps) - everything(point - steps)
        wanted[k] += np.log(linalg.svdvals(jacobian)).sum()
        for block in model.latent:
            draws = posterior.blocks[block.key]
            (precision, basis), effects = (
                precision_of(block, draws, k),
                draws.effects[..., k].ravel(),
            )
            assert_allclose(basis @ (effects @ basis), effects, atol=1e-9)
            wanted[k] += stats.multivariate_normal(cov=linalg.inv(precision)).logpdf(
                effects @ basis
            )
    assert_allclose(np.diff(heights), np.diff(wanted), atol=1e-5)


def test_prior_draws_have_the_precision(with_structure):
    fit = with_structure(CentredMap, "y ~ (x | g)", draws=400)
    (block,) = fit.model.latent
    draws, whitened = fit.posterior.blocks[block.key], []
    for k in range(400):
        precision, basis = precision_of(block, draws, k)
        whitened.append(draws.effects[..., k].ravel() @ basis @ np.linalg.cholesky(precision))
    assert_allclose(np.cov(np.transpose(whitened)), np.eye(16), atol=5 * np.sqrt(2 / 400))
    assert fit.priors["share(g:Intercept,x)"] == "beta(2, 2)"


def test_the_factor_of_a_map_stays_sparse_in_any_order_of_areas(with_structure):
    """Nested dissection needs under 7.75 n log2(side) entries (George, 1973)."""
    areas = pd.DataFrame({"g": np.arange(900), "count": rng.poisson(3, 900)})
    formula = "count ~ (1 | g)"
    fit = with_structure(Map, formula, areas, sizes=[900], family="poisson")
    field = Problem(fit.model).field
    assert not field.apart
    assert len(field.rows) < 7.75 * 900 * np.log2(30)
