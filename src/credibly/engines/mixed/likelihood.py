"""A linear mixed model's likelihood, with the coefficients and random effects integrated out."""

from typing import NamedTuple

import numpy as np

from credibly.arrays import Floats
from credibly.engines import batched
from credibly.engines.mixed import nest
from credibly.engines.mixed.finest import FinestStage
from credibly.engines.mixed.sums import Factor, SumsOfProducts
from credibly.engines.mixed.variances import Point, VarianceComponents


class Eliminated(NamedTuple):
    """A block Cholesky factor of the mixed-model equations, at each of some points.

    `stages` has the coarser stages' products and whiteners, and `root` is the factor for the shared
    columns.
    """

    stages: list[tuple[Floats, Floats]]
    root: Floats
    log_likelihood: Floats


class MarginalLikelihood:
    """The marginal likelihood of sigma and the covariances, by block elimination.

    The factors in `nested` are eliminated level by level. The rest join the coefficients in one
    dense block.
    """

    def __init__(self, sums: SumsOfProducts, nested: list[Factor]) -> None:
        self.sums, self.crossed = sums, [each for each in sums.factors if each not in nested]
        self.factors = [*nested, *self.crossed]
        self.scales = VarianceComponents(sums, self.factors, with_sigma=True)
        self.stages = nest.stages_of(sums, nested, self.crossed)
        weighted = sums.columns * sums.weights[:, None]
        self._products = sums.columns.T @ weighted
        if self.crossed:
            side = np.vstack([each.design @ weighted for each in self.crossed])
            corner = sums.crossed(self.crossed, self.crossed).toarray()
            self._products = np.block([[corner, side], [side.T, self._products]])
        self.shared_columns = len(self._products)
        self._finest = FinestStage(self.stages[0])

    @property
    def cells(self) -> int:
        """About how many numbers the work for one point holds in memory."""
        first, *rest = self.stages
        return (
            first.patterns.products.size + sum(s.products.size for s in rest) + self._products.size
        )

    def log_density(self, coordinates: Floats) -> Floats:
        """Return the log posterior density of coordinates x points, less a constant."""
        point = self.scales.at(coordinates)
        values = point.log_prior + self.eliminated(point).log_likelihood
        return np.where(np.isfinite(values), values, -np.inf)

    def eliminated(self, point: Point) -> Eliminated:
        """Factor the mixed-model equations at each point, which also gives its log-likelihood."""
        sigma = point.sds[0]
        relative = [root / sigma for root in point.roots[: len(self.stages)]]
        total = -self.sums.count * np.log(sigma)
        for stage, root in zip(self.stages, relative, strict=True):
            total -= stage.factor.levels * batched.log_diagonal(root)

        first, stages = self.stages[0], []
        precision = first.patterns.products + batched.precision_of(relative[0])[..., None]
        covariances, log_determinants = batched.inverse(precision)
        total -= log_determinants @ first.patterns.counts / 2
        carried, explained = self._finest.eliminated(covariances)
        for stage, root in zip(self.stages[1:], relative[1:], strict=True):
            assert carried is not None
            products = np.subtract(stage.products, carried[: len(root)], order="C")
            whitener = batched.inverse_cholesky(
                products[:, : len(root)] + batched.precision_of(root)[..., None]
            )
            total += batched.log_diagonal(whitener).sum(axis=-1)
            carried, more = stage.eliminated(products, whitener, carried)
            explained += more
            stages.append((products, whitener))

        precision = np.subtract(self._products, explained, out=explained)
        precision /= sigma[:, None, None] ** 2
        start = 0
        for factor, root in zip(self.crossed, point.roots[len(relative) :], strict=True):
            places = start + np.arange(factor.size).reshape(factor.effects, -1)
            precision[:, places[:, None], places] += np.moveaxis(batched.precision_of(root), 2, 0)[
                ..., None
            ]
            total -= factor.levels * batched.log_diagonal(root)
            start += factor.size
        precision[:, start:, start:] += self.sums.prior
        root = nest.shared_root(precision)
        diagonal = root.diagonal(axis1=1, axis2=2)
        total -= np.log(diagonal[:, :-1]).sum(axis=1) + diagonal[:, -1] ** 2 / 2
        return Eliminated(stages, root, total)

    def draw_coarser(
        self, point: Point, rng: np.random.Generator
    ) -> tuple[Floats, dict[Factor, Floats]]:
        """Draw the shared coefficients, and the effects of all factors but the finest.

        The first are as `nest.draw_shared` gives them, and the effects are effects x points x
        levels.
        """
        stages, root, _ = self.eliminated(point)
        shared, start = nest.draw_shared(root, rng), 0
        effects: dict[Factor, Floats] = {}
        for stage, (products, whitener) in zip(self.stages[:0:-1], stages[::-1], strict=True):
            rhs = stage.rhs(products, effects, shared)
            effects[stage.factor] = nest.draw_effects(whitener, rhs, point.sds[0, :, None], rng)
        for factor in self.crossed:
            own = -shared[:, start : start + factor.size]
            effects[factor] = own.reshape(len(own), factor.effects, -1).swapaxes(0, 1)
            start += factor.size
        return shared, effects
