"""One sweep of a collapsed Gibbs sampler (Papaspiliopoulos, Roberts and Zanella, 2020).

Each nest of factors is drawn together with the coefficients, given the factors that cross it. On
the way, each covariance moves with its own factor's effects, and those of finer ones, integrated
out. The rows are never read: tables of products between levels stand in for them.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from credibly.arrays import Floats
from credibly.engines import batched
from credibly.engines.mixed import nest
from credibly.engines.mixed.conditional import FullConditional
from credibly.engines.mixed.factors import Factor
from credibly.engines.mixed.finest import FinestStage
from credibly.engines.mixed.sums import SumsOfProducts
from credibly.engines.mixed.variances import VarianceComponents

# Takes a stage's density and its present coordinates x chains, and gives the next.
Move = Callable[[nest.Stage, FullConditional, Floats], Floats]


@dataclass(eq=False)
class State:
    """The current values of all the chains.

    `coordinates` are those of each factor's covariance. `effects` are effects x chains x levels,
    and `shared` is as `nest.draw_shared` gives it.
    """

    sigma_coordinate: Floats
    coordinates: dict[Factor, Floats]
    effects: dict[Factor, Floats]
    shared: Floats

    @classmethod
    def start(cls, sums: SumsOfProducts) -> "State":
        """Return rough starting values for one chain."""
        return cls(
            VarianceComponents(sums, [], True).start()[:, None],
            {
                factor: VarianceComponents(sums, [factor], False).start()[:, None]
                for factor in sums.factors
            },
            {factor: np.zeros((factor.effects, 1, factor.levels)) for factor in sums.factors},
            np.eye(len(sums.prior))[-1:],
        )

    def repeated(self, chains: int) -> "State":
        """Return one chain's state, copied for each of several."""
        return State(
            self.sigma_coordinate.repeat(chains, axis=1),
            {factor: values.repeat(chains, axis=1) for factor, values in self.coordinates.items()},
            {factor: values.repeat(chains, axis=1) for factor, values in self.effects.items()},
            self.shared.repeat(chains, axis=0),
        )


class NestUpdate:
    """The part of a sweep that draws one nest. Sigma moves with its finest factor."""

    def __init__(self, sums: SumsOfProducts, factors: list[Factor]) -> None:
        self.sums, self.stages = sums, nest.stages_of(sums, factors)
        self.variances = [VarianceComponents(sums, [each], each is factors[0]) for each in factors]
        self._finest = FinestStage.of(self.stages[0])
        self._others = [each for each in sums.factors if each not in factors]
        if self._others:
            from scipy.sparse import block_array, csc_array

            blocks = sums.crossed([*factors, *self._others], self._others)
            self._table = block_array([list(map(csc_array, row)) for row in blocks], format="csc")
            self._to_shared = sums.times(self._others, sums.columns)

    def run(self, state: State, move: Move, rng: np.random.Generator) -> None:
        """Update the nest's covariances by `move`, and draw its effects and the coefficients."""
        first, *coarser = self.stages
        taken, products, shared = self._less_others(state)
        position = np.vstack([state.sigma_coordinate, state.coordinates[first.factor]])
        position = move(first, self._of_finest(state, taken, products, shared), position)
        state.sigma_coordinate, state.coordinates[first.factor] = position[:1], position[1:]
        point = self.variances[0].at(position)
        sigma, whiteners = point.sds[0], []
        finest_whitener, carried, explained = self._without_finest(point.roots[0] / sigma, taken)
        shared -= explained

        for stage, variances, own in zip(coarser, self.variances[1:], products, strict=True):
            assert carried is not None
            factor = stage.factor
            own -= carried[: factor.effects]
            rhs, square = stage.rhs(own, state.effects, state.shared), own[:, : factor.effects]
            target = FullConditional(
                variances, square, rhs[:, None] * rhs, np.ones(factor.levels), sigma
            )
            state.coordinates[factor] = move(stage, target, state.coordinates[factor])
            prior = batched.precision_of(variances.at(state.coordinates[factor]).roots[0] / sigma)
            whiteners.append(batched.inverse_cholesky(square + prior[..., None]))
            carried, explained = stage.eliminated(own, whiteners[-1], carried)
            shared -= explained

        root = nest.shared_root(shared + self.sums.prior * sigma[:, None, None] ** 2, sigma)
        sigma = sigma[:, None]
        state.shared = nest.draw_shared(root, sigma, rng)
        for stage, own, whitener in reversed(list(zip(coarser, products, whiteners, strict=True))):
            rhs = stage.rhs(own, state.effects, state.shared)
            state.effects[stage.factor] = nest.draw_effects(whitener, rhs, sigma, rng)
        rhs = first.rhs(first.products, state.effects, state.shared) - taken
        state.effects[first.factor] = nest.draw_effects(finest_whitener, rhs, sigma, rng)

    def _less_others(self, state: State) -> tuple[Floats, list[Floats], Floats]:
        """Subtract from the outcome the effects of the factors outside this nest.

        Return what that takes from the finest stage's Z'y, and then the coarser stages' products
        and the shared ones with it already taken.
        """
        chains = len(state.shared)
        products = [stage.products.repeat(chains, axis=2) for stage in self.stages[1:]]
        shared = self.sums.products[None].repeat(chains, axis=0)
        if not self._others:
            return np.zeros_like(state.effects[self.stages[0].factor]), products, shared
        others = np.concatenate(
            [state.effects[f].swapaxes(1, 2).reshape(-1, chains) for f in self._others]
        )
        others = np.ascontiguousarray(others)
        rest, taken = self._table @ others, []
        for factor in (stage.factor for stage in self.stages):
            taken.append(rest[: factor.size].reshape(factor.effects, -1, chains).swapaxes(1, 2))
            rest = rest[factor.size :]
        for own, part in zip(products, taken[1:], strict=True):
            own[:, -1] -= part
        of_shared = others.T @ self._to_shared
        shared[:, -1] -= of_shared
        shared[:, :, -1] -= of_shared
        shared[:, -1, -1] += (others.T @ rest).diagonal()
        return np.ascontiguousarray(taken[0]), products, shared

    def _of_finest(
        self, state: State, taken: Floats, products: list[Floats], shared: Floats
    ) -> FullConditional:
        """Return the density of sigma and the finest covariance, given all the other effects."""
        (first, *coarser), patterns = self.stages, self.stages[0].patterns
        squares = np.einsum("ci,cij,cj->c", state.shared, shared, state.shared)
        for stage, own in zip(coarser, products, strict=True):
            effects = state.effects[stage.factor]
            rhs = stage.rhs(own, state.effects, state.shared)
            change = batched.applied(own[:, : len(effects)], effects) - 2 * rhs
            squares += np.einsum("icl,icl->c", effects, change)
        rhs = first.rhs(first.products, state.effects, state.shared) - taken
        rhs_squares = nest.summed(patterns.adder, rhs[:, None] * rhs)
        by_pattern = patterns.products, rhs_squares, patterns.counts
        return FullConditional(self.variances[0], *by_pattern, None, squares, self.sums.count)

    def _without_finest(self, root: Floats, taken: Floats) -> tuple[Floats, Floats | None, Floats]:
        """Eliminate the finest factor. Return its whitener and the results of `Stage.eliminated`.

        `root` is the Cholesky factor of its covariance, divided by sigma.
        """
        stage, size = self.stages[0], len(root)
        prior = batched.precision_of(root)[..., None]
        pooled = batched.inverse_cholesky(stage.patterns.products + prior)
        whitener = pooled.take(stage.patterns.codes, axis=-1)
        if self._finest is None:
            carried, explained = stage.eliminated(stage.products, whitener, None)
        else:
            carried, explained = self._finest.eliminated(batched.inner(pooled, pooled))
        # Only the outcome's column differs from chain to chain.
        white = batched.applied(whitener, stage.products[:, -1] - taken)
        solved = batched.applied(whitener.swapaxes(0, 1), white)
        above, shared = np.split(stage.products[:, size:], [stage.effects_above], axis=1)
        of_outcome = (solved @ shared[:, :, 0].swapaxes(1, 2)).sum(axis=0)
        explained[:, -1] = explained[:, :, -1] = of_outcome
        explained[:, -1, -1] = np.einsum("icl,icl->c", white, white)
        if carried is not None:
            carried[:, -1] = nest.summed(stage.adder, batched.applied(above.swapaxes(0, 1), solved))
        return whitener, carried, explained


def updates_of(sums: SumsOfProducts) -> list[NestUpdate]:
    """Return updates for nests that cover every factor. A coarse one may be in several."""
    nests: list[list[Factor]] = []
    for factor in sums.factors:
        if not any(factor in each for each in nests):
            nests.append(sums.nest_from(factor))
    return [NestUpdate(sums, each) for each in nests]
