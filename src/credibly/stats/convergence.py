"""R-hat, effective sample sizes (ESS) and Monte Carlo error, on split chains.

The definitions are those of Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021), as R's
posterior package computes them, except that draws count as constant only if they are all equal.
Public functions take chains x draws, or a vector for one chain. A result is NaN where it is
undefined: for constant draws, and for chains shorter than 4 (R-hat) or 6 (ESS).
"""

from functools import lru_cache
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike

from credibly.arrays import Bools, Floats, Ints, row_blocks
from credibly.stats.dimensions import of_one_parameter
from credibly.stats.inputs import checked

_FEWEST_FOR_RHAT = 4
_FEWEST_FOR_ESS = 6
_NEAR_LAGS = 16


def rhat(draws: ArrayLike) -> float:
    """Return the rank-normalised split R-hat, from chains x draws.

    It is the larger of those for the draws and for their distances from the median. It is near 1
    when the chains agree; above 1.01, they have not mixed.
    """
    return float(diagnose(_one_parameter(draws))[0][0])


def ess_bulk(draws: ArrayLike) -> float:
    """Return the effective sample size of the normal scores of the ranks, from chains x draws."""
    return float(diagnose(_one_parameter(draws))[1][0])


def ess_tail(draws: ArrayLike) -> float:
    """Return the smaller effective sample size of the 5% and 95% quantiles, from chains x draws."""
    return float(diagnose(_one_parameter(draws))[2][0])


def ess_mean(draws: ArrayLike) -> float:
    """Return the effective sample size of the mean, from chains x draws."""
    return float(ess_of_shares(_unit_range(_one_parameter(draws)))[0])


def mcse_mean(draws: ArrayLike) -> float:
    """Return the Monte Carlo error of the mean, sd / sqrt(`ess_mean`), from chains x draws."""
    values = _one_parameter(draws)
    ess = ess_of_shares(_unit_range(values))[0]
    if np.isnan(ess):
        return float("nan")
    return float(np.ptp(values) * _unit_range(values).std(ddof=1) / np.sqrt(ess))


def diagnose(draws: Floats) -> tuple[Floats, Floats, Floats]:
    """Return each parameter's R-hat, bulk ESS and tail ESS, from parameters x chains x draws.

    All three are NaN for a parameter with a draw that is not finite.
    """
    parameters, chains, length = draws.shape
    result = np.full((3, parameters), np.nan)
    if length >= _FEWEST_FOR_RHAT:
        usable = np.flatnonzero(np.isfinite(draws).all(axis=(1, 2)))
        for block in row_blocks(len(usable), 4 * chains * length):
            result[:, usable[block]] = _diagnose_block(draws[usable[block]])
    return result[0], result[1], result[2]


def rhats(draws: Floats) -> Floats:
    """Return each parameter's R-hat alone, from parameters x chains x draws, to judge a run by.

    Chains that are stuck at two values, where `rhat` is undefined, get an infinite one.
    """
    parameters, chains, length = draws.shape
    result = np.full(parameters, np.nan)
    if length >= _FEWEST_FOR_RHAT:
        usable = np.flatnonzero(np.isfinite(draws).all(axis=(1, 2)))
        for block in row_blocks(len(usable), 4 * chains * length):
            bulk, folded, _ = _rank_scores(draws[usable[block]])
            result[usable[block]] = np.fmax(_rhat(bulk), _rhat(folded))
    return result


def ess_of_shares(draws: Floats) -> Floats:
    """Return the ESS of each mean, from series x chains x draws of values up to about 1."""
    return _ess(_split(draws)) if draws.shape[2] >= _FEWEST_FOR_ESS else np.full(len(draws), np.nan)


def _one_parameter(draws: ArrayLike) -> Floats:
    values = of_one_parameter(draws, "draws")
    return np.atleast_2d(checked(values, "draws", ("chain", "draw"), ("draw",)))[None]


def _unit_range(draws: Floats) -> Floats:
    """Scale each series to a range of 1 around 0, so that its squares keep their digits."""
    spread = np.ptp(draws, axis=(1, 2), keepdims=True)
    return (draws - draws[:, :1, :1]) / np.where(spread > 0, spread, 1.0)


def _split(draws: Floats) -> Floats:
    """Return each chain as two. One of odd length loses its middle draw."""
    series, chains, length = draws.shape
    if length % 2:
        draws = np.delete(draws, length // 2, axis=2)
    return draws.reshape(series, 2 * chains, length // 2)


def _rank_scores(draws: Floats) -> tuple[Floats, Floats, Floats]:
    """Split chains of the scores of the draws and of their distances from the median.

    The third array is each series' draws, sorted.
    """
    halves = _split(draws)
    series = len(draws)
    pooled = halves.reshape(series, -1)
    starts = np.arange(series)[:, None] * pooled.shape[1]
    order = np.argsort(pooled, axis=1) + starts
    ordered = pooled.take(order)
    # The median and the quantiles count the middle draws that splitting drops.
    whole = ordered if halves.size == draws.size else np.sort(draws.reshape(series, -1), axis=1)
    last = whole.shape[1] - 1

    distance = np.abs(ordered - (whole[:, [last // 2]] + whole[:, [(last + 1) // 2]]) / 2)
    # The distances fall and then rise, and a stable sort merges two such runs in linear time.
    outward = np.argsort(distance, axis=1, kind="stable") + starts
    bulk = _normal_scores(ordered, order).reshape(halves.shape)
    folded = _normal_scores(distance.take(outward), order.take(outward)).reshape(halves.shape)
    return bulk, folded, whole


def _diagnose_block(draws: Floats) -> tuple[Floats, Floats, Floats]:
    bulk, folded, whole = _rank_scores(draws)
    halves, series, last = _split(draws), len(draws), whole.shape[1] - 1
    worse_rhat = np.maximum(_rhat(bulk), _rhat(folded))
    if draws.shape[2] < _FEWEST_FOR_ESS:
        return worse_rhat, np.full(series, np.nan), np.full(series, np.nan)

    # No draw lies between a quantile and the order statistic below it.
    lower, upper = (
        _ess((halves <= whole[:, last * percent // 100, None, None]).astype(float))
        for percent in (5, 95)
    )
    return worse_rhat, _ess(bulk), np.minimum(lower, upper)


def _normal_scores(ordered: Floats, order: Ints) -> Floats:
    """Return sorted rows' normal scores at their flat positions `order`. Ties share a rank."""
    count = ordered.shape[1]
    table = _score_table(count)
    is_first = np.ones(ordered.shape, dtype=bool)
    np.not_equal(ordered[:, 1:], ordered[:, :-1], out=is_first[:, 1:])
    sorted_scores = np.tile(table[::2], (len(ordered), 1))
    tied = np.flatnonzero(~is_first.all(axis=1))
    first = np.flatnonzero(is_first[tied])
    run = np.diff(first, append=len(tied) * count)
    sorted_scores[tied] = np.repeat(table[2 * (first % count) + run - 1], run).reshape(-1, count)
    scores = np.empty(ordered.size)
    scores[order.ravel()] = sorted_scores.ravel()
    return scores


@lru_cache(maxsize=4)
def _score_table(count: int) -> Floats:
    """Return Blom's normal scores for the ranks 1, 1.5, 2, ..., `count`."""
    # Every summary comes here, and this takes less time than importing scipy.special.
    shares = (np.arange(2, count + 1) / 2 - 3 / 8) / (count + 1 / 4)
    lower = np.array(list(map(NormalDist().inv_cdf, shares.tolist())))
    return np.concatenate([lower, [0.0], -lower[::-1]])


def _centred(chains: Floats) -> tuple[Floats, Floats]:
    """Return the deviations from each chain's mean, and the variance of those means.

    Measuring from the first draw makes either exactly 0 where it should be.
    """
    deviations = chains - chains[:, :, :1]
    offsets = deviations.mean(axis=2)
    deviations -= offsets[:, :, None]
    return deviations, (chains[:, :, 0] - chains[:, :1, 0] + offsets).var(axis=1, ddof=1)


def _rhat(chains: Floats) -> Floats:
    _, count, length = chains.shape
    deviations, between = _centred(chains)
    within = np.einsum("sct,sct->s", deviations, deviations) / (count * (length - 1))
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.sqrt(between / within + (length - 1) / length)


def _ess(chains: Floats) -> Floats:
    """Return the effective sample sizes, by Geyer's initial monotone sequence."""
    _, count, length = chains.shape
    deviations, between = _centred(chains)
    lags = 2 * max(1, (length - 2) // 2)
    # Where chains mix well the sequence ends early, and a few lags cost less than a transform.
    near = [
        np.vecdot(deviations[:, :, lag:], deviations[:, :, : length - lag]).sum(axis=1)
        for lag in range(min(lags, _NEAR_LAGS))
    ]
    ess, has_ended = _geyer(np.transpose(near) / (count * length), between, count, length)
    if lags > _NEAR_LAGS and len(slow := np.flatnonzero(~has_ended)):
        covariance = _autocovariance(deviations[slow])[:, :lags]
        ess[slow] = _geyer(covariance, between[slow], count, length)[0]
    return ess


def _geyer(covariance: Floats, between: Floats, count: int, length: int) -> tuple[Floats, Bools]:
    """Return the ESS from series x lags, and whether the sequence ended before the lags did."""
    within = covariance[:, :1] * length / (length - 1)
    variance = covariance[:, :1] + between[:, None]
    varies = variance > 0
    rho = 1 - (within - covariance) / np.where(varies, variance, 1.0)
    rho[:, 0] = 1

    sums = rho[:, ::2] + rho[:, 1::2]
    is_end = sums <= 0
    has_ended = is_end.any(axis=1) | ~varies[:, 0]
    is_end[:, -1] = True
    end = is_end.argmax(axis=1)
    monotone = np.minimum.accumulate(sums[:, : end.max() + 1], axis=1)
    total = monotone.sum(axis=1, where=np.arange(monotone.shape[1]) < end[:, None])
    # Half of the next even lag steadies the estimate for antithetic chains.
    rows = np.arange(len(rho))
    even = rho[rows, 2 * end]
    time = 2 * total - 1 + np.where((even > 0) | (sums[rows, end] >= 0), even, 0.0)
    # With no pair of lags to go on, posterior counts half of the draws.
    time[end == 0] = 2
    draws = count * length
    return np.where(varies[:, 0], draws / np.maximum(time, 1 / np.log10(draws)), np.nan), has_ended


def _autocovariance(deviations: Floats) -> Floats:
    """Return the autocovariances as series x lags, averaged over chains, with the divisor n."""
    _, count, length = deviations.shape
    # Padding keeps lags from wrapping round, and sizes with small factors transform fastest.
    size = min(odd << (-(-2 * length // odd) - 1).bit_length() for odd in (1, 3, 5))
    parts = np.ascontiguousarray(np.fft.rfft(deviations, size)).view(float)
    squares = np.einsum("scf,scf->sf", parts, parts)
    return np.fft.irfft(squares[:, ::2] + squares[:, 1::2], size)[:, :length] / (count * length)
