"""A curve near one value of its parameters, where it is a linear model that checks can test."""

import numpy as np

from credibly.arrays import Floats
from credibly.model import Model, PlainBlock, Posterior
from credibly.rows import Rows

_MOST_ROWS, _MOST_DRAWS = 200, 1000


def typical_draw(model: Model, posterior: Posterior) -> Posterior:
    """Return the draw whose curve is nearest the median curve.

    The posterior mean will not do, since it can lie far off a bent ridge, or between two modes.
    """
    rows = model.rows[:: -(-len(model.rows) // _MOST_ROWS)]
    some = posterior.take(np.arange(0, posterior.size, -(-posterior.size // _MOST_DRAWS)))
    eta = model.mean.eta(rows, some, 0)
    low, middle, high = np.quantile(eta, [0.25, 0.5, 0.75], axis=1)[:, :, None]
    distances = (((eta - middle) / np.where(high > low, high - low, 1)) ** 2).sum(axis=0)
    return some.take(distances.argmin(keepdims=True))


def curve_slopes(model: Model, rows: Rows, point: Posterior, seed: int) -> dict[str, Floats]:
    """Return the derivative of each row's eta in each of the mean's predictors, at one draw."""
    leaves = {name: values[:, None] for name, values in rows.offsets.items()}
    parts = [model.mean, *model.mean.inner]
    for each in parts:
        name = each.parameter
        leaves[name] = each.linear(rows, point, seed) if each.blocks else point.constant(name)
    slopes = model.mean.expression.with_slopes(leaves, [each.parameter for each in parts])[1]
    return {
        name: np.nan_to_num(x + np.zeros((len(rows), 1)), posinf=0, neginf=0)
        for name, x in slopes.items()
    }


def tangent_columns(model: Model, rows: Rows, point: Posterior, seed: int) -> dict[str, Floats]:
    """Return the derivative of each row's eta in each coefficient and constant, by its name.

    A smooth's basis counts too, if that leaves most rows over.
    """
    slopes, plain, bases = curve_slopes(model, rows, point, seed), {}, {}
    for each in (model.mean, *model.mean.inner):
        slope = slopes[each.parameter]
        plain |= {each.parameter: slope[:, 0]} if each.is_constant else {}
        for block, columns in each.columns_in(rows):
            if isinstance(block, PlainBlock):
                plain |= zip(block.names, (slope * columns.values).T, strict=True)
            elif columns.codes is None:
                bases |= {f"{block.key} {j}": x for j, x in enumerate((slope * columns.values).T)}
    return plain | bases if 2 * (len(plain) + len(bases)) <= len(rows) else plain
