"""The log posterior of a model without latent effects, in NumPy, so that it needs no compiler."""

from dataclasses import replace

import numpy as np

from credibly.arrays import BLOCK_CELLS, Floats, row_blocks
from credibly.engines.sampler.packing import merged
from credibly.engines.sampler.starts import ScaledCoordinates, starts_of
from credibly.families.censoring import log_lik, total_log_lik
from credibly.model import Model, Posterior
from credibly.rows import Rows
from credibly.workers import in_threads

# Less work than this many rows times points is not worth handing to a thread.
_CELLS_PER_TASK = 700_000
# A large shape brings log-gammas that cancel many digits, so constants are moved further.
_NUDGE, _CONSTANT_NUDGE = 1e-5, 1e-3


class ArrayDensity:
    """A log posterior of points x coordinates. It is -inf outside the model's range."""

    def __init__(self, model: Model) -> None:
        self.model, starts, names = model, starts_of(model), model.layout.names
        self.coordinates = ScaledCoordinates(model, names, starts)
        self.tiles, self.spreads = _tiles(model), starts.spreads
        self.constants = [names.index(p.parameter) for p in model.predictors if p.is_constant]

    def log_density(self, points: Floats) -> Floats:
        values, totals, _ = self.coordinates.with_prior(points.T)

        @np.errstate(all="ignore")
        def add(blocks: list[slice]) -> None:
            for block in blocks:
                posterior = self.coordinates.posterior(values[:, block])
                totals[block] += sum(self._total(tile, posterior) for tile in self.tiles)

        cells = self.model.family.tile[1]
        blocks = list(row_blocks(len(points), -(-len(self.tiles[0]) * BLOCK_CELLS // cells)))
        step = -(-_CELLS_PER_TASK // (cells * len(self.tiles)))
        if len(blocks) <= step:
            add(blocks)
        else:
            in_threads(
                "Sampling", add, [blocks[at : at + step] for at in range(0, len(blocks), step)]
            )
        return np.where(np.isfinite(totals), totals, -np.inf)

    def _total(self, tile: Rows, posterior: Posterior) -> Floats:
        """Return a tile's total log-likelihood in each draw."""
        family, at = self.model.family, self.model.parameters_at(tile, posterior, 0)
        totals = total_log_lik(family, tile.observed, at, tile.weights_or_ones)
        if not np.isfinite(totals).all():
            # A family's shortcut may overflow where the density does not.
            return tile.weights_or_ones @ self._log_lik(tile, posterior)
        return totals

    def _log_lik(self, tile: Rows, posterior: Posterior) -> Floats:
        at = self.model.parameters_at(tile, posterior, 0)
        return log_lik(self.model.family, tile.observed[:, None], at)

    @np.errstate(all="ignore")
    def with_gradients(self, points: Floats) -> tuple[Floats, Floats]:
        """Return the log density at each point, and its gradient by central differences.

        Each constant needs one difference, and each predictor one for all its coefficients.
        """
        (values, _, pull_back), count = self.coordinates.with_prior(points.T), len(self.constants)
        gradients = pull_back(self._coefficient_slopes(values))
        steps = _CONSTANT_NUDGE * np.eye(points.shape[1])[self.constants]
        moved = points + np.vstack([steps, -steps, np.zeros(points.shape[1])])[:, None]
        log_p = self.log_density(moved.reshape(-1, points.shape[1])).reshape(-1, len(points))
        gradients[self.constants] = (log_p[:count] - log_p[count:-1]) / (2 * _CONSTANT_NUDGE)
        return log_p[-1], gradients.T

    def _coefficient_slopes(self, values: Floats) -> Floats:
        """Return the log-likelihood's gradient in the coefficients, by the chain rule."""
        slopes, posterior = np.zeros_like(values), self.coordinates.posterior(values)
        for predictor, spread in zip(self.model.predictors, self.spreads, strict=True):
            name, nudge = predictor.parameter, _NUDGE * spread
            for tile in self.tiles if predictor.blocks else []:
                key, offset = predictor.coefficients.key, tile.offsets.get(name, 0.0)
                above, below = (
                    self._log_lik(replace(tile, offsets={**tile.offsets, name: moved}), posterior)
                    for moved in np.outer([nudge, -nudge], np.ones(len(tile))) + offset
                )
                columns = tile.columns[key].values.T * tile.weights_or_ones
                slopes[self.coordinates.places[key]] += columns @ (above - below) / (2 * nudge)
        return slopes


def _tiles(model: Model) -> list[Rows]:
    """Split the rows into tiles that fit the cache, each sorted by the outcome."""
    rows = merged(model.rows)
    order = np.argsort(rows.observed, kind="stable")
    return [rows[part] for part in np.array_split(order, -(-len(order) // model.family.tile[0]))]
