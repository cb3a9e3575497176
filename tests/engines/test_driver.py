from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import credibly as cr
from credibly import engines
from credibly.engines import transforms
from credibly.engines.diagnosis import MAX_RHAT, MIN_ESS, Diagnosis, limits_for_effects
from credibly.engines.driver import Budget, MarkovEngine, Sampler
from credibly.engines.newton import WithGradients, WithValues, newton
from credibly.model.blocks import Block
from credibly.stats.convergence import diagnose

LEVELS = 1000


@pytest.fixture(scope="module")
def fit():
    """Independent draws of a model with many random effects."""
    data = {"y": np.random.default_rng(0).normal(size=2 * LEVELS), "g": [*range(LEVELS)] * 2}
    return cr.fit("y ~ 1 + (1 | g)", data, prior_only=True, seed=1)


def series(count, ess):
    """Stationary AR(1) chains, as count x 4 x 1000, whose means have this ESS."""
    rho = (4000 - ess) / (4000 + ess)
    noise = np.random.default_rng(2).normal(size=(count, 4, 1100))
    return lfilter([np.sqrt(1 - rho**2)], [1, -rho], noise)[:, :, 100:]


def diagnosis_with(fit, effects):
    own = replace(fit.posterior.blocks["term 0"], effects=effects.reshape(LEVELS, 1, -1))
    posterior = replace(fit.posterior, blocks=fit.posterior.blocks | {"term 0": own})
    return Diagnosis.of(fit.model, posterior, 4)


def test_the_worst_of_many_sound_effects_is_no_trouble(fit):
    effects = series(LEVELS, ess=700)
    assert diagnose(effects)[0].max() > MAX_RHAT
    effects[5] = 0  # As a constraint may hold it.
    assert diagnosis_with(fit, effects).trouble is None


@pytest.mark.parametrize("fault", ["shifted", "narrow", "slow", "stuck", "missing"])
def test_one_bad_effect_among_many_is_named(fit, fault):
    effects = series(LEVELS, ess=2000)
    own = effects[617]
    own[0] = {"shifted": own[0] + 1, "narrow": own[0] / 4, "stuck": 0.3}.get(fault, np.nan)
    if fault == "slow":
        own[:] = series(1, ess=60)
    assert "'g[617, Intercept]'" in diagnosis_with(fit, effects).trouble


def test_the_limits_are_those_of_chance():
    assert limits_for_effects(1, 4) == pytest.approx((MAX_RHAT, MIN_ESS))
    rhat, bulk, _ = (each.reshape(20, 50) for each in diagnose(series(1000, ess=MIN_ESS)))
    most, least = limits_for_effects(50, 4)
    assert np.median(rhat.max(axis=1)) == pytest.approx(most, abs=0.004)
    assert np.median(bulk.min(axis=1)) == pytest.approx(least, rel=0.15)


class Scripted(Sampler):
    """Each run has the next of some effective sample sizes and numbers of divergences."""

    budget = Budget(1, 8, (0.8, 0.9), retunes=True)

    def __init__(self, posterior, script):
        self.posterior, self.script, self.calls = posterior, iter(script), []

    def warm_up(self, label, target_rate, is_repeat):
        self.calls.append(target_rate)

    def sample(self, label, draws, thin):
        self.calls.append((draws, thin))
        ess, self.divergences = next(self.script)
        posterior = self.posterior.take(np.arange(4 * draws))
        posterior.blocks["sigma"].values[:] = series(1, ess)[:, :, :draws].ravel()
        return posterior


@pytest.mark.parametrize("has_fallback", [False, True])
@pytest.mark.parametrize(
    ("script", "calls", "is_reliable"),
    [
        ([(4000, 0)], [0.8, (1000, 1)], True),
        ([(4000, 1), (4000, 0)], [0.8, (1000, 1), 0.9, (1000, 1)], True),
        ([(4000, 1), (4000, 1)], [0.8, (1000, 1), 0.9, (1000, 1)], False),
        ([(300, 0), (4000, 0)], [0.8, (1000, 1), (500, 2)], True),
        ([(100, 0), (4000, 0)], [0.8, (1000, 1), 0.8, (1000, 4)], True),
    ],
)
def test_the_driver_answers_each_fault(table, script, calls, is_reliable, has_fallback):
    fit = cr.fit("y ~ x", table, seed=1)
    sampler = Scripted(fit.posterior, script)

    class Engine(MarkovEngine):
        def samplers(self, *_):
            yield sampler

    Engine.has_fallback = has_fallback
    posterior = Engine().draw(fit.model, 4, 1000, None)
    assert sampler.calls == calls
    if is_reliable:
        assert posterior.trouble is None
    else:
        assert posterior is None if has_fallback else "1 divergence" in posterior.trouble


class SideBySide(Sampler):
    """Each of 32 short chains keeps an offset of its own, so together they never mix."""

    budget = Budget(1, 16)

    def __init__(self, posterior, rng):
        self.posterior, self.rng = posterior, rng
        offsets = rng.normal(size=(4, 8))
        # The four long chains agree, so only the short ones show the fault.
        offsets -= offsets.mean(axis=1, keepdims=True)
        self.offsets = 0.5 * offsets.ravel() / offsets.std()

    def sources(self, chains, draws):
        return np.arange(chains * draws) * 32 // (chains * draws)

    def sample(self, label, draws, thin):
        posterior = self.posterior.take(self.rng.permutation(4000)[: 4 * draws])
        own = self.offsets[self.sources(4, draws)] + self.rng.normal(size=4 * draws)
        posterior.blocks["sigma"].values[:] = own
        return posterior


def test_longer_runs_do_not_hide_short_chains_that_never_mix(table):
    fit = cr.fit("y ~ x", table, seed=1)

    class Engine(MarkovEngine):
        has_fallback = False

        def samplers(self, model, chains, rng):
            yield SideBySide(fit.posterior, rng)

    for seed in range(5):
        trouble = Engine().draw(fit.model, 4, 1000, np.random.default_rng(seed)).trouble
        assert "effective draws" in (trouble or "")


@pytest.mark.parametrize(
    ("formula", "priors"),
    [
        ("y ~ x", {}),
        ("y ~ x + ar()", {}),
        ("y ~ x + (1 | g)", {}),
        ("y ~ x + z + t", {"*": "horseshoe(1)"}),
    ],
)
def test_no_engine_takes_a_new_kind_of_block(table, formula, priors):
    model = cr.fit(formula, table, priors=priors, prior_only=True, draws=2).model
    assert any(engine.accepts(model) for engine in engines.ENGINES)
    layout = replace(model.layout, blocks=(*model.layout.blocks, Block("new", ())))
    assert not any(engine.accepts(replace(model, layout=layout)) for engine in engines.ENGINES)


def test_newton_finds_a_normal_with_or_without_gradients():
    mean, covariance = np.array([3.0, -2.0]), np.array([[1, 0.009], [0.009, 1e-4]])

    def evaluate(points):
        gradients = np.linalg.solve(covariance, (mean - points).T).T
        return np.vecdot(gradients, points - mean) / 2, gradients

    for density in (
        WithGradients(evaluate, np.zeros(2, bool)),
        WithValues(lambda x: evaluate(x.T)[0]),
    ):
        mode = newton(density, np.zeros(2), np.eye(2))
        assert_allclose(mode.centre, mean, rtol=1e-6)
        assert_allclose(mode.scale @ mode.scale.T, covariance, rtol=1e-5)


@pytest.mark.parametrize(
    ("lower", "upper", "is_soft"), [(-np.inf, np.inf, 0), (1, np.inf, 0), (1, np.inf, 1), (1, 3, 0)]
)
def test_transforms_invert_and_have_their_jacobians(lower, upper, is_soft):
    q, transform = np.linspace(-4, 4, 9), (lower, upper, 0.5, 2.0, is_soft)
    low, here, high = (transforms.constrained(q + h, *transform) for h in (-1e-5, 0, 1e-5))
    assert_allclose(transforms.unconstrained(here[0], *transform), q, atol=1e-9)
    assert_allclose((high[0] - low[0]) / 2e-5, here[1], rtol=1e-6)
    assert_allclose(np.log(high[1] / low[1]) / 2e-5, here[2], atol=1e-6)
