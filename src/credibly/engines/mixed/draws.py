"""Exact draws of a linear normal model's coefficients and effects, given its hyperparameters."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from credibly.arrays import Floats, Ints, blocks_of, row_spans
from credibly.engines import batched
from credibly.engines.mixed import nest
from credibly.engines.mixed.likelihood import MarginalLikelihood, Values
from credibly.model import Posterior
from credibly.workers import in_threads

_Result = TypeVar("_Result")


class ConditionalDraws:
    """Storage for `count` draws of the coefficients and effects, given the hyperparameters.

    `fill` makes those that need the Cholesky factor, and `posterior` adds the finest effects.
    """

    def __init__(self, likelihood: MarginalLikelihood, count: int) -> None:
        self.likelihood, self._effects = likelihood, likelihood.sums.empty_effects(count)
        self._shared, self._least = np.empty((likelihood.shared_columns, count)), np.empty(count)

    def fill(self, values: Values, places: Ints, rng: np.random.Generator) -> Floats:
        """Draw at each point, once for each row of `places`. Return the log-likelihoods."""

        def of_block(block: slice, own_rng: np.random.Generator) -> Floats:
            eliminated = self.likelihood.eliminated(part := values.part(block))
            for where in places[:, block]:
                shared, effects = self.likelihood.draw(eliminated, part.sigma, own_rng)
                self._shared[:, where], self._least[where] = shared.T, eliminated.least_sigma
                for factor, drawn in effects.items():
                    for term, own in factor.places:
                        self._effects[term.key][:, :, where] = drawn[own].transpose(2, 0, 1)
            return eliminated.log_likelihood

        return np.concatenate(_with_generators(of_block, self.likelihood.blocks(values), rng))

    def posterior(self, values: Values, rng: np.random.Generator) -> Posterior | None:
        """Return the posterior, given each draw's `values`, or None if rounding could matter."""
        likelihood, effects, shared = self.likelihood, self._effects, self._shared
        sums, noise = likelihood.sums, likelihood.noise
        if not sums.resolves(values.sigma, self._least):
            return None
        for stage in likelihood.fixed:
            self._draw_fixed(stage, values, rng)
        for factor in likelihood.crossed:
            drawn, shared = np.split(shared, [factor.size])
            for term, own in factor.places:
                effects[term.key] = -drawn.reshape(factor.effects, factor.levels, -1)[own]
                effects[term.key] = effects[term.key].swapaxes(0, 1)
        scalars = {factor: values.scalars[own] for factor, own in likelihood.own_scalars.items()}
        posterior = sums.posterior(-shared[:-1], values.sigma, values.roots, effects, scalars)
        return Posterior(posterior.blocks | (noise.draws(values.scalars) if noise else {}))

    def _draw_fixed(self, stage: nest.Stage, values: Values, rng: np.random.Generator) -> None:
        """Fill in a finest factor's effects. Being most of the draws, they are made in place."""
        factor, shared, effects = stage.factor, self._shared, self._effects
        prior = values.precisions[factor][:, :, None]

        def of_span(span: slice, own_rng: np.random.Generator) -> None:
            for block in blocks_of(span, 4 * prior[0].size):
                own, start = stage.products[:, :, 0, block, None], factor.effects
                rhs = own[:, -len(shared) :, :, 0].swapaxes(1, 2) @ shared
                for above, codes in stage.above:
                    for term in above.blocks:
                        for theirs in effects[term.key][codes[block]].swapaxes(0, 1):
                            rhs -= own[:, start] * theirs
                            start += 1
                noise = own_rng.standard_normal(rhs.shape)
                noise *= values.sigma
                batched.draw_normals(own[:, : factor.effects] + prior, rhs, noise)
                for term, place in factor.places:
                    effects[term.key][block] = rhs[place].swapaxes(0, 1)

        _with_generators(of_span, row_spans(factor.levels, prior[0].size), rng)


def _with_generators(
    task: Callable[[slice, np.random.Generator], _Result],
    pieces: list[slice],
    rng: np.random.Generator,
) -> list[_Result]:
    """Run a task on threads, with a generator for each piece, so that a seed repeats its draws."""
    jobs = list(zip(pieces, rng.spawn(len(pieces)), strict=True))
    return in_threads("Drawing effects", np.errstate(all="ignore")(lambda job: task(*job)), jobs)
