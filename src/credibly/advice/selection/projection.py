"""Projection of a posterior on the model of a few columns that comes nearest to its predictions.

Nearest is by Kullback-Leibler divergence (Piironen, Paasiniemi and Vehtari, 2020), which comes to
fitting those columns to the posterior's means in place of the outcome.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from credibly.advice.selection.groups import GroupShares, projected_groups
from credibly.arrays import Floats
from credibly.families import Family, ParameterValues
from credibly.model import Model, Posterior
from credibly.rows import MEAN, Rows
from credibly.seeds import streams_from
from credibly.stats.fisher_scoring import fisher_scoring, least_squares

# The mean squared change of eta, in sds of an observation, at which scoring stops.
_SETTLED = 1e-4
_LONGEST_STEP = 2.0
_DISPERSION_DRAWS = 20


@dataclass(frozen=True, eq=False)
class Reference:
    """The reference model of projection predictive selection, for some draws and rows.

    `x` has the mean's columns, less the `shares` that group effects take over when a coefficient
    moves from its draws in `coefficients`. The rest of eta is in `offset`, as rows x draws.
    """

    family: Family
    x: Floats
    offset: Floats
    coefficients: Floats
    values: ParameterValues
    weights: Floats
    seed: int
    shares: GroupShares | None = None

    @classmethod
    def fitted(cls, model: Model, posterior: Posterior, seed: int) -> "Reference":
        """Return the reference model for the rows that were fitted."""
        plain = cls.of(model, posterior, model.rows, seed)
        if not projected_groups(model):
            return plain
        point = plain.averaged()
        shares = GroupShares.of(model, posterior, point.working(point.values.eta)[0][:, 0])
        return cls.of(model, posterior, model.rows, seed, shares)

    @classmethod
    def of(
        cls,
        model: Model,
        posterior: Posterior,
        rows: Rows,
        seed: int,
        shares: GroupShares | None = None,
    ) -> "Reference":
        """Return the reference model for any rows, with the group `shares` of the fitted ones."""
        values, x = model.parameters_at(rows, posterior, seed), rows.columns[MEAN].values
        x, coefficients = x - shares.taken(rows) if shares else x, posterior.blocks[MEAN].values
        weights = rows.weights_or_ones
        offset = values.eta - x @ coefficients
        return cls(model.family, x, offset, coefficients, values, weights, seed, shares)

    def system(self, columns: list[int], coefficients: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the columns, weights and residuals for a step of Fisher scoring.

        The prior of the group effects adds a row for each.
        """
        weights, residuals = self.working(self.offset + self.x[:, columns] @ coefficients)
        if self.shares is None:
            return self.x, weights, residuals
        effects = self.shares.effects
        return (
            np.vstack([self.x, effects]),
            np.vstack([weights, np.ones((len(effects), weights.shape[1]))]),
            np.vstack([residuals, effects @ self.changes(columns, coefficients)]),
        )

    def changes(self, columns: list[int], coefficients: Floats) -> Floats:
        """Return the reference's coefficients less a projection's, as columns x draws."""
        changes = self.coefficients.copy()
        changes[columns] -= coefficients
        return changes

    @cached_property
    def means(self) -> Floats:
        return self.family.mean(self.values)

    @property
    def is_linear(self) -> bool:
        """Whether the projection is by least squares."""
        return self.family.has_additive_noise(self.values.link)

    def averaged(self) -> "Reference":
        """Return the reference as one draw that has the posterior mean prediction."""

        def mean(values: Floats) -> Floats:
            return values.mean(axis=-1, keepdims=True)

        at = self.values
        eta = mean(at.eta)
        if not self.is_linear:
            mu = mean(at.mu)
            eta = at.link.forward(mu.clip(1e-12, 1 - 1e-12) if at.link.is_to_probability else mu)
        others = {name: np.median(v, axis=-1, keepdims=True) for name, v in at.others.items()}
        values = replace(at, eta=eta, others=others)
        offset, coefficients = mean(self.offset), mean(self.coefficients)
        return replace(self, offset=offset, coefficients=coefficients, values=values)

    def working(self, eta: Floats) -> tuple[Floats, Floats]:
        """Return the working weights and residuals of Fisher scoring at `eta`."""
        if self.is_linear:
            sigma = self.values["sigma"]
            spread = sigma.mean(axis=-1, keepdims=True)
            return self.weights[:, None] / spread**2, self.values.eta - eta
        at = replace(self.values, eta=eta)
        nudge = 1e-5 * (np.abs(eta) if at.link.has_units else 1.0)
        with np.errstate(all="ignore"):
            means = self.family.mean(at)
            slopes = (self.family.mean(replace(at, eta=eta + nudge)) - means) / nudge
            weights = self.weights[:, None] * slopes**2 / self.family.variance(at)
            residuals = (self.means - means) / slopes
        # A mean that has rounded to the end of its range no longer moves.
        is_usable = np.isfinite(weights) & np.isfinite(residuals)
        return np.where(is_usable, weights, 0), np.where(is_usable, residuals, 0)

    def projected(self, columns: list[int], start: Floats | None = None) -> Floats:
        """Return the projected coefficients x draws. `start` has the first few columns'."""
        x, draws = self.x[:, columns], self.offset.shape[1]
        coefficients = np.zeros((len(columns), draws))
        if start is None:
            # Group effects leave the intercept's column small, and nearly all of it to them.
            level = np.average(self.values.eta - self.offset, 0, self.weights)
            coefficients[0] = self.coefficients[0] if self.shares else level
        else:
            coefficients[: len(start)] = start

        def system(at: Floats) -> tuple[Floats, Floats, Floats]:
            every, weights, residuals = self.system(columns, at)
            return every[:, columns], weights, residuals

        def overshoot(at: Floats, step: Floats) -> Floats:
            has_units = self.values.link.has_units
            reach = np.abs(self.offset + x @ at) / 2 if has_units else _LONGEST_STEP
            return (np.abs(x @ step) / reach).max(axis=0)

        if self.is_linear:
            return coefficients + least_squares(*system(coefficients))
        return fisher_scoring(system, coefficients, _SETTLED * self.weights.sum(), overshoot)

    def at(self, columns: list[int], coefficients: Floats, widening: Floats) -> ParameterValues:
        """Return the family's parameters under a projection."""
        others = dict(self.values.others)
        if (name := self.family.dispersion) is not None:
            others[name] = others[name] * widening
        eta = self.offset + self.x[:, columns] @ coefficients
        return replace(self.values, eta=eta, others=others)

    def widening(self, columns: list[int], coefficients: Floats) -> Floats:
        """Return the factor on the dispersion that absorbs what the other columns explained."""
        name, at = self.family.dispersion, self.at(columns, coefficients, np.ones(1))
        if name is None or len(columns) == self.x.shape[1]:
            return np.ones(1)
        if self.family.normal and self.is_linear:
            lost = ((self.values.eta - at.eta) / at[name]) ** 2
            return np.sqrt(1 + np.average(lost, 0, self.weights))
        from scipy.optimize import minimize_scalar

        few = _first_draws(at)

        def loss(log_factor: float) -> float:
            others = {**few.others, name: few[name] * np.exp(log_factor)}
            densities = self.family.log_density(self._replicates, replace(few, others=others))
            return -float(self.weights @ densities.sum(axis=1))

        return np.exp([minimize_scalar(loss, bounds=(-12, 12), options={"xatol": 0.02}).x])

    @cached_property
    def _replicates(self) -> Floats:
        return self.family.simulate(streams_from(self.seed), _first_draws(self.values))


def _first_draws(at: ParameterValues) -> ParameterValues:
    """Return the first few draws, with every parameter broadcast to rows x draws."""
    eta = at.eta[:, :_DISPERSION_DRAWS]
    others = {
        name: np.broadcast_to(values[..., :_DISPERSION_DRAWS], eta.shape)
        for name, values in at.others.items()
    }
    return replace(at, eta=eta, others=others)
