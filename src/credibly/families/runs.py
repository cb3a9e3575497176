"""Loops that kernels share. Each is simple enough to be vectorised.

A run of rows that share a dispersion needs its log-gammas only once.
"""

from credibly.arrays import Floats
from credibly.compilable import compilable
from credibly.families.base import Batch
from credibly.families.links import LOG, log_mean_and_slope


@compilable
def end_of_run(values: Floats, start: int, stop: int) -> int:
    """Return the first row after `start` whose value is another, or else `stop`."""
    later, first = values[start:stop], values[start]
    for i in range(1, len(later)):
        if later[i] != first:
            return start + i
    return stop


@compilable
def fill_run(
    batch: Batch, k: int, start: int, end: int, value: float, term: float, slope: float
) -> int:
    """Start some rows' log-likelihood at `term`, with this `slope` in eta k. Return `end`.

    The parameter's `value` is left in the scratch space.
    """
    values, terms = batch.scratch[start:end], batch.log_lik[start:end]
    slopes = batch.d_eta[k][start:end]
    for i in range(len(values)):
        values[i], terms[i], slopes[i] = value, term, slope
    return end


@compilable
def fill_log_means(batch: Batch) -> None:
    """Put the log of each row's mean in `d_eta[0]`."""
    eta, logs = batch.eta[0], batch.d_eta[0]
    # In one loop, the compiler would work out the other links' logarithm too.
    for i in range(len(batch.y)):
        logs[i] = eta[i]
    for i in range(len(batch.y) if batch.link != LOG else 0):
        logs[i] = log_mean_and_slope(batch.link, eta[i])[0]
