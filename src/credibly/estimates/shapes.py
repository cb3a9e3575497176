"""Which columns a model's curves follow, and how finely those curves must be traced."""

import numpy as np

from credibly.estimates.roles import Roles
from credibly.formula.latent import LatentSpec
from credibly.formula.nodes import names_in

_MOST_POINTS = 800


def smooths_along(roles: Roles, name: str) -> list[LatentSpec]:
    """Return the curves along a column of numbers that move the mean."""
    curves = [] if roles.covariates[name].is_factor else roles.curves
    return [spec for spec in curves if name in names_in(spec.call)]


def points_needed(roles: Roles, name: str) -> int:
    """Return how many points over a column's range miss no bend of its curves."""
    extent = float(np.ptp(roles.covariates[name].distinct))
    terms = roles.design.blocks.terms_of(roles.parameters)
    return int(min(max((t.points_along(name, extent) for t in terms), default=0), _MOST_POINTS))
