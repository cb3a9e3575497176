"""Kernel density estimates, for drawing."""

import numpy as np

from credibly.arrays import Floats

_POINTS = 256


def density_curve(values: Floats, low: float, high: float) -> tuple[Floats, Floats]:
    """Return a Gaussian kernel estimate with Silverman's bandwidth, from `low` to `high`.

    The kernel is reflected at both ends, so no mass crosses a bound such as 0. Values beyond
    them count towards the total but are not drawn.
    """
    if values.min() == values.max() or not low < high:
        return np.full(2, values[0]), np.array([0.0, 1.0])
    quartiles = np.quantile(values, [0.25, 0.75])
    spread = min(values.std(), (quartiles[1] - quartiles[0]) / 1.34 or np.inf)
    bandwidth = 0.9 * spread * len(values) ** -0.2
    points = int(np.clip(2 * (high - low) / bandwidth, _POINTS, 8 * _POINTS))
    step = (high - low) / points
    cells = np.minimum((values[(values >= low) & (values <= high)] - low) / step, points - 1)
    counts = np.bincount(cells.astype(np.intp), minlength=points)
    reach = int(min(4 * bandwidth / step + 1, points))
    kernel = np.exp(-0.5 * (np.arange(-reach, reach + 1) * step / bandwidth) ** 2)
    smooth = np.convolve(np.pad(counts, reach, mode="symmetric"), kernel / kernel.sum(), "valid")
    return low + step * (np.arange(points) + 0.5), smooth / (step * len(values))
