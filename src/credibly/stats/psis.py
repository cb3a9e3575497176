"""Leave-one-out by Pareto-smoothed importance sampling (PSIS).

Leaving a row out reweights each draw by 1 / likelihood. The largest of these ratios are replaced
by quantiles of a generalised Pareto distribution fitted to them, whose shape k says whether the
result can be trusted: Vehtari, Simpson, Gelman, Yao and Gabry (2024), as R's loo computes it.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import starmap

import numpy as np
from numpy.typing import ArrayLike

from credibly.arrays import Floats, Ints, row_blocks
from credibly.errors import DataError, counted
from credibly.stats.columns import column_blocks
from credibly.stats.convergence import ess_of_means
from credibly.stats.inputs import checked, checked_log_lik, not_finite
from credibly.stats.loo_result import Loo, PsisDiagnostics
from credibly.stats.pareto import fit_pareto, pareto_quantiles

_SHORTEST_TAIL = 5
_FLAT_TAIL = np.finfo(float).eps / 100
# Within this range of log-likelihoods, the reciprocals of the ratios have a finite sum.
_SAFE_RANGE = 600


@dataclass(frozen=True, eq=False)
class PsisBlock:
    """Per row: the log predictive density without it (`elpd`) and with it (`lpd`), the Pareto k
    (infinite if it cannot be estimated), the Monte Carlo error of `elpd`, and the effective draws.

    `weights`, if kept, are rows x draws: smoothed, and summing to 1 in each row.
    """

    elpd: Floats
    lpd: Floats
    pareto_k: Floats
    mcse: Floats
    ess: Floats
    weights: Floats | None = None


def psis_loo(log_lik: ArrayLike, r_eff: ArrayLike | None = None) -> Loo:
    """Leave-one-out from log-likelihoods: draws x observations, or chains x draws x observations.

    `r_eff` is the effective share of the draws: one number, or one for each observation. By
    default it is estimated from the chains, or is 1 if there is no axis of chains. Where the draws
    are too few (20 or fewer) or too tied to fit a tail, k is infinite and nothing is smoothed.
    """
    values = checked_log_lik(log_lik)
    rows = values.shape[-1]
    given = _efficiencies(1.0 if r_eff is None else r_eff, rows)
    draws = values.size // rows

    def smooth(block: slice, part: Floats) -> PsisBlock:
        if r_eff is None and values.ndim == 3:
            return psis_block(part, relative_efficiency(part, len(values)))
        return psis_block(part, given[block])

    return collect(starmap(smooth, column_blocks(values.reshape(draws, rows))), draws)


def relative_efficiency(log_lik: Floats, chains: int) -> Floats:
    """Each row's ESS of the mean likelihood over the number of draws, or 1 if it is undefined.

    `log_lik` is rows x draws, with one chain after another.
    """
    rows, draws = log_lik.shape
    # A value that is not finite is left for `psis_block` to report.
    with np.errstate(invalid="ignore"):
        likelihood = np.exp(log_lik - log_lik.max(axis=1, keepdims=True))
        ess = ess_of_means(likelihood.reshape(rows, chains, draws // chains))
    return np.where(np.isnan(ess), 1.0, ess / draws)


def psis_block(
    log_lik: Floats, r_eff: Floats | float = 1.0, *, keep_weights: bool = False, first_row: int = 0
) -> PsisBlock:
    """PSIS on rows x draws. `first_row` is the block's place in the whole, for error messages."""
    rows, draws = log_lik.shape
    efficiency = np.broadcast_to(r_eff, rows)
    lengths = np.ceil(np.minimum(0.2 * draws, 3 * np.sqrt(draws / efficiency))).astype(int)
    # The head is every row's tail and the draw that bounds it: the lowest log-likelihoods.
    head = min(int(lengths.max(initial=0)) + 1, draws)
    arranged, order = _head_first(log_lik, head, keep_weights)
    lowest, highest = arranged[:, 0].copy(), arranged.max(axis=1)
    if not (np.isfinite(lowest) & np.isfinite(highest)).all():
        row, draw = np.argwhere(~np.isfinite(log_lik))[0]
        places = [f"draw {draw}", f"observation {first_row + row}"]
        raise not_finite("The log-likelihood", log_lik[row, draw], places)

    log_ratios = lowest[:, None] - arranged[:, :head]
    weights = np.exp(np.subtract(lowest[:, None], arranged, out=arranged), out=arranged)
    lpd = _log_mean_likelihood(log_lik, weights, lowest, highest)
    k, log_gain = _smooth(weights[:, :head], log_ratios, lengths)

    # Weight times likelihood is the same for every draw that smoothing left alone.
    top = log_gain.max(axis=1)
    terms, plain_term = np.exp(log_gain - top[:, None]), np.exp(-top)
    term_sum = terms.sum(axis=1) + (draws - head) * plain_term
    weight_sum = weights.sum(axis=1)
    elpd = lowest + top + np.log(term_sum / weight_sum)
    ess = efficiency * weight_sum**2 / np.einsum("ij,ij->i", weights, weights)

    kept = None
    if order is not None:
        kept = np.empty((rows, draws))
        kept.ravel()[order.ravel()] = weights.ravel()
        kept /= weight_sum[:, None]

    # The estimate's relative variance is the sum of (share of the terms - share of the weights)^2.
    rescale = weight_sum / term_sum
    weights[:, :head] -= terms * rescale[:, None]
    weights[:, head:] -= (plain_term * rescale)[:, None]
    variance = np.einsum("ij,ij->i", weights, weights) / (weight_sum**2 * efficiency)
    return PsisBlock(elpd, lpd, k, np.sqrt(np.log1p(variance)), ess, kept)


def collect(blocks: Iterable[PsisBlock], draws: int) -> Loo:
    """The result for consecutive blocks of rows. Their weights are not held on to."""
    parts = [np.array([b.elpd, b.lpd, b.pareto_k, b.mcse, b.ess]) for b in blocks]
    elpd, lpd, k, mcse, ess = np.concatenate(parts, axis=1)
    threshold = min(1 - 1 / math.log10(draws), 0.7) if draws > 1 else -math.inf
    return Loo(elpd, lpd - elpd, PsisDiagnostics(k, mcse, ess, threshold))


def _efficiencies(r_eff: ArrayLike, rows: int) -> Floats:
    values = checked(r_eff, "r_eff", (), ("observation",))
    if values.size not in (1, rows):
        raise DataError(
            f"r_eff has {counted(values.size, 'value')}, but log_lik has "
            f"{counted(rows, 'observation')}. Give one for each, or one for all."
        )
    if values.min() <= 0:
        raise DataError(
            f"r_eff must be above 0, not {values.min():g}. It is the effective sample size over "
            "the number of draws: use 1 for independent draws."
        )
    return np.broadcast_to(values, rows)


def _head_first(log_lik: Floats, head: int, keep_order: bool) -> tuple[Floats, Ints | None]:
    """A copy with each row's `head` lowest values first and sorted; if asked, its flat origins."""
    if not keep_order:
        arranged = np.array(log_lik, dtype=float, order="C")
        arranged.partition(head - 1, axis=1)
        arranged[:, :head].sort(axis=1)
        return arranged, None
    values = np.ascontiguousarray(log_lik, dtype=float)
    order = np.argpartition(values, head - 1, axis=1)
    order += np.arange(len(values))[:, None] * values.shape[1]
    within = np.argsort(values.take(order[:, :head]), axis=1)
    order[:, :head] = np.take_along_axis(order, within, axis=1)
    return values.take(order), order


def _log_mean_likelihood(
    log_lik: Floats, ratios: Floats, lowest: Floats, highest: Floats
) -> Floats:
    """A reciprocal costs less than a second exponential, wherever the ratios did not underflow."""
    rows, draws = ratios.shape
    sums = np.empty(rows)
    with np.errstate(divide="ignore", over="ignore"):
        # A second array of the block's size would cost more in page faults than in arithmetic.
        for part in row_blocks(rows, 8 * draws):
            sums[part] = (1 / ratios[part]).sum(axis=1)
    lpd = lowest + np.log(sums / draws)
    wide = highest - lowest > _SAFE_RANGE
    if wide.any():
        lpd[wide] = highest[wide] + np.log(np.exp(log_lik[wide] - highest[wide, None]).mean(axis=1))
    return lpd


def _smooth(ratios: Floats, log_ratios: Floats, lengths: Ints) -> tuple[Floats, Floats]:
    """Smooth in place the first `lengths` of each row's ratios, which descend from 1.

    Returns k, and the log of the factor by which each ratio changed.
    """
    if lengths.max(initial=0) < _SHORTEST_TAIL:
        return np.full(len(ratios), np.inf), np.zeros_like(ratios)
    rows, rank = np.arange(len(ratios)), np.arange(ratios.shape[1]) + 0.5
    cutoff = ratios[rows, lengths, None]
    k, scale = fit_pareto(np.maximum(ratios - cutoff, 0.0), np.maximum(lengths, _SHORTEST_TAIL))
    is_flat = -log_ratios[rows, lengths - 1] < _FLAT_TAIL
    is_fitted = np.isfinite(k) & ~is_flat & (lengths >= _SHORTEST_TAIL)
    changes = is_fitted[:, None] & (rank < lengths[:, None])
    with np.errstate(divide="ignore", invalid="ignore"):
        # No smoothed ratio may pass the largest raw one.
        smoothed = np.minimum(cutoff + pareto_quantiles(rank / lengths[:, None], k, scale), 1.0)
        log_gain = np.where(changes, np.log(smoothed) - log_ratios, 0.0)
    np.copyto(ratios, smoothed, where=changes)
    return np.where(is_fitted, k, np.inf), log_gain
