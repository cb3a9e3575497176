"""Where the engines that take latent terms start, for a model with a curve."""

import numpy as np

from credibly.engines.curves.climbing import Optimiser
from credibly.engines.curves.search import modes_of
from credibly.engines.curves.space import CurveSpace
from credibly.model import Model


def curve_starts(model: Model) -> tuple[dict[str, float], dict[str, float]]:
    """Return starting values by name, and the size by which each parameter of a curve may vary.

    A curve for the mean starts at its highest mode. Its parameters may vary by about what would
    move a typical row by its own noise, unless their priors allow less.
    """
    inner = [each for each in model.predictors if each not in model.own_predictors]
    if not inner:
        return {}, {}
    space, precisions = CurveSpace(model), dict[int, float]()
    point, places = space.start(), [j for each in inner for j in space.places_of(each)]
    if model.mean.curve is not None:
        peak = modes_of(model).peaks[0]
        if space.model.has_additive_noise:
            point = space.start(np.sqrt(Optimiser(space).variance(space.y - peak.eta[:, None])[0]))
        point[space.in_curve], places = peak.point[space.in_curve], [*range(len(point))]
        precisions = dict(
            zip(space.in_curve, peak.precision.diagonal() / len(space.rows), strict=True)
        )
    values, slopes = (each[:, 0] for each in space.values(point[:, None]))
    spreads = {}
    for each in inner:
        first = space.places_of(each)[0]
        size = np.std(space.rows.columns[each.coefficients.key].values[:, 0]) if each.blocks else 0
        spreads[each.parameter] = (
            slopes[first] * (size or 1) / max(precisions.get(first, 1), 1) ** 0.5
        )
    return {space.names[j]: float(values[j]) for j in places}, spreads
