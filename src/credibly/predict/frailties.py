"""Competing risks over the population of groups, where each cause has frailties of its own.

Independent frailties leave the causes' latent times independent. So the population is a model of
competing risks too, in which each cause's survival curve is averaged over that cause's frailty. The
nodes of quadrature then add up over the causes, where a joint integral would multiply them.
"""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from credibly.arrays import Floats
from credibly.families import Family, ParameterValues
from credibly.predict.interpolation import Inputs
from credibly.predict.normal_average import normal_average
from credibly.predict.quantities import Survival
from credibly.rows import MEAN


@dataclass(frozen=True, eq=False)
class _Averaged:
    """A cause's family, whose tails are averaged over a normal term of this `sd` in eta."""

    part: Family
    sd: Floats

    def parameters(self, spread: float) -> Any:
        return self.part.parameters(spread)

    def log_tail(self, y: Floats, at: ParameterValues, is_upper: bool) -> Floats:
        def share(inputs: Inputs) -> Floats:
            others = dict(inputs)
            own = ParameterValues(others.pop(MEAN), at.link, others)
            return -np.expm1(self.part.log_tail(y, own, True))[None]

        def by_hazard(inputs: Inputs) -> Floats:
            return -np.expm1(-np.exp(inputs[MEAN]))[None]

        function, inputs = share, {**at.others, MEAN: at.eta}
        if self.part.scale_of_eta(at.link) == "log hazard":
            # The frailty then multiplies the cumulative hazard, which is found only once.
            with np.errstate(divide="ignore"):
                function, inputs = by_hazard, {MEAN: np.log(-self.part.log_tail(y, at, True))}
        width = Survival(()).width(self.part, at)
        (below,) = normal_average(function, inputs, MEAN, self.sd, width, 0).clip(max=1 - 1e-15)
        return np.log1p(-below) if is_upper else np.log(below)


def over_frailties(family: Any, sds: Sequence[Floats | None]) -> Family:
    """Return a family of competing risks, averaged over each cause's frailty of these `sds`."""
    result = copy(family)
    pairs = zip(family.parts, sds, strict=True)
    result.parts = [part if sd is None else _Averaged(part, sd) for part, sd in pairs]
    return result
