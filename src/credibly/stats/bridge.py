"""A row's predictive density from the draws both with and without it (Meng and Wong, 1996)."""

import numpy as np

from credibly.arrays import Floats


def bridged(without: Floats, with_it: Floats) -> tuple[float, float]:
    """Return log p(y

    other rows) and its Monte Carlo error, by bridge sampling.

    `without` and `with_it` are the row's log-likelihoods in as many draws of each posterior. The
    mean likelihood without the row falls short for an outlier, whose few good draws are missed. The
    optimal bridge needs only that the two posteriors overlap.
    """
    from scipy.optimize import brentq
    from scipy.special import log_expit, logsumexp

    def terms(elpd: float) -> Floats:
        return log_expit(np.array([without - elpd, elpd - with_it]))

    def imbalance(elpd: float) -> float:
        return float(np.diff(logsumexp(terms(elpd), axis=1))[0])

    # At these ends, one of the two sums is next to nothing and the other is not.
    margin = 2 * np.log(len(without)) + 2
    low, high = min(without.max(), with_it.min()), max(without.max(), with_it.max())
    elpd = float(brentq(imbalance, low - margin, high + margin))
    overlap = logsumexp(terms(elpd), axis=1, keepdims=True)
    error = np.sqrt(np.exp(terms(elpd) - overlap).var(axis=1).sum() * len(without))
    # Where they share less than one draw, the answer may lie anywhere in the gap between them.
    return elpd, float(max(error, -overlap.min()))
