"""A linear mixed model, reduced to the sums of squares and products that the samplers need."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from credibly.arrays import Floats, qr_triangle
from credibly.engines.mixed.factors import Factor, factors_of
from credibly.model import BlockDraws, Model, Posterior
from credibly.rows import MEAN

# Nearly all draws of sigma must lie this far above the least that can be computed with.
_MARGIN = 30


class SumsOfProducts:
    """A model's factors, and its `columns`: the coefficients' and then the outcome.

    Sums of products lose digits, so the coefficients are measured from a rough estimate, along
    axes that make their columns nearly orthogonal. Their log prior is -v'Pv / 2, where v is those
    coordinates followed by -1, and P is `prior`. `noise` is a rough upper guess at sigma, and
    `products` are the columns' weighted sums of products.

    Unless the model `has_sigma` as a parameter, sigma stands for a fixed `unit`. Known standard
    errors are then among the `weights`.
    """

    def __init__(self, model: Model) -> None:
        self.model, self.has_sigma = model, model.predictor("sigma").is_constant
        rows, (means, sds) = model.linear_rows, model.normal_priors()
        self.weights = rows.weights_or_ones
        self.count, self.unit = float(self.weights.sum()), 0.0
        if (se := model.rows.response.se) is not None:
            self.unit = float(se.min() / np.sqrt(self.weights @ (se.min() / se) ** 2 / self.count))
            self.weights = self.weights * (self.unit / se) ** 2
        self.factors = factors_of(model, self.weights)
        y, roots = rows.y_less_offset, np.sqrt(self.weights)
        spread = float(y.std() or np.abs(y).max() or 1)

        def scaled(block: slice, x: Floats) -> Floats:
            return np.column_stack([x * sds, y[block] - x @ means]) * roots[block, None] / spread

        stacked = np.vstack([qr_triangle(rows.x, scaled), np.eye(len(sds) + 1)])
        triangle = qr_triangle(stacked, lambda _, block: block)
        axes = np.linalg.inv(triangle[:-1, :-1])
        estimate = axes @ triangle[:-1, -1]
        self._origin, self._axes = means + sds * estimate, sds[:, None] * axes
        self.columns = np.column_stack([rows.x @ self._axes, y - rows.x @ self._origin])
        self.products = self.columns.T @ (self.columns * self.weights[:, None])
        standardised = np.column_stack([axes, -estimate])
        self.prior = standardised.T @ standardised
        squares, eps = float(self.weights @ self.columns[:, -1] ** 2), float(np.finfo(float).eps)
        self.noise = float(np.sqrt(squares / self.count)) or spread
        self.unit = self.unit or self.noise
        # Below this, the rounding of the outcome or of its squares would decide the likelihood.
        self.least_sigma = max(float(np.sqrt(eps * squares)), 2 * eps * float(np.abs(y).max()))

    @property
    def is_saturated(self) -> bool:
        """Whether a factor has an effect for every row, so that sigma trades off against them."""
        return any(factor.size >= self.count for factor in self.factors)

    def resolves(self, sigma: Floats, least: Floats | float = 0.0) -> bool:
        """Return whether sums of squares keep enough digits to measure so small a sigma."""
        return bool(np.quantile(sigma / np.maximum(least, self.least_sigma), 0.01) > _MARGIN)

    def nest_from(self, first: Factor) -> list[Factor]:
        """Return a factor and those that it is nested in, each within the next."""
        nest = [first]
        for other in self.factors[self.factors.index(first) + 1 :]:
            if nest[-1].parents_in(other) is not None:
                nest.append(other)
        return nest

    def by_level(self, factor: Factor, columns: Floats) -> Floats:
        """Return Z'W times `columns` for a factor, as effects x columns x levels."""
        sums = self.times([factor], columns)
        return np.ascontiguousarray(sums.reshape(factor.effects, factor.levels, -1).swapaxes(1, 2))

    def times(self, factors: Sequence[Factor], columns: Floats) -> Floats:
        """Return Z'W times `columns`, for a list of factors."""
        weighted = columns * self.weights[:, None]
        return np.vstack([each.on_axes(each.design @ weighted) for each in factors])

    def crossed(self, first: Sequence[Factor], second: Sequence[Factor]) -> list[list[Any]]:
        """Return the blocks of Z₁'WZ₂ for two lists of factors. Two groupings give a sparse one."""
        weighted = [(each, (each.design * self.weights).T) for each in second]
        return [[f.on_axes(g.on_axes((f.design @ z).T).T) for g, z in weighted] for f in first]

    def empty_effects(self, draws: int) -> dict[str, Floats]:
        """Return an empty array for each term's draws, as levels x effects x draws."""
        terms = ((block, factor.levels) for factor in self.factors for block in factor.blocks)
        return {b.key: np.empty((levels, b.term.width, draws)) for b, levels in terms}

    def posterior(
        self,
        coordinates: Floats,
        sigma: Floats,
        roots: Mapping[Factor, Floats],
        effects: Mapping[str, Floats],
        hyperparameters: Mapping[Factor, Floats] | None = None,
    ) -> Posterior:
        """Return the draws of the coefficients, of the latent terms, and of a constant sigma."""
        blocks = {MEAN: BlockDraws.of(self._origin[:, None] + self._axes @ coordinates)}
        if self.has_sigma:
            blocks["sigma"] = BlockDraws.of(sigma[None])
        for factor, root in roots.items():
            for block, own in factor.places:
                values = (hyperparameters or {}).get(factor, ())
                drawn = factor.effects_from(effects[block.key])
                blocks[block.key] = block.draws_of(drawn, root[own, own], *values)
        return Posterior(blocks)
