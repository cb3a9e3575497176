"""The ranges within which a quadratic may stand in for the likelihood of shrunk coefficients."""

import numpy as np

from credibly.arrays import Floats, Ints, with_eigenvalues
from credibly.engines.sampler.compiled.gibbs import Tuning
from credibly.engines.sampler.problem import Problem

# A move under the quadratic is worth making for each so many rows of a long table.
_FEWEST_ROWS, _ROWS_PER_MOVE, _MOST_MOVES = 1000, 200, 24
# A coefficient's range ends at the last of these many sds where the quadratic errs by little.
_REACHES = np.array([0.25, 0.5, 1, 1.5, 2, 3, 5, 10, 30])
_OWN_ERRORS, _JOINT_ERROR, _PROBES = (0.5, 0.1), 0.7, 32
# A sweep's exact moves go mostly to the coefficients that leave their ranges, or have narrow ones.
_EXACT_MOVES, _WIDE = 30, 3


def is_long(problem: Problem, coefficients: int) -> bool:
    """Return whether there are enough rows for a quadratic to be both close and cheap."""
    return len(problem.target.batch.y) >= max(_FEWEST_ROWS, 2 * coefficients)


def with_surrogate(tuning: Tuning, problem: Problem, places: Ints, points: Floats) -> Tuning:
    """Return the tuning with a surrogate, if one is close at these draws of the coordinates."""
    if not is_long(problem, len(places)):
        return tuning
    products = with_eigenvalues(tuning.products, np.abs)
    products, middle = (products + products.T) / 2, np.median(points, axis=0)
    centres, sds = middle[places], tuning.own**-0.5

    def moved(starts: Floats, changes: Floats) -> Floats:
        ends = np.broadcast_to(starts, (len(changes), len(middle))).copy()
        ends[:, places] += changes
        ends[:, tuning.intercept] += changes @ tuning.shifts
        return ends

    def errors(starts: Floats, changes: Floats) -> Floats:
        before, slopes = problem.evaluate(starts)
        scores = slopes[:, places] + np.outer(slopes[:, tuning.intercept], tuning.shifts)
        gains = np.vecdot(changes, scores - changes @ products / 2)
        return problem.evaluate(moved(starts, changes))[0] - before - gains

    steps = np.outer([-1, 1], _REACHES)
    own = np.abs([[errors(middle[None], np.diag(k * sds)) for k in side] for side in steps])
    probes, offsets = slice(0, None, len(points) // _PROBES), points[:, places] - centres
    for largest in _OWN_ERRORS:
        below, above = np.r_[0, _REACHES][np.cumprod(own < largest, axis=1).sum(axis=1)]
        is_within = (-below * sds < offsets) & (offsets < above * sds)
        changes = (offsets * is_within)[probes]
        low, high = np.quantile(errors(moved(points[probes], -changes), changes), [0.16, 0.84])
        if high - low < 2 * _JOINT_ERROR:
            needs = 1 + 2 * (np.minimum(below, above) < _WIDE) + 30 * (~is_within).mean(axis=0)
            return tuning._replace(
                products=products,
                ranges=np.column_stack([centres - below * sds, centres, centres + above * sds]),
                exact_shares=needs / needs.sum() * max(_EXACT_MOVES, len(places) / 4),
                inner_moves=min(len(problem.target.batch.y) // _ROWS_PER_MOVE + 4, _MOST_MOVES),
            )
    return tuning
