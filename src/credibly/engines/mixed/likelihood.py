"""A linear normal model's likelihood, with the coefficients and latent effects integrated out."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from credibly.arrays import Floats, Ints, dense
from credibly.engines import batched
from credibly.engines.mixed import nest
from credibly.engines.mixed.dual import Dual
from credibly.engines.mixed.factors import Factor
from credibly.engines.mixed.finest import FinestStage
from credibly.engines.mixed.plan import Plan
from credibly.engines.mixed.variances import Scalar, VarianceComponents

_CELLS_AT_ONCE, _FEWEST_AT_ONCE = 250_000, 16


class Values(NamedTuple):
    """The hyperparameters at some points, which lie along the last axis of every array.

    `roots` are the Cholesky factors of the covariances Σ, and `precisions` are sigma² Σ⁻¹.
    `structures` are the weights of each structure that varies. `constant` is the part of the
    log-likelihood that needs no data.
    """

    sigma: Floats
    scalars: Floats
    log_prior: Floats
    constant: Floats
    roots: dict[Factor, Floats]
    precisions: dict[Factor, Floats]
    structures: dict[Factor, Floats]

    def part(self, which: slice | Ints) -> "Values":
        """Return the values at some of the points."""
        by_factor = ({factor: each[..., which] for factor, each in d.items()} for d in self[4:])
        return Values._make([*(each[..., which] for each in self[:4]), *by_factor])


class Eliminated(NamedTuple):
    """A block Cholesky factor of the mixed-model equations, at each of some points.

    `stages` has the products and the whitener of each stage whose products vary, and `root` is the
    factor for the shared columns. A `Dual` needs the effects' prior `variances`. Below
    `least_sigma`, rounding would decide the likelihood.
    """

    stages: dict[nest.Stage, tuple[Floats, Floats]]
    root: Floats
    variances: Floats | None
    log_likelihood: Floats
    least_sigma: Floats


class MarginalLikelihood:
    """The marginal likelihood of the hyperparameters, by block elimination.

    The plan's nests are eliminated level by level. The `crossed` factors join the coefficients in
    one dense block. The first stage of a nest is `fixed` unless the errors' precision varies.
    """

    def __init__(self, plan: Plan) -> None:
        sums, noise, crossed = plan.sums, plan.noise, plan.crossed
        self.sums, self.noise, self.crossed = sums, noise, crossed
        self.factors = [*(factor for each in plan.nests for factor in each), *crossed]
        scalars, self.own_scalars = list(noise.parameters if noise else ()), {}
        for factor in (each for each in crossed if each.blocks[0].term.hyperparameters):
            own = factor.blocks[0].term.hyperparameters
            self.own_scalars[factor] = slice(len(scalars), len(scalars) + len(own))
            scalars += (Scalar(n, h.start, abs(h.start) or 1.0) for n, h in own.items())
        self.variances = VarianceComponents(sums, self.factors, sums.has_sigma, scalars)
        self.nests = [nest.stages_of(sums, each, crossed) for each in plan.nests]
        self.fixed = [] if noise else [stages[0] for stages in self.nests]
        self._shortcuts = {stage: FinestStage.of(stage) for stage in self.fixed}
        self._structures = {factor: _entries(factor) for factor in self.own_scalars}
        self.shared_columns, self.dual = plan.width, Dual(sums, crossed) if plan.is_dual else None
        self._step = max(_CELLS_AT_ONCE // plan.work[0], _FEWEST_AT_ONCE)

        if noise:
            shared = np.vstack([*(dense(f.on_axes(f.design)) for f in crossed), sums.columns.T])
            self._shared = noise.products(shared, np.zeros(shared.shape[1], np.intp), shared.T)
            self._varying = {
                stage: noise.products(
                    stage.factor.z,
                    stage.factor.codes,
                    np.vstack([stage.factor.z, *(f.z for f, _ in stage.above), shared]).T,
                )
                for stages in self.nests
                for stage in stages
            }
            return
        self._products = sums.products
        if crossed and not self.dual:
            side = sums.times(crossed, sums.columns)
            corner = np.block([list(map(dense, row)) for row in sums.crossed(crossed, crossed)])
            self._products = np.block([[corner, side], [side.T, self._products]])

    def at(self, coordinates: Floats) -> Values:
        """Return the hyperparameters at coordinates x points, and what follows from them alone."""
        sds, own_roots, scalars, log_prior = self.variances.at(coordinates)
        sigma = sds[0] if self.sums.has_sigma else np.full(len(log_prior), self.sums.unit)
        roots, structures = dict(zip(self.factors, own_roots, strict=True)), {}
        precisions = {factor: batched.precision_of(root / sigma) for factor, root in roots.items()}
        # The factor of the equations has each coefficient's and effect's precision times sigma².
        unknowns = sum(factor.size for factor in roots) + len(self.sums.prior) - 1
        constant = (unknowns - self.sums.count) * np.log(sigma)
        for factor, root in roots.items():
            constant -= factor.levels * batched.log_diagonal(root)
        for factor, own in self.own_scalars.items():
            structure, values = factor.blocks[0].term.structure, scalars[own]
            structures[factor] = np.array(
                np.broadcast_arrays(sigma, *structure.weights(*values))[1:]
            )
            constant += factor.effects * structure.log_determinant(*values) / 2
        return Values(sigma, scalars, log_prior, constant, roots, precisions, structures)

    def blocks(self, values: Values) -> list[slice]:
        """Return the slices of some points that are best evaluated together."""
        return [slice(at, at + self._step) for at in range(0, len(values.sigma), self._step)]

    def eliminated(self, values: Values) -> Eliminated:
        """Factor the mixed-model equations at each point, which also gives its log-likelihood."""
        sigma, total, stages = values.sigma, values.constant.copy(), {}
        least: Floats = np.zeros(len(sigma))
        variances = None
        if self.noise:
            weights, log_determinant = self.noise.at(values.scalars)
            least = self.noise.least_sigma(weights)
            total += np.where(sigma > least, log_determinant, -np.inf)
            shared = self._shared.at(weights)[..., 0].transpose(2, 0, 1)
        elif self.dual:
            variances = 1 / np.hstack([entries for *_, entries in self._prior_entries(values)])
            shared, log_determinant = self.dual.eliminated(variances)
            total -= log_determinant / 2
        else:
            shared = np.tile(self._products, (len(sigma), 1, 1))

        for own_stages in self.nests:
            carried = None
            for stage in own_stages:
                prior, size = values.precisions[stage.factor], stage.factor.effects
                if shortcut := self._shortcuts.get(stage):
                    carried, explained, log_determinant = shortcut.at(prior)
                    total -= log_determinant / 2
                else:
                    products = self._varying[stage].at(weights) if self.noise else stage.products
                    if carried is not None:
                        products = np.subtract(products, carried[:size], order="C")
                    whitener = batched.inverse_cholesky(products[:, :size] + prior[..., None])
                    total += batched.log_diagonal(whitener).sum(axis=-1)
                    carried, explained = stage.eliminated(products, whitener, carried)
                    if stage not in self.fixed:
                        stages[stage] = products, whitener
                shared -= explained

        for rows, columns, entries in () if self.dual else self._prior_entries(values):
            shared[:, rows, columns] += entries
        own = slice(-len(self.sums.prior), None)
        shared[:, own, own] += self.sums.prior * sigma[:, None, None] ** 2
        root = nest.shared_root(shared, sigma)
        diagonal = root.diagonal(axis1=1, axis2=2)
        total -= np.log(diagonal[:, :-1]).sum(axis=1) + (diagonal[:, -1] / sigma) ** 2 / 2
        return Eliminated(stages, root, variances, total, least)

    def draw(
        self, eliminated: Eliminated, sigma: Floats, rng: np.random.Generator
    ) -> tuple[Floats, dict[Factor, Floats]]:
        """Draw the shared columns' coefficients, and the effects of the stages that are not fixed.

        The first are as `nest.draw_shared` gives them, and the effects are effects x points x
        levels.
        """
        shared = nest.draw_shared(eliminated.root, sigma := sigma[:, None], rng)
        if self.dual and eliminated.variances is not None:
            shared = np.hstack([-self.dual.draw(eliminated.variances, shared, sigma, rng), shared])
        effects: dict[Factor, Floats] = {}
        for stage, (products, whitener) in reversed(eliminated.stages.items()):
            rhs = stage.rhs(products, effects, shared)
            effects[stage.factor] = nest.draw_effects(whitener, rhs, sigma, rng)
        return shared, effects

    def _prior_entries(self, values: Values) -> Iterator[tuple[Ints, Ints, Floats]]:
        """Yield rows, columns, and points x entries, of the crossed factors' prior precision."""
        start = 0
        for factor in self.crossed:
            rows: Ints = np.arange(factor.levels)
            columns, entries = rows, np.ones((1, factor.levels))
            if factor in values.structures:
                rows, columns, to_entries = self._structures[factor]
                entries = (to_entries @ values.structures[factor]).T
            for a, b in np.ndindex(factor.effects, factor.effects):
                places = start + a * factor.levels + rows, start + b * factor.levels + columns
                yield *places, entries * values.precisions[factor][a, b, :, None]
            start += factor.size


def _entries(factor: Factor) -> tuple[Ints, Ints, Any]:
    """Return the rows and columns of a structure's entries, and the map to them from weights."""
    from scipy.sparse import csc_array

    matrices, size = factor.blocks[0].term.structure.free_matrices, factor.levels
    which = np.repeat(np.arange(len(matrices)), [m.nnz for m in matrices])
    cells = np.concatenate([m.row.astype(np.int64) * size + m.col for m in matrices])
    values = np.concatenate([m.data for m in matrices])
    flat = csc_array((values, (which, cells)), (len(matrices), size**2))
    places = np.flatnonzero(np.diff(flat.indptr))
    return *np.divmod(places, factor.levels), flat[:, places].T
