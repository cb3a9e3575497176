"""How much each estimate counts in a meta-analysis."""

from typing import Any

import numpy as np

from credibly.arrays import Floats
from credibly.model import Model, Posterior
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
        # Woodbury's identity, for V = diag(1 / precisions) + Z Z'.
        z = _loadings(fit.model, posterior)
        inner = sparse.eye_array(z.shape[1]) + z.T @ sparse.diags_array(weights) @ z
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


def _loadings(model: Model, posterior: Posterior) -> Any:
    """Return the sparse matrix from standard normal group effects to the rows' true effects.

    It has a row for each row and draw, and each draw has columns of its own.
    """
    from scipy import sparse

    parts, size = [], len(model.rows) * posterior.size
    for block in model.mean.groups:
        assert block.is_exchangeable
        columns = model.rows.columns[block.key]
        values = np.einsum("rk,kjd->rdj", columns.values, posterior.blocks[block.key].root)
        cells = np.arange(len(block.term.levels) * values[0].size).reshape(-1, *values[0].shape)
        starts = np.arange(size + 1) * values.shape[2]
        entries = values.ravel(), cells[columns.levels].ravel(), starts
        parts.append(sparse.csr_array(entries, (size, cells.size)))
    return sparse.hstack(parts, format="csr")
