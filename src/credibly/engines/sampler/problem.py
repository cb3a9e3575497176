"""A model as the compiled code's `Target`, and its coordinates back as named draws."""

from typing import Any, NamedTuple

import numpy as np

from credibly.arrays import Floats, Ints, row_blocks
from credibly.engines.coordinates import posterior_of
from credibly.engines.sampler.compiled import density
from credibly.engines.sampler.compiled.target import Target
from credibly.engines.sampler.compiler import compiled
from credibly.engines.sampler.latent import FieldTerm, LatentField
from credibly.engines.sampler.packing import (
    NO_FLOATS,
    batch_of,
    in_kernel_order,
    kernel_floats,
    kernel_ints,
    kernel_of,
    latent_of,
    merged,
    offsets_of,
    prior_table,
    with_theta_collapsed,
)
from credibly.engines.sampler.space import with_own_space, without_rows
from credibly.engines.sampler.starts import ScaledCoordinates, starts_of
from credibly.engines.sampler.whitening import Whitening
from credibly.model import LatentBlock, Model, Posterior
from credibly.rows import Rows


class _Coefficient(NamedTuple):
    name: str
    predictor: int
    column: Floats


class Problem:
    """A model packed as a compiled `target`, with the map from its coordinates back to draws.

    `scalars` names the first coordinates, and `in_theta` the coefficients that move with the latent
    effects instead. `guesses` are points to search for the mode from.
    """

    def __init__(self, model: Model, prefers_whole: bool = False) -> None:
        self.model, starts = model, starts_of(model)
        self.spreads, priors = starts.spreads, model.priors
        rows = in_kernel_order(model, model.rows if model.correlation else merged(model.rows))
        linking = model.correlation.names if model.correlation else []
        predictors = model.predictors
        plain, joint = _coefficients(model, rows)
        self.in_theta = [each.name for each in joint]
        self.origin = np.array([starts.guesses[0][name] for name in self.in_theta])
        is_normal = model.is_linear_normal and not model.correlation
        # The Gibbs sampler has no metric that could make up for a rougher whitening.
        is_shrunk = any(prior.is_shared for prior in priors.values())
        field = _field(model, rows, joint, prefers_whole or is_normal or is_shrunk)
        self.field = field if field.terms else None
        self.whitening: Whitening | None = None

        constants = [each.parameter for each in predictors if each.is_constant]
        self.scalars = [*(each.name for each in plain), *constants, *linking]
        self.scalars += (name for term in field.terms for name in term.block.names)
        coordinates = ScaledCoordinates(model, self.scalars, starts)
        self.guesses = coordinates.guesses

        offsets = offsets_of(predictors, rows)
        for each, origin in zip(joint, self.origin, strict=True):
            offsets[each.predictor] += origin * each.column
        target = Target(
            priors=prior_table(coordinates),
            x=kernel_floats([each.column for each in plain]).reshape(len(plain), len(rows)),
            predictors=kernel_ints([each.predictor for each in plain]),
            offsets=offsets,
            constants=kernel_ints(
                [self.scalars.index(p.parameter) if p.is_constant else -1 for p in predictors]
                + [self.scalars.index(name) for name in linking]
            ),
            links=kernel_ints([each.link.code for each in predictors]),
            weights=NO_FLOATS if rows.weights is None else kernel_floats(rows.weights),
            batch=batch_of(model, rows),
            latent=latent_of(field, self.scalars, [priors[n] for n in self.in_theta], self.origin),
            collapsed=False,
            squares=0.0,
            observations=0.0,
            work=None,  # type: ignore[arg-type]
        )
        if self.field and not self.field.apart and is_normal:
            target = with_theta_collapsed(target, self.field)
        self.target = with_own_space(target)
        self.density = compiled(density.log_density)
        self.kernel = compiled(kernel_of(model))

    def set_quadratic(self, point: Floats, curvature: Any, linear: Floats) -> None:
        """Whiten theta for this quadratic log-likelihood, near these coordinates of the scalars.

        Copies of the target that were made before are out of date.
        """
        field, latent = self.field, self.target.latent
        assert field is not None
        if field.apart:
            self.log_density(point)
            found = self.whitening = Whitening(
                field, curvature, linear, self.target.work.precisions
            )
            curvature, linear = found.rest_curvature, found.rest_linear
            self.target = self.target._replace(latent=latent._replace(levels=found.levels))
        latent.curvature[:], latent.linear[:] = field.on_pattern(curvature), linear

    def wide_directions(self) -> tuple[Floats, Floats]:
        """Return orthonormal lines along which crossed terms leave z wide, and its sds."""
        rest = self.size - len(self.scalars)
        if self.whitening is None or self.field is None or not self.field.is_crossed:
            return np.zeros((0, rest)), NO_FLOATS
        directions, sds = self.whitening.wide_directions()
        return np.pad(directions, [(0, 0), (0, rest - self.field.apart)]), sds

    @property
    def size(self) -> int:
        """The number of coordinates that the sampler moves."""
        return len(self.scalars) + (0 if self.target.collapsed else len(self.target.work.theta))

    def evaluate(self, points: Floats) -> tuple[Floats, Floats]:
        """Return the log density and its gradient at each row. Omitted coordinates are 0."""
        padded = np.zeros((len(points), self.size))
        padded[:, : points.shape[1]] = points
        results, gradients = np.empty(len(points)), np.empty_like(padded)
        self._run(self.target, padded, results, gradients)
        return results, gradients[:, : points.shape[1]]

    def log_density(self, point: Floats) -> float:
        """Return the log density at one point, and leave its theta and etas in the target."""
        return float(self.evaluate(point[None])[0][0])

    def to_parameters(self, draws: Floats) -> None:
        """Replace each column of coordinates, z included, by the scalars' values and theta."""
        target = without_rows(self.target)
        for block in row_blocks(draws.shape[1], len(draws)):
            points = kernel_floats(draws[:, block].T)
            self._run(target, points, NO_FLOATS, np.empty((len(points), 0)))
            draws[:, block] = points.T

    def _run(self, target: Target, *arrays: Floats) -> None:
        control = np.zeros(2, dtype=np.int64)
        compiled(density.log_densities)(self.density, self.kernel, target, *arrays, control)

    def posterior(self, draws: Floats, rng: np.random.Generator) -> Posterior:
        """Return the posterior of coordinates x draws, which are overwritten."""
        if self.target.collapsed:
            scalars = draws
            draws = np.empty((len(draws) + len(self.target.work.theta), draws.shape[1]))
            draws[: len(scalars)] = scalars
            rng.standard_normal(out=draws[len(scalars) :])
        self.to_parameters(draws)
        named, theta = dict(zip(self.scalars, draws, strict=False)), draws[len(self.scalars) :]
        coefficients = self.origin[:, None] + theta[len(theta) - len(self.origin) :]
        named |= zip(self.in_theta, coefficients, strict=True)
        terms = self.field.terms if self.field else []
        return posterior_of(self.model, named, {t.block.key: theta[t.places] for t in terms})


def _coefficients(model: Model, rows: Rows) -> tuple[list[_Coefficient], list[_Coefficient]]:
    """Return the coefficients that are scalars, and the unbounded ones beside latent terms."""
    plain: list[_Coefficient] = []
    joint: list[_Coefficient] = []
    for k, predictor in enumerate(model.predictors):
        for block in [predictor.coefficients] if predictor.blocks else []:
            for name, column in zip(block.names, rows.columns[block.key].values.T, strict=True):
                prior = model.priors[name]
                joins = predictor.latent and prior.lower == -np.inf and not prior.is_shared
                (joint if joins else plain).append(_Coefficient(name, k, column))
    return plain, joint


def _field(model: Model, rows: Rows, joint: list[_Coefficient], prefers_whole: bool) -> LatentField:
    """Return the latent field of a model's latent terms and of the coefficients beside them."""
    etas: dict[LatentBlock, Ints] = {}
    for k, predictor in enumerate(model.predictors):
        for block in predictor.latent:
            etas[block] = np.where(block.effects_in(predictor.parameter), k, etas.get(block, k))
    terms = [FieldTerm.of(block, rows.columns[block.key], own) for block, own in etas.items()]
    x = np.reshape([each.column for each in joint], (len(joint), len(rows))).T
    return LatentField(terms, x, kernel_ints([each.predictor for each in joint]), prefers_whole)
