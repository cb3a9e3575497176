"""Leave-one-out by Pareto-smoothed importance sampling (PSIS).

Leaving a row out reweights each draw by 1 / likelihood. The largest of these ratios are replaced
by quantiles of a generalised Pareto distribution fitted to them, whose shape k says whether the
result can be trusted: Vehtari, Simpson, Gelman, Yao and Gabry (2024), as R's loo computes it.
"""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from credibly.arrays import Floats, Ints
from credibly.errors import DataError, counted
from credibly.stats.columns import LogLik
from credibly.stats.convergence import ess_of_shares
from credibly.stats.coordinates import row_order, rows_of
from credibly.stats.inputs import checked, not_finite
from credibly.stats.loo_result import Loo, PsisDiagnostics
from credibly.stats.pareto import fit_pareto, pareto_quantiles

_SHORTEST_TAIL = 5
_FLAT_TAIL = np.finfo(float).eps / 100
# Within this range of log-likelihoods, the reciprocals of the ratios have a finite sum.
_SAFE_RANGE = 600


@dataclass(frozen=True, eq=False)
class PsisBlock:
    """The result of PSIS for a block of rows.

    Each row has its log predictive density without it (`elpd`) and with it (`lpd`), its Pareto k
    (infinite if it cannot be estimated), the Monte Carlo error of `elpd`, and its effective draws.
    `weights`, if kept, are rows x draws: smoothed, and summing to 1 in each row. `ratios`, if kept,
    are proportional to them before smoothing.
    """

    elpd: Floats
    lpd: Floats
    pareto_k: Floats
    mcse: Floats
    ess: Floats
    weights: Floats | None = None
    ratios: Floats | None = None

    @property
    def table(self) -> Floats:
        """All but the weights, as `loo_of` takes them."""
        return np.array([self.elpd, self.lpd, self.pareto_k, self.mcse, self.ess])


def psis_loo(log_lik: ArrayLike, r_eff: ArrayLike | None = None) -> Loo:
    """Estimate leave-one-out from log-likelihoods, by Pareto-smoothed importance sampling.

    `log_lik` is draws x observations, or chains x draws x observations. `r_eff` is the effective
    share of the draws: one number, or one for each observation. By default it is estimated from the
    chains, or is 1 if there is no axis of chains. Where the draws are too few (20 or fewer) or too
    tied to fit a tail, k is infinite and nothing is smoothed. A Dask array is reduced where Dask
    computes, and is never loaded whole.
    """
    values = LogLik(log_lik)
    given = _efficiencies(1.0 if r_eff is None else r_eff, values.rows)
    if (order := row_order(rows_of(r_eff), values.observations, "r_eff", "log_lik")) is not None:
        given = given[order]
    smooth = partial(_table, given, values.chains if r_eff is None else None)
    result = loo_of(values.per_row("Leaving rows out", smooth), values.draws)
    return replace(result, labels=values.labels)


def _table(r_eff: Floats, chains: int | None, block: slice, log_lik: Floats) -> Floats:
    return psis_block(log_lik, r_eff[block] if r_eff.ndim else r_eff, chains=chains).table


def psis_block(
    log_lik: Floats,
    r_eff: Floats | float = 1.0,
    *,
    chains: int | None = None,
    keep_weights: bool = False,
    keep_ratios: bool = False,
    first_row: int = 0,
) -> PsisBlock:
    """Run PSIS on rows x draws. With `chains`, which follow one another, `r_eff` is estimated.

    `first_row` is the block's place in the whole, for error messages.
    """
    rows, draws = log_lik.shape
    lowest, highest = log_lik.min(axis=1), log_lik.max(axis=1)
    if not (np.isfinite(lowest) & np.isfinite(highest)).all():
        row, draw = np.argwhere(~np.isfinite(log_lik))[0]
        places = [f"draw {draw}", f"observation {first_row + row}"]
        raise not_finite("The log-likelihood", log_lik[row, draw], places)
    weights = np.subtract(lowest[:, None], log_lik, dtype=float, order="C")
    np.exp(weights, out=weights)
    plain = weights.copy() if keep_ratios else None

    # A reciprocal costs less than a second exponential, wherever the ratios did not underflow.
    wide = np.flatnonzero(highest - lowest > _SAFE_RANGE)
    with np.errstate(all="ignore"):
        likelihood = np.exp(lowest - highest)[:, None] / weights
    likelihood[wide] = np.exp(log_lik[wide] - highest[wide, None])
    lpd = highest + np.log(likelihood.mean(axis=1))
    efficiency = np.broadcast_to(r_eff, rows)
    if chains is not None:
        efficiency = np.nan_to_num(
            ess_of_shares(likelihood.reshape(rows, chains, -1)) / draws, nan=1
        )

    lengths = _tail_length(draws, efficiency)
    # The head is every row's tail and the draw that bounds it: the largest ratios.
    size = min(int(lengths.max(initial=0)) + 1, draws)
    head = _head(log_lik, weights, size, keep_weights)
    ratios = np.array(weights[head], order="C")
    with np.errstate(divide="ignore"):
        log_ratios = np.log(ratios)
    log_ratios[wide] = lowest[wide, None] - np.sort(log_lik[wide], axis=1)[:, :size]
    k, log_gain = _smooth(ratios, log_ratios, lengths)
    weights[head] = ratios

    # Weight times likelihood is the same for every draw that smoothing left alone.
    top = log_gain.max(axis=1)
    terms, plain_term = np.exp(log_gain - top[:, None]), np.exp(-top)
    term_sum = terms.sum(axis=1) + (draws - size) * plain_term
    weight_sum = weights.sum(axis=1)
    elpd = lowest + top + np.log(term_sum / weight_sum)
    ess = efficiency * weight_sum**2 / np.vecdot(weights, weights)

    # The estimate's relative variance is the sum of (share of the terms - share of the weights)^2.
    rescale = (weight_sum / term_sum)[:, None]
    gaps = np.subtract(weights, plain_term[:, None] * rescale, out=likelihood)
    gaps[head] = ratios - terms * rescale
    variance = np.vecdot(gaps, gaps) / (weight_sum**2 * efficiency)
    kept = np.divide(weights, weight_sum[:, None], out=weights) if keep_weights else None
    return PsisBlock(elpd, lpd, k, np.sqrt(np.log1p(variance)), ess, kept, plain)


@np.errstate(all="ignore")
def unsmoothed_block(log_lik: Floats) -> PsisBlock:
    """Run plain importance sampling on independent draws, for ratios too even to need smoothing.

    k says whether they are. It is NaN for a row that is not finite.
    """
    rows, draws = log_lik.shape
    centre = log_lik.mean(axis=1)
    ratios = np.exp(centre[:, None] - log_lik)
    total, length = ratios.sum(axis=1), int(_tail_length(draws, 1.0))
    head = np.sort(ratios, axis=1)[:, : -length - 2 : -1]
    k, _ = fit_pareto(head[:, :-1] - head[:, -1:], np.full(rows, length))
    lpd = centre + np.log(np.reciprocal(ratios).mean(axis=1))
    weights = np.divide(ratios, total[:, None], out=ratios)
    squares = np.vecdot(weights, weights)
    mcse = np.sqrt(np.log1p(np.maximum(squares - 1 / draws, 0)))
    return PsisBlock(centre - np.log(total / draws), lpd, k, mcse, 1 / squares, weights)


def _tail_length(draws: int, efficiency: Floats | float) -> Any:
    return np.ceil(np.minimum(0.2 * draws, 3 * np.sqrt(draws / efficiency))).astype(int)


def k_threshold(draws: int) -> float:
    """Return the Pareto k above which PSIS is unreliable with so many draws."""
    return min(1 - 1 / math.log10(draws), 0.7) if draws > 1 else -math.inf


def loo_of(table: Floats, draws: int) -> Loo:
    """Return the result for the rows of a `PsisBlock.table`."""
    elpd, lpd, k, mcse, ess = table
    return Loo(elpd, lpd - elpd, PsisDiagnostics(k, mcse, ess, k_threshold(draws)))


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
    return values if values.size == rows > 1 else values.reshape(())


def _head(log_lik: Floats, ratios: Floats, size: int, keep_order: bool) -> tuple[Any, Any]:
    """Return an index to each row's `size` largest ratios, descending. It may reorder them."""
    if not keep_order:
        ratios.partition(-size, axis=1)
        ratios[:, -size:].sort(axis=1)
        return slice(None), slice(None, -size - 1, -1)
    rows = np.arange(len(ratios))[:, None]
    places = np.argpartition(log_lik, size - 1, axis=1)[:, :size]
    return rows, places[rows, np.argsort(log_lik[rows, places], axis=1)]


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
