"""A few draws that stand for many, by sharing their means and covariance (moment matching).

An average of a nearly quadratic function is then nearly the same over the few as over them all.
"""

import numpy as np

from credibly.arrays import Bools, Floats, Ints, row_spans
from credibly.workers import in_threads

# A direction with less variance than this, among standardised parameters, is only rounding.
_NO_VARIANCE = 1e-12


def matched_jointly(values: Floats, kept: Ints, is_free: Bools | bool = False) -> Floats:
    """Return the `kept` of parameters x draws, moved as little as gives them the moments of all.

    A parameter that is always positive is matched by its log, and none leaves its range. Either
    would blur a sum that is known better than its parts, so neither holds for one that `is_free`.
    """
    is_held = ~np.broadcast_to(is_free, len(values))
    is_positive = is_held & (values > 0).all(axis=1)
    z = values.copy()
    z[is_positive] = np.log(z[is_positive])
    mean, sd = z.mean(axis=1, keepdims=True), z.std(axis=1, keepdims=True)
    z = (z - mean) / np.where(sd > 0, sd, 1)
    axes, lengths = _principal_axes(z)
    few = (axes / lengths).T @ (z[:, kept] - z[:, kept].mean(axis=1, keepdims=True))
    turned, stretch = _principal_axes(few)
    few = mean + sd * ((axes * lengths) @ (turned / stretch) @ turned.T @ few)
    few[is_positive] = np.exp(few[is_positive])
    inside = few.clip(values.min(axis=1, keepdims=True), values.max(axis=1, keepdims=True))
    return np.where(is_held[:, None], inside, few)


def matched_singly(values: Floats, kept: Ints) -> Floats:
    """Match each parameter's own mean, sd and shape, where parameters outnumber draws.

    The ascending `kept` keep their ranks, and take the means of equal shares of the sorted draws.
    """
    size = values.shape[1]
    result, shares = np.empty((len(values), len(kept))), np.diff(kept, append=size)

    def fill(block: slice) -> None:
        mean = values[block].mean(axis=1, keepdims=True)
        ordered = values[block] - mean
        ordered.sort(axis=1)
        few = np.add.reduceat(ordered, kept, axis=1) / shares
        few -= few.mean(axis=1, keepdims=True)
        wanted, found = np.vecdot(ordered, ordered) * len(kept) / size, np.vecdot(few, few)
        few *= np.sqrt(wanted / np.where(found > 0, found, 1))[:, None]
        np.put_along_axis(result[block], np.argsort(values[block, kept], axis=1), mean + few, 1)

    in_threads("Condensing the draws", fill, row_spans(*values.shape))
    return result


def _principal_axes(centred: Floats) -> tuple[Floats, Floats]:
    """Return the principal axes as columns, and the sd along each."""
    variances, axes = np.linalg.eigh(centred @ centred.T / centred.shape[1])
    varies = variances > _NO_VARIANCE
    return axes[:, varies], np.sqrt(variances[varies])
