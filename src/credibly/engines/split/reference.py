"""The reference: the normal approximation to the field, given any hyperparameters.

The log-likelihood is replaced by one quadratic, with curvature H. Given the prior precision Q, the
field is then normal, with the precision H + Q = LDL'. Its whitened coordinates z are standard
normal to the extent that the quadratic is right.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from credibly.arrays import Floats, Ints, conjugate_gradients
from credibly.engines.sampler.compiler import compiled
from credibly.engines.split import lanes
from credibly.engines.split.hyperparameters import Hyperparameters, PriorPoints
from credibly.engines.split.likelihood import Quadratic
from credibly.engines.split.pattern import Pattern

_MOST_ITERATIONS, _TOLERANCE = 200, 1e-10
# A drift levels off at about this many of its units.
_REACH = 5.0


class Conditional(NamedTuple):
    """The field's normal law in each lane: x is the centre plus L'⁻¹ `sds` (`shift` + z).

    `lower` has L's entries, `variances` is D's inverse, and `sds` are their roots with any drift.
    `diagonal` and `below` are Q's entries. `log_density` is that of the `PriorPoints`, plus the log
    Jacobian of x in z.
    """

    points: Floats
    log_density: Floats
    lower: Floats
    variances: Floats
    sds: Floats
    shift: Floats
    diagonal: Floats
    below: Floats


class Drift(NamedTuple):
    """A linear correction to the whitened field's mean and log sd, as the hyperparameters move.

    One quadratic misses that change where a level has only a few yes-or-no outcomes or small
    counts. `means` and `log_sds` are coordinates x hyperparameters, per `units` of those from
    `origin`.
    """

    origin: Floats
    units: Floats
    means: Floats
    log_sds: Floats

    @classmethod
    def of(cls, points: Floats, z: Floats, slopes: Floats) -> "Drift":
        """Estimate the drift from some chains, and their force's `slopes` in the hyperparameters.

        If z is normal with mean a·t and log sd b·t, the force's slope in t is a + 2bz.
        """
        tilt = (slopes * (z - z.mean(axis=1, keepdims=True))).mean(axis=2) / z.var(axis=1)
        means = (slopes - tilt[..., None] * z).mean(axis=2)
        return cls(points.mean(axis=1)[:, None], points.std(axis=1)[:, None], means.T, tilt.T / 2)

    def corrected(self, rest: "Drift") -> "Drift":
        """Add half of the drift that remains beside this one, which averages out their noise."""
        return self._replace(
            means=self.means + rest.means / 2, log_sds=self.log_sds + rest.log_sds / 2
        )


class Reference:
    """The normal approximations that follow from one quadratic. Arrays are coordinates x lanes."""

    def __init__(
        self, pattern: Pattern, prior: Hyperparameters, quadratic: Quadratic, near: Floats
    ) -> None:
        self.pattern, self.prior = pattern, prior
        self.drift: Drift | None = None
        self.subtract, self.factorise = compiled(lanes.subtract_products), compiled(lanes.factorise)
        self.border: Floats | None = None
        if pattern.nests is not None:
            weights = prior.at(near[:, None]).weights[:, 0]
            quadratic, self.border = _without_crossings(quadratic, pattern.nests, prior, weights)
        self.centre, self.slope = quadratic.centre[:, None], quadratic.slope[:, None]
        self.lower, self.pivots = pattern.entries_of(quadratic.inner, quadratic.border)
        self.links = prior.rows.astype(np.uint32), prior.columns.astype(np.uint32)

    def given(self, values: PriorPoints) -> Conditional:
        """Return the field's normal approximation in each lane, given its hyperparameters."""
        normal, _ = self._without_drift(values)
        if drift := self.drift:
            away = _REACH * np.tanh((values.points - drift.origin) / drift.units / _REACH)
            stretch = np.exp(drift.log_sds @ away)
            normal.shift[:] = (normal.shift + drift.means @ away) / stretch
            normal.sds[:] *= stretch
            normal.log_density[:] += drift.log_sds.sum(axis=0) @ away
        return normal

    def log_marginal(self, values: PriorPoints) -> Floats:
        """Return the Laplace approximation to the hyperparameters' log posterior, in each lane."""
        normal, pull = self._without_drift(values)
        return normal.log_density + (self.centre[:, 0] @ pull + squares(normal.shift)) / 2

    def _without_drift(self, values: PriorPoints) -> tuple[Conditional, Floats]:
        """Factor H + Q in each lane. Return the normal, and the prior's gradient at the centre."""
        pattern, count = self.pattern, len(values.log_density)
        weights = np.ascontiguousarray(values.weights)
        diagonal, below = self.prior.diagonal @ weights, self.prior.below @ weights
        lower, pivots = self.lower[:, None].repeat(count, 1), self.pivots[:, None] + diagonal
        if len(below):
            lower[pattern.prior_places] += below
        self.factorise(pattern.order, pattern.spans, pattern.rows, lower, pivots, np.empty(count))
        variances = np.reciprocal(np.abs(pivots, out=pivots), out=pivots)
        sds = np.sqrt(variances)
        log_density = values.log_density + np.log(sds).sum(axis=0)
        normal = Conditional(
            values.points.copy(), log_density, lower, variances, sds, sds, diagonal, below
        )
        pull = self.prior_gradient(normal, self.centre.repeat(count, 1))
        return normal._replace(shift=self.whitened_gradient(normal, pull + self.slope)), pull

    def prior_gradient(self, normal: Conditional, x: Floats) -> Floats:
        """Return the gradient of the effects' log prior density at x, which is -Qx."""
        gradient = normal.diagonal * x
        np.negative(gradient, out=gradient)
        for rows, columns in (self.links, self.links[::-1]) if len(normal.below) else ():
            self.subtract(gradient, rows, columns, normal.below, x, False)
        return gradient

    def field(self, normal: Conditional, z: Floats) -> Floats:
        """Return x at the whitened coordinates z."""
        x = normal.shift + z
        x *= normal.sds
        self.subtract(x, self.pattern.columns, self.pattern.rows, normal.lower, x, True)
        if (border := self.border) is not None:
            x[: len(border)] -= self._solved(normal, border @ x[len(border) :])
        x += self.centre
        return x

    def whitened(self, normal: Conditional, x: Floats) -> Floats:
        """Return the whitened coordinates z of x."""
        gap = x - self.centre
        if (border := self.border) is not None:
            gap[: len(border)] += self._solved(normal, border @ gap[len(border) :])
        z = -gap
        self.subtract(z, self.pattern.columns, self.pattern.rows, normal.lower, gap, False)
        return -z / normal.sds - normal.shift

    def whitened_gradient(self, normal: Conditional, gradient: Floats) -> Floats:
        """Turn a gradient in x into that in z, in place."""
        pattern = self.pattern
        if (border := self.border) is not None:
            own = self._solved(normal, gradient[: len(border)].copy())
            gradient[len(border) :] -= border.T @ own
        self.subtract(gradient, pattern.rows, pattern.columns, normal.lower, gradient, False)
        gradient *= normal.sds
        return gradient

    def _solved(self, normal: Conditional, x: Floats) -> Floats:
        """Solve in the nests' part of the precision, in place."""
        count = self.pattern.spans[0, len(x)]
        rows, columns = self.pattern.rows[:count], self.pattern.columns[:count]
        self.subtract(x, rows, columns, normal.lower, x, False)
        x *= normal.variances[: len(x)]
        self.subtract(x, columns, rows, normal.lower, x, True)
        return x


def squares(values: Floats) -> Floats:
    """Return each lane's sum of squares."""
    return np.einsum("ij,ij->j", values, values)


def _without_crossings(
    quadratic: Quadratic, nests: Ints, prior: Hyperparameters, weights: Floats
) -> tuple[Quadratic, Floats]:
    """Return a quadratic with no links between nests, and the nests' links to the rest.

    Those links then move only the nests' mean. At these weights of Q, the field's mean is
    unchanged, as are the law of the rest and the nests' regression on it.
    """
    centre, slope, inner, border = quadratic
    size = len(centre)
    below = sparse.csr_array((prior.below @ weights, (prior.rows, prior.columns)), (size, size))
    q = below + below.T + sparse.diags_array(prior.diagonal @ weights)
    large, links = len(nests), inner[: len(nests), : len(nests)].tocoo()
    is_kept = nests[links.row] == nests[links.col]
    kept = sparse.csr_array((links.data * is_kept, links.coords), links.shape)
    rest = np.hstack([inner[:, large:].toarray(), border[: inner.shape[0]]])
    rest = np.vstack([rest, np.hstack([border[large : inner.shape[0]].T, border[len(rest) :]])])
    right = np.column_stack([rest[:large], (slope - q @ centre)[:large]])
    own = q.tocsr()[:large, :large]
    response = _solve(links.tocsr() + own, right)
    shear, matched = response[:, :-1], (kept + own) @ response
    change = matched[:, -1] - right[:, -1]
    # In this form, an error in the solution can only add curvature, and only by its square.
    explained = shear.T @ (2 * rest[:large] - (links + own) @ shear)
    rest[large:] -= (explained + explained.T) / 2
    slope = slope + np.r_[change, change @ shear]
    return Quadratic(centre, slope, kept, rest), np.ascontiguousarray(matched[:, :-1])


def _solve(matrix: Any, right: Floats) -> Floats:
    """Solve for many right-hand sides at once, by conjugate gradients with Jacobi's scaling."""
    scale = 1 / matrix.diagonal()[:, None]
    return conjugate_gradients(
        lambda x: matrix @ x, right, _TOLERANCE, lambda residual: scale * residual, _MOST_ITERATIONS
    )
