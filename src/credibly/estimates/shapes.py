"""The smooths along a column, and how many points are needed to see their shape."""

import numpy as np

from credibly.estimates.roles import Roles
from credibly.formula.nodes import names_in
from credibly.formula.smooths import SmoothTerm

_POINTS_PER_KNOT, _MOST_POINTS = 2, 800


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
