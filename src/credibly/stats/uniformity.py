"""A simultaneous band for the sorted values of a uniform sample."""

import numpy as np

from credibly.arrays import Floats


def order_statistic_band(n: float, ranks: Floats, level: float = 0.95) -> tuple[Floats, Floats]:
    """Return bounds at `ranks` (from 1) that hold at all `n` ranks at once with chance `level`.

    The k-th smallest of n uniform values is beta(k, n + 1 - k), and every rank gets the same
    tail probability.
    """
    from scipy.special import betaincinv

    tail = local_tail(n, level)
    return betaincinv(ranks, n + 1 - ranks, tail), betaincinv(ranks, n + 1 - ranks, 1 - tail)


def local_tail(n: float, level: float) -> float:
    """Return the one-sided probability per rank.

    As normal scores against logit(k / n), the order statistics are close to an
    Ornstein-Uhlenbeck process. Its rate of crossing the level z, less the crossings that fall
    between ranks (Siegmund's correction), gives the chance of leaving the band.
    """
    from scipy.special import expit, ndtr

    z = np.linspace(1, 7, 241)[:, None]
    edges = np.linspace(-np.log(n), np.log(n), 201)
    share = expit((edges[1:] + edges[:-1]) / 2)
    half = z / 2 / np.sqrt((n + 1) * share * (1 - share))

    def normal(x: Floats) -> Floats:
        return np.exp(-x * x / 2) / np.sqrt(2 * np.pi)

    seen = (ndtr(half) - 0.5) / half / (half * ndtr(half) + normal(half))
    crossings = (z * normal(z) * seen).sum(axis=1) * (edges[1] - edges[0])
    stays = (1 - 2 * ndtr(-z[:, 0])) * np.exp(-crossings)
    return float(ndtr(-np.interp(level, stays, z[:, 0])))
