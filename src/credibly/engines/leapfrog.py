"""Single draws for a model with groups, smooths or curves, whose rows have changed a little.

This is Hamiltonian Monte Carlo in coordinates that earlier draws make nearly standard normal. Its
gradients are finite differences, so it needs only the rows' log-likelihoods. One difference moves
every level of a grouping at once.
"""

from typing import NamedTuple, Self

import numpy as np

from credibly.arrays import Floats
from credibly.engines.coordinates import posterior_of
from credibly.engines.evidence.joint import Scalars
from credibly.families.censoring import log_lik
from credibly.model import LatentBlock, Model, Posterior
from credibly.rows import Rows
from credibly.structure import Independent

_NUDGE = 1e-5
_STEPS, _TRIALS, _LEAST_RATE = (3, 5, 9, 16), 8, 0.65
_DRAWS_PER_COORDINATE = 10
# Past these rows x coordinates, the engines draw a linear normal model sooner, from its sums.
_MOST_CELLS = 100_000


class _Grouping(NamedTuple):
    """A term's scaled effects as `slopes` times the dense coordinates, plus `roots` times noise."""

    slopes: Floats
    roots: Floats


class WarmHamiltonian:
    """A Markov chain for `model` on any rows that are like its own, given draws for its own.

    The dense coordinates are the scalars and the bases' coefficients. Each effect is divided by a
    power of its sd: 0 if the rows decide it, and 1 if the prior does (Papaspiliopoulos, Roberts and
    Sköld, 2007).
    """

    def __init__(self, model: Model, earlier: Posterior) -> None:
        self.model, self.scalars, self.steps = model, Scalars(model), _STEPS[0]
        self.bases = [block for block in model.latent if block.term.is_basis]
        points = self.scalars.points(earlier)
        orthonormal = np.linalg.qr(np.c_[np.ones(earlier.size), points.T])[0]
        self.powers = {}
        for block in model.latent:
            draws = earlier.blocks[block.key]
            rest = draws.effects - draws.effects @ orthonormal @ orthonormal.T
            shares = (rest**2).mean(axis=(0, 2)) / (draws.root**2).sum(axis=1).mean(axis=1)
            self.powers[block] = shares.clip(0, 1)[:, None]
        dense = self._dense(earlier)
        self.centre = dense.mean(axis=1, keepdims=True)
        self.scale = np.linalg.cholesky(np.atleast_2d(np.cov(dense, bias=True)))
        white = np.vstack([np.ones(earlier.size), np.linalg.solve(self.scale, dense - self.centre)])
        self.groupings = {}
        for block in (block for block in model.latent if block not in self.bases):
            effects = self._scaled(block, earlier)
            rest = effects - (slopes := effects @ white.T / earlier.size) @ white
            roots = np.linalg.cholesky(rest @ rest.swapaxes(1, 2) / earlier.size)
            self.groupings[block] = _Grouping(slopes, roots)

    @classmethod
    @np.errstate(all="ignore")
    def after(cls, model: Model, earlier: Posterior, rng: np.random.Generator) -> Self | None:
        """Return a sampler with the fewest steps that suffice, or None if it does not suit."""
        size = len(model.priors) + sum(b.term.size for b in model.latent if b.term.is_basis)
        if (
            model.shrinkage
            or earlier.trouble
            or earlier.size < _DRAWS_PER_COORDINATE * size
            or not all(isinstance(block.term.structure, Independent) for block in model.latent)
            or (model.has_linear_normal_mean and len(model.rows) * size > _MOST_CELLS)
        ):
            return None
        try:
            sampler = cls(model, earlier)
        except np.linalg.LinAlgError:  # Some parameter is fixed by the others, to within rounding.
            return None
        starts = [earlier.take(at) for at in rng.integers(earlier.size, size=(_TRIALS, 1))]
        for sampler.steps in _STEPS:
            if np.mean([sampler._proposal(model.rows, s, rng)[1] for s in starts]) > _LEAST_RATE:
                return sampler
        return None

    @np.errstate(all="ignore")
    def step(self, rows: Rows, start: Posterior, rng: np.random.Generator) -> Posterior:
        """Return the draw that follows the one draw in `start`."""
        proposal, chance = self._proposal(rows, start, rng)
        return proposal if rng.random() < chance else start

    def _proposal(
        self, rows: Rows, start: Posterior, rng: np.random.Generator
    ) -> tuple[Posterior, float]:
        """Return the end of about a quarter turn, and the chance of accepting it."""
        position, size = self._position(start), rng.uniform(1.1, 1.7) / self.steps
        momentum = rng.standard_normal(len(position))
        density, gradient, _ = self._expansion(rows, position)
        energy = momentum @ momentum / 2 - density
        for _ in range(self.steps):
            momentum += size / 2 * gradient
            position += size * momentum
            density, gradient, points = self._expansion(rows, position)
            momentum += size / 2 * gradient
            if not np.isfinite(gain := energy + density - momentum @ momentum / 2):
                return start, 0.0
        end = points.take(np.zeros(1, np.intp))
        return end, float(np.exp(np.minimum(gain, 0)) * self.model.is_in_order(end)[0])

    def _scaled(self, block: LatentBlock, posterior: Posterior) -> Floats:
        draws = posterior.blocks[block.key]
        return draws.effects / draws.values[: block.term.width] ** self.powers[block]

    def _dense(self, posterior: Posterior) -> Floats:
        bases = (self._scaled(block, posterior).reshape(-1, posterior.size) for block in self.bases)
        return np.vstack([self.scalars.points(posterior), *bases])

    def _position(self, draw: Posterior) -> Floats:
        parts = [white := np.linalg.solve(self.scale, self._dense(draw) - self.centre)]
        for block, (slopes, roots) in self.groupings.items():
            rest = self._scaled(block, draw) - slopes @ np.vstack([[1], white])
            parts.append(np.linalg.solve(roots, rest))
        return np.concatenate(parts, axis=None)

    def _expansion(self, rows: Rows, position: Floats) -> tuple[float, Floats, Posterior]:
        """Return the log density, its gradient, and the points compared, of which it is first."""
        model, size = self.model, len(self.scale)
        count = size + sum(block.term.width for block in self.groupings)
        nudges = _NUDGE * np.eye(count, count + 1, 1)
        white, first = position[:size, None] + nudges[:size], len(self.scalars.names)
        dense = self.centre + self.scale @ white
        named, total = self.scalars.unnormalised(dense[:first])
        scaled, moves, start, column = {}, {}, size, size
        for block in self.bases:
            scaled[block] = dense[first : first + block.term.size].reshape(
                -1, block.term.width, count + 1
            )
            first += block.term.size
        for block, (slopes, roots) in self.groupings.items():
            width, noise = block.term.width, position[start : start + block.term.size]
            noise = noise.reshape(-1, width, 1) + nudges[column : column + width]
            scaled[block] = slopes[..., :1] + slopes[..., 1:] @ white + roots @ noise
            moves[block] = slice(column + 1, column + 1 + width)
            start, column = start + block.term.size, column + width
        factors = {
            block: np.array([named[name] for name in block.term.sd_names]) ** power
            for block, power in self.powers.items()
        }
        points = posterior_of(model, named, {b.key: scaled[b] * factors[b] for b in scaled})
        at = model.parameters_at(rows, points, 0)
        if errors := model.errors(rows, points, 0):
            at = errors.one_step(slice(0, len(rows)), at)
        each = log_lik(model.family, rows.observed[:, None], at) * rows.weights_or_ones[:, None]
        total, changes = total + each.sum(axis=0), []
        for block in model.latent:
            priors = _log_priors(block, points) + np.log(factors[block]).sum(axis=0)
            total += priors.sum(axis=0)
            if block in moves:
                own = priors[:, moves[block]] - priors[:, :1]
                np.add.at(own, rows.columns[block.key].levels, each[:, moves[block]] - each[:, :1])
                changes.append(own)
        gradient = np.concatenate([total[1 : size + 1] - total[0], *changes], axis=None) / _NUDGE
        return total[0], gradient, points


def _log_priors(block: LatentBlock, posterior: Posterior) -> Floats:
    """Return the log prior density of each level's effects, as levels x draws, less a constant."""
    draws = posterior.blocks[block.key]
    white, total = draws.effects.copy(), np.zeros(())
    for i, row in enumerate(draws.root):
        white[:, i] = (white[:, i] - (row[:i] * white[:, :i]).sum(axis=1)) / row[i]
        total = total - white[:, i] ** 2 / 2 - np.log(row[i])
    return total
