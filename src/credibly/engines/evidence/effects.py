"""A normal approximation to the latent effects given the other parameters, and their prior.

It replaces the log-likelihood by one quadratic, and so is exact in a normal linear model.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from credibly.arrays import Floats, SparseFactor, central_differences
from credibly.engines.latent import StackedEffects
from credibly.errors import ModelError
from credibly.families.censoring import log_lik
from credibly.model import LatentBlock, Model, Posterior, Predictor

_DRAWS_FOR_SPREAD = 100
# The most multiplications in one factor of the precision, of which thousands are needed.
_MOST_WORK = 1e8


class Effects(StackedEffects):
    """A normal approximation to all of a model's latent effects, given its other parameters."""

    def __init__(self, model: Model, posterior: Posterior) -> None:
        from scipy import sparse

        super().__init__(model.latent)
        self.model, centre = model, posterior.averaged()
        is_normal = model.has_normal_noise and not model.has_censoring
        is_plain = is_normal and not (model.predictor("sigma").blocks or model.mean.curve)
        self.is_exact = is_plain and not model.correlation
        self.has_one_sigma = is_plain and model.predictor("sigma").is_constant
        values = np.vstack([centre.blocks[block.key].values for block in model.layout.blocks])
        self.unit = self._precision(dict(zip(model.layout.names, values, strict=True)))
        for block in () if self.is_exact else model.latent:
            if block.term.structure.null_space is not None:
                raise ModelError(
                    f"The draws do not hold the hidden nodes of {block.term.name}, which a Bayes "
                    "factor needs outside a plain Gaussian model. Use credibly.compare."
                )
        some = posterior.take(np.arange(0, posterior.size, posterior.size // _DRAWS_FOR_SPREAD))
        curvature, self.links = sparse.csr_array((self.size,) * 2), dict[str, Floats]()
        self.pull = np.zeros(self.size)
        for each in (each for each in model.predictors if each.latent):
            z, key = self.design(each.latent, each, model.rows), each.coefficients.key
            slopes, weights = self._quadratic(each, centre, some)
            eta = each.linear(model.rows, centre, 0)[:, 0]
            eta -= model.rows.offsets.get(each.parameter, 0)
            weighted = z.T @ weights
            curvature += weighted @ z
            self.pull += z.T @ slopes + weighted @ eta
            self.links[key] = weighted @ model.rows.columns[key].values
        # One map takes the curvature's weight, and then Q's, to the entries of their sum.
        (rows, columns, prior), h = self.precision_map(), curvature.tocoo()
        below = np.flatnonzero(rows != columns)
        rows, columns = np.r_[h.row, rows, columns[below]], np.r_[h.col, columns, rows[below]]
        cells, slots = np.unique(columns * self.size + rows, return_inverse=True)
        parts = sparse.block_diag([h.data[:, None], sparse.vstack([prior, prior[below]])], "coo")
        shape = len(cells), parts.shape[1]
        self.entries = sparse.csr_array((parts.data, (slots[parts.row], parts.col)), shape)
        self.matrix = sparse.csc_array(
            (np.ones(len(cells)), np.divmod(cells, self.size)[::-1]), h.shape
        )
        self.constant = sum(_determinant_constant(b, centre) for b in model.latent)
        self._is_judged = False

    def _precision(self, named: Mapping[str, Floats]) -> Floats:
        """Return, up to a factor, how precisely the rows measure a shift that they share."""
        precision = np.ones_like(next(iter(named.values())))
        if linked := self.model.correlation:
            multiples = linked.whitening(np.array([named[name] for name in linked.names]))
            precision = np.bincount(linked.lags[1]) @ multiples.sum(axis=1) ** 2
        return precision / named["sigma"] ** 2 if self.has_one_sigma else precision

    def _quadratic(self, each: Predictor, centre: Posterior, some: Posterior) -> tuple[Floats, Any]:
        """Return the rows' slopes and sparse curvature in a predictor, averaged over its draws.

        For independent rows, the differences are three-point Gauss-Hermite rules.
        """
        from scipy import sparse

        model, rows = self.model, self.model.rows
        if each is model.mean and (errors := model.errors(rows, centre, 0)):
            law, own = errors.given_earlier(slice(None)), np.arange(len(rows))
            root = sparse.eye_array(len(rows), format="csr")
            for earlier, shares in law.neighbours:
                root -= sparse.csr_array((shares[:, 0], (own, earlier)), root.shape)
            precision = root.T @ sparse.diags_array(law.sd[:, 0] ** -2) @ root
            return precision @ errors.residuals(own)[:, 0], precision
        step = np.sqrt(3) * each.linear(rows, some, 0).std(axis=1)

        def moved(by: Floats) -> Floats:
            offset = rows.offsets.get(each.parameter, 0) + by
            shifted = replace(rows, offsets={**rows.offsets, each.parameter: offset})
            at = model.parameters_at(shifted, centre, 0)
            return rows.weights_or_ones * log_lik(model.family, rows.observed[:, None], at)[:, 0]

        both = np.array(central_differences(moved, step))
        slopes, weights = np.where(np.isfinite(both).all(axis=0), both, 0)
        return slopes, sparse.diags_array(weights.clip(0))

    def completed(
        self, named: Mapping[str, Floats], given: Posterior | None, rng: np.random.Generator
    ) -> tuple[dict[str, Floats], Floats]:
        """Return effects at some points, and the log of their prior over their approximate density.

        They are those that are `given`, or else are drawn from the approximation.
        """
        model, count = self.model, len(next(iter(named.values())))
        scale = self._precision(named) / self.unit
        (weights, total), pull = self.precision_weights(named, count), self.pull[:, None]
        for block in (block for block in model.layout.blocks if block.key in self.links):
            pull = pull - self.links[block.key] @ np.reshape(
                [named[n] for n in block.names], (-1, count)
            )
        free: Floats
        if given is None or self.is_exact:
            free, is_drawn = rng.standard_normal((count, self.size)), True
        else:
            parts = (given.blocks[block.key].effects.reshape(-1, count) for block in model.latent)
            free, is_drawn = np.vstack(list(parts)).T.copy(), False
        for k, (own_weights, own_pull) in enumerate(
            zip(np.vstack([scale, weights]).T, (pull * scale).T, strict=True)
        ):
            total[k] += self._log_ratio(own_weights, own_pull, free[k], is_drawn)
        return self.by_term(free.T), total + self.constant / 2

    def _log_ratio(self, weights: Floats, pull: Floats, free: Floats, is_noise: bool) -> float:
        """Return one point's log ratio, less the prior's determinant. Noise becomes a draw."""
        matrix = self.matrix
        matrix.data = self.entries @ weights
        try:
            factor = SparseFactor(matrix)
        except RuntimeError:  # An sd so far out that it is 0 or infinite to within rounding.
            return -np.inf
        if not self._is_judged and factor.work > _MOST_WORK:
            raise ModelError(
                f"This model's {self.size:,} effects are too many and too interlinked for a Bayes "
                "factor, which must factor their precision thousands of times. Use "
                "credibly.compare."
            )
        mean, self._is_judged = factor.solve(pull), True
        if is_noise:
            free[:] = mean + factor.correlate(free[:, None])[:, 0]
        distance = (free - mean) @ (matrix @ (free - mean))
        matrix.data = self.entries @ np.r_[0, weights[1:]]
        return float(distance - free @ (matrix @ free) - np.log(factor.pivots).sum()) / 2


def _determinant_constant(block: LatentBlock, centre: Posterior) -> float:
    """Return the part of the prior precision's log determinant that the structure leaves out."""
    structure, own = block.term.structure, block.hyperparameters(centre.blocks[block.key])[:, 0]
    actual = np.log(SparseFactor(structure.free_precision(structure.weights(*own))).pivots).sum()
    return float(block.term.width * (actual - structure.log_determinant(*own)))
