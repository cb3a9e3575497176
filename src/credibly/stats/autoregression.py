"""The moments of a stationary autoregression, and the regression of one normal value on others.

Everything here is plain arithmetic along the leading axes. So the last axis may run over draws, and
an array may hold the symbols with which the sampler records a gradient.
"""

from typing import Any

import numpy as np

from credibly.arrays import Floats


def regression(covariance: Floats) -> tuple[Floats, Floats]:
    """Return the last variable's coefficients on the others, and the variance that they leave."""
    table, last = covariance.copy(), len(covariance) - 1
    for j in range(last):
        table[j, j + 1 :] = table[j, j + 1 :] / table[j, j]
        table[j + 1 :, j + 1 :] -= table[j + 1 :, j, None] * table[j, j + 1 :]
    coefficients = table[:last, last]
    for j in range(last - 1, 0, -1):
        coefficients[:j] -= table[:j, j] * coefficients[j]
    return coefficients, table[last, last]


def durbin_levinson(partials: Floats) -> list[tuple[Floats, Any]]:
    """Return the best predictor of each order from 0 to p, given p partial autocorrelations.

    Each has its coefficients from lag 1, and the share of the variance that it leaves. Any partial
    autocorrelations between -1 and 1 give a stationary series (Barndorff-Nielsen and Schou, 1973).
    """
    predictors = [(partials[:0], np.ones_like(partials[0]))]
    for partial in partials:
        before, left = predictors[-1]
        coefficients = np.concatenate([before - partial * before[::-1], [partial]])
        predictors.append((coefficients, left * (1 - partial) * (1 + partial)))
    return predictors


def autocorrelations(partials: Floats, lags: Floats) -> Floats:
    """Return the correlation at each of some ascending lags. Only order 1 allows fractions."""
    order, result = len(partials), np.ones((len(lags), *partials.shape[1:]), partials.dtype)
    if order == 1:
        result[lags > 0] = partials ** lags[lags > 0, None]
        return result
    predictors = durbin_levinson(partials)
    state = np.ones_like(partials)
    for lag in range(1, order):
        state[lag] = (predictors[lag][0] * state[:lag][::-1]).sum(axis=0)
    # The state is the correlations at p successive lags. Squaring the companion matrix, which
    # moves it on by one, crosses a long gap in few steps.
    companion = np.zeros((order, *partials.shape), partials.dtype)
    companion[np.arange(order - 1), np.arange(1, order)] = 1
    companion[-1] = predictors[-1][0][::-1]
    powers, first = [companion], 0
    for place, lag in enumerate(map(int, lags)):
        ahead = max(lag - first - order + 1, 0)
        for bit in range(ahead.bit_length()):
            if bit == len(powers):
                powers.append(np.array([(powers[-1] * row[:, None]).sum(0) for row in powers[-1]]))
            if ahead >> bit & 1:
                state = (powers[bit] * state).sum(axis=1)
        first += ahead
        result[place] = state[lag - first]
    return result


def coefficient_names(order: int) -> list[str]:
    """Return the names that a fit reports: `ar` at order 1, and otherwise `ar[1]`, `ar[2]`, ..."""
    return ["ar"] if order == 1 else [f"ar[{lag}]" for lag in range(1, order + 1)]
