"""Predictive scores with no Monte Carlo error, leave-one-out included.

Given sigma, a row's predictive distribution is normal, whether or not the row was fitted.
Over the grid of sigma it is a mixture of normals. Leaving row i out reweights the grid by
1 / p(y_i | other rows, sigma), and p(y_i | other rows) is 1 over the mean of those weights.

Most rows share the grid of the full posterior. A row that moves sigma off that grid, as a gross
outlier does, gets a grid of its own. With many rows, most need only four nodes.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from credibly.arrays import Bools, Floats, Ints, row_blocks
from credibly.engines.exact.grid import MINOR_MODE, Density, Grid
from credibly.engines.exact.spectrum import Spectrum
from credibly.families import Family
from credibly.priors import Prior
from credibly.rows import LinearRows, Rows
from credibly.stats import weighted
from credibly.stats.mixture import normal_mixture_cdf
from credibly.stats.row_scores import RowScores
from credibly.threads import one_blas_thread

# A shared grid serves a row if its end nodes hold no weight and every other node would do.
_EDGE_WEIGHT = 1e-9
_HALF_GRID_ERROR = 1e-3
# Over this range of log densities, four nodes err by about 1e-11.
_SHORT_RANGE = 0.5
# Beyond these, leaving the row out cancels digits or may reveal another mode of sigma.
_HIGH_LEVERAGE = 0.99
_HIGH_SHARE_OF_RSS = 0.1

_Which: TypeAlias = slice | Ints


class _Normals(NamedTuple):
    """Normal predictive distributions, as rows x sigmas. `error` is y less the mean."""

    error: Floats
    variance: Floats

    def log_density(self) -> Floats:
        return -0.5 * (np.log(2 * np.pi * self.variance) + self.error**2 / self.variance)


class Scorer:
    """Exact predictive scores of a linear normal model, summed over a grid of sigma.

    `spectrum` is of the family's working outcome, and the scores are of `y` itself.
    """

    def __init__(self, spectrum: Spectrum, prior: Prior, family: Family, y: Floats) -> None:
        self.family = family
        self.y = y
        self.spectrum = spectrum
        self.prior = prior
        rows = spectrum.rows
        self.size = float(max(np.abs(rows.observed).max(), np.abs(rows.y_less_offset).max()))
        self.grid = self._grid_of(spectrum.log_likelihood)

    @one_blas_thread()
    def left_out(self, span: slice, full: bool) -> RowScores:
        """Return each row's scores given the others. The elpd is -inf if those fit perfectly."""
        s, y = self.spectrum.of_rows(span), self.y[span]
        large_drop = s.rss * min(_HIGH_SHARE_OF_RSS, 2 * MINOR_MODE / s.count)
        is_special = (s.free < 1 - _HIGH_LEVERAGE) | (s.e**2 > large_drop * s.free)
        free = np.maximum(s.free, 1 - _HIGH_LEVERAGE)

        def predict(rows: _Which, sigma: Floats) -> _Normals:
            residual, kept = _fitted(s, rows, sigma, free)
            return _Normals(residual / kept, sigma**2 / kept)

        scores, is_pending = self._on_shared_grids(y, predict, True, full)
        for at in np.flatnonzero(is_pending | is_special):
            scores.put(slice(at, at + 1), self._leave_out_alone(span.start + int(at), full))
        scores.elpd[:] += self.family.log_working_slope(y)
        return scores

    @one_blas_thread()
    def given_all(self, rows: Rows | None, span: slice, full: bool) -> RowScores:
        """Return the scores of new rows, or with None of the fitted ones, given all of those.

        The elpd is inf where a coefficient for every row lets a density grow without bound.
        """
        y = self.y[span] if rows is None else rows.observed[span]
        s = self.spectrum.of_rows(span) if rows is None else self.spectrum
        new = None if rows is None else rows[span].linear(self.family.working(y))

        def predict(which: _Which, sigma: Floats) -> _Normals:
            if new is not None:
                return self._new(new[which], sigma)
            residual, kept = _fitted(s, which, sigma, s.free)
            return _Normals(residual, sigma**2 * (2 - kept))

        def alone(at: int) -> float:
            def joint(sigma: Floats) -> Floats:
                return s.log_likelihood(sigma) + predict(slice(at, at + 1), sigma).log_density()[0]

            own = self._grid_of(joint)
            return np.inf if own.is_rounding_noise else own.log_mass - self.grid.log_mass

        scores, is_pending = self._on_shared_grids(y, predict, False, full)
        for at in np.flatnonzero(is_pending):
            scores.elpd[at] = alone(int(at))
        scores.elpd[:] += self.family.log_working_slope(y)
        return scores

    def _on_shared_grids(
        self, y: Floats, predict: Callable[[_Which, Floats], _Normals], left_out: bool, full: bool
    ) -> tuple[RowScores, Bools]:
        """Return the scores, and which rows need a grid of their own for their elpd."""
        scores, is_pending = RowScores.empty(len(y)), np.ones(len(y), dtype=bool)
        sign = -1 if left_out else 1
        for grid in filter(None, [self.grid.shortened, self.grid]):
            pending = np.flatnonzero(is_pending)
            for block in row_blocks(len(pending), 4 * len(grid.sigma) + len(self.spectrum.d)):
                rows = block if len(pending) == len(y) else pending[block]
                normals = predict(rows, grid.sigma)
                log_density = normals.log_density()
                log_mean, weights = _integrate(grid.log_weights + sign * log_density)
                scores.elpd[rows] = sign * log_mean
                if grid is self.grid:
                    is_pending[rows] = ~_is_covered(weights)
                else:
                    is_pending[rows] = ~(np.ptp(log_density, axis=1) < _SHORT_RANGE)
                if full:
                    if not left_out:
                        weights[:] = np.exp(grid.log_weights)
                    self._describe(scores, rows, y[rows], weights, normals, grid.sigma)
        return scores, is_pending

    def _describe(
        self,
        scores: RowScores,
        rows: _Which,
        y: Floats,
        weights: Floats,
        normals: _Normals,
        sigma: Floats,
    ) -> None:
        """Fill in the PIT, the mean and the CRPS of each row's mixture of normals."""
        # Relative to y, so that a large outcome costs no digits.
        mixture = weights, -normals.error, np.sqrt(normals.variance)
        scores.pit[rows] = normal_mixture_cdf(np.zeros_like(y), *mixture)
        found = self.family.mixture_scores(y, *mixture, sigma)
        scores.mean[rows], scores.crps[rows], scores.mean_tail[rows], scores.crps_tail[rows] = found

    def _grid_of(self, log_likelihood: Callable[[Floats], Floats]) -> Grid:
        return Grid.over(Density(log_likelihood, self.prior, self.size))

    def _new(self, rows: LinearRows, sigma: Floats) -> _Normals:
        """Return the predictive distributions of new rows, given each sigma."""
        s = self.spectrum
        z = rows.x * s.prior_sds
        along = z @ s.v
        error = (rows.y_less_offset - rows.x @ s.prior_means)[:, None]
        variance = sigma**2 + along**2 @ s.shrinkage(sigma)
        if len(s.d) < len(s.v):
            variance += (s.unseen_part(z.T) ** 2).sum(axis=0)[:, None]
        return _Normals(error - along @ s.conditional_mean(sigma), variance)

    def _leave_out_alone(self, row: int, full: bool) -> RowScores:
        """Return the leave-one-out scores of one influential row, on a grid of its own.

        Leaving a row out is the same as moving its y to wherever the rest fit best. The move is
        made in the residuals, before they are squared: subtracting the row's share from the sum of
        squares would cancel every digit for a gross outlier.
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
        scores = RowScores.empty(1)
        scores.elpd[:] = -np.inf if grid.is_rounding_noise else self.grid.log_mass - grid.log_mass
        if full and not grid.is_rounding_noise:
            y, weights = self.y[row : row + 1], np.exp(grid.log_weights)[None]
            self._describe(scores, slice(1), y, weights, predict(grid.sigma)[0], grid.sigma)
        return scores

    def _least_squares_without(self, row: int) -> tuple[float, float, float]:
        """Return the row's 1 - leverage, its deleted residual, and the others' sum of squares."""
        s = self.spectrum
        weights = s.rows.weights_or_ones.copy()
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


def _fitted(s: Spectrum, rows: _Which, sigma: Floats, free: Floats) -> tuple[Floats, Floats]:
    """Return the residuals and 1 - leverage given sigma, each as rows x sigmas."""
    u, shrinkage = s.u[rows], s.shrinkage(sigma)
    # Stored sigma by sigma, so that the sums over sigma run along whole blocks of rows.
    residual = s.e[rows] + (s.c * shrinkage.T) @ u.T
    return residual.T, (free[rows] + shrinkage.T @ (u * u).T).T


def _integrate(log_terms: Floats) -> tuple[Floats, Floats]:
    """Return the log of each row's sum of terms, and each term's share of that sum."""
    top = log_terms.max(axis=1)
    shares = np.exp(log_terms - top[:, None])
    sums = shares.sum(axis=1)
    shares /= sums[:, None]
    return top + np.log(sums), shares


def _is_covered(shares: Floats) -> Bools:
    """Return which rows' weights vanish at the grid's ends and are smooth between them."""
    is_smooth = np.abs(2 * shares[:, ::2].sum(axis=1) - 1) < _HALF_GRID_ERROR
    return is_smooth & (shares[:, 0] + shares[:, -1] < _EDGE_WEIGHT)
