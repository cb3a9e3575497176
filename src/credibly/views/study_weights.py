"""How much each estimate counts in a meta-analysis."""

from typing import Any

import numpy as np

from credibly.arrays import Floats
from credibly.model import LatentBlock, Model, Posterior
from credibly.predict.condensing import thinned
from credibly.regression import Fit
from credibly.seeds import generator

# Rows x draws that are solved for at once.
_MOST_CELLS, _FEWEST_DRAWS = 100_000, 20
_STEP = 1e-6


def study_weights(fit: Fit) -> Floats:
    """Return each row's share of the weight, averaged over the posterior.

    With V the covariance of the estimates, the weights are the row sums of its inverse, as in
    generalised least squares. With one true effect for each row they are 1 / (se² + tau²). Without
    moderators, and under a flat prior, they average the estimates to the pooled effect.
    """
    from scipy import sparse
    from scipy.sparse.linalg import spsolve

    posterior = thinned(fit.posterior, max(_FEWEST_DRAWS, _MOST_CELLS // fit.n), fit.seed)
    weights = _precisions(fit.model, posterior, fit.seed).ravel()
    if fit.model.mean.groups:
        # Woodbury's identity, for V = diag(1 / precisions) + Z R⁻¹ Z'.
        each = (_loadings(fit.model, block, posterior) for block in fit.model.mean.groups)
        loadings, priors = zip(*each, strict=True)
        z = sparse.hstack(loadings, format="csr")
        inner = sparse.block_diag(priors) + z.T @ sparse.diags_array(weights) @ z
        weights = weights * (1 - z @ spsolve(inner.tocsc(), z.T @ weights))
    by_draw = weights.reshape(fit.n, posterior.size)
    return (by_draw / by_draw.sum(axis=0)).mean(axis=1)


def _precisions(model: Model, posterior: Posterior, seed: int) -> Floats:
    """Return each estimate's precision on the scale of the link, as rows x draws."""
    rows, link = model.rows, model.link
    at = model.parameters_at(rows, posterior, seed)
    step = _STEP * (np.abs(at.eta) + _STEP)
    slope = 1.0 if link.is_identity else (link.mean(at.eta + step) - link.mean(at.eta)) / step
    precisions = (slope / at["sigma"]) ** 2
    if (nu := at.others.get("nu")) is not None:
        # A t is a normal whose precision is drawn from a gamma, which a far estimate lowers.
        squares = ((rows.observed[:, None] - link.mean(at.eta)) / at["sigma"]) ** 2
        precisions = precisions * generator(seed, "weights").gamma((nu + 1) / 2, 2 / (nu + squares))
    return precisions if rows.weights is None else precisions * rows.weights[:, None]


def _loadings(model: Model, block: LatentBlock, posterior: Posterior) -> tuple[Any, Any]:
    """Return the sparse Z from standardised effects to the rows' true effects, and their prior R.

    Z has a row for each row and draw, and each draw has columns of its own.
    """
    from scipy import sparse

    columns, draws = model.mean.columns_of(block, model.rows), posterior.blocks[block.key]
    size, structure = len(model.rows) * posterior.size, block.term.structure
    values = np.einsum("rk,kjd->rdj", columns.values, draws.root)
    cells = np.arange(len(block.term.levels) * values[0].size).reshape(-1, *values[0].shape)
    entries = values.ravel(), cells[columns.levels].ravel(), np.arange(size + 1) * values.shape[2]
    z = sparse.csr_array(entries, (size, cells.size))
    if structure.null_space is not None:
        z = z @ sparse.kron(structure.null_space, sparse.eye_array(values[0].size))
    weights = structure.weights(*block.hyperparameters(draws))
    by_cell = (np.broadcast_to(w, posterior.size).repeat(block.term.width) for w in weights)
    parts = zip(structure.free_matrices, by_cell, strict=True)
    return z, sum(sparse.kron(matrix, sparse.diags_array(w)) for matrix, w in parts)
