"""Special functions of one number, for compiled code, which cannot call SciPy's."""

import math

import numpy as np

from credibly.compilable import compilable

LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)
_LOG_TWO = math.log(2)
_EXP_SERIES = np.array([1 / math.factorial(k) for k in range(12, -1, -1)])
_ATANH_SERIES = 1 / np.arange(31.0, 0, -2)
_STIRLING_SERIES = np.array(
    [1 / 156, -691 / 360360, 1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12]
)


@compilable
def log_gamma(x: float) -> float:
    """For x > 0: step up to 10, then Stirling's series.

    The C library's writes to a global variable, which makes threads wait for one another.
    """
    if not x > 0:
        return math.inf
    product = 1.0
    while x < 10:
        product *= x
        x += 1
    s, series = 1 / (x * x), 0.0
    for k in range(len(_STIRLING_SERIES)):
        series = series * s + _STIRLING_SERIES[k]
    value = (x - 0.5) * math.log(x) - x + LOG_ROOT_TWO_PI + series / x
    return value if product == 1 else value - math.log(product)


@compilable
def digamma(x: float) -> float:
    """For x > 0: step up to 10, then the asymptotic series."""
    if not x > 0:
        return math.nan
    total = 0.0
    while x < 10:
        total -= 1 / x
        x += 1
    s = 1 / (x * x)
    series = s * (1 / 12 - s * (1 / 120 - s * (1 / 252 - s * (1 / 240 - s / 132))))
    return total + math.log(x) - 0.5 / x - series


@compilable
def log_normal_cdf(z: float) -> tuple[float, float]:
    """log Phi(z) and its slope."""
    log_density = -0.5 * z * z - LOG_ROOT_TWO_PI
    if z > -30:
        value = math.log(0.5 * math.erfc(-z / math.sqrt(2)))
        return value, math.exp(log_density - value)
    s = 1 / (z * z)
    slope = -z / (1 - s * (1 - 3 * s * (1 - 5 * s * (1 - 7 * s))))
    return log_density - math.log(slope), slope


@compilable
def log_add(a: float, b: float) -> tuple[float, float]:
    """log(exp(a) + exp(b)), and the first term's share of the sum.

    It is most of the work in the commonest models. Written as polynomials, with no call to the C
    library, a loop over rows compiles to vector instructions and runs several times faster.
    """
    x = -min(abs(a - b), 700.0)
    power = np.floor(x / _LOG_TWO + 0.5)
    r, ratio = x - power * _LOG_TWO, 0.0
    for k in range(len(_EXP_SERIES)):
        ratio = ratio * r + _EXP_SERIES[k]
    # Adding 2^52 moves the power into the low bits, and the shift makes it an exponent.
    ratio *= np.uint64(np.float64(power + (2.0**52 + 1023)).view(np.uint64) << np.uint64(52)).view(
        np.float64
    )
    s, series = ratio / (2 + ratio), 0.0
    for k in range(len(_ATANH_SERIES)):
        series = series * (s * s) + _ATANH_SERIES[k]
    return (b if b > a else a) + 2 * s * series, (1.0 if a > b else ratio) / (1 + ratio)
