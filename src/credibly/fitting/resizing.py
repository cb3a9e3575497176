"""The bases that a fit's draws, or its residuals, show to be too small."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from credibly.arrays import Floats
from credibly.columns import WorkingRows
from credibly.errors import ModelError
from credibly.fitting.row_derivatives import RowDerivatives
from credibly.model import LatentBlock, Model, Posterior, Predictor
from credibly.rows import Rows

_MOST_ROWS, _STEP = 10_000, 1e-6
# A row's curvature is at least this share of the average, since some likelihoods are not concave.
_LEAST_CURVATURE = 0.1


def resized_bases(model: Model, posterior: Posterior) -> dict[str, Any]:
    """Return what to learn in place of each basis that is too small for its term's parameters."""
    each = (block.term.resized(posterior.blocks[block.key].values) for block in model.latent)
    return {key: basis for own in each for key, basis in own.items()}


def finer_bases(model: Model, posterior: Posterior, scope: Any) -> dict[str, Any]:
    """Return what to learn in place of each basis whose finer detail was taken for noise."""
    found: dict[str, Any] = {}
    for outer in model.own_predictors:
        for predictor in (outer, *outer.inner):
            for block in predictor.latent:
                working = partial(_working_rows, model, posterior, outer, predictor, block)
                found |= block.term.finer(
                    posterior.blocks[block.key].values, model.priors, scope, working
                )
    return found


def _working_rows(
    model: Model, posterior: Posterior, outer: Predictor, predictor: Predictor, block: LatentBlock
) -> WorkingRows | None:
    """Return a term's partial residuals as in IRLS, or None if the likelihood gives none.

    The term is in `predictor`, which is `outer` or a parameter of its curve. Errors are taken as
    independent, so that any detail which their correlation took up is among the residuals.
    """
    places = np.sort(np.random.default_rng(0).permutation(len(model.rows))[:_MOST_ROWS])
    rows = model.rows[places]
    try:
        slopes, curvatures = RowDerivatives(model, posterior).in_predictor(rows, outer.parameter)
    except ModelError:
        return None
    if predictor is not outer:
        gradients = _gradients(outer, predictor.parameter, rows, posterior.averaged())
        slopes, curvatures = slopes * gradients, curvatures * gradients**2
    if not curvatures.mean() > 0:
        return None
    curvatures = curvatures.clip(_LEAST_CURVATURE * curvatures.mean())
    own = block.contribution(rows.columns[block.key], posterior.blocks[block.key].averaged(), 0)
    # A design's weights are no precisions, and a process would explain their misfit as detail.
    copies = np.ones(len(rows)) if rows.weights is None or rows.response.sampling else rows.weights
    return WorkingRows(places, own[:, 0] + slopes / curvatures, copies * curvatures, copies.sum())


def _gradients(outer: Predictor, parameter: str, rows: Rows, centre: Posterior) -> Floats:
    """Return the derivative of each row's predictor in one parameter of its curve."""
    own = next(each for each in outer.inner if each.parameter == parameter)
    step = _STEP * (float(np.abs(own.eta(rows, centre, 0)).mean()) or 1.0)
    offset = rows.offsets.get(parameter, np.zeros(len(rows)))
    up, down = (
        outer.eta(replace(rows, offsets={**rows.offsets, parameter: offset + move}), centre, 0)
        for move in (step, -step)
    )
    return np.nan_to_num((up - down)[:, 0] / (2 * step), posinf=0, neginf=0)
