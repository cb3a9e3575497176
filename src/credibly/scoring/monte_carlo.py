"""The Monte Carlo error of a total elpd, whose rows all rest on the same draws."""

from collections.abc import Iterable

import numpy as np

from credibly.arrays import Floats
from credibly.predict import Predictions
from credibly.stats.convergence import ess_of_shares


def summed_by_length(shares: Iterable[Floats]) -> list[Floats]:
    """Return one sum of the arrays for each number of draws."""
    totals: dict[int, Floats] = {}
    for each in shares:
        totals[len(each)] = totals.get(len(each), 0) + each
    return list(totals.values())


def mcse_of_total(shares: Iterable[Floats], predictions: Predictions) -> float:
    """Return the error of a sum over rows of the log of a mean over draws, by the delta method.

    Each of `shares` has every draw's share of a row's mean, summed over some rows. A shorter one is
    of the condensed draws, whose error is added to that of them all.
    """
    error = 0.0
    for total in summed_by_length(shares):
        if total.var() > 0:
            length = len(total)
            chains = predictions.chains if length == predictions.draws else 1
            ess = ess_of_shares((total / total.max()).reshape(1, chains, -1))[0]
            error += float(length * total.std() / np.sqrt(np.nan_to_num(ess, nan=length)))
    return error


def mcse_of_held_out(predictions: Predictions, elpd: Floats, copies: Floats) -> float:
    """Return the error of the total of `elpd`, the log predictive densities of held-out rows."""
    if predictions.exact is not None:
        return 0.0
    copies, elpd = copies * np.isfinite(elpd), np.where(np.isfinite(elpd), elpd, 0)
    blocks = predictions.log_lik.source()
    shares = (copies[at] @ np.exp(draws - elpd[at, None]) / draws.shape[1] for at, draws in blocks)
    return mcse_of_total(shares, predictions)
