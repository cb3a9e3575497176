"""The variance components, sigma and each factor's covariance, as unconstrained coordinates.

An sd has the transform `sinh_softplus`, and a partial correlation is tanh of its coordinate.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from credibly.arrays import Floats
from credibly.engines.coordinates import Coordinates, IndependentPriors
from credibly.engines.mixed.factors import Factor, StructuredFactor
from credibly.engines.mixed.sums import SumsOfProducts
from credibly.engines.transforms import inverse_softplus, sinh_softplus
from credibly.model.covariance import partial_priors

_LEAST_OWN_SHARE = 1e-6


class Scalar(NamedTuple):
    """A parameter that is no sd or correlation of effects, with a start and a typical change."""

    name: str
    start: float
    unit: float


class Point(NamedTuple):
    """Values of the variance components, with the points along the last axis.

    `sds` start with sigma, if that is among them. `roots` are the covariances' Cholesky factors.
    """

    sds: Floats
    roots: list[Floats]
    scalars: Floats
    log_prior: Floats


class VarianceComponents:
    """The map from coordinates to variance components, and their prior.

    The coordinates are sigma's if `with_sigma`, the sds', the correlations', and the `scalars`'.
    """

    def __init__(
        self,
        sums: SumsOfProducts,
        factors: Sequence[Factor],
        with_sigma: bool,
        scalars: Sequence[Scalar] = (),
    ) -> None:
        priors, (others, starts, changes) = (
            sums.model.priors,
            [*zip(*scalars, strict=True)] or [()] * 3,
        )
        self._scalars = Coordinates(sums.model, others, starts, changes)
        names = ["sigma"] * with_sigma
        # Sigma's coordinate is about its log, unless it can trade off against effects down to 0.
        stretch = 8.0 if sums.is_saturated else 1.0
        units, stretches, guesses = ([x] * with_sigma for x in (sums.noise, stretch, sums.noise))
        shapes: list[float] = []
        self._places = []
        for factor in factors:
            pairs, first = [], len(shapes)
            own = slice(len(names), len(names) + factor.effects)
            for block, place in factor.places:
                names += block.term.sd_names
                pairs += [(i + place.start, j + place.start) for i, j in block.term.pairs]
                shapes += [p.arguments[0] for p in partial_priors(block.term, priors).values()]
            rows, columns = np.array(pairs, np.intp).reshape(-1, 2).T
            self._places.append((own, slice(first, len(shapes)), rows, columns))
            # A basis is scaled so that its sd is that of its curve, whose broadest bend has most.
            if isinstance(factor, StructuredFactor) and factor.blocks[0].term.is_basis:
                sizes, levels = np.ones(factor.effects), 1
                error = float(sums.weights @ factor.has_row or 1) ** -0.5
            else:
                sizes, levels = np.sqrt(factor.z**2 @ sums.weights / sums.count), factor.levels
                sizes, error = np.where(sizes > 0, sizes, 1), _error_of_a_level(sums, factor)
            units += list(sums.unit * error / sizes)
            stretches += [3 * levels**0.25] * factor.effects
            guesses += list(sums.noise / 2 / sizes)
        self.size, self._with_sigma = len(names) + len(shapes) + len(scalars), with_sigma
        self._least_sigma = sums.least_sigma
        own_priors = [priors[name] for name in names]
        bounds = np.reshape([(p.lower, p.upper) for p in own_priors], (-1, 2))
        self._lower, upper = bounds.T[:, :, None]
        self._range = upper - self._lower
        self._width = self._range if np.isfinite(upper).any() else None
        self._units, self._stretches, self._guesses = np.array([units, stretches, guesses])[
            ..., None
        ]
        self._shapes = np.array(shapes)
        self._priors = IndependentPriors(own_priors)

    def start(self, multiple: float = 1.0) -> Floats:
        """Return coordinates with no correlations, and the sds at a multiple of a rough guess."""
        sds = self._guesses.copy()
        sds[self._with_sigma :] *= multiple
        soft = self._stretches * np.arcsinh(np.minimum(sds, self._range) / self._units)
        scalars = self._scalars.unconstrained(self._scalars.origin[:, None])[:, 0]
        return np.r_[inverse_softplus(soft)[:, 0], np.zeros(len(self._shapes)), scalars]

    def at(self, t: Floats) -> Point:
        """Return the values at coordinates x points, with the coordinates' log prior density."""
        count, end = len(self._units), self.size - len(self._scalars.names)
        sds, terms = sinh_softplus(t[:count], self._units, self._stretches, self._width)
        sds += self._lower
        terms += self._priors.log_kernels(sds)[0]
        log_prior, roots = terms.sum(axis=0), []
        if self._with_sigma:
            log_prior[sds[0] < self._least_sigma] = -np.inf
        if len(self._shapes):
            partials, rests = np.tanh(t[count:end]), 1 / np.cosh(t[count:end])
            log_prior += 2 * self._shapes @ np.log(rests)
        for own, pairs, rows, columns in self._places:
            size = own.stop - own.start
            if size == 1:
                roots.append(sds[own, None])
                continue
            root, left = np.zeros((size, size, t.shape[1])), np.ones((size, size, t.shape[1]))
            root.reshape(size * size, -1)[:: size + 1] = 1
            left[:, 0] = sds[own]
            if len(rows):
                root[rows, columns], left[rows, columns + 1] = partials[pairs], rests[pairs]
            for j in range(1, size):
                left[:, j] *= left[:, j - 1]
            roots.append(root * left)
            # Rounding decides the likelihood where an effect is all but fixed by the others.
            log_prior[(_LEAST_OWN_SHARE * sds[own] > left.diagonal().T).any(axis=0)] = -np.inf
        if end == self.size:
            return Point(sds, roots, t[end:], log_prior)
        scalars, own_log_prior, _ = self._scalars.with_prior(t[end:])
        return Point(sds, roots, scalars, log_prior + own_log_prior)


def _error_of_a_level(sums: SumsOfProducts, factor: Factor) -> float:
    """Return the rough standard error of a level's effect, over sigma. Finer factors add to it."""
    finer = sums.factors[: sums.factors.index(factor)]
    inside = [each.levels for each in finer if each.parents_in(factor) is not None]
    return float(np.sqrt(factor.levels * (1 / sums.count + sum(0.25 / n for n in inside))))
