"""A least-squares line along one predictor, averaged over the others, with its bands."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd

from credibly.arrays import Floats
from credibly.estimates.population import Population
from credibly.estimates.roles import Roles
from credibly.fitting.unobserved import lacking_only_the_outcome
from credibly.least_squares import Ols
from credibly.rows import MEAN, LinearRows

# By width, the lower and upper edge.
Bands: TypeAlias = dict[float, tuple[Floats, Floats]]
_MOST_AVERAGED, _MOST_MIXED = 5_000, 100
_HALVINGS = 16


def least_squares_curve(
    model: Ols,
    roles: Roles,
    setting: Mapping[str, float],
    name: str,
    grid: Floats,
    of: str,
    widths: Sequence[float],
) -> tuple[Floats, Bands]:
    from scipy.special import stdtrit

    def design(rows: Population, value: float) -> LinearRows:
        scope, blocks = rows.scope(roles, {**setting, name: value}), model.design.blocks
        return LinearRows(
            blocks.columns(MEAN, scope).values, None, blocks.offsets(scope).get(MEAN), None
        )

    def sampled(rows: Population, most: int) -> Population:
        if len(rows) <= most:
            return rows
        middle = design(rows, grid[len(grid) // 2])
        return rows.sampled(most, model.mean_and_se(middle, rows.index)[0])

    # The weights of least squares are precisions, so each row counts once.
    frame, lacking = model.frame, lacking_only_the_outcome(model.design, model.frame, None)
    if lacking.any():
        frame = model.design.apply(frame.table[frame.used | lacking])
    rows = Population.weighted(frame, None)
    others = [n for n in roles.covariates if n != name and n not in setting]
    rows = sampled(rows.collapsed(others), _MOST_AVERAGED)
    x, offset = [], []
    for at_value in (design(rows, value) for value in grid):
        x.append(rows.shares @ at_value.x)
        offset.append(0.0 if at_value.offset is None else rows.shares @ at_value.offset)
    averaged = LinearRows(np.array(x), None, np.array(offset), None)
    mean, se = model.mean_and_se(averaged, pd.RangeIndex(len(grid)))
    sigma, df = model.glance()[["sigma", "df.residual"]].iloc[0]
    if of == "expected":
        margins = {width: stdtrit(df, (1 + width) / 2) * se for width in widths}
        return mean, {width: (mean - each, mean + each) for width, each in margins.items()}
    rows = sampled(rows, _MOST_MIXED)
    each = np.array([model.mean_and_se(design(rows, value), rows.index) for value in grid])
    mixture = each[:, 0], np.hypot(each[:, 1], sigma), rows.shares, df
    return mean, {
        w: (_quantile(*mixture, (1 - w) / 2), _quantile(*mixture, (1 + w) / 2)) for w in widths
    }


def _quantile(centres: Floats, scales: Floats, shares: Floats, df: float, level: float) -> Floats:
    """Return a quantile of each point's mixture of t over the rows, by bisection."""
    from scipy.special import stdtr, stdtrit

    own = centres + scales * stdtrit(df, level)
    low, high = own.min(axis=1), own.max(axis=1)
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        with np.errstate(divide="ignore", invalid="ignore"):
            is_below = stdtr(df, (middle[:, None] - centres) / scales) @ shares < level
        low, high = np.where(is_below, middle, low), np.where(is_below, high, middle)
    return (low + high) / 2
