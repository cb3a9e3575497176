"""The evidence for one set of normal effects beside normal noise."""

import numpy as np

from credibly.arrays import Floats

# The effects' largest variance in any direction, over the noise's.
_RATIOS = np.logspace(-2, 10, 49)[:, None]


def best_log_likelihood(z: Floats, y: Floats, count: float) -> float:
    """Return the log-likelihood of y = Zu + noise, less a constant, at the two best variances.

    The effects u are integrated out. The rows stand for `count` observations.
    """
    is_tall = len(z) > z.shape[1]
    sizes, rotation = np.linalg.eigh(z.T @ z if is_tall else z @ z.T)
    sizes = sizes.clip(0)
    scores = (y @ z @ rotation) ** 2 if is_tall else sizes * (y @ rotation) ** 2
    ratios = _RATIOS / (sizes[-1] or 1.0)
    left = y @ y - (scores * ratios / (1 + ratios * sizes)).sum(axis=1)
    logs = count * np.log(left.clip(1e-12 * (y @ y) + 1e-300))
    return float(-(logs + np.log1p(ratios * sizes).sum(axis=1)).min() / 2)
