"""The posterior of a curve without latent effects, at many points at once.

Points are coordinates x points. Each coordinate ranges over the real line, and has a prior that is
about standard normal, so nothing here depends on a parameter's units.
"""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from credibly.arrays import Floats, Ints, central_differences, row_blocks
from credibly.engines.coordinates import Coordinates
from credibly.families import ParameterValues
from credibly.families.censoring import log_lik
from credibly.model import Model, Posterior, Predictor
from credibly.priors.curves import typical_values

_DIFFERENCE = 1e-3
_TYPICAL_GAPS = np.array([0.3, 1.0, 3.0])


class CurveSpace:
    """A model's coefficients and constants as coordinates. Any latent effects are held at 0.

    The coordinates `in_curve` move the mean. The curve is linear in those that are `linear`.
    """

    def __init__(self, model: Model) -> None:
        self.model, self.rows = model, model.rows.without([block.key for block in model.latent])
        blocks = [b for b in model.layout.blocks if b not in (*model.latent, model.correlation)]
        own = [parameter for block in blocks for parameter in block.parameters]
        self.names, priors = [each.name for each in own], [model.priors[p.name] for p in own]
        typical = np.reshape([typical_values(prior) for prior in priors], (-1, 3))
        # A prior that was cut at a bound is for the parameter itself, and not for its logarithm.
        is_soft = [p.upper == np.inf and p.lower > p.within(-np.inf, np.inf).lower for p in priors]
        units = np.where(is_soft, (typical[:, 2] - typical[:, 0]) / 10, 1.0)
        for j in np.flatnonzero([each.follows for each in own]):
            typical[j], units[j] = typical[j - 1] + _TYPICAL_GAPS, np.ptp(_TYPICAL_GAPS) / 10
        self.coordinates = Coordinates(model, self.names, 0.0, units, is_soft)
        low, self._centre, high = np.hsplit(self.coordinates.unconstrained(typical), 3)
        self._width = (high - low) / 2
        self.parts = [each for each in (model.mean, *model.mean.inner) if self.places_of(each)]
        self.in_curve = [j for each in self.parts for j in self.places_of(each)]
        self.linear: list[int] = []
        names = [model.mean.parameter]
        for each in self.parts:
            free = [j for j in self.places_of(each) if priors[j].lower == -np.inf]
            if free and model.mean.expression.is_linear_in([*names, each.parameter]):
                names.append(each.parameter)
                self.linear += free

    def places_of(self, predictor: Predictor) -> list[int]:
        """Return the coordinates of a predictor's coefficients, or of its constant."""
        key = predictor.coefficients.key if predictor.blocks else predictor.parameter
        return self.coordinates.places[key]

    def of_rows(self, rows: Ints) -> "CurveSpace":
        """Return the space of some rows, which are weighted to stand for all."""
        weights = self.weights[rows] * self.weights.sum() / self.weights[rows].sum()
        return CurveSpace(replace(self.model, rows=self.model.rows[rows].weighted(weights)))

    @cached_property
    def weights(self) -> Floats:
        """The number of observations in each row."""
        return self.rows.weights_or_ones

    @cached_property
    def y(self) -> Floats:
        """The outcome on the family's working scale, as a column."""
        return self.model.family.working(self.rows.response.typical_values)[:, None]

    def start(self, sigma: float | None = None) -> Floats:
        """Return the priors' medians, with the family's parameters at their usual starts."""
        family, wanted = self.model.family, self.values(np.zeros((len(self.names), 1)))[0][:, 0]
        starts = family.start(family.working(self.rows.observed))
        values = dict(zip(family.parameter_names, starts, strict=True))
        values |= {str(family.dispersion): sigma} if sigma else {}
        for each in (p for p in self.model.own_predictors[1:] if not p.is_known):
            value, places = values[each.parameter], self.places_of(each)
            if each.is_constant:
                wanted[places] = value
            else:
                level = each.link.forward(np.full(len(self.rows), value))
                level -= self.rows.offsets.get(each.parameter, 0.0)
                x = self.rows.columns[each.coefficients.key].values
                wanted[places] = np.linalg.lstsq(x, level)[0]
        return self.points(wanted[:, None])[:, 0]

    def points(self, values: Floats) -> Floats:
        """Return the coordinates of parameters x points."""
        return (self.coordinates.unconstrained(values) - self._centre) / self._width

    def at(self, posterior: Posterior) -> Floats:
        """Return a posterior's draws in this space, as coordinates x points."""
        return self.points(self.coordinates.values_in(posterior))

    @np.errstate(all="ignore")
    def values(self, points: Floats) -> tuple[Floats, Floats]:
        """Return the parameters, and the derivative of each in its own coordinate."""
        values, jacobians, _ = self.coordinates.constrained(self._centre + self._width * points)
        return values, jacobians * self._width

    def posterior(self, points: Floats) -> Posterior:
        """Return the parameters at coordinates x points, as the draws of each block."""
        return self.coordinates.posterior(self.values(points)[0])

    @np.errstate(all="ignore")
    def with_prior(self, points: Floats) -> tuple[Floats, Floats]:
        """Return the parameters, and the log prior density. That is -inf for rates out of order."""
        values, total, _ = self.coordinates.with_prior(self._centre + self._width * points)
        is_in_order = self.model.is_in_order(self.coordinates.posterior(values))
        return values, np.where(is_in_order, total, -np.inf)

    @np.errstate(all="ignore")
    def prior_expansion(self, points: Floats) -> tuple[Floats, Floats]:
        """Return the log prior's slope and positive curvature, as points x `in_curve`."""
        both = np.hstack([points, points + _DIFFERENCE])
        pull_back = self.coordinates.with_prior(self._centre + self._width * both)[2]
        here, beside = np.vsplit((pull_back(0 * both) * self._width)[self.in_curve].T, 2)
        least = 0.2 / (1 + points[self.in_curve].T ** 2)
        return here, np.fmax((here - beside) / _DIFFERENCE, least)

    @np.errstate(all="ignore")
    def log_density(self, points: Floats) -> Floats:
        """Return the log posterior density less a constant, or -inf where it is undefined."""
        values, totals = self.with_prior(points)
        for block in row_blocks(len(totals), len(self.rows)):
            at = self.model.parameters_at(
                self.rows, self.coordinates.posterior(values[:, block]), 0
            )
            totals[block] += self.weights @ self.log_lik(at)
        return np.where(np.isfinite(totals), totals, -np.inf)

    def log_lik(self, at: ParameterValues) -> Floats:
        """Return each row's log-likelihood, which is NaN where the curve is not finite."""
        return log_lik(self.model.family, self.rows.observed[:, None], at) + 0 * at.eta

    def scores(self, points: Floats) -> tuple[Floats, Floats]:
        """Return each row's slope of the log-likelihood in eta, and its positive information."""
        at = self.model.parameters_at(self.rows, self.posterior(points), 0)
        if self.model.has_additive_noise:
            precision = self.weights[:, None] / at[str(self.model.family.dispersion)] ** 2
            return precision * (self.y - at.eta), precision + 0 * at.eta
        step = _DIFFERENCE * (np.abs(at.eta) + 1e-300 if at.link.has_units else 1)
        slopes, curvatures = central_differences(
            lambda by: self.weights[:, None] * self.log_lik(replace(at, eta=at.eta + by)), step
        )
        return np.nan_to_num(slopes, posinf=0, neginf=0), np.nan_to_num(abs(curvatures), posinf=0)

    @np.errstate(all="ignore")
    def linearised(self, points: Floats, places: list[int]) -> tuple[Floats, Floats]:
        """Return eta as rows x points, and its derivatives as points x `places` x rows."""
        (values, slopes), mean, rows = self.values(points), self.model.mean, self.rows
        leaves: dict[str, Any] = {name: x[:, None] for name, x in rows.offsets.items()}
        columns: dict[int, tuple[str, Any]] = {}
        for each in self.parts:
            name, own = each.parameter, self.places_of(each)
            x = rows.columns[each.coefficients.key].values if each.blocks else np.ones((1, 1))
            leaves[name] = x @ values[own] + leaves.get(name, 0.0)
            columns |= {j: (name, column[:, None]) for j, column in zip(own, x.T, strict=True)}
        leaves.setdefault(mean.parameter, 0.0)
        eta, rates = mean.expression.with_slopes(leaves, {columns[j][0] for j in places})
        jacobian = np.empty((points.shape[1], len(places), len(rows)))
        for at, j in enumerate(places):
            jacobian[:, at] = (rates[columns[j][0]] * (columns[j][1] * slopes[j])).T
        return np.broadcast_to(eta, (len(rows), points.shape[1])), jacobian


def gram(jacobian: Floats, weights: Floats) -> Floats:
    """Return J W J' for each point, from points x coordinates x rows, and rows x points."""
    return jacobian * weights.T[:, None] @ jacobian.swapaxes(1, 2)


def finite(matrices: Floats) -> Floats:
    """Return some precision matrices, with the identity in place of any that has overflowed."""
    is_finite = (np.abs(matrices) < 1e200).all(axis=(-2, -1), keepdims=True)
    return np.where(is_finite, matrices, np.eye(matrices.shape[-1]))


def equilibrated(matrices: Floats) -> tuple[Floats, Floats]:
    """Return precision matrices scaled to a diagonal just over 1, and the columns of the scales.

    Their entries can span hundreds of orders of magnitude. Like this, each can be factored.
    """
    matrices, eye = finite(matrices), np.eye(matrices.shape[-1])
    sizes = np.sqrt(matrices.diagonal(axis1=-2, axis2=-1).clip(1e-200))[..., None]
    unit = (matrices / sizes / sizes.swapaxes(-1, -2)).clip(-1, 1)
    return unit * (1 - eye) + (1 + 1e-13) * eye, sizes


def solved(matrices: Floats, right: Floats) -> Floats:
    """Return the solution for each precision matrix and its columns on the `right`."""
    unit, sizes = equilibrated(matrices)
    return np.linalg.solve(unit, right / sizes) / sizes


def inverse(matrices: Floats) -> Floats:
    """Return the covariance of each precision matrix."""
    return solved(matrices, np.eye(matrices.shape[-1]))
