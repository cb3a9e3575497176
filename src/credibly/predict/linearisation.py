"""A curve near one value of its parameters, where it is a linear model that checks can test."""

from dataclasses import replace

import numpy as np

from credibly.arrays import Floats
from credibly.model import BlockDraws, Model, PlainBlock, Posterior
from credibly.predict.point_model import PointModel
from credibly.rows import Rows

_MOST_ROWS, _MOST_DRAWS = 200, 1000


def typical_curve(model: Model, posterior: Posterior) -> dict[str, BlockDraws]:
    """Return the mean's blocks in the draw whose curve is nearest the median curve.

    The posterior mean will not do, since it can lie far off a bent ridge, or between two modes.
    """
    rows = model.rows[:: -(-len(model.rows) // _MOST_ROWS)]
    some = posterior.take(np.arange(0, posterior.size, -(-posterior.size // _MOST_DRAWS)))
    eta = model.mean.eta(rows, some, 0)
    low, middle, high = np.quantile(eta, [0.25, 0.5, 0.75], axis=1)[:, :, None]
    distances = (((eta - middle) / np.where(high > low, high - low, 1)) ** 2).sum(axis=0)
    blocks, parts = some.take(distances.argmin(keepdims=True)).blocks, model.mean.inner
    keys = [block.key for each in (model.mean, *parts) for block in each.blocks]
    return {key: blocks[key] for key in [*keys, *(p.parameter for p in parts if p.is_constant)]}


def with_tangent(own: PointModel, model: Model, rows: Rows, point: Posterior) -> PointModel:
    """Return a model at a point, with eta's derivatives in the curve's parameters as its design.

    A smooth's basis counts too, if that leaves most rows over.
    """
    assert model.mean.curve is not None
    parts = {each.parameter: each for each in (model.mean, *model.mean.inner)}
    leaves = {name: values[:, None] for name, values in rows.offsets.items()}
    for name, each in parts.items():
        leaves[name] = each.linear(rows, point, own.seed) if each.blocks else point.constant(name)
    slopes, plain, bases = {}, dict[str, Floats](), list[Floats]()
    for name, slope in model.mean.expression.with_slopes(leaves, parts)[1].items():
        slope = slopes[name] = np.nan_to_num(slope + np.zeros((len(rows), 1)), posinf=0, neginf=0)
        plain |= {name: slope[:, 0]} if parts[name].is_constant else {}
        for block, columns in parts[name].columns_in(rows):
            if isinstance(block, PlainBlock):
                plain |= zip(block.names, (slope * columns.values).T, strict=True)
            elif columns.codes is None:
                bases += list((slope * columns.values).T)
    has_room = 2 * (len(plain) + len(bases)) <= len(rows)
    x = np.column_stack([*plain.values(), *bases * has_room])
    return replace(own, x=x, names=list(plain), slopes=slopes)
