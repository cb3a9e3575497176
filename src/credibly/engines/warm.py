"""Quick draws for a model whose rows have changed a little since its posterior was drawn.

This is independence Metropolis (Tierney, 1994). The proposal is a Student's t with the covariance
of the earlier draws, moved by one Newton step towards the mode for the new rows.
"""

import math
from dataclasses import replace
from typing import Self

import numpy as np

from credibly.arrays import Floats
from credibly.engines.coordinates import Coordinates
from credibly.engines.metropolis import chain_states, efficiency, normalised
from credibly.engines.proposals import StudentT
from credibly.model import Form, Model, Posterior
from credibly.rows import Rows

_PROBES, _FARTHEST, _FEWEST_PROPOSALS = 60, 20, 16
_LEAST_EFFICIENCY, _EFFICIENCY_FOR_EVERY_STEP = 0.25, 0.7


class WarmMetropolis:
    """A sampler for `model` on any rows that are like its own, given draws for its own."""

    def __init__(self, model: Model, earlier: Posterior) -> None:
        self.model, self.coordinates = model, Coordinates(model, model.layout.names)
        points = self._points(earlier)
        self.centre = points.mean(axis=1)
        self.scale = np.linalg.cholesky(np.atleast_2d(np.cov(points)))
        self.noise = StudentT(np.zeros(len(points)), np.eye(len(points)), 10.0 + 2 * len(points))
        stencil = self.centre[:, None] + np.c_[np.zeros(len(points)), self.scale]
        self.stencil = self.coordinates.posterior(self.coordinates.constrained(stencil)[0])
        self.slopes = self._slopes(model.rows)

    @classmethod
    @np.errstate(all="ignore")
    def after(cls, model: Model, earlier: Posterior, rng: np.random.Generator) -> Self | None:
        """Return a sampler, unless the model has latent terms or is far from normal."""
        is_plain = model.forms <= {Form.COEFFICIENTS, Form.CONSTANT}
        if not is_plain or earlier.trouble or earlier.size < 10 * len(model.priors) + _PROBES:
            return None
        sampler = cls(model, earlier)
        # The mean weight of proposals over that of the posterior's own draws is their efficiency.
        # The draws that lie furthest out also show any tail that proposals would not reach.
        own = np.linalg.solve(sampler.scale, sampler._points(earlier) - sampler.centre[:, None])
        order = np.argsort(-(own**2).sum(axis=0))
        far, near = order[:_FARTHEST], order[_FARTHEST :: len(order) // _PROBES + 1]
        white = np.hstack([own[:, far], own[:, near], sampler.noise.draw(_PROBES, rng)])
        weights = normalised(sampler._log_weights(model.rows, sampler.centre, white)[1])
        tails, bulk, proposed = np.split(weights, [len(far), -_PROBES])
        total = tails.sum() + bulk.mean() * (len(order) - len(far))
        share = proposed.mean() * len(order) / total
        return sampler if share > _LEAST_EFFICIENCY else None

    @np.errstate(all="ignore")
    def draw(
        self, rows: Rows, start: Posterior, draws: int, rng: np.random.Generator
    ) -> Posterior | None:
        """Continue a chain from its last draw. Return None if the proposals suit poorly."""
        step = self._slopes(rows) - self.slopes
        current = np.linalg.solve(self.scale, self._points(start)[:, -1] - self.centre) - step
        white = self.noise.draw(_FEWEST_PROPOSALS + draws - 1, rng)
        centre = self.centre + self.scale @ step
        values, log_weights = self._log_weights(rows, centre, np.column_stack([current, white]))
        # The proposals alone decide how long the run is, so that its start has no say in that.
        if (share := efficiency(log_weights[1:])) < _LEAST_EFFICIENCY:
            return None
        if (thin := math.ceil(_EFFICIENCY_FOR_EVERY_STEP / share**1.5)) > 1 and draws > 1:
            more = self._log_weights(rows, centre, self.noise.draw((draws - 1) * (thin - 1), rng))
            values, log_weights = np.hstack([values, more[0]]), np.r_[log_weights, more[1]]
        (states,) = chain_states(log_weights, 1, rng)
        drawn = self.coordinates.posterior(values[:, states[_FEWEST_PROPOSALS::thin]])
        return replace(drawn, engine="metropolis")

    def _points(self, posterior: Posterior) -> Floats:
        return self.coordinates.unconstrained(self.coordinates.values_in(posterior))

    def _slopes(self, rows: Rows) -> Floats:
        """Return the log-likelihood's change over one sd along each axis of the proposal."""
        totals = self.model.log_likelihood(rows, self.stencil)
        return totals[1:] - totals[0]

    def _log_weights(self, rows: Rows, centre: Floats, white: Floats) -> tuple[Floats, Floats]:
        """Return the parameters at some standardised proposals, and their importance weights."""
        values, total, _ = self.coordinates.with_prior(centre[:, None] + self.scale @ white)
        total += self.model.log_likelihood(rows, self.coordinates.posterior(values))
        total -= self.noise.log_density_at((white**2).sum(axis=0))
        is_allowed = np.isfinite(total) & (values < self.coordinates.upper[:, None]).all(axis=0)
        return values, np.where(is_allowed, total, -np.inf)
