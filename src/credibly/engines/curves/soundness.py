"""Checks that a curve can be fitted: it is defined in every row, and its parameters identified."""

import numpy as np

from credibly.arrays import Ints, row_blocks
from credibly.engines.curves.search import prior_points
from credibly.engines.curves.space import CurveSpace
from credibly.model import Model, Predictor

_TRIES, _PROBES = 2000, 40
# In columns of length 1: a singular value that is only rounding, and a part in its direction.
_NULL, _INVOLVED = 1e-11, 1e-4


@np.errstate(all="ignore")
def undefined_rows(model: Model) -> Ints:
    """Return the rows in which the curve is undefined, at the priors' draw that has fewest."""
    space, fewest = CurveSpace(model), np.arange(len(model.rows))
    points = prior_points(space, _TRIES, np.random.default_rng(0))[:, ::-1]
    for block in row_blocks(_TRIES, 20 * len(model.rows)):
        is_undefined = ~np.isfinite(space.linearised(points[:, block], [])[0])
        own = np.flatnonzero(is_undefined[:, is_undefined.sum(axis=0).argmin()])
        if not len(fewest := min(fewest, own, key=len)):
            break
    return fewest


@np.errstate(all="ignore")
def confounded(model: Model) -> list[str]:
    """Return the parameters that can change together with no change in any row's curve.

    That must hold wherever the priors put them. Columns that are collinear within one parameter's
    formula do not count, since the printout names those, as it does in a linear model. An empty
    name stands for the family's thresholds or baseline.
    """
    space = CurveSpace(model)
    simplexes = {each.simplex: each.name for each in model.layout.parameters if each.simplex}
    has_latent_level = not model.family.has_intercept
    places = [
        j
        for each in space.parts
        for j in _independent(space, each)
        if space.names[j] not in simplexes.values()
    ]
    points = prior_points(space, _TRIES // 4, np.random.default_rng(0))[:, ::-1]
    best, names, seen = (len(places) + 2, np.empty((0, 0))), [space.names[j] for j in places], 0
    for point in points.T:
        eta, (jacobian,) = space.linearised(point[:, None], places)
        if not (np.isfinite(eta).all() and np.isfinite(jacobian).all()):
            continue
        columns = np.vstack([jacobian, *[np.ones(len(space.rows))] * has_latent_level]).T
        columns = columns / np.abs(columns).max(axis=0).clip(1e-300)
        _, sizes, directions = np.linalg.svd(np.linalg.qr(columns, mode="r"))
        null = directions[np.count_nonzero(sizes > _NULL * sizes[0]) :]
        best, seen = min(best, (len(null), null), key=lambda each: each[0]), seen + 1
        if not len(null) or seen == _PROBES * (10 if len(space.rows) < 1000 else 1):
            break
    involved = np.abs(best[1]).max(axis=0, initial=0) > _INVOLVED
    return [name for name, flag in zip([*names, ""], involved, strict=False) if flag]


def _independent(space: CurveSpace, predictor: Predictor) -> list[int]:
    """Return the coordinates of a predictor whose columns are not spanned by the rest."""
    places = space.places_of(predictor)
    if predictor.is_constant:
        return places
    x = space.rows.columns[predictor.coefficients.key].values
    triangle = np.linalg.qr(x / np.linalg.norm(x, axis=0).clip(1e-300), mode="r")
    if (rank := np.linalg.matrix_rank(triangle, 1e-8)) == len(places):
        return places
    from scipy.linalg import qr

    return [places[j] for j in sorted(qr(triangle, mode="r", pivoting=True)[1][:rank])]
