"""The bases that a fit's draws, or its residuals, show to be too small."""

from functools import partial
from typing import Any

import numpy as np

from credibly.columns import WorkingRows
from credibly.errors import ModelError
from credibly.fitting.row_derivatives import RowDerivatives
from credibly.model import LatentBlock, Model, Posterior

_MOST_ROWS = 10_000
# A row's curvature is at least this share of the average, since some likelihoods are not concave.
_LEAST_CURVATURE = 0.1


def resized_bases(model: Model, posterior: Posterior) -> dict[str, Any]:
    """Return what to learn in place of each basis that is too small for its term's parameters."""
    each = (block.term.resized(posterior.blocks[block.key].values) for block in model.latent)
    return {key: basis for own in each for key, basis in own.items()}


def finer_bases(model: Model, posterior: Posterior, scope: Any) -> dict[str, Any]:
    """Return what to learn in place of each basis whose finer detail was taken for noise."""
    found: dict[str, Any] = {}
    # Correlated errors take up such detail themselves.
    for predictor in () if model.correlation else model.own_predictors:
        for block in predictor.latent:
            working = partial(_working_rows, model, posterior, predictor.parameter, block)
            found |= block.term.finer(
                posterior.blocks[block.key].values, model.priors, scope, working
            )
    return found


def _working_rows(
    model: Model, posterior: Posterior, parameter: str, block: LatentBlock
) -> WorkingRows | None:
    """Return a term's partial residuals as in IRLS, or None if the likelihood gives none."""
    places = np.sort(np.random.default_rng(0).permutation(len(model.rows))[:_MOST_ROWS])
    rows = model.rows[places]
    try:
        slopes, curvatures = RowDerivatives(model, posterior).in_predictor(rows, parameter)
    except ModelError:
        return None
    if not curvatures.mean() > 0:
        return None
    curvatures = curvatures.clip(_LEAST_CURVATURE * curvatures.mean())
    own = block.contribution(rows.columns[block.key], posterior.blocks[block.key].averaged(), 0)
    # A design's weights are no precisions, and a process would explain their misfit as detail.
    copies = np.ones(len(rows)) if rows.weights is None or rows.response.sampling else rows.weights
    return WorkingRows(places, own[:, 0] + slopes / curvatures, copies * curvatures, copies.sum())
