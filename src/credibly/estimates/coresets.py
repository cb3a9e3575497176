"""Averages over many rows from a few of them, whose weights are calibrated to the whole.

Every row meets only some trial draws. A sample of the rows is reweighted to give the same totals in
two thirds of those (the regression estimator of Deville and Särndal, 1992), and is tested on the
rest. Only a sample that passes meets all the draws.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TypeAlias, TypeVar

import numpy as np

from credibly.arrays import Floats, Ints
from credibly.estimates.averages import Averages
from credibly.estimates.population import Population, Setting
from credibly.estimates.sums import runs
from credibly.model import Posterior
from credibly.threads import one_blas_thread

_Key = TypeVar("_Key")
# Some averages over a population, each as strata x layers x draws.
Sums: TypeAlias = Callable[[Averages, Population], Mapping[_Key, Floats]]
# From the averages, the estimates that are reported.
Reported: TypeAlias = Callable[[Mapping[_Key, Floats]], list[Floats]]

_EVEN_DRAWS, _EXTREME_DRAWS, _PROBING_DRAWS = 96, 24, 8
# The sizes of sample to try, each with the fewest rows for which it is worth trying.
_FEWEST_ROWS = {32: 256, 128: 1000, 512: 4000, 2048: 32_000}
# Below these rows x draws x layers x formulas, plain or costly, the direct sum is quick.
_FEWEST_CELLS, _FEWEST_COSTLY_CELLS = 2**24, 2**20
_MOST_TRIAL_CELLS = 2**24
# The root mean square error of a draw, as a share of the least Monte Carlo error of the mean.
_TOLERANCE = 0.5
_RIDGE = 0.01


@one_blas_thread()
def from_a_coreset(
    sums: Sums[_Key],
    reported: Reported[_Key],
    averages: Averages,
    population: Population,
    setting: Setting,
) -> Mapping[_Key, Floats]:
    """Return `sums` of a population, in which a few rows may stand for each large stratum.

    `setting` is one of those at which the rows are averaged.
    """
    expectation, draws = averages.expectation, averages.expectation.posterior.size
    is_costly = expectation.is_costly_over(averages.new_groups)
    work = expectation.layers * max(1, sum(bool(each.blocks) for each in expectation.predictors))
    fewest = (_FEWEST_COSTLY_CELLS if is_costly else _FEWEST_CELLS) / draws / work
    is_large = np.bincount(population.strata) >= max(fewest, min(_FEWEST_ROWS.values()))
    if expectation.is_linear or draws < 8 * _EVEN_DRAWS or not is_large.any():
        return sums(averages, population)
    trial = averages.of_draws(_trial_draws(expectation.posterior))
    exact, kept, shares = sums(trial, population), [], []
    for stratum, span in runs(population.strata):
        rows = np.arange(span.start, span.stop)
        places: Ints = np.arange(len(rows))
        own = population.shares[span]
        if is_large[stratum] and exact:
            wanted = {key: each[stratum, None] for key, each in exact.items()}
            whole = replace(population.take(rows), strata=0 * rows, labels=[{}], places=places)
            if few := _coreset(sums, reported, trial, whole, setting, wanted, draws):
                places, own = few.places, few.shares
        kept.append(rows[places])
        shares.append(own)
    found = sums(averages, population.take(np.concatenate(kept), np.concatenate(shares)))
    # What is undefined in a row that was left out is undefined for the population.
    return {key: each for key, each in found.items() if key in exact}


def _trial_draws(posterior: Posterior) -> Ints:
    """Return evenly spaced draws, and then those in which some parameter lies furthest out."""
    values = np.vstack([block.values for block in posterior.blocks.values()])
    sds = values.std(axis=1, keepdims=True)
    distances = (np.abs(values - values.mean(axis=1)[:, None]) / np.where(sds, sds, 1)).max(axis=0)
    even = np.arange(_EVEN_DRAWS) * posterior.size // _EVEN_DRAWS
    distances[even] = -1
    return np.r_[even, np.argsort(-distances, kind="stable")[:_EXTREME_DRAWS]]


def _coreset(
    sums: Sums[_Key],
    reported: Reported[_Key],
    trial: Averages,
    whole: Population,
    setting: Setting,
    wanted: Mapping[_Key, Floats],
    draws: int,
) -> Population | None:
    """Return the smallest sample of a stratum that gives the `wanted` sums, if any does."""
    totals, estimates = _contrasts(wanted)[0], np.concatenate(reported(wanted))
    if not (np.isfinite(totals).all() and np.isfinite(estimates).all()):
        return None
    tolerance, is_test = _TOLERANCE / math.sqrt(draws), np.arange(totals.shape[-1]) % 3 == 2
    units, allowed = tolerance * _spread(totals), tolerance * _spread(estimates)
    # Rows that the posterior knows least about depart most from what the others predict.
    probing = trial.of_draws(np.arange(_PROBING_DRAWS) * _EVEN_DRAWS // _PROBING_DRAWS)
    variances = probing.of_each_row(whole, setting, lambda values: values.var(axis=2).sum(axis=0))
    for size, fewest in _FEWEST_ROWS.items():
        if len(whole) < fewest or size * totals.size > _MOST_TRIAL_CELLS:
            break
        few = whole.sampled(size, variances, favours_large=True)
        apart = replace(few, shares=np.ones(len(few)), strata=np.arange(len(few)))
        each = sums(trial, replace(apart, labels=[{}] * len(few)))
        each = {key: each[key] for key in wanted}
        x = (_contrasts(each) / units)[..., ~is_test].reshape(len(few), -1)
        shares = _calibrated(few.shares, x, (totals / units)[..., ~is_test].ravel())
        found = {key: np.tensordot(shares, values, 1)[None] for key, values in each.items()}
        if not all(_keeps_its_range(found[key], wanted[key]) for key in wanted):
            continue
        errors = (np.concatenate(reported(found)) - estimates) / allowed
        if (np.mean(errors[..., is_test] ** 2, axis=-1) <= 1).all():
            return replace(few, shares=shares)
    return None


def _keeps_its_range(found: Floats, wanted: Floats) -> bool:
    """Return whether a sample's averages keep well clear of 0 and 1, where the true ones do.

    Some calibrated weights are negative, so a sample could give a probability below 0 or above 1.
    """
    rooms = np.array([wanted.min(axis=-1), 1 - wanted.max(axis=-1)])
    return bool(((rooms < 0) | (np.abs(found - wanted).max(axis=-1) <= rooms / 10)).all())


def _contrasts(averages: Mapping[_Key, Floats]) -> Floats:
    """Return strata x contrasts x layers x draws: the first average, and the others less it."""
    stacked = np.stack(list(averages.values()), axis=1)
    stacked[:, 1:] -= stacked[:, :1]
    return stacked


def _spread(values: Floats) -> Floats:
    """Return the sd of the even draws, from their quartiles, but no less than rounding error."""
    low, high = np.quantile(values[..., :_EVEN_DRAWS], [0.25, 0.75], axis=-1, keepdims=True)
    return np.maximum((high - low) / 1.35, 1e-9 * np.abs(high).max() + 1e-300)


def _calibrated(shares: Floats, x: Floats, totals: Floats) -> Floats:
    """Return weights near `shares` whose sums of the rows of x are well within 1 of `totals`."""
    x, gaps = shares[:, None] * x, totals - shares @ x
    is_tall = len(x) > x.shape[1]
    products = x.T @ x if is_tall else x @ x.T
    products.flat[:: len(products) + 1] += _RIDGE + 1e-15 * products.trace()
    changes = (
        x @ np.linalg.solve(products, gaps) if is_tall else np.linalg.solve(products, x @ gaps)
    )
    return shares * (1 + changes)
