"""Choosing the one value of a model's parameters at which it is checked."""

from dataclasses import replace

import numpy as np

from credibly.arrays import Floats
from credibly.formula import Frame
from credibly.model import Model, Posterior
from credibly.predict.condensing import thinned
from credibly.predict.linearisation import typical_curve, with_tangent
from credibly.predict.parameters import parameters_of
from credibly.predict.point_model import PointModel
from credibly.rows import MEAN, Rows
from credibly.seeds import streams_from


def plug_in(model: Model, posterior: Posterior, frame: Frame, rows: Rows, seed: int) -> PointModel:
    """Return the model at the posterior mean; with latent effects, at one draw.

    Shrunken effects would leave residuals that are too small and too alike. At a draw they are
    distributed exactly as the model says (Yuan and Johnson, 2012).
    """
    point = thinned(posterior, 1, seed) if model.latent else _centre(model, posterior)
    values = parameters_of(model, rows, point, seed, streams_from(seed))
    own = PointModel(model.family, values, rows.observed, _design(model, frame), seed=seed)
    if model.mean.curve:
        own = with_tangent(own, model, rows, point)
    if (errors := model.errors(rows, point, seed)) is None:
        return own.completed()
    earlier = errors.given_earlier(slice(None)).neighbours
    return replace(own, parameters=errors.one_step(slice(None), values), earlier=earlier)


def _design(model: Model, frame: Frame) -> Floats:
    """Return the mean's columns, with those of its bases if they leave most rows over."""
    bases = [block.source for block in model.mean.latent if block.term.is_basis]
    parts = [frame.rows.columns[key].values for key in (MEAN, *bases)]
    has_room = 2 * sum(part.shape[1] for part in parts) <= len(frame.rows)
    return np.hstack(parts) if bases and has_room else parts[0]


def _centre(model: Model, posterior: Posterior) -> Posterior:
    """Return the posterior mean, but each constant's median, since a shape has a long tail."""
    point = posterior.averaged()
    if model.mean.curve:
        point.blocks.update(typical_curve(model, posterior))
    for each in (each for each in model.own_predictors if each.is_constant):
        point.constant(each.parameter)[:] = np.median(posterior.constant(each.parameter))
    return point
