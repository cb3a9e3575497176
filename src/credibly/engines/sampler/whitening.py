"""The fixed parts of the change of variables for terms with many levels (see `compiled.levels`).

They come from theta's normal approximation at one value of the sds. There the mean is exact, and
so is the covariance if the terms are nested. Other sds change only each level's own prior. That
loses little, since many levels fix the sum of their variance and their noise's, on which the rest
of theta depends.

Crossed terms are not linked, since that would fill the factor in. A few directions are then too
wide, such as one term's mean less another's, and the mass matrix stretches those.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from credibly.arrays import Bools, Floats, Ints, conjugate_gradients, with_eigenvalues
from credibly.engines.batched import inverse_cholesky
from credibly.engines.sampler.compiled.target import Levels
from credibly.engines.sampler.latent import LatentField, scattered

_MOST_ITERATIONS, _TOLERANCE = 200, 1e-12
# The search for wide directions: this many at once, for this many steps.
_KRYLOV_WIDTH, _KRYLOV_STEPS = 16, 7
_MOST_DIRECTIONS = 32
# The precision, where others have 1, below which a direction is wide.
_WIDE = 0.4


class Whitening:
    """The whitening of the large terms, whose prior precisions within a level are `priors`.

    The log-likelihood is taken to be `linear`'theta - theta'`curvature` theta / 2.
    `levels` is for the compiled code. `rest_curvature` and `rest_linear` are the quadratic for the
    rest of theta, once the large terms are integrated out.
    """

    def __init__(self, field: LatentField, curvature: Any, linear: Floats, priors: Floats) -> None:
        self.apart = apart = field.apart
        own = curvature[:apart, :apart]
        large = [term.places for term in field.large]
        omegas = [priors[k, : p.shape[1], : p.shape[1]] for k, p in enumerate(large)]
        self.precision = own + self._blocks(list(zip(large, large, omegas, strict=True)))
        # At these sds, the effects less their mean are `spread` z, and `upper` times that is Lz.
        self.spread = self.upper = self._blocks([])
        data, inverses, links = np.zeros((len(priors[0]), apart)), [], []
        for places, omega, owners in zip(large, omegas, field.owners, strict=True):
            width = places.shape[1]
            below = np.flatnonzero(owners >= 0)
            effects = np.zeros((apart, width))
            effects[places] = np.eye(width)
            cross = own @ effects
            blocks, response = cross[places], np.zeros_like(cross)
            if len(below):
                response = self._solve(cross, owners >= 0)
                np.subtract.at(blocks, owners[below], cross[below, :, None] * response[below, None])
            blocks = with_eigenvalues((blocks + blocks.swapaxes(1, 2)) / 2, lambda x: x.clip(0))
            data[:width, places] = blocks.transpose(2, 0, 1)
            inverse = inverse_cholesky((blocks + omega).T, floor=1e-14).transpose(2, 0, 1)
            inverses.append((places, places, inverse))

            children, parents = below[:, None], places[owners[below]]
            links.append((children, parents, (self.upper @ response)[below, None]))
            roots = inverse.swapaxes(1, 2)
            moved = children, parents, -response[below, None] @ roots[owners[below]]
            self.upper = self.upper + self._blocks([(places, places, blocks + omega), links[-1]])
            self.spread = self.spread + self._blocks([(places, places, roots), moved])
        self.inverse = self._blocks(inverses)

        cross = np.column_stack([curvature[:apart, apart:].toarray(), linear[:apart]])
        response = self._solve(cross, np.ones(apart, bool))
        # In this form, an error in the response can only add curvature, and only by its square.
        explained = cross.T @ response + response.T @ (cross - self.precision @ response)
        self.rest_curvature = curvature[apart:, apart:].toarray() - explained[:-1, :-1]
        self.rest_linear = linear[apart:] - explained[:-1, -1]
        rhs = self.upper @ response
        children, parents, weights = _entries(links)
        terms = field.firsts.searchsorted(children, "right") - 1
        order = scattered(len(terms))
        order = order[np.argsort(terms[order], kind="stable")]
        self.levels = Levels(
            curvature=data,
            linear=rhs[:, -1].copy(),
            shift=np.ascontiguousarray(rhs[:, :-1].T),
            link_starts=terms[order].searchsorted(np.arange(len(omegas) + 1)).astype(np.int64),
            children=children[order].astype(np.uint32),
            parents=parents[order].astype(np.uint32),
            links=weights[order],
        )

    def whitened(self, change: Floats) -> Floats:
        """Return the large terms' part of the change in z that makes this change in theta."""
        own, rest = np.split(change, [self.apart])
        return self.inverse @ (self.upper @ own + rest @ self.levels.shift)

    def wide_directions(self) -> tuple[Floats, Floats]:
        """Return orthonormal lines along which the large terms' z is wide, and its sd along each.

        They are the Ritz vectors of a block Krylov space, which never overstate an sd.
        """

        def times_precision(z: Floats) -> Floats:
            return self.spread.T @ (self.precision @ (self.spread @ z))

        basis = block = np.linalg.qr(
            np.random.default_rng(0).standard_normal((self.apart, _KRYLOV_WIDTH))
        )[0]
        for _ in range(_KRYLOV_STEPS):
            block = times_precision(block)
            block = np.linalg.qr(block - basis @ (basis.T @ block))[0]
            basis = np.hstack([basis, block])
        basis = np.linalg.qr(basis)[0]
        values, vectors = np.linalg.eigh(basis.T @ times_precision(basis))
        wide = np.flatnonzero((values > 0) & (values < _WIDE))[:_MOST_DIRECTIONS]
        return vectors[:, wide].T @ basis.T, values[wide] ** -0.5

    def _solve(self, right: Floats, is_used: Bools) -> Floats:
        """Solve in some terms' part of the precision, by preconditioned conjugate gradients."""
        mask, transposed = is_used[:, None], self.spread.T
        return conjugate_gradients(
            lambda x: (self.precision @ x) * mask,
            right * mask,
            _TOLERANCE,
            lambda residual: self.spread @ ((transposed @ residual) * mask),
            _MOST_ITERATIONS,
        )

    def _blocks(self, parts: Sequence[tuple[Ints, Ints, Floats]]) -> Any:
        from scipy import sparse

        if not parts:
            return sparse.csr_array((self.apart, self.apart))
        rows, columns, values = _entries(parts)
        return sparse.csr_array((values, (rows, columns)), (self.apart, self.apart))


def _entries(parts: Sequence[tuple[Ints, Ints, Floats]]) -> list[Any]:
    """Return the rows, columns and values of stacks of small matrices, given each one's places."""
    whole = [np.broadcast_arrays(r[:, :, None], c[:, None], values) for r, c, values in parts]
    return [np.concatenate([each.ravel() for each in kind]) for kind in zip(*whole, strict=True)]
