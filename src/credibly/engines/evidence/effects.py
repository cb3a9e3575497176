"""A normal approximation to the latent effects given the other parameters, and their prior.

It replaces the log-likelihood by one quadratic, and so is exact in a normal linear model.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from credibly.arrays import Floats
from credibly.errors import ModelError
from credibly.families.censoring import log_lik
from credibly.model import LatentBlock, Model, Posterior, Predictor
from credibly.model.covariance import cholesky_root

_DRAWS_FOR_SPREAD = 100
# The most multiplications in one factor of the precision, of which thousands are needed.
_MOST_WORK = 1e8


class Effects:
    """All the latent terms' free coordinates, term after term and level after level."""

    def __init__(self, model: Model, posterior: Posterior) -> None:
        from scipy import sparse

        self.model, centre = model, posterior.averaged()
        ends = np.cumsum([0, *(b.term.free_levels * b.term.width for b in model.latent)]).tolist()
        self.size, self.places = ends[-1], list(map(slice, ends, ends[1:]))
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
            z, key = (
                sparse.hstack([self._design(each, b) for b in model.latent]),
                each.coefficients.key,
            )
            slopes, weights = self._quadratic(each, centre, some)
            eta = each.linear(model.rows, centre, 0)[:, 0] - model.rows.offsets.get(
                each.parameter, 0
            )
            weighted = z.T @ weights
            curvature, self.pull = (
                curvature + weighted @ z,
                self.pull + z.T @ slopes + weighted @ eta,
            )
            self.links[key] = weighted @ model.rows.columns[key].values
        # The precision is a weighted sum of these, so one map takes weights to its entries.
        parts = [curvature.tocoo()]
        for block, place in zip(model.latent, self.places, strict=True):
            width = block.term.width
            for m in block.term.structure.free_matrices:
                for a, b in np.ndindex(width, width):
                    at = place.start + m.row * width + a, place.start + m.col * width + b
                    parts.append(sparse.coo_array((m.data, at), curvature.shape))
        cells = np.concatenate([m.col.astype(np.int64) * self.size + m.row for m in parts])
        cells, slots = np.unique(cells, return_inverse=True)
        kinds = np.repeat(np.arange(len(parts)), [m.nnz for m in parts])
        self.entries = sparse.csr_array((np.concatenate([m.data for m in parts]), (slots, kinds)))
        self.matrix = sparse.csc_array(
            (np.ones(len(cells)), (cells % self.size, cells // self.size)), curvature.shape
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

    def _design(self, predictor: Predictor, block: LatentBlock) -> Any:
        """Return the sparse rows x free coordinates by which a term adds to a predictor."""
        from scipy import sparse

        term, rows = block.term, self.model.rows
        z = sparse.csr_array((len(rows), term.size))
        if block in predictor.latent and term.is_basis:
            z = sparse.csr_array(predictor.columns_of(block, rows).values)
        elif block in predictor.latent:
            own = predictor.columns_of(block, rows)
            places = (own.levels[:, None] * term.width + np.arange(term.width)).ravel()
            starts = np.arange(len(rows) + 1) * term.width
            z = sparse.csr_array((own.values.ravel(), places, starts), z.shape)
        basis = term.structure.null_space
        return z if basis is None else z @ sparse.kron(basis, sparse.eye_array(term.width))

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

        def moved(by: int) -> Floats:
            offset = rows.offsets.get(each.parameter, 0) + by * step
            shifted = replace(rows, offsets={**rows.offsets, each.parameter: offset})
            at = model.parameters_at(shifted, centre, 0)
            return rows.weights_or_ones * log_lik(model.family, rows.observed[:, None], at)[:, 0]

        low, middle, high = map(moved, (-1, 0, 1))
        both = np.array([(high - low) / (2 * step), (2 * middle - low - high) / step**2])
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
        weights, total, pull = [scale], np.full(count, self.constant / 2), self.pull[:, None]
        for block in (block for block in model.layout.blocks if block.key in self.links):
            pull = pull - self.links[block.key] @ np.reshape(
                [named[n] for n in block.names], (-1, count)
            )
        for block in model.latent:
            term, root = block.term, np.moveaxis(cholesky_root(block.term, named), 2, 0)
            own, diagonal = [named[n] for n in term.hyperparameters], root.diagonal(0, 1, 2)
            root[~(diagonal > 0).all(axis=1)] = np.nan
            inverse = np.linalg.inv(root)
            within = np.einsum("pka,pkb->abp", inverse, inverse).reshape(-1, count)
            weights += [w * entry for w in term.structure.weights(*own) for entry in within]
            total += term.width * term.structure.log_determinant(*own) / 2
            total -= term.free_levels * np.log(diagonal).sum(axis=1)
        free: Floats
        if given is None or self.is_exact:
            free, is_drawn = rng.standard_normal((count, self.size)), True
        else:
            parts = (given.blocks[block.key].effects.reshape(-1, count) for block in model.latent)
            free, is_drawn = np.vstack(list(parts)).T.copy(), False
        for k, (own_weights, own_pull) in enumerate(
            zip(np.transpose(weights), (pull * scale).T, strict=True)
        ):
            total[k] += self._log_ratio(own_weights, own_pull, free[k], is_drawn)
        each = zip(model.latent, self.places, strict=True)
        return {b.key: free.T[at].reshape(-1, b.term.width, count) for b, at in each}, total

    def _log_ratio(self, weights: Floats, pull: Floats, free: Floats, is_noise: bool) -> float:
        """Return one point's log ratio, less the prior's determinant. Noise becomes a draw."""
        matrix = self.matrix
        matrix.data = self.entries @ weights
        try:
            factor = _factor(matrix)
        except RuntimeError:  # An sd so far out that it is 0 or infinite to within rounding.
            return -np.inf
        upper, mean = factor.U, factor.solve(pull)
        if not self._is_judged and np.sum(np.diff(upper.indptr) ** 2.0) > _MOST_WORK:
            raise ModelError(
                f"This model's {self.size:,} effects are too many and too interlinked for a Bayes "
                "factor, which must factor their precision thousands of times. Use "
                "credibly.compare."
            )
        pivots, self._is_judged = upper.diagonal(), True
        if is_noise:
            free[:] = mean + factor.solve((factor.L @ (np.sqrt(pivots) * free))[factor.perm_r])
        distance = (free - mean) @ (matrix @ (free - mean))
        matrix.data = self.entries @ np.r_[0, weights[1:]]
        return float(distance - free @ (matrix @ free) - np.log(pivots).sum()) / 2


def _factor(matrix: Any) -> Any:
    """Return a sparse LDL' factor: LU in a fill-reducing order, without pivoting."""
    from scipy.sparse.linalg import splu

    return splu(matrix, "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True})


def _determinant_constant(block: LatentBlock, centre: Posterior) -> float:
    """Return the part of the prior precision's log determinant that the structure leaves out."""
    structure, own = block.term.structure, block.hyperparameters(centre.blocks[block.key])[:, 0]
    parts = zip(structure.weights(*own), structure.free_matrices, strict=True)
    whole: Any = sum(weight * matrix for weight, matrix in parts)
    actual = np.log(_factor(whole.tocsc()).U.diagonal()).sum()
    return float(block.term.width * (actual - structure.log_determinant(*own)))
