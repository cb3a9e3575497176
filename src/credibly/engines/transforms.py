"""Transforms between constrained parameters and coordinates that range over the real line.

Each works on arrays. Those marked `compilable` also work on numbers, in compiled code.
"""

from typing import Any

import numpy as np

from credibly.arrays import Floats
from credibly.compilable import compilable


@compilable
def softplus(q: Any) -> tuple[Any, Any]:
    """Return log(1 + exp(q)) and its derivative."""
    value = np.maximum(q, 0.0) + np.log1p(np.exp(-np.abs(q)))
    return value, np.exp(q - value)


def inverse_softplus(value: Any) -> Any:
    return value + np.log(-np.expm1(-value))


@compilable
def constrained(
    q: Any, lower: float, upper: float, origin: float, unit: float, is_soft: int
) -> tuple[Any, Any, Any]:
    """Return one parameter at the coordinate q, its Jacobian, and the log Jacobian's derivative.

    It is origin + unit * q on the real line, lower + unit * exp(q) above a bound, and a logistic
    curve between two. If it `is_soft`, softplus takes the place of exp.
    """
    if lower == -np.inf:
        return origin + unit * q, unit, 0.0
    if is_soft:
        gap, share = softplus(q)
        return lower + unit * gap, unit * share, 1 - share
    if upper == np.inf:
        above = unit * np.exp(q)
        return lower + above, above, 1.0
    share, rest = 1 / (1 + np.exp(-q)), 1 / (1 + np.exp(q))
    return lower + (upper - lower) * share, (upper - lower) * share * rest, rest - share


@np.errstate(all="ignore")
def unconstrained(
    values: Floats, lower: Floats, upper: Floats, origin: Floats, unit: Floats, is_soft: Any
) -> Floats:
    """Invert `constrained` for many parameters. A value outside its range is first moved inside."""
    margin = np.minimum(unit, upper - lower) / 20
    inside = np.where(values <= lower, lower + margin, values)
    inside = np.where(inside >= upper, upper - margin, inside)
    ratio = (inside - lower) / np.where(np.isinf(upper), unit, upper - inside)
    choices = [(values - origin) / unit, inverse_softplus(ratio)]
    return np.select([np.isinf(lower), is_soft > 0], choices, np.log(ratio))


def sinh_softplus(
    q: Floats, unit: Floats, stretch: Floats, width: Floats | None
) -> tuple[Floats, Floats]:
    """Return unit * sinh(softplus(q) / stretch), and its log Jacobian less a constant.

    It suits a random effect's sd: linear in q where the data can hardly tell the sd from 0, and
    exponential on either side, so that q has neither a wall nor a long tail. With a `width`, the
    result is squeezed to stay below that.
    """
    soft = np.logaddexp(0, q)
    angle = soft / stretch
    values, log_jacobian = unit * np.sinh(angle), q - soft + np.log(np.cosh(angle))
    if width is None:
        return values, log_jacobian
    squeeze = 1 + values / width
    return values / squeeze, log_jacobian - 2 * np.log(squeeze)
