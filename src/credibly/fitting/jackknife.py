"""The jackknife that leaves out one cluster at a time, by one step of Newton's method.

Estimates follow each cluster by its leverage, which shrinks its score, so the plain sandwich is too
small where clusters are few or unequal. The jackknife undoes that (MacKinnon, Nielsen and Webb,
2022). Where a stratum's clusters are alike, the two agree. For a linear model the step is exact.
"""

from collections.abc import Iterator

import numpy as np

from credibly.arrays import Floats, Ints, matrix_power
from credibly.model import Model
from credibly.sampling import MOST_LEVERAGE, NOTABLE_LEVERAGE, Stage, leverage_of_clusters


def jackknifed(
    model: Model, contrasts: Floats, roots: list[Floats], prior: Floats
) -> tuple[Floats, Floats]:
    """Return a design's contrasts of the scores as the jackknife has them, and hidden ones.

    A level that occurs in one cluster fits it exactly, and would be called certain. The hidden
    contrasts have the model's covariance there, times the design effect that the others show. The
    `roots` are as in `Derivatives`, and `prior` is a precision.
    """
    rows, sampling, weights = model.rows, model.rows.response.sampling, model.rows.weights_or_ones
    contrasts, hidden = contrasts.copy(), [contrasts[:0]]
    # A frequency weight's copies are each left out alone, and have little leverage.
    if sampling is None and rows.weights is not None:
        return contrasts, hidden[0]
    stage = sampling.stages[0] if sampling else Stage.of(len(rows))
    for predictor, root in enumerate(roots):
        own = np.flatnonzero(root[:, :-1].any(axis=0))
        x, one = root[:, own], root[:, -1:]
        if not len(own):
            continue
        if not (predictor or model.family.has_intercept):
            # Thresholds or a baseline take the intercept's place.
            x = _centred(x, one)
        total = x.T @ x + prior[np.ix_(own, own)]
        sizes = np.sqrt(total.diagonal()).clip(1e-150)
        whitener = matrix_power(total / np.outer(sizes, sizes), -0.5) / sizes[:, None]
        basis, back = x @ whitener, whitener.T @ total
        if not (sampling and sampling.has_clusters):
            # A weighted mean of single rows keeps its usual standard error.
            basis = _centred(basis, one)
        scores: Floats = contrasts[: len(stage.strata), own] @ whitener
        unseen = np.vstack([scores[:0], *_enlarge(scores, basis, stage, weights)])
        unseen *= _excess_noise(scores, unseen, basis, one, weights)
        hidden.append(unseen @ back @ np.eye(len(prior))[own])
        if sampling and sampling.has_clusters:
            scores = scores @ _for_few_clusters(basis, stage.units, sampling.df)
        contrasts[: len(scores), own] = scores @ back
    return contrasts, np.vstack(hidden)


def _excess_noise(
    scores: Floats, unseen: Floats, basis: Floats, one: Floats, weights: Floats
) -> float:
    """Return how far the sd of the scores exceeds the model's, overall or for the mean."""
    mean, ratios = basis.T @ one, [1.0]
    for along in (np.eye(len(mean)), mean / (float(np.linalg.norm(mean)) or 1.0)):
        expected = np.sum(weights @ (basis @ along) ** 2) - np.sum((unseen @ along) ** 2)
        ratios.append(np.sum((scores @ along) ** 2) / max(expected, weights.mean() / 2))
    return float(np.sqrt(max(ratios)))


def _for_few_clusters(basis: Floats, clusters: Ints, df: int) -> Floats:
    """Return the factor on whitened scores, in directions that rest on two or three clusters.

    Their error has far fewer degrees of freedom than the design's (Satterthwaite, 1946). The factor
    is the least with which the design's 95% interval is as wide as their own 90% interval.
    """
    from scipy.special import stdtrit

    squares = np.zeros((basis.shape[1],) * 2)
    for _, _, leverages, right in leverage_of_clusters(basis, clusters):
        squares += (right.T * leverages**2) @ right
    directions = np.linalg.eigh(squares)[1]
    shares = (np.bincount(clusters, column**2) for column in (basis @ directions).T)
    counts = 1 / np.array([each @ each for each in shares]).clip(1e-9, MOST_LEVERAGE)
    # The jackknife has already enlarged the variance by counts / (counts - 1).
    needed = stdtrit(counts - 1, 0.95) * np.sqrt(1 - 1 / counts)
    return np.asarray(directions * (needed / stdtrit(df, 0.975)).clip(1) @ directions.T)


def _centred(columns: Floats, one: Floats) -> Floats:
    return columns - one @ (one.T @ columns) / (one.T @ one)


def _enlarge(scores: Floats, basis: Floats, stage: Stage, weights: Floats) -> Iterator[Floats]:
    """Enlarge each cluster's whitened `scores` in place, and yield those that its fit hides."""
    strata, counts = stage.strata[stage.units], np.bincount(stage.strata)
    for stratum in np.flatnonzero(np.bincount(strata, np.vecdot(basis, basis)) > NOTABLE_LEVERAGE):
        rows, others = np.flatnonzero(strata == stratum), counts[stratum] - 1
        # The stratum's other clusters are weighted up to stand for the one that is left out.
        added, own = 1 / others if others else 0, basis[rows]
        shrink = matrix_power(np.eye(own.shape[1]) + added * own.T @ own, -0.5)
        own, units = np.sqrt(1 + added) * own @ shrink, stage.units[rows]
        for places, left, leverages, right in leverage_of_clusters(own, units):
            unit, growth = units[places[0]], 1 / (1 - leverages.clip(max=MOST_LEVERAGE))
            score = scores[unit] @ shrink
            scores[unit] = (score + ((growth - 1) * (right @ score)) @ right) @ shrink
            variances = (1 - (1 - leverages) * growth**2) * (weights[rows[places]] @ left**2)
            if (is_hidden := (leverages > MOST_LEVERAGE) & (variances > 0)).any():
                sds = np.sqrt((variances * leverages)[is_hidden] * min(stage.factors[stratum], 1))
                yield sds[:, None] * right[is_hidden]
