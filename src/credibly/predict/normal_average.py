"""The average of a function over a normal term in one of its inputs, by the trapezoid rule.

The rule converges geometrically for a smooth function (Trefethen and Weideman, 2014), and is set
for an error of about 1e-6. Gauss-Hermite nodes lie too far apart where a large sd makes a link
look like a step.
"""

import numpy as np

from credibly.arrays import Floats, row_blocks
from credibly.predict.interpolation import Function, Inputs, draws_of, row_count, rows_of

# A normal has under 1e-7 of its mass beyond this many sds.
_REACH = 5.5
_MOST_EACH_SIDE = 200


def normal_average(
    function: Function, inputs: Inputs, name: str, sd: Floats, width: Floats | float, growth: float
) -> Floats:
    """Return the function's mean when a normal term of this `sd` is added to the input `name`.

    The function bends over no less than `width`, and grows no faster than exp(`growth` x). Each
    draw gets the nodes that its own sd needs.
    """
    rows = row_count({**inputs, "sd": sd})
    with np.errstate(all="ignore"):
        steps = 1 / np.hypot(1, np.nan_to_num(sd / width, nan=0).max(axis=0))
        reaches = _REACH + growth * sd.max(axis=0)
        # Rounding the counts up leaves few different rules.
        counts = np.ceil(1.2 ** np.ceil(np.log(reaches / steps) / np.log(1.2)))
    counts, parts = np.minimum(counts, _MOST_EACH_SIDE).astype(np.intp), []
    for count in np.unique(counts):
        draws = np.flatnonzero(counts == count)
        own, total = draws_of(inputs, draws), np.zeros(())
        nodes = np.linspace(-1, 1, 2 * count + 1)[:, None] * reaches[draws]
        weights = np.exp(-(nodes**2) / 2)
        weights /= weights.sum(axis=0)
        for some in row_blocks(len(nodes), rows * len(draws)):
            shape = len(nodes[some]), rows, len(draws)
            moved = np.broadcast_to(own[name] + nodes[some, None] * sd[:, draws], shape)
            copies = rows_of(own, np.tile(np.arange(rows), len(moved)))
            values = function({**copies, name: moved.reshape(-1, len(draws))})
            total = total + np.einsum("lnrd,nd->lrd", values.reshape(-1, *shape), weights[some])
        parts.append(total)
    return np.concatenate(parts, axis=-1)[..., np.argsort(np.argsort(counts, kind="stable"))]
