"""Predictive scores with no Monte Carlo error, leave-one-out included.

Given sigma, a row's predictive distribution is normal, whether or not the row was fitted.
Over the grid of sigma it is a mixture of normals. Leaving row i out reweights the grid by
1 / p(y_i | other rows, sigma), and p(y_i | other rows) is 1 over the mean of those weights.

Most rows share the grid of the full posterior. A row that moves sigma off that grid, as a gross
outlier does, gets a grid of its own.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from credibly.arrays import Bools, Floats, row_blocks
from credibly.engines.exact.grid import MINOR_PEAK, Density, Grid
from credibly.engines.exact.spectrum import Spectrum
from credibly.families import Family
from credibly.priors import Prior
from credibly.rows import Rows
from credibly.stats import weighted
from credibly.stats.mixture import normal_mixture_cdf
from credibly.stats.row_scores import RowScores
from credibly.threads import one_blas_thread

# A shared grid serves a row if its end nodes hold no weight and every other node would do.
_EDGE_WEIGHT = 1e-9
_HALF_GRID_ERROR = 1e-3
# Beyond these, leaving the row out cancels digits or may reveal another peak of sigma.
_HIGH_LEVERAGE = 0.99
_HIGH_SHARE_OF_RSS = 0.1


class _Normals(NamedTuple):
    """Rows x sigmas: y less the predictive mean, and the predictive variance."""

    error: Floats
    variance: Floats

    def log_density(self) -> Floats:
        return -0.5 * (np.log(2 * np.pi * self.variance) + self.error**2 / self.variance)


class Scorer:
    """`spectrum` is of the family's working outcome, and the scores are of `y` itself."""

    def __init__(self, spectrum: Spectrum, prior: Prior, family: Family, y: Floats) -> None:
        self.family = family
        self.y = y
        self.spectrum = spectrum
        self.prior = prior
        rows = spectrum.rows
        self.size = float(max(np.abs(rows.observed).max(), np.abs(rows.y_less_offset).max()))
        self.grid = self._grid_of(spectrum.log_likelihood)

    @one_blas_thread()
    def left_out(self, full: bool) -> RowScores:
        """The elpd is -inf for a row without which the others are fitted perfectly."""
        s, grid = self.spectrum, self.grid
        y = self.y
        scores = RowScores.empty(len(y))
        pending = np.empty(len(y), dtype=bool)
        large_drop = s.rss * min(_HIGH_SHARE_OF_RSS, 2 * MINOR_PEAK / s.count)
        for block in row_blocks(len(y), 4 * len(grid.sigma) + len(s.d)):
            free = self._free(block)
            pending[block] = (free < 1 - _HIGH_LEVERAGE) | (s.e[block] ** 2 > large_drop * free)
            residual, kept = self._fitted(block, grid.sigma, np.maximum(free, 1 - _HIGH_LEVERAGE))
            normals = _Normals(residual / kept, grid.sigma**2 / kept)
            log_mean, weights, is_covered = _integrate(grid.log_weights - normals.log_density())
            pending[block] |= ~is_covered
            scores.elpd[block] = -log_mean
            if full:
                self._describe(scores, block, y[block], weights, normals)
        for row in np.flatnonzero(pending):
            self._leave_out_alone(int(row), scores, full)
        scores.elpd[:] += self.family.log_working_slope(y)
        return scores

    @one_blas_thread()
    def given_all(self, rows: Rows | None, full: bool) -> RowScores:
        """With a coefficient for every row, a fitted row's density can grow without bound: inf."""
        s, grid = self.spectrum, self.grid
        y = self.y if rows is None else rows.observed
        rows = None if rows is None else replace(rows, y=self.family.working(y))
        scores = RowScores.empty(len(y))

        def predict(block: slice, sigma: Floats) -> _Normals:
            if rows is not None:
                return self._new(rows[block], sigma)
            residual, kept = self._fitted(block, sigma, self._free(block))
            return _Normals(residual, sigma**2 * (2 - kept))

        def alone(row: int) -> float:
            def joint(sigma: Floats) -> Floats:
                surprise = predict(slice(row, row + 1), sigma).log_density()[0]
                return s.log_likelihood(sigma) + surprise

            own = self._grid_of(joint)
            return np.inf if own.is_rounding_noise else own.log_mass - grid.log_mass

        for block in row_blocks(len(y), 4 * len(grid.sigma) + len(s.d)):
            normals = predict(block, grid.sigma)
            scores.elpd[block], _, is_covered = _integrate(grid.log_weights + normals.log_density())
            for row in block.start + np.flatnonzero(~is_covered):
                scores.elpd[row] = alone(row)
            if full:
                weights = np.broadcast_to(np.exp(grid.log_weights), normals.error.shape)
                self._describe(scores, block, y[block], weights, normals)
        scores.elpd[:] += self.family.log_working_slope(y)
        return scores

    def _describe(
        self, scores: RowScores, block: slice, y: Floats, weights: Floats, normals: _Normals
    ) -> None:
        # Relative to y, so that a large outcome costs no digits.
        mixture = weights, -normals.error, np.sqrt(normals.variance)
        scores.pit[block] = normal_mixture_cdf(np.zeros_like(y), *mixture)
        scores.mean[block], scores.crps[block] = self.family.mixture_mean_and_crps(y, *mixture)

    def _grid_of(self, log_likelihood: Callable[[Floats], Floats]) -> Grid:
        return Grid.over(Density(log_likelihood, self.prior, self.size))

    def _free(self, block: slice) -> Floats:
        """1 - leverage under flat priors."""
        return 1 - np.einsum("ij,ij->i", self.spectrum.u[block], self.spectrum.u[block])

    def _fitted(self, block: slice, sigma: Floats, free: Floats) -> tuple[Floats, Floats]:
        """Rows x sigmas: residuals, and 1 - leverage."""
        s = self.spectrum
        u, shrinkage = s.u[block], s.shrinkage(sigma)
        # Stored sigma by sigma, so that the sums over sigma run along whole blocks of rows.
        residual = s.e[block] + (s.c * shrinkage.T) @ u.T
        return residual.T, (free + shrinkage.T @ (u * u).T).T

    def _new(self, rows: Rows, sigma: Floats) -> _Normals:
        s = self.spectrum
        centred = rows.x - s.centres
        z = centred * s.prior_sds
        along = z @ s.v
        error = (rows.y_less_offset - centred @ s.prior_means)[:, None]
        variance = sigma**2 + along**2 @ s.shrinkage(sigma)
        if len(s.d) < len(s.v):
            variance += (s.unseen_part(z.T) ** 2).sum(axis=0)[:, None]
        return _Normals(error - along @ s.conditional_mean(sigma), variance)

    def _leave_out_alone(self, row: int, scores: RowScores, full: bool) -> None:
        """Leaving a row out is the same as moving its y to wherever the rest fit best.

        The move is made in the residuals, before they are squared: subtracting the row's share
        from the sum of squares would cancel every digit for a gross outlier.
        """
        s = self.spectrum
        u = s.u[row]
        free, move, rss = self._least_squares_without(row)
        c = s.c - move * u

        def predict(sigma: Floats) -> tuple[_Normals, Floats]:
            shrinkage = s.shrinkage(sigma)
            kept = free + u**2 @ shrinkage
            further = (u * c) @ shrinkage / kept
            along = ((c[:, None] - u[:, None] * further) ** 2 * shrinkage).sum(axis=0)
            misfit = (rss + free * further**2 + along) / sigma**2
            return _Normals((move + further)[None], (sigma**2 / kept)[None]), misfit

        def log_likelihood(sigma: Floats) -> Floats:
            normals, misfit = predict(sigma)
            return s.log_normaliser(sigma) + (np.log(2 * np.pi * normals.variance[0]) - misfit) / 2

        grid = self._grid_of(log_likelihood)
        scores.elpd[row] = -np.inf if grid.is_rounding_noise else self.grid.log_mass - grid.log_mass
        if full and not grid.is_rounding_noise:
            block, weights = slice(row, row + 1), np.exp(grid.log_weights)[None]
            self._describe(scores, block, self.y[block], weights, predict(grid.sigma)[0])

    def _least_squares_without(self, row: int) -> tuple[float, float, float]:
        """The row's 1 - leverage, its deleted residual, and the others' sum of squares."""
        s = self.spectrum
        weights = np.ones(len(s.e)) if s.rows.weights is None else s.rows.weights.copy()
        weights[row] -= 1
        hat = s.u @ s.u[row]
        # As a sum of squares, 1 - leverage keeps its digits near 0.
        free = float(weighted.total(hat**2, weights) + (1 - hat[row]) ** 2)
        if free < 1e-24:
            return 0.0, 0.0, s.rss
        move = float(s.e[row] * (1 - hat[row]) - weighted.total(hat * s.e, weights)) / free
        if s.count - 1 == len(s.d):
            return free, move, 0.0
        rest = weighted.total((s.e + move * hat) ** 2, weights)
        return free, move, float(rest + (s.e[row] - move * (1 - hat[row])) ** 2)


def _integrate(log_terms: Floats) -> tuple[Floats, Floats, Bools]:
    """Per row: the log of the sum, each term's share, and whether the grid covered the row."""
    top = log_terms.max(axis=1)
    shares = np.exp(log_terms - top[:, None])
    sums = shares.sum(axis=1)
    shares /= sums[:, None]
    is_covered = (shares[:, 0] + shares[:, -1] < _EDGE_WEIGHT) & (
        np.abs(2 * shares[:, ::2].sum(axis=1) - 1) < _HALF_GRID_ERROR
    )
    return top + np.log(sums), shares, is_covered
