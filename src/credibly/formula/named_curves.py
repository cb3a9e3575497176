"""R's self-starting curves (Pinheiro and Bates, 2000, appendix C), with default priors.

Each default follows the ranges of the input and the outcome, so that their units change nothing.
They are wide, and long-tailed or on a log scale, so that they yield to what the data determine.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from credibly.arrays import Floats
from credibly.curve import Unknown


@dataclass(frozen=True, eq=False)
class Ranges:
    """A curve's inputs by name, and the `low` and `high` ends of the outcome on its scale."""

    inputs: Mapping[str, Floats]
    low: float
    high: float

    @cached_property
    def _x(self) -> Floats:
        x = list(self.inputs.values())[-1]
        return x[np.isfinite(x)] if np.isfinite(x).any() else np.zeros(1)

    @property
    def _width(self) -> float:
        return float(np.ptp(self._x) or np.abs(self._x).max() or 1)

    @property
    def _size(self) -> float:
        return max(-self.low, self.high, self.high - self.low)

    @property
    def _logs(self) -> tuple[float, float]:
        """The centre of the input's logarithms, and an sd that reaches well past their ends."""
        logs = np.log(np.abs(self._x[self._x != 0])) if self._x.any() else np.zeros(1)
        low, high = np.quantile(logs, [0.05, 1])
        return float(low + high) / 2, math.hypot(2, (high - low) / 2)

    def level(self) -> str:
        """Return the prior for a height of a curve that has a baseline of its own."""
        return _long_tailed((self.low + self.high) / 2, 2 * (self.high - self.low))

    def change(self) -> str:
        """Return the prior for a difference between two heights."""
        return _long_tailed(0, 3 * (self.high - self.low))

    def amplitude(self) -> str:
        """Return the prior for a height that is measured from 0."""
        return _long_tailed(0, 3 * self._size)

    def place(self) -> str:
        """Return the prior for a value of the input."""
        return _long_tailed(self._x.min() + self._width / 2, self._width)

    def positive_place(self) -> str:
        """Return the prior for a value of an input that is an amount, such as a concentration."""
        return "lognormal({!r}, {!r})".format(*self._logs)

    def distance(self) -> str:
        """Return the prior for a signed distance along the input."""
        return _long_tailed(0, self._width / 2)

    def positive_distance(self) -> str:
        """Return the prior for a distance along the input that is above 0."""
        return f"lognormal({math.log(self._width / 8)!r}, 1.5)"

    def log_rate(self) -> str:
        """Return the prior for the log of a rate per unit of the input."""
        return f"normal({-self._logs[0]!r}, {self._logs[1]!r})"

    def fast_log_rate(self) -> str:
        """Return the prior for the log of a rate whose decay ends in the earlier rows."""
        return self._log_rate_at(0.2)

    def slow_log_rate(self) -> str:
        """Return the prior for the log of a rate whose decay lasts to the later rows."""
        return self._log_rate_at(0.8)

    def _log_rate_at(self, share: float) -> str:
        # Any wider, and much of the prior would be on a decay that no row could show.
        sizes = np.unique(np.abs(self._x[self._x != 0])) if self._x.any() else np.ones(1)
        return f"normal({-math.log(np.quantile(sizes, share))!r}, {0.55 * self._logs[1]!r})"

    def log_rate_of_a_power(self) -> str:
        """Return the prior for the log of a rate per unit of an unknown power of the input."""
        return f"normal({-2 * self._logs[0]!r}, {10 + 8 * abs(self._logs[0])!r})"

    def power(self) -> str:
        """Return the prior for a power of the input."""
        return _long_tailed(0, 5)

    def factor_per_unit(self) -> str:
        """Return the prior for the factor by which something shrinks in a unit of the input."""
        return f"lognormal(0, {10 / self._width!r})"

    def log_ratio_at_zero(self) -> str:
        """Return the prior for a log ratio where the input is 0, which may be far from the data."""
        distance = float(np.clip(self._x.min() / self._width, -40, 40))
        return f"lognormal({1 + 3 * distance!r}, {2.5 + 4 * abs(distance)!r})"

    def log_clearance(self) -> str:
        """Return the prior for the log of a dose over the area under its curve."""
        dose = float(np.abs(next(iter(self.inputs.values()))).mean()) or 1.0
        return f"normal({math.log(dose / ((self._size or 1) * self._width / 2))!r}, 2.5)"


def _long_tailed(location: float, scale: float) -> str:
    return f"student_t(3, {float(location)!r}, {float(scale)!r})"


class Role(NamedTuple):
    """A parameter's `meaning`, in which {x} is the input, and its default `prior`.

    Its `unit` is that of the input, "x", of the outcome, "y", or of neither.
    """

    meaning: str
    prior: Callable[[Ranges], str]
    unit: str = ""
    is_positive: bool = False

    def unknown(self, name: str) -> Unknown:
        """Return the parameter, which may vary among groups by about an sd of its unit, or by 1."""
        variation = {"y": 0.08, "x": 0.2, "": 0.35}[self.unit]
        return Unknown(name, 0 if self.is_positive else -math.inf, variation=variation)


class NamedCurve(NamedTuple):
    """A curve's name in a sentence, its arithmetic, and its arguments by R's names.

    Of two parameters that could swap, `order` has the lesser first.
    """

    title: str
    arithmetic: str
    inputs: tuple[str, ...]
    parameters: dict[str, Role]
    order: tuple[str, ...] = ()


_ASYMPTOTE = Role("the asymptote", Ranges.amplitude, "y")
_FINAL_LEVEL = Role("the asymptote at high {x}", Ranges.level, "y")
_MIDPOINT = Role("the {x} at which the curve is halfway", Ranges.place, "x")
_SCALE = "the change in {x} from halfway to 73% of the way"
_LOG_RATE = Role("the log of the rate constant", Ranges.log_rate)

NAMED_CURVES = {
    "SSmicmen": NamedCurve(
        "a Michaelis-Menten curve",
        "Vm * input / (K + input)",
        ("input",),
        {
            "Vm": _ASYMPTOTE,
            "K": Role("the {x} that gives half of the asymptote", Ranges.positive_place, "x", True),
        },
    ),
    "SSlogis": NamedCurve(
        "a logistic curve",
        "Asym * plogis((input - xmid) / scal)",
        ("input",),
        {"Asym": _ASYMPTOTE, "xmid": _MIDPOINT, "scal": Role(_SCALE, Ranges.distance, "x")},
    ),
    "SSfpl": NamedCurve(
        "a four-parameter logistic curve",
        "A + (B - A) * plogis((input - xmid) / scal)",
        ("input",),
        {
            "A": Role("the asymptote at low {x}", Ranges.level, "y"),
            "B": _FINAL_LEVEL,
            "xmid": _MIDPOINT,
            # With either sign, A and B could swap.
            "scal": Role(_SCALE, Ranges.positive_distance, "x", True),
        },
    ),
    "SSasymp": NamedCurve(
        "an exponential approach to an asymptote",
        "Asym + (R0 - Asym) * exp(-exp(lrc) * input)",
        ("input",),
        {
            "Asym": _FINAL_LEVEL,
            "R0": Role("the value where {x} is 0", Ranges.level, "y"),
            "lrc": _LOG_RATE,
        },
    ),
    "SSasympOrig": NamedCurve(
        "an exponential approach to an asymptote from the origin",
        "-Asym * expm1(-exp(lrc) * input)",
        ("input",),
        {"Asym": _ASYMPTOTE, "lrc": _LOG_RATE},
    ),
    "SSgompertz": NamedCurve(
        "a Gompertz curve",
        "Asym * exp(-b2 * b3^x)",
        ("x",),
        {
            "Asym": _ASYMPTOTE,
            "b2": Role(
                "the log ratio of the asymptote to the value where {x} is 0",
                Ranges.log_ratio_at_zero,
            ),
            "b3": Role(
                "the factor by which the log ratio to the asymptote changes in a unit of {x}",
                Ranges.factor_per_unit,
                is_positive=True,
            ),
        },
    ),
    "SSweibull": NamedCurve(
        "a Weibull curve",
        "Asym - Drop * exp(-exp(lrc + pwr * log(x)))",
        ("x",),
        {
            "Asym": _FINAL_LEVEL,
            "Drop": Role("the change from where {x} is 0 to the asymptote", Ranges.change, "y"),
            "lrc": Role(_LOG_RATE.meaning, Ranges.log_rate_of_a_power),
            "pwr": Role("the power of {x}", Ranges.power, is_positive=True),
        },
    ),
    "SSbiexp": NamedCurve(
        "a sum of two exponential decays",
        "A1 * exp(-exp(lrc1) * input) + A2 * exp(-exp(lrc2) * input)",
        ("input",),
        {
            "A1": Role("the fast part where {x} is 0", Ranges.amplitude, "y"),
            "lrc1": Role("the log of the fast rate constant", Ranges.fast_log_rate),
            "A2": Role("the slow part where {x} is 0", Ranges.amplitude, "y"),
            "lrc2": Role("the log of the slow rate constant", Ranges.slow_log_rate),
        },
        ("lrc2", "lrc1"),
    ),
    "SSfol": NamedCurve(
        "a one-compartment model with first-order absorption",
        "Dose * exp(lKe + lKa - lCl) / (exp(lKa) - exp(lKe))"
        " * (exp(-exp(lKe) * input) - exp(-exp(lKa) * input))",
        ("Dose", "input"),
        {
            "lKe": Role("the log of the rate constant of elimination", Ranges.log_rate),
            "lKa": Role("the log of the rate constant of absorption", Ranges.log_rate),
            "lCl": Role("the log of the clearance", Ranges.log_clearance),
        },
        ("lKe", "lKa"),
    ),
}
