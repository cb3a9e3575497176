"""The base of the location-scale families, in which the outcome is mu plus sigma times noise."""

import math
from collections.abc import Sequence
from typing import ClassVar

from credibly.arrays import Floats
from credibly.compilable import compilable
from credibly.families.base import Batch, Family
from credibly.families.links import LINKS, mean_and_slope
from credibly.families.parameters import FamilyParameter, ParameterValues
from credibly.families.special import exp
from credibly.families.support import REAL
from credibly.priors import PredictorScale, Prior


def scale_parameter(name: str, size: float) -> FamilyParameter:
    """Return a dispersion in the outcome's units, whose prior is exponential with mean `size`."""
    prior, scale = None, PredictorScale(0, 0, 0)
    if size > 0:
        prior, scale = Prior("exponential", (1 / size,)), PredictorScale(math.log(size), 2.5, 1)
    return FamilyParameter(name, LINKS["log"], prior, scale, lower=0, is_dispersion=True)


@compilable
def standardise(batch: Batch) -> None:
    """Put each row's z = (y - mu) / sigma in `d_eta[1]`, and -dz / d eta in `d_eta[0]`."""
    y, eta, log_sigmas, slopes, z = (
        batch.y,
        batch.eta[0],
        batch.eta[1],
        batch.d_eta[0],
        batch.d_eta[1],
    )
    # The loop is split so that its second half has no branch and can be vectorised.
    for i in range(len(y)):
        z[i], slopes[i] = mean_and_slope(batch.link, eta[i])
    for i in range(len(y)):
        precision = exp(-log_sigmas[i])
        z[i], slopes[i] = (y[i] - z[i]) * precision, slopes[i] * precision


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
