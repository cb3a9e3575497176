"""Leaving each row out by reweighting the draws."""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from credibly.arrays import Bools, Floats, Ints, row_blocks
from credibly.predict import Predictions
from credibly.predict.clusters import Clusters
from credibly.predict.predictions import RowDistribution
from credibly.scoring.monte_carlo import mcse_of_total, summed_by_length
from credibly.scoring.row_scoring import describe, given_all, in_sample, spans_to_score
from credibly.stats import Loo
from credibly.stats.psis import PsisBlock, k_threshold, loo_of, psis_block, unsmoothed_block
from credibly.stats.row_scores import RowScores
from credibly.workers import Workers, in_threads

# Above this Pareto k, the weights have no variance.
_HEAVY_TAIL = 0.5
# Condensed draws serve a row whose weights leave this share of them effective.
_LEAST_EVENNESS = 0.8
# Multiples of the usual nodes, for uneven weights on condensed draws and heavy tails on all.
_MORE_NODES, _MOST_NODES = 4, 8


@dataclass(frozen=True, eq=False)
class LeftOut:
    """A leave-one-out result, with each row's scores when it is left out and when it is not."""

    result: Loo
    scores: RowScores
    given_all: RowScores


@dataclass(frozen=True, eq=False)
class _Part:
    """Some rows' scores. `shares` has each draw's weight, summed over those that are not heavy."""

    table: Floats
    scores: RowScores
    given_all: RowScores
    shares: list[Floats] = field(default_factory=list)

    @classmethod
    def joined(cls, parts: list["_Part"]) -> "_Part":
        return cls(
            np.hstack([part.table for part in parts]),
            RowScores.joined(part.scores for part in parts),
            RowScores.joined(part.given_all for part in parts),
            summed_by_length(each for part in parts for each in part.shares),
        )

    @classmethod
    def unweighted(cls, scores: RowScores) -> "_Part":
        """Return the part for rows whose plain importance weights would not be used."""
        unknown = np.full(len(scores.elpd), np.nan)
        table = PsisBlock(unknown, scores.elpd, unknown, unknown, unknown).table
        return cls(table, RowScores.empty(len(unknown)), scores)

    def put(self, rows: Ints, part: "_Part") -> None:
        self.table[:, rows] = part.table
        self.scores.put(rows, part.scores)
        self.given_all.put(rows, part.given_all)
        self.shares.extend(part.shares)


def by_importance(workers: Workers[Predictions], full: bool, integrate: bool) -> LeftOut:
    """Leave each row out by PSIS. With `integrate`, small groups' effects are integrated out.

    So have rows in larger groups whose plain weights are heavy-tailed.
    """
    predictions = workers.shared
    groups = (predictions.condensed or predictions).own_groups if integrate else None
    task = partial(_of_span, full=full, integrate=groups is not None)
    whole = _Part.joined(workers.map("Leaving rows out", task, spans_to_score(predictions)))
    methods, shares = None, whole.shares
    _, lpd, k, mcse, _ = whole.table
    is_joint = k <= _joint_limit(predictions)
    if groups is not None:
        heavy = np.flatnonzero(~groups.in_small_group & (k > _HEAVY_TAIL) & (mcse > 0))
        batches, methods = groups.clusters(heavy), np.full(len(k), "psis", object)
        parts = workers.map("Integrating out groups", partial(_of_clusters, full=full), batches)
        for clusters, (table, scores, totals) in zip(batches, parts, strict=True):
            rows = clusters.rows
            table[1] = lpd[rows]
            whole.table[:, rows], methods[rows] = table, "integrated"
            whole.scores.put(rows, scores)
            is_joint[rows] = table[2] <= k_threshold(predictions.draws)
            shares += totals
    result = loo_of(whole.table, predictions.draws)
    assert result.psis is not None
    result = replace(
        result,
        psis=replace(result.psis, joint_mcse=mcse_of_total(shares, predictions), is_joint=is_joint),
        outcome=predictions.outcome,
        caveat=predictions.caveat,
        trouble=predictions.trouble,
        row_methods=methods,
    )
    return LeftOut(result, whole.scores, whole.given_all)


def _joint_limit(predictions: Predictions) -> float:
    """Return the Pareto k past which a row's plain weights are left out of the joint error."""
    return min(_HEAVY_TAIL, k_threshold(predictions.draws))


def importance_means(predictions: Predictions) -> Floats:
    """Return each row's mean when it is left out, by importance sampling alone."""
    if predictions.condensed is not None:
        return by_importance(Workers(predictions), full=True, integrate=False).scores.mean

    def of_span(span: slice) -> Floats:
        means = []
        for block, each in predictions.distributions(span):
            log_lik = each.log_density(predictions.outcome.values[block])
            weights = psis_block(log_lik, keep_weights=True, first_row=block.start).weights
            means.append(np.average(each.mean(), 1, weights))
        return np.concatenate(means)

    return np.concatenate(in_threads("Leaving rows out", of_span, predictions.spans))


def _of_span(predictions: Predictions, span: slice, full: bool, integrate: bool) -> _Part:
    groups = (predictions.condensed or predictions).own_groups if integrate else None
    is_small = np.zeros(span.stop, bool) if groups is None else groups.in_small_group
    if predictions.condensed is not None:
        return _of_large_span(predictions, np.arange(span.start, span.stop), is_small[span], full)
    return _Part.joined(
        [
            _Part.unweighted(given_all(predictions, block, each, full))
            if is_small[block].all()
            else _of_block(predictions, block, each, full, ~is_small[block])
            for block, each in predictions.distributions(span)
        ]
    )


def _of_large_span(predictions: Predictions, rows: Ints, is_small: Bools, full: bool) -> _Part:
    """Score rows from the condensed draws, and then from all where those cannot serve."""
    assert predictions.condensed is not None
    whole, places = _Part.unweighted(RowScores.empty(len(rows))), np.flatnonzero(~is_small)
    whole.put(
        np.flatnonzero(is_small), _Part.unweighted(in_sample(predictions, rows[is_small], full))
    )
    for source in (predictions.condensed, predictions):
        for block in row_blocks(len(places), source.draws):
            some = rows[places[block]]
            whole.put(places[block], _of_block(source, some, source.of_rows(some), full, True))
        places = places[_is_uneven(whole.table[:, places], source.draws)]
    return whole


def _is_uneven(table: Floats, draws: int) -> Bools:
    _, _, k, _, ess = table
    return ~((k <= _HEAVY_TAIL) & (ess >= _LEAST_EVENNESS * draws))


def _of_block(
    predictions: Predictions,
    rows: slice | Ints,
    each: RowDistribution,
    full: bool,
    is_used: Bools | bool,
) -> _Part:
    """Score a block by plain weights. Rows that will be integrated instead are not `is_used`."""
    y, first = predictions.outcome.values[rows], rows.start if isinstance(rows, slice) else rows[0]
    psis = _weighted(predictions, each.log_density(y), full, first)
    if full:
        scores, with_it = describe(predictions, y, each, [psis.weights, None])
    else:
        scores, with_it = RowScores.empty(len(y)), RowScores.empty(len(y))
    scores.elpd[:], with_it.elpd[:] = psis.elpd, psis.lpd
    copies = 1.0 * (is_used & (psis.pareto_k <= _joint_limit(predictions)))
    if predictions.is_condensed:
        copies *= ~_is_uneven(psis.table, predictions.draws)
    if predictions.outcome.weights is not None:
        copies *= predictions.outcome.weights[rows]
    ratios = psis.ratios if psis.weights is None else psis.weights
    assert ratios is not None
    if not copies.all():
        copies, ratios = copies[copies > 0], ratios[copies > 0]
    return _Part(psis.table, scores, with_it, [copies / ratios.sum(axis=1) @ ratios])


def _of_clusters(
    predictions: Predictions, clusters: Clusters, full: bool
) -> tuple[Floats, RowScores, list[Floats]]:
    """Score some clusters' rows, and give each draw's total weight in those that need no refit.

    Uneven weights may be owed to the noise of quadrature, so they get more nodes and more draws.
    """
    assert predictions.own_groups is not None
    few, is_noisy = predictions.condensed, not predictions.own_groups.has_closed_form(clusters)
    rounds = [(few, 1), *[(few, _MORE_NODES)] * is_noisy] if few else []
    rounds += [(predictions, 1), *[(predictions, _MOST_NODES)] * is_noisy]
    count = len(clusters.rows)
    whole, is_open = _Part.unweighted(RowScores.empty(count)), np.ones(count, bool)
    weights: dict[int, Floats] = {}
    for source, effort in rounds:
        for places, some in clusters.holding(is_open, source.draws):
            whole.table[:, places], scores, own = _integrated(source, some, full, effort)
            whole.scores.put(places, scores)
            weights.update(zip(places.tolist(), own, strict=True))
        _, _, k, mcse, _ = whole.table
        is_heavy = (k > _HEAVY_TAIL) & (mcse > 0)
        is_open &= _is_uneven(whole.table, source.draws) if source is few else is_heavy
    return whole.table, whole.scores, summed_by_length(weights.values())


def _integrated(
    predictions: Predictions, clusters: Clusters, full: bool, effort: int
) -> tuple[Floats, RowScores, Floats]:
    """Score rows with their groups' effects integrated out, and return the draws' weights too.

    The weights are rows x draws. They sum to a row's copies, or to 0 if it needs a refit.
    """
    assert predictions.own_groups is not None
    each = predictions.own_groups.integrated(clusters, effort)
    y = predictions.outcome.values[clusters.rows]
    psis = _weighted(predictions, each.log_density(y), True, int(clusters.rows[0]))
    (scores,) = (
        describe(predictions, y, each, [psis.weights]) if full else [RowScores.empty(len(y))]
    )
    scores.elpd[:] = psis.elpd
    copies = 1.0 * (psis.pareto_k <= k_threshold(predictions.draws))
    if predictions.outcome.weights is not None:
        copies *= predictions.outcome.weights[clusters.rows]
    assert psis.weights is not None
    return psis.table, scores, copies[:, None] * psis.weights


def _weighted(predictions: Predictions, log_lik: Floats, full: bool, first_row: int) -> PsisBlock:
    if predictions.is_condensed:
        return unsmoothed_block(log_lik)
    chains = None if predictions.independent_draws else predictions.chains
    return psis_block(
        log_lik, chains=chains, keep_weights=full, keep_ratios=not full, first_row=first_row
    )
