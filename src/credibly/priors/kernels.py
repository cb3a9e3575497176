"""Log prior densities less their constants, for arrays and for compiled code alike."""

from typing import Any

import numpy as np

from credibly.compilable import compilable

NORMAL, STUDENT_T, CAUCHY, LAPLACE, EXPONENTIAL, GAMMA = range(6)
INV_GAMMA, LOGNORMAL, BETA, UNIFORM, LKJ = range(6, 11)


@compilable
def log_kernel(code: int, x: Any, a: float, b: float, c: float) -> tuple[Any, Any]:
    """Return the log density at x and its derivative, for a prior with arguments a, b and c.

    x must lie inside the support. LKJ is the density of one partial correlation, given its shape.
    """
    if code == NORMAL:
        return -0.5 * ((x - a) / b) ** 2, (a - x) / b / b
    if code == CAUCHY:
        code, a, b, c = STUDENT_T, 1.0, a, b
    if code == STUDENT_T:
        z = (x - b) / c
        return -(a + 1) / 2 * np.log1p(z * z / a), -(a + 1) * z / (c * (a + z * z))
    if code == LAPLACE:
        return -np.abs(x - a) / b, np.sign(a - x) / b
    if code == EXPONENTIAL:
        return -a * x, 0 * x - a
    if code == GAMMA:
        return (a - 1) * np.log(x) - b * x, (a - 1) / x - b
    if code == INV_GAMMA:
        return -(a + 1) * np.log(x) - b / x, (b / x - a - 1) / x
    if code == LOGNORMAL:
        z = (np.log(x) - a) / b
        return -0.5 * z * z - np.log(x), -(z / b + 1) / x
    if code == BETA:
        rest = np.maximum(1 - x, 2.0**-54)
        return (a - 1) * np.log(x) + (b - 1) * np.log(rest), (a - 1) / x - (b - 1) / rest
    if code == LKJ:
        return (a - 1) * np.log1p(-x * x), -2 * (a - 1) * x / (1 - x * x)
    return 0 * x, 0 * x
