"""The generalised Pareto distribution, fitted to many tails at once."""

import numpy as np

from credibly.arrays import Floats, Ints

# The shape is drawn towards 0.5 as if by ten more draws.
_PRIOR_SHAPE = 0.5
_PRIOR_DRAWS = 10
# A product of this many factors between 1e-4 and 1e4 neither overflows nor underflows.
_FACTORS_PER_LOG = 64
# A sum of logs below this has cancelled too many digits to divide by.
_SMALL_SUM = 1e-2


def fit_pareto(excess: Floats, lengths: Ints) -> tuple[Floats, Floats]:
    """Each row's shape k and scale, by Zhang and Stephens (2009); NaN where ties defeat the fit.

    Row i holds `lengths[i]` excesses in descending order, then zeros. The estimate of
    theta = -k / scale is its mean over a grid, weighted by the profile likelihood.
    """
    n = lengths[:, None]
    largest = excess[:, :1]
    nodes = 30 + np.floor(np.sqrt(n))
    node = np.arange(nodes.max()) + 0.5
    with np.errstate(all="ignore"):
        x = excess / largest
        quartile = np.take_along_axis(x, n - (n + 2) // 4, axis=1)
        steps = (np.sqrt(nodes / np.minimum(node, nodes - 0.5)) - 1) / 3
        theta = 1 - steps / quartile

        sums = _sums_of_logs(1 - x, x / quartile, steps)
        row, column = np.nonzero(np.abs(sums) < _SMALL_SUM)
        sums[row, column] = np.log1p(-theta[row, column, None] * x[row]).sum(axis=1)

        profile = np.where(node < nodes, n * np.log(-theta * n / sums) - sums, -np.inf)
        weights = np.exp(profile - profile.max(axis=1, keepdims=True))
        estimate = (weights * theta).sum(axis=1) / weights.sum(axis=1)
        k = np.log1p(-estimate[:, None] * x).sum(axis=1) / lengths
        scale = -k / estimate * largest[:, 0]
    return (k * lengths + _PRIOR_SHAPE * _PRIOR_DRAWS) / (lengths + _PRIOR_DRAWS), scale


def pareto_quantiles(upper_tail: Floats, k: Floats, scale: Floats) -> Floats:
    """Rows x points: the excess that is passed with probability `upper_tail`."""
    # Any tiny shape gives the exponential limit to the last digit.
    shape = np.where(k == 0, 1e-100, k)[:, None]
    with np.errstate(over="ignore"):
        return np.expm1(-shape * np.log(upper_tail)) * (scale[:, None] / shape)


def _sums_of_logs(a: Floats, b: Floats, steps: Floats) -> Floats:
    """Rows x steps: the sum of log(a + step * b) along each row of a and b, neither negative.

    Divided by a + b, every term lies between 1 and the step, however heavy the tail. So terms can
    be multiplied in long runs, each of which takes one logarithm.
    """
    size = a + b
    shares = np.stack([a / size, b / size], axis=2)
    ends = np.stack([np.ones_like(steps), steps], axis=1)
    sums = np.log(size).sum(axis=1, keepdims=True)
    for start in range(0, a.shape[1], _FACTORS_PER_LOG):
        sums = sums + np.log((shares[:, start : start + _FACTORS_PER_LOG] @ ends).prod(axis=1))
    return sums
