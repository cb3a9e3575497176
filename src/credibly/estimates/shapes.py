"""The shape of a smooth, as the places where the average outcome clearly turns."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from credibly.arrays import Floats
from credibly.estimates.estimand import Estimand
from credibly.estimates.roles import Roles
from credibly.fitting import FitRecord
from credibly.formula.nodes import Name, names_in
from credibly.formula.smooths import SmoothTerm
from credibly.predict.covariates import Covariate

_POINTS, _POINTS_PER_KNOT, _MOST_POINTS = 41, 2, 800
# The ends of a rise or fall are picked for being extreme, so it must be surer than usual.
_SURE = 0.99


class Shape(NamedTuple):
    """The mean's draws at the `turns` along a column, for the level of a column `where`, if any."""

    along: Covariate
    where: dict[str, str]
    is_one_cycle: bool
    turns: Floats
    draws: Floats


def smooths_along(roles: Roles, name: str) -> list[SmoothTerm]:
    """The smooths of a column that move the mean."""
    blocks = roles.design.blocks
    return [
        smooth
        for key, smooth in blocks.smooths.items()
        if blocks.designs[key].parameter in roles.parameters
        if any(name in names_in(axis) for axis in smooth.spec.axes)
    ]


def points_needed(roles: Roles, name: str) -> int:
    """How many points over a column's range miss no bend of its smooths, cycle after cycle."""
    extent, needed = float(np.ptp(roles.covariates[name].distinct)), 0.0
    for spline in (s.spline for s in smooths_along(roles, name) if len(s.spec.axes) == 1):
        cycles = max(extent / spline.axes.unit[0], 1) if spline.axes.is_cyclic else 1
        needed = max(needed, _POINTS_PER_KNOT * len(spline.knots) * cycles)
    return int(min(needed, _MOST_POINTS))


def shapes_along(estimand: Estimand, fit: FitRecord, name: str) -> Iterator[Shape]:
    """One for each level that has a curve of its own, over that level's range."""
    roles = estimand.averages(fit).roles
    smooths, along = smooths_along(roles, name), roles.covariates[name]
    splits = [names_in(smooth.spec.by)[0] for smooth in smooths if smooth.spec.by]
    cycles = [s.spline.axes.unit[0] for s in smooths if s.spec.period and Name(name) in s.spec.axes]
    by = next((roles.covariates[n] for n in splits if roles.covariates[n].is_factor), None)
    settings = [{by.name: float(level)} for level in by.distinct] if by else [{}]
    for setting in settings if smooths else []:
        values = np.unique(along.values[by.values == setting[by.name]] if by else along.values)
        is_one_cycle = bool(cycles and np.ptp(values) > max(cycles))
        if is_one_cycle and len(cycles) < len(smooths):
            continue  # A trend with cycles on it has too many turns for words.
        if is_one_cycle:
            values = values[values <= values[0] + max(cycles)]
        if len(values) < 2:
            continue
        grid = np.unique(np.quantile(values, np.linspace(0, 1, _POINTS), method="nearest"))
        draws = estimand.profile(fit, name, grid, setting, len(settings)).means()
        where = {by.name: by.describe(setting[by.name])} if by else {}
        turns = _clear_turns(draws)
        yield Shape(along, where, is_one_cycle, grid[turns], draws[turns])


def _clear_turns(draws: Floats) -> list[int]:
    """From points x draws, the ends of the rises and falls. Small doubtful ones go first."""
    middle = np.median(draws, axis=1)
    rises = np.diff(middle) > 0
    turns = [0, *(np.flatnonzero(rises[1:] != rises[:-1]) + 1).tolist(), len(middle) - 1]
    while len(turns) > 1:
        steps = np.diff(middle[turns])
        is_sure = (np.diff(draws[turns], axis=0) * steps[:, None] > 0).mean(axis=1) >= _SURE
        if is_sure.all():
            return turns
        at = int(np.where(is_sure, np.inf, np.abs(steps)).argmin())
        # At either end only the outer point goes, so that rises and falls still alternate.
        del turns[at + (at == len(steps) - 1) : at + 1 + (at > 0 or len(steps) == 1)]
    return []
