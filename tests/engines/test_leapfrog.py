"""The Hamiltonian steps between imputations leave the engines' posterior as it is."""

import numpy as np
import pandas as pd
import pytest

import credibly as cr
from credibly.engines.leapfrog import WarmHamiltonian
from credibly.stats import mcse_mean


@pytest.mark.parametrize(
    "formula", ["y ~ x + (x | g)", "y ~ s(x) + (1 | g)", "y ~ x + (1 | g) + ar(t, g)"]
)
def test_steps_keep_the_posterior(formula):
    rng, g = np.random.default_rng(0), np.arange(120) // 6
    x, (level, slope) = rng.normal(size=120), rng.normal(size=(2, 20, 1)).repeat(6, axis=2)
    y = rng.normal(np.sin(1.5 * x) + 0.5 * level.ravel() + 0.3 * slope.ravel() * x, 0.7)
    fit = cr.fit(formula, pd.DataFrame({"y": y, "x": x, "g": g, "t": np.arange(120) % 6}), seed=1)
    model, draw, found = fit.model, fit.posterior.take(np.array([0])), []
    sampler = WarmHamiltonian.after(model, fit.posterior, rng)
    for _ in range(400):
        draw = sampler.step(model.rows, draw, rng)
        found.append(model.layout.reported(draw)[:, 0])
    for own, theirs in zip(np.transpose(found), model.layout.reported(fit.posterior), strict=True):
        assert abs(own.mean() - theirs.mean()) < 4 * mcse_mean(own[None])
        assert own.std() == pytest.approx(theirs.std(), rel=0.3)
