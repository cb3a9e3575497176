"""The base of the location-scale families, in which the outcome is mu plus sigma times noise."""

import math
from collections.abc import Sequence
from typing import ClassVar

from credibly.arrays import Floats
from credibly.families.base import Family, FamilyParameter, ParameterValues
from credibly.families.links import LINKS
from credibly.families.support import REAL
from credibly.priors import PredictorScale, Prior


def scale_parameter(name: str, size: float) -> FamilyParameter:
    """Return a dispersion in the outcome's units, whose prior is exponential with mean `size`."""
    prior, scale = None, PredictorScale(0, 0, 0)
    if size > 0:
        prior, scale = Prior("exponential", (1 / size,)), PredictorScale(math.log(size), 2.5, 1)
    return FamilyParameter(name, LINKS["log"], prior, scale, lower=0, is_dispersion=True)


class LocationScale(Family):
    links: ClassVar[Sequence[str]] = ("identity",)
    support = REAL
    has_units = True

    def parameters(self, spread: float) -> list[FamilyParameter]:
        return [scale_parameter("sigma", spread)]

    def start(self, y: Floats) -> list[float]:
        return [float(y.std() or 1)]

    def noise_in_eta(self, at: ParameterValues) -> Floats:
        return at["sigma"] / (1 if at.link.is_identity else 1 + abs(at.mu))
