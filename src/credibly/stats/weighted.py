"""Statistics over rows with frequency weights: each equals that of the expanded rows."""

import numpy as np

from credibly.arrays import Floats


def count(values: Floats, weights: Floats | None) -> float:
    return float(len(values) if weights is None else weights.sum())


def total(values: Floats, weights: Floats | None) -> Floats:
    """Return the sum over the first axis."""
    return values.sum(axis=0) if weights is None else weights @ values


def mean(values: Floats, weights: Floats | None) -> Floats:
    return total(values, weights) / count(values, weights)


def variance(values: Floats, weights: Floats | None) -> Floats:
    """Return the variance with the divisor n - 1, or NaN for a single observation."""
    n = count(values, weights)
    return total((values - mean(values, weights)) ** 2, weights) / (n - 1 if n > 1 else np.nan)


def se_of_total(values: Floats, weights: Floats | None) -> float:
    return float(np.sqrt(count(values, weights) * variance(values, weights)))


def se_of_mean(values: Floats, weights: Floats | None) -> float:
    return se_of_total(values, weights) / count(values, weights)


def quantiles(values: Floats, weights: Floats | None, probabilities: Floats) -> Floats:
    """Return R's type 7 quantiles."""
    if weights is None:
        return np.quantile(values, probabilities)
    order = np.argsort(values)
    ends = np.cumsum(weights[order])
    position = probabilities * (ends[-1] - 1)
    below, above = (
        values[order[np.searchsorted(ends, rank, side="right")]]
        for rank in (np.floor(position), np.ceil(position))
    )
    return below + (above - below) * (position % 1)


def robust_sd(values: Floats) -> float:
    """Return an sd above 0: by the median absolute deviation, or as usual if most values tie."""
    return float(1.48 * np.median(np.abs(values - np.median(values))) or values.std() or 1.0)
