"""The engines for Gaussian mixed models, against dense algebra, quadrature and NUTS."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, stats
from support import assert_same_posterior

import credibly as cr
from calibration.ranks import misses_its_engine, not_uniform, simulate_once, starting_at
from credibly.engines.crank_nicolson import CrankNicolson
from credibly.engines.mixed import CollapsedGibbs, gibbs
from credibly.engines.mixed.sums import SumsOfProducts
from credibly.engines.mixed.sweep import State, updates_of
from credibly.rows import MEAN

ENGINES = ["marginal", "collapsed"]
DEEP = "y ~ x + offset(z) + (x | pupil) + (1 | room) + (x || school) + (z | item)"


@pytest.fixture(scope="module")
def data():
    """Pupils in rooms in schools, crossed with items, and unbalanced."""
    rng = np.random.default_rng(0)
    pupil, item = rng.integers(16, size=90), rng.integers(5, size=90)
    x, z = rng.normal(1, 1, (2, 90))
    y = 3 + x + z + rng.normal(size=90) + rng.normal(size=5)[item] / 2
    y += rng.normal(size=16)[pupil] * (1 + x / 2) + rng.normal(size=3)[pupil // 6]
    groups = {"pupil": pupil, "room": pupil // 2, "school": pupil // 6, "item": item}
    return pd.DataFrame({"y": y, "x": x, "z": z, "w": rng.integers(1, 4, 90), **groups})


def fit_by(engine, formula, data, **options):
    with starting_at(engine):
        fit = cr.fit(formula, data, seed=1, **options)
    assert (fit.engine, fit.trouble) == (engine, None)
    return fit


@pytest.fixture(scope="module")
def deep(data):
    return {engine: fit_by(engine, DEEP, data, weights="w", draws=500) for engine in ENGINES}


class Dense:
    """The model with a row for each copy, and a column for each coefficient and effect."""

    def __init__(self, model):
        self.model, copies = model, model.rows.weights.astype(int)
        rows = model.rows[np.arange(len(copies)).repeat(copies)]
        parts = [rows.columns[MEAN].values]
        for block in model.groups:
            own = rows.columns[block.key]
            by_level = np.eye(len(block.term.levels))[own.levels, :, None] * own.values[:, None]
            parts.append(by_level.reshape(len(rows), -1))
        self.x, self.y = np.hstack(parts), rows.observed - rows.offsets.get(MEAN, 0)

    def prior(self, roots):
        means, sds = self.model.normal_priors()
        blocks = [
            np.kron(np.eye(len(block.term.levels)), roots[block.key]) for block in self.model.groups
        ]
        root = linalg.block_diag(np.diag(sds), *blocks)
        return np.pad(means, (0, len(root) - len(means))), root

    def whitened(self, values, sigma, roots):
        """Standard normals, if `values` were drawn from their posterior given the rest."""
        mean, root = self.prior(roots)
        x = self.x @ root / sigma
        upper = linalg.cholesky(x.T @ x + np.eye(len(root)))
        pull = linalg.solve_triangular(upper, x.T @ (self.y - self.x @ mean) / sigma, trans="T")
        return upper @ linalg.solve_triangular(root, values - mean, lower=True) - pull


@pytest.mark.parametrize("engine", ENGINES)
def test_effects_are_exact_given_the_covariances(deep, engine):
    model, blocks = deep[engine].model, deep[engine].posterior.blocks
    dense, keys = Dense(model), [block.key for block in model.groups]
    values = np.vstack([blocks[MEAN].values, *(blocks[k].effects.reshape(-1, 2000) for k in keys)])
    white = np.transpose(
        [
            dense.whitened(values[:, d], sigma, {k: blocks[k].root[:, :, d] for k in keys})
            for d, sigma in enumerate(blocks["sigma"].values[0])
        ]
    )
    for series in (*white, *(white**2 - 1), (white**2 - 1).mean(axis=0)):
        assert abs(series.mean()) < 4.5 * cr.stats.mcse_mean(series.reshape(4, -1))


def test_both_agree_with_nuts(deep):
    nuts = deep["marginal"].update(engine="nuts", seed=2)
    for fit in deep.values():
        assert_same_posterior(fit, nuts)


@pytest.mark.parametrize("engine", ENGINES)
def test_an_sd_near_zero_under_bounded_priors_agrees_with_quadrature(engine):
    y = np.random.default_rng(3).normal(size=(4, 5))
    priors = {
        "Intercept": "normal(1, 2)",
        "sigma": "uniform(0.5, 3)",
        "sd(g:Intercept)": "beta(1, 2)",
    }
    fit = fit_by(
        engine, "y ~ 1 + (1 | g)", {"y": y.ravel(), "g": np.arange(20) // 5}, priors=priors
    )
    steps = (np.arange(400) + 0.5) / 400
    sigma, sd, means = 0.5 + 2.5 * steps[:, None], steps, y.mean(axis=1)
    between = sigma**2 / 5 + sd**2
    mass = sigma**-16 * np.exp(-5 * y.var(axis=1).sum() / (2 * sigma**2)) * (1 - sd)
    mass *= between**-1.5 * np.exp(-4 * means.var() / (2 * between))
    mass *= stats.norm.pdf(means.mean(), 1, np.sqrt(4 + between / 4))
    for name, nodes in {"sigma": sigma, "sd(g:Intercept)": sd}.items():
        draws = fit.draws()[name].to_numpy().reshape(4, -1)
        for summary in (np.asarray, np.square, np.sqrt):
            exact = (mass * summary(nodes)).sum() / mass.sum()
            assert abs(summary(draws).mean() - exact) < 4 * cr.stats.mcse_mean(summary(draws))


@pytest.mark.parametrize("engine", ENGINES)
def test_a_row_for_each_level_leaves_sigma_and_the_sd_alike(data, engine):
    """Sigma can then be near 0, where sums of squares cancel.

    The posterior is a bent ridge, on which an engine may decline. What it returns must be right.
    """
    with starting_at(engine):
        fits = [cr.fit("y ~ x + (1 | row)", data.assign(row=data.index), seed=s) for s in range(6)]
    assert engine in {fit.engine for fit in fits}
    for draws in (fit.draws() for fit in fits if fit.engine == engine):
        is_less = 1.0 * (draws["sigma"] < draws["sd(row:Intercept)"]).to_numpy().reshape(4, -1)
        assert abs(is_less.mean() - 0.5) < 4 * cr.stats.mcse_mean(is_less)


def sweep(model, look=lambda target, position: None):
    """Three chains' effects after two sweeps in which the covariances move at random."""
    sums, rng = SumsOfProducts(model), np.random.default_rng(0)
    state = State.start(sums).repeated(3)

    def move(stage, target, position):
        look(target, position)
        return position + rng.normal(0, 0.3, position.shape)

    for update in 2 * updates_of(sums):
        update.run(state, move, rng)
    return np.concatenate([each.ravel() for each in state.effects.values()])


def test_gradients_match_differences(data):
    def look(target, position):
        steps = 1e-5 * np.eye(len(position))[:, :, None]
        up, down = (target.log_density(position[:, None] + each) for each in (steps, -steps))
        value, gradient = target.with_gradient(position, np.eye(len(position)))
        assert_allclose(value, target.log_density(position[:, None])[0])
        assert_allclose(gradient, (up - down) / 2e-5, atol=5e-3)

    formula = "y ~ x + (x + z | pupil) + (x | school) + (1 | item)"
    sweep(cr.fit(formula, data, weights="w", prior_only=True, draws=2).model, look)


def test_sums_taken_once_equal_those_taken_in_every_sweep(deep, monkeypatch):
    once = sweep(deep["collapsed"].model)
    monkeypatch.setattr("credibly.engines.mixed.finest.MOST_ENTRIES", 0)
    assert_allclose(sweep(deep["collapsed"].model), once, atol=1e-9)


def test_many_correlations_go_to_gibbs_and_are_reliable():
    rng, (s, i) = np.random.default_rng(0), np.divmod(np.arange(240), 12)
    a, b = (s + i) % 2, (s + i) // 2 % 2
    y = rng.normal(a + rng.normal(size=20)[s] * (1 + a / 2) + rng.normal(size=12)[i])
    formula = "y ~ a * b + (a * b | s) + (a * b | i)"
    fit = cr.fit(formula, {"y": y, "a": a, "b": b, "s": s, "i": i}, draws=500, seed=1)
    assert (fit.engine, fit.trouble) == ("collapsed", None)
    assert "collapsed Gibbs" in cr.describe(fit).methods


def test_short_chains_lie_end_to_end_in_each_chain(data, monkeypatch):
    added, add = [], gibbs._Storage.add
    monkeypatch.setattr(
        gibbs._Storage, "add", lambda self, state: (added.append(state.shared), add(self, state))
    )
    fit = fit_by("collapsed", "y ~ 1 + (1 | pupil)", data, draws=1001)
    made = np.array(added)[:, :, 0].T
    assert made.shape == (32, 126)
    kept = made.reshape(4, -1)[:, :1001].ravel()
    assert abs(np.corrcoef(kept, fit.draws()["Intercept"])[0, 1]) == pytest.approx(1)


def test_a_longer_run_keeps_every_second_draw_and_goes_on(data, monkeypatch):
    monkeypatch.setattr(gibbs, "_MOST_BRANCHES", 1)
    first = fit_by("collapsed", "y ~ x + (1 | pupil)", data, draws=501)
    least = first.summary()[["ess_bulk", "ess_tail"]].min().min()
    monkeypatch.setattr("credibly.engines.diagnosis.MIN_ESS", least + 1)
    longer = fit_by("collapsed", "y ~ x + (1 | pupil)", data, draws=501)
    assert longer.summary()[["ess_bulk", "ess_tail"]].min().min() > least
    before, after = (
        fit.posterior.blocks["term 0"].effects.reshape(-1, 501) for fit in (first, longer)
    )
    assert_array_equal(after[:, :250], before[:, 2::2])


def test_what_fails_its_checks_goes_to_the_next_engine(data, monkeypatch):
    monkeypatch.setattr("credibly.engines.metropolis.MIN_EFFICIENCY", 1.0)
    assert cr.fit("y ~ x + (1 | pupil)", data, draws=500, seed=1).engine == "marginal"
    monkeypatch.setattr(CrankNicolson, "sample", lambda *_: None)
    fit = cr.fit("y ~ x + (1 | pupil)", data, draws=500, seed=1)
    assert fit.engine == "collapsed"
    monkeypatch.setattr(gibbs._Chains, "sample", lambda *_: None)
    assert CollapsedGibbs().draw(fit.model, 4, 500, np.random.default_rng(0)) is None


def test_the_same_draws_on_any_number_of_cores(data, monkeypatch):
    monkeypatch.setattr("credibly.arrays._SPAN_CELLS", 20_000)
    monkeypatch.setattr("credibly.arrays.BLOCK_CELLS", 20_000)
    effects = []
    for count in (1, 3):
        monkeypatch.setattr("credibly.workers.cores", lambda count=count: count)
        blocks = fit_by("marginal", "y ~ x + (1 | room/pupil)", data).posterior.blocks
        effects.append(np.vstack([blocks[key].effects for key in ("term 0", "term 1")]))
    assert_array_equal(*effects)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_saved_fit_keeps_its_method(deep, engine, tmp_path):
    deep[engine].save(tmp_path / "fit.nc")
    loaded = cr.load(tmp_path / "fit.nc")
    assert loaded.engine == engine
    assert cr.describe(loaded).methods == cr.describe(deep[engine]).methods


def test_a_fit_and_its_leave_one_out_never_load_the_compiler():
    script = (
        "import sys, credibly as cr; data = cr.datasets.load('radon');"
        "cr.loo(cr.fit('log_radon ~ floor + (1 | county)', data));"
        "sys.exit('numba' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_ranks_are_uniform():
    results = [simulate_once("groups, nested", number) for number in range(60)]
    assert not misses_its_engine("groups, nested", results)
    assert not_uniform(results, tests=20) == []
