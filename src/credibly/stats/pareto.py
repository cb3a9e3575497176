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
    """Return each row's shape k and scale (Zhang and Stephens, 2009), or NaN if ties defeat it.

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
    """Return the excess that is passed with probability `upper_tail`, as rows x points."""
    # Any tiny shape gives the exponential limit to the last digit.
    shape = np.where(k == 0, 1e-100, k)[:, None]
    with np.errstate(over="ignore"):
        return np.expm1(-shape * np.log(upper_tail)) * (scale[:, None] / shape)


def _sums_of_logs(a: Floats, b: Floats, steps: Floats) -> Floats:
    """Return the sum of log(a + step * b) along each row, as rows x steps, for a, b >= 0.

    Divided by a + b, every term lies between 1 and the step, however heavy the tail. So terms can
    be multiplied in long runs, each of which takes one logarithm. Each eight are first multiplied
    out as a polynomial in the step, where no coefficient is negative and so nothing cancels.
    """
    rows, length = a.shape
    size = a + b
    runs = -(-length // _FACTORS_PER_LOG)
    # Powers x terms x rows, padded with terms equal to 1.
    terms = np.zeros((2, runs * _FACTORS_PER_LOG, rows))
    terms[0, :length], terms[0, length:], terms[1, :length] = (a / size).T, 1.0, (b / size).T
    for _ in range(3):
        terms = _multiply_halves(terms)
    powers = np.ones((len(terms), *steps.shape))
    for power in range(1, len(terms)):
        np.multiply(powers[power - 1], steps, out=powers[power])
    values = np.ascontiguousarray(terms.T) @ powers.transpose(1, 0, 2)
    products = values.reshape(rows, -1, runs, steps.shape[1]).prod(axis=1)
    return np.log(products).sum(axis=1) + np.log(size).sum(axis=1, keepdims=True)


def _multiply_halves(polynomials: Floats) -> Floats:
    """Multiply the first half of powers x polynomials x rows by the second half."""
    size, count, rows = polynomials.shape
    left, right = polynomials[:, : count // 2], polynomials[:, count // 2 :]
    product = np.zeros((2 * size - 1, count // 2, rows))
    for power in range(size):
        product[power : power + size] += left[power] * right
    return product
