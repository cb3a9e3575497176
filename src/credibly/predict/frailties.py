"""Competing risks over the population of groups, where each cause has frailties of its own.

Independent frailties leave the causes' latent times independent. So the population is a model of
competing risks too, in which each cause's survival curve is averaged over that cause's frailty. The
nodes of quadrature then add up over the causes, where a joint integral would multiply them.
"""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from credibly.arrays import Floats
from credibly.families import Family, ParameterValues
from credibly.predict.interpolation import Function, Inputs
from credibly.predict.normal_average import normal_average
from credibly.predict.quantities import Survival
from credibly.rows import MEAN

# The table of log cumulative hazards has so many steps, from the lowest. The chance of an event
# bends over the width.
_LOWEST, _STEP, _CELLS, _WIDTH = -13.0, 0.4, 60, 0.6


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

        width = Survival(()).width(self.part, at)
        below = _averaged(share, {**at.others, MEAN: at.eta}, self.sd, width)
        return np.log1p(-below) if is_upper else np.log(below)

    def cumulative_hazards(self, times: Floats, at: ParameterValues) -> Iterator[Floats]:
        if not self.part.proportional_hazards or (self.sd != self.sd[:1]).any():
            return (-self.log_tail(np.full((1, 1), time), at, True) for time in times)
        # The frailty multiplies the cumulative hazard, so one table serves all rows and times.
        sd = np.abs(self.part.log_relative_hazard(replace(at, eta=self.sd[:1])))
        return map(_tabulated(sd), self.part.cumulative_hazards(times, at))


def _averaged(function: Function, inputs: Inputs, sd: Floats, width: Floats | float) -> Floats:
    """Return the chance of an event that a `function` gives, averaged over a normal term in eta."""
    return normal_average(function, inputs, MEAN, sd, width, 0)[0].clip(1e-300, 1 - 1e-15)


def _tabulated(sd: Floats) -> Callable[[Floats], Floats]:
    """Return the function from a typical group's cumulative hazard to the population's.

    On logs it is smooth, and each draw's is interpolated by cubics through four points of a table.
    """

    def share(inputs: Inputs) -> Floats:
        return -np.expm1(-np.exp(inputs[MEAN]))[None]

    nodes = _LOWEST + _STEP * np.arange(-1, _CELLS + 2)[:, None] + 0 * sd
    logs = np.log(-np.log1p(-_averaged(share, {MEAN: nodes}, sd, _WIDTH)))
    beside = np.array([logs[start : start + _CELLS].ravel() for start in range(4)])
    cubics, draws = np.linalg.inv(np.vander(np.arange(-1.0, 3))) @ beside, sd.shape[1]

    def population(hazards: Floats) -> Floats:
        places = (np.log(hazards.clip(1e-300, 1e300)) - _LOWEST) / _STEP
        within = places.clip(0, _CELLS - 1e-9)
        cells = within.astype(np.intp)
        share, cells = within - cells, cells * draws + np.arange(draws)
        result = cubics[0].take(cells)
        for each in cubics[1:]:
            result *= share
            result += each.take(cells)
        # Below the table, the two are in proportion.
        return np.exp(result + _STEP * places.clip(max=0))

    return population


def over_frailties(family: Any, sds: Sequence[Floats | None]) -> Family:
    """Return a family of competing risks, averaged over each cause's frailty of these `sds`."""
    result = copy(family)
    pairs = zip(family.parts, sds, strict=True)
    result.parts = [part if sd is None else _Averaged(part, sd) for part, sd in pairs]
    return result
